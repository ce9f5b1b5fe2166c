-- Refuses a call that leaves its layout out, in a database where a column has another layout.
--
-- The default of each such argument is a call of assume(). That is IMMUTABLE, so the planner runs it
-- once, and never for a layout that is written out.

-- The layout for a call that names none, and either reads an ID or makes one.
CREATE FUNCTION snowflake_id.assume(reads_id boolean)
RETURNS snowflake_layout LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    other record;
    assumed text := 'twitter';
    locked oid[];
BEGIN
    -- Every dump has these two settings, and must restore whatever it holds.
    IF NOT EXISTS (SELECT FROM snowflake_id.layout_defaults())
       OR current_setting('check_function_bodies') = 'off' AND current_setting('row_security') = 'off' THEN
        RETURN assumed;
    END IF;
    FOR other IN SELECT * FROM snowflake_id.other_layouts() LOOP
        -- With 'default', checked_time() refuses an ID that is small enough to be of this layout.
        assumed := CASE WHEN reads_id AND snowflake_id.is_narrow(other.l) THEN 'default' ELSE assumed END;
        CONTINUE WHEN reads_id AND snowflake_id.is_narrow(other.l);
        -- A table's own definition goes on working, in a transaction that uses no row of the other layout.
        locked := ARRAY(SELECT relation FROM pg_locks WHERE pid = pg_backend_pid());
        CONTINUE WHEN EXISTS (SELECT FROM snowflake_id.forgetful_definitions(NOT reads_id) WHERE tbl = ANY (locked))
            AND NOT EXISTS (SELECT FROM unnest(other.tables) AS tbl
                            WHERE CASE WHEN tbl = ANY (locked) THEN pg_relation_size(tbl) > 0 END);
        RAISE invalid_parameter_value USING
            MESSAGE = concat('a function was called without a layout, but table ', other.tables[1]::regclass,
                             ' holds IDs in ', coalesce('layout "' || (other.l).name || '"', 'another layout')),
            HINT = concat('Pass the layout as the last argument of each call: ',
                          quote_literal((other.l).name) || ' for that table, and ', '''twitter'' for the default.');
    END LOOP;
    RETURN assumed;
END $$;

-- The layout of a call that reads an ID, and names none.
CREATE FUNCTION snowflake_id.assumed_for_ids() RETURNS snowflake_layout LANGUAGE sql STABLE PARALLEL SAFE
RETURN snowflake_id.assume(true);

-- The layout of a call that makes an ID or a bound, and names none.
CREATE FUNCTION snowflake_id.assumed_for_bounds() RETURNS snowflake_layout LANGUAGE sql STABLE PARALLEL SAFE
RETURN snowflake_id.assume(false);

-- Whether every ID of a layout is below 2^53, as none of the default layout is since November 2010.
CREATE FUNCTION snowflake_id.is_narrow(l snowflake_id.layout) RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE RETURN (l.time_bits + l.low_bits <= 53) IS TRUE;

-- The defaults, of columns and of domains, that pass a layout to a generator.
CREATE FUNCTION snowflake_id.layout_defaults()
RETURNS TABLE (classid oid, objid oid) LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT classid, objid FROM pg_depend
    WHERE refclassid = 'pg_proc'::regclass AND classid IN ('pg_attrdef'::regclass, 'pg_type'::regclass)
      AND refobjid IN ('snowflake_nextval(snowflake_layout)'::regprocedure,
                       'snowflake_id(snowflake_layout)'::regprocedure);
END;

-- The other layouts than the default, their tables, and their first default. A layout is null if it is unknown.
CREATE FUNCTION snowflake_id.other_layouts()
RETURNS TABLE (l snowflake_id.layout, tables oid[], since oid) LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT l, tables, since
    -- Thousands of partitions share one expression, which is then printed once.
    FROM (SELECT tree, array_agg(tbl) AS tables, min(d.objid) AS since
          FROM snowflake_id.layout_defaults() AS d, LATERAL (
              SELECT adbin, adrelid FROM pg_attrdef WHERE (tableoid, oid) = (d.classid, d.objid)
              UNION ALL
              SELECT typdefaultbin, used.objid
              FROM pg_type AS t JOIN pg_depend AS used ON (refclassid, refobjid) = (t.tableoid, t.oid)
              WHERE (t.tableoid, t.oid) = (d.classid, d.objid) AND used.objsubid > 0 OFFSET 0) AS found (tree, tbl)
          WHERE NOT (SELECT pg_is_other_temp_schema(relnamespace) FROM pg_class WHERE oid = tbl)
          GROUP BY tree) AS defaults,
         regexp_matches(pg_get_expr(tree, 0),
             'snowflake_(nextval|id)"*\((\(|"*layout"* => )*(''([^'']*)''::[^()|]+\)|[^()])', 'g') AS call,
         snowflake_id.known_layout(call[4]) AS l
    WHERE l.name IS DISTINCT FROM 'twitter';
END;

-- What calls a function whose layout can be left out. With only_bounds, one that has no ID to go by.
CREATE FUNCTION snowflake_id.callers(only_bounds boolean)
RETURNS TABLE (classid oid, objid oid, objsubid integer) LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT classid, objid, objsubid FROM pg_depend
    WHERE refclassid = 'pg_proc'::regclass AND refobjid = ANY (ARRAY(
        SELECT objid FROM pg_depend WHERE refclassid = 'pg_proc'::regclass AND refobjid IN (
            'snowflake_id.assumed_for_bounds'::regproc,
            CASE WHEN NOT only_bounds THEN 'snowflake_id.assumed_for_ids'::regproc END)));
END;

-- Whether a stored expression has more calls that take a layout than it has layouts.
CREATE FUNCTION snowflake_id.omits_layout(tree text)
RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp
RETURN (SELECT count(*) FROM regexp_matches(tree, 'funcid (\d+) ', 'g') AS call
        JOIN pg_proc ON oid = call[1]::oid WHERE 'snowflake_layout'::regtype = ANY (proargtypes))
       >= cardinality(string_to_array(tree, concat('type ', 'snowflake_layout'::regtype::oid, ' ')));

-- The generated columns, defaults, constraints, indexes and partition keys that leave a layout out.
CREATE FUNCTION snowflake_id.forgetful_definitions(only_bounds boolean)
RETURNS TABLE (classid oid, objid oid, objsubid integer, tbl oid) LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT d.*, tbl FROM snowflake_id.callers(only_bounds) AS d, LATERAL (
        -- PostgreSQL 14 records what a generated column calls under the column.
        SELECT adrelid, adbin::text FROM pg_attrdef
        WHERE (tableoid, oid) = (classid, objid) OR (adrelid, adnum) = (objid, objsubid)
        UNION ALL
        SELECT conrelid, conbin::text FROM pg_constraint WHERE (tableoid, oid) = (classid, objid)
        UNION ALL
        SELECT indrelid, concat(indexprs, indpred) FROM pg_index WHERE indexrelid = objid
        UNION ALL
        SELECT partrelid, partexprs::text FROM pg_partitioned_table WHERE (partrelid, 0) = (objid, objsubid)
        OFFSET 0) AS stored (tbl, tree)
    WHERE snowflake_id.omits_layout(tree);
END;

-- The definitions that a layout would make fail, or null. They count against one that is about to get a
-- column, whose tables are empty, or that is younger than they are. Only js53 could be in an old release.
CREATE FUNCTION snowflake_id.broken_by(new snowflake_id.layout, gets_column boolean)
RETURNS text LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (SELECT every(classid = 'pg_proc'::regclass) FROM snowflake_id.callers(snowflake_id.is_narrow(new))) THEN
        RETURN NULL;
    END IF;
    RETURN string_agg(DISTINCT pg_describe_object(classid, objid, objsubid), ', ') FILTER (WHERE objid < (
        SELECT CASE WHEN coalesce(every(NOT EXISTS (SELECT FROM unnest(tables) AS t WHERE pg_relation_size(t) > 0)),
                                  gets_column) THEN '4294967295' WHEN new.name <> 'js53' THEN min(since) END
        FROM snowflake_id.other_layouts() WHERE (l).name = new.name))
    FROM snowflake_id.forgetful_definitions(snowflake_id.is_narrow(new));
END $$;

-- The columns' other layouts that break nothing, by name. It is IMMUTABLE so that its callers' plans keep
-- the result, which spares each statement the reading of a spec. They work out what is missing from it.
CREATE FUNCTION snowflake_id.admitted_layouts()
RETURNS jsonb LANGUAGE sql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp
RETURN (SELECT jsonb_object_agg((l).name, l::text) FROM snowflake_id.other_layouts()
        WHERE (l).name IS NOT NULL AND snowflake_id.broken_by(l, false) IS NULL);
