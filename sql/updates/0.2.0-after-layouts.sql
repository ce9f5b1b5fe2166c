CREATE EVENT TRIGGER snowflake_id_after_ddl ON ddl_command_end
WHEN TAG IN ('CREATE TABLE', 'ALTER TABLE', 'CREATE INDEX')
EXECUTE FUNCTION snowflake_id.after_ddl();
COMMENT ON EVENT TRIGGER snowflake_id_after_ddl IS 'refuses a definition that leaves out a column''s layout';

DO $$
DECLARE
    stored record;
BEGIN
    FOR stored IN
        SELECT oid, tree FROM pg_catalog.pg_class, snowflake_id.layout_expressions(oid)
        WHERE relkind IN ('r', 'p', 'm') AND NOT relispartition
    LOOP
        BEGIN
            PERFORM snowflake_id.check_layouts(stored.tree, stored.oid);
        EXCEPTION WHEN invalid_parameter_value THEN
            RAISE WARNING 'a definition on table % gives wrong times: %', stored.oid::pg_catalog.regclass, SQLERRM
            USING HINT = 'Make that index, constraint, generated column or partition key again, with the layout.';
        END;
    END LOOP;
END
$$;
