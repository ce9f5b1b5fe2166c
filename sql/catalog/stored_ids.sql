-- What can be said of an ID that a table holds. An ID does not say which layout made it.

-- The time of an ID in a layout, if that is within some limits.
--
-- In an SQL function, the planner could decode the ID before the test, and fail on one that is outside the layout.
CREATE FUNCTION snowflake_id.time_between(id bigint, layout snowflake_layout, earliest timestamptz, latest timestamptz)
RETURNS timestamptz LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF id BETWEEN snowflake_id.first_timed_id(layout, earliest) AND @extschema@.snowflake_max_id(latest, layout) THEN
        RETURN @extschema@.snowflake_timestamp(id, layout);
    END IF;
    RETURN NULL;
END
$$;

-- The preset that evidently made an ID, if the given layout evidently did not.
--
-- Nearly any ID has a plausible time in some preset, so that alone proves nothing. It takes a time that
-- agrees with one in the ID's own row, or else is recent, as that of a busy table's newest ID is.
CREATE FUNCTION snowflake_id.evident_preset(
    id bigint, layout snowflake_layout, row_times timestamptz[], recent interval DEFAULT '2 hours')
RETURNS TABLE (name text, made timestamptz) LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH span (rank, earliest, latest) AS (
        SELECT 1, seen - interval '1 minute', seen + interval '1 minute' FROM unnest(row_times) AS seen WHERE isfinite(seen)
        UNION ALL
        SELECT 2, now() - recent, now() + interval '1 minute'
    )
    SELECT name, made
    FROM snowflake_id.layout_presets() AS preset, CAST(preset AS text) AS name, snowflake_id.layout_facts(preset),
         span, snowflake_id.time_between(id, preset, earliest, latest) AS made
    WHERE made IS NOT NULL AND expires_at > now()
      AND NOT EXISTS (SELECT FROM span WHERE snowflake_id.time_between(id, layout, earliest, latest) IS NOT NULL)
    ORDER BY rank, name LIMIT 1
$$;

-- What to do about a stored ID above the counter.
CREATE FUNCTION snowflake_id.advance_hint(id bigint, layout snowflake_layout, every_node boolean DEFAULT false, row_times timestamptz[] DEFAULT '{}')
RETURNS text LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    preset record;
    advance text := format('@extschema@.snowflake_advance(%s, %L)', id, layout);
BEGIN
    SELECT * INTO preset FROM snowflake_id.evident_preset(id, layout, row_times);
    IF FOUND THEN
        RETURN format('Layout "%s" has no room above it now, and preset "%s" dates it %s. If that preset made it, adopt the key with layout => %L.',
                      layout, preset.name, preset.made, preset.name);
    ELSIF id >= @extschema@.snowflake_max_id('9999-01-01 UTC'::timestamptz, layout) THEN
        RETURN format('Layout "%s" has no room above it. Use the layout that made it.', layout);
    -- No clock is wrong by so much, and moving all IDs that far could not be undone.
    ELSIF id > @extschema@.snowflake_max_id(snowflake_id.next_time(layout) + interval '1 year', layout) THEN
        RETURN format('In layout "%s" its time is %s, so another layout made it. '
                      'Adopt the key with the preset or the spec of its generator as the layout.',
                      layout, @extschema@.snowflake_timestamp(id, layout));
    END IF;
    RETURN format('In layout "%s" its time is %s. If that layout made it, a superuser can %s',
        layout, @extschema@.snowflake_timestamp(id, layout),
        CASE WHEN every_node THEN format('move all IDs of every node past that time. Run: SELECT * FROM run_command_on_all_nodes(%L);',
                                         'SELECT ' || advance)
             ELSE format('run %s, which moves all IDs of this server past that time.', advance) END);
END
$$;
