-- What an adoption can't follow or judge, and so points out.

CREATE FUNCTION snowflake_id.objects_to_check(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH holder AS (SELECT * FROM unnest(plan.holders))
    SELECT pg_describe_object(pg_constraint.tableoid, oid, 0)
    FROM holder JOIN pg_constraint ON conrelid = tbl AND num = ANY (conkey)
    WHERE contype = 'c' AND conislocal AND snowflake_id.tag_in(conname) IS NULL
    UNION
    SELECT format('domain %s', type) FROM holder JOIN pg_type ON oid = type WHERE typtype = 'd'
    UNION
    SELECT format('the expression in index %s', indexrelid::regclass)
    FROM holder
    JOIN pg_index ON indrelid = tbl AND indexprs IS NOT NULL AND NOT inherited
    JOIN pg_depend ON (classid, objid, refobjid, refobjsubid) = ('pg_class'::regclass, indexrelid, tbl, num)
    WHERE num <> ALL (indkey)
    UNION
    SELECT format('the partitioning of %s', tbl)
    FROM holder JOIN pg_partitioned_table ON partrelid = tbl
    WHERE num = ANY (partattrs) AND partstrat = 'l' AND partdefid = 0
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
    WHERE tgrelid IN (SELECT tbl FROM snowflake_id.key_members(plan.moving))
      AND tgtype & 7 = 7 AND tgparentid = 0 AND snowflake_id.tag_in(tgname) IS NULL
    ORDER BY 1
$$;
COMMENT ON FUNCTION snowflake_id.objects_to_check IS 'what may not cope with a key''s new values';

CREATE FUNCTION snowflake_id.range_partitioned_holders(plan snowflake_id.adoption)
RETURNS TABLE (tbl regclass, col name) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- A partition key's columns depend on their own table, also from inside an expression.
    SELECT tbl, col
    FROM unnest(plan.holders)
    JOIN pg_partitioned_table ON partrelid = tbl AND partstrat = 'r'
    JOIN pg_depend ON (classid, objid, objsubid, refobjid, refobjsubid, deptype)
                    = ('pg_class'::regclass, tbl, num, tbl, 0, 'i')
    ORDER BY tbl::text COLLATE "C"
$$;
COMMENT ON FUNCTION snowflake_id.range_partitioned_holders IS 'the tables that are partitioned by ranges of a key''s values';

CREATE FUNCTION snowflake_id.narrowing_objects(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    SELECT object FROM (
        SELECT CASE kind WHEN 'query' THEN pg_describe_object('pg_class'::regclass, relation, 0)
                         ELSE pg_describe_object(classid, objid, 0) END,
               CASE kind WHEN 'query' THEN pg_get_viewdef(relation)
                         ELSE ARRAY(SELECT snowflake_id.attachment_statements(kind, objid))::text END
        FROM snowflake_id.dependents(plan)
        WHERE kind IN ('query', 'rule', 'policy', 'trigger')
        UNION ALL
        SELECT format('the default of %s.%I', tbl, col), pg_get_expr(adbin, adrelid)
        FROM unnest(plan.narrow) JOIN pg_attrdef ON (adrelid, adnum) = (tbl, num)
        WHERE NOT inherited AND (tbl, num) NOT IN (SELECT tbl, num FROM unnest(plan.keys))
    ) AS definitions (object, definition)
    -- A cast of a constant is printed without parentheses.
    WHERE definition ~ '\)::(integer|smallint)\M'
    ORDER BY object COLLATE "C"
$$;
COMMENT ON FUNCTION snowflake_id.narrowing_objects IS
    'what keeps a cast to integer beside a widened column, such as a policy that reads a user''s ID from a setting';

CREATE FUNCTION snowflake_id.name_endings(identifier text)
RETURNS SETOF text LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE ROWS 3
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    SELECT array_to_string(words[first:], '')
    FROM regexp_split_to_array(lower(regexp_replace(identifier, '([a-z0-9])([A-Z])', '\1_\2', 'g')), '[_ ]+') AS words,
         generate_subscripts(words, 1) AS first
$$;
COMMENT ON FUNCTION snowflake_id.name_endings IS 'a name''s last words, run together: lastUserId gives id, userid and lastuserid';

CREATE FUNCTION snowflake_id.names_for_keys(keys snowflake_id.table_column[])
RETURNS TABLE (ending text, key text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH key AS (
        SELECT format('%s.%I', tbl, col) AS key, relname, translate(lower(col), '_ ', '') AS own_name
        FROM unnest(keys) JOIN pg_class ON oid = tbl
    )
    -- The table shop_categories gives categoryid, shopcategoryid, categoryids and so on.
    SELECT stem || suffix, key
    FROM key,
         snowflake_id.name_endings(relname) AS noun,
         unnest(ARRAY[noun, regexp_replace(noun, 's$', ''), regexp_replace(noun, 'es$', ''),
                      regexp_replace(noun, 'ies$', 'y'), regexp_replace(noun, 'people$', 'person')]) AS stem,
         unnest(ARRAY['id', 'ids', own_name]) AS suffix
    WHERE stem <> ''
    UNION
    SELECT own_name, key FROM key WHERE own_name NOT IN ('id', 'pk', 'key', 'no', 'num', 'number')
$$;
COMMENT ON FUNCTION snowflake_id.names_for_keys IS 'how the name of something that holds one of some keys would end';

CREATE FUNCTION snowflake_id.unlinked_integers(plan snowflake_id.adoption)
RETURNS TABLE (is_column boolean, object text, identifier text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH routine AS (
        SELECT * FROM pg_proc
        WHERE pronamespace NOT IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)
          AND oid NOT IN (SELECT objid FROM pg_depend WHERE (classid, deptype) = ('pg_proc'::regclass, 'e'))
    ), narrow_type AS MATERIALIZED (SELECT snowflake_id.narrow_types()::oid)
    SELECT true, format('%s.%I is %s and has no foreign key', tbl, attname, atttypid::regtype), attname::text
    FROM snowflake_id.user_tables() JOIN pg_attribute ON attrelid = tbl
    WHERE attnum > 0 AND attinhcount = 0 AND atttypid IN (TABLE narrow_type)
      AND (tbl, attnum) NOT IN (SELECT tbl, num FROM unnest(plan.holders))
      AND (tbl, attnum) NOT IN (SELECT * FROM snowflake_id.counted_columns())
      AND (tbl, attnum) NOT IN (SELECT coalesce(pg_partition_root(conrelid), conrelid), unnest(conkey)
                                FROM pg_constraint WHERE contype = 'f')
    UNION ALL
    SELECT false,
           format('function %s has the %s %s %I', oid::regprocedure, type::regtype,
                  CASE WHEN mode IN ('o', 't') THEN 'result' ELSE 'argument' END, name),
           name
    FROM routine, unnest(coalesce(proallargtypes, proargtypes::oid[]), proargnames, proargmodes) AS argument (type, name, mode)
    WHERE type IN (TABLE narrow_type) AND name <> ''
    UNION ALL
    SELECT false, format('function %s returns %s', oid::regprocedure, prorettype::regtype), proname::text
    FROM routine
    WHERE prorettype IN (TABLE narrow_type)
$$;
COMMENT ON FUNCTION snowflake_id.unlinked_integers IS
    'the narrow columns, arguments and results that no foreign key ties to a table';

CREATE FUNCTION snowflake_id.suspected_holders(plan snowflake_id.adoption, whole_database boolean)
RETURNS TABLE (is_column boolean, suspicion text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH named AS MATERIALIZED (
        SELECT ending COLLATE "C", min(key) AS key FROM snowflake_id.names_for_keys(plan.keys) GROUP BY 1
    ), suspect AS MATERIALIZED (
        SELECT *, snowflake_id.name_endings(identifier) COLLATE "C" AS ending FROM snowflake_id.unlinked_integers(plan)
    )
    SELECT DISTINCT ON (object) is_column, format('%s, but looks as if it holds %s', object, coalesce(key, 'a key'))
    FROM suspect LEFT JOIN named USING (ending)
    -- When every key moves, a name like deleted_by_id or created_by is enough.
    WHERE key IS NOT NULL
       OR whole_database AND ending IN ('id', 'ids', 'by') AND NOT (is_column AND lower(identifier) = ending)
    ORDER BY object, key IS NULL, length(ending) DESC
$$;
COMMENT ON FUNCTION snowflake_id.suspected_holders IS 'what is named after a key, is too narrow for it, and would not be widened';

CREATE FUNCTION snowflake_id.side_effects(plan snowflake_id.adoption)
RETURNS TABLE (effect text, hint text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('publication %I will send IDs that need bigint', pubname) COLLATE "C",
           'Widen the columns on its subscribers first, or replication stops at the first new row.'
    FROM pg_publication_tables
    JOIN (SELECT schema_name, table_name FROM unnest(plan.narrow) JOIN snowflake_id.user_tables() USING (tbl)) AS widened
        ON (schema_name, table_name) = (schemaname, tablename)
    UNION
    SELECT format('foreign key %I of %s has disabled triggers, and will be enforced again', conname, conrelid::regclass),
           'If it must not be, drop it first.'
    FROM snowflake_id.narrow_dependencies(plan)
    JOIN pg_constraint ON (classid, objid) = (pg_constraint.tableoid, oid) AND contype = 'f'
    JOIN pg_trigger ON tgconstraint = objid
    WHERE tgenabled IN ('D', 'R')
    ORDER BY 1
$$;
COMMENT ON FUNCTION snowflake_id.side_effects IS 'what a widening changes beyond the types of columns';

CREATE FUNCTION snowflake_id.give_cautions(plan snowflake_id.adoption)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
SET jit = off
AS $$
DECLARE
    object text;
    finding record;
BEGIN
    FOR object IN SELECT snowflake_id.objects_to_check(plan) LOOP
        RAISE NOTICE 'check that % suits snowflake IDs', object;
    END LOOP;
    FOR finding IN
        SELECT tbl, col FROM unnest(plan.moving) JOIN pg_attribute ON (attrelid, attnum) = (tbl, num)
        WHERE attidentity = 'a'
    LOOP
        RAISE NOTICE '%.% will accept explicit values, which GENERATED ALWAYS refused', finding.tbl, quote_ident(finding.col);
    END LOOP;
    FOR finding IN SELECT * FROM snowflake_id.range_partitioned_holders(plan) LOOP
        RAISE WARNING '% is partitioned by ranges of %, whose values will grow with time and not with rows',
            finding.tbl, quote_ident(finding.col)
        USING HINT = 'Ranges that suited a serial last microseconds. Take the bounds of new partitions from snowflake_min_id().';
    END LOOP;
    FOR finding IN SELECT * FROM snowflake_id.suspected_holders(plan, plan.whole_database) LOOP
        RAISE WARNING '%', finding.suspicion USING HINT = CASE
            WHEN finding.is_column THEN 'If it does, change it to bigint, or match it with the also_widen of snowflake_adopt_all().'
            ELSE 'If it does, change it to bigint, and the function''s variables too.' END;
    END LOOP;
    FOR object IN SELECT snowflake_id.narrowing_objects(plan) LOOP
        RAISE WARNING '% casts a value to integer or smallint', object USING HINT = 'If that value is a key, cast it to bigint.';
    END LOOP;
    FOR finding IN SELECT * FROM snowflake_id.side_effects(plan) LOOP
        RAISE WARNING '%', finding.effect USING HINT = finding.hint;
    END LOOP;
    IF cardinality(plan.narrow) > 0 THEN
        RAISE WARNING 'prepared statements that return a widened column must be prepared again'
        USING HINT = 'Until then they fail with "cached plan must not change result type". Have clients and pools reconnect.';
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.give_cautions IS 'raises the notices and warnings that every form of adoption gives';

CREATE FUNCTION snowflake_id.warn_of_idle_pattern(plan snowflake_id.adoption)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
SET jit = off
AS $$
BEGIN
    IF plan.also_widen IS NOT NULL AND NOT EXISTS (SELECT FROM snowflake_id.matching_columns(plan.also_widen)) THEN
        RAISE WARNING 'also_widen "%" matches no smallint or integer column', plan.also_widen
        USING HINT = 'Write a regular expression over schema.table.column, such as ''_id$'', or leave it out.';
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.warn_of_idle_pattern IS 'warns of an also_widen that matches nothing, as it does in a second run';
