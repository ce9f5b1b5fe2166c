-- Any role may generate and read, whatever ALTER DEFAULT PRIVILEGES has withheld. The grant is on the
-- functions that this run has written, and so on none of the user's own.
DO $$
BEGIN
    GRANT USAGE ON SCHEMA snowflake_id TO PUBLIC;
    EXECUTE (
        SELECT 'GRANT EXECUTE ON ROUTINE ' || string_agg(oid::regprocedure::text, ', ') || ' TO PUBLIC' FROM pg_proc
        WHERE xmin = (SELECT xmin FROM pg_proc WHERE oid = 'snowflake_id.release'::regproc)
          AND proname NOT IN ('snowflake_set_node_id', 'snowflake_advance', 'snowflake_health', 'snowflake_check'));
END $$;
