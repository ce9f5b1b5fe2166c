-- Fills the shadows of the rows that nobody has written since their trigger was made.

-- A query for why an update would change or reject one of some rows; null if none could.
--
-- An update computes a row's generated columns and runs its checks again. They may come out otherwise
-- than when the row was written, if they read the clock or call a function that has been replaced.
CREATE FUNCTION snowflake_id.stale_row_query(tbl regclass, rows text, with_checks boolean)
RETURNS text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
SET extra_float_digits = 3
AS $$
    SELECT format('SELECT %s FROM ONLY %s WHERE %s AND %1$s IS NOT NULL LIMIT 1', 'CASE ' || string_agg(
               format('WHEN %s THEN %L', condition, format('filling the shadows updates every row of %s, and an old one %s', tbl, outcome)),
               ' ') || ' END', tbl, rows)
    FROM (SELECT format('(%s)::%s::text COLLATE "C" IS DISTINCT FROM %I::text COLLATE "C"',
                        pg_get_expr(adbin, adrelid), format_type(atttypid, atttypmod), attname),
                 format('would get another value in generated column %I', attname)
          FROM pg_attribute JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
          WHERE attrelid = tbl AND attgenerated = 's'
          UNION ALL
          SELECT format('(%s) IS FALSE', pg_get_expr(conbin, conrelid)), format('no longer passes constraint %I', conname)
          FROM pg_constraint
          WHERE (conrelid, contype) = (tbl, 'c') AND convalidated AND with_checks AND snowflake_id.tag_in(conname) IS NULL
         ) AS hazard (condition, outcome)
    HAVING count(*) > 0
$$;

-- Refuses if the query of stale_row_query() finds a row.
--
-- It runs the user's functions, which need the caller's search_path.
CREATE FUNCTION snowflake_id.require_no_stale_row(attempt text, query text)
RETURNS void LANGUAGE plpgsql STRICT
SET enable_nestloop = on
AS $$
DECLARE
    cause pg_catalog.text;
BEGIN
    BEGIN
        EXECUTE query INTO cause;
    EXCEPTION WHEN data_exception OR integrity_constraint_violation OR plpgsql_error THEN
        cause := pg_catalog.concat('filling the shadows updates every row, and a check or generated column fails on an old one: ', SQLERRM);
    END;
    PERFORM snowflake_id.refuse('55000', attempt, cause,
        'Update those rows first, or drop that constraint, or keep that column''s values with DROP EXPRESSION.')
    WHERE cause IS NOT NULL;
END
$$;

-- Fills the shadows in one batch of pages, and says where to go on. Waits are the tries that met a locked row.
--
-- The update runs the user's checks and index expressions, which need the caller's search_path.
-- Each batch's commit waits for its WAL, so no backlog builds up in front of the application's commits.
CREATE FUNCTION snowflake_id.fill_batch(
    tbl regclass, cols name[], shadows name[], pages bigint, INOUT page bigint, INOUT waits integer,
    callers_path text DEFAULT pg_catalog.current_setting('search_path'))
RETURNS record LANGUAGE plpgsql STRICT
SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off
SET jit = off
AS $$
DECLARE
    -- Sixteen pages hold at most a few thousand rows.
    next_page CONSTANT bigint := page + 16;
    attempt CONSTANT text := concat('fill ', tbl);
    assignments text;
    unfilled text;
    stale text;
    triggers record;
    fill text;
    skipped boolean;
BEGIN
    -- After a batch that met a locked row, it rests here, and not at the end, where it would hold its locks.
    PERFORM pg_sleep(0.05) WHERE waits > 0;
    SELECT string_agg(format('%I = %I', shadow, col), ', '),
           format('ctid >= ''(%s,0)'' AND ctid < ''(%s,0)'' AND (%s)', page, next_page,
                  string_agg(format('%I IS DISTINCT FROM %I::%s', shadow, col, atttypid::regtype), ' OR '))
    INTO assignments, unfilled
    FROM unnest(cols, shadows) AS pair (col, shadow) JOIN pg_attribute ON (attrelid, attname) = (tbl, shadow);
    -- A check that fails stops the update by itself, but a generated column would change unnoticed.
    stale := snowflake_id.stale_row_query(tbl, unfilled, with_checks => false);
    -- To wait for one row would hold up all that the batch has locked, and could deadlock.
    fill := format('UPDATE ONLY %1$s SET %s WHERE ctid = ANY (ARRAY(SELECT ctid FROM ONLY %1$s WHERE %3$s FOR NO KEY UPDATE SKIP LOCKED))',
                   tbl, assignments, unfilled);

    -- The user's triggers must not fire. The replica role costs no lock, but needs a privilege and doesn't
    -- stop every trigger. Otherwise they are disabled inside this transaction, so no writer finds them off.
    EXECUTE format('LOCK TABLE ONLY %s IN ROW EXCLUSIVE MODE', tbl);
    SELECT string_agg(format('DISABLE TRIGGER %I', tgname), ', ') AS disable, bool_and(tgenabled = 'O') AS are_ordinary,
           string_agg(format('%s TRIGGER %I', snowflake_id.firing_clause(tgenabled), tgname), ', ') AS enable
    INTO triggers FROM pg_trigger
    -- 16 is the bit of UPDATE.
    WHERE tgrelid = tbl AND tgtype & 16 <> 0 AND tgenabled <> 'D' AND NOT tgisinternal AND snowflake_id.tag_in(tgname) IS NULL;
    BEGIN
        -- It tries, because a hosted server may allow this without a privilege that the catalogs show.
        PERFORM set_config('session_replication_role', 'replica', true) WHERE triggers.are_ordinary;
    EXCEPTION WHEN insufficient_privilege THEN
        triggers.are_ordinary := false;
    END;
    IF NOT triggers.are_ordinary THEN
        PERFORM snowflake_id.lock_briefly(ARRAY[tbl], 'SHARE ROW EXCLUSIVE');
        fill := format('ALTER TABLE %1$s %s; %s; ALTER TABLE %1$s %4$s', tbl, triggers.disable, fill, triggers.enable);
    END IF;

    PERFORM set_config('search_path', callers_path, true);
    PERFORM snowflake_id.require_no_stale_row(attempt, stale);
    EXECUTE fill;
    SET LOCAL search_path = pg_catalog, pg_temp;

    EXECUTE format('SELECT EXISTS (SELECT FROM ONLY %s WHERE %s)', tbl, unfilled) INTO skipped;
    waits := CASE WHEN skipped THEN waits + 1 ELSE 0 END;
    IF waits % 200 = 20 THEN
        RAISE NOTICE 'filling %: waiting for a transaction that has locked a row', tbl;
    ELSIF NOT skipped AND 20 * least(next_page, pages) / pages > 20 * page / pages THEN
        RAISE NOTICE 'filling %: % %% of % pages', tbl, 100 * least(next_page, pages) / pages, pages;
    END IF;
    page := CASE WHEN skipped THEN page ELSE next_page END;
END
$$;
