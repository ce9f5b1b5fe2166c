-- An ID as base62, as Crockford's base32 and as a version 7 UUID. core/src/codec has the extension's.

CREATE FUNCTION snowflake_id.non_negative(id bigint)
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

-- The ID's time, the version, its top bit at the end of rand_a, the variant, and the rest as rand_b.
CREATE FUNCTION snowflake_id.uuid_of(id bigint, l snowflake_id.layout)
RETURNS uuid LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN encode(int8send(((l.epoch + (id >> (l.node_bits + l.sequence_bits))) << 16) | (7 << 12) | (id >> 62))
              || int8send((1::bigint << 63) | (id % (1::bigint << 62))), 'hex')::uuid;
COMMENT ON FUNCTION snowflake_id.uuid_of IS 'the UUID for an ID that is inside its layout';

CREATE FUNCTION snowflake_to_uuid(id bigint, layout snowflake_layout DEFAULT snowflake_id.assumed_for_ids())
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

CREATE FUNCTION snowflake_from_uuid(value uuid, layout snowflake_layout DEFAULT 'twitter')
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
