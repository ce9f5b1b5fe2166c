DO $$
DECLARE
    installed text := '@version@';
BEGIN
    -- With pg_tle, this file is itself the script of an extension named snowflake_id. The call below
    -- always fails, and its error tells whether such a script is running.
    BEGIN
        PERFORM pg_extension_config_dump(0::regclass, '') FROM pg_extension WHERE extname = 'snowflake_id';
    EXCEPTION
        WHEN undefined_table THEN
        WHEN feature_not_supported THEN
            RAISE duplicate_object USING
                MESSAGE = 'this database has the snowflake_id extension',
                HINT = 'A database has one edition. To change it, restore a dump into a new database.';
    END;
    IF to_regnamespace('snowflake_id') IS NULL THEN
        CREATE SCHEMA snowflake_id;
    ELSIF to_regprocedure('snowflake_id.release()') IS NOT NULL THEN
        installed := snowflake_id.release();
    ELSIF to_regprocedure('snowflake_set_node_id(integer)') IS NOT NULL THEN
        installed := CASE WHEN to_regproc('snowflake_id.known_layout') IS NULL THEN '0.2.0' ELSE '0.3.0' END;
    END IF;
    -- The features of two releases don't work together, so only the whole file replaces another release.
    IF installed <> '@version@' AND '@features@' <> 'all'
       OR string_to_array(installed, '.')::integer[] > string_to_array('@version@', '.')::integer[] THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'this file of snowflake_id @version@ cannot replace release ' || installed,
            HINT = 'Run the whole file, snowflake_id.sql, of the newer of the two releases.';
    END IF;
    PERFORM set_config('snowflake_update.old_release', coalesce(nullif(installed, '@version@'), ''), true);
    -- Notes what the owner has revoked. A schema without any grant is new, or has lost them all in a restore.
    PERFORM set_config('snowflake_update.revoked', coalesce(array_agg(proname), '{}')::text, true) FROM pg_proc
    WHERE proname ^@ 'snowflake_' AND NOT has_function_privilege('public', oid, 'EXECUTE')
      AND pg_function_is_visible(oid) AND (SELECT nspacl IS NOT NULL FROM pg_namespace WHERE nspname = 'snowflake_id');
END $$;

-- The release that is installed.
CREATE FUNCTION snowflake_id.release() RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp RETURN '@version@';
