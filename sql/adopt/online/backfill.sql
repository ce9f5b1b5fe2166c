-- Fills the shadows of the rows that nobody has written since their trigger was made.

-- The replica role costs no lock, but needs a privilege and doesn't stop every trigger. Otherwise
-- the triggers are disabled and enabled again inside the batch's transaction, so no writer finds them off.
CREATE FUNCTION snowflake_id.silence_triggers(tbl regclass, OUT before text, OUT after text)
RETURNS record LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    only_ordinary boolean;
BEGIN
    -- From here on, no trigger can be added.
    EXECUTE format('LOCK TABLE ONLY %s IN ROW EXCLUSIVE MODE', tbl);
    SELECT format('ALTER TABLE %s ', tbl) || string_agg(format('DISABLE TRIGGER %I', tgname), ', '),
           format('ALTER TABLE %s ', tbl) || string_agg(format('%s TRIGGER %I', snowflake_id.firing_clause(tgenabled), tgname), ', '),
           bool_and(tgenabled = 'O')
    INTO before, after, only_ordinary
    FROM pg_trigger
    -- 16 is the bit of UPDATE.
    WHERE tgrelid = tbl AND tgtype & 16 <> 0 AND tgenabled <> 'D' AND NOT tgisinternal AND snowflake_id.tag_in(tgname) IS NULL;

    IF only_ordinary AND has_parameter_privilege('session_replication_role', 'SET') THEN
        before := 'SET LOCAL session_replication_role = replica';
        after := NULL;
    ELSIF before IS NOT NULL THEN
        PERFORM snowflake_id.lock_briefly(ARRAY[tbl], 'SHARE ROW EXCLUSIVE');
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.silence_triggers IS 'the statements around an update that keep the user''s triggers from firing';

CREATE FUNCTION snowflake_id.batch_statements(
    tbl regclass, cols name[], shadows name[], page bigint, OUT fill text, OUT unfilled text, OUT next_page bigint)
RETURNS record LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH batch AS (
        -- Sixteen pages hold at most a few thousand rows.
        SELECT page + 16 AS next_page, string_agg(format('%I = %I', shadow, col), ', ') AS assignments,
               format('FROM ONLY %s WHERE ctid >= ''(%s,0)'' AND ctid < ''(%s,0)'' AND (%s)', tbl, page, page + 16,
                      string_agg(format('%I IS DISTINCT FROM %I', shadow, col), ' OR ')) AS rows
        FROM unnest(cols, shadows) AS pair (col, shadow)
    )
    -- To wait for one row would hold up all that the batch has locked, and could deadlock.
    SELECT format('UPDATE ONLY %s SET %s WHERE ctid = ANY (ARRAY(SELECT ctid %s FOR NO KEY UPDATE SKIP LOCKED))',
                  tbl, assignments, rows),
           format('SELECT EXISTS (SELECT %s)', rows), next_page
    FROM batch
$$;
COMMENT ON FUNCTION snowflake_id.batch_statements IS 'fills one batch of pages, and asks whether any of its rows were skipped';

CREATE FUNCTION snowflake_id.after_batch(
    tbl regclass, pages bigint, next_page bigint, skipped boolean, INOUT page bigint, INOUT waits integer)
RETURNS record LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF skipped THEN
        waits := waits + 1;
        IF waits % 200 = 20 THEN
            RAISE NOTICE 'filling %: waiting for a transaction that has locked a row', tbl;
        END IF;
        RETURN;
    END IF;
    IF 20 * least(next_page, pages) / pages > 20 * page / pages THEN
        RAISE NOTICE 'filling %: % %% of % pages', tbl, 100 * least(next_page, pages) / pages, pages;
    END IF;
    page := next_page;
    waits := 0;
END
$$;
COMMENT ON FUNCTION snowflake_id.after_batch IS 'reports a backfill''s progress, and says where it goes on';

-- The update runs the user's checks and index expressions, which need the caller's search_path.
-- Each batch's commit waits for its WAL, so no backlog builds up in front of the application's commits.
CREATE FUNCTION snowflake_id.fill_batch(
    tbl regclass, cols name[], shadows name[], pages bigint, INOUT page bigint, INOUT waits integer)
RETURNS record LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET enable_seqscan = off
SET jit = off
AS $$
DECLARE
    batch record := snowflake_id.batch_statements(tbl, cols, shadows, page);
    silence record;
    skipped boolean;
BEGIN
    -- After a batch that met a locked row, it rests here, and not at the end, where it would hold its locks.
    PERFORM pg_catalog.pg_sleep(0.05) WHERE waits::boolean;
    silence := snowflake_id.silence_triggers(tbl);
    EXECUTE coalesce(silence.before, '');
    EXECUTE batch.fill;
    EXECUTE coalesce(silence.after, '');
    EXECUTE batch.unfilled INTO skipped;
    SELECT * INTO page, waits FROM snowflake_id.after_batch(tbl, pages, batch.next_page, skipped, page, waits);
END
$$;
COMMENT ON FUNCTION snowflake_id.fill_batch IS 'fills the shadows in one batch of pages; waits counts the tries that met a locked row';
