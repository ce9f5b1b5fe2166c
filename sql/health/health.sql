-- snowflake_health(), which gathers the findings of the other files in this folder.
--
-- It runs with a superuser's rights, so that pg_monitor gets every finding. Therefore no part of it
-- runs a query on a user's table: planning one evaluates the functions in the table's indexes and
-- constraints. The parts read the catalogs, and look into relations only through probes.sql.
-- Other roles may be able to create functions in the extension's schema, and PostgreSQL would call
-- one whose argument types fit better. So each call into that schema passes the exact types.

-- The parts of the check; each has a function <part>_findings() with the columns of snowflake_health().
CREATE FUNCTION snowflake_id.health_parts()
RETURNS text[] LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ARRAY[
    'server',
    'setting',
    'layout',
    'width',
    'stored_id',
    'partition',
    'serial',
    'watermark',
    'citus',
    'publisher',
    'registry'
];

-- What an operator should fix in this server and database, with codes.
CREATE FUNCTION snowflake_health()
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET quote_all_identifiers = off
SET standard_conforming_strings = on
SET lock_timeout = 0
SET jit = off
AS $$
DECLARE
    parts text[];
    part text;
    found_in_part jsonb;
    findings jsonb := '[]';
BEGIN
    BEGIN
        parts := snowflake_id.health_parts();
    EXCEPTION WHEN invalid_schema_name THEN
        -- The schema was renamed, which stops the generator. This part fails too, and says so.
        parts := '{server}';
    END;
    FOREACH part IN ARRAY parts LOOP
        BEGIN
            -- The timeout is on only here, where its error is caught.
            SET LOCAL lock_timeout = '250ms';
            EXECUTE format('SELECT coalesce(jsonb_agg(finding), ''[]'') FROM snowflake_id.%I() AS finding',
                           part || '_findings')
            INTO found_in_part;
            SET LOCAL lock_timeout = 0;
        EXCEPTION WHEN OTHERS THEN
            -- The first part takes the same steps as a call that generates. A wait aside, whatever
            -- stops it stops those too.
            found_in_part := CASE WHEN part = 'server' AND SQLSTATE NOT IN ('55P03', '40P01')
                THEN jsonb_build_object('code', 'generator_refused', 'severity', 'error', 'problem', SQLERRM,
                    'hint', 'Run SELECT snowflake_nextval(), whose error says more.')
                ELSE jsonb_build_object('code', 'check_incomplete', 'severity', 'warning',
                    'problem', format('the %s checks were not made: %s', replace(part, '_', ' '), SQLERRM),
                    'hint', 'Try again on a new connection. If a lock is the cause, pg_locks shows its holder.')
            END;
        END;
        findings := findings || found_in_part;
    END LOOP;

    RETURN QUERY
    SELECT f.* FROM jsonb_to_recordset(findings) AS f (code text, severity text, object text, problem text, hint text)
    GROUP BY 1, 2, 3, 4, 5
    ORDER BY array_position(ARRAY['error', 'warning', 'notice'], f.severity), f.problem;
END
$$;

-- What an operator should fix in this server and database.
--
-- SECURITY DEFINER, so that a grant on this function is enough.
CREATE FUNCTION snowflake_check()
RETURNS TABLE (severity text, problem text, hint text)
LANGUAGE sql VOLATILE PARALLEL UNSAFE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT severity, problem, hint FROM @extschema@.snowflake_health()
$$;
