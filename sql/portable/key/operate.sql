-- The node number, and what only the owner may do, as no other role may change a state.

-- This database's node number.
CREATE FUNCTION snowflake_node_id() RETURNS integer LANGUAGE sql VOLATILE STRICT
RETURN CASE WHEN pg_sequence_last_value('snowflake_id.twitter_state') & 1023 = snowflake_id.recorded_node()
            THEN snowflake_id.recorded_node() ELSE snowflake_id.checked_node(12) END;

-- Moves a width's position up to a tick, and may change its node number.
CREATE FUNCTION snowflake_id.raise_offset(width integer, tick bigint, new_node integer)
RETURNS void LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    states CONSTANT regclass := snowflake_id.sequence('state', width);
    state bigint;
BEGIN
    PERFORM snowflake_id.checked_node(width), snowflake_id.lock_state(width, NULL);
    state := coalesce(pg_sequence_last_value(states), snowflake_id.initialize(width, 0, 0));
    IF new_node <> state & 1023 THEN
        -- Skipping a whole tick lets IDs ascend even if the new number is lower.
        state := new_node + 1024 * ((state >> 10) + ((state >= 1024)::integer << width));
    END IF;
    PERFORM snowflake_id.store_state(width, states, state, tick), setval(
        snowflake_id.sequence('seal', width), (snowflake_id.signature() << 32) + snowflake_id.seal_for(new_node));
    RAISE SQLSTATE 'SF000';
EXCEPTION WHEN SQLSTATE 'SF000' THEN
END $$;

-- Makes a width's sequences anew, to go on from a tick with a node number. It waits for the transactions
-- that have used them, and a rollback undoes it.
CREATE FUNCTION snowflake_id.restart(width integer, tick bigint, node integer)
RETURNS void LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    name regclass;
BEGIN
    FOR name IN SELECT snowflake_id.sequence(unnest('{state,counter,seal}'::text[]), width) LOOP
        EXECUTE concat('ALTER SEQUENCE ', name, ' AS bigint INCREMENT 1 CACHE 1 NO CYCLE ',
                       'MINVALUE -9223372036854775808 NO MAXVALUE START 0 RESTART', CASE
                       WHEN pg_relation_size(name, 'init') > 0 THEN '; ALTER SEQUENCE ' || name || ' SET LOGGED' END);
    END LOOP;
    PERFORM snowflake_id.initialize(width, tick, node);
END $$;

-- Sets this database's node number, and repairs sequences that somebody has changed.
CREATE FUNCTION snowflake_set_node_id(node_id integer) RETURNS void LANGUAGE plpgsql VOLATILE
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM snowflake_id.require_field(snowflake_id.layout_named('twitter'), 'node number', node_id, 10);
    FOR width IN REVERSE 12..0 BY 2 LOOP
        BEGIN
            PERFORM snowflake_id.raise_offset(width, 0, node_id);
        EXCEPTION WHEN object_not_in_prerequisite_state THEN
            PERFORM snowflake_id.restart(width, 1 + greatest(snowflake_id.tick_at(clock_timestamp()), (
                SELECT tick FROM snowflake_id.coming_tick(width) AS tick WHERE tick < 1::bigint << 41)), node_id);
        END;
    END LOOP;
    IF node_id <> snowflake_id.recorded_node() THEN
        EXECUTE 'CREATE OR REPLACE FUNCTION snowflake_id.recorded_node() RETURNS integer STABLE RETURN ' || node_id;
    END IF;
END $$;

-- From now on, issues only above this ID. A rollback does not undo that.
CREATE FUNCTION snowflake_advance(id bigint, layout snowflake_layout DEFAULT snowflake_id.assumed_for_ids())
RETURNS void LANGUAGE plpgsql VOLATILE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    l CONSTANT snowflake_id.layout := snowflake_id.layout_named(layout);
    -- A value without a time is below every ID that is issued, so it moves nothing.
    ts CONSTANT timestamptz := coalesce(snowflake_id.checked_time(id, l), 'epoch');
    tick CONSTANT bigint := snowflake_id.tick_at(ts) + l.unit;
BEGIN
    IF tick >= 1::bigint << 41 OR snowflake_id.ticks_at(l, ts) + 1 >= l.ticks THEN
        RAISE sequence_generator_limit_exceeded USING
            MESSAGE = concat('layout "', l.name, '" has no tick above ', ts),
            HINT = 'Check the ID, and name the layout that made it.';
    END IF;
    PERFORM snowflake_id.raise_offset(width, greatest(tick, 0), NULL) FROM generate_series(12, 0, -2) AS width;
    IF ts > clock_timestamp() + interval '4 seconds' THEN
        RAISE WARNING USING MESSAGE = concat('IDs of all layouts now have times after ', ts);
    END IF;
END $$;

-- A new installation's sequences get new files, so that is_blank() knows them from a dump's.
SELECT snowflake_id.restart(width, 0, 0) FROM generate_series(0, 12, 2) AS width WHERE snowflake_id.is_blank(width);
