-- The names of the objects that an online adoption makes.

CREATE FUNCTION snowflake_id.online_name(plan snowflake_id.adoption, stem text, purpose text)
RETURNS name LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT snowflake_id.with_suffix(
        stem, concat('_sf', snowflake_id.online_tag(plan.keys[1]), snowflake_id.digest(concat(stem, ' ', purpose), 6)))
$$;
COMMENT ON FUNCTION snowflake_id.online_name IS 'the name of an object that an online adoption makes';
