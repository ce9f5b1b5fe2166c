-- Internals live in the schema snowflake_id, out of reach of GRANT ... IN SCHEMA public.
--
-- The schema exists already if the extension is being installed into it, or if a tool has listed
-- every schema before the extensions, as Rails does in schema.rb. In the second case the extension
-- takes the schema over, but only if no ordinary role can have put anything there: its functions
-- call each other by name, and some run with a superuser's rights.
-- BEGIN INSTALL ONLY
DO $$
DECLARE
    existing pg_catalog.pg_namespace;
    obstacle text;
BEGIN
    IF pg_catalog.current_schema() = 'snowflake_id' THEN
        RETURN;
    END IF;
    SELECT * INTO existing FROM pg_catalog.pg_namespace WHERE nspname = 'snowflake_id';
    IF NOT FOUND THEN
        CREATE SCHEMA snowflake_id;
    ELSE
        obstacle := coalesce(
            (SELECT pg_catalog.format('its owner %I is not a superuser', rolname)
             FROM pg_catalog.pg_roles WHERE oid = existing.nspowner AND NOT rolsuper),
            (SELECT pg_catalog.format('%s may create objects in it', coalesce(rolname, 'PUBLIC'))
             FROM pg_catalog.aclexplode(existing.nspacl) LEFT JOIN pg_catalog.pg_roles ON oid = grantee
             WHERE privilege_type = 'CREATE' AND rolsuper IS NOT TRUE LIMIT 1),
            (SELECT pg_catalog.format('it holds %s', pg_catalog.pg_describe_object(classid, objid, objsubid))
             FROM pg_catalog.pg_depend
             WHERE refclassid = 'pg_catalog.pg_namespace'::pg_catalog.regclass AND refobjid = existing.oid
             LIMIT 1));
        IF obstacle IS NOT NULL THEN
            RAISE duplicate_schema USING
                MESSAGE = pg_catalog.format('schema "snowflake_id" already exists, and %s', obstacle),
                HINT = 'The extension needs that schema empty, and closed to all but superusers. Drop or '
                       'rename it. If it is the plain-SQL edition''s, move the database by a dump instead.';
        END IF;
        ALTER EXTENSION snowflake_id ADD SCHEMA snowflake_id;
    END IF;
    COMMENT ON SCHEMA snowflake_id IS 'internals of the snowflake_id extension';
END
$$;

CREATE SEQUENCE snowflake_id.horizon MINVALUE 0;
COMMENT ON SEQUENCE snowflake_id.horizon IS
    'a time, in Unix ms, that no ID generated in this database is beyond';
SELECT pg_catalog.pg_extension_config_dump('snowflake_id.horizon', '');
-- END INSTALL ONLY
