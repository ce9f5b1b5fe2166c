CREATE FUNCTION snowflake_id.refuse_adoption(state text, tbl regclass, cause text, hint text)
RETURNS void LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RAISE 'cannot adopt %: %', tbl, cause USING ERRCODE = state, HINT = hint;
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
            'Write the name as it is stored: in its own case, and without double quotes.');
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

CREATE FUNCTION snowflake_id.narrow_columns(tbl regclass, col name)
RETURNS TABLE (tbl regclass, col name, num smallint, type regtype, inherited boolean)
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT DISTINCT member, attname, attnum, atttypid::regtype, attinhcount > 0
    FROM snowflake_id.referencing_columns($1, $2) AS holder
    CROSS JOIN snowflake_id.family(holder.tbl) AS member
    JOIN pg_attribute ON (attrelid, attname) = (member, holder.col)
    WHERE snowflake_id.base_type(atttypid) = ANY ('{int2,int4}'::regtype[])
$$;
COMMENT ON FUNCTION snowflake_id.narrow_columns IS 'the columns that snowflake_adopt() must widen';

-- ALTER TABLE would refuse most of these too, but a dry run has to say so without trying.
CREATE FUNCTION snowflake_id.adoption_obstacles(tbl regclass, col name)
RETURNS TABLE (state text, cause text, hint text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH narrow AS (SELECT * FROM snowflake_id.narrow_columns($1, $2))
    SELECT '42501', format('you do not own table %s', oid::regclass),
           'Run it as a role that owns the table, and those whose columns must be widened.'
    FROM pg_class
    WHERE oid IN (SELECT snowflake_id.family($1) UNION SELECT tbl FROM narrow)
      AND NOT pg_has_role(relowner, 'USAGE')

    UNION ALL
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

    UNION ALL
    -- A partition key's columns depend on their own table.
    SELECT '0A000', format('%s.%I is in a partition key, and so cannot be widened', tbl, col),
           'Move the rows to a partitioned table in which that column is bigint.'
    FROM narrow
    JOIN pg_depend ON (classid, objid, objsubid, refobjid, refobjsubid, deptype)
                    = ('pg_class'::regclass, tbl, num, tbl, 0, 'i')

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

    UNION ALL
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
COMMENT ON FUNCTION snowflake_id.adoption_obstacles IS 'why snowflake_adopt() cannot proceed';

CREATE FUNCTION snowflake_id.adoption_statements(tbl regclass, col name, layout snowflake_layout)
RETURNS SETOF text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH wanted (expression) AS (
        SELECT format('%s.snowflake_nextval(%s)', extnamespace::regnamespace,
                      CASE WHEN layout::text <> 'twitter' THEN format('%L::%s', layout, pg_typeof(layout)) END)
        FROM pg_extension WHERE extname = 'snowflake_id'
    ), key AS (
        SELECT member, attidentity, pg_get_expr(adbin, adrelid) AS expression
        FROM snowflake_id.family(tbl) AS member
        JOIN pg_attribute ON (attrelid, attname) = (member, col)
        LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    ), statements (step, statement) AS (
        -- From PostgreSQL 17, partitions share their root's identity and lose it with the root.
        SELECT 1, format('ALTER TABLE %s ALTER COLUMN %I DROP IDENTITY', member, col)
        FROM key
        WHERE attidentity <> ''
          AND (member = tbl OR pg_partition_root(member) IS NULL
               OR current_setting('server_version_num')::integer < 170000)
        UNION ALL
        SELECT CASE WHEN narrow.tbl = $1 THEN 2 ELSE 3 END,
               format('ALTER TABLE %s %s', narrow.tbl,
                      string_agg(format('ALTER COLUMN %I TYPE bigint', narrow.col), ', ' ORDER BY num))
        FROM snowflake_id.narrow_columns($1, $2) AS narrow
        WHERE NOT inherited
        GROUP BY narrow.tbl
        UNION ALL
        SELECT 4, format('ALTER TABLE %s ALTER COLUMN %I SET DEFAULT %s', tbl, col, expression)
        FROM wanted
        WHERE EXISTS (SELECT FROM key WHERE key.expression IS DISTINCT FROM wanted.expression)
    )
    SELECT statement || ';' FROM statements ORDER BY step, statement
$$;
COMMENT ON FUNCTION snowflake_id.adoption_statements IS 'what snowflake_adopt() runs';

CREATE FUNCTION snowflake_adopt(
    tbl regclass,
    col name DEFAULT NULL,
    layout snowflake_layout DEFAULT 'twitter',
    dry_run boolean DEFAULT false
)
RETURNS SETOF text LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET row_security = off
AS $$
DECLARE
    statements text[];
    statement text;
    rewritten regclass;
    least_new bigint;
    top bigint;
BEGIN
    IF tbl IS NULL OR layout IS NULL OR dry_run IS NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'tbl, layout and dry_run must not be null',
            HINT = 'Leave out an argument to get its default.';
    END IF;
    col := snowflake_id.adopted_column(tbl, col);
    PERFORM snowflake_id.refuse_adoption(state, tbl, cause, hint)
    FROM snowflake_id.adoption_obstacles(tbl, col);

    IF NOT EXISTS (SELECT FROM snowflake_id.adoption_statements(tbl, col, layout)) THEN
        RAISE NOTICE '%.% already has snowflake keys', tbl, quote_ident(col);
        RETURN;
    END IF;
    -- From here on, no row and no new foreign key can get in before the new default does.
    IF NOT dry_run THEN
        EXECUTE format('LOCK TABLE %s IN ACCESS EXCLUSIVE MODE', tbl);
    END IF;
    statements := ARRAY(SELECT snowflake_id.adoption_statements(tbl, col, layout));

    EXECUTE format('SELECT max(%I) FROM %s', col, tbl) INTO top;
    least_new := @extschema@.snowflake_min_id(snowflake_id.next_time(layout), layout);
    IF least_new = 9223372036854775807 THEN
        PERFORM snowflake_id.refuse_adoption('2200H', tbl, format('layout "%s" has run out', layout),
            'Choose another from snowflake_layouts.');
    ELSIF top >= least_new THEN
        PERFORM snowflake_id.refuse_adoption('55000', tbl,
            format('it holds ID %s, and new IDs would start below that, at %s', top, least_new),
            format('Name the layout that made its IDs, or have a superuser run '
                   'snowflake_advance(%s, %L).', top, layout));
    END IF;

    FOR rewritten IN
        SELECT DISTINCT narrow.tbl FROM snowflake_id.narrow_columns(tbl, col) AS narrow ORDER BY 1
    LOOP
        RAISE NOTICE 'table % will be locked and rewritten', rewritten;
    END LOOP;
    IF EXISTS (SELECT FROM pg_attribute WHERE (attrelid, attname, attidentity) = (tbl, col, 'a')) THEN
        RAISE NOTICE '%.% will accept explicit values, which GENERATED ALWAYS refused', tbl, quote_ident(col);
    END IF;

    IF NOT dry_run THEN
        -- Proves that this server can generate, and moves the horizon above the table's IDs.
        PERFORM @extschema@.snowflake_nextval(layout);
        FOREACH statement IN ARRAY statements LOOP
            EXECUTE statement;
        END LOOP;
    END IF;
    RETURN QUERY SELECT unnest(statements);
END
$$;
COMMENT ON FUNCTION snowflake_adopt IS
    'moves a serial or identity key to snowflake IDs, and returns the statements that do it';
