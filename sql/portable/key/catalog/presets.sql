-- What the files that both editions share ask about layouts.

-- A layout as the spec that the extension prints.
CREATE FUNCTION snowflake_id.spec_of(l snowflake_id.layout) RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
RETURN concat(
    'time=', l.time_bits,
    (SELECT string_agg(concat(' ', field, '=', bits), '' ORDER BY shift DESC, bits DESC)
     FROM (VALUES ('datacenter', l.node_bits - l.worker_bits, l.datacenter_shift),
                  ('worker', l.worker_bits, l.worker_shift),
                  ('sequence', l.sequence_bits, l.sequence_shift)) AS fields (field, bits, shift)
     WHERE bits > 0 OR field = 'sequence'),
    ' unit=', CASE l.unit WHEN 1000 THEN '1s' ELSE l.unit || 'ms' END, ' epoch=',
    replace(to_char(snowflake_id.time_of(l, 0) AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"'), '.000', ''));

-- A layout as the extension prints it: a preset's name, or else its spec.
CREATE FUNCTION snowflake_id.printed(l snowflake_id.layout) RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
RETURN CASE WHEN snowflake_id.presets() -> l.name IS NULL THEN snowflake_id.spec_of(l) ELSE l.name END;

-- The size and limits of a layout.
CREATE FUNCTION snowflake_id.layout_facts(
    layout snowflake_layout,
    OUT spec text, OUT bits integer, OUT ids_per_second bigint, OUT nodes bigint, OUT expires_at timestamptz)
RETURNS record LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    l CONSTANT snowflake_id.layout := snowflake_id.layout_named(layout);
BEGIN
    spec := snowflake_id.spec_of(l);
    bits := l.time_bits + l.low_bits;
    ids_per_second := (1000::bigint << l.sequence_bits) / l.unit;
    nodes := 1::bigint << l.node_bits;
    expires_at := snowflake_id.time_of(l, l.ticks);
END
$$;

-- The named layouts.
CREATE FUNCTION snowflake_id.layout_presets()
RETURNS SETOF snowflake_layout LANGUAGE sql IMMUTABLE PARALLEL SAFE ROWS 14
SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT name FROM jsonb_object_keys(snowflake_id.presets()) AS name ORDER BY name <> 'twitter', name COLLATE "C";
END;

-- When the first tick of a layout starts.
CREATE FUNCTION snowflake_id.layout_epoch(layout snowflake_layout)
RETURNS timestamptz LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
RETURN snowflake_id.time_of(snowflake_id.layout_named(layout), 0);

-- The least ID that is past its layout's first hour, and not before a time.
CREATE FUNCTION snowflake_id.first_timed_id(layout snowflake_layout, since timestamptz DEFAULT '-infinity')
RETURNS bigint LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
RETURN snowflake_id.least_id(snowflake_id.layout_named(layout), since,
                             ceil(3600000.0 / (snowflake_id.layout_named(layout)).unit)::bigint);

-- The earliest time that the next ID can have.
CREATE FUNCTION snowflake_id.next_time(layout snowflake_layout)
RETURNS timestamptz LANGUAGE sql VOLATILE STRICT
SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT greatest(date_trunc('milliseconds', clock_timestamp()),
                    snowflake_id.time_of(snowflake_id.layout_named('twitter'), tick))
    FROM snowflake_id.coming_tick(snowflake_id.width(snowflake_id.layout_named(layout))) AS tick;
END;
