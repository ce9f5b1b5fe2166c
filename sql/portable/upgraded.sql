-- The second half of an upgrade. Now that the public functions are new, they have let go of the last
-- old helpers.
DO $$
BEGIN
    PERFORM snowflake_id.drop_old_helpers();
    IF pg_catalog.current_setting('snowflake_update.old_release') = '0.2.0' THEN
        PERFORM snowflake_id.warn_of_stale_times();
    END IF;
END
$$;

DROP FUNCTION snowflake_id.drop_old_helpers;
