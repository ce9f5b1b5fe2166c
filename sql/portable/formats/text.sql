-- An ID as base62 and as Crockford's base32. core/src/codec/text.rs has the extension's.
--
-- These run once a row, and setting search_path would double their cost. So the PL/pgSQL bodies of
-- the public functions use only qualified names and no operator. The arithmetic is in SQL functions,
-- whose names are bound when they are made, and which the planner inlines for a constant radix.

-- Raises the error for a negative ID.
CREATE FUNCTION snowflake_id.refuse_negative(id bigint)
RETURNS text LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RAISE numeric_value_out_of_range USING
        MESSAGE = format('ID %s is negative', id), HINT = 'Only IDs from 0 up are converted.';
END
$$;

-- The digits of a radix, in order.
CREATE FUNCTION snowflake_id.digits_of(radix integer)
RETURNS bytea LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE radix
    WHEN 62 THEN bytea '0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz'
    WHEN 32 THEN bytea '0123456789ABCDEFGHJKMNPQRSTVWXYZ' END;

-- The digit of an ID at a place, which counts from 0 on the right.
CREATE FUNCTION snowflake_id.write_digit(id bigint, radix integer, place integer)
RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN chr(get_byte(snowflake_id.digits_of(radix),
                    (id / (radix::numeric ^ place)::bigint % radix)::integer));

-- An ID as 11 digits of base62, or 13 of base32.
CREATE FUNCTION snowflake_id.write_id(id bigint, radix integer)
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
CREATE FUNCTION snowflake_to_base62(id bigint)
RETURNS text LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
AS $$
BEGIN
    RETURN snowflake_id.write_id(id, 62);
END
$$;

-- An ID as 13 characters of Crockford's base32.
CREATE FUNCTION snowflake_to_base32(id bigint)
RETURNS text LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
AS $$
BEGIN
    RETURN snowflake_id.write_id(id, 32);
END
$$;

-- Whether some bytes are an ID exactly as it is written here.
CREATE FUNCTION snowflake_id.is_written_id(digits bytea, radix integer)
RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN length(digits) = CASE radix WHEN 62 THEN 11 ELSE 13 END
   AND btrim(digits, snowflake_id.digits_of(radix)) = ''
   -- The digits are in ASCII order, so this keeps the number below 2^63.
   AND digits <= CASE radix WHEN 62 THEN bytea 'AzL8n0Y58m7' ELSE bytea '7ZZZZZZZZZZZZ' END;

-- The bytes of a text, but with a slash for each backslash, which would start an escape.
CREATE FUNCTION snowflake_id.bytes_of(value text)
RETURNS bytea LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN decode(replace(value COLLATE "C", chr(92), '/'), 'escape');

-- Turns an ID as a person or another library has written it into the form that is written here.
CREATE FUNCTION snowflake_id.tidy_id(value text, radix integer)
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
CREATE FUNCTION snowflake_id.digit_values(radix integer)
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
CREATE FUNCTION snowflake_id.read_digit(digits bytea, radix integer, place integer)
RETURNS bigint LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (radix::numeric ^ place)::bigint * get_byte(
    snowflake_id.digit_values(radix), get_byte(digits, CASE radix WHEN 62 THEN 10 ELSE 12 END - place));

-- The ID that 11 digits of base62 spell, or 13 of base32.
CREATE FUNCTION snowflake_id.read_id(digits bytea, radix integer)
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
CREATE FUNCTION snowflake_from_base62(value text)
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

-- The ID in a base32 string.
CREATE FUNCTION snowflake_from_base32(value text)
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
