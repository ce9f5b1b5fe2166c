-- Any role may generate and read, but only the owner may set a counter or change a state, whatever
-- ALTER DEFAULT PRIVILEGES has given or withheld.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format('REVOKE ALL ON %s FROM %s', oid::regclass,
                      CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
        FROM pg_class, aclexplode(relacl)
        WHERE relnamespace = 'snowflake_id'::regnamespace AND relname ~ '^(twitter|js53)_(counter|state)$'
          AND grantee <> relowner
        UNION ALL
        SELECT format('GRANT EXECUTE ON ROUTINE %s TO PUBLIC', oid::regprocedure)
        FROM pg_proc
        WHERE pronamespace = '@extschema@'::regnamespace
          AND proname ~ ('^snowflake_(nextval|id|node_id|decode|timestamp|make|min_id|max_id|during|'
                         '(to|from)_(base62|base32|uuid)|poll|touch|partition|adopt|adopt_all|adopt_online|'
                         'abandon_adoption|unadopt)$')
        UNION ALL
        -- The health check shows what only the owner could see otherwise.
        SELECT format('REVOKE ALL ON FUNCTION %1$s FROM PUBLIC; GRANT EXECUTE ON FUNCTION %1$s TO pg_monitor',
                      oid::regprocedure)
        FROM pg_proc
        WHERE pronamespace = '@extschema@'::regnamespace AND proname IN ('snowflake_health', 'snowflake_check')
    LOOP
        EXECUTE statement;
    END LOOP;
END
$$;

GRANT SELECT ON snowflake_layouts TO PUBLIC;
GRANT USAGE ON SCHEMA snowflake_id TO PUBLIC;
GRANT SELECT, USAGE ON snowflake_id.twitter_counter, snowflake_id.js53_counter TO PUBLIC;
GRANT SELECT ON snowflake_id.twitter_state, snowflake_id.js53_state TO PUBLIC;
GRANT EXECUTE ON ALL ROUTINES IN SCHEMA snowflake_id TO PUBLIC;
