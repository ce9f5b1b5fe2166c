-- What the shared files ask about layouts.

CREATE FUNCTION snowflake_id.layout_facts(
    layout snowflake_layout,
    OUT spec text, OUT bits integer, OUT ids_per_second bigint, OUT nodes bigint, OUT expires_at timestamptz)
RETURNS record LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
BEGIN ATOMIC
    SELECT CASE name WHEN 'js53' THEN 'time=40 worker=5 sequence=8 unit=1ms epoch=2026-01-01T00:00:00Z'
                     ELSE 'time=41 datacenter=5 worker=5 sequence=12 unit=1ms epoch=2010-11-04T01:42:54.657Z' END,
           log(2, ticks)::integer + node_bits + sequence_bits,
           1000::bigint << sequence_bits, 1::bigint << node_bits, snowflake_id.time_of(l, ticks)
    FROM snowflake_id.layout_named(layout) AS l;
END;
COMMENT ON FUNCTION snowflake_id.layout_facts IS 'the size and limits of a layout';

CREATE VIEW snowflake_layouts AS
SELECT name, spec, ids_per_second, nodes, expires_at
FROM unnest('{twitter,js53}'::text[]) AS name, snowflake_id.layout_facts(name);
COMMENT ON VIEW snowflake_layouts IS 'the named layouts and their limits';
