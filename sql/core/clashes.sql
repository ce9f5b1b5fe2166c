-- Refuses to install beside a function of the user's that answers the same call as one of ours, as
-- a hand-written snowflake_id() does. PostgreSQL would either fail without saying what to do, or
-- accept both and then find every such call ambiguous.
DO $$
DECLARE
    theirs record;
BEGIN
    WITH ours AS (
        -- The layout type does not exist yet, and so is in no function of the user's.
        SELECT name, ARRAY(SELECT pg_catalog.to_regtype(pg_catalog.unnest(types::pg_catalog.text[]))) AS required
        FROM (VALUES @public_functions@) AS public (name, types)
    ), installed AS (
        SELECT proname FROM pg_catalog.pg_extension
        JOIN pg_catalog.pg_depend ON (refclassid, refobjid, deptype) = (pg_extension.tableoid, pg_extension.oid, 'e')
        JOIN pg_catalog.pg_proc ON (classid, objid) = (pg_proc.tableoid, pg_proc.oid)
        WHERE extname = 'snowflake_id' AND pronamespace = extnamespace
    )
    SELECT (pg_catalog.pg_identify_object(pg_proc.tableoid, pg_proc.oid, 0)).identity, proname INTO theirs
    FROM ours JOIN pg_catalog.pg_proc ON proname = name::pg_catalog.name
    JOIN pg_catalog.pg_extension ON (extname, extnamespace) = ('snowflake_id', pronamespace)
    WHERE proname NOT IN (TABLE installed)
      AND pronargs - pronargdefaults <= pg_catalog.cardinality(required)
      AND (proargtypes::pg_catalog.oid[])[:pg_catalog.cardinality(required) - 1] = required::pg_catalog.oid[]
    ORDER BY 1 LIMIT 1;

    IF FOUND THEN
        RAISE duplicate_function USING
            MESSAGE = pg_catalog.format('this database has its own function %s, and the extension snowflake_id '
                                        'has one that is called in the same way', theirs.identity),
            HINT = pg_catalog.format(
                'Run ALTER ROUTINE %s RENAME TO %I, and try again. Column defaults and views follow the new '
                'name, but function bodies and applications must be changed. Or create the extension in a '
                'schema of its own: CREATE SCHEMA ids; CREATE EXTENSION snowflake_id SCHEMA ids.',
                theirs.identity, pg_catalog.concat('own_', theirs.proname));
    END IF;
END
$$;
