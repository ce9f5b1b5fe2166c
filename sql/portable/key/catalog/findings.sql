-- What snowflake_health() reports of the generator.

-- Findings on the generator's sequences and layouts, on the clock, and on transactions that hold the watermark back.
CREATE FUNCTION snowflake_id.generator_findings()
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE ROWS 10
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY
    SELECT 'grants_missing', 'warning', NULL, 'other roles than the owner may be unable to generate IDs',
           'Run the plain-SQL file again as its owner. That restores the grants, which pg_restore --no-acl leaves out.'
    FROM generate_series(0, 12, 2) AS width,
         (VALUES ('counter', 'USAGE'), ('counter', 'SELECT'), ('state', 'SELECT'), ('seal', 'SELECT')) AS grants (kind, needed)
    HAVING NOT bool_and(has_sequence_privilege('public', snowflake_id.sequence(kind, width), needed))
        OR NOT has_schema_privilege('public', 'snowflake_id', 'USAGE');

    RETURN QUERY
    SELECT DISTINCT 'layout_invalid', 'error', (l).name, format('layout "%s" is refused, as %s', (l).name, cause), step
    FROM snowflake_id.other_layouts(), LATERAL (VALUES
        (CASE WHEN (l).unit > 1 THEN 'its tick is not a millisecond' END,
         'Use a layout with unit=1ms, or the snowflake_id extension.'),
        ('a layout is left out in ' || snowflake_id.broken_by(l, false),
         'Make those again with their layout as the last argument: ''twitter'' for the default.')) AS why (cause, step)
    WHERE cause IS NOT NULL;

    PERFORM snowflake_id.checked_node(width) FROM generate_series(0, 12, 2) AS width;

    RETURN QUERY
    WITH counter AS MATERIALIZED (
        SELECT l, snowflake_id.next_time(l.name) AS next_time
        FROM generate_series(0, 12, 2) AS width,
             snowflake_id.layout_named(format('time=41 sequence=%s epoch=1288834974657', width)) AS l
    )
    SELECT 'ids_lead_clock', 'warning', NULL, format('IDs have times from %s on, ahead of the clock', max(next_time)),
           'Check the server''s clock. The manual''s page on the plain-SQL edition says how to return to it.'
    FROM counter HAVING NOT pg_is_in_recovery() AND max(next_time) > clock_timestamp() + interval '1 minute'
    UNION ALL
    SELECT 'watermark_held', 'warning', holder, format('%s has held the watermark back since %s', holder, min(since)),
           'A poller sees no newer row until it ends. ' ||
           CASE WHEN pid IS NULL THEN 'Find it in pg_prepared_xacts, and run COMMIT PREPARED or ROLLBACK PREPARED.'
                ELSE format('If it is stuck, run pg_terminate_backend(%s).', pid) END
    FROM counter, snowflake_id.announcements(l), snowflake_id.time_of(l, tick) AS since,
         coalesce('process ' || pid, 'a prepared transaction') AS holder
    WHERE since < next_time - interval '5 minutes'
    GROUP BY holder, pid;
EXCEPTION WHEN object_not_in_prerequisite_state THEN
    GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
    RETURN QUERY SELECT 'horizon_refused', 'error', 'snowflake_id', SQLERRM, hint;
END
$$;
