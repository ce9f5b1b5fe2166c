-- Reading IDs, and the bounds to compare them with. assumed.sql has the defaults of their layouts.
-- STRICT would stop snowflake_timestamp() and snowflake_during() from being inlined, and so from using indexes.

-- The time of any ID, or null if it has none. It refuses an ID that is outside its layout.
CREATE FUNCTION snowflake_id.checked_time(id bigint, l snowflake_id.layout)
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
CREATE FUNCTION snowflake_id.time_in(id bigint, l snowflake_id.layout)
RETURNS timestamptz LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN id >= l.first_id AND id <= l.last_id
    THEN to_timestamp((CASE l.unit WHEN 1 THEN id >> l.low_bits ELSE (id >> l.low_bits) * l.unit END
                       + l.epoch)::float8 / 1000)
    ELSE snowflake_id.checked_time(id, l) END;

-- The time of an ID, or null if it has none.
CREATE FUNCTION snowflake_timestamp(
    id bigint, layout snowflake_layout DEFAULT snowflake_id.assumed_for_ids())
RETURNS timestamptz LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN snowflake_id.time_in(id, snowflake_id.layout_named(layout));

-- The fields of an ID.
CREATE FUNCTION snowflake_decode(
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

-- The ID with these fields.
CREATE FUNCTION snowflake_make(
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

-- The least ID whose time is at or after ts, and whose tick is not before a given one.
CREATE FUNCTION snowflake_id.least_id(l snowflake_id.layout, ts timestamptz, first_tick bigint)
RETURNS bigint LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tick CONSTANT numeric := greatest(ceil(snowflake_id.ticks_at(l, ts)), first_tick);
BEGIN
    RETURN CASE WHEN tick < l.ticks THEN tick::bigint << l.low_bits ELSE 9223372036854775807 END;
END $$;

-- The least ID whose time is at or after ts.
CREATE FUNCTION snowflake_min_id(
    ts timestamptz, layout snowflake_layout DEFAULT snowflake_id.assumed_for_bounds())
RETURNS bigint LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN snowflake_id.least_id(snowflake_id.layout_named(layout), ts, 0);

-- The greatest ID whose time is at or before ts.
CREATE FUNCTION snowflake_max_id(
    ts timestamptz, layout snowflake_layout DEFAULT snowflake_id.assumed_for_bounds())
RETURNS bigint LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    l CONSTANT snowflake_id.layout := snowflake_id.layout_named(layout);
    next_tick CONSTANT numeric := greatest(floor(snowflake_id.ticks_at(l, ts)) + 1, 0);
BEGIN
    RETURN CASE WHEN next_tick < l.ticks THEN (next_tick::bigint << l.low_bits) - 1
                ELSE 9223372036854775807 >> greatest(63 - l.time_bits - l.low_bits, 0) END;
END $$;

-- snowflake_during(), with its layout worked out. It is null for a value without a time, so that NOT does not match
-- that either. Other IDs lie below first_id only where the layout was left out, and checked_time() refuses them.
CREATE FUNCTION snowflake_id.is_during(id bigint, since timestamptz, till timestamptz, l snowflake_id.layout)
RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN l.name = 'twitter' AND l.first_id > 15099494400000 AND id >= 15099494400000 AND id < l.first_id
       AND snowflake_id.checked_time(id, l) IS NULL
    OR id >= snowflake_id.least_id(l, since, (3599999 + l.unit) / l.unit) AND id < snowflake_id.least_id(l, till, 0)
    OR id >= 0 AND id < l.first_id AND NULL;

-- Whether from_ts <= the time of an ID < to_ts.
CREATE FUNCTION snowflake_during(
    id bigint, from_ts timestamptz, to_ts timestamptz, layout snowflake_layout DEFAULT snowflake_id.assumed_for_ids())
RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN snowflake_id.is_during(id, from_ts, to_ts, snowflake_id.layout_named(layout));
