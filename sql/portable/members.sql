-- The functions and procedures that belong to an extension, or to this edition.
--
-- PostgreSQL records that only for an extension.
CREATE FUNCTION snowflake_id.packaged_routines()
RETURNS SETOF oid LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT objid FROM pg_depend WHERE (classid, deptype) = ('pg_proc'::regclass, 'e')
    UNION ALL
    SELECT oid FROM pg_proc
    WHERE pronamespace = 'snowflake_id'::regnamespace
       OR pronamespace = '@extschema@'::regnamespace AND proname IN (SELECT name FROM (VALUES
        @public_functions@) AS ours (name))
$$;
