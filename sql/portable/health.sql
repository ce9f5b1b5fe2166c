-- The parts of snowflake_health() that differ from the extension's. It runs with the rights of the
-- role that ran this file.

CREATE FUNCTION snowflake_id.health_parts()
RETURNS text[] LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ARRAY['server', 'layout', 'width', 'partition', 'serial', 'watermark'];
COMMENT ON FUNCTION snowflake_id.health_parts IS 'the groups of findings that snowflake_health() gathers';

CREATE FUNCTION snowflake_id.server_status(OUT node_id integer)
LANGUAGE sql VOLATILE
RETURN snowflake_node_id();
COMMENT ON FUNCTION snowflake_id.server_status IS 'what the shared findings need to know of the generator';

CREATE FUNCTION snowflake_id.server_findings()
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE sql VOLATILE PARALLEL UNSAFE ROWS 10
SET search_path = pg_catalog, pg_temp
AS $$
    WITH sequence AS (
        SELECT oid::regclass::text AS name, relpersistence,
               CASE WHEN relname LIKE '%counter' THEN 'USAGE' ELSE 'SELECT' END AS needed
        FROM pg_class
        WHERE relnamespace = 'snowflake_id'::regnamespace AND relname ~ '^(twitter|js53)_(counter|state)$'
    )
    SELECT 'horizon_refused', 'error', name, format('%s is unlogged, so IDs can repeat after a crash', name),
           format('Run ALTER SEQUENCE %s SET LOGGED.', name)
    FROM sequence WHERE relpersistence <> 'p'

    UNION ALL
    SELECT 'grants_missing', 'warning', NULL, 'other roles than the owner may be unable to generate IDs',
           'Run the plain-SQL file again as its owner. That restores the grants, which pg_restore --no-acl leaves out.'
    FROM sequence
    HAVING NOT bool_and(has_sequence_privilege('public', name, needed))
        OR NOT has_schema_privilege('public', 'snowflake_id', 'USAGE')

    UNION ALL
    SELECT 'ids_lead_clock', 'warning', name, format('IDs of layout "%s" have times from %s on, ahead of the clock', name, next_time),
           'Check the server''s clock. The manual''s page on the plain-SQL edition says how to return to it.'
    FROM @extschema@.snowflake_layouts, snowflake_id.next_time(name) AS next_time
    WHERE NOT pg_is_in_recovery() AND next_time > clock_timestamp() + interval '1 minute'
$$;
COMMENT ON FUNCTION snowflake_id.server_findings IS 'findings on the generator''s sequences and on the clock';

CREATE FUNCTION snowflake_id.watermark_findings()
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT 'watermark_held', 'warning', holder, format('%s has held the watermark back since %s', holder, min(since)),
           'A poller sees no newer row until it ends. ' ||
           CASE WHEN pid IS NULL THEN 'Find it in pg_prepared_xacts, and run COMMIT PREPARED or ROLLBACK PREPARED.'
                ELSE format('If it is stuck, run pg_terminate_backend(%s).', pid) END
    FROM @extschema@.snowflake_layouts AS preset,
         snowflake_id.layout_named(preset.name) AS l,
         snowflake_id.announcements(l),
         snowflake_id.time_of(l, tick) AS since,
         coalesce('process ' || pid, 'a prepared transaction') AS holder
    WHERE since < snowflake_id.next_time(preset.name) - interval '5 minutes'
    GROUP BY holder, pid
$$;
COMMENT ON FUNCTION snowflake_id.watermark_findings IS 'the transactions that have held the watermark back for long';
