-- The refusals that every form of adoption shares. They change nothing, so a read-only transaction can run them.

CREATE FUNCTION snowflake_id.require_no_obstacle(plan snowflake_id.adoption, online boolean DEFAULT false)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET quote_all_identifiers = off
SET standard_conforming_strings = on
SET enable_nestloop = off
SET jit = off
AS $$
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
        UNION ALL SELECT 9, * FROM snowflake_id.grant_obstacles(plan, online) WHERE online OR plan.rebuilds
    ) AS obstacle;
END
$$;
COMMENT ON FUNCTION snowflake_id.require_no_obstacle IS 'refuses an adoption that cannot proceed';
