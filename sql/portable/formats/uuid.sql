-- An ID as a version 7 UUID. core/src/codec/uuid.rs has the extension's. As in text.sql, what runs
-- once a row sets no search_path, and has its operators in SQL functions.

-- The UUID for an ID whose time fits one.
--
-- It has the ID's time, the version, the ID's top bit at the end of rand_a, the variant, and the
-- rest of the ID as rand_b.
CREATE FUNCTION snowflake_id.write_uuid(id bigint, l snowflake_id.layout)
RETURNS uuid LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN encode(
    int8send(((l.epoch + (id >> l.low_bits) * l.unit) << 16) | (7 << 12) | (id >> 62))
    || int8send((1::bigint << 63) | (id & ((1::bigint << 62) - 1))), 'hex')::uuid;

-- Whether an ID is inside its layout, and its time fits the 48 bits of Unix milliseconds in a UUID.
CREATE FUNCTION snowflake_id.fits_uuid(id bigint, l snowflake_id.layout)
RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN id >= 0 AND (id >> l.low_bits) < l.ticks
   AND (id >> l.low_bits) >= (l.unit - 1 - l.epoch) / l.unit
   AND (id >> l.low_bits) <= ((1::bigint << 48) - 1 - l.epoch) / l.unit;

-- The UUID for any ID. It refuses one that does not fit.
CREATE FUNCTION snowflake_id.checked_uuid(id bigint, l snowflake_id.layout)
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
CREATE FUNCTION snowflake_id.to_uuid(id bigint, l snowflake_id.layout)
RETURNS uuid LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN id >= l.first_id AND id <= l.last_id AND l.epoch >= 0
            THEN snowflake_id.write_uuid(id, l) ELSE snowflake_id.checked_uuid(id, l) END;

-- An ID as a version 7 UUID.
--
-- STRICT would stop it from being inlined.
CREATE FUNCTION snowflake_to_uuid(id bigint, layout snowflake_layout DEFAULT snowflake_id.assumed_for_ids())
RETURNS uuid LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN snowflake_id.to_uuid(id, snowflake_id.layout_named(layout));

-- The bits of a UUID's bytes in which write_uuid() puts the ID.
CREATE FUNCTION snowflake_id.read_uuid(bytes bytea)
RETURNS bigint LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ((get_byte(bytes, 7)::bigint & 1) << 62) | ((get_byte(bytes, 8)::bigint & 63) << 56)
    | (get_byte(bytes, 9)::bigint << 48) | (get_byte(bytes, 10)::bigint << 40)
    | (get_byte(bytes, 11)::bigint << 32) | (get_byte(bytes, 12)::bigint << 24)
    | (get_byte(bytes, 13) << 16) | (get_byte(bytes, 14) << 8) | get_byte(bytes, 15);

-- Does the work of snowflake_from_uuid().
CREATE FUNCTION snowflake_id.from_uuid(value uuid, l snowflake_id.layout)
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
CREATE FUNCTION snowflake_from_uuid(value uuid, layout snowflake_layout DEFAULT 'twitter')
RETURNS bigint LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN snowflake_id.from_uuid(value, snowflake_id.layout_named(layout));
