-- What stands in the way of snowflake_adopt(), and what it can only warn of.

CREATE FUNCTION snowflake_id.refuse_adoption(state text, tbl regclass, cause text, hint text, others text DEFAULT NULL)
RETURNS void LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF others IS NULL THEN
        RAISE 'cannot adopt %: %', tbl, cause USING ERRCODE = state, HINT = hint;
    END IF;
    RAISE 'cannot adopt %: %', tbl, cause USING ERRCODE = state, HINT = hint, DETAIL = others;
END
$$;
COMMENT ON FUNCTION snowflake_id.refuse_adoption IS 'raises an error of snowflake_adopt()';

CREATE FUNCTION snowflake_id.adopted_column(tbl regclass, col name)
RETURNS name LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    key pg_constraint;
    attribute pg_attribute;
BEGIN
    IF (SELECT relkind NOT IN ('r', 'p') FROM pg_class WHERE oid = tbl) IS NOT FALSE THEN
        PERFORM snowflake_id.refuse_adoption('42809', tbl, 'it is not a table', 'Name a table.');
    END IF;
    IF col IS NULL THEN
        SELECT * INTO key FROM pg_constraint WHERE conrelid = tbl AND contype = 'p';
        IF cardinality(key.conkey) IS DISTINCT FROM 1 THEN
            PERFORM snowflake_id.refuse_adoption('22023', tbl,
                CASE WHEN FOUND THEN format('primary key %I is composite', key.conname)
                     ELSE 'it has no primary key' END,
                'Name the column, as the second argument.');
        END IF;
    END IF;

    SELECT * INTO attribute FROM pg_attribute
    WHERE attrelid = tbl AND attnum > 0 AND NOT attisdropped
      AND (attname = col OR attnum = key.conkey[1]);
    IF NOT FOUND THEN
        PERFORM snowflake_id.refuse_adoption('42703', tbl, format('it has no column "%s"', col),
            'Write the name as it is stored: in its own case, and without double quotes. '
            'A layout is the third argument, or is named: layout => ''js53''.');
    ELSIF attribute.attinhcount > 0 THEN
        PERFORM snowflake_id.refuse_adoption('42809', tbl,
            format('column %I is inherited from %s', attribute.attname,
                   (SELECT min(inhparent)::regclass FROM pg_inherits WHERE inhrelid = tbl)),
            'Adopt the topmost table, which adopts its partitions and children too.');
    ELSIF attribute.attgenerated <> ''
       OR snowflake_id.base_type(attribute.atttypid) <> ALL ('{int2,int4,int8}'::regtype[]) THEN
        PERFORM snowflake_id.refuse_adoption('42804', tbl,
            format('column %I is %s', attribute.attname,
                   CASE WHEN attribute.attgenerated <> '' THEN 'computed'
                        ELSE 'of type ' || attribute.atttypid::regtype END),
            'Name a smallint, integer or bigint column that takes a default.');
    END IF;
    RETURN attribute.attname;
END
$$;
COMMENT ON FUNCTION snowflake_id.adopted_column IS 'the column that snowflake_adopt() is to change';

CREATE FUNCTION snowflake_id.privilege_obstacles(tbl regclass, col name)
RETURNS TABLE (state text, cause text, hint text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH narrow AS (SELECT * FROM snowflake_id.holders($1, $2) WHERE narrow)
    SELECT '42501', format('you do not own table %s', oid::regclass),
           'Run it as a role that owns the table, and those whose columns must be widened.'
    FROM pg_class
    WHERE oid IN (SELECT snowflake_id.table_tree($1) UNION SELECT tbl FROM narrow)
      AND NOT pg_has_role(relowner, 'USAGE')

    UNION ALL
    SELECT '42501', 'row-level security may hide its greatest ID from you',
           'In one transaction: set NO FORCE ROW LEVEL SECURITY, adopt the table, and force it again.'
    WHERE row_security_active($1)
$$;
COMMENT ON FUNCTION snowflake_id.privilege_obstacles IS
    'what the caller lacks the rights to change or to see';

CREATE FUNCTION snowflake_id.key_source_obstacles(tbl regclass, col name, layout snowflake_layout)
RETURNS TABLE (state text, cause text, hint text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH holder AS (SELECT * FROM snowflake_id.holders($1, $2))
    SELECT '55000', format('%s.%I already has the default %s', tbl, col, expression),
           'To keep its layout, name that one. To replace the default, drop it first, in the same transaction.'
    FROM snowflake_id.generated_columns(ARRAY(SELECT snowflake_id.table_tree($1)))
    WHERE col = $2 AND (bare AND own_node AND layout::text = $3::text) IS NOT TRUE

    UNION ALL
    SELECT '55000',
           format('column %I takes its values from %s, by foreign key %I', $2, confrelid::regclass, conname),
           'Adopt that table, which widens this column too.'
    FROM holder
    JOIN pg_constraint ON conrelid = tbl AND contype = 'f' AND num = ANY (conkey) AND conparentid = 0
    WHERE (tbl, col) = ($1, $2)
      AND (confrelid, confkey[array_position(conkey, num)]) NOT IN (SELECT tbl::oid, num FROM holder)
$$;
COMMENT ON FUNCTION snowflake_id.key_source_obstacles IS
    'a source of the key''s values that adoption must not replace';

CREATE FUNCTION snowflake_id.dependency_obstacles(tbl regclass, col name)
RETURNS TABLE (state text, cause text, hint text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH narrow AS (SELECT * FROM snowflake_id.holders($1, $2) WHERE narrow)
    SELECT '2BP01',
           format('%s depends on %s.%I, which must be widened',
                  CASE WHEN rulename = '_RETURN' THEN pg_describe_object('pg_class'::regclass, ev_class, 0)
                       ELSE pg_describe_object(classid, objid, objsubid) END,
                  tbl, col),
           'In one transaction: drop it, adopt the table, and create it again.'
    FROM narrow
    JOIN pg_depend ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, tbl, num)
    LEFT JOIN pg_rewrite ON (classid, objid) = ('pg_rewrite'::regclass, pg_rewrite.oid)
    WHERE classid = ANY ('{pg_rewrite,pg_trigger,pg_policy,pg_proc,pg_publication_rel}'::regclass[])
       OR classid = 'pg_attrdef'::regclass
          AND EXISTS (SELECT FROM pg_attrdef WHERE oid = objid AND adnum <> num)

    UNION ALL
    -- PostgreSQL can rebuild a foreign key to a partitioned table, but not to one partition.
    SELECT '2BP01', format('foreign key %I of %s references partition %s', conname, conrelid::regclass, tbl),
           'In one transaction: drop it, adopt the table, and create it again.'
    FROM narrow
    JOIN pg_constraint ON confrelid = tbl AND num = ANY (confkey) AND conparentid = 0
    WHERE pg_partition_root(tbl) <> tbl

    UNION ALL
    SELECT '2BP01', format('%s.%I has the row type of %s, which must change', attrelid::regclass, attname, tbl),
           'Give that column a type of its own.'
    FROM narrow
    JOIN pg_type ON typrelid = tbl
    JOIN pg_attribute ON atttypid IN (pg_type.oid, typarray)
    JOIN pg_class ON pg_class.oid = attrelid AND relkind IN ('r', 'p', 'm')
$$;
COMMENT ON FUNCTION snowflake_id.dependency_obstacles IS
    'the objects that depend on a column that must be widened';

CREATE FUNCTION snowflake_id.widening_obstacles(tbl regclass, col name)
RETURNS TABLE (state text, cause text, hint text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH narrow AS (SELECT * FROM snowflake_id.holders($1, $2) WHERE narrow)
    -- A partition key's columns depend on their own table.
    SELECT '0A000', format('%s.%I is in a partition key, and so cannot be widened', tbl, col),
           'Move the rows to a partitioned table in which that column is bigint.'
    FROM narrow
    JOIN pg_depend ON (classid, objid, objsubid, refobjid, refobjsubid, deptype)
                    = ('pg_class'::regclass, tbl, num, tbl, 0, 'i')

    UNION ALL
    SELECT '0A000', format('%s.%I must be widened, but comes from type %s', tbl, col, reloftype::regtype),
           'Change it to bigint with ALTER TYPE ... CASCADE.'
    FROM narrow JOIN pg_class ON oid = tbl
    WHERE reloftype <> 0

    UNION ALL
    SELECT '2BP01', format('index %s has operator class %I, which is not for bigint', indexrelid::regclass, opcname),
           'In one transaction: drop it, adopt the table, and create it again.'
    FROM narrow
    JOIN pg_index ON indrelid = tbl
    CROSS JOIN unnest(indkey::int2[], indclass::oid[]) AS part (attnum, class)
    JOIN pg_opclass ON oid = class
    WHERE attnum = num AND opcintype = type AND NOT opcdefault

    UNION ALL
    SELECT '0A000', format('%s.%I has domain %s, which is narrower than bigint', tbl, col, type),
           'Change that column to bigint, or to a domain over it.'
    FROM narrow
    WHERE type <> snowflake_id.base_type(type)

    UNION ALL
    SELECT '0A000', format('%s.%I must be widened, but is inherited from %s', tbl, col, inhparent::regclass),
           'Change that column to bigint in the parent.'
    FROM narrow
    JOIN pg_inherits ON inhrelid = tbl
    JOIN pg_attribute ON (attrelid, attname) = (inhparent, col)
    WHERE (inhparent, col) NOT IN (SELECT tbl::oid, col FROM narrow)
$$;
COMMENT ON FUNCTION snowflake_id.widening_obstacles IS
    'the columns whose type ALTER TABLE cannot change to bigint';

CREATE FUNCTION snowflake_id.identity_obstacles(tbl regclass, col name)
RETURNS TABLE (state text, cause text, hint text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT '2BP01',
           format('%s uses identity sequence %s, which would be dropped',
                  pg_describe_object(other.classid, other.objid, 0), owned.objid::regclass),
           'Give it a sequence of its own.'
    FROM pg_attribute
    JOIN pg_depend AS owned ON (owned.refobjid, owned.refobjsubid, owned.deptype) = (attrelid, attnum, 'i')
    JOIN pg_depend AS other ON (other.refclassid, other.refobjid) = (owned.classid, owned.objid)
    WHERE (attrelid, attname) = ($1, $2) AND attidentity <> '' AND other.deptype = 'n'
      AND owned.classid = 'pg_class'::regclass
$$;
COMMENT ON FUNCTION snowflake_id.identity_obstacles IS
    'what still needs the sequence of an identity that would be dropped';

-- ALTER TABLE would refuse most of these too, but a dry run has to say so without trying.
CREATE FUNCTION snowflake_id.adoption_obstacles(tbl regclass, col name, layout snowflake_layout)
RETURNS TABLE (state text, cause text, hint text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT * FROM snowflake_id.privilege_obstacles(tbl, col)
    UNION ALL SELECT * FROM snowflake_id.key_source_obstacles(tbl, col, layout)
    UNION ALL SELECT * FROM snowflake_id.dependency_obstacles(tbl, col)
    UNION ALL SELECT * FROM snowflake_id.widening_obstacles(tbl, col)
    UNION ALL SELECT * FROM snowflake_id.identity_obstacles(tbl, col)
$$;
COMMENT ON FUNCTION snowflake_id.adoption_obstacles IS 'why snowflake_adopt() cannot proceed';

CREATE FUNCTION snowflake_id.require_room(tbl regclass, col name, layout snowflake_layout)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET row_security = off
AS $$
DECLARE
    top bigint;
    least_new bigint;
    bounds text;
    fits boolean;
BEGIN
    EXECUTE format('SELECT max(%I) FROM %s', col, tbl) INTO top;
    least_new := @extschema@.snowflake_min_id(snowflake_id.next_time(layout), layout);
    IF least_new = 9223372036854775807 THEN
        PERFORM snowflake_id.refuse_adoption('2200H', tbl, format('layout "%s" has run out', layout),
            'Choose another from snowflake_layouts.');
    ELSIF snowflake_id.next_time(layout) < @extschema@.snowflake_timestamp(0, layout) THEN
        PERFORM snowflake_id.refuse_adoption('55000', tbl, format('layout "%s" has not started', layout),
            'Check the server''s clock, or use an earlier epoch.');
    ELSIF top >= least_new THEN
        PERFORM snowflake_id.refuse_adoption('55000', tbl,
            format('it holds ID %s, and new IDs would start below that, at %s', top, least_new),
            snowflake_id.advance_hint(top, layout));
    END IF;

    -- Where the key alone picks the partition. A default partition with no siblings has no bounds.
    FOR bounds IN
        SELECT coalesce(pg_get_partition_constraintdef(inhrelid), 'true')
        FROM pg_partitioned_table
        JOIN pg_attribute ON (attrelid, attnum) = (partrelid, partattrs[0])
        JOIN pg_inherits ON inhparent = partrelid
        WHERE (partrelid, partnatts, attname) = (tbl, 1, col) AND partstrat <> 'h'
    LOOP
        EXECUTE format('SELECT %s FROM (SELECT $1 AS %I) AS key', bounds, col) INTO fits USING least_new;
        EXIT WHEN fits;
    END LOOP;
    IF NOT fits THEN
        PERFORM snowflake_id.refuse_adoption('23514', tbl,
            format('it has no partition for new IDs, which start at %s', least_new),
            'Add one first. snowflake_min_id() gives the bound for a time.');
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.require_room IS 'refuses a table in which new IDs have no place';

CREATE FUNCTION snowflake_id.adoption_cautions(tbl regclass, col name)
RETURNS SETOF text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH holder AS (SELECT * FROM snowflake_id.holders($1, $2))
    SELECT pg_describe_object(pg_constraint.tableoid, oid, 0)
    FROM holder JOIN pg_constraint ON conrelid = tbl AND num = ANY (conkey)
    WHERE contype = 'c' AND conislocal
    UNION
    SELECT format('domain %s', type) FROM holder WHERE type <> snowflake_id.base_type(type)
    UNION
    SELECT format('the expression in index %s', indexrelid::regclass)
    FROM holder
    JOIN pg_index ON indrelid = tbl AND indexprs IS NOT NULL AND NOT inherited
    JOIN pg_depend ON (classid, objid, refobjid, refobjsubid) = ('pg_class'::regclass, indexrelid, tbl, num)
    WHERE num <> ALL (indkey)
    UNION
    SELECT format('the partitioning of %s', tbl)
    FROM holder JOIN pg_partitioned_table ON partrelid = tbl
    WHERE num = ANY (partattrs) AND partstrat <> 'h' AND partdefid = 0
    UNION
    SELECT format('foreign table %s', tbl)
    FROM holder JOIN pg_foreign_table ON ftrelid = tbl
    UNION
    -- A generated column that holds the key, or is computed from it.
    SELECT format('generated column %s.%I', tbl, attname)
    FROM holder
    JOIN pg_attribute ON attrelid = tbl AND attgenerated <> '' AND attinhcount = 0
    JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    JOIN pg_depend ON (classid, objid, refobjid, refobjsubid) = (pg_attrdef.tableoid, oid, tbl, num)
    UNION
    -- The bits of FOR EACH ROW, BEFORE and INSERT: such a trigger may set the key itself.
    SELECT pg_describe_object(tableoid, oid, 0)
    FROM pg_trigger
    WHERE tgrelid IN (SELECT snowflake_id.table_tree($1)) AND tgtype & 7 = 7 AND tgparentid = 0
    ORDER BY 1
$$;
COMMENT ON FUNCTION snowflake_id.adoption_cautions IS 'what may not cope with a key''s new values';
