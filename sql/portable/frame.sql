-- snowflake_id @version@, the plain-SQL edition, for PostgreSQL 14 to 19. MIT licence.
-- Features: @features@. Built by `scripts/assemble-sql plain @arguments@`, so edit the sources.
-- Run it as the database's owner. The public functions go into the current schema, and the rest into
-- the schema snowflake_id. It is one statement, so it takes effect whole or not at all.
DO $edition$
DECLARE
    settings CONSTANT text[] := '{search_path, standard_conforming_strings, client_min_messages}';
    callers_values CONSTANT text[] := ARRAY(SELECT pg_catalog.current_setting(pg_catalog.unnest(settings)));
    home CONSTANT name := coalesce(
        (SELECT nspname FROM pg_catalog.pg_proc JOIN pg_catalog.pg_namespace ON pg_namespace.oid = pronamespace
         WHERE proname = 'snowflake_set_node_id' AND pg_catalog.to_regnamespace('snowflake_id') <> 0
         ORDER BY pg_proc.oid LIMIT 1), pg_catalog.current_schema());
    sources text;
    clash text;
    detail text;
    hint text;
BEGIN
sources := $sources$
-- SOURCES
$sources$;

PERFORM pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);
-- Windows line ends are the one change that is let through.
sources := substr(replace(sources, chr(13) || chr(10), chr(10)), 2);
IF encode(sha256(convert_to(sources, 'UTF8')), 'hex')
   <> '@checksum@' THEN
    RAISE data_corrupted USING
        MESSAGE = 'cannot install snowflake_id, because the text of its file was altered',
        HINT = 'Send the file as it is. Some tools strip comments, indent lines or fill in placeholders.';
END IF;
-- The name is written into the functions' bodies, where these characters would end a string.
IF home IS NULL OR translate(home, '"$''' || chr(92), '') <> home THEN
    RAISE invalid_schema_name USING
        MESSAGE = 'cannot install snowflake_id in ' || coalesce('schema ' || quote_ident(home), 'no schema'),
        HINT = 'Start search_path with a schema whose name has no quote, dollar sign or backslash.';
END IF;
-- Each public function of this edition uses another of its objects, so one that does not is the user's own.
SELECT min(call) INTO clash FROM pg_proc, concat(oid::regprocedure) AS call, pg_get_function_sqlbody(oid) AS body
WHERE pronamespace = quote_ident(home)::regnamespace AND strpos(sources, 'REPLACE FUNCTION ' || proname || '(') > 0
GROUP BY proname HAVING NOT bool_or(concat(prosrc, body, call) ~ 'snowflake_(id[.]|health|layout)');
IF FOUND AND NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'snowflake_id') THEN
    RAISE duplicate_function USING MESSAGE = 'cannot install snowflake_id, as this database has its own ' || clash,
        HINT = 'Rename that function with ALTER FUNCTION, or start search_path with another schema.';
END IF;
PERFORM set_config(name, value, true)
FROM unnest(settings, ARRAY[quote_ident(home) || ', pg_temp', 'on', 'warning']) AS each (name, value);
EXECUTE pg_catalog.replace(sources, '@home@', pg_catalog.quote_ident(home));
PERFORM pg_catalog.set_config(name, value, true) FROM unnest(settings, callers_values) AS each (name, value);
EXCEPTION WHEN OTHERS THEN
    -- The original error would quote the whole file as its context.
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    RAISE USING ERRCODE = SQLSTATE, MESSAGE = SQLERRM,
        DETAIL = coalesce(nullif(detail, ''), 'Nothing was changed.'),
        HINT = coalesce(nullif(hint, ''), 'Run the file as the owner of the database and of any earlier release.');
END
$edition$;
