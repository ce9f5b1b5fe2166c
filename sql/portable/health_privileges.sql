-- The health check shows what only the owner could see otherwise. So it is for pg_monitor, whatever
-- ALTER DEFAULT PRIVILEGES has given.
DO $$
DECLARE
    holder regrole;
BEGIN
    FOR holder IN
        SELECT grantee FROM pg_default_acl, aclexplode(defaclacl)
        WHERE defaclobjtype = 'f' AND defaclrole = quote_ident(current_user)::regrole
          AND grantee NOT IN (0, defaclrole)
    LOOP
        EXECUTE pg_catalog.format('REVOKE ALL ON FUNCTION snowflake_health(), snowflake_check() FROM %s', holder);
    END LOOP;
END
$$;

REVOKE ALL ON FUNCTION snowflake_health(), snowflake_check() FROM PUBLIC;
GRANT EXECUTE ON FUNCTION snowflake_health(), snowflake_check() TO pg_monitor;
