SELECT @extschema@.snowflake_confirm_registry();

-- The database takes over the server's number, so that a pg_upgrade right after the update has it.
-- If there is none now, it takes the last one from the file of version 0.2.0.
CREATE FUNCTION snowflake_id.inherit_last_node()
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'inherit_last_node_wrapper';
SELECT snowflake_id.inherit_last_node();
DROP FUNCTION snowflake_id.inherit_last_node;

CREATE EVENT TRIGGER snowflake_id_table_rewrite ON table_rewrite EXECUTE FUNCTION snowflake_id.note_rewrite();
COMMENT ON EVENT TRIGGER snowflake_id_table_rewrite IS 'keeps the copies of a Citus table from drawing different IDs';
