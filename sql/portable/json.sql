-- snowflake_to_jsonb(). JavaScript rounds a JSON number above 2^53, and so reads another ID.

-- Turns each bigint into a string, in the JSON that to_jsonb() made of a value of some type.
CREATE FUNCTION snowflake_id.quote_bigints(value jsonb, type oid)
RETURNS jsonb LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
-- Otherwise a query below is planned again for every row, which takes longer than running it.
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    inner_type oid := type;
    row_type oid;
    field text;
BEGIN
    IF jsonb_typeof(value) IN ('string', 'boolean', 'null') THEN
        RETURN value;
    END IF;
    -- Look through domains and arrays. The value itself shows how deep the arrays are.
    WHILE inner_type <> 0 LOOP
        type := inner_type;
        SELECT CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END, typrelid
        INTO inner_type, row_type FROM pg_type WHERE oid = type;
    END LOOP;

    IF type = 'record'::regtype THEN
        RAISE feature_not_supported USING
            MESSAGE = 'cannot tell the column types of an anonymous record inside another',
            HINT = 'Cast the inner record to a named type, or pass it to snowflake_to_jsonb() first.';
    ELSIF type <> 'bigint'::regtype AND row_type = 0 THEN
        RETURN value;
    ELSIF jsonb_typeof(value) = 'array' THEN
        RETURN to_jsonb(ARRAY(SELECT snowflake_id.quote_bigints(element, type)
                              FROM jsonb_array_elements(value) AS element));
    ELSIF row_type = 0 THEN
        RETURN to_jsonb(value::text);
    END IF;
    -- Of the types that PostgreSQL defines in C, only these two can hold a bigint.
    FOR field, type IN
        SELECT attname, atttypid FROM pg_attribute
        WHERE attrelid = row_type AND attnum > 0
          AND (atttypid IN ('bigint'::regtype, 'bigint[]'::regtype) OR atttypid >= 10000)
    LOOP
        value := value || jsonb_build_object(field, CASE type
            WHEN 'bigint'::regtype THEN to_jsonb(value ->> field)
            ELSE snowflake_id.quote_bigints(value -> field, type) END);
    END LOOP;
    RETURN value;
END
$$;

-- Does what to_jsonb() does, but gives every bigint as a string.
CREATE FUNCTION snowflake_to_jsonb(value anyelement)
RETURNS jsonb LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    sent bytea;
    place integer := 5;
    type integer;
    length integer;
    field record;
    result jsonb := '{}';
BEGIN
    IF pg_typeof(value) <> 'record'::regtype THEN
        RETURN snowflake_id.quote_bigints(to_jsonb(value), pg_typeof(value));
    END IF;
    -- No catalog describes a subquery's row, but its binary form does. After a count of 4 bytes,
    -- that has each column's type and length in 4 bytes each, and then its data. A null has -1.
    sent := record_send(value);
    FOR field IN SELECT * FROM json_each(to_json(value)) AS fields (name, content) LOOP
        type := ('x' || encode(substr(sent, place, 4), 'hex'))::bit(32)::integer;
        length := ('x' || encode(substr(sent, place + 4, 4), 'hex'))::bit(32)::integer;
        place := place + 8 + greatest(length, 0);
        result := result || jsonb_build_object(
            field.name, snowflake_id.quote_bigints(field.content::jsonb, type));
    END LOOP;
    RETURN result;
END
$$;
