-- Generating, from the state in counter.sql.
--
-- For the sake of polling, a transaction first announces a tick that none of its IDs is before. It takes
-- a shared advisory lock, whose key holds the tick, and for which nobody waits. A rollback to a savepoint
-- frees that lock, yet the ID may still be stored. So the transaction also takes a transaction ID and
-- reads the seal, whose locks both last until it ends.

-- The advisory lock's key for tick 0.
CREATE FUNCTION snowflake_id.lock_keys(width integer) RETURNS bigint LANGUAGE sql STABLE
RETURN (1397115904 + (12 - width) * 512)::bigint << 32;

-- The tick to announce in a transaction that may have drawn IDs before a rollback to a savepoint. No ID
-- is older than its transaction. Where that would hold back too much, the seal's lock tells.
CREATE FUNCTION snowflake_id.earliest_tick(seal regclass, tick bigint)
RETURNS bigint LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    began CONSTANT bigint := snowflake_id.tick_at(now());
BEGIN
    IF tick - began > 1000 THEN
        RETURN least(tick, min(began)) FROM pg_locks
        WHERE (pid, relation, mode) = (pg_backend_pid(), seal, 'RowExclusiveLock');
    END IF;
    RETURN least(tick, began);
END $$;

-- Says why a layout has no ID at a tick of its own, or with a node number.
CREATE FUNCTION snowflake_id.refuse_to_generate(l snowflake_id.layout, tick bigint, node bigint)
RETURNS void LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF l.unit <> 1 THEN
        RAISE feature_not_supported USING
            MESSAGE = concat('the plain-SQL edition can read layout "', l.name, '", but not generate it'),
            HINT = 'Use a layout with unit=1ms, or the snowflake_id extension.';
    END IF;
    PERFORM snowflake_id.require_field(l, 'node number', node, l.node_bits);
    IF tick < 3600000 THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = concat('layout "', l.name, '" does not start until ', snowflake_id.time_of(l, 3600000)),
            HINT = 'Check the server''s clock, or choose an earlier epoch.';
    END IF;
    RAISE sequence_generator_limit_exceeded USING
        MESSAGE = concat('layout "', l.name, '" ran out of IDs at ', snowflake_id.time_of(l, l.ticks)),
        HINT = 'Check the server''s clock, and what snowflake_advance() was given.';
END $$;

-- Each width gets a function that draws an ID of the default layout, with that many bits of sequence.
-- PL/pgSQL prepares each expression anew in every transaction, which is most of what a one-row insert pays,
-- and constants make that cheaper. Setting search_path would add to it, so each operator below becomes
-- OPERATOR(pg_catalog.x). Those have no precedence, and apply from left to right.
DO $copies$
DECLARE
    template CONSTANT text := regexp_replace($template$
DECLARE
    state bigint := pg_catalog.pg_sequence_last_value(@state@);
    -- The setting keeps a transaction to one lock. It is local, so whatever frees the lock resets it.
    announced boolean := pg_catalog.current_setting(@setting@, true) = 'on';
    pos bigint;
    caught_up boolean;
    had_no_xid boolean;
    checked bigint;
BEGIN
    LOOP
        -- A transaction only looks at the counter until it has announced a tick.
        pos := state >> 10 + @bias@ + CASE WHEN announced THEN pg_catalog.nextval(@counter@)
                                           ELSE pg_catalog.pg_sequence_last_value(@counter@) + '1' END;
        -- The state is read on both sides of nextval(). If it is unchanged, it is the one that held
        -- at that moment, so positions ascend in the order of nextval() without any lock.
        IF state = pg_catalog.pg_sequence_last_value(@state@) AND state & '1023' = coalesce(checked, @node@)
           AND pos >= @first@ AND pos < @end@ AND (pos >> @width@ >= @clock@ OR caught_up) THEN
            EXIT WHEN announced;
            announced := pg_catalog.pg_advisory_xact_lock_shared(@keys@ + CASE
                    WHEN had_no_xid OR pg_catalog.pg_current_xact_id_if_assigned() IS NULL THEN pos >> @width@
                    ELSE snowflake_id.earliest_tick(@seal@, pos >> @width@) END) IS NOT NULL
                AND pg_catalog.set_config(@setting@, 'on', true) IS NOT NULL
                AND pg_catalog.pg_current_xact_id() IS NOT NULL;
            IF (pg_catalog.pg_sequence_last_value(@seal@) & '4294967295' = snowflake_id.seal_for(@node@)
                AND (snowflake_id.condition(@counter@, @state@) = 'sound')) IS NOT TRUE THEN
                checked := snowflake_id.checked_node(@width@);
            END IF;
            -- A reader trusts that the ID is not behind the clock as it is after the announcement.
            caught_up := NULL;
            CONTINUE;
        ELSIF caught_up IS NULL AND (pos >> @width@ >= @clock@) IS NOT TRUE THEN
            -- Catching up takes a transaction ID, which is then no sign of an earlier draw.
            had_no_xid := pg_catalog.pg_current_xact_id_if_assigned() IS NULL OR had_no_xid;
            caught_up := snowflake_id.catch_up(@width@);
        ELSIF (state <> pg_catalog.pg_sequence_last_value(@state@)) IS NOT TRUE THEN
            checked := snowflake_id.checked_node(@width@);
            PERFORM snowflake_id.refuse_to_generate(snowflake_id.layout_named('twitter'), pos >> @width@, 0)
            WHERE pos < @first@ OR pos >= @end@;
        END IF;
        state := pg_catalog.pg_sequence_last_value(@state@);
    END LOOP;
    RETURN pos >> @width@ << 10 + (state & '1023') << 12 + (pos & @mask@);
END
$template$, ' ([+&=<>]+) ', ' OPERATOR(pg_catalog.\1) ', 'g');
    body text;
    name text;
    value text;
BEGIN
    FOR width IN 0..12 BY 2 LOOP
        body := template;
        FOR name, value IN VALUES
            ('width', width::text), ('mask', quote_literal((1 << width) - 1)), ('bias', '4611686018427387904'),
            ('keys', snowflake_id.lock_keys(width)::text), ('node', 'greatest(snowflake_id.recorded_node(), 0)'),
            -- The very last position is kept back, so that 2^63 - 1 is above every ID.
            ('first', (3600000::bigint << width)::text), ('end', ((1::bigint << (41 + width)) - 1)::text),
            ('clock', 'snowflake_id.tick_at(pg_catalog.clock_timestamp())'),
            ('setting', quote_literal('snowflake_announced.bits' || width))
            UNION ALL SELECT kind, quote_literal(identity) FROM unnest('{counter,state,seal}'::text[]) AS kind,
                pg_identify_object('pg_class'::regclass, snowflake_id.sequence(kind, width), 0)
        LOOP
            body := replace(body, concat('@', name, '@'), value);
        END LOOP;
        -- draw() gets copies of its own, as a function is planned again whenever search_path differs.
        EXECUTE string_agg(concat('CREATE OR REPLACE FUNCTION snowflake_id.', copy, '() RETURNS bigint ',
                                  'LANGUAGE plpgsql VOLATILE STRICT AS ', quote_literal(body)), ';')
        FROM unnest(ARRAY['draw_' || width, 'next_twitter_id']) AS copy WHERE width = 12 OR copy ~ 'draw';
    END LOOP;
END $copies$;

-- How many bits of a layout's sequence numbers are used: an even number, up to 12.
CREATE FUNCTION snowflake_id.width(l snowflake_id.layout) RETURNS integer LANGUAGE sql STABLE
RETURN least(l.sequence_bits, 12) & 14;

-- Draws an ID in a layout.
CREATE FUNCTION snowflake_id.draw(l snowflake_id.layout) RETURNS bigint LANGUAGE plpgsql VOLATILE STRICT
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tick bigint := snowflake_id.tick_at(clock_timestamp()) + (1288834974657 - l.epoch);
    id bigint := 0;
BEGIN
    -- A clock that is past the layout's end must not move the position there.
    IF tick < l.ticks AND l.unit = 1 THEN
        id := CASE snowflake_id.width(l) WHEN 12 THEN snowflake_id.draw_12()
            WHEN 10 THEN snowflake_id.draw_10() WHEN 8 THEN snowflake_id.draw_8() WHEN 6 THEN snowflake_id.draw_6()
            WHEN 4 THEN snowflake_id.draw_4() WHEN 2 THEN snowflake_id.draw_2() ELSE snowflake_id.draw_0() END;
        tick := (id >> 22) + (1288834974657 - l.epoch);
    END IF;
    -- The last tick is kept back, so that 2^63 - 1 is above every ID.
    IF tick < 3600000 OR tick >= l.ticks - 1 OR (id >> 12 & 1023) >> l.node_bits > 0 OR l.unit > 1 THEN
        PERFORM snowflake_id.refuse_to_generate(l, tick, id >> 12 & 1023);
    END IF;
    RETURN snowflake_id.pack(l, tick, id >> 12 & 1023, id & 4095);
END $$;

-- The layout with a name, unless it is new here and would make stored definitions fail; see assumed.sql. It
-- is IMMUTABLE so that it runs once, when its caller is planned.
CREATE FUNCTION snowflake_id.admitted_layout(name text, gets_column boolean)
RETURNS snowflake_id.layout LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    l snowflake_id.layout := (snowflake_id.admitted_layouts() ->> name)::snowflake_id.layout;
BEGIN
    IF l.name IS NULL THEN
        l := snowflake_id.layout_named(name);
        IF l.name <> 'twitter' AND snowflake_id.broken_by(l, gets_column) IS NOT NULL THEN
            RAISE invalid_parameter_value USING
                MESSAGE = concat('cannot start to use layout "', l.name, '", as a layout is left out in ',
                                 snowflake_id.broken_by(l, gets_column)),
                HINT = 'Make those again with their layout as the last argument: ''twitter'' for the default.';
        END IF;
    END IF;
    RETURN l;
END $$;

-- A new ID.
CREATE FUNCTION snowflake_nextval() RETURNS bigint LANGUAGE sql VOLATILE STRICT
-- Every insert inlines this, and a short text is quicker to read than a stored tree.
AS 'SELECT snowflake_id.next_twitter_id()';

-- A new ID in a layout.
CREATE FUNCTION snowflake_nextval(layout snowflake_layout) RETURNS bigint LANGUAGE sql VOLATILE STRICT
RETURN snowflake_id.draw(snowflake_id.admitted_layout(layout, false));

-- Another name for snowflake_nextval.
CREATE FUNCTION snowflake_id() RETURNS bigint LANGUAGE sql VOLATILE STRICT
AS 'SELECT snowflake_id.next_twitter_id()';

-- Another name for snowflake_nextval.
CREATE FUNCTION snowflake_id(layout snowflake_layout) RETURNS bigint LANGUAGE sql VOLATILE STRICT
RETURN snowflake_id.draw(snowflake_id.admitted_layout(layout, false));
