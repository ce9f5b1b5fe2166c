-- Any role may generate and read, but only the owner may set a counter or change a state, whatever
-- ALTER DEFAULT PRIVILEGES has given or withheld.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT pg_catalog.concat('REVOKE ALL ON ', oid::regclass, ' FROM ',
                                 CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
        FROM pg_class, aclexplode(relacl)
        WHERE relnamespace = 'snowflake_id'::regnamespace AND relname ~ '^(twitter|js53)_(counter|state)$'
          AND grantee <> relowner
        UNION ALL
        -- The functions that this run has written, and none of the user's own.
        SELECT pg_catalog.concat('GRANT EXECUTE ON ROUTINE ', oid::regprocedure, ' TO PUBLIC')
        FROM pg_proc
        WHERE xmin = (SELECT xmin FROM pg_proc WHERE oid = 'snowflake_id.release'::regproc)
          AND proname NOT IN ('snowflake_set_node_id', 'snowflake_advance', 'snowflake_health', 'snowflake_check')
    LOOP
        EXECUTE statement;
    END LOOP;
END
$$;

GRANT USAGE ON SCHEMA snowflake_id TO PUBLIC;
GRANT SELECT ON snowflake_layouts TO PUBLIC;
GRANT SELECT, USAGE ON snowflake_id.twitter_counter, snowflake_id.js53_counter TO PUBLIC;
GRANT SELECT ON snowflake_id.twitter_state, snowflake_id.js53_state TO PUBLIC;
