-- How snowflake_poll() waits. Nothing wakes a sleeping SQL function, so it sleeps in short pauses.

-- Sleeps until a transaction has ended since a snapshot, and returns the time waited so far.
--
-- Without a snapshot it pauses once. A pause lasts for a tenth of the time waited, from 2 to 50 ms, or up
-- to 200 ms among many readers. Counting the pauses as well as the clock ends the wait if the clock steps back.
CREATE FUNCTION snowflake_id.await_change(seen text, waited interval, wait interval)
RETURNS interval LANGUAGE plpgsql VOLATILE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    began CONSTANT timestamptz := clock_timestamp() - waited;
    rest interval;
    longest interval;
    pause interval;
BEGIN
    -- A reader that has woken in vain first rests for 15 ms for each session that sleeps, so that all
    -- readers together look about seventy times a second. Other roles' sessions may be hidden.
    IF waited > '0' THEN
        PERFORM pg_stat_clear_snapshot();
        rest := (SELECT count(*) * interval '15 ms' FROM pg_stat_get_backend_idset() AS backend
                 WHERE pg_stat_get_backend_wait_event(backend) = 'PgSleep');
    END IF;
    longest := least(greatest('50 ms', rest / 2), '200 ms');
    LOOP
        pause := least(greatest(least(waited / 10, longest), '2 ms', rest), wait - waited);
        -- As part of an expression, the sleep costs a fraction of what PERFORM would.
        waited := CASE WHEN pg_sleep(date_part('epoch', pause)) IS NOT NULL
                       THEN greatest(waited + pause, clock_timestamp() - began) END;
        EXIT WHEN waited >= wait OR pg_current_snapshot()::text IS DISTINCT FROM seen;
        rest := NULL;
    END LOOP;
    RETURN waited;
END
$$;

-- Waits until a new call of snowflake_poll() would return a row, or for a length of time.
--
-- It keeps the caller's search_path, as snowflake_id.look() does.
CREATE FUNCTION snowflake_id.await_rows(
    tbl regclass, col name, match jsonb, after bigint, wait interval, seen text
)
RETURNS void LANGUAGE plpgsql VOLATILE
AS $$
DECLARE
    waited pg_catalog.interval := '0';
    latest pg_catalog.record;
BEGIN
    LOOP
        waited := snowflake_id.await_change(seen, waited, wait);
        EXIT WHEN waited OPERATOR(pg_catalog.>=) wait;
        latest := snowflake_id.look(tbl, col, match, after, 1);
        EXIT WHEN latest.ids IS NOT NULL;
        seen := latest.seen;
    END LOOP;
END
$$;

-- Refuses to wait in a transaction that itself holds back the watermark of a table.
CREATE FUNCTION snowflake_id.require_waiting_helps(tbl regclass, col name)
RETURNS void LANGUAGE plpgsql VOLATILE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    -- Drawing an ID gives a transaction an ID of its own.
    IF pg_current_xact_id_if_assigned() IS NULL THEN
        RETURN;
    END IF;
    PERFORM FROM snowflake_id.announcements(snowflake_id.layout_named(snowflake_id.drawn_layout(tbl, col)))
    WHERE CASE WHEN pid = pg_backend_pid() THEN
        written && ARRAY(SELECT snowflake_id.table_tree(tbl)::oid) OR NOT snowflake_id.is_stamped(tbl, col) END;
    IF FOUND THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'waiting can''t help, because this transaction has drawn an ID, and so holds the watermark back',
            HINT = 'Commit first, or poll before the transaction''s first insert.';
    END IF;
END
$$;
