CREATE EVENT TRIGGER snowflake_id_before_drop ON ddl_command_start
WHEN TAG IN ('DROP EXTENSION', 'DROP SCHEMA', 'DROP OWNED')
EXECUTE FUNCTION snowflake_id.before_drop();
COMMENT ON EVENT TRIGGER snowflake_id_before_drop IS 'keeps this database''s horizon if snowflake_id is dropped';
