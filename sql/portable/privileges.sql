-- Default privileges may withhold EXECUTE. So this grants what the run has written and the owner has not revoked.
DO $$
BEGIN
    GRANT USAGE ON SCHEMA snowflake_id TO PUBLIC;
    EXECUTE (
        SELECT 'GRANT EXECUTE ON ROUTINE ' || string_agg(oid::regprocedure::text, ', ') || ' TO PUBLIC' FROM pg_proc
        WHERE xmin = (SELECT xmin FROM pg_proc WHERE oid = 'snowflake_id.release'::regproc)
          AND proname <> ALL (current_setting('snowflake_update.revoked')::name[]
                              || '{snowflake_set_node_id, snowflake_advance, snowflake_health, snowflake_check}'));
END $$;
