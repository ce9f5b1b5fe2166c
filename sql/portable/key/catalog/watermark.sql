-- The watermark: an ID at or below which no further row can appear.
--
-- Before a transaction takes its first position in a layout, it announces a tick that none of its
-- IDs is below; see generate.sql. Its locks last through PREPARE TRANSACTION, and end only once new
-- snapshots see the commit.
--
-- A reader looks at the counter and the clock, then at the locks, and then takes a snapshot. A writer
-- whose lock it did not see has either ended before that snapshot, or draws after the first look.

-- The open and prepared transactions that have drawn in a layout, and the relations that they write to.
--
-- One that has rolled back its announcement is known by its locks on the seal and on its own ID. Its
-- tick is that of its start, or null if the caller may not see that.
CREATE FUNCTION snowflake_id.announcements(l snowflake_id.layout)
RETURNS TABLE (pid integer, virtualtransaction text, tick bigint, written oid[]) LANGUAGE sql STABLE ROWS 10
BEGIN ATOMIC
    SELECT pid, virtualtransaction,
           coalesce(announced, (SELECT snowflake_id.tick_at(xact_start) FROM pg_stat_get_activity(pid)
                                WHERE holder.pid IS NOT NULL)) + (1288834974657 - l.epoch),
           written
    FROM (
        -- PREPARE TRANSACTION moves the locks to an owner without a process, a few at a time.
        SELECT max(pid) AS pid, virtualtransaction,
               min(tick) FILTER (WHERE locktype = 'advisory' AND mode = 'ShareLock' AND objsubid = 1
                                   AND tick BETWEEN 1 AND 2199023255551) AS announced,
               array_agg(relation) FILTER (
                   WHERE locktype = 'relation' AND mode NOT IN ('AccessShareLock', 'RowShareLock')) AS written,
               bool_or(locktype = 'transactionid') AS has_id
        FROM pg_lock_status(), LATERAL (
            SELECT ((classid::bigint & 2147483647) << 32) + objid::bigint - snowflake_id.lock_keys(snowflake_id.width(l))) AS key (tick)
        WHERE (database = (SELECT oid FROM pg_database WHERE datname = current_database())) IS NOT FALSE
        GROUP BY virtualtransaction
    ) AS holder
    WHERE announced IS NOT NULL OR has_id AND (SELECT snowflake_id.sequence('seal', snowflake_id.width(l))) = ANY (written);
END;

-- An ID at or below which no row can appear that a snapshot taken after this call does not see.
--
-- Given some tables, it heeds only the transactions that write to one of those.
CREATE FUNCTION snowflake_id.watermark(l snowflake_id.layout, tables oid[] DEFAULT NULL)
RETURNS bigint LANGUAGE plpgsql VOLATILE
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    width CONSTANT integer := snowflake_id.width(l);
    -- The order of these four is what makes the result safe.
    state CONSTANT bigint := pg_sequence_last_value(snowflake_id.sequence('state', width));
    taken CONSTANT bigint := snowflake_id.coming(width, state) - 1;
    clock CONSTANT bigint := snowflake_id.tick_at(clock_timestamp()) + (1288834974657 - l.epoch);
    held CONSTANT bigint := (SELECT min(coalesce(tick, 0)) FROM snowflake_id.announcements(l)
                             WHERE tables IS NULL OR written && tables);
    tick CONSTANT bigint := (taken >> width) + (1288834974657 - l.epoch);
    -- No ID is drawn in the first hour, so the rows from before an adoption never have to wait.
    open_tick CONSTANT bigint := greatest(least(greatest(tick, clock), held), 3600000);
BEGIN
    IF open_tick >= l.ticks THEN
        RETURN 9223372036854775807 >> greatest(63 - l.time_bits - l.low_bits, 0);
    ELSIF open_tick = tick AND (held > tick) IS NOT FALSE THEN
        RETURN snowflake_id.pack(l, tick, least(state & 1023, (1::bigint << l.node_bits) - 1),
                                 snowflake_id.bits(taken, 0, width));
    END IF;
    RETURN (open_tick << l.low_bits) - 1;
END
$$;

-- Keeps later IDs above one that a reader has been given, even if the clock steps back.
--
-- Only a backfilled row can lie above the position. A read-only transaction has to trust the clock.
CREATE FUNCTION snowflake_id.stay_above(l snowflake_id.layout, id bigint)
RETURNS boolean LANGUAGE sql VOLATILE
SET search_path = pg_catalog, pg_temp
RETURN CASE WHEN id >= l.first_id AND NOT current_setting('transaction_read_only')::boolean
             AND (id >> l.low_bits) - (1288834974657 - l.epoch) > snowflake_id.coming_tick(snowflake_id.width(l))
            THEN snowflake_id.catch_up(snowflake_id.width(l)) IS NOT NULL END;
