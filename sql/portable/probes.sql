-- The extension's probes look into relations. These read only the catalogs and the statistics.

CREATE FUNCTION snowflake_id.holds_rows(tbl regclass)
RETURNS boolean LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE
RETURN pg_stat_get_live_tuples(tbl) > 0;
COMMENT ON FUNCTION snowflake_id.holds_rows IS 'whether the statistics count a row in a table';

CREATE FUNCTION snowflake_id.sequence_state(sequence regclass, OUT last_value bigint, OUT is_called boolean)
RETURNS record LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    -- A sequence has no index or constraint whose code a query would run.
    EXECUTE format('SELECT last_value, is_called FROM %s', sequence) INTO last_value, is_called;
    -- The rollback frees the sequence's lock.
    RAISE SQLSTATE 'SF000';
EXCEPTION WHEN SQLSTATE 'SF000' THEN
END
$$;
COMMENT ON FUNCTION snowflake_id.sequence_state IS 'where a sequence stands';
