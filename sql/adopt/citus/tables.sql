-- Adoption of the tables that Citus manages. Citus passes ALTER TABLE on to every node, but not for
-- an identity, a distribution column, or the type of a column that has a sequence.

-- Those of some columns that are in tables of Citus.
CREATE FUNCTION snowflake_id.citus_columns(columns snowflake_id.table_column[])
RETURNS TABLE (tbl regclass, col name, num smallint, inherited boolean, is_distribution_column boolean, is_identity boolean)
LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT DISTINCT tbl, col, num, inherited, col IS NOT DISTINCT FROM distribution_column, attidentity <> ''
    FROM unnest(columns)
    JOIN snowflake_id.citus_tables() USING (tbl)
    JOIN pg_attribute ON (attrelid, attnum) = (tbl, num)
$$;

-- The sequences whose columns Citus would not widen, and whether the adoption leaves them unused.
CREATE FUNCTION snowflake_id.citus_narrow_sequences(plan snowflake_id.adoption)
RETURNS TABLE (tbl regclass, col name, sequence regclass, droppable boolean) LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT tbl, col, sequence, sequence IN (SELECT sequence FROM unnest(plan.sequences) WHERE NOT shared)
    FROM snowflake_id.citus_columns(plan.narrow) JOIN snowflake_id.owned_sequences() AS owned USING (tbl, num)
    WHERE NOT owned.is_identity
$$;

-- The statements that Citus needs around a widening.
CREATE FUNCTION snowflake_id.citus_statements(plan snowflake_id.adoption)
RETURNS TABLE (after_widening boolean, statement text) LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT step = 3, statement FROM (
        SELECT 1, format('ALTER TABLE %s ALTER COLUMN %I DROP DEFAULT', tbl, col)
        FROM snowflake_id.citus_columns(plan.narrow) WHERE (tbl, col) IN (SELECT tbl, col FROM unnest(plan.moving))
        UNION
        SELECT 2, format('DROP SEQUENCE %s', sequence) FROM snowflake_id.citus_narrow_sequences(plan) WHERE droppable
        UNION
        -- Widening makes a partition's indexes again, and in its shards under names that Citus would not find.
        SELECT 3, format('SELECT pg_catalog.fix_partition_shard_index_names(%L)', tbl)
        FROM snowflake_id.citus_columns(plan.narrow) WHERE pg_partition_root(tbl) = tbl
    ) AS statements (step, statement)
    ORDER BY step, statement COLLATE "C"
$$;

-- The tables of Citus that cannot be adopted from this connection, or in this form.
CREATE FUNCTION snowflake_id.citus_obstacles(plan snowflake_id.adoption)
RETURNS SETOF snowflake_id.obstacle LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH changed AS MATERIALIZED (
        SELECT DISTINCT tbl FROM snowflake_id.citus_columns(plan.moving || plan.narrow)
    )
    SELECT '0A000', format('Citus changes %s only from the coordinator', tbl), 'Connect to the coordinator.'
    FROM changed WHERE snowflake_id.is_citus_worker()

    UNION ALL
    -- Its triggers and its backfill would not reach the shards.
    SELECT '0A000', format('%s is a table of Citus, whose shards the online form does not cover', tbl),
           'Use snowflake_adopt(). It rewrites no table whose key is bigint already.'
    FROM changed WHERE plan.form = 'online'

    UNION ALL
    SELECT '0A000', format('trigger %I on %s must be made again, which Citus does not allow by default', tgname, tbl),
           'First run: SET citus.enable_unsafe_triggers = on; Then adopt the tables.'
    FROM snowflake_id.narrow_dependencies(plan)
    JOIN snowflake_id.citus_tables() USING (tbl)
    JOIN pg_trigger ON (classid, objid) = (pg_trigger.tableoid, oid)
    WHERE plan.form <> 'table' AND kind <> 'local' AND current_setting('citus.enable_unsafe_triggers', true) = 'off'
$$;

-- The columns that Citus does not alter, with the steps that do.
CREATE FUNCTION snowflake_id.citus_column_obstacles(plan snowflake_id.adoption)
RETURNS TABLE (rank integer, state text, cause text, hint text, to_undistribute regclass)
LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH changed AS MATERIALIZED (
        -- A worker whose metadata is not synced has only the shards.
        SELECT *, format('ALTER TABLE IF EXISTS %s ALTER COLUMN %I ', tbl, col) AS alter_column,
               (tbl, col) IN (SELECT tbl, col FROM unnest(plan.narrow)) AS is_narrow,
               (tbl, col) IN (SELECT tbl, col FROM unnest(plan.moving)) AS is_moving
        FROM snowflake_id.citus_columns(plan.moving || plan.narrow) WHERE NOT inherited
    )
    SELECT 1, '0A000', format('%s.%I must be widened, but is an identity, which Citus does not change', tbl, col),
           concat_ws(' ', 'Stop inserts, and run:', snowflake_id.on_every_node(alter_column || 'DROP IDENTITY IF EXISTS'),
                     CASE WHEN NOT is_distribution_column THEN 'Then adopt the table with snowflake_adopt().' END),
           CASE WHEN is_distribution_column THEN tbl END
    FROM changed WHERE is_narrow AND is_identity

    UNION ALL
    SELECT 2, '0A000', format('%s.%I must be widened, but is the distribution column', tbl, col), NULL, tbl
    FROM changed WHERE is_narrow AND is_distribution_column AND NOT is_identity

    UNION ALL
    SELECT 3, '2BP01', format('%s.%I must be widened, which Citus does not do while it has a sequence', tbl, col),
           format('Run: %sDROP DEFAULT; Then adopt the table.', alter_column), NULL
    FROM changed
    WHERE is_narrow AND NOT (is_moving OR is_identity) AND (tbl, num) IN (SELECT * FROM snowflake_id.counted_columns())
      -- Dropping a column's own sequence drops the default too.
      AND (tbl, col) NOT IN (SELECT tbl, col FROM snowflake_id.citus_narrow_sequences(plan))

    UNION ALL
    SELECT 4, '2BP01', format('%s.%I must be widened, which Citus does not do while it owns sequence %s', tbl, col, sequence),
           format('Give whatever else uses that sequence another, and run: DROP SEQUENCE %s CASCADE; '
                  'Then adopt the table with snowflake_adopt().', sequence), NULL
    FROM snowflake_id.citus_narrow_sequences(plan) WHERE NOT droppable

    UNION ALL
    -- A default and an identity are in each node's catalog, and not in the shards. These come last,
    -- because their steps start the new IDs.
    SELECT 5, '0A000',
           format('%s.%I is %s, whose default Citus does not change', tbl, col,
                  CASE WHEN is_identity THEN 'an identity' ELSE 'the distribution column' END),
           format('Until each node reports success, run: %s Then adopt the table, which widens what references it.',
                  snowflake_id.on_every_node(concat(
                      CASE WHEN is_identity THEN alter_column || 'DROP IDENTITY IF EXISTS; ' END,
                      alter_column, 'SET DEFAULT ', snowflake_id.default_call(plan.layout)))), NULL
    FROM changed WHERE NOT is_narrow AND (is_identity OR is_distribution_column)
$$;

-- Refuses what Citus would, and readies the transaction for the rest.
--
-- Returns the statements that must come before any other, and has run them.
CREATE FUNCTION snowflake_id.prepare_citus_adoption(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE plpgsql STRICT
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM snowflake_id.citus_columns(plan.moving || plan.narrow)) THEN
        RETURN;
    END IF;
    RETURN NEXT rtrim(snowflake_id.use_one_connection_per_node(), ';');

    PERFORM snowflake_id.refuse(state, plan.attempt, cause, hint) FROM snowflake_id.citus_numbering_obstacles(plan.layout) ORDER BY cause;
    IF EXISTS (SELECT FROM snowflake_id.citus_column_obstacles(plan)) THEN
        -- The steps in the hint don't look at the IDs, so they are given only if new ones have room.
        PERFORM snowflake_id.require_room(plan, draw => false, explain => false);
        PERFORM snowflake_id.refuse(state, plan.attempt, cause,
            concat_ws(' ', hint, snowflake_id.undistributed_steps(to_undistribute, 'adopt', plan.narrow)),
            string_agg('Also, ' || cause || '.', chr(10)) OVER following)
        FROM snowflake_id.citus_column_obstacles(plan)
        WINDOW following AS (ORDER BY rank, cause COLLATE "C" ROWS BETWEEN 1 FOLLOWING AND 20 FOLLOWING);
    END IF;
END
$$;
