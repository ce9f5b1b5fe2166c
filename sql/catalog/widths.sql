-- How wide an ID is, and how wide a one a type can hold.

-- How wide an ID a type other than a domain holds, or null for any.
CREATE FUNCTION snowflake_id.exact_bits(type regtype, typmod integer)
RETURNS double precision LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE type
    WHEN 'int2'::regtype THEN 15
    WHEN 'int4'::regtype THEN 31
    WHEN 'oid'::regtype THEN 32
    WHEN 'float4'::regtype THEN 24
    WHEN 'float8'::regtype THEN 53
    -- The length, or the precision less the scale, in digits.
    WHEN 'varchar'::regtype THEN (nullif(typmod, -1) - 4) / pg_catalog.log(2::float8)
    WHEN 'bpchar'::regtype THEN (nullif(typmod, -1) - 4) / pg_catalog.log(2::float8)
    WHEN 'numeric'::regtype THEN ((nullif(typmod, -1) >> 16) - ((typmod - 4) & 65535)) / pg_catalog.log(2::float8)
END;

-- How many bits the IDs of a layout need, besides the sign.
CREATE FUNCTION snowflake_id.id_bits(layout snowflake_layout)
RETURNS integer LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN least((snowflake_id.layout_facts(layout)).bits, 63);
