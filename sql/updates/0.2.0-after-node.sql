SELECT @extschema@.snowflake_confirm_registry();

SELECT snowflake_id.seed_last_node(true);

CREATE EVENT TRIGGER snowflake_id_table_rewrite ON table_rewrite EXECUTE FUNCTION snowflake_id.note_rewrite();
COMMENT ON EVENT TRIGGER snowflake_id_table_rewrite IS 'keeps the copies of a Citus table from drawing different IDs';
