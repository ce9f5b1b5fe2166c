-- snowflake_id 0.4.0, the plain-SQL edition, for PostgreSQL 14 to 19. MIT licence.
-- Features: key. Built by `scripts/assemble-sql plain key`, so edit the sources.
--
-- Run it as the database's owner. The public functions go into the current schema, and the rest into
-- the schema snowflake_id. It is one statement, so it takes effect whole or not at all.
DO $edition$
DECLARE
    settings CONSTANT text[] := '{search_path, standard_conforming_strings, client_min_messages}';
    callers_values CONSTANT text[] :=
        ARRAY(SELECT pg_catalog.current_setting(pg_catalog.unnest(settings)));
    home CONSTANT name := coalesce(
        (SELECT nspname
         FROM pg_catalog.pg_proc JOIN pg_catalog.pg_namespace ON pg_namespace.oid = pronamespace
         WHERE proname = 'snowflake_set_node_id' AND pg_catalog.to_regnamespace('snowflake_id') <> 0
         ORDER BY pg_proc.oid LIMIT 1),
        pg_catalog.current_schema());
    sources text;
    detail text;
    hint text;
BEGIN
sources := $sources$
-- From portable/begin.sql.

-- With pg_tle, this file is itself the script of an extension named snowflake_id. The call below
-- always fails, and its error tells whether such a script is running.
DO $$
BEGIN
    PERFORM pg_extension_config_dump(0::regclass, '') FROM pg_extension WHERE extname = 'snowflake_id';
EXCEPTION
    WHEN undefined_table THEN
    WHEN feature_not_supported THEN
        RAISE duplicate_object USING
            MESSAGE = 'this database has the snowflake_id extension',
            HINT = 'A database has one edition. To change it, restore a dump into a new database.';
END
$$;

-- The features of two releases don't work together, so only the whole file replaces another release.
DO $$
DECLARE
    installed text := '0.4.0';
BEGIN
    IF to_regnamespace('snowflake_id') IS NULL THEN
        CREATE SCHEMA snowflake_id;
    ELSIF to_regprocedure('snowflake_id.release()') IS NOT NULL THEN
        installed := snowflake_id.release();
    ELSIF to_regprocedure('snowflake_set_node_id(integer)') IS NOT NULL THEN
        installed := CASE WHEN to_regproc('snowflake_id.known_layout') IS NULL THEN '0.2.0' ELSE '0.3.0' END;
    END IF;
    IF installed <> '0.4.0' AND 'key' <> 'all'
       OR string_to_array(installed, '.')::integer[] > string_to_array('0.4.0', '.')::integer[] THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'this file of snowflake_id 0.4.0 cannot replace release ' || installed,
            HINT = 'Run the whole file, snowflake_id.sql, of the newer of the two releases.';
    END IF;
    PERFORM set_config('snowflake_update.old_release', coalesce(nullif(installed, '0.4.0'), ''), true);
END
$$;

-- The release that is installed.
CREATE OR REPLACE FUNCTION snowflake_id.release() RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
RETURN '0.4.0';

-- From portable/key/layout.sql.

-- The two layouts of this edition. An ID is tick | node | sequence. A tick is a millisecond since
-- the epoch, itself in Unix ms.

DO $$
BEGIN
    IF pg_catalog.to_regtype('snowflake_layout') IS NULL THEN
        CREATE DOMAIN snowflake_layout AS text;
    END IF;
    IF pg_catalog.to_regtype('snowflake_id.layout') IS NULL THEN
        CREATE TYPE snowflake_id.layout AS (
            name text, epoch bigint, ticks bigint, node_bits integer, sequence_bits integer);
    END IF;
END
$$;

-- 'default' stands for a layout that the caller left out; see assumed.sql.
CREATE OR REPLACE FUNCTION snowflake_id.known_layout(name text)
RETURNS snowflake_id.layout LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE
    WHEN name COLLATE "C" = 'default'
      OR lower(translate(name, E' \t\r\n-_"''', '') COLLATE "C") IN ('twitter', 'hutool', 'mybatisplus')
    THEN ROW('twitter', 1288834974657, 1::bigint << 41, 10, 12)::snowflake_id.layout
    WHEN lower(translate(name, E' \t\r\n-_"''', '') COLLATE "C") = 'js53'
    THEN ROW('js53', 1767225600000, 1::bigint << 40, 5, 8)::snowflake_id.layout
END;
COMMENT ON FUNCTION snowflake_id.known_layout IS 'the layout with this name, or null if this edition lacks it';

CREATE OR REPLACE FUNCTION snowflake_id.refuse_layout(name text)
RETURNS snowflake_id.layout LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RAISE invalid_parameter_value USING
        MESSAGE = format('invalid snowflake layout: the plain-SQL edition has no layout "%s"', left(name, 80)),
        HINT = 'Use ''twitter'' or ''js53''. Other layouts need the snowflake_id extension.';
END
$$;
COMMENT ON FUNCTION snowflake_id.refuse_layout IS 'raises the error for a layout that this edition lacks';

CREATE OR REPLACE FUNCTION snowflake_id.layout_named(name text)
RETURNS snowflake_id.layout LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
AS $$
BEGIN
    RETURN coalesce(snowflake_id.known_layout(name), snowflake_id.refuse_layout(name));
END
$$;
COMMENT ON FUNCTION snowflake_id.layout_named IS 'the layout with this name';

CREATE OR REPLACE FUNCTION snowflake_id.ticks_at(l snowflake_id.layout, ts timestamptz)
RETURNS numeric LANGUAGE sql STABLE PARALLEL SAFE
RETURN extract(epoch FROM ts) * 1000 - l.epoch;
COMMENT ON FUNCTION snowflake_id.ticks_at IS 'the ticks from the epoch to a time, with their fraction; may be infinite';

CREATE OR REPLACE FUNCTION snowflake_id.time_of(l snowflake_id.layout, tick bigint)
RETURNS timestamptz LANGUAGE sql STABLE PARALLEL SAFE
RETURN timestamptz 'epoch' + (l.epoch + tick) * interval '1 millisecond';
COMMENT ON FUNCTION snowflake_id.time_of IS 'when a tick starts';

-- The numbers of a former sequence fall in a layout's first hour, so that hour has no time.
CREATE OR REPLACE FUNCTION snowflake_id.first_timed_tick()
RETURNS bigint LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 3600000;
COMMENT ON FUNCTION snowflake_id.first_timed_tick IS 'the first tick whose IDs have a time';

CREATE OR REPLACE FUNCTION snowflake_id.require_field(l snowflake_id.layout, field text, value bigint, bits integer)
RETURNS void LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF value IS NULL OR value < 0 OR value >= 1 << bits THEN
        RAISE numeric_value_out_of_range USING
            MESSAGE = format('%s %s does not fit layout "%s"', field, coalesce(value::text, 'NULL'), l.name),
            HINT = format('Use a %s from 0 to %s.', field, (1 << bits) - 1);
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.require_field IS 'refuses a node number or a sequence that is too wide';

-- From portable/key/counter.sql.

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

CREATE OR REPLACE FUNCTION snowflake_id.counter_of(l snowflake_id.layout)
RETURNS regclass LANGUAGE sql IMMUTABLE
RETURN CASE l.name WHEN 'js53' THEN 'snowflake_id.js53_counter'::regclass
                   ELSE 'snowflake_id.twitter_counter'::regclass END;
COMMENT ON FUNCTION snowflake_id.counter_of IS 'the sequence that counts a layout''s IDs';

CREATE OR REPLACE FUNCTION snowflake_id.state_of(l snowflake_id.layout)
RETURNS regclass LANGUAGE sql IMMUTABLE
RETURN CASE l.name WHEN 'js53' THEN 'snowflake_id.js53_state'::regclass
                   ELSE 'snowflake_id.twitter_state'::regclass END;
COMMENT ON FUNCTION snowflake_id.state_of IS 'the sequence with a layout''s offset and node number';

-- PostgreSQL gives no value for a sequence that has never been used. Version 18 also gives none to a
-- role that may not read it, and to take that for 0 would lose the node number.
CREATE OR REPLACE FUNCTION snowflake_id.read_unused(sequence regclass)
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

CREATE OR REPLACE FUNCTION snowflake_id.read(sequence regclass)
RETURNS bigint LANGUAGE sql VOLATILE
RETURN coalesce(pg_sequence_last_value(sequence), snowflake_id.read_unused(sequence));
COMMENT ON FUNCTION snowflake_id.read IS 'the value of a counter or a state';

-- A state is written only by calling the next two in order. The lock keeps two
-- callers from lowering each other's offset. Each then rolls its block back, which frees the lock at
-- once, as a cancel would, and leaves setval() done.
CREATE OR REPLACE FUNCTION snowflake_id.lock_state(l snowflake_id.layout)
RETURNS bigint LANGUAGE sql VOLATILE
RETURN CASE WHEN pg_advisory_xact_lock('pg_class'::regclass::integer, snowflake_id.state_of(l)::integer) IS NOT NULL
            THEN snowflake_id.read(snowflake_id.state_of(l)) END;
COMMENT ON FUNCTION snowflake_id.lock_state IS 'locks a layout''s state, and then reads it';

CREATE OR REPLACE FUNCTION snowflake_id.store_state(l snowflake_id.layout, state bigint, tick bigint)
RETURNS bigint LANGUAGE sql VOLATILE
RETURN setval(snowflake_id.state_of(l), greatest(
    state, state % 1024 + 1024 * ((tick << l.sequence_bits) - 1 - snowflake_id.read(snowflake_id.counter_of(l)))));
COMMENT ON FUNCTION snowflake_id.store_state IS
    'stores a state, with its offset raised if need be, so that every later position falls in a tick or after it';

CREATE OR REPLACE FUNCTION snowflake_id.raise_offset(l snowflake_id.layout, tick bigint, new_node integer)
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

CREATE OR REPLACE FUNCTION snowflake_id.refuse_to_generate(l snowflake_id.layout, state bigint)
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

CREATE OR REPLACE FUNCTION snowflake_id.reach_time(l snowflake_id.layout, state bigint, unix_ms bigint)
RETURNS bigint LANGUAGE sql VOLATILE
RETURN CASE WHEN unix_ms < l.epoch + l.ticks THEN snowflake_id.store_state(l, state, unix_ms - l.epoch)
            ELSE snowflake_id.refuse_to_generate(l, 0) END;
COMMENT ON FUNCTION snowflake_id.reach_time IS 'stores a state whose position is not before a time';

-- Any role may call this, so it takes nothing from its caller but a layout's name.
CREATE OR REPLACE FUNCTION snowflake_id.catch_up(layout text)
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

CREATE OR REPLACE FUNCTION snowflake_id.next_position(l snowflake_id.layout, state bigint)
RETURNS bigint LANGUAGE sql VOLATILE
RETURN nextval(snowflake_id.counter_of(l)) + state / 1024;
COMMENT ON FUNCTION snowflake_id.next_position IS 'takes a position';

CREATE OR REPLACE FUNCTION snowflake_id.coming_position(l snowflake_id.layout, state bigint)
RETURNS bigint LANGUAGE sql VOLATILE
RETURN snowflake_id.read(snowflake_id.counter_of(l)) + 1 + state / 1024;
COMMENT ON FUNCTION snowflake_id.coming_position IS 'the least position that can still be taken';

CREATE OR REPLACE FUNCTION snowflake_id.behind_clock(l snowflake_id.layout, pos bigint)
RETURNS boolean LANGUAGE sql VOLATILE
RETURN snowflake_id.time_of(l, (pos >> l.sequence_bits) + 1) <= clock_timestamp();
COMMENT ON FUNCTION snowflake_id.behind_clock IS 'whether a position''s tick is over';

CREATE OR REPLACE FUNCTION snowflake_id.compose(l snowflake_id.layout, pos bigint, node bigint)
RETURNS bigint LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ((((pos >> l.sequence_bits) << l.node_bits) | node) << l.sequence_bits) | (pos % (1 << l.sequence_bits));
COMMENT ON FUNCTION snowflake_id.compose IS 'a position with a node number put into it';

-- The very last position is kept back, so that 2^63 - 1 is above every ID.
CREATE OR REPLACE FUNCTION snowflake_id.id_at(l snowflake_id.layout, pos bigint, state bigint)
RETURNS bigint LANGUAGE sql VOLATILE
RETURN CASE WHEN pos >> l.sequence_bits >= snowflake_id.first_timed_tick()
             AND state % 1024 < 1 << l.node_bits AND pos + 1 < l.ticks << l.sequence_bits
    THEN snowflake_id.compose(l, pos, state % 1024)
    ELSE snowflake_id.refuse_to_generate(l, state) END;
COMMENT ON FUNCTION snowflake_id.id_at IS 'the ID at a position';

-- From portable/key/watermark.sql.

-- The watermark: an ID at or below which no further row can appear.
--
-- Before a transaction takes its first position in a layout, it announces a tick that none of its
-- IDs is below. It does so with a shared advisory lock, whose key holds the tick. Nobody waits for
-- that lock. It lasts through PREPARE TRANSACTION, and ends only once new snapshots see the commit.
--
-- A reader looks at the counter, then at the locks, and then takes a snapshot. A writer whose lock
-- it did not see has either ended before that snapshot, or takes its positions after the first look.

-- A lock's first key is this number plus the tick's highest 10 bits, and its second has the other 31.
CREATE OR REPLACE FUNCTION snowflake_id.first_lock_key(l snowflake_id.layout)
RETURNS integer LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE l.name WHEN 'js53' THEN 1397115904 ELSE 1397114880 END;
COMMENT ON FUNCTION snowflake_id.first_lock_key IS 'the first of the 1,024 advisory lock spaces that a layout uses';

-- The setting keeps a transaction to one lock. It is local, so whatever frees the lock also resets it,
-- a rollback to a savepoint included. The extension's library reserves the prefix snowflake_id.
CREATE OR REPLACE FUNCTION snowflake_id.has_announced(l snowflake_id.layout)
RETURNS boolean LANGUAGE sql VOLATILE
RETURN (current_setting('snowflake_announced.' || l.name, true) = 'on') IS TRUE;
COMMENT ON FUNCTION snowflake_id.has_announced IS 'whether this transaction holds a layout''s watermark back';

CREATE OR REPLACE FUNCTION snowflake_id.announce(l snowflake_id.layout, pos bigint)
RETURNS boolean LANGUAGE sql VOLATILE
RETURN CASE WHEN pg_advisory_xact_lock_shared(
                     snowflake_id.first_lock_key(l) + (pos >> (l.sequence_bits + 31))::integer,
                     ((pos >> l.sequence_bits) & 2147483647)::integer) IS NOT NULL
            THEN set_config('snowflake_announced.' || l.name, 'on', true) = 'on' END;
COMMENT ON FUNCTION snowflake_id.announce IS 'holds the watermark below the tick of a position until the transaction ends';

CREATE OR REPLACE FUNCTION snowflake_id.announcements(l snowflake_id.layout)
RETURNS TABLE (pid integer, tick bigint) LANGUAGE sql VOLATILE ROWS 10
BEGIN ATOMIC
    SELECT pid, ((classid::bigint - snowflake_id.first_lock_key(l)) << 31) + objid::bigint
    FROM pg_locks
    WHERE locktype = 'advisory' AND mode = 'ShareLock' AND objsubid = 2
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
      AND classid::bigint - snowflake_id.first_lock_key(l) BETWEEN 0 AND 1023;
END;
COMMENT ON FUNCTION snowflake_id.announcements IS 'the open and prepared transactions that have drawn in a layout';

CREATE OR REPLACE FUNCTION snowflake_id.watermark(l snowflake_id.layout)
RETURNS bigint LANGUAGE plpgsql VOLATILE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    low_bits CONSTANT integer := l.node_bits + l.sequence_bits;
    -- The order of these three is what makes the result safe.
    state CONSTANT bigint := snowflake_id.read(snowflake_id.state_of(l));
    taken CONSTANT bigint := least(snowflake_id.coming_position(l, state), l.ticks << l.sequence_bits) - 1;
    held CONSTANT bigint := (SELECT min(tick) FROM snowflake_id.announcements(l) WHERE tick < l.ticks);
BEGIN
    -- No ID is drawn in the first hour, so the rows from before an adoption never have to wait.
    RETURN greatest(
        least(snowflake_id.compose(l, taken, least(state % 1024, (1 << l.node_bits) - 1)), (held << low_bits) - 1),
        (snowflake_id.first_timed_tick() << low_bits) - 1);
END
$$;
COMMENT ON FUNCTION snowflake_id.watermark IS
    'an ID at or below which no row can appear that a snapshot taken after this call does not see';

-- From portable/key/generate.sql.

-- Generating, from the state in counter.sql.

-- PL/pgSQL prepares each expression anew in every transaction, which is most of what a one-row insert
-- pays for its ID. So each layout gets its own copy of this function, in which the layout is a
-- constant that the planner folds away. Setting search_path would add half to the cost of an ID, so
-- the body qualifies every name.
DO $copies$
DECLARE
    template CONSTANT text := $template$
CREATE OR REPLACE FUNCTION snowflake_id.next_@name@_id()
RETURNS bigint LANGUAGE plpgsql VOLATILE
AS $$
DECLARE
    state bigint;
    pos bigint;
    caught_up boolean;
    announced boolean := snowflake_id.has_announced(@layout@);
BEGIN
    LOOP
        -- The state is read on both sides of nextval(). If it is unchanged, it is the one that held
        -- at that moment, so positions ascend in the order of nextval() without any lock.
        state := snowflake_id.read(snowflake_id.state_of(@layout@));
        IF announced THEN
            pos := snowflake_id.next_position(@layout@, state);
            CONTINUE WHEN state OPERATOR(pg_catalog.<>) snowflake_id.read(snowflake_id.state_of(@layout@));
        ELSE
            -- A transaction only looks until it has announced a tick; see watermark.sql.
            pos := snowflake_id.coming_position(@layout@, state);
        END IF;
        IF caught_up IS NULL AND snowflake_id.behind_clock(@layout@, pos) THEN
            caught_up := snowflake_id.catch_up('@name@');
        ELSIF announced THEN
            RETURN snowflake_id.id_at(@layout@, pos, state);
        ELSE
            announced := snowflake_id.announce(@layout@, pos);
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_id.next_@name@_id IS 'draws an ID of layout @name@';
$template$;
    name text;
BEGIN
    FOREACH name IN ARRAY '{twitter,js53}'::text[] LOOP
        EXECUTE replace(replace(template, '@layout@', 'snowflake_id.layout_named(''@name@'')'), '@name@', name);
    END LOOP;
END
$copies$;

CREATE OR REPLACE FUNCTION snowflake_id.next_id(l snowflake_id.layout)
RETURNS bigint LANGUAGE plpgsql VOLATILE STRICT
AS $$
BEGIN
    RETURN CASE WHEN l.name OPERATOR(pg_catalog.=) 'js53' THEN snowflake_id.next_js53_id()
                ELSE snowflake_id.next_twitter_id() END;
END
$$;
COMMENT ON FUNCTION snowflake_id.next_id IS 'draws an ID';

CREATE OR REPLACE FUNCTION snowflake_nextval() RETURNS bigint LANGUAGE sql VOLATILE STRICT
RETURN snowflake_id.next_twitter_id();
COMMENT ON FUNCTION snowflake_nextval() IS 'a new ID';

CREATE OR REPLACE FUNCTION snowflake_nextval(layout snowflake_layout) RETURNS bigint LANGUAGE sql VOLATILE STRICT
RETURN snowflake_id.next_id(snowflake_id.layout_named(layout));
COMMENT ON FUNCTION snowflake_nextval(snowflake_layout) IS 'a new ID in a layout';

CREATE OR REPLACE FUNCTION snowflake_id() RETURNS bigint LANGUAGE sql VOLATILE STRICT
RETURN snowflake_id.next_twitter_id();
COMMENT ON FUNCTION snowflake_id() IS 'another name for snowflake_nextval';

CREATE OR REPLACE FUNCTION snowflake_id(layout snowflake_layout) RETURNS bigint LANGUAGE sql VOLATILE STRICT
RETURN snowflake_id.next_id(snowflake_id.layout_named(layout));
COMMENT ON FUNCTION snowflake_id(snowflake_layout) IS 'another name for snowflake_nextval';

CREATE OR REPLACE FUNCTION snowflake_node_id() RETURNS integer LANGUAGE sql VOLATILE STRICT
RETURN snowflake_id.read('snowflake_id.twitter_state') % 1024;
COMMENT ON FUNCTION snowflake_node_id() IS 'this database''s node number';

CREATE OR REPLACE FUNCTION snowflake_id.next_time(layout snowflake_layout)
RETURNS timestamptz LANGUAGE sql VOLATILE STRICT
BEGIN ATOMIC
    SELECT greatest(date_trunc('milliseconds', clock_timestamp()),
                    CASE WHEN state >= 1024
                         THEN snowflake_id.time_of(l, snowflake_id.coming_position(l, state) >> l.sequence_bits) END)
    FROM snowflake_id.layout_named(layout) AS l, snowflake_id.read(snowflake_id.state_of(l)) AS state;
END;
COMMENT ON FUNCTION snowflake_id.next_time IS 'the earliest time that the next ID can have';

-- From portable/key/presets.sql.

-- What the shared files ask about layouts.

CREATE OR REPLACE FUNCTION snowflake_id.layout_facts(
    layout snowflake_layout,
    OUT spec text, OUT bits integer, OUT ids_per_second bigint, OUT nodes bigint, OUT expires_at timestamptz)
RETURNS record LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    l CONSTANT snowflake_id.layout := snowflake_id.layout_named(layout);
BEGIN
    spec := CASE l.name WHEN 'js53' THEN 'time=40 worker=5 sequence=8 unit=1ms epoch=2026-01-01T00:00:00Z'
                        ELSE 'time=41 datacenter=5 worker=5 sequence=12 unit=1ms epoch=2010-11-04T01:42:54.657Z' END;
    bits := bit_count((l.ticks - 1)::bit(64)) + l.node_bits + l.sequence_bits;
    ids_per_second := 1000 << l.sequence_bits;
    nodes := 1 << l.node_bits;
    expires_at := snowflake_id.time_of(l, l.ticks);
END
$$;
COMMENT ON FUNCTION snowflake_id.layout_facts IS 'the size and limits of a layout';

CREATE OR REPLACE VIEW snowflake_layouts AS
SELECT name, spec, ids_per_second, nodes, expires_at
FROM unnest('{twitter,js53}'::text[]) AS name, snowflake_id.layout_facts(name);
COMMENT ON VIEW snowflake_layouts IS 'the named layouts and their limits';

-- From portable/key/defaults.sql.

-- Which column defaults draw IDs, and in which layout. The extension reads a default's tree in C.
-- Here it is read as PostgreSQL prints it.

CREATE OR REPLACE FUNCTION snowflake_id.drawing_defaults(generators regprocedure[])
RETURNS TABLE (tbl regclass, col name, tree pg_node_tree) LANGUAGE sql STABLE PARALLEL SAFE ROWS 100
BEGIN ATOMIC
    SELECT attrelid, attname, adbin
    FROM pg_depend
    JOIN pg_attrdef ON (classid, objid) = ('pg_attrdef'::regclass, oid)
    JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
    WHERE refclassid = 'pg_proc'::regclass AND refobjid = ANY (generators::oid[]) AND attgenerated = ''
    UNION ALL
    -- A column without a default of its own has its domain's.
    SELECT attrelid, attname, typdefaultbin
    FROM pg_depend
    JOIN pg_type ON (classid, objid) = ('pg_type'::regclass, oid)
    JOIN pg_attribute ON atttypid = objid AND NOT atthasdef
    WHERE refclassid = 'pg_proc'::regclass AND refobjid = ANY (generators::oid[]);
END;
COMMENT ON FUNCTION snowflake_id.drawing_defaults IS 'the column defaults that call any of some functions';

-- "layout" is null unless the argument is a constant. It may be one that only the extension has.
CREATE OR REPLACE FUNCTION snowflake_id.generator_calls(expression pg_node_tree)
RETURNS TABLE (
    layout snowflake_layout, own_node boolean, node integer, bare boolean,
    cast_types oid[], cast_typmods integer[], layout_error text
)
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
SET quote_all_identifiers = off
SET standard_conforming_strings = on
AS $$
DECLARE
    -- It matches the whole call, its argument, and the constant in that.
    pattern CONSTANT text :=
        '((?:"[^"]*"|\w+)\.snowflake_(?:nextval|id)\((\)|(?:layout => )?\(*''([^'']*)''::[^,()]*(?:\)::[^,()]*)*\))?)';
    printed CONSTANT text := pg_get_expr(expression, 0);
    call text[];
BEGIN
    own_node := true;
    FOR call IN SELECT regexp_matches(printed, pattern, 'g') LOOP
        layout := CASE WHEN call[2] = ')' THEN 'twitter' ELSE coalesce((snowflake_id.known_layout(call[3])).name, call[3]) END;
        layout_error := CASE WHEN layout NOT IN ('twitter', 'js53')
                             THEN format('the plain-SQL edition has no layout "%s"', layout) END;
        -- Without the call, nothing but casts and parentheses is left.
        bare := replace(printed, call[1], '') ~ '^\(*(\)|::[\w." ]+(\([\d,]+\))?)*$';
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_id.generator_calls IS 'the calls of generators in an expression';

CREATE OR REPLACE FUNCTION snowflake_id.some_default_names_a_layout()
RETURNS boolean LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM pg_proc JOIN pg_depend ON (refclassid, refobjid) = ('pg_proc'::regclass, oid)
        WHERE proname IN ('snowflake_nextval', 'snowflake_id') AND pronargs = 1
          AND classid IN ('pg_attrdef'::regclass, 'pg_type'::regclass));
END
$$;
COMMENT ON FUNCTION snowflake_id.some_default_names_a_layout IS 'whether any column can hold another layout than the default';

-- This runs for each partition of a table. So OFFSET 0 and the settings keep it to look-ups by key.
CREATE OR REPLACE FUNCTION snowflake_id.column_layouts(tbl regclass, col name)
RETURNS text[] LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off
SET jit = off
AS $$
BEGIN
    RETURN ARRAY(
        WITH RECURSIVE source (relation, name) AS (
            SELECT tbl::oid, col COLLATE "C"
            UNION
            SELECT giver.* FROM source, LATERAL (
                SELECT inhparent, name FROM pg_inherits WHERE inhrelid = relation
                UNION ALL
                SELECT confrelid, key.attname
                FROM pg_constraint
                JOIN pg_attribute AS own ON (own.attrelid, own.attname) = (relation, name)
                JOIN pg_attribute AS key ON (key.attrelid, key.attnum) = (confrelid, confkey[array_position(conkey, own.attnum)])
                WHERE conrelid = relation AND contype = 'f' AND conparentid = 0
            ) AS giver
        )
        SELECT DISTINCT layout::text
        FROM source,
        LATERAL (SELECT * FROM pg_attribute WHERE (attrelid, attname, attgenerated) = (relation, name, '') OFFSET 0) AS found,
        snowflake_id.generator_calls(coalesce(
            (SELECT adbin FROM pg_attrdef WHERE (adrelid, adnum) = (attrelid, attnum)),
            (SELECT typdefaultbin FROM pg_type WHERE oid = atttypid)))
        WHERE bare AND layout IS NOT NULL);
END
$$;
COMMENT ON FUNCTION snowflake_id.column_layouts IS
    'the layouts in the defaults of a column, its parents and the keys that it references';

CREATE OR REPLACE FUNCTION snowflake_id.column_layout(tbl regclass, col name)
RETURNS snowflake_layout LANGUAGE sql STABLE STRICT PARALLEL SAFE
RETURN (SELECT layouts[1] FROM snowflake_id.column_layouts(tbl, col) AS layouts WHERE cardinality(layouts) = 1);
COMMENT ON FUNCTION snowflake_id.column_layout IS 'the layout that a column holds, or null if that is unknown or in conflict';

CREATE OR REPLACE FUNCTION snowflake_id.generator_uses(among regclass[] DEFAULT NULL)
RETURNS TABLE (
    tbl regclass, col name, tree pg_node_tree, layout snowflake_layout,
    own_node boolean, node integer, bare boolean, cast_types oid[], cast_typmods integer[], layout_error text
)
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH wanted AS MATERIALIZED (
        -- Thousands of partitions share one expression, which is then read once.
        SELECT tree, array_agg(tbl) AS tbls, array_agg(col) AS cols
        FROM snowflake_id.drawing_defaults(ARRAY(
            SELECT oid FROM pg_proc
            WHERE proname IN ('snowflake_nextval', 'snowflake_id') AND pronamespace = '@home@'::regnamespace))
        JOIN pg_class ON oid = tbl
        WHERE relkind IN ('r', 'p', 'f') AND NOT pg_is_other_temp_schema(relnamespace)
          AND (among IS NULL OR tbl = ANY (among))
        GROUP BY tree
    )
    -- The other functions must not meet a layout that this edition lacks.
    SELECT unnest(tbls), unnest(cols), tree, CASE WHEN layout_error IS NULL THEN layout END,
           own_node, node, bare, cast_types, cast_typmods, layout_error
    FROM wanted, snowflake_id.generator_calls(tree)
$$;
COMMENT ON FUNCTION snowflake_id.generator_uses IS
    'the calls of generators in column defaults, with nulls unless the layout is a constant';

CREATE OR REPLACE FUNCTION snowflake_id.is_subscribed(tbl regclass)
RETURNS boolean LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_subscription_rel) THEN
        RETURN false;
    END IF;
    RETURN EXISTS (SELECT FROM pg_subscription_rel
                   WHERE srrelid IN (SELECT snowflake_id.table_tree(tbl) UNION ALL SELECT pg_partition_ancestors(tbl)));
END
$$;
COMMENT ON FUNCTION snowflake_id.is_subscribed IS 'whether a subscription writes rows that a query on a table shows';

-- From portable/key/assumed.sql.

-- Refuses a call that leaves the layout out where the IDs have another one than the default.
--
-- The default of each such argument is a call of one of the last three functions here. They are
-- IMMUTABLE, so the planner runs them once, while it plans the caller's statement, and never for a
-- layout that is written out. They return the same value whenever they return.
--
-- SQL can't see which column a call is applied to. So a statement is refused if its text, with that
-- of the views and functions that it uses, names both a column of another layout and its table.

-- It errs on the side of too many: every word, as it stands and folded, and all text between double quotes.
CREATE OR REPLACE FUNCTION snowflake_id.names_in(code text)
RETURNS name[] LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    words CONSTANT text[] := regexp_split_to_array(code COLLATE "C", '[[:space:]!-#%-/:-@[-^`{-~]+');
BEGIN
    RETURN ARRAY(SELECT unnest(words || string_to_array(code, '"'))::name
                 UNION SELECT lower(unnest(words) COLLATE "C")::name
                 UNION SELECT replace(regexp_split_to_table(code COLLATE "C", '(?<!")"(?!")'), '""', '"')::name
                       WHERE strpos(code, '""') > 0);
END
$$;
COMMENT ON FUNCTION snowflake_id.names_in IS 'the names that some SQL may use';

CREATE OR REPLACE FUNCTION snowflake_id.code_behind(names name[])
RETURNS text LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
BEGIN
    -- The lowest OID of an object that did not come with PostgreSQL is 16384.
    RETURN (SELECT string_agg(code, E'\n') FROM (
        SELECT pg_get_viewdef(oid) FROM pg_class WHERE relname = ANY (names) AND relkind = 'v' AND oid >= 16384
        UNION ALL
        SELECT coalesce(pg_get_function_sqlbody(oid), prosrc) FROM pg_proc
        WHERE proname = ANY (names) AND oid >= 16384 AND NOT starts_with(proname, 'snowflake_')
          AND prolang = (SELECT oid FROM pg_language WHERE lanname = 'sql')
        UNION ALL
        SELECT statement FROM pg_prepared_statements WHERE 'execute' = ANY (names) AND name::name = ANY (names)
    ) AS behind (code));
END
$$;
COMMENT ON FUNCTION snowflake_id.code_behind IS 'the text of the views, SQL functions and prepared statements with some names';

CREATE OR REPLACE FUNCTION snowflake_id.names_used_by(code text)
RETURNS name[] LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    names name[] := '{}';
    further name[] := snowflake_id.names_in(code);
BEGIN
    WHILE further <> '{}' LOOP
        names := names || further;
        further := snowflake_id.names_in(snowflake_id.code_behind(further));
        EXIT WHEN further IS NULL;
        further := ARRAY(SELECT unnest(further) EXCEPT SELECT unnest(names));
    END LOOP;
    RETURN names;
END
$$;
COMMENT ON FUNCTION snowflake_id.names_used_by IS 'the names in some SQL, and in the code behind those names';

CREATE OR REPLACE FUNCTION snowflake_id.running_statements()
RETURNS text[] LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
DECLARE
    statements text[] := ARRAY[current_query()];
    context text;
BEGIN
    -- A client may send several at once. They stay together if they have quotes that this can't follow.
    IF strpos(current_query(), ';') > 0 AND current_query() !~ '\\|/\*|\$\w*\$' THEN
        statements := ARRAY(SELECT (regexp_matches(current_query(), '(?:''[^'']*''|"[^"]*"|--[^\n]*|[^;''"])+', 'g'))[1]);
    END IF;
    -- The context has those that PL/pgSQL functions are running.
    GET DIAGNOSTICS context = PG_CONTEXT;
    RETURN statements || nullif(btrim(regexp_replace(context, '^PL/pgSQL function .*$', '', 'gn'), E'\n'), '');
END
$$;
COMMENT ON FUNCTION snowflake_id.running_statements IS 'the text of each statement that may be the one being planned';

CREATE OR REPLACE FUNCTION snowflake_id.require_named_layouts(names name[], harmless text[])
RETURNS void LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
SET jit = off
AS $$
DECLARE
    other record;
BEGIN
    SELECT format('%s.%I', attrelid::regclass, attname) AS name, layout INTO other
    FROM pg_class JOIN pg_attribute ON attrelid = oid,
         unnest(snowflake_id.column_layouts(attrelid, attname)) AS layout
    WHERE relname = ANY (names) AND attname = ANY (names) AND relkind IN ('r', 'p', 'f') AND oid >= 16384
      AND NOT pg_is_other_temp_schema(relnamespace) AND layout <> ALL (harmless);
    IF FOUND THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('column %s holds IDs in layout "%s", but a function was called without a layout',
                             other.name, other.layout),
            HINT = format('Pass %L as the last argument of each call that is meant for that column, '
                          'and ''twitter'' in the other calls.', other.layout);
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.require_named_layouts IS 'refuses if some names include a table and its column of any other layout';

CREATE OR REPLACE FUNCTION snowflake_id.require_layouts(harmless text[])
RETURNS boolean LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    callers CONSTANT name[] := '{snowflake_timestamp, snowflake_decode, snowflake_during, snowflake_make,
                                 snowflake_min_id, snowflake_max_id, snowflake_to_uuid}';
    statement text;
    names name[];
BEGIN
    -- A dump turns the setting off, and must restore whatever it holds.
    IF current_setting('check_function_bodies') = 'off' OR NOT snowflake_id.some_default_names_a_layout() THEN
        RETURN true;
    END IF;
    FOREACH statement IN ARRAY snowflake_id.running_statements() LOOP
        names := snowflake_id.names_used_by(statement);
        -- A call that is not in the text is a table's own, as in a constraint, and must not stop an insert.
        IF names && callers THEN
            PERFORM snowflake_id.require_named_layouts(names, harmless);
        END IF;
    END LOOP;
    RETURN true;
END
$$;
COMMENT ON FUNCTION snowflake_id.require_layouts IS 'true, unless the statement names a column of any other layout';

-- snowflake_decode() tells an ID of js53 by its value, which is exact, when it gets 'default'.
CREATE OR REPLACE FUNCTION snowflake_id.assumed_for_ids()
RETURNS snowflake_layout LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
AS $$
BEGIN
    RETURN CASE WHEN snowflake_id.require_layouts('{twitter,js53}') THEN 'default' END;
END
$$;
COMMENT ON FUNCTION snowflake_id.assumed_for_ids IS 'the layout of a call that reads an ID, and names none';

CREATE OR REPLACE FUNCTION snowflake_id.assumed_for_bounds()
RETURNS snowflake_layout LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
AS $$
BEGIN
    RETURN CASE WHEN snowflake_id.require_layouts('{twitter}') THEN 'twitter' END;
END
$$;
COMMENT ON FUNCTION snowflake_id.assumed_for_bounds IS 'the layout of a call that makes a bound, and names none';

CREATE OR REPLACE FUNCTION snowflake_id.assumed_for_ranges()
RETURNS snowflake_layout LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
AS $$
BEGIN
    RETURN CASE WHEN snowflake_id.require_layouts('{twitter}') THEN 'default' END;
END
$$;
COMMENT ON FUNCTION snowflake_id.assumed_for_ranges IS 'the layout of a call that both makes bounds and reads an ID, and names none';

-- From portable/key/read.sql.

-- Reading IDs, and the bounds to compare them with. assumed.sql has the defaults of their layouts.

CREATE OR REPLACE FUNCTION snowflake_decode(
    id bigint, layout snowflake_layout DEFAULT snowflake_id.assumed_for_ids(),
    OUT generated_at timestamptz, OUT node_id integer, OUT datacenter_id integer,
    OUT worker_id integer, OUT sequence integer)
RETURNS record LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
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
    IF id >> low_bits >= snowflake_id.first_timed_tick() THEN
        -- Every ID of js53 is this small, and none of the default layout since November 2010.
        IF layout = 'default' AND id < 1::bigint << 53 THEN
            RAISE invalid_parameter_value USING
                MESSAGE = format('ID %s is too small for the default layout and fits "js53", but no layout was given', id),
                HINT = 'Pass the layout that made it: ''js53'', or ''twitter'' if the ID is from November 2010.';
        END IF;
        generated_at := snowflake_id.time_of(l, id >> low_bits);
    END IF;
    node_id := (id >> l.sequence_bits) % (1 << l.node_bits);
    datacenter_id := node_id / 32;
    worker_id := node_id % 32;
    sequence := id % (1 << l.sequence_bits);
END
$$;
COMMENT ON FUNCTION snowflake_decode(bigint, snowflake_layout) IS 'the fields of an ID';

CREATE OR REPLACE FUNCTION snowflake_timestamp(id bigint, layout snowflake_layout DEFAULT snowflake_id.assumed_for_ids())
RETURNS timestamptz LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN (snowflake_decode(id, layout)).generated_at;
COMMENT ON FUNCTION snowflake_timestamp(bigint, snowflake_layout) IS 'the time of an ID, or null if it has none';

CREATE OR REPLACE FUNCTION snowflake_make(
    generated_at timestamptz, node_id integer, sequence integer,
    layout snowflake_layout DEFAULT snowflake_id.assumed_for_bounds())
RETURNS bigint LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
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
COMMENT ON FUNCTION snowflake_make(timestamptz, integer, integer, snowflake_layout) IS 'the ID with these fields';

CREATE OR REPLACE FUNCTION snowflake_min_id(ts timestamptz, layout snowflake_layout DEFAULT snowflake_id.assumed_for_bounds())
RETURNS bigint LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    l snowflake_id.layout := snowflake_id.layout_named(layout);
    tick numeric := greatest(ceil(snowflake_id.ticks_at(l, ts)), 0);
BEGIN
    RETURN CASE WHEN tick >= l.ticks THEN 9223372036854775807
                ELSE tick::bigint << (l.node_bits + l.sequence_bits) END;
END
$$;
COMMENT ON FUNCTION snowflake_min_id(timestamptz, snowflake_layout) IS 'the least ID whose time is at or after ts';

CREATE OR REPLACE FUNCTION snowflake_max_id(ts timestamptz, layout snowflake_layout DEFAULT snowflake_id.assumed_for_bounds())
RETURNS bigint LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    l snowflake_id.layout := snowflake_id.layout_named(layout);
    next_tick numeric := least(greatest(floor(snowflake_id.ticks_at(l, ts)) + 1, 0), l.ticks);
BEGIN
    RETURN next_tick * (1 << (l.node_bits + l.sequence_bits)) - 1;
END
$$;
COMMENT ON FUNCTION snowflake_max_id(timestamptz, snowflake_layout) IS 'the greatest ID whose time is at or before ts';

CREATE OR REPLACE FUNCTION snowflake_id.layout_epoch(layout snowflake_layout)
RETURNS timestamptz LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN snowflake_id.time_of(snowflake_id.layout_named(layout), 0);
COMMENT ON FUNCTION snowflake_id.layout_epoch IS 'when the first tick of a layout starts';

CREATE OR REPLACE FUNCTION snowflake_id.first_timed_id(layout snowflake_layout, since timestamptz DEFAULT '-infinity')
RETURNS bigint LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN snowflake_min_id(
    greatest(since, snowflake_id.time_of(snowflake_id.layout_named(layout), snowflake_id.first_timed_tick())), layout);
COMMENT ON FUNCTION snowflake_id.first_timed_id IS 'the least ID that is past its layout''s first hour, and not before a time';

-- STRICT would stop its inlining, and with that the use of indexes and the pruning of partitions.
CREATE OR REPLACE FUNCTION snowflake_during(
    id bigint, from_ts timestamptz, to_ts timestamptz,
    layout snowflake_layout DEFAULT snowflake_id.assumed_for_ranges())
RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN id >= snowflake_id.first_timed_id(layout, from_ts) AND id < snowflake_min_id(to_ts, layout)
       -- The last condition refuses an ID of js53.
       AND (layout <> 'default' OR id >= 1::bigint << 53 OR id < 0 OR snowflake_timestamp(id, layout) IS NOT NULL)
    OR id >= 0 AND id < snowflake_id.first_timed_id(layout) AND NULL;
COMMENT ON FUNCTION snowflake_during(bigint, timestamptz, timestamptz, snowflake_layout) IS
    'whether from_ts <= the time of an ID < to_ts';

-- From portable/key/operate.sql.

-- What only the owner may do, as no other role may change a state. A rollback undoes neither call.

CREATE OR REPLACE FUNCTION snowflake_set_node_id(node_id integer)
RETURNS void LANGUAGE plpgsql VOLATILE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM snowflake_id.require_field(snowflake_id.layout_named('twitter'), 'node number', node_id, 10);
    PERFORM snowflake_id.raise_offset(snowflake_id.layout_named(name), 0, node_id)
    FROM unnest('{twitter,js53}'::text[]) AS name;
END
$$;
COMMENT ON FUNCTION snowflake_set_node_id(integer) IS 'sets this database''s node number';

CREATE OR REPLACE FUNCTION snowflake_id.issue_after(ts timestamptz, given snowflake_id.layout)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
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
COMMENT ON FUNCTION snowflake_id.issue_after IS 'moves both layouts'' positions past a time';

-- A value without a time is below every ID that is issued, so it moves nothing.
CREATE OR REPLACE FUNCTION snowflake_advance(id bigint, layout snowflake_layout DEFAULT snowflake_id.assumed_for_ids())
RETURNS void LANGUAGE sql VOLATILE STRICT
RETURN snowflake_id.issue_after(coalesce(snowflake_timestamp(id, layout), timestamptz 'epoch'),
                                snowflake_id.layout_named(layout));
COMMENT ON FUNCTION snowflake_advance(bigint, snowflake_layout) IS 'from now on, issue only above this ID';

-- From portable/privileges.sql.

-- Any role may generate and read, but only the owner may set a counter or change a state, whatever
-- ALTER DEFAULT PRIVILEGES has given or withheld.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT pg_catalog.concat('REVOKE ALL ON ', oid::regclass, ' FROM ',
                                 CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
        FROM pg_class, aclexplode(relacl)
        WHERE relnamespace = 'snowflake_id'::regnamespace AND relname ~ '^(twitter|js53)_(counter|state)$'
          AND grantee <> relowner
        UNION ALL
        -- The functions that this run has written, and none of the user's own.
        SELECT pg_catalog.concat('GRANT EXECUTE ON ROUTINE ', oid::regprocedure, ' TO PUBLIC')
        FROM pg_proc
        WHERE xmin = (SELECT xmin FROM pg_proc WHERE oid = 'snowflake_id.release'::regproc)
          AND proname NOT IN ('snowflake_set_node_id', 'snowflake_advance', 'snowflake_health', 'snowflake_check')
    LOOP
        EXECUTE statement;
    END LOOP;
END
$$;

GRANT USAGE ON SCHEMA snowflake_id TO PUBLIC;
GRANT SELECT ON snowflake_layouts TO PUBLIC;
GRANT SELECT, USAGE ON snowflake_id.twitter_counter, snowflake_id.js53_counter TO PUBLIC;
GRANT SELECT ON snowflake_id.twitter_state, snowflake_id.js53_state TO PUBLIC;
$sources$;

PERFORM pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);
-- Windows line ends are the one change that is let through.
sources := substr(replace(sources, chr(13) || chr(10), chr(10)), 2);
IF encode(sha256(convert_to(sources, 'UTF8')), 'hex')
   <> '788242291d63aff8ecae8ef18bef613b627f0970b5f11a0b32861c33969275f5' THEN
    RAISE data_corrupted USING
        MESSAGE = 'cannot install snowflake_id, because the text of its file was altered',
        HINT = 'Send the file as it is. Some tools strip comments, indent lines or fill in placeholders.';
END IF;
-- The name is written into the functions' bodies, where these characters would end a string.
IF home IS NULL OR translate(home, '"$''' || chr(92), '') <> home THEN
    RAISE invalid_schema_name USING
        MESSAGE = 'cannot install snowflake_id in ' || coalesce('schema ' || quote_ident(home), 'no schema'),
        HINT = 'Start search_path with a schema whose name has no quote, dollar sign or backslash.';
END IF;
PERFORM set_config(name, value, true)
FROM unnest(settings, ARRAY[quote_ident(home) || ', pg_temp', 'on', 'warning']) AS each (name, value);
EXECUTE pg_catalog.replace(sources, '@home@', pg_catalog.quote_ident(home));
PERFORM pg_catalog.set_config(name, value, true) FROM unnest(settings, callers_values) AS each (name, value);
EXCEPTION WHEN OTHERS THEN
    -- The original error would quote the whole file as its context.
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    RAISE USING ERRCODE = SQLSTATE, MESSAGE = SQLERRM,
        DETAIL = coalesce(nullif(detail, ''), 'Nothing was changed.'),
        HINT = coalesce(nullif(hint, ''), 'Run the file as the owner of the database and of any earlier release.');
END
$edition$;
