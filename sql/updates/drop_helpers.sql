-- The first step of every update. It drops the helpers that are written in SQL, and their types, so
-- that a release may rename or reshape them freely. The script then makes today's.
--
-- Every other function is replaced in place, so that the defaults, views and grants that name it
-- stay as they are.
DO $$
DECLARE
    functions text;
    types text;
BEGIN
    WITH RECURSIVE member AS (
        SELECT classid, objid FROM pg_catalog.pg_depend
        WHERE refclassid = 'pg_catalog.pg_extension'::pg_catalog.regclass AND deptype = 'e'
          AND refobjid = (SELECT oid FROM pg_catalog.pg_extension WHERE extname = 'snowflake_id')
    ), helper AS (
        SELECT classid, objid
        FROM member JOIN pg_catalog.pg_proc ON (classid, objid) = (pg_proc.tableoid, pg_proc.oid)
        JOIN pg_catalog.pg_language ON pg_language.oid = prolang
        WHERE lanname IN ('sql', 'plpgsql') AND NOT pg_catalog.starts_with(proname, 'snowflake_')
          -- Operators grant this one to the roles of their servers.
          AND proname <> 'claim_node'
        UNION ALL
        SELECT classid, objid
        FROM member JOIN pg_catalog.pg_type ON (classid, objid) = (pg_type.tableoid, pg_type.oid)
        JOIN pg_catalog.pg_class ON pg_class.oid = typrelid
        WHERE relkind = 'c'
    ), link AS (
        SELECT classid, objid, refclassid, refobjid FROM pg_catalog.pg_depend
        WHERE deptype = 'n' AND (refclassid, refobjid) IN (TABLE helper)
    ), needed (classid, objid) AS (
        SELECT refclassid, refobjid FROM link
        WHERE (classid, objid) NOT IN (TABLE helper)
          AND objid NOT IN (SELECT typrelid FROM helper JOIN pg_catalog.pg_type ON (classid, objid) = (pg_type.tableoid, oid))
        UNION
        SELECT refclassid, refobjid FROM needed JOIN link USING (classid, objid)
    )
    SELECT pg_catalog.string_agg(objid::pg_catalog.regprocedure::text, ', ')
               FILTER (WHERE classid = 'pg_catalog.pg_proc'::pg_catalog.regclass),
           pg_catalog.string_agg(objid::pg_catalog.regtype::text, ', ')
               FILTER (WHERE classid = 'pg_catalog.pg_type'::pg_catalog.regclass)
    INTO functions, types
    FROM (TABLE helper EXCEPT TABLE needed) AS unused;

    EXECUTE 'DROP ROUTINE ' || functions;
    IF types IS NOT NULL THEN
        EXECUTE 'DROP TYPE ' || types;
    END IF;
END
$$;

-- privileges.sql leaves these as the operator has set them.
SELECT pg_catalog.set_config('snowflake_update.kept', pg_catalog.array_agg(objid)::text, true)
FROM pg_catalog.pg_depend
WHERE refclassid = 'pg_catalog.pg_extension'::pg_catalog.regclass AND deptype = 'e'
  AND refobjid = (SELECT oid FROM pg_catalog.pg_extension WHERE extname = 'snowflake_id')
  AND classid IN ('pg_catalog.pg_proc'::pg_catalog.regclass, 'pg_catalog.pg_class'::pg_catalog.regclass);
