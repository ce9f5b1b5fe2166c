-- Encrypted IDs, on pgcrypto's AES. core/src/codec/cipher.rs has the extension's.

-- Encrypts whole blocks with AES in CBC mode, by the pgcrypto in a schema, whose name is quoted.
--
-- pgcrypto may be installed or moved after this file has run. Naming its schema in a dynamic statement
-- costs more than the encryption, so the usual schemas are written out. Only the branch that is taken
-- is looked up. This runs ten times for each ID, so it qualifies its names and sets no search_path.
CREATE FUNCTION snowflake_id.aes(pgcrypto_schema text, blocks bytea, key bytea)
RETURNS bytea LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
AS $$
BEGIN
    IF pgcrypto_schema OPERATOR(pg_catalog.=) 'public' THEN
        RETURN public.encrypt(blocks, key, 'aes-cbc/pad:none'::pg_catalog.text);
    ELSIF pgcrypto_schema OPERATOR(pg_catalog.=) 'extensions' THEN
        RETURN extensions.encrypt(blocks, key, 'aes-cbc/pad:none'::pg_catalog.text);
    END IF;
    EXECUTE pg_catalog.format('SELECT %s.encrypt($1, $2, $3)', pgcrypto_schema)
    INTO blocks USING blocks, key, 'aes-cbc/pad:none'::pg_catalog.text;
    RETURN blocks;
END
$$;

-- Runs FF1 of NIST SP 800-38G in either direction, over 63 binary digits and with an empty tweak.
--
-- The ID is split into its high 31 bits and its low 32. The ten rounds take turns to add to one half
-- a number that depends on the other. Decrypting subtracts the same numbers in the reverse order.
CREATE FUNCTION snowflake_id.ff1(id bigint, key bytea, encrypting boolean)
RETURNS bigint LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- The standard's block P, and the zeros with which its block Q starts.
    prefix CONSTANT bytea := decode('010201 000002 0a 1f 0000003f 00000000 0000000000000000', 'hex');
    sign CONSTANT integer := CASE WHEN encrypting THEN 1 ELSE -1 END;
    high bigint := id >> 32;
    low bigint := id & 4294967295;
    pgcrypto_schema text;
    round bigint;
    mac bytea;
    addend bigint;
BEGIN
    IF length(key) <> 32 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('key has %s bytes, not 32', length(key)),
            HINT = E'Use 32 random bytes. Hexadecimal digits need \\x before them, or decode(..., ''hex'').';
    ELSIF id < 0 THEN
        PERFORM snowflake_id.refuse_negative(id);
    END IF;
    SELECT extnamespace::regnamespace::text INTO pgcrypto_schema
    FROM pg_extension WHERE extname = 'pgcrypto';
    IF NOT FOUND THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'the plain-SQL edition needs the extension pgcrypto to encrypt or decrypt an ID',
            HINT = 'Run CREATE EXTENSION pgcrypto. It comes with PostgreSQL, and needs no superuser.';
    END IF;
    FOR step IN 0 .. 9 LOOP
        round := CASE WHEN encrypting THEN step ELSE 9 - step END;
        mac := snowflake_id.aes(pgcrypto_schema,
            prefix || int8send((round << 32) | CASE round % 2 WHEN 0 THEN low ELSE high END), key);
        -- The standard adds the last block's first 8 bytes, of which only these 4 reach a half.
        addend := sign * ((get_byte(mac, 20)::bigint << 24) + (get_byte(mac, 21) << 16)
                          + (get_byte(mac, 22) << 8) + get_byte(mac, 23));
        IF round % 2 = 0 THEN
            high := (high + addend) & 2147483647;
        ELSE
            low := (low + addend) & 4294967295;
        END IF;
    END LOOP;
    RETURN (high << 32) | low;
END
$$;

-- An ID with its time and order hidden, by FF1 under a 32-byte key.
CREATE FUNCTION snowflake_encrypt(id bigint, key bytea)
RETURNS bigint LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
RETURN snowflake_id.ff1(id, key, true);

-- The ID that snowflake_encrypt hid.
CREATE FUNCTION snowflake_decrypt(id bigint, key bytea)
RETURNS bigint LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
RETURN snowflake_id.ff1(id, key, false);
