-- What follows a run over version 0.2.0, which begin.sql has noted.
DO $$
BEGIN
    IF pg_catalog.current_setting('snowflake_update.old_release', true) = '0.2.0' THEN
        PERFORM snowflake_id.warn_of_stale_times(), pg_catalog.set_config('snowflake_update.old_release', '', true);
    END IF;
END
$$;
