-- snowflake_id 0.4.0, the plain-SQL edition, for PostgreSQL 14 to 19. MIT licence.
-- Features: all. Built by `scripts/assemble-sql plain`, so edit the sources.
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
    IF installed <> '0.4.0' AND 'all' <> 'all'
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

-- From portable/key/upgrade_before.sql.
-- Prepares the generator of 0.2.0 or 0.3.0 to be replaced, and notes where it stands.
--
-- The inserts that are under way go on in the old body of next_id() or next_twitter_id(). They wait
-- at their first look at a state, and upgrade_after.sql then leads them to today's generator.
DO $$
DECLARE
    old record;
    state bigint;
BEGIN
    IF to_regclass('snowflake_id.twitter_state') IS NULL OR to_regclass('snowflake_id.twitter_seal') IS NOT NULL THEN
        RETURN;
    END IF;
    -- These wait for every transaction that has drawn an ID, and keep the others out.
    ALTER SEQUENCE snowflake_id.twitter_state CACHE 1;
    ALTER SEQUENCE snowflake_id.js53_state CACHE 1;
    FOR old IN SELECT * FROM (VALUES ('js53', 8, 478390625343), ('twitter', 12, 0)) AS each (name, width, epoch) LOOP
        state := coalesce(pg_sequence_last_value(concat('snowflake_id.', old.name, '_state')), 0);
        PERFORM set_config('snowflake_update.node', (state & 1023)::text, true),
                set_config('snowflake_update.tick_' || old.width, CASE WHEN state < 1024 THEN 0 ELSE old.epoch + 1 + (
                    (state >> 10) + coalesce(pg_sequence_last_value(concat('snowflake_id.', old.name, '_counter')), 0)
                    >> old.width) END::text, true);
    END LOOP;

    ALTER TYPE snowflake_id.layout
        ADD ATTRIBUTE low_bits integer, ADD ATTRIBUTE time_bits integer, ADD ATTRIBUTE worker_bits integer,
        ADD ATTRIBUTE unit integer, ADD ATTRIBUTE sequence_shift integer, ADD ATTRIBUTE datacenter_shift integer,
        ADD ATTRIBUTE worker_shift integer, ADD ATTRIBUTE first_id bigint, ADD ATTRIBUTE last_id bigint;
    DROP FUNCTION IF EXISTS snowflake_id.announcements, snowflake_id.watermark;
    DROP VIEW IF EXISTS snowflake_layouts;
END
$$;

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

-- From portable/key/upgrade_after.sql.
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
CREATE OR REPLACE FUNCTION snowflake_id.next_id(l snowflake_id.layout) RETURNS bigint LANGUAGE plpgsql VOLATILE STRICT
SET search_path = pg_catalog, pg_temp
AS $$ BEGIN RETURN snowflake_id.draw(snowflake_id.layout_named(l.name)); END $$;

-- For an old body, any sequence.
CREATE OR REPLACE FUNCTION snowflake_id.state_of(l snowflake_id.layout) RETURNS regclass LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp RETURN 'snowflake_id.twitter_state'::regclass;

-- For an old body, a state that never changes.
CREATE OR REPLACE FUNCTION snowflake_id.read(sequence regclass) RETURNS bigint LANGUAGE sql VOLATILE
SET search_path = pg_catalog, pg_temp RETURN 0;

-- For an old body, any position.
CREATE OR REPLACE FUNCTION snowflake_id.coming_position(l snowflake_id.layout, state bigint) RETURNS bigint LANGUAGE sql VOLATILE
SET search_path = pg_catalog, pg_temp RETURN 0;

-- For an old body, any position.
CREATE OR REPLACE FUNCTION snowflake_id.next_position(l snowflake_id.layout, state bigint) RETURNS bigint LANGUAGE sql VOLATILE
SET search_path = pg_catalog, pg_temp RETURN 0;

-- For an old body, false.
CREATE OR REPLACE FUNCTION snowflake_id.behind_clock(l snowflake_id.layout, pos bigint) RETURNS boolean LANGUAGE sql VOLATILE
SET search_path = pg_catalog, pg_temp RETURN false;

-- For an old body, true.
CREATE OR REPLACE FUNCTION snowflake_id.announce(l snowflake_id.layout, pos bigint) RETURNS boolean LANGUAGE sql VOLATILE
SET search_path = pg_catalog, pg_temp RETURN true;

-- For an old body, an ID from today's generator.
CREATE OR REPLACE FUNCTION snowflake_id.id_at(l snowflake_id.layout, pos bigint, state bigint) RETURNS bigint LANGUAGE sql VOLATILE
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

-- From portable/key/catalog/presets.sql.
-- What the files that both editions share ask about layouts.

-- A layout as the spec that the extension prints.
CREATE OR REPLACE FUNCTION snowflake_id.spec_of(l snowflake_id.layout) RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
RETURN concat(
    'time=', l.time_bits,
    (SELECT string_agg(concat(' ', field, '=', bits), '' ORDER BY shift DESC, bits DESC)
     FROM (VALUES ('datacenter', l.node_bits - l.worker_bits, l.datacenter_shift),
                  ('worker', l.worker_bits, l.worker_shift),
                  ('sequence', l.sequence_bits, l.sequence_shift)) AS fields (field, bits, shift)
     WHERE bits > 0 OR field = 'sequence'),
    ' unit=', CASE l.unit WHEN 1000 THEN '1s' ELSE l.unit || 'ms' END, ' epoch=',
    replace(to_char(snowflake_id.time_of(l, 0) AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"'), '.000', ''));

-- A layout as the extension prints it: a preset's name, or else its spec.
CREATE OR REPLACE FUNCTION snowflake_id.printed(l snowflake_id.layout) RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
RETURN CASE WHEN snowflake_id.presets() -> l.name IS NULL THEN snowflake_id.spec_of(l) ELSE l.name END;

-- The size and limits of a layout.
CREATE OR REPLACE FUNCTION snowflake_id.layout_facts(
    layout snowflake_layout,
    OUT spec text, OUT bits integer, OUT ids_per_second bigint, OUT nodes bigint, OUT expires_at timestamptz)
RETURNS record LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    l CONSTANT snowflake_id.layout := snowflake_id.layout_named(layout);
BEGIN
    spec := snowflake_id.spec_of(l);
    bits := l.time_bits + l.low_bits;
    ids_per_second := (1000::bigint << l.sequence_bits) / l.unit;
    nodes := 1::bigint << l.node_bits;
    expires_at := snowflake_id.time_of(l, l.ticks);
END
$$;

-- The named layouts.
CREATE OR REPLACE FUNCTION snowflake_id.layout_presets()
RETURNS SETOF snowflake_layout LANGUAGE sql IMMUTABLE PARALLEL SAFE ROWS 14
SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT name FROM jsonb_object_keys(snowflake_id.presets()) AS name ORDER BY name <> 'twitter', name COLLATE "C";
END;

-- When the first tick of a layout starts.
CREATE OR REPLACE FUNCTION snowflake_id.layout_epoch(layout snowflake_layout)
RETURNS timestamptz LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
RETURN snowflake_id.time_of(snowflake_id.layout_named(layout), 0);

-- The least ID that is past its layout's first hour, and not before a time.
CREATE OR REPLACE FUNCTION snowflake_id.first_timed_id(layout snowflake_layout, since timestamptz DEFAULT '-infinity')
RETURNS bigint LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
RETURN snowflake_id.least_id(snowflake_id.layout_named(layout), since,
                             ceil(3600000.0 / (snowflake_id.layout_named(layout)).unit)::bigint);

-- The earliest time that the next ID can have.
CREATE OR REPLACE FUNCTION snowflake_id.next_time(layout snowflake_layout)
RETURNS timestamptz LANGUAGE sql VOLATILE STRICT
SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT greatest(date_trunc('milliseconds', clock_timestamp()),
                    snowflake_id.time_of(snowflake_id.layout_named('twitter'), tick))
    FROM snowflake_id.coming_tick(snowflake_id.width(snowflake_id.layout_named(layout))) AS tick;
END;

-- From portable/key/catalog/watermark.sql.
-- The watermark: an ID at or below which no further row can appear.
--
-- Before a transaction takes its first position in a layout, it announces a tick that none of its
-- IDs is below; see generate.sql. Its locks last through PREPARE TRANSACTION, and end only once new
-- snapshots see the commit.
--
-- A reader looks at the counter and the clock, then at the locks, and then takes a snapshot. A writer
-- whose lock it did not see has either ended before that snapshot, or draws after the first look.

-- The open and prepared transactions that have drawn in a layout, and the relations that they write to.
--
-- One that has rolled back its announcement is known by its locks on the seal and on its own ID. Its
-- tick is that of its start, or null if the caller may not see that.
CREATE OR REPLACE FUNCTION snowflake_id.announcements(l snowflake_id.layout)
RETURNS TABLE (pid integer, virtualtransaction text, tick bigint, written oid[]) LANGUAGE sql STABLE ROWS 10
BEGIN ATOMIC
    SELECT pid, virtualtransaction,
           coalesce(announced, (SELECT snowflake_id.tick_at(xact_start) FROM pg_stat_get_activity(pid)
                                WHERE holder.pid IS NOT NULL)) + (1288834974657 - l.epoch),
           written
    FROM (
        -- PREPARE TRANSACTION moves the locks to an owner without a process, a few at a time.
        SELECT max(pid) AS pid, virtualtransaction,
               min(tick) FILTER (WHERE locktype = 'advisory' AND mode = 'ShareLock' AND objsubid = 1
                                   AND tick BETWEEN 1 AND 2199023255551) AS announced,
               array_agg(relation) FILTER (
                   WHERE locktype = 'relation' AND mode NOT IN ('AccessShareLock', 'RowShareLock')) AS written,
               bool_or(locktype = 'transactionid') AS has_id
        FROM pg_lock_status(), LATERAL (
            SELECT ((classid::bigint & 2147483647) << 32) + objid::bigint - snowflake_id.lock_keys(snowflake_id.width(l))) AS key (tick)
        WHERE (database = (SELECT oid FROM pg_database WHERE datname = current_database())) IS NOT FALSE
        GROUP BY virtualtransaction
    ) AS holder
    WHERE announced IS NOT NULL OR has_id AND (SELECT snowflake_id.sequence('seal', snowflake_id.width(l))) = ANY (written);
END;

-- An ID at or below which no row can appear that a snapshot taken after this call does not see.
--
-- Given some tables, it heeds only the transactions that write to one of those.
CREATE OR REPLACE FUNCTION snowflake_id.watermark(l snowflake_id.layout, tables oid[] DEFAULT NULL)
RETURNS bigint LANGUAGE plpgsql VOLATILE
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    width CONSTANT integer := snowflake_id.width(l);
    -- The order of these four is what makes the result safe.
    state CONSTANT bigint := pg_sequence_last_value(snowflake_id.sequence('state', width));
    taken CONSTANT bigint := snowflake_id.coming(width, state) - 1;
    clock CONSTANT bigint := snowflake_id.tick_at(clock_timestamp()) + (1288834974657 - l.epoch);
    held CONSTANT bigint := (SELECT min(coalesce(tick, 0)) FROM snowflake_id.announcements(l)
                             WHERE tables IS NULL OR written && tables);
    tick CONSTANT bigint := (taken >> width) + (1288834974657 - l.epoch);
    -- No ID is drawn in the first hour, so the rows from before an adoption never have to wait.
    open_tick CONSTANT bigint := greatest(least(greatest(tick, clock), held), 3600000);
BEGIN
    IF open_tick >= l.ticks THEN
        RETURN 9223372036854775807 >> greatest(63 - l.time_bits - l.low_bits, 0);
    ELSIF open_tick = tick AND (held > tick) IS NOT FALSE THEN
        RETURN snowflake_id.pack(l, tick, least(state & 1023, (1::bigint << l.node_bits) - 1),
                                 snowflake_id.bits(taken, 0, width));
    END IF;
    RETURN (open_tick << l.low_bits) - 1;
END
$$;

-- Keeps later IDs above one that a reader has been given, even if the clock steps back.
--
-- Only a backfilled row can lie above the position. A read-only transaction has to trust the clock.
CREATE OR REPLACE FUNCTION snowflake_id.stay_above(l snowflake_id.layout, id bigint)
RETURNS boolean LANGUAGE sql VOLATILE
SET search_path = pg_catalog, pg_temp
RETURN CASE WHEN id >= l.first_id AND NOT current_setting('transaction_read_only')::boolean
             AND (id >> l.low_bits) - (1288834974657 - l.epoch) > snowflake_id.coming_tick(snowflake_id.width(l))
            THEN snowflake_id.catch_up(snowflake_id.width(l)) IS NOT NULL END;

-- From portable/key/catalog/defaults.sql.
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

-- "layout" is null unless the argument is a constant. It may be one that is not valid.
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
        layout := CASE WHEN call[2] = ')' THEN 'twitter' ELSE coalesce(snowflake_id.printed(snowflake_id.known_layout(call[3])), call[3]) END;
        layout_error := CASE WHEN (snowflake_id.known_layout(layout)).name IS NULL
                             THEN 'invalid snowflake layout: ' || quote_literal(layout) END;
        -- Without the call, nothing but casts and parentheses is left.
        bare := replace(printed, call[1], '') ~ '^\(*(\)|::[\w." ]+(\([\d,]+\))?)*$';
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_id.generator_calls IS 'the calls of generators in an expression';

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
SET search_path = pg_catalog, pg_temp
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
    -- The other functions must not meet a layout that is not valid.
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

-- From portable/key/catalog/findings.sql.
-- What snowflake_health() reports of the generator.

-- Findings on the generator's sequences and layouts, on the clock, and on transactions that hold the watermark back.
CREATE OR REPLACE FUNCTION snowflake_id.generator_findings()
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE ROWS 10
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY
    SELECT 'grants_missing', 'warning', NULL, 'other roles than the owner may be unable to generate IDs',
           'Run the plain-SQL file again as its owner. That restores the grants, which pg_restore --no-acl leaves out.'
    FROM generate_series(0, 12, 2) AS width,
         (VALUES ('counter', 'USAGE'), ('counter', 'SELECT'), ('state', 'SELECT'), ('seal', 'SELECT')) AS grants (kind, needed)
    HAVING NOT bool_and(has_sequence_privilege('public', snowflake_id.sequence(kind, width), needed))
        OR NOT has_schema_privilege('public', 'snowflake_id', 'USAGE');

    RETURN QUERY
    SELECT DISTINCT 'layout_invalid', 'error', (l).name, format('layout "%s" is refused, as %s', (l).name, cause), step
    FROM snowflake_id.other_layouts(), LATERAL (VALUES
        (CASE WHEN (l).unit > 1 THEN 'its tick is not a millisecond' END,
         'Use a layout with unit=1ms, or the snowflake_id extension.'),
        ('a layout is left out in ' || snowflake_id.broken_by(l, false),
         'Make those again with their layout as the last argument: ''twitter'' for the default.')) AS why (cause, step)
    WHERE cause IS NOT NULL;

    PERFORM snowflake_id.checked_node(width) FROM generate_series(0, 12, 2) AS width;

    RETURN QUERY
    WITH counter AS MATERIALIZED (
        SELECT l, snowflake_id.next_time(l.name) AS next_time
        FROM generate_series(0, 12, 2) AS width,
             snowflake_id.layout_named(format('time=41 sequence=%s epoch=1288834974657', width)) AS l
    )
    SELECT 'ids_lead_clock', 'warning', NULL, format('IDs have times from %s on, ahead of the clock', max(next_time)),
           'Check the server''s clock. The manual''s page on the plain-SQL edition says how to return to it.'
    FROM counter HAVING NOT pg_is_in_recovery() AND max(next_time) > clock_timestamp() + interval '1 minute'
    UNION ALL
    SELECT 'watermark_held', 'warning', holder, format('%s has held the watermark back since %s', holder, min(since)),
           'A poller sees no newer row until it ends. ' ||
           CASE WHEN pid IS NULL THEN 'Find it in pg_prepared_xacts, and run COMMIT PREPARED or ROLLBACK PREPARED.'
                ELSE format('If it is stuck, run pg_terminate_backend(%s).', pid) END
    FROM counter, snowflake_id.announcements(l), snowflake_id.time_of(l, tick) AS since,
         coalesce('process ' || pid, 'a prepared transaction') AS holder
    WHERE since < next_time - interval '5 minutes'
    GROUP BY holder, pid;
EXCEPTION WHEN object_not_in_prerequisite_state THEN
    GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
    RETURN QUERY SELECT 'horizon_refused', 'error', 'snowflake_id', SQLERRM, hint;
END
$$;

-- From portable/upgrading.sql.
-- The first half of an upgrade; upgraded.sql is the second. The generator has been replaced in place,
-- for the sake of the inserts that are under way. The other helpers are dropped before they are made
-- again, so that a release may rename or reshape them freely.

-- Drops the helpers of earlier releases that this run has not written again, and that nothing uses.
--
-- It goes by their names, since the user may have put functions of their own into the schema.
CREATE OR REPLACE FUNCTION snowflake_id.drop_old_helpers()
RETURNS void LANGUAGE plpgsql VOLATILE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    old_names CONSTANT name[] := '{
        abandon_statements, adopt_offline, advance_hint, after_batch, alphabet, announce,
        announce_adopted, announce_offline, announce_online, announcements,
        array_storage_statements, as_word, assumed_for_bounds, assumed_for_ids, assumed_for_ranges,
        attachment_statements, attempt_of, backfill_block, base_type, batch_statements,
        before_first_row, begin_step, begin_swap, behind_clock, bound_roundness,
        bounds_are_in_layout, calendar_periods, calendar_step, call_flows, called_arguments,
        called_functions, can_be_probed, catalog_state, catch_up, changes_nothing, chosen_key,
        citus_column_obstacles, citus_columns, citus_index_statements, citus_narrow_sequences,
        citus_numbering_obstacles, citus_obstacles, citus_placements, citus_sequence_statements,
        citus_sequences, citus_shards, citus_tables, clause_flows, code_behind, code_doubts,
        code_flows, code_tokens, code_words, column_doubts, column_layout, column_layouts,
        column_name_in_sql, column_of, column_properties, column_takeover, coming_position, compose,
        constraint_copies, constraint_takeover, copied_columns, copy_replica_index, counted_columns,
        counter_of, creating_statements, default_call, default_row_findings, default_sequences,
        default_statements, dependencies, dependency_obstacles, dependent_views, dependents, digest,
        distributing_statements, do_block, domain_bases, dotted_name, doubt_obstacles, draw_above,
        drawing_defaults, drawn_layout, drop_statements, dropping_statements, errors_on_bigint,
        every_key, evident_preset, exact_bits, expired_partitions, expiry_bound, expression_code,
        expression_text, extreme_id, failed_drop_findings, failed_drops, failed_drops_statement,
        fill_batch, find_column, firing_clause, first_and_count, first_hour_repairs, first_lock_key,
        first_timed_id, first_timed_tick, followed_layout, foreign_key_on_shadows, framework_tables,
        gap_findings, generated_columns, generator_calls, generator_grants, generator_uses,
        give_cautions, grant_obstacles, grant_statements, greatest_id, has_announced, has_citus,
        health_parts, holds_rows, id_at, id_bits, identity_obstacles, ids_from, ids_in_bound,
        ids_of_time_in_use, index_copies, index_definition, index_properties, index_renaming,
        index_takeover, inserting_roles, is_citus_worker, is_done, is_due, is_enforced, is_key,
        is_rails_database, is_subscribed, is_view, issue_after, key_arguments, key_columns,
        key_flows, key_generator, key_holders, key_members, key_source_obstacles, keys_by_name,
        keys_of, known_layout, label_statements, late_firing_statements, layout_epoch, layout_facts,
        layout_findings, layout_named, leftover_obstacles, leftover_sequences, likely_meaning,
        literal_pattern, lock_before, lock_briefly, lock_out_readers, lock_partitions, lock_state,
        lock_statements, looks_recent, lost_colocation, marked_words, matching_columns,
        may_act_as_replica, missing_partitions, moving_columns, name_endings,
        name_freeing_statement, name_pattern, name_words, names_for_keys, names_in, names_used_by,
        narrow_dependencies, narrow_indexes, narrow_parts, narrow_serials, narrow_slots,
        narrow_type_words, narrow_types, new_sequence_name, newest_rows, next_id, next_js53_id,
        next_position, next_time, next_twitter_id, non_negative, not_checked, object_name,
        offline_statements, old_generators, old_sequences, on_every_node, on_one_line,
        online_adoption_obstacles, online_column_obstacles, online_name, online_objects,
        online_steps, online_table_obstacles, online_tag, only_counts, operators_in, option_list,
        owned_sequences, packaged_routines, part_type, partition_findings, partition_index_storage,
        partition_key, partition_level_findings, partition_name, partition_not_null_statements,
        partition_ranges, partitioned_id_columns, passed_arguments, pause_polling, plan_adoption,
        plan_online, poll_source, polled_key, polled_layout, polled_table, position_obstacles,
        positional_definitions, positional_functions, positional_patterns, prepare_citus_adoption,
        prepare_partitioning, prepare_unadoption, privilege_obstacles, query_flows, raise_offset,
        range_partitioned_holders, reach_time, reached_arguments, read, read_digits, read_unused,
        rebuild_statements, rebuilding_obstacles, recompile_statements, reduced_value,
        referencing_columns, refresh_obstacles, refuse, refuse_layout, refuse_obstacles,
        refuse_partitioning, refuse_to_generate, refuses_null_times, relation_word,
        remade_index_statements, remade_object_statements, remaining_steps, remake, remote_doubts,
        removal_statements, rename_partition_index, replaced_defaults, replica_index_statement,
        report_failed_drop, require_arguments, require_calendar, require_clear_length,
        require_field, require_fresh_snapshots, require_ids_above, require_layouts,
        require_local_rows, require_named_layouts, require_no_default_rows, require_no_obstacle,
        require_no_online_obstacle, require_no_stale_row, require_operators_on, require_partition,
        require_room, require_room_on_workers, require_timeless_serial, require_turn,
        require_wide_chunks, result_list, revoking_statements, role_name, routine_code,
        routine_obstacles, routine_parts, routine_statements, row_times, run_statements,
        running_statements, seconds_part, sequence_callers, sequence_obstacles, sequence_state,
        sequence_statements, sequence_takeover, sequence_uses, serial_findings, server_findings,
        server_status, shadow_statements, shadowed_tables, shadows, short_columns, silence_triggers,
        some_default_names_a_layout, spare_sequence, stale_row_query, state_of, statement_flows,
        statement_may_join, store_state, stored_expressions, subscribed_tables, survey_keys,
        swap_locks, swap_statements, swapped_tables, table_digest, table_stand_in, table_tree,
        tablespace_clause, tag_in, takes_only_narrow, temporal_key_statements, ticks_at,
        tied_tables, time_between, time_of, time_readers, tokens, touch_target, trial_doubts,
        trial_failure, trials, trigger_doubts, try_locks, try_statements, type_error_in,
        unadoption_statements, undistributed_steps, unfilled_tables, use_one_connection_per_node,
        user_code, user_routines, user_tables, uuid_of, vague_names, view_statements,
        visible_rows_query, wanted_keys, warn_of_idle_pattern, warn_of_many_locks, warn_of_old_ids,
        warn_of_stale_times, watermark, watermark_findings, widened_definition, widened_parts,
        widened_pattern, widening_obstacles, widening_statements, width_findings,
        with_names_replaced, with_same_operators, with_suffix, write_digits}';
    this_run CONSTANT xid :=
        (SELECT xmin FROM pg_proc WHERE oid = 'snowflake_id.release'::regproc);
    unused text;
BEGIN
    -- Dropping a helper may free those that it called.
    WHILE current_setting('snowflake_update.old_release') <> '' LOOP
        SELECT string_agg(oid::regprocedure::text, ', ') INTO unused
        FROM pg_proc
        WHERE pronamespace = 'snowflake_id'::regnamespace AND proname = ANY (old_names)
          AND NOT xmin = this_run
          AND NOT EXISTS (SELECT FROM pg_depend
                          WHERE (refclassid, refobjid) = (pg_proc.tableoid, pg_proc.oid));
        EXIT WHEN unused IS NULL;
        EXECUTE 'DROP ROUTINE ' || unused;
    END LOOP;
END
$$;

DO $$
BEGIN
    PERFORM snowflake_id.drop_old_helpers();
    IF pg_catalog.current_setting('snowflake_update.old_release') = '0.3.0' THEN
        DROP TYPE IF EXISTS snowflake_id.adoption, snowflake_id.code, snowflake_id.doubt,
            snowflake_id.flow, snowflake_id.obstacle, snowflake_id.online_request,
            snowflake_id.online_step, snowflake_id.shadowed_table, snowflake_id.table_column CASCADE;
    END IF;
END
$$;

-- From portable/formats/text.sql.
-- An ID as base62 and as Crockford's base32. core/src/codec/text.rs has the extension's.
--
-- These run once a row, and setting search_path would double their cost. So the PL/pgSQL bodies of
-- the public functions use only qualified names and no operator. The arithmetic is in SQL functions,
-- whose names are bound when they are made, and which the planner inlines for a constant radix.

-- Raises the error for a negative ID.
CREATE OR REPLACE FUNCTION snowflake_id.refuse_negative(id bigint)
RETURNS text LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RAISE numeric_value_out_of_range USING
        MESSAGE = format('ID %s is negative', id), HINT = 'Only IDs from 0 up are converted.';
END
$$;

-- The digits of a radix, in order.
CREATE OR REPLACE FUNCTION snowflake_id.digits_of(radix integer)
RETURNS bytea LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE radix
    WHEN 62 THEN bytea '0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz'
    WHEN 32 THEN bytea '0123456789ABCDEFGHJKMNPQRSTVWXYZ' END;

-- The digit of an ID at a place, which counts from 0 on the right.
CREATE OR REPLACE FUNCTION snowflake_id.write_digit(id bigint, radix integer, place integer)
RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN chr(get_byte(snowflake_id.digits_of(radix),
                    (id / (radix::numeric ^ place)::bigint % radix)::integer));

-- An ID as 11 digits of base62, or 13 of base32.
CREATE OR REPLACE FUNCTION snowflake_id.write_id(id bigint, radix integer)
RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN id < 0 THEN snowflake_id.refuse_negative(id) ELSE
    CASE radix
        WHEN 32 THEN snowflake_id.write_digit(id, 32, 12) || snowflake_id.write_digit(id, 32, 11)
        ELSE '' END
    || snowflake_id.write_digit(id, radix, 10) || snowflake_id.write_digit(id, radix, 9)
    || snowflake_id.write_digit(id, radix, 8) || snowflake_id.write_digit(id, radix, 7)
    || snowflake_id.write_digit(id, radix, 6) || snowflake_id.write_digit(id, radix, 5)
    || snowflake_id.write_digit(id, radix, 4) || snowflake_id.write_digit(id, radix, 3)
    || snowflake_id.write_digit(id, radix, 2) || snowflake_id.write_digit(id, radix, 1)
    || snowflake_id.write_digit(id, radix, 0) END;

-- An ID as 11 letters and digits.
CREATE OR REPLACE FUNCTION snowflake_to_base62(id bigint)
RETURNS text LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
AS $$
BEGIN
    RETURN snowflake_id.write_id(id, 62);
END
$$;
COMMENT ON FUNCTION snowflake_to_base62(bigint) IS 'An ID as 11 letters and digits.';

-- An ID as 13 characters of Crockford's base32.
CREATE OR REPLACE FUNCTION snowflake_to_base32(id bigint)
RETURNS text LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
AS $$
BEGIN
    RETURN snowflake_id.write_id(id, 32);
END
$$;
COMMENT ON FUNCTION snowflake_to_base32(bigint) IS 'An ID as 13 characters of Crockford''s base32.';

-- Whether some bytes are an ID exactly as it is written here.
CREATE OR REPLACE FUNCTION snowflake_id.is_written_id(digits bytea, radix integer)
RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN length(digits) = CASE radix WHEN 62 THEN 11 ELSE 13 END
   AND btrim(digits, snowflake_id.digits_of(radix)) = ''
   -- The digits are in ASCII order, so this keeps the number below 2^63.
   AND digits <= CASE radix WHEN 62 THEN bytea 'AzL8n0Y58m7' ELSE bytea '7ZZZZZZZZZZZZ' END;

-- The bytes of a text, but with a slash for each backslash, which would start an escape.
CREATE OR REPLACE FUNCTION snowflake_id.bytes_of(value text)
RETURNS bytea LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN decode(replace(value COLLATE "C", chr(92), '/'), 'escape');

-- Turns an ID as a person or another library has written it into the form that is written here.
CREATE OR REPLACE FUNCTION snowflake_id.tidy_id(value text, radix integer)
RETURNS bytea LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
DECLARE
    width CONSTANT integer := CASE radix WHEN 62 THEN 11 ELSE 13 END;
    digits text COLLATE "C" := regexp_replace(value COLLATE "C",
        '[\s\u0085\u00a0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]', '', 'g');
BEGIN
    IF radix = 32 THEN
        -- A hyphen at the start may be a minus sign, so it stays, and is refused.
        digits := left(digits, 1) || regexp_replace(substr(digits, 2), '[-\u2010-\u2015]', '', 'g');
        digits := translate(upper(digits), 'ILO', '110');
    END IF;
    IF length(digits) NOT BETWEEN 1 AND width
       OR btrim(snowflake_id.bytes_of(digits), snowflake_id.digits_of(radix)) <> '' THEN
        RAISE invalid_text_representation USING
            MESSAGE = format('invalid base%s ID: "%s"', radix, left(value, 80)),
            HINT = CASE radix WHEN 62 THEN 'It has up to 11 characters of 0-9, A-Z and a-z.' ELSE
                'It has up to 13 digits and letters other than U, and may have spaces and hyphens.' END;
    END IF;
    digits := lpad(digits, width, '0');
    IF NOT snowflake_id.is_written_id(snowflake_id.bytes_of(digits), radix) THEN
        RAISE numeric_value_out_of_range USING
            MESSAGE = format('base%s ID "%s" is out of range for bigint', radix, left(value, 80)),
            HINT = format('Only what snowflake_to_base%s() returns can be read back.', radix);
    END IF;
    RETURN snowflake_id.bytes_of(digits);
END
$$;

-- For each ASCII character, its value as a digit of a radix.
CREATE OR REPLACE FUNCTION snowflake_id.digit_values(radix integer)
RETURNS bytea LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    by_character bytea := decode(repeat('00', 128), 'hex');
    digits CONSTANT bytea := snowflake_id.digits_of(radix);
BEGIN
    FOR value IN 0 .. radix - 1 LOOP
        by_character := set_byte(by_character, get_byte(digits, value), value);
    END LOOP;
    RETURN by_character;
END
$$;

-- What the digit at a place adds to an ID.
CREATE OR REPLACE FUNCTION snowflake_id.read_digit(digits bytea, radix integer, place integer)
RETURNS bigint LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (radix::numeric ^ place)::bigint * get_byte(
    snowflake_id.digit_values(radix), get_byte(digits, CASE radix WHEN 62 THEN 10 ELSE 12 END - place));

-- The ID that 11 digits of base62 spell, or 13 of base32.
CREATE OR REPLACE FUNCTION snowflake_id.read_id(digits bytea, radix integer)
RETURNS bigint LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE radix
        WHEN 32 THEN snowflake_id.read_digit(digits, 32, 12) + snowflake_id.read_digit(digits, 32, 11)
        ELSE 0 END
    + snowflake_id.read_digit(digits, radix, 10) + snowflake_id.read_digit(digits, radix, 9)
    + snowflake_id.read_digit(digits, radix, 8) + snowflake_id.read_digit(digits, radix, 7)
    + snowflake_id.read_digit(digits, radix, 6) + snowflake_id.read_digit(digits, radix, 5)
    + snowflake_id.read_digit(digits, radix, 4) + snowflake_id.read_digit(digits, radix, 3)
    + snowflake_id.read_digit(digits, radix, 2) + snowflake_id.read_digit(digits, radix, 1)
    + snowflake_id.read_digit(digits, radix, 0);

-- The ID in a base62 string.
CREATE OR REPLACE FUNCTION snowflake_from_base62(value text)
RETURNS bigint LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
AS $$
DECLARE
    digits pg_catalog.bytea := snowflake_id.bytes_of(value);
BEGIN
    IF NOT snowflake_id.is_written_id(digits, 62) THEN
        digits := snowflake_id.tidy_id(value, 62);
    END IF;
    RETURN snowflake_id.read_id(digits, 62);
END
$$;
COMMENT ON FUNCTION snowflake_from_base62(text) IS 'The ID in a base62 string.';

-- The ID in a base32 string.
CREATE OR REPLACE FUNCTION snowflake_from_base32(value text)
RETURNS bigint LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
AS $$
DECLARE
    digits pg_catalog.bytea := snowflake_id.bytes_of(value);
BEGIN
    IF NOT snowflake_id.is_written_id(digits, 32) THEN
        digits := snowflake_id.tidy_id(value, 32);
    END IF;
    RETURN snowflake_id.read_id(digits, 32);
END
$$;
COMMENT ON FUNCTION snowflake_from_base32(text) IS 'The ID in a base32 string.';

-- From portable/formats/cipher.sql.
-- Encrypted IDs, on pgcrypto's AES. core/src/codec/cipher.rs has the extension's.

-- Encrypts whole blocks with AES in CBC mode, by the pgcrypto in a schema, whose name is quoted.
--
-- pgcrypto may be installed or moved after this file has run. Naming its schema in a dynamic statement
-- costs more than the encryption, so the usual schemas are written out. Only the branch that is taken
-- is looked up. This runs ten times for each ID, so it qualifies its names and sets no search_path.
CREATE OR REPLACE FUNCTION snowflake_id.aes(pgcrypto_schema text, blocks bytea, key bytea)
RETURNS bytea LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
AS $$
BEGIN
    IF pgcrypto_schema OPERATOR(pg_catalog.=) 'public' THEN
        RETURN public.encrypt(blocks, key, 'aes-cbc/pad:none'::pg_catalog.text);
    ELSIF pgcrypto_schema OPERATOR(pg_catalog.=) 'extensions' THEN
        RETURN extensions.encrypt(blocks, key, 'aes-cbc/pad:none'::pg_catalog.text);
    END IF;
    EXECUTE pg_catalog.format('SELECT %s.encrypt($1, $2, $3)', pgcrypto_schema)
    INTO blocks USING blocks, key, 'aes-cbc/pad:none'::pg_catalog.text;
    RETURN blocks;
END
$$;

-- Runs FF1 of NIST SP 800-38G in either direction, over 63 binary digits and with an empty tweak.
--
-- The ID is split into its high 31 bits and its low 32. The ten rounds take turns to add to one half
-- a number that depends on the other. Decrypting subtracts the same numbers in the reverse order.
CREATE OR REPLACE FUNCTION snowflake_id.ff1(id bigint, key bytea, encrypting boolean)
RETURNS bigint LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- The standard's block P, and the zeros with which its block Q starts.
    prefix CONSTANT bytea := decode('010201 000002 0a 1f 0000003f 00000000 0000000000000000', 'hex');
    sign CONSTANT integer := CASE WHEN encrypting THEN 1 ELSE -1 END;
    high bigint := id >> 32;
    low bigint := id & 4294967295;
    pgcrypto_schema text;
    round bigint;
    mac bytea;
    addend bigint;
BEGIN
    IF length(key) <> 32 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('key has %s bytes, not 32', length(key)),
            HINT = E'Use 32 random bytes. Hexadecimal digits need \\x before them, or decode(..., ''hex'').';
    ELSIF id < 0 THEN
        PERFORM snowflake_id.refuse_negative(id);
    END IF;
    SELECT extnamespace::regnamespace::text INTO pgcrypto_schema
    FROM pg_extension WHERE extname = 'pgcrypto';
    IF NOT FOUND THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'the plain-SQL edition needs the extension pgcrypto to encrypt or decrypt an ID',
            HINT = 'Run CREATE EXTENSION pgcrypto. It comes with PostgreSQL, and needs no superuser.';
    END IF;
    FOR step IN 0 .. 9 LOOP
        round := CASE WHEN encrypting THEN step ELSE 9 - step END;
        mac := snowflake_id.aes(pgcrypto_schema,
            prefix || int8send((round << 32) | CASE round % 2 WHEN 0 THEN low ELSE high END), key);
        -- The standard adds the last block's first 8 bytes, of which only these 4 reach a half.
        addend := sign * ((get_byte(mac, 20)::bigint << 24) + (get_byte(mac, 21) << 16)
                          + (get_byte(mac, 22) << 8) + get_byte(mac, 23));
        IF round % 2 = 0 THEN
            high := (high + addend) & 2147483647;
        ELSE
            low := (low + addend) & 4294967295;
        END IF;
    END LOOP;
    RETURN (high << 32) | low;
END
$$;

-- An ID with its time and order hidden, by FF1 under a 32-byte key.
CREATE OR REPLACE FUNCTION snowflake_encrypt(id bigint, key bytea)
RETURNS bigint LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
RETURN snowflake_id.ff1(id, key, true);
COMMENT ON FUNCTION snowflake_encrypt(bigint, bytea) IS
    'An ID with its time and order hidden, by FF1 under a 32-byte key.';

-- The ID that snowflake_encrypt hid.
CREATE OR REPLACE FUNCTION snowflake_decrypt(id bigint, key bytea)
RETURNS bigint LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
RETURN snowflake_id.ff1(id, key, false);
COMMENT ON FUNCTION snowflake_decrypt(bigint, bytea) IS 'The ID that snowflake_encrypt hid.';

-- From portable/formats/uuid.sql.
-- An ID as a version 7 UUID. core/src/codec/uuid.rs has the extension's. As in text.sql, what runs
-- once a row sets no search_path, and has its operators in SQL functions.

-- The UUID for an ID whose time fits one.
--
-- It has the ID's time, the version, the ID's top bit at the end of rand_a, the variant, and the
-- rest of the ID as rand_b.
CREATE OR REPLACE FUNCTION snowflake_id.write_uuid(id bigint, l snowflake_id.layout)
RETURNS uuid LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN encode(
    int8send(((l.epoch + (id >> l.low_bits) * l.unit) << 16) | (7 << 12) | (id >> 62))
    || int8send((1::bigint << 63) | (id & ((1::bigint << 62) - 1))), 'hex')::uuid;

-- Whether an ID is inside its layout, and its time fits the 48 bits of Unix milliseconds in a UUID.
CREATE OR REPLACE FUNCTION snowflake_id.fits_uuid(id bigint, l snowflake_id.layout)
RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN id >= 0 AND (id >> l.low_bits) < l.ticks
   AND (id >> l.low_bits) >= (l.unit - 1 - l.epoch) / l.unit
   AND (id >> l.low_bits) <= ((1::bigint << 48) - 1 - l.epoch) / l.unit;

-- The UUID for any ID. It refuses one that does not fit.
CREATE OR REPLACE FUNCTION snowflake_id.checked_uuid(id bigint, l snowflake_id.layout)
RETURNS uuid LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF id < 0 THEN
        PERFORM snowflake_id.refuse_negative(id);
    END IF;
    -- This refuses an ID of another layout.
    PERFORM snowflake_id.checked_time(id, l);
    IF NOT snowflake_id.fits_uuid(id, l) THEN
        RAISE numeric_value_out_of_range USING
            MESSAGE = format('the time of ID %s, %s, does not fit a UUID',
                             id, snowflake_id.time_of(l, id >> l.low_bits)),
            HINT = 'Name the layout that made the ID, or use base62, which holds any ID.';
    END IF;
    RETURN snowflake_id.write_uuid(id, l);
END
$$;

-- The same, as an expression that needs no call for a usual ID.
CREATE OR REPLACE FUNCTION snowflake_id.to_uuid(id bigint, l snowflake_id.layout)
RETURNS uuid LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN id >= l.first_id AND id <= l.last_id AND l.epoch >= 0
            THEN snowflake_id.write_uuid(id, l) ELSE snowflake_id.checked_uuid(id, l) END;

-- An ID as a version 7 UUID.
--
-- STRICT would stop it from being inlined.
CREATE OR REPLACE FUNCTION snowflake_to_uuid(id bigint, layout snowflake_layout DEFAULT snowflake_id.assumed_for_ids())
RETURNS uuid LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN snowflake_id.to_uuid(id, snowflake_id.layout_named(layout));
COMMENT ON FUNCTION snowflake_to_uuid(bigint, snowflake_layout) IS 'An ID as a version 7 UUID.';

-- The bits of a UUID's bytes in which write_uuid() puts the ID.
CREATE OR REPLACE FUNCTION snowflake_id.read_uuid(bytes bytea)
RETURNS bigint LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ((get_byte(bytes, 7)::bigint & 1) << 62) | ((get_byte(bytes, 8)::bigint & 63) << 56)
    | (get_byte(bytes, 9)::bigint << 48) | (get_byte(bytes, 10)::bigint << 40)
    | (get_byte(bytes, 11)::bigint << 32) | (get_byte(bytes, 12)::bigint << 24)
    | (get_byte(bytes, 13) << 16) | (get_byte(bytes, 14) << 8) | get_byte(bytes, 15);

-- Does the work of snowflake_from_uuid().
CREATE OR REPLACE FUNCTION snowflake_id.from_uuid(value uuid, l snowflake_id.layout)
RETURNS bigint LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
AS $$
DECLARE
    bytes CONSTANT pg_catalog.bytea := pg_catalog.uuid_send(value);
    id CONSTANT bigint := snowflake_id.read_uuid(bytes);
BEGIN
    IF snowflake_id.fits_uuid(id, l) AND snowflake_id.write_uuid(id, l) OPERATOR(pg_catalog.=) value THEN
        RETURN id;
    END IF;
    RAISE invalid_text_representation USING
        MESSAGE = pg_catalog.format('invalid uuid ID: "%s"', value),
        HINT = pg_catalog.format('It was not made from an ID of layout "%s" with these arguments.', l.name);
END
$$;

-- The ID in a UUID from snowflake_to_uuid.
CREATE OR REPLACE FUNCTION snowflake_from_uuid(value uuid, layout snowflake_layout DEFAULT 'twitter')
RETURNS bigint LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN snowflake_id.from_uuid(value, snowflake_id.layout_named(layout));
COMMENT ON FUNCTION snowflake_from_uuid(uuid, snowflake_layout) IS 'The ID in a UUID from snowflake_to_uuid.';

-- From core/refuse.sql.
-- How adoption and snowflake_partition() raise their errors.

-- Raises an error with a cause and a hint; the attempt is like "adopt public.orders".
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

-- Refuses null arguments, given how many there are.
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

-- From core/names.sql.
-- Names for the objects that adoption and snowflake_partition() create.

-- Some hexadecimal digits that stand for a text.
CREATE OR REPLACE FUNCTION snowflake_id.digest(value text, digits integer)
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT left(encode(sha256(convert_to(value, getdatabaseencoding())), 'hex'), digits)
$$;

-- A name with a suffix, whose stem is cut short if need be.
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

-- From portable/probes.sql.
-- In place of the extension's looks into relations and other servers, these keep to the catalogs.

-- Whether the statistics count a row in a table.
CREATE OR REPLACE FUNCTION snowflake_id.holds_rows(tbl regclass)
RETURNS boolean LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
RETURN pg_stat_get_live_tuples(tbl) > 0;

-- Where a sequence stands.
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

-- Why a table that Citus manages is not adopted.
CREATE OR REPLACE FUNCTION snowflake_id.citus_numbering_obstacles(layout snowflake_layout)
RETURNS TABLE (state text, cause text, hint text) LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT '0A000', 'the plain-SQL edition can''t give the nodes of a Citus cluster numbers of their own',
           'Use the snowflake_id extension for tables that Citus manages.';
END;

-- Draws IDs in the layout of an adoption until they are above one. It refuses a layout that would make
-- stored definitions fail.
CREATE OR REPLACE FUNCTION snowflake_id.draw_above(top bigint, layout snowflake_layout)
RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    l CONSTANT snowflake_id.layout := snowflake_id.admitted_layout(layout, gets_column => true);
BEGIN
    WHILE snowflake_id.draw(l) <= top LOOP
    END LOOP;
END
$$;

-- From portable/members.sql.
-- The functions and procedures that belong to an extension, or to this edition.
--
-- PostgreSQL records that only for an extension.
CREATE OR REPLACE FUNCTION snowflake_id.packaged_routines()
RETURNS SETOF oid LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT objid FROM pg_depend WHERE (classid, deptype) = ('pg_proc'::regclass, 'e')
    UNION ALL
    SELECT oid FROM pg_proc
    WHERE pronamespace = 'snowflake_id'::regnamespace
       OR pronamespace = '@home@'::regnamespace AND proname IN (SELECT name FROM (VALUES
        ('snowflake_nextval', '{}'),
        ('snowflake_nextval', '{snowflake_layout}'),
        ('snowflake_id', '{}'),
        ('snowflake_id', '{snowflake_layout}'),
        ('snowflake_timestamp', '{bigint}'),
        ('snowflake_decode', '{bigint}'),
        ('snowflake_make', '{timestamptz,integer,integer}'),
        ('snowflake_min_id', '{timestamptz}'),
        ('snowflake_max_id', '{timestamptz}'),
        ('snowflake_during', '{bigint,timestamptz,timestamptz}'),
        ('snowflake_node_id', '{}'),
        ('snowflake_set_node_id', '{integer}'),
        ('snowflake_advance', '{bigint}'),
        ('snowflake_to_base62', '{bigint}'),
        ('snowflake_to_base32', '{bigint}'),
        ('snowflake_from_base62', '{text}'),
        ('snowflake_from_base32', '{text}'),
        ('snowflake_encrypt', '{bigint,bytea}'),
        ('snowflake_decrypt', '{bigint,bytea}'),
        ('snowflake_to_uuid', '{bigint}'),
        ('snowflake_from_uuid', '{uuid}'),
        ('snowflake_partition', '{regclass,interval}'),
        ('snowflake_poll', '{anyelement}'),
        ('snowflake_touch', '{}'),
        ('snowflake_to_jsonb', '{anyelement}'),
        ('snowflake_backdate', '{regclass,timestamptz}'),
        ('snowflake_adopt', '{regclass}'),
        ('snowflake_adopt_all', '{}'),
        ('snowflake_unadopt', '{regclass}'),
        ('snowflake_adopt_online', '{regclass}'),
        ('snowflake_abandon_adoption', '{regclass}'),
        ('snowflake_health', '{}'),
        ('snowflake_check', '{}')) AS ours (name))
$$;

-- From portable/dependencies.sql.
-- pg_depend, with the same rows in every version.
--
-- PostgreSQL 14 does not record which columns a view takes from a function that returns a table's rows.
-- And it records what a generated column uses under the column, and later versions under its expression.
-- This sets no search_path, so that the planner can look its rows up by the catalogs' indexes.
CREATE OR REPLACE FUNCTION snowflake_id.dependencies()
RETURNS SETOF pg_catalog.pg_depend LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT * FROM pg_depend
    UNION ALL
    SELECT pg_attrdef.tableoid, pg_attrdef.oid, 0, refclassid, refobjid, refobjsubid, 'n'
    FROM pg_attrdef
    JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) AND attgenerated <> ''
    JOIN pg_depend ON (classid, objid, objsubid, deptype) = ('pg_class'::regclass, adrelid, adnum, 'a')
    WHERE current_setting('server_version_num')::integer < 150000
    UNION ALL
    SELECT classid, objid, objsubid, 'pg_class'::regclass, attrelid, attnum, 'n'
    FROM pg_depend
    JOIN pg_proc ON (refclassid, refobjid) = (pg_proc.tableoid, pg_proc.oid)
    JOIN pg_type ON pg_type.oid = prorettype
    JOIN pg_attribute ON attrelid = typrelid AND attnum > 0
    WHERE classid = 'pg_rewrite'::regclass AND current_setting('server_version_num')::integer < 150000;
END;

-- From catalog/names.sql.
-- The names of a user's tables and columns: as messages show them, and as people type them.

-- The full name of a table or a column.
--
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

-- The column name that a query on a table would read a spelling as, or null if it is none.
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

-- The one column whose name is a spelling, or which a query would find by it; null for a null.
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
                            (SELECT format('A layout is passed by name: layout => %L.', preset)
                             FROM snowflake_id.layout_presets() AS preset WHERE preset::text = spelling),
                            'Write the name as a query would, or as it is stored.');
    END IF;
    RETURN matches[1];
END
$$;

-- From catalog/dependencies.sql.

-- From catalog/citus.sql.
-- The tables of a Citus cluster. Citus's catalogs are named only in PL/pgSQL, and only after
-- has_citus(), so that none of this needs Citus.

-- Whether this database has the extension citus.
CREATE OR REPLACE FUNCTION snowflake_id.has_citus()
RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT EXISTS (SELECT FROM pg_extension WHERE extname = 'citus')
$$;

-- The tables that Citus manages: distributed, reference, local, or in a distributed schema.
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

-- The shards in pg_class, which Citus hides from most connections, but not from
-- run_command_on_all_nodes().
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

-- The sequences that Citus has copied to the workers, and so does not alter, even once their tables are
-- undistributed.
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

-- Whether Citus's metadata says that this node is not the coordinator.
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

-- Has Citus do so until the transaction ends, and returns the statement that it ran.
--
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

-- From catalog/columns.sql.
-- What the catalogs say of columns, for snowflake_health() and snowflake_adopt().
-- Their callers pin search_path to pg_catalog, so that all other names come out qualified, and turn
-- off jit, which would take seconds over queries that run in milliseconds.

-- The type under any domains.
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

-- The columns whose default draws an ID; bare if it is stored as drawn; nulls unless the layout is a
-- constant.
CREATE OR REPLACE FUNCTION snowflake_id.generated_columns(among regclass[] DEFAULT NULL)
RETURNS TABLE (tbl regclass, col name, expression text, layout snowflake_layout, own_node boolean, bare boolean)
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET quote_all_identifiers = off
AS $$
    SELECT tbl, col, pg_get_expr(tree, 0), layout, own_node, bare FROM snowflake_id.generator_uses(among)
$$;

-- For each of some columns, itself and those that hold its values through foreign keys or inheritance.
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

-- A table, its partitions and its children.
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

-- From catalog/sequences.sql.
-- Which columns take their values from which sequences.

-- The functions in a stored expression; pg_depend leaves out those of PostgreSQL.
CREATE OR REPLACE FUNCTION snowflake_id.called_functions(tree text)
RETURNS oid[] LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN ARRAY(SELECT found[1]::oid FROM regexp_matches(tree, ':(?:op)?funcid ([0-9]+)', 'g') AS found);

-- Whether a default is nextval() under nothing but casts.
CREATE OR REPLACE FUNCTION snowflake_id.only_counts(tree pg_node_tree)
RETURNS boolean LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT 'nextval'::regproc = ANY (called)
       AND called <@ ('nextval'::regproc::oid || ARRAY(SELECT castfunc FROM pg_cast))
       AND tree::text !~ '[{](?!FUNCEXPR|CONST|RELABELTYPE|COERCEVIAIO|COERCETODOMAIN)'
    FROM snowflake_id.called_functions(tree::text) AS called
$$;

-- The serial and identity columns of topmost tables.
CREATE OR REPLACE FUNCTION snowflake_id.counted_columns()
RETURNS TABLE (tbl regclass, num smallint) LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT attrelid, attnum
    FROM pg_attribute
    LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE attrelid >= 16384
      AND CASE WHEN attinhcount > 0 THEN false
               WHEN attidentity <> '' THEN true
               ELSE snowflake_id.only_counts(adbin) END
$$;

-- The sequences that belong to a column, whether or not it draws from them.
CREATE OR REPLACE FUNCTION snowflake_id.owned_sequences()
RETURNS TABLE (tbl regclass, num smallint, sequence regclass, is_identity boolean) LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT refobjid, refobjsubid::smallint, seqrelid, deptype = 'i'
    FROM pg_sequence JOIN pg_depend ON (classid, objid, refclassid) = ('pg_class'::regclass, seqrelid, 'pg_class'::regclass)
    WHERE deptype IN ('a', 'i')
$$;

-- The sequences that each column default names.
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

-- From catalog/widths.sql.
-- How wide an ID is, and how wide a one a type can hold.

-- How wide an ID a type other than a domain holds, or null for any.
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

-- How many bits the IDs of a layout need, besides the sign.
CREATE OR REPLACE FUNCTION snowflake_id.id_bits(layout snowflake_layout)
RETURNS integer LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN least((snowflake_id.layout_facts(layout)).bits, 63);

-- From catalog/stored_ids.sql.
-- What can be said of an ID that a table holds. An ID does not say which layout made it.

-- The time of an ID in a layout, if that is within some limits.
--
-- In an SQL function, the planner could decode the ID before the test, and fail on one that is outside the layout.
CREATE OR REPLACE FUNCTION snowflake_id.time_between(id bigint, layout snowflake_layout, earliest timestamptz, latest timestamptz)
RETURNS timestamptz LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF id BETWEEN snowflake_id.first_timed_id(layout, earliest) AND @home@.snowflake_max_id(latest, layout) THEN
        RETURN @home@.snowflake_timestamp(id, layout);
    END IF;
    RETURN NULL;
END
$$;

-- The preset that evidently made an ID, if the given layout evidently did not.
--
-- Nearly any ID has a plausible time in some preset, so that alone proves nothing. It takes a time that
-- agrees with one in the ID's own row, or else is recent, as that of a busy table's newest ID is.
CREATE OR REPLACE FUNCTION snowflake_id.evident_preset(
    id bigint, layout snowflake_layout, row_times timestamptz[], recent interval DEFAULT '2 hours')
RETURNS TABLE (name text, made timestamptz) LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH span (rank, earliest, latest) AS (
        SELECT 1, seen - interval '1 minute', seen + interval '1 minute' FROM unnest(row_times) AS seen WHERE isfinite(seen)
        UNION ALL
        SELECT 2, now() - recent, now() + interval '1 minute'
    )
    SELECT name, made
    FROM snowflake_id.layout_presets() AS preset, CAST(preset AS text) AS name, snowflake_id.layout_facts(preset),
         span, snowflake_id.time_between(id, preset, earliest, latest) AS made
    WHERE made IS NOT NULL AND expires_at > now()
      AND NOT EXISTS (SELECT FROM span WHERE snowflake_id.time_between(id, layout, earliest, latest) IS NOT NULL)
    ORDER BY rank, name LIMIT 1
$$;

-- What to do about a stored ID above the counter.
CREATE OR REPLACE FUNCTION snowflake_id.advance_hint(id bigint, layout snowflake_layout, every_node boolean DEFAULT false, row_times timestamptz[] DEFAULT '{}')
RETURNS text LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    preset record;
    advance text := format('@home@.snowflake_advance(%s, %L)', id, layout);
BEGIN
    SELECT * INTO preset FROM snowflake_id.evident_preset(id, layout, row_times);
    IF FOUND THEN
        RETURN format('Layout "%s" has no room above it now, and preset "%s" dates it %s. If that preset made it, adopt the key with layout => %L.',
                      layout, preset.name, preset.made, preset.name);
    ELSIF id >= @home@.snowflake_max_id('9999-01-01 UTC'::timestamptz, layout) THEN
        RETURN format('Layout "%s" has no room above it. Use the layout that made it.', layout);
    -- No clock is wrong by so much, and moving all IDs that far could not be undone.
    ELSIF id > @home@.snowflake_max_id(snowflake_id.next_time(layout) + interval '1 year', layout) THEN
        RETURN format('In layout "%s" its time is %s, so another layout made it. '
                      'Adopt the key with the preset or the spec of its generator as the layout.',
                      layout, @home@.snowflake_timestamp(id, layout));
    END IF;
    RETURN format('In layout "%s" its time is %s. If that layout made it, a superuser can %s',
        layout, @home@.snowflake_timestamp(id, layout),
        CASE WHEN every_node THEN format('move all IDs of every node past that time. Run: SELECT * FROM run_command_on_all_nodes(%L);',
                                         'SELECT ' || advance)
             ELSE format('run %s, which moves all IDs of this server past that time.', advance) END);
END
$$;

-- From catalog/probes.sql.
-- Looks into relations without a query. A probe needs a superuser, keeps no lock, and raises an error
-- where it would have to wait for one. Its caller then reports the relation as not checked.

-- Whether a relation has rows of its own that this connection can reach.
CREATE OR REPLACE FUNCTION snowflake_id.can_be_probed(relation pg_catalog.pg_class)
RETURNS boolean LANGUAGE sql STABLE PARALLEL UNSAFE
RETURN relation.relkind IN ('r', 'S')
   AND NOT pg_catalog.pg_is_other_temp_schema(relation.relnamespace)
   AND (relation.relpersistence = 'p' OR NOT pg_catalog.pg_is_in_recovery());

-- The finding for an object that a probe failed on.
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

-- From catalog/subscriptions.sql.
-- The tables that get rows by logical replication, and that this server can also generate keys for.

-- The tables of subscriptions that have a default which draws an ID.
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

-- From catalog/stored_times.sql.
-- The objects that store what was computed from the time of an ID. Up to 0.2.0 a value in its layout's
-- first hour had a time, so such an object from then can hold results that are no longer the functions'.

-- The objects that read the time of an ID, directly or through functions and views.
CREATE OR REPLACE FUNCTION snowflake_id.time_readers()
RETURNS TABLE (classid oid, objid oid) LANGUAGE sql STABLE PARALLEL SAFE ROWS 10
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
SET jit = off
AS $$
    WITH RECURSIVE wrapper AS MATERIALIZED (
        -- PostgreSQL does not record what a body in a string calls, so its words are taken for names.
        SELECT oid, regexp_split_to_array(lower(prosrc), '\W+') AS words
        FROM pg_proc
        WHERE provolatile = 'i' AND probin IS NULL AND NOT starts_with(proname, 'snowflake_')
          AND pronamespace NOT IN ('pg_catalog'::regnamespace, 'snowflake_id'::regnamespace)
    ), reader (classid, objid) AS (
        SELECT tableoid, oid FROM pg_proc
        WHERE proname IN ('snowflake_timestamp', 'snowflake_decode', 'snowflake_during')
          AND '@home@.snowflake_layout'::regtype::oid = ANY (proargtypes)
        UNION
        SELECT caller.*
        FROM reader, LATERAL (
            SELECT d.classid, d.objid FROM snowflake_id.dependencies() AS d
            WHERE (d.refclassid, d.refobjid, d.deptype) = (reader.classid, reader.objid, 'n')
              AND (reader.classid IN ('pg_proc'::regclass, 'pg_operator'::regclass)
                   OR d.classid = 'pg_rewrite'::regclass AND reader.objid IN (SELECT oid FROM pg_class WHERE relkind IN ('v', 'm')))
            UNION ALL
            SELECT 'pg_class'::regclass, ev_class FROM pg_rewrite
            WHERE (tableoid, oid, ev_type) = (reader.classid, reader.objid, '1')
            UNION ALL
            SELECT called.tableoid, wrapper.oid FROM pg_proc AS called, wrapper
            WHERE (called.tableoid, called.oid) = (reader.classid, reader.objid) AND lower(proname) = ANY (words)
        ) AS caller
    )
    TABLE reader
$$;

-- The objects that store the times of IDs, each with the statements that bring it up to date.
--
-- Each repair may be run more than once. In the order given, rows are where they belong before
-- constraints are checked, and before indexes and materialized views are built again.
CREATE OR REPLACE FUNCTION snowflake_id.first_hour_repairs()
RETURNS TABLE (object text, repair text) LANGUAGE sql STABLE PARALLEL SAFE ROWS 10
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
    WITH reader AS MATERIALIZED (
        SELECT * FROM snowflake_id.time_readers()
    ), relation AS (
        SELECT pg_class.oid::regclass AS rel, pg_class.*
        FROM reader JOIN pg_class ON (classid, objid) = (pg_class.tableoid, pg_class.oid)
    ), step (place, id, object, repair) AS (
        -- num_nulls() hides the condition from pruning, which would look only in the default partition.
        SELECT 1, oid, format('the partition key of %s', rel), concat(
                   CASE WHEN partdefid = 0 AND partstrat <> 'h'
                        THEN format('CREATE TABLE %s.%I PARTITION OF %s DEFAULT; ',
                                    relnamespace::regnamespace, 'timeless_' || oid, rel) END,
                   format('UPDATE %1$s SET %2$I = %2$I WHERE num_nulls(%3$s) > 0',
                          rel, plain.attname, pg_get_expr(partexprs, oid)))
        FROM relation JOIN pg_partitioned_table ON partrelid = oid
        LEFT JOIN LATERAL (SELECT attname FROM pg_attribute
                           WHERE attrelid = oid AND attnum > 0 AND NOT attisdropped AND attgenerated = '' AND attidentity <> 'a'
                           ORDER BY attnum LIMIT 1) AS plain ON true

        UNION ALL
        SELECT 2, d.oid, format('generated column %s.%I', adrelid::regclass, attname), concat(
                   CASE WHEN attnotnull THEN format('ALTER TABLE %s ALTER %I DROP NOT NULL; ', adrelid::regclass, attname) END,
                   format('UPDATE %1$s SET %5$I = %5$I WHERE %2$I::text IS DISTINCT FROM (%3$s)::%4$s::text',
                          adrelid::regclass, attname, pg_get_expr(adbin, adrelid), format_type(atttypid, atttypmod), input))
        FROM reader JOIN pg_attrdef AS d ON (classid, objid) = (d.tableoid, d.oid)
        JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
        -- An update computes the column again only if it sets one that the column reads.
        JOIN LATERAL (SELECT min(read.attname::text) FROM snowflake_id.dependencies() AS used
                      JOIN pg_attribute AS read ON (read.attrelid, read.attnum) = (refobjid, refobjsubid)
                      WHERE (used.classid, used.objid, deptype) = (d.tableoid, d.oid, 'n')
                        AND refobjid = adrelid AND read.attnum > 0) AS first (input) ON input IS NOT NULL
        WHERE attgenerated = 's'
          -- The statement for a parent reaches its children.
          AND NOT EXISTS (SELECT FROM pg_inherits JOIN pg_attribute AS above ON above.attrelid = inhparent
                          WHERE inhrelid = adrelid AND (above.attname, above.attgenerated) = (pg_attribute.attname, 's'))

        UNION ALL
        -- A second copy of the constraint checks the rows again, and fails if one breaks it.
        SELECT 3, c.oid, format('constraint %I on %s', conname, target),
               format('ALTER %1$s ADD CONSTRAINT snowflake_recheck %2$s; ALTER %1$s DROP CONSTRAINT snowflake_recheck',
                      target, pg_get_constraintdef(c.oid))
        FROM reader JOIN pg_constraint AS c ON (classid, objid) = (c.tableoid, c.oid),
             LATERAL (SELECT CASE WHEN contypid = 0 THEN 'TABLE ' || conrelid::regclass::text
                                  ELSE 'DOMAIN ' || contypid::regtype::text END) AS altered (target)
        WHERE contype = 'c' AND coninhcount = 0

        UNION ALL
        SELECT 4, oid, format('index %s', rel), format('REINDEX INDEX %s', rel)
        FROM relation WHERE relkind IN ('i', 'I') AND NOT relispartition

        UNION ALL
        SELECT 5, oid, format('materialized view %s', rel), format('REFRESH MATERIALIZED VIEW %s', rel)
        FROM relation WHERE relkind = 'm' AND relispopulated
    )
    SELECT object, repair FROM step ORDER BY place, id
$$;

-- Names each object that needs a repair after an upgrade from 0.2.0.
CREATE OR REPLACE FUNCTION snowflake_id.warn_of_stale_times()
RETURNS void LANGUAGE plpgsql VOLATILE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    stale record;
BEGIN
    FOR stale IN SELECT * FROM snowflake_id.first_hour_repairs() LOOP
        RAISE WARNING '% depends on the times of IDs, and values in a layout''s first hour no longer have one', stale.object
        USING HINT = format('If it covers such values, as rows from before an adoption are, run: %s', stale.repair);
    END LOOP;
END
$$;

-- From partition/calendar.sql.
-- The calendar of snowflake_partition(). A period is the span of time that one partition holds.
-- These functions work in the zone of the TimeZone setting, which their caller sets.

-- Raises an error of snowflake_partition().
CREATE OR REPLACE FUNCTION snowflake_id.refuse_partitioning(state text, tbl regclass, cause text, hint text)
RETURNS void LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT snowflake_id.refuse(state, concat('maintain the partitions of ', tbl), cause, hint)
$$;

-- Gives a step as whole months or whole hours, or as nulls if it does not follow the calendar.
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

-- Lists the periods that hold the times from since to until.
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

-- Starts the hint for an interval whose unit seems to be wrong, or returns null.
--
-- PostgreSQL reads '90' as 90 seconds, and '3m' as 3 minutes. Someone who meant days or months would
-- lose nearly every row to such a keep. Only the value reaches us, so this works back to the text.
CREATE OR REPLACE FUNCTION snowflake_id.likely_meaning(length interval)
RETURNS text LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT 'PostgreSQL reads a number without a unit as seconds, and m as minutes. If you meant '
           || string_agg(format('''%s %s%s''', trim_scale(amount), unit,
                                CASE WHEN amount <> 1 THEN 's' END), ' or ')
           || ', write that. '
    FROM extract(epoch FROM length - date_trunc('day', length)) AS seconds,
    LATERAL (VALUES
        (extract(year FROM length) * 12 + extract(month FROM length) + seconds / 60, 'month', 360),
        (CASE WHEN date_trunc('day', length) = interval '0' THEN seconds END, 'day', 10000)
    ) AS reading (amount, unit, most)
    WHERE seconds > 0 AND extract(day FROM length) = 0 AND amount % 1 = 0 AND amount <= most
$$;

-- Checks those arguments of snowflake_partition() that are about time.
CREATE OR REPLACE FUNCTION snowflake_id.require_calendar(
    tbl regclass, step interval, ahead interval, keep interval, time_zone text
)
RETURNS void LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET TimeZone = 'UTC'
AS $$
DECLARE
    unit CONSTANT text := CASE WHEN step < interval '1 day' THEN 'hour' ELSE 'day' END;
    argument text;
    length interval;
BEGIN
    IF (snowflake_id.calendar_step(step)).months IS NULL THEN
        PERFORM snowflake_id.refuse_partitioning('22023', tbl,
            format('a step of %s does not follow the calendar', step),
            concat(snowflake_id.likely_meaning(step), 'Use 1, 2, 3, 4, 6, 8 or 12 hours, '
                   'or whole days, weeks, months or years, up to 100 years.'));
    END IF;
    FOR argument, length IN VALUES ('ahead', ahead), ('keep', keep) LOOP
        IF length < interval '0' THEN
            PERFORM snowflake_id.refuse_partitioning('22023', tbl,
                format('%s is %s, which is negative', argument, length),
                'Give a length of time, such as ''7 days''.');
        ELSIF isfinite(length) AND date_trunc(unit, justify_hours(length)) <> length THEN
            PERFORM snowflake_id.refuse_partitioning('22023', tbl,
                format('%s is %s, which may have been meant as days or months', argument, length),
                concat(snowflake_id.likely_meaning(length),
                       format('With a step of %s, %s must be whole %ss.', step, argument, unit)));
        END IF;
    END LOOP;
    -- PostgreSQL reads any other name with a number in it as a POSIX offset. The list is slow to
    -- read, so it is consulted only for such a name.
    IF time_zone ~ '[1-9]' AND NOT EXISTS (
        SELECT FROM pg_timezone_names WHERE lower(name COLLATE "C") = lower(time_zone COLLATE "C")
    ) THEN
        PERFORM snowflake_id.refuse_partitioning('22023', tbl,
            format('time zone %L could lie east or west of Greenwich, as ISO and POSIX signs differ',
                   time_zone),
            'Use a name from pg_timezone_names, such as ''Asia/Shanghai''.');
    END IF;
    BEGIN
        PERFORM set_config('TimeZone', time_zone, true);
    EXCEPTION WHEN invalid_parameter_value THEN
        PERFORM snowflake_id.refuse_partitioning('22023', tbl,
            format('time zone %L is not known', time_zone),
            'Use a name from pg_timezone_names, such as ''America/New_York''.');
    END;
END
$$;

-- From partition/ranges.sql.
-- The IDs that a table's partitions take, and those that they hold.

-- Reads the bound of a partition by range on a bigint, or gives null for a default partition.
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

-- Lists the IDs that each partition takes, but for a default partition.
CREATE OR REPLACE FUNCTION snowflake_id.partition_ranges(tbl regclass)
RETURNS TABLE (part regclass, ids int8range, detaching boolean)
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT inhrelid, snowflake_id.ids_in_bound(relpartbound), inhdetachpending
    FROM pg_inherits JOIN pg_class ON oid = inhrelid
    WHERE inhparent = tbl
      AND inhrelid <> (SELECT partdefid FROM pg_partitioned_table WHERE partrelid = tbl)
$$;

-- Finds the "least" or the "greatest" ID that a table holds among some IDs.
--
-- It asks for one range at a time and gives up its locks in between, as the server has no room for
-- the locks of thousands of partitions. It finds nothing where row security could hide rows.
CREATE OR REPLACE FUNCTION snowflake_id.find_stored_id(
    tbl regclass, col name, ranges int8range[], among int8range, which text
)
RETURNS bigint LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- Reading through the table needs no privilege on its partitions.
    query CONSTANT text := format(
        'SELECT %2$I FROM %1$s WHERE %2$I BETWEEN $1 AND $2 ORDER BY 1 %3$s LIMIT 1', tbl, col,
        CASE which WHEN 'greatest' THEN 'DESC' END);
    ids int8range;
    id bigint;
BEGIN
    FOR ids IN
        SELECT range * among FROM unnest(ranges) AS range
        WHERE range && among AND NOT row_security_active(tbl)
        ORDER BY CASE which WHEN 'least' THEN range END, range DESC
    LOOP
        BEGIN
            EXECUTE query INTO id USING lower(ids), upper(ids) - 1;
            RAISE SQLSTATE 'SF000';
        EXCEPTION WHEN SQLSTATE 'SF000' THEN
            EXIT WHEN id IS NOT NULL;
        END;
    END LOOP;
    RETURN id;
END
$$;

-- From partition/creation.sql.
-- Which partitions a table lacks, and the statements that add them.

-- Names the partition of a period.
CREATE OR REPLACE FUNCTION snowflake_id.partition_name(parent name, label text)
RETURNS name LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- A name that has to be cut gets a checksum, or two tables that start alike would share it.
    SELECT CASE WHEN whole::name::text = whole THEN whole::name
                ELSE snowflake_id.with_suffix(parent, concat('_', snowflake_id.digest(parent, 6), '_', label)) END
    FROM concat(parent, '_', label) AS whole
$$;

-- Lists the partitions that a table lacks for the times from since to until.
CREATE OR REPLACE FUNCTION snowflake_id.missing_partitions(
    tbl regclass, layout snowflake_layout, step interval, since timestamptz, until timestamptz
)
RETURNS TABLE (part name, ids int8range) LANGUAGE plpgsql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    parent pg_class := (SELECT c FROM pg_class AS c WHERE oid = tbl);
    covered int8multirange :=
        (SELECT coalesce(range_agg(r.ids), '{}') FROM snowflake_id.partition_ranges(tbl) AS r);
    -- The first period may have a gap before these.
    wanted int8range := int8range(@home@.snowflake_min_id(since, layout), NULL);
    -- The layout's first partition leaves out the values without a time, or it could never expire.
    timed int8range := int8range(snowflake_id.first_timed_id(layout), NULL);
    period record;
    gap int8range;
BEGIN
    FOR period IN SELECT * FROM snowflake_id.calendar_periods(step, since, until) LOOP
        ids := int8range(@home@.snowflake_min_id(period.starts, layout),
                         @home@.snowflake_min_id(period.ends, layout)) * timed;
        CONTINUE WHEN ids * wanted <@ covered;

        IF ids && covered THEN
            gap := (SELECT g FROM unnest(multirange(ids * wanted) - covered) AS g LIMIT 1);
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
            part := snowflake_id.partition_name(
                parent.relname, snowflake_id.digest(layout::text, 6) || '_' || period.label);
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

-- Gives a partition its table's REPLICA IDENTITY USING INDEX.
--
-- ATTACH chooses the name of the index, so the statement can't be written before then. The body
-- keeps the caller's search_path for the user's event triggers, and so qualifies every name.
CREATE OR REPLACE FUNCTION snowflake_id.copy_replica_index(part regclass)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
AS $$
BEGIN
    EXECUTE (
        SELECT pg_catalog.format('ALTER TABLE %s REPLICA IDENTITY USING INDEX %I', part, relname)
        FROM pg_catalog.pg_index AS own
        JOIN pg_catalog.pg_class ON oid OPERATOR(pg_catalog.=) own.indexrelid
        JOIN pg_catalog.pg_inherits ON inhrelid OPERATOR(pg_catalog.=) own.indexrelid
        JOIN pg_catalog.pg_index AS parent ON parent.indexrelid OPERATOR(pg_catalog.=) inhparent
        WHERE own.indrelid OPERATOR(pg_catalog.=) part::pg_catalog.oid AND parent.indisreplident);
END
$$;

-- Returns the clause that gives a partition the row security of the tables above it, if they have any.
--
-- A query that names a partition is not subject to its table's policies. With row security and no
-- policy of its own, the partition shows no rows to such a query.
CREATE OR REPLACE FUNCTION snowflake_id.row_security_clause(tbl regclass)
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT concat('ENABLE ROW LEVEL SECURITY',
                  CASE WHEN bool_or(relforcerowsecurity) THEN ', FORCE ROW LEVEL SECURITY' END)
    FROM pg_partition_ancestors(tbl) JOIN pg_class ON oid = relid
    WHERE relrowsecurity HAVING count(*) > 0
$$;

-- Returns the statements that add a partition.
CREATE OR REPLACE FUNCTION snowflake_id.creating_statements(tbl regclass, part name, ids int8range)
RETURNS text[] LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- CREATE TABLE ... PARTITION OF would stop the parent's readers and writers, and ATTACH does
    -- not. It adds the indexes, foreign keys and triggers.
    SELECT array_remove(ARRAY[
        format('CREATE TABLE %s (LIKE %s INCLUDING DEFAULTS INCLUDING CONSTRAINTS '
               'INCLUDING GENERATED INCLUDING STORAGE INCLUDING COMPRESSION)%s%s;',
               child, tbl, ' USING ' || quote_ident(amname), ' TABLESPACE ' || quote_ident(spcname))
    ] || ARRAY(
        -- Default privileges must not let a role do to a partition what it can't do to the table.
        SELECT format('REVOKE %s ON %s FROM %s;', string_agg(DISTINCT privilege_type, ', '), child,
                      coalesce(quote_ident(rolname), 'PUBLIC'))
        FROM pg_default_acl, aclexplode(defaclacl) LEFT JOIN pg_roles ON pg_roles.oid = grantee
        WHERE defaclobjtype = 'r' AND pg_get_userbyid(defaclrole) = current_user
          AND defaclnamespace IN (0, relnamespace) AND grantee NOT IN (defaclrole, relowner)
          AND NOT has_table_privilege(coalesce(rolname, 'public'), tbl, privilege_type)
        GROUP BY rolname
    ) || ARRAY[
        CASE WHEN pg_get_userbyid(relowner) <> current_user
             THEN format('ALTER TABLE %s OWNER TO %s;', child, relowner::regrole) END,
        format('ALTER TABLE %s ATTACH PARTITION %s FOR VALUES FROM (%s) TO (%s);',
               tbl, child, lower(ids), upper(ids)),
        'ALTER TABLE ' || child || ' ' || snowflake_id.row_security_clause(tbl) || ';',
        -- Logical replication goes by the partition's own setting, which nothing else copies.
        CASE WHEN relreplident = 'f' THEN format('ALTER TABLE %s REPLICA IDENTITY FULL;', child)
             WHEN EXISTS (SELECT FROM pg_index WHERE indrelid = tbl AND indisreplident)
             THEN format('SELECT snowflake_id.copy_replica_index(%L);', child)
             -- A table whose chosen index has been dropped has no identity either.
             WHEN relreplident <> 'd' THEN format('ALTER TABLE %s REPLICA IDENTITY NOTHING;', child)
        END
    ], NULL)
    FROM pg_class AS parent
    LEFT JOIN pg_am ON pg_am.oid = relam
    LEFT JOIN pg_tablespace ON pg_tablespace.oid = reltablespace,
    format('%s.%I', relnamespace::regnamespace, part) AS child
    WHERE parent.oid = tbl
$$;

-- Returns the statements that add every missing partition, and about how many locks they will hold.
CREATE OR REPLACE FUNCTION snowflake_id.plan_new_partitions(
    tbl regclass, col name, layout snowflake_layout, step interval,
    since timestamptz, next_time timestamptz, ahead interval,
    OUT statements text[], OUT locks bigint
)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    most_periods CONSTANT integer := 100000;
    -- Each new partition holds several locks until commit, and the server's room for locks is fixed.
    most_new CONSTANT integer := 1000;
    parts name[];
    ranges int8range[];
    stray bigint;
BEGIN
    IF extract(epoch FROM next_time - since) + extract(epoch FROM ahead)
       > extract(epoch FROM step) * most_periods
    THEN
        PERFORM snowflake_id.refuse_partitioning('54000', tbl,
            format('from %s to %s past the next ID''s time, %s, is more than %s steps',
                   since, ahead, next_time, most_periods),
            'Use a shorter ahead, a later since or a longer step.');
    END IF;
    SELECT array_agg(part ORDER BY ids), array_agg(ids ORDER BY ids) INTO parts, ranges
    FROM snowflake_id.missing_partitions(
        tbl, layout, step, since, greatest(next_time + ahead, next_time));
    IF cardinality(parts) > most_new THEN
        PERFORM snowflake_id.refuse_partitioning('54000', tbl,
            format('%s are missing, and one call creates at most %s', cardinality(parts), most_new),
            'Use a longer step, or move ahead or since further out over several transactions.');
    END IF;

    -- Only a default partition can hold these IDs.
    stray := snowflake_id.find_stored_id(
        tbl, col, ARRAY(SELECT unnest(range_agg(ids)) FROM unnest(ranges) AS ids), '(,)', 'least');
    IF stray IS NOT NULL THEN
        PERFORM snowflake_id.refuse_partitioning('23514', tbl,
            format('default partition %s holds rows that belong in a new partition, such as ID %s',
                   partdefid::regclass, stray),
            'In one transaction, detach the default partition, call snowflake_partition() again, '
            'move the rows into the table, and attach the default partition again.')
        FROM pg_partitioned_table WHERE partrelid = tbl;
    END IF;

    statements := ARRAY(SELECT unnest(snowflake_id.creating_statements(tbl, part, ids))
                        FROM unnest(parts, ranges) AS missing (part, ids));
    -- The partition, its indexes, and a TOAST table with its index.
    locks := coalesce(cardinality(parts), 0) * (SELECT count(*) + 3 FROM pg_index WHERE indrelid = tbl);
END
$$;

-- From partition/kept.sql.
-- What a call of snowflake_partition() leaves for snowflake_health() and for later calls.
--
-- The record is the comment on the table's row type. The table's owner can write that without a lock
-- on any table, it leaves the comments on tables alone, and dumps omit it. Its lines are:
--
--     snowflake_failed_drops     marks the comment as ours
--     keep 7776000               for how many seconds rows are kept, if the table is referenced
--     16402 kept: REASON         the OID of an old partition that was not to be dropped
--     16409 ERROR                the OID of one whose drop failed
--
-- The owner can write anything there, so only what has been matched is cast.

-- Lists the old partitions that snowflake_partition() left, and that are still attached.
CREATE OR REPLACE FUNCTION snowflake_id.kept_partitions()
RETURNS TABLE (tbl regclass, part regclass, drop_failed boolean, reason text)
LANGUAGE sql STABLE PARALLEL SAFE ROWS 10
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
AS $$
    WITH line AS MATERIALIZED (
        SELECT partrelid, regexp_matches(description, '^([0-9]+) (kept: )?(.*)$', 'gn') AS fields
        FROM pg_partitioned_table
        JOIN pg_class ON oid = partrelid
        JOIN pg_description ON (classoid, objoid) = ('pg_type'::regclass, reltype)
        WHERE starts_with(description, 'snowflake_failed_drops')
    )
    SELECT inhparent, inhrelid, fields[2] IS NULL, fields[3]
    FROM line JOIN pg_inherits ON inhparent = partrelid AND inhrelid::text = fields[1]
$$;

-- Finds the table that keeps its rows longest among those whose IDs a column references, and for how
-- long. That is null unless snowflake_partition() expires the table by the referenced column.
CREATE OR REPLACE FUNCTION snowflake_id.referenced_keep(
    tbl regclass, col name, OUT referenced regclass, OUT keep interval
)
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT confrelid, make_interval(secs => substring(obj_description(reltype, 'pg_type')
                                            FROM E'^snowflake_failed_drops\nkeep ([0-9]{1,11})\\M')::bigint)
    FROM pg_constraint AS key
    JOIN pg_attribute ON (attrelid, attname) = (conrelid, col) AND attnum = ANY (conkey)
    LEFT JOIN pg_partitioned_table
        ON (partrelid, partattrs[0]) = (confrelid, confkey[array_position(conkey, attnum)])
    LEFT JOIN pg_class ON pg_class.oid = partrelid
    WHERE (conrelid, contype) = (tbl, 'f')
      -- PostgreSQL adds a constraint for each partition of the referenced table.
      AND NOT EXISTS (SELECT FROM pg_constraint WHERE (oid, conrelid) = (key.conparentid, tbl))
    ORDER BY 2 DESC NULLS FIRST LIMIT 1
$$;

-- Returns the statement that brings a table's record up to date, or null if it is.
CREATE OR REPLACE FUNCTION snowflake_id.recording_statement(tbl regclass, col name, keep interval, lines text[])
RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH known (keep_line) AS (
        -- Rows stay for at least as long as the rows that they reference.
        SELECT 'keep ' || floor(extract(epoch FROM greatest(recording_statement.keep, other.keep)))
        FROM snowflake_id.referenced_keep(tbl, col) AS other
        WHERE recording_statement.keep IS NOT NULL AND (referenced IS NULL OR other.keep IS NOT NULL)
          AND EXISTS (SELECT FROM pg_constraint WHERE confrelid = tbl)
    )
    SELECT format('COMMENT ON TYPE %s IS %L', reltype::regtype, wanted)
    FROM pg_class, obj_description(reltype, 'pg_type') AS present,
         (SELECT 'snowflake_failed_drops' || string_agg(E'\n' || translate(line, E'\n\r', '  '), '')
          FROM unnest(ARRAY(TABLE known) || lines) AS line) AS record (wanted)
    WHERE oid = tbl AND wanted IS DISTINCT FROM present
      AND (wanted IS NOT NULL OR starts_with(present, 'snowflake_failed_drops'))
$$;

-- From partition/expiry.sql.
-- Which partitions have expired. That a bound reads as old is no evidence that the rows are old: it
-- may be in another layout, the clock may be wrong, or the key may be that of another table's row.

-- Gives 2 if both bounds start a minute in a layout, 1 if both start a tick, and otherwise 0.
--
-- snowflake_min_id() gives the start of a tick, and people choose whole minutes. In another layout
-- than its own, a bound is seldom the one and hardly ever the other.
CREATE OR REPLACE FUNCTION snowflake_id.bound_roundness(ids int8range, layout snowflake_layout)
RETURNS integer LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT min(CASE WHEN @home@.snowflake_min_id(read_as, layout) IS DISTINCT FROM bound THEN 0
                    WHEN extract(epoch FROM read_as) % 60 >= 1 THEN 1
                    ELSE 2 END)
    FROM unnest(ARRAY[lower(ids), upper(ids)]) AS bound,
    LATERAL (SELECT CASE WHEN bound BETWEEN 0 AND @home@.snowflake_max_id(timestamptz '9999-01-01', layout)
                         THEN @home@.snowflake_timestamp(bound, layout) END) AS decoded (read_as)
$$;

-- Tells whether the bounds of a partition that reads as expired are known to be in a layout.
CREATE OR REPLACE FUNCTION snowflake_id.bounds_are_in_layout(
    part regclass, ids int8range, layout snowflake_layout, kept_since timestamptz
)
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
        starts := @home@.snowflake_timestamp(lower(ids), layout);
        RETURN label || substr('YYYY0101_00', length(label) + 1) COLLATE "C"
               BETWEEN to_char(starts - widest_offset, 'YYYYMMDD_HH24')
                   AND to_char(starts + widest_offset, 'YYYYMMDD_HH24');
    END IF;
    -- Any other partition is in doubt if a preset explains its bounds as well, and has rows to keep between them.
    RETURN NOT EXISTS (
        SELECT FROM snowflake_id.layout_presets() AS rival
        WHERE ids && int8range(@home@.snowflake_min_id(kept_since, rival),
                               @home@.snowflake_min_id(now() + interval '1 month', rival))
          AND snowflake_id.bound_roundness(ids, rival) >= roundness);
END
$$;

-- Returns the highest ID since whose time a table has been in use for as long as from kept_since to
-- the present, or null if there is none.
--
-- IDs grow evenly with time, so this measures time in IDs. A run is a range of IDs that partitions
-- cover without a gap. A clock that has jumped ahead leaves a gap, and so does a job that has
-- stopped; nothing tells the two apart. So a gap does not count. Nor do the edges of the runs beside
-- it: the run before it was created ahead of time, and the first partition after it was created when
-- its period had begun. There only the rows show what time has passed.
CREATE OR REPLACE FUNCTION snowflake_id.expiry_bound(
    tbl regclass, col name, layout snowflake_layout, step interval, ranges int8range[],
    oldest_end bigint, kept_since timestamptz, present timestamptz
)
RETURNS bigint LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    present_id CONSTANT bigint := @home@.snowflake_min_id(present, layout);
    -- Months and days differ in length, so this is a little more than one step.
    step_ids CONSTANT bigint :=
        @home@.snowflake_min_id(present + step * 1.125, layout) - present_id;
    -- It starts within the oldest partition, so that a gap right after that one is seen as a gap.
    past CONSTANT int8range := int8range(oldest_end - 1, present_id);
    current CONSTANT int8range := (SELECT ids FROM unnest(ranges) AS ids WHERE ids @> present_id);
    covered int8multirange := (SELECT range_agg(ids * past) FROM unnest(ranges) AS ids);
    still_to_keep bigint := present_id - @home@.snowflake_min_id(kept_since, layout);
    run int8range;
    edge int8range;
BEGIN
    -- Past the layout's end, IDs no longer measure time.
    IF present_id = @home@.snowflake_min_id(timestamptz 'infinity', layout) THEN
        RETURN NULL;
    END IF;
    -- A jump leaves no gap if it ends in a partition up to MAXVALUE, or in the next of some long
    -- periods. Such a partition alone could outweigh keep, so it counts only from its first row.
    IF upper_inf(current) OR step >= interval '1 month'
       AND present_id - lower(current)::numeric BETWEEN still_to_keep AND step_ids
    THEN
        edge := current * past;
        covered := covered - multirange(edge * int8range(
            NULL, snowflake_id.find_stored_id(tbl, col, ranges, edge, 'least')));
    END IF;

    FOR run IN SELECT unnest(covered) ORDER BY 1 DESC LOOP
        edge := int8range(lower(run), lower(run) + least(step_ids, upper(run) - lower(run)));
        IF upper(run) < present_id THEN
            run := run - int8range(
                snowflake_id.find_stored_id(tbl, col, ranges, run, 'greatest'), NULL);
        END IF;
        IF lower(run) > lower(past) THEN
            run := run - edge * int8range(
                NULL, snowflake_id.find_stored_id(tbl, col, ranges, edge, 'least'));
        END IF;
        IF upper(run) - lower(run) >= still_to_keep THEN
            RETURN upper(run) - still_to_keep;
        END IF;
        still_to_keep := still_to_keep - coalesce(upper(run) - lower(run), 0);
    END LOOP;
    RETURN NULL;
END
$$;

-- Lists the partitions whose bounds are from before kept_since, in the order in which to drop them.
-- Each comes with the reason to keep it, or with null if it is known to have expired.
CREATE OR REPLACE FUNCTION snowflake_id.old_partitions(
    tbl regclass, col name, layout snowflake_layout, step interval,
    kept_since timestamptz, present timestamptz
)
RETURNS TABLE (part regclass, reason text) LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    first_timed CONSTANT bigint := snowflake_id.first_timed_id(layout);
    old_ids CONSTANT int8range := int8range(NULL, @home@.snowflake_min_id(kept_since, layout));
    -- A row that is dated in the future says nothing about the present.
    past CONSTANT int8range := int8range(0, @home@.snowflake_min_id(
        snowflake_id.next_time(layout) + interval '1 minute', layout));
    ranges CONSTANT int8range[] := ARRAY(SELECT ids FROM snowflake_id.partition_ranges(tbl));
    oldest_end CONSTANT bigint := (SELECT min(upper(ids)) FROM unnest(ranges) AS ids
                                   WHERE ids <@ old_ids AND upper(ids) > first_timed);
    reference record;
    expired_below bigint;
BEGIN
    IF oldest_end IS NULL THEN
        RETURN;
    END IF;
    SELECT * INTO reference FROM snowflake_id.referenced_keep(tbl, col);
    expired_below :=
        snowflake_id.expiry_bound(tbl, col, layout, step, ranges, oldest_end, kept_since, present);

    RETURN QUERY
    WITH failed AS MATERIALIZED (
        -- These had expired at an earlier call, whatever gap their dropped neighbours have left.
        SELECT kept.part FROM snowflake_id.kept_partitions() AS kept
        WHERE kept.tbl = old_partitions.tbl AND drop_failed
    ), newest (id) AS MATERIALIZED (
        SELECT snowflake_id.find_stored_id(tbl, col, ranges, past, 'greatest')
        UNION ALL
        -- Row security may hide the rows, but a partition that has never had one has no pages.
        SELECT greatest(lower(ids), 0) FROM snowflake_id.partition_ranges(tbl) AS range
        WHERE row_security_active(tbl) AND ids && past AND EXISTS (
            SELECT FROM snowflake_id.table_tree(range.part) AS member WHERE pg_relation_size(member) > 0)
        ORDER BY 1 DESC NULLS LAST LIMIT 1
    )
    SELECT range.part, CASE
        WHEN NOT ids <@ int8range(first_timed, NULL)
        THEN 'it can hold IDs that have no time'
        WHEN NOT snowflake_id.bounds_are_in_layout(range.part, ids, layout, kept_since)
        THEN format('the bounds may be in another layout than "%s"', layout)
        WHEN reference.referenced IS NOT NULL
         AND (upper(ids) <= @home@.snowflake_min_id(present - reference.keep, layout)) IS NOT TRUE
        THEN format('its IDs give the age of rows in %s, which are not known to have expired',
                    reference.referenced)
        WHEN (upper(ids) <= expired_below OR range.part IN (TABLE failed)) IS NOT TRUE
        THEN format('time in which %s was not in use does not count toward keep', tbl)
        WHEN ids @> (TABLE newest)
        THEN 'it holds the table''s newest row, so the clock may be wrong'
    END
    FROM snowflake_id.partition_ranges(tbl) AS range
    -- Someone wants a partition that is being detached.
    WHERE ids <@ old_ids AND upper(ids) > first_timed AND NOT detaching
    -- A drop that failed may fail again, and must not use up the room of the others.
    ORDER BY range.part IN (TABLE failed), ids;
END
$$;

-- From partition/changes.sql.
-- Running the statements that drop and create partitions, among other transactions.
--
-- The statements lock several tables, and a writer may use those in any order. So no order of ours
-- is safe. Instead a call takes all its locks first, and waits long only while it holds none of them.
-- If a later one does not come soon, it lets go of all, and starts again with that one.

-- Returns the statements that drop a partition.
CREATE OR REPLACE FUNCTION snowflake_id.dropping_statements(tbl regclass, part regclass)
RETURNS text[] LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- A foreign key forbids the drop. DETACH lifts that, once a query has shown that no row is
    -- referenced. Row security must not hide the partition's rows from that query.
    SELECT array_remove(ARRAY[
        CASE WHEN referenced AND relforcerowsecurity
             THEN format('ALTER TABLE %s NO FORCE ROW LEVEL SECURITY;', part) END,
        CASE WHEN referenced THEN format('ALTER TABLE %s DETACH PARTITION %s;', tbl, part) END,
        format('DROP %s %s;', CASE relkind WHEN 'f' THEN 'FOREIGN TABLE' ELSE 'TABLE' END, part)
    ], NULL)
    FROM pg_class, (SELECT EXISTS (SELECT FROM pg_constraint WHERE confrelid = tbl)) AS key (referenced)
    WHERE oid = part
$$;

-- Counts the locks that dropping a table holds until the commit: one for each object that goes.
CREATE OR REPLACE FUNCTION snowflake_id.locks_to_drop(part regclass)
RETURNS bigint LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off
AS $$
    WITH RECURSIVE dropped (catalog, id) AS (
        SELECT 'pg_class'::regclass::oid, part::oid
        UNION
        SELECT classid, objid FROM dropped JOIN pg_depend ON (refclassid, refobjid) = (catalog, id)
    )
    SELECT count(*) FROM dropped
$$;

-- Returns LOCK statements for the tables that dropping some partitions, and creating any, will lock.
CREATE OR REPLACE FUNCTION snowflake_id.locking_statements(tbl regclass, expired regclass[], creates boolean)
RETURNS text[] LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH linked (other) AS (
        SELECT confrelid FROM pg_constraint WHERE (conrelid, contype) = (tbl, 'f')
        UNION
        SELECT conrelid FROM pg_constraint WHERE confrelid = tbl
    ), needed (place, relation, exclusive) AS (
        SELECT 1, tbl::oid, true WHERE expired <> '{}'
        UNION ALL
        SELECT 2, other, detaches
        FROM linked, (SELECT expired <> '{}' AND EXISTS (SELECT FROM pg_constraint WHERE confrelid = tbl))
                     AS drops (detaches)
        WHERE creates OR detaches
        UNION ALL
        SELECT 3, snowflake_id.table_tree(partdefid), true
        FROM pg_partitioned_table WHERE partrelid = tbl AND (creates OR expired <> '{}')
        UNION ALL
        SELECT 4, snowflake_id.table_tree(part), true FROM unnest(expired) AS part
    )
    SELECT ARRAY(
        SELECT format('LOCK TABLE ONLY %s IN %s EXCLUSIVE MODE', oid::regclass,
                      CASE WHEN exclusive THEN 'ACCESS' ELSE 'SHARE ROW' END)
        FROM needed JOIN pg_class ON oid = relation
        -- LOCK refuses any other table. The statement that needs it then takes the lock.
        WHERE relkind IN ('r', 'p') AND has_table_privilege(oid, 'UPDATE, DELETE, TRUNCATE')
        ORDER BY place, oid)
$$;

-- Runs statements under the search_path of the user, whose event triggers may need it.
CREATE OR REPLACE FUNCTION snowflake_id.run_partitioning(statements text[], user_path text)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
-- A new partition copies its table's definitions, even those that would be refused today.
SET check_function_bodies = off
AS $$
DECLARE
    statement text;
BEGIN
    PERFORM set_config('search_path', user_path, true);
    FOREACH statement IN ARRAY statements LOOP
        EXECUTE statement;
    END LOOP;
END
$$;

-- Sets lock_timeout until the transaction ends.
CREATE OR REPLACE FUNCTION snowflake_id.set_lock_timeout(timeout interval)
RETURNS void LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT set_config('lock_timeout', ceil(extract(epoch FROM timeout) * 1000)::text, true)
$$;

-- Drops some partitions and runs the statements that create others, without causing a deadlock.
--
-- A drop that fails must not fail the call: no partition would be created, and days later inserts
-- would fail. So the result has the error of each such drop, under the partition's OID.
CREATE OR REPLACE FUNCTION snowflake_id.change_partitions(
    tbl regclass, expired regclass[], creating text[], user_path text
)
RETURNS jsonb LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET row_security = on
AS $$
DECLARE
    most_tries CONSTANT integer := 20;
    own_timeout CONSTANT interval := current_setting('lock_timeout');
    -- A transaction that waits for us looks for a deadlock once, after deadlock_timeout. It began
    -- to wait no earlier than we asked for our first lock, so by then we are waiting no longer.
    patience CONSTANT interval :=
        least(current_setting('deadlock_timeout')::interval / 2, nullif(own_timeout, '0'));
    locks text[] := snowflake_id.locking_statements(tbl, expired, creating <> '{}');
    wanted text;
    started timestamptz;
    part regclass;
    detail text;
    errors jsonb;
BEGIN
    FOR try IN 1..most_tries LOOP
        BEGIN
            started := clock_timestamp();
            FOREACH wanted IN ARRAY locks LOOP
                EXECUTE wanted;
                -- Others are waiting for us from here on, so the first tries give up soonest.
                PERFORM snowflake_id.set_lock_timeout(greatest('1 ms',
                    least(patience * try / most_tries, started + patience - clock_timestamp())));
            END LOOP;
            wanted := NULL;
            PERFORM snowflake_id.set_lock_timeout(patience) WHERE locks <> '{}';

            errors := '{}';
            FOREACH part IN ARRAY expired LOOP
                BEGIN
                    -- DETACH then fails, where it would overlook a hidden row that references one.
                    SET LOCAL row_security = off;
                    PERFORM snowflake_id.run_partitioning(
                        snowflake_id.dropping_statements(tbl, part), user_path);
                    SET LOCAL row_security = on;
                EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
                    RAISE;
                WHEN OTHERS THEN
                    GET STACKED DIAGNOSTICS detail := PG_EXCEPTION_DETAIL;
                    errors := errors || jsonb_build_object(part::oid, ARRAY[SQLSTATE, SQLERRM, detail]);
                END;
            END LOOP;
            PERFORM snowflake_id.run_partitioning(creating, user_path);
            PERFORM snowflake_id.set_lock_timeout(own_timeout);
            RETURN errors;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            IF wanted IS DISTINCT FROM locks[1] AND try < most_tries THEN
                locks := array_remove(wanted || array_remove(locks, wanted), NULL);
            ELSIF expired = '{}' THEN
                RAISE;
            ELSE
                -- The caller's own lock_timeout has run out, or the tries have. Only create.
                errors := (SELECT jsonb_object_agg(id::oid, ARRAY[SQLSTATE, SQLERRM, ''])
                           FROM unnest(expired) AS id);
                EXIT;
            END IF;
        END;
    END LOOP;
    RETURN errors || snowflake_id.change_partitions(tbl, '{}', creating, user_path);
END
$$;

-- From partition/partition.sql.
-- snowflake_partition(), which creates and drops the partitions of a table by the time in its key.

-- Checks that the caller can maintain a table's partitions, keeps others from changing them, and
-- returns the column that the table is partitioned by, with its layout.
CREATE OR REPLACE FUNCTION snowflake_id.lock_partition_key(
    tbl regclass, dry_run boolean, OUT col name, OUT layout snowflake_layout
)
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
            coalesce('it is partitioned by ' || pg_get_partkeydef(tbl)
                     || ', and not by range on one bigint column', 'it is not a partitioned table'),
            'Name a table that was created with PARTITION BY RANGE on its snowflake key.');
    END IF;
    IF tbl IN (SELECT managed.tbl FROM snowflake_id.citus_tables() AS managed) THEN
        PERFORM snowflake_id.refuse_partitioning('0A000', tbl,
            'Citus changes it only from the coordinator', 'Connect to the coordinator.')
        WHERE snowflake_id.is_citus_worker();
        PERFORM snowflake_id.use_one_connection_per_node();
    END IF;

    IF NOT dry_run THEN
        PERFORM snowflake_id.refuse_partitioning('42501', tbl,
            format('role %I does not own it', current_user),
            'Call snowflake_partition() as the table''s owner.')
        FROM pg_class WHERE oid = tbl AND NOT pg_has_role(relowner, 'USAGE');
        -- The weakest lock that keeps out other calls, and all else that adds or removes a partition.
        EXECUTE format('LOCK TABLE ONLY %s IN SHARE UPDATE EXCLUSIVE MODE', tbl);
    END IF;
    -- Queries on the catalogs follow the transaction's snapshot, and pg_partition_tree does not.
    -- Acting on an old list could drop a table that has been detached since.
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        PERFORM snowflake_id.refuse_partitioning('40001', tbl,
            'they have changed since this transaction took its snapshot', 'Run the transaction again.')
        WHERE ARRAY(SELECT part FROM snowflake_id.partition_ranges(tbl) WHERE NOT detaching ORDER BY 1)
           <> ARRAY(SELECT relid FROM pg_partition_tree(tbl) JOIN pg_partitioned_table ON partrelid = tbl
                    WHERE level = 1 AND relid <> partdefid ORDER BY 1);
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

-- Does the work of snowflake_partition().
CREATE OR REPLACE FUNCTION snowflake_id.maintain_partitions(
    tbl regclass, step interval, ahead interval, keep interval, time_zone text, dry_run boolean,
    since timestamptz, user_path text
)
RETURNS SETOF text LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET TimeZone = 'UTC'
SET jit = off
AS $$
DECLARE
    key record;
    next_time timestamptz;
    present timestamptz;
    kept_since timestamptz;
    creating text[];
    new_locks bigint;
    room bigint;
    old record;
    expired regclass[] := '{}';
    dropping jsonb[] := '{}';  -- for each of those, an array of statements
    errors jsonb := '{}';
    recorded text[] := '{}';
    kept text[] := '{}';
    report text;
BEGIN
    PERFORM snowflake_id.require_arguments('tbl, step, ahead, time_zone and dry_run',
                                           num_nulls(tbl, step, ahead, time_zone, dry_run));
    PERFORM snowflake_id.require_calendar(tbl, step, ahead, keep, time_zone);
    key := snowflake_id.lock_partition_key(tbl, dry_run);
    -- The SET clause above restores the caller's zone on return.
    PERFORM set_config('TimeZone', time_zone, true);

    -- IDs that lead the clock need partitions further ahead, but never make a row expire sooner.
    next_time := snowflake_id.next_time(key.layout);
    present := least(now(), next_time);
    IF keep IS NOT NULL THEN
        -- The cap keeps the result a valid time, and is older than every layout's epoch. An interval
        -- of mixed signs, such as '1 month -30 days', can lead the wrong way.
        kept_since := least(present - least(keep, interval '5000 years'), present);
    END IF;
    -- A partition from before kept_since would be created by one call and dropped by the next.
    since := greatest(least(since, present), kept_since,
                      least(snowflake_id.layout_epoch(key.layout), present));
    SELECT * INTO creating, new_locks
    FROM snowflake_id.plan_new_partitions(tbl, key.col, key.layout, step, since, next_time, ahead);

    -- All connections share a fixed number of locks. A call takes up to half of those that are free.
    room := (current_setting('max_locks_per_transaction')::bigint
             * current_setting('max_connections')::integer
             - (SELECT count(*) FROM pg_locks WHERE NOT fastpath)) / 2 - new_locks;
    FOR old IN
        SELECT * FROM snowflake_id.old_partitions(tbl, key.col, key.layout, step, kept_since, present)
    LOOP
        IF old.reason IS NULL AND (room > 0 OR expired = '{}') THEN
            room := room - snowflake_id.locks_to_drop(old.part);
            expired := expired || old.part;
            dropping := dropping || to_jsonb(snowflake_id.dropping_statements(tbl, old.part));
        ELSE
            report := coalesce(old.reason, 'the server has no room for more locks, so it is left to a later call');
            kept := kept || translate(format('%s: %s', old.part, report), E'\n\r', '  ');
            recorded := recorded || format('%s kept: %s', old.part::oid, report);
        END IF;
    END LOOP;

    IF NOT dry_run THEN
        errors := snowflake_id.change_partitions(tbl, expired, creating, user_path);
    END IF;

    FOR old IN
        SELECT part, statements, errors -> part::oid::text AS error
        FROM unnest(expired, dropping) AS drops (part, statements)
    LOOP
        IF old.error IS NULL THEN
            RETURN QUERY SELECT jsonb_array_elements_text(old.statements);
            CONTINUE;
        END IF;
        report := format('could not drop expired partition %s: %s', old.part, old.error ->> 1);
        RAISE WARNING USING ERRCODE = old.error ->> 0, MESSAGE = report,
            DETAIL = coalesce(nullif(old.error ->> 2, ''), 'Its rows are kept.'),
            HINT = 'The next call tries again. To keep its rows, detach it.';
        RETURN NEXT '-- ' || translate(report, E'\n\r', '  ');
        recorded := recorded || format('%s %s', old.part::oid, old.error ->> 1);
    END LOOP;
    IF kept <> '{}' THEN
        RAISE NOTICE 'keeping partition %', kept[1] USING HINT = 'The result names every partition that is kept.';
    END IF;
    RETURN QUERY SELECT '-- kept partition ' || unnest(kept);
    RETURN QUERY SELECT unnest(creating);

    PERFORM snowflake_id.run_partitioning(ARRAY[statement], user_path)
    FROM snowflake_id.recording_statement(tbl, key.col, keep, recorded) AS statement
    WHERE statement IS NOT NULL AND NOT dry_run;
END
$$;

-- Creates the coming partitions of a table, drops the expired ones, and returns the statements.
CREATE OR REPLACE FUNCTION snowflake_partition(
    tbl regclass,
    step interval,
    ahead interval DEFAULT '7 days',
    keep interval DEFAULT NULL,
    time_zone text DEFAULT 'UTC',
    dry_run boolean DEFAULT false,
    since timestamptz DEFAULT NULL
)
RETURNS SETOF text LANGUAGE sql VOLATILE PARALLEL UNSAFE
AS $$
    SELECT * FROM snowflake_id.maintain_partitions(
        tbl, step, ahead, keep, time_zone, dry_run, since, pg_catalog.current_setting('search_path'))
$$;
COMMENT ON FUNCTION snowflake_partition(regclass, interval, interval, interval, text, boolean, timestamptz) IS
    'Creates the coming partitions of a table, drops the expired ones, and returns the statements.';

-- From poll/columns.sql.
-- Which column of a table can be followed.

-- The layout of a column whose default stores an ID as it was drawn, or else null.
--
-- A column that only refers to such a key has a layout too, but its IDs were drawn by other
-- transactions, which the watermark may have passed long ago.
CREATE OR REPLACE FUNCTION snowflake_id.drawn_layout(tbl regclass, col name)
RETURNS snowflake_layout LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (
        SELECT snowflake_id.column_layout(tbl, col)
        FROM (SELECT tbl UNION ALL SELECT pg_partition_ancestors(tbl)) AS lineage (member)
        JOIN pg_attribute ON (attrelid, attname) = (member, col)
        JOIN pg_type ON pg_type.oid = atttypid
        LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
        CROSS JOIN snowflake_id.generator_calls(coalesce(adbin, typdefaultbin)) AS call
        WHERE call.bare
        LIMIT 1
    );
END
$$;

-- The layout in which a column draws its IDs; refuses a column that draws none, or has a wrong type.
CREATE OR REPLACE FUNCTION snowflake_id.followed_layout(attempt text, tbl regclass, col name, types regtype[])
RETURNS snowflake_layout LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    layout CONSTANT text := snowflake_id.drawn_layout(tbl, col);
    declared CONSTANT regtype :=
        (SELECT atttypid FROM pg_attribute WHERE (attrelid, attname) = (tbl, col));
    other regclass;
BEGIN
    IF layout IS NULL THEN
        PERFORM snowflake_id.refuse('55000', attempt,
            format('the default of column %I does not tell its layout', col),
            'For a serial key, run snowflake_adopt(). Otherwise make the default a plain call such as '
            'snowflake_nextval(''js53''), in the layout of any parent table or key that the column refers to.');
    END IF;
    IF declared <> ALL (types) AND snowflake_id.base_type(declared) <> ALL (types) THEN
        PERFORM snowflake_id.refuse('42804', attempt, format('column %I has the type %s', col, declared),
            'Change its type to bigint.');
    END IF;
    -- A partition that is being detached is neither read nor locked, and may be gone at any moment.
    other := (SELECT member FROM snowflake_id.table_tree(tbl) AS member
              WHERE member <> tbl
                AND snowflake_id.column_layout(member, col)::text IS DISTINCT FROM layout
                AND member NOT IN (SELECT snowflake_id.table_tree(inhrelid)
                                   FROM pg_inherits WHERE inhdetachpending)
              LIMIT 1);
    IF other IS NOT NULL THEN
        PERFORM snowflake_id.refuse('55000', attempt,
            format('column %I has the layout "%s", and another in %s', col, layout, other),
            'Give the column the same default in every partition and child table.');
    END IF;
    RETURN layout;
END
$$;

-- The primary key's only column, or the only one of its columns that draws IDs.
CREATE OR REPLACE FUNCTION snowflake_id.polled_key(attempt text, tbl regclass)
RETURNS name LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    key CONSTANT name[] := ARRAY(
        SELECT attname FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
        WHERE conrelid = tbl AND contype = 'p' ORDER BY attnum);
    drawn name[];
BEGIN
    IF cardinality(key) = 1 THEN
        RETURN key[1];
    END IF;
    drawn := ARRAY(SELECT col FROM unnest(key) AS col WHERE snowflake_id.drawn_layout(tbl, col) IS NOT NULL);
    IF cardinality(drawn) <> 1 THEN
        PERFORM snowflake_id.refuse('55000', attempt,
            CASE cardinality(key)
                WHEN 0 THEN 'it has no primary key'
                ELSE format('%s columns of its primary key (%s) have a snowflake default',
                            cardinality(drawn), array_to_string(key, ', '))
            END,
            'Name the column to follow: col => ''id''.');
    END IF;
    RETURN drawn[1];
END
$$;

-- Whether snowflake_touch() sets a column at every insert into a table, its partitions and its children.
--
-- Triggers fire in the order of their names. So in each table, the last one that could set the column
-- must be that function's, and must always fire. Only its triggers on other columns are known not to.
CREATE OR REPLACE FUNCTION snowflake_id.is_stamped(tbl regclass, col name)
RETURNS boolean LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    touch CONSTANT regprocedure := '@home@.snowflake_touch()';
    before_each_inserted_row CONSTANT integer := 7;
BEGIN
    RETURN NOT EXISTS (
        SELECT FROM snowflake_id.table_tree(tbl) AS member
        WHERE (SELECT relkind FROM pg_class WHERE oid = member) <> 'p' AND (
            SELECT spelling IS NOT NULL AND tgenabled IN ('O', 'A') AND tgqual IS NULL
            FROM pg_trigger, LATERAL (
                SELECT CASE WHEN tgfoid = touch AND tgnargs = 1
                            THEN convert_from(rtrim(tgargs, decode('00', 'hex')), getdatabaseencoding()) END
            ) AS argument (spelling)
            WHERE tgrelid = member AND tgenabled <> 'D'
              AND tgtype & before_each_inserted_row = before_each_inserted_row
              AND (spelling IS NULL OR spelling = col OR snowflake_id.column_name_in_sql(member, spelling) = col)
            ORDER BY tgname DESC LIMIT 1
        ) IS NOT TRUE);
END
$$;

-- From poll/query.sql.
-- The query that reads a batch of a table's rows in the order of a column.
--
-- Its parameters are the lowest ID, the highest, the number of rows, and the object "match", of which
-- only the keys and the nulls shape the text. A batch never ends between rows that have the same ID,
-- because the next batch starts above that ID.
CREATE OR REPLACE FUNCTION snowflake_id.poll_query(tbl regclass, col name, match jsonb)
RETURNS text LANGUAGE plpgsql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    reading CONSTANT text := '(SELECT v FROM pg_catalog.jsonb_to_record(pg_catalog.jsonb_build_object('
                             '''v'', $4 OPERATOR(pg_catalog.->) %L)) AS matched (v %s))';
    matched name[] := '{}';
    indexed name[] := '{}';
    conditions text := '';
    sort_key text := '';
    wanted record;
BEGIN
    IF jsonb_typeof(match) <> 'object' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('match must be a JSON object, and is a JSON %s', jsonb_typeof(match)),
            HINT = 'Give columns and the values that they must equal: match => ''{"tenant_id": 7}''.';
    ELSIF match <> '{}' THEN
        matched := ARRAY(SELECT snowflake_id.find_column(tbl, key) FROM jsonb_object_keys(match) AS key);
        indexed := snowflake_id.columns_indexed_before(tbl, col, matched);
        sort_key := (SELECT string_agg(format('%I, ', name), '') FROM unnest(indexed) AS name);
        FOR wanted IN
            SELECT attname, value = 'null' AS is_null,
                   -- A domain over an enum has no operators.
                   format('%I::%s', attname, format_type(base, -1)) AS stored,
                   -- The declared type refuses a value that does not fit, but would round a number or a time.
                   format(reading, key, format_type(atttypid, atttypmod)) AS declared,
                   format(reading, key, format_type(base, -1)) AS value,
                   -- The caller's search_path may lack the operators of a type such as citext.
                   coalesce((SELECT min(oprnamespace) FROM pg_operator
                             WHERE (oprname, oprleft, oprright) = ('=', base, base)
                               AND oprnamespace = (SELECT typnamespace FROM pg_type WHERE oid = base)),
                            'pg_catalog'::regnamespace)::regnamespace AS schema
            FROM ROWS FROM (jsonb_each(match), unnest(matched)) AS pair (key, value, name)
            JOIN pg_attribute ON (attrelid, attname) = (tbl, name), snowflake_id.base_type(atttypid) AS base
        LOOP
            -- With an equality, the planner could read the polled column's own index, and filter the
            -- rows. A range of one value leaves only the better index in the order that is asked for.
            -- The test for null reads the value, so that a wrong one fails even if there is no row.
            conditions := conditions || format(
                CASE WHEN wanted.is_null THEN ' AND %1$s IS NULL'
                     WHEN wanted.attname = ANY (indexed)
                         THEN ' AND %1$s OPERATOR(%2$s.>=) %3$s AND %1$s OPERATOR(%2$s.<=) %3$s'
                     ELSE ' AND %1$s OPERATOR(%2$s.=) %3$s' END ||
                CASE WHEN wanted.is_null THEN '' ELSE ' AND NOT %4$s IS NULL' END,
                wanted.stored, wanted.schema, wanted.value, wanted.declared);
        END LOOP;
    END IF;
    RETURN format(
        'SELECT * FROM %1$s WHERE %2$I OPERATOR(pg_catalog.>=) $1 AND %2$I OPERATOR(pg_catalog.<=) $2%3$s '
        'ORDER BY %4$s%2$I FETCH FIRST ($3) ROWS WITH TIES',
        (pg_identify_object('pg_class'::regclass, tbl, 0)).identity, col, conditions, sort_key);
END
$$;

-- The longest run of matched columns that stands before the polled column in an ascending B-tree index.
CREATE OR REPLACE FUNCTION snowflake_id.columns_indexed_before(tbl regclass, col name, matched name[])
RETURNS name[] LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN coalesce((
        SELECT columns[1:place - 1]
        FROM pg_index
        JOIN pg_class ON pg_class.oid = indexrelid
        JOIN pg_am ON pg_am.oid = relam,
        LATERAL (SELECT ARRAY(
            SELECT (SELECT attname FROM pg_attribute WHERE (attrelid, attnum) = (tbl, indkey[i]) AND indoption[i] = 0)
            FROM generate_series(0, indnkeyatts - 1) AS i)) AS key (columns),
        array_position(columns, col) AS place
        WHERE indrelid = tbl AND indisvalid AND indpred IS NULL AND amname = 'btree'
          AND columns[1:place - 1] <@ matched
        ORDER BY place DESC LIMIT 1), '{}');
END
$$;

-- From poll/poll.sql.
-- Refuses anything but a table whose rows this server's own transactions write and commit.
CREATE OR REPLACE FUNCTION snowflake_id.require_local_rows(attempt text, tbl regclass)
RETURNS void LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    odd record;
BEGIN
    SELECT member, relkind, (SELECT amname FROM pg_am WHERE oid = relam) INTO odd
    FROM snowflake_id.table_tree(tbl) AS member,
         LATERAL (SELECT relkind, relam FROM pg_class WHERE oid = member OFFSET 0) AS class
    WHERE relkind <> 'p' AND (relkind, relam) <> ('r', (SELECT oid FROM pg_am WHERE amname = 'heap'))
    LIMIT 1;
    IF odd.relkind = 'f' THEN
        PERFORM snowflake_id.refuse('55000', attempt,
            format('%s is a foreign table, whose transactions this server can''t see', odd.member),
            'On the server that stores the rows, have a BEFORE INSERT trigger set a column with '
            'snowflake_touch, and poll that column there. A key that was drawn here can be missed there.');
    ELSIF odd.relkind = 'r' THEN
        -- It may make its rows visible at another moment than PostgreSQL's commit.
        PERFORM snowflake_id.refuse('55000', attempt,
            format('%s has the access method %I, which is not known to be safe', odd.member, odd.amname),
            'Store the rows to follow in a table that is created with USING heap.');
    ELSIF FOUND THEN
        PERFORM snowflake_id.refuse('42809', attempt, 'it is not a table',
            'Poll the table that stores the rows, and join the result to others.');
    ELSIF tbl IN (SELECT managed.tbl FROM snowflake_id.citus_tables() AS managed) THEN
        -- Even on a single node, other connections write and read the shards.
        PERFORM snowflake_id.refuse('55000', attempt, 'Citus manages it, and commits each shard on its own',
            'Follow the table by logical decoding, or poll a table in a database without Citus.');
    ELSIF snowflake_id.is_subscribed(tbl) THEN
        PERFORM snowflake_id.refuse('55000', attempt,
            'a subscription writes to it, and those rows can arrive below the watermark',
            'Poll the table on the publisher.');
    END IF;
END
$$;

-- How snowflake_poll() reads a table; refuses where it could miss a row.
CREATE OR REPLACE FUNCTION snowflake_id.poll_source(
    tbl regclass, spelling text, match jsonb DEFAULT NULL,
    OUT query text, OUT layout snowflake_layout, OUT col name, OUT stamped boolean
)
LANGUAGE plpgsql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    attempt CONSTANT text := 'poll ' || tbl;
BEGIN
    PERFORM snowflake_id.require_local_rows(attempt, tbl);
    col := coalesce(snowflake_id.find_column(tbl, spelling), snowflake_id.polled_key(attempt, tbl));
    layout := snowflake_id.followed_layout(attempt, tbl, col, '{bigint, integer, numeric}');
    query := snowflake_id.poll_query(tbl, col, match);
    stamped := snowflake_id.is_stamped(tbl, col);
END
$$;

-- From poll/touch.sql.
-- The column that snowflake_touch() renews, and its layout.
CREATE OR REPLACE FUNCTION snowflake_id.touch_target(tbl regclass, spelling text, OUT attnum smallint, OUT layout snowflake_layout)
LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    col name;
BEGIN
    BEGIN
        col := snowflake_id.find_column(tbl, spelling);
    EXCEPTION WHEN undefined_column THEN
        PERFORM snowflake_id.refuse('42703', 'touch ' || tbl,
            format('its trigger calls snowflake_touch(%L), but it has no such column', spelling),
            'Create the trigger again with the column''s present name.');
    END;
    layout := snowflake_id.followed_layout('touch ' || tbl, tbl, col, '{bigint}');
    attnum := (SELECT a.attnum FROM pg_attribute AS a WHERE (attrelid, attname) = (tbl, col));
END
$$;

-- From portable/poll/wait.sql.
-- How snowflake_poll() waits. Nothing wakes a sleeping SQL function, so it sleeps in short pauses.

-- Sleeps until a transaction has ended since a snapshot, and returns the time waited so far.
--
-- Without a snapshot it pauses once. A pause lasts for a tenth of the time waited, from 2 to 50 ms, or up
-- to 200 ms among many readers. Counting the pauses as well as the clock ends the wait if the clock steps back.
CREATE OR REPLACE FUNCTION snowflake_id.await_change(seen text, waited interval, wait interval)
RETURNS interval LANGUAGE plpgsql VOLATILE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    began CONSTANT timestamptz := clock_timestamp() - waited;
    rest interval;
    longest interval;
    pause interval;
BEGIN
    -- A reader that has woken in vain first rests for 15 ms for each session that sleeps, so that all
    -- readers together look about seventy times a second. Other roles' sessions may be hidden.
    IF waited > '0' THEN
        PERFORM pg_stat_clear_snapshot();
        rest := (SELECT count(*) * interval '15 ms' FROM pg_stat_get_backend_idset() AS backend
                 WHERE pg_stat_get_backend_wait_event(backend) = 'PgSleep');
    END IF;
    longest := least(greatest('50 ms', rest / 2), '200 ms');
    LOOP
        pause := least(greatest(least(waited / 10, longest), '2 ms', rest), wait - waited);
        -- As part of an expression, the sleep costs a fraction of what PERFORM would.
        waited := CASE WHEN pg_sleep(date_part('epoch', pause)) IS NOT NULL
                       THEN greatest(waited + pause, clock_timestamp() - began) END;
        EXIT WHEN waited >= wait OR pg_current_snapshot()::text IS DISTINCT FROM seen;
        rest := NULL;
    END LOOP;
    RETURN waited;
END
$$;

-- Waits until a new call of snowflake_poll() would return a row, or for a length of time.
--
-- It keeps the caller's search_path, as snowflake_id.look() does.
CREATE OR REPLACE FUNCTION snowflake_id.await_rows(
    tbl regclass, col name, match jsonb, after bigint, wait interval, seen text
)
RETURNS void LANGUAGE plpgsql VOLATILE
AS $$
DECLARE
    waited pg_catalog.interval := '0';
    latest pg_catalog.record;
BEGIN
    LOOP
        waited := snowflake_id.await_change(seen, waited, wait);
        EXIT WHEN waited OPERATOR(pg_catalog.>=) wait;
        latest := snowflake_id.look(tbl, col, match, after, 1);
        EXIT WHEN latest.ids IS NOT NULL;
        seen := latest.seen;
    END LOOP;
END
$$;

-- Refuses to wait in a transaction that itself holds back the watermark of a table.
CREATE OR REPLACE FUNCTION snowflake_id.require_waiting_helps(tbl regclass, col name)
RETURNS void LANGUAGE plpgsql VOLATILE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    -- Drawing an ID gives a transaction an ID of its own.
    IF pg_current_xact_id_if_assigned() IS NULL THEN
        RETURN;
    END IF;
    PERFORM FROM snowflake_id.announcements(snowflake_id.layout_named(snowflake_id.drawn_layout(tbl, col)))
    WHERE CASE WHEN pid = pg_backend_pid() THEN
        written && ARRAY(SELECT snowflake_id.table_tree(tbl)::oid) OR NOT snowflake_id.is_stamped(tbl, col) END;
    IF FOUND THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'waiting can''t help, because this transaction has drawn an ID, and so holds the watermark back',
            HINT = 'Commit first, or poll before the transaction''s first insert.';
    END IF;
END
$$;

-- From portable/poll/callers.sql.
-- A poll that is called through a VOLATILE function.
--
-- Such a function takes a newer snapshot than the query that called it, which may join to its result.
-- SQL can't reach the older snapshot, so the poll keeps to rows that every snapshot of the session sees.

-- Whether a call stack names a VOLATILE function whose result could refer to a row.
--
-- The stack's wording depends on lc_messages, so any word of it may be a function's name.
CREATE OR REPLACE FUNCTION snowflake_id.names_volatile_function(stack text)
RETURNS boolean LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    callers CONSTANT text := replace(substring(stack, E'\n.*'), '""', '"');
    words CONSTANT text[] := regexp_split_to_array(callers COLLATE "C", '[^[:alnum:]_]+');
    first_user_oid CONSTANT oid := 16384;
BEGIN
    RETURN callers IS NOT NULL AND EXISTS (
        SELECT FROM pg_proc
        WHERE oid >= first_user_oid AND provolatile = 'v' AND prokind = 'f'
          AND (proretset OR prorettype <> ALL ('{void, trigger, boolean}'::regtype[]))
          AND strpos(callers, proname) > 0 AND (proname = ANY (words) OR proname ~ '[^[:alnum:]_]')
          AND pronamespace <> 'snowflake_id'::regnamespace);
END
$$;

-- Notes a column's watermark for the session's later statements, and returns what an earlier one noted.
--
-- It also returns whether this statement has polled the column before, and the age of the oldest
-- transaction that one of the session's snapshots may not see.
CREATE OR REPLACE FUNCTION snowflake_id.note_watermark(
    tbl regclass, col name, watermark bigint, OUT earlier bigint, OUT is_repeated boolean, OUT xmin_age integer
)
LANGUAGE plpgsql VOLATILE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    setting CONSTANT text := 'snowflake_polled.w' || tbl::oid || '_' || hashname(col)::oid;
    noted CONSTANT text[] := nullif(current_setting(setting, true), '');
    -- A procedure's COMMIT ends its snapshots too.
    began CONSTANT text := concat(extract(epoch FROM statement_timestamp()), ' ', extract(epoch FROM now()));
BEGIN
    is_repeated := noted[1] = began;
    earlier := CASE WHEN is_repeated THEN noted[3] ELSE noted[2] END;
    PERFORM set_config(setting, ARRAY[began, watermark::text, earlier::text]::text, false), pg_stat_clear_snapshot();
    xmin_age := (SELECT age(backend_xmin) FROM pg_stat_get_activity(pg_backend_pid()));
END
$$;

-- The lowest ID in a look's batch whose row a calling query may not see, or null.
--
-- All queries see a row that is older than the session's xmin, or below an earlier statement's
-- watermark. A loop within one statement would never get a later row, so it is refused if it waits for
-- one, the ID "awaited". The body keeps the caller's search_path, as snowflake_id.look() does.
CREATE OR REPLACE FUNCTION snowflake_id.first_in_doubt(
    tbl regclass, col name, query text, lowest bigint, watermark bigint, max_rows bigint, match jsonb,
    awaited bigint
)
RETURNS bigint LANGUAGE plpgsql STABLE
AS $$
DECLARE
    session CONSTANT pg_catalog.record := snowflake_id.note_watermark(tbl, col, watermark);
    first bigint;
BEGIN
    EXECUTE pg_catalog.format(
        'SELECT pg_catalog.min(%1$I) FROM (SELECT xmin, %2$s) AS batch '
        'WHERE pg_catalog.age(xmin) OPERATOR(pg_catalog.<=) $5 AND (%1$I OPERATOR(pg_catalog.<=) $6) IS NOT TRUE',
        col, pg_catalog.substr(query, pg_catalog.length('SELECT *')))
    INTO first USING lowest, watermark, max_rows, match, session.xmin_age, session.earlier;
    IF session.is_repeated AND first OPERATOR(pg_catalog.<=) awaited THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'waiting again can''t help, because the query that called this VOLATILE function may not see the new rows',
            HINT = 'Return from the function between polls, or loop in a procedure or a function that returns void.';
    END IF;
    RETURN first;
END
$$;

-- From portable/poll/poll.sql.
-- snowflake_poll(). The files of sql/poll choose the column and make the query, or refuse.

-- Checks the arguments and the circumstances of a poll, and returns its table.
CREATE OR REPLACE FUNCTION snowflake_id.polled_table(type regtype, max_rows integer, wait interval)
RETURNS regclass LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    polled CONSTANT regclass := (SELECT nullif(typrelid, 0) FROM pg_type WHERE oid = type);
BEGIN
    IF (max_rows > 0) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('max_rows must be at least 1, and is %s', coalesce(max_rows::text, 'null')),
            HINT = 'Leave it out to get up to 1000 rows.';
    ELSIF (wait >= interval '0') IS NOT TRUE THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('wait must be 0 or more, and is %s', coalesce(wait::text, 'null')),
            HINT = 'Give a length of time such as ''30 s'', or leave it out to return at once.';
    ELSIF polled IS NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('snowflake_poll needs a table''s row type, and got the type %s', type),
            HINT = 'Write a null of the table''s type: snowflake_poll(NULL::outbox).';
    ELSIF pg_is_in_recovery() THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'a standby has no watermark, because it can''t see the primary''s open transactions',
            HINT = 'Poll on the primary.';
    ELSIF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        -- The snapshot is older than the look at the locks, so it lacks rows that were committed in between.
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'the plain-SQL edition can''t poll under REPEATABLE READ or SERIALIZABLE, and waiting can''t help there',
            HINT = 'Poll in a READ COMMITTED transaction.';
    END IF;
    RETURN polled;
END
$$;

-- The column that this session last found no row in, if the table's definition still looks the same.
--
-- It also returns the setting that remembers this, and the present definition. Any role can change a
-- setting, so the column serves only to find out that there is still no row.
CREATE OR REPLACE FUNCTION snowflake_id.idle_column(
    tbl regclass, spelling name, after bigint, OUT col name, OUT setting text, OUT definition text
)
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    remembered text[];
BEGIN
    setting := 'snowflake_polled.t' || tbl::oid || '_' || hashname(coalesce(spelling, ''))::oid;
    remembered := nullif(current_setting(setting, true), '');
    definition := hash_record((
        ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = tbl AND attnum > 0),
        ARRAY(SELECT oid FROM pg_attrdef WHERE adrelid = tbl
              UNION ALL SELECT indexrelid FROM pg_index WHERE indrelid = tbl
              UNION ALL SELECT inhrelid FROM pg_inherits WHERE inhparent = tbl
              UNION ALL SELECT srrelid FROM pg_subscription_rel)));
    col := CASE WHEN remembered[1] = definition AND (after > remembered[2]::bigint) IS NOT TRUE
                THEN remembered[3] END;
END
$$;

-- How to read a table, and an ID at or below which a new snapshot will miss none of its rows.
CREATE OR REPLACE FUNCTION snowflake_id.poll_bounds(
    tbl regclass, spelling name, match jsonb, after bigint,
    OUT query text, OUT col name, OUT l snowflake_id.layout, OUT watermark bigint
)
LANGUAGE plpgsql VOLATILE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    source CONSTANT record := snowflake_id.poll_source(tbl, spelling, match);
BEGIN
    query := source.query;
    col := source.col;
    l := snowflake_id.layout_named(source.layout);
    -- A place from a table with a wider layout would give no rows for ever.
    IF after >> l.low_bits >= l.ticks THEN
        RAISE numeric_value_out_of_range USING
            MESSAGE = format('after is %s, which is above every ID of the column''s layout "%s"', after, l.name),
            HINT = 'Pass the highest ID that you have read from this column, or null to start again.';
    END IF;
    -- A stamped column's IDs are drawn under a table's lock, so only the holders of those locks count.
    -- A trigger or a partition may just have changed. But any ID that is drawn after that is above
    -- the rows that the calling statement sees, and snowflake_poll() returns no others.
    watermark := snowflake_id.watermark(
        l, CASE WHEN source.stamped THEN ARRAY(SELECT snowflake_id.table_tree(tbl)::oid) END);
    -- The next plan must have every partition that a passed transaction attached. A session hears of
    -- such changes when it takes a lock that it does not have yet, as it does here for a moment.
    PERFORM pg_relation_size(0);
END
$$;

-- The IDs of the rows that a poll would return to a statement that began now, or null if there are none.
--
-- If no row is even waiting for the watermark, "seen" is a snapshot from before the look. Row security
-- policies may need the caller's search_path, so the body keeps it, and qualifies every name.
CREATE OR REPLACE FUNCTION snowflake_id.look(
    tbl regclass, spelling name, match jsonb, after bigint, max_rows bigint,
    OUT query text, OUT col name, OUT lowest bigint, OUT watermark bigint, OUT ids bigint[], OUT seen text
)
LANGUAGE plpgsql VOLATILE
AS $$
DECLARE
    -- Nothing is above the greatest bigint, and no watermark reaches it.
    top CONSTANT bigint := 9223372036854775807;
    idle CONSTANT pg_catalog.record := snowflake_id.idle_column(tbl, spelling, after);
    bounds pg_catalog.record;
    pending bigint := 1;
BEGIN
    seen := pg_catalog.pg_current_snapshot();
    col := idle.col;
    lowest := CASE WHEN after IS NULL THEN '-9223372036854775808'
                   WHEN after OPERATOR(pg_catalog.<) top THEN after OPERATOR(pg_catalog.+) 1 ELSE top END;
    BEGIN
        IF col IS NOT NULL THEN
            EXECUTE snowflake_id.poll_query(tbl, col, match) USING lowest, top, 1::bigint, match;
            GET DIAGNOSTICS pending = ROW_COUNT;
        END IF;
        IF pending OPERATOR(pg_catalog.>) 0 THEN
            -- The watermark goes first, and the query then takes a new snapshot.
            bounds := snowflake_id.poll_bounds(tbl, spelling, match, after);
            query := bounds.query;
            col := bounds.col;
            watermark := bounds.watermark;
            seen := NULL;
            EXECUTE pg_catalog.format('SELECT pg_catalog.array_agg(%I) FROM (%s) AS batch', col, query)
            INTO ids USING lowest, watermark, max_rows, match;
        END IF;
        -- The rollback frees the table's lock, which during a wait would stop ALTER TABLE, and writers behind that.
        RAISE SQLSTATE 'SF000';
    EXCEPTION WHEN SQLSTATE 'SF000' THEN
    END;
    IF ids IS NOT NULL THEN
        PERFORM pg_catalog.set_config(idle.setting, '', false),
                snowflake_id.stay_above(bounds.l, ids[pg_catalog.cardinality(ids)]);
    ELSIF query IS NOT NULL THEN
        PERFORM pg_catalog.set_config(
            idle.setting, ARRAY[idle.definition, (bounds.l).last_id::pg_catalog.text, col]::pg_catalog.text, false);
    END IF;
END
$$;

-- A table's next rows after an ID, in order; no row can appear between them later.
--
-- A calling query may look up something that was committed with a row. So this is STABLE, which gives
-- it that query's snapshot, and it stops before the first row that the snapshot does not see. The rows
-- that end a wait are therefore left to the next call.
CREATE OR REPLACE FUNCTION snowflake_poll(
    tbl anyelement,
    after bigint DEFAULT -1,
    max_rows integer DEFAULT 1000,
    wait interval DEFAULT '0',
    col name DEFAULT NULL,
    match jsonb DEFAULT NULL
)
RETURNS SETOF anyelement LANGUAGE plpgsql STABLE PARALLEL UNSAFE
AS $$
DECLARE
    polled CONSTANT pg_catalog.regclass := snowflake_id.polled_table(pg_catalog.pg_typeof(tbl), max_rows, wait);
    latest CONSTANT pg_catalog.record := snowflake_id.look(polled, col, match, after, max_rows);
    stack pg_catalog.text;
    in_doubt bigint;
BEGIN
    IF latest.ids IS NOT NULL THEN
        GET DIAGNOSTICS stack = PG_CONTEXT;
        IF snowflake_id.names_volatile_function(stack) THEN
            in_doubt := snowflake_id.first_in_doubt(
                polled, latest.col, latest.query, latest.lowest, latest.watermark, max_rows, match,
                awaited => CASE WHEN wait OPERATOR(pg_catalog.>) '0' THEN latest.ids[1] END);
        END IF;
        RETURN QUERY EXECUTE pg_catalog.format(
            'WITH visible AS MATERIALIZED (%s) SELECT * FROM visible WHERE (%2$I OPERATOR(pg_catalog.<) ('
            'SELECT pg_catalog.min(id) FROM (SELECT pg_catalog.unnest($5) EXCEPT ALL '
            'SELECT %2$I::bigint FROM visible) AS unseen (id))) IS NOT FALSE ORDER BY %2$I',
            latest.query, latest.col)
        USING latest.lowest, least(latest.ids[pg_catalog.cardinality(latest.ids)], in_doubt OPERATOR(pg_catalog.-) 1),
              max_rows::bigint, match, latest.ids;
    ELSIF wait OPERATOR(pg_catalog.>) '0' THEN
        PERFORM snowflake_id.require_waiting_helps(polled, latest.col);
        PERFORM snowflake_id.await_rows(polled, col, match, after, wait, latest.seen);
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_poll(anyelement, bigint, integer, interval, name, jsonb) IS
    'A table''s next rows after an ID, in order; no row can appear between them later.';

-- From portable/poll/touch.sql.
-- A text that changes when a column's default is replaced, or the column is renamed.
--
-- A domain's default has no row in pg_attrdef, so without such a row it changes with every statement.
CREATE OR REPLACE FUNCTION snowflake_id.default_version(attrdef oid) RETURNS text LANGUAGE sql STABLE
RETURN coalesce(pg_describe_object('pg_attrdef'::regclass, attrdef, 0), statement_timestamp()::text);

-- Checks a trigger that calls snowflake_touch(), and returns what the trigger needs to know.
--
-- That is the OID of the column's default, its name, and its layout unless that is the default one.
CREATE OR REPLACE FUNCTION snowflake_id.touch_facts(tbl regclass, arguments text[], fires text[])
RETURNS text[] LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF fires NOT IN ('{BEFORE,ROW,INSERT}', '{BEFORE,ROW,UPDATE}') OR cardinality(arguments) IS DISTINCT FROM 1 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'a trigger that calls snowflake_touch must ' ||
                      CASE cardinality(arguments) WHEN 1 THEN 'fire before each row''s update or insert'
                           ELSE 'have one argument, the column''s name' END,
            HINT = 'Write CREATE TRIGGER touch BEFORE INSERT OR UPDATE ON orders FOR EACH ROW '
                   'EXECUTE FUNCTION snowflake_touch(''version'').';
    END IF;
    RETURN ARRAY[attrdef::text, attname::text COLLATE "default", CASE WHEN l.name <> 'twitter' THEN l::text END]
    FROM snowflake_id.touch_target(tbl, arguments[0]) AS target
    JOIN pg_attribute ON (attrelid, pg_attribute.attnum) = (tbl, target.attnum),
    snowflake_id.layout_named(target.layout) AS l,
    -- A partition without a default has its parent's layout.
    LATERAL (SELECT (
        SELECT pg_attrdef.oid
        FROM (SELECT tbl UNION ALL SELECT pg_partition_ancestors(tbl)) AS lineage (member)
        JOIN pg_attribute AS own ON (own.attrelid, own.attname) = (member, pg_attribute.attname)
        JOIN pg_attrdef ON (adrelid, adnum) = (own.attrelid, own.attnum)
        LIMIT 1)) AS nearest (attrdef);
END
$$;

-- A text for a trigger that changes whenever this transaction alters a column or a default.
CREATE OR REPLACE FUNCTION snowflake_id.trigger_version(tbl oid, trigger name, argument text) RETURNS text LANGUAGE sql VOLATILE
RETURN argument || hashnameextended(
    trigger, (pg_stat_get_xact_tuples_updated('pg_attribute'::regclass) << 32) + tbl::bigint)::text;

-- A BEFORE INSERT OR UPDATE trigger that gives the column in its argument a new ID.
--
-- It runs for each row, so it sets no search_path, and qualifies every name. Each trigger of each
-- partition keeps its facts in a setting of the session, followed by the version of the default.
-- Once a transaction has the table's lock, only it can alter the table. So if the facts are the usual
-- ones, it notes that for its further rows.
CREATE OR REPLACE FUNCTION snowflake_touch()
RETURNS trigger LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
AS $$
DECLARE
    setting pg_catalog.text;
    target pg_catalog.text[];
BEGIN
    IF pg_catalog.current_setting('snowflake_touched.usual', true)
       OPERATOR(pg_catalog.=) snowflake_id.trigger_version(TG_RELID, TG_NAME, TG_ARGV[0]) THEN
        RETURN pg_catalog.jsonb_populate_record(
            NEW, pg_catalog.jsonb_build_object(TG_ARGV[0], snowflake_id.next_twitter_id()));
    END IF;
    setting := pg_catalog.concat('snowflake_touched.t', TG_RELID, TG_WHEN, TG_LEVEL, TG_OP, TG_NARGS, '_',
                                 pg_catalog.hashtext(TG_ARGV[0])::pg_catalog.oid);
    target := CASE WHEN pg_catalog.current_setting(setting, true) OPERATOR(pg_catalog.<>) ''
                   THEN pg_catalog.current_setting(setting)::pg_catalog.text[] END;
    IF (target[4] OPERATOR(pg_catalog.=) snowflake_id.default_version(target[1]::pg_catalog.oid)) IS NOT TRUE THEN
        target := snowflake_id.touch_facts(TG_RELID, TG_ARGV, ARRAY[TG_WHEN, TG_LEVEL, TG_OP]);
        target[4] := snowflake_id.default_version(target[1]::pg_catalog.oid);
        PERFORM pg_catalog.set_config(setting, target::pg_catalog.text, false);
    END IF;
    IF target[1] IS NOT NULL AND target[2] OPERATOR(pg_catalog.=) TG_ARGV[0] AND target[3] IS NULL
       AND pg_catalog.current_setting('track_counts')::boolean THEN
        setting := pg_catalog.set_config(
            'snowflake_touched.usual', snowflake_id.trigger_version(TG_RELID, TG_NAME, TG_ARGV[0]), true);
    END IF;
    RETURN pg_catalog.jsonb_populate_record(NEW, pg_catalog.jsonb_build_object(
        target[2], CASE WHEN target[3] IS NULL THEN snowflake_id.next_twitter_id()
                        ELSE snowflake_id.draw(target[3]::snowflake_id.layout) END));
END
$$;
COMMENT ON FUNCTION snowflake_touch() IS
    'A BEFORE INSERT OR UPDATE trigger that gives the column in its argument a new ID.';

-- From portable/import.sql.
-- What snowflake_backdate() has given in this transaction, and its other needs.
--
-- A temporary table records the IDs. A rollback to a savepoint would undo that record, while the caller
-- may still hold the ID. Prepared statements are the only store that SQL has which no rollback undoes.
-- So an ID that is given in a savepoint also goes into one of 1,024 such statements, which returns
-- the transaction's ID and a list of " tick=id". The next transaction to use a statement replaces it.
--
-- DISCARD TEMP and DEALLOCATE ALL erase these records. The transaction is then refused further IDs.

-- Marks this transaction with a lock on a type's OID, which no rollback to a savepoint frees.
--
-- currval() takes such a lock before it finds that the OID is no sequence's.
CREATE OR REPLACE FUNCTION snowflake_id.mark_transaction(type oid)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM currval(type);
EXCEPTION WHEN OTHERS THEN
    NULL;
END
$$;

-- Returns the watermark, at or below which the generator has no more to do with any ID.
--
-- SQL can't see past a snapshot that lasts for the transaction, so it refuses one that is out of date.
CREATE OR REPLACE FUNCTION snowflake_id.import_watermark(layout snowflake_layout)
RETURNS bigint LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    watermark CONSTANT bigint := snowflake_id.watermark(snowflake_id.layout_named(layout));
    snapshot CONSTANT pg_snapshot := pg_current_snapshot();
    isolation CONSTANT text := current_setting('transaction_isolation');
    later bigint := pg_snapshot_xmax(snapshot)::text;
BEGIN
    IF isolation NOT IN ('repeatable read', 'serializable') THEN
        RETURN watermark;
    ELSIF NOT EXISTS (SELECT FROM pg_snapshot_xip(snapshot) AS xid WHERE pg_xact_status(xid) = 'committed') THEN
        WHILE pg_xact_status(later::text::xid8) <> 'committed' LOOP
            later := later + 1;
        END LOOP;
    END IF;
    RAISE serialization_failure USING
        MESSAGE = format('cannot backdate an ID: this %s transaction does not see the latest commits', isolation),
        HINT = 'Start the import with BEGIN ISOLATION LEVEL READ COMMITTED.';
EXCEPTION WHEN invalid_parameter_value THEN
    -- The loop has come to a transaction ID that is not assigned yet.
    RETURN watermark;
END
$$;

-- Runs a query for one ID.
CREATE OR REPLACE FUNCTION snowflake_id.look_up(query text, first bigint, last bigint, step bigint, OUT id bigint)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
AS $$
BEGIN
    EXECUTE query INTO id USING first, last, step;
END
$$;

-- Waits for other imports into the table with a row type, keeps out later ones, and creates the
-- temporary table, which the caller may have no right to do.
--
-- A rollback to a savepoint frees the advisory lock, while the caller may still hold IDs. So the
-- transaction is also marked with the row type. SQL can't queue for a mark, so others look for a second.
CREATE OR REPLACE FUNCTION snowflake_id.take_import_turn(row_type oid)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    FOR try IN 1..100 LOOP
        BEGIN
            PERFORM pg_advisory_xact_lock('pg_type'::regclass::integer, row_type::integer);
            EXIT WHEN NOT EXISTS (
                SELECT FROM pg_locks JOIN pg_database ON oid = database AND datname = current_database()
                WHERE relation = row_type AND pid IS DISTINCT FROM pg_backend_pid());
            PERFORM snowflake_id.refuse('55P03', 'backdate an ID for ' || row_type::regtype,
                'another import into it has rolled back to a savepoint, and may still store its IDs',
                'Try again when that transaction has ended.')
            WHERE try = 100;
            -- This frees the advisory lock, which the other import may want back.
            RAISE SQLSTATE 'SF000';
        EXCEPTION WHEN SQLSTATE 'SF000' THEN
            PERFORM pg_sleep(0.01);
        END;
    END LOOP;
    PERFORM snowflake_id.mark_transaction(row_type);
    IF to_regclass('pg_temp.snowflake_backdated') IS NULL THEN
        -- A rollback undoes this setting together with the table, but DISCARD TEMP leaves it.
        PERFORM snowflake_id.refuse('55000', 'backdate an ID',
            'DISCARD TEMP has erased the record of the IDs that this transaction got',
            'Commit before you discard the temporary tables.')
        WHERE current_setting('snowflake_import.has_table', true) = 'on';
        PERFORM set_config('snowflake_import.has_table', 'on', true);
        CREATE TEMPORARY TABLE snowflake_backdated (tick bigint, id bigint, PRIMARY KEY (tick, id))
        ON COMMIT DROP;
        GRANT SELECT, INSERT ON pg_temp.snowflake_backdated TO PUBLIC;
    END IF;
END
$$;

-- Refuses if this transaction has written to the prepared statements, and they are gone.
--
-- An empty statement is prepared before any other, so its absence shows a DEALLOCATE ALL. A transaction
-- that has written to the others is marked with the type snowflake_id.import.
CREATE OR REPLACE FUNCTION snowflake_id.require_savepoint_records()
RETURNS void LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    EXECUTE 'EXECUTE snowflake_backdated';
EXCEPTION WHEN invalid_sql_statement_name THEN
    PERFORM snowflake_id.refuse('55000', 'backdate an ID',
        'DEALLOCATE ALL has erased the record of the IDs that this transaction got in savepoints',
        'psycopg sends that command after a rollback; connect with prepare_threshold=None. '
        'Or commit, and go on in a new transaction.')
    FROM pg_locks WHERE relation = 'snowflake_id.import'::regtype::oid AND pid = pg_backend_pid();
    EXECUTE 'PREPARE snowflake_backdated AS SELECT';
END
$$;

-- Finds a tick's prepared statement, this transaction's list in it, and the tick's ID in that list.
-- The list is null if the statement does not exist.
CREATE OR REPLACE FUNCTION snowflake_id.backdated_in_savepoints(
    tick bigint, OUT statement text, OUT list text, OUT id bigint
)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    written_by text;
BEGIN
    PERFORM snowflake_id.require_savepoint_records();
    statement := 'snowflake_backdated_' || (hashint8(tick) & 1023);
    BEGIN
        EXECUTE 'EXECUTE ' || statement INTO written_by, list;
    EXCEPTION WHEN invalid_sql_statement_name THEN
        RETURN;
    END;
    IF written_by <> pg_current_xact_id()::text THEN
        list := '';
    END IF;
    id := nullif(split_part(split_part(list, concat(' ', tick, '='), 2), ' ', 1), '');
END
$$;

-- Returns the last ID that this transaction recorded for a tick, even in a savepoint that it undid.
CREATE OR REPLACE FUNCTION snowflake_id.last_backdated(tick bigint)
RETURNS bigint LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    -- A rollback empties this setting, but never makes it null again.
    RETURN greatest(
        (SELECT max(id) FROM pg_temp.snowflake_backdated AS given WHERE given.tick = last_backdated.tick),
        CASE WHEN current_setting('snowflake_import.in_savepoint', true) IS NOT NULL
             THEN (snowflake_id.backdated_in_savepoints(tick)).id END);
END
$$;

-- Records an ID for a tick until the transaction ends.
CREATE OR REPLACE FUNCTION snowflake_id.record_backdated(tick bigint, id bigint)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    writer xid;
    old record;
BEGIN
    -- Updating a row instead would leave versions that each later call has to step over.
    INSERT INTO pg_temp.snowflake_backdated VALUES (tick, id) RETURNING xmin INTO writer;
    IF writer = pg_current_xact_id()::xid THEN
        RETURN;
    END IF;
    PERFORM set_config('snowflake_import.in_savepoint', 'on', true);
    old := snowflake_id.backdated_in_savepoints(tick);
    PERFORM snowflake_id.mark_transaction('snowflake_id.import'::regtype);
    IF old.list IS NOT NULL THEN
        EXECUTE 'DEALLOCATE ' || old.statement;
    END IF;
    EXECUTE format('PREPARE %s AS SELECT %L, %L', old.statement, pg_current_xact_id(),
                   concat(' ', tick, '=', id, replace(old.list, concat(' ', tick, '=', old.id), '')));
END
$$;

-- From portable/json.sql.
-- snowflake_to_jsonb(). JavaScript rounds a JSON number above 2^53, and so reads another ID.

-- Turns each bigint into a string, in the JSON that to_jsonb() made of a value of some type.
CREATE OR REPLACE FUNCTION snowflake_id.quote_bigints(value jsonb, type oid)
RETURNS jsonb LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
-- Otherwise a query below is planned again for every row, which takes longer than running it.
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    inner_type oid := type;
    row_type oid;
    field text;
BEGIN
    IF jsonb_typeof(value) IN ('string', 'boolean', 'null') THEN
        RETURN value;
    END IF;
    -- Look through domains and arrays. The value itself shows how deep the arrays are.
    WHILE inner_type <> 0 LOOP
        type := inner_type;
        SELECT CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END, typrelid
        INTO inner_type, row_type FROM pg_type WHERE oid = type;
    END LOOP;

    IF type = 'record'::regtype THEN
        RAISE feature_not_supported USING
            MESSAGE = 'cannot tell the column types of an anonymous record inside another',
            HINT = 'Cast the inner record to a named type, or pass it to snowflake_to_jsonb() first.';
    ELSIF type <> 'bigint'::regtype AND row_type = 0 THEN
        RETURN value;
    ELSIF jsonb_typeof(value) = 'array' THEN
        RETURN to_jsonb(ARRAY(SELECT snowflake_id.quote_bigints(element, type)
                              FROM jsonb_array_elements(value) AS element));
    ELSIF row_type = 0 THEN
        RETURN to_jsonb(value::text);
    END IF;
    -- Of the types that PostgreSQL defines in C, only these two can hold a bigint.
    FOR field, type IN
        SELECT attname, atttypid FROM pg_attribute
        WHERE attrelid = row_type AND attnum > 0
          AND (atttypid IN ('bigint'::regtype, 'bigint[]'::regtype) OR atttypid >= 10000)
    LOOP
        value := value || jsonb_build_object(field, CASE type
            WHEN 'bigint'::regtype THEN to_jsonb(value ->> field)
            ELSE snowflake_id.quote_bigints(value -> field, type) END);
    END LOOP;
    RETURN value;
END
$$;

-- Does what to_jsonb() does, but gives every bigint as a string.
CREATE OR REPLACE FUNCTION snowflake_to_jsonb(value anyelement)
RETURNS jsonb LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    sent bytea;
    place integer := 5;
    type integer;
    length integer;
    field record;
    result jsonb := '{}';
BEGIN
    IF pg_typeof(value) <> 'record'::regtype THEN
        RETURN snowflake_id.quote_bigints(to_jsonb(value), pg_typeof(value));
    END IF;
    -- No catalog describes a subquery's row, but its binary form does. After a count of 4 bytes,
    -- that has each column's type and length in 4 bytes each, and then its data. A null has -1.
    sent := record_send(value);
    FOR field IN SELECT * FROM json_each(to_json(value)) AS fields (name, content) LOOP
        type := ('x' || encode(substr(sent, place, 4), 'hex'))::bit(32)::integer;
        length := ('x' || encode(substr(sent, place + 4, 4), 'hex'))::bit(32)::integer;
        place := place + 8 + greatest(length, 0);
        result := result || jsonb_build_object(
            field.name, snowflake_id.quote_bigints(field.content::jsonb, type));
    END LOOP;
    RETURN result;
END
$$;
COMMENT ON FUNCTION snowflake_to_jsonb(anyelement) IS 'Does what to_jsonb() does, but gives every bigint as a string.';

-- From import/native.sql.
-- What the plain-SQL edition does in its own way; see portable/import.sql and portable/json.sql.

-- From import/backdate.sql.
-- snowflake_backdate(), which gives an imported row an ID with the row's own time.
--
-- The ID has the node number of the column's default, which keeps it apart from other servers' IDs.
-- On this server, four things could have the same ID:
--
-- 1. A row of the table. Each ID is looked up among the latest rows, without row security.
-- 2. An earlier call in this transaction. Each is recorded, and no savepoint undoes that.
-- 3. Another import. Imports into one table take turns, and each sees the rows of the one before.
-- 4. The generator, later or in a transaction that is still open. Only ticks below the watermark
--    are used, and the generator itself serves any later time.

DROP TYPE IF EXISTS snowflake_id.import CASCADE;
-- What a statement finds out once about the column that it imports into. A tick has tick_size
-- values. This node's IDs are those from first_offset to last_offset above its start, "step" apart.
CREATE TYPE snowflake_id.import AS (
    began timestamptz,
    layout snowflake_layout,
    starts timestamptz,
    tick_size bigint,
    first_offset bigint,
    last_offset bigint,
    step bigint,
    watermark bigint,
    draw_query text,
    col name,
    stored text
);

-- Finds the column that an import fills, the topmost table that shows its rows, its default, and the
-- number of values in a tick.
CREATE OR REPLACE FUNCTION snowflake_id.import_key(
    tbl regclass, named name,
    OUT root regclass, OUT col name, OUT expression text, OUT layout snowflake_layout,
    OUT tick_size bigint
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    candidates bigint;
    parents regclass[];
BEGIN
    root := coalesce(pg_partition_root(tbl), tbl);
    -- If no column is named, those of the primary key come before the others.
    SELECT min(attname::text), min(pg_get_expr(tree, 0)), min(call.layout::text), count(*)
    INTO col, expression, layout, candidates
    FROM pg_attribute
    JOIN pg_class ON pg_class.oid = attrelid AND relkind IN ('r', 'p')
    JOIN pg_type ON pg_type.oid = atttypid
    LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    LEFT JOIN pg_constraint ON (conrelid, contype) = (attrelid, 'p')
    CROSS JOIN coalesce(adbin, typdefaultbin) AS tree
    JOIN snowflake_id.generator_calls(tree) AS call ON bare
    WHERE attrelid = root AND coalesce(attname = named, attnum = ANY (conkey), true);

    IF candidates <> 1 AND named IS NULL THEN
        PERFORM snowflake_id.refuse('55000', 'backdate an ID for ' || tbl,
            format('%s columns of its key have a snowflake default', candidates),
            'Name a column that has such a default: col => ''id''. '
            'For a serial key, run snowflake_adopt() first. For a view, name its table.');
    ELSIF layout IS NULL THEN
        PERFORM snowflake_id.refuse('55000', 'backdate an ID for ' || tbl,
            format('the default of column %I does not tell its layout', coalesce(named, col)),
            'Make the default a plain call such as snowflake_nextval(''js53'').');
    END IF;
    -- An inheritance parent shows the rows of all its children, which must not share an ID.
    LOOP
        parents := ARRAY(SELECT inhparent FROM pg_inherits
                         JOIN pg_attribute ON (attrelid, attname) = (inhparent, col) WHERE inhrelid = root);
        EXIT WHEN parents = '{}';
        PERFORM snowflake_id.refuse('55000', 'backdate an ID for ' || tbl,
            format('%s inherits column %I from several tables', root, col),
            'Name the parent table within which the ID must be unique.')
        WHERE cardinality(parents) > 1;
        root := parents[1];
    END LOOP;
    tick_size := @home@.snowflake_max_id(snowflake_id.layout_epoch(layout), layout) + 1;
END
$$;

-- Creates a view of the IDs that an import must avoid, which lasts until the commit.
--
-- The caller may have no right to read the table, or may see only some rows. A view reads with its
-- owner's rights, but runs the table's functions, such as those of an index, with the reader's. So
-- this function runs no query on the table itself. The view shows what snowflake_backdate() gives
-- away in any case: the IDs of one tick, to a role that may insert.
CREATE OR REPLACE FUNCTION snowflake_id.create_import_view(tbl regclass, col name, view_name name)
RETURNS void LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    key CONSTANT record := snowflake_id.import_key(tbl, col);
BEGIN
    IF NOT has_column_privilege(key.root, key.col, 'SELECT') OR row_security_active(key.root) THEN
        PERFORM snowflake_id.refuse('42501', 'backdate an ID for ' || tbl,
            format('neither you nor role %I, which installed snowflake_id, can see all of its IDs',
                   current_user),
            'Give one of the two SELECT on the column. If row security applies to that role, '
            'give it BYPASSRLS, or import as the table''s owner with NO FORCE ROW LEVEL SECURITY.');
    END IF;
    -- DISTINCT keeps the view read-only, whatever default privileges grant. Only a table can be
    -- dropped on commit, so the view names one, and goes with it.
    EXECUTE format($view$
        CREATE TEMPORARY TABLE %6$I () ON COMMIT DROP;
        CREATE TEMPORARY VIEW %1$I WITH (security_barrier) AS
        SELECT DISTINCT %3$I FROM %2$s
        WHERE %3$I >= current_setting('snowflake_import.tick')::bigint
          AND %3$I < current_setting('snowflake_import.tick')::bigint + %4$s
          AND has_column_privilege(%5$L::regclass, %3$L, 'INSERT')
          AND NOT EXISTS (TABLE pg_temp.%6$I LIMIT 0);
        GRANT SELECT ON pg_temp.%1$I TO PUBLIC
    $view$, view_name, key.root, key.col, key.tick_size, tbl, view_name || '_end');
END
$$;

-- Checks that the caller may import into a column, waits for its turn, and describes the column.
CREATE OR REPLACE FUNCTION snowflake_id.begin_import(tbl regclass, spelling name, is_first boolean)
RETURNS snowflake_id.import LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    key record;
    import snowflake_id.import;
    view_name name;
    drawn bigint;
    node integer;
    sequences integer;
BEGIN
    PERFORM snowflake_id.require_arguments('tbl', num_nulls(tbl));
    key := snowflake_id.import_key(tbl, snowflake_id.find_column(tbl, spelling));
    IF NOT has_column_privilege(tbl, key.col, 'INSERT') THEN
        PERFORM snowflake_id.refuse('42501', 'backdate an ID for ' || tbl,
            format('role %I may not insert into column %I', current_user, key.col),
            'Grant it INSERT on the table.');
    ELSIF is_first AND NOT EXISTS (
        SELECT FROM pg_index JOIN pg_attribute ON (attrelid, attnum) = (indrelid, indkey[0])
        WHERE (indrelid, attname) = (key.root, key.col) AND indisvalid AND indpred IS NULL
    ) THEN
        RAISE WARNING 'no index of % starts with column %, so each backdated ID may read the whole table',
            key.root, quote_ident(key.col)
        USING HINT = format('Before a large import, run: CREATE INDEX ON %s (%I);', key.root, key.col);
    END IF;
    PERFORM snowflake_id.take_import_turn(reltype) FROM pg_class WHERE oid = key.root;

    import.stored := key.root;
    IF NOT has_column_privilege(key.root, key.col, 'SELECT') OR row_security_active(key.root) THEN
        view_name := 'snowflake_stored_' || snowflake_id.digest(tbl::oid || ' ' || key.col, 16);
        import.stored := 'pg_temp.' || view_name;
        PERFORM snowflake_id.create_import_view(tbl, key.col, view_name)
        WHERE to_regclass(import.stored) IS NULL;
    END IF;
    import.col := key.col;

    -- Drawing an ID brings the generator up to the clock, shows the default's node number, and
    -- fails wherever this database may not use that number.
    import.draw_query := 'SELECT ' || key.expression;
    EXECUTE import.draw_query INTO drawn;
    node := (@home@.snowflake_decode(drawn, key.layout)).node_id;
    import.watermark := snowflake_id.import_watermark(key.layout);

    import.layout := key.layout;
    import.starts :=
        @home@.snowflake_timestamp(snowflake_id.first_timed_id(key.layout), key.layout);
    import.tick_size := key.tick_size;
    sequences := import.tick_size / (snowflake_id.layout_facts(key.layout)).nodes;
    import.first_offset :=
        @home@.snowflake_make(import.starts, node, 0, key.layout) % import.tick_size;
    import.last_offset :=
        @home@.snowflake_make(import.starts, node, sequences - 1, key.layout) % import.tick_size;
    import.step := coalesce((import.last_offset - import.first_offset) / nullif(sequences - 1, 0), 1);
    RETURN import;
END
$$;

-- Returns the first of this node's IDs, from a given one to the end of its tick, that no row has.
CREATE OR REPLACE FUNCTION snowflake_id.first_free_id(import snowflake_id.import, id bigint)
RETURNS bigint LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    tick CONSTANT bigint := set_config('snowflake_import.tick', (id - id % import.tick_size)::text, true);
BEGIN
    -- Most IDs are free, and this query is several times quicker to plan than the next.
    IF snowflake_id.look_up(
        format('SELECT $1 FROM %s WHERE %I = $1 LIMIT 1', import.stored, import.col), id, 0, 0) IS NULL
    THEN
        RETURN id;
    END IF;
    RETURN snowflake_id.look_up(format($gap$
        SELECT id + $3 FROM (SELECT %2$I, lead(%2$I) OVER (ORDER BY %2$I) FROM %1$s
                             WHERE %2$I BETWEEN $1 AND $2 AND (%2$I - $1) %% $3 = 0) AS ids (id, next)
        WHERE id < $2 AND (next > id + $3 OR next IS NULL) ORDER BY id LIMIT 1
    $gap$, import.stored, import.col), id, tick + import.last_offset, import.step);
END
$$;

-- Returns an unused ID for a table's key, with a time in the past.
CREATE OR REPLACE FUNCTION snowflake_backdate(tbl regclass, ts timestamptz, col name DEFAULT NULL)
RETURNS bigint LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET DateStyle = ISO
SET row_security = off
-- The tables grow during an import, so a plan that reads all of one must not be chosen or kept.
SET enable_seqscan = off
SET jit = off
AS $$
#variable_conflict use_variable
DECLARE
    -- A local setting ends with the transaction, or with a rollback to an earlier savepoint, as do
    -- the relations that begin_import() creates.
    setting CONSTANT text := 'snowflake_import.key_'
        || encode(textsend(concat_ws(' ', tbl::oid, col, current_user)), 'hex');
    import snowflake_id.import := nullif(current_setting(setting, true), '')::snowflake_id.import;
    -- A snapshot that lasts for the transaction would show the same to each of its statements.
    began CONSTANT timestamptz :=
        CASE WHEN current_setting('transaction_isolation') IN ('repeatable read', 'serializable')
             THEN now() ELSE statement_timestamp() END;
    tick bigint;
    visited bigint[] := '{}';
    given bigint;
    overflow bigint[];
    id bigint;
BEGIN
    IF ts IS NULL THEN
        RETURN NULL;
    END IF;
    IF import.began IS DISTINCT FROM began THEN
        import := snowflake_id.begin_import(tbl, col, import.began IS NULL);
        import.began := began;
        PERFORM set_config(setting, import::text, true);
        -- Many transactions with one time would each read all the full ticks again. So the connection
        -- remembers the last tick that overflowed and the ID that it led to, while a row has that ID.
        overflow := nullif(current_setting(setting || '_overflow', true), '');
        IF overflow IS NOT NULL AND snowflake_id.last_backdated(overflow[1]) IS NULL THEN
            PERFORM snowflake_id.record_backdated(overflow[1], overflow[2])
            WHERE snowflake_id.first_free_id(import, overflow[2]) IS DISTINCT FROM overflow[2];
        END IF;
    END IF;
    IF ts > clock_timestamp() THEN
        PERFORM snowflake_id.refuse('22023', 'backdate an ID for ' || tbl,
            format('the time %s is in the future', ts),
            'Check its time zone. To give such a row the present time, pass now() instead.');
    ELSIF ts < import.starts THEN
        PERFORM snowflake_id.refuse('22003', 'backdate an ID for ' || tbl,
            format('the time %s is outside layout "%s", whose times start at %s',
                   ts, import.layout, import.starts),
            'Pass that time for older rows, and keep their real time in a column.');
    END IF;

    tick := @home@.snowflake_max_id(ts, import.layout) + 1 - import.tick_size;
    WHILE id IS NULL AND tick + import.last_offset <= import.watermark LOOP
        visited := visited || (tick + import.first_offset);
        given := snowflake_id.last_backdated(tick + import.first_offset);
        IF given >= tick + import.last_offset THEN
            tick := greatest(tick + import.tick_size, given - given % import.tick_size);
            CONTINUE;
        END IF;
        id := snowflake_id.first_free_id(import, coalesce(given + import.step, tick + import.first_offset));
        tick := tick + import.tick_size;
    END LOOP;

    IF id IS NULL AND ts < now() - interval '1 minute' THEN
        PERFORM snowflake_id.refuse('55006', 'backdate an ID for ' || tbl,
            format('a transaction that is still open may hold IDs with the time %s', ts),
            'Try again when the oldest transaction that has generated an ID has ended.');
    ELSIF id IS NULL THEN
        EXECUTE import.draw_query INTO id;
    ELSIF cardinality(visited) > 1 THEN
        PERFORM set_config(setting || '_overflow', ARRAY[visited[1], id]::text, false);
    END IF;
    -- The ID is recorded for every tick on the way, so that the next call skips the full ones.
    FOREACH tick IN ARRAY visited LOOP
        PERFORM snowflake_id.record_backdated(tick, id);
    END LOOP;
    RETURN id;
END
$$;
COMMENT ON FUNCTION snowflake_backdate(regclass, timestamptz, name) IS
    'Returns an unused ID for a table''s key, with a time in the past.';

-- From adopt/plan/plan.sql.
-- The plan of an adoption: which columns take snowflake IDs, and which must be widened to hold them.
-- snowflake_adopt(), snowflake_adopt_all() and snowflake_adopt_online() all start from it.
--
-- The functions here take whole sets of columns, and join them to the catalogs. They rely on the
-- settings of the three that start them: prepare_offline(), snowflake_adopt_online() and begin_swap().
--
-- - PostgreSQL expects an array to hold ten rows, and would join by nested loops, whose cost is
--   quadratic. So enable_nestloop is off, but for a function that is called once for each table.
-- - Compiling, or planning for each call's arguments, would take longer than the queries do.
-- - Names and constants must print alike in every session, and read back as they are.

DROP TYPE IF EXISTS snowflake_id.table_column CASCADE;
CREATE TYPE snowflake_id.table_column AS (
    tbl regclass, col name, num smallint, type regtype, inherited boolean,
    -- The name of the key whose values it holds, or null if only also_widen says that it holds one.
    key text
);
COMMENT ON TYPE snowflake_id.table_column IS 'a column that an adoption concerns';

DROP TYPE IF EXISTS snowflake_id.old_sequence CASCADE;
CREATE TYPE snowflake_id.old_sequence AS (
    tbl regclass, col name, sequence regclass, owned boolean, is_identity boolean, shared boolean
);
COMMENT ON TYPE snowflake_id.old_sequence IS 'a sequence that a key leaves; see old_sequences()';

DROP TYPE IF EXISTS snowflake_id.dependent CASCADE;
CREATE TYPE snowflake_id.dependent AS (classid oid, objid oid, kind text, relation regclass, noun text, depth integer);
COMMENT ON TYPE snowflake_id.dependent IS 'an object that a widening makes again; see dependents()';

DROP TYPE IF EXISTS snowflake_id.adoption CASCADE;
CREATE TYPE snowflake_id.adoption AS (
    -- How an error names it, as in "adopt public.orders".
    attempt text,
    -- One of table, tables, database and online. All but the first make views and the like again.
    form text,
    layout snowflake_layout,
    -- The keys that were asked for, each in its topmost table.
    keys snowflake_id.table_column[],
    -- Those of them that don't yet have the layout's default.
    moving snowflake_id.table_column[],
    -- Every column that holds a key's values: the keys, what references them, and their partitions.
    columns snowflake_id.table_column[],
    -- Those of them that are narrower than bigint.
    narrow snowflake_id.table_column[],
    -- The caller's two patterns, as regular expressions.
    also_widen text,
    keep_narrow text,
    sequences snowflake_id.old_sequence[],
    dependents snowflake_id.dependent[],
    -- The tables and views that it changes: views from the outermost in, and then tables.
    locked regclass[],
    -- What catalog_state() said when the plan was made.
    state text
);
COMMENT ON TYPE snowflake_id.adoption IS 'the plan of an adoption';

DROP TYPE IF EXISTS snowflake_id.obstacle CASCADE;
CREATE TYPE snowflake_id.obstacle AS (state text, cause text, hint text);
COMMENT ON TYPE snowflake_id.obstacle IS 'a reason to refuse an adoption';

-- Looks up a key by its name.
CREATE OR REPLACE FUNCTION snowflake_id.key_column(tbl regclass, col name)
RETURNS snowflake_id.table_column LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT tbl, attname, attnum, atttypid::regtype, attinhcount > 0, format('%s.%I', tbl, col)
    FROM pg_attribute WHERE (attrelid, attname) = (tbl, col)
$$;

-- A name as the patterns are matched against it: schema.table or schema.table.part, without quotes.
CREATE OR REPLACE FUNCTION snowflake_id.dotted_name(relation oid, part text)
RETURNS text LANGUAGE sql STABLE
RETURN array_to_string(
    (pg_identify_object_as_address('pg_class'::regclass, relation, 0)).object_names || part, '.');

-- The types smallint and integer, their arrays, and the domains over them.
CREATE OR REPLACE FUNCTION snowflake_id.narrow_types()
RETURNS SETOF regtype LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE narrow (type) AS (
        SELECT unnest('{int2,int4,int2[],int4[]}'::regtype[])
        UNION ALL
        SELECT oid::regtype FROM narrow JOIN pg_type ON typbasetype = type WHERE typtype = 'd'
    )
    TABLE narrow
$$;

-- The permanent relations of some kinds that belong to neither PostgreSQL nor an extension.
CREATE OR REPLACE FUNCTION snowflake_id.user_tables(kinds "char"[] DEFAULT '{r, p}')
RETURNS TABLE (tbl regclass, schema_name name, table_name name) LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT pg_class.oid, nspname, relname
    FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE pg_class.oid >= 16384 AND relkind = ANY (kinds) AND nspname !~ '^(pg_|information_schema$|snowflake_id$)'
      AND CASE relkind WHEN 'c' THEN reltype ELSE pg_class.oid END NOT IN (
          SELECT objid FROM pg_depend WHERE classid IN ('pg_class'::regclass, 'pg_type'::regclass) AND deptype = 'e')
$$;

-- Each key in its own table, and in that table's partitions and children.
CREATE OR REPLACE FUNCTION snowflake_id.key_members(keys snowflake_id.table_column[])
RETURNS TABLE (root regclass, tbl regclass, col name, num smallint) LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
    SELECT tbl, member, col, (SELECT attnum FROM pg_attribute WHERE (attrelid, attname) = (member, col))
    FROM unnest(keys), snowflake_id.table_tree(tbl) AS member
$$;

-- A regular expression that matches a text as it is.
--
-- It uses brackets where it can, because a backslash is awkward in a literal that people paste.
CREATE OR REPLACE FUNCTION snowflake_id.literal_pattern(literal text)
RETURNS text LANGUAGE sql IMMUTABLE STRICT
RETURN regexp_replace(regexp_replace(literal, E'[\\\\^]', E'\\\\\\&', 'g'),
                      '[.$*+?(){}|"[]', E'[\\&]', 'g');

-- Checks also_widen or keep_narrow, and returns it as a regular expression.
--
-- A pattern is matched against names that are written without quotes. People also write a name as
-- they would in SQL, such as Posts."userId", and mean the object that SQL would find.
CREATE OR REPLACE FUNCTION snowflake_id.name_pattern(argument text, pattern text)
RETURNS text LANGUAGE plpgsql IMMUTABLE STRICT
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
DECLARE
    hint text := 'Write a regular expression over schema.table.column, such as ''_id$'', or leave it out.';
    name_part text := '("([^"]|"")+"|[[:alpha:]_]\w*)';
    expression text := regexp_replace(pattern, '(?<![\\[^])"|(?<=^\^)"', '', 'g');
BEGIN
    IF pattern ~ format('^%1$s(\.%1$s)*$', name_part) AND pattern ~ '["[:upper:]]' THEN
        expression := concat(CASE WHEN strpos(pattern, '"') = 0 THEN pattern || '|' END, '(^|[.])',
            snowflake_id.literal_pattern(array_to_string(parse_ident(pattern), '.')), '$');
    END IF;
    IF '' ~ expression AND (argument = 'also_widen' OR expression = '') THEN
        RAISE '% "%" matches an empty name, and so every column', argument, pattern
        USING ERRCODE = 'invalid_parameter_value', HINT = hint;
    END IF;
    RETURN expression;
EXCEPTION WHEN invalid_regular_expression THEN
    RAISE '% "%" is an %', argument, pattern, SQLERRM USING ERRCODE = SQLSTATE, HINT = hint;
END
$$;

-- A text that is quick to get, and changes when a relation of a plan does, or what depends on one.
CREATE OR REPLACE FUNCTION snowflake_id.catalog_state(plan snowflake_id.adoption)
RETURNS text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
    SELECT snowflake_id.digest(coalesce(string_agg(fact, ' ' ORDER BY fact COLLATE "C"), ''), 32)
    FROM (SELECT unnest(plan.locked) UNION SELECT tbl FROM unnest(plan.columns)
          UNION SELECT sequence FROM unnest(plan.sequences)) AS watched (relation),
    LATERAL (
        SELECT concat(classid, ':', objid) FROM pg_depend WHERE (refclassid, refobjid) = ('pg_class'::regclass, relation)
        UNION ALL SELECT xmin::text FROM pg_class WHERE oid = relation
        UNION ALL SELECT xmin::text FROM pg_attribute WHERE attrelid = relation
        UNION ALL SELECT xmin::text FROM pg_trigger WHERE tgrelid = relation
        UNION ALL SELECT xmin::text FROM pg_rewrite WHERE ev_class = relation
        UNION ALL SELECT xmin::text FROM pg_policy WHERE polrelid = relation
        UNION ALL SELECT xmin::text FROM pg_description WHERE objoid = relation) AS facts (fact)
$$;

-- Finds what adopting some keys would change.
CREATE OR REPLACE FUNCTION snowflake_id.plan_adoption(
    form text, keys snowflake_id.table_column[], layout snowflake_layout, also_widen text, keep_narrow text)
RETURNS snowflake_id.adoption LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
#variable_conflict use_column
DECLARE
    plan snowflake_id.adoption;
BEGIN
    also_widen := snowflake_id.name_pattern('also_widen', also_widen);
    keep_narrow := snowflake_id.name_pattern('keep_narrow', keep_narrow);
    WITH RECURSIVE asked AS MATERIALIZED (
        SELECT found FROM unnest(keys), snowflake_id.key_column(tbl, col) AS found
    ), moving AS (
        SELECT root, col FROM snowflake_id.key_members(keys)
        WHERE (tbl, col) NOT IN (SELECT tbl, col FROM snowflake_id.generated_columns() AS generated
                                 WHERE bare AND own_node AND generated.layout::text = $3::text)
    ), link (from_tbl, from_col, to_tbl, to_col) AS MATERIALIZED (
        -- A link leads from a column to one that must change with it. Null stands for every column.
        SELECT confrelid, (SELECT attname FROM pg_attribute WHERE (attrelid, attnum) = (confrelid, there)),
               conrelid, (SELECT attname FROM pg_attribute WHERE (attrelid, attnum) = (conrelid, here))
        FROM pg_constraint, unnest(confkey, conkey) AS pair (there, here) WHERE contype = 'f'
        UNION ALL
        SELECT inhparent, NULL, inhrelid, NULL FROM pg_inherits
        UNION ALL
        -- A partition's column can only change with its parent's.
        SELECT inhrelid, NULL, inhparent, NULL FROM pg_inherits WHERE pg_partition_root(inhrelid) IS NOT NULL
    ), reached (tbl, col, key) AS (
        SELECT (found).tbl::oid, (found).col, (found).key FROM asked
        UNION
        SELECT tbl, attname, NULL FROM snowflake_id.user_tables() JOIN pg_attribute ON attrelid = tbl
        WHERE also_widen IS NOT NULL AND attnum > 0 AND atttypid IN (SELECT snowflake_id.narrow_types())
          AND concat_ws('.', schema_name, table_name, attname) COLLATE "default" ~ also_widen
        UNION
        SELECT to_tbl, coalesce(to_col, col), key
        FROM reached JOIN link ON from_tbl = tbl AND (from_col IS NULL OR from_col = col)
    ), holder AS MATERIALIZED (
        SELECT (tbl, col, attnum, atttypid, attinhcount > 0, key)::snowflake_id.table_column AS found
        FROM (SELECT tbl, col, min(key) AS key FROM reached GROUP BY tbl, col) AS once
        JOIN pg_attribute ON (attrelid, attname) = (tbl, col) AND attrelid >= 16384
    )
    SELECT 'adopt ' || CASE cardinality(keys) WHEN 1 THEN (keys[1]).tbl::text ELSE 'the tables' END,
           form, layout, ARRAY(TABLE asked),
           ARRAY(SELECT found FROM asked WHERE ((found).tbl, (found).col) IN (TABLE moving)),
           ARRAY(TABLE holder),
           ARRAY(SELECT found FROM holder WHERE (found).type IN (SELECT snowflake_id.narrow_types())),
           also_widen, keep_narrow, NULL, '{}', NULL, NULL
    INTO plan;

    plan.sequences := ARRAY(SELECT snowflake_id.old_sequences(plan));
    IF form <> 'table' THEN
        plan.dependents := ARRAY(SELECT snowflake_id.dependents(plan));
    END IF;
    -- Widening a column makes its foreign keys again, at both ends.
    SELECT coalesce(array_agg(tbl ORDER BY depth DESC NULLS LAST, tbl::text COLLATE "C"), '{}') INTO plan.locked
    FROM (SELECT tbl FROM unnest(CASE form WHEN 'online' THEN keys ELSE plan.moving END || plan.narrow)
          UNION SELECT relation FROM unnest(plan.dependents) WHERE kind <> 'part'
          UNION SELECT unnest(ARRAY[conrelid, confrelid])::regclass FROM snowflake_id.narrow_dependencies(plan)
                JOIN pg_constraint ON (classid, objid, contype) = (pg_constraint.tableoid, oid, 'f')) AS changed
    LEFT JOIN unnest(plan.dependents) ON (relation, kind) = (tbl, 'view');
    plan.state := snowflake_id.catalog_state(plan);
    RETURN plan;
END
$$;

-- The objects that name a column that must be widened.
CREATE OR REPLACE FUNCTION snowflake_id.narrow_dependencies(plan snowflake_id.adoption)
RETURNS TABLE (tbl regclass, col name, num smallint, classid oid, objid oid, objsubid integer)
LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT DISTINCT tbl, col, num, classid, objid, objsubid
    FROM unnest(plan.narrow) JOIN snowflake_id.dependencies()
        ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, tbl, num)
$$;

-- The indexes that name a column that must be widened.
CREATE OR REPLACE FUNCTION snowflake_id.narrow_indexes(plan snowflake_id.adoption)
RETURNS SETOF oid LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    -- The index of a constraint depends on the constraint, and that on the column.
    SELECT indexrelid
    FROM snowflake_id.narrow_dependencies(plan)
    LEFT JOIN pg_constraint ON (classid, objid) = (pg_constraint.tableoid, oid) AND contype <> 'f'
    JOIN pg_index ON indexrelid = CASE classid WHEN 'pg_class'::regclass THEN objid ELSE conindid END
$$;

-- Which relations each view, or each table's rules, read.
CREATE OR REPLACE FUNCTION snowflake_id.rule_sources()
RETURNS TABLE (reader oid, source oid, is_view boolean) LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT DISTINCT ev_class, refobjid, rulename = '_RETURN'
    FROM pg_rewrite JOIN pg_depend ON (classid, objid) = ('pg_rewrite'::regclass, oid)
    WHERE oid >= 16384 AND refclassid = 'pg_class'::regclass AND refobjid <> ev_class
$$;

-- Some relations, and the views that read them at any depth. With rules, also the tables whose rules do.
CREATE OR REPLACE FUNCTION snowflake_id.with_readers(relations regclass[], with_rules boolean)
RETURNS SETOF oid LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE reading AS MATERIALIZED (
        SELECT * FROM snowflake_id.rule_sources() WHERE is_view OR with_rules
    ), reached (relation) AS (
        SELECT unnest(relations)::oid UNION SELECT reader FROM reached JOIN reading ON source = relation
    )
    TABLE reached
$$;

-- From adopt/plan/keys.sql.
-- Which keys a caller means. Each function here looks at the caller's rights before anything else.

-- The named column of a table that the caller owns, or else its primary key.
CREATE OR REPLACE FUNCTION snowflake_id.chosen_key(tbl regclass, col name, action text DEFAULT 'adopt')
RETURNS snowflake_id.table_column LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    relation pg_class := (SELECT pg_class FROM pg_class WHERE oid = tbl);
    attempt text := concat(action, ' ', tbl);
    key pg_constraint;
    attribute pg_attribute;
BEGIN
    IF NOT has_schema_privilege(relation.relnamespace, 'USAGE') THEN
        PERFORM snowflake_id.refuse('42501', concat(action, ' relation ', tbl::oid),
            'you may not use its schema', 'Run it as the table''s owner.');
    ELSIF NOT pg_has_role(relation.relowner, 'USAGE') THEN
        PERFORM snowflake_id.refuse('42501', attempt, format('you do not own table %s', tbl),
            'Run it as the table''s owner.');
    ELSIF (relation.relkind IN ('r', 'p')) IS NOT TRUE THEN
        PERFORM snowflake_id.refuse('42809', attempt, 'it is not a table', 'Name a table.');
    ELSIF col IS NULL THEN
        SELECT * INTO key FROM pg_constraint WHERE conrelid = tbl AND contype = 'p';
        PERFORM snowflake_id.refuse('22023', attempt,
            coalesce('primary key ' || quote_ident(key.conname) || ' is composite', 'it has no primary key'),
            format('Name the column, as the second argument of %s.', CASE action
                WHEN 'adopt' THEN 'snowflake_adopt() or snowflake_adopt_online()' ELSE 'the call' END))
        WHERE cardinality(key.conkey) IS DISTINCT FROM 1;
    ELSIF col IN (SELECT snowflake_id.layout_presets()::text)
          AND snowflake_id.key_column(tbl, col) IS NULL THEN
        PERFORM snowflake_id.refuse('42703', attempt, format('it has no column "%s"', col),
            format('A layout is the third argument, or is named: layout => %L.', col));
    END IF;

    col := snowflake_id.find_column(tbl, col);
    SELECT * INTO attribute FROM pg_attribute
    WHERE attrelid = tbl AND (attname = col OR attnum = key.conkey[1]);
    IF attribute.attinhcount > 0 THEN
        PERFORM snowflake_id.refuse('42809', attempt,
            format('column %I is inherited from %s', attribute.attname,
                   (SELECT min(inhparent)::regclass FROM pg_inherits WHERE inhrelid = tbl)),
            'Name the topmost table. Its partitions and children change with it.');
    ELSIF attribute.attgenerated <> ''
       OR snowflake_id.base_type(attribute.atttypid) <> ALL ('{int2,int4,int8}'::regtype[]) THEN
        PERFORM snowflake_id.refuse('42804', attempt,
            format('column %I is %s', attribute.attname, CASE attribute.attgenerated
                WHEN '' THEN 'of type ' || attribute.atttypid::regtype ELSE 'computed' END),
            'Name a smallint, integer or bigint column that takes a default.');
    END IF;
    RETURN snowflake_id.key_column(tbl, attribute.attname);
END
$$;

-- The tables that come with a framework, and those that are unfit for adoption because of one.
--
-- Django gives a key a column of the width that its model declares, and answers a look-up beyond that
-- width with "not found".
CREATE OR REPLACE FUNCTION snowflake_id.framework_tables()
RETURNS TABLE (tbl regclass, is_built_in boolean, unfit text) LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH known AS MATERIALIZED (
        SELECT tbl, table_name,
            schema_name IN (SELECT schema_name FROM snowflake_id.user_tables()
                            WHERE table_name IN ('django_migrations', 'django_content_type')) AS is_djangos,
            table_name ~* '^(django_(migrations|content_type|admin_log|session)|ar_internal_metadata'
                '|schema_(migrations|versions?)|alembic_version|flyway_schema_history|typeorm_metadata'
                '|databasechangelog(lock)?|knex_migrations(_lock)?|pgmigrations|goose_db_version|phinxlog'
                '|_*(prisma|drizzle|sqlx|seaql|gorp|mikro_orm|diesel_schema|yoyo)_migrations?|aerich'
                '|sequelizemeta|__efmigrationshistory|doctrine_migration_versions|adonis_schema(_versions)?)$'
            -- Laravel's and TypeORM's.
            OR table_name = 'migrations'
               AND tbl IN (SELECT attrelid FROM pg_attribute WHERE attname IN ('batch', 'timestamp')) AS records_migrations
        FROM snowflake_id.user_tables()
    )
    SELECT tbl, records_migrations OR is_djangos AND table_name ~ '^(auth_|django_|wagtail|taggit_)', CASE
        WHEN records_migrations THEN 'a framework keeps its own books in it'
        WHEN is_djangos AND tbl IN (
            SELECT conrelid FROM pg_constraint JOIN pg_attribute ON (attrelid, attnum) = (conrelid, conkey[1])
            WHERE contype = 'p' AND atttypid IN ('int2'::regtype, 'int4'::regtype))
            THEN 'Django declares its key as 32-bit or less, and would not find new rows' END
    FROM known
$$;

-- The keys that snowflake_adopt_all() chooses when no table is named. A NOTICE names each other table.
CREATE OR REPLACE FUNCTION snowflake_id.every_key(wanted_layout snowflake_layout, excluded regclass[])
RETURNS SETOF snowflake_id.table_column LANGUAGE plpgsql STRICT
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
SET jit = off
AS $$
DECLARE
    candidate record;
BEGIN
    FOR candidate IN
        WITH counted AS MATERIALIZED (SELECT * FROM snowflake_id.counted_columns())
        SELECT framework.tbl, attname, framework.tbl IN (SELECT tbl FROM counted) AS has_serial, CASE
            WHEN framework.tbl = ANY (excluded) THEN 'exclude names it'
            WHEN unfit IS NOT NULL THEN unfit
            WHEN conname IS NULL THEN 'it has no primary key'
            WHEN attname IS NULL THEN format('primary key %I is composite', conname)
            WHEN bare AND own_node AND layout::text = wanted_layout::text THEN NULL
            WHEN expression IS NOT NULL THEN format('its key already has the default %s', expression)
            WHEN attinhcount > 0 THEN 'its key is inherited, and changes only with its parent''s'
            WHEN (attrelid, attnum) NOT IN (TABLE counted)
                THEN format('its key %I is neither serial nor identity', attname)
            WHEN atttypid <> ALL ('{int2,int4,int8}'::regtype[])
                 AND snowflake_id.base_type(atttypid) <> ALL ('{int2,int4,int8}'::regtype[])
                THEN format('its key %I is of type %s', attname, atttypid::regtype)
            WHEN (attrelid, attnum) IN (SELECT conrelid, unnest(conkey) FROM pg_constraint
                                        WHERE contype = 'f' AND confrelid <> conrelid)
                THEN format('its key %I takes its values from another table', attname) END AS reason
        FROM snowflake_id.framework_tables() AS framework
        JOIN pg_class ON oid = tbl AND NOT relispartition AND has_schema_privilege(relnamespace, 'USAGE')
        LEFT JOIN pg_constraint ON (conrelid, contype) = (tbl, 'p')
        LEFT JOIN pg_attribute ON (attrelid, attnum) = (conrelid, conkey[1]) AND cardinality(conkey) = 1
        LEFT JOIN snowflake_id.generated_columns() AS generated ON (generated.tbl, col) = (attrelid, attname)
        ORDER BY framework.tbl::text COLLATE "C"
    LOOP
        IF candidate.reason IS NULL THEN
            RETURN NEXT snowflake_id.key_column(candidate.tbl, candidate.attname);
        ELSIF candidate.attname IS NULL AND candidate.has_serial AND candidate.tbl <> ALL (excluded) THEN
            RAISE NOTICE 'skipping %: %', candidate.tbl, candidate.reason USING HINT =
                'It has a serial or identity column. To move that, name the column in snowflake_adopt(), '
                'or if it is in the primary key, name the table in snowflake_adopt_all().';
        ELSE
            RAISE NOTICE 'skipping %: %', candidate.tbl, candidate.reason;
        END IF;
    END LOOP;
    IF EXISTS (SELECT FROM snowflake_id.user_tables() WHERE NOT has_schema_privilege(schema_name, 'USAGE')) THEN
        RAISE NOTICE 'skipping the tables in schemas that you may not use';
    END IF;
END
$$;

-- The keys that a call of snowflake_adopt_all() means.
--
-- A partitioned table's primary key must include the partition key, so it is often composite.
-- A caller who names such a table means the one column of the key that is generated.
CREATE OR REPLACE FUNCTION snowflake_id.wanted_keys(tables regclass[], layout snowflake_layout, excluded regclass[])
RETURNS SETOF snowflake_id.table_column LANGUAGE sql
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
    SELECT snowflake_id.require_arguments('the elements of tables', num_nulls(VARIADIC tables));
    SELECT snowflake_id.require_arguments('the elements of exclude', num_nulls(VARIADIC excluded));
    SELECT snowflake_id.refuse('42501', 'adopt the tables', 'you own none of them', 'Run it as their owner.')
    FROM snowflake_id.user_tables() JOIN pg_class ON oid = tbl
    -- For a table that is named, chosen_key() gives the reason.
    WHERE tables IS NULL OR tables <@ coalesce(excluded, '{}') HAVING NOT bool_or(pg_has_role(relowner, 'USAGE'));
    SELECT snowflake_id.refuse('42809', 'adopt the tables',
        format('exclude names %s, which is not a topmost table', oid::regclass),
        'Name the table whose key is to stay as it is. Its partitions stay with it.')
    FROM pg_class WHERE oid = ANY (excluded) AND (relkind NOT IN ('r', 'p') OR relispartition)
                    AND has_schema_privilege(relnamespace, 'USAGE');

    WITH named AS (SELECT unnest(tables) AS tbl EXCEPT SELECT unnest(excluded))
    SELECT snowflake_id.every_key(layout, coalesce(excluded, '{}')) WHERE tables IS NULL
    UNION ALL
    (SELECT snowflake_id.chosen_key(tbl, (
         SELECT quote_ident(min(attname))
         FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
         LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum) AND attgenerated = ''
         WHERE (conrelid, contype) = (tbl, 'p') AND cardinality(conkey) > 1
           AND atttypid = ANY ('{int2,int4,int8}'::regtype[])
           AND (attidentity <> '' OR snowflake_id.called_functions(adbin::text)::regproc[]::text ~ 'nextval|snowflake_id')
         HAVING count(*) = 1))
     FROM named
     -- A partition that is named beside its root changes with it.
     WHERE (nullif(pg_partition_root(tbl), tbl) IN (TABLE named)) IS NOT TRUE
     ORDER BY tbl::text COLLATE "C")
$$;

-- From adopt/plan/online_names.sql.
-- How an online adoption names the objects that it makes, and finds them again.
--
-- It keeps no record of its progress, and reads that from the catalogs. So each of its objects has
-- a name that ends in _sf, six digits for the key (the tag), and six for the object.

-- What the names that the online adoption of a key makes have in common.
CREATE OR REPLACE FUNCTION snowflake_id.online_tag(key snowflake_id.table_column)
RETURNS text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET quote_all_identifiers = off
RETURN snowflake_id.digest(format('%s.%I', key.tbl, key.col), 6);

-- The tag in the name of an object that an online adoption made, or null.
CREATE OR REPLACE FUNCTION snowflake_id.tag_in(object name)
RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE WHEN strpos(object, '_sf') > 0 THEN substring(object, '_sf([0-9a-f]{6})[0-9a-f]{6}$') END;

-- What the unfinished online adoptions of this database have made.
--
-- A table that the user has copied from a shadowed one has such names too, and they are the user's.
-- It lacks the trigger that keeps the shadows in step, and any such check is named after the other table.
CREATE OR REPLACE FUNCTION snowflake_id.online_objects()
RETURNS TABLE (tag text, kind text, tbl regclass, name name, id oid, valid boolean) LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH named AS MATERIALIZED (
        SELECT snowflake_id.tag_in(name) AS tag, * FROM (
            SELECT 'column', attrelid, attname, NULL::oid, true FROM pg_attribute
            WHERE attrelid IN (SELECT oid FROM pg_class WHERE relkind = 'r') AND attrelid >= 16384
            UNION ALL SELECT 'constraint', conrelid, conname, oid, convalidated FROM pg_constraint
            UNION ALL SELECT 'trigger', tgrelid, tgname, tgfoid, tgenabled = 'A' FROM pg_trigger
            UNION ALL SELECT 'index', indrelid, relname, oid, indisvalid FROM pg_index JOIN pg_class ON oid = indexrelid
            UNION ALL SELECT 'placeholder', NULL, relname, oid, false FROM pg_class WHERE relkind = 'S'
            UNION ALL SELECT 'function', NULL, proname, oid, true FROM pg_proc WHERE oid >= 16384
        ) AS object (kind, tbl, name, id, valid)
        WHERE snowflake_id.tag_in(name) IS NOT NULL
    )
    SELECT * FROM named
    -- A foreign key's copy may be on a table that is wide already, and PostgreSQL copies no foreign key.
    WHERE tbl IS NULL OR kind = 'constraint' AND id IN (SELECT oid FROM pg_constraint WHERE contype = 'f')
       OR (tag, tbl) IN (
           SELECT tag, tbl FROM named JOIN pg_class ON oid = tbl
           WHERE kind = 'trigger' OR name = snowflake_id.with_suffix('~' || relname, right(name, 15)))
$$;

-- From adopt/plan/tokens.sql.
-- Cuts SQL text into tokens. Everything in adoption that reads SQL text starts here.

-- The names, strings, signs, comments and spaces of some SQL. A qualified name is one token.
CREATE OR REPLACE FUNCTION snowflake_id.tokens(code text)
RETURNS TABLE (token text, place bigint) LANGUAGE sql IMMUTABLE STRICT
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    SELECT found[1], place
    FROM regexp_matches(code COLLATE "C", $pattern$(?x)
              \s+ | --[^\n]* | /\*(?:[^*]|\*+[^*/])*\*+/ | \$\w*\$
            | [eE]'(?:[^'\\]|''|\\.)*' | '(?:[^']|'')*'
            | (?:"(?:[^"]|"")*" | (?:[\w$]|[^[:ascii:]])+)
              (?:\.(?:"(?:[^"]|"")*" | (?:[\w$]|[^[:ascii:]])+ | \*))*
            | :: | := | [<>=!~@\#&|^?]+ | ->>? | .$pattern$, 'g')
         WITH ORDINALITY AS tokens (found, place)
$$;

-- Some SQL without its comments and dollar quotes, and with one space between its tokens.
CREATE OR REPLACE FUNCTION snowflake_id.spaced(code text)
RETURNS text LANGUAGE sql IMMUTABLE STRICT
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    SELECT coalesce(string_agg(token, ' ' ORDER BY place), '')
    FROM snowflake_id.tokens(code) WHERE token !~ '^(\s|--|/\*|\$\w*[$]$)'
$$;

-- A name in lower-case ASCII, and without quotes, spaces or signs.
CREATE OR REPLACE FUNCTION snowflake_id.as_word(identifier text)
RETURNS text LANGUAGE sql STABLE STRICT
RETURN regexp_replace(
    lower(encode(convert_to(replace(identifier, '"', ''), getdatabaseencoding()), 'escape')
          COLLATE "C"),
    '[^[:alnum:]_$.*]', '_', 'g');

-- Whether a word is one that gives a statement its form, and so names no value.
CREATE OR REPLACE FUNCTION snowflake_id.is_keyword(word text)
RETURNS boolean LANGUAGE sql IMMUTABLE STRICT
RETURN word = ANY (string_to_array(
    'and as by case default distinct do else elsif end except false for from group having if in '
    'insert intersect into join lateral limit materialized not null on or order perform return '
    'returning select set then true union update using values when where while with', ' '));

-- A function's body as words, with one spelling for what can be written in several ways.
--
-- A string becomes a quote and its number of digit places, unless it names a JSON field. One that may
-- be executed is read as code, after the word "execute". A quoted name that is spelled like a keyword
-- gets a dot in front.
CREATE OR REPLACE FUNCTION snowflake_id.body_words(body text)
RETURNS text LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
DECLARE
    starts_sql CONSTANT text := CASE WHEN body ~* '\mexecute\M' THEN '^(execute$|e?''\s*(insert|update|merge|select|with)\s)' END;
    spelling text[];
BEGIN
    SELECT string_agg(CASE WHEN token ~ '^[eE]?''' AND is_executed THEN ' execute ' || translate(token, '''";%-$', '      ')
                           ELSE token END, '' ORDER BY place) INTO body
    FROM (SELECT *, bool_or(token ~* starts_sql) OVER (PARTITION BY statement) AS is_executed
          FROM (SELECT *, count(*) FILTER (WHERE lower(token) IN (';', 'then', 'loop')) OVER (ORDER BY place) AS statement
                FROM snowflake_id.tokens(body)) AS numbered) AS marked;

    SELECT ' ; ' || string_agg(CASE
               WHEN token ~ '^''\w+''$' AND previous IN ('->', '->>') THEN '@field.' || btrim(token, '''')
               WHEN token ~ '^[eE]?''' THEN '''' || length(regexp_replace(token, '[^09]', '', 'g'))
               WHEN token ~ '^"' AND snowflake_id.is_keyword(word) THEN '.' || word
               WHEN token ~ '^(["\w$]|[^[:ascii:]])' THEN word
               ELSE translate(token, '@#|', '~~~') END, ' ' ORDER BY place) || ' ; ' INTO body
    FROM (SELECT *, lag(token) OVER (ORDER BY place) AS previous FROM snowflake_id.tokens(body) WHERE token !~ '^\s') AS kept,
         snowflake_id.as_word(token) AS word;

    FOREACH spelling SLICE 1 IN ARRAY ARRAY[
        [' (strict|only|overriding \S+ value|\[ \])(?= )', ''],
        [' begin atomic ', ' begin '],
        [' return (query|next) ', ' return '],
        [' character( varying)? ', ' varchar '],
        [' double precision ', ' float8 '],
        [' is( not)? distinct from ', ' <> '],
        [' (\S+) between (\S+) and ', ' \1 >= \2 and \1 <= '],
        [' \( (\S+) \) \. ', ' \1.'],
        [' (\S+) % type ', ' = \1 '],
        [' alias for ', ' = '],
        [' fetch( \w+){0,2} (from|in) ', ' fetch '],
        [' within group \( order by ', ' + ( '],
        -- Brackets become parentheses, and the bounds of a loop are cast to integer.
        [' (array|,|\[) \[', ' \1 ('], [' \[', ' subscript ('], [' \]', ' )'],
        [' in((?: (?!loop |; )\S+)+ \. \.(?: (?!loop )\S+)+) loop ', ' in (\1 ) :: int loop '],
        -- A whole row is written as a star, with its table where that is plain.
        [' (;|\(|\)|return|in|union|all|into \S+) table ', ' \1 select * from '],
        [' (select|distinct|returning|,) \*(?= )', ' \1 .*'],
        [' select \.\*((?: into \S+(?: , \S+)*)? from ([\w.]+)(?: as)?(?: \w+)?)(?= (?:where|order|limit|into|loop|for|union|;|\)) )',
         ' select \2.*\1'],
        [' (insert into|update|delete from) ([\w.]+)((?: (?!returning |; )\S+)* returning) \.\*', ' \1 \2\3 \2.*'],
        [' (\(|,|using) (new|old)(?= [,;)] )', ' \1 row ( \2.* )'],
        [' (to_jsonb?|row_to_json) \( (\w+) \)', ' row ( \2.* )'],
        [' (insert(?: into \S+(?: as \S+)?)?)(?= (?:\( )?(?:values|select|with) )', ' \1 into #written.*']]
    LOOP
        body := regexp_replace(body, spelling[1], spelling[2], 'g');
    END LOOP;
    RETURN body;
END
$$;

-- From adopt/plan/definitions.sql.
-- Writes the SQL for the properties of an existing object that PostgreSQL's pg_get_*def() leave out.
-- Each function looks up one object.

-- Stored options, as WITH and SET take them.
CREATE OR REPLACE FUNCTION snowflake_id.option_list(options text[], prefix text DEFAULT '')
RETURNS text LANGUAGE sql STABLE STRICT
RETURN (SELECT string_agg(format('%s%I = %L', prefix, option_name, option_value), ', ')
        FROM pg_options_to_table(options));

-- A role as GRANT takes it.
CREATE OR REPLACE FUNCTION snowflake_id.role_name(role_id oid)
RETURNS text LANGUAGE sql STABLE STRICT
RETURN CASE role_id WHEN 0 THEN 'PUBLIC' ELSE role_id::regrole::text END;

-- Puts a new relation where this one is; null if it would go there anyway.
CREATE OR REPLACE FUNCTION snowflake_id.tablespace_clause(relation regclass)
RETURNS text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
    SELECT format(' TABLESPACE %I', spcname)
    FROM pg_class, pg_database, pg_tablespace
    WHERE pg_class.oid = relation AND datname = current_database()
      AND pg_tablespace.oid = coalesce(nullif(reltablespace, 0), dattablespace)
      AND (reltablespace <> 0 OR current_setting('default_tablespace') <> '')
$$;

-- An index's definition from USING on, with its tablespace.
CREATE OR REPLACE FUNCTION snowflake_id.index_definition(index regclass, OUT is_unique boolean, OUT body text)
RETURNS record LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
    SELECT indisunique,
           concat(substr(whole, length(head) + 1, length(whole) - length(head) - length(predicate)),
                  snowflake_id.tablespace_clause(index), predicate)
    FROM pg_index
    JOIN pg_class ON oid = indexrelid,
    pg_get_indexdef(index) AS whole,
    format('CREATE %sINDEX %I ON %s ', CASE WHEN indisunique THEN 'UNIQUE ' END, relname, indrelid::regclass) AS head,
    concat(' WHERE ' || pg_get_expr(indpred, indrelid)) AS predicate
    WHERE indexrelid = index
$$;

-- The statements that give an index its roles and statistics targets.
CREATE OR REPLACE FUNCTION snowflake_id.index_properties(index regclass)
RETURNS SETOF text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
    SELECT format('ALTER TABLE %s %s %I', indrelid::regclass, action, relname)
    FROM pg_index
    JOIN pg_class ON oid = indexrelid,
    LATERAL (VALUES (indisclustered, 'CLUSTER ON'), (indisreplident, 'REPLICA IDENTITY USING INDEX')) AS use (holds, action)
    WHERE indexrelid = index AND holds
    UNION ALL
    SELECT format('ALTER INDEX %s ALTER COLUMN %s SET STATISTICS %s', index, attnum, attstattarget)
    FROM pg_attribute WHERE attrelid = index AND attstattarget >= 0
$$;

-- The statements that give a column its statistics and storage settings.
CREATE OR REPLACE FUNCTION snowflake_id.column_properties(relation regclass, num smallint)
RETURNS SETOF text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
    SELECT format('ALTER TABLE ONLY %s ALTER COLUMN %I SET %s', relation, attname, property)
    FROM pg_attribute
    JOIN pg_type ON oid = atttypid,
    unnest(ARRAY[
        'STATISTICS ' || nullif(attstattarget, -1),
        '(' || snowflake_id.option_list(attoptions) || ')',
        'STORAGE ' || CASE nullif(attstorage, typstorage)
            WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' WHEN 'x' THEN 'EXTENDED' END,
        'COMPRESSION ' || CASE attcompression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END
    ]) AS property
    WHERE (attrelid, attnum) = (relation, num) AND property IS NOT NULL
$$;

-- The statements that run a GRANT or a REVOKE on a relation as some role.
CREATE OR REPLACE FUNCTION snowflake_id.as_grantor(relation regclass, grantor regrole, statement text)
RETURNS text[] LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE grantor WHEN relowner THEN ARRAY[statement] ELSE ARRAY['SET LOCAL ROLE ' || grantor, statement,
        'SET LOCAL ROLE ' || coalesce(quote_ident(nullif(current_setting('role'), 'none')), 'NONE')] END
    FROM pg_class WHERE oid = relation
$$;

-- The statements that give the privileges of a relation or of one column.
--
-- A grant records who gave it, so one that the owner didn't give is given again as that role.
-- Grants keep their order, except that each waits for the one that gave its grantor the grant option.
-- Out of turn, GRANT would give nothing and only warn.
CREATE OR REPLACE FUNCTION snowflake_id.grant_statements(relation regclass, acl aclitem[], col name DEFAULT NULL)
RETURNS SETOF text LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE entry AS (
        SELECT *, grantor <> (SELECT relowner FROM pg_class WHERE oid = relation) AS passed_on,
               min(ordinality) OVER (PARTITION BY grantor, grantee) AS place
        FROM aclexplode(nullif(acl, '{}')) WITH ORDINALITY
    ), chain (ordinality, turn, grantors) AS (
        -- The grants of a column come after those of its table, which may have given the option.
        SELECT ordinality, place, ARRAY[grantor] FROM entry
        WHERE CASE WHEN NOT passed_on THEN true
                   WHEN col IS NOT NULL THEN has_table_privilege(grantor, relation, privilege_type || ' WITH GRANT OPTION') END
        UNION ALL
        SELECT next.ordinality, greatest(turn, next.place), grantors || next.grantor
        FROM chain
        JOIN entry AS option USING (ordinality)
        JOIN entry AS next ON (next.grantor, next.privilege_type) = (option.grantee, option.privilege_type)
        WHERE option.is_grantable AND next.grantor <> ALL (grantors)
    ), given AS (
        SELECT grantor, turn, min(ordinality) AS place,
               format('GRANT %s ON %s TO %s%s',
                      string_agg(concat(privilege_type, ' (' || quote_ident(col) || ')'), ', ' ORDER BY ordinality), relation,
                      snowflake_id.role_name(grantee), CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END) AS statement
        FROM entry
        LEFT JOIN (SELECT ordinality, min(ARRAY[turn, cardinality(grantors)]) FROM chain GROUP BY 1) AS earliest (ordinality, turn)
            USING (ordinality)
        GROUP BY grantor, grantee, is_grantable, turn
    )
    SELECT line
    FROM given, unnest(snowflake_id.as_grantor(relation, grantor, statement)) WITH ORDINALITY AS lines (line, part)
    ORDER BY turn, place, part
$$;

-- The statements that give the comments and security labels of an object and its columns, or of one
-- column.
CREATE OR REPLACE FUNCTION snowflake_id.label_statements(
    catalog_id oid, object_id oid, part integer DEFAULT NULL, target text DEFAULT NULL)
RETURNS SETOF text LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('%s ON %s IS %L', command, coalesce(target, CASE WHEN objsubid <> 0 THEN 'COLUMN'
               ELSE upper(regexp_replace(type, '^table (?=constraint)| object$', '')) END || ' ' || identity), label)
    FROM (SELECT classoid, objoid, objsubid, 'COMMENT', description FROM pg_description
          UNION ALL
          SELECT classoid, objoid, objsubid, format('SECURITY LABEL FOR %I', provider), label FROM pg_seclabel
         ) AS labels (classoid, objoid, objsubid, command, label),
         pg_identify_object(classoid, objoid, objsubid)
    WHERE (classoid, objoid) = (catalog_id, object_id) AND objsubid = coalesce(part, objsubid)
    ORDER BY objsubid, command
$$;

-- When a trigger or rule fires, as ALTER TABLE says it.
CREATE OR REPLACE FUNCTION snowflake_id.firing_clause(enabled "char")
RETURNS text LANGUAGE sql IMMUTABLE STRICT
RETURN CASE enabled WHEN 'O' THEN 'ENABLE' WHEN 'D' THEN 'DISABLE'
                    WHEN 'R' THEN 'ENABLE REPLICA' ELSE 'ENABLE ALWAYS' END;

-- Some PL/pgSQL statements as one SQL statement.
--
-- A dollar quote that the body can't contain, whatever its names are.
CREATE OR REPLACE FUNCTION snowflake_id.do_block(body text)
RETURNS text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('DO %1$s BEGIN %2$s; END %1$s;', quote, body)
    FROM concat('$step', CASE WHEN strpos(body, '$step') > 0 THEN snowflake_id.digest(body, 12) END, '$') AS quote
$$;

-- From adopt/plan/routines.sql.
-- The user's functions and procedures, and how one is made again with the arguments that also_widen matches.

-- The functions and procedures that have a body, and belong to neither PostgreSQL nor an extension.
CREATE OR REPLACE FUNCTION snowflake_id.user_routines()
RETURNS TABLE (routine oid, schema name, full_name text) LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT pg_proc.oid, nspname, concat(nspname, '.', proname)
    FROM pg_proc JOIN pg_namespace ON pg_namespace.oid = pronamespace
    -- pg_tle keeps each extension's script as the body of a function in its own schema.
    WHERE pg_proc.oid >= 16384 AND nspname !~ '^(pg_|information_schema$|snowflake_id$|pgtle$)'
      AND prolang NOT IN (SELECT oid FROM pg_language WHERE lanname IN ('c', 'internal'))
      AND snowflake_id.tag_in(proname) IS NULL
      AND pg_proc.oid NOT IN (SELECT snowflake_id.packaged_routines())
$$;

-- The arguments and results of a function, each with its rank among the inputs and the outputs.
--
-- A result without a name has place 0.
CREATE OR REPLACE FUNCTION snowflake_id.routine_parameters(routine oid)
RETURNS TABLE (place integer, name text, mode "char", type regtype, input_rank bigint, output_rank bigint)
LANGUAGE sql STABLE STRICT ROWS 3
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT place, nullif(name, ''), coalesce(mode, 'i'), type,
           CASE WHEN is_input THEN count(*) FILTER (WHERE is_input) OVER (ORDER BY place) END,
           CASE WHEN is_output THEN count(*) FILTER (WHERE is_output) OVER (ORDER BY place) END
    FROM pg_proc,
         unnest(coalesce(proallargtypes, proargtypes::oid[]), proargnames, proargmodes)
             WITH ORDINALITY AS part (type, name, mode, place),
         LATERAL (SELECT coalesce(mode, 'i') IN ('i', 'b', 'v'), mode IN ('o', 'b', 't')) AS way (is_input, is_output)
    WHERE oid = routine
    UNION ALL
    SELECT 0, NULL, 'o', prorettype, NULL, 1 FROM pg_proc
    WHERE oid = routine AND (proargmodes && '{o,b,t}') IS NOT TRUE
$$;

-- The narrow arguments and results of the user's functions, and whether also_widen widens them.
--
-- They are named schema.function.argument, or schema.function for a lone result.
CREATE OR REPLACE FUNCTION snowflake_id.narrow_parameters(plan snowflake_id.adoption)
RETURNS TABLE (routine oid, place integer, name text, type regtype, input_rank bigint, output_rank bigint,
               full_name text, is_widened boolean)
LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH part AS MATERIALIZED (
        SELECT *, max(input_rank) OVER (PARTITION BY routine) AS inputs
        FROM snowflake_id.user_routines(), snowflake_id.routine_parameters(routine)
    )
    SELECT routine, place, name, type, input_rank, output_rank, own_name,
           type = ANY ('{int2,int4,int2[],int4[]}'::regtype[]) AND (own_name COLLATE "default" ~ plan.also_widen) IS TRUE
    FROM part, concat(full_name, '.' || coalesce(name, '$' || nullif(place, 0))) AS own_name
    WHERE type IN (SELECT snowflake_id.narrow_types())
      -- A call with a bigint goes to the function of the same name that takes one.
      AND (input_rank IS NULL OR (full_name, input_rank, inputs) NOT IN (
          SELECT full_name, input_rank, inputs FROM part
          WHERE type IN ('int8'::regtype, 'int8[]'::regtype) AND input_rank IS NOT NULL))
$$;

-- The functions that also_widen matches, and the places of the arguments and results that it widens.
CREATE OR REPLACE FUNCTION snowflake_id.widened_routines(plan snowflake_id.adoption)
RETURNS TABLE (routine oid, places integer[]) LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT routine, array_agg(place) FROM snowflake_id.narrow_parameters(plan)
    WHERE plan.also_widen IS NOT NULL AND is_widened GROUP BY routine
$$;

-- The statements that make a function again with bigint at some places, and with its owner, grants and comment.
CREATE OR REPLACE FUNCTION snowflake_id.routine_statements(routine oid, places integer[])
RETURNS SETOF text LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
DECLARE
    old pg_proc := (SELECT pg_proc FROM pg_proc WHERE oid = routine);
    target text := format('%s %s.%I', CASE old.prokind WHEN 'p' THEN 'PROCEDURE' ELSE 'FUNCTION' END,
                          old.pronamespace::regnamespace, old.proname);
    old_head text := concat('CREATE OR REPLACE ', target, '(', pg_get_function_arguments(routine), E')\n',
                            ' RETURNS ' || pg_get_function_result(routine) || E'\n');
    head record;
BEGIN
    SELECT string_agg(declaration, ', ' ORDER BY place) FILTER (WHERE place > 0 AND mode <> 't') AS arguments,
           string_agg(new_type, ', ' ORDER BY place) FILTER (WHERE input_rank > 0) AS inputs,
           coalesce('TABLE(' || string_agg(declaration, ', ' ORDER BY place) FILTER (WHERE mode = 't') || ')',
                    concat(CASE WHEN old.proretset THEN 'SETOF ' END, CASE count(output_rank)
                        WHEN 1 THEN min(new_type) FILTER (WHERE output_rank = 1) ELSE 'record' END)) AS result
    INTO head
    FROM snowflake_id.routine_parameters(routine),
         concat(CASE WHEN place = ANY (places) THEN regexp_replace(type::text, '^[a-z]+', 'bigint') ELSE type::text END) AS new_type,
         concat_ws(' ', CASE mode WHEN 'o' THEN 'OUT' WHEN 'b' THEN 'INOUT' WHEN 'v' THEN 'VARIADIC' END,
                   quote_ident(name), new_type, 'DEFAULT ' || pg_get_function_arg_default(routine, place)) AS declaration;

    -- The body may name views that are made after it, or rely on its callers' search_path.
    RETURN NEXT 'SET LOCAL check_function_bodies = off';
    RETURN NEXT concat('CREATE ', target, '(', head.arguments, E')\n',
                       CASE WHEN old.prokind <> 'p' THEN concat(' RETURNS ', head.result, E'\n') END,
                       rtrim(substr(pg_get_functiondef(routine), length(old_head) + 1), E'\n'));
    RETURN NEXT 'SET LOCAL check_function_bodies TO DEFAULT';
    target := format('%s(%s)', target, head.inputs);
    RETURN NEXT format('ALTER %s OWNER TO %s', target, old.proowner::regrole);
    RETURN QUERY
        SELECT format('REVOKE ALL ON %s FROM %s', target, string_agg(DISTINCT snowflake_id.role_name(grantee), ', '))
        FROM (SELECT grantee FROM pg_default_acl, aclexplode(defaclacl) WHERE defaclobjtype = 'f'
              UNION VALUES (0::oid), (old.proowner)) AS given;
    RETURN QUERY
        SELECT format('GRANT EXECUTE ON %s TO %s%s', target, snowflake_id.role_name(grantee),
                      CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)
        FROM aclexplode(nullif(coalesce(old.proacl, acldefault('f', old.proowner)), '{}'));
    RETURN QUERY SELECT snowflake_id.label_statements('pg_proc'::regclass, routine, target => target);
END
$$;

-- From adopt/plan/sequences.sql.
-- Where keys get their values: the default that they are given, and the sequences that they leave.
--
-- A sequence that outlived its key's adoption would go on answering currval() with a stale key, and
-- nextval() with small ones. So it is dropped, and a client that still calls it gets an error.

-- The defaults that an adoption takes from its keys, also in partitions and children.
CREATE OR REPLACE FUNCTION snowflake_id.replaced_defaults(plan snowflake_id.adoption)
RETURNS SETOF oid LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT oid FROM snowflake_id.key_members(plan.moving) JOIN pg_attrdef ON (adrelid, adnum) = (tbl, num)
$$;

-- The sequences that some keys own or draw from, and whether anything else draws from them.
--
-- It includes a sequence that an earlier adoption left behind. One that is shared has to stay.
CREATE OR REPLACE FUNCTION snowflake_id.old_sequences(plan snowflake_id.adoption)
RETURNS SETOF snowflake_id.old_sequence LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH member AS MATERIALIZED (
        SELECT * FROM snowflake_id.key_members(plan.keys)
    ), replaced AS MATERIALIZED (
        SELECT snowflake_id.replaced_defaults(plan)
    ), drawn AS MATERIALIZED (
        SELECT *, default_id IN (TABLE replaced) AS is_replaced FROM snowflake_id.default_sequences()
    ), belonging AS MATERIALIZED (
        SELECT * FROM snowflake_id.owned_sequences() LEFT JOIN member USING (tbl, num)
    ), old AS (
        SELECT root, col, sequence, true AS owned, is_identity FROM belonging WHERE root IS NOT NULL
        UNION ALL
        SELECT root, col, sequence, false, false FROM member JOIN drawn USING (tbl, num) WHERE is_replaced
    ), old_generators AS (
        SELECT string_agg(coalesce(pg_get_function_sqlbody(oid), prosrc), ' ') FROM pg_proc
        WHERE oid = ANY (ARRAY(SELECT refobjid FROM pg_depend WHERE classid = 'pg_attrdef'::regclass AND objid IN (TABLE replaced)))
    ), needed (sequence) AS MATERIALIZED (
        -- What a view's default draws ends up in a table, most likely in the key itself.
        SELECT sequence::oid FROM drawn
        WHERE NOT is_replaced AND tbl NOT IN (SELECT oid FROM pg_class WHERE relkind = 'v')
          AND 'currval'::regproc <> ALL (snowflake_id.called_functions(tree::text))
        UNION SELECT sequence FROM belonging WHERE root IS NULL
        UNION SELECT objid FROM pg_depend WHERE (classid, deptype) = ('pg_class'::regclass, 'e')
        -- A domain's default, or that of a function's argument.
        UNION SELECT refobjid FROM pg_depend WHERE deptype = 'n' AND (classid, objid) IN (
            SELECT tableoid, oid FROM pg_type WHERE typdefaultbin IS NOT NULL
            UNION ALL SELECT tableoid, oid FROM pg_proc WHERE oid >= 16384 AND pronargdefaults > 0 AND prosqlbody IS NULL)
        UNION SELECT oid FROM pg_class WHERE relkind = 'S' AND strpos((TABLE old_generators), relname) > 0
    )
    SELECT root, col, sequence, bool_or(owned), bool_or(is_identity),
           NOT bool_or(is_identity) AND sequence::oid IN (TABLE needed)
    FROM old GROUP BY root, col, sequence
$$;

-- The default that an adopted key gets.
--
-- Rails and JDBC tools take a default that contains "nextval" for a sequence, so it has the other name.
CREATE OR REPLACE FUNCTION snowflake_id.default_call(layout snowflake_layout)
RETURNS text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('@home@.snowflake_id(%s)',
                  CASE WHEN layout::text <> 'twitter' THEN format('%L::%s', layout, pg_typeof(layout)) END)
$$;

-- The roles that may make some keys' defaults run, also through a view. Role 0 is PUBLIC.
CREATE OR REPLACE FUNCTION snowflake_id.inserting_roles(keys snowflake_id.table_column[])
RETURNS SETOF oid LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH entrance AS MATERIALIZED (
        SELECT snowflake_id.with_readers(ARRAY(SELECT tbl FROM snowflake_id.key_members(keys)), true)
    ), list (acl) AS (
        SELECT coalesce(relacl, acldefault('r', relowner)) FROM pg_class WHERE oid IN (TABLE entrance)
        UNION ALL
        SELECT attacl FROM pg_attribute WHERE attacl IS NOT NULL AND attrelid IN (TABLE entrance)
    )
    SELECT grantee FROM list, aclexplode(nullif(acl, '{}')) WHERE privilege_type = 'INSERT'
    UNION
    SELECT roleid FROM pg_auth_members WHERE roleid = 'pg_write_all_data'::regrole AND cardinality(keys) > 0
$$;

-- The grants that let the roles that insert call the new default, where PUBLIC may not.
CREATE OR REPLACE FUNCTION snowflake_id.generator_grants(plan snowflake_id.adoption)
RETURNS TABLE (grantee text, statement text, allowed boolean) LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT name, format('GRANT EXECUTE ON FUNCTION %s TO %s', generator, name),
           has_function_privilege(generator, 'EXECUTE WITH GRANT OPTION')
    FROM to_regprocedure(regexp_replace(snowflake_id.default_call(plan.layout), '[(]''.*::', '(')) AS generator,
         snowflake_id.inserting_roles(plan.moving) AS role_id, snowflake_id.role_name(role_id) AS name
    WHERE NOT has_function_privilege(0, generator, 'EXECUTE') AND NOT has_function_privilege(role_id, generator, 'EXECUTE')
$$;

-- The statements that change where keys get their values.
CREATE OR REPLACE FUNCTION snowflake_id.default_statements(plan snowflake_id.adoption)
RETURNS TABLE (after_widening boolean, statement text) LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH old AS MATERIALIZED (
        SELECT *, tbl IN (SELECT tbl FROM snowflake_id.citus_tables()) AS is_citus_table
        FROM unnest(plan.sequences)
    ), given_default (tbl, col) AS (
        SELECT tbl, col FROM unnest(plan.moving)
        UNION
        -- Rails's fixtures fail on a default that contains "nextval", once there is no sequence.
        SELECT tbl, col FROM old JOIN snowflake_id.generated_columns() USING (tbl, col)
        WHERE strpos(expression, 'nextval') > 0 AND NOT is_citus_table
    ), statements (step, statement) AS (
        -- From PostgreSQL 17, partitions share their root's identity and lose it with the root.
        SELECT 1, format('ALTER TABLE %s ALTER COLUMN %I DROP IDENTITY', tbl, col)
        FROM snowflake_id.key_members(plan.moving) JOIN pg_attribute ON (attrelid, attnum) = (tbl, num)
        WHERE attrelid >= 16384 AND attidentity <> ''
          AND (tbl = root OR pg_partition_root(tbl) IS NULL OR current_setting('server_version_num')::integer < 170000)
        UNION
        SELECT 2, format('ALTER TABLE %s ALTER COLUMN %I SET DEFAULT %s', tbl, col, snowflake_id.default_call(plan.layout))
        FROM given_default
        UNION
        SELECT 3, statement FROM snowflake_id.generator_grants(plan)
        UNION
        -- While a key owns a shared sequence, pg_get_serial_sequence() leads clients to it.
        SELECT 4, format(CASE WHEN shared THEN 'ALTER SEQUENCE %s OWNED BY NONE' ELSE 'DROP SEQUENCE %s' END, sequence)
        FROM old
        WHERE NOT is_identity AND (NOT shared OR owned AND sequence NOT IN (SELECT snowflake_id.citus_sequences()))
          -- Citus needs this one gone before the widening.
          AND NOT (owned AND is_citus_table AND (tbl, col) IN (SELECT tbl, col FROM unnest(plan.narrow)))
    )
    SELECT step > 1, statement FROM statements ORDER BY step, statement COLLATE "C"
$$;

-- From adopt/plan/code.sql.
-- The user's code, which may have to do with an adoption's keys: functions, views, rules, policies, triggers,
-- defaults, checks and index expressions. It is gathered once, for the checks that follow.

DROP TYPE IF EXISTS snowflake_id.code CASCADE;
CREATE TYPE snowflake_id.code AS (
    classid oid,
    objid oid,
    -- As a message names it, and as keep_narrow is matched against it.
    object text,
    full_name text,
    -- In this collation, lower() changes only ASCII letters, as PostgreSQL does when it reads a name.
    body text COLLATE "C",
    -- The relations that it names, sequences and composite types included, and the functions that it calls.
    named oid[],
    -- The tables whose rows it is run for, as a trigger or a default is.
    run_for oid[]
);
COMMENT ON TYPE snowflake_id.code IS 'a function or a stored expression';

-- An object's name for a message. A view's query goes by the name of the view.
CREATE OR REPLACE FUNCTION snowflake_id.described(classid oid, objid oid, objsubid integer DEFAULT 0)
RETURNS text LANGUAGE sql STABLE
RETURN coalesce((SELECT pg_describe_object('pg_class'::regclass, ev_class, 0) FROM pg_rewrite
                 WHERE (tableoid, oid, rulename) = (classid, objid, '_RETURN')),
                pg_describe_object(classid, objid, objsubid));

-- The user's functions, with their bodies and what those name.
CREATE OR REPLACE FUNCTION snowflake_id.routine_code()
RETURNS SETOF snowflake_id.code LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    WITH routine AS MATERIALIZED (
        SELECT routine, full_name, pronamespace, proname, proargtypes,
               snowflake_id.spaced(coalesce(pg_get_function_sqlbody(oid), prosrc)) COLLATE "C" AS body
        FROM snowflake_id.user_routines() JOIN pg_proc ON oid = routine
    ), object AS MATERIALIZED (
        -- A name with signs in it is looked for by its first word.
        SELECT object.*, lower(nspname::text) COLLATE "C" AS schema,
               substring(name FROM '(?:[\w$]|[^[:ascii:]])+') AS word
        FROM (SELECT oid, relkind, relnamespace, reltype, lower(relname::text) FROM pg_class
              WHERE relkind IN ('r', 'p', 'v', 'm', 'f', 'S', 'c')
              UNION ALL SELECT routine, 'x', pronamespace, 0, lower(proname::text) FROM routine
             ) AS object (id, kind, namespace, row_type, name)
        JOIN pg_namespace ON oid = namespace AND nspname !~ '^(pg_|information_schema$)'
    ), mention AS MATERIALIZED (
        -- Strings count too, for the sake of nextval('name') and of dynamic SQL.
        SELECT DISTINCT routine, pronamespace, parts[place] COLLATE "C" AS word,
               CASE WHEN parts[place - 1] IN (SELECT schema FROM object) THEN parts[place - 1] END AS qualifier
        FROM routine, regexp_matches(lower(replace(body, '"', '')), '(?:[\w$.]|[^[:ascii:]])+', 'g') AS chain,
             string_to_array(chain[1], '.') AS parts, generate_subscripts(parts, 1) AS place
    ), candidate AS (
        -- A name without a schema is most likely the one beside the function.
        SELECT routine, id, name, word,
               rank() OVER (PARTITION BY routine, kind = 'x', name, qualifier ORDER BY namespace <> pronamespace)
        FROM mention JOIN object USING (word) WHERE schema = coalesce(qualifier, schema)
    ), named (routine, id) AS (
        SELECT routine, id FROM candidate JOIN routine USING (routine)
        WHERE rank = 1 AND (name = word OR strpos(lower(translate(body, '"''', '')), translate(name, '"''', '')) > 0)
        UNION
        SELECT routine, id FROM routine, unnest(proargtypes::oid[]) AS type JOIN object ON row_type = type
    )
    SELECT 'pg_proc'::regclass::oid, routine, pg_describe_object('pg_proc'::regclass, routine, 0),
           full_name, body, coalesce(ids, '{}'), coalesce(tables, '{}')
    FROM routine
    LEFT JOIN (SELECT routine, array_agg(id) AS ids FROM named GROUP BY routine) AS named USING (routine)
    LEFT JOIN (SELECT tgfoid, array_agg(DISTINCT tgrelid) AS tables FROM pg_trigger
               WHERE tgparentid = 0 GROUP BY tgfoid) AS triggered ON tgfoid = routine
$$;

-- The trees in the catalogs, of which an object may have two. A view's own query has no name.
CREATE OR REPLACE FUNCTION snowflake_id.stored_trees()
RETURNS TABLE (classid oid, objid oid, relation oid, name name, tree pg_node_tree, inherited boolean)
LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT classid, objid, relation, name, tree, inherited FROM (
        SELECT tableoid, oid, ev_class, nullif(rulename, '_RETURN'), ev_action, ev_qual, false
        FROM pg_rewrite WHERE oid >= 16384
        UNION ALL SELECT tableoid, oid, polrelid, polname, polqual, polwithcheck, false FROM pg_policy
        UNION ALL SELECT tableoid, oid, tgrelid, tgname, tgqual, NULL, tgparentid <> 0 FROM pg_trigger
        UNION ALL SELECT tableoid, oid, conrelid, conname, conbin, NULL, NOT conislocal FROM pg_constraint
        UNION ALL SELECT tableoid, oid, stxrelid, stxname, stxexprs, NULL, false FROM pg_statistic_ext
        UNION ALL SELECT pg_attrdef.tableoid, oid, adrelid, attname, adbin, NULL, attinhcount > 0
                  FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) WHERE attrelid >= 16384
        UNION ALL SELECT pg_class.tableoid, oid, indrelid, relname, indexprs, indpred, relispartition
                  FROM pg_index JOIN pg_class ON oid = indexrelid WHERE oid >= 16384
    ) AS object (classid, objid, relation, name, first, second, inherited),
    LATERAL (VALUES (first), (second)) AS trees (tree)
    WHERE tree::text <> '<>' AND relation <> 0 AND snowflake_id.tag_in(name) IS NULL
$$;

-- The stored trees, and the triggers with arguments, each with what it uses.
--
-- A string can name a sequence without a dependency on it. So those that may do so have a body.
CREATE OR REPLACE FUNCTION snowflake_id.expression_code(plan snowflake_id.adoption)
RETURNS SETOF snowflake_id.code LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH expression AS MATERIALIZED (
        SELECT classid, objid, relation, name, string_agg(
            CASE WHEN snowflake_id.called_functions(tree::text) && '{nextval, currval, lastval}'::regproc[]::oid[] THEN
                CASE classid WHEN 'pg_rewrite'::regclass THEN pg_get_ruledef(objid)
                             WHEN 'pg_trigger'::regclass THEN pg_get_triggerdef(objid)
                             ELSE pg_get_expr(tree, relation) END END, ' ') AS body
        FROM snowflake_id.stored_trees()
        WHERE NOT inherited AND objid NOT IN (SELECT snowflake_id.replaced_defaults(plan))
        GROUP BY 1, 2, 3, 4
        UNION ALL
        SELECT tableoid, oid, tgrelid, tgname, pg_get_triggerdef(oid) FROM pg_trigger WHERE tgnargs > 0
    ), used (classid, objid, id) AS MATERIALIZED (
        SELECT classid, objid, refobjid FROM expression JOIN snowflake_id.dependencies() USING (classid, objid)
        UNION SELECT 'pg_attrdef'::regclass, default_id, sequence FROM snowflake_id.default_sequences()
    )
    SELECT classid, objid, snowflake_id.described(classid, objid), snowflake_id.dotted_name(relation, name),
           snowflake_id.spaced(coalesce(max(body), '')), array_agg(id) || relation,
           CASE WHEN name IS NULL THEN '{}' ELSE ARRAY[relation] END
    FROM expression JOIN used USING (classid, objid)
    GROUP BY classid, objid, relation, name
$$;

-- From adopt/plan/values.sql.
-- What the readers of stored trees and of function bodies share. Both return flows.

DROP TYPE IF EXISTS snowflake_id.flow CASCADE;
-- A flow without a target is a use that no large number survives, and its action says which.
CREATE TYPE snowflake_id.flow AS (source text, target text, action text);
COMMENT ON TYPE snowflake_id.flow IS 'a step that a value takes in the user''s code';

-- A column as the end of a flow.
CREATE OR REPLACE FUNCTION snowflake_id.column_node(tbl oid, col name)
RETURNS text LANGUAGE sql STABLE
RETURN '@' || tbl || '.' || translate(snowflake_id.as_word(col), '.*', '__');

-- Whether the result of a function or an operator can be as large as its arguments.
--
-- The user's own functions don't count, because their bodies are read.
CREATE OR REPLACE FUNCTION snowflake_id.passes_value_on(callee text)
RETURNS boolean LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT callee <> ALL ('{%, &, mod, count, exists, length, md5, filter, over}') AND bool_or(
        prorettype <> ALL ('{int2, int4, bool, void, timestamptz}'::regtype[]) AND (oid < 16384 OR probin IS NOT NULL)) IS NOT FALSE
    FROM pg_proc WHERE proname = callee::name
$$;

-- How a call would spoil an ID of so many bits, or null. Only arguments that are numbers count.
--
-- The number for a string is that of its places for digits, as to_char() reads it.
CREATE OR REPLACE FUNCTION snowflake_id.harm_of_call(callee text, arguments text[], bits integer)
RETURNS text LANGUAGE sql IMMUTABLE
RETURN (SELECT CASE
    WHEN callee IN ('lpad', 'rpad', 'left', 'right', 'to_char') AND nullif(numbers[2], 0) < bits * log(2)
      OR callee IN ('substr', 'substring') AND numbers[3] < bits * log(2)
        THEN 'cuts a key short with ' || callee || '()'
    WHEN callee = '*' AND greatest(numbers[1], numbers[2]) > 2 ^ (63 - bits) OR callee = '<<' AND numbers[2] > 63 - bits
        THEN 'multiplies a key beyond the range of bigint' END
    FROM (SELECT ARRAY(SELECT substring(unnest(arguments) FROM '^ ?''?([0-9]+)(?: :: |$)')::numeric)) AS constants (numbers));

-- From adopt/plan/flows.sql.
-- Where values go in one statement of a function's body, of which PostgreSQL keeps only the text.
--
-- The rule is that every value in a statement may flow into every variable and written column that
-- it names. Only a few plain forms, which clause_flows() lists, are known to do less. So code in any
-- other form causes a doubt too many, rather than one too few.
--
-- A statement comes from body_words(), with a space before each word. A flow's ends are words too.
-- bodies.sql looks them up, and uses.sql follows the keys along them.
--
--     id, o.id, o.*             a name as the statement has it
--     #variable.a, #written.a   a variable, or a column of the table that is written
--     #as.a, #rows              a query's column a, or any column of VALUES or of a function in FROM
--     #any                      every value of a statement that is in no plain form
--     #3, #query3               what a pair of parentheses holds
--     f(2/3), f()               the second of three arguments in a call of f, and the call's result
--     #row.t(2)                 the second value of a row that is cast to the type t

-- The flows from a query, or from a bare list of values, to some targets and to its columns' names.
--
-- Where the values can be paired with the targets, a value that is one name also stands for its
-- target, so a flow leads back to it. A comparison gives only a truth value.
CREATE OR REPLACE FUNCTION snowflake_id.list_flows(query text, targets text[])
RETURNS SETOF snowflake_id.flow LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
DECLARE
    half text;
    items text[];
    names text[];
    is_paired boolean;
BEGIN
    FOREACH half IN ARRAY regexp_split_to_array(query, ' (union|intersect|except)( all)?(?= )') LOOP
        items := regexp_split_to_array(
            regexp_replace(half, '^.* (select|values|returning)( distinct)?(?= )| from .*', '', 'g'), ' ,');
        names := coalesce(names, ARRAY(
            SELECT concat('#as.', substring(unnest(items) FROM '(?:^|[^-+*/~]) (?:\S*\.)?(\w+)(?: :: \S+)*$'))
            WHERE half ~ ' (select|returning) '));
        is_paired := concat(items, targets) !~ '\.\*' AND (cardinality(items) = cardinality(targets)
            OR cardinality(items) < cardinality(targets) AND half ~ ' (select|values) ');
        RETURN QUERY
            SELECT flow.*
            FROM unnest(items) WITH ORDINALITY AS listed (item, place),
                 string_to_array(btrim(regexp_replace(item, ' (::|as) \S+', '', 'g')), ' ') AS words,
                 LATERAL (
                     SELECT word, target, NULL FROM unnest(words) AS word, unnest(
                         CASE WHEN is_paired THEN targets[place:place] ELSE targets END || names[place:place]) AS target
                     UNION ALL
                     SELECT targets[place], words[1], 'uses it for a key'
                     WHERE is_paired AND cardinality(words) = 1 AND item !~ '#narrow'
                     UNION ALL
                     SELECT targets[place], NULL, 'casts a value to integer where it stands for a key'
                     WHERE is_paired AND item ~ '^ (?![\d'']|null )\S+ :: #narrow') AS flow
            WHERE NOT words && '{=, <, >, <=, >=, <>, !=, is, in, like, and, or}';
    END LOOP;
END
$$;

-- The flows in a clause of a statement that has no parentheses left. Its own values go to the results.
CREATE OR REPLACE FUNCTION snowflake_id.clause_flows(clause text, results text[], bits integer)
RETURNS SETOF snowflake_id.flow LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
DECLARE
    operand CONSTANT text := '[^ *]+(?: :: \S+)*';
    names CONSTANT text := '\S+(?: , \S+)*';
    before_bare_name CONSTANT text := '(?<![^ ])(?=\w+( |$))';
    is_value boolean := results[1] ^@ '#';
    sources text;
    found text[];
BEGIN
    -- A narrow cast or a large factor spoils a key wherever it stands. A remainder is small.
    RETURN QUERY
        SELECT string_to_table(cast_of[1], ' '), NULL, 'casts a key to a type that is too narrow for it'
        FROM regexp_matches(clause, '(case .* end|\S+)(?: :: \S+)* :: #narrow', 'g') AS cast_of
        UNION ALL
        SELECT unnest(product), NULL::text, snowflake_id.harm_of_call(product[2], product[1:1] || product[3], bits)
        FROM regexp_matches(clause, '(\S+)(?: :: bigint)? (\*|<<) (\S+)', 'g') AS product;
    clause := regexp_replace(clause, format(' %s [%%&] (?!\d{10})\S+', operand), ' 0', 'g');

    -- Two things that are compared hold the same kind of value, though a column after < or > may be
    -- a mere limit.
    RETURN QUERY
        SELECT flow.*
        FROM regexp_matches(clause, format('( %s) ([<>=]|[<>!]=|<>|in)( %1$s)', operand), 'g') AS sides,
             generate_series(1, 3, 2) AS side,
             snowflake_id.list_flows(CASE WHEN sides[2] ~ '^[<>]=?$' THEN regexp_replace(sides[side], '^ (\S*\.)?(?=[a-z_]\w*( |$))', ' #variable.')
                                          ELSE sides[side] END, ARRAY[split_part(sides[4 - side], ' ', 2)]) AS flow
        WHERE action IS NOT NULL;

    -- A condition or an order passes no value on.
    clause := regexp_replace(clause, ' (if|elsif|case|when|while)\M( (?!then )\S+)*| (distinct on|using) #\d+', '', 'g');
    clause := regexp_replace(clause, format(' (where|on|having)( (?!, |%1$s)\S+)+| (order by|group by|limit|for update|for share)( (?!%1$s)\S+)*',
                                            '(join|into|do|union|intersect|except|returning) '), '', 'g');
    clause := regexp_replace(clause, '^( ((then|else|exception)\M|<< \S+ >>))+| insert into \S+( as \S+)?', '', 'g');

    -- Tables and plain subqueries pass their columns on by name. Other rows may go by any name.
    sources := regexp_replace(clause, ' (select|set|values|returning|:=)( (?!from )\S+)*', '', 'g');
    RETURN QUERY
        SELECT word, '#rows', NULL
        FROM string_to_table(regexp_replace(sources, '(from|join|,) [\w.]+( as)?(?= #\d)', '.*', 'g'), ' ') AS word
        WHERE sources ~ ' (with|from|using) (.* )?(#\d|\w+\(\))' AND word ~ '^#(query)?\d|[)*]$';

    -- An assignment, a declaration with a value, a cursor, or a loop over a query.
    found := regexp_match(clause, format('^(?: for| foreach| open)? (%s)(?: (?!%2$s )\S+){0,4} %2$s( .*)',
                                         names, '(?::=|=|default|in|for)'));
    IF NOT is_value AND clause !~ '^ (select|with|into|update|return|perform|raise) ' AND found IS NOT NULL THEN
        results := string_to_array(regexp_replace(found[1], before_bare_name, '#variable.', 'g'), ' , ');
        clause := found[2];
        is_value := true;
    END IF;

    -- The forms that store: SET a = x, b = y; INTO a, b, which an INSERT has become; and a bare value.
    -- ON CONFLICT DO UPDATE and RETURNING each start a clause of their own.
    FOREACH clause IN ARRAY regexp_split_to_array(clause, ' do(?= )|(?= returning )') LOOP
        found := regexp_match(clause, format('^(.*) into (%s)(.*)', names));
        IF clause ~ ' update (.* )?set ' THEN
            RETURN QUERY
                SELECT flow.*
                FROM regexp_matches(split_part(substring(clause FROM ' set( .*)'), ' from ', 1), ' (\S+) =([^,]*[^, ])', 'g') AS assigned,
                     snowflake_id.list_flows(assigned[2], ARRAY['#written.' || split_part(ltrim(assigned[1], '.'), '.', 1)]) AS flow;
        ELSIF found IS NOT NULL THEN
            RETURN QUERY SELECT * FROM snowflake_id.list_flows(
                found[1] || found[3], string_to_array(regexp_replace(found[2], before_bare_name, '#variable.', 'g'), ' , '));
        ELSIF is_value OR clause ~ '^ (return|returning|select|with|values) ' THEN
            RETURN QUERY SELECT * FROM snowflake_id.list_flows(
                regexp_replace(clause, '^ return ', ' '),
                CASE WHEN clause ~ '^ return (?!select |with |execute )' THEN '{$out1}' ELSE results END);
        -- These store nothing, and nor does a statement that is as short as a declaration without a value.
        ELSIF clause !~ '^ (perform|raise|assert|delete) |^( (?!call )\S+){0,4}$' THEN
            RETURN QUERY SELECT string_to_table(clause, ' '), '#any', NULL;
        END IF;
    END LOOP;
END
$$;

-- The flows in a statement. The results are those of its function.
--
-- Each pair of parentheses is read as a clause of its own, from the innermost out, and then stands in
-- the outer clause as one word.
CREATE OR REPLACE FUNCTION snowflake_id.statement_flows(statement text, results text[], bits integer)
RETURNS SETOF snowflake_id.flow LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
DECLARE
    after text := statement;
    before text := '';
    inside text;
    callee text;
    row_type text;
    word text;
    items text[];
    parts text[];
BEGIN
    FOR pair IN 2..cardinality(string_to_array(statement, ' )')) LOOP
        before := before || split_part(after, ' )', 1);
        after := substr(after, strpos(after, ' )') + 2);
        inside := split_part(before, ' (', -1);
        before := left(before, -length(inside) - 2);
        word := CASE WHEN inside ~ ' (select|insert|update|delete) ' THEN '#query' ELSE '#' END || pair;

        -- A list of columns becomes INTO, a row that is returned a SELECT, and rows of VALUES a UNION.
        -- A whole query needs no parentheses.
        IF before ~ ' insert into \S+( as \S+)?$' THEN
            word := 'into' || regexp_replace(inside, ' (?!, )(\.?[^ .]+)\S*', ' #written.\1', 'g');
        ELSIF after = '' AND (before LIKE '% return row' OR before LIKE '% return' AND word !~ 'query' AND inside LIKE '% , %') THEN
            before := regexp_replace(before, ' row$', '');
            word := 'select' || inside;
        ELSIF before LIKE '% values' OR word ^@ '#query' AND after = '' AND before ~ ' (return|for \S+ in|#written\S+)$' THEN
            word := btrim(inside);
            after := regexp_replace(after, '^ , \(', ' union values (');
        ELSE
            callee := substring(before FROM ' (?:[\w.]*\.)?(\w+)$');
            callee := CASE WHEN NOT snowflake_id.is_keyword(callee) THEN callee END;
            items := CASE WHEN word ^@ '#query' THEN ARRAY[inside] ELSE regexp_split_to_array(inside, ' (,|from|for)(?= )') END;
            row_type := CASE WHEN callee = 'row' OR callee IS NULL AND cardinality(items) > 1
                             THEN substring(after FROM '^ (?:::|as) (?:\S*\.)?(\w+)') END;
            parts := ARRAY(SELECT concat(word, '/' || place) FROM generate_subscripts(items, 1) AS place);
            IF cardinality(items) = 1 OR before ~ ' (in|coalesce|nullif|array)$' THEN
                parts := array_fill(word, ARRAY[cardinality(items)]);
            END IF;
            RETURN QUERY
                SELECT * FROM snowflake_id.clause_flows(array_to_string(items, ' ,'), parts, bits)
                UNION ALL
                SELECT part, target, NULL
                FROM unnest(parts, items) WITH ORDINALITY AS argument (part, item, place),
                     coalesce(substring(item FROM '^ (\w+) (?:=>|:=) '), place || '/' || cardinality(items)) AS name,
                     unnest(ARRAY[word, '#as.' || callee, callee || '(' || name || ')',
                                  '#row.' || row_type || '(' || place || ')']) AS target
                WHERE target IS NOT NULL
                UNION ALL
                SELECT unnest(parts), NULL, harm FROM snowflake_id.harm_of_call(callee, items, bits) AS harm
                WHERE harm IS NOT NULL;
            before := CASE WHEN callee IS NULL THEN before ELSE regexp_replace(before, ' \S+$', '') END;
            -- An element stands for its array.
            CONTINUE WHEN callee = 'subscript';
            word := CASE WHEN callee = 'cast' AND inside LIKE '% #narrow' OR callee IN ('int2', 'int4') THEN word || ' :: #narrow'
                         WHEN NOT snowflake_id.passes_value_on(callee) THEN callee || '()'
                         ELSE word END;
        END IF;
        before := before || ' ' || word;
    END LOOP;
    RETURN QUERY SELECT * FROM snowflake_id.clause_flows(before || after, results, bits);

    -- MERGE, SQL in strings and SET (a, b) are no plain forms, whatever their parts look like.
    items := string_to_array(concat(statement, before, after), ' ');
    RETURN QUERY
        SELECT unnest(items), '#any', NULL WHERE statement ~ ' (merge|execute) | set (.* , )?\( [\w ,]* \) = '
        UNION ALL
        SELECT '#any', unnest(ARRAY['#variable.' || item, '#written.' || split_part(item, '.', -1)]), 'may store a key in it'
        FROM unnest(items) AS item WHERE item ~ '^(\.?\w+|#written.*)$'
        UNION ALL
        SELECT '#any', unnest(results), NULL WHERE statement ~ ' return execute '
        UNION ALL
        SELECT '#any', string_to_table(substring(statement FROM ' into (new\.\S+(?: , new\.\S+)*)'), ' , '), NULL;
END
$$;

-- From adopt/plan/bodies.sql.
-- Looks up the words that are the ends of the flows in flows.sql. They become:
--
--     @16384.id          a column of the relation with that OID
--     @field.user_id     that field of any JSON value
--     total, $1          a variable or an argument; $out1 is the function's first result
--     .total             a field of any record or subquery
--     4#3, 4#as.total    an end that belongs to the fourth statement

-- The flows in a function's body. A name that can mean several things is a source in all of them.
CREATE OR REPLACE FUNCTION snowflake_id.body_flows(routine snowflake_id.code, results text[], narrow_types text, bits integer)
RETURNS SETOF snowflake_id.flow LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    WITH statement AS MATERIALIZED (
        SELECT number, statement
        FROM regexp_replace(snowflake_id.body_words(routine.body),
                            format(' :: %1$s(?= )| as %1$s(?= \))', narrow_types), ' :: #narrow', 'g') AS words,
             regexp_split_to_table(words, ' (;|begin|declare|loop)(?= )') WITH ORDINALITY AS statements (statement, number)
    ), word AS MATERIALIZED (
        SELECT number, place, word, lag(word) OVER in_order AS previous,
               coalesce(nullif(lead(word) OVER in_order, 'as'), lead(word, 2) OVER in_order, '') AS following
        FROM statement, string_to_table(btrim(statement), ' ') WITH ORDINALITY AS words (word, place)
        WINDOW in_order AS (PARTITION BY number ORDER BY place)
    ), col AS MATERIALIZED (
        SELECT relation, node, split_part(node, '.', -1) AS name,
               row_number() OVER (PARTITION BY relation, attrelid ORDER BY attnum) AS position
        FROM (SELECT oid, relname FROM pg_class WHERE oid = ANY (routine.named)
              UNION SELECT tgrelid, unnest(ARRAY['new', 'old', tgoldtable, tgnewtable]) FROM pg_trigger
                    WHERE tgrelid = ANY (routine.run_for) AND tgfoid = routine.objid) AS named (attrelid, relname)
        JOIN pg_attribute USING (attrelid),
        split_part(snowflake_id.as_word(relname), '.', -1) AS relation, snowflake_id.column_node(attrelid, attname) AS node
        WHERE attrelid = ANY (routine.named || routine.run_for) AND attnum > 0 AND NOT attisdropped
    ), mention AS MATERIALIZED (
        SELECT *, place = 2 AND following IN ('', '%', ':=', '=', 'default') AS is_row_type
        FROM word JOIN statement USING (number), split_part(word, '.', -1) AS relation WHERE relation IN (SELECT relation FROM col)
    ), scope (number, qualifier, relation) AS MATERIALIZED (
        -- The table of an INSERT is not among those that its values come from.
        SELECT number, unnest(ARRAY[nullif(following, ''), CASE WHEN previous IN ('into', 'update') THEN '#written' END,
                   CASE WHEN previous <> 'into' OR statement ~ ' (returning|conflict|merge) ' THEN '' END]), relation
        FROM mention WHERE previous IN ('from', 'join', 'using', 'into', 'update', ',')
        UNION
        SELECT number, qualifier, relation FROM statement, (
            SELECT relation, relation FROM col UNION SELECT previous, relation FROM mention WHERE is_row_type
        ) AS everywhere (qualifier, relation)
    ), dynamic AS MATERIALIZED (
        SELECT *, number IN (SELECT number FROM scope WHERE qualifier = '#written') AS is_known
        FROM statement WHERE statement ~ ' execute '
    ), spelled_out AS (
        -- A star, or a row variable that is filled, becomes its columns if their order is certain.
        SELECT number, place, string_agg(qualifier || '.' || name, ' , ' ORDER BY position) AS columns
        FROM (SELECT DISTINCT number, place, qualifier, name, position
              FROM (SELECT *, coalesce(substring(word FROM '([^.]+)\.\*$'), word) AS qualifier FROM word) AS whole_row
              JOIN statement USING (number) JOIN scope USING (number, qualifier) JOIN col USING (relation)
              WHERE CASE WHEN word LIKE '%.*' THEN previous IN ('select', 'distinct', 'returning', 'into', ',', '(') AND following !~ '^[<>=!]'
                         WHEN word IN (SELECT previous FROM mention WHERE is_row_type) THEN previous IN ('into', 'for')
                             OR statement ~ (' ' || word || '( \S+){0,3} (:?=|default) (row )?\( (?!select )') END) AS listed
        GROUP BY number, place HAVING count(*) = max(position)
    ), flow AS MATERIALIZED (
        SELECT DISTINCT number, flow.*
        FROM (SELECT number, ' ' || string_agg(coalesce(columns, word), ' ' ORDER BY place) AS whole
              FROM word LEFT JOIN spelled_out USING (number, place) GROUP BY number) AS statements,
             snowflake_id.statement_flows(whole, results, bits) AS flow
    ), used AS MATERIALIZED (
        SELECT number, word, name, qualifier, CASE
            WHEN word ~ '^(@|\$\w+$)|[)]$' THEN 'itself'
            WHEN qualifier IN ('#variable', snowflake_id.as_word(split_part(routine.full_name, '.', -1))) THEN 'variable'
            WHEN qualifier = '#as' THEN 'alias'
            WHEN qualifier = '' THEN CASE WHEN word ^@ '#' THEN 'part' ELSE 'unqualified' END
            WHEN (number, qualifier) IN (SELECT number, qualifier FROM scope) THEN NULL
            -- The columns of a table that the body creates count as variables.
            WHEN qualifier = '#written' THEN 'variable' ELSE 'field' END AS kind
        FROM (SELECT number, source FROM flow UNION SELECT number, target FROM flow) AS ends (number, word),
             split_part(word, '.', -1) AS name, split_part(word, '.', -2) AS qualifier
        WHERE word ~ '^([@#$.].|[a-z_])' AND word <> '#narrow' AND NOT snowflake_id.is_keyword(word)
    ), in_scope AS MATERIALIZED (
        SELECT number, word, node, qualifier <> '' OR count(*) OVER (PARTITION BY number, word) = 1
        FROM used JOIN scope USING (number, qualifier) JOIN col USING (relation) WHERE used.name IN (col.name, '*')
    ), meaning (number, word, node, may_be_target) AS MATERIALIZED (
        TABLE in_scope
        UNION
        SELECT number, word, node, false FROM used, col WHERE kind = 'field' AND used.name IN (col.name, '*')
        UNION
        SELECT number, word, node, true FROM used JOIN col ON word = format('#row.%s(%s)', relation, position)
        UNION
        SELECT number, word, unnest(CASE kind
            WHEN 'itself' THEN ARRAY[word] WHEN 'part' THEN ARRAY[number || word] WHEN 'field' THEN ARRAY['.' || name]
            WHEN 'alias' THEN ARRAY[number || word, number || '#as.*', '.' || name, '.*'] ELSE ARRAY[name] END),
               (number, word) NOT IN (SELECT number, word FROM in_scope)
        FROM used WHERE kind IS NOT NULL
        UNION
        -- A field that is neither a column nor an alias may be any part of its record.
        SELECT number, word, unnest(ARRAY[number || '#rows', CASE WHEN kind = 'unqualified' THEN number || '#as.' || name
            WHEN name NOT IN (SELECT name FROM col UNION SELECT word FROM word WHERE previous = 'as') THEN qualifier END]), false
        FROM used WHERE kind IN ('unqualified', 'field')
    )
    SELECT origin.node, goal.node, action
    FROM flow JOIN meaning AS origin ON (origin.number, origin.word) = (flow.number, source)
    LEFT JOIN meaning AS goal ON (goal.number, goal.word, goal.may_be_target) = (flow.number, target, true)
    WHERE goal.node IS NOT NULL OR target IS NULL AND action IS NOT NULL
    UNION ALL
    -- A statement that only runs a variable is covered by the one that has put a known table's name there.
    SELECT number || '#any', NULL, 'may store a key in a table whose name it computes'
    FROM dynamic
    WHERE NOT is_known AND (statement ~ ' (insert|update|merge) '
                            OR statement !~ ' (select|delete|notify) ' AND NOT EXISTS (SELECT FROM dynamic WHERE is_known))
$$;

-- From adopt/plan/trees.sql.
-- Reads where values go in a view, rule, policy or other expression, from its tree in the catalogs.
-- A value goes on to the node above it, unless that is known to give something small.

-- The nodes of a stored tree, each with its parent's field that it is in, and its own fields as text.
--
-- The queries are those that enclose it, from the innermost out.
CREATE OR REPLACE FUNCTION snowflake_id.tree_nodes(tree pg_node_tree)
RETURNS TABLE (id integer, parent integer, field text, kind text, fields text, queries integer[])
LANGUAGE plpgsql IMMUTABLE STRICT
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
DECLARE
    piece text[];
    texts text[] := '{}';
    open_nodes integer[] := '{}';
BEGIN
    queries := '{}';
    FOR piece IN SELECT regexp_matches(tree::text, '([{}])((?:[^{}\\]|\\.)*)', 'g') LOOP
        IF piece[1] = '{' THEN
            texts := texts || piece[2];
            open_nodes := cardinality(texts) || open_nodes;
            queries := CASE WHEN piece[2] ^@ 'QUERY ' THEN open_nodes[1] || queries ELSE queries END;
        ELSE
            id := open_nodes[1];
            parent := open_nodes[2];
            open_nodes := open_nodes[2:];
            queries := array_remove(queries, id);
            field := split_part(split_part(texts[parent], ':', -1), ' ', 1);
            kind := split_part(texts[id], ' ', 1);
            fields := texts[id];
            RETURN NEXT;
            CONTINUE WHEN parent IS NULL;
            texts[parent] := texts[parent] || piece[2];
        END IF;
    END LOOP;
END
$$;

-- The value of one of a node's fields, or null.
CREATE OR REPLACE FUNCTION snowflake_id.node_field(fields text, name text)
RETURNS text LANGUAGE sql IMMUTABLE
RETURN nullif(split_part(split_part(fields, ' :' || name || ' ', 2), ' ', 1), '');

-- The bytes in which a constant is stored. Those of a string start with four for its length.
CREATE OR REPLACE FUNCTION snowflake_id.constant_bytes(fields text)
RETURNS TABLE (hex text, place bigint) LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    SELECT lpad(to_hex(byte::integer & 255), 2, '0'), place
    FROM string_to_table(substring(fields FROM '[[] (.*) []]'), ' ') WITH ORDINALITY AS bytes (byte, place);
END;

-- The size of an integer constant, or a string's number of places for digits.
--
-- Of the two orders that an integer's bytes may be in, the right one gives less.
CREATE OR REPLACE FUNCTION snowflake_id.constant_size(fields text)
RETURNS numeric LANGUAGE sql IMMUTABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE
        WHEN snowflake_id.node_field(fields, 'consttype')::oid = 'text'::regtype
            THEN count(*) FILTER (WHERE place > 4 AND hex IN ('30', '39'))
        WHEN snowflake_id.node_field(fields, 'consttype')::oid = ANY ('{int2, int4, int8}'::regtype[])
            THEN least(abs(('x' || string_agg(hex, '' ORDER BY place DESC))::bit(64)::bigint::numeric),
                       abs(('x' || string_agg(hex, '' ORDER BY place))::bit(64)::bigint::numeric)) END
    FROM snowflake_id.constant_bytes(fields)
$$;

-- The flows in a stored tree on some relation. A view's query or a column's default gives the results.
CREATE OR REPLACE FUNCTION snowflake_id.tree_flows(tree pg_node_tree, relation oid, results text[], bits integer)
RETURNS SETOF snowflake_id.flow LANGUAGE plpgsql STABLE STRICT ROWS 100
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
BEGIN RETURN QUERY
    WITH node AS MATERIALIZED (
        SELECT *, '#' || id AS word, row_number() OVER (PARTITION BY parent, field ORDER BY id) AS place,
               substring(fields FROM ' :[a-z]*resulttype ([0-9]+)')::regtype AS type,
               coalesce((SELECT proname FROM pg_proc WHERE oid = substring(fields FROM ' :(?:funcid|aggfnoid|winfnoid) ([0-9]+)')::oid),
                        (SELECT oprname FROM pg_operator WHERE oid = snowflake_id.node_field(fields, 'opno')::oid AND kind <> 'NULLIFEXPR'))::text AS callee,
               kind ~ 'COERCE|RELABEL' OR fields ~ ' :funcformat [12] '
                   OR snowflake_id.node_field(fields, 'funcid')::oid IN (SELECT castfunc FROM pg_cast) AS is_cast
        FROM snowflake_id.tree_nodes(tree)
    ), call AS MATERIALIZED (
        SELECT parent AS id, count(*) AS arity,
               array_agg(CASE kind WHEN 'CONST' THEN snowflake_id.constant_size(fields) END ORDER BY id) AS constants
        FROM node WHERE field IN ('arg', 'args') GROUP BY parent
    ), above AS MATERIALIZED (
        SELECT *, CASE WHEN is_cast AND fields !~ 'format 2 ' AND (type <> 'float8'::regtype OR field = 'expr') THEN
                       snowflake_id.base_type(type) = ANY ('{int2[], int4[]}'::regtype[])
                       OR snowflake_id.exact_bits(snowflake_id.base_type(type), coalesce(constants[2]::integer, -1)) < bits
                  END AS narrows,
               CASE WHEN is_cast THEN true
                    WHEN kind = 'SUBLINK' THEN fields ~ ' :subLinkType [456] '
                    WHEN kind = 'TARGETENTRY' THEN fields ~ ' :resjunk false'
                    WHEN kind ~ 'BOOL|NULLTEST|ARRAYOP|COMPARE' OR type = 'bool'::regtype THEN false
                    ELSE snowflake_id.passes_value_on(callee) IS NOT FALSE END AS passes_on
        FROM node LEFT JOIN call USING (id) WHERE id IN (SELECT parent FROM node)
    ), step AS MATERIALIZED (
        SELECT node.word AS below, node.field AS in_field, node.place AS position, node.fields AS own_fields, above.*
        FROM node JOIN above ON above.id = node.parent
        WHERE CASE above.kind WHEN 'QUERY' THEN node.field IN ('targetList', 'returningList')
                              WHEN 'CASEEXPR' THEN node.field <> 'arg' ELSE true END
    ), entry AS MATERIALIZED (
        -- The entries of range tables. A function that returns a table's rows stands for that table.
        SELECT id, parent, place, snowflake_id.node_field(fields, 'rtekind') AS entry_kind,
               snowflake_id.node_field(fields, 'ctename') AS cte,
               CASE WHEN fields ~ ' :rtekind 0 ' THEN snowflake_id.node_field(fields, 'relid')::oid
                    WHEN fields ~ ' :rtekind 3 ' THEN (
                        SELECT max(nullif(typrelid, 0)) FROM node AS called JOIN pg_type ON oid = type
                        WHERE called.parent IN (SELECT id FROM node AS listed WHERE listed.parent = node.id)) END AS tbl
        FROM node WHERE field = 'rtable'
    ), output (entry_id, number, word) AS MATERIALIZED (
        SELECT coalesce(entry.id, step.parent), position, below
        FROM step
        LEFT JOIN node AS definition ON (definition.id, definition.kind) = (step.parent, 'COMMONTABLEEXPR')
        LEFT JOIN entry ON cte = snowflake_id.node_field(definition.fields, 'ctename')
        WHERE step.kind = 'QUERY'
        UNION ALL
        SELECT parent, place, word FROM node WHERE field IN ('joinaliasvars', 'groupexprs')
    ), var AS MATERIALIZED (
        -- A column of a UNION comes from each of its halves. Outside any query, it is the relation's.
        SELECT word, snowflake_id.node_field(fields, 'varattno')::integer AS number, entry.id AS entry_id, entry_kind,
               CASE WHEN entry.id IS NULL THEN relation ELSE tbl END AS tbl
        FROM node
        LEFT JOIN entry ON entry.parent = queries[snowflake_id.node_field(fields, 'varlevelsup')::integer + 1]
            AND (entry.place = snowflake_id.node_field(fields, 'varno')::integer
                 OR entry.parent IN (SELECT parent FROM node WHERE field = 'setOperations'))
        WHERE kind = 'VAR'
    ), same (source, target) AS (
        -- These have the same value at both ends.
        SELECT below, word FROM step
        WHERE passes_on AND narrows IS NOT TRUE AND (is_cast OR kind ~ 'TARGETENTRY|SUBLINK|COALESCE|NULLIF|ARRAYEXPR')
           OR kind = 'QUERY' AND parent IN (SELECT id FROM node WHERE fields ~ ' :subLinkType [246] ')
        UNION ALL
        SELECT snowflake_id.column_node(tbl, attname), word
        FROM var JOIN pg_attribute ON (attrelid, attnum) = (tbl, number)
        UNION ALL
        SELECT below, results[position] FROM step WHERE (id, kind) = (1, 'QUERY') AND position <= cardinality(results)
        UNION ALL
        SELECT word, callee || '()' FROM node WHERE kind = 'FUNCEXPR' AND snowflake_id.node_field(fields, 'funcid')::oid >= 16384
        UNION ALL
        -- So have the two sides of a comparison, of which IN has one in its subquery.
        SELECT below, word || '=' FROM step WHERE callee IN ('=', '<>', '<', '>', '<=', '>=')
        UNION ALL
        SELECT query.word, test.word || '=' FROM node AS test JOIN node AS query USING (parent)
        WHERE (test.field, query.field) = ('testexpr', 'subselect')
    )
    SELECT source, target, 'uses it for a key' FROM same
    UNION ALL SELECT target, source, 'uses it for a key' FROM same
    UNION ALL SELECT below, word, NULL FROM step WHERE passes_on
    UNION ALL SELECT output.word, var.word, NULL FROM var JOIN output USING (entry_id) WHERE var.number IN (0, output.number)
    UNION ALL SELECT '#' || entry_id, word, NULL FROM var WHERE entry_kind IN ('3', '4', '5') AND tbl IS NULL
    UNION ALL SELECT snowflake_id.column_node(tbl, attname), word, NULL
              FROM var JOIN pg_attribute ON attrelid = tbl WHERE number = 0
    UNION ALL SELECT query.word, part.word, NULL FROM node AS query, node AS part
              WHERE query.fields ~ ' :subLinkType 5 ' AND part.fields ~ '^PARAM :paramkind 3 '
    UNION ALL SELECT below, format('%s(%s)', callee, coalesce(snowflake_id.as_word(snowflake_id.node_field(own_fields, 'name')), position || '/' || arity)), NULL
              FROM step WHERE kind = 'FUNCEXPR' AND snowflake_id.node_field(fields, 'funcid')::oid >= 16384
    UNION ALL SELECT unnest(ARRAY[word, results[1]]), unnest(ARRAY[results[1], word]), NULL
              FROM node WHERE id = 1 AND kind <> 'QUERY' AND cardinality(results) > 0
    UNION ALL
    -- What a rule stores.
    SELECT node.word, snowflake_id.column_node(tbl, attname), NULL
    FROM node
    JOIN node AS query ON query.id = node.queries[1]
    JOIN entry ON (entry.parent, entry.place) = (query.id, snowflake_id.node_field(query.fields, 'resultRelation')::integer)
    JOIN pg_attribute ON (attrelid, attnum) = (tbl, snowflake_id.node_field(node.fields, 'resno')::smallint)
    WHERE node.field IN ('targetList', 'onConflictSet')
    -- A row's values go to the attributes of its type, and a JSON field's value to the operator that reads it.
    UNION ALL SELECT below, snowflake_id.column_node(attrelid, attname), NULL
              FROM step JOIN pg_type ON oid = snowflake_id.node_field(fields, 'row_typeid')::oid
              JOIN pg_attribute ON (attrelid, attnum) = (typrelid, position)
    UNION ALL SELECT '@field.' || encode(decode(string_agg(hex, '' ORDER BY byte.place), 'hex'), 'escape'), word, NULL
              FROM step, snowflake_id.constant_bytes(own_fields) AS byte
              WHERE callee IN ('->', '->>') AND own_fields ~ '^CONST :consttype 25 ' AND byte.place > 4 GROUP BY word
    UNION ALL SELECT below, NULL, 'casts a key to a type that is too narrow for it' FROM step WHERE narrows
    UNION ALL SELECT word, NULL, 'casts a value to integer where it stands for a key' FROM above WHERE narrows
    UNION ALL SELECT below, NULL, harm FROM step, snowflake_id.harm_of_call(callee, constants::text[], bits) AS harm
              WHERE harm IS NOT NULL AND type <> 'numeric'::regtype;
END
$$;

-- From adopt/plan/names.sql.
-- What seems to hold a key although no foreign key says so, and is too narrow for the new IDs.

DROP TYPE IF EXISTS snowflake_id.doubt CASCADE;
-- The name is what the patterns are matched against. A doubt without a remedy is one that also_widen ends.
CREATE TYPE snowflake_id.doubt AS (full_name text, cause text, remedy text);
COMMENT ON TYPE snowflake_id.doubt IS 'what stops an adoption until it is changed, or keep_narrow matches it';

-- A name such as lastUserId in the form last_user_id. So are id_user, fk_user, user_fk and user_id_2.
CREATE OR REPLACE FUNCTION snowflake_id.name_words(identifier text)
RETURNS text LANGUAGE sql IMMUTABLE STRICT
RETURN regexp_replace(regexp_replace(regexp_replace(regexp_replace(
    lower(regexp_replace(identifier COLLATE "C", '([a-z0-9])([A-Z])', E'\\1_\\2', 'g')),
    '^(?:id|fk)_(.+?)(?:_id)?$', E'\\1_id'), '(_id)?_(fk|pk|ref|key)$', '_id'),
    'id_?[0-9]+$', 'id'), '[_ ]+', '_', 'g');

-- A name's last words, run together: lastUserId gives id, userid and lastuserid.
CREATE OR REPLACE FUNCTION snowflake_id.name_endings(identifier text)
RETURNS TABLE (ending text, is_whole boolean) LANGUAGE sql IMMUTABLE STRICT ROWS 3
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT array_to_string(words[first:], ''), first = 1
    FROM string_to_array(snowflake_id.name_words(identifier), '_') AS words, generate_subscripts(words, 1) AS first
$$;

-- How the name of something that holds a table's key would end, and how strong a sign that is.
--
-- The key is null for a table that has an integer key which the adoption leaves alone.
CREATE OR REPLACE FUNCTION snowflake_id.names_for_keys(plan snowflake_id.adoption)
RETURNS TABLE (ending text, key text, schema_name name, strength integer) LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH holder AS MATERIALIZED (
        SELECT tbl, num, coalesce(key, 'a key') AS key, replace(snowflake_id.name_words(col), '_', '') AS own_name
        FROM unnest(plan.columns) WHERE NOT inherited
    ), keyed AS MATERIALIZED (
        SELECT * FROM (
            SELECT tbl::oid, num FROM unnest(plan.keys)
            UNION
            SELECT attrelid, attnum FROM pg_index JOIN pg_attribute ON (attrelid, attnum) = (indrelid, indkey[0])
            WHERE indnkeyatts = 1 AND (indisprimary OR indisunique AND attname = 'id') AND attinhcount = 0
              AND attrelid >= 16384 AND atttypid IN (SELECT snowflake_id.narrow_types() UNION SELECT 'int8')
        ) AS keys (tbl, num) JOIN snowflake_id.user_tables() USING (tbl) LEFT JOIN holder USING (tbl, num)
    )
    -- The table shop_categories gives categoryid, shopcategoryid, categoryids and so on.
    SELECT stem || suffix, key, schema_name, 2 + is_whole::integer
    FROM keyed, snowflake_id.name_endings(table_name) AS endings (noun, is_whole),
         unnest(ARRAY[noun, regexp_replace(noun, 's$', ''), regexp_replace(noun, 'es$', ''),
                      regexp_replace(noun, 'ies$', 'y'), regexp_replace(noun, 'people$', 'person')]) AS stem,
         unnest(ARRAY['id', 'ids', own_name]) AS suffix
    WHERE stem <> '' AND suffix IS NOT NULL
    UNION
    -- It is also shortened, as in cust_id.
    SELECT left(lower(table_name::text), letters) || 'id', key, schema_name, 1
    FROM keyed, generate_series(3, 5) AS letters WHERE key IS NOT NULL AND letters < length(table_name)
    UNION
    -- A name that holds the key in one table is likely to in another.
    SELECT own_name, key, schema_name, CASE WHEN (tbl, num) IN (SELECT tbl, num FROM keyed) THEN 3 ELSE 1 END
    FROM holder JOIN snowflake_id.user_tables() USING (tbl)
    WHERE own_name NOT IN ('id', 'ids', 'pk', 'key', 'no', 'num', 'number')
      AND ((tbl, num) IN (SELECT tbl, num FROM keyed) OR own_name ~ '(ids?|by)$'
           AND (tbl, num) IN (SELECT conrelid, unnest(conkey) FROM pg_constraint WHERE contype = 'f'))
$$;

-- Which of an adoption's keys some things seem to hold, by their names and the schemas that they are in.
--
-- Names such as editor_id or object_id point to no table, so their key is a guess. When every key
-- moves, each of them counts. Otherwise those count that can mean one of the keys. A name such as
-- parent_id can mean the key of its own table.
CREATE OR REPLACE FUNCTION snowflake_id.keys_by_name(plan snowflake_id.adoption, identifiers text[], schemas name[])
RETURNS TABLE (identifier text, schema name, key text, is_guess boolean, is_whole boolean,
               means_own_table boolean)
LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH ended AS MATERIALIZED (
        SELECT identifier, schema, ending COLLATE "C", is_whole, snowflake_id.name_words(identifier) COLLATE "C" AS words
        FROM (SELECT DISTINCT * FROM unnest(identifiers, schemas)) AS given (identifier, schema),
             snowflake_id.name_endings(identifier)
    ), ranked AS (
        -- The longest ending decides, so order_item_id is named after order_items and not after items.
        SELECT ended.*, key, strength, rank() OVER (
            PARTITION BY identifier, schema
            ORDER BY length(named.ending) DESC NULLS LAST, strength DESC, schema_name <> schema)
        FROM ended LEFT JOIN snowflake_id.names_for_keys(plan) AS named ON named.ending COLLATE "C" = ended.ending
    ), vague (pattern) AS (
        SELECT CASE plan.form WHEN 'database' THEN '_(ids?|by)$' ELSE concat(
            '(^|_)(object|record|row|entity|target|source|subject|resource|ref|reference|related|model'
            '|[a-z]{3,}able)_ids?$',
            '|_by(_id)?$|(^|_)(author|owner|editor|creator|updater|modifier|assignee|approver|reviewer'
            '|reporter|manager|moderator|actor|admin|sender|recipient|receiver|buyer|seller|payer|client'
            '|follower|member|user|assigned_to)_ids?$' || min('')) END
        FROM unnest(plan.keys) JOIN pg_class ON oid = tbl
        WHERE relname ~* '(user|account|person|people|member|employee|staff|customer|admin|profile)s?$'
    )
    SELECT identifier, schema,
           CASE WHEN count(DISTINCT key) = 1 THEN min(key)
                WHEN count(key) > 0 OR max(strength) IS NULL AND words ~ pattern THEN 'a key' END,
           max(strength) IS NULL, bool_or(is_whole AND key IS NOT NULL),
           coalesce(max(strength), 1) = 1
               AND words ~ '(^|_)(parent|root|ancestor|previous|prev|next|original|master|manager|to|of|by)_ids?$'
    FROM ranked, vague WHERE rank = 1 GROUP BY identifier, schema, words, pattern
$$;

-- The columns and attributes that cannot hold the new IDs, and that the adoption does not widen.
--
-- One is loose if neither a foreign key nor a sequence accounts for its values.
CREATE OR REPLACE FUNCTION snowflake_id.narrow_columns(plan snowflake_id.adoption)
RETURNS TABLE (tbl regclass, col name, num smallint, schema name, is_text boolean, is_loose boolean,
               full_name text, description text, remedy text)
LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH attribute AS (
        SELECT *, atttypid IN (SELECT snowflake_id.narrow_types()) AS is_integer,
               tbl IN (SELECT tbl FROM snowflake_id.user_tables()) AS in_table
        FROM snowflake_id.user_tables('{r, p, f, c}') JOIN pg_attribute ON attrelid = tbl
        WHERE attrelid >= 16384 AND attnum > 0 AND attinhcount = 0 AND NOT attisdropped
    )
    SELECT tbl, attname, attnum, schema_name, atttypid IN ('varchar'::regtype, 'bpchar'::regtype),
           (tbl, attnum) NOT IN (
               SELECT coalesce(pg_partition_root(conrelid), conrelid), unnest(conkey) FROM pg_constraint WHERE contype = 'f'
               UNION ALL
               -- A copy of a table may have the default of the original, and is given its values all the same.
               (SELECT * FROM snowflake_id.counted_columns()
                EXCEPT SELECT drawn.tbl, num FROM snowflake_id.default_sequences() AS drawn
                       JOIN unnest(plan.sequences) USING (sequence) WHERE owned)),
           concat_ws('.', schema_name, table_name, attname),
           format('%s.%I is %s', CASE WHEN in_table THEN tbl::text ELSE snowflake_id.described('pg_class'::regclass, tbl) END,
                  attname, format_type(atttypid, atttypmod)),
           CASE WHEN NOT (is_integer AND in_table) THEN 'Give it a type that holds the new IDs.' END
    FROM attribute
    WHERE (is_integer OR snowflake_id.exact_bits(atttypid, atttypmod) < (SELECT snowflake_id.id_bits(plan.layout)))
      AND (tbl, attnum) NOT IN (SELECT tbl, num FROM unnest(plan.columns))
$$;

-- The narrow columns whose name, or whose table's shape, says that they hold a key.
CREATE OR REPLACE FUNCTION snowflake_id.column_doubts(plan snowflake_id.adoption)
RETURNS SETOF snowflake_id.doubt LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH loose AS MATERIALIZED (
        SELECT * FROM snowflake_id.narrow_columns(plan) WHERE is_loose
    ), named AS (
        SELECT loose.*, is_guess, is_whole, coalesce(own.key, by_name.key) AS key
        FROM loose
        JOIN snowflake_id.keys_by_name(plan, ARRAY(SELECT col::text FROM loose), ARRAY(SELECT schema FROM loose))
            AS by_name ON (identifier, by_name.schema) = (col, loose.schema)
        LEFT JOIN unnest(plan.keys) AS own ON own.tbl = loose.tbl AND means_own_table
    ), shape AS MATERIALIZED (
        SELECT tbl, lower(table_name::text) AS name, count(snowflake_id.tag_in(attname)) > 0 AS has_shadows,
               array_agg(attname) FILTER (WHERE snowflake_id.tag_in(attname) IS NULL) AS columns,
               array_agg(attname) FILTER (WHERE attnotnull) AS not_null,
               table_name ~* 'hist|audit|archive|version|revision|journal|deleted|changes|(^|_)logs?$' AS keeps_history
        FROM snowflake_id.user_tables() JOIN pg_attribute ON attrelid = tbl
        WHERE attrelid >= 16384 AND attnum > 0 AND NOT attisdropped AND coalesce(pg_partition_root(tbl), tbl) = tbl
        GROUP BY tbl, table_name
    )
    SELECT full_name, format('%s and has no foreign key, but looks as if it holds %s', description, key), remedy
    FROM named
    WHERE key IS NOT NULL
      AND NOT (is_guess AND (remedy IS NOT NULL OR tbl IN (SELECT tbl FROM snowflake_id.framework_tables() WHERE is_built_in)))
      -- A text such as stripe_customer_id holds someone else's key.
      AND (is_whole OR NOT is_text)

    UNION ALL
    -- A history or archive table has every column of the original. So have a snapshot that nothing writes
    -- to, and many small tables of just an ID and a name. Therefore the shape needs a second sign.
    SELECT full_name, concat(description, ', but its table looks like a copy of ', holder.tbl, ', where it holds ' || key), remedy
    FROM loose JOIN shape AS copy USING (tbl)
    JOIN (unnest(plan.columns) JOIN shape AS original USING (tbl)) AS holder USING (col)
    WHERE NOT (is_text OR copy.has_shadows) AND holder.columns <@ copy.columns AND (
        -- LIKE copies NOT NULL, and CREATE TABLE AS does not.
        cardinality(holder.columns) > 1 AND (copy.keeps_history OR col = ANY (copy.not_null))
            AND (loose.tbl, ARRAY[loose.num]) NOT IN (SELECT conrelid, conkey FROM pg_constraint WHERE contype = 'p')
        OR strpos(copy.name, regexp_replace(holder.name, '(?<=...)(ies|es|s)$', '')) > 0 AND copy.keeps_history
        OR (copy.name = holder.name OR copy.name ^@ (holder.name || '_')) AND holder.tbl IN (
            SELECT tgrelid FROM pg_trigger JOIN pg_proc ON pg_proc.oid = tgfoid WHERE prosrc ~* 'execute'))
$$;

-- From adopt/plan/uses.sql.
-- Follows the keys along the flows in the user's code, and doubts each narrow thing that they reach.

-- A regular expression for the names of the types that are too narrow for IDs of so many bits.
CREATE OR REPLACE FUNCTION snowflake_id.narrow_type_words(bits integer)
RETURNS text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT concat('(?:[a-z0-9_]+[.])?(?:int|integer|smallint|real|float4|oid',
                  CASE WHEN bits > 53 THEN '|float8?' END,
                  (SELECT '|(?:varchar|char|numeric|decimal) [(] (?:' || string_agg(digits::text, '|') || ')(?: , [0-9]+)? [)]'
                   FROM generate_series(1, floor(bits * log(2))::integer) AS digits),
                  string_agg('|' || snowflake_id.literal_pattern(snowflake_id.as_word(typname)), ''), ')')
    FROM pg_type WHERE oid IN (SELECT snowflake_id.narrow_types())
$$;

-- The flows in the code that can meet a key, given the further functions and tables that have one.
--
-- The wide tables have a column that may be given a key, and pass it on. Each end but a column gets
-- the OID of its code in front, so that all of them make one graph.
CREATE OR REPLACE FUNCTION snowflake_id.code_flows(plan snowflake_id.adoption, code snowflake_id.code[], keyed oid[], wide oid[])
RETURNS TABLE (classid oid, objid oid, source text, target text, action text) LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE mention AS MATERIALIZED (
        SELECT objid, unnest(named || run_for) AS id FROM unnest(code)
    ), call AS MATERIALIZED (
        -- A key may go into a function that is called, or through a wide table or a view that is written to.
        SELECT objid, id FROM mention WHERE id IN (SELECT objid FROM unnest(code) UNION ALL SELECT unnest(wide))
        UNION SELECT objid, oid FROM mention JOIN pg_rewrite ON (ev_class, rulename) = (id, '_RETURN') WHERE oid >= 16384
    ), concerned (objid) AS (
        SELECT objid FROM mention WHERE id IN (SELECT snowflake_id.with_readers(ARRAY(SELECT tbl FROM unnest(plan.columns)) || keyed::regclass[], false))
        UNION SELECT unnest(keyed)
        UNION SELECT link.id FROM concerned JOIN (TABLE call UNION ALL SELECT id, objid FROM call) AS link USING (objid)
    ), result (objid, nodes) AS MATERIALIZED (
        -- The columns of a view, of a default, or of the row type that a function returns.
        SELECT objid, array_agg(snowflake_id.column_node(attrelid, attname) ORDER BY attnum)
        FROM (SELECT oid, ev_class, NULL::smallint FROM pg_rewrite WHERE rulename = '_RETURN'
              UNION ALL SELECT oid, adrelid, adnum FROM pg_attrdef
              UNION ALL SELECT pg_proc.oid, typrelid, NULL FROM pg_proc JOIN pg_type ON pg_type.oid = prorettype
             ) AS filled (objid, attrelid, only_column)
        JOIN concerned USING (objid) JOIN pg_attribute USING (attrelid)
        WHERE attnum = coalesce(only_column, attnum) AND attnum > 0 AND NOT attisdropped GROUP BY objid
    ), found (classid, objid, prefix, flow) AS MATERIALIZED (
        SELECT classid, objid, objid || ':', snowflake_id.body_flows(routine, coalesce(nodes, ARRAY(
                   SELECT '$out' || output_rank FROM snowflake_id.routine_parameters(objid) WHERE output_rank > 0)),
                   (SELECT snowflake_id.narrow_type_words(snowflake_id.id_bits(plan.layout))), snowflake_id.id_bits(plan.layout))
        FROM (SELECT *, routine FROM unnest(code) AS routine) AS whole JOIN concerned USING (objid) LEFT JOIN result USING (objid)
        WHERE classid = 'pg_proc'::regclass
        UNION ALL
        SELECT classid, objid, concat(objid, '/', row_number() OVER (), ':'),
               snowflake_id.tree_flows(tree, relation, coalesce(nodes, '{}'), snowflake_id.id_bits(plan.layout))
        FROM snowflake_id.stored_trees() JOIN concerned USING (objid) LEFT JOIN result USING (objid)
        UNION ALL
        SELECT NULL, objid, objid || ':', (unnest(nodes), '$out1', NULL)::snowflake_id.flow FROM result
    )
    SELECT DISTINCT classid, objid, CASE WHEN source ^@ '@' THEN source ELSE prefix || source END,
           CASE WHEN target ^@ '@' THEN target ELSE prefix || target END, action
    FROM (SELECT classid, objid, prefix, (flow).* FROM found) AS flows
$$;

-- The arguments, results and variables of the user's functions that stay narrow.
--
-- A variable can't be widened from outside, so it has a remedy.
CREATE OR REPLACE FUNCTION snowflake_id.narrow_variables(plan snowflake_id.adoption, code snowflake_id.code[])
RETURNS TABLE (routine oid, identifier text, words text[], full_name text, description text, remedy text)
LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    SELECT routine, CASE place WHEN 0 THEN proname::text ELSE name END,
           ARRAY[snowflake_id.as_word(name), '$' || input_rank, '$out' || output_rank], full_name,
           format('function %s %s', routine::regprocedure, CASE place WHEN 0 THEN format('returns %s', type)
               ELSE format('has the %s %s %s', type, CASE WHEN input_rank IS NULL THEN 'result' ELSE 'argument' END,
                           coalesce(quote_ident(name), '$' || place)) END),
           CASE WHEN type <> ALL ('{int2,int4,int2[],int4[]}'::regtype[]) THEN 'Change it to bigint.' END
    FROM snowflake_id.narrow_parameters(plan) JOIN pg_proc ON oid = routine WHERE NOT is_widened
    UNION ALL
    SELECT objid, variable, ARRAY[snowflake_id.as_word(variable), CASE WHEN declared[1] IN ('(', ',') THEN '*' END],
           concat(full_name, '.', variable),
           format('%s has the %s variable %s', object, lower(declared[3]), declared[2]), 'Declare it as bigint.'
    FROM unnest(code),
         regexp_matches(body, format(
             '(^|declare|[;(,]) ("[^"]+"|\S+) (?:constant )?(%s)(?: \[ \])?(?= (?:[;,)]|:=|=|default|not|primary) )',
             (SELECT snowflake_id.narrow_type_words(snowflake_id.id_bits(plan.layout)))), 'gi') AS declared,
         btrim(declared[2], '"') AS variable
    WHERE classid = 'pg_proc'::regclass AND lower(variable) NOT IN ('return', '::')
$$;

-- The code that would spoil a key, and the narrow columns, arguments and variables that would get one.
CREATE OR REPLACE FUNCTION snowflake_id.code_doubts(plan snowflake_id.adoption, code snowflake_id.code[])
RETURNS SETOF snowflake_id.doubt LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    WITH RECURSIVE part AS MATERIALIZED (
        SELECT routine, name, type, schema, input_rank,
               routine || coalesce(':$' || input_rank, ':$out' || output_rank) AS node,
               ARRAY[routine || ':' || snowflake_id.as_word(name), routine || ':$out' || output_rank] AS other_nodes,
               (routine, place) IN (SELECT routine, unnest(places) FROM snowflake_id.widened_routines(plan)) AS is_widened
        FROM snowflake_id.user_routines(), snowflake_id.routine_parameters(routine)
    ), variable AS MATERIALIZED (
        SELECT declared.*, schema
        FROM snowflake_id.narrow_variables(plan, code) AS declared JOIN snowflake_id.user_routines() USING (routine)
    ), narrow AS MATERIALIZED (
        SELECT * FROM snowflake_id.narrow_columns(plan)
    ), carrier AS MATERIALIZED (
        -- The columns that pass on a key which they are given: those of views, and any number, string,
        -- array or composite that has room for it. JSON holds many things, so it is followed by field.
        SELECT tbl, attnum, attname::text AS identifier, schema_name AS schema, atttypid AS type,
               snowflake_id.column_node(tbl, attname) AS node,
               atttypid = 'int8'::regtype AND (tbl, attnum) NOT IN (
                   SELECT conrelid, unnest(conkey) FROM pg_constraint WHERE contype IN ('f', 'p')) AS is_loose
        FROM snowflake_id.user_tables('{r, p, v, m, c}') JOIN pg_attribute ON attrelid = tbl JOIN pg_type ON oid = atttypid
        WHERE attnum > 0 AND attinhcount = 0 AND (
            typcategory IN ('N', 'S', 'A', 'C') AND atttypid NOT IN (SELECT snowflake_id.narrow_types())
                AND (tbl, attnum) NOT IN (SELECT tbl, num FROM narrow)
            OR tbl IN (SELECT ev_class FROM pg_rewrite WHERE rulename = '_RETURN'))
    ), document AS MATERIALIZED (
        SELECT tbl, snowflake_id.column_node(tbl, attname) AS node
        FROM snowflake_id.user_tables() JOIN pg_attribute ON attrelid = tbl
        WHERE atttypid IN ('json'::regtype, 'jsonb'::regtype) AND attinhcount = 0
    ), implied (given, node, action) AS MATERIALIZED (
        -- Where else a value goes, with no code that says so. A composite may put it into any attribute.
        SELECT node, snowflake_id.column_node(attrelid, attname), 'may store a key in it'
        FROM (SELECT node, type FROM carrier UNION ALL SELECT node, type FROM part WHERE input_rank > 0) AS holder
        JOIN pg_type ON type IN (oid, typarray) JOIN pg_attribute ON attrelid = typrelid
        WHERE attrelid IN (SELECT tbl FROM snowflake_id.user_tables('{c}'))
        UNION ALL
        -- A foreign key repeats it.
        SELECT node, snowflake_id.column_node(narrow.tbl, col), 'stores a key in the column that it references'
        FROM pg_constraint CROSS JOIN unnest(conkey, confkey) AS pair (num, referenced)
        JOIN narrow ON (narrow.tbl, narrow.num) = (conrelid, pair.num)
        JOIN carrier ON (carrier.tbl, attnum) = (confrelid, referenced)
        UNION ALL
        -- A row that is stored as JSON has a field with the name of its key.
        SELECT node, '@field.' || col, NULL FROM document, (SELECT DISTINCT col FROM unnest(plan.keys)) AS keys
    ), identifier AS MATERIALIZED (
        SELECT identifier, schema FROM variable UNION SELECT name, schema FROM part UNION SELECT identifier, schema FROM carrier WHERE is_loose
    ), named AS MATERIALIZED (
        SELECT * FROM snowflake_id.keys_by_name(
            plan, ARRAY(SELECT identifier FROM identifier), ARRAY(SELECT schema FROM identifier))
        WHERE key IS NOT NULL
    ), keyed AS MATERIALIZED (
        SELECT routine, node, key FROM part LEFT JOIN named ON (identifier, named.schema, is_guess) = (name, part.schema, false)
        WHERE is_widened OR key IS NOT NULL AND type IN ('int8'::regtype, 'int8[]'::regtype)
        UNION ALL
        SELECT tbl::oid, node, key FROM carrier JOIN named USING (identifier, schema) WHERE is_loose AND NOT is_guess
    ), flow AS MATERIALIZED (
        SELECT *, substring(target FROM ':(.*[)])$') AS call
        FROM snowflake_id.code_flows(plan, code, ARRAY(SELECT routine FROM keyed),
                                     ARRAY(SELECT tbl::oid FROM carrier UNION SELECT tbl FROM document))
    ), field AS MATERIALIZED (
        SELECT DISTINCT split_part(source, '.', 2) AS name, name '' AS schema FROM flow WHERE source ^@ '@field.'
    ), callee AS MATERIALIZED (
        -- What a call can mean. It goes to a function that takes a bigint, if there is one.
        SELECT call, oid AS routine, parts[2] = '' AS is_result,
               oid || CASE parts[2] WHEN '' THEN ':$out' || output_rank ELSE ':$' || input_rank END AS node,
               type IN (SELECT snowflake_id.narrow_types()) AS is_narrow,
               bool_or(type = ANY ('{int8, int8[], numeric, float8, anyelement, anycompatible}'::regtype[]))
                   OVER (PARTITION BY call) AS takes_bigint
        FROM (SELECT call FROM flow UNION SELECT substring(source FROM ':(.*[)])$') FROM flow) AS calls
        CROSS JOIN regexp_match(call, '^(.*)[(](\w*)/?(\d*)[)]$') AS parts
        JOIN pg_proc ON CASE WHEN oid < 16384 THEN proname::text ELSE snowflake_id.as_word(proname) END = parts[1],
        snowflake_id.routine_parameters(oid)
        WHERE CASE WHEN parts[2] = '' THEN output_rank > 0 AND oid >= 16384
                   WHEN parts[3] = '' THEN snowflake_id.as_word(name) = parts[2]
                   WHEN mode = 'v' THEN input_rank <= parts[2]::integer
                   ELSE input_rank::text = parts[2] AND parts[3]::integer >= pronargs - pronargdefaults
                        AND (parts[3]::integer <= pronargs OR provariadic <> 0) END
    ), direct (classid, objid, source, target, action) AS MATERIALIZED (
        SELECT classid, objid, coalesce(result.node, source), target, action
        FROM flow LEFT JOIN callee AS result ON is_result AND result.call = substring(source FROM ':(.*[)])$')
        WHERE is_result OR source NOT LIKE '%()'
        UNION ALL
        -- A stored call that takes no bigint fails when its object is made again.
        SELECT classid, objid, source, CASE WHEN routine >= 16384 THEN node END,
               CASE WHEN is_result THEN 'compares with a key' ELSE format('passes a key to %s', routine::regprocedure) END
        FROM flow JOIN callee USING (call)
        WHERE CASE WHEN is_result OR node IN (SELECT node FROM keyed) THEN true
                   WHEN is_narrow THEN NOT takes_bigint AND classid = 'pg_proc'::regclass
                   ELSE routine >= 16384 END
        UNION ALL
        -- What is passed for a key stands for one.
        SELECT classid, objid, node, source, 'uses it for a key'
        FROM flow JOIN callee USING (call) WHERE NOT is_result AND node IN (SELECT node FROM keyed)
        UNION ALL
        SELECT NULL, NULL, unnest(ARRAY[node, other]), unnest(ARRAY[other, node]), NULL
        FROM part, unnest(other_nodes) AS other WHERE other <> node
    ), step AS MATERIALIZED (
        TABLE direct
        UNION ALL
        SELECT classid, objid, source, node, implied.action FROM direct JOIN implied ON given = target
    ), onward AS MATERIALIZED (
        -- The array hides a wild estimate of the rows, for which PostgreSQL 19 would set gigabytes aside.
        SELECT source, target FROM unnest(ARRAY(
            SELECT (source, target, action)::snowflake_id.flow FROM step
            WHERE NOT target ^@ '@' OR target ^@ '@field.' OR target IN (SELECT node FROM carrier)))
    ), reached (source, key) AS (
        SELECT snowflake_id.column_node(tbl, col) COLLATE "C", key COLLATE "C" FROM unnest(plan.columns)
        UNION SELECT node, key FROM keyed
        UNION SELECT '@field.' || identifier, key
              FROM snowflake_id.keys_by_name(plan, ARRAY(SELECT name FROM field), ARRAY(SELECT schema FROM field))
              WHERE key IS NOT NULL AND NOT is_guess
        UNION SELECT target, key FROM reached JOIN onward USING (source)
    ), taken AS MATERIALIZED (
        SELECT objid, object, full_name AS code_name, target, action,
               ', from ' || string_agg(DISTINCT nullif(key, 'a key'), ' or ') AS origin,
               bool_or(body ~* '[|][|]|concat|format') AS joins_texts
        FROM reached JOIN step USING (source) JOIN unnest(code) USING (classid, objid) GROUP BY 1, 2, 3, 4, 5
    ), length (digits) AS (
        SELECT ceil(snowflake_id.id_bits(plan.layout) * log(2))
    )
    SELECT code_name, concat(object, ' ', action), format('Change the code to allow for bigint, and for %s digits.', digits)
    FROM taken, length WHERE target IS NULL

    UNION ALL
    -- A text that a key just fits has no room for a prefix, or for a second key.
    SELECT snowflake_id.dotted_name(attrelid, attname),
           format('%s.%I is %s, but %s may store a key and more text in it%s',
                  attrelid::regclass, attname, format_type(atttypid, atttypmod), object, origin),
           'Give it a type that holds the new IDs.'
    FROM length, taken JOIN pg_attribute ON target = snowflake_id.column_node(attrelid, attname)
    WHERE joins_texts AND atttypid IN ('varchar'::regtype, 'bpchar'::regtype) AND atttypmod - 4 BETWEEN digits AND 2 * digits

    UNION ALL
    SELECT full_name, concat(description, ', but ', object, ' ', coalesce(action, 'stores a key in it'), origin), remedy
    FROM taken JOIN narrow ON target = snowflake_id.column_node(tbl, col)

    UNION ALL
    SELECT full_name, description || CASE WHEN action ^@ 'passes' THEN format(', to which %s passes a key', object)
                                          WHEN action ^@ 'compares' THEN format(', which %s compares with a key', object)
                                          ELSE ', which its body uses for a key' END, remedy
    FROM (SELECT *, routine || ':' || unnest(words) AS target FROM variable) AS variable JOIN taken USING (target)

    UNION ALL
    SELECT full_name, format('%s, but looks as if it holds %s', description, key), remedy
    FROM variable JOIN named USING (identifier, schema) WHERE NOT is_guess OR remedy IS NULL
$$;

-- The triggers that give a key its value whatever its default drew.
CREATE OR REPLACE FUNCTION snowflake_id.trigger_doubts(plan snowflake_id.adoption, code snowflake_id.code[])
RETURNS SETOF snowflake_id.doubt LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    SELECT snowflake_id.dotted_name(tbl, tgname),
           format('trigger %I on %s sets %I, and so would replace the new IDs', tgname, tbl, col),
           'Drop the trigger, or have it set the key only when that is null.'
    FROM snowflake_id.key_members(plan.moving)
    -- The bits of FOR EACH ROW, BEFORE and INSERT.
    JOIN pg_trigger ON tgrelid = tbl AND tgtype & 7 = 7 AND tgparentid = 0 AND tgenabled <> 'D'
    JOIN unnest(code) ON (classid, objid) = ('pg_proc'::regclass, tgfoid),
    snowflake_id.body_words(concat(body, ' ; ', pg_get_triggerdef(pg_trigger.oid))) AS words,
    snowflake_id.literal_pattern('new.' || snowflake_id.as_word(col)) AS key
    WHERE words ~ format('(begin|;|then|else) %1$s :?= | into (strict )?%1$s ', key)
      AND words !~ format('%1$s is null|coalesce \( %1$s ', key)
$$;

-- From adopt/plan/sequence_uses.sql.
-- What would get a stale or a small key from a key's old sequence, or could not use the new default.
--
-- A call is blind if its sequence is computed or left out.
CREATE OR REPLACE FUNCTION snowflake_id.sequence_obstacles(plan snowflake_id.adoption, code snowflake_id.code[])
RETURNS SETOF snowflake_id.obstacle LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    WITH old AS MATERIALIZED (
        SELECT old.*, lower(replace(relname, '"', '')) AS table_name,
               (SELECT lower(replace(relname, '"', '')) FROM pg_class WHERE oid = sequence) AS sequence_name
        FROM unnest(plan.sequences) AS old JOIN pg_class ON oid = tbl
    ), caller AS MATERIALIZED (
        -- The old generator itself is left out, because the key stops calling it.
        SELECT classid, object, named, run_for, lower(replace(body, '"', '')) AS body FROM unnest(code)
        WHERE objid NOT IN (SELECT refobjid FROM pg_depend WHERE objid IN (SELECT snowflake_id.replaced_defaults(plan)))
    ), looked_up AS MATERIALIZED (
        -- The arguments of pg_get_serial_sequence(), where they are constants.
        SELECT object, named || run_for AS tables,
               replace(split_part(call[1], '.', -1), '''''', '''') COLLATE "C" AS table_name,
               replace(call[2], '''''', '''') COLLATE "C" AS column_name
        FROM (SELECT * FROM caller WHERE body ~ '\m(currval|nextval)\M') AS drawing,
             regexp_matches(body, 'pg_get_serial_sequence [( ]+(?:''((?:[^'']|'''')*)''(?: \)| :: \w+)* ,'
                                  '(?: ''((?:[^'']|'''')*)''(?: :: text)? \))?)?', 'g') AS call
    ), blind AS (
        SELECT *, unnest(run_for || named) AS near FROM caller
        WHERE body ~ '\mlastval \(|\mcurrval \( (?![( ]*(\S*pg_get_serial_sequence |''[^'']*'' (:: text \) )?(:: regclass )?\)))'
    ), uses (object, sequence) AS (
        -- Other tables' defaults go on drawing from a shared sequence, and so may their code.
        SELECT object, sequence
        FROM (SELECT *, unnest(named)::regclass AS sequence FROM caller) AS naming JOIN old USING (sequence)
        WHERE body ~ '\mcurrval\M' OR NOT shared OR CASE classid
            WHEN 'pg_attrdef'::regclass THEN run_for[1] IN (SELECT oid FROM pg_class WHERE relkind = 'v')
            ELSE tbl = ANY (named || run_for) END
        UNION
        -- A name in a text, such as a trigger's argument, makes no dependency.
        SELECT object, sequence
        FROM (SELECT * FROM caller WHERE classid NOT IN ('pg_proc'::regclass, 'pg_attrdef'::regclass)) AS stored,
             regexp_matches(body, '''(?:[^''. ]*\.)?([^'']*)''(?! :: regclass)', 'g') AS literal
        JOIN old ON literal[1] COLLATE "C" = sequence_name
        UNION
        SELECT object, sequence FROM looked_up JOIN old USING (table_name)
        WHERE owned AND lower(col::text) = coalesce(column_name, lower(col::text))
        UNION
        SELECT object, sequence
        FROM (SELECT object, unnest(tables) AS tbl FROM looked_up WHERE table_name IS NULL) AS computed
        JOIN old USING (tbl) WHERE owned
        UNION
        -- A blind call counts where it runs for the key's table or for one that references it, or follows an insert there.
        SELECT object, sequence
        FROM blind
        JOIN (SELECT tbl::oid, tbl::oid FROM old
              UNION SELECT conrelid, confrelid FROM pg_constraint WHERE contype = 'f') AS link (near, tbl) USING (near)
        JOIN old ON old.tbl = link.tbl
        WHERE near = ANY (run_for)
           OR near = old.tbl AND body ~ format('insert into (\S+\.)?%s ', snowflake_id.literal_pattern(table_name))
    )
    SELECT '2BP01', format('%s uses sequence %s, which will no longer give the values of %s.%I', object, sequence, tbl, col),
           'Change it to let the default draw the key, and to read the key with INSERT ... RETURNING.'
    FROM uses JOIN old USING (sequence)
    UNION ALL
    SELECT '2BP01', format('%s uses identity sequence %s, which would be dropped',
                           pg_describe_object(classid, objid, 0), sequence), 'Give it a sequence of its own.'
    FROM old JOIN pg_depend ON (refclassid, refobjid, deptype) = ('pg_class'::regclass, sequence, 'n') WHERE is_identity
    UNION ALL
    SELECT '42501', format('you do not own sequence %s, which must be dropped', sequence),
           'Run it as a role that owns the sequence too.'
    FROM old JOIN pg_class ON oid = sequence WHERE NOT (shared OR owned OR pg_has_role(relowner, 'USAGE'))
    UNION ALL
    SELECT '42501', format('%s may insert, but may not call the new default', grantee),
           format('Have a superuser run: %s;', statement)
    FROM snowflake_id.generator_grants(plan) WHERE NOT allowed
$$;

-- From adopt/plan/constraints.sql.
-- Tries the checks, domains, index expressions and generated columns of a key on an ID of today.

-- How a condition fails for a row that has an ID in one column and nulls in the others, or null.
CREATE OR REPLACE FUNCTION snowflake_id.condition_failure(holder snowflake_id.table_column, query text, id bigint)
RETURNS text LANGUAGE plpgsql STRICT
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
DECLARE
    passes boolean;
BEGIN
    EXECUTE format('SELECT %s FROM (SELECT %s) AS %I', query,
        (SELECT string_agg(format('%s AS %I', CASE WHEN attnum <> holder.num THEN format('NULL::%s', snowflake_id.base_type(atttypid))
                                                   WHEN attndims > 0 THEN 'ARRAY[$1]' ELSE '$1' END, attname), ', ')
         FROM pg_attribute WHERE attrelid = holder.tbl AND attnum > 0 AND NOT attisdropped),
        (SELECT relname FROM pg_class WHERE oid = holder.tbl))
    INTO passes USING id;
    RETURN CASE WHEN NOT passes THEN 'it does not pass' END;
EXCEPTION
    WHEN data_exception OR integrity_constraint_violation OR raise_exception THEN
        RETURN SQLERRM;
    -- The user's functions may need another search_path, or other rights. That says nothing of the ID.
    WHEN syntax_error_or_access_rule_violation OR read_only_sql_transaction OR feature_not_supported THEN
        RETURN NULL;
END
$$;

-- The conditions on a key that small numbers meet, and the new IDs would not.
CREATE OR REPLACE FUNCTION snowflake_id.constraint_doubts(plan snowflake_id.adoption)
RETURNS SETOF snowflake_id.doubt LANGUAGE sql STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH used AS MATERIALIZED (
        SELECT DISTINCT holder, tbl, classid, objid, name, pg_get_expr(tree, tbl) AS expression
        FROM unnest(plan.columns) AS holder
        JOIN snowflake_id.dependencies() ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, tbl, num)
        JOIN snowflake_id.stored_trees() AS stored USING (classid, objid)
        WHERE classid = ANY ('{pg_constraint, pg_class, pg_attrdef}'::regclass[]) AND NOT stored.inherited
    ), trial (holder, name, object, query, uses_one_column) AS (
        SELECT holder, name, pg_describe_object(classid, objid, 0), expression, cardinality(conkey) = 1
        FROM used JOIN pg_constraint ON (classid, objid) = (pg_constraint.tableoid, oid)
        -- From PostgreSQL 18, a check can be NOT ENFORCED.
        WHERE to_jsonb(pg_constraint) -> 'conenforced' IS DISTINCT FROM 'false'
        UNION ALL
        SELECT holder, name, pg_describe_object(classid, objid, 0), format('length(ROW(%s)::text) > 0', expression), false
        FROM used WHERE classid = 'pg_class'::regclass
        UNION ALL
        SELECT holder, name, format('generated column %s.%I', tbl, name), format(
                   CASE WHEN atttypid IN ('varchar'::regtype, 'bpchar'::regtype) THEN '(%1$s)::%2$s::text = (%1$s)::text'
                        ELSE 'length((%1$s)::%2$s::text) >= 0' END, expression, format_type(atttypid, atttypmod)), false
        FROM used JOIN pg_attribute ON (attrelid, attname) = (tbl, name) AND attgenerated <> ''
        WHERE classid = 'pg_attrdef'::regclass AND (tbl, attnum) NOT IN (SELECT tbl, num FROM unnest(plan.narrow))
        UNION ALL
        SELECT holder, col, format('domain %s of %s.%I', type, tbl, col), format('%I::%s IS NOT NULL', col, type), true
        FROM unnest(plan.columns) AS holder JOIN pg_type ON oid = type
        WHERE typtype = 'd' AND NOT inherited AND type NOT IN (SELECT snowflake_id.narrow_types())
    ), tried AS MATERIALIZED (
        SELECT *, snowflake_id.condition_failure(holder, query, id - step) AS failure
        FROM trial, @home@.snowflake_max_id(now(), plan.layout) AS id, generate_series(0, 1) AS step WHERE id > 1
    )
    SELECT snowflake_id.dotted_name((holder).tbl, name), format('%s would reject new IDs: %s', object, failure),
           'Drop it, or make it suit large numbers.'
    FROM tried
    -- If small numbers fail too, the nulls in the other columns are to blame.
    WHERE CASE WHEN failure IS NOT NULL THEN uses_one_column
               OR snowflake_id.condition_failure(holder, query, 1) || snowflake_id.condition_failure(holder, query, 2) IS NULL END
$$;

-- From adopt/plan/dependents.sql.
-- PostgreSQL won't change the type of a column that a view, rule, policy or trigger names.
-- This file finds those objects, and all that would go with them. rebuild.sql makes them again.

-- The objects that must be dropped before columns can be widened.
--
-- The kind is null for an object that can't be made again. The relation is the table or view that
-- an object is, or is on. A view is deeper than every view that it reads. Views that read each
-- other in a circle, which CREATE OR REPLACE VIEW allows, have no depth.
CREATE OR REPLACE FUNCTION snowflake_id.dependents(plan snowflake_id.adoption)
RETURNS SETOF snowflake_id.dependent LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE known (classid, objid, kind, relation) AS MATERIALIZED (
        SELECT tableoid, oid, CASE relkind WHEN 't' THEN 'part' ELSE 'view' END, oid
        FROM pg_class WHERE relkind IN ('v', 'm', 't') AND oid >= 16384
        UNION ALL SELECT 'pg_class'::regclass, indexrelid, CASE relkind WHEN 't' THEN 'part' ELSE 'index' END, indrelid
                  FROM pg_index JOIN pg_class ON oid = indrelid WHERE relkind IN ('m', 't')
        UNION ALL SELECT tableoid, oid, CASE rulename WHEN '_RETURN' THEN 'query' ELSE 'rule' END, ev_class FROM pg_rewrite
        UNION ALL SELECT tableoid, oid, 'trigger', tgrelid FROM pg_trigger
        UNION ALL SELECT tableoid, oid, 'part', conrelid FROM pg_constraint WHERE contype = 't'
        UNION ALL SELECT tableoid, oid, 'policy', polrelid FROM pg_policy
        UNION ALL SELECT tableoid, oid, 'statistics', stxrelid FROM pg_statistic_ext
        UNION ALL SELECT pg_attrdef.tableoid, pg_attrdef.oid, 'default', adrelid
                  FROM pg_attrdef JOIN pg_class ON pg_class.oid = adrelid WHERE relkind = 'v'
        UNION ALL SELECT pg_type.tableoid, unnest(ARRAY[pg_type.oid, typarray]), 'part', typrelid
                  FROM pg_type JOIN pg_class ON pg_class.oid = typrelid WHERE relkind IN ('v', 'm')
    ), link (from_class, from_id, classid, objid) AS MATERIALIZED (
        SELECT refclassid, refobjid, pg_depend.classid, pg_depend.objid
        FROM pg_depend JOIN known ON (known.classid, known.objid) = (refclassid, refobjid)
        UNION ALL
        -- A view can't lose its query, and so goes with it.
        SELECT classid, objid, 'pg_class'::regclass, relation FROM known WHERE kind = 'query'
    ), reached (classid, objid) AS (
        SELECT classid, objid FROM (
            SELECT classid, objid FROM snowflake_id.narrow_dependencies(plan)
            UNION ALL
            SELECT classid, objid FROM snowflake_id.widened_routines(plan) JOIN pg_depend ON (refclassid, refobjid) = ('pg_proc'::regclass, routine)
        ) AS direct
        WHERE classid = ANY ('{pg_rewrite,pg_trigger,pg_policy}'::regclass[])
          AND objid NOT IN (SELECT oid FROM pg_trigger WHERE snowflake_id.tag_in(tgname) IS NOT NULL)
        UNION
        SELECT link.classid, link.objid FROM reached JOIN link ON (from_class, from_id) = (reached.classid, reached.objid)
    ), dependent AS MATERIALIZED (
        SELECT *, count(*) FILTER (WHERE kind = 'view') OVER () AS views FROM reached LEFT JOIN known USING (classid, objid)
    ), reading AS MATERIALIZED (
        -- A view may also use just the row type of another.
        SELECT DISTINCT query.relation AS reader, source.relation AS source
        FROM dependent AS query JOIN link USING (classid, objid)
        JOIN dependent AS source ON (source.classid, source.objid) = (from_class, from_id)
        WHERE query.kind = 'query' AND source.relation <> query.relation
    ), level (relation, depth, views) AS (
        SELECT relation, 1, views FROM dependent WHERE kind = 'view'
        UNION
        SELECT reader, depth + 1, views FROM level JOIN reading ON source = relation WHERE depth <= views
    )
    SELECT classid, objid, kind, relation, CASE relkind WHEN 'm' THEN 'MATERIALIZED VIEW' WHEN 'v' THEN 'VIEW' END,
           CASE WHEN kind = 'view' AND depth <= views THEN depth END
    FROM dependent LEFT JOIN pg_class ON oid = relation
    LEFT JOIN (SELECT relation, max(depth) AS depth FROM level GROUP BY relation) AS deepest USING (relation)
$$;

-- The dependent objects that could not be made again exactly.
CREATE OR REPLACE FUNCTION snowflake_id.rebuilding_obstacles(plan snowflake_id.adoption)
RETURNS SETOF snowflake_id.obstacle LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE dependent AS MATERIALIZED (
        SELECT *, pg_describe_object(classid, objid, 0) AS object FROM unnest(plan.dependents)
    ), reading AS MATERIALIZED (
        SELECT * FROM snowflake_id.rule_sources() WHERE is_view
    ), needs_empty (relation, empty, readable) AS (
        SELECT oid, oid, false FROM pg_class WHERE NOT relispopulated
        UNION
        SELECT reader, empty, relkind = 'm' AND relispopulated
        FROM needs_empty JOIN reading ON source = relation JOIN pg_class ON oid = reader
        WHERE NOT readable
    ), granted (relation, num, acl) AS (
        -- Views that are made again, and columns that are replaced online, get their grants again.
        SELECT relation, 0::smallint, relacl FROM dependent JOIN pg_class ON oid = relation WHERE kind = 'view'
        UNION ALL
        SELECT attrelid, attnum, attacl FROM pg_attribute
        WHERE attacl IS NOT NULL AND (attrelid IN (SELECT relation FROM dependent WHERE kind = 'view')
            OR plan.form = 'online' AND (attrelid, attnum) IN (SELECT tbl, num FROM unnest(plan.narrow)))
    )
    SELECT '2BP01', format('%s depends on a view that must be made again', object),
           'In one transaction: drop it, adopt the tables, and create it again.'
    FROM dependent WHERE kind IS NULL

    UNION ALL
    SELECT '2BP01', format('%s must be made again, but is tied to extension %I', object, extname),
           'In one transaction: drop it or its extension, adopt the tables, and create it again.'
    FROM dependent
    JOIN pg_depend USING (classid, objid)
    JOIN pg_extension ON (refclassid, refobjid) = (pg_extension.tableoid, oid)
    WHERE kind <> 'part'

    UNION ALL
    SELECT '42501', format('you do not own %s', pg_describe_object(tableoid, oid, 0)),
           'Run it as a role that also owns the views, rules, policies and triggers that name the widened columns.'
    FROM pg_class
    WHERE oid IN (SELECT relation FROM dependent WHERE kind <> 'part') AND NOT pg_has_role(relowner, 'USAGE')

    UNION ALL
    SELECT '42501', format('%s must be made again, but you or its owner may not create in schema %s',
                           object, relnamespace::regnamespace),
           'Grant CREATE on that schema, or run it as a superuser.'
    FROM dependent JOIN pg_class ON oid = relation
    WHERE kind = 'view' AND relpersistence <> 't' AND pg_has_role(relowner, 'USAGE')
      AND NOT current_setting('is_superuser')::boolean
      AND NOT (has_schema_privilege(relnamespace, 'CREATE') AND has_schema_privilege(relowner, relnamespace, 'CREATE'))

    UNION ALL
    SELECT '55006', 'a temporary view must be made again, but belongs to another connection',
           'Wait until that connection has ended.'
    FROM dependent JOIN pg_class ON oid = relation
    WHERE kind = 'view' AND pg_is_other_temp_schema(relnamespace)

    UNION ALL
    SELECT '55000', format('%s could not be filled again, because it reads %s, which is not populated',
                           object, empty::regclass),
           'Refresh that one first.'
    FROM dependent JOIN needs_empty ON needs_empty.relation = dependent.relation
    WHERE kind = 'view' AND readable

    UNION ALL
    SELECT '42P17', format('view %s reads views that read each other in a circle', relation),
           'Drop or mend those views, which cannot be queried.'
    FROM dependent WHERE kind = 'view' AND depth IS NULL

    UNION ALL
    SELECT '42501', format('%s has a grant from %s that could not be given again, because %s',
                           pg_describe_object('pg_class'::regclass, relation, num), grantor::regrole, reason),
           'Revoke that grant as the role that gave it, and give it as the owner.'
    FROM granted JOIN pg_class ON oid = relation,
    aclexplode(nullif(acl, '{}')),
    LATERAL (SELECT CASE
        WHEN grantor = relowner THEN NULL
        WHEN NOT pg_has_role(session_user, grantor, 'MEMBER') THEN 'you may not act as that role'
        WHEN NOT has_schema_privilege(grantor, relnamespace, 'USAGE') THEN 'that role may no longer use the schema'
        WHEN num <> 0 AND NOT has_column_privilege(grantor, relation, num, privilege_type || ' WITH GRANT OPTION')
            THEN 'that role has lost the grant option' END) AS why (reason)
    WHERE reason IS NOT NULL
$$;

-- From adopt/plan/operators.sql.
-- Keeps the meaning of a view, rule, policy or trigger that is made again from its text.
--
-- That text can't name the schema of the "=" behind USING, IS DISTINCT FROM, NULLIF, IN or CASE, so
-- the search_path decides it. With citext off the path, a join silently becomes case-sensitive.
-- So the operators in the new object's tree are compared with those in the old one's. A check or an
-- index is made again by PostgreSQL itself, so there the path is looked at beforehand.

-- The operators that an object uses, and a search_path that has their schemas alone.
--
-- Widening is meant to change the operators on numbers, so those are left out.
CREATE OR REPLACE FUNCTION snowflake_id.operators_in(kind text, relation regclass, name name, OUT operators text, OUT path text)
LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET quote_all_identifiers = off
SET enable_nestloop = on
AS $$
    WITH stored (tree) AS (
        SELECT concat(ev_qual, ev_action) FROM pg_rewrite WHERE kind IN ('query', 'rule') AND (ev_class, rulename) = (relation, name)
        UNION ALL SELECT concat(polqual, polwithcheck) FROM pg_policy WHERE kind = 'policy' AND (polrelid, polname) = (relation, name)
        UNION ALL SELECT tgqual::text FROM pg_trigger WHERE kind = 'trigger' AND (tgrelid, tgname) = (relation, name)
    )
    SELECT string_agg(oid::regoperator::text, ', ' ORDER BY oid::regoperator::text COLLATE "C"),
           concat_ws(', ', 'pg_catalog', string_agg(DISTINCT nullif(oprnamespace, 'pg_catalog'::regnamespace)::regnamespace::text, ', '))
    FROM stored, regexp_matches(tree, ':opnos? (?:[(]o )?([0-9]+(?: [0-9]+)*)', 'g') AS found, string_to_table(found[1], ' ') AS operator
    JOIN pg_operator ON oid = operator::oid
    WHERE NOT ARRAY[oprleft, oprright]::regtype[] && '{int2, int4, int8, numeric, float4, float8}'
$$;

-- Runs the statement that makes an object, under a search_path that gives it some operators.
--
-- The user's event triggers need the caller's search_path, so that is tried first. Therefore this
-- procedure qualifies every name, and uses no operator.
CREATE OR REPLACE PROCEDURE snowflake_id.remake(kind text, relation text, name name, operators text, path text, statement text)
LANGUAGE plpgsql
AS $$
DECLARE
    callers_path CONSTANT pg_catalog.text := pg_catalog.current_setting('search_path');
    tried pg_catalog.text;
    got pg_catalog.text;
BEGIN
    FOREACH tried IN ARRAY ARRAY[callers_path, path] LOOP
        BEGIN
            PERFORM pg_catalog.set_config('search_path', tried, true);
            EXECUTE statement;
            PERFORM pg_catalog.set_config('search_path', callers_path, true);
            got := (snowflake_id.operators_in(kind, relation::pg_catalog.regclass, name)).operators;
            IF pg_catalog.texteq(got, operators) THEN
                RETURN;
            END IF;
            RAISE ambiguous_function;
        EXCEPTION WHEN ambiguous_function OR undefined_function THEN
            IF got IS NULL AND pg_catalog.texteq(tried, path) THEN
                RAISE;
            END IF;
        END;
    END LOOP;
    RAISE ambiguous_function USING
        MESSAGE = pg_catalog.format('a %s of %s would change its meaning if it were made again', kind, relation),
        DETAIL = pg_catalog.format('It uses the operators %s, and would use %s.', operators, got),
        HINT = 'Write its comparisons out, with ON and OPERATOR(schema.=).';
END
$$;

-- A statement that makes an object again, guarded if its operators could change.
CREATE OR REPLACE FUNCTION snowflake_id.with_same_operators(kind text, relation regclass, name name, statement text)
RETURNS text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
    -- Where no type has brought operators of its own, the path can make no difference.
    SELECT CASE WHEN operators IS NULL OR NOT EXISTS (
                    SELECT FROM pg_operator WHERE oid >= 16384 AND oprleft <> '@home@.snowflake_layout'::regtype) THEN statement
                ELSE format('CALL snowflake_id.remake(%L, %L, %L, %L, %L, %L)', kind, relation, name, operators, path, statement) END
    FROM snowflake_id.operators_in(kind, relation, name)
$$;

-- The checks and indexes that would get another operator from a search_path.
CREATE OR REPLACE FUNCTION snowflake_id.operator_obstacles(plan snowflake_id.adoption, path name[])
RETURNS SETOF snowflake_id.obstacle LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT '42725', format('%s would change its meaning, because it compares with an "=" of schema %I, '
                           'which is not on the search_path', pg_describe_object(classid, objid, 0), nspname),
           format('Add %I to the search_path for the adoption.', nspname)
    FROM (SELECT * FROM snowflake_id.stored_trees()
          WHERE classid IN ('pg_constraint'::regclass, 'pg_class'::regclass)
            AND objid IN (SELECT objid FROM snowflake_id.narrow_dependencies(plan)
                          UNION SELECT snowflake_id.narrow_indexes(plan))) AS remade,
         regexp_matches(tree::text, ':opno ([0-9]+)', 'g') AS found
    JOIN pg_operator ON pg_operator.oid = found[1]::oid
    JOIN pg_namespace ON pg_namespace.oid = oprnamespace
    WHERE oprname = '=' AND nspname <> ALL (path)
    GROUP BY classid, objid, pg_get_expr(tree, relation), nspname
    -- It is used more often than it is spelled out.
    HAVING count(*) >= cardinality(string_to_array(pg_get_expr(tree, relation), format('OPERATOR(%I.=)', nspname)))
$$;

-- From adopt/plan/rebuild.sql.
-- The statements that drop the objects found by dependents.sql, and make them again as they were.

-- Makes a view again, with its options, owner and grants.
CREATE OR REPLACE FUNCTION snowflake_id.view_statements(relation regclass, noun text)
RETURNS SETOF text LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
DECLARE
    view pg_class := (SELECT pg_class FROM pg_class WHERE oid = relation);
    options text := nullif(concat_ws(', ', snowflake_id.option_list(view.reloptions),
        (SELECT snowflake_id.option_list(reloptions, 'toast.') FROM pg_class WHERE oid = view.reltoastrelid)), '');
    -- ALTER DEFAULT PRIVILEGES gives these roles rights on whatever the caller creates.
    by_default oid[] := ARRAY(
        SELECT unnest(ARRAY[grantee, view.relowner]) FROM pg_default_acl, aclexplode(defaclacl)
        WHERE pg_get_userbyid(defaclrole) = current_user AND defaclobjtype = 'r'
          AND defaclnamespace IN (0, view.relnamespace));
    attribute record;
BEGIN
    RETURN NEXT snowflake_id.with_same_operators('query', relation, '_RETURN', concat(
        'CREATE ', noun, ' ', relation, (SELECT format(' USING %I', amname) FROM pg_am WHERE oid = view.relam),
        ' WITH (' || options || ')', CASE view.relkind WHEN 'm' THEN snowflake_id.tablespace_clause(relation) END,
        ' AS', chr(10), rtrim(pg_get_viewdef(relation), ';'), CASE view.relkind WHEN 'm' THEN ' WITH NO DATA' END));
    RETURN NEXT format('ALTER %s %s OWNER TO %s', noun, relation, view.relowner::regrole);
    IF view.relacl IS NOT NULL OR cardinality(by_default) > 0 THEN
        RETURN QUERY
            SELECT format('REVOKE ALL ON %s FROM %s', relation, string_agg(DISTINCT snowflake_id.role_name(grantee), ', '))
            FROM unnest(by_default || view.relowner) AS grantee;
        RETURN QUERY SELECT snowflake_id.grant_statements(relation, coalesce(view.relacl, acldefault('r', view.relowner)));
    END IF;
    FOR attribute IN SELECT attnum, attname, attacl FROM pg_attribute WHERE attrelid = relation AND attnum > 0 ORDER BY attnum LOOP
        RETURN QUERY SELECT snowflake_id.grant_statements(relation, attribute.attacl, attribute.attname)
                     WHERE attribute.attacl IS NOT NULL;
        RETURN QUERY SELECT snowflake_id.column_properties(relation, attribute.attnum) WHERE view.relkind = 'm';
    END LOOP;
END
$$;

-- Makes an object again that is on a table or a view. Those of other kinds come with their view or trigger.
CREATE OR REPLACE FUNCTION snowflake_id.attachment_statements(kind text, object_id oid)
RETURNS SETOF text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
    SELECT format('CREATE %sINDEX %I ON %s %s', CASE WHEN is_unique THEN 'UNIQUE ' END, relname, indrelid::regclass, body)
    FROM pg_index JOIN pg_class ON oid = indexrelid, snowflake_id.index_definition(indexrelid)
    WHERE kind = 'index' AND indexrelid = object_id
    UNION ALL SELECT snowflake_id.index_properties(object_id) WHERE kind = 'index'
    UNION ALL SELECT rtrim(pg_get_ruledef(object_id), ';') WHERE kind = 'rule'
    -- A partition's trigger comes with its parent's.
    UNION ALL SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE kind = 'trigger' AND oid = object_id AND tgparentid = 0
    UNION ALL
    SELECT format('CREATE POLICY %I ON %s AS %s FOR %s TO %s%s%s', polname, polrelid::regclass,
                  CASE WHEN polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
                  CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE'
                              WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
                  (SELECT string_agg(snowflake_id.role_name(role_id), ', ') FROM unnest(polroles) AS role_id),
                  ' USING (' || pg_get_expr(polqual, polrelid) || ')', ' WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')')
    FROM pg_policy WHERE kind = 'policy' AND oid = object_id
    UNION ALL
    SELECT format('ALTER VIEW %s ALTER COLUMN %I SET DEFAULT %s', adrelid::regclass, attname, pg_get_expr(adbin, adrelid))
    FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) WHERE kind = 'default' AND oid = object_id
    UNION ALL SELECT pg_get_statisticsobjdef(object_id) WHERE kind = 'statistics'
    UNION ALL
    SELECT format('ALTER STATISTICS %s.%I %s', stxnamespace::regnamespace, stxname, action)
    FROM pg_statistic_ext, unnest(ARRAY['OWNER TO ' || stxowner::regrole, 'SET STATISTICS ' || nullif(stxstattarget, -1)]) AS action
    WHERE kind = 'statistics' AND oid = object_id AND action IS NOT NULL
$$;

-- Drops what names the columns that must be widened.
CREATE OR REPLACE FUNCTION snowflake_id.drop_statements(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    -- Rules, policies and triggers go first, because they may read the views.
    SELECT statement FROM (
        SELECT NULL::integer AS depth, format('DROP %s %s', upper(kind), (pg_identify_object(classid, objid, 0)).identity)
        FROM unnest(plan.dependents)
        WHERE kind IN ('rule', 'policy')
           OR kind = 'trigger' AND objid IN (SELECT oid FROM pg_trigger WHERE tgparentid = 0)
        UNION ALL
        SELECT depth, format('DROP %s %s', noun, relation) FROM unnest(plan.dependents) WHERE kind = 'view'
        UNION
        SELECT 0, format('DROP ROUTINE %s', routine::regprocedure) FROM snowflake_id.widened_routines(plan)
    ) AS drops (depth, statement)
    ORDER BY depth DESC NULLS FIRST, statement COLLATE "C"
$$;

-- Makes again what drop_statements() drops.
CREATE OR REPLACE FUNCTION snowflake_id.rebuild_statements(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH dependent AS MATERIALIZED (
        SELECT *, pg_describe_object(classid, objid, 0) AS object FROM unnest(plan.dependents)
    ), statements (step, depth, object, statement, line) AS (
        SELECT 0, 0, routine::regprocedure::text, made.*
        FROM snowflake_id.widened_routines(plan), snowflake_id.routine_statements(routine, places) WITH ORDINALITY AS made
        UNION ALL
        -- A PL/pgSQL function keeps the types of its rows and %TYPE variables until it is changed.
        -- Setting an option to what it is has every connection compile it again.
        SELECT DISTINCT 0, 1, oid::regprocedure::text, format(
            'ALTER %s %s SECURITY %s', CASE prokind WHEN 'p' THEN 'PROCEDURE' ELSE 'FUNCTION' END,
            oid::regprocedure, CASE WHEN prosecdef THEN 'DEFINER' ELSE 'INVOKER' END), 1
        FROM (SELECT objid, lower(body) AS body, unnest(named || run_for) AS tbl FROM snowflake_id.routine_code()) AS code
        JOIN unnest(plan.narrow) USING (tbl)
        JOIN pg_proc ON oid = objid AND prolang = (SELECT oid FROM pg_language WHERE lanname = 'plpgsql')
        WHERE (strpos(body, lower(col::text)) > 0 OR body ~ '[*]|rowtype') AND pg_has_role(proowner, 'USAGE')
          AND objid NOT IN (SELECT routine FROM snowflake_id.widened_routines(plan))
        UNION ALL
        SELECT 1, depth, relation::text, made.*
        FROM dependent, snowflake_id.view_statements(CASE kind WHEN 'view' THEN relation END, noun) WITH ORDINALITY AS made
        UNION ALL
        SELECT 2, 0, object, CASE WHEN kind NOT IN ('rule', 'policy', 'trigger') THEN statement ELSE snowflake_id.with_same_operators(
                   kind, relation, (pg_identify_object_as_address(classid, objid, 0)).object_names[3], statement) END, line
        FROM dependent, snowflake_id.attachment_statements(kind, objid) WITH ORDINALITY AS made (statement, line)
        UNION ALL
        SELECT 3, 0, object,
               format('ALTER TABLE ONLY %s %s %s %I', relation, snowflake_id.firing_clause(enabled), upper(kind), name), 1
        FROM dependent
        JOIN (SELECT tableoid, oid, tgname, tgenabled FROM pg_trigger
              UNION ALL SELECT tableoid, oid, rulename, ev_enabled FROM pg_rewrite
             ) AS firing (classid, objid, name, enabled) USING (classid, objid)
        WHERE enabled <> 'O'
        UNION ALL
        SELECT 4, 0, object, made.*
        FROM dependent, snowflake_id.label_statements(classid, objid) WITH ORDINALITY AS made
        UNION ALL
        -- A refresh runs as the view's owner, so it comes after every grant and policy is back.
        SELECT 5, depth, relation::text, made.*
        FROM dependent JOIN pg_class ON oid = relation,
             unnest(ARRAY['REFRESH MATERIALIZED VIEW ' || relation, 'ANALYZE ' || relation]) WITH ORDINALITY AS made
        WHERE kind = 'view' AND relkind = 'm' AND relispopulated
    )
    SELECT statement FROM statements ORDER BY step, depth, object COLLATE "C", line
$$;

-- From adopt/plan/restore.sql.
-- When a column changes type, PostgreSQL makes its indexes, constraints and extended statistics again.
-- It forgets their statistics targets, and makes those of a partition from the parent's definition,
-- under names of its own choice. These statements put back what they had.

-- Names a partition's part of a partitioned index. If another index has taken the name, the two trade.
--
-- It keeps the caller's search_path for the user's event triggers, so it qualifies every name.
CREATE OR REPLACE FUNCTION snowflake_id.rename_partition_index(root_index regclass, partition regclass, wanted name)
RETURNS void LANGUAGE plpgsql STRICT
AS $$
BEGIN
    EXECUTE coalesce((
        SELECT pg_catalog.format(CASE WHEN taken IS NULL THEN 'ALTER INDEX %1$s.%2$I RENAME TO %3$I' ELSE
                   'ALTER INDEX %1$s.%3$I RENAME TO %4$I; ALTER INDEX %1$s.%2$I RENAME TO %3$I; '
                   'ALTER INDEX %1$s.%4$I RENAME TO %2$I' END,
                   schema, relname, wanted, pg_catalog.concat('snowflake_id_', oid))
        FROM pg_catalog.pg_index JOIN pg_catalog.pg_class ON pg_catalog.oideq(oid, indexrelid),
             CAST(relnamespace AS pg_catalog.regnamespace) AS schema,
             pg_catalog.to_regclass(pg_catalog.format('%s.%I', schema, wanted)) AS taken
        WHERE pg_catalog.oideq(indrelid, partition) AND pg_catalog.namene(relname, wanted)
          AND pg_catalog.oideq(pg_catalog.pg_partition_root(indexrelid), root_index)), '');
END
$$;

-- The statements that give indexes, statistics, constraints and columns what a widening forgets of them.
CREATE OR REPLACE FUNCTION snowflake_id.restoring_statements(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH remade AS MATERIALIZED (
        SELECT objid FROM snowflake_id.narrow_dependencies(plan)
    ), index AS MATERIALIZED (
        SELECT indexrelid, indrelid, index.relname, index.relispartition,
               index.relname = concat_ws('_', partition.relname, CASE WHEN indisprimary THEN 'pkey' ELSE
                   (SELECT string_agg((SELECT attname FROM pg_attribute WHERE (attrelid, attnum) = (indrelid, num)), '_' ORDER BY place)
                    FROM unnest(indkey::smallint[]) WITH ORDINALITY AS part (num, place))
                   || CASE WHEN indexrelid IN (SELECT conindid FROM pg_constraint WHERE contype = 'u') THEN '_key' ELSE '_idx' END
               END) AND indexprs IS NULL AS usual_name,
               index.relispartition AND (indisclustered OR indisreplident)
                   OR indexprs IS NOT NULL AND indexrelid IN (SELECT attrelid FROM pg_attribute WHERE attstattarget >= 0) AS has_properties,
               CASE WHEN index.relkind = 'i' AND index.reloptions IS DISTINCT FROM root.reloptions THEN concat_ws(', ',
                   (SELECT 'RESET (' || string_agg(quote_ident(option_name), ', ') || ')' FROM pg_options_to_table(root.reloptions)),
                   'SET (' || snowflake_id.option_list(index.reloptions) || ')') END AS own_options,
               CASE WHEN index.reltablespace <> root.reltablespace THEN (
                   SELECT format('SET TABLESPACE %I', spcname) FROM pg_database JOIN pg_tablespace
                       ON pg_tablespace.oid = coalesce(nullif(index.reltablespace, 0), dattablespace)
                   WHERE datname = current_database()) END AS own_tablespace
        FROM pg_index
        JOIN pg_class AS index ON index.oid = indexrelid
        JOIN pg_class AS root ON root.oid = coalesce(pg_partition_root(indexrelid), indexrelid)
        JOIN pg_class AS partition ON partition.oid = indrelid
        WHERE indexrelid IN (SELECT snowflake_id.narrow_indexes(plan))
    )
    SELECT statement FROM (
        SELECT 1, format('SELECT snowflake_id.rename_partition_index(%L, %L, %L)',
                         pg_partition_root(indexrelid), indrelid::regclass, relname)
        FROM index WHERE relispartition AND usual_name IS NOT TRUE
        UNION ALL
        SELECT 2, format('ALTER INDEX %s %s', indexrelid::regclass, action)
        FROM index, unnest(ARRAY[own_options, own_tablespace]) AS action WHERE action IS NOT NULL
        UNION ALL
        SELECT 2, snowflake_id.label_statements('pg_class'::regclass, indexrelid)
        FROM index WHERE relispartition AND indexrelid IN (SELECT objoid FROM pg_description)
        UNION ALL
        -- A parent's statistics target overwrites its partitions', so it goes first.
        SELECT 3 + (SELECT count(*) FROM pg_partition_ancestors(indexrelid)), snowflake_id.index_properties(indexrelid)
        FROM index WHERE has_properties
        UNION ALL
        SELECT 3, format('ALTER STATISTICS %s.%I SET STATISTICS %s', stxnamespace::regnamespace, stxname, stxstattarget)
        FROM pg_statistic_ext WHERE oid IN (TABLE remade) AND stxstattarget >= 0 AND pg_has_role(stxowner, 'USAGE')
        UNION ALL
        SELECT 3, snowflake_id.label_statements(tableoid, oid) FROM pg_constraint
        WHERE oid IN (TABLE remade) AND NOT conislocal AND contype IN ('c', 'p', 'u', 'x')
          AND oid IN (SELECT objoid FROM pg_description)
        UNION ALL
        -- An array loses its STORAGE and COMPRESSION.
        SELECT 3, snowflake_id.column_properties(tbl, num)
        FROM unnest(plan.narrow) JOIN pg_attribute ON (attrelid, attnum) = (tbl, num)
        WHERE attlen < 0 AND (attstorage <> 'x' OR attcompression <> '')
    ) AS statements (step, statement)
    ORDER BY step, statement COLLATE "C"
$$;

-- The statements that take some constraints off for the time of the widening, and put them back.
--
-- NOT NULL has a name from PostgreSQL 18. A partition's can't be renamed, so the root's is dropped, and
-- all are added again from the leaves up. A column of a primary key or a replica identity can't lose it.
-- A foreign key with a PERIOD needs a GiST index, which compares no integer with a bigint. So it
-- cannot exist while only one of its tables is widened.
CREATE OR REPLACE FUNCTION snowflake_id.readded_constraints(plan snowflake_id.adoption)
RETURNS TABLE (after_widening boolean, statement text) LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH not_null AS MATERIALIZED (
        SELECT pg_partition_root(tbl) AS root, tbl, col, oid, conname,
               convalidated AND conislocal <> inherited AND (tbl, num) NOT IN (
                   SELECT indrelid, unnest(indkey::smallint[]) FROM pg_index WHERE indisprimary OR indisreplident) AS droppable
        FROM unnest(plan.narrow) JOIN pg_constraint ON (conrelid, conkey[1], contype) = (tbl, num, 'n')
        -- Citus would look for the constraint under another name in the shards.
        WHERE pg_partition_root(tbl) IS NOT NULL AND tbl NOT IN (SELECT tbl FROM snowflake_id.citus_tables())
    ), renamed AS MATERIALIZED (
        SELECT * FROM not_null
        WHERE (root, col) IN (SELECT root, col FROM not_null GROUP BY root, col
                              HAVING count(DISTINCT conname) > 1 AND bool_and(droppable) AND bool_or(tbl = root))
    ), temporal AS MATERIALIZED (
        SELECT oid, conrelid::regclass AS tbl, conname FROM pg_constraint
        WHERE contype = 'f' AND conparentid = 0 AND to_jsonb(pg_constraint) -> 'conperiod' = 'true'
          AND oid IN (SELECT objid FROM snowflake_id.narrow_dependencies(plan))
    )
    SELECT step > 1, statement FROM (
        SELECT 1, 0, format('ALTER TABLE %s DROP CONSTRAINT %I', tbl, conname)
        FROM (SELECT tbl, conname FROM renamed WHERE tbl = root UNION SELECT tbl, conname FROM temporal) AS dropped
        UNION ALL
        SELECT 2, 0, format('ALTER TABLE %s ADD CONSTRAINT %I %s', tbl, conname, pg_get_constraintdef(oid)) FROM temporal
        UNION ALL
        SELECT 2, (SELECT count(*) FROM pg_partition_ancestors(tbl)),
               format('ALTER TABLE %s %s', tbl, string_agg(format('ADD CONSTRAINT %I NOT NULL %I', conname, col), ', ' ORDER BY col))
        FROM renamed GROUP BY tbl
        UNION ALL
        SELECT 3, 0, snowflake_id.label_statements('pg_constraint'::regclass, oid)
        FROM (SELECT oid FROM renamed UNION SELECT oid FROM temporal) AS added
    ) AS statements (step, depth, statement)
    ORDER BY step, depth DESC, statement COLLATE "C"
$$;

-- From adopt/plan/obstacles.sql.
-- What stands in the way of an adoption.
-- ALTER TABLE would refuse most of these too, but a dry run has to say so without trying.

-- Why a key's present source of values must not be replaced.
CREATE OR REPLACE FUNCTION snowflake_id.key_obstacles(plan snowflake_id.adoption)
RETURNS SETOF snowflake_id.obstacle LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT '55000', format('%s is in the middle of %s online adoption', tbl, CASE plan.form WHEN 'online' THEN 'another' ELSE 'an' END),
           'Finish that one, or run the steps of snowflake_abandon_adoption() for its key.'
    FROM snowflake_id.online_objects()
    WHERE tbl IN (SELECT tbl FROM unnest(plan.moving || plan.narrow))
      AND NOT (plan.form = 'online' AND tag = snowflake_id.online_tag(plan.keys[1]))

    UNION ALL
    SELECT '55000', format('%s.%I already has the default %s', tbl, col, expression),
           'To keep its layout, name that one. To replace the default, drop it first, in the same transaction.'
    FROM snowflake_id.generated_columns() AS generated
    JOIN snowflake_id.key_members(plan.moving) USING (tbl, col)
    WHERE (bare AND own_node AND generated.layout::text = plan.layout::text) IS NOT TRUE

    UNION ALL
    SELECT '55000',
           format('%s.%I takes its values from %s, by foreign key %I', tbl, col, confrelid::regclass, conname),
           'Adopt that table, which widens this column too.'
    FROM unnest(plan.keys)
    JOIN pg_constraint ON conrelid = tbl AND contype = 'f' AND num = ANY (conkey) AND conparentid = 0
    WHERE (confrelid, confkey[array_position(conkey, num)]) NOT IN (SELECT tbl::oid, num FROM unnest(plan.columns))
       OR confrelid <> tbl
          AND (confrelid, confkey[array_position(conkey, num)]) IN (SELECT tbl::oid, num FROM unnest(plan.keys))
$$;

-- Why some columns and functions cannot be changed to bigint.
CREATE OR REPLACE FUNCTION snowflake_id.widening_obstacles(plan snowflake_id.adoption)
RETURNS SETOF snowflake_id.obstacle LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE narrow AS (
        SELECT * FROM unnest(plan.narrow)
    ), widened AS (
        SELECT * FROM snowflake_id.widened_routines(plan)
    ), nesting (inner_type, outer_type) AS MATERIALIZED (
        SELECT unnest(ARRAY[typelem, typbasetype]), oid FROM pg_type WHERE oid >= 16384
        UNION ALL SELECT rngsubtype, unnest(ARRAY[rngtypid, rngmultitypid]) FROM pg_range
        UNION ALL SELECT atttypid, reltype FROM pg_attribute JOIN pg_class ON oid = attrelid
                  WHERE attrelid >= 16384 AND attnum > 0 AND reltype <> 0
    ), container (tbl, type) AS (
        -- The types that hold a row of a table that changes, at any depth.
        SELECT tbl, reltype FROM narrow JOIN pg_class ON oid = tbl
        UNION
        SELECT tbl, outer_type FROM container JOIN nesting ON inner_type = type
    )
    SELECT '2BP01',
           format('%s depends on %s', snowflake_id.described(classid, objid, objsubid), changed),
           CASE WHEN rebuildable THEN 'snowflake_adopt_all() drops it and makes it again. Or do so yourself, around this.'
                ELSE 'In one transaction: drop it, adopt the table, and create it again.' END
    FROM (SELECT classid, objid, objsubid, num, format('%s.%I, which must be widened', tbl, col) AS changed
          FROM snowflake_id.narrow_dependencies(plan)
          UNION ALL
          SELECT classid, objid, objsubid, NULL, format('the function %s, which also_widen matches', routine::regprocedure)
          FROM widened JOIN pg_depend ON (refclassid, refobjid) = ('pg_proc'::regclass, routine)) AS dependent
    LEFT JOIN pg_attrdef ON (classid, objid) = (pg_attrdef.tableoid, oid),
    LATERAL (SELECT classid = ANY ('{pg_rewrite,pg_trigger,pg_policy}'::regclass[])) AS kind (rebuildable)
    WHERE CASE WHEN rebuildable THEN plan.form = 'table'
               ELSE num IS NULL OR adnum <> num OR classid = ANY ('{pg_proc,pg_publication_rel}'::regclass[]) END

    UNION ALL
    SELECT '42501', format('you do not own function %s, which also_widen matches', routine::regprocedure),
           'Run it as a role that owns it too, or write a pattern that leaves it out.'
    FROM widened JOIN pg_proc ON oid = routine WHERE NOT pg_has_role(proowner, 'USAGE')

    UNION ALL
    -- PostgreSQL can rebuild a foreign key to a partitioned table, but not to one partition.
    SELECT '2BP01', format('foreign key %I of %s references partition %s', conname, conrelid::regclass, tbl),
           'In one transaction: drop it, adopt the table, and create it again.'
    FROM narrow
    JOIN pg_constraint ON confrelid = tbl AND num = ANY (confkey) AND conparentid = 0
    WHERE pg_partition_root(tbl) <> tbl

    UNION ALL
    SELECT '55000', format('foreign key %I of %s has disabled triggers, and widening would enforce it again', conname, conrelid::regclass),
           'Enable its triggers, or drop it.'
    FROM snowflake_id.narrow_dependencies(plan)
    JOIN pg_constraint ON (classid, objid) = (pg_constraint.tableoid, oid) AND contype = 'f'
    JOIN pg_trigger ON tgconstraint = objid
    WHERE tgenabled IN ('D', 'R')

    UNION ALL
    SELECT '2BP01', format('%s.%I has the row type of %s, which must change', attrelid::regclass, attname, tbl),
           'Give that column a type of its own.'
    FROM container
    JOIN pg_attribute ON atttypid = type
    JOIN pg_class ON pg_class.oid = attrelid AND relkind IN ('r', 'p', 'm', 'i', 'I')
    WHERE attrelid >= 16384

    UNION ALL
    -- A partition key's columns depend on their own table.
    SELECT '0A000', format('%s.%I is in a partition key, and so cannot be widened', tbl, col),
           'Move the rows to a partitioned table in which that column is bigint.'
    FROM narrow
    JOIN pg_depend ON (classid, objid, objsubid, refobjid, refobjsubid, deptype)
                    = ('pg_class'::regclass, tbl, num, tbl, 0, 'i')

    UNION ALL
    SELECT '0A000', format('%s.%I must be widened, but comes from type %s', tbl, col, reloftype::regtype),
           'Change it to bigint with ALTER TYPE ... CASCADE.'
    FROM narrow JOIN pg_class ON oid = tbl
    WHERE reloftype <> 0

    UNION ALL
    SELECT '2BP01', format('index %s has operator class %I, which is not for bigint', indexrelid::regclass, opcname),
           'In one transaction: drop it, adopt the table, and create it again.'
    FROM narrow
    JOIN pg_index ON indrelid = tbl
    CROSS JOIN unnest(indkey::int2[], indclass::oid[]) AS part (attnum, class)
    JOIN pg_opclass ON oid = class
    WHERE attnum = num AND opcintype = type AND NOT opcdefault

    UNION ALL
    SELECT '0A000', format('%s.%I has domain %s, which is narrower than bigint', tbl, col, type),
           'Change that column to bigint, or to a domain over it.'
    FROM narrow
    WHERE type <> ALL ('{int2,int4,int2[],int4[]}'::regtype[])

    UNION ALL
    SELECT '0A000', format('%s.%I must be widened, but is inherited from %s', tbl, col, inhparent::regclass),
           'Change that column to bigint in the parent, or match it with also_widen.'
    FROM narrow
    JOIN pg_inherits ON inhrelid = tbl
    JOIN pg_attribute ON (attrelid, attname) = (inhparent, col) AND attrelid >= 16384
    WHERE (inhparent, col) NOT IN (SELECT tbl::oid, col FROM narrow)

    UNION ALL
    -- From PostgreSQL 18, ALTER TABLE would add both again, and refuse the second.
    SELECT '55000', format('%s.%I must be widened, but its own NOT NULL, %I, is named unlike its parent''s', tbl, col, own.conname),
           format('In one transaction: detach or disinherit it, rename that constraint to %I, and attach it again.', parent.conname)
    FROM narrow
    JOIN pg_constraint AS own ON (own.conrelid, own.conkey[1], own.contype) = (tbl, num, 'n') AND own.conislocal
    JOIN pg_inherits ON inhrelid = tbl
    JOIN pg_attribute ON (attrelid, attname) = (inhparent, col) AND attrelid >= 16384
    JOIN pg_constraint AS parent ON (parent.conrelid, parent.conkey[1], parent.contype) = (attrelid, attnum, 'n')
    WHERE own.conname <> parent.conname AND NOT parent.connoinherit
$$;

-- From adopt/plan/refusals.sql.
-- How an adoption refuses.

-- Whether a message names nothing in a schema that the caller may not use.
CREATE OR REPLACE FUNCTION snowflake_id.may_be_shown(message text)
RETURNS boolean LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT NOT EXISTS (
        SELECT FROM pg_namespace
        WHERE CASE WHEN strpos(message, nspname) > 0 AND NOT has_schema_privilege(oid, 'USAGE') THEN
            message ~ concat('(^|[ (,])"?', snowflake_id.literal_pattern(replace(nspname, '"', '""')), '"?[.]') END)
$$;

-- A pattern that matches some names, and all that another pattern does.
CREATE OR REPLACE FUNCTION snowflake_id.pattern_with(pattern text, names text[])
RETURNS text LANGUAGE sql STABLE
RETURN (SELECT concat(pattern || '|', '^(',
                      string_agg(DISTINCT snowflake_id.literal_pattern(name), '|'), ')$')
        FROM unnest(names) AS name);

-- Raises the first of some obstacles and doubts, if there are any, and lists the next hundred.
--
-- The hint has the patterns for all the doubts, so that one more call gets past them.
CREATE OR REPLACE FUNCTION snowflake_id.refuse_obstacles(
    plan snowflake_id.adoption, obstacles snowflake_id.obstacle[], doubts snowflake_id.doubt[] DEFAULT '{}')
RETURNS void LANGUAGE sql
SET search_path = pg_catalog, pg_temp
AS $$
    WITH doubt AS MATERIALIZED (
        -- Of several doubts about one thing, the first has the best evidence. But keep_narrow ends all of
        -- a function's doubts at once, so each of those is shown.
        SELECT DISTINCT ON (full_name, in_function) *
        FROM unnest(doubts) WITH ORDINALITY,
             LATERAL (SELECT CASE WHEN cause ^@ 'function ' AND remedy IS NOT NULL THEN cause END) AS own (in_function)
        WHERE (full_name COLLATE "default" ~ plan.keep_narrow) IS NOT TRUE ORDER BY full_name, in_function, ordinality
    ), advice AS (
        SELECT concat_ws(' ',
            CASE WHEN bool_or(remedy IS NULL) THEN format('To change to bigint what holds the key, pass also_widen => %L.',
                snowflake_id.pattern_with(plan.also_widen, array_agg(full_name) FILTER (WHERE remedy IS NULL))) END,
            string_agg(DISTINCT remedy, ' '),
            format('To leave what is harmless as it is, pass keep_narrow => %L.',
                   snowflake_id.pattern_with(plan.keep_narrow, array_agg(full_name))))
        FROM doubt WHERE snowflake_id.may_be_shown(cause) HAVING count(*) > 0
    ), reason AS MATERIALIZED (
        SELECT *, snowflake_id.may_be_shown(cause) AS is_shown FROM (
            SELECT state, cause, hint, min(ordinality) AS rank FROM unnest(obstacles) WITH ORDINALITY GROUP BY 1, 2, 3
            UNION ALL
            SELECT '55000', cause, NULL, NULL FROM doubt) AS every
    ), shown AS (
        SELECT state, cause, hint, rank FROM reason WHERE is_shown
        UNION ALL
        SELECT '42501', 'something in a schema that you may not use stands in the way',
               'Run it as a role that may use every schema, which is told what.', NULL
        FROM reason WHERE NOT is_shown HAVING count(*) > 0
    )
    SELECT snowflake_id.refuse(state, plan.attempt, cause, concat_ws(' ', hint, (TABLE advice)),
                               string_agg('Also, ' || cause || '.', chr(10)) OVER following)
    FROM shown
    WINDOW following AS (ORDER BY rank, state DESC, cause COLLATE "C" ROWS BETWEEN 1 FOLLOWING AND 100 FOLLOWING)
$$;

-- Refuses a transaction that would not see what was committed while it waited for a lock.
CREATE OR REPLACE FUNCTION snowflake_id.require_fresh_snapshots(attempt text)
RETURNS void LANGUAGE sql STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT snowflake_id.refuse('25000', attempt, 'this transaction''s snapshot may hide its newest rows',
        'Run it after BEGIN ISOLATION LEVEL READ COMMITTED, or SET default_transaction_isolation = ''read committed''.')
    WHERE current_setting('transaction_isolation') NOT LIKE 'read %'
$$;

-- Refuses an adoption that changes a table which the caller does not own, or cannot read whole.
CREATE OR REPLACE FUNCTION snowflake_id.require_ownership(plan snowflake_id.adoption)
RETURNS void LANGUAGE sql
SET search_path = pg_catalog, pg_temp
AS $$
    WITH member AS (SELECT tbl FROM snowflake_id.key_members(plan.moving))
    SELECT snowflake_id.refuse_obstacles(plan, array_agg(('42501', cause, hint)::snowflake_id.obstacle ORDER BY rank, cause))
    FROM (
        SELECT 1, format('you do not own table %s', oid::regclass),
               'Run it as a role that owns the table, and those whose columns must be widened.'
        FROM pg_class WHERE oid IN (TABLE member UNION SELECT tbl FROM unnest(plan.narrow))
                        AND NOT (pg_has_role(relowner, 'USAGE') AND has_schema_privilege(relnamespace, 'USAGE'))
        UNION ALL
        SELECT 2, format('row-level security may hide the greatest ID of %s from you', tbl),
               'In one transaction: set NO FORCE ROW LEVEL SECURITY, change the table, and force it again.'
        FROM member WHERE row_security_active(tbl)
    ) AS found (rank, cause, hint) HAVING count(*) > 0
$$;

-- From adopt/plan/existing_ids.sql.
-- Whether new IDs have room: above the IDs that a table holds, and inside its partitions.

-- The greatest value of a column in any of some tables, and the timestamps in the row that has it.
--
-- A timestamp without a zone is read both as local and as UTC.
CREATE OR REPLACE FUNCTION snowflake_id.greatest_id(tables regclass[], col name, OUT top bigint, OUT times timestamptz[])
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
SET row_security = off
SET enable_nestloop = on
AS $$
DECLARE
    tbl regclass;
    newest bigint;
    its_times timestamptz[];
BEGIN
    FOREACH tbl IN ARRAY coalesce(tables, '{}') LOOP
        BEGIN
            EXECUTE format('SELECT %1$I::bigint, ARRAY[%3$s]::timestamptz[] FROM ONLY %2$s AS t '
                           'WHERE %1$I IS NOT NULL ORDER BY t.%1$I DESC LIMIT 1', col, tbl,
                (SELECT string_agg(format('%1$I::timestamptz, (%1$I AT TIME ZONE ''UTC'')::timestamptz', attname), ', ')
                 FROM pg_attribute WHERE attrelid = tbl AND atttypid IN ('timestamp'::regtype, 'timestamptz'::regtype)))
            INTO newest, its_times;
            IF newest = greatest(newest, top) THEN
                top := newest;
                times := its_times;
            END IF;
            -- The rollback frees the table's locks, or thousands of partitions would fill the lock table.
            RAISE no_data_found;
        EXCEPTION WHEN no_data_found THEN
        END;
    END LOOP;
END
$$;

-- Whether a table has a partition for an ID, or needs none for that column alone.
CREATE OR REPLACE FUNCTION snowflake_id.has_partition_for(tbl regclass, col name, id bigint)
RETURNS boolean LANGUAGE plpgsql STRICT
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
DECLARE
    partition regclass;
    fits boolean := true;
BEGIN
    FOR partition IN
        SELECT inhrelid FROM pg_partitioned_table
        JOIN pg_attribute ON (attrelid, attnum) = (partrelid, partattrs[0])
        JOIN pg_inherits ON inhparent = partrelid
        WHERE (partrelid, partnatts, attname) = (tbl, 1, col) AND partstrat <> 'h' AND partdefid = 0
        ORDER BY inhrelid DESC
    LOOP
        BEGIN
            EXECUTE format('SELECT %s FROM (SELECT $1 AS %I) AS key', pg_get_partition_constraintdef(partition), col)
            INTO fits USING id;
            -- The rollback frees the partition's lock.
            RAISE no_data_found;
        EXCEPTION WHEN no_data_found THEN
        END;
        EXIT WHEN fits;
    END LOOP;
    RETURN fits;
END
$$;

-- The tables that have no partition for the new IDs, or would get one for almost every row.
CREATE OR REPLACE FUNCTION snowflake_id.partition_obstacles(plan snowflake_id.adoption)
RETURNS SETOF snowflake_id.obstacle LANGUAGE plpgsql STRICT
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    ids_per_day bigint := @home@.snowflake_min_id(snowflake_id.layout_epoch(plan.layout) + '24 hours', plan.layout);
BEGIN
    -- A range that suited a serial lasts under a millisecond, so the IDs of a minute from now must fit too.
    RETURN QUERY
        SELECT '23514', format('%s has no partition for new IDs, such as %s', tbl, min(id)),
               format('Add one first. snowflake_min_id(time, %L) gives the bound for a time.', plan.layout)
        FROM unnest(plan.columns), unnest('{0, 1 minute}'::interval[]) AS ahead,
             @home@.snowflake_min_id(snowflake_id.next_time(plan.layout) + ahead, plan.layout) AS id
        WHERE pg_partition_root(tbl) = tbl AND cardinality(plan.moving) > 0
          AND NOT snowflake_id.has_partition_for(tbl, col, id)
        GROUP BY tbl;

    -- TimescaleDB makes a chunk for each range of values that gets a row. A view of this name that no
    -- extension made could run anyone's code.
    IF EXISTS (SELECT FROM pg_class JOIN pg_depend ON (classid, objid, deptype) = (pg_class.tableoid, oid, 'e')
               WHERE relname = 'dimensions' AND relnamespace = to_regnamespace('timescaledb_information')) THEN
        RETURN QUERY
            SELECT '55000', format('hypertable %s is partitioned by ranges of %s values of %I, '
                                   'so new IDs would make a chunk for almost every row', tbl, integer_interval, col),
                   format('First run set_chunk_time_interval(%L, %s), which gives a chunk a day.', tbl, ids_per_day)
            FROM unnest(plan.columns) JOIN timescaledb_information.dimensions
                ON (concat(hypertable_schema, '.', hypertable_name), column_name) = (snowflake_id.dotted_name(tbl, NULL), col)
            WHERE integer_interval < ids_per_day / (24 * 60);
    END IF;
END
$$;

-- Why a layout would give a table's newest ID a wrong time, if that seems so.
--
-- Deleting by age would then take live rows. A layout's first month is no recent time, because a
-- large serial reaches it.
CREATE OR REPLACE FUNCTION snowflake_id.age_doubts(
    key snowflake_id.table_column, is_serial boolean, top bigint, times timestamptz[], layout snowflake_layout)
RETURNS SETOF snowflake_id.doubt LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT snowflake_id.dotted_name(key.tbl, key.col), CASE
        WHEN is_serial THEN format(
            'the sequence of %s has reached %s, which layout "%s" would date %s, so time conditions would take such rows for old',
            key.tbl, top, layout, dated)
        WHEN name IS NOT NULL THEN format(
            '%s holds ID %s, which may be of another layout: preset "%s" dates it %s, but "%s" dates it %s',
            key.tbl, top, name, made, layout, dated)
        ELSE format('%s holds large IDs, up to %s, which layout "%s" dates %s, so their times may decode wrongly',
                    key.tbl, top, layout, dated) END, CASE
        WHEN is_serial THEN format('Choose a layout in whose first hour those values lie%s.',
                                   CASE WHEN snowflake_id.first_timed_id('twitter') > top THEN ', such as twitter' END)
        WHEN name IS NOT NULL THEN format('If that preset made its IDs, pass layout => %L.', name)
        ELSE 'If a generator made them from the time, pass its preset or its spec as the layout.' END
        || ' Keep this layout only if it made those IDs, or nothing will select or delete by their time.'
    FROM @home@.snowflake_timestamp(top, layout) AS dated
    LEFT JOIN snowflake_id.evident_preset(top, layout, times, recent => '3 months') ON NOT is_serial
    WHERE name IS NOT NULL OR dated < greatest(
        now() - interval '5 years', least(snowflake_id.layout_epoch(layout) + '1 month', now() - interval '1 hour'))
$$;

-- Refuses keys in which new IDs have no place, or whose old IDs would get wrong times.
--
-- With draw, it also draws an ID above each table's greatest. With explain, it raises notices.
CREATE OR REPLACE FUNCTION snowflake_id.require_room(plan snowflake_id.adoption, draw boolean, explain boolean)
RETURNS void LANGUAGE plpgsql STRICT
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    next_time CONSTANT timestamptz := snowflake_id.next_time(plan.layout);
    least_new CONSTANT bigint := @home@.snowflake_min_id(next_time, plan.layout);
    key record;
    newest record;
    top bigint;
    citus_top bigint;
    timeless regclass[];
    doubts snowflake_id.doubt[] := '{}';
BEGIN
    FOR key IN
        SELECT moving, root, col, array_agg(member.tbl) FILTER (WHERE relkind <> 'p') AS tables,
               bool_or(relkind <> 'p' AND (member.tbl, member.num) NOT IN (
                   SELECT indrelid, indkey[0] FROM pg_index JOIN pg_class ON oid = indexrelid
                   WHERE indisvalid AND indpred IS NULL AND relam = (SELECT oid FROM pg_am WHERE amname = 'btree'))) AS scans,
               root IN (SELECT tbl FROM snowflake_id.citus_tables()) AS is_citus_table,
               (root, moving.num) IN (SELECT * FROM snowflake_id.counted_columns()) AS is_serial
        FROM unnest(plan.moving) AS moving
        JOIN snowflake_id.key_members(plan.moving) AS member USING (col) JOIN pg_class ON oid = member.tbl
        WHERE root = moving.tbl GROUP BY moving, root, col, moving.num ORDER BY root::text COLLATE "C"
    LOOP
        -- snowflake_min_id() gives the greatest bigint for a time after the layout's end.
        IF least_new = 9223372036854775807 THEN
            PERFORM snowflake_id.refuse('2200H', plan.attempt, format('layout "%s" has run out', plan.layout),
                'Choose another preset, or a spec with a later epoch.');
        ELSIF least_new < snowflake_id.first_timed_id(plan.layout) THEN
            PERFORM snowflake_id.refuse('55000', plan.attempt, format('layout "%s" has not started', plan.layout),
                'Check the server''s clock, or use an epoch that is at least an hour in the past.');
        ELSIF explain AND key.scans THEN
            RAISE NOTICE 'finding the greatest ID of % needs a full scan, because no index starts with %',
                key.root, quote_ident(key.col);
        END IF;
        newest := snowflake_id.greatest_id(key.tables, key.col);
        -- An ID of the next one's own tick is no obstacle: draw_above() passes it.
        IF newest.top > @home@.snowflake_max_id(snowflake_id.next_time(plan.layout), plan.layout) THEN
            PERFORM snowflake_id.refuse('55000', concat('adopt ', key.root),
                format('it holds ID %s, and new IDs would start below that, at %s', newest.top, least_new),
                snowflake_id.advance_hint(newest.top, plan.layout, key.is_citus_table, newest.times));
        ELSIF newest.top < snowflake_id.first_timed_id(plan.layout) THEN
            timeless := timeless || key.root;
        ELSE
            doubts := doubts || ARRAY(
                SELECT snowflake_id.age_doubts(key.moving, key.is_serial, newest.top, newest.times, plan.layout));
        END IF;
        top := greatest(top, newest.top);
        citus_top := greatest(citus_top, CASE WHEN key.is_citus_table THEN newest.top END);
    END LOOP;
    PERFORM snowflake_id.refuse_obstacles(plan, ARRAY(SELECT snowflake_id.partition_obstacles(plan)), doubts);
    PERFORM snowflake_id.draw_above(top, plan.layout) WHERE draw AND cardinality(plan.moving) > 0;

    IF citus_top > 0 THEN
        -- Each node has its own clock and counter, so each does what this one has done.
        PERFORM snowflake_id.refuse('55000', plan.attempt, CASE
            WHEN success THEN format('it holds ID %s, and new IDs of Citus node %s:%s would start below that',
                                     citus_top, nodename, nodeport)
            ELSE format('Citus node %s:%s could not say where its new IDs would start', nodename, nodeport) END, CASE
            WHEN success THEN snowflake_id.advance_hint(citus_top, plan.layout, every_node => true)
            ELSE 'See that it is running, and can generate IDs.' END, CASE WHEN NOT success THEN result END)
        FROM run_command_on_workers(format(
            'SELECT CASE WHEN %1$L > @home@.snowflake_max_id(snowflake_id.next_time(%2$L), %2$L) THEN ''behind'' '
            'WHEN %3$L THEN snowflake_id.draw_above(%1$L, %2$L)::text END', citus_top, plan.layout, draw))
        WHERE NOT success OR result = 'behind';
    END IF;
    IF explain AND timeless IS NOT NULL THEN
        RAISE NOTICE 'rows from before adoption have no time in their IDs, so no time condition on the key matches them'
        USING DETAIL = format('There are such rows in %s.', array_to_string(timeless, ', '));
    END IF;
END
$$;

-- From adopt/citus/steps.sql.
-- The steps that a hint gives for a change which Citus does not make by itself.

-- A query that has each node run a statement for itself.
CREATE OR REPLACE FUNCTION snowflake_id.on_every_node(statement text)
RETURNS text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('SELECT * FROM run_command_on_all_nodes(%L);',
                  snowflake_id.do_block('SET LOCAL citus.enable_ddl_propagation = off; ' || statement))
$$;

-- A table and all that foreign keys tie to it, each with a greater depth than the tables that it
-- references.
CREATE OR REPLACE FUNCTION snowflake_id.tied_tables(tbl regclass)
RETURNS TABLE (tbl regclass, depth bigint) LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE link (child, parent) AS (
        SELECT DISTINCT coalesce(pg_partition_root(conrelid), conrelid), coalesce(pg_partition_root(confrelid), confrelid)
        FROM pg_constraint WHERE contype = 'f'
    ), tied (tbl) AS (
        SELECT $1
        UNION
        SELECT there FROM tied JOIN (TABLE link UNION ALL SELECT parent, child FROM link) AS tie (here, there) ON here = tbl
    ), reached (tbl, ancestor) AS (
        SELECT tbl, tbl FROM tied
        UNION
        SELECT tbl, parent FROM reached JOIN link ON child = ancestor
    )
    SELECT tbl, count(*) FROM reached GROUP BY tbl
$$;

-- How Citus has placed its tables; those that are undistributed together with one table have a depth.
CREATE OR REPLACE FUNCTION snowflake_id.citus_placements(seed regclass, widened snowflake_id.table_column[])
RETURNS TABLE (tbl regclass, kind text, distribution_column name, colocation integer, shards bigint,
               depth bigint, changes_type boolean)
LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
        SELECT tbl, kind, distribution_column, colocationid, counted.shards, depth,
               depth IS NOT NULL AND kind = 'distributed' AND (tbl, distribution_column) IN (SELECT tbl, col FROM unnest(widened))
        FROM snowflake_id.citus_tables()
        JOIN pg_class ON oid = tbl
        JOIN pg_dist_partition ON logicalrelid = tbl
        JOIN (SELECT logicalrelid, count(*) FROM pg_dist_shard GROUP BY 1) AS counted (tbl, shards) USING (tbl)
        LEFT JOIN snowflake_id.tied_tables(seed) USING (tbl)
        -- A partition follows its table.
        WHERE NOT relispartition;
END
$$;

-- Gives a table, and those tied to it, back to Citus as they are now.
CREATE OR REPLACE FUNCTION snowflake_id.distributing_statements(seed regclass, widened snowflake_id.table_column[])
RETURNS text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format(
        -- Citus would make local tables of all that are tied to a new reference table, and then refuse to
        -- distribute one that another references. It also needs one connection to each node for such ties.
        CASE WHEN bool_or(kind = 'reference') AND count(*) > 1
             THEN 'SET %2$s = off; SET %3$s = sequential; %1$s RESET %2$s; RESET %3$s;' ELSE '%s' END,
        string_agg(format('SELECT %s;', CASE
            WHEN kind = 'reference' THEN format('create_reference_table(%L)', tbl)
            WHEN kind <> 'distributed' THEN format('citus_add_local_table_to_metadata(%L, cascade_via_foreign_keys => true)', tbl)
            WHEN tbl = leader THEN format('create_distributed_table(%L, %L, shard_count => %s)', tbl, distribution_column, shards)
            ELSE format('create_distributed_table(%L, %L, colocate_with => %L)', tbl, distribution_column, leader) END),
            ' ' ORDER BY array_position('{reference, distributed}', kind), depth, tbl),
        'citus.enable_local_reference_table_foreign_keys', 'citus.multi_shard_modify_mode')
    -- Tables stay colocated with one that is never undistributed, or else with the first to return.
    FROM (SELECT *, first_value(tbl) OVER (PARTITION BY colocation, changes_type ORDER BY depth NULLS FIRST, tbl) AS leader
          FROM snowflake_id.citus_placements(seed, widened)) AS placed
    WHERE depth IS NOT NULL
$$;

-- How to do something to a table while Citus does not manage it.
CREATE OR REPLACE FUNCTION snowflake_id.undistributed_steps(tbl regclass, action text, widened snowflake_id.table_column[] DEFAULT '{}')
RETURNS text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH placed AS MATERIALIZED (SELECT * FROM snowflake_id.citus_placements(tbl, widened))
    SELECT CASE kind
        WHEN 'schema' THEN
            format('Run: SELECT citus_schema_undistribute(%1$L); Then %2$s the table, and run: SELECT citus_schema_distribute(%1$L);',
                   relnamespace::regnamespace, action)
        ELSE concat_ws(' ',
            format('Run: SELECT undistribute_table(%L, cascade_via_foreign_keys => true); Then %s the table, and run:', tbl, action),
            snowflake_id.distributing_statements(tbl, widened),
            (SELECT 'That ends its colocation with ' || string_agg(tbl::text, ', ' ORDER BY tbl::text COLLATE "C")
                    || '. To join it to one of those by the distribution column, widen that column in the same way.'
             FROM placed WHERE NOT changes_type AND colocation IN (SELECT colocation FROM placed WHERE changes_type))) END
    FROM snowflake_id.citus_tables() JOIN pg_class ON oid = tbl
    WHERE tbl = $1
$$;

-- From adopt/citus/tables.sql.
-- Adoption of the tables that Citus manages. Citus passes ALTER TABLE on to every node, but not for
-- an identity, a distribution column, or the type of a column that has a sequence.

-- Those of some columns that are in tables of Citus.
CREATE OR REPLACE FUNCTION snowflake_id.citus_columns(columns snowflake_id.table_column[])
RETURNS TABLE (tbl regclass, col name, num smallint, inherited boolean, is_distribution_column boolean, is_identity boolean)
LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT DISTINCT tbl, col, num, inherited, col IS NOT DISTINCT FROM distribution_column, attidentity <> ''
    FROM unnest(columns)
    JOIN snowflake_id.citus_tables() USING (tbl)
    JOIN pg_attribute ON (attrelid, attnum) = (tbl, num)
$$;

-- The sequences whose columns Citus would not widen, and whether the adoption leaves them unused.
CREATE OR REPLACE FUNCTION snowflake_id.citus_narrow_sequences(plan snowflake_id.adoption)
RETURNS TABLE (tbl regclass, col name, sequence regclass, droppable boolean) LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT tbl, col, sequence, sequence IN (SELECT sequence FROM unnest(plan.sequences) WHERE NOT shared)
    FROM snowflake_id.citus_columns(plan.narrow) JOIN snowflake_id.owned_sequences() AS owned USING (tbl, num)
    WHERE NOT owned.is_identity
$$;

-- The statements that Citus needs around a widening.
CREATE OR REPLACE FUNCTION snowflake_id.citus_statements(plan snowflake_id.adoption)
RETURNS TABLE (after_widening boolean, statement text) LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT step = 3, statement FROM (
        SELECT 1, format('ALTER TABLE %s ALTER COLUMN %I DROP DEFAULT', tbl, col)
        FROM snowflake_id.citus_columns(plan.narrow) WHERE (tbl, col) IN (SELECT tbl, col FROM unnest(plan.moving))
        UNION
        SELECT 2, format('DROP SEQUENCE %s', sequence) FROM snowflake_id.citus_narrow_sequences(plan) WHERE droppable
        UNION
        -- Widening makes a partition's indexes again, and in its shards under names that Citus would not find.
        SELECT 3, format('SELECT pg_catalog.fix_partition_shard_index_names(%L)', tbl)
        FROM snowflake_id.citus_columns(plan.narrow) WHERE pg_partition_root(tbl) = tbl
    ) AS statements (step, statement)
    ORDER BY step, statement COLLATE "C"
$$;

-- The tables of Citus that cannot be adopted from this connection, or in this form.
CREATE OR REPLACE FUNCTION snowflake_id.citus_obstacles(plan snowflake_id.adoption)
RETURNS SETOF snowflake_id.obstacle LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH changed AS MATERIALIZED (
        SELECT DISTINCT tbl FROM snowflake_id.citus_columns(plan.moving || plan.narrow)
    )
    SELECT '0A000', format('Citus changes %s only from the coordinator', tbl), 'Connect to the coordinator.'
    FROM changed WHERE snowflake_id.is_citus_worker()

    UNION ALL
    -- Its triggers and its backfill would not reach the shards.
    SELECT '0A000', format('%s is a table of Citus, whose shards the online form does not cover', tbl),
           'Use snowflake_adopt(). It rewrites no table whose key is bigint already.'
    FROM changed WHERE plan.form = 'online'

    UNION ALL
    SELECT '0A000', format('trigger %I on %s must be made again, which Citus does not allow by default', tgname, tbl),
           'First run: SET citus.enable_unsafe_triggers = on; Then adopt the tables.'
    FROM snowflake_id.narrow_dependencies(plan)
    JOIN snowflake_id.citus_tables() USING (tbl)
    JOIN pg_trigger ON (classid, objid) = (pg_trigger.tableoid, oid)
    WHERE plan.form <> 'table' AND kind <> 'local' AND current_setting('citus.enable_unsafe_triggers', true) = 'off'
$$;

-- The columns that Citus does not alter, with the steps that do.
CREATE OR REPLACE FUNCTION snowflake_id.citus_column_obstacles(plan snowflake_id.adoption)
RETURNS TABLE (rank integer, state text, cause text, hint text, to_undistribute regclass)
LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH changed AS MATERIALIZED (
        -- A worker whose metadata is not synced has only the shards.
        SELECT *, format('ALTER TABLE IF EXISTS %s ALTER COLUMN %I ', tbl, col) AS alter_column,
               (tbl, col) IN (SELECT tbl, col FROM unnest(plan.narrow)) AS is_narrow,
               (tbl, col) IN (SELECT tbl, col FROM unnest(plan.moving)) AS is_moving
        FROM snowflake_id.citus_columns(plan.moving || plan.narrow) WHERE NOT inherited
    )
    SELECT 1, '0A000', format('%s.%I must be widened, but is an identity, which Citus does not change', tbl, col),
           concat_ws(' ', 'Stop inserts, and run:', snowflake_id.on_every_node(alter_column || 'DROP IDENTITY IF EXISTS'),
                     CASE WHEN NOT is_distribution_column THEN 'Then adopt the table with snowflake_adopt().' END),
           CASE WHEN is_distribution_column THEN tbl END
    FROM changed WHERE is_narrow AND is_identity

    UNION ALL
    SELECT 2, '0A000', format('%s.%I must be widened, but is the distribution column', tbl, col), NULL, tbl
    FROM changed WHERE is_narrow AND is_distribution_column AND NOT is_identity

    UNION ALL
    SELECT 3, '2BP01', format('%s.%I must be widened, which Citus does not do while it has a sequence', tbl, col),
           format('Run: %sDROP DEFAULT; Then adopt the table.', alter_column), NULL
    FROM changed
    WHERE is_narrow AND NOT (is_moving OR is_identity) AND (tbl, num) IN (SELECT * FROM snowflake_id.counted_columns())
      -- Dropping a column's own sequence drops the default too.
      AND (tbl, col) NOT IN (SELECT tbl, col FROM snowflake_id.citus_narrow_sequences(plan))

    UNION ALL
    SELECT 4, '2BP01', format('%s.%I must be widened, which Citus does not do while it owns sequence %s', tbl, col, sequence),
           format('Give whatever else uses that sequence another, and run: DROP SEQUENCE %s CASCADE; '
                  'Then adopt the table with snowflake_adopt().', sequence), NULL
    FROM snowflake_id.citus_narrow_sequences(plan) WHERE NOT droppable

    UNION ALL
    -- A default and an identity are in each node's catalog, and not in the shards. These come last,
    -- because their steps start the new IDs.
    SELECT 5, '0A000',
           format('%s.%I is %s, whose default Citus does not change', tbl, col,
                  CASE WHEN is_identity THEN 'an identity' ELSE 'the distribution column' END),
           format('Until each node reports success, run: %s Then adopt the table, which widens what references it.',
                  snowflake_id.on_every_node(concat(
                      CASE WHEN is_identity THEN alter_column || 'DROP IDENTITY IF EXISTS; ' END,
                      alter_column, 'SET DEFAULT ', snowflake_id.default_call(plan.layout)))), NULL
    FROM changed WHERE NOT is_narrow AND (is_identity OR is_distribution_column)
$$;

-- Refuses what Citus would, and readies the transaction for the rest.
--
-- Returns the statements that must come before any other, and has run them.
CREATE OR REPLACE FUNCTION snowflake_id.prepare_citus_adoption(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE plpgsql STRICT
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM snowflake_id.citus_columns(plan.moving || plan.narrow)) THEN
        RETURN;
    END IF;
    RETURN NEXT rtrim(snowflake_id.use_one_connection_per_node(), ';');

    PERFORM snowflake_id.refuse(state, plan.attempt, cause, hint) FROM snowflake_id.citus_numbering_obstacles(plan.layout) ORDER BY cause;
    IF EXISTS (SELECT FROM snowflake_id.citus_column_obstacles(plan)) THEN
        -- The steps in the hint don't look at the IDs, so they are given only if new ones have room.
        PERFORM snowflake_id.require_room(plan, draw => false, explain => false);
        PERFORM snowflake_id.refuse(state, plan.attempt, cause,
            concat_ws(' ', hint, snowflake_id.undistributed_steps(to_undistribute, 'adopt', plan.narrow)),
            string_agg('Also, ' || cause || '.', chr(10)) OVER following)
        FROM snowflake_id.citus_column_obstacles(plan)
        WINDOW following AS (ORDER BY rank, cause COLLATE "C" ROWS BETWEEN 1 FOLLOWING AND 20 FOLLOWING);
    END IF;
END
$$;

-- From adopt/offline/checks.sql.
-- The refusals and notices that every form of adoption shares. They change nothing, so a read-only
-- transaction can run them.

-- Refuses an adoption that cannot proceed, or that would not under a search_path, if one is given.
CREATE OR REPLACE FUNCTION snowflake_id.require_no_obstacle(plan snowflake_id.adoption, path name[])
RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    widens CONSTANT boolean := cardinality(plan.narrow) > 0 OR plan.also_widen IS NOT NULL;
    code snowflake_id.code[];
BEGIN
    PERFORM snowflake_id.require_ownership(plan);
    code := ARRAY(SELECT snowflake_id.routine_code() UNION ALL SELECT snowflake_id.expression_code(plan));
    PERFORM snowflake_id.refuse_obstacles(plan, ARRAY(
        SELECT (state, cause, hint)::snowflake_id.obstacle FROM (
            SELECT 1 AS rank, * FROM snowflake_id.citus_obstacles(plan) WHERE snowflake_id.has_citus()
            UNION ALL SELECT 2, * FROM snowflake_id.key_obstacles(plan)
            UNION ALL SELECT 3, * FROM snowflake_id.widening_obstacles(plan) WHERE widens
            UNION ALL SELECT 4, * FROM snowflake_id.rebuilding_obstacles(plan) WHERE widens AND plan.form <> 'table'
            UNION ALL SELECT 5, * FROM snowflake_id.sequence_obstacles(plan, code)
            UNION ALL SELECT 6, * FROM snowflake_id.operator_obstacles(plan, path) WHERE widens
        ) AS every ORDER BY rank, cause COLLATE "C"
    ), ARRAY(
        SELECT (full_name, cause, remedy)::snowflake_id.doubt FROM (
            SELECT 1 AS rank, * FROM snowflake_id.constraint_doubts(plan)
            UNION ALL SELECT 2, * FROM snowflake_id.code_doubts(plan, code) WHERE cardinality(code) > 0
            UNION ALL SELECT 2, * FROM snowflake_id.trigger_doubts(plan, code) WHERE cardinality(code) > 0
            UNION ALL SELECT 3, * FROM snowflake_id.column_doubts(plan)
            UNION ALL SELECT 4, * FROM snowflake_id.remote_doubts(plan) WHERE widens AND plan.form <> 'online'
        ) AS every ORDER BY rank, cause LIKE '%looks as if%', cause COLLATE "C"));
END
$$;

-- The widened columns that have a copy on another server.
CREATE OR REPLACE FUNCTION snowflake_id.remote_doubts(plan snowflake_id.adoption)
RETURNS SETOF snowflake_id.doubt LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT snowflake_id.dotted_name(tbl, col), format(
               'publication %I sends %s.%I, and a subscriber on which that is narrow would stop at the first new row',
               pubname, tbl, col), 'Widen the column on the subscribers first, and then pass keep_narrow.'
    FROM unnest(plan.narrow) JOIN pg_publication_tables ON format('%I.%I', schemaname, tablename) COLLATE "C" = tbl::text
    UNION ALL
    SELECT snowflake_id.dotted_name(tbl, col),
           format('foreign table %s holds the key, and its remote column cannot be widened from here', tbl),
           'Widen the remote column first, and then pass keep_narrow.'
    FROM unnest(plan.narrow) JOIN pg_foreign_table ON ftrelid = tbl
$$;

-- Whether an adoption is complete already. If so, it tells the caller.
CREATE OR REPLACE FUNCTION snowflake_id.changes_nothing(plan snowflake_id.adoption)
RETURNS boolean LANGUAGE plpgsql STRICT
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF cardinality(plan.moving || plan.narrow) > 0 OR EXISTS (SELECT FROM snowflake_id.default_statements(plan))
       OR EXISTS (SELECT FROM snowflake_id.widened_routines(plan)) THEN
        RETURN false;
    END IF;
    PERFORM snowflake_id.give_notices(plan);
    RETURN true;
END
$$;

-- Tells the caller what an adoption takes time over, and what it changes besides the key.
CREATE OR REPLACE FUNCTION snowflake_id.give_notices(plan snowflake_id.adoption)
RETURNS void LANGUAGE plpgsql STRICT
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    connections CONSTANT integer := current_setting('max_connections');
    -- A rewrite locks what it drops and what it makes: about three locks for each object on the table.
    locks CONSTANT bigint := (SELECT 3 * count(DISTINCT objid) FROM pg_depend
                              WHERE plan.form <> 'online' AND refobjid IN (SELECT tbl FROM unnest(plan.narrow)));
    message text;
BEGIN
    FOR message IN
        SELECT format('%s.%I already has snowflake keys', tbl, col) FROM unnest(plan.keys)
        WHERE tbl NOT IN (SELECT tbl FROM unnest(plan.moving))
        UNION ALL
        (SELECT format('table %s will be locked and rewritten%s', coalesce(pg_partition_root(tbl), tbl),
                       CASE WHEN pg_partition_root(tbl) IS NOT NULL THEN ', with its partitions' END)
         FROM unnest(plan.narrow) WHERE plan.form <> 'online' GROUP BY 1 ORDER BY 1)
        UNION ALL
        SELECT format('sequence %s will be dropped, because Citus widens no column that has one', sequence)
        FROM snowflake_id.citus_narrow_sequences(plan) WHERE snowflake_id.has_citus()
        UNION ALL
        SELECT DISTINCT format('sequence %s stays, because something else draws from it', sequence)
        FROM unnest(plan.sequences) WHERE shared
        UNION ALL
        SELECT format('materialized view %s will be refreshed', relation)
        FROM unnest(plan.dependents) JOIN pg_class ON oid = relation
        WHERE kind = 'view' AND relkind = 'm' AND relispopulated AND plan.form <> 'table'
        UNION ALL
        SELECT format('%s.%I will accept explicit values, which GENERATED ALWAYS refused', tbl, col)
        FROM unnest(plan.moving) JOIN pg_attribute ON (attrelid, attnum, attidentity) = (tbl, num, 'a')
    LOOP
        CONTINUE WHEN NOT snowflake_id.may_be_shown(message);
        RAISE NOTICE '%', message;
    END LOOP;
    FOR message IN
        -- A partition key's columns depend on their own table, also from inside an expression.
        SELECT format('%s is partitioned by ranges of %I', tbl, col)
        FROM unnest(plan.columns) JOIN pg_partitioned_table ON partrelid = tbl AND partstrat = 'r'
        JOIN pg_depend ON (objid, objsubid, refobjid, refobjsubid, deptype) = (tbl, num, tbl, 0, 'i')
        WHERE cardinality(plan.moving) > 0 AND snowflake_id.may_be_shown(tbl::text) ORDER BY 1
    LOOP
        RAISE NOTICE '%, whose values will grow with time and not with rows', message USING HINT = format(
            'Ranges that suited a serial last microseconds. Take new bounds from snowflake_min_id(time, %L).', plan.layout);
    END LOOP;

    IF locks > connections * current_setting('max_locks_per_transaction')::bigint THEN
        RAISE WARNING 'this needs about % locks, and may fail with "out of shared memory"', locks USING HINT =
            format('Raise max_locks_per_transaction to %s, or adopt fewer tables at a time.', 2 * locks / connections);
    END IF;
    IF cardinality(plan.narrow) > 0 THEN
        RAISE WARNING 'prepared statements that return a widened column must be prepared again'
        USING HINT = 'Until then they fail with "cached plan must not change result type". Have clients and pools reconnect.';
    END IF;
    IF plan.also_widen IS NOT NULL AND NOT EXISTS (
        SELECT FROM unnest(plan.narrow) WHERE snowflake_id.dotted_name(tbl, col) COLLATE "default" ~ plan.also_widen
        UNION ALL SELECT FROM snowflake_id.widened_routines(plan)) THEN
        RAISE WARNING 'also_widen "%" matches no smallint or integer column', plan.also_widen
        USING HINT = 'Write a regular expression over schema.table.column, such as ''_id$'', or leave it out.';
    END IF;
END
$$;

-- From adopt/offline/offline.sql.
-- Adoption in one transaction: snowflake_adopt() and snowflake_adopt_all().

-- The statements that lock all that an adoption changes: views from the outermost in, then tables.
--
-- A query locks a view before what the view reads, so the same order avoids deadlocks. Giving a view
-- to its own owner locks it alone, where LOCK would take every table that it reads.
CREATE OR REPLACE FUNCTION snowflake_id.lock_statements(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE WHEN noun IS NULL THEN format('LOCK TABLE %s IN ACCESS EXCLUSIVE MODE', oid::regclass)
                ELSE format('ALTER %s %s OWNER TO %s', noun, oid::regclass, relowner::regrole) END
    FROM pg_class LEFT JOIN unnest(plan.dependents) ON (relation, kind) = (oid, 'view')
    WHERE oid IN (SELECT coalesce(pg_partition_root(tbl), tbl) FROM unnest(plan.locked) AS tbl)
      AND (noun IS NOT NULL OR relkind IN ('r', 'p') AND pg_has_role(relowner, 'USAGE'))
    ORDER BY depth DESC NULLS LAST, oid::regclass::text COLLATE "C"
$$;

-- What an adoption in one transaction runs, once it has its locks.
CREATE OR REPLACE FUNCTION snowflake_id.offline_statements(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY SELECT snowflake_id.drop_statements(plan);
    RETURN QUERY SELECT statement FROM snowflake_id.citus_statements(plan) WHERE NOT after_widening AND snowflake_id.has_citus();
    RETURN QUERY SELECT statement FROM snowflake_id.default_statements(plan) WHERE NOT after_widening;
    IF cardinality(plan.narrow) > 0 THEN
        RETURN QUERY SELECT statement FROM snowflake_id.readded_constraints(plan) WHERE NOT after_widening;
        -- One statement for all of a table's columns rewrites it once.
        RETURN QUERY
            SELECT format('ALTER TABLE %s %s', tbl, string_agg(format(
                'ALTER COLUMN %I TYPE bigint%s', col, CASE WHEN type::text LIKE '%[]' THEN '[]' END), ', ' ORDER BY num))
            FROM unnest(plan.narrow) WHERE NOT inherited GROUP BY tbl
            ORDER BY tbl NOT IN (SELECT tbl FROM unnest(plan.keys)), tbl::text COLLATE "C";
        RETURN QUERY SELECT statement FROM snowflake_id.readded_constraints(plan) WHERE after_widening;
        RETURN QUERY SELECT statement FROM snowflake_id.citus_statements(plan) WHERE after_widening AND snowflake_id.has_citus();
        RETURN QUERY SELECT snowflake_id.restoring_statements(plan);
    END IF;
    RETURN QUERY SELECT statement FROM snowflake_id.default_statements(plan) WHERE after_widening;
    -- Widening discards a column's statistics, which the refresh of a materialized view needs.
    -- Citus can't analyze shards that the same transaction has changed.
    RETURN QUERY
        SELECT DISTINCT format('ANALYZE %s', coalesce(pg_partition_root(tbl), tbl)) COLLATE "C" FROM unnest(plan.narrow)
        WHERE plan.form <> 'table' AND tbl NOT IN (SELECT tbl FROM snowflake_id.citus_tables()) ORDER BY 1;
    RETURN QUERY SELECT snowflake_id.rebuild_statements(plan);
END
$$;

-- Returns statements, and runs them unless this is a dry run.
--
-- The statements fire the user's event triggers and constraints, which need the caller's
-- search_path. So this function and its callers keep it, qualify every name, and use no operator.
CREATE OR REPLACE FUNCTION snowflake_id.run_statements(attempt text, statements text[], dry_run boolean)
RETURNS SETOF text LANGUAGE plpgsql STRICT
AS $$
DECLARE
    statement pg_catalog.text;
    detail pg_catalog.text;
    hint pg_catalog.text;
BEGIN
    FOREACH statement IN ARRAY statements LOOP
        RETURN NEXT pg_catalog.concat(statement, ';');
        CONTINUE WHEN dry_run;
        EXECUTE statement;
    END LOOP;
EXCEPTION
    WHEN object_in_use THEN
        PERFORM snowflake_id.refuse(SQLSTATE, attempt, SQLERRM,
            'Close cursors and run SET CONSTRAINTS ALL IMMEDIATE, or use a transaction of its own.');
    WHEN internal_error THEN
        -- Citus has no SQLSTATE for a transaction that has already used several connections to one node.
        GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
        IF hint OPERATOR(pg_catalog.~) 'citus.multi_shard_modify_mode' THEN
            PERFORM snowflake_id.refuse('25001', attempt, SQLERRM, 'Use a transaction of its own.');
        END IF;
        RAISE;
    WHEN feature_not_supported OR syntax_error_or_access_rule_violation OR dependent_objects_still_exist
      OR data_exception OR integrity_constraint_violation THEN
        GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
        PERFORM snowflake_id.refuse(SQLSTATE, attempt, SQLERRM,
            pg_catalog.concat('Nothing was changed. Remove what stands in the way of: ', statement), detail);
END
$$;

-- Checks and locks for the adoption of some keys, and returns its statements.
--
-- Both forms take the locks, but only snowflake_adopt_all() lists them among its statements.
CREATE OR REPLACE FUNCTION snowflake_id.prepare_offline(
    form text, keys snowflake_id.table_column[], layout snowflake_layout, also_widen text, keep_narrow text,
    dry_run boolean, OUT attempt text, OUT statements text[])
RETURNS record LANGUAGE plpgsql
SET enable_nestloop = off
SET jit = off
SET plan_cache_mode = force_generic_plan
SET quote_all_identifiers = off
SET DateStyle = ISO
SET IntervalStyle = postgres
SET extra_float_digits = 3
AS $$
DECLARE
    plan snowflake_id.adoption;
    locks pg_catalog.text[];
BEGIN
    -- The checks come before any lock, so that an adoption which is refused holds up nobody. They are
    -- repeated if something, such as a new foreign key, got in while this waited for the locks.
    FOR round IN 1..2 LOOP
        plan := snowflake_id.plan_adoption(form, keys, layout, also_widen, keep_narrow);
        IF snowflake_id.changes_nothing(plan) THEN
            RETURN;
        END IF;
        PERFORM snowflake_id.require_no_obstacle(plan, pg_catalog.current_schemas(true));
        PERFORM snowflake_id.require_fresh_snapshots(plan.attempt) WHERE NOT dry_run;
        statements := ARRAY(SELECT snowflake_id.prepare_citus_adoption(plan) WHERE snowflake_id.has_citus());
        locks := ARRAY(SELECT snowflake_id.lock_statements(plan));
        EXIT WHEN dry_run;
        PERFORM snowflake_id.run_statements(plan.attempt, locks, false);
        EXIT WHEN pg_catalog.texteq(snowflake_id.catalog_state(plan), plan.state);
    END LOOP;

    PERFORM snowflake_id.require_room(plan, draw => NOT dry_run, explain => true);
    PERFORM snowflake_id.give_notices(plan);
    attempt := plan.attempt;
    statements := ARRAY(SELECT pg_catalog.unnest(statements)
                        UNION ALL SELECT pg_catalog.unnest(locks) WHERE pg_catalog.textne(form, 'table')
                        UNION ALL SELECT snowflake_id.offline_statements(plan));
END
$$;

-- Moves a serial or identity key to snowflake IDs, and returns the statements that do it.
CREATE OR REPLACE FUNCTION snowflake_adopt(
    tbl regclass,
    col name DEFAULT NULL,
    layout snowflake_layout DEFAULT 'twitter',
    dry_run boolean DEFAULT false,
    also_widen text DEFAULT NULL,
    keep_narrow text DEFAULT NULL
)
RETURNS SETOF text LANGUAGE plpgsql
AS $$
BEGIN
    PERFORM snowflake_id.require_arguments('tbl, layout and dry_run', pg_catalog.num_nulls(tbl, layout, dry_run));
    RETURN QUERY SELECT snowflake_id.run_statements(attempt, statements, dry_run) FROM snowflake_id.prepare_offline(
        'table', ARRAY[snowflake_id.chosen_key(tbl, col)], layout, also_widen, keep_narrow, dry_run);
END
$$;
COMMENT ON FUNCTION snowflake_adopt(regclass, name, snowflake_layout, boolean, text, text) IS
    'Moves a serial or identity key to snowflake IDs, and returns the statements that do it.';

-- Moves many keys to snowflake IDs, makes their views again, and returns the statements that do it.
CREATE OR REPLACE FUNCTION snowflake_adopt_all(
    tables regclass[] DEFAULT NULL,
    layout snowflake_layout DEFAULT 'twitter',
    also_widen text DEFAULT NULL,
    dry_run boolean DEFAULT false,
    keep_narrow text DEFAULT NULL,
    exclude regclass[] DEFAULT NULL
)
RETURNS SETOF text LANGUAGE plpgsql
AS $$
BEGIN
    PERFORM snowflake_id.require_arguments('layout and dry_run', pg_catalog.num_nulls(layout, dry_run));
    RETURN QUERY SELECT snowflake_id.run_statements(attempt, statements, dry_run) FROM snowflake_id.prepare_offline(
        CASE WHEN tables IS NULL THEN 'database' ELSE 'tables' END,
        ARRAY(SELECT snowflake_id.wanted_keys(tables, layout, exclude)), layout, also_widen, keep_narrow, dry_run);
END
$$;
COMMENT ON FUNCTION snowflake_adopt_all(regclass[], snowflake_layout, text, boolean, text, regclass[]) IS
    'Moves many keys to snowflake IDs, makes their views again, and returns the statements that do it.';

-- From adopt/offline/unadopt.sql.
-- snowflake_unadopt(): from snowflake IDs back to a sequence.

-- What snowflake_unadopt() runs.
--
-- The rows that are left say nothing of those that were deleted, so the sequence also goes on above
-- last_issued, which is an expression.
CREATE OR REPLACE FUNCTION snowflake_id.unadoption_statements(key snowflake_id.table_column, last_issued text)
RETURNS SETOF text LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET quote_all_identifiers = off
AS $$
DECLARE
    -- A sequence that the key still owns, and that nothing else uses.
    spare regclass := (
        SELECT min(seqrelid) FROM snowflake_id.owned_sequences() AS owned JOIN pg_sequence ON seqrelid = owned.sequence
        WHERE (tbl, num) = (key.tbl, key.num) AND seqincrement > 0
          AND (seqtypid = 'int8'::regtype OR seqrelid NOT IN (SELECT snowflake_id.citus_sequences()))
          AND seqrelid NOT IN (SELECT refobjid FROM pg_depend));
    sequence text := spare;
    tries integer := 0;
    alter_column text := format('ALTER TABLE %s ALTER COLUMN %I', key.tbl, key.col);
    relation pg_class := (SELECT pg_class FROM pg_class WHERE oid = key.tbl);
    -- An identity can't be null or of a domain, and doesn't reach every partition or child. Citus
    -- starts one again from 1 when it takes a local table into its metadata.
    identity_fits boolean :=
        key.type = 'int8'::regtype AND relation.relkind = 'r' AND NOT snowflake_id.has_citus()
        AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhparent = key.tbl)
        AND (SELECT attnotnull FROM pg_attribute WHERE (attrelid, attnum) = (key.tbl, key.num));
BEGIN
    -- A new one is named as serial would name it.
    WHILE spare IS NULL AND (tries = 0 OR to_regclass(sequence) IS NOT NULL OR to_regtype(sequence) IS NOT NULL) LOOP
        sequence := format('%s.%I', relation.relnamespace::regnamespace,
            snowflake_id.with_suffix(concat(relation.relname, '_', key.col), concat('_seq', nullif(tries, 0))));
        tries := tries + 1;
    END LOOP;
    IF spare IS NOT NULL THEN
        -- This also gives the sequence new storage, so that a rollback undoes the setval() below.
        RETURN QUERY SELECT format('ALTER SEQUENCE %s AS bigint NO MAXVALUE NO CYCLE', sequence)
                     WHERE spare NOT IN (SELECT snowflake_id.citus_sequences());
    ELSIF identity_fits THEN
        RETURN NEXT format('%s DROP DEFAULT', alter_column);
        RETURN NEXT format('%s ADD GENERATED BY DEFAULT AS IDENTITY (SEQUENCE NAME %s)', alter_column, sequence);
    ELSE
        RETURN NEXT format('CREATE SEQUENCE %s', sequence);
        RETURN NEXT format('ALTER SEQUENCE %s OWNER TO %s', sequence, relation.relowner::regrole);
        RETURN NEXT format('ALTER SEQUENCE %s OWNED BY %s.%I', sequence, key.tbl, key.col);
    END IF;
    IF spare IS NOT NULL OR NOT identity_fits THEN
        -- Whoever could insert must still be able to, and may have got that right since the adoption.
        RETURN QUERY
            SELECT format('GRANT USAGE ON SEQUENCE %s TO %s', sequence, snowflake_id.role_name(grantee))
            FROM snowflake_id.inserting_roles(ARRAY[key]) AS grantee
            WHERE grantee <> relation.relowner AND has_sequence_privilege(grantee, spare, 'USAGE, UPDATE') IS NOT TRUE
            ORDER BY 1;
        RETURN NEXT format('%s SET DEFAULT pg_catalog.nextval(%L)', alter_column, sequence);
    END IF;
    RETURN NEXT format('SELECT pg_catalog.setval(%1$L, greatest(pg_catalog.max(%2$I), %4$s, (SELECT last_value FROM %1$s))) FROM %3$s',
                       sequence, key.col, key.tbl, last_issued);
END
$$;

-- Checks and locks for snowflake_unadopt(), and returns its statements.
CREATE OR REPLACE FUNCTION snowflake_id.prepare_unadoption(tbl regclass, col name, dry_run boolean, OUT attempt text, OUT statements text[])
RETURNS record LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    key snowflake_id.table_column := snowflake_id.chosen_key(tbl, col, 'unadopt');
    plan snowflake_id.adoption;
    generated record;
BEGIN
    attempt := concat('unadopt ', tbl);
    plan.attempt := attempt;
    plan.moving := ARRAY[key];
    PERFORM snowflake_id.require_ownership(plan);
    IF NOT dry_run THEN
        PERFORM snowflake_id.require_fresh_snapshots(attempt);
        -- From here on, no greater ID can get in before the sequence is set.
        EXECUTE format('LOCK TABLE %s IN ACCESS EXCLUSIVE MODE', tbl);
    END IF;

    SELECT * INTO generated FROM snowflake_id.generated_columns(ARRAY[key.tbl]) AS drawn WHERE drawn.col = key.col;
    IF FOUND AND key.tbl IN (SELECT managed.tbl FROM snowflake_id.citus_tables() AS managed) THEN
        PERFORM snowflake_id.refuse('0A000', attempt, 'Citus does not alter the sequence or the identity of its tables',
            snowflake_id.undistributed_steps(tbl, 'unadopt'));
    ELSIF FOUND AND generated.bare IS NOT FALSE THEN
        -- Values from a sequence would all have the time of this call, and a delete by age would take them.
        PERFORM snowflake_id.refuse('55000', attempt, format('column %I is generated from the time in its key', attname),
            format('First run: ALTER TABLE %1$s ALTER %2$I DROP EXPRESSION; ALTER TABLE %1$s ALTER %2$I SET DEFAULT now();', tbl, attname))
        FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
        WHERE adrelid = key.tbl AND attgenerated <> '' AND adbin::text ~ format(':varattno %s ', key.num)
          AND '@home@.snowflake_timestamp'::regproc = ANY (snowflake_id.called_functions(adbin::text));
        statements := ARRAY(SELECT snowflake_id.unadoption_statements(key, CASE
            WHEN generated.layout IS NULL THEN format('(%s)::bigint', generated.expression)
            -- This is above the IDs of every node number, up to the tick that the server has reached.
            ELSE format('@home@.snowflake_max_id(snowflake_id.next_time(%1$s), %1$s)',
                        format('%L::@home@.snowflake_layout', generated.layout)) END));
    ELSIF FOUND THEN
        PERFORM snowflake_id.refuse('55000', attempt,
            format('the default of %I, %s, does more than draw an ID', key.col, generated.expression),
            'Its values need not ascend, so a sequence cannot go on from them. Replace the default yourself.');
    ELSIF EXISTS (SELECT FROM snowflake_id.online_objects() WHERE tag = snowflake_id.online_tag(key)) THEN
        PERFORM snowflake_id.refuse('55000', attempt, 'its online adoption is not finished',
            'Run the steps of snowflake_abandon_adoption().');
    ELSIF (key.tbl, key.num) IN (SELECT * FROM snowflake_id.counted_columns()) THEN
        RAISE NOTICE '%.% already takes its values from a sequence', tbl, quote_ident(key.col);
    ELSE
        PERFORM snowflake_id.refuse('55000', attempt, format('column %I has no snowflake default', key.col),
            'Name the column that was adopted.');
    END IF;
END
$$;

-- Gives a key a sequence or an identity that goes on above its IDs, and returns the statements that do
-- it.
CREATE OR REPLACE FUNCTION snowflake_unadopt(tbl regclass, col name DEFAULT NULL, dry_run boolean DEFAULT false)
RETURNS SETOF text LANGUAGE plpgsql
AS $$
DECLARE
    prepared record;
BEGIN
    PERFORM snowflake_id.require_arguments('tbl and dry_run', pg_catalog.num_nulls(tbl, dry_run));
    prepared := snowflake_id.prepare_unadoption(tbl, col, dry_run);
    RETURN QUERY SELECT * FROM snowflake_id.run_statements(prepared.attempt, prepared.statements, dry_run);
END
$$;
COMMENT ON FUNCTION snowflake_unadopt(regclass, name, boolean) IS
    'Gives a key a sequence or an identity that goes on above its IDs, and returns the statements that do it.';

-- From adopt/online/shadows.sql.
-- What an online adoption builds beside the objects that it replaces. A shadow is the bigint column
-- that takes a narrow column's place. A copy is an index or a constraint on the shadows.
--
-- A function that takes the plan is called a fixed number of times. One that is called for each table
-- or index takes only what concerns that object, so planning takes time in step with their number.

-- The name of an object that an online adoption makes.
CREATE OR REPLACE FUNCTION snowflake_id.online_name(tag text, stem text, purpose text)
RETURNS name LANGUAGE sql STABLE STRICT
RETURN snowflake_id.with_suffix(stem, concat('_sf', tag, snowflake_id.digest(concat(stem, ' ', purpose), 6)));

-- A definition, as PostgreSQL prints it, with some names replaced. Names are quoted as in SQL.
--
-- PostgreSQL prints keywords in upper case, so a word that follows one in lower case is part of a
-- type's name. A function's name is followed by a parenthesis, and an option's by an equals sign.
CREATE OR REPLACE FUNCTION snowflake_id.with_names_replaced(definition text, new_names jsonb)
RETURNS text LANGUAGE sql IMMUTABLE
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    SELECT string_agg(
        CASE WHEN before ~ '(::|\m(USING|TABLESPACE|COLLATE|AS|NAME|[a-z]+) |EXTRACT\()$'
               OR after ~ '^([(=]| =>| time$)' THEN token
             ELSE coalesce(new_names ->> token, token) END, '' ORDER BY place)
    FROM (SELECT *, concat(lag(token, 2) OVER in_order, lag(token) OVER in_order) AS before,
                 concat(lead(token) OVER in_order, lead(token, 2) OVER in_order) AS after
          FROM snowflake_id.tokens(definition) WINDOW in_order AS (ORDER BY place)) AS placed
$$;

-- Each narrow column, and the name and type of its shadow.
CREATE OR REPLACE FUNCTION snowflake_id.shadows(plan snowflake_id.adoption)
RETURNS TABLE (tbl regclass, col name, num smallint, shadow name, wide_type regtype) LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    -- Two tables' shadows differ in name, or a NATURAL JOIN would compare them before they are filled.
    -- Those of an adoption that 0.2.0 began are named after the column alone.
    SELECT tbl, col, num,
           coalesce((SELECT attname FROM pg_attribute WHERE (attrelid, attname) = (tbl, snowflake_id.online_name(tag, col, 'shadow'))),
                    snowflake_id.online_name(tag, col, format('shadow in %s', tbl))),
           CASE WHEN type = ANY ('{int2[],int4[]}'::regtype[]) THEN 'int8[]' ELSE 'int8' END::regtype
    FROM unnest(plan.narrow), snowflake_id.online_tag(plan.keys[1]) AS tag
    ORDER BY tbl::text COLLATE "C", num
$$;

DROP TYPE IF EXISTS snowflake_id.shadowed_table CASCADE;
CREATE TYPE snowflake_id.shadowed_table AS (
    tbl regclass,
    schema regnamespace,
    owner regrole,
    -- The narrow columns in their order, and the name and type of each one's shadow.
    cols name[],
    shadows name[],
    wide_types regtype[],
    -- From each column to its shadow, for with_names_replaced().
    new_names jsonb,
    -- The name of the trigger, the function and the check that keep the shadows in step.
    sync_name name
);
COMMENT ON TYPE snowflake_id.shadowed_table IS 'a table that an online adoption gives shadows';

-- Each table that gets shadows.
CREATE OR REPLACE FUNCTION snowflake_id.shadowed_tables(plan snowflake_id.adoption)
RETURNS SETOF snowflake_id.shadowed_table LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    -- Triggers fire in the order of their names. The one that sets the shadows must see what the
    -- others have set, and a tilde sorts after every other ASCII character.
    SELECT tbl, relnamespace, relowner, array_agg(col ORDER BY num), array_agg(shadow ORDER BY num),
           array_agg(wide_type ORDER BY num), jsonb_object_agg(quote_ident(col), quote_ident(shadow)),
           snowflake_id.online_name(tag, '~' || relname, string_agg(col, ' ' ORDER BY num))
    FROM snowflake_id.shadows(plan) JOIN pg_class ON oid = tbl, snowflake_id.online_tag(plan.keys[1]) AS tag
    GROUP BY tbl, relname, relnamespace, relowner, tag
$$;

-- Each index on a narrow column, and the name of its copy.
CREATE OR REPLACE FUNCTION snowflake_id.index_copies(plan snowflake_id.adoption)
RETURNS TABLE (tbl regclass, original regclass, copy name) LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
-- A copy is named after its definition, which must print alike in every session.
SET TimeZone = UTC
AS $$
    SELECT indrelid, indexrelid, snowflake_id.online_name(tag, relname, pg_get_indexdef(indexrelid))
    FROM pg_index JOIN pg_class ON oid = indexrelid, snowflake_id.online_tag(plan.keys[1]) AS tag
    WHERE indexrelid IN (SELECT snowflake_id.narrow_indexes(plan))
$$;

-- Each check, foreign key and NOT NULL on a narrow column, and its copy.
--
-- The original is null for the check that stands for NOT NULL. PostgreSQL takes that check as proof,
-- and so sets NOT NULL without reading the table.
CREATE OR REPLACE FUNCTION snowflake_id.constraint_copies(plan snowflake_id.adoption)
RETURNS TABLE (tbl regclass, referenced regclass, original oid, copy name, definition text, validated boolean)
LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET TimeZone = UTC
AS $$
    WITH original AS MATERIALIZED (
        SELECT *, regexp_replace(pg_get_constraintdef(oid), ' NOT VALID$', '') AS whole
        FROM pg_constraint
        WHERE oid IN (SELECT objid FROM snowflake_id.narrow_dependencies(plan) WHERE classid = 'pg_constraint'::regclass)
          AND contype IN ('c', 'f') AND snowflake_id.tag_in(conname) IS NULL
    ), shadowed AS MATERIALIZED (
        SELECT * FROM snowflake_id.shadowed_tables(plan)
    )
    SELECT conrelid, nullif(confrelid, 0), oid, snowflake_id.online_name(tag, conname, whole),
           CASE contype WHEN 'c' THEN snowflake_id.with_names_replaced(whole, own.new_names) ELSE concat(
               -- Only the second list in parentheses names columns of the referenced table.
               (SELECT string_agg(coalesce(CASE lists WHEN 1 THEN other.new_names ELSE own.new_names END ->> token, token),
                                  '' ORDER BY place)
                FROM (SELECT *, count(*) FILTER (WHERE token = ')') OVER (ORDER BY place) AS lists
                      FROM snowflake_id.tokens(whole)) AS counted),
               -- SET CONSTRAINTS names the original, so the copy must not be the stricter one.
               CASE WHEN condeferrable AND NOT condeferred THEN ' INITIALLY DEFERRED' END) END,
           convalidated
    FROM original
    LEFT JOIN shadowed AS own ON own.tbl::oid = conrelid
    LEFT JOIN shadowed AS other ON other.tbl::oid = confrelid,
    snowflake_id.online_tag(plan.keys[1]) AS tag
    UNION ALL
    SELECT tbl, NULL, NULL, snowflake_id.online_name(tag, col, 'not null'), format('CHECK (%I IS NOT NULL)', shadow), true
    FROM snowflake_id.shadows(plan) JOIN pg_attribute ON (attrelid, attnum) = (tbl, num), snowflake_id.online_tag(plan.keys[1]) AS tag
    WHERE attnotnull
$$;

-- From adopt/online/brief_locks.sql.
-- Takes strong locks without making the application wait long.
--
-- While a request for a lock waits, every later statement on that table waits behind it. So a try
-- lasts at most 200 ms for all of its tables together. Then it lets go of them all, and rests.

-- Whether a relation is a view or a materialized view.
CREATE OR REPLACE FUNCTION snowflake_id.is_view(relation regclass)
RETURNS boolean LANGUAGE sql STABLE STRICT
RETURN EXISTS (SELECT FROM pg_catalog.pg_class WHERE oid = relation AND relkind IN ('v', 'm'));

-- Locks a table or a view, or raises lock_not_available at a deadline.
CREATE OR REPLACE FUNCTION snowflake_id.lock_before(deadline timestamptz, tbl regclass, mode text)
RETURNS void LANGUAGE plpgsql STRICT
SET search_path = pg_catalog, pg_temp
SET lock_timeout = 0
AS $$
BEGIN
    PERFORM set_config('lock_timeout', greatest(1, ceil(extract(epoch FROM deadline - clock_timestamp()) * 1000))::text, true);
    -- Giving a view to its own owner locks it alone and exclusively. LOCK would take every table that it reads.
    EXECUTE CASE WHEN snowflake_id.is_view(tbl)
                 THEN format('ALTER TABLE %s OWNER TO %s', tbl, (SELECT relowner::regrole FROM pg_class WHERE oid = tbl))
                 ELSE format('LOCK TABLE ONLY %s IN %s MODE', tbl, mode) END;
END
$$;

-- Locks tables, and tries again rather than hold up their users.
--
-- Any one order fails for ever against a steady stream of transactions that use the tables in
-- another, so the tries vary it. One stream needs more than an order: an insert into a referencing
-- table holds that table and then reads the key's. So every other try keeps the first table, which
-- is the key's, open to readers until it has the rest. A query locks a view before what the view
-- reads, so most tries take the views first, in the order given.
CREATE OR REPLACE FUNCTION snowflake_id.lock_briefly(tables regclass[], mode text)
RETURNS void LANGUAGE plpgsql STRICT
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    try integer := 0;
    patience interval;
    deadline timestamptz;
    readers_last boolean;
    next_notice timestamptz := '-infinity';
BEGIN
    LOOP
        try := try + 1;
        -- Most tries are short, because one that meets another order of locks can only time out.
        patience := CASE WHEN try % 5 = 0 THEN '200 ms' ELSE '40 ms' END;
        readers_last := try % 2 = 0 AND mode = 'ACCESS EXCLUSIVE' AND cardinality(tables) > 1;
        BEGIN
            -- Autovacuum gives way only to a request that has waited for deadlock_timeout. This lock
            -- can wait so long, because it conflicts with no reader or writer.
            PERFORM snowflake_id.lock_before(clock_timestamp() + 2 * current_setting('deadlock_timeout')::interval,
                                             tbl, 'SHARE UPDATE EXCLUSIVE')
            FROM unnest(tables) AS tbl WHERE NOT snowflake_id.is_view(tbl);

            deadline := clock_timestamp() + patience;
            PERFORM snowflake_id.lock_before(deadline, tables[1], 'SHARE ROW EXCLUSIVE') WHERE readers_last;
            PERFORM snowflake_id.lock_before(deadline, tbl, mode)
            FROM unnest(tables) WITH ORDINALITY AS listed (tbl, place) WHERE place > 1 OR NOT readers_last
            ORDER BY CASE WHEN try % 4 <> 3 AND snowflake_id.is_view(tbl) THEN place END NULLS LAST,
                     CASE WHEN try <= 2 THEN place ELSE hashtext(concat(try, ' ', place)) END;
            -- This never joins the queue. If it did, a reader that then asked to write would be cancelled as a deadlock.
            WHILE readers_last LOOP
                BEGIN
                    EXECUTE format('LOCK TABLE ONLY %s IN ACCESS EXCLUSIVE MODE NOWAIT', tables[1]);
                    EXIT;
                EXCEPTION WHEN lock_not_available THEN
                    IF clock_timestamp() > deadline THEN
                        RAISE;
                    END IF;
                    PERFORM pg_sleep(0.001);
                END;
            END LOOP;
            EXIT;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            IF clock_timestamp() >= next_notice THEN
                RAISE NOTICE 'could not lock % at once, and will keep trying', array_to_string(tables, ', ')
                USING HINT = 'Look for long transactions in pg_stat_activity. It is safe to cancel this.';
                next_notice := clock_timestamp() + interval '10 s';
            END IF;
            PERFORM pg_sleep_for(3 * patience);
        END;
    END LOOP;
    -- The caller's statements may lock more, such as a sequence, and must not wait long either.
    SET LOCAL lock_timeout = '100ms';
END
$$;

-- From adopt/online/backfill.sql.
-- Fills the shadows of the rows that nobody has written since their trigger was made.

-- A query for why an update would change or reject one of some rows; null if none could.
--
-- An update computes a row's generated columns and runs its checks again. They may come out otherwise
-- than when the row was written, if they read the clock or call a function that has been replaced.
CREATE OR REPLACE FUNCTION snowflake_id.stale_row_query(tbl regclass, rows text, with_checks boolean)
RETURNS text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
SET extra_float_digits = 3
AS $$
    SELECT format('SELECT %s FROM ONLY %s WHERE %s AND %1$s IS NOT NULL LIMIT 1', 'CASE ' || string_agg(
               format('WHEN %s THEN %L', condition, format('filling the shadows updates every row of %s, and an old one %s', tbl, outcome)),
               ' ') || ' END', tbl, rows)
    FROM (SELECT format('(%s)::%s::text COLLATE "C" IS DISTINCT FROM %I::text COLLATE "C"',
                        pg_get_expr(adbin, adrelid), format_type(atttypid, atttypmod), attname),
                 format('would get another value in generated column %I', attname)
          FROM pg_attribute JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
          WHERE attrelid = tbl AND attgenerated = 's'
          UNION ALL
          SELECT format('(%s) IS FALSE', pg_get_expr(conbin, conrelid)), format('no longer passes constraint %I', conname)
          FROM pg_constraint
          WHERE (conrelid, contype) = (tbl, 'c') AND convalidated AND with_checks AND snowflake_id.tag_in(conname) IS NULL
         ) AS hazard (condition, outcome)
    HAVING count(*) > 0
$$;

-- Refuses if the query of stale_row_query() finds a row.
--
-- It runs the user's functions, which need the caller's search_path.
CREATE OR REPLACE FUNCTION snowflake_id.require_no_stale_row(attempt text, query text)
RETURNS void LANGUAGE plpgsql STRICT
SET enable_nestloop = on
AS $$
DECLARE
    cause pg_catalog.text;
BEGIN
    BEGIN
        EXECUTE query INTO cause;
    EXCEPTION WHEN data_exception OR integrity_constraint_violation OR plpgsql_error THEN
        cause := pg_catalog.concat('filling the shadows updates every row, and a check or generated column fails on an old one: ', SQLERRM);
    END;
    PERFORM snowflake_id.refuse('55000', attempt, cause,
        'Update those rows first, or drop that constraint, or keep that column''s values with DROP EXPRESSION.')
    WHERE cause IS NOT NULL;
END
$$;

-- Fills the shadows in one batch of pages, and says where to go on. Waits are the tries that met a locked row.
--
-- The update runs the user's checks and index expressions, which need the caller's search_path.
-- Each batch's commit waits for its WAL, so no backlog builds up in front of the application's commits.
CREATE OR REPLACE FUNCTION snowflake_id.fill_batch(
    tbl regclass, cols name[], shadows name[], pages bigint, INOUT page bigint, INOUT waits integer,
    callers_path text DEFAULT pg_catalog.current_setting('search_path'))
RETURNS record LANGUAGE plpgsql STRICT
SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off
SET jit = off
AS $$
DECLARE
    -- Sixteen pages hold at most a few thousand rows.
    next_page CONSTANT bigint := page + 16;
    attempt CONSTANT text := concat('fill ', tbl);
    assignments text;
    unfilled text;
    stale text;
    triggers record;
    fill text;
    skipped boolean;
BEGIN
    -- After a batch that met a locked row, it rests here, and not at the end, where it would hold its locks.
    PERFORM pg_sleep(0.05) WHERE waits > 0;
    SELECT string_agg(format('%I = %I', shadow, col), ', '),
           format('ctid >= ''(%s,0)'' AND ctid < ''(%s,0)'' AND (%s)', page, next_page,
                  string_agg(format('%I IS DISTINCT FROM %I::%s', shadow, col, atttypid::regtype), ' OR '))
    INTO assignments, unfilled
    FROM unnest(cols, shadows) AS pair (col, shadow) JOIN pg_attribute ON (attrelid, attname) = (tbl, shadow);
    -- A check that fails stops the update by itself, but a generated column would change unnoticed.
    stale := snowflake_id.stale_row_query(tbl, unfilled, with_checks => false);
    -- To wait for one row would hold up all that the batch has locked, and could deadlock.
    fill := format('UPDATE ONLY %1$s SET %s WHERE ctid = ANY (ARRAY(SELECT ctid FROM ONLY %1$s WHERE %3$s FOR NO KEY UPDATE SKIP LOCKED))',
                   tbl, assignments, unfilled);

    -- The user's triggers must not fire. The replica role costs no lock, but needs a privilege and doesn't
    -- stop every trigger. Otherwise they are disabled inside this transaction, so no writer finds them off.
    EXECUTE format('LOCK TABLE ONLY %s IN ROW EXCLUSIVE MODE', tbl);
    SELECT string_agg(format('DISABLE TRIGGER %I', tgname), ', ') AS disable, bool_and(tgenabled = 'O') AS are_ordinary,
           string_agg(format('%s TRIGGER %I', snowflake_id.firing_clause(tgenabled), tgname), ', ') AS enable
    INTO triggers FROM pg_trigger
    -- 16 is the bit of UPDATE.
    WHERE tgrelid = tbl AND tgtype & 16 <> 0 AND tgenabled <> 'D' AND NOT tgisinternal AND snowflake_id.tag_in(tgname) IS NULL;
    BEGIN
        -- It tries, because a hosted server may allow this without a privilege that the catalogs show.
        PERFORM set_config('session_replication_role', 'replica', true) WHERE triggers.are_ordinary;
    EXCEPTION WHEN insufficient_privilege THEN
        triggers.are_ordinary := false;
    END;
    IF NOT triggers.are_ordinary THEN
        PERFORM snowflake_id.lock_briefly(ARRAY[tbl], 'SHARE ROW EXCLUSIVE');
        fill := format('ALTER TABLE %1$s %s; %s; ALTER TABLE %1$s %4$s', tbl, triggers.disable, fill, triggers.enable);
    END IF;

    PERFORM set_config('search_path', callers_path, true);
    PERFORM snowflake_id.require_no_stale_row(attempt, stale);
    EXECUTE fill;
    SET LOCAL search_path = pg_catalog, pg_temp;

    EXECUTE format('SELECT EXISTS (SELECT FROM ONLY %s WHERE %s)', tbl, unfilled) INTO skipped;
    waits := CASE WHEN skipped THEN waits + 1 ELSE 0 END;
    IF waits % 200 = 20 THEN
        RAISE NOTICE 'filling %: waiting for a transaction that has locked a row', tbl;
    ELSIF NOT skipped AND 20 * least(next_page, pages) / pages > 20 * page / pages THEN
        RAISE NOTICE 'filling %: % %% of % pages', tbl, 100 * least(next_page, pages) / pages, pages;
    END IF;
    page := CASE WHEN skipped THEN page ELSE next_page END;
END
$$;

-- From adopt/online/positions.sql.
-- What relies on the number or the order of a table's columns. Shadows change the number, and the swap
-- leaves each widened column where its shadow was.

-- The widened columns that the swap leaves at another place in the row.
CREATE OR REPLACE FUNCTION snowflake_id.reordered_columns(plan snowflake_id.adoption)
RETURNS TABLE (tbl regclass, col name) LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH shadow AS MATERIALIZED (
        SELECT tbl, col, shadow, attnum AS shadow_num
        FROM snowflake_id.shadows(plan) LEFT JOIN pg_attribute ON (attrelid, attname) = (tbl, shadow)
    ), placed AS (
        -- A shadow that is yet to be added will come after every column.
        SELECT tbl, col, rank() OVER (PARTITION BY attrelid ORDER BY attnum) AS old_place,
               rank() OVER (PARTITION BY attrelid ORDER BY CASE WHEN col IS NULL THEN attnum ELSE shadow_num END NULLS LAST, attnum) AS new_place
        FROM pg_attribute LEFT JOIN shadow ON (tbl, col) = (attrelid, attname)
        WHERE attrelid IN (SELECT tbl FROM shadow) AND attnum > 0 AND NOT attisdropped
          AND (attrelid, attname) NOT IN (SELECT tbl, shadow FROM shadow)
    )
    SELECT tbl, col FROM placed WHERE col IS NOT NULL AND old_place <> new_place ORDER BY tbl::text COLLATE "C", old_place
$$;

-- The functions that would fail or mix up values once a table has shadows.
--
-- PostgreSQL records nothing about a function body that is a string, so this reads its tokens.
CREATE OR REPLACE FUNCTION snowflake_id.positional_functions(plan snowflake_id.adoption)
RETURNS SETOF snowflake_id.obstacle LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    WITH shadowed AS MATERIALIZED (
        SELECT oid AS tbl, relname, reltype, relnamespace FROM pg_class WHERE oid IN (SELECT tbl FROM unnest(plan.narrow))
    ), routine AS MATERIALIZED (
        SELECT oid, prorettype, prolang, prosqlbody IS NOT NULL AS is_parsed, body
        FROM snowflake_id.routine_code() JOIN pg_proc ON oid = objid
        WHERE named || run_for && ARRAY(SELECT tbl FROM shadowed) OR prorettype IN (SELECT reltype FROM shadowed)
    ), form (verb, pattern) AS (
        -- Each captures the name of a table.
        SELECT verb, replace(replace(replace(pattern, '<star>', 'SELECT (?:[^;]*[,.] ?)?\* (?:,[^;]*)?'),
            '<table>', '(?:ONLY )?((?:(?:"[^"]+"|[[:alpha:]_]\w*)\.)?(?:"[^"]+"|[[:alpha:]_]\w*\M))'), ' ', '\s*')
        FROM (VALUES
            ('inserts', '\mINSERT INTO <table>(?: AS \w+)?[\s(]+(?:VALUES|SELECT|TABLE|WITH|OVERRIDING)\M'),
            ('inserts', '\mMERGE INTO <table>[^;]*\mINSERT VALUES\M'),
            ('inserts', '\mCOPY <table> FROM\M'),
            ('copies', '\mINSERT INTO [\w".]+ (?:\([^)]*\) )?\(? (?:<star>FROM|TABLE) <table>'),
            ('copies', '\m(?:DELETE FROM|UPDATE) <table>[^;]*\mRETURNING (?:\w+\.)?\*[^;]*\mINSERT INTO[^;]*[\s.]\*'),
            ('copies', '<table> % ROWTYPE.*\mINSERT INTO[^;]*(?:VALUES \(|SELECT|,) \w+\.\*'),
            ('copies', '\m<star>INTO (?:STRICT )?\w+ ,[^;]*\mFROM <table>'),
            ('copies', '\m<star>FROM <table>[^;]*\mINTO (?:STRICT )?\w+ ,'),
            ('copies', '\m<star>FROM <table>[^;()]*\m(?:UNION|EXCEPT|INTERSECT)\M'),
            ('copies', '\m(?:UNION|EXCEPT|INTERSECT)(?: ALL)? <star>FROM <table>'),
            ('returns', '(?:^|\mRETURN QUERY )(?:<star>FROM|TABLE) <table>')) AS patterns (verb, pattern)
    ), mention AS MATERIALIZED (
        SELECT oid, prorettype, verb, name[cardinality(name)]::name AS relname, name[cardinality(name) - 1] AS schema_name
        FROM routine, form, regexp_matches(body, pattern, 'gi') AS found, parse_ident(found[1]) AS name WHERE NOT is_parsed
    ), habit (routine, tbl, habit) AS (
        SELECT oid, tbl, CASE verb WHEN 'inserts' THEN 'inserts into %s without naming the columns' END
        FROM mention JOIN shadowed USING (relname)
        WHERE (schema_name IS NULL OR to_regnamespace(quote_ident(schema_name)) = relnamespace) AND CASE verb
            WHEN 'inserts' THEN tbl IN (SELECT tbl FROM snowflake_id.reordered_columns(plan))
            WHEN 'returns' THEN prorettype <> ALL (ARRAY[reltype, 'void'::regtype]) ELSE true END
        UNION
        SELECT tgfoid, tbl, NULL FROM shadowed JOIN pg_trigger ON tgrelid = tbl JOIN routine ON routine.oid = tgfoid
        WHERE body ~* '\mINSERT\M[^;]*(\mVALUES\s*\(|\mSELECT\s|,)[\s(]*(NEW|OLD|\$\d)[\s)]*\.\s*\*'
           OR tgfoid IN (SELECT oid FROM mention WHERE verb = 'copies' AND relname IN (tgnewtable, tgoldtable))
        UNION
        SELECT oid, tbl, 'builds rows of %s from a list of columns' FROM routine JOIN shadowed ON reltype = prorettype
        WHERE (prolang = (SELECT oid FROM pg_language WHERE lanname = 'sql') OR body ~* '\mRETURN (QUERY\M|(NEXT )?(ROW )?\()')
          AND (is_parsed OR body !~* '(\mSELECT|\mRETURNING|[,.]) ?\*')
          AND NOT EXISTS (SELECT FROM pg_attribute
                          WHERE attrelid = tbl AND attnum > 0 AND NOT attisdropped AND snowflake_id.tag_in(attname) IS NULL
                            AND strpos(lower(body), lower(attname)) = 0)
    )
    SELECT '2BP01', format('function %s %s, but the columns will change in number and order',
                           routine::regprocedure, format(coalesce(habit, 'passes on the * of %s'), tbl::regclass)),
           'Have it name the columns that it inserts and copies, and return the table''s rows as SELECT *. '
           'Or use snowflake_adopt_all().'
    FROM habit
$$;

-- The views and other stored expressions that go by the positions of columns.
CREATE OR REPLACE FUNCTION snowflake_id.positional_definitions(plan snowflake_id.adoption)
RETURNS SETOF snowflake_id.obstacle LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    WITH shadowed AS MATERIALIZED (
        SELECT oid::regclass::text COLLATE "C" AS name, reltype FROM pg_class WHERE oid IN (SELECT tbl FROM unnest(plan.narrow))
    ), remade AS MATERIALIZED (
        SELECT classid, objid,
               CASE kind WHEN 'query' THEN pg_get_viewdef(relation)
                         ELSE (SELECT string_agg(line, ' ') FROM snowflake_id.attachment_statements(kind, objid) AS line) END AS definition
        FROM unnest(plan.dependents) WHERE kind IN ('query', 'rule', 'policy')
    ), tree (classid, objid, tree) AS (
        SELECT classid, objid, tree::text FROM snowflake_id.stored_trees()
        UNION ALL SELECT tableoid, oid, prosqlbody::text FROM pg_proc WHERE oid >= 16384
    ), found (classid, objid) AS (
        -- ROW(...)::orders, or a constant of that type, would have a null for each widened column.
        SELECT classid, objid
        FROM shadowed
        JOIN pg_depend ON (refclassid, refobjid) = ('pg_type'::regclass, reltype)
        JOIN tree USING (classid, objid)
        WHERE tree ~ format(':row_typeid %1$s |:consttype %1$s [^}]*:constisnull false', reltype)
        UNION
        -- An index on the whole row would not match rows that have changed their shape.
        SELECT 'pg_class'::regclass, indexrelid FROM pg_index
        WHERE indrelid IN (SELECT tbl FROM unnest(plan.narrow)) AND concat(indexprs, indpred) ~ ':varattno 0 '
        UNION
        -- A rule's RETURNING list stands for the columns of its own table, in their order.
        SELECT tableoid, oid FROM pg_rewrite
        WHERE ev_class IN (SELECT tbl FROM unnest(plan.narrow)) AND strpos(ev_action::text, ':returningList (') > 0
        UNION
        -- PostgreSQL prints a list of aliases, which goes by position, after every function in FROM.
        SELECT classid, objid
        FROM remade JOIN tree USING (classid, objid), regexp_matches(tree, ':funcexpr \{FUNCEXPR :funcid \d+ :funcresulttype (\d+)', 'g') AS type
        WHERE type[1]::oid IN (SELECT reltype FROM shadowed)
        UNION
        -- It may print one after a join that has an alias, once both sides have a column of one name.
        SELECT classid, objid FROM remade JOIN tree USING (classid, objid)
        WHERE tree ~ ':alias \{[^}]*\} :eref \{[^}]*\} :rtekind 2 '
        UNION
        -- Such a list after a table.
        SELECT classid, objid
        FROM remade, LATERAL (SELECT token, lead(token, 3) OVER (ORDER BY place) AS third FROM snowflake_id.tokens(definition)) AS tokens
        WHERE token COLLATE "C" IN (SELECT name FROM shadowed) AND third = '('
    )
    SELECT '2BP01', format('%s goes by the positions of columns that will be replaced', snowflake_id.described(classid, objid)),
           'Drop it, and create it again after the swap. Or use snowflake_adopt_all().'
    FROM found
$$;

-- From adopt/online/expressions.sql.
-- Finds, before the first step, what would only fail hours later: an expression that has no meaning for
-- bigint. It changes nothing. It has PostgreSQL parse each one over stand-ins, which are WITH queries
-- that have the tables' names and their columns' new types.

-- Why the types in a query that returns no rows do not fit, or null.
CREATE OR REPLACE FUNCTION snowflake_id.type_error_in(query text, path text)
RETURNS text LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM set_config('search_path', path, true);
    EXECUTE query;
    RETURN NULL;
EXCEPTION
    WHEN undefined_function OR ambiguous_function OR cannot_coerce OR datatype_mismatch THEN
        RETURN SQLERRM;
    -- A stand-in lacks more than rows: for one, the primary key that a GROUP BY may rely on.
    WHEN syntax_error_or_access_rule_violation OR feature_not_supported OR object_not_in_prerequisite_state THEN
        RETURN NULL;
END
$$;

-- Each index, check, policy, trigger and view on a narrow column, and why it would fail, or null.
CREATE OR REPLACE FUNCTION snowflake_id.errors_on_bigint(plan snowflake_id.adoption)
RETURNS TABLE (object text, error text) LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE dependent AS MATERIALIZED (
        SELECT * FROM unnest(plan.dependents)
    ), changed (relation, depth, query) AS MATERIALIZED (
        SELECT tbl, 0, 'SELECT ' || string_agg(format(
            'NULL::%s AS %I', coalesce(wide_types[array_position(cols, attname)], atttypid::regtype), attname), ', ' ORDER BY attnum)
        FROM snowflake_id.shadowed_tables(plan) JOIN pg_attribute ON attrelid = tbl AND NOT attisdropped GROUP BY tbl
        UNION ALL
        SELECT relation, depth, rtrim(pg_get_viewdef(relation), ';') FROM dependent WHERE kind = 'view'
    ), short AS MATERIALIZED (
        -- A WITH query takes a table's place only where the table is named without its schema.
        SELECT jsonb_object_agg(relation::text, quote_ident(relname)) AS names FROM changed JOIN pg_class ON oid = relation
    ), stand_in AS MATERIALIZED (
        SELECT relation::oid, depth, format('%I AS (%s)', relname, snowflake_id.with_names_replaced(query, (TABLE short))) AS clause
        FROM changed JOIN pg_class ON oid = relation
    ), expression (classid, objid, relation, list) AS MATERIALIZED (
        SELECT classid, objid, relation, string_agg(CASE classid WHEN 'pg_trigger'::regclass
            THEN format('(SELECT %s FROM %s new, %2$s old)',
                        substring(pg_get_triggerdef(objid), ' WHEN (.*) EXECUTE FUNCTION '), relation::regclass)
            ELSE pg_get_expr(tree, relation) END, ', ')
        FROM snowflake_id.stored_trees()
        WHERE classid NOT IN ('pg_rewrite'::regclass, 'pg_attrdef'::regclass) AND objid IN (
            SELECT objid FROM snowflake_id.narrow_dependencies(plan) UNION SELECT snowflake_id.narrow_indexes(plan)
            UNION SELECT objid FROM dependent WHERE kind IN ('policy', 'trigger'))
        GROUP BY 1, 2, 3
        UNION ALL
        SELECT 'pg_class'::regclass, relation, relation, '1' FROM dependent WHERE kind = 'view'
    ), reading (reader, source) AS MATERIALIZED (
        SELECT DISTINCT CASE kind WHEN 'query' THEN relation::oid ELSE objid END, refobjid
        FROM dependent JOIN pg_depend USING (classid, objid)
        WHERE kind IN ('query', 'policy') AND refclassid IN ('pg_class'::regclass, 'pg_proc'::regclass)
    ), needed (objid, relation) AS (
        SELECT objid, unnest(ARRAY[objid, relation]) FROM expression
        UNION
        SELECT objid, source FROM needed JOIN reading ON reader = relation
    ), operator_path AS MATERIALIZED (
        -- A definition can't name the schema of the "=" behind USING or IS DISTINCT FROM.
        SELECT concat_ws(', ', 'pg_catalog', string_agg(DISTINCT oprnamespace::regnamespace::text, ', '), 'pg_temp')
        FROM (SELECT classid, objid FROM dependent UNION SELECT classid, objid FROM expression) AS object
        JOIN pg_depend USING (classid, objid)
        JOIN pg_operator ON (refclassid, refobjid) = (pg_operator.tableoid, oid)
    ), frame AS (
        -- Each is nested in the one before, because a view may have the name of its table, in another schema.
        SELECT objid, string_agg(format('WITH %s SELECT FROM (', clause), '' ORDER BY depth) AS opening,
               string_agg(') AS nested', '') AS closing
        FROM needed JOIN stand_in USING (relation) GROUP BY objid
    )
    SELECT pg_describe_object(classid, objid, 0),
           snowflake_id.type_error_in(concat(opening, snowflake_id.with_names_replaced(
               format('SELECT %s FROM %s WHERE false', list, relation::regclass), (TABLE short)), closing), (TABLE operator_path))
    FROM expression JOIN frame USING (objid)
    -- A function that will be widened too has no stand-in.
    WHERE objid NOT IN (SELECT objid FROM needed WHERE relation IN (SELECT routine FROM snowflake_id.widened_routines(plan)))
$$;

-- From adopt/online/obstacles.sql.
-- What an online adoption refuses, beyond what every adoption does.

-- What this online adoption has made so far and cannot use.
CREATE OR REPLACE FUNCTION snowflake_id.leftover_obstacles(plan snowflake_id.adoption)
RETURNS SETOF snowflake_id.obstacle LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH object AS MATERIALIZED (
        SELECT * FROM snowflake_id.online_objects() WHERE tag = snowflake_id.online_tag(plan.keys[1])
    )
    SELECT '55000', format('the tables or the arguments have changed since it began, and its %s %I no longer fits them', kind, name),
           'Pass the also_widen that it began with. Or run the steps of snowflake_abandon_adoption(), and begin again.'
    FROM object
    WHERE tbl IS NOT NULL AND (kind = 'trigger' AND NOT valid OR (tbl, name) NOT IN (
        SELECT tbl, unnest(shadows || sync_name) FROM snowflake_id.shadowed_tables(plan)
        UNION ALL SELECT tbl, copy FROM snowflake_id.index_copies(plan)
        UNION ALL SELECT tbl, copy FROM snowflake_id.constraint_copies(plan)))

    UNION ALL
    -- Its step ran in another session than the check of its search_path did.
    SELECT '42725', format('%s lacks the operator %s of its original', pg_describe_object(classid, id, 0), refobjid::regoperator),
           'Drop it, and run the remaining steps with that operator''s schema on the search_path.'
    FROM (SELECT 'pg_class'::regclass, original::oid, tbl, copy FROM snowflake_id.index_copies(plan)
          UNION ALL SELECT 'pg_constraint'::regclass, original, tbl, copy FROM snowflake_id.constraint_copies(plan)
         ) AS copies (classid, objid, tbl, name)
    JOIN object USING (tbl, name)
    JOIN pg_depend USING (classid, objid)
    WHERE refclassid = 'pg_operator'::regclass AND refobjid IN (SELECT oid FROM pg_operator WHERE oprname = '=')
      AND (id, refobjid) NOT IN (SELECT objid, refobjid FROM pg_depend WHERE refclassid = 'pg_operator'::regclass)

    UNION ALL
    -- As a view does that was made with SELECT * after the first step.
    SELECT '2BP01', format('%s depends on shadow column %s.%I', pg_describe_object(classid, objid, 0), tbl, name),
           'Make it again without that column.'
    FROM object
    JOIN pg_attribute ON (attrelid, attname) = (tbl, name)
    JOIN pg_depend ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, tbl, attnum)
    WHERE classid = ANY ('{pg_rewrite,pg_policy,pg_proc}'::regclass[])
$$;

-- The tables that cannot be given shadows, and the indexes and constraints that cannot be copied.
CREATE OR REPLACE FUNCTION snowflake_id.shadow_obstacles(plan snowflake_id.adoption)
RETURNS SETOF snowflake_id.obstacle LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH locked AS MATERIALIZED (
        SELECT oid::regclass AS tbl, * FROM pg_class
        -- A table that only has a policy or the like made again may be of any kind.
        WHERE oid IN (SELECT unnest(plan.locked) EXCEPT (SELECT relation FROM unnest(plan.dependents) EXCEPT SELECT tbl FROM unnest(plan.columns)))
    ), shadowed AS MATERIALIZED (
        SELECT * FROM snowflake_id.shadowed_tables(plan)
    ), copied AS MATERIALIZED (
        SELECT * FROM snowflake_id.index_copies(plan) JOIN pg_index ON indexrelid = original
    )
    SELECT '0A000', format('%s is not an ordinary table, but is partitioned, inherited or temporary', tbl),
           'The online form changes ordinary tables only. Use snowflake_adopt().'
    FROM locked
    WHERE relkind <> 'r' OR relpersistence = 't' OR oid IN (SELECT unnest(ARRAY[inhrelid, inhparent]) FROM pg_inherits)

    UNION ALL
    SELECT '42501', format('you do not own table %s', tbl),
           'Run it as a role that owns the tables at both ends of each foreign key.'
    FROM locked WHERE NOT pg_has_role(relowner, 'USAGE')

    UNION ALL
    SELECT '42501', format('you or the owner of %s may not create in schema %s', tbl, schema),
           'Grant CREATE on that schema, or run it as a superuser.'
    FROM shadowed
    WHERE NOT current_setting('is_superuser')::boolean
      AND NOT (has_schema_privilege(schema, 'CREATE') AND has_schema_privilege(owner, schema, 'CREATE'))

    UNION ALL
    SELECT '42501', format('row-level security may hide rows of %s from the backfill', tbl),
           'Run it as a role with BYPASSRLS.'
    FROM shadowed WHERE row_security_active(tbl)

    UNION ALL
    SELECT '0A000', format('%s is in publication %I, whose subscribers would lack its shadow columns', tbl, pubname),
           'Use snowflake_adopt(), after widening the columns on the subscribers.'
    FROM shadowed JOIN pg_publication_tables ON format('%I.%I', schemaname, tablename) COLLATE "C" = tbl::text

    UNION ALL
    SELECT '0A000', format('rule %I on %s would rewrite the backfill''s updates', rulename, tbl),
           'Drop the rule, or use snowflake_adopt_all().'
    FROM shadowed JOIN pg_rewrite ON ev_class = tbl
    WHERE ev_type = '2' AND ev_enabled <> 'D'

    UNION ALL
    SELECT '55000', format('constraint %I on %s is not validated, and may reject the backfill''s updates', conname, tbl),
           'Validate it, or drop it.'
    FROM shadowed JOIN pg_constraint ON conrelid = tbl
    WHERE contype IN ('c', 'n') AND NOT convalidated AND to_jsonb(pg_constraint) -> 'conenforced' IS DISTINCT FROM 'false'
      AND snowflake_id.tag_in(conname) IS NULL

    UNION ALL
    -- The bits of FOR EACH ROW and BEFORE, and of INSERT or UPDATE.
    SELECT '55000', format('trigger %I on %s would fire after the one that keeps the shadow columns in step', tgname, tbl),
           'Give it a name that starts with an ASCII letter.'
    FROM shadowed JOIN pg_trigger ON tgrelid = tbl
    WHERE tgtype & 3 = 3 AND tgtype & 20 <> 0 AND tgname > sync_name AND snowflake_id.tag_in(tgname) IS NULL

    UNION ALL
    SELECT '0A000', format('%s.%I must be widened, but is generated', tbl, col), 'Use snowflake_adopt().'
    FROM unnest(plan.narrow) JOIN pg_attribute ON (attrelid, attnum) = (tbl, num)
    WHERE attgenerated <> '' OR attidentity <> '' AND (tbl, num) NOT IN (SELECT tbl, num FROM unnest(plan.keys))

    UNION ALL
    SELECT '2BP01', format('%s depends on %s.%I, which must be replaced', pg_describe_object(classid, objid, 0), tbl, col),
           'Drop it, and create it again after the swap.'
    FROM snowflake_id.narrow_dependencies(plan)
    WHERE classid <> ALL ('{pg_class,pg_constraint,pg_attrdef,pg_rewrite,pg_trigger,pg_policy,pg_proc}'::regclass[])

    UNION ALL
    SELECT '0A000', format('index %s %s, so it cannot be copied concurrently', original,
                           CASE WHEN indisexclusion THEN 'is for an exclusion constraint'
                                WHEN indisvalid THEN 'is for a deferrable constraint' ELSE 'is invalid' END),
           'Drop it, or use snowflake_adopt().'
    FROM copied WHERE indisexclusion OR NOT indimmediate OR NOT indisvalid

    UNION ALL
    SELECT '2BP01', format('foreign key %I of %s needs index %s, which must be replaced', conname, conrelid::regclass, original),
           'Drop that foreign key, and add it again after the swap.'
    FROM copied JOIN pg_constraint ON conindid = original AND contype = 'f'
    WHERE (tbl, oid) NOT IN (SELECT tbl, objid FROM snowflake_id.narrow_dependencies(plan))

    UNION ALL
    SELECT '42883', format('%s would not work on bigint: %s', object, error), 'Drop it, or make it work on bigint.'
    FROM snowflake_id.errors_on_bigint(plan) WHERE error IS NOT NULL
$$;

-- The materialized views that would keep the application waiting.
--
-- A materialized view that is made again must be refreshed before the swap lets go of its locks.
CREATE OR REPLACE FUNCTION snowflake_id.refresh_obstacles(plan snowflake_id.adoption)
RETURNS SETOF snowflake_id.obstacle LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE reading (reader, source) AS MATERIALIZED (
        SELECT reader, source FROM snowflake_id.rule_sources() WHERE is_view
        UNION ALL
        SELECT inhparent, inhrelid FROM pg_inherits
    ), touched (view, relation) AS (
        SELECT relation, oid FROM unnest(plan.dependents) JOIN pg_class ON oid = relation
        WHERE kind = 'view' AND relkind = 'm' AND relispopulated
        UNION
        SELECT view, source FROM touched JOIN reading ON reader = relation
    )
    SELECT '54000', format('materialized view %s would be refreshed under the swap''s locks, and with what it reads it holds %s',
                           view, pg_size_pretty(sum(pg_relation_size(relation)))),
           format('The limit is 8 MB. Run REFRESH MATERIALIZED VIEW %s WITH NO DATA, and refresh it after the swap.', view)
    FROM touched GROUP BY view
    -- The fill makes tables grow, and that must not stop an adoption which has begun.
    HAVING sum(pg_relation_size(relation)) > pg_size_bytes(CASE
        WHEN snowflake_id.online_tag(plan.keys[1]) IN (SELECT tag FROM snowflake_id.online_objects()) THEN '32 MB' ELSE '8 MB' END)
$$;

-- Refuses an online adoption that cannot proceed.
CREATE OR REPLACE FUNCTION snowflake_id.require_no_online_obstacle(plan snowflake_id.adoption, reorder boolean, path name[])
RETURNS void LANGUAGE sql
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT snowflake_id.refuse_obstacles(plan, ARRAY(
        SELECT found FROM snowflake_id.leftover_obstacles(plan) AS found ORDER BY cause COLLATE "C"));
    SELECT snowflake_id.require_no_obstacle(plan, path);
    SELECT snowflake_id.refuse_obstacles(plan, ARRAY(
        SELECT (state, cause, hint)::snowflake_id.obstacle FROM (
            SELECT 1 AS rank, * FROM snowflake_id.shadow_obstacles(plan)
            UNION ALL SELECT 3, * FROM snowflake_id.positional_functions(plan)
            UNION ALL SELECT 3, * FROM snowflake_id.positional_definitions(plan)
            UNION ALL SELECT 4, * FROM snowflake_id.refresh_obstacles(plan)
            UNION ALL
            SELECT 5, '55000', format('%s.%I would move to the end of the row', tbl, col),
                   'INSERT and COPY without a list of columns would then put values in the wrong columns. '
                   'If your application always names them, pass reorder => true. Otherwise use snowflake_adopt_all().'
            FROM snowflake_id.reordered_columns(plan) WHERE NOT reorder
        ) AS every ORDER BY rank, cause COLLATE "C"));
$$;

-- From adopt/online/swap.sql.
-- The last step of an online adoption, in which the shadows and copies take their originals' places.
-- It runs under exclusive locks, so none of its statements may read a table. The one exception is the
-- refresh of a materialized view, which refresh_obstacles() keeps small.

-- Takes back every grant on a shadow.
--
-- A shadow got its column's grants in the first step, and some may have been revoked from the column since.
-- Only its grantor can revoke a grant, and only while it holds the privilege, so the owner goes last.
CREATE OR REPLACE FUNCTION snowflake_id.revoking_statements(tbl regclass, shadow name)
RETURNS text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(string_agg(array_to_string(snowflake_id.as_grantor(tbl, grantor, revocation), '; '),
                               '; ' ORDER BY grantor = relowner, ordinality DESC), '')
    FROM pg_attribute JOIN pg_class ON oid = attrelid,
         aclexplode(nullif(attacl, '{}')) WITH ORDINALITY,
         format('REVOKE %s (%I) ON %s FROM %s CASCADE', privilege_type, shadow, tbl, snowflake_id.role_name(grantee)) AS revocation
    WHERE (attrelid, attname) = (tbl, shadow)
$$;

-- Gives a shadow the name and the properties of its column.
CREATE OR REPLACE FUNCTION snowflake_id.column_swap(tbl regclass, col name, num smallint, shadow name, keeps_default boolean)
RETURNS SETOF text LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
DECLARE
    alter_table text := format('ALTER TABLE %s ', tbl);
    attribute record;
    -- From PostgreSQL 18, NOT NULL is a constraint with a name.
    not_null pg_constraint := (SELECT pg_constraint FROM pg_constraint WHERE (conrelid, contype, conkey[1]) = (tbl, 'n', num));
BEGIN
    SELECT attnotnull, attacl INTO attribute FROM pg_attribute WHERE (attrelid, attnum) = (tbl, num);
    RETURN NEXT format('EXECUTE snowflake_id.revoking_statements(%L, %L)', tbl, shadow);
    RETURN NEXT alter_table || format('RENAME COLUMN %I TO %I', shadow, col);
    IF attribute.attnotnull THEN
        -- The validated check spares this a read of the table, so it is dropped only afterwards.
        RETURN NEXT alter_table || CASE
            WHEN not_null.oid IS NULL THEN format('ALTER COLUMN %I SET NOT NULL', col)
            ELSE format('ADD CONSTRAINT %I %s', not_null.conname, pg_get_constraintdef(not_null.oid)) END;
        RETURN NEXT alter_table || format('DROP CONSTRAINT %I', snowflake_id.online_name(snowflake_id.tag_in(shadow), col, 'not null'));
        RETURN QUERY SELECT snowflake_id.label_statements('pg_constraint'::regclass, not_null.oid);
    END IF;
    RETURN QUERY
        SELECT alter_table || format('ALTER COLUMN %I SET DEFAULT %s', col, pg_get_expr(adbin, adrelid))
        FROM pg_attrdef WHERE (adrelid, adnum) = (tbl, num) AND keeps_default;
    RETURN QUERY SELECT snowflake_id.column_properties(tbl, num);
    RETURN QUERY SELECT snowflake_id.grant_statements(tbl, attribute.attacl, col) WHERE attribute.attacl IS NOT NULL;
    RETURN QUERY SELECT snowflake_id.label_statements('pg_class'::regclass, tbl, num);
END
$$;

-- Gives the copy of an index its name, its constraint and its properties.
CREATE OR REPLACE FUNCTION snowflake_id.index_swap(shadowed snowflake_id.shadowed_table, original regclass, copy name)
RETURNS SETOF text LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
DECLARE
    key pg_constraint := (SELECT pg_constraint FROM pg_constraint
                          WHERE (conrelid, conindid) = (shadowed.tbl, original) AND contype IN ('p', 'u'));
BEGIN
    IF key.oid IS NULL THEN
        RETURN NEXT format('ALTER INDEX %s.%I RENAME TO %I', shadowed.schema, copy, (SELECT relname FROM pg_class WHERE oid = original));
    ELSE
        RETURN NEXT format('ALTER TABLE %s ADD CONSTRAINT %I %s USING INDEX %I', shadowed.tbl, key.conname,
                           CASE key.contype WHEN 'p' THEN 'PRIMARY KEY' ELSE 'UNIQUE' END, copy);
        RETURN QUERY SELECT snowflake_id.label_statements('pg_constraint'::regclass, key.oid);
    END IF;
    -- An index has its own names for its columns, which \d shows.
    RETURN QUERY
        SELECT format('ALTER TABLE %s RENAME COLUMN %I TO %I', original, shadow, in_index.attname)
        FROM pg_index
        CROSS JOIN unnest(shadowed.cols, shadowed.shadows) AS pair (col, shadow)
        JOIN pg_attribute AS in_table ON (in_table.attrelid, in_table.attname) = (shadowed.tbl, col)
        JOIN pg_attribute AS in_index
            ON (in_index.attrelid, in_index.attnum) = (original, array_position(indkey::smallint[], in_table.attnum) + 1)
        WHERE indexrelid = original ORDER BY in_index.attnum;
    RETURN QUERY SELECT snowflake_id.index_properties(original);
    RETURN QUERY SELECT snowflake_id.label_statements('pg_class'::regclass, original);
END
$$;

-- The PL/pgSQL statements that the swap runs.
CREATE OR REPLACE FUNCTION snowflake_id.swap_statements(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- The statements that are shared with the offline form are SQL, which PL/pgSQL might read otherwise.
    as_sql CONSTANT text := 'EXECUTE %L';
BEGIN
    -- The originals go first, which frees their names. A column gets its NOT NULL before its primary
    -- key, which would otherwise read the table to check for nulls.
    RETURN QUERY SELECT format(as_sql, snowflake_id.drop_statements(plan));
    -- A sequence would be dropped with the column that owns it.
    RETURN QUERY SELECT format('ALTER SEQUENCE %s OWNED BY %s.%I', sequence, tbl, shadow) COLLATE "C"
                 FROM snowflake_id.shadows(plan) JOIN snowflake_id.owned_sequences() USING (tbl, num)
                 WHERE NOT is_identity ORDER BY 1;
    RETURN QUERY SELECT format(as_sql, statement) FROM snowflake_id.default_statements(plan) WHERE NOT after_widening;
    RETURN QUERY SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', tbl, conname) COLLATE "C"
                 FROM snowflake_id.constraint_copies(plan) JOIN pg_constraint ON oid = original ORDER BY 1;
    RETURN QUERY SELECT format('DROP TRIGGER %I ON %s; DROP FUNCTION %s.%1$I()', sync_name, tbl, schema) COLLATE "C"
                 FROM snowflake_id.shadowed_tables(plan) ORDER BY 1;
    -- This drops the column's indexes too, and the check that it equals its shadow.
    RETURN QUERY SELECT format('ALTER TABLE %s DROP COLUMN %I', tbl, col) FROM snowflake_id.shadows(plan);

    RETURN QUERY SELECT snowflake_id.column_swap(tbl, col, num, shadow, (tbl, num) NOT IN (SELECT tbl, num FROM unnest(plan.moving)))
                 FROM snowflake_id.shadows(plan);
    RETURN QUERY SELECT snowflake_id.index_swap(shadowed, original, copy)
                 FROM snowflake_id.index_copies(plan) JOIN snowflake_id.shadowed_tables(plan) AS shadowed USING (tbl)
                 ORDER BY original::text COLLATE "C";
    RETURN QUERY SELECT unnest(format('ALTER TABLE %s RENAME CONSTRAINT %I TO %I', tbl, copy, conname) || ARRAY(
                     SELECT format('ALTER TABLE %s ALTER CONSTRAINT %I DEFERRABLE INITIALLY IMMEDIATE', tbl, conname)
                     WHERE condeferrable AND NOT condeferred
                     UNION ALL SELECT snowflake_id.label_statements('pg_constraint'::regclass, original)))
                 FROM snowflake_id.constraint_copies(plan) JOIN pg_constraint ON oid = original
                 ORDER BY tbl::text COLLATE "C", copy;
    RETURN QUERY SELECT format(as_sql, statement) FROM snowflake_id.default_statements(plan) WHERE after_widening;
    RETURN QUERY SELECT format(as_sql, snowflake_id.rebuild_statements(plan));
END
$$;

-- From adopt/online/steps.sql.
-- The steps of an online adoption, and whether the catalogs show each as done.
--
-- A step runs only if the one before it is done, which guards.sql sees to. That can't guard
-- CREATE INDEX CONCURRENTLY, which must be a statement by itself. So the first step takes each
-- index's name with a placeholder, an empty sequence, and a guarded step frees the name just before
-- the index is due. While the name is taken, IF NOT EXISTS makes the statement do nothing.

DROP TYPE IF EXISTS snowflake_id.online_step CASCADE;
CREATE TYPE snowflake_id.online_step AS (
    -- One of shadows, fill, name, index, constraint, validation and swap.
    kind text,
    tbl regclass,
    -- The trigger, index or constraint by which the catalogs show that the step is done.
    object name
);
COMMENT ON TYPE snowflake_id.online_step IS 'what a step of an online adoption does, and to what';

-- Whether the catalogs show a step as done. The swap never is, since after it there are no steps.
CREATE OR REPLACE FUNCTION snowflake_id.is_done(step snowflake_id.online_step)
RETURNS boolean LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE
        WHEN step.kind = 'shadows' THEN EXISTS (SELECT FROM pg_trigger WHERE (tgrelid, tgname) = (step.tbl, step.object))
        WHEN step.kind IN ('name', 'index') THEN EXISTS (SELECT FROM pg_index WHERE indexrelid = index AND indisvalid)
            -- Before the table has its shadows, the name is free only because it has not been taken yet.
            OR step.kind = 'name' AND index IS NULL AND EXISTS (
                   SELECT FROM pg_trigger WHERE tgrelid = step.tbl AND snowflake_id.tag_in(tgname) = snowflake_id.tag_in(step.object))
        ELSE EXISTS (SELECT FROM pg_constraint WHERE (conrelid, contypid, conname) = (step.tbl, 0, step.object)
                                                 AND (convalidated OR step.kind = 'constraint')) END
    FROM to_regclass((SELECT relnamespace::regnamespace || '.' || quote_ident(step.object) FROM pg_class WHERE oid = step.tbl)) AS index
$$;

-- Gives a table its shadows, their trigger and the placeholders of their indexes.
CREATE OR REPLACE FUNCTION snowflake_id.shadow_statements(shadowed snowflake_id.shadowed_table, index_copies name[])
RETURNS SETOF text LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
DECLARE
    sync_function text := format('%s.%I()', shadowed.schema, shadowed.sync_name);
    parts record;
    narrow record;
    placeholder text;
BEGIN
    SELECT string_agg(format('ADD COLUMN %I %s', shadow, type), ', ') AS columns,
           string_agg(format('%I IS NOT DISTINCT FROM %I::%s', shadow, col, type), ' AND ') AS in_step,
           string_agg(format('NEW.%I IS DISTINCT FROM NEW.%I::%s', shadow, col, type), ' OR ') AS out_of_step,
           -- %I would not quote the words that only PL/pgSQL reserves, such as "by".
           string_agg(format('NEW.%I := NEW."%s";', shadow, replace(col, '"', '""')), ' ') AS assignments
    INTO parts FROM unnest(shadowed.cols, shadowed.shadows, shadowed.wide_types) AS pair (col, shadow, type);

    -- The check refuses a write that gets past the trigger. Once validated, it proves that none was lost.
    RETURN NEXT format('ALTER TABLE %s %s, ADD CONSTRAINT %I CHECK (%s) NOT VALID',
                       shadowed.tbl, parts.columns, shadowed.sync_name, parts.in_step);
    RETURN NEXT format('CREATE FUNCTION %s RETURNS trigger LANGUAGE plpgsql AS %L',
                       sync_function, format('BEGIN %s RETURN NEW; END', parts.assignments));
    RETURN NEXT format('ALTER FUNCTION %s OWNER TO %s', sync_function, shadowed.owner);
    RETURN NEXT format('CREATE TRIGGER %I BEFORE INSERT OR UPDATE ON %s FOR EACH ROW WHEN (%s) EXECUTE FUNCTION %s',
                       shadowed.sync_name, shadowed.tbl, parts.out_of_step, sync_function);
    RETURN NEXT format('ALTER TABLE %s ENABLE ALWAYS TRIGGER %I', shadowed.tbl, shadowed.sync_name);

    -- SELECT * needs a grant on every column, and the fill stores values as the shadow's settings say.
    FOR narrow IN
        SELECT attnum, attacl, shadow
        FROM unnest(shadowed.cols, shadowed.shadows) AS pair (col, shadow) JOIN pg_attribute ON (attrelid, attname) = (shadowed.tbl, col)
        ORDER BY attnum
    LOOP
        RETURN QUERY SELECT snowflake_id.grant_statements(shadowed.tbl, narrow.attacl, narrow.shadow) WHERE narrow.attacl IS NOT NULL;
        RETURN QUERY SELECT snowflake_id.with_names_replaced(statement, shadowed.new_names)
                     FROM snowflake_id.column_properties(shadowed.tbl, narrow.attnum) AS statement;
    END LOOP;

    FOR placeholder IN SELECT format('%s.%I', shadowed.schema, unnest(index_copies)) LOOP
        RETURN NEXT format('CREATE SEQUENCE %s', placeholder);
        RETURN NEXT format('ALTER SEQUENCE %s OWNER TO %s', placeholder, shadowed.owner);
        RETURN NEXT format('ALTER SEQUENCE %s OWNED BY %s.%I', placeholder, shadowed.tbl, shadowed.shadows[1]);
    END LOOP;
END
$$;

-- Drops the placeholder of an index, or what an interrupted build left.
CREATE OR REPLACE FUNCTION snowflake_id.name_freeing_statement(tbl regclass, copy regclass)
RETURNS text LANGUAGE plpgsql STRICT
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_sequence WHERE seqrelid = copy) THEN
        RETURN format('DROP SEQUENCE %s', copy);
    END IF;
    PERFORM snowflake_id.lock_briefly(ARRAY[tbl], 'ACCESS EXCLUSIVE');
    -- Another connection may have been building it.
    RETURN CASE WHEN (SELECT indisvalid FROM pg_index WHERE indexrelid = copy) THEN '' ELSE format('DROP INDEX %s', copy) END;
END
$$;

-- Makes the copy of a foreign key act after its original.
--
-- A foreign key acts through triggers, which fire in the order of their names. Those end in an OID,
-- and 100000 sorts before 99999. If the copy acted first, the shadow's trigger would undo its update:
-- the user's triggers would fire twice, and SET DEFAULT would fail. A letter sorts after every digit.
CREATE OR REPLACE FUNCTION snowflake_id.late_firing_statements(tbl regclass, copy name)
RETURNS text LANGUAGE sql STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(string_agg(format('ALTER TRIGGER %I ON %s RENAME TO %I',
                                      tgname, tgrelid::regclass, replace(tgname, '_a_', '_a_z')), '; '), '')
    FROM pg_constraint JOIN pg_trigger AS own ON tgconstraint = pg_constraint.oid
    WHERE (conrelid, conname) = (tbl, copy) AND starts_with(tgname, 'RI_ConstraintTrigger_a_')
      AND EXISTS (SELECT FROM pg_trigger
                  WHERE tgrelid = own.tgrelid AND tgconstraint <> own.tgconstraint
                    AND starts_with(tgname, 'RI_ConstraintTrigger_a_') AND tgname > own.tgname)
$$;

-- Every step of an online adoption, in order, with the locks that its guard takes.
--
-- Each phase needs the one before it. The trigger comes before the fill, so that no write is missed.
-- The indexes come before the constraints, because a foreign key needs a unique index on the shadow.
CREATE OR REPLACE FUNCTION snowflake_id.online_steps(plan snowflake_id.adoption)
RETURNS TABLE (place bigint, step snowflake_id.online_step, title text, body text, locks regclass[])
LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
-- The swap is known by its text, which must print alike in every session.
SET TimeZone = UTC
AS $$
    WITH shadowed AS MATERIALIZED (
        SELECT *, whole FROM snowflake_id.shadowed_tables(plan) AS whole
    ), indexes AS MATERIALIZED (
        SELECT tbl, original, copy, format('%s.%I', schema, copy) AS qualified, new_names
        FROM snowflake_id.index_copies(plan) JOIN shadowed USING (tbl)
    ), constraints AS MATERIALIZED (
        SELECT * FROM snowflake_id.constraint_copies(plan)
    ), steps (phase, subject, part, kind, tbl, object, title, body, locks) AS (
        SELECT 1, tbl::text, 1, 'shadows', tbl, sync_name, format('add shadow columns to %s', tbl),
               array_to_string(ARRAY(SELECT snowflake_id.shadow_statements(whole, copies)), '; '), ARRAY[tbl]
        FROM shadowed LEFT JOIN (SELECT tbl, array_agg(copy ORDER BY copy) AS copies FROM indexes GROUP BY tbl) AS copies USING (tbl)
        UNION ALL
        SELECT 2, tbl::text, 1, 'fill', tbl, sync_name, format('fill the shadow columns of %s', tbl),
               -- A row beyond the table's present end will have gone through the trigger.
               format('DECLARE page bigint := 0; waits integer := 0; '
                      'pages bigint := pg_catalog.pg_relation_size(%1$L) / %6$s; BEGIN WHILE page < pages LOOP '
                      'SELECT * INTO page, waits FROM snowflake_id.fill_batch(%1$L, %2$L, %3$L, pages, page, waits); '
                      'COMMIT; END LOOP; END; ALTER TABLE %1$s VALIDATE CONSTRAINT %4$I; ANALYZE %1$s (%5$s)',
                      tbl, cols, shadows, sync_name,
                      (SELECT string_agg(quote_ident(shadow), ', ') FROM unnest(shadows) AS shadow),
                      current_setting('block_size')), NULL
        FROM shadowed
        UNION ALL
        SELECT 3, qualified, 1, 'name', tbl, copy, format('make way for the copy of index %s', original),
               format('EXECUTE snowflake_id.name_freeing_statement(%L, %L::text)', tbl, qualified), NULL
        FROM indexes
        UNION ALL
        SELECT 3, qualified, 2, 'index', tbl, copy, format('copy index %s', original),
               format('CREATE %sINDEX CONCURRENTLY IF NOT EXISTS %I ON %s %s',
                      CASE WHEN is_unique THEN 'UNIQUE ' END, copy, tbl, snowflake_id.with_names_replaced(body, new_names)), NULL
        FROM indexes, snowflake_id.index_definition(original)
        UNION ALL
        SELECT 4, concat(tbl, copy), 1, 'constraint', tbl, copy, format('add constraint %I to %s', copy, tbl),
               concat(format('ALTER TABLE %s ADD CONSTRAINT %I %s NOT VALID', tbl, copy, definition),
                      CASE WHEN referenced IS NOT NULL THEN format('; EXECUTE snowflake_id.late_firing_statements(%L, %L)', tbl, copy) END),
               array_remove(ARRAY[nullif(referenced, tbl)::regclass, tbl], NULL)
        FROM constraints
        UNION ALL
        SELECT 4, concat(tbl, copy), 2, 'validation', tbl, copy, format('validate constraint %I of %s', copy, tbl),
               format('ALTER TABLE %s VALIDATE CONSTRAINT %I', tbl, copy), NULL
        FROM constraints WHERE validated
        UNION ALL
        SELECT 5, '', 1, 'swap', (plan.keys[1]).tbl, NULL, 'swap',
               array_to_string(ARRAY(SELECT snowflake_id.swap_statements(plan)), '; '), NULL
    )
    SELECT row_number() OVER (ORDER BY phase, subject COLLATE "C", part), (kind, tbl, object)::snowflake_id.online_step, title, body, locks
    FROM steps
$$;

-- From adopt/online/guards.sql.
-- The guards with which the steps start, so that a step does nothing out of turn or on tables that have changed.
--
-- Only the swap can't be undone, so only its guard plans the whole adoption again. The guard of any
-- other step looks at one table, and so takes no longer when there are many.

-- Stands for a table's columns, and the names of what is on it, apart from what an online adoption
-- makes.
CREATE OR REPLACE FUNCTION snowflake_id.table_digest(tbl regclass)
RETURNS text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET quote_all_identifiers = off
SET enable_nestloop = on
AS $$
    SELECT snowflake_id.digest(string_agg(fact, ' ' ORDER BY fact COLLATE "C"), 12)
    FROM (SELECT concat(attname, ' ', atttypid::regtype) FROM pg_attribute WHERE attrelid = tbl AND attnum > 0 AND NOT attisdropped
          UNION SELECT (pg_identify_object(classid, objid, 0)).identity FROM pg_depend
                WHERE (refclassid, refobjid, deptype) = ('pg_class'::regclass, tbl, 'a')
          UNION SELECT inhrelid::regclass::text FROM pg_inherits WHERE inhparent = tbl OR inhrelid = tbl
          UNION SELECT pubname FROM pg_publication
         ) AS facts (fact)
    WHERE fact !~ '_sf[0-9a-f]{12}'
$$;

-- Refuses a step that is stale or out of turn.
CREATE OR REPLACE FUNCTION snowflake_id.require_turn(title text, unchanged boolean, earlier_done boolean)
RETURNS void LANGUAGE sql
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT snowflake_id.refuse('55000', title,
        CASE WHEN unchanged THEN 'an earlier step is not done' ELSE 'the tables have changed since this step was written' END,
        'Run snowflake_adopt_online() again, for the remaining steps.')
    WHERE (unchanged AND earlier_done) IS NOT TRUE
$$;

-- Takes a step's locks. It returns false if the step is done, and refuses one that is stale or out of turn.
CREATE OR REPLACE FUNCTION snowflake_id.begin_step(
    title text, step snowflake_id.online_step, previous snowflake_id.online_step, digest text, locks regclass[])
RETURNS boolean LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
BEGIN
    PERFORM snowflake_id.require_fresh_snapshots(title);
    IF snowflake_id.is_done(step) THEN
        RAISE NOTICE 'done already: %', title;
        RETURN false;
    END IF;
    PERFORM snowflake_id.require_turn(
        title, snowflake_id.table_digest(step.tbl) = digest, coalesce(snowflake_id.is_done(previous), true));
    IF locks IS NULL THEN
        RETURN true;
    END IF;
    -- Another connection may get in first, so it looks again under the locks.
    PERFORM snowflake_id.lock_briefly(locks, 'ACCESS EXCLUSIVE');
    RETURN snowflake_id.begin_step(title, step, previous, digest, NULL);
END
$$;

DROP TYPE IF EXISTS snowflake_id.online_request CASCADE;
CREATE TYPE snowflake_id.online_request AS (
    tbl regclass, col name, layout snowflake_layout, also_widen text, keep_narrow text, reorder boolean
);
COMMENT ON TYPE snowflake_id.online_request IS 'the arguments of snowflake_adopt_online()';

-- Takes the locks of the swap; returns false if it is done, and refuses if it is stale or out of turn.
CREATE OR REPLACE FUNCTION snowflake_id.begin_swap(title text, request snowflake_id.online_request, digest text)
RETURNS boolean LANGUAGE plpgsql STRICT
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
SET jit = off
SET plan_cache_mode = force_generic_plan
SET quote_all_identifiers = off
SET DateStyle = ISO
SET IntervalStyle = postgres
SET extra_float_digits = 3
AS $$
DECLARE
    plan snowflake_id.adoption := snowflake_id.plan_adoption(
        'online', ARRAY[snowflake_id.chosen_key(request.tbl, request.col)], request.layout, request.also_widen, request.keep_narrow);
BEGIN
    PERFORM snowflake_id.require_fresh_snapshots(title);
    IF snowflake_id.changes_nothing(plan) THEN
        RETURN false;
    END IF;
    BEGIN
        PERFORM snowflake_id.require_no_online_obstacle(plan, request.reorder, NULL);
        PERFORM snowflake_id.require_turn(begin_swap.title, bool_or((step).kind = 'swap' AND snowflake_id.digest(body, 12) = digest),
                                          bool_and((step).kind = 'swap' OR snowflake_id.is_done(step)))
        FROM snowflake_id.online_steps(plan);
        -- The rollback frees the locks that printing the views took, before what may be a long wait.
        RAISE no_data_found;
    EXCEPTION WHEN no_data_found THEN
    END;
    PERFORM snowflake_id.require_room(plan, draw => true, explain => false);

    -- Planning takes too long to do under the locks. It is done again only if it has gone stale.
    PERFORM snowflake_id.lock_briefly(request.tbl || array_remove(plan.locked, request.tbl), 'ACCESS EXCLUSIVE');
    IF snowflake_id.catalog_state(plan) <> plan.state THEN
        RETURN snowflake_id.begin_swap(title, request, digest);
    END IF;
    RETURN true;
END
$$;

-- The steps that are not done, each as one statement with its guard.
CREATE OR REPLACE FUNCTION snowflake_id.remaining_steps(plan snowflake_id.adoption, request snowflake_id.online_request)
RETURNS SETOF text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH steps AS MATERIALIZED (
        SELECT *, snowflake_id.is_done(step) AS done FROM snowflake_id.online_steps(plan)
    ), chained AS (
        -- Each waits for the remaining step before it, and so for all of them.
        SELECT *, coalesce(lag(step) OVER (PARTITION BY done ORDER BY place), lag(step) OVER (ORDER BY place)) AS previous FROM steps
    )
    SELECT CASE (step).kind
        WHEN 'index' THEN body || ';'
        -- The swap also locks sequences, which can't be done ahead. If one is in use, it starts again.
        WHEN 'swap' THEN snowflake_id.do_block(format(
            'LOOP BEGIN IF NOT snowflake_id.begin_swap(%L, %L, %L) THEN RETURN; END IF; %s; EXIT; '
            'EXCEPTION WHEN lock_not_available THEN '
            'RAISE NOTICE ''the swap met a lock, and will try again''; PERFORM pg_catalog.pg_sleep(1); END; END LOOP',
            title, request, snowflake_id.digest(body, 12), body))
        ELSE snowflake_id.do_block(format('IF NOT snowflake_id.begin_step(%L, %L, %L, %L, %L) THEN RETURN; END IF; %s',
                                          title, step, previous, snowflake_id.table_digest((step).tbl), locks, body)) END
    FROM chained WHERE NOT done ORDER BY place
$$;

-- From adopt/online/online.sql.
-- snowflake_adopt_online() and snowflake_abandon_adoption().

-- Returns the remaining steps that move a key to snowflake IDs while its tables stay in use.
--
-- It runs the user's checks and generated columns, which need the caller's search_path. So it keeps
-- that, qualifies every name, and uses no operator.
CREATE OR REPLACE FUNCTION snowflake_adopt_online(
    tbl regclass,
    col name DEFAULT NULL,
    layout snowflake_layout DEFAULT 'twitter',
    also_widen text DEFAULT NULL,
    keep_narrow text DEFAULT NULL,
    reorder boolean DEFAULT false
)
RETURNS SETOF text LANGUAGE plpgsql
SET enable_nestloop = off
SET jit = off
SET plan_cache_mode = force_generic_plan
SET quote_all_identifiers = off
SET DateStyle = ISO
SET IntervalStyle = postgres
SET extra_float_digits = 3
AS $$
DECLARE
    key snowflake_id.table_column;
    plan snowflake_id.adoption;
    moved record;
    timeout CONSTANT pg_catalog.text := pg_catalog.current_setting('statement_timeout');
BEGIN
    PERFORM snowflake_id.require_arguments('tbl, layout and reorder', pg_catalog.num_nulls(tbl, layout, reorder));
    key := snowflake_id.chosen_key(tbl, col);
    plan := snowflake_id.plan_adoption('online', ARRAY[key], layout, also_widen, keep_narrow);
    IF snowflake_id.changes_nothing(plan) THEN
        RETURN;
    END IF;
    PERFORM snowflake_id.require_no_online_obstacle(plan, reorder, pg_catalog.current_schemas(true));
    PERFORM snowflake_id.require_room(plan, draw => false, explain => true);
    PERFORM snowflake_id.give_notices(plan);
    PERFORM snowflake_id.require_no_stale_row(plan.attempt, snowflake_id.stale_row_query(shadowed.tbl, 'true', with_checks => true))
    FROM snowflake_id.shadowed_tables(plan) AS shadowed WHERE NOT snowflake_id.is_done(('fill', shadowed.tbl, sync_name));
    FOR moved IN SELECT * FROM snowflake_id.reordered_columns(plan) LOOP
        RAISE NOTICE '% will move to the end of the row', snowflake_id.object_name(moved.tbl, moved.col);
    END LOOP;
    IF pg_catalog.textne(timeout, '0') THEN
        RAISE WARNING 'statement_timeout is %, and would cancel a longer step', timeout
        USING HINT = 'Set it to 0 in the session that runs the steps.';
    END IF;
    RETURN QUERY SELECT snowflake_id.remaining_steps(plan, (tbl, key.col, layout, also_widen, keep_narrow, reorder));
END
$$;
COMMENT ON FUNCTION snowflake_adopt_online(regclass, name, snowflake_layout, text, text, boolean) IS
    'Returns the remaining steps that move a key to snowflake IDs while its tables stay in use.';

-- Returns the step that undoes an online adoption which has not reached its swap.
CREATE OR REPLACE FUNCTION snowflake_abandon_adoption(tbl regclass, col name DEFAULT NULL)
RETURNS SETOF text LANGUAGE plpgsql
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
        -- Indexes and placeholders go with the shadows. Dropping a foreign key locks both of its tables.
        SELECT snowflake_id.do_block(format('PERFORM snowflake_id.lock_briefly(%L, ''ACCESS EXCLUSIVE''); %s',
            ARRAY(SELECT DISTINCT locked FROM unnest(array_agg(made.tbl) || array_agg(confrelid::regclass)) AS locked
                  WHERE locked::oid <> 0),
            string_agg(CASE kind WHEN 'trigger' THEN format('DROP TRIGGER IF EXISTS %I ON %s', name, made.tbl)
                                 WHEN 'function' THEN format('DROP FUNCTION IF EXISTS %s', id::regprocedure)
                                 ELSE format('ALTER TABLE %s DROP %s IF EXISTS %I', made.tbl, upper(kind), name) END,
                       '; ' ORDER BY rank, made.tbl, name)))
        FROM snowflake_id.online_objects() AS made
        JOIN unnest('{trigger,function,constraint,column}'::text[]) WITH ORDINALITY AS dropped (kind, rank) USING (kind)
        LEFT JOIN pg_constraint ON kind = 'constraint' AND oid = id
        WHERE tag = ANY (tags) HAVING count(*) > 0;
    IF NOT FOUND THEN
        RAISE NOTICE '%.% is not in the middle of an online adoption', tbl, quote_ident(key.col);
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_abandon_adoption(regclass, name) IS
    'Returns the step that undoes an online adoption which has not reached its swap.';

-- From portable/health.sql.
-- The parts of snowflake_health() that differ from the extension's. It runs with the rights of the
-- role that ran this file.

CREATE OR REPLACE FUNCTION snowflake_id.health_parts()
RETURNS text[] LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
RETURN ARRAY['generator', 'layout', 'width', 'partition', 'serial'];
COMMENT ON FUNCTION snowflake_id.health_parts IS 'the groups of findings that snowflake_health() gathers';

CREATE OR REPLACE FUNCTION snowflake_id.server_status(OUT node_id integer)
LANGUAGE sql VOLATILE
SET search_path = pg_catalog, pg_temp
RETURN pg_sequence_last_value('snowflake_id.twitter_state') & 1023;
COMMENT ON FUNCTION snowflake_id.server_status IS 'what the shared findings need to know of the generator';

-- From health/server.sql.
-- The findings that concern no table.

-- Findings on the layouts that column defaults use.
CREATE OR REPLACE FUNCTION snowflake_id.layout_findings()
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE sql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH calls AS MATERIALIZED (
        SELECT tbl, col, layout, own_node, node, layout_error FROM snowflake_id.generator_uses()
    ), used AS MATERIALIZED (
        SELECT DISTINCT layout, own_node, node FROM calls WHERE layout IS NOT NULL
    ), layouts AS MATERIALIZED (
        SELECT *
        FROM (SELECT layout FROM used UNION VALUES ('twitter'::@home@.snowflake_layout)) AS each,
             snowflake_id.layout_facts(layout),
             snowflake_id.next_time(layout) AS next_time,
             LATERAL (SELECT snowflake_id.layout_epoch(layout) + interval '1 hour') AS first_hour (starts_at),
             -- The last tick counts as the end, since any call may be the one that uses it up.
             LATERAL (SELECT @home@.snowflake_max_id(next_time, layout)
                             = @home@.snowflake_max_id('infinity'::timestamptz, layout)) AS last_tick (has_ended)
    )
    SELECT 'layout_ended', 'error', layout::text,
           format('layout "%s" ran out at %s', layout, expires_at),
           CASE WHEN expires_at <= now()
                THEN 'Drop its columns'' defaults, and adopt a layout that lasts longer and gives larger IDs.'
                ELSE 'IDs lead the clock that far. If they are wrongly ahead, run snowflake_rewind().' END
    FROM layouts
    WHERE has_ended

    UNION ALL
    SELECT 'layout_ending', 'warning', layout::text,
           format('layout "%s" runs out at %s', layout, expires_at),
           'Drop its columns'' defaults, and adopt a layout that lasts longer and gives larger IDs.'
    FROM layouts
    WHERE NOT has_ended AND expires_at - interval '5 years' < next_time

    UNION ALL
    SELECT 'layout_not_started', 'error', layout::text,
           format('layout "%s" does not start until %s', layout, starts_at),
           'Check the server''s clock, or use an earlier epoch.'
    FROM layouts
    WHERE starts_at > next_time

    UNION ALL
    SELECT 'layout_invalid', 'error', name, format('the default of %s fails: %s', name, layout_error),
           'Give it a preset such as ''js53'', a spec, or no argument for the default layout.'
    FROM calls, snowflake_id.object_name(tbl, col) AS name
    WHERE layout_error IS NOT NULL

    UNION ALL
    SELECT 'node_does_not_fit', 'error', layout::text,
           format('node number %s does not fit layout "%s"', number, layout),
           format('Give %s a number below %s.',
                  CASE WHEN own_node THEN 'this server' ELSE 'snowflake_nextval_as(), in column defaults,' END, nodes)
    FROM used, snowflake_id.layout_facts(layout),
         coalesce(node, CASE WHEN own_node THEN (SELECT node_id FROM snowflake_id.server_status()) END) AS number
    WHERE number NOT BETWEEN 0 AND nodes - 1
$$;

-- From health/widths.sql.
-- Finds columns whose type can't hold the IDs that are put into them.

CREATE OR REPLACE FUNCTION snowflake_id.domain_bases()
RETURNS TABLE (domain oid, base oid, base_typmod integer) LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- Only the innermost of nested domains can have a length.
    WITH RECURSIVE resolved (domain, base, base_typmod) AS (
        SELECT d.oid, d.typbasetype, d.typtypmod
        FROM pg_type AS d JOIN pg_type AS under ON under.oid = d.typbasetype
        WHERE under.typtype <> 'd'
        UNION ALL
        SELECT d.oid, base, base_typmod FROM resolved JOIN pg_type AS d ON d.typbasetype = domain
    )
    TABLE resolved
$$;
COMMENT ON FUNCTION snowflake_id.domain_bases IS 'the type and the length under each domain';

CREATE OR REPLACE FUNCTION snowflake_id.width_findings()
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE sql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
AS $$
    -- A partition has the types of its root, which therefore stands for it. Finding a root is slow,
    -- so siblings are first merged into their parent.
    WITH parents AS MATERIALIZED (
        SELECT DISTINCT coalesce(inhparent::regclass, tbl) AS tbl, col, layout, cast_types, cast_typmods
        FROM snowflake_id.generator_uses()
        LEFT JOIN (pg_inherits JOIN pg_partitioned_table ON partrelid = inhparent) ON inhrelid = tbl
        WHERE bare
    ), generated AS MATERIALIZED (
        SELECT DISTINCT coalesce(pg_partition_root(tbl), tbl) AS tbl, col, layout, cast_types, cast_typmods
        FROM parents
    ), passed AS (
        -- The types that IDs end up in, and those that a default casts them to on the way.
        SELECT holder.tbl, holder.col, atttypid AS type, atttypmod AS typmod, layout, false AS is_cast
        FROM (SELECT array_agg(tbl) AS tbls, array_agg(col) AS cols FROM generated) AS keys
        CROSS JOIN snowflake_id.referencing_columns(tbls, cols) AS holder
        JOIN generated ON (generated.tbl, generated.col) = (key_tbl, key_col)
        JOIN pg_attribute ON (attrelid, attname) = (holder.tbl, holder.col)
        UNION ALL
        SELECT tbl, col, type, typmod, layout, true
        FROM generated, unnest(cast_types, cast_typmods) AS cast_to (type, typmod)
    ), narrow AS MATERIALIZED (
        SELECT DISTINCT ON (tbl, col) snowflake_id.object_name(tbl, col) AS name, format_type(type, typmod) AS type, is_cast
        FROM passed LEFT JOIN snowflake_id.domain_bases() ON domain = type
        WHERE snowflake_id.exact_bits(coalesce(base, type), coalesce(base_typmod, typmod))
              < snowflake_id.id_bits(layout)
        ORDER BY tbl, col, is_cast
    )
    SELECT 'column_too_narrow', 'error', name,
           format(CASE WHEN is_cast THEN 'the default of %s casts to %s' ELSE '%s is %s' END, name, type)
           || ', which is too narrow for snowflake IDs',
           CASE WHEN is_cast THEN 'Take the cast out of the default.'
                ELSE 'Change it to bigint. snowflake_adopt(), given the key''s layout, widens an integer key '
                     'and all that references it.' END
    FROM narrow
$$;
COMMENT ON FUNCTION snowflake_id.width_findings IS 'the columns that are too narrow for their IDs';

-- From health/serials.sql.
-- Finds serial and identity columns that are running out of 32-bit or 16-bit values, and sequences
-- that an adopted key has left behind.

-- The columns whose default or identity uses a sequence, if the range that both can hold is of at most
-- 32 bits.
CREATE OR REPLACE FUNCTION snowflake_id.narrow_serials()
RETURNS TABLE (tbl oid, col name, sequence oid, step numeric, low numeric, high numeric)
LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
AS $$
    WITH fed (tbl, attnum, tree, seqrelid) AS (
        SELECT adrelid, adnum, adbin, seqrelid
        FROM pg_sequence
        JOIN pg_depend ON (refclassid, refobjid) = ('pg_class'::regclass, seqrelid)
        JOIN pg_attrdef ON (classid, objid) = ('pg_attrdef'::regclass, pg_attrdef.oid)
        JOIN pg_class ON pg_class.oid = adrelid AND NOT relispartition
        UNION ALL
        SELECT refobjid, refobjsubid, NULL, objid FROM pg_depend
        WHERE (classid, refclassid, deptype) = ('pg_class'::regclass, 'pg_class'::regclass, 'i') AND refobjsubid > 0
    ), limited AS (
        SELECT fed.tbl, attname, seqrelid, seqincrement,
               greatest(seqmin, -type_max - 1) AS low, least(seqmax, type_max) AS high
        FROM fed
        JOIN pg_sequence USING (seqrelid)
        JOIN pg_class AS sequence ON sequence.oid = seqrelid
        JOIN pg_attribute ON (attrelid, pg_attribute.attnum) = (fed.tbl, fed.attnum)
        LEFT JOIN snowflake_id.domain_bases() ON domain = atttypid
        LEFT JOIN (VALUES ('int2'::regtype, 32767), ('int4', 2147483647)) AS types (type, type_max)
               ON type = coalesce(base, atttypid)
        -- A default that does more than cast the sequence's value may well bring it into range.
        WHERE snowflake_id.only_counts(tree) IS NOT FALSE AND NOT seqcycle AND snowflake_id.can_be_probed(sequence)
          -- Citus leaves a worker's copy of a narrow sequence at its end, so that only the coordinator draws.
          AND fed.tbl NOT IN (SELECT tbl FROM snowflake_id.citus_tables() WHERE snowflake_id.is_citus_worker())
    )
    SELECT * FROM limited WHERE high::numeric - low BETWEEN 1 AND 2 ^ 32
$$;

-- The sequences that a snowflake key owns, or that are named after it, and from which no column draws.
CREATE OR REPLACE FUNCTION snowflake_id.leftover_sequences()
RETURNS TABLE (tbl regclass, col name, sequence regclass, owned boolean) LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
AS $$
    WITH key AS MATERIALIZED (
        SELECT tbl, col, attnum AS num, relnamespace, concat_ws('_', relname, col, 'seq')::name AS usual_name
        FROM snowflake_id.generator_uses() JOIN pg_attribute ON (attrelid, attname) = (tbl, col) JOIN pg_class ON oid = tbl
        WHERE NOT relispartition AND NOT snowflake_id.is_citus_worker()
    )
    SELECT * FROM (
        SELECT tbl, col, sequence, true FROM key JOIN snowflake_id.owned_sequences() USING (tbl, num)
        UNION ALL
        SELECT tbl, col, oid, false FROM key JOIN pg_class USING (relnamespace)
        WHERE (relname, relkind) = (usual_name, 'S') AND oid NOT IN (SELECT sequence FROM snowflake_id.owned_sequences())
    ) AS old
    WHERE sequence NOT IN (SELECT refobjid FROM pg_depend JOIN pg_attrdef ON (classid, objid) = (pg_attrdef.tableoid, oid)
                           WHERE refclassid = 'pg_class'::regclass AND deptype = 'n' AND 'currval'::regproc <> ALL (snowflake_id.called_functions(adbin::text)))
$$;

-- The sequences left behind, and the narrow serials that have a quarter of their values left, or less.
CREATE OR REPLACE FUNCTION snowflake_id.serial_findings()
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    serial record;
    state record;
    next_value numeric;
    last_possible numeric;
    share_left numeric;
BEGIN
    RETURN QUERY
        SELECT 'sequence_left_behind', 'warning', snowflake_id.object_name(sequence),
               format('%s has snowflake IDs, but its old sequence %s still answers currval() and nextval() with other keys',
                      snowflake_id.object_name(tbl, col), snowflake_id.object_name(sequence)),
               CASE WHEN owned THEN 'Adopt the key again, in its layout. That drops the sequence, or names what still uses it.'
                    ELSE format('Change whatever still uses it, and run DROP SEQUENCE %s.', snowflake_id.object_name(sequence)) END
        FROM snowflake_id.leftover_sequences();
    FOR serial IN SELECT * FROM snowflake_id.narrow_serials() LOOP
        BEGIN
            state := snowflake_id.sequence_state(serial.sequence);
        EXCEPTION WHEN OTHERS THEN
            RETURN QUERY SELECT *
            FROM snowflake_id.not_checked(snowflake_id.object_name(serial.tbl, serial.col), SQLSTATE, SQLERRM);
            CONTINUE;
        END;
        next_value := state.last_value + CASE WHEN state.is_called THEN serial.step ELSE 0 END;
        last_possible := CASE WHEN serial.step > 0 THEN serial.high ELSE serial.low END;
        share_left := sign(serial.step) * (last_possible - next_value) / (serial.high - serial.low);
        CONTINUE WHEN share_left > 0.25;

        object := snowflake_id.object_name(serial.tbl, serial.col);
        hint := 'snowflake_adopt() widens a key, and all that references it, and gives it snowflake IDs. '
                'snowflake_adopt_online() does so without a long lock.';
        IF share_left < 0 THEN
            code := 'serial_ended';
            severity := 'error';
            problem := format('%s has run out of values, at %s', object, last_possible);
        ELSE
            code := 'serial_ending';
            severity := 'warning';
            problem := format('%s has used %s%% of its values, which end at %s',
                              object, floor(100 - 100 * share_left), last_possible);
        END IF;
        RETURN NEXT;
    END LOOP;
END
$$;

-- From health/partitions.sql.
-- Finds tables, partitioned by range on a snowflake key, that have no place for the coming IDs, whose
-- old partitions are still there, or whose partitions escape their row security.

-- Reports a default partition that holds rows.
CREATE OR REPLACE FUNCTION snowflake_id.default_row_findings(default_part regclass)
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    leaf oid;
BEGIN
    FOR leaf IN
        SELECT member FROM snowflake_id.table_tree(default_part) AS member JOIN pg_class ON oid = member
        WHERE snowflake_id.can_be_probed(pg_class) AND member NOT IN (SELECT tbl FROM snowflake_id.citus_tables())
    LOOP
        object := snowflake_id.object_name(leaf);
        BEGIN
            RETURN QUERY SELECT 'default_partition_rows', 'warning', object,
                format('default partition %s holds rows', object),
                'No partition can be made for their IDs while they are there. In one transaction, detach the default '
                'partition, make the missing partitions, move the rows into the table, and attach it again.'
            WHERE snowflake_id.holds_rows(leaf);
        EXCEPTION WHEN OTHERS THEN
            RETURN QUERY SELECT * FROM snowflake_id.not_checked(object, SQLSTATE, SQLERRM);
        END;
    END LOOP;
END
$$;

-- Reports on one partitioned table and those below it.
--
-- "coming" is that part of the next days' IDs which the levels above tbl can route to it.
CREATE OR REPLACE FUNCTION snowflake_id.partition_level_findings(
    tbl regclass, col name, layout snowflake_layout, next_id bigint, coming int8multirange
)
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
-- It runs once for each partitioned table, and so must not read a whole catalog.
SET enable_seqscan = off
AS $$
DECLARE
    level record;
    covered int8multirange;
    uncovered int8multirange := coming;
    fails boolean;
BEGIN
    SELECT (partstrat, attname, snowflake_id.base_type(atttypid)) = ('r', col, 'int8'::regtype) IS TRUE AS by_id,
           partstrat = 'r' AND coalesce(typcategory = 'D', true) AS by_time,
           nullif(partdefid, 0) AS default_part,
           EXISTS (SELECT FROM pg_inherits JOIN pg_partitioned_table AS child ON child.partrelid = inhrelid
                   WHERE inhparent = tbl) AS has_levels_below
    INTO level
    FROM pg_partitioned_table
    LEFT JOIN pg_attribute ON (attrelid, attnum) = (partrelid, partattrs[0])
    LEFT JOIN pg_type ON pg_type.oid = atttypid
    WHERE partrelid = tbl;

    IF level.by_id THEN
        covered := (SELECT range_agg(ids) FROM snowflake_id.partition_ranges(tbl) WHERE NOT detaching);
        uncovered := coming - coalesce(covered, '{}');
        -- A table with a default partition and no other has nothing that could end.
        IF covered IS NOT NULL OR level.default_part IS NULL THEN
            fails := uncovered @> next_id AND level.default_part IS NULL;
            RETURN QUERY SELECT
                CASE WHEN fails THEN 'partitions_ended' ELSE 'partitions_ending' END,
                CASE WHEN fails THEN 'error' ELSE 'warning' END,
                name,
                format('%s has no partition for %s%s', name,
                       CASE WHEN uncovered @> next_id THEN 'new IDs' ELSE format('the IDs from %s on',
                           @home@.snowflake_timestamp(lower(uncovered), layout)) END,
                       CASE WHEN level.default_part IS NOT NULL THEN ', but for its default partition' END),
                'Add partitions, as snowflake_partition() does, and see that a job keeps them more '
                'than 3 days ahead. If the table takes no new IDs, as an archive does not, drop the '
                'column''s default or foreign key.'
            FROM snowflake_id.object_name(tbl) AS name WHERE NOT isempty(uncovered);
        END IF;
        RETURN QUERY SELECT * FROM snowflake_id.default_row_findings(level.default_part);
    ELSIF level.by_time THEN
        -- Most of its partitions are of the past, and rightly have no place for new IDs.
        uncovered := '{}';
    END IF;

    IF level.has_levels_below THEN
        RETURN QUERY
        SELECT below.*
        FROM pg_inherits
        JOIN pg_partitioned_table ON partrelid = inhrelid
        LEFT JOIN snowflake_id.partition_ranges(CASE WHEN level.by_id THEN tbl END) ON part = inhrelid,
        snowflake_id.partition_level_findings(inhrelid, col, layout, next_id,
            CASE WHEN ids IS NULL THEN uncovered ELSE coming * multirange(ids) END) AS below
        WHERE inhparent = tbl;
    END IF;
END
$$;

-- Lists the columns of partitioned tables that get new IDs, by a default or through foreign keys.
CREATE OR REPLACE FUNCTION snowflake_id.partitioned_id_columns()
RETURNS TABLE (tbl regclass, col name, layout snowflake_layout)
LANGUAGE sql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
AS $$
    WITH generated AS MATERIALIZED (
        SELECT tbl, col, layout
        FROM snowflake_id.generator_uses(ARRAY(SELECT oid FROM pg_class WHERE relkind IN ('r', 'p') AND NOT relispartition))
        WHERE bare
    ), referring AS MATERIALIZED (
        SELECT DISTINCT attname
        FROM pg_partitioned_table
        JOIN pg_constraint ON conrelid = partrelid AND contype = 'f' AND partattrs[0] = ANY (conkey)
        JOIN pg_attribute ON (attrelid, attnum) = (partrelid, partattrs[0])
        WHERE partstrat = 'r'
    ), holders AS (
        TABLE generated
        UNION
        SELECT holder.tbl, holder.col, layout
        FROM (SELECT array_agg(tbl) AS tbls, array_agg(col) AS cols FROM generated) AS keys
        CROSS JOIN snowflake_id.referencing_columns(tbls, cols) AS holder
        JOIN generated ON (generated.tbl, generated.col) = (key_tbl, key_col)
        -- Following foreign keys is slow, and few databases partition by a column that has one.
        WHERE EXISTS (TABLE referring) AND holder.col IN (TABLE referring)
    )
    SELECT holders.* FROM holders JOIN pg_class ON oid = tbl WHERE relkind = 'p' AND NOT relispartition
$$;

-- Reports on the tables that are partitioned by a snowflake key.
CREATE OR REPLACE FUNCTION snowflake_id.partition_findings()
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE plpgsql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    any_row_security CONSTANT boolean :=
        EXISTS (SELECT FROM pg_class WHERE relkind = 'p' AND relrowsecurity);
    key record;
BEGIN
    RETURN QUERY
    SELECT 'partition_not_dropped', 'warning', name,
           format('partition %s has expired, and snowflake_partition() could not drop it: %s',
                  name, reason),
           'Remove what uses the partition, and call snowflake_partition() again. '
           'To keep its rows, detach it.'
    FROM snowflake_id.kept_partitions(), snowflake_id.object_name(part) AS name WHERE drop_failed
    UNION ALL
    SELECT 'partition_overdue', 'warning', name,
           format('partition %s is older than keep, but snowflake_partition() kept it: %s',
                  name, reason),
           'To keep its rows, detach it. If they are old enough, run: '
           || array_to_string(snowflake_id.dropping_statements(tbl, part), ' ')
    FROM snowflake_id.kept_partitions(), snowflake_id.object_name(part) AS name
    WHERE NOT drop_failed;

    FOR key IN
        SELECT tbl, col, layout, next_id, multirange(coming) AS coming
        FROM snowflake_id.partitioned_id_columns(),
             snowflake_id.next_time(layout) AS next_time,
             @home@.snowflake_min_id(next_time, layout) AS next_id,
             int8range(next_id, @home@.snowflake_min_id(next_time + interval '72 hours', layout)) AS coming
    LOOP
        RETURN QUERY
        SELECT 'partition_open', 'warning', name,
               format('a query that names partition %s escapes the row security of its table', name),
               CASE relkind WHEN 'f' THEN 'Revoke the privileges on it.'
                            ELSE format('Run: ALTER TABLE %s %s;', name, clause) END
        FROM snowflake_id.table_tree(key.tbl) AS member JOIN pg_class ON oid = member,
             snowflake_id.row_security_clause(member) AS clause,
             snowflake_id.object_name(member) AS name
        WHERE any_row_security AND clause IS NOT NULL AND NOT relrowsecurity AND EXISTS (
            SELECT FROM aclexplode(relacl) WHERE grantee <> relowner
            UNION ALL
            SELECT FROM pg_attribute, aclexplode(attacl) WHERE attrelid = pg_class.oid
            UNION ALL
            SELECT FROM pg_auth_members WHERE roleid = 'pg_read_all_data'::regrole);
        BEGIN
            RETURN QUERY SELECT *
            FROM snowflake_id.partition_level_findings(key.tbl, key.col, key.layout, key.next_id, key.coming);
        EXCEPTION WHEN OTHERS THEN
            -- The bounds can't be read once their type has been dropped.
            RETURN QUERY SELECT * FROM snowflake_id.not_checked(snowflake_id.object_name(key.tbl), SQLSTATE, SQLERRM);
        END;
    END LOOP;
END
$$;

-- From health/health.sql.
-- snowflake_health(), which gathers the findings of the other files in this folder.
--
-- It runs with a superuser's rights, so that pg_monitor gets every finding. Therefore no part of it
-- runs a query on a user's table: planning one evaluates the functions in the table's indexes and
-- constraints. The parts read the catalogs, and look into relations only through probes.sql.
-- Other roles may be able to create functions in the extension's schema, and PostgreSQL would call
-- one whose argument types fit better. So each call into that schema passes the exact types.

-- What an operator should fix in this server and database, with codes.
CREATE OR REPLACE FUNCTION snowflake_health()
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET quote_all_identifiers = off
SET standard_conforming_strings = on
SET lock_timeout = 0
SET jit = off
AS $$
DECLARE
    parts text[];
    part text;
    found_in_part jsonb;
    findings jsonb := '[]';
BEGIN
    BEGIN
        parts := snowflake_id.health_parts();
    EXCEPTION WHEN invalid_schema_name THEN
        -- The schema was renamed, which stops the generator. This part fails too, and says so.
        parts := '{server}';
    END;
    FOREACH part IN ARRAY parts LOOP
        BEGIN
            -- The timeout is on only here, where its error is caught.
            SET LOCAL lock_timeout = '250ms';
            EXECUTE format('SELECT coalesce(jsonb_agg(finding), ''[]'') FROM snowflake_id.%I() AS finding',
                           part || '_findings')
            INTO found_in_part;
            SET LOCAL lock_timeout = 0;
        EXCEPTION WHEN OTHERS THEN
            -- The first part takes the same steps as a call that generates. A wait aside, whatever
            -- stops it stops those too.
            found_in_part := CASE WHEN part = 'server' AND SQLSTATE NOT IN ('55P03', '40P01')
                THEN jsonb_build_object('code', 'generator_refused', 'severity', 'error', 'problem', SQLERRM,
                    'hint', 'Run SELECT snowflake_nextval(), whose error says more.')
                ELSE jsonb_build_object('code', 'check_incomplete', 'severity', 'warning',
                    'problem', format('the %s checks were not made: %s', replace(part, '_', ' '), SQLERRM),
                    'hint', 'Try again on a new connection. If a lock is the cause, pg_locks shows its holder.')
            END;
        END;
        findings := findings || found_in_part;
    END LOOP;

    RETURN QUERY
    SELECT f.* FROM jsonb_to_recordset(findings) AS f (code text, severity text, object text, problem text, hint text)
    GROUP BY 1, 2, 3, 4, 5
    ORDER BY array_position(ARRAY['error', 'warning', 'notice'], f.severity), f.problem;
END
$$;
COMMENT ON FUNCTION snowflake_health() IS 'What an operator should fix in this server and database, with codes.';

-- What an operator should fix in this server and database.
--
-- SECURITY DEFINER, so that a grant on this function is enough.
CREATE OR REPLACE FUNCTION snowflake_check()
RETURNS TABLE (severity text, problem text, hint text)
LANGUAGE sql VOLATILE PARALLEL UNSAFE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT severity, problem, hint FROM @home@.snowflake_health()
$$;
COMMENT ON FUNCTION snowflake_check() IS 'What an operator should fix in this server and database.';

-- From portable/health_privileges.sql.
-- The health check shows what only the owner could see otherwise. So it is for pg_monitor, whatever
-- ALTER DEFAULT PRIVILEGES has given.
DO $$
DECLARE
    holder regrole;
BEGIN
    FOR holder IN
        SELECT grantee FROM pg_default_acl, aclexplode(defaclacl)
        WHERE defaclobjtype = 'f' AND defaclrole = quote_ident(current_user)::regrole
          AND grantee NOT IN (0, defaclrole)
    LOOP
        EXECUTE pg_catalog.format('REVOKE ALL ON FUNCTION snowflake_health(), snowflake_check() FROM %s', holder);
    END LOOP;
END
$$;

REVOKE ALL ON FUNCTION snowflake_health(), snowflake_check() FROM PUBLIC;
GRANT EXECUTE ON FUNCTION snowflake_health(), snowflake_check() TO pg_monitor;

-- From updates/superseded.sql.
-- The last step of every update. No command adds an argument to a function, so a public function
-- that has gained one stands beside its old form by now. This gives it the old form's grants, and
-- drops that.
DO $$
DECLARE
    pair record;
    users text;
    statement text;
BEGIN
    FOR pair IN
        WITH ours AS (
            SELECT oid::pg_catalog.regprocedure AS function, proname, proowner, pronargs,
                   pronargs - pronargdefaults AS required, proargtypes::pg_catalog.oid[] AS types,
                   coalesce(proacl, pg_catalog.acldefault('f', proowner)) AS acl
            FROM pg_catalog.pg_proc
            WHERE pronamespace = '@home@'::pg_catalog.regnamespace
              AND pg_catalog.starts_with(proname, 'snowflake_')
              AND oid IN (SELECT snowflake_id.packaged_routines())
        )
        SELECT old.function AS old, old.acl AS old_acl, new.function AS new, new.acl AS new_acl, new.proowner
        FROM ours AS old JOIN ours AS new USING (proname, required)
        WHERE old.pronargs < new.pronargs AND old.types[:] = new.types[:old.pronargs - 1]
    LOOP
        SELECT pg_catalog.string_agg(DISTINCT pg_catalog.pg_describe_object(classid, objid, 0), ', ')
        INTO users FROM pg_catalog.pg_depend
        WHERE (refclassid, refobjid) = ('pg_catalog.pg_proc'::pg_catalog.regclass, pair.old);
        IF users IS NOT NULL THEN
            RAISE dependent_objects_still_exist USING
                MESSAGE = pg_catalog.format('%s has a new argument, and its old form is used by: %s', pair.old, users),
                HINT = 'Nothing was changed. Drop those, run the update again, and then create them as they were.';
        END IF;
        FOR statement IN
            SELECT pg_catalog.format(command, pair.new, coalesce(nullif(grantee, 0)::pg_catalog.regrole::text, 'PUBLIC'),
                                     CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
            FROM (VALUES (1, 'REVOKE ALL ON FUNCTION %s FROM %s', pair.new_acl),
                         (2, 'GRANT EXECUTE ON FUNCTION %s TO %s %s', pair.old_acl)) AS step (place, command, acl),
                 pg_catalog.aclexplode(acl)
            WHERE grantee <> pair.proowner
            ORDER BY place
        LOOP
            EXECUTE statement;
        END LOOP;
        EXECUTE pg_catalog.format('DROP FUNCTION %s', pair.old);
    END LOOP;
END
$$;

-- From portable/upgraded.sql.
-- The second half of an upgrade. Now that the public functions are new, they have let go of the last
-- old helpers.
DO $$
BEGIN
    PERFORM snowflake_id.drop_old_helpers();
    IF pg_catalog.current_setting('snowflake_update.old_release') = '0.2.0' THEN
        PERFORM snowflake_id.warn_of_stale_times();
    END IF;
END
$$;

DROP FUNCTION snowflake_id.drop_old_helpers;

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
   <> '659a2243397b46192e3c4ad97692552052f0e8bebf3ac2f2de1287a6c9612ddb' THEN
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
