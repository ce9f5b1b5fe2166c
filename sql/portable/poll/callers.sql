-- A poll that is called through a VOLATILE function.
--
-- Such a function takes a newer snapshot than the query that called it, which may join to its result.
-- SQL can't reach the older snapshot, so the poll keeps to rows that every snapshot of the session sees.

-- Whether a call stack names a VOLATILE function whose result could refer to a row.
--
-- The stack's wording depends on lc_messages, so any word of it may be a function's name.
CREATE FUNCTION snowflake_id.names_volatile_function(stack text)
RETURNS boolean LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    callers CONSTANT text := replace(substring(stack, E'\n.*'), '""', '"');
    words CONSTANT text[] := regexp_split_to_array(callers COLLATE "C", '[^[:alnum:]_]+');
    first_user_oid CONSTANT oid := 16384;
BEGIN
    RETURN callers IS NOT NULL AND EXISTS (
        SELECT FROM pg_proc
        WHERE oid >= first_user_oid AND provolatile = 'v' AND prokind = 'f'
          AND (proretset OR prorettype <> ALL ('{void, trigger, boolean}'::regtype[]))
          AND strpos(callers, proname) > 0 AND (proname = ANY (words) OR proname ~ '[^[:alnum:]_]')
          AND pronamespace <> 'snowflake_id'::regnamespace);
END
$$;

-- Notes a column's watermark for the session's later statements, and returns what an earlier one noted.
--
-- It also returns whether this statement has polled the column before, and the age of the oldest
-- transaction that one of the session's snapshots may not see.
CREATE FUNCTION snowflake_id.note_watermark(
    tbl regclass, col name, watermark bigint, OUT earlier bigint, OUT is_repeated boolean, OUT xmin_age integer
)
LANGUAGE plpgsql VOLATILE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    setting CONSTANT text := 'snowflake_polled.w' || tbl::oid || '_' || hashname(col)::oid;
    noted CONSTANT text[] := nullif(current_setting(setting, true), '');
    -- A procedure's COMMIT ends its snapshots too.
    began CONSTANT text := concat(extract(epoch FROM statement_timestamp()), ' ', extract(epoch FROM now()));
BEGIN
    is_repeated := noted[1] = began;
    earlier := CASE WHEN is_repeated THEN noted[3] ELSE noted[2] END;
    PERFORM set_config(setting, ARRAY[began, watermark::text, earlier::text]::text, false), pg_stat_clear_snapshot();
    xmin_age := (SELECT age(backend_xmin) FROM pg_stat_get_activity(pg_backend_pid()));
END
$$;

-- The lowest ID in a look's batch whose row a calling query may not see, or null.
--
-- All queries see a row that is older than the session's xmin, or below an earlier statement's
-- watermark. A loop within one statement would never get a later row, so it is refused if it waits for
-- one, the ID "awaited". The body keeps the caller's search_path, as snowflake_id.look() does.
CREATE FUNCTION snowflake_id.first_in_doubt(
    tbl regclass, col name, query text, lowest bigint, watermark bigint, max_rows bigint, match jsonb,
    awaited bigint
)
RETURNS bigint LANGUAGE plpgsql STABLE
AS $$
DECLARE
    session CONSTANT pg_catalog.record := snowflake_id.note_watermark(tbl, col, watermark);
    first bigint;
BEGIN
    EXECUTE pg_catalog.format(
        'SELECT pg_catalog.min(%1$I) FROM (SELECT xmin, %2$s) AS batch '
        'WHERE pg_catalog.age(xmin) OPERATOR(pg_catalog.<=) $5 AND (%1$I OPERATOR(pg_catalog.<=) $6) IS NOT TRUE',
        col, pg_catalog.substr(query, pg_catalog.length('SELECT *')))
    INTO first USING lowest, watermark, max_rows, match, session.xmin_age, session.earlier;
    IF session.is_repeated AND first OPERATOR(pg_catalog.<=) awaited THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'waiting again can''t help, because the query that called this VOLATILE function may not see the new rows',
            HINT = 'Return from the function between polls, or loop in a procedure or a function that returns void.';
    END IF;
    RETURN first;
END
$$;
