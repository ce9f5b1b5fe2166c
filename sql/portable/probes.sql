-- In place of the extension's looks into relations and other servers, these keep to the catalogs.

-- Whether the statistics count a row in a table.
CREATE FUNCTION snowflake_id.holds_rows(tbl regclass)
RETURNS boolean LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
RETURN pg_stat_get_live_tuples(tbl) > 0;

-- Where a sequence stands.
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

-- Why a table that Citus manages is not adopted.
CREATE FUNCTION snowflake_id.citus_numbering_obstacles(layout snowflake_layout)
RETURNS TABLE (state text, cause text, hint text) LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT '0A000', 'the plain-SQL edition can''t give the nodes of a Citus cluster numbers of their own',
           'Use the snowflake_id extension for tables that Citus manages.';
END;

-- Draws IDs in the layout of an adoption until they are above one. It refuses a layout that would make
-- stored definitions fail.
CREATE FUNCTION snowflake_id.draw_above(top bigint, layout snowflake_layout)
RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    l CONSTANT snowflake_id.layout := snowflake_id.admitted_layout(layout, gets_column => true);
BEGIN
    WHILE snowflake_id.draw(l) <= top LOOP
    END LOOP;
END
$$;
