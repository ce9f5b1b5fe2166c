-- Starts today's generator where upgrade_before.sql found the old one.
DO $$
DECLARE
    node CONSTANT integer := nullif(current_setting('snowflake_update.node', true), '');
BEGIN
    IF node IS NOT NULL THEN
        PERFORM snowflake_id.restart(width, current_setting(
            CASE width WHEN 8 THEN 'snowflake_update.tick_8' ELSE 'snowflake_update.tick_12' END)::bigint, node)
        FROM generate_series(0, 12, 2) AS width;
        PERFORM snowflake_set_node_id(node), set_config('snowflake_update.node', '', true);
    END IF;
END
$$;

-- An insert that was under way goes on in its old body, which calls the next eight functions.

-- For an old plan, whose layout lacks the new fields, the IDs of its further rows.
CREATE FUNCTION snowflake_id.next_id(l snowflake_id.layout) RETURNS bigint LANGUAGE plpgsql VOLATILE STRICT
SET search_path = pg_catalog, pg_temp
AS $$ BEGIN RETURN snowflake_id.draw(snowflake_id.layout_named(l.name)); END $$;

-- For an old body, any sequence.
CREATE FUNCTION snowflake_id.state_of(l snowflake_id.layout) RETURNS regclass LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp RETURN 'snowflake_id.twitter_state'::regclass;

-- For an old body, a state that never changes.
CREATE FUNCTION snowflake_id.read(sequence regclass) RETURNS bigint LANGUAGE sql VOLATILE
SET search_path = pg_catalog, pg_temp RETURN 0;

-- For an old body, any position.
CREATE FUNCTION snowflake_id.coming_position(l snowflake_id.layout, state bigint) RETURNS bigint LANGUAGE sql VOLATILE
SET search_path = pg_catalog, pg_temp RETURN 0;

-- For an old body, any position.
CREATE FUNCTION snowflake_id.next_position(l snowflake_id.layout, state bigint) RETURNS bigint LANGUAGE sql VOLATILE
SET search_path = pg_catalog, pg_temp RETURN 0;

-- For an old body, false.
CREATE FUNCTION snowflake_id.behind_clock(l snowflake_id.layout, pos bigint) RETURNS boolean LANGUAGE sql VOLATILE
SET search_path = pg_catalog, pg_temp RETURN false;

-- For an old body, true.
CREATE FUNCTION snowflake_id.announce(l snowflake_id.layout, pos bigint) RETURNS boolean LANGUAGE sql VOLATILE
SET search_path = pg_catalog, pg_temp RETURN true;

-- For an old body, an ID from today's generator.
CREATE FUNCTION snowflake_id.id_at(l snowflake_id.layout, pos bigint, state bigint) RETURNS bigint LANGUAGE sql VOLATILE
SET search_path = pg_catalog, pg_temp RETURN snowflake_id.next_id(l);

-- Names the stored definitions that leave out a layout where they now need one.
DO $$
DECLARE
    only_bounds boolean;
    definition text;
BEGIN
    SELECT bool_and(snowflake_id.is_narrow(l)) INTO only_bounds FROM snowflake_id.other_layouts()
    WHERE current_setting('snowflake_update.old_release') <> '';
    FOR definition IN
        SELECT DISTINCT pg_describe_object(classid, objid, objsubid)
        FROM (
            SELECT classid, objid, objsubid FROM snowflake_id.forgetful_definitions(only_bounds)
            UNION ALL
            SELECT class, id, 0 FROM snowflake_id.callers(only_bounds) AS d, LATERAL (
                SELECT 'pg_class'::regclass, ev_class, concat(ev_qual, ev_action) FROM pg_rewrite
                WHERE (tableoid, oid) = (d.classid, d.objid)
                UNION ALL
                SELECT tableoid, oid, concat(polqual, polwithcheck) FROM pg_policy
                WHERE (tableoid, oid) = (d.classid, d.objid)
                UNION ALL
                SELECT tableoid, oid, tgqual::text FROM pg_trigger WHERE (tableoid, oid) = (d.classid, d.objid)
                UNION ALL
                SELECT tableoid, oid, concat(prosqlbody, proargdefaults) FROM pg_proc
                WHERE (tableoid, oid) = (d.classid, d.objid) AND pronamespace <> 'snowflake_id'::regnamespace
                  AND NOT starts_with(proname, 'snowflake_')) AS stored (class, id, tree)
            WHERE snowflake_id.omits_layout(tree)
        ) AS definitions
        WHERE only_bounds IS NOT NULL ORDER BY 1
    LOOP
        RAISE WARNING USING
            MESSAGE = definition || ' leaves out a layout, which fails in a database with more than one',
            HINT = 'Make it again with the layout as the last argument: ''twitter'' for the default.';
    END LOOP;
END
$$;
