-- The parts of snowflake_health() that differ from the extension's. It runs with the rights of the
-- role that ran this file.

CREATE FUNCTION snowflake_id.health_parts()
RETURNS text[] LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
RETURN ARRAY['generator', 'layout', 'width', 'partition', 'serial'];
COMMENT ON FUNCTION snowflake_id.health_parts IS 'the groups of findings that snowflake_health() gathers';

CREATE FUNCTION snowflake_id.server_status(OUT node_id integer)
LANGUAGE sql VOLATILE
SET search_path = pg_catalog, pg_temp
RETURN pg_sequence_last_value('snowflake_id.twitter_state') & 1023;
COMMENT ON FUNCTION snowflake_id.server_status IS 'what the shared findings need to know of the generator';
