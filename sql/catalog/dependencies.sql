-- pg_depend, with the same rows in every version.
--
-- It sets no search_path, so that the planner puts the catalog itself in its place.
CREATE FUNCTION snowflake_id.dependencies()
RETURNS SETOF pg_catalog.pg_depend LANGUAGE sql STABLE PARALLEL SAFE
AS $$
    SELECT * FROM pg_catalog.pg_depend
$$;
