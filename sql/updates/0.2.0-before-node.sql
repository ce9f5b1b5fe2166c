DROP FUNCTION IF EXISTS snowflake_id.ask_citus_node;

ALTER TABLE snowflake_id.nodes ADD registry bigint;
CREATE SEQUENCE snowflake_id.registry_home MINVALUE -9223372036854775808;
COMMENT ON SEQUENCE snowflake_id.registry_home IS 'the registry_identity() under which this registry may hand out numbers';

CREATE SEQUENCE snowflake_id.last_node;
