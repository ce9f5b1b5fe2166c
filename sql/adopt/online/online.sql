-- snowflake_adopt_online() and snowflake_abandon_adoption().

-- Returns the remaining steps that move a key to snowflake IDs while its tables stay in use.
--
-- It runs the user's checks and generated columns, which need the caller's search_path. So it keeps
-- that, qualifies every name, and uses no operator.
CREATE FUNCTION snowflake_adopt_online(
    tbl regclass,
    col name DEFAULT NULL,
    layout snowflake_layout DEFAULT 'twitter',
    also_widen text DEFAULT NULL,
    keep_narrow text DEFAULT NULL,
    reorder boolean DEFAULT false
)
RETURNS SETOF text LANGUAGE plpgsql
SET enable_nestloop = off
SET jit = off
SET plan_cache_mode = force_generic_plan
SET quote_all_identifiers = off
SET DateStyle = ISO
SET IntervalStyle = postgres
SET extra_float_digits = 3
AS $$
DECLARE
    key snowflake_id.table_column;
    plan snowflake_id.adoption;
    moved record;
    timeout CONSTANT pg_catalog.text := pg_catalog.current_setting('statement_timeout');
BEGIN
    PERFORM snowflake_id.require_arguments('tbl, layout and reorder', pg_catalog.num_nulls(tbl, layout, reorder));
    key := snowflake_id.chosen_key(tbl, col);
    plan := snowflake_id.plan_adoption('online', ARRAY[key], layout, also_widen, keep_narrow);
    IF snowflake_id.changes_nothing(plan) THEN
        RETURN;
    END IF;
    PERFORM snowflake_id.require_no_online_obstacle(plan, reorder, pg_catalog.current_schemas(true));
    PERFORM snowflake_id.require_room(plan, draw => false, explain => true);
    PERFORM snowflake_id.give_notices(plan);
    PERFORM snowflake_id.require_no_stale_row(plan.attempt, snowflake_id.stale_row_query(shadowed.tbl, 'true', with_checks => true))
    FROM snowflake_id.shadowed_tables(plan) AS shadowed WHERE NOT snowflake_id.is_done(('fill', shadowed.tbl, sync_name));
    FOR moved IN SELECT * FROM snowflake_id.reordered_columns(plan) LOOP
        RAISE NOTICE '% will move to the end of the row', snowflake_id.object_name(moved.tbl, moved.col);
    END LOOP;
    IF pg_catalog.textne(timeout, '0') THEN
        RAISE WARNING 'statement_timeout is %, and would cancel a longer step', timeout
        USING HINT = 'Set it to 0 in the session that runs the steps.';
    END IF;
    RETURN QUERY SELECT snowflake_id.remaining_steps(plan, (tbl, key.col, layout, also_widen, keep_narrow, reorder));
END
$$;

-- Returns the step that undoes an online adoption which has not reached its swap.
CREATE FUNCTION snowflake_abandon_adoption(tbl regclass, col name DEFAULT NULL)
RETURNS SETOF text LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    key snowflake_id.table_column;
    tags text[];
BEGIN
    PERFORM snowflake_id.require_arguments('tbl', num_nulls(tbl));
    key := snowflake_id.chosen_key(tbl, col, 'abandon the adoption of');
    -- If the table has been renamed, the check on its key still has the old tag.
    tags := snowflake_id.online_tag(key) || ARRAY(
        SELECT snowflake_id.tag_in(conname) FROM pg_constraint WHERE (conrelid, contype) = (tbl, 'c') AND key.num = ANY (conkey));
    RETURN QUERY
        -- Indexes and placeholders go with the shadows. Dropping a foreign key locks both of its tables.
        SELECT snowflake_id.do_block(format('PERFORM snowflake_id.lock_briefly(%L, ''ACCESS EXCLUSIVE''); %s',
            ARRAY(SELECT DISTINCT locked FROM unnest(array_agg(made.tbl) || array_agg(confrelid::regclass)) AS locked
                  WHERE locked::oid <> 0),
            string_agg(CASE kind WHEN 'trigger' THEN format('DROP TRIGGER IF EXISTS %I ON %s', name, made.tbl)
                                 WHEN 'function' THEN format('DROP FUNCTION IF EXISTS %s', id::regprocedure)
                                 ELSE format('ALTER TABLE %s DROP %s IF EXISTS %I', made.tbl, upper(kind), name) END,
                       '; ' ORDER BY rank, made.tbl, name)))
        FROM snowflake_id.online_objects() AS made
        JOIN unnest('{trigger,function,constraint,column}'::text[]) WITH ORDINALITY AS dropped (kind, rank) USING (kind)
        LEFT JOIN pg_constraint ON kind = 'constraint' AND oid = id
        WHERE tag = ANY (tags) HAVING count(*) > 0;
    IF NOT FOUND THEN
        RAISE NOTICE '%.% is not in the middle of an online adoption', tbl, quote_ident(key.col);
    END IF;
END
$$;
