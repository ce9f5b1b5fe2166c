-- Returns the watermark, at or below which the generator has no more to do with any ID.
CREATE FUNCTION snowflake_id.import_watermark(layout snowflake_layout)
RETURNS bigint LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
RETURN snowflake_id.watermark(snowflake_id.layout_named(layout));
