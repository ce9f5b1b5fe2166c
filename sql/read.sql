CREATE FUNCTION snowflake_decode(
    id bigint,
    layout snowflake_layout DEFAULT 'twitter',
    OUT generated_at timestamptz,
    OUT node_id integer,
    OUT datacenter_id integer,
    OUT worker_id integer,
    OUT sequence integer
)
RETURNS record LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'snowflake_decode_wrapper';
COMMENT ON FUNCTION snowflake_decode IS 'the fields of an ID';

CREATE FUNCTION snowflake_timestamp(id bigint, layout snowflake_layout DEFAULT 'twitter')
RETURNS timestamptz LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'snowflake_timestamp';
COMMENT ON FUNCTION snowflake_timestamp IS 'the time of an ID';

CREATE FUNCTION snowflake_make(
    generated_at timestamptz,
    node_id integer,
    sequence integer,
    layout snowflake_layout DEFAULT 'twitter'
)
RETURNS bigint LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'snowflake_make_wrapper';
COMMENT ON FUNCTION snowflake_make IS 'the ID with these fields';

CREATE FUNCTION snowflake_min_id(ts timestamptz, layout snowflake_layout DEFAULT 'twitter')
RETURNS bigint LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'snowflake_min_id_wrapper';
COMMENT ON FUNCTION snowflake_min_id IS 'the least ID whose time is at or after ts';

CREATE FUNCTION snowflake_max_id(ts timestamptz, layout snowflake_layout DEFAULT 'twitter')
RETURNS bigint LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'snowflake_max_id_wrapper';
COMMENT ON FUNCTION snowflake_max_id IS 'the greatest ID whose time is at or before ts';

-- STRICT would stop its inlining, and with that the use of indexes and the pruning of partitions.
CREATE FUNCTION snowflake_during(
    id bigint,
    from_ts timestamptz,
    to_ts timestamptz,
    layout snowflake_layout DEFAULT 'twitter'
)
RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN id >= snowflake_min_id(from_ts, layout) AND id < snowflake_min_id(to_ts, layout);
COMMENT ON FUNCTION snowflake_during IS 'whether from_ts <= the time of an ID < to_ts';
