-- What must be in place before the functions are made, in a new database or over an earlier release.

-- With pg_tle, this file is itself the script of an extension named snowflake_id. The call below
-- always fails, and its error tells whether such a script is running.
DO $$
BEGIN
    PERFORM pg_catalog.pg_extension_config_dump(0, '') FROM pg_catalog.pg_extension WHERE extname = 'snowflake_id';
EXCEPTION
    WHEN undefined_table THEN
    WHEN feature_not_supported THEN
        RAISE duplicate_object USING
            MESSAGE = 'this database has the snowflake_id extension',
            HINT = 'A database has one edition. To change it, restore a dump into a new database.';
END
$$;

DO $$
BEGIN
    IF pg_catalog.to_regnamespace('snowflake_id') IS NULL THEN
        CREATE SCHEMA snowflake_id;
    END IF;
    -- Version 0.2.0's name. Renaming keeps the function for the inserts that are under way.
    IF pg_catalog.to_regtype('snowflake_id.layout') IS NOT NULL THEN
        IF pg_catalog.to_regprocedure('snowflake_id.refuse(snowflake_id.layout, bigint)') IS NOT NULL THEN
            ALTER FUNCTION snowflake_id.refuse(snowflake_id.layout, bigint) RENAME TO refuse_to_generate;
            PERFORM pg_catalog.set_config('snowflake_update.old_release', '0.2.0', true);
        END IF;
    END IF;
END
$$;
