-- Reading IDs, and the bounds to compare them with. assumed.sql has the defaults of their layouts.

CREATE FUNCTION snowflake_decode(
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

CREATE FUNCTION snowflake_timestamp(id bigint, layout snowflake_layout DEFAULT snowflake_id.assumed_for_ids())
RETURNS timestamptz LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN (snowflake_decode(id, layout)).generated_at;
COMMENT ON FUNCTION snowflake_timestamp(bigint, snowflake_layout) IS 'the time of an ID, or null if it has none';

CREATE FUNCTION snowflake_make(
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

CREATE FUNCTION snowflake_min_id(ts timestamptz, layout snowflake_layout DEFAULT snowflake_id.assumed_for_bounds())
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

CREATE FUNCTION snowflake_max_id(ts timestamptz, layout snowflake_layout DEFAULT snowflake_id.assumed_for_bounds())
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

CREATE FUNCTION snowflake_id.layout_epoch(layout snowflake_layout)
RETURNS timestamptz LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN snowflake_id.time_of(snowflake_id.layout_named(layout), 0);
COMMENT ON FUNCTION snowflake_id.layout_epoch IS 'when the first tick of a layout starts';

CREATE FUNCTION snowflake_id.first_timed_id(layout snowflake_layout, since timestamptz DEFAULT '-infinity')
RETURNS bigint LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN snowflake_min_id(
    greatest(since, snowflake_id.time_of(snowflake_id.layout_named(layout), snowflake_id.first_timed_tick())), layout);
COMMENT ON FUNCTION snowflake_id.first_timed_id IS 'the least ID that is past its layout''s first hour, and not before a time';

-- STRICT would stop its inlining, and with that the use of indexes and the pruning of partitions.
CREATE FUNCTION snowflake_during(
    id bigint, from_ts timestamptz, to_ts timestamptz,
    layout snowflake_layout DEFAULT snowflake_id.assumed_for_ranges())
RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN id >= snowflake_id.first_timed_id(layout, from_ts) AND id < snowflake_min_id(to_ts, layout)
       -- The last condition refuses an ID of js53.
       AND (layout <> 'default' OR id >= 1::bigint << 53 OR id < 0 OR snowflake_timestamp(id, layout) IS NOT NULL)
    OR id >= 0 AND id < snowflake_id.first_timed_id(layout) AND NULL;
COMMENT ON FUNCTION snowflake_during(bigint, timestamptz, timestamptz, snowflake_layout) IS
    'whether from_ts <= the time of an ID < to_ts';
