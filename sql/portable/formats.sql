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

CREATE FUNCTION snowflake_id.alphabet(format text)
RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE format WHEN 'base62' THEN '0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz'
                   WHEN 'base32' THEN '0123456789ABCDEFGHJKMNPQRSTVWXYZ' END;
COMMENT ON FUNCTION snowflake_id.alphabet IS 'the digits of a format, in order';

CREATE FUNCTION snowflake_id.write_digits(id bigint, alphabet text, width integer)
RETURNS text LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    radix CONSTANT integer := length(alphabet);
    rest bigint := snowflake_id.non_negative(id);
    digits text := '';
BEGIN
    WHILE length(digits) < width LOOP
        digits := substr(alphabet, (rest % radix)::integer + 1, 1) || digits;
        rest := rest / radix;
    END LOOP;
    RETURN digits;
END
$$;
COMMENT ON FUNCTION snowflake_id.write_digits IS 'an ID as a fixed number of digits';

-- "digits" is null if the value has the wrong form, which the hint then describes.
CREATE FUNCTION snowflake_id.read_digits(format text, value text, digits text, hint text)
RETURNS bigint LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    alphabet CONSTANT text := snowflake_id.alphabet(format);
    number numeric := 0;
BEGIN
    IF digits IS NULL THEN
        RAISE invalid_text_representation USING
            MESSAGE = format('invalid %s ID: "%s"', format, left(value, 80)), HINT = hint;
    END IF;
    FOR place IN 1 .. length(digits) LOOP
        number := number * length(alphabet) + strpos(alphabet, substr(digits, place, 1)) - 1;
    END LOOP;
    IF number > 9223372036854775807 THEN
        RAISE numeric_value_out_of_range USING
            MESSAGE = format('%s ID "%s" is out of range for bigint', format, left(value, 80)),
            HINT = format('Only what snowflake_to_%s() returns can be read back.', format);
    END IF;
    RETURN number;
END
$$;
COMMENT ON FUNCTION snowflake_id.read_digits IS 'the ID that some digits spell';

CREATE FUNCTION snowflake_to_base62(id bigint)
RETURNS text LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN snowflake_id.write_digits(id, snowflake_id.alphabet('base62'), 11);
COMMENT ON FUNCTION snowflake_to_base62(bigint) IS 'an ID as 11 letters and digits';

CREATE FUNCTION snowflake_from_base62(value text)
RETURNS bigint LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN snowflake_id.read_digits('base62', value,
    substring(regexp_replace(value, '\s', '', 'g') COLLATE "C" FROM '^[0-9A-Za-z]{1,11}$'),
    'It has up to 11 characters of 0-9, A-Z and a-z.');
COMMENT ON FUNCTION snowflake_from_base62(text) IS 'the ID in a base62 string';

CREATE FUNCTION snowflake_to_base32(id bigint)
RETURNS text LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN snowflake_id.write_digits(id, snowflake_id.alphabet('base32'), 13);
COMMENT ON FUNCTION snowflake_to_base32(bigint) IS 'an ID as 13 characters of Crockford''s base32';

CREATE FUNCTION snowflake_from_base32(value text)
RETURNS bigint LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN snowflake_id.read_digits('base32', value,
    -- A hyphen at the start may be a minus sign, so it stays, and is refused.
    substring(translate(upper(regexp_replace(value, '\s|(?<!^\s*)-', '', 'g') COLLATE "C"), 'ILO', '110')
              FROM '^[0-9A-TV-Z]{1,13}$'),
    'It has up to 13 digits and letters other than U, and may have spaces and hyphens.');
COMMENT ON FUNCTION snowflake_from_base32(text) IS 'the ID in a base32 string';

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
