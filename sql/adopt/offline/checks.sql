-- The refusals and notices that every form of adoption shares. They change nothing, so a read-only
-- transaction can run them.

-- Refuses an adoption that cannot proceed, or that would not under a search_path, if one is given.
CREATE FUNCTION snowflake_id.require_no_obstacle(plan snowflake_id.adoption, path name[])
RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    widens CONSTANT boolean := cardinality(plan.narrow) > 0 OR plan.also_widen IS NOT NULL;
    code snowflake_id.code[];
BEGIN
    PERFORM snowflake_id.require_ownership(plan);
    code := ARRAY(SELECT snowflake_id.routine_code() UNION ALL SELECT snowflake_id.expression_code(plan));
    PERFORM snowflake_id.refuse_obstacles(plan, ARRAY(
        SELECT (state, cause, hint)::snowflake_id.obstacle FROM (
            SELECT 1 AS rank, * FROM snowflake_id.citus_obstacles(plan) WHERE snowflake_id.has_citus()
            UNION ALL SELECT 2, * FROM snowflake_id.key_obstacles(plan)
            UNION ALL SELECT 3, * FROM snowflake_id.widening_obstacles(plan) WHERE widens
            UNION ALL SELECT 4, * FROM snowflake_id.rebuilding_obstacles(plan) WHERE widens AND plan.form <> 'table'
            UNION ALL SELECT 5, * FROM snowflake_id.sequence_obstacles(plan, code)
            UNION ALL SELECT 6, * FROM snowflake_id.operator_obstacles(plan, path) WHERE widens
        ) AS every ORDER BY rank, cause COLLATE "C"
    ), ARRAY(
        SELECT (full_name, cause, remedy)::snowflake_id.doubt FROM (
            SELECT 1 AS rank, * FROM snowflake_id.constraint_doubts(plan)
            UNION ALL SELECT 2, * FROM snowflake_id.code_doubts(plan, code) WHERE cardinality(code) > 0
            UNION ALL SELECT 2, * FROM snowflake_id.trigger_doubts(plan, code) WHERE cardinality(code) > 0
            UNION ALL SELECT 3, * FROM snowflake_id.column_doubts(plan)
            UNION ALL SELECT 4, * FROM snowflake_id.remote_doubts(plan) WHERE widens AND plan.form <> 'online'
        ) AS every ORDER BY rank, cause LIKE '%looks as if%', cause COLLATE "C"));
END
$$;

-- The widened columns that have a copy on another server.
CREATE FUNCTION snowflake_id.remote_doubts(plan snowflake_id.adoption)
RETURNS SETOF snowflake_id.doubt LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT snowflake_id.dotted_name(tbl, col), format(
               'publication %I sends %s.%I, and a subscriber on which that is narrow would stop at the first new row',
               pubname, tbl, col), 'Widen the column on the subscribers first, and then pass keep_narrow.'
    FROM unnest(plan.narrow) JOIN pg_publication_tables ON format('%I.%I', schemaname, tablename) COLLATE "C" = tbl::text
    UNION ALL
    SELECT snowflake_id.dotted_name(tbl, col),
           format('foreign table %s holds the key, and its remote column cannot be widened from here', tbl),
           'Widen the remote column first, and then pass keep_narrow.'
    FROM unnest(plan.narrow) JOIN pg_foreign_table ON ftrelid = tbl
$$;

-- Whether an adoption is complete already. If so, it tells the caller.
CREATE FUNCTION snowflake_id.changes_nothing(plan snowflake_id.adoption)
RETURNS boolean LANGUAGE plpgsql STRICT
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF cardinality(plan.moving || plan.narrow) > 0 OR EXISTS (SELECT FROM snowflake_id.default_statements(plan))
       OR EXISTS (SELECT FROM snowflake_id.widened_routines(plan)) THEN
        RETURN false;
    END IF;
    PERFORM snowflake_id.give_notices(plan);
    RETURN true;
END
$$;

-- Tells the caller what an adoption takes time over, and what it changes besides the key.
CREATE FUNCTION snowflake_id.give_notices(plan snowflake_id.adoption)
RETURNS void LANGUAGE plpgsql STRICT
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    connections CONSTANT integer := current_setting('max_connections');
    -- A rewrite locks what it drops and what it makes: about three locks for each object on the table.
    locks CONSTANT bigint := (SELECT 3 * count(DISTINCT objid) FROM pg_depend
                              WHERE plan.form <> 'online' AND refobjid IN (SELECT tbl FROM unnest(plan.narrow)));
    message text;
BEGIN
    FOR message IN
        SELECT format('%s.%I already has snowflake keys', tbl, col) FROM unnest(plan.keys)
        WHERE tbl NOT IN (SELECT tbl FROM unnest(plan.moving))
        UNION ALL
        (SELECT format('table %s will be locked and rewritten%s', coalesce(pg_partition_root(tbl), tbl),
                       CASE WHEN pg_partition_root(tbl) IS NOT NULL THEN ', with its partitions' END)
         FROM unnest(plan.narrow) WHERE plan.form <> 'online' GROUP BY 1 ORDER BY 1)
        UNION ALL
        SELECT format('sequence %s will be dropped, because Citus widens no column that has one', sequence)
        FROM snowflake_id.citus_narrow_sequences(plan) WHERE snowflake_id.has_citus()
        UNION ALL
        SELECT DISTINCT format('sequence %s stays, because something else draws from it', sequence)
        FROM unnest(plan.sequences) WHERE shared
        UNION ALL
        SELECT format('materialized view %s will be refreshed', relation)
        FROM unnest(plan.dependents) JOIN pg_class ON oid = relation
        WHERE kind = 'view' AND relkind = 'm' AND relispopulated AND plan.form <> 'table'
        UNION ALL
        SELECT format('%s.%I will accept explicit values, which GENERATED ALWAYS refused', tbl, col)
        FROM unnest(plan.moving) JOIN pg_attribute ON (attrelid, attnum, attidentity) = (tbl, num, 'a')
    LOOP
        CONTINUE WHEN NOT snowflake_id.may_be_shown(message);
        RAISE NOTICE '%', message;
    END LOOP;
    FOR message IN
        -- A partition key's columns depend on their own table, also from inside an expression.
        SELECT format('%s is partitioned by ranges of %I', tbl, col)
        FROM unnest(plan.columns) JOIN pg_partitioned_table ON partrelid = tbl AND partstrat = 'r'
        JOIN pg_depend ON (objid, objsubid, refobjid, refobjsubid, deptype) = (tbl, num, tbl, 0, 'i')
        WHERE cardinality(plan.moving) > 0 AND snowflake_id.may_be_shown(tbl::text) ORDER BY 1
    LOOP
        RAISE NOTICE '%, whose values will grow with time and not with rows', message USING HINT = format(
            'Ranges that suited a serial last microseconds. Take new bounds from snowflake_min_id(time, %L).', plan.layout);
    END LOOP;

    IF locks > connections * current_setting('max_locks_per_transaction')::bigint THEN
        RAISE WARNING 'this needs about % locks, and may fail with "out of shared memory"', locks USING HINT =
            format('Raise max_locks_per_transaction to %s, or adopt fewer tables at a time.', 2 * locks / connections);
    END IF;
    IF cardinality(plan.narrow) > 0 THEN
        RAISE WARNING 'prepared statements that return a widened column must be prepared again'
        USING HINT = 'Until then they fail with "cached plan must not change result type". Have clients and pools reconnect.';
    END IF;
    IF plan.also_widen IS NOT NULL AND NOT EXISTS (
        SELECT FROM unnest(plan.narrow) WHERE snowflake_id.dotted_name(tbl, col) COLLATE "default" ~ plan.also_widen
        UNION ALL SELECT FROM snowflake_id.widened_routines(plan)) THEN
        RAISE WARNING 'also_widen "%" matches no smallint or integer column', plan.also_widen
        USING HINT = 'Write a regular expression over schema.table.column, such as ''_id$'', or leave it out.';
    END IF;
END
$$;
