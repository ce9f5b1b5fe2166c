-- The fields of an ID.
CREATE FUNCTION snowflake_decode(
    id bigint,
    layout snowflake_layout DEFAULT snowflake_id.default_layout(),
    OUT generated_at timestamptz,
    OUT node_id integer,
    OUT datacenter_id integer,
    OUT worker_id integer,
    OUT sequence integer
)
RETURNS record LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE
SUPPORT snowflake_id.default_layout_support
AS 'MODULE_PATHNAME', 'snowflake_decode_wrapper';

-- Lets conditions on the time of an ID use the key.
CREATE FUNCTION snowflake_id.time_support(internal)
RETURNS internal LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'time_support';

-- The time of an ID, or null for a value in its layout's first hour.
CREATE FUNCTION snowflake_timestamp(id bigint, layout snowflake_layout DEFAULT snowflake_id.default_layout())
RETURNS timestamptz LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE SUPPORT snowflake_id.time_support
AS 'MODULE_PATHNAME', 'snowflake_timestamp';

-- The ID with these fields.
CREATE FUNCTION snowflake_make(
    generated_at timestamptz,
    node_id integer,
    sequence integer,
    layout snowflake_layout DEFAULT snowflake_id.default_layout()
)
RETURNS bigint LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE
SUPPORT snowflake_id.default_layout_support
AS 'MODULE_PATHNAME', 'snowflake_make_wrapper';

-- The least ID whose time is at or after ts.
CREATE FUNCTION snowflake_min_id(ts timestamptz, layout snowflake_layout DEFAULT snowflake_id.default_layout())
RETURNS bigint LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE
SUPPORT snowflake_id.default_layout_support
AS 'MODULE_PATHNAME', 'snowflake_min_id_wrapper';

-- The greatest ID whose time is at or before ts.
CREATE FUNCTION snowflake_max_id(ts timestamptz, layout snowflake_layout DEFAULT snowflake_id.default_layout())
RETURNS bigint LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE
SUPPORT snowflake_id.default_layout_support
AS 'MODULE_PATHNAME', 'snowflake_max_id_wrapper';

-- When the first tick of a layout starts.
CREATE FUNCTION snowflake_id.layout_epoch(layout snowflake_layout)
RETURNS timestamptz LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'layout_epoch_wrapper';

-- The least ID that is past its layout's first hour, and not before a time.
CREATE FUNCTION snowflake_id.first_timed_id(layout snowflake_layout, since timestamptz DEFAULT '-infinity')
RETURNS bigint LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'first_timed_id_wrapper';

-- Whether from_ts <= the time of an ID < to_ts.
--
-- STRICT would stop its inlining, and with that the use of indexes and the pruning of partitions.
-- For a value without a time it is null, so that NOT does not match it either. Where null acts as
-- false, the planner drops that second alternative.
CREATE FUNCTION snowflake_during(
    id bigint,
    from_ts timestamptz,
    to_ts timestamptz,
    layout snowflake_layout DEFAULT snowflake_id.default_layout()
)
RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
SUPPORT snowflake_id.default_layout_support
RETURN id >= snowflake_id.first_timed_id(layout, from_ts) AND id < snowflake_min_id(to_ts, layout)
    OR id >= 0 AND id < snowflake_id.first_timed_id(layout) AND NULL;

-- The least ID of one sign whose time is after ts, or at it if inclusive.
--
-- What the planner puts in place of a condition on snowflake_timestamp(). Unlike snowflake_min_id()
-- and snowflake_max_id(), these two are exact for every bigint: they give null if no ID qualifies,
-- and they reach the negative IDs of a 64-bit layout.
--
-- A bound such as now() - interval '1 year' takes tens of times as long as a comparison. An index
-- scan computes it once, and a filter for every row. The cost makes the planner see that difference.
CREATE FUNCTION snowflake_id.lowest_id(ts timestamptz, inclusive boolean, layout snowflake_layout, negative boolean)
RETURNS bigint LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 10
AS 'MODULE_PATHNAME', 'lowest_id_wrapper';

-- The greatest ID of one sign whose time is before ts, or at it if inclusive.
CREATE FUNCTION snowflake_id.highest_id(ts timestamptz, inclusive boolean, layout snowflake_layout, negative boolean)
RETURNS bigint LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 10
AS 'MODULE_PATHNAME', 'highest_id_wrapper';

-- A date as a comparison with timestamptz reads it.
--
-- A cast fails on a value that timestamptz can't hold, where a comparison takes it for an infinity.
CREATE FUNCTION snowflake_id.comparable_time(date)
RETURNS timestamptz LANGUAGE c STABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'comparable_date_wrapper';

-- A timestamp as a comparison with timestamptz reads it.
CREATE FUNCTION snowflake_id.comparable_time(timestamp)
RETURNS timestamptz LANGUAGE c STABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'comparable_timestamp_wrapper';
