-- snowflake_id 0.4.0, the plain-SQL edition, for PostgreSQL 14 to 19. MIT licence.
-- Features: key. Built by `scripts/assemble-sql plain key`, so edit the sources.
-- Run it as the database's owner. The public functions go into the current schema, and the rest into
-- the schema snowflake_id. It is one statement, so it takes effect whole or not at all.
DO $edition$
DECLARE
    settings CONSTANT text[] := '{search_path, standard_conforming_strings, client_min_messages}';
    callers_values CONSTANT text[] := ARRAY(SELECT pg_catalog.current_setting(pg_catalog.unnest(settings)));
    home CONSTANT name := coalesce(
        (SELECT nspname FROM pg_catalog.pg_proc JOIN pg_catalog.pg_namespace ON pg_namespace.oid = pronamespace
         WHERE proname = 'snowflake_set_node_id' AND pg_catalog.to_regnamespace('snowflake_id') <> 0
         ORDER BY pg_proc.oid LIMIT 1), pg_catalog.current_schema());
    sources text;
    clash text;
    detail text;
    hint text;
BEGIN
sources := $sources$
-- From portable/begin.sql.
DO $$
DECLARE
    installed text := '0.4.0';
BEGIN
    -- With pg_tle, this file is itself the script of an extension named snowflake_id. The call below
    -- always fails, and its error tells whether such a script is running.
    BEGIN
        PERFORM pg_extension_config_dump(0::regclass, '') FROM pg_extension WHERE extname = 'snowflake_id';
    EXCEPTION
        WHEN undefined_table THEN
        WHEN feature_not_supported THEN
            RAISE duplicate_object USING
                MESSAGE = 'this database has the snowflake_id extension',
                HINT = 'A database has one edition. To change it, restore a dump into a new database.';
    END;
    IF to_regnamespace('snowflake_id') IS NULL THEN
        CREATE SCHEMA snowflake_id;
    ELSIF to_regprocedure('snowflake_id.release()') IS NOT NULL THEN
        installed := snowflake_id.release();
    ELSIF to_regprocedure('snowflake_set_node_id(integer)') IS NOT NULL THEN
        installed := CASE WHEN to_regproc('snowflake_id.known_layout') IS NULL THEN '0.2.0' ELSE '0.3.0' END;
    END IF;
    -- The features of two releases don't work together, so only the whole file replaces another release.
    IF installed <> '0.4.0' AND 'key' <> 'all'
       OR string_to_array(installed, '.')::integer[] > string_to_array('0.4.0', '.')::integer[] THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'this file of snowflake_id 0.4.0 cannot replace release ' || installed,
            HINT = 'Run the whole file, snowflake_id.sql, of the newer of the two releases.';
    END IF;
    PERFORM set_config('snowflake_update.old_release', coalesce(nullif(installed, '0.4.0'), ''), true);
    -- Notes what the owner has revoked. A schema without any grant is new, or has lost them all in a restore.
    PERFORM set_config('snowflake_update.revoked', coalesce(array_agg(proname), '{}')::text, true) FROM pg_proc
    WHERE proname ^@ 'snowflake_' AND NOT has_function_privilege('public', oid, 'EXECUTE')
      AND pg_function_is_visible(oid) AND (SELECT nspacl IS NOT NULL FROM pg_namespace WHERE nspname = 'snowflake_id');
END $$;

-- The release that is installed.
CREATE OR REPLACE FUNCTION snowflake_id.release() RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp RETURN '0.4.0';

-- From portable/key/layout.sql.
-- Layouts. An ID holds a tick, a node number and a sequence number. A layout's ticks are `unit`
-- milliseconds long, and count from its epoch, which is in Unix milliseconds.
--
-- A helper whose body follows RETURN is bound when it is created, so no search_path can change it.
-- The planner inlines it, and folds a constant layout away.

DO $$
BEGIN
    IF to_regtype('snowflake_layout') IS NULL THEN
        CREATE DOMAIN snowflake_layout AS text;
        -- The IDs from first_id to last_id have a time, which a float8 holds exactly. The first hour
        -- has none, because the numbers of a former sequence lie there.
        CREATE TYPE snowflake_id.layout AS (
            name text, epoch bigint, ticks bigint, node_bits integer, sequence_bits integer,
            low_bits integer, time_bits integer, worker_bits integer, unit integer,
            sequence_shift integer, datacenter_shift integer, worker_shift integer,
            first_id bigint, last_id bigint);
    END IF;
END $$;

-- The parts of each preset. They are the widths of time, datacenter, worker and sequence; whether the
-- sequence lies above the node, and the worker above the datacenter; the unit; and the epoch.
CREATE OR REPLACE FUNCTION snowflake_id.presets() RETURNS jsonb LANGUAGE sql STABLE PARALLEL SAFE
RETURN '{
    "twitter":    "{41,5,5,12,0,0,1,1288834974657}",    "leaf":           "{41,0,10,12,0,0,1,1288834974657}",
    "js53":       "{40,0,5,8,0,0,1,1767225600000}",     "discord":        "{42,5,5,12,0,0,1,1420070400000}",
    "instagram":  "{41,0,13,10,0,0,1,1314220021721}",   "baidu":          "{28,0,22,13,0,0,1000,1463673600000}",
    "sonyflake":  "{39,0,16,8,1,0,10,1409529600000}",   "sonyflake2":     "{39,0,16,8,1,0,10,1735689600000}",
    "pgedge":     "{41,0,10,12,0,0,1,1672531200000}",   "shardingsphere": "{41,0,10,12,0,0,1,1477958400000}",
    "snowid":     "{42,0,10,12,0,0,1,1704067200000}",   "tsid":           "{42,0,10,12,0,0,1,1577836800000}",
    "mastodon":   "{48,0,0,16,0,0,1,0}",                "clickhouse":     "{41,0,10,12,0,0,1,0}"}'::jsonb;

-- A spec's epoch in Unix milliseconds, or null unless it has exactly one reading.
CREATE OR REPLACE FUNCTION snowflake_id.read_epoch(value text)
RETURNS bigint LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    part text[];
BEGIN
    -- Other numbers without a unit could be seconds, or a date.
    IF value ~ '^(0|\d{13}|[4-9]\d[2-9]\d{9}|-{0,1}\d{1,13} *m{0,1}s)$' THEN
        RETURN rtrim(value, ' ms')::bigint * CASE WHEN value ~ '[^m]s' THEN 1000 ELSE 1 END;
    END IF;
    part := regexp_match(value, '^([12]\d{3}-(0{0,1}[1-9]|1[012])-)(\d{1,2})($|[t ]'
        '(([01]\d|2[0-3])(:[0-5]\d){1,2}|([01]\d|2[0-3])(:[0-5]\d){2}\.\d{1,3}) *'
        '(z|utc|([+-](0\d|1[0-4])(:{0,1}[0-5]\d){0,1}))$)');
    -- A day that its month lacks falls in the next one.
    RETURN CASE WHEN extract(day FROM (part[1] || 1)::date + part[3]::integer - 1) = part[3]::integer
        THEN 1000 * extract(epoch FROM concat(part[1], part[3], ' ', coalesce(part[5], '00:00'),
                                              coalesce(part[11], '+00'))::timestamptz) END;
END $$;

-- The parts of a spec in lower case, as presets() lists them, or null if it is not valid.
CREATE OR REPLACE FUNCTION snowflake_id.read_spec(spec text)
RETURNS bigint[] LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- As in ';time=41;worker=10;sequence=12;epoch=2025-01-01;'.
    parts CONSTANT text := replace(regexp_replace(btrim(translate(spec, E',;{}"''\t\r\n', repeat(' ', 9))),
        ' *([a-z]+) *(=>|:=|=|:) *', ';\1=', 'g'), ';node=', ';worker=') || ';';
    fields CONSTANT text := regexp_replace(
        regexp_replace(parts, ';unit=(\d{1,4}ms|1s);', ';'), ';epoch=[^;]*', '');
    names CONSTANT text := regexp_replace(fields, '=\d{1,2};', ' ', 'g');
    p bigint[];
BEGIN
    IF replace(replace(names, 'worker datacenter', 'worker'), 'datacenter worker', 'worker')
       ~ '^;time (sequence |sequence (worker|datacenter) |(worker|datacenter) sequence )$'
       AND names !~ 'worker.*worker|datacenter.*datacenter' THEN
        p := ARRAY[substring(fields, 'time=(\d+)'), coalesce(substring(fields, 'datacenter=(\d+)'), '0'),
                   coalesce(substring(fields, 'worker=(\d+)'), '0'), substring(fields, 'sequence=(\d+)')];
        p := p || ARRAY[(names ~ 'time sequence' AND p[4] > 0 AND p[2] + p[3] > 0)::integer,
                        (names ~ 'worker datacenter' AND p[2] > 0 AND p[3] > 0)::integer,
                        coalesce(substring(replace(parts, 'unit=1s', 'unit=1000'), 'unit=(\d+)')::integer, 1),
                        snowflake_id.read_epoch(substring(parts, ';epoch=([^;]*)'))];
    END IF;
    -- Epochs lie from 1900 to 2199.
    RETURN CASE WHEN p[1] > 0 AND p[2] + p[3] <= 31 AND p[4] <= 20 AND p[1] + p[2] + p[3] + p[4] <= 64
                 AND p[7] BETWEEN 1 AND 1000 AND p[8] BETWEEN -2208988800000 AND 7258118399999 THEN p END;
END $$;

-- The layout that a preset's name or a spec stands for, or null.
CREATE OR REPLACE FUNCTION snowflake_id.known_layout(name text)
RETURNS snowflake_id.layout LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    word text := translate(lower(left(name, 1025) COLLATE "C"), E' \t\r\n-_"'',;{}', '');
    p bigint[];
    l snowflake_id.layout;
BEGIN
    word := CASE WHEN word IN ('default', 'hutool', 'mybatisplus') THEN 'twitter'
                 WHEN word = 'pgsnowid' THEN 'snowid' ELSE word END;
    p := snowflake_id.presets() ->> word;
    IF p IS NULL AND octet_length(name) <= 1024 THEN
        p := snowflake_id.read_spec(lower(name COLLATE "C"));
        word := coalesce((SELECT key FROM jsonb_each_text(snowflake_id.presets()) WHERE value = p::text), name);
    END IF;
    l := ROW(word, p[8], 0, p[2] + p[3], p[4], p[2] + p[3] + p[4], p[1], p[3], p[7], p[5] * (p[2] + p[3]),
             (1 - p[5]) * p[4] + (1 - p[6]) * p[3], (1 - p[5]) * p[4] + p[6] * p[2], 0, 0);
    l.ticks := 1::bigint << least(l.time_bits, 63 - l.low_bits, 62);
    -- 'default' marks a layout that was left out, where smaller IDs may be of another; see assumed.sql.
    l.first_id := CASE name WHEN 'default' THEN 1::bigint << 53 ELSE
        least(ceil(3600000.0 / l.unit) * (1::bigint << l.low_bits), 9223372036854775807) END;
    l.last_id := least(l.ticks, greatest(4294967296000 - l.epoch, 0) / l.unit)::numeric * (1::bigint << l.low_bits) - 2;
    RETURN CASE WHEN p IS NOT NULL THEN l END;
END $$;

-- The same, but it refuses what stands for none.
CREATE OR REPLACE FUNCTION snowflake_id.layout_named(name text)
RETURNS snowflake_id.layout LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- The usual names are worked out only once, when this is planned.
    l snowflake_id.layout := CASE name WHEN 'twitter' THEN snowflake_id.known_layout('twitter')
        WHEN 'default' THEN snowflake_id.known_layout('default') WHEN 'js53' THEN snowflake_id.known_layout('js53') END;
BEGIN
    IF l.name IS NULL THEN
        l := coalesce((snowflake_id.admitted_layouts() ->> name)::snowflake_id.layout, snowflake_id.known_layout(name));
    END IF;
    IF l.name IS NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = concat('invalid snowflake layout: "', left(name, 120), '"'),
            HINT = 'Use a preset such as ''twitter'' or ''js53'', or a spec of at most 64 bits such as '
                   '''time=41 worker=10 sequence=12 unit=1ms epoch=2025-01-01''. Write its epoch as '
                   'a date, as 2025-01-01T00:00:00+08:00, or as 1735689600000ms.';
    END IF;
    RETURN l;
END $$;

-- The ticks from the epoch to a time, with their fraction. They may be infinite.
CREATE OR REPLACE FUNCTION snowflake_id.ticks_at(l snowflake_id.layout, ts timestamptz)
RETURNS numeric LANGUAGE sql STABLE PARALLEL SAFE RETURN (extract(epoch FROM ts) * 1000 - l.epoch) / l.unit;

-- When a tick starts, or null if that is past the end of timestamptz.
CREATE OR REPLACE FUNCTION snowflake_id.time_of(l snowflake_id.layout, tick bigint)
RETURNS timestamptz LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN l.epoch + tick::numeric * l.unit < 9224318016000000 THEN
    -- Whole days go first, so that each product is exact in a float8.
    timestamptz '2000-01-01 00:00Z' + ((l.epoch + tick * l.unit) / 86400000 - 10957) * interval '24 hours'
    + mod(l.epoch + tick * l.unit, 86400000) * interval '1 ms' END;

-- Some bits of a number.
CREATE OR REPLACE FUNCTION snowflake_id.bits(number bigint, shift integer, width integer)
RETURNS bigint LANGUAGE sql STABLE PARALLEL SAFE RETURN (number >> shift) & ((1::bigint << width) - 1);

-- The ID with a tick, a node number and a sequence number.
CREATE OR REPLACE FUNCTION snowflake_id.pack(l snowflake_id.layout, tick bigint, node bigint, sequence bigint)
RETURNS bigint LANGUAGE sql STABLE PARALLEL SAFE
RETURN (tick << l.low_bits) | (sequence << l.sequence_shift) | (node >> l.worker_bits << l.datacenter_shift)
       | (snowflake_id.bits(node, 0, l.worker_bits) << l.worker_shift);

-- Refuses a node number or a sequence number that is too wide.
CREATE OR REPLACE FUNCTION snowflake_id.require_field(l snowflake_id.layout, field text, value bigint, bits integer)
RETURNS void LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (value >> bits = 0) IS NOT TRUE THEN
        RAISE numeric_value_out_of_range USING
            MESSAGE = concat(field, ' ', coalesce(value::text, 'NULL'), ' does not fit layout "', l.name, '"'),
            HINT = concat('Use a ', field, ' from 0 to ', (1::bigint << bits) - 1, '.');
    END IF;
END $$;

-- From portable/key/counter.sql.
-- The generator's state. Each width of sequence number, 0, 2, ... 12 bits, has three sequences.
--
-- The counter changes only by nextval(). It starts at -2^62, so that lastval() is no row's key.
-- The state is offset * 1024 + node. The count plus the offset is a position: a tick of the default
-- layout and a sequence number. A call that finds the position behind the clock raises the offset.
-- The seal repeats the node number in another form, so a script that changes all sequences breaks it.
--
-- PostgreSQL logs a sequence's value before a row can hold it, and pg_dump reads sequences after it
-- takes its snapshot. So after a crash or a restore, the position is above every stored ID.

DO $$
DECLARE
    name text;
    in_tle CONSTANT boolean := EXISTS (SELECT FROM pg_extension WHERE extname = 'snowflake_id');
BEGIN
    FOR name IN SELECT concat('snowflake_id.', width, kind)
                FROM unnest('{bits0,bits2,bits4,bits6,js53,bits10,twitter}'::text[]) AS width,
                     unnest('{_state,_counter,_seal}'::text[]) AS kind
    LOOP
        IF to_regclass(name) IS NULL THEN
            EXECUTE concat('CREATE SEQUENCE ', name, ' MINVALUE -9223372036854775808 START 0');
            -- A dump leaves an extension's sequences out unless they are marked.
            PERFORM pg_extension_config_dump(name::regclass, '') WHERE in_tle;
        END IF;
        -- Only the owner may set a sequence, whatever ALTER DEFAULT PRIVILEGES has given.
        EXECUTE concat('REVOKE ALL ON ', name, ' FROM PUBLIC', (
            SELECT string_agg(', ' || grantee::regrole::text, '') FROM pg_class, aclexplode(relacl)
            WHERE oid = name::regclass AND grantee NOT IN (0, relowner)),
            '; GRANT SELECT', CASE WHEN name ~ 'counter' THEN ', USAGE' END, ' ON ', name, ' TO PUBLIC');
    END LOOP;
    -- This repeats the node number, because logical replication copies sequences but no function.
    -- With pg_tle a dump does not copy it either, so there -1 stands for any number.
    IF to_regproc('snowflake_id.recorded_node') IS NULL THEN
        EXECUTE 'CREATE FUNCTION snowflake_id.recorded_node() RETURNS integer STABLE RETURN ' || -in_tle::integer;
    END IF;
    GRANT EXECUTE ON FUNCTION snowflake_id.recorded_node TO PUBLIC;
END $$;

-- The counter, the state or the seal of a width.
CREATE OR REPLACE FUNCTION snowflake_id.sequence(kind text, width integer) RETURNS regclass LANGUAGE sql STABLE
RETURN concat('snowflake_id.', ('[0:12]={bits0,-,bits2,-,bits4,-,bits6,-,js53,-,bits10,-,twitter}'::text[])[width],
              '_', kind)::regclass;

-- The least position that can still be taken. Only a script makes a counter positive, which could overflow.
CREATE OR REPLACE FUNCTION snowflake_id.coming(width integer, state bigint) RETURNS bigint LANGUAGE sql VOLATILE
RETURN int8smaller(pg_sequence_last_value(snowflake_id.sequence('counter', width)), 0)
       + 4611686018427387905 + (state >> 10);

-- The tick of that position.
CREATE OR REPLACE FUNCTION snowflake_id.coming_tick(width integer) RETURNS bigint LANGUAGE sql VOLATILE
RETURN snowflake_id.coming(width, pg_sequence_last_value(snowflake_id.sequence('state', width))) >> width;

-- Stores a state, with its offset raised if need be, so that no later position is before a tick.
CREATE OR REPLACE FUNCTION snowflake_id.store_state(width integer, states regclass, state bigint, tick bigint)
RETURNS bigint LANGUAGE sql VOLATILE
RETURN setval(states, state + (int8larger(0, (tick << width) - snowflake_id.coming(width, state)) << 10));

-- The default layout's tick at a time. The fraction makes the cast round down.
CREATE OR REPLACE FUNCTION snowflake_id.tick_at(ts timestamptz) RETURNS bigint LANGUAGE sql STABLE
RETURN (date_part('epoch', ts) * 1000 - 1288834974657.4995)::bigint;

-- The lower half of the seal for a node number.
CREATE OR REPLACE FUNCTION snowflake_id.seal_for(node bigint) RETURNS bigint LANGUAGE sql STABLE
RETURN (node + 1) * 1000003;

-- The upper half of a seal that is written now: a hash of this database, plus recorded_node(). So it
-- vouches for a new number as long as the change of recorded_node() is not committed.
CREATE OR REPLACE FUNCTION snowflake_id.signature()
RETURNS bigint LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
RETURN (SELECT hashtext(concat(system_identifier, ' ', oid)) / 2 + snowflake_id.recorded_node()
        FROM pg_control_system(), pg_database WHERE datname = current_database());

-- Whether a counter and its state are 'sound', 'altered', or 'subscribed' to another database's. It is
-- IMMUTABLE so that it runs when its caller is planned, which ALTER SEQUENCE makes happen again.
CREATE OR REPLACE FUNCTION snowflake_id.condition(counter regclass, state regclass)
RETURNS text LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    options CONSTANT record := pg_sequence_parameters(counter);
BEGIN
    IF options.increment <> 1::bigint OR options.cache_size <> 1::bigint OR options.cycle_option
       OR pg_relation_size(counter, 'init') <> 0::bigint OR pg_relation_size(state, 'init') <> 0::bigint THEN
        RETURN 'altered';
    ELSIF pg_relation_size('pg_subscription_rel', 'main') <> 0::bigint THEN
        RETURN coalesce((SELECT 'subscribed' FROM pg_subscription_rel WHERE srrelid = state LIMIT 1), 'sound');
    END IF;
    RETURN 'sound';
END $$;

-- Takes the lock that a writer of a state or a seal must hold, whose first key is pg_class's OID. It
-- returns false without the lock once another has moved the position up to a tick. Nobody queues, since a
-- crowd would then take turns, and could run into lock_timeout. The holder rolls its block back, which
-- frees the lock at once, as a cancel would, and leaves setval() done.
CREATE OR REPLACE FUNCTION snowflake_id.lock_state(width integer, tick bigint)
RETURNS boolean LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    states CONSTANT regclass := snowflake_id.sequence('state', width);
    tries integer := 0;
BEGIN
    WHILE NOT pg_try_advisory_xact_lock(1259, states::integer) LOOP
        -- A holder that is running needs only microseconds.
        tries := tries + 1;
        PERFORM pg_sleep(0.001) WHERE tries > 5;
        IF snowflake_id.coming_tick(width) >= tick THEN
            RETURN false;
        END IF;
    END LOOP;
    RETURN true;
END $$;

-- Whether a width's sequences come from a schema-only dump of a database without a number. Restarted ones
-- are unused too, but have new files, and those that a script has set are not at 0.
CREATE OR REPLACE FUNCTION snowflake_id.is_blank(width integer, OUT blank boolean) LANGUAGE plpgsql VOLATILE
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE 'SELECT last_value = 0 AND NOT is_called AND pg_relation_filenode(tableoid) = tableoid '
            'AND snowflake_id.recorded_node() <= 0 FROM ' || snowflake_id.sequence('state', width) INTO blank;
END $$;

-- Gives a width's sequences the position at a tick and a node number, and returns the state.
CREATE OR REPLACE FUNCTION snowflake_id.initialize(width integer, tick bigint, node integer)
RETURNS bigint LANGUAGE sql VOLATILE SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT setval(snowflake_id.sequence('counter', width), -4611686018427387905),
           setval(snowflake_id.sequence('seal', width), (snowflake_id.signature() << 32) + snowflake_id.seal_for(node));
    SELECT setval(snowflake_id.sequence('state', width), (tick << width << 10) + node);
END;

-- The node number in a width's state. It refuses if somebody else has changed the sequences.
CREATE OR REPLACE FUNCTION snowflake_id.checked_node(width integer) RETURNS integer LANGUAGE plpgsql VOLATILE
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    counter CONSTANT regclass := snowflake_id.sequence('counter', width);
    states CONSTANT regclass := snowflake_id.sequence('state', width);
    node integer;
    seal bigint;
    fault text;
BEGIN
    PERFORM snowflake_id.lock_state(width, NULL);
    -- A query fails if a grant is missing, and does not take the lock that marks a writer; see generate.sql.
    EXECUTE concat('SELECT state.last_value & 1023, seal.last_value FROM ', states, ' AS state, ',
                   snowflake_id.sequence('seal', width), ' AS seal, ', counter, ' AS counter ',
                   'WHERE state.is_called AND seal.is_called AND counter.is_called AND counter.last_value < 0')
    INTO node, seal;
    fault := CASE
        WHEN snowflake_id.condition(counter, states) = 'altered' THEN 'were altered or made unlogged'
        WHEN node IS NULL AND snowflake_id.is_blank(width) THEN NULL
        WHEN node IS NULL OR seal & 4294967295 <> snowflake_id.seal_for(node) THEN 'were reset, or set by a script'
        WHEN snowflake_id.recorded_node() NOT IN (node, -1) AND seal >> 32 <> snowflake_id.signature()
          OR snowflake_id.condition(counter, states) = 'subscribed'
             AND abs((seal >> 32) - snowflake_id.signature()) > 1024 THEN 'were copied from node ' || node END;
    IF fault IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'cannot generate IDs, because the sequences in schema snowflake_id ' || fault,
            HINT = 'Leave those sequences out of scripts and publications. As the owner, call snowflake_set_node_id() '
                   'with this database''s own number, and then snowflake_advance() with its newest ID.';
    END IF;
    RAISE SQLSTATE 'SF000';
EXCEPTION WHEN SQLSTATE 'SF000' THEN
    RETURN coalesce(node, 0);
END $$;

-- Moves a position up to the clock, and returns true. Any role may call this, so it takes only a width.
CREATE OR REPLACE FUNCTION snowflake_id.catch_up(width integer)
RETURNS boolean LANGUAGE plpgsql VOLATILE STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    states CONSTANT regclass := snowflake_id.sequence('state', width);
    tick CONSTANT bigint := snowflake_id.tick_at(clock_timestamp());
    state bigint;
BEGIN
    IF tick >= '2199023255551' THEN
        PERFORM snowflake_id.refuse_to_generate(snowflake_id.layout_named('twitter'), tick, 0);
    ELSIF pg_try_advisory_xact_lock(1259, states::integer) OR snowflake_id.lock_state(width, tick) THEN
        state := pg_sequence_last_value(states);
        IF state IS NULL THEN
            state := CASE WHEN snowflake_id.is_blank(width) THEN snowflake_id.initialize(width, 0, 0) END;
        END IF;
        state := snowflake_id.store_state(width, states, state, tick);
    END IF;
    RAISE SQLSTATE 'SF000';
EXCEPTION WHEN SQLSTATE 'SF000' THEN
    RETURN true;
END $$;

-- From portable/key/generate.sql.
-- Generating, from the state in counter.sql.
--
-- For the sake of polling, a transaction first announces a tick that none of its IDs is before. It takes
-- a shared advisory lock, whose key holds the tick, and for which nobody waits. A rollback to a savepoint
-- frees that lock, yet the ID may still be stored. So the transaction also takes a transaction ID and
-- reads the seal, whose locks both last until it ends.

-- The advisory lock's key for tick 0.
CREATE OR REPLACE FUNCTION snowflake_id.lock_keys(width integer) RETURNS bigint LANGUAGE sql STABLE
RETURN (1397115904 + (12 - width) * 512)::bigint << 32;

-- The tick to announce in a transaction that may have drawn IDs before a rollback to a savepoint. No ID
-- is older than its transaction. Where that would hold back too much, the seal's lock tells.
CREATE OR REPLACE FUNCTION snowflake_id.earliest_tick(seal regclass, tick bigint)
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
CREATE OR REPLACE FUNCTION snowflake_id.refuse_to_generate(l snowflake_id.layout, tick bigint, node bigint)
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
CREATE OR REPLACE FUNCTION snowflake_id.width(l snowflake_id.layout) RETURNS integer LANGUAGE sql STABLE
RETURN least(l.sequence_bits, 12) & 14;

-- Draws an ID in a layout.
CREATE OR REPLACE FUNCTION snowflake_id.draw(l snowflake_id.layout) RETURNS bigint LANGUAGE plpgsql VOLATILE STRICT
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
CREATE OR REPLACE FUNCTION snowflake_id.admitted_layout(name text, gets_column boolean)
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
CREATE OR REPLACE FUNCTION snowflake_nextval() RETURNS bigint LANGUAGE sql VOLATILE STRICT
-- Every insert inlines this, and a short text is quicker to read than a stored tree.
AS 'SELECT snowflake_id.next_twitter_id()';
COMMENT ON FUNCTION snowflake_nextval() IS 'A new ID.';

-- A new ID in a layout.
CREATE OR REPLACE FUNCTION snowflake_nextval(layout snowflake_layout) RETURNS bigint LANGUAGE sql VOLATILE STRICT
RETURN snowflake_id.draw(snowflake_id.admitted_layout(layout, false));
COMMENT ON FUNCTION snowflake_nextval(snowflake_layout) IS 'A new ID in a layout.';

-- Another name for snowflake_nextval.
CREATE OR REPLACE FUNCTION snowflake_id() RETURNS bigint LANGUAGE sql VOLATILE STRICT
AS 'SELECT snowflake_id.next_twitter_id()';
COMMENT ON FUNCTION snowflake_id() IS 'Another name for snowflake_nextval.';

-- Another name for snowflake_nextval.
CREATE OR REPLACE FUNCTION snowflake_id(layout snowflake_layout) RETURNS bigint LANGUAGE sql VOLATILE STRICT
RETURN snowflake_id.draw(snowflake_id.admitted_layout(layout, false));
COMMENT ON FUNCTION snowflake_id(snowflake_layout) IS 'Another name for snowflake_nextval.';

-- From portable/key/assumed.sql.
-- Refuses a call that leaves its layout out, in a database where a column has another layout.
--
-- The default of each such argument is a call of assume(). That is IMMUTABLE, so the planner runs it
-- once, and never for a layout that is written out.

-- The layout for a call that names none, and either reads an ID or makes one.
CREATE OR REPLACE FUNCTION snowflake_id.assume(reads_id boolean)
RETURNS snowflake_layout LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    other record;
    assumed text := 'twitter';
    locked oid[];
BEGIN
    -- Every dump has these two settings, and must restore whatever it holds.
    IF NOT EXISTS (SELECT FROM snowflake_id.layout_defaults())
       OR current_setting('check_function_bodies') = 'off' AND current_setting('row_security') = 'off' THEN
        RETURN assumed;
    END IF;
    FOR other IN SELECT * FROM snowflake_id.other_layouts() LOOP
        -- With 'default', checked_time() refuses an ID that is small enough to be of this layout.
        assumed := CASE WHEN reads_id AND snowflake_id.is_narrow(other.l) THEN 'default' ELSE assumed END;
        CONTINUE WHEN reads_id AND snowflake_id.is_narrow(other.l);
        -- A table's own definition goes on working, in a transaction that uses no row of the other layout.
        locked := ARRAY(SELECT relation FROM pg_locks WHERE pid = pg_backend_pid());
        CONTINUE WHEN EXISTS (SELECT FROM snowflake_id.forgetful_definitions(NOT reads_id) WHERE tbl = ANY (locked))
            AND NOT EXISTS (SELECT FROM unnest(other.tables) AS tbl
                            WHERE CASE WHEN tbl = ANY (locked) THEN pg_relation_size(tbl) > 0 END);
        RAISE invalid_parameter_value USING
            MESSAGE = concat('a function was called without a layout, but table ', other.tables[1]::regclass,
                             ' holds IDs in ', coalesce('layout "' || (other.l).name || '"', 'another layout')),
            HINT = concat('Pass the layout as the last argument of each call: ',
                          quote_literal((other.l).name) || ' for that table, and ', '''twitter'' for the default.');
    END LOOP;
    RETURN assumed;
END $$;

-- The layout of a call that reads an ID, and names none.
CREATE OR REPLACE FUNCTION snowflake_id.assumed_for_ids() RETURNS snowflake_layout LANGUAGE sql STABLE PARALLEL SAFE
RETURN snowflake_id.assume(true);

-- The layout of a call that makes an ID or a bound, and names none.
CREATE OR REPLACE FUNCTION snowflake_id.assumed_for_bounds() RETURNS snowflake_layout LANGUAGE sql STABLE PARALLEL SAFE
RETURN snowflake_id.assume(false);

-- Whether every ID of a layout is below 2^53, as none of the default layout is since November 2010.
CREATE OR REPLACE FUNCTION snowflake_id.is_narrow(l snowflake_id.layout) RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE RETURN (l.time_bits + l.low_bits <= 53) IS TRUE;

-- The defaults, of columns and of domains, that pass a layout to a generator.
CREATE OR REPLACE FUNCTION snowflake_id.layout_defaults()
RETURNS TABLE (classid oid, objid oid) LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT classid, objid FROM pg_depend
    WHERE refclassid = 'pg_proc'::regclass AND classid IN ('pg_attrdef'::regclass, 'pg_type'::regclass)
      AND refobjid IN ('snowflake_nextval(snowflake_layout)'::regprocedure,
                       'snowflake_id(snowflake_layout)'::regprocedure);
END;

-- The other layouts than the default, their tables, and their first default. A layout is null if it is unknown.
CREATE OR REPLACE FUNCTION snowflake_id.other_layouts()
RETURNS TABLE (l snowflake_id.layout, tables oid[], since oid) LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT l, tables, since
    -- Thousands of partitions share one expression, which is then printed once.
    FROM (SELECT tree, array_agg(tbl) AS tables, min(d.objid) AS since
          FROM snowflake_id.layout_defaults() AS d, LATERAL (
              SELECT adbin, adrelid FROM pg_attrdef WHERE (tableoid, oid) = (d.classid, d.objid)
              UNION ALL
              SELECT typdefaultbin, used.objid
              FROM pg_type AS t JOIN pg_depend AS used ON (refclassid, refobjid) = (t.tableoid, t.oid)
              WHERE (t.tableoid, t.oid) = (d.classid, d.objid) AND used.objsubid > 0 OFFSET 0) AS found (tree, tbl)
          WHERE NOT (SELECT pg_is_other_temp_schema(relnamespace) FROM pg_class WHERE oid = tbl)
          GROUP BY tree) AS defaults,
         regexp_matches(pg_get_expr(tree, 0),
             'snowflake_(nextval|id)"*\((\(|"*layout"* => )*(''([^'']*)''::[^()|]+\)|[^()])', 'g') AS call,
         snowflake_id.known_layout(call[4]) AS l
    WHERE l.name IS DISTINCT FROM 'twitter';
END;

-- What calls a function whose layout can be left out. With only_bounds, one that has no ID to go by.
CREATE OR REPLACE FUNCTION snowflake_id.callers(only_bounds boolean)
RETURNS TABLE (classid oid, objid oid, objsubid integer) LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT classid, objid, objsubid FROM pg_depend
    WHERE refclassid = 'pg_proc'::regclass AND refobjid = ANY (ARRAY(
        SELECT objid FROM pg_depend WHERE refclassid = 'pg_proc'::regclass AND refobjid IN (
            'snowflake_id.assumed_for_bounds'::regproc,
            CASE WHEN NOT only_bounds THEN 'snowflake_id.assumed_for_ids'::regproc END)));
END;

-- Whether a stored expression has more calls that take a layout than it has layouts.
CREATE OR REPLACE FUNCTION snowflake_id.omits_layout(tree text)
RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp
RETURN (SELECT count(*) FROM regexp_matches(tree, 'funcid (\d+) ', 'g') AS call
        JOIN pg_proc ON oid = call[1]::oid WHERE 'snowflake_layout'::regtype = ANY (proargtypes))
       >= cardinality(string_to_array(tree, concat('type ', 'snowflake_layout'::regtype::oid, ' ')));

-- The generated columns, defaults, constraints, indexes and partition keys that leave a layout out.
CREATE OR REPLACE FUNCTION snowflake_id.forgetful_definitions(only_bounds boolean)
RETURNS TABLE (classid oid, objid oid, objsubid integer, tbl oid) LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT d.*, tbl FROM snowflake_id.callers(only_bounds) AS d, LATERAL (
        -- PostgreSQL 14 records what a generated column calls under the column.
        SELECT adrelid, adbin::text FROM pg_attrdef
        WHERE (tableoid, oid) = (classid, objid) OR (adrelid, adnum) = (objid, objsubid)
        UNION ALL
        SELECT conrelid, conbin::text FROM pg_constraint WHERE (tableoid, oid) = (classid, objid)
        UNION ALL
        SELECT indrelid, concat(indexprs, indpred) FROM pg_index WHERE indexrelid = objid
        UNION ALL
        SELECT partrelid, partexprs::text FROM pg_partitioned_table WHERE (partrelid, 0) = (objid, objsubid)
        OFFSET 0) AS stored (tbl, tree)
    WHERE snowflake_id.omits_layout(tree);
END;

-- The definitions that a layout would make fail, or null. They count against one that is about to get a
-- column, whose tables are empty, or that is younger than they are. Only js53 could be in an old release.
CREATE OR REPLACE FUNCTION snowflake_id.broken_by(new snowflake_id.layout, gets_column boolean)
RETURNS text LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (SELECT every(classid = 'pg_proc'::regclass) FROM snowflake_id.callers(snowflake_id.is_narrow(new))) THEN
        RETURN NULL;
    END IF;
    RETURN string_agg(DISTINCT pg_describe_object(classid, objid, objsubid), ', ') FILTER (WHERE objid < (
        SELECT CASE WHEN coalesce(every(NOT EXISTS (SELECT FROM unnest(tables) AS t WHERE pg_relation_size(t) > 0)),
                                  gets_column) THEN '4294967295' WHEN new.name <> 'js53' THEN min(since) END
        FROM snowflake_id.other_layouts() WHERE (l).name = new.name))
    FROM snowflake_id.forgetful_definitions(snowflake_id.is_narrow(new));
END $$;

-- The columns' other layouts that break nothing, by name. It is IMMUTABLE so that its callers' plans keep
-- the result, which spares each statement the reading of a spec. They work out what is missing from it.
CREATE OR REPLACE FUNCTION snowflake_id.admitted_layouts()
RETURNS jsonb LANGUAGE sql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp
RETURN (SELECT jsonb_object_agg((l).name, l::text) FROM snowflake_id.other_layouts()
        WHERE (l).name IS NOT NULL AND snowflake_id.broken_by(l, false) IS NULL);

-- From portable/key/read.sql.
-- Reading IDs, and the bounds to compare them with. assumed.sql has the defaults of their layouts.
-- STRICT would stop snowflake_timestamp() and snowflake_during() from being inlined, and so from using indexes.

-- The time of any ID, or null if it has none. It refuses an ID that is outside its layout.
CREATE OR REPLACE FUNCTION snowflake_id.checked_time(id bigint, l snowflake_id.layout)
RETURNS timestamptz LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- A layout of 64 bits reads a negative ID as unsigned.
    tick CONSTANT bigint := (id::bit(64) >> l.low_bits)::bigint;
    generated_at CONSTANT timestamptz := CASE WHEN tick >= 0 THEN snowflake_id.time_of(l, tick) END;
BEGIN
    IF generated_at IS NULL OR tick >> (l.time_bits - 1) > 1 THEN
        RAISE numeric_value_out_of_range USING
            MESSAGE = concat('ID ', id, ' is outside layout "', l.name, '"'),
            HINT = concat('Its IDs run from 0 to ', trunc(2::numeric ^ (l.time_bits + l.low_bits)) - 1,
                          '. Name the layout that made it.');
    ELSIF tick * l.unit < 3600000 THEN
        RETURN NULL;
    ELSIF id BETWEEN 0 AND l.first_id - 1 AND l.name = 'twitter' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = concat('ID ', id, ' is small enough for another layout here, but no layout was given'),
            HINT = 'Pass the layout that made it, such as ''js53'', or ''twitter'' if the ID is from November 2010.';
    END IF;
    RETURN generated_at;
END $$;

-- The same, as an expression that needs no call for a usual ID.
CREATE OR REPLACE FUNCTION snowflake_id.time_in(id bigint, l snowflake_id.layout)
RETURNS timestamptz LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN id >= l.first_id AND id <= l.last_id
    THEN to_timestamp((CASE l.unit WHEN 1 THEN id >> l.low_bits ELSE (id >> l.low_bits) * l.unit END
                       + l.epoch)::float8 / 1000)
    ELSE snowflake_id.checked_time(id, l) END;

-- The time of an ID, or null if it has none.
CREATE OR REPLACE FUNCTION snowflake_timestamp(
    id bigint, layout snowflake_layout DEFAULT snowflake_id.assumed_for_ids())
RETURNS timestamptz LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN snowflake_id.time_in(id, snowflake_id.layout_named(layout));
COMMENT ON FUNCTION snowflake_timestamp(bigint, snowflake_layout) IS 'The time of an ID, or null if it has none.';

-- The fields of an ID.
CREATE OR REPLACE FUNCTION snowflake_decode(
    id bigint, layout snowflake_layout DEFAULT snowflake_id.assumed_for_ids(),
    OUT generated_at timestamptz, OUT node_id integer, OUT datacenter_id integer,
    OUT worker_id integer, OUT sequence integer)
RETURNS record LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    l snowflake_id.layout;
BEGIN
    -- This runs once a row, so it qualifies every name, and has branches in which the layout is a constant.
    IF layout OPERATOR(pg_catalog.=) ANY ('{twitter,default}') AND id OPERATOR(pg_catalog.>) 9007199254740992 THEN
        generated_at := snowflake_id.time_in(id, snowflake_id.layout_named('twitter'));
        node_id := snowflake_id.bits(id, 12, 10);
        datacenter_id := snowflake_id.bits(id, 17, 5);
        worker_id := snowflake_id.bits(id, 12, 5);
        sequence := snowflake_id.bits(id, 0, 12);
    ELSE
        l := CASE WHEN layout OPERATOR(pg_catalog.=) 'js53' THEN snowflake_id.layout_named('js53')
                  ELSE snowflake_id.layout_named(layout) END;
        generated_at := snowflake_id.time_in(id, l);
        datacenter_id := snowflake_id.bits(id, l.datacenter_shift, l.node_bits OPERATOR(pg_catalog.-) l.worker_bits);
        worker_id := snowflake_id.bits(id, l.worker_shift, l.worker_bits);
        node_id := datacenter_id OPERATOR(pg_catalog.<<) l.worker_bits OPERATOR(pg_catalog.|) worker_id;
        sequence := snowflake_id.bits(id, l.sequence_shift, l.sequence_bits);
    END IF;
END $$;
COMMENT ON FUNCTION snowflake_decode(bigint, snowflake_layout) IS 'The fields of an ID.';

-- The ID with these fields.
CREATE OR REPLACE FUNCTION snowflake_make(
    generated_at timestamptz, node_id integer, sequence integer,
    layout snowflake_layout DEFAULT snowflake_id.assumed_for_bounds())
RETURNS bigint LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    l CONSTANT snowflake_id.layout := snowflake_id.layout_named(layout);
    tick CONSTANT numeric := floor(snowflake_id.ticks_at(l, generated_at));
BEGIN
    IF tick < 0 OR tick >= l.ticks THEN
        RAISE numeric_value_out_of_range USING
            MESSAGE = concat('time ', generated_at, ' is outside layout "', l.name, '"'),
            HINT = concat('The layout runs from ', snowflake_id.time_of(l, 0),
                          ' until ' || snowflake_id.time_of(l, l.ticks), '.');
    ELSIF sequence::bigint >> l.sequence_bits <> 0 OR node_id::bigint >> l.node_bits <> 0 THEN
        PERFORM snowflake_id.require_field(l, 'sequence', sequence, l.sequence_bits),
                snowflake_id.require_field(l, 'node number', node_id, l.node_bits);
    END IF;
    RETURN snowflake_id.pack(l, tick::bigint, node_id, sequence);
END $$;
COMMENT ON FUNCTION snowflake_make(timestamptz, integer, integer, snowflake_layout) IS 'The ID with these fields.';

-- The least ID whose time is at or after ts, and whose tick is not before a given one.
CREATE OR REPLACE FUNCTION snowflake_id.least_id(l snowflake_id.layout, ts timestamptz, first_tick bigint)
RETURNS bigint LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tick CONSTANT numeric := greatest(ceil(snowflake_id.ticks_at(l, ts)), first_tick);
BEGIN
    RETURN CASE WHEN tick < l.ticks THEN tick::bigint << l.low_bits ELSE 9223372036854775807 END;
END $$;

-- The least ID whose time is at or after ts.
CREATE OR REPLACE FUNCTION snowflake_min_id(
    ts timestamptz, layout snowflake_layout DEFAULT snowflake_id.assumed_for_bounds())
RETURNS bigint LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN snowflake_id.least_id(snowflake_id.layout_named(layout), ts, 0);
COMMENT ON FUNCTION snowflake_min_id(timestamptz, snowflake_layout) IS 'The least ID whose time is at or after ts.';

-- The greatest ID whose time is at or before ts.
CREATE OR REPLACE FUNCTION snowflake_max_id(
    ts timestamptz, layout snowflake_layout DEFAULT snowflake_id.assumed_for_bounds())
RETURNS bigint LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    l CONSTANT snowflake_id.layout := snowflake_id.layout_named(layout);
    next_tick CONSTANT numeric := greatest(floor(snowflake_id.ticks_at(l, ts)) + 1, 0);
BEGIN
    RETURN CASE WHEN next_tick < l.ticks THEN (next_tick::bigint << l.low_bits) - 1
                ELSE 9223372036854775807 >> greatest(63 - l.time_bits - l.low_bits, 0) END;
END $$;
COMMENT ON FUNCTION snowflake_max_id(timestamptz, snowflake_layout) IS 'The greatest ID whose time is at or before ts.';

-- snowflake_during(), with its layout worked out. It is null for a value without a time, so that NOT does not match
-- that either. Other IDs lie below first_id only where the layout was left out, and checked_time() refuses them.
CREATE OR REPLACE FUNCTION snowflake_id.is_during(id bigint, since timestamptz, till timestamptz, l snowflake_id.layout)
RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN l.name = 'twitter' AND l.first_id > 15099494400000 AND id >= 15099494400000 AND id < l.first_id
       AND snowflake_id.checked_time(id, l) IS NULL
    OR id >= snowflake_id.least_id(l, since, (3599999 + l.unit) / l.unit) AND id < snowflake_id.least_id(l, till, 0)
    OR id >= 0 AND id < l.first_id AND NULL;

-- Whether from_ts <= the time of an ID < to_ts.
CREATE OR REPLACE FUNCTION snowflake_during(
    id bigint, from_ts timestamptz, to_ts timestamptz, layout snowflake_layout DEFAULT snowflake_id.assumed_for_ids())
RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN snowflake_id.is_during(id, from_ts, to_ts, snowflake_id.layout_named(layout));
COMMENT ON FUNCTION snowflake_during(bigint, timestamptz, timestamptz, snowflake_layout) IS
    'Whether from_ts <= the time of an ID < to_ts.';

-- From portable/key/operate.sql.
-- The node number, and what only the owner may do, as no other role may change a state.

-- This database's node number.
CREATE OR REPLACE FUNCTION snowflake_node_id() RETURNS integer LANGUAGE sql VOLATILE STRICT
RETURN CASE WHEN pg_sequence_last_value('snowflake_id.twitter_state') & 1023 = snowflake_id.recorded_node()
            THEN snowflake_id.recorded_node() ELSE snowflake_id.checked_node(12) END;
COMMENT ON FUNCTION snowflake_node_id() IS 'This database''s node number.';

-- Moves a width's position up to a tick, and may change its node number.
CREATE OR REPLACE FUNCTION snowflake_id.raise_offset(width integer, tick bigint, new_node integer)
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
CREATE OR REPLACE FUNCTION snowflake_id.restart(width integer, tick bigint, node integer)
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
CREATE OR REPLACE FUNCTION snowflake_set_node_id(node_id integer) RETURNS void LANGUAGE plpgsql VOLATILE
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
COMMENT ON FUNCTION snowflake_set_node_id(integer) IS
    'Sets this database''s node number, and repairs sequences that somebody has changed.';

-- From now on, issues only above this ID. A rollback does not undo that.
CREATE OR REPLACE FUNCTION snowflake_advance(id bigint, layout snowflake_layout DEFAULT snowflake_id.assumed_for_ids())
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
COMMENT ON FUNCTION snowflake_advance(bigint, snowflake_layout) IS
    'From now on, issues only above this ID. A rollback does not undo that.';

-- A new installation's sequences get new files, so that is_blank() knows them from a dump's.
SELECT snowflake_id.restart(width, 0, 0) FROM generate_series(0, 12, 2) AS width WHERE snowflake_id.is_blank(width);

-- From portable/privileges.sql.
-- Default privileges may withhold EXECUTE. So this grants what the run has written and the owner has not revoked.
DO $$
BEGIN
    GRANT USAGE ON SCHEMA snowflake_id TO PUBLIC;
    EXECUTE (
        SELECT 'GRANT EXECUTE ON ROUTINE ' || string_agg(oid::regprocedure::text, ', ') || ' TO PUBLIC' FROM pg_proc
        WHERE xmin = (SELECT xmin FROM pg_proc WHERE oid = 'snowflake_id.release'::regproc)
          AND proname <> ALL (current_setting('snowflake_update.revoked')::name[]
                              || '{snowflake_set_node_id, snowflake_advance, snowflake_health, snowflake_check}'));
END $$;
$sources$;

PERFORM pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);
-- Windows line ends are the one change that is let through.
sources := substr(replace(sources, chr(13) || chr(10), chr(10)), 2);
IF encode(sha256(convert_to(sources, 'UTF8')), 'hex')
   <> '08f9980f0a4c45ed43dbddb0e86b1fddc28d5c2cdac347cb557feb393f8b25a3' THEN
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
-- Each public function of this edition uses another of its objects, so one that does not is the user's own.
SELECT min(call) INTO clash FROM pg_proc, concat(oid::regprocedure) AS call, pg_get_function_sqlbody(oid) AS body
WHERE pronamespace = quote_ident(home)::regnamespace AND strpos(sources, 'REPLACE FUNCTION ' || proname || '(') > 0
GROUP BY proname HAVING NOT bool_or(concat(prosrc, body, call) ~ 'snowflake_(id[.]|health|layout)');
IF FOUND AND NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'snowflake_id') THEN
    RAISE duplicate_function USING MESSAGE = 'cannot install snowflake_id, as this database has its own ' || clash,
        HINT = 'Rename that function with ALTER FUNCTION, or start search_path with another schema.';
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
