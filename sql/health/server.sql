-- The findings that concern no table.

-- Findings on the node number, the clock, the horizons and the version.
CREATE FUNCTION snowflake_id.server_findings()
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE ROWS 10
AS 'MODULE_PATHNAME', 'server_findings_wrapper';

-- The settings of roles and databases that stop their connections from generating.
--
-- server_findings() sees the settings of this connection. Those of other roles' connections are here.
CREATE FUNCTION snowflake_id.setting_findings()
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE sql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT 'setting_refused', 'error', quote_ident(rolname),
           format('new connections%s can''t generate IDs, as they start with "%s", which %s',
                  ' of role ' || quote_ident(rolname), stored.name,
                  CASE WHEN context IS NULL THEN 'is not a setting of snowflake_id'
                       ELSE 'can be set only in the server''s configuration' END),
           -- Once a connection has loaded the library, PostgreSQL refuses to reset a server's setting for a role.
           format('Run ALTER ROLE %s%s RESET %s as the first statement of a new connection. Then have the others reconnect.',
                  coalesce(quote_ident(rolname), 'ALL'), ' IN DATABASE ' || quote_ident(datname), stored.name)
    FROM pg_db_role_setting
    CROSS JOIN LATERAL (SELECT lower(split_part(entry, '=', 1)) FROM unnest(setconfig) AS entry) AS stored (name)
    LEFT JOIN pg_roles ON pg_roles.oid = setrole
    LEFT JOIN pg_database ON pg_database.oid = setdatabase
    LEFT JOIN pg_settings ON pg_settings.name = stored.name
    WHERE starts_with(stored.name, 'snowflake_id.')
      AND (setrole = 0 OR rolcanlogin) AND (setdatabase = 0 OR datname = current_database())
      -- A preloaded library has defined the server's settings before a connection starts, which then keeps them.
      AND (context IS NULL OR context <> 'user' AND current_setting('shared_preload_libraries') !~ 'snowflake_id')
$$;

-- Findings on the layouts that column defaults use.
CREATE FUNCTION snowflake_id.layout_findings()
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE sql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH calls AS MATERIALIZED (
        SELECT tbl, col, layout, own_node, node, layout_error FROM snowflake_id.generator_uses()
    ), used AS MATERIALIZED (
        SELECT DISTINCT layout, own_node, node FROM calls WHERE layout IS NOT NULL
    ), layouts AS MATERIALIZED (
        SELECT *
        FROM (SELECT layout FROM used UNION VALUES ('twitter'::@extschema@.snowflake_layout)) AS each,
             snowflake_id.layout_facts(layout),
             snowflake_id.next_time(layout) AS next_time,
             LATERAL (SELECT snowflake_id.layout_epoch(layout) + interval '1 hour') AS first_hour (starts_at),
             -- The last tick counts as the end, since any call may be the one that uses it up.
             LATERAL (SELECT @extschema@.snowflake_max_id(next_time, layout)
                             = @extschema@.snowflake_max_id('infinity'::timestamptz, layout)) AS last_tick (has_ended)
    )
    SELECT 'layout_ended', 'error', layout::text,
           format('layout "%s" ran out at %s', layout, expires_at),
           CASE WHEN expires_at <= now()
                THEN 'Drop its columns'' defaults, and adopt a layout that lasts longer and gives larger IDs.'
                ELSE 'IDs lead the clock that far. If they are wrongly ahead, run snowflake_rewind().' END
    FROM layouts
    WHERE has_ended

    UNION ALL
    SELECT 'layout_ending', 'warning', layout::text,
           format('layout "%s" runs out at %s', layout, expires_at),
           'Drop its columns'' defaults, and adopt a layout that lasts longer and gives larger IDs.'
    FROM layouts
    WHERE NOT has_ended AND expires_at - interval '5 years' < next_time

    UNION ALL
    SELECT 'layout_not_started', 'error', layout::text,
           format('layout "%s" does not start until %s', layout, starts_at),
           'Check the server''s clock, or use an earlier epoch.'
    FROM layouts
    WHERE starts_at > next_time

    UNION ALL
    SELECT 'layout_invalid', 'error', name, format('the default of %s fails: %s', name, layout_error),
           'Give it a preset such as ''js53'', a spec, or no argument for the default layout.'
    FROM calls, snowflake_id.object_name(tbl, col) AS name
    WHERE layout_error IS NOT NULL

    UNION ALL
    SELECT 'node_does_not_fit', 'error', layout::text,
           format('node number %s does not fit layout "%s"', number, layout),
           format('Give %s a number below %s.',
                  CASE WHEN own_node THEN 'this server' ELSE 'snowflake_nextval_as(), in column defaults,' END, nodes)
    FROM used, snowflake_id.layout_facts(layout),
         coalesce(node, CASE WHEN own_node THEN (SELECT node_id FROM snowflake_id.server_status()) END) AS number
    WHERE number NOT BETWEEN 0 AND nodes - 1
$$;

-- The transactions that have held the watermark back for long.
CREATE FUNCTION snowflake_id.watermark_findings()
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE sql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT 'watermark_held', 'warning', holder,
           format('%s has held the watermark back since %s', holder, oldest_id_time),
           'A poller sees no newer row until it ends. ' ||
           CASE WHEN pid IS NULL THEN format('Run COMMIT PREPARED %1$L or ROLLBACK PREPARED %1$L.', gid)
                ELSE format('If it is stuck, run pg_terminate_backend(%s).', pid) END
    FROM @extschema@.snowflake_watermark_holders(),
         coalesce('process ' || pid, 'prepared transaction ' || quote_nullable(gid)) AS holder
    WHERE database = current_database()
      AND oldest_id_time < snowflake_id.next_time('twitter') - interval '5 minutes'
$$;
