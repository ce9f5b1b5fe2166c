-- snowflake_id, the plain-SQL edition, for PostgreSQL 14 to 18 servers that can't load the
-- extension. See docs/guides/plain-sql.md. MIT licence.
--
--     psql --set ON_ERROR_STOP=1 --file snowflake_id.sql
--
-- Run it as the database's owner. The public functions go into the current schema, and the
-- internals into the schema snowflake_id. Running it again keeps the counters and the node number.

-- The file is one statement, so it takes effect whole or not at all, however it is run.
DO $edition$
DECLARE
    revocation text;
BEGIN

IF EXISTS (SELECT FROM pg_catalog.pg_extension WHERE extname = 'snowflake_id') THEN
    RAISE duplicate_object USING
        MESSAGE = 'this database has the snowflake_id extension',
        HINT = 'A database has one edition. To change it, restore a dump into a new database.';
END IF;
CREATE SCHEMA IF NOT EXISTS snowflake_id;
IF pg_catalog.to_regtype('snowflake_layout') IS NULL THEN
    CREATE DOMAIN snowflake_layout AS text;
END IF;
-- An ID is tick | node | sequence. A tick is a millisecond since the epoch, itself in Unix ms.
IF pg_catalog.to_regtype('snowflake_id.layout') IS NULL THEN
    CREATE TYPE snowflake_id.layout AS (
        name text, epoch bigint, ticks bigint, node_bits integer, sequence_bits integer);
END IF;

-- Layouts

CREATE OR REPLACE FUNCTION snowflake_id.layout_named(name text)
RETURNS snowflake_id.layout LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    CASE lower(btrim(name) COLLATE "C")
        WHEN 'twitter' THEN RETURN ('twitter'::text, 1288834974657, 1::bigint << 41, 10, 12);
        WHEN 'js53' THEN RETURN ('js53'::text, 1767225600000, 1::bigint << 40, 5, 8);
        ELSE RAISE invalid_parameter_value USING
            MESSAGE = format('invalid snowflake layout: the plain-SQL edition has no layout "%s"', left(name, 80)),
            HINT = 'Use ''twitter'' or ''js53''. Other layouts need the snowflake_id extension.';
    END CASE;
END
$$;

-- The ticks from the epoch to a time, with their fraction. Infinite for an infinite time.
CREATE OR REPLACE FUNCTION snowflake_id.ticks_at(l snowflake_id.layout, ts timestamptz)
RETURNS numeric LANGUAGE sql STABLE PARALLEL SAFE
RETURN extract(epoch FROM ts) * 1000 - l.epoch;

CREATE OR REPLACE FUNCTION snowflake_id.time_of(l snowflake_id.layout, tick bigint)
RETURNS timestamptz LANGUAGE sql STABLE PARALLEL SAFE
RETURN timestamptz 'epoch' + (l.epoch + tick) * interval '1 millisecond';

-- Reading

CREATE OR REPLACE FUNCTION snowflake_decode(
    id bigint, layout snowflake_layout DEFAULT 'twitter',
    OUT generated_at timestamptz, OUT node_id integer, OUT datacenter_id integer,
    OUT worker_id integer, OUT sequence integer)
RETURNS record LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    l snowflake_id.layout := snowflake_id.layout_named(layout);
    low_bits integer := l.node_bits + l.sequence_bits;
BEGIN
    IF id < 0 OR id >> low_bits >= l.ticks THEN
        RAISE numeric_value_out_of_range USING
            MESSAGE = format('ID %s is outside layout "%s"', id, l.name),
            HINT = format('Its IDs run from 0 to %s. Name the layout that made it.',
                          l.ticks * (1 << low_bits)::numeric - 1);
    END IF;
    generated_at := snowflake_id.time_of(l, id >> low_bits);
    node_id := (id >> l.sequence_bits) % (1 << l.node_bits);
    datacenter_id := node_id / 32;
    worker_id := node_id % 32;
    sequence := id % (1 << l.sequence_bits);
END
$$;

CREATE OR REPLACE FUNCTION snowflake_timestamp(id bigint, layout snowflake_layout DEFAULT 'twitter')
RETURNS timestamptz LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN (snowflake_decode(id, layout)).generated_at;

CREATE OR REPLACE FUNCTION snowflake_id.require_field(
    l snowflake_id.layout, field text, value bigint, bits integer)
RETURNS void LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF value IS NULL OR value < 0 OR value >= 1 << bits THEN
        RAISE numeric_value_out_of_range USING
            MESSAGE = format('%s %s does not fit layout "%s"', field, coalesce(value::text, 'NULL'), l.name),
            HINT = format('Use a %s from 0 to %s.', field, (1 << bits) - 1);
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION snowflake_make(
    generated_at timestamptz, node_id integer, sequence integer, layout snowflake_layout DEFAULT 'twitter')
RETURNS bigint LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    l snowflake_id.layout := snowflake_id.layout_named(layout);
    tick numeric := floor(snowflake_id.ticks_at(l, generated_at));
BEGIN
    IF tick < 0 OR tick >= l.ticks THEN
        RAISE numeric_value_out_of_range USING
            MESSAGE = format('time %s is outside layout "%s"', generated_at, l.name),
            HINT = format('The layout runs from %s until %s.',
                          snowflake_id.time_of(l, 0), snowflake_id.time_of(l, l.ticks));
    END IF;
    PERFORM snowflake_id.require_field(l, 'sequence', sequence, l.sequence_bits),
            snowflake_id.require_field(l, 'node number', node_id, l.node_bits);
    RETURN (((tick::bigint << l.node_bits) | node_id) << l.sequence_bits) | sequence;
END
$$;

CREATE OR REPLACE FUNCTION snowflake_min_id(ts timestamptz, layout snowflake_layout DEFAULT 'twitter')
RETURNS bigint LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    l snowflake_id.layout := snowflake_id.layout_named(layout);
    tick numeric := greatest(ceil(snowflake_id.ticks_at(l, ts)), 0);
BEGIN
    RETURN CASE WHEN tick >= l.ticks THEN 9223372036854775807
                ELSE tick::bigint << (l.node_bits + l.sequence_bits) END;
END
$$;

CREATE OR REPLACE FUNCTION snowflake_max_id(ts timestamptz, layout snowflake_layout DEFAULT 'twitter')
RETURNS bigint LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    l snowflake_id.layout := snowflake_id.layout_named(layout);
    next_tick numeric := least(greatest(floor(snowflake_id.ticks_at(l, ts)) + 1, 0), l.ticks);
BEGIN
    RETURN next_tick * (1 << (l.node_bits + l.sequence_bits)) - 1;
END
$$;

-- STRICT would stop its inlining, and with that the use of indexes and the pruning of partitions.
CREATE OR REPLACE FUNCTION snowflake_during(
    id bigint, from_ts timestamptz, to_ts timestamptz, layout snowflake_layout DEFAULT 'twitter')
RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN id >= snowflake_min_id(from_ts, layout) AND id < snowflake_min_id(to_ts, layout);

-- Generating
--
-- Each layout has two sequences, and neither ever goes down. The counter changes only by nextval().
-- The state holds an offset and the node number, as offset * 1024 + node. The counter plus the
-- offset is a position: an ID without its node bits. A call that finds the position behind the
-- clock raises the offset.
--
-- PostgreSQL logs a sequence's value before a row can hold it, and pg_dump reads sequences after it
-- takes its snapshot. So after a crash or a restore, the position is above every stored ID.

CREATE SEQUENCE IF NOT EXISTS snowflake_id.twitter_counter;
CREATE SEQUENCE IF NOT EXISTS snowflake_id.twitter_state MINVALUE 0;
CREATE SEQUENCE IF NOT EXISTS snowflake_id.js53_counter;
CREATE SEQUENCE IF NOT EXISTS snowflake_id.js53_state MINVALUE 0;

CREATE OR REPLACE FUNCTION snowflake_id.counter_of(l snowflake_id.layout)
RETURNS regclass LANGUAGE sql IMMUTABLE
RETURN CASE l.name WHEN 'js53' THEN 'snowflake_id.js53_counter'::regclass
                   ELSE 'snowflake_id.twitter_counter'::regclass END;

CREATE OR REPLACE FUNCTION snowflake_id.state_of(l snowflake_id.layout)
RETURNS regclass LANGUAGE sql IMMUTABLE
RETURN CASE l.name WHEN 'js53' THEN 'snowflake_id.js53_state'::regclass
                   ELSE 'snowflake_id.twitter_state'::regclass END;

CREATE OR REPLACE FUNCTION snowflake_id.read(sequence regclass)
RETURNS bigint LANGUAGE sql VOLATILE
RETURN coalesce(pg_sequence_last_value(sequence), 0);

-- The one writer of the state. It makes every later position fall in `tick` or after it. A change
-- of node number also skips a whole tick, so that IDs ascend even if the new number is lower.
CREATE OR REPLACE FUNCTION snowflake_id.raise_offset(l snowflake_id.layout, tick bigint, new_node integer)
RETURNS void LANGUAGE plpgsql VOLATILE
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    state bigint;
BEGIN
    -- The lock keeps two writers from lowering each other's offset.
    PERFORM pg_advisory_xact_lock('pg_class'::regclass::integer, snowflake_id.state_of(l)::integer);
    state := snowflake_id.read(snowflake_id.state_of(l));
    -- The new offset is the greater of the old one, with any skipped tick, and the one that reaches `tick`.
    state := setval(snowflake_id.state_of(l), coalesce(new_node, state % 1024) + 1024 * greatest(
        state / 1024 + CASE WHEN state >= 1024 AND new_node <> state % 1024 THEN 1 << l.sequence_bits ELSE 0 END,
        (tick << l.sequence_bits) - (snowflake_id.read(snowflake_id.counter_of(l)) + 1)));
    -- Rolling this block back frees the lock at once, as a cancel would, and leaves setval() done.
    RAISE SQLSTATE 'SF000';
EXCEPTION WHEN SQLSTATE 'SF000' THEN
END
$$;

-- Says why no ID can be made from this state, or at this time.
CREATE OR REPLACE FUNCTION snowflake_id.refuse(l snowflake_id.layout, state bigint)
RETURNS bigint LANGUAGE plpgsql VOLATILE
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM snowflake_id.require_field(l, 'node number', state % 1024, l.node_bits);
    IF state < 1024 AND clock_timestamp() < snowflake_id.time_of(l, l.ticks) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('layout "%s" does not start until %s', l.name, snowflake_id.time_of(l, 0)),
            HINT = 'Check the server''s clock.';
    END IF;
    RAISE sequence_generator_limit_exceeded USING
        MESSAGE = format('layout "%s" ran out of IDs at %s', l.name, snowflake_id.time_of(l, l.ticks)),
        HINT = 'Check the server''s clock, and what snowflake_advance() was given.';
END
$$;

-- Any role may call this, so it takes nothing from its caller but a layout's name.
CREATE OR REPLACE FUNCTION snowflake_id.catch_up(layout text)
RETURNS boolean LANGUAGE plpgsql VOLATILE STRICT SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    l snowflake_id.layout := snowflake_id.layout_named(layout);
    tick bigint := floor(snowflake_id.ticks_at(l, clock_timestamp()));
BEGIN
    IF tick >= l.ticks THEN
        PERFORM snowflake_id.refuse(l, 0);
    END IF;
    PERFORM snowflake_id.raise_offset(l, tick, NULL);
    RETURN true;
END
$$;

CREATE OR REPLACE FUNCTION snowflake_id.next_position(l snowflake_id.layout, state bigint)
RETURNS bigint LANGUAGE sql VOLATILE
RETURN nextval(snowflake_id.counter_of(l)) + state / 1024;

CREATE OR REPLACE FUNCTION snowflake_id.behind_clock(l snowflake_id.layout, pos bigint)
RETURNS boolean LANGUAGE sql VOLATILE
RETURN snowflake_id.time_of(l, (pos >> l.sequence_bits) + 1) <= clock_timestamp();

-- An offset of 0 has never met a clock past the epoch. The very last position is kept back, so that
-- 2^63 - 1 is above every ID.
CREATE OR REPLACE FUNCTION snowflake_id.id_at(l snowflake_id.layout, pos bigint, state bigint)
RETURNS bigint LANGUAGE sql VOLATILE
RETURN CASE WHEN state >= 1024 AND state % 1024 < 1 << l.node_bits AND pos + 1 < l.ticks << l.sequence_bits
    THEN ((((pos >> l.sequence_bits) << l.node_bits) | (state % 1024)) << l.sequence_bits)
         | (pos % (1 << l.sequence_bits))
    ELSE snowflake_id.refuse(l, state) END;

-- Setting search_path would add half to the cost of an ID, so this body qualifies every name.
CREATE OR REPLACE FUNCTION snowflake_id.next_id(l snowflake_id.layout)
RETURNS bigint LANGUAGE plpgsql VOLATILE STRICT AS $$
DECLARE
    state bigint;
    pos bigint;
    caught_up boolean;
BEGIN
    LOOP
        -- The state is read on both sides of nextval(). If it is unchanged, it is the one that held
        -- at that moment, so positions ascend in the order of nextval() without any lock.
        state := snowflake_id.read(snowflake_id.state_of(l));
        pos := snowflake_id.next_position(l, state);
        CONTINUE WHEN state OPERATOR(pg_catalog.<>) snowflake_id.read(snowflake_id.state_of(l));
        EXIT WHEN caught_up OR NOT snowflake_id.behind_clock(l, pos);
        caught_up := snowflake_id.catch_up(l.name);
    END LOOP;
    RETURN snowflake_id.id_at(l, pos, state);
END
$$;

CREATE OR REPLACE FUNCTION snowflake_nextval() RETURNS bigint LANGUAGE sql VOLATILE STRICT
RETURN snowflake_id.next_id(snowflake_id.layout_named('twitter'));

CREATE OR REPLACE FUNCTION snowflake_nextval(layout snowflake_layout) RETURNS bigint LANGUAGE sql VOLATILE STRICT
RETURN snowflake_id.next_id(snowflake_id.layout_named(layout));

CREATE OR REPLACE FUNCTION snowflake_id() RETURNS bigint LANGUAGE sql VOLATILE STRICT
RETURN snowflake_id.next_id(snowflake_id.layout_named('twitter'));

CREATE OR REPLACE FUNCTION snowflake_id(layout snowflake_layout) RETURNS bigint LANGUAGE sql VOLATILE STRICT
RETURN snowflake_id.next_id(snowflake_id.layout_named(layout));

CREATE OR REPLACE FUNCTION snowflake_node_id() RETURNS integer LANGUAGE sql VOLATILE STRICT
RETURN snowflake_id.read('snowflake_id.twitter_state') % 1024;

-- For the owner. A rollback undoes neither.

CREATE OR REPLACE FUNCTION snowflake_set_node_id(node_id integer)
RETURNS void LANGUAGE plpgsql VOLATILE
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM snowflake_id.require_field(snowflake_id.layout_named('twitter'), 'node number', node_id, 10);
    PERFORM snowflake_id.raise_offset(snowflake_id.layout_named(name), 0, node_id)
    FROM unnest('{twitter,js53}'::text[]) AS name;
END
$$;

CREATE OR REPLACE FUNCTION snowflake_id.issue_after(ts timestamptz, given snowflake_id.layout)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF snowflake_id.ticks_at(given, ts) + 1 >= given.ticks THEN
        RAISE sequence_generator_limit_exceeded USING
            MESSAGE = format('layout "%s" has no tick above %s', given.name, ts),
            HINT = 'Check the ID, and name the layout that made it.';
    END IF;
    PERFORM snowflake_id.raise_offset(l, floor(snowflake_id.ticks_at(l, ts))::bigint + 1, NULL)
    FROM unnest('{twitter,js53}'::text[]) AS named, snowflake_id.layout_named(named) AS l;
    IF ts > clock_timestamp() + interval '4 seconds' THEN
        RAISE WARNING 'IDs of both layouts now have times after %', ts;
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION snowflake_advance(id bigint, layout snowflake_layout DEFAULT 'twitter')
RETURNS void LANGUAGE sql VOLATILE STRICT
RETURN snowflake_id.issue_after(snowflake_timestamp(id, layout), snowflake_id.layout_named(layout));

-- Privileges
--
-- Any role may generate and read, but only the owner may set a counter or change a state, whatever
-- ALTER DEFAULT PRIVILEGES has given or withheld.

FOR revocation IN
    SELECT pg_catalog.format('REVOKE ALL ON %s FROM %s', oid::regclass,
                             CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
    FROM pg_catalog.pg_class, pg_catalog.aclexplode(relacl)
    WHERE relnamespace = 'snowflake_id'::regnamespace AND relname ~ '^(twitter|js53)_(counter|state)$'
      AND grantee <> relowner
LOOP
    EXECUTE revocation;
END LOOP;

GRANT USAGE ON SCHEMA snowflake_id TO PUBLIC;
GRANT SELECT, USAGE ON snowflake_id.twitter_counter, snowflake_id.js53_counter TO PUBLIC;
GRANT SELECT ON snowflake_id.twitter_state, snowflake_id.js53_state TO PUBLIC;
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA snowflake_id TO PUBLIC;
GRANT EXECUTE ON FUNCTION
    snowflake_nextval(), snowflake_nextval(snowflake_layout), snowflake_id(), snowflake_id(snowflake_layout),
    snowflake_node_id(), snowflake_decode(bigint, snowflake_layout), snowflake_timestamp(bigint, snowflake_layout),
    snowflake_make(timestamptz, integer, integer, snowflake_layout),
    snowflake_min_id(timestamptz, snowflake_layout), snowflake_max_id(timestamptz, snowflake_layout),
    snowflake_during(bigint, timestamptz, timestamptz, snowflake_layout)
TO PUBLIC;

END
$edition$;
