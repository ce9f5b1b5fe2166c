-- The steps that a hint gives for a change which Citus does not make by itself.

-- A query that has each node run a statement for itself.
CREATE FUNCTION snowflake_id.on_every_node(statement text)
RETURNS text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('SELECT * FROM run_command_on_all_nodes(%L);',
                  snowflake_id.do_block('SET LOCAL citus.enable_ddl_propagation = off; ' || statement))
$$;

-- A table and all that foreign keys tie to it, each with a greater depth than the tables that it
-- references.
CREATE FUNCTION snowflake_id.tied_tables(tbl regclass)
RETURNS TABLE (tbl regclass, depth bigint) LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE link (child, parent) AS (
        SELECT DISTINCT coalesce(pg_partition_root(conrelid), conrelid), coalesce(pg_partition_root(confrelid), confrelid)
        FROM pg_constraint WHERE contype = 'f'
    ), tied (tbl) AS (
        SELECT $1
        UNION
        SELECT there FROM tied JOIN (TABLE link UNION ALL SELECT parent, child FROM link) AS tie (here, there) ON here = tbl
    ), reached (tbl, ancestor) AS (
        SELECT tbl, tbl FROM tied
        UNION
        SELECT tbl, parent FROM reached JOIN link ON child = ancestor
    )
    SELECT tbl, count(*) FROM reached GROUP BY tbl
$$;

-- How Citus has placed its tables; those that are undistributed together with one table have a depth.
CREATE FUNCTION snowflake_id.citus_placements(seed regclass, widened snowflake_id.table_column[])
RETURNS TABLE (tbl regclass, kind text, distribution_column name, colocation integer, shards bigint,
               depth bigint, changes_type boolean)
LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
        SELECT tbl, kind, distribution_column, colocationid, counted.shards, depth,
               depth IS NOT NULL AND kind = 'distributed' AND (tbl, distribution_column) IN (SELECT tbl, col FROM unnest(widened))
        FROM snowflake_id.citus_tables()
        JOIN pg_class ON oid = tbl
        JOIN pg_dist_partition ON logicalrelid = tbl
        JOIN (SELECT logicalrelid, count(*) FROM pg_dist_shard GROUP BY 1) AS counted (tbl, shards) USING (tbl)
        LEFT JOIN snowflake_id.tied_tables(seed) USING (tbl)
        -- A partition follows its table.
        WHERE NOT relispartition;
END
$$;

-- Gives a table, and those tied to it, back to Citus as they are now.
CREATE FUNCTION snowflake_id.distributing_statements(seed regclass, widened snowflake_id.table_column[])
RETURNS text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format(
        -- Citus would make local tables of all that are tied to a new reference table, and then refuse to
        -- distribute one that another references. It also needs one connection to each node for such ties.
        CASE WHEN bool_or(kind = 'reference') AND count(*) > 1
             THEN 'SET %2$s = off; SET %3$s = sequential; %1$s RESET %2$s; RESET %3$s;' ELSE '%s' END,
        string_agg(format('SELECT %s;', CASE
            WHEN kind = 'reference' THEN format('create_reference_table(%L)', tbl)
            WHEN kind <> 'distributed' THEN format('citus_add_local_table_to_metadata(%L, cascade_via_foreign_keys => true)', tbl)
            WHEN tbl = leader THEN format('create_distributed_table(%L, %L, shard_count => %s)', tbl, distribution_column, shards)
            ELSE format('create_distributed_table(%L, %L, colocate_with => %L)', tbl, distribution_column, leader) END),
            ' ' ORDER BY array_position('{reference, distributed}', kind), depth, tbl),
        'citus.enable_local_reference_table_foreign_keys', 'citus.multi_shard_modify_mode')
    -- Tables stay colocated with one that is never undistributed, or else with the first to return.
    FROM (SELECT *, first_value(tbl) OVER (PARTITION BY colocation, changes_type ORDER BY depth NULLS FIRST, tbl) AS leader
          FROM snowflake_id.citus_placements(seed, widened)) AS placed
    WHERE depth IS NOT NULL
$$;

-- How to do something to a table while Citus does not manage it.
CREATE FUNCTION snowflake_id.undistributed_steps(tbl regclass, action text, widened snowflake_id.table_column[] DEFAULT '{}')
RETURNS text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH placed AS MATERIALIZED (SELECT * FROM snowflake_id.citus_placements(tbl, widened))
    SELECT CASE kind
        WHEN 'schema' THEN
            format('Run: SELECT citus_schema_undistribute(%1$L); Then %2$s the table, and run: SELECT citus_schema_distribute(%1$L);',
                   relnamespace::regnamespace, action)
        ELSE concat_ws(' ',
            format('Run: SELECT undistribute_table(%L, cascade_via_foreign_keys => true); Then %s the table, and run:', tbl, action),
            snowflake_id.distributing_statements(tbl, widened),
            (SELECT 'That ends its colocation with ' || string_agg(tbl::text, ', ' ORDER BY tbl::text COLLATE "C")
                    || '. To join it to one of those by the distribution column, widen that column in the same way.'
             FROM placed WHERE NOT changes_type AND colocation IN (SELECT colocation FROM placed WHERE changes_type))) END
    FROM snowflake_id.citus_tables() JOIN pg_class ON oid = tbl
    WHERE tbl = $1
$$;
