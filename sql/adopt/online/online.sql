-- snowflake_adopt_online() and snowflake_abandon_adoption(), and the guard that starts each step.

CREATE FUNCTION snowflake_id.catalog_state(plan snowflake_id.adoption)
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT string_agg(fact, ' ' ORDER BY fact)
    FROM unnest(plan.holders), LATERAL (
        SELECT concat(classid, ':', objid) FROM pg_depend WHERE (refclassid, refobjid) = ('pg_class'::regclass, tbl)
        UNION ALL SELECT xmin::text FROM pg_attribute WHERE (attrelid, attnum) = (tbl, num)
        UNION ALL SELECT xmin::text FROM pg_trigger WHERE tgrelid = tbl) AS facts (fact)
$$;
COMMENT ON FUNCTION snowflake_id.catalog_state IS 'a text that is quick to get, and changes when an adoption''s tables do';

CREATE FUNCTION snowflake_id.begin_online_step(tbl regclass, col name, layout snowflake_layout, title text, digest text)
RETURNS boolean LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    planned record;
    step record;
BEGIN
    PERFORM snowflake_id.require_fresh_snapshots(title);
    SELECT plan, snowflake_id.catalog_state(plan) AS state INTO planned
    FROM snowflake_id.plan_adoption(ARRAY[snowflake_id.chosen_key(tbl, col)], layout) AS plan;
    IF snowflake_id.changes_nothing(planned.plan) THEN
        RAISE NOTICE '%.% already has snowflake keys', tbl, quote_ident(col);
        RETURN false;
    END IF;
    PERFORM snowflake_id.require_no_obstacle(planned.plan, online => true);
    PERFORM snowflake_id.refuse_obstacles(planned.plan, array_agg(o::snowflake_id.obstacle)) FROM (
        SELECT 0, * FROM snowflake_id.unfinished_obstacles(planned.plan, true)
        UNION ALL SELECT 7, * FROM snowflake_id.online_table_obstacles(planned.plan)
        UNION ALL SELECT 8, * FROM snowflake_id.online_column_obstacles(planned.plan)) AS o;

    SELECT * INTO step
    FROM (SELECT *, min(place) FILTER (WHERE NOT done) OVER () AS due FROM snowflake_id.online_steps(planned.plan)) AS steps
    WHERE snowflake_id.digest(body, 12) = digest;
    IF NOT FOUND THEN
        PERFORM snowflake_id.refuse('55000', title, 'the tables have changed since this step was written',
            'Run snowflake_adopt_online() again, for the remaining steps.');
    ELSIF step.place < step.due THEN
        RAISE NOTICE 'done already: %', title;
        RETURN false;
    ELSIF step.place > step.due THEN
        PERFORM snowflake_id.refuse('55000', title, 'an earlier step is not done',
            'Run snowflake_adopt_online() again, for the remaining steps.');
    END IF;

    IF step.title = 'swap' THEN
        PERFORM snowflake_id.require_room(planned.plan, draw => true, explain => false);
    END IF;
    -- Planning takes too long to do under the locks. It is done again only if it has gone stale.
    PERFORM snowflake_id.lock_briefly(step.locks, 'ACCESS EXCLUSIVE');
    IF snowflake_id.catalog_state(planned.plan) <> planned.state THEN
        RETURN snowflake_id.begin_online_step(tbl, col, layout, title, digest);
    END IF;
    RETURN true;
END
$$;
COMMENT ON FUNCTION snowflake_id.begin_online_step IS
    'takes the locks of a step that is due; returns false if it is done, and refuses one that is out of turn or stale';

CREATE FUNCTION snowflake_id.guarded_step(key snowflake_id.table_column, layout snowflake_layout, title text, body text)
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- The swap also locks sequences, which can't be done ahead. If one is in use, it starts again.
    SELECT snowflake_id.do_block(CASE title
        WHEN 'swap' THEN format('LOOP BEGIN %s; EXIT; EXCEPTION WHEN lock_not_available THEN '
                                'RAISE NOTICE ''the swap met a lock, and will try again''; PERFORM pg_catalog.pg_sleep(1); '
                                'END; END LOOP', guarded)
        ELSE guarded END)
    FROM format('IF NOT snowflake_id.begin_online_step(%L, %L, %L, %L, %L) THEN RETURN; END IF; %s',
                key.tbl, key.col, layout, title, snowflake_id.digest(body, 12), body) AS guarded
$$;
COMMENT ON FUNCTION snowflake_id.guarded_step IS 'a step as one statement, which does nothing unless the step is due';

CREATE FUNCTION snowflake_id.announce_online(plan snowflake_id.adoption)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    narrow snowflake_id.table_column;
    routine regprocedure;
BEGIN
    FOREACH narrow IN ARRAY plan.narrow LOOP
        RAISE WARNING '%.% will move to the end of the row', narrow.tbl, quote_ident(narrow.col)
        USING HINT = 'Name the columns in INSERT, COPY and SELECT. Until the swap, SELECT * and NEW.* also give a shadow column.';
    END LOOP;
    FOR routine IN
        SELECT pg_proc.oid FROM pg_proc JOIN pg_type ON pg_type.oid = prorettype
        WHERE typrelid IN (SELECT tbl FROM unnest(plan.narrow)) ORDER BY proname
    LOOP
        RAISE WARNING 'function % returns rows of a table whose columns will change in number and order', routine
        USING HINT = 'If it lists the columns, it will fail or mix them up. Have it select the table''s own *.';
    END LOOP;
    IF current_setting('statement_timeout') <> '0' THEN
        RAISE WARNING 'statement_timeout is %, and would cancel a longer step', current_setting('statement_timeout')
        USING HINT = 'Set it to 0 in the session that runs the steps.';
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.announce_online IS 'raises the warnings that only an online adoption gives';

CREATE FUNCTION snowflake_adopt_online(tbl regclass, col name DEFAULT NULL, layout snowflake_layout DEFAULT 'twitter')
RETURNS SETOF text LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    key snowflake_id.table_column;
    plan snowflake_id.adoption;
BEGIN
    PERFORM snowflake_id.require_arguments('tbl and layout', num_nulls(tbl, layout));
    key := snowflake_id.chosen_key(tbl, col);
    plan := snowflake_id.plan_adoption(ARRAY[key], layout);
    IF snowflake_id.changes_nothing(plan) THEN
        RAISE NOTICE '%.% already has snowflake keys', tbl, quote_ident(key.col);
        RETURN;
    END IF;
    PERFORM snowflake_id.require_no_obstacle(plan, online => true);
    PERFORM snowflake_id.refuse_obstacles(plan, array_agg(o::snowflake_id.obstacle)) FROM (
        SELECT 0, * FROM snowflake_id.unfinished_obstacles(plan, true)
        UNION ALL SELECT 7, * FROM snowflake_id.online_table_obstacles(plan)
        UNION ALL SELECT 8, * FROM snowflake_id.online_column_obstacles(plan)) AS o;
    PERFORM snowflake_id.require_room(plan, draw => false, explain => true);
    PERFORM snowflake_id.give_cautions(plan);
    PERFORM snowflake_id.announce_online(plan);

    RETURN QUERY
        SELECT CASE WHEN title IS NULL THEN body || ';' ELSE snowflake_id.guarded_step(key, layout, title, body) END
        FROM snowflake_id.online_steps(plan) WHERE NOT done ORDER BY place;
END
$$;
COMMENT ON FUNCTION snowflake_adopt_online IS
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
COMMENT ON FUNCTION snowflake_abandon_adoption IS
    'returns the step that undoes an online adoption which has not reached its swap';
