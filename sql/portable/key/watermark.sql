-- The watermark: an ID at or below which no further row can appear.
--
-- Before a transaction takes its first position in a layout, it announces a tick that none of its
-- IDs is below. It does so with a shared advisory lock, whose key holds the tick. Nobody waits for
-- that lock. It lasts through PREPARE TRANSACTION, and ends only once new snapshots see the commit.
--
-- A reader looks at the counter, then at the locks, and then takes a snapshot. A writer whose lock
-- it did not see has either ended before that snapshot, or takes its positions after the first look.

-- A lock's first key is this number plus the tick's highest 10 bits, and its second has the other 31.
CREATE FUNCTION snowflake_id.first_lock_key(l snowflake_id.layout)
RETURNS integer LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE l.name WHEN 'js53' THEN 1397115904 ELSE 1397114880 END;
COMMENT ON FUNCTION snowflake_id.first_lock_key IS 'the first of the 1,024 advisory lock spaces that a layout uses';

-- The setting keeps a transaction to one lock. It is local, so whatever frees the lock also resets it,
-- a rollback to a savepoint included. The extension's library reserves the prefix snowflake_id.
CREATE FUNCTION snowflake_id.has_announced(l snowflake_id.layout)
RETURNS boolean LANGUAGE sql VOLATILE
RETURN (current_setting('snowflake_announced.' || l.name, true) = 'on') IS TRUE;
COMMENT ON FUNCTION snowflake_id.has_announced IS 'whether this transaction holds a layout''s watermark back';

CREATE FUNCTION snowflake_id.announce(l snowflake_id.layout, pos bigint)
RETURNS boolean LANGUAGE sql VOLATILE
RETURN CASE WHEN pg_advisory_xact_lock_shared(
                     snowflake_id.first_lock_key(l) + (pos >> (l.sequence_bits + 31))::integer,
                     ((pos >> l.sequence_bits) & 2147483647)::integer) IS NOT NULL
            THEN set_config('snowflake_announced.' || l.name, 'on', true) = 'on' END;
COMMENT ON FUNCTION snowflake_id.announce IS 'holds the watermark below the tick of a position until the transaction ends';

CREATE FUNCTION snowflake_id.announcements(l snowflake_id.layout)
RETURNS TABLE (pid integer, tick bigint) LANGUAGE sql VOLATILE ROWS 10
BEGIN ATOMIC
    SELECT pid, ((classid::bigint - snowflake_id.first_lock_key(l)) << 31) + objid::bigint
    FROM pg_locks
    WHERE locktype = 'advisory' AND mode = 'ShareLock' AND objsubid = 2
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
      AND classid::bigint - snowflake_id.first_lock_key(l) BETWEEN 0 AND 1023;
END;
COMMENT ON FUNCTION snowflake_id.announcements IS 'the open and prepared transactions that have drawn in a layout';

CREATE FUNCTION snowflake_id.watermark(l snowflake_id.layout)
RETURNS bigint LANGUAGE plpgsql VOLATILE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    low_bits CONSTANT integer := l.node_bits + l.sequence_bits;
    -- The order of these three is what makes the result safe.
    state CONSTANT bigint := snowflake_id.read(snowflake_id.state_of(l));
    taken CONSTANT bigint := least(snowflake_id.coming_position(l, state), l.ticks << l.sequence_bits) - 1;
    held CONSTANT bigint := (SELECT min(tick) FROM snowflake_id.announcements(l) WHERE tick < l.ticks);
BEGIN
    -- No ID is drawn in the first hour, so the rows from before an adoption never have to wait.
    RETURN greatest(
        least(snowflake_id.compose(l, taken, least(state % 1024, (1 << l.node_bits) - 1)), (held << low_bits) - 1),
        (snowflake_id.first_timed_tick() << low_bits) - 1);
END
$$;
COMMENT ON FUNCTION snowflake_id.watermark IS
    'an ID at or below which no row can appear that a snapshot taken after this call does not see';
