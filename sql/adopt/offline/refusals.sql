-- The refusals that every form of adoption shares. They change nothing, so a read-only transaction can run them.

-- The first one's hint has the patterns for them all, so that one more call gets through.
CREATE FUNCTION snowflake_id.doubt_obstacles(plan snowflake_id.adoption, code snowflake_id.code[], online boolean)
RETURNS TABLE (state text, cause text, hint text) LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH doubt AS MATERIALIZED (
        SELECT DISTINCT ON (full_name) * FROM (
            SELECT * FROM snowflake_id.column_doubts(plan)
            UNION ALL SELECT * FROM snowflake_id.code_doubts(plan, code)
            UNION ALL SELECT * FROM snowflake_id.trigger_doubts(plan, code)
            UNION ALL SELECT * FROM snowflake_id.trial_doubts(plan)
            UNION ALL SELECT * FROM snowflake_id.remote_doubts(plan) WHERE NOT online
        ) AS every
        WHERE (full_name COLLATE "default" ~ plan.keep_narrow) IS NOT TRUE
        ORDER BY full_name, cause COLLATE "C"
    ), advice AS MATERIALIZED (
        SELECT min(cause COLLATE "C") AS first_cause, concat_ws(' ',
                   CASE WHEN bool_or(remedy IS NULL) THEN format('To change to bigint what holds the key, pass also_widen => %L.',
                       snowflake_id.widened_pattern(plan.also_widen, array_agg(full_name) FILTER (WHERE remedy IS NULL))) END,
                   string_agg(DISTINCT remedy, ' '),
                   format('To leave what is harmless as it is, pass keep_narrow => %L.',
                          snowflake_id.widened_pattern(plan.keep_narrow, array_agg(full_name)))) AS hint
        FROM doubt
    )
    SELECT '55000', cause, hint FROM doubt LEFT JOIN advice ON cause COLLATE "C" = first_cause
$$;
COMMENT ON FUNCTION snowflake_id.doubt_obstacles IS 'what seems unfit for the new IDs, and that keep_narrow does not match';

CREATE FUNCTION snowflake_id.require_no_obstacle(plan snowflake_id.adoption, online boolean DEFAULT false)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET quote_all_identifiers = off
SET standard_conforming_strings = on
SET enable_nestloop = off
SET jit = off
AS $$
DECLARE
    code CONSTANT snowflake_id.code[] := snowflake_id.user_code(plan);
BEGIN
    PERFORM snowflake_id.refuse_obstacles(plan, array_agg(obstacle::snowflake_id.obstacle)) FROM (
        SELECT -1, * FROM snowflake_id.citus_obstacles(plan, online)
        UNION ALL SELECT 0, * FROM snowflake_id.online_adoption_obstacles(plan) WHERE NOT online
        UNION ALL SELECT 1, * FROM snowflake_id.privilege_obstacles(plan)
        UNION ALL SELECT 2, * FROM snowflake_id.key_source_obstacles(plan)
        UNION ALL SELECT 3, * FROM snowflake_id.dependency_obstacles(plan)
        UNION ALL SELECT 4, * FROM snowflake_id.widening_obstacles(plan)
        UNION ALL SELECT 5, * FROM snowflake_id.identity_obstacles(plan)
        UNION ALL SELECT 6, * FROM snowflake_id.rebuilding_obstacles(plan) WHERE plan.rebuilds
        UNION ALL SELECT 7, * FROM snowflake_id.sequence_obstacles(plan, code)
        UNION ALL SELECT 8, * FROM snowflake_id.routine_obstacles(plan)
        UNION ALL SELECT 9, * FROM snowflake_id.grant_obstacles(plan, online) WHERE online OR plan.rebuilds
        UNION ALL SELECT 10, * FROM snowflake_id.doubt_obstacles(plan, code, online)
    ) AS obstacle;
END
$$;
COMMENT ON FUNCTION snowflake_id.require_no_obstacle IS 'refuses an adoption that cannot proceed';
