-- The adoption functions have more arguments now, each with a default. No command adds an argument,
-- and dropping a function would take its grants and every view that calls it. So the new types are
-- appended in the catalog, and CREATE OR REPLACE then gives the names, the defaults and the body.
-- A stored call names the function by its OID, and gets the defaults when it is planned.
UPDATE pg_catalog.pg_proc
SET proargtypes = pg_catalog.concat(proargtypes, ' ', pg_catalog.array_to_string(added::pg_catalog.oid[], ' '))::pg_catalog.oidvector,
    pronargs = pronargs + pg_catalog.cardinality(added),
    proargnames = NULL, pronargdefaults = 0, proargdefaults = NULL
FROM (VALUES
    ('snowflake_adopt', '{text, text}'::pg_catalog.regtype[]),
    ('snowflake_adopt_all', '{text, regclass[]}'),
    ('snowflake_adopt_online', '{text, text, boolean}')
) AS grown (name, added)
WHERE proname = name AND oid IN (
    SELECT objid FROM pg_catalog.pg_depend
    WHERE classid = 'pg_catalog.pg_proc'::pg_catalog.regclass AND deptype = 'e'
      AND refobjid = (SELECT oid FROM pg_catalog.pg_extension WHERE extname = 'snowflake_id'));
