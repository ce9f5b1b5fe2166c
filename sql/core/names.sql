-- Names for the objects that adoption and snowflake_partition() create.

-- Some hexadecimal digits that stand for a text.
CREATE FUNCTION snowflake_id.digest(value text, digits integer)
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT left(encode(sha256(convert_to(value, getdatabaseencoding())), 'hex'), digits)
$$;

-- A name with a suffix, whose stem is cut short if need be.
CREATE FUNCTION snowflake_id.with_suffix(stem text, suffix text)
RETURNS name LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    WHILE stem <> '' AND octet_length(stem || suffix) > current_setting('max_identifier_length')::integer LOOP
        stem := left(stem, -1);
    END LOOP;
    RETURN stem || suffix;
END
$$;
