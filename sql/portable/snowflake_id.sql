-- snowflake_id, the plain-SQL edition, for PostgreSQL 14 to 18 servers that can't load the
-- extension. See docs/guides/plain-sql.md. MIT licence.
--
--     psql --set ON_ERROR_STOP=1 --file snowflake_id.sql
--
-- Run it as the database's owner. The public functions go into the current schema, and the
-- internals into the schema snowflake_id. Running it again, or over an earlier release, keeps the
-- schema, the node number and the generator's position.
--
-- `scripts/assemble-sql plain` builds this file. Edit the sources that it names, and not the result.

-- The file is one statement, so it takes effect whole or not at all, however it is run.
DO $edition$
DECLARE
    settings CONSTANT text[] := '{search_path, standard_conforming_strings, client_min_messages}';
    callers_values CONSTANT text[] := ARRAY(SELECT pg_catalog.current_setting(pg_catalog.unnest(settings)));
    home CONSTANT name := coalesce(
        (SELECT nspname
         FROM pg_catalog.pg_proc JOIN pg_catalog.pg_namespace ON pg_namespace.oid = pronamespace
         WHERE proname = 'snowflake_set_node_id' AND pg_catalog.to_regnamespace('snowflake_id') IS NOT NULL
         ORDER BY pg_proc.oid LIMIT 1),
        pg_catalog.current_schema());
BEGIN
-- The name is written into the functions' bodies, where these characters would end a string.
IF home IS NULL OR home ~ '["$''\\]' THEN
    RAISE invalid_schema_name USING
        MESSAGE = 'cannot install snowflake_id in ' || coalesce('schema ' || pg_catalog.quote_ident(home), 'no schema'),
        HINT = 'Start search_path with a schema whose name has no quote, dollar sign or backslash.';
END IF;
PERFORM pg_catalog.set_config(name, value, true)
FROM unnest(settings, ARRAY[pg_catalog.format('%I, pg_temp', home), 'on', 'warning']) AS each (name, value);

EXECUTE pg_catalog.replace($sources$

-- From portable/begin.sql.

-- What must be in place before the functions are made, in a new database or over an earlier release.

-- With pg_tle, this file is itself the script of an extension named snowflake_id. The call below
-- always fails, and its error tells whether such a script is running.
DO $$
BEGIN
    PERFORM pg_catalog.pg_extension_config_dump(0, '') FROM pg_catalog.pg_extension WHERE extname = 'snowflake_id';
EXCEPTION
    WHEN undefined_table THEN
    WHEN feature_not_supported THEN
        RAISE duplicate_object USING
            MESSAGE = 'this database has the snowflake_id extension',
            HINT = 'A database has one edition. To change it, restore a dump into a new database.';
END
$$;

DO $$
BEGIN
    IF pg_catalog.to_regnamespace('snowflake_id') IS NULL THEN
        CREATE SCHEMA snowflake_id;
    END IF;
    -- Version 0.2.0's name. Renaming keeps the function for the inserts that are under way.
    IF pg_catalog.to_regtype('snowflake_id.layout') IS NOT NULL THEN
        IF pg_catalog.to_regprocedure('snowflake_id.refuse(snowflake_id.layout, bigint)') IS NOT NULL THEN
            ALTER FUNCTION snowflake_id.refuse(snowflake_id.layout, bigint) RENAME TO refuse_to_generate;
        END IF;
    END IF;
END
$$;

-- From core/refuse.sql.

-- How adoption and snowflake_partition() raise their errors.

CREATE OR REPLACE FUNCTION snowflake_id.refuse(state text, attempt text, cause text, hint text, detail text DEFAULT NULL)
RETURNS void LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF coalesce(detail, '') = '' THEN
        RAISE 'cannot %: %', attempt, cause USING ERRCODE = state, HINT = hint;
    END IF;
    RAISE 'cannot %: %', attempt, cause USING ERRCODE = state, HINT = hint, DETAIL = detail;
END
$$;
COMMENT ON FUNCTION snowflake_id.refuse IS 'raises an error with a cause and a hint; the attempt is like "adopt public.orders"';

CREATE OR REPLACE FUNCTION snowflake_id.require_arguments(names text, missing integer)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF missing > 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = names || ' must not be null',
            HINT = 'Leave out an argument to get its default.';
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.require_arguments IS 'refuses null arguments, given how many there are';

-- From core/names.sql.

-- Names for the objects that adoption and snowflake_partition() create.

CREATE OR REPLACE FUNCTION snowflake_id.digest(value text, digits integer)
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT left(encode(sha256(convert_to(value, getdatabaseencoding())), 'hex'), digits)
$$;
COMMENT ON FUNCTION snowflake_id.digest IS 'some hexadecimal digits that stand for a text';

CREATE OR REPLACE FUNCTION snowflake_id.with_suffix(stem text, suffix text)
RETURNS name LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    WHILE stem <> '' AND octet_length(stem || suffix) > current_setting('max_identifier_length')::integer LOOP
        stem := left(stem, -1);
    END LOOP;
    RETURN stem || suffix;
END
$$;
COMMENT ON FUNCTION snowflake_id.with_suffix IS 'a name with a suffix, whose stem is cut short if need be';

-- From portable/layout.sql.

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

-- From portable/counter.sql.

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
BEGIN
    IF pg_catalog.to_regclass('snowflake_id.twitter_counter') IS NULL THEN
        CREATE SEQUENCE snowflake_id.twitter_counter;
        CREATE SEQUENCE snowflake_id.twitter_state MINVALUE 0;
        CREATE SEQUENCE snowflake_id.js53_counter;
        CREATE SEQUENCE snowflake_id.js53_state MINVALUE 0;
        -- A dump leaves an extension's sequences out unless they are marked.
        PERFORM pg_extension_config_dump(pg_class.oid, '') FROM pg_class, pg_extension
        WHERE relnamespace = 'snowflake_id'::regnamespace AND relkind = 'S' AND extname = 'snowflake_id';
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

-- From portable/watermark.sql.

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

-- From portable/generate.sql.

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

-- From portable/presets.sql.

-- What the shared files ask about layouts.

CREATE OR REPLACE FUNCTION snowflake_id.layout_facts(
    layout snowflake_layout,
    OUT spec text, OUT bits integer, OUT ids_per_second bigint, OUT nodes bigint, OUT expires_at timestamptz)
RETURNS record LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
BEGIN ATOMIC
    SELECT CASE name WHEN 'js53' THEN 'time=40 worker=5 sequence=8 unit=1ms epoch=2026-01-01T00:00:00Z'
                     ELSE 'time=41 datacenter=5 worker=5 sequence=12 unit=1ms epoch=2010-11-04T01:42:54.657Z' END,
           log(2, ticks)::integer + node_bits + sequence_bits,
           1000::bigint << sequence_bits, 1::bigint << node_bits, snowflake_id.time_of(l, ticks)
    FROM snowflake_id.layout_named(layout) AS l;
END;
COMMENT ON FUNCTION snowflake_id.layout_facts IS 'the size and limits of a layout';

CREATE OR REPLACE VIEW snowflake_layouts AS
SELECT name, spec, ids_per_second, nodes, expires_at
FROM unnest('{twitter,js53}'::text[]) AS name, snowflake_id.layout_facts(name);
COMMENT ON VIEW snowflake_layouts IS 'the named layouts and their limits';

-- From portable/defaults.sql.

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

CREATE OR REPLACE FUNCTION snowflake_id.column_layouts(tbl regclass, col name)
RETURNS text[] LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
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
        FROM source
        JOIN pg_attribute ON (attrelid, attname) = (relation, name) AND attgenerated = '',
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
            WHERE proname IN ('snowflake_nextval', 'snowflake_id') AND pronamespace = '@extschema@'::regnamespace))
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

-- From portable/probes.sql.

-- The extension's probes look into relations. These read only the catalogs and the statistics.

CREATE OR REPLACE FUNCTION snowflake_id.holds_rows(tbl regclass)
RETURNS boolean LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE
RETURN pg_stat_get_live_tuples(tbl) > 0;
COMMENT ON FUNCTION snowflake_id.holds_rows IS 'whether the statistics count a row in a table';

CREATE OR REPLACE FUNCTION snowflake_id.sequence_state(sequence regclass, OUT last_value bigint, OUT is_called boolean)
RETURNS record LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    -- A sequence has no index or constraint whose code a query would run.
    EXECUTE format('SELECT last_value, is_called FROM %s', sequence) INTO last_value, is_called;
    -- The rollback frees the sequence's lock.
    RAISE SQLSTATE 'SF000';
EXCEPTION WHEN SQLSTATE 'SF000' THEN
END
$$;
COMMENT ON FUNCTION snowflake_id.sequence_state IS 'where a sequence stands';

-- From catalog/names.sql.

-- The names of a user's tables and columns: as messages show them, and as people type them.

-- A regclass would show a relation that has been dropped since the statement began as a number.
CREATE OR REPLACE FUNCTION snowflake_id.object_name(tbl oid, col name DEFAULT NULL)
RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
    SELECT concat_ws('.', quote_ident(nspname), quote_ident(relname), quote_ident(col))
    FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE pg_class.oid = tbl
$$;
COMMENT ON FUNCTION snowflake_id.object_name IS 'the full name of a table or a column';

CREATE OR REPLACE FUNCTION snowflake_id.column_name_in_sql(tbl regclass, spelling text)
RETURNS name LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    parts name[];
BEGIN
    parts := parse_ident(spelling);
    RETURN (SELECT parts[cardinality(parts)]
            FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
            WHERE pg_class.oid = tbl AND trim_array(parts, 1) IN ('{}', ARRAY[relname], ARRAY[nspname, relname]));
EXCEPTION WHEN invalid_parameter_value THEN
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION snowflake_id.column_name_in_sql IS
    'the column name that a query on a table would read a spelling as, or null if it is none';

CREATE OR REPLACE FUNCTION snowflake_id.find_column(tbl regclass, spelling text)
RETURNS name LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    in_sql CONSTANT name := snowflake_id.column_name_in_sql(tbl, spelling);
    columns CONSTANT name[] :=
        ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = tbl AND attnum > 0 AND NOT attisdropped ORDER BY attnum);
    matches CONSTANT name[] := ARRAY(SELECT col FROM unnest(columns) AS col WHERE col = spelling OR col = in_sql);
    likely text;
BEGIN
    IF cardinality(matches) > 1 THEN
        RAISE ambiguous_column USING
            MESSAGE = format('%L could be column %I or column %I of %s', spelling, matches[1], matches[2], tbl),
            HINT = format('Write %L or %L.', quote_ident(matches[1]), quote_ident(matches[2]));
    ELSIF cardinality(matches) = 0 THEN
        likely := (SELECT string_agg(quote_literal(quote_ident(col)), ' or ') FROM unnest(columns) AS col
                   WHERE lower(col COLLATE "default") = lower(btrim(coalesce(in_sql, spelling), ' `[]''') COLLATE "default"));
        RAISE undefined_column USING
            MESSAGE = format('%s has no column %L', tbl, spelling),
            HINT = coalesce('Perhaps you meant ' || likely || '.',
                            'Write the name as a query would, or as it is stored. '
                            'A layout is passed by name: layout => ''js53''.');
    END IF;
    RETURN matches[1];
END
$$;
COMMENT ON FUNCTION snowflake_id.find_column IS
    'the one column whose name is a spelling, or which a query would find by it; null for a null';

-- From catalog/citus.sql.

-- The tables of a Citus cluster. Citus's catalogs are named only in PL/pgSQL, and only after
-- has_citus(), so that none of this needs Citus.

CREATE OR REPLACE FUNCTION snowflake_id.has_citus()
RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT EXISTS (SELECT FROM pg_extension WHERE extname = 'citus')
$$;
COMMENT ON FUNCTION snowflake_id.has_citus IS 'whether this database has the extension citus';

CREATE OR REPLACE FUNCTION snowflake_id.citus_tables()
RETURNS TABLE (tbl regclass, kind text, distribution_column name) LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 100
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF snowflake_id.has_citus() THEN
        RETURN QUERY
            SELECT logicalrelid,
                   CASE WHEN partkey IS NOT NULL THEN 'distributed'
                        WHEN repmodel = 't' THEN 'reference'
                        WHEN colocationid = 0 THEN 'local'
                        ELSE 'schema' END,
                   -- column_to_column_name() would lock the table.
                   attname
            FROM pg_dist_partition
            LEFT JOIN pg_attribute
                ON (attrelid, attnum) = (logicalrelid, substring(partkey FROM ':varattno ([0-9]+)')::smallint);
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.citus_tables IS
    'the tables that Citus manages: distributed, reference, local, or in a distributed schema';

CREATE OR REPLACE FUNCTION snowflake_id.citus_shards()
RETURNS SETOF oid LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 100
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF snowflake_id.has_citus() THEN
        RETURN QUERY SELECT oid FROM pg_class WHERE relkind IN ('r', 'p') AND relation_is_a_known_shard(oid);
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.citus_shards IS
    'the shards in pg_class, which Citus hides from most connections, but not from run_command_on_all_nodes()';

CREATE OR REPLACE FUNCTION snowflake_id.citus_sequences()
RETURNS SETOF oid LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 100
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF snowflake_id.has_citus() THEN
        RETURN QUERY SELECT seqrelid FROM pg_dist_object JOIN pg_sequence ON (classid, objid) = ('pg_class'::regclass, seqrelid);
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.citus_sequences IS
    'the sequences that Citus has copied to the workers, and so does not alter, even once their tables are undistributed';

CREATE OR REPLACE FUNCTION snowflake_id.is_citus_worker()
RETURNS boolean LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT snowflake_id.has_citus() THEN
        RETURN false;
    END IF;
    RETURN EXISTS (SELECT FROM pg_dist_local_group WHERE groupid <> 0);
END
$$;
COMMENT ON FUNCTION snowflake_id.is_citus_worker IS 'whether Citus''s metadata says that this node is not the coordinator';

-- Once it has used several connections to one node, a transaction can't alter the tables that a
-- foreign key ties to a reference table.
CREATE OR REPLACE FUNCTION snowflake_id.use_one_connection_per_node(OUT statement text)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    statement := 'SET LOCAL citus.multi_shard_modify_mode = sequential;';
    EXECUTE statement;
END
$$;
COMMENT ON FUNCTION snowflake_id.use_one_connection_per_node IS
    'has Citus do so until the transaction ends, and returns the statement that it ran';

-- From catalog/columns.sql.

-- What the catalogs say of columns, for snowflake_health() and snowflake_adopt().
-- Their callers pin search_path to pg_catalog, so that all other names come out qualified, and turn
-- off jit, which would take seconds over queries that run in milliseconds.

CREATE OR REPLACE FUNCTION snowflake_id.base_type(type regtype)
RETURNS regtype LANGUAGE sql STABLE STRICT PARALLEL SAFE
BEGIN ATOMIC
    WITH RECURSIVE chain (oid, base) AS (
        SELECT t.oid, t.typbasetype FROM pg_type AS t WHERE t.oid = type
        UNION ALL
        SELECT t.oid, t.typbasetype FROM chain JOIN pg_type AS t ON t.oid = chain.base
    )
    SELECT oid FROM chain WHERE base = 0;
END;
COMMENT ON FUNCTION snowflake_id.base_type IS 'the type under any domains';

CREATE OR REPLACE FUNCTION snowflake_id.generated_columns(among regclass[] DEFAULT NULL)
RETURNS TABLE (tbl regclass, col name, expression text, layout snowflake_layout, own_node boolean, bare boolean)
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET quote_all_identifiers = off
AS $$
    SELECT tbl, col, pg_get_expr(tree, 0), layout, own_node, bare FROM snowflake_id.generator_uses(among)
$$;
COMMENT ON FUNCTION snowflake_id.generated_columns IS
    'the columns whose default draws an ID; bare if it is stored as drawn; nulls unless the layout is a constant';

CREATE OR REPLACE FUNCTION snowflake_id.referencing_columns(tbls regclass[], cols name[])
RETURNS TABLE (key_tbl regclass, key_col name, tbl regclass, col name)
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- A partition's columns can only change with its root's, so the root stands for it.
    WITH RECURSIVE link AS MATERIALIZED (
        SELECT coalesce(pg_partition_root(k.confrelid), k.confrelid::regclass) AS to_tbl,
               target.attname AS to_col,
               coalesce(pg_partition_root(k.conrelid), k.conrelid::regclass) AS tbl,
               source.attname AS col
        FROM pg_constraint AS k
        CROSS JOIN unnest(k.conkey, k.confkey) AS pair (source, target)
        JOIN pg_attribute AS source ON (source.attrelid, source.attnum) = (k.conrelid, pair.source)
        JOIN pg_attribute AS target ON (target.attrelid, target.attnum) = (k.confrelid, pair.target)
        WHERE k.contype = 'f'
        UNION
        -- A foreign key may also point at an inheritance child, whose column changes too.
        SELECT i.inhparent, a.attname, i.inhrelid, a.attname
        FROM pg_inherits AS i
        JOIN pg_class AS parent ON parent.oid = i.inhparent AND parent.relkind IN ('r', 'f')
        JOIN pg_attribute AS a ON a.attrelid = i.inhparent AND a.attnum > 0
    ), reached (key_tbl, key_col, tbl, col) AS (
        SELECT key.*, key.* FROM unnest(tbls, cols) AS key
        UNION
        SELECT key_tbl, key_col, link.tbl, link.col
        FROM reached JOIN link ON (link.to_tbl, link.to_col) = (reached.tbl, reached.col)
    )
    TABLE reached
$$;
COMMENT ON FUNCTION snowflake_id.referencing_columns IS
    'for each of some columns, itself and those that hold its values through foreign keys or inheritance';

CREATE OR REPLACE FUNCTION snowflake_id.table_tree(tbl regclass)
RETURNS SETOF regclass LANGUAGE sql STABLE STRICT PARALLEL SAFE ROWS 10
BEGIN ATOMIC
    WITH RECURSIVE member (oid) AS (
        SELECT tbl::oid
        UNION
        SELECT inhrelid FROM member JOIN pg_inherits ON inhparent = member.oid
    )
    SELECT oid FROM member;
END;
COMMENT ON FUNCTION snowflake_id.table_tree IS 'a table, its partitions and its children';

-- From catalog/sequences.sql.

-- Which columns take their values from which sequences.

CREATE OR REPLACE FUNCTION snowflake_id.called_functions(tree text)
RETURNS oid[] LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN ARRAY(SELECT found[1]::oid FROM regexp_matches(tree, ':(?:op)?funcid ([0-9]+)', 'g') AS found);
COMMENT ON FUNCTION snowflake_id.called_functions IS 'the functions in a stored expression; pg_depend leaves out those of PostgreSQL';

CREATE OR REPLACE FUNCTION snowflake_id.only_counts(tree pg_node_tree)
RETURNS boolean LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT 'nextval'::regproc = ANY (called)
       AND called <@ ('nextval'::regproc::oid || ARRAY(SELECT castfunc FROM pg_cast))
       AND tree::text !~ '[{](?!FUNCEXPR|CONST|RELABELTYPE|COERCEVIAIO|COERCETODOMAIN)'
    FROM snowflake_id.called_functions(tree::text) AS called
$$;
COMMENT ON FUNCTION snowflake_id.only_counts IS 'whether a default is nextval() under nothing but casts';

CREATE OR REPLACE FUNCTION snowflake_id.counted_columns()
RETURNS TABLE (tbl regclass, num smallint) LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT attrelid, attnum
    FROM pg_attribute
    LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE CASE WHEN attinhcount > 0 THEN false
               WHEN attidentity <> '' THEN true
               ELSE snowflake_id.only_counts(adbin) END
$$;
COMMENT ON FUNCTION snowflake_id.counted_columns IS 'the serial and identity columns of topmost tables';

CREATE OR REPLACE FUNCTION snowflake_id.owned_sequences()
RETURNS TABLE (tbl regclass, num smallint, sequence regclass, is_identity boolean) LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT refobjid, refobjsubid::smallint, seqrelid, deptype = 'i'
    FROM pg_sequence JOIN pg_depend ON (classid, objid, refclassid) = ('pg_class'::regclass, seqrelid, 'pg_class'::regclass)
    WHERE deptype IN ('a', 'i')
$$;
COMMENT ON FUNCTION snowflake_id.owned_sequences IS 'the sequences that belong to a column, whether or not it draws from them';

CREATE OR REPLACE FUNCTION snowflake_id.default_sequences()
RETURNS TABLE (default_id oid, tbl regclass, num smallint, tree pg_node_tree, sequence regclass) LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH by_text AS MATERIALIZED (
        -- Schemas from before PostgreSQL 8.1 name the sequence in a text, which makes no dependency.
        SELECT pg_attrdef.*, relnamespace::regnamespace AS schema, split_part(pg_get_expr(adbin, 0), '''', 2) AS name
        FROM pg_attrdef JOIN pg_class ON pg_class.oid = adrelid
        WHERE strpos(adbin::text, format(':funcid %s ', 'regclass(text)'::regprocedure::oid)) > 0 AND strpos(adbin::text, '{VAR ') = 0
    )
    SELECT oid, adrelid, adnum, adbin, seqrelid
    FROM pg_attrdef
    JOIN pg_depend ON (classid, objid, refclassid) = (pg_attrdef.tableoid, oid, 'pg_class'::regclass)
    JOIN pg_sequence ON seqrelid = refobjid
    UNION ALL
    SELECT by_text.oid, adrelid, adnum, adbin, pg_class.oid
    FROM by_text
    JOIN pg_class ON relkind = 'S' AND format('%s.%s', relnamespace::regnamespace, relname) COLLATE "C"
                                       IN (replace(name, '"', ''), format('%s.%s', schema, replace(name, '"', '')))
$$;
COMMENT ON FUNCTION snowflake_id.default_sequences IS 'the sequences that each column default names';

-- From catalog/widths.sql.

-- How wide an ID is, and how wide a one a type can hold.

CREATE OR REPLACE FUNCTION snowflake_id.exact_bits(type regtype, typmod integer)
RETURNS double precision LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE type
    WHEN 'int2'::regtype THEN 15
    WHEN 'int4'::regtype THEN 31
    WHEN 'oid'::regtype THEN 32
    WHEN 'float4'::regtype THEN 24
    WHEN 'float8'::regtype THEN 53
    -- The length, or the precision less the scale, in digits.
    WHEN 'varchar'::regtype THEN (nullif(typmod, -1) - 4) / pg_catalog.log(2::float8)
    WHEN 'bpchar'::regtype THEN (nullif(typmod, -1) - 4) / pg_catalog.log(2::float8)
    WHEN 'numeric'::regtype THEN ((nullif(typmod, -1) >> 16) - ((typmod - 4) & 65535)) / pg_catalog.log(2::float8)
END;
COMMENT ON FUNCTION snowflake_id.exact_bits IS 'how wide an ID a type other than a domain holds, or null for any';

CREATE OR REPLACE FUNCTION snowflake_id.id_bits(layout snowflake_layout)
RETURNS integer LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN least((snowflake_id.layout_facts(layout)).bits, 63);
COMMENT ON FUNCTION snowflake_id.id_bits IS 'how many bits the IDs of a layout need, besides the sign';

-- From catalog/stored_ids.sql.

-- What can be said of an ID that a table holds. An ID does not say which layout made it.

-- In an SQL function, the planner could decode the ID before the test, and fail on one that is outside the layout.
CREATE OR REPLACE FUNCTION snowflake_id.time_between(id bigint, layout snowflake_layout, earliest timestamptz, latest timestamptz)
RETURNS timestamptz LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF id BETWEEN snowflake_id.first_timed_id(layout, earliest) AND @extschema@.snowflake_max_id(latest, layout) THEN
        RETURN @extschema@.snowflake_timestamp(id, layout);
    END IF;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION snowflake_id.time_between IS 'the time of an ID in a layout, if that is within some limits';

-- Nearly any ID has a plausible time in some preset, so that alone proves nothing. It takes a time that
-- agrees with one in the ID's own row, or else with the clock, as that of a busy table's newest ID does.
CREATE OR REPLACE FUNCTION snowflake_id.evident_preset(id bigint, layout snowflake_layout, row_times timestamptz[])
RETURNS TABLE (name text, made timestamptz) LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH span (rank, earliest, latest) AS (
        SELECT 1, seen - interval '1 minute', seen + interval '1 minute' FROM unnest(row_times) AS seen WHERE isfinite(seen)
        UNION ALL
        SELECT 2, now() - interval '2 hours', now() + interval '1 minute'
    )
    SELECT name, made
    FROM @extschema@.snowflake_layouts, span, snowflake_id.time_between(id, name::@extschema@.snowflake_layout, earliest, latest) AS made
    WHERE made IS NOT NULL AND expires_at > now()
      AND NOT EXISTS (SELECT FROM span WHERE snowflake_id.time_between(id, layout, earliest, latest) IS NOT NULL)
    ORDER BY rank, name LIMIT 1
$$;
COMMENT ON FUNCTION snowflake_id.evident_preset IS 'the preset that evidently made an ID, if the given layout evidently did not';

CREATE OR REPLACE FUNCTION snowflake_id.advance_hint(id bigint, layout snowflake_layout, every_node boolean DEFAULT false, row_times timestamptz[] DEFAULT '{}')
RETURNS text LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    preset record;
    advance text := format('@extschema@.snowflake_advance(%s, %L)', id, layout);
BEGIN
    SELECT * INTO preset FROM snowflake_id.evident_preset(id, layout, row_times);
    IF FOUND THEN
        RETURN format('Layout "%s" has no room above it now, and preset "%s" dates it %s. If that preset made it, adopt the key with layout => %L.',
                      layout, preset.name, preset.made, preset.name);
    ELSIF id >= @extschema@.snowflake_max_id('9999-01-01 UTC'::timestamptz, layout) THEN
        RETURN format('Layout "%s" has no room above it. Use the layout that made it.', layout);
    -- No clock is wrong by so much, and moving all IDs that far could not be undone.
    ELSIF id > @extschema@.snowflake_max_id(snowflake_id.next_time(layout) + interval '1 year', layout) THEN
        RETURN format('In layout "%s" its time is %s, so another layout made it. '
                      'Adopt the key with the preset or the spec of its generator as the layout.',
                      layout, @extschema@.snowflake_timestamp(id, layout));
    END IF;
    RETURN format('In layout "%s" its time is %s. If that layout made it, a superuser can %s',
        layout, @extschema@.snowflake_timestamp(id, layout),
        CASE WHEN every_node THEN format('move all IDs of every node past that time. Run: SELECT * FROM run_command_on_all_nodes(%L);',
                                         'SELECT ' || advance)
             ELSE format('run %s, which moves all IDs of this server past that time.', advance) END);
END
$$;
COMMENT ON FUNCTION snowflake_id.advance_hint IS 'what to do about a stored ID above the counter';

-- From catalog/probes.sql.

-- Looks into relations without a query. A probe needs a superuser, keeps no lock, and raises an error
-- where it would have to wait for one. Its caller then reports the relation as not checked.

CREATE OR REPLACE FUNCTION snowflake_id.can_be_probed(relation pg_catalog.pg_class)
RETURNS boolean LANGUAGE sql STABLE PARALLEL UNSAFE
RETURN relation.relkind IN ('r', 'S')
   AND NOT pg_catalog.pg_is_other_temp_schema(relation.relnamespace)
   AND (relation.relpersistence = 'p' OR NOT pg_catalog.pg_is_in_recovery());
COMMENT ON FUNCTION snowflake_id.can_be_probed IS 'whether a relation has rows of its own that this connection can reach';

CREATE OR REPLACE FUNCTION snowflake_id.not_checked(name text, state text, cause text)
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    -- A lock timeout comes from a catalog. Each further object would wait as long, so the part ends here.
    IF state = '55P03' THEN
        RAISE lock_not_available USING MESSAGE = cause;
    END IF;
    RETURN QUERY SELECT 'not_checked', 'notice', name, format('%s was not checked: %s', name, cause),
                        'The next check tries again.';
END
$$;
COMMENT ON FUNCTION snowflake_id.not_checked IS 'the finding for an object that a probe failed on';

-- From catalog/citus_numbers.sql.

-- The node numbers of a Citus cluster.

-- The generator calls this for whoever draws an ID. See src/node/citus.rs.
CREATE OR REPLACE FUNCTION snowflake_id.citus_nodes_with_own_number()
RETURNS text LANGUAGE sql STABLE PARALLEL UNSAFE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
    WITH answer AS MATERIALIZED (SELECT * FROM snowflake_id.citus_numbers())
    SELECT coalesce(
        (SELECT string_agg(node, ' and ') FROM answer
         WHERE NOT is_self AND lack IS NULL AND node_id = (SELECT node_id FROM answer WHERE is_self)),
        (SELECT '' WHERE NOT EXISTS (SELECT FROM answer WHERE failure IS NOT NULL)))
$$;
COMMENT ON FUNCTION snowflake_id.citus_nodes_with_own_number IS
    'the other nodes that have this one''s number: empty if none has, and null if some could not be asked';

-- "planned" is a layout that a table of Citus is about to get.
CREATE OR REPLACE FUNCTION snowflake_id.citus_faults(planned snowflake_layout)
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH answer AS MATERIALIZED (SELECT * FROM snowflake_id.citus_numbers() WITH ORDINALITY),
    numbered AS (SELECT * FROM answer WHERE lack IS NULL),
    -- Only the coordinator reports on other nodes.
    worker AS (SELECT * FROM answer WHERE NOT is_self AND NOT snowflake_id.is_citus_worker()),
    -- Any node may evaluate these defaults.
    calls AS MATERIALIZED (
        SELECT DISTINCT coalesce(pg_partition_root(tbl), tbl) AS tbl, col, layout, own_node, node AS fixed_number
        FROM snowflake_id.generator_uses(ARRAY(SELECT tbl FROM snowflake_id.citus_tables()))
        WHERE EXISTS (TABLE worker)
    )
    SELECT 'citus_node_shared', 'error', CASE WHEN NOT own.is_self THEN own.node END,
           format('%s has node number %s, and so has %s',
                  CASE WHEN own.is_self THEN own.node ELSE 'Citus node ' || own.node END, node_id,
                  string_agg(other.node, ' and ' ORDER BY other.ordinality)),
           'They would generate the same IDs. Give each a different snowflake_id.node_id, and reload.'
    FROM numbered AS own JOIN numbered AS other USING (node_id)
    WHERE own.is_self = snowflake_id.is_citus_worker() AND own.node <> other.node
    GROUP BY own.node, own.is_self, node_id

    UNION ALL
    SELECT 'citus_node_unset', 'error', node, format('Citus node %s cannot generate IDs: %s', node, lack),
           'Each node needs the extension, and a snowflake_id.node_id of its own.'
    FROM worker WHERE lack IS NOT NULL

    UNION ALL
    SELECT 'node_does_not_fit', 'error', layout::text,
           format('node number %s of Citus node %s does not fit layout "%s"', node_id, node, layout),
           format('Give that node a number below %s.', nodes)
    FROM worker, (SELECT layout FROM calls WHERE own_node UNION SELECT planned) AS used, snowflake_id.layout_facts(layout)
    WHERE node_id >= nodes

    UNION ALL
    SELECT 'citus_default_shared', 'error', name,
           format('the default of %s has every Citus node generate as node %s', name, fixed_number),
           'They may generate the same IDs. Replace snowflake_nextval_as() by snowflake_nextval() in the default.'
    FROM calls, snowflake_id.object_name(tbl, col) AS name
    WHERE fixed_number IS NOT NULL

    UNION ALL
    SELECT 'citus_node_unreachable', 'warning', node,
           format('could not ask Citus node %s for its node number: %s', node, failure),
           'See that it is running, has this version of snowflake_id, and lets the extension''s owner connect.'
    FROM worker WHERE failure IS NOT NULL
$$;
COMMENT ON FUNCTION snowflake_id.citus_faults IS 'the nodes that share a number, have none that fits, or cannot be asked';

CREATE OR REPLACE FUNCTION snowflake_id.citus_numbering_obstacles(layout snowflake_layout)
RETURNS TABLE (state text, cause text, hint text) LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT '55000', lack, 'Give the coordinator and each worker a different snowflake_id.node_id, and reload.'
    FROM snowflake_id.citus_number()
    WHERE lack IS NOT NULL AND EXISTS (SELECT FROM snowflake_id.citus_numbers() WHERE NOT is_self)
    UNION ALL
    SELECT '55000', problem, hint FROM snowflake_id.citus_faults(layout)
    WHERE code IN ('citus_node_unset', 'citus_node_shared') OR (code, object) = ('node_does_not_fit', layout::text)
$$;
COMMENT ON FUNCTION snowflake_id.citus_numbering_obstacles IS 'the nodes that would refuse inserts, or repeat IDs';

-- From catalog/citus_copies.sql.

-- Citus has each copy of a replicated shard run an ALTER TABLE for itself. If that fills a column from
-- the generator, one row gets a different ID on each node. This trigger notes which table is being
-- rewritten, and the generator refuses until that is over. So it does not matter how the call is
-- reached, and an empty table can still be altered. See src/node/citus.rs.

CREATE OR REPLACE FUNCTION snowflake_id.note_rewrite()
RETURNS event_trigger LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    tbl oid := pg_event_trigger_table_rewrite_oid();
    shard bigint;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'citus') THEN
        RETURN;
    END IF;
    -- Citus hides shards from queries on pg_class.
    IF relation_is_a_known_shard(tbl) THEN
        shard := substring(tbl::regclass::text FROM '_([0-9]+)"?$');
    END IF;
    IF (SELECT count(*) FROM pg_dist_placement WHERE shardid = shard) > 1 THEN
        PERFORM set_config('citus_shard.being_rewritten', tbl::text, true);
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.note_rewrite IS 'tells the generator that a shard with several copies is being rewritten';

-- BEGIN INSTALL ONLY
CREATE EVENT TRIGGER snowflake_id_table_rewrite ON table_rewrite EXECUTE FUNCTION snowflake_id.note_rewrite();
COMMENT ON EVENT TRIGGER snowflake_id_table_rewrite IS 'keeps the copies of a Citus table from drawing different IDs';
-- END INSTALL ONLY

-- From catalog/subscriptions.sql.

-- The tables that get rows by logical replication, and that this server can also generate keys for.

CREATE OR REPLACE FUNCTION snowflake_id.subscribed_tables()
RETURNS TABLE (subscription oid, tbl regclass) LANGUAGE sql STABLE PARALLEL UNSAFE ROWS 10
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
    -- A subscription may name a partition while the default is its parent's, or the other way round.
    WITH related AS MATERIALIZED (
        SELECT srsubid, srrelid, relid
        FROM pg_subscription_rel,
             LATERAL (SELECT srrelid::regclass UNION SELECT pg_partition_ancestors(srrelid)
                      UNION SELECT snowflake_id.table_tree(srrelid)) AS family (relid)
    )
    SELECT DISTINCT srsubid, srrelid::regclass
    FROM related JOIN snowflake_id.generator_uses(ARRAY(SELECT relid FROM related)) AS used ON used.tbl = relid
    WHERE used.node IS NULL
$$;
COMMENT ON FUNCTION snowflake_id.subscribed_tables IS 'the tables of subscriptions that have a default which draws an ID';

-- The generator calls this for whoever draws an ID. See src/node/usable.rs.
CREATE OR REPLACE FUNCTION snowflake_id.first_subscribed_table()
RETURNS text LANGUAGE sql STABLE PARALLEL UNSAFE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT min(tbl::text) FROM snowflake_id.subscribed_tables()
$$;
COMMENT ON FUNCTION snowflake_id.first_subscribed_table IS 'the name of one of subscribed_tables(), or null';

-- From portable/assumed.sql.

-- Refuses a call that leaves the layout out where the IDs have another one than the default.
--
-- The default of each such argument is a call of one of the last two functions here. They are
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

-- From portable/read.sql.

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
    layout snowflake_layout DEFAULT snowflake_id.assumed_for_bounds())
RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN id >= snowflake_id.first_timed_id(layout, from_ts) AND id < snowflake_min_id(to_ts, layout)
    OR id >= 0 AND id < snowflake_id.first_timed_id(layout) AND NULL;
COMMENT ON FUNCTION snowflake_during(bigint, timestamptz, timestamptz, snowflake_layout) IS
    'whether from_ts <= the time of an ID < to_ts';

-- From portable/operate.sql.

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

-- From portable/formats.sql.

-- An ID as base62, as Crockford's base32 and as a version 7 UUID. core/src/codec has the extension's.

CREATE OR REPLACE FUNCTION snowflake_id.non_negative(id bigint)
RETURNS bigint LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF id < 0 THEN
        RAISE numeric_value_out_of_range USING
            MESSAGE = format('ID %s is negative', id), HINT = 'Only IDs from 0 up are converted.';
    END IF;
    RETURN id;
END
$$;
COMMENT ON FUNCTION snowflake_id.non_negative IS 'an ID, unless it is negative';

CREATE OR REPLACE FUNCTION snowflake_id.alphabet(format text)
RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE format WHEN 'base62' THEN '0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz'
                   WHEN 'base32' THEN '0123456789ABCDEFGHJKMNPQRSTVWXYZ' END;
COMMENT ON FUNCTION snowflake_id.alphabet IS 'the digits of a format, in order';

CREATE OR REPLACE FUNCTION snowflake_id.write_digits(id bigint, alphabet text, width integer)
RETURNS text LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    radix CONSTANT integer := length(alphabet);
    rest bigint := snowflake_id.non_negative(id);
    digits text := '';
BEGIN
    WHILE length(digits) < width LOOP
        digits := substr(alphabet, (rest % radix)::integer + 1, 1) || digits;
        rest := rest / radix;
    END LOOP;
    RETURN digits;
END
$$;
COMMENT ON FUNCTION snowflake_id.write_digits IS 'an ID as a fixed number of digits';

-- "digits" is null if the value has the wrong form, which the hint then describes.
CREATE OR REPLACE FUNCTION snowflake_id.read_digits(format text, value text, digits text, hint text)
RETURNS bigint LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    alphabet CONSTANT text := snowflake_id.alphabet(format);
    number numeric := 0;
BEGIN
    IF digits IS NULL THEN
        RAISE invalid_text_representation USING
            MESSAGE = format('invalid %s ID: "%s"', format, left(value, 80)), HINT = hint;
    END IF;
    FOR place IN 1 .. length(digits) LOOP
        number := number * length(alphabet) + strpos(alphabet, substr(digits, place, 1)) - 1;
    END LOOP;
    IF number > 9223372036854775807 THEN
        RAISE numeric_value_out_of_range USING
            MESSAGE = format('%s ID "%s" is out of range for bigint', format, left(value, 80)),
            HINT = format('Only what snowflake_to_%s() returns can be read back.', format);
    END IF;
    RETURN number;
END
$$;
COMMENT ON FUNCTION snowflake_id.read_digits IS 'the ID that some digits spell';

CREATE OR REPLACE FUNCTION snowflake_to_base62(id bigint)
RETURNS text LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN snowflake_id.write_digits(id, snowflake_id.alphabet('base62'), 11);
COMMENT ON FUNCTION snowflake_to_base62(bigint) IS 'an ID as 11 letters and digits';

CREATE OR REPLACE FUNCTION snowflake_from_base62(value text)
RETURNS bigint LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN snowflake_id.read_digits('base62', value,
    substring(regexp_replace(value, '\s', '', 'g') COLLATE "C" FROM '^[0-9A-Za-z]{1,11}$'),
    'It has up to 11 characters of 0-9, A-Z and a-z.');
COMMENT ON FUNCTION snowflake_from_base62(text) IS 'the ID in a base62 string';

CREATE OR REPLACE FUNCTION snowflake_to_base32(id bigint)
RETURNS text LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN snowflake_id.write_digits(id, snowflake_id.alphabet('base32'), 13);
COMMENT ON FUNCTION snowflake_to_base32(bigint) IS 'an ID as 13 characters of Crockford''s base32';

CREATE OR REPLACE FUNCTION snowflake_from_base32(value text)
RETURNS bigint LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN snowflake_id.read_digits('base32', value,
    -- A hyphen at the start may be a minus sign, so it stays, and is refused.
    substring(translate(upper(regexp_replace(value, '\s|(?<!^\s*)-', '', 'g') COLLATE "C"), 'ILO', '110')
              FROM '^[0-9A-TV-Z]{1,13}$'),
    'It has up to 13 digits and letters other than U, and may have spaces and hyphens.');
COMMENT ON FUNCTION snowflake_from_base32(text) IS 'the ID in a base32 string';

-- The ID's time, the version, its top bit at the end of rand_a, the variant, and the rest as rand_b.
CREATE OR REPLACE FUNCTION snowflake_id.uuid_of(id bigint, l snowflake_id.layout)
RETURNS uuid LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN encode(int8send(((l.epoch + (id >> (l.node_bits + l.sequence_bits))) << 16) | (7 << 12) | (id >> 62))
              || int8send((1::bigint << 63) | (id % (1::bigint << 62))), 'hex')::uuid;
COMMENT ON FUNCTION snowflake_id.uuid_of IS 'the UUID for an ID that is inside its layout';

CREATE OR REPLACE FUNCTION snowflake_to_uuid(id bigint, layout snowflake_layout DEFAULT snowflake_id.assumed_for_ids())
RETURNS uuid LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    -- Decoding refuses an ID of another layout.
    PERFORM @extschema@.snowflake_decode(snowflake_id.non_negative(id), layout);
    RETURN snowflake_id.uuid_of(id, snowflake_id.layout_named(layout));
END
$$;
COMMENT ON FUNCTION snowflake_to_uuid(bigint, snowflake_layout) IS 'an ID as a version 7 UUID';

CREATE OR REPLACE FUNCTION snowflake_from_uuid(value uuid, layout snowflake_layout DEFAULT 'twitter')
RETURNS bigint LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    l CONSTANT snowflake_id.layout := snowflake_id.layout_named(layout);
    bits CONSTANT bit(128) := ('x' || encode(uuid_send(value), 'hex'))::bit(128);
    id CONSTANT bigint := (substring(bits FROM 64 FOR 1) || substring(bits FROM 67))::bit(63)::bigint;
BEGIN
    IF id >> (l.node_bits + l.sequence_bits) >= l.ticks OR snowflake_id.uuid_of(id, l) <> value THEN
        RAISE invalid_text_representation USING
            MESSAGE = format('invalid uuid ID: "%s"', value),
            HINT = format('It was not made from an ID of layout "%s" with these arguments.', l.name);
    END IF;
    RETURN id;
END
$$;
COMMENT ON FUNCTION snowflake_from_uuid(uuid, snowflake_layout) IS 'the ID in a UUID from snowflake_to_uuid';

-- From partition/calendar.sql.

-- The calendar of snowflake_partition(). A period is the span of time that one partition holds.
-- These functions work in the zone of the TimeZone setting, which their caller sets.

CREATE OR REPLACE FUNCTION snowflake_id.refuse_partitioning(state text, tbl regclass, cause text, hint text)
RETURNS void LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT snowflake_id.refuse(state, concat('maintain the partitions of ', tbl), cause, hint)
$$;
COMMENT ON FUNCTION snowflake_id.refuse_partitioning IS 'raises an error of snowflake_partition()';

CREATE OR REPLACE FUNCTION snowflake_id.calendar_step(step interval, OUT months numeric, OUT hours numeric)
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT months, hours
    FROM (SELECT extract(year FROM step) * 12 + extract(month FROM step),
                 extract(epoch FROM step - date_trunc('month', step)) / 3600
          WHERE isfinite(step)) AS parts (months, hours)
    WHERE hours = 0 AND months BETWEEN 1 AND 1200
       OR months = 0 AND hours IN (1, 2, 3, 4, 6, 8, 12)
       OR months = 0 AND hours % 24 = 0 AND hours / 24 BETWEEN 1 AND 36500
$$;
COMMENT ON FUNCTION snowflake_id.calendar_step IS
    'a step as whole months or whole hours; nulls if it does not follow the calendar';

CREATE OR REPLACE FUNCTION snowflake_id.calendar_periods(step interval, since timestamptz, until timestamptz)
RETURNS TABLE (label text, starts timestamptz, ends timestamptz)
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- Periods are counted from a fixed origin, so that every call finds the same boundaries: months
    -- from January of the year 0, and hours from a Monday's midnight. The margin of a day on each
    -- side is more than any change of the clocks can shift a boundary.
    WITH local_start (wall_time, pattern) AS (
        SELECT generate_series(
                   CASE WHEN months = 0 THEN date_bin(hours * interval '1 hour', earliest, timestamp '2001-01-01')
                        ELSE date_trunc('month', earliest) - interval '1 month'
                             * ((extract(year FROM earliest) * 12 + extract(month FROM earliest) - 1) % months)
                   END,
                   until::timestamp + interval '1 day' + step,
                   step),
               CASE WHEN hours % 24 > 0 THEN 'YYYYMMDD_HH24'
                    WHEN hours > 0 THEN 'YYYYMMDD'
                    WHEN months % 12 > 0 THEN 'YYYYMM'
                    ELSE 'YYYY'
               END
        FROM snowflake_id.calendar_step(step),
             LATERAL (VALUES (since::timestamp - interval '1 day')) AS margin (earliest)
    ), period AS (
        -- An hour that the clocks skip starts at the same instant as a later one, and so is empty.
        SELECT to_char(wall_time, pattern) AS label, wall_time::timestamptz AS starts,
               lead(wall_time::timestamptz) OVER (ORDER BY wall_time::timestamptz, wall_time) AS ends
        FROM local_start
    )
    SELECT * FROM period WHERE starts < ends AND ends > since AND starts <= until ORDER BY starts
$$;
COMMENT ON FUNCTION snowflake_id.calendar_periods IS 'the periods that hold the times from since to until';

CREATE OR REPLACE FUNCTION snowflake_id.seconds_part(length interval)
RETURNS numeric LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT extract(hour FROM length) * 3600 + extract(minute FROM length) * 60 + extract(second FROM length)
$$;
COMMENT ON FUNCTION snowflake_id.seconds_part IS 'the seconds that an interval has beside its months and days';

-- PostgreSQL reads '90' as 90 seconds, and '3m' as 3 minutes. Someone who meant days or months would
-- lose nearly every row to such a keep. Only the value reaches us, so this works back to the text.
CREATE OR REPLACE FUNCTION snowflake_id.likely_meaning(length interval)
RETURNS text LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT 'PostgreSQL reads a number without a unit as seconds, and m as minutes. If you meant '
           || string_agg(format('''%s %s%s''', trim_scale(amount), unit, CASE WHEN amount <> 1 THEN 's' END), ' or ')
           || ', write that. '
    FROM snowflake_id.seconds_part(length) AS seconds,
    LATERAL (VALUES (extract(year FROM length) * 12 + extract(month FROM length) + seconds / 60, 'month', 360),
                    (CASE WHEN date_trunc('day', length) = interval '0' THEN seconds END, 'day', 10000)
            ) AS reading (amount, unit, most)
    WHERE seconds > 0 AND extract(day FROM length) = 0 AND amount % 1 = 0 AND amount <= most
$$;
COMMENT ON FUNCTION snowflake_id.likely_meaning IS 'the start of a hint for a length whose unit seems to be wrong, or null';

CREATE OR REPLACE FUNCTION snowflake_id.require_clear_length(
    tbl regclass, argument text, length interval, step interval, shortest interval
)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    seconds CONSTANT numeric := snowflake_id.seconds_part(length);
    rule text;
BEGIN
    rule := CASE
        WHEN step >= interval '1 day' AND seconds % 86400 <> 0
        THEN 'With a step of a day or more, %s must be whole days, months or years.'
        WHEN length >= interval '1 month' AND seconds % 3600 <> 0
        THEN 'From a month up, %s must be whole hours.'
        WHEN seconds % 60 <> 0 THEN '%s must be whole minutes.'
        WHEN length > interval '0' AND length < shortest THEN '%s must be 0, or at least %s.'
    END;
    IF rule IS NOT NULL THEN
        PERFORM snowflake_id.refuse_partitioning('22023', tbl,
            format('%s is %s, which may have been meant as days or months', argument, length),
            concat(snowflake_id.likely_meaning(length), format(rule, argument, shortest)));
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.require_clear_length IS 'refuses a keep or an ahead whose unit seems to be wrong';

CREATE OR REPLACE FUNCTION snowflake_id.require_calendar(tbl regclass, step interval, ahead interval, keep interval, time_zone text)
RETURNS void LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET TimeZone = 'UTC'
AS $$
BEGIN
    IF (snowflake_id.calendar_step(step)).months IS NULL THEN
        PERFORM snowflake_id.refuse_partitioning('22023', tbl,
            format('a step of %s does not follow the calendar', step),
            concat(snowflake_id.likely_meaning(step),
                   'Use 1, 2, 3, 4, 6, 8 or 12 hours, or whole days, weeks, months or years, up to 100 years.'));
    END IF;
    IF ahead < interval '0' THEN
        PERFORM snowflake_id.refuse_partitioning('22023', tbl, format('ahead is %s, which is negative', ahead),
            'Say how far into the future to create partitions, such as ''7 days''.');
    END IF;
    IF keep < interval '0' THEN
        PERFORM snowflake_id.refuse_partitioning('22023', tbl, format('keep is %s, which is negative', keep),
            'Say how long to keep rows, such as ''90 days'', or pass null to keep them all.');
    END IF;
    PERFORM snowflake_id.require_clear_length(tbl, 'keep', keep, step, shortest => '1 hour'),
            snowflake_id.require_clear_length(tbl, 'ahead', ahead, step, shortest => '0');
    -- PostgreSQL reads any other name with a number in it as a POSIX offset. The list is slow to
    -- read, so it is consulted only for such a name.
    IF time_zone ~ '[1-9]' AND NOT EXISTS (
        SELECT FROM pg_timezone_names WHERE lower(name COLLATE "C") = lower(time_zone COLLATE "C")
    ) THEN
        PERFORM snowflake_id.refuse_partitioning('22023', tbl,
            format('time zone %L could lie east or west of Greenwich, as ISO and POSIX signs differ', time_zone),
            'Use a name from pg_timezone_names, such as ''Asia/Shanghai''.');
    END IF;
    BEGIN
        PERFORM set_config('TimeZone', time_zone, true);
    EXCEPTION WHEN invalid_parameter_value THEN
        PERFORM snowflake_id.refuse_partitioning('22023', tbl, format('time zone %L is not known', time_zone),
            'Use a name from pg_timezone_names, such as ''America/New_York''.');
    END;
END
$$;
COMMENT ON FUNCTION snowflake_id.require_calendar IS 'checks the arguments of snowflake_partition() that are about time';

-- From partition/ranges.sql.

-- The IDs that a table's partitions take.

CREATE OR REPLACE FUNCTION snowflake_id.ids_in_bound(bound pg_node_tree)
RETURNS int8range LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- FOR VALUES FROM ('1') TO ('2'), or DEFAULT. Given no table, pg_get_expr takes no lock.
    spelled text := replace(pg_get_expr(bound, 0), '''', '');
    -- Of a key of several columns, the first counts.
    low text := split_part(replace(split_part(spelled, 'FROM (', 2), ')', ','), ',', 1);
    high text := split_part(replace(split_part(spelled, ') TO (', 2), ')', ','), ',', 1);
BEGIN
    RETURN CASE WHEN spelled <> 'DEFAULT'
                THEN int8range(nullif(low, 'MINVALUE')::bigint, nullif(high, 'MAXVALUE')::bigint) END;
END
$$;
COMMENT ON FUNCTION snowflake_id.ids_in_bound IS
    'the IDs that a partition of a range on a bigint takes, or null for a default partition';

CREATE OR REPLACE FUNCTION snowflake_id.partition_ranges(tbl regclass)
RETURNS TABLE (part regclass, ids int8range, detaching boolean)
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT inhrelid, snowflake_id.ids_in_bound(relpartbound), inhdetachpending
    FROM pg_inherits JOIN pg_class ON oid = inhrelid
    WHERE inhparent = tbl AND inhrelid <> (SELECT partdefid FROM pg_partitioned_table WHERE partrelid = tbl)
$$;
COMMENT ON FUNCTION snowflake_id.partition_ranges IS 'the IDs that each partition takes, but for a default partition';

-- From partition/creation.sql.

-- Which partitions a table lacks, and the statements that add them.

CREATE OR REPLACE FUNCTION snowflake_id.partition_name(parent name, label text)
RETURNS name LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- A name that has to be cut gets a checksum, or two tables that start alike would share it.
    SELECT CASE WHEN whole::name::text = whole THEN whole::name
                ELSE snowflake_id.with_suffix(parent, concat('_', snowflake_id.digest(parent, 6), '_', label)) END
    FROM concat(parent, '_', label) AS whole
$$;
COMMENT ON FUNCTION snowflake_id.partition_name IS 'the name for the partition of a period';

CREATE OR REPLACE FUNCTION snowflake_id.missing_partitions(
    tbl regclass, layout snowflake_layout, step interval, since timestamptz, until timestamptz
)
RETURNS TABLE (part name, ids int8range) LANGUAGE plpgsql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    parent pg_class := (SELECT c FROM pg_class AS c WHERE oid = tbl);
    covered int8multirange := (SELECT coalesce(range_agg(r.ids), '{}') FROM snowflake_id.partition_ranges(tbl) AS r);
    -- A gap among the IDs of the past does no harm, so only these have to be covered.
    coming int8range := int8range(@extschema@.snowflake_min_id(since, layout), NULL);
    -- The layout's first partition leaves out the values without a time, or it could never expire.
    timed int8range := int8range(snowflake_id.first_timed_id(layout), NULL);
    period record;
    gap int8range;
BEGIN
    FOR period IN SELECT * FROM snowflake_id.calendar_periods(step, since, until) LOOP
        ids := int8range(@extschema@.snowflake_min_id(period.starts, layout),
                         @extschema@.snowflake_min_id(period.ends, layout)) * timed;
        CONTINUE WHEN ids * coming <@ covered;

        IF ids && covered THEN
            gap := (SELECT g FROM unnest(multirange(ids * coming) - covered) AS g LIMIT 1);
            PERFORM snowflake_id.refuse_partitioning('42P17', tbl,
                format('partition %s overlaps the period from %s to %s, and covers only a part of it',
                       other.part, period.starts, period.ends),
                format('Pass the step and time zone that it was made with, or cover the rest of the period '
                       'by hand, starting with a partition FOR VALUES FROM (%s) TO (%s).', lower(gap), upper(gap)))
            FROM snowflake_id.partition_ranges(tbl) AS other
            WHERE other.ids && missing_partitions.ids;
        END IF;

        part := snowflake_id.partition_name(parent.relname, period.label);
        -- After a change of layout, the period's partition of the old layout has this name.
        IF EXISTS (SELECT FROM pg_class JOIN pg_inherits ON inhrelid = oid
                   WHERE (relnamespace, relname, inhparent) = (parent.relnamespace, part, tbl)) THEN
            part := snowflake_id.partition_name(parent.relname, snowflake_id.digest(layout::text, 6) || '_' || period.label);
        END IF;
        IF EXISTS (SELECT FROM pg_class WHERE (relnamespace, relname) = (parent.relnamespace, part)) THEN
            PERFORM snowflake_id.refuse_partitioning('42P07', tbl,
                format('the name %I, for the period from %s to %s, is taken', part, period.starts, period.ends),
                format('Rename that relation, or attach it FOR VALUES FROM (%s) TO (%s).', lower(ids), upper(ids)));
        END IF;
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_id.missing_partitions IS
    'the partitions that a table lacks for the times from since to until';

CREATE OR REPLACE FUNCTION snowflake_id.require_no_default_rows(tbl regclass, col name, ids int8range)
RETURNS void LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    default_part regclass := (SELECT nullif(partdefid, 0) FROM pg_partitioned_table WHERE partrelid = tbl);
    stray bigint;
BEGIN
    IF default_part IS NOT NULL THEN
        -- No other partition takes these IDs. Reading through the parent needs only its privileges.
        EXECUTE format('SELECT %1$I FROM %2$s WHERE %1$I >= $1 AND %1$I < $2 LIMIT 1', col, tbl)
        INTO stray USING lower(ids), upper(ids);
    END IF;
    IF stray IS NOT NULL THEN
        PERFORM snowflake_id.refuse_partitioning('23514', tbl,
            format('default partition %s holds rows that belong in a new partition, such as ID %s', default_part, stray),
            'In one transaction, detach the default partition, call snowflake_partition() again, '
            'move the rows into the table, and attach the default partition again.');
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.require_no_default_rows IS 'refuses if the default partition holds any of these IDs';

CREATE OR REPLACE FUNCTION snowflake_id.replica_index_statement(part regclass)
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('ALTER TABLE %s REPLICA IDENTITY USING INDEX %I', part, relname)
    FROM pg_index AS own
    JOIN pg_class ON oid = own.indexrelid
    JOIN pg_inherits ON inhrelid = own.indexrelid
    JOIN pg_index AS parent ON parent.indexrelid = inhparent
    WHERE own.indrelid = part AND parent.indisreplident
$$;
COMMENT ON FUNCTION snowflake_id.replica_index_statement IS
    'the statement that identifies a partition''s rows by the same index as its table''s';

-- ATTACH chooses the name of the index, so the statement can't be written before then. Like
-- snowflake_partition(), this keeps the caller's search_path for the user's event triggers.
CREATE OR REPLACE FUNCTION snowflake_id.copy_replica_index(part regclass)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
AS $$
BEGIN
    EXECUTE snowflake_id.replica_index_statement(part);
END
$$;
COMMENT ON FUNCTION snowflake_id.copy_replica_index IS 'gives a partition its table''s REPLICA IDENTITY USING INDEX';

CREATE OR REPLACE FUNCTION snowflake_id.creating_statements(tbl regclass, part name, ids int8range)
RETURNS text[] LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- CREATE TABLE ... PARTITION OF would stop the parent's readers and writers, and ATTACH does
    -- not. It adds the indexes, foreign keys and triggers.
    SELECT array_remove(ARRAY[
        format('CREATE TABLE %s (LIKE %s INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED '
               'INCLUDING STORAGE INCLUDING COMPRESSION)%s%s;',
               child, tbl, ' USING ' || quote_ident(amname), ' TABLESPACE ' || quote_ident(spcname)),
        CASE WHEN pg_get_userbyid(relowner) <> current_user
             THEN format('ALTER TABLE %s OWNER TO %s;', child, relowner::regrole) END,
        format('ALTER TABLE %s ATTACH PARTITION %s FOR VALUES FROM (%s) TO (%s);',
               tbl, child, lower(ids), upper(ids)),
        -- Logical replication goes by the partition's own setting, which nothing else copies.
        CASE WHEN relreplident = 'f' THEN format('ALTER TABLE %s REPLICA IDENTITY FULL;', child)
             WHEN EXISTS (SELECT FROM pg_index WHERE indrelid = tbl AND indisreplident)
             THEN format('SELECT snowflake_id.copy_replica_index(%L);', child)
             -- A table whose chosen index has been dropped has no identity either.
             WHEN relreplident <> 'd' THEN format('ALTER TABLE %s REPLICA IDENTITY NOTHING;', child) END
    ], NULL)
    FROM pg_class AS parent
    LEFT JOIN pg_am ON pg_am.oid = relam
    LEFT JOIN pg_tablespace ON pg_tablespace.oid = reltablespace,
    format('%s.%I', relnamespace::regnamespace, part) AS child
    WHERE parent.oid = tbl
$$;
COMMENT ON FUNCTION snowflake_id.creating_statements IS 'the statements that add a partition';

-- From partition/drops.sql.

-- Dropping a partition, and the record of the drops that failed.
--
-- A failed drop must not fail the call: no partition would be created, and days later inserts would
-- fail. The call reports it instead, and leaves a record for snowflake_health().
--
-- The record is the comment on the table's row type. The table's owner can write that without a lock
-- on any table, it leaves the comments on tables alone, and dumps omit it. It is a line that marks it
-- as ours, and then a line for each partition, with its OID and the cause.

CREATE OR REPLACE FUNCTION snowflake_id.dropping_statements(tbl regclass, part regclass)
RETURNS text[] LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT array_remove(ARRAY[
        -- A foreign key forbids the drop. DETACH lifts that, once it has seen that no row is referenced.
        CASE WHEN EXISTS (SELECT FROM pg_constraint WHERE confrelid = tbl)
             THEN format('ALTER TABLE %s DETACH PARTITION %s;', tbl, part) END,
        format('DROP %s %s;', CASE relkind WHEN 'f' THEN 'FOREIGN TABLE' ELSE 'TABLE' END, part)
    ], NULL)
    FROM pg_class WHERE oid = part
$$;
COMMENT ON FUNCTION snowflake_id.dropping_statements IS 'the statements that drop a partition';

-- Like snowflake_partition(), this keeps the caller's search_path for the user's event triggers.
CREATE OR REPLACE FUNCTION snowflake_id.try_statements(
    statements text[], OUT state text, OUT cause text, OUT detail text, OUT was_waiting boolean
)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
AS $$
DECLARE
    statement pg_catalog.text;
BEGIN
    was_waiting := false;
    FOREACH statement IN ARRAY statements LOOP
        EXECUTE statement;
    END LOOP;
EXCEPTION
    WHEN lock_not_available OR deadlock_detected THEN
        GET STACKED DIAGNOSTICS state := RETURNED_SQLSTATE, cause := MESSAGE_TEXT, detail := PG_EXCEPTION_DETAIL;
        was_waiting := true;
    WHEN OTHERS THEN
        GET STACKED DIAGNOSTICS state := RETURNED_SQLSTATE, cause := MESSAGE_TEXT, detail := PG_EXCEPTION_DETAIL;
END
$$;
COMMENT ON FUNCTION snowflake_id.try_statements IS 'runs all of some statements, or else none, and returns the error';

CREATE OR REPLACE FUNCTION snowflake_id.on_one_line(words text)
RETURNS text LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT translate(words, E'\n\r', '  ')
$$;
COMMENT ON FUNCTION snowflake_id.on_one_line IS 'a text with spaces for its line breaks';

CREATE OR REPLACE FUNCTION snowflake_id.report_failed_drop(part regclass, state text, cause text, detail text)
RETURNS text LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    report CONSTANT text := format('could not drop expired partition %s: %s', part, cause);
BEGIN
    RAISE WARNING USING ERRCODE = state, MESSAGE = report, DETAIL = coalesce(nullif(detail, ''), 'Its rows are kept.'),
        HINT = 'The next call tries again. To keep its rows, detach it.';
    RETURN '-- ' || snowflake_id.on_one_line(report);
END
$$;
COMMENT ON FUNCTION snowflake_id.report_failed_drop IS 'warns of a failed drop, and returns the same words as an SQL comment';

CREATE OR REPLACE FUNCTION snowflake_id.failed_drops()
RETURNS TABLE (tbl regclass, part regclass, cause text) LANGUAGE sql STABLE PARALLEL SAFE ROWS 10
SET search_path = pg_catalog, pg_temp
AS $$
    -- The table's owner can write anything here, so nothing in it is cast.
    SELECT inhparent, inhrelid, fields[2]
    FROM pg_partitioned_table
    JOIN pg_class ON oid = partrelid
    JOIN pg_description ON (classoid, objoid) = ('pg_type'::regclass, reltype)
    CROSS JOIN regexp_matches(description, '^([0-9]+) (.*)$', 'gn') AS fields
    JOIN pg_inherits ON inhparent = partrelid AND inhrelid::text = fields[1]
    WHERE starts_with(description, 'snowflake_failed_drops')
$$;
COMMENT ON FUNCTION snowflake_id.failed_drops IS 'the partitions that snowflake_partition() could not drop, and that are still attached';

CREATE OR REPLACE FUNCTION snowflake_id.failed_drops_statement(tbl regclass, parts regclass[], causes text[])
RETURNS SETOF text LANGUAGE sql STABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('COMMENT ON TYPE %s IS %L', reltype::regtype, wanted)
    FROM pg_class, obj_description(reltype, 'pg_type') AS present,
         (SELECT 'snowflake_failed_drops' || string_agg(format(E'\n%s %s', part::oid, snowflake_id.on_one_line(cause)), '')
          FROM unnest(parts, causes) AS failure (part, cause)) AS failures (wanted)
    WHERE oid = tbl AND wanted IS DISTINCT FROM present
      AND (wanted IS NOT NULL OR starts_with(present, 'snowflake_failed_drops'))
$$;
COMMENT ON FUNCTION snowflake_id.failed_drops_statement IS
    'the statement that records a table''s failed drops, or no row if the record is up to date';

-- From partition/expiry.sql.

-- Which partitions have expired. That a bound reads as old is no evidence that the rows are old: it may
-- be in another layout, or the clock may be wrong. So a partition is dropped only if all of this holds.
--
-- 1. Every ID that it takes has a time.
-- 2. Its bounds are known to be in the column's layout.
-- 3. The table has been in use for as long as "keep" since the partition's end.

-- snowflake_min_id() gives the start of a tick, and people choose whole minutes. In another layout
-- than its own, a bound is seldom the one and hardly ever the other.
CREATE OR REPLACE FUNCTION snowflake_id.bound_roundness(ids int8range, layout snowflake_layout)
RETURNS integer LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT min(CASE WHEN @extschema@.snowflake_min_id(read_as, layout) IS DISTINCT FROM bound THEN 0
                    WHEN extract(epoch FROM read_as) % 60 >= 1 THEN 1
                    ELSE 2 END)
    FROM unnest(ARRAY[lower(ids), upper(ids)]) AS bound,
    LATERAL (SELECT CASE WHEN bound BETWEEN 0 AND @extschema@.snowflake_max_id(timestamptz '9999-01-01', layout)
                         THEN @extschema@.snowflake_timestamp(bound, layout) END) AS decoded (read_as)
$$;
COMMENT ON FUNCTION snowflake_id.bound_roundness IS
    'in a layout, 2 if both bounds start a minute, 1 if both start a tick, and otherwise 0';

CREATE OR REPLACE FUNCTION snowflake_id.bounds_are_in_layout(part regclass, ids int8range, layout snowflake_layout, kept_since timestamptz)
RETURNS boolean LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET TimeZone = 'UTC'
AS $$
DECLARE
    widest_offset CONSTANT interval := '15 hours';
    roundness CONSTANT integer := snowflake_id.bound_roundness(ids, layout);
    label text := (SELECT substring(relname FROM '_((?:19|20|21)[0-9]{2}(?:[0-9]{2}|[0-9]{4}(?:_[0-9]{2})?)?)$')
                   FROM pg_class WHERE oid = part);
    starts timestamptz;
BEGIN
    IF roundness = 0 THEN
        RETURN false;
    END IF;
    -- A name that ends as partition_name() makes it says when the partition starts, in some time zone.
    IF label IS NOT NULL THEN
        starts := @extschema@.snowflake_timestamp(lower(ids), layout);
        RETURN label || substr('YYYY0101_00', length(label) + 1) COLLATE "C"
               BETWEEN to_char(starts - widest_offset, 'YYYYMMDD_HH24') AND to_char(starts + widest_offset, 'YYYYMMDD_HH24');
    END IF;
    -- Any other partition is in doubt if a preset explains its bounds as well, and has rows to keep between them.
    RETURN NOT EXISTS (
        SELECT FROM @extschema@.snowflake_layouts, CAST(name AS @extschema@.snowflake_layout) AS rival
        WHERE ids && int8range(@extschema@.snowflake_min_id(kept_since, rival),
                               @extschema@.snowflake_min_id(now() + interval '1 month', rival))
          AND snowflake_id.bound_roundness(ids, rival) >= roundness);
END
$$;
COMMENT ON FUNCTION snowflake_id.bounds_are_in_layout IS
    'whether the bounds of a partition that reads as expired are known to have been made in a layout';

CREATE OR REPLACE FUNCTION snowflake_id.extreme_id(tbl regclass, col name, aggregate name, ids int8range)
RETURNS bigint LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    id bigint;
BEGIN
    EXECUTE format('SELECT %1$I(%2$I) FROM %3$s WHERE %2$I >= $1 AND %2$I < $2', aggregate, col, tbl)
    INTO id USING lower(ids), upper(ids);
    RETURN id;
END
$$;
COMMENT ON FUNCTION snowflake_id.extreme_id IS 'the min or the max of the IDs that a table holds in a range';

CREATE OR REPLACE FUNCTION snowflake_id.before_first_row(tbl regclass, col name, ids int8range)
RETURNS int8multirange LANGUAGE sql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT multirange(ids * int8range(NULL, snowflake_id.extreme_id(tbl, col, 'min', ids)))
$$;
COMMENT ON FUNCTION snowflake_id.before_first_row IS 'that part of a range which lies below all of a table''s rows in it';

-- IDs grow evenly with time, so the functions below measure time in IDs.
CREATE OR REPLACE FUNCTION snowflake_id.ids_from(first_id bigint, ids int8multirange)
RETURNS numeric LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(sum(upper(run) - lower(run)), 0) FROM unnest(ids * multirange(int8range(first_id, NULL))) AS run
$$;
COMMENT ON FUNCTION snowflake_id.ids_from IS 'how many IDs of some bounded ranges are at or above one';

-- A run is a range of IDs that partitions cover without a gap. A clock that has jumped ahead leaves a
-- gap, and so does a job that has stopped; nothing tells the two apart. So a gap does not count. Nor do
-- the edges of the runs beside it: the run before it was created ahead of time, and the first partition
-- after it was created when its period had begun. There only the rows show what time has passed.
CREATE OR REPLACE FUNCTION snowflake_id.ids_of_time_in_use(tbl regclass, col name, covered int8multirange, past int8range, step_ids bigint)
RETURNS int8multirange LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    in_use int8multirange := covered * multirange(past);
    run int8range;
BEGIN
    FOR run IN SELECT unnest(covered * multirange(past)) LOOP
        IF upper(run) < upper(past) THEN
            in_use := in_use - multirange(run * int8range(snowflake_id.extreme_id(tbl, col, 'max', run), NULL));
        END IF;
        IF lower(run) > lower(past) THEN
            in_use := in_use - snowflake_id.before_first_row(
                tbl, col, int8range(lower(run), lower(run) + least(step_ids, upper(run) - lower(run))));
        END IF;
    END LOOP;
    RETURN in_use;
END
$$;
COMMENT ON FUNCTION snowflake_id.ids_of_time_in_use IS 'that part of the past, as IDs, which a table is known to have lived through';

CREATE OR REPLACE FUNCTION snowflake_id.expiry_bound(
    tbl regclass, col name, layout snowflake_layout, step interval, oldest_end bigint, kept_since timestamptz, present timestamptz
)
RETURNS bigint LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    present_id CONSTANT bigint := @extschema@.snowflake_min_id(present, layout);
    -- Months and days differ in length, so this is a little more than one step.
    step_ids CONSTANT bigint := @extschema@.snowflake_min_id(present + step * 1.125, layout) - present_id;
    still_to_keep bigint := present_id - @extschema@.snowflake_min_id(kept_since, layout);
    covered int8multirange := (SELECT range_agg(ids) FROM snowflake_id.partition_ranges(tbl));
    in_use int8multirange;
    run int8range;
BEGIN
    -- Past the layout's end, IDs no longer measure time.
    IF present_id = @extschema@.snowflake_min_id(timestamptz 'infinity', layout) THEN
        RETURN NULL;
    END IF;
    -- The rows can only lessen the time that counts, so this spares reading them.
    IF snowflake_id.ids_from(oldest_end, covered * multirange(int8range(NULL, present_id))) < still_to_keep THEN
        RETURN NULL;
    END IF;
    -- A partition up to MAXVALUE would hide any gap, so it counts only from its first row.
    SELECT int8range(lower(ids), present_id) INTO run FROM snowflake_id.partition_ranges(tbl)
    WHERE upper_inf(ids) AND ids @> present_id;
    IF FOUND THEN
        covered := covered - snowflake_id.before_first_row(tbl, col, run);
    END IF;
    -- It starts within the oldest partition, so that a gap right after that one is seen as a gap.
    in_use := snowflake_id.ids_of_time_in_use(tbl, col, covered, int8range(oldest_end - 1, present_id), step_ids);

    -- A jump into the next period leaves no gap. With long periods, the present one alone could then outweigh keep.
    SELECT int8range(lower(ids), present_id) INTO run FROM snowflake_id.partition_ranges(tbl)
    WHERE ids @> present_id AND present_id - lower(ids)::numeric BETWEEN still_to_keep AND step_ids AND step >= interval '1 month';
    IF FOUND THEN
        in_use := in_use - snowflake_id.before_first_row(tbl, col, run);
    END IF;

    FOR run IN SELECT unnest(in_use) ORDER BY 1 DESC LOOP
        IF upper(run) - lower(run) >= still_to_keep THEN
            RETURN upper(run) - still_to_keep;
        END IF;
        still_to_keep := still_to_keep - (upper(run) - lower(run));
    END LOOP;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION snowflake_id.expiry_bound IS
    'the highest bound after which a table has been in use for as long as from kept_since to the present, if there is one';

CREATE OR REPLACE FUNCTION snowflake_id.first_and_count(parts regclass[])
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT concat('partition ', parts[1], ' and ' || nullif(cardinality(parts) - 1, 0) || ' more')
$$;
COMMENT ON FUNCTION snowflake_id.first_and_count IS 'some partitions, as a message names them';

CREATE OR REPLACE FUNCTION snowflake_id.expired_partitions(
    tbl regclass, col name, layout snowflake_layout, step interval, kept_since timestamptz, present timestamptz
)
RETURNS SETOF regclass LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- These had expired at an earlier call. The gap that their dropped neighbours left does not undo that.
    overdue CONSTANT regclass[] := ARRAY(SELECT part FROM snowflake_id.failed_drops() AS failed WHERE failed.tbl = expired_partitions.tbl);
    aged record;
    measured boolean := false;
    expired_below bigint;
    doubtful regclass[];
    unproven regclass[];
BEGIN
    FOR aged IN
        SELECT part, ids FROM snowflake_id.partition_ranges(tbl)
        WHERE upper(ids) <= @extschema@.snowflake_min_id(kept_since, layout)
          AND lower(ids) >= snowflake_id.first_timed_id(layout)
          -- One that is being detached is wanted by someone.
          AND NOT detaching
        ORDER BY ids
    LOOP
        IF NOT snowflake_id.bounds_are_in_layout(aged.part, aged.ids, layout, kept_since) THEN
            doubtful := doubtful || aged.part;
            CONTINUE;
        END IF;
        IF NOT measured THEN
            expired_below := snowflake_id.expiry_bound(tbl, col, layout, step, upper(aged.ids), kept_since, present);
            measured := true;
        END IF;
        IF upper(aged.ids) <= expired_below OR aged.part = ANY (overdue) THEN
            RETURN NEXT aged.part;
        ELSE
            unproven := unproven || aged.part;
        END IF;
    END LOOP;

    IF doubtful IS NOT NULL THEN
        RAISE NOTICE 'keeping %: the bounds may be in another layout than "%"', snowflake_id.first_and_count(doubtful), layout
        USING HINT = 'Drop such a partition yourself when its rows are old enough.';
    END IF;
    IF unproven IS NOT NULL THEN
        RAISE NOTICE 'keeping %: time in which % was not in use does not count toward keep',
                     snowflake_id.first_and_count(unproven), tbl
        USING HINT = format('The clock says %s. If that is right, you can drop such a partition yourself.', present);
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.expired_partitions IS 'the partitions whose rows are known to be from before kept_since, oldest first';

-- From partition/partition.sql.

-- snowflake_partition(), which creates and drops the partitions of a table by the time in its key.

CREATE OR REPLACE FUNCTION snowflake_id.partition_key(tbl regclass, OUT col name, OUT layout snowflake_layout)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    SELECT attname INTO col
    FROM pg_partitioned_table JOIN pg_attribute ON (attrelid, attnum) = (partrelid, partattrs[0])
    WHERE (partrelid, partstrat, partnatts) = (tbl, 'r', 1)
      AND snowflake_id.base_type(atttypid) = 'bigint'::regtype;
    IF NOT FOUND THEN
        PERFORM snowflake_id.refuse_partitioning('42809', tbl,
            format('it is partitioned by %s, and not by range on one bigint column', pg_get_partkeydef(tbl)),
            'Name a table that was created with PARTITION BY RANGE on its snowflake key.');
    END IF;

    layout := snowflake_id.column_layout(tbl, col);
    IF layout IS NULL THEN
        PERFORM snowflake_id.refuse_partitioning('55000', tbl,
            format('nothing says which layout the IDs in column %I have', col),
            'Set its default to a plain call of snowflake_nextval(), with a constant layout or none, '
            'or give it a foreign key to such a column.');
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.partition_key IS 'the column that a table is partitioned by, and its layout';

CREATE OR REPLACE FUNCTION snowflake_id.lock_partitions(tbl regclass)
RETURNS void LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT (SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = tbl) THEN
        PERFORM snowflake_id.refuse_partitioning('42501', tbl, format('role %I does not own it', current_user),
            'Call snowflake_partition() as the table''s owner.');
    END IF;
    -- The weakest lock that keeps out other calls, and all else that adds or removes a partition.
    EXECUTE format('LOCK TABLE ONLY %s IN SHARE UPDATE EXCLUSIVE MODE', tbl);

    -- Queries on the catalogs follow the transaction's snapshot, and pg_partition_tree does not.
    -- Acting on an old list could drop a table that has been detached since.
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        IF ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = tbl AND NOT inhdetachpending ORDER BY 1)
           <> ARRAY(SELECT relid::oid FROM pg_partition_tree(tbl) WHERE level = 1 ORDER BY 1)
        THEN
            PERFORM snowflake_id.refuse_partitioning('40001', tbl,
                'they have changed since this transaction took its snapshot', 'Run the transaction again.');
        END IF;
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.lock_partitions IS 'keeps a table''s set of partitions as this transaction sees it';

CREATE OR REPLACE FUNCTION snowflake_id.prepare_partitioning(
    tbl regclass, step interval, ahead interval, keep interval, time_zone text, dry_run boolean
)
RETURNS TABLE (expired regclass, statements text[]) LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET TimeZone = 'UTC'
SET jit = off
AS $$
DECLARE
    most_periods CONSTANT integer := 100000;
    -- Each new partition holds several locks until commit, and the server's room for locks is fixed.
    most_new CONSTANT integer := 1000;
    key record;
    next_time timestamptz;
    since timestamptz;
    until timestamptz;
    kept_since timestamptz;
    parts name[];
    ranges int8range[];
BEGIN
    PERFORM snowflake_id.require_arguments('tbl, step, ahead, time_zone and dry_run',
                                           num_nulls(tbl, step, ahead, time_zone, dry_run));
    PERFORM snowflake_id.require_calendar(tbl, step, ahead, keep, time_zone);
    IF NOT EXISTS (SELECT FROM pg_partitioned_table WHERE partrelid = tbl) THEN
        PERFORM snowflake_id.refuse_partitioning('42809', tbl, 'it is not a partitioned table',
            'Name a table that was created with PARTITION BY RANGE on its snowflake key.');
    END IF;
    IF tbl IN (SELECT managed.tbl FROM snowflake_id.citus_tables() AS managed) THEN
        PERFORM snowflake_id.refuse_partitioning('0A000', tbl, 'Citus changes it only from the coordinator',
            'Connect to the coordinator.') WHERE snowflake_id.is_citus_worker();
        PERFORM snowflake_id.use_one_connection_per_node();
    END IF;
    IF NOT dry_run THEN
        PERFORM snowflake_id.lock_partitions(tbl);
    END IF;
    -- The partitions are read only from here on, so that the lock keeps other calls from changing them.
    key := snowflake_id.partition_key(tbl);

    -- The SET clause above restores the caller's zone on return.
    PERFORM set_config('TimeZone', time_zone, true);
    -- IDs that lead the clock need partitions further ahead, but never make a row expire sooner.
    next_time := snowflake_id.next_time(key.layout);
    since := least(now(), next_time);
    IF extract(epoch FROM next_time) - extract(epoch FROM since) + extract(epoch FROM ahead)
       > extract(epoch FROM step) * most_periods
    THEN
        PERFORM snowflake_id.refuse_partitioning('54000', tbl,
            format('%s past the next ID''s time, %s, is more than %s steps from now', ahead, next_time, most_periods),
            'Use a shorter ahead or a longer step.');
    END IF;
    -- An interval of mixed signs, such as '1 month -30 days', can lead into the past.
    until := greatest(next_time + ahead, next_time);

    SELECT array_agg(part ORDER BY ids), array_agg(ids ORDER BY ids) INTO parts, ranges
    FROM snowflake_id.missing_partitions(tbl, key.layout, step, since, until);
    IF cardinality(parts) > most_new THEN
        PERFORM snowflake_id.refuse_partitioning('54000', tbl,
            format('%s are missing until %s, and one call creates at most %s', cardinality(parts), until, most_new),
            'Use a longer step, or raise ahead over several transactions.');
    END IF;
    PERFORM snowflake_id.require_no_default_rows(tbl, key.col, ids)
    FROM unnest((SELECT range_agg(ids) FROM unnest(ranges) AS ids)) AS ids;

    -- The cap keeps the difference a valid time, and is older than every layout's epoch.
    kept_since := least(since - least(keep, interval '5000 years'), since);

    -- Drops come first, because they lock the parent. ATTACH locks the default partition, and to
    -- ask for the parent after that would deadlock with a query that takes them the other way round.
    IF keep IS NOT NULL THEN
        RETURN QUERY SELECT part, snowflake_id.dropping_statements(tbl, part)
        FROM snowflake_id.expired_partitions(tbl, key.col, key.layout, step, kept_since, since) AS part;
    END IF;
    RETURN QUERY SELECT NULL::regclass, snowflake_id.creating_statements(tbl, part, ids)
    FROM unnest(parts, ranges) AS missing (part, ids);
END
$$;
COMMENT ON FUNCTION snowflake_id.prepare_partitioning IS
    'checks and locks for snowflake_partition(), and returns the statements for each partition to drop or create';

-- The statements fire the user's event triggers, which need the caller's search_path. So this body
-- keeps it, qualifies every name, and uses no operator.
CREATE OR REPLACE FUNCTION snowflake_partition(
    tbl regclass,
    step interval,
    ahead interval DEFAULT '7 days',
    keep interval DEFAULT NULL,
    time_zone text DEFAULT 'UTC',
    dry_run boolean DEFAULT false
)
RETURNS SETOF text LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
AS $$
DECLARE
    change record;
    statement pg_catalog.text;
    failure record;
    gave_up_waiting boolean := false;
    failed_parts pg_catalog.regclass[] := '{}';
    causes pg_catalog.text[] := '{}';
BEGIN
    FOR change IN SELECT * FROM snowflake_id.prepare_partitioning(tbl, step, ahead, keep, time_zone, dry_run) LOOP
        IF dry_run THEN
            NULL;
        ELSIF change.expired IS NULL THEN
            FOREACH statement IN ARRAY change.statements LOOP
                EXECUTE statement;
            END LOOP;
        ELSE
            -- Queries queue behind a drop that waits for its lock. So once one has given up, the rest fail with it.
            IF NOT gave_up_waiting THEN
                failure := snowflake_id.try_statements(change.statements);
                gave_up_waiting := failure.was_waiting;
            END IF;
            IF failure.cause IS NOT NULL THEN
                failed_parts := pg_catalog.array_append(failed_parts, change.expired);
                causes := pg_catalog.array_append(causes, failure.cause);
                RETURN NEXT snowflake_id.report_failed_drop(change.expired, failure.state, failure.cause, failure.detail);
                CONTINUE;
            END IF;
        END IF;
        RETURN QUERY SELECT pg_catalog.unnest(change.statements);
    END LOOP;

    IF keep IS NOT NULL AND NOT dry_run THEN
        FOR statement IN SELECT snowflake_id.failed_drops_statement(tbl, failed_parts, causes) LOOP
            EXECUTE statement;
        END LOOP;
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_partition(regclass, interval, interval, interval, text, boolean) IS
    'creates the coming partitions of a table, drops the expired ones, and returns the statements that do it';

-- From portable/privileges.sql.

-- Any role may generate and read, but only the owner may set a counter or change a state, whatever
-- ALTER DEFAULT PRIVILEGES has given or withheld.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format('REVOKE ALL ON %s FROM %s', oid::regclass,
                      CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
        FROM pg_class, aclexplode(relacl)
        WHERE relnamespace = 'snowflake_id'::regnamespace AND relname ~ '^(twitter|js53)_(counter|state)$'
          AND grantee <> relowner
        UNION ALL
        -- The health check shows what only the owner could see otherwise.
        SELECT format(CASE WHEN proname IN ('snowflake_health', 'snowflake_check')
                           THEN 'REVOKE ALL ON ROUTINE %1$s FROM PUBLIC; GRANT EXECUTE ON ROUTINE %1$s TO pg_monitor'
                           ELSE 'GRANT EXECUTE ON ROUTINE %s TO PUBLIC' END, oid::regprocedure)
        FROM pg_proc
        -- The functions that this run has written, and none of the user's own.
        WHERE xmin = (SELECT xmin FROM pg_proc WHERE oid = 'snowflake_nextval()'::regprocedure)
          AND pronamespace IN ('@extschema@'::regnamespace, 'snowflake_id'::regnamespace)
          AND (pronamespace = 'snowflake_id'::regnamespace OR starts_with(proname, 'snowflake_'))
          AND proname NOT IN ('snowflake_set_node_id', 'snowflake_advance')
    LOOP
        EXECUTE statement;
    END LOOP;
END
$$;

GRANT SELECT ON snowflake_layouts TO PUBLIC;
GRANT USAGE ON SCHEMA snowflake_id TO PUBLIC;
GRANT SELECT, USAGE ON snowflake_id.twitter_counter, snowflake_id.js53_counter TO PUBLIC;
GRANT SELECT ON snowflake_id.twitter_state, snowflake_id.js53_state TO PUBLIC;
$sources$, '@extschema@', pg_catalog.quote_ident(home));

PERFORM pg_catalog.set_config(name, value, true) FROM unnest(settings, callers_values) AS each (name, value);
END
$edition$;
