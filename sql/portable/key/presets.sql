-- What the shared files ask about layouts.

CREATE FUNCTION snowflake_id.layout_facts(
    layout snowflake_layout,
    OUT spec text, OUT bits integer, OUT ids_per_second bigint, OUT nodes bigint, OUT expires_at timestamptz)
RETURNS record LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    l CONSTANT snowflake_id.layout := snowflake_id.layout_named(layout);
BEGIN
    spec := CASE l.name WHEN 'js53' THEN 'time=40 worker=5 sequence=8 unit=1ms epoch=2026-01-01T00:00:00Z'
                        ELSE 'time=41 datacenter=5 worker=5 sequence=12 unit=1ms epoch=2010-11-04T01:42:54.657Z' END;
    bits := bit_count((l.ticks - 1)::bit(64)) + l.node_bits + l.sequence_bits;
    ids_per_second := 1000 << l.sequence_bits;
    nodes := 1 << l.node_bits;
    expires_at := snowflake_id.time_of(l, l.ticks);
END
$$;
COMMENT ON FUNCTION snowflake_id.layout_facts IS 'the size and limits of a layout';

CREATE VIEW snowflake_layouts AS
SELECT name, spec, ids_per_second, nodes, expires_at
FROM unnest('{twitter,js53}'::text[]) AS name, snowflake_id.layout_facts(name);
COMMENT ON VIEW snowflake_layouts IS 'the named layouts and their limits';
