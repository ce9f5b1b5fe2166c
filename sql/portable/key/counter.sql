-- The state of the generator.
--
-- Each layout has two sequences, and neither ever goes down. The counter changes only by nextval().
-- The state holds an offset and the node number, as offset * 1024 + node. The counter plus the
-- offset is a position: an ID without its node bits. A call that finds the position behind the
-- clock raises the offset.
--
-- PostgreSQL logs a sequence's value before a row can hold it, and pg_dump reads sequences after it
-- takes its snapshot. So after a crash or a restore, the position is above every stored ID.

DO $$
DECLARE
    sequence oid;
BEGIN
    IF pg_catalog.to_regclass('snowflake_id.twitter_counter') IS NULL THEN
        CREATE SEQUENCE snowflake_id.twitter_counter;
        CREATE SEQUENCE snowflake_id.twitter_state MINVALUE 0;
        CREATE SEQUENCE snowflake_id.js53_counter;
        CREATE SEQUENCE snowflake_id.js53_state MINVALUE 0;
        -- A dump leaves an extension's sequences out unless they are marked, each by a statement of its own.
        FOR sequence IN
            SELECT pg_class.oid FROM pg_class, pg_extension
            WHERE relnamespace = 'snowflake_id'::regnamespace AND relkind = 'S' AND extname = 'snowflake_id'
        LOOP
            PERFORM pg_extension_config_dump(sequence, '');
        END LOOP;
    END IF;
END
$$;

CREATE FUNCTION snowflake_id.counter_of(l snowflake_id.layout)
RETURNS regclass LANGUAGE sql IMMUTABLE
RETURN CASE l.name WHEN 'js53' THEN 'snowflake_id.js53_counter'::regclass
                   ELSE 'snowflake_id.twitter_counter'::regclass END;
COMMENT ON FUNCTION snowflake_id.counter_of IS 'the sequence that counts a layout''s IDs';

CREATE FUNCTION snowflake_id.state_of(l snowflake_id.layout)
RETURNS regclass LANGUAGE sql IMMUTABLE
RETURN CASE l.name WHEN 'js53' THEN 'snowflake_id.js53_state'::regclass
                   ELSE 'snowflake_id.twitter_state'::regclass END;
COMMENT ON FUNCTION snowflake_id.state_of IS 'the sequence with a layout''s offset and node number';

-- PostgreSQL gives no value for a sequence that has never been used. Version 18 also gives none to a
-- role that may not read it, and to take that for 0 would lose the node number.
CREATE FUNCTION snowflake_id.read_unused(sequence regclass)
RETURNS bigint LANGUAGE plpgsql VOLATILE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT has_sequence_privilege(sequence, 'SELECT, USAGE') THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('permission denied for sequence %s', sequence),
            HINT = 'Run the plain-SQL file again as its owner. That restores the grants, which pg_restore --no-acl leaves out.';
    END IF;
    RETURN 0;
END
$$;
COMMENT ON FUNCTION snowflake_id.read_unused IS '0, if that is why a sequence shows no value';

CREATE FUNCTION snowflake_id.read(sequence regclass)
RETURNS bigint LANGUAGE sql VOLATILE
RETURN coalesce(pg_sequence_last_value(sequence), snowflake_id.read_unused(sequence));
COMMENT ON FUNCTION snowflake_id.read IS 'the value of a counter or a state';

-- A state is written only by calling the next two in order. The lock keeps two
-- callers from lowering each other's offset. Each then rolls its block back, which frees the lock at
-- once, as a cancel would, and leaves setval() done.
CREATE FUNCTION snowflake_id.lock_state(l snowflake_id.layout)
RETURNS bigint LANGUAGE sql VOLATILE
RETURN CASE WHEN pg_advisory_xact_lock('pg_class'::regclass::integer, snowflake_id.state_of(l)::integer) IS NOT NULL
            THEN snowflake_id.read(snowflake_id.state_of(l)) END;
COMMENT ON FUNCTION snowflake_id.lock_state IS 'locks a layout''s state, and then reads it';

CREATE FUNCTION snowflake_id.store_state(l snowflake_id.layout, state bigint, tick bigint)
RETURNS bigint LANGUAGE sql VOLATILE
RETURN setval(snowflake_id.state_of(l), greatest(
    state, state % 1024 + 1024 * ((tick << l.sequence_bits) - 1 - snowflake_id.read(snowflake_id.counter_of(l)))));
COMMENT ON FUNCTION snowflake_id.store_state IS
    'stores a state, with its offset raised if need be, so that every later position falls in a tick or after it';

CREATE FUNCTION snowflake_id.raise_offset(l snowflake_id.layout, tick bigint, new_node integer)
RETURNS void LANGUAGE plpgsql VOLATILE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    state bigint;
BEGIN
    state := snowflake_id.lock_state(l);
    IF new_node <> state % 1024 THEN
        -- Skipping a whole tick lets IDs ascend even if the new number is lower.
        state := new_node + 1024 * (state / 1024 + CASE WHEN state >= 1024 THEN 1 << l.sequence_bits ELSE 0 END);
    END IF;
    PERFORM snowflake_id.store_state(l, state, tick);
    RAISE SQLSTATE 'SF000';
EXCEPTION WHEN SQLSTATE 'SF000' THEN
END
$$;
COMMENT ON FUNCTION snowflake_id.raise_offset IS 'moves a layout''s position up to a tick, and may change its node number';

CREATE FUNCTION snowflake_id.refuse_to_generate(l snowflake_id.layout, state bigint)
RETURNS bigint LANGUAGE plpgsql VOLATILE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    starts CONSTANT timestamptz := snowflake_id.time_of(l, snowflake_id.first_timed_tick());
BEGIN
    PERFORM snowflake_id.require_field(l, 'node number', state % 1024, l.node_bits);
    IF clock_timestamp() < starts AND state / 1024 >> l.sequence_bits < l.ticks / 2 THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('layout "%s" does not start until %s', l.name, starts),
            HINT = 'Check the server''s clock.';
    END IF;
    RAISE sequence_generator_limit_exceeded USING
        MESSAGE = format('layout "%s" ran out of IDs at %s', l.name, snowflake_id.time_of(l, l.ticks)),
        HINT = 'Check the server''s clock, and what snowflake_advance() was given.';
END
$$;
COMMENT ON FUNCTION snowflake_id.refuse_to_generate IS 'says why no ID can be made from this state, or at this time';

CREATE FUNCTION snowflake_id.reach_time(l snowflake_id.layout, state bigint, unix_ms bigint)
RETURNS bigint LANGUAGE sql VOLATILE
RETURN CASE WHEN unix_ms < l.epoch + l.ticks THEN snowflake_id.store_state(l, state, unix_ms - l.epoch)
            ELSE snowflake_id.refuse_to_generate(l, 0) END;
COMMENT ON FUNCTION snowflake_id.reach_time IS 'stores a state whose position is not before a time';

-- Any role may call this, so it takes nothing from its caller but a layout's name.
CREATE FUNCTION snowflake_id.catch_up(layout text)
RETURNS boolean LANGUAGE plpgsql VOLATILE STRICT SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    unix_ms CONSTANT bigint := floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint;
    state bigint;
BEGIN
    -- It runs every millisecond, so the layout is a constant in each branch; see generate.sql.
    IF layout = 'js53' THEN
        state := snowflake_id.lock_state(snowflake_id.layout_named('js53'));
        state := snowflake_id.reach_time(snowflake_id.layout_named('js53'), state, unix_ms);
    ELSE
        state := snowflake_id.lock_state(snowflake_id.layout_named('twitter'));
        state := snowflake_id.reach_time(snowflake_id.layout_named('twitter'), state, unix_ms);
    END IF;
    RAISE SQLSTATE 'SF000';
EXCEPTION WHEN SQLSTATE 'SF000' THEN
    RETURN true;
END
$$;
COMMENT ON FUNCTION snowflake_id.catch_up IS 'moves a layout''s position up to the clock';

CREATE FUNCTION snowflake_id.next_position(l snowflake_id.layout, state bigint)
RETURNS bigint LANGUAGE sql VOLATILE
RETURN nextval(snowflake_id.counter_of(l)) + state / 1024;
COMMENT ON FUNCTION snowflake_id.next_position IS 'takes a position';

CREATE FUNCTION snowflake_id.coming_position(l snowflake_id.layout, state bigint)
RETURNS bigint LANGUAGE sql VOLATILE
RETURN snowflake_id.read(snowflake_id.counter_of(l)) + 1 + state / 1024;
COMMENT ON FUNCTION snowflake_id.coming_position IS 'the least position that can still be taken';

CREATE FUNCTION snowflake_id.behind_clock(l snowflake_id.layout, pos bigint)
RETURNS boolean LANGUAGE sql VOLATILE
RETURN snowflake_id.time_of(l, (pos >> l.sequence_bits) + 1) <= clock_timestamp();
COMMENT ON FUNCTION snowflake_id.behind_clock IS 'whether a position''s tick is over';

CREATE FUNCTION snowflake_id.compose(l snowflake_id.layout, pos bigint, node bigint)
RETURNS bigint LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ((((pos >> l.sequence_bits) << l.node_bits) | node) << l.sequence_bits) | (pos % (1 << l.sequence_bits));
COMMENT ON FUNCTION snowflake_id.compose IS 'a position with a node number put into it';

-- The very last position is kept back, so that 2^63 - 1 is above every ID.
CREATE FUNCTION snowflake_id.id_at(l snowflake_id.layout, pos bigint, state bigint)
RETURNS bigint LANGUAGE sql VOLATILE
RETURN CASE WHEN pos >> l.sequence_bits >= snowflake_id.first_timed_tick()
             AND state % 1024 < 1 << l.node_bits AND pos + 1 < l.ticks << l.sequence_bits
    THEN snowflake_id.compose(l, pos, state % 1024)
    ELSE snowflake_id.refuse_to_generate(l, state) END;
COMMENT ON FUNCTION snowflake_id.id_at IS 'the ID at a position';
