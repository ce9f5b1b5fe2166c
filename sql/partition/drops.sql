-- Dropping a partition, and the record of the drops that failed.
--
-- A failed drop must not fail the call: no partition would be created, and days later inserts would
-- fail. The call reports it instead, and leaves a record for snowflake_health().
--
-- The record is the comment on the table's row type. The table's owner can write that without a lock
-- on any table, it leaves the comments on tables alone, and dumps omit it. It is a line that marks it
-- as ours, and then a line for each partition, with its OID and the cause.

CREATE FUNCTION snowflake_id.dropping_statements(tbl regclass, part regclass)
RETURNS text[] LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT array_remove(ARRAY[
        -- A foreign key forbids the drop. DETACH lifts that, once it has seen that no row is referenced.
        CASE WHEN EXISTS (SELECT FROM pg_constraint WHERE confrelid = tbl)
             THEN format('ALTER TABLE %s DETACH PARTITION %s;', tbl, part) END,
        format('DROP %s %s;', CASE relkind WHEN 'f' THEN 'FOREIGN TABLE' ELSE 'TABLE' END, part)
    ], NULL)
    FROM pg_class WHERE oid = part
$$;
COMMENT ON FUNCTION snowflake_id.dropping_statements IS 'the statements that drop a partition';

-- Like snowflake_partition(), this keeps the caller's search_path for the user's event triggers.
CREATE FUNCTION snowflake_id.try_statements(
    statements text[], OUT state text, OUT cause text, OUT detail text, OUT was_waiting boolean
)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
AS $$
DECLARE
    statement pg_catalog.text;
BEGIN
    was_waiting := false;
    FOREACH statement IN ARRAY statements LOOP
        EXECUTE statement;
    END LOOP;
EXCEPTION
    WHEN lock_not_available OR deadlock_detected THEN
        GET STACKED DIAGNOSTICS state := RETURNED_SQLSTATE, cause := MESSAGE_TEXT, detail := PG_EXCEPTION_DETAIL;
        was_waiting := true;
    WHEN OTHERS THEN
        GET STACKED DIAGNOSTICS state := RETURNED_SQLSTATE, cause := MESSAGE_TEXT, detail := PG_EXCEPTION_DETAIL;
END
$$;
COMMENT ON FUNCTION snowflake_id.try_statements IS 'runs all of some statements, or else none, and returns the error';

CREATE FUNCTION snowflake_id.on_one_line(words text)
RETURNS text LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT translate(words, E'\n\r', '  ')
$$;
COMMENT ON FUNCTION snowflake_id.on_one_line IS 'a text with spaces for its line breaks';

CREATE FUNCTION snowflake_id.report_failed_drop(part regclass, state text, cause text, detail text)
RETURNS text LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    report CONSTANT text := format('could not drop expired partition %s: %s', part, cause);
BEGIN
    RAISE WARNING USING ERRCODE = state, MESSAGE = report, DETAIL = coalesce(nullif(detail, ''), 'Its rows are kept.'),
        HINT = 'The next call tries again. To keep its rows, detach it.';
    RETURN '-- ' || snowflake_id.on_one_line(report);
END
$$;
COMMENT ON FUNCTION snowflake_id.report_failed_drop IS 'warns of a failed drop, and returns the same words as an SQL comment';

CREATE FUNCTION snowflake_id.failed_drops()
RETURNS TABLE (tbl regclass, part regclass, cause text) LANGUAGE sql STABLE PARALLEL SAFE ROWS 10
SET search_path = pg_catalog, pg_temp
AS $$
    -- The table's owner can write anything here, so nothing in it is cast.
    SELECT inhparent, inhrelid, fields[2]
    FROM pg_partitioned_table
    JOIN pg_class ON oid = partrelid
    JOIN pg_description ON (classoid, objoid) = ('pg_type'::regclass, reltype)
    CROSS JOIN regexp_matches(description, '^([0-9]+) (.*)$', 'gn') AS fields
    JOIN pg_inherits ON inhparent = partrelid AND inhrelid::text = fields[1]
    WHERE starts_with(description, 'snowflake_failed_drops')
$$;
COMMENT ON FUNCTION snowflake_id.failed_drops IS 'the partitions that snowflake_partition() could not drop, and that are still attached';

CREATE FUNCTION snowflake_id.failed_drops_statement(tbl regclass, parts regclass[], causes text[])
RETURNS SETOF text LANGUAGE sql STABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('COMMENT ON TYPE %s IS %L', reltype::regtype, wanted)
    FROM pg_class, obj_description(reltype, 'pg_type') AS present,
         (SELECT 'snowflake_failed_drops' || string_agg(format(E'\n%s %s', part::oid, snowflake_id.on_one_line(cause)), '')
          FROM unnest(parts, causes) AS failure (part, cause)) AS failures (wanted)
    WHERE oid = tbl AND wanted IS DISTINCT FROM present
      AND (wanted IS NOT NULL OR starts_with(present, 'snowflake_failed_drops'))
$$;
COMMENT ON FUNCTION snowflake_id.failed_drops_statement IS
    'the statement that records a table''s failed drops, or no row if the record is up to date';
