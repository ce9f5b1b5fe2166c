-- What a database and its server know of the node number.

-- It is not dumped, but pg_upgrade and physical copies keep it. See src/node/last_node.rs.
-- BEGIN INSTALL ONLY
CREATE SEQUENCE snowflake_id.last_node;
-- END INSTALL ONLY
COMMENT ON SEQUENCE snowflake_id.last_node IS 'the set number that this database last generated under, encoded';

-- Gives that sequence its first value: no number, or the one in the file of version 0.2.0.
CREATE FUNCTION snowflake_id.seed_last_node(from_old_file boolean)
RETURNS void LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE
AS 'MODULE_PATHNAME', 'seed_last_node_wrapper';

-- BEGIN INSTALL ONLY
SELECT snowflake_id.seed_last_node(false);
-- END INSTALL ONLY

-- This server's number, and why that would not do in a Citus cluster; both are null until it claims one
-- from a registry.
--
-- Other servers call this, whatever their version, so it must keep its name and columns.
CREATE FUNCTION snowflake_id.citus_number(OUT node_id integer, OUT lack text)
RETURNS record LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE
AS 'MODULE_PATHNAME', 'citus_number_wrapper';

-- Another server's citus_number(), or why it could not be asked.
--
-- "server" is what this_server() gives there, so it tells whether two connection strings lead to one server.
CREATE FUNCTION snowflake_id.ask_server(conninfo text, OUT node_id integer, OUT lack text, OUT server text, OUT failure text)
RETURNS record LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE
AS 'MODULE_PATHNAME', 'ask_server_wrapper';

-- A name for this run of this server, whose databases share one counter.
CREATE FUNCTION snowflake_id.this_server()
RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
RETURN pg_catalog.concat_ws(' ', (pg_catalog.pg_control_system()).system_identifier, pg_catalog.current_setting('port'),
                            extract(epoch FROM pg_catalog.pg_postmaster_start_time()));
