-- pg_depend, with the same rows in every version.
--
-- PostgreSQL 14 does not record which columns a view takes from a function that returns a table's rows.
-- And it records what a generated column uses under the column, and later versions under its expression.
-- This sets no search_path, so that the planner can look its rows up by the catalogs' indexes.
CREATE FUNCTION snowflake_id.dependencies()
RETURNS SETOF pg_catalog.pg_depend LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT * FROM pg_depend
    UNION ALL
    SELECT pg_attrdef.tableoid, pg_attrdef.oid, 0, refclassid, refobjid, refobjsubid, 'n'
    FROM pg_attrdef
    JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) AND attgenerated <> ''
    JOIN pg_depend ON (classid, objid, objsubid, deptype) = ('pg_class'::regclass, adrelid, adnum, 'a')
    WHERE current_setting('server_version_num')::integer < 150000
    UNION ALL
    SELECT classid, objid, objsubid, 'pg_class'::regclass, attrelid, attnum, 'n'
    FROM pg_depend
    JOIN pg_proc ON (refclassid, refobjid) = (pg_proc.tableoid, pg_proc.oid)
    JOIN pg_type ON pg_type.oid = prorettype
    JOIN pg_attribute ON attrelid = typrelid AND attnum > 0
    WHERE classid = 'pg_rewrite'::regclass AND current_setting('server_version_num')::integer < 150000;
END;
