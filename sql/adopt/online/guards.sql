-- The guards with which the steps start, so that a step does nothing out of turn or on tables that have changed.
--
-- Only the swap can't be undone, so only its guard plans the whole adoption again. The guard of any
-- other step looks at one table, and so takes no longer when there are many.

-- Stands for a table's columns, and the names of what is on it, apart from what an online adoption
-- makes.
CREATE FUNCTION snowflake_id.table_digest(tbl regclass)
RETURNS text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET quote_all_identifiers = off
SET enable_nestloop = on
AS $$
    SELECT snowflake_id.digest(string_agg(fact, ' ' ORDER BY fact COLLATE "C"), 12)
    FROM (SELECT concat(attname, ' ', atttypid::regtype) FROM pg_attribute WHERE attrelid = tbl AND attnum > 0 AND NOT attisdropped
          UNION SELECT (pg_identify_object(classid, objid, 0)).identity FROM pg_depend
                WHERE (refclassid, refobjid, deptype) = ('pg_class'::regclass, tbl, 'a')
          UNION SELECT inhrelid::regclass::text FROM pg_inherits WHERE inhparent = tbl OR inhrelid = tbl
          UNION SELECT pubname FROM pg_publication
         ) AS facts (fact)
    WHERE fact !~ '_sf[0-9a-f]{12}'
$$;

-- Refuses a step that is stale or out of turn.
CREATE FUNCTION snowflake_id.require_turn(title text, unchanged boolean, earlier_done boolean)
RETURNS void LANGUAGE sql
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT snowflake_id.refuse('55000', title,
        CASE WHEN unchanged THEN 'an earlier step is not done' ELSE 'the tables have changed since this step was written' END,
        'Run snowflake_adopt_online() again, for the remaining steps.')
    WHERE (unchanged AND earlier_done) IS NOT TRUE
$$;

-- Takes a step's locks. It returns false if the step is done, and refuses one that is stale or out of turn.
CREATE FUNCTION snowflake_id.begin_step(
    title text, step snowflake_id.online_step, previous snowflake_id.online_step, digest text, locks regclass[])
RETURNS boolean LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
BEGIN
    PERFORM snowflake_id.require_fresh_snapshots(title);
    IF snowflake_id.is_done(step) THEN
        RAISE NOTICE 'done already: %', title;
        RETURN false;
    END IF;
    PERFORM snowflake_id.require_turn(
        title, snowflake_id.table_digest(step.tbl) = digest, coalesce(snowflake_id.is_done(previous), true));
    IF locks IS NULL THEN
        RETURN true;
    END IF;
    -- Another connection may get in first, so it looks again under the locks.
    PERFORM snowflake_id.lock_briefly(locks, 'ACCESS EXCLUSIVE');
    RETURN snowflake_id.begin_step(title, step, previous, digest, NULL);
END
$$;

CREATE TYPE snowflake_id.online_request AS (
    tbl regclass, col name, layout snowflake_layout, also_widen text, keep_narrow text, reorder boolean
);
COMMENT ON TYPE snowflake_id.online_request IS 'the arguments of snowflake_adopt_online()';

-- Takes the locks of the swap; returns false if it is done, and refuses if it is stale or out of turn.
CREATE FUNCTION snowflake_id.begin_swap(title text, request snowflake_id.online_request, digest text)
RETURNS boolean LANGUAGE plpgsql STRICT
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
SET jit = off
SET plan_cache_mode = force_generic_plan
SET quote_all_identifiers = off
SET DateStyle = ISO
SET IntervalStyle = postgres
SET extra_float_digits = 3
AS $$
DECLARE
    plan snowflake_id.adoption := snowflake_id.plan_adoption(
        'online', ARRAY[snowflake_id.chosen_key(request.tbl, request.col)], request.layout, request.also_widen, request.keep_narrow);
BEGIN
    PERFORM snowflake_id.require_fresh_snapshots(title);
    IF snowflake_id.changes_nothing(plan) THEN
        RETURN false;
    END IF;
    BEGIN
        PERFORM snowflake_id.require_no_online_obstacle(plan, request.reorder, NULL);
        PERFORM snowflake_id.require_turn(begin_swap.title, bool_or((step).kind = 'swap' AND snowflake_id.digest(body, 12) = digest),
                                          bool_and((step).kind = 'swap' OR snowflake_id.is_done(step)))
        FROM snowflake_id.online_steps(plan);
        -- The rollback frees the locks that printing the views took, before what may be a long wait.
        RAISE no_data_found;
    EXCEPTION WHEN no_data_found THEN
    END;
    PERFORM snowflake_id.require_room(plan, draw => true, explain => false);

    -- Planning takes too long to do under the locks. It is done again only if it has gone stale.
    PERFORM snowflake_id.lock_briefly(request.tbl || array_remove(plan.locked, request.tbl), 'ACCESS EXCLUSIVE');
    IF snowflake_id.catalog_state(plan) <> plan.state THEN
        RETURN snowflake_id.begin_swap(title, request, digest);
    END IF;
    RETURN true;
END
$$;

-- The steps that are not done, each as one statement with its guard.
CREATE FUNCTION snowflake_id.remaining_steps(plan snowflake_id.adoption, request snowflake_id.online_request)
RETURNS SETOF text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH steps AS MATERIALIZED (
        SELECT *, snowflake_id.is_done(step) AS done FROM snowflake_id.online_steps(plan)
    ), chained AS (
        -- Each waits for the remaining step before it, and so for all of them.
        SELECT *, coalesce(lag(step) OVER (PARTITION BY done ORDER BY place), lag(step) OVER (ORDER BY place)) AS previous FROM steps
    )
    SELECT CASE (step).kind
        WHEN 'index' THEN body || ';'
        -- The swap also locks sequences, which can't be done ahead. If one is in use, it starts again.
        WHEN 'swap' THEN snowflake_id.do_block(format(
            'LOOP BEGIN IF NOT snowflake_id.begin_swap(%L, %L, %L) THEN RETURN; END IF; %s; EXIT; '
            'EXCEPTION WHEN lock_not_available THEN '
            'RAISE NOTICE ''the swap met a lock, and will try again''; PERFORM pg_catalog.pg_sleep(1); END; END LOOP',
            title, request, snowflake_id.digest(body, 12), body))
        ELSE snowflake_id.do_block(format('IF NOT snowflake_id.begin_step(%L, %L, %L, %L, %L) THEN RETURN; END IF; %s',
                                          title, step, previous, snowflake_id.table_digest((step).tbl), locks, body)) END
    FROM chained WHERE NOT done ORDER BY place
$$;
