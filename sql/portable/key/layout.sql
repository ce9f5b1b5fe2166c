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
CREATE FUNCTION snowflake_id.known_layout(name text)
RETURNS snowflake_id.layout LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE
    WHEN name COLLATE "C" = 'default'
      OR lower(translate(name, E' \t\r\n-_"''', '') COLLATE "C") IN ('twitter', 'hutool', 'mybatisplus')
    THEN ROW('twitter', 1288834974657, 1::bigint << 41, 10, 12)::snowflake_id.layout
    WHEN lower(translate(name, E' \t\r\n-_"''', '') COLLATE "C") = 'js53'
    THEN ROW('js53', 1767225600000, 1::bigint << 40, 5, 8)::snowflake_id.layout
END;
COMMENT ON FUNCTION snowflake_id.known_layout IS 'the layout with this name, or null if this edition lacks it';

CREATE FUNCTION snowflake_id.refuse_layout(name text)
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

CREATE FUNCTION snowflake_id.layout_named(name text)
RETURNS snowflake_id.layout LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
AS $$
BEGIN
    RETURN coalesce(snowflake_id.known_layout(name), snowflake_id.refuse_layout(name));
END
$$;
COMMENT ON FUNCTION snowflake_id.layout_named IS 'the layout with this name';

CREATE FUNCTION snowflake_id.ticks_at(l snowflake_id.layout, ts timestamptz)
RETURNS numeric LANGUAGE sql STABLE PARALLEL SAFE
RETURN extract(epoch FROM ts) * 1000 - l.epoch;
COMMENT ON FUNCTION snowflake_id.ticks_at IS 'the ticks from the epoch to a time, with their fraction; may be infinite';

CREATE FUNCTION snowflake_id.time_of(l snowflake_id.layout, tick bigint)
RETURNS timestamptz LANGUAGE sql STABLE PARALLEL SAFE
RETURN timestamptz 'epoch' + (l.epoch + tick) * interval '1 millisecond';
COMMENT ON FUNCTION snowflake_id.time_of IS 'when a tick starts';

-- The numbers of a former sequence fall in a layout's first hour, so that hour has no time.
CREATE FUNCTION snowflake_id.first_timed_tick()
RETURNS bigint LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 3600000;
COMMENT ON FUNCTION snowflake_id.first_timed_tick IS 'the first tick whose IDs have a time';

CREATE FUNCTION snowflake_id.require_field(l snowflake_id.layout, field text, value bigint, bits integer)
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
