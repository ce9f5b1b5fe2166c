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
        -- The health check shows what only the owner could see otherwise.
        SELECT format('REVOKE ALL ON FUNCTION snowflake_health(), snowflake_check() FROM %s', grantee::regrole)
        FROM pg_default_acl, aclexplode(defaclacl)
        WHERE defaclobjtype = 'f' AND defaclrole = quote_ident(current_user)::regrole AND grantee NOT IN (0, defaclrole)
        UNION ALL
        SELECT format(CASE WHEN proname IN ('snowflake_health', 'snowflake_check')
                           THEN 'REVOKE ALL ON ROUTINE %1$s FROM PUBLIC; GRANT EXECUTE ON ROUTINE %1$s TO pg_monitor'
                           ELSE 'GRANT EXECUTE ON ROUTINE %s TO PUBLIC' END, oid::regprocedure)
        FROM pg_proc
        -- The functions that this run has written, and none of the user's own.
        WHERE xmin = (SELECT xmin FROM pg_proc WHERE oid = 'snowflake_nextval()'::regprocedure)
          AND pronamespace IN ('@extschema@'::regnamespace, 'snowflake_id'::regnamespace)
          AND (pronamespace = 'snowflake_id'::regnamespace OR starts_with(proname, 'snowflake_'))
          AND proname NOT IN ('snowflake_set_node_id', 'snowflake_advance')
    LOOP
        EXECUTE statement;
    END LOOP;
END
$$;

GRANT SELECT ON snowflake_layouts TO PUBLIC;
GRANT USAGE ON SCHEMA snowflake_id TO PUBLIC;
GRANT SELECT, USAGE ON snowflake_id.twitter_counter, snowflake_id.js53_counter TO PUBLIC;
GRANT SELECT ON snowflake_id.twitter_state, snowflake_id.js53_state TO PUBLIC;
