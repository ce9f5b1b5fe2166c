-- An ID as 11 letters and digits.
CREATE FUNCTION snowflake_to_base62(id bigint)
RETURNS text LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'snowflake_to_base62_wrapper';

-- The ID in a base62 string.
CREATE FUNCTION snowflake_from_base62(value text)
RETURNS bigint LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'snowflake_from_base62_wrapper';

-- An ID as 13 characters of Crockford's base32.
CREATE FUNCTION snowflake_to_base32(id bigint)
RETURNS text LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'snowflake_to_base32_wrapper';

-- The ID in a base32 string.
CREATE FUNCTION snowflake_from_base32(value text)
RETURNS bigint LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'snowflake_from_base32_wrapper';

-- An ID as a version 7 UUID.
CREATE FUNCTION snowflake_to_uuid(id bigint, layout snowflake_layout DEFAULT snowflake_id.default_layout())
RETURNS uuid LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE
SUPPORT snowflake_id.default_layout_support
AS 'MODULE_PATHNAME', 'snowflake_to_uuid_wrapper';

-- The ID in a UUID from snowflake_to_uuid.
CREATE FUNCTION snowflake_from_uuid(value uuid, layout snowflake_layout DEFAULT snowflake_id.default_layout())
RETURNS bigint LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE
SUPPORT snowflake_id.default_layout_support
AS 'MODULE_PATHNAME', 'snowflake_from_uuid_wrapper';

-- An ID as a MongoDB ObjectId.
CREATE FUNCTION snowflake_to_objectid(id bigint, layout snowflake_layout DEFAULT snowflake_id.default_layout())
RETURNS text LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE
SUPPORT snowflake_id.default_layout_support
AS 'MODULE_PATHNAME', 'snowflake_to_objectid_wrapper';

-- The ID in an ObjectId from snowflake_to_objectid.
CREATE FUNCTION snowflake_from_objectid(value text, layout snowflake_layout DEFAULT snowflake_id.default_layout())
RETURNS bigint LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE
SUPPORT snowflake_id.default_layout_support
AS 'MODULE_PATHNAME', 'snowflake_from_objectid_wrapper';

-- An ID as 31 digits: time, tenant, module and the rest.
CREATE FUNCTION snowflake_to_batch_id(
    id bigint,
    tenant_id integer,
    module integer,
    utc_offset interval DEFAULT '0',
    layout snowflake_layout DEFAULT snowflake_id.default_layout()
)
RETURNS text LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE
SUPPORT snowflake_id.default_layout_support
AS 'MODULE_PATHNAME', 'snowflake_to_batch_id_wrapper';

-- The ID in a batch ID.
CREATE FUNCTION snowflake_from_batch_id(
    value text,
    utc_offset interval DEFAULT '0',
    layout snowflake_layout DEFAULT snowflake_id.default_layout()
)
RETURNS bigint LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE
SUPPORT snowflake_id.default_layout_support
AS 'MODULE_PATHNAME', 'snowflake_from_batch_id_wrapper';

-- An ID with its time and order hidden, by FF1 under a 32-byte key.
CREATE FUNCTION snowflake_encrypt(id bigint, key bytea)
RETURNS bigint LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 1000
AS 'MODULE_PATHNAME', 'snowflake_encrypt_wrapper';

-- The ID that snowflake_encrypt hid.
CREATE FUNCTION snowflake_decrypt(id bigint, key bytea)
RETURNS bigint LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 1000
AS 'MODULE_PATHNAME', 'snowflake_decrypt_wrapper';
