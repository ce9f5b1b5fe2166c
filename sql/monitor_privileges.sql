-- Gives these functions to pg_monitor alone. It first takes back what PUBLIC has by default, and
-- whatever ALTER DEFAULT PRIVILEGES gave. An update runs this file too, but not privileges.sql, which
-- would take back an operator's grants on the objects of version 0.1.0.
DO $$
DECLARE
    guarded CONSTANT regproc[] := ARRAY[
        'snowflake_health',
        'snowflake_id.server_findings',
        'snowflake_id.citus_findings',
        'snowflake_watermark_holders',
        'snowflake_id.watermark_holders'
    ];
    function regprocedure;
    grantee text;
BEGIN
    FOREACH function IN ARRAY guarded LOOP
        FOR grantee IN
            SELECT CASE acl.grantee WHEN 0 THEN 'PUBLIC' ELSE acl.grantee::regrole::text END
            FROM pg_catalog.pg_proc, pg_catalog.aclexplode(coalesce(proacl, pg_catalog.acldefault('f', proowner))) AS acl
            WHERE oid = function AND acl.grantee <> proowner
        LOOP
            EXECUTE pg_catalog.format('REVOKE ALL ON FUNCTION %s FROM %s', function, grantee);
        END LOOP;
        EXECUTE pg_catalog.format('GRANT EXECUTE ON FUNCTION %s TO pg_monitor', function);
    END LOOP;
END
$$;
