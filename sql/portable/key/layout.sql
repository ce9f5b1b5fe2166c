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
CREATE FUNCTION snowflake_id.presets() RETURNS jsonb LANGUAGE sql STABLE PARALLEL SAFE
RETURN '{
    "twitter":    "{41,5,5,12,0,0,1,1288834974657}",    "leaf":           "{41,0,10,12,0,0,1,1288834974657}",
    "js53":       "{40,0,5,8,0,0,1,1767225600000}",     "discord":        "{42,5,5,12,0,0,1,1420070400000}",
    "instagram":  "{41,0,13,10,0,0,1,1314220021721}",   "baidu":          "{28,0,22,13,0,0,1000,1463673600000}",
    "sonyflake":  "{39,0,16,8,1,0,10,1409529600000}",   "sonyflake2":     "{39,0,16,8,1,0,10,1735689600000}",
    "pgedge":     "{41,0,10,12,0,0,1,1672531200000}",   "shardingsphere": "{41,0,10,12,0,0,1,1477958400000}",
    "snowid":     "{42,0,10,12,0,0,1,1704067200000}",   "tsid":           "{42,0,10,12,0,0,1,1577836800000}",
    "mastodon":   "{48,0,0,16,0,0,1,0}",                "clickhouse":     "{41,0,10,12,0,0,1,0}"}'::jsonb;

-- A spec's epoch in Unix milliseconds, or null unless it has exactly one reading.
CREATE FUNCTION snowflake_id.read_epoch(value text)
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
CREATE FUNCTION snowflake_id.read_spec(spec text)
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
CREATE FUNCTION snowflake_id.known_layout(name text)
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
CREATE FUNCTION snowflake_id.layout_named(name text)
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
CREATE FUNCTION snowflake_id.ticks_at(l snowflake_id.layout, ts timestamptz)
RETURNS numeric LANGUAGE sql STABLE PARALLEL SAFE RETURN (extract(epoch FROM ts) * 1000 - l.epoch) / l.unit;

-- When a tick starts, or null if that is past the end of timestamptz.
CREATE FUNCTION snowflake_id.time_of(l snowflake_id.layout, tick bigint)
RETURNS timestamptz LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN l.epoch + tick::numeric * l.unit < 9224318016000000 THEN
    -- Whole days go first, so that each product is exact in a float8.
    timestamptz '2000-01-01 00:00Z' + ((l.epoch + tick * l.unit) / 86400000 - 10957) * interval '24 hours'
    + mod(l.epoch + tick * l.unit, 86400000) * interval '1 ms' END;

-- Some bits of a number.
CREATE FUNCTION snowflake_id.bits(number bigint, shift integer, width integer)
RETURNS bigint LANGUAGE sql STABLE PARALLEL SAFE RETURN (number >> shift) & ((1::bigint << width) - 1);

-- The ID with a tick, a node number and a sequence number.
CREATE FUNCTION snowflake_id.pack(l snowflake_id.layout, tick bigint, node bigint, sequence bigint)
RETURNS bigint LANGUAGE sql STABLE PARALLEL SAFE
RETURN (tick << l.low_bits) | (sequence << l.sequence_shift) | (node >> l.worker_bits << l.datacenter_shift)
       | (snowflake_id.bits(node, 0, l.worker_bits) << l.worker_shift);

-- Refuses a node number or a sequence number that is too wide.
CREATE FUNCTION snowflake_id.require_field(l snowflake_id.layout, field text, value bigint, bits integer)
RETURNS void LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (value >> bits = 0) IS NOT TRUE THEN
        RAISE numeric_value_out_of_range USING
            MESSAGE = concat(field, ' ', coalesce(value::text, 'NULL'), ' does not fit layout "', l.name, '"'),
            HINT = concat('Use a ', field, ' from 0 to ', (1::bigint << bits) - 1, '.');
    END IF;
END $$;
