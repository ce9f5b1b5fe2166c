-- snowflake_adopt_online() and snowflake_abandon_adoption().

CREATE FUNCTION snowflake_id.unfilled_tables(plan snowflake_id.adoption)
RETURNS SETOF regclass LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
SET jit = off
AS $$
    SELECT tbl FROM snowflake_id.shadowed_tables(plan) WHERE NOT snowflake_id.is_done(('fill', tbl, sync_name)) ORDER BY tbl::text COLLATE "C"
$$;
COMMENT ON FUNCTION snowflake_id.unfilled_tables IS 'the tables whose rows an online adoption has yet to update';

CREATE FUNCTION snowflake_id.announce_online(plan snowflake_id.adoption)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
SET jit = off
AS $$
DECLARE
    message text;
BEGIN
    FOR message IN
        SELECT format('%s.%I will move to the end of the row', tbl, col) FROM snowflake_id.moving_columns(plan)
        UNION ALL
        SELECT format('materialized view %s will be refreshed in the swap', relation)
        FROM snowflake_id.dependent_views(plan) JOIN pg_class ON oid = relation WHERE relkind = 'm' AND relispopulated
    LOOP
        RAISE NOTICE '%', message;
    END LOOP;
    IF current_setting('statement_timeout') <> '0' THEN
        RAISE WARNING 'statement_timeout is %, and would cancel a longer step', current_setting('statement_timeout')
        USING HINT = 'Set it to 0 in the session that runs the steps.';
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.announce_online IS 'raises the notices and warnings that only an online adoption gives';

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
RETURNS SETOF text LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET jit = off
AS $$
DECLARE
    key snowflake_id.table_column;
    request snowflake_id.online_request;
    plan snowflake_id.adoption;
BEGIN
    PERFORM snowflake_id.require_arguments('tbl, layout and reorder', pg_catalog.num_nulls(tbl, layout, reorder));
    key := snowflake_id.chosen_key(tbl, col);
    request := (tbl, key.col, layout, also_widen, keep_narrow, reorder);
    plan := snowflake_id.plan_online(key, request);
    PERFORM snowflake_id.warn_of_idle_pattern(plan);
    IF snowflake_id.changes_nothing(plan) THEN
        PERFORM snowflake_id.announce_adopted(key);
        RETURN;
    END IF;
    PERFORM snowflake_id.require_no_online_obstacle(plan, reorder);
    PERFORM snowflake_id.require_operators_on(pg_catalog.current_schemas(true), plan);
    PERFORM snowflake_id.require_room(plan, draw => false, explain => true);
    PERFORM snowflake_id.require_no_stale_row(snowflake_id.attempt_of(plan.keys),
                                              snowflake_id.stale_row_query(unfilled, 'true', with_checks => true))
    FROM snowflake_id.unfilled_tables(plan) AS unfilled;
    PERFORM snowflake_id.give_cautions(plan);
    PERFORM snowflake_id.announce_online(plan);
    RETURN QUERY SELECT snowflake_id.remaining_steps(plan, request);
END
$$;
COMMENT ON FUNCTION snowflake_adopt_online(regclass, name, snowflake_layout, text, text, boolean) IS
    'returns the remaining steps that move a key to snowflake IDs while its tables stay in use';

CREATE FUNCTION snowflake_id.abandon_statements(tags text[])
RETURNS TABLE (locks regclass[], body text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- Indexes and placeholders go with the shadows. Dropping a foreign key locks both of its tables.
    SELECT ARRAY(SELECT DISTINCT locked FROM unnest(array_agg(tbl) || array_agg(nullif(confrelid, 0)::regclass)) AS locked
                 WHERE locked IS NOT NULL),
           string_agg(CASE kind WHEN 'trigger' THEN format('DROP TRIGGER IF EXISTS %I ON %s', name, tbl)
                                WHEN 'function' THEN format('DROP FUNCTION IF EXISTS %s', id::regprocedure)
                                ELSE format('ALTER TABLE %s DROP %s IF EXISTS %I', tbl, upper(kind), name) END,
                      '; ' ORDER BY rank, tbl, name)
    FROM snowflake_id.online_objects()
    JOIN unnest('{trigger,function,constraint,column}'::text[]) WITH ORDINALITY AS dropped (kind, rank) USING (kind)
    LEFT JOIN pg_constraint ON kind = 'constraint' AND oid = id
    WHERE tag = ANY (tags)
    HAVING count(*) > 0
$$;
COMMENT ON FUNCTION snowflake_id.abandon_statements IS 'drops all that some online adoptions have made';

CREATE FUNCTION snowflake_abandon_adoption(tbl regclass, col name DEFAULT NULL)
RETURNS SETOF text LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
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
        SELECT snowflake_id.do_block(format('PERFORM snowflake_id.lock_briefly(%L, ''ACCESS EXCLUSIVE''); %s', locks, body))
        FROM snowflake_id.abandon_statements(tags);
    IF NOT FOUND THEN
        RAISE NOTICE '%.% is not in the middle of an online adoption', tbl, quote_ident(key.col);
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_abandon_adoption(regclass, name) IS
    'returns the step that undoes an online adoption which has not reached its swap';
