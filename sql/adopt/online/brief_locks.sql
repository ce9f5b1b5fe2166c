-- Takes strong locks without making the application wait long.
--
-- While a request for a lock waits, every later statement on that table waits behind it. So a try
-- lasts at most 200 ms for all of its tables together. Then it lets go of them all, and rests.

-- Whether a relation is a view or a materialized view.
CREATE FUNCTION snowflake_id.is_view(relation regclass)
RETURNS boolean LANGUAGE sql STABLE STRICT
RETURN EXISTS (SELECT FROM pg_catalog.pg_class WHERE oid = relation AND relkind IN ('v', 'm'));

-- Locks a table or a view, or raises lock_not_available at a deadline.
CREATE FUNCTION snowflake_id.lock_before(deadline timestamptz, tbl regclass, mode text)
RETURNS void LANGUAGE plpgsql STRICT
SET search_path = pg_catalog, pg_temp
SET lock_timeout = 0
AS $$
BEGIN
    PERFORM set_config('lock_timeout', greatest(1, ceil(extract(epoch FROM deadline - clock_timestamp()) * 1000))::text, true);
    -- Giving a view to its own owner locks it alone and exclusively. LOCK would take every table that it reads.
    EXECUTE CASE WHEN snowflake_id.is_view(tbl)
                 THEN format('ALTER TABLE %s OWNER TO %s', tbl, (SELECT relowner::regrole FROM pg_class WHERE oid = tbl))
                 ELSE format('LOCK TABLE ONLY %s IN %s MODE', tbl, mode) END;
END
$$;

-- Locks tables, and tries again rather than hold up their users.
--
-- Any one order fails for ever against a steady stream of transactions that use the tables in
-- another, so the tries vary it. One stream needs more than an order: an insert into a referencing
-- table holds that table and then reads the key's. So every other try keeps the first table, which
-- is the key's, open to readers until it has the rest. A query locks a view before what the view
-- reads, so most tries take the views first, in the order given.
CREATE FUNCTION snowflake_id.lock_briefly(tables regclass[], mode text)
RETURNS void LANGUAGE plpgsql STRICT
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    try integer := 0;
    patience interval;
    deadline timestamptz;
    readers_last boolean;
    next_notice timestamptz := '-infinity';
BEGIN
    LOOP
        try := try + 1;
        -- Most tries are short, because one that meets another order of locks can only time out.
        patience := CASE WHEN try % 5 = 0 THEN '200 ms' ELSE '40 ms' END;
        readers_last := try % 2 = 0 AND mode = 'ACCESS EXCLUSIVE' AND cardinality(tables) > 1;
        BEGIN
            -- Autovacuum gives way only to a request that has waited for deadlock_timeout. This lock
            -- can wait so long, because it conflicts with no reader or writer.
            PERFORM snowflake_id.lock_before(clock_timestamp() + 2 * current_setting('deadlock_timeout')::interval,
                                             tbl, 'SHARE UPDATE EXCLUSIVE')
            FROM unnest(tables) AS tbl WHERE NOT snowflake_id.is_view(tbl);

            deadline := clock_timestamp() + patience;
            PERFORM snowflake_id.lock_before(deadline, tables[1], 'SHARE ROW EXCLUSIVE') WHERE readers_last;
            PERFORM snowflake_id.lock_before(deadline, tbl, mode)
            FROM unnest(tables) WITH ORDINALITY AS listed (tbl, place) WHERE place > 1 OR NOT readers_last
            ORDER BY CASE WHEN try % 4 <> 3 AND snowflake_id.is_view(tbl) THEN place END NULLS LAST,
                     CASE WHEN try <= 2 THEN place ELSE hashtext(concat(try, ' ', place)) END;
            -- This never joins the queue. If it did, a reader that then asked to write would be cancelled as a deadlock.
            WHILE readers_last LOOP
                BEGIN
                    EXECUTE format('LOCK TABLE ONLY %s IN ACCESS EXCLUSIVE MODE NOWAIT', tables[1]);
                    EXIT;
                EXCEPTION WHEN lock_not_available THEN
                    IF clock_timestamp() > deadline THEN
                        RAISE;
                    END IF;
                    PERFORM pg_sleep(0.001);
                END;
            END LOOP;
            EXIT;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            IF clock_timestamp() >= next_notice THEN
                RAISE NOTICE 'could not lock % at once, and will keep trying', array_to_string(tables, ', ')
                USING HINT = 'Look for long transactions in pg_stat_activity. It is safe to cancel this.';
                next_notice := clock_timestamp() + interval '10 s';
            END IF;
            PERFORM pg_sleep_for(3 * patience);
        END;
    END LOOP;
    -- The caller's statements may lock more, such as a sequence, and must not wait long either.
    SET LOCAL lock_timeout = '100ms';
END
$$;
