-- snowflake_id, the plain-SQL edition, for PostgreSQL 14 to 18 servers that can't load the
-- extension. See docs/guides/plain-sql.md. MIT licence.
--
--     psql --set ON_ERROR_STOP=1 --file snowflake_id.sql
--
-- Run it as the database's owner. The public functions go into the current schema, and the
-- internals into the schema snowflake_id. Running it again, or over an earlier release, keeps the
-- schema, the node number and the generator's position.
--
-- `scripts/assemble-sql plain` builds this file. Edit the sources that it names, and not the result.

-- The file is one statement, so it takes effect whole or not at all, however it is run.
DO $edition$
DECLARE
    settings CONSTANT text[] := '{search_path, standard_conforming_strings, client_min_messages}';
    callers_values CONSTANT text[] := ARRAY(SELECT pg_catalog.current_setting(pg_catalog.unnest(settings)));
    home CONSTANT name := coalesce(
        (SELECT nspname
         FROM pg_catalog.pg_proc JOIN pg_catalog.pg_namespace ON pg_namespace.oid = pronamespace
         WHERE proname = 'snowflake_set_node_id' AND pg_catalog.to_regnamespace('snowflake_id') IS NOT NULL
         ORDER BY pg_proc.oid LIMIT 1),
        pg_catalog.current_schema());
    hint text;
BEGIN
-- The name is written into the functions' bodies, where these characters would end a string.
IF home IS NULL OR home ~ E'["$''\\\\]' THEN
    RAISE invalid_schema_name USING
        MESSAGE = 'cannot install snowflake_id in ' || coalesce('schema ' || pg_catalog.quote_ident(home), 'no schema'),
        HINT = 'Start search_path with a schema whose name has no quote, dollar sign or backslash.';
END IF;
PERFORM pg_catalog.set_config(name, value, true)
FROM unnest(settings, ARRAY[pg_catalog.format('%I, pg_temp', home), 'on', 'warning']) AS each (name, value);

EXECUTE pg_catalog.replace($sources$
-- SOURCES
$sources$, '@extschema@', pg_catalog.quote_ident(home));

PERFORM pg_catalog.set_config(name, value, true) FROM unnest(settings, callers_values) AS each (name, value);
EXCEPTION WHEN OTHERS THEN
    -- The original error would quote the whole file as its context.
    GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
    RAISE USING ERRCODE = SQLSTATE, MESSAGE = SQLERRM,
        HINT = coalesce(nullif(hint, ''), 'Nothing was changed. Run the file as the owner of the database and of any earlier release.');
END
$edition$;
