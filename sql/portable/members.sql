-- Which functions are this edition's own. PostgreSQL records that only for an extension.

CREATE FUNCTION snowflake_id.packaged_routines()
RETURNS SETOF oid LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT objid FROM pg_depend WHERE (classid, deptype) = ('pg_proc'::regclass, 'e')
    UNION ALL
    SELECT oid FROM pg_proc
    WHERE pronamespace = 'snowflake_id'::regnamespace
       OR pronamespace = '@extschema@'::regnamespace AND starts_with(proname, 'snowflake_')
          AND substr(proname, 11) = ANY ('{id, nextval, node_id, set_node_id, advance, decode, timestamp, make, min_id, max_id,
              during, to_base62, from_base62, to_base32, from_base32, to_uuid, from_uuid, poll, touch, partition,
              adopt, adopt_all, adopt_online, abandon_adoption, unadopt, health, check}')
$$;
COMMENT ON FUNCTION snowflake_id.packaged_routines IS 'the functions and procedures that belong to an extension, or to this edition';
