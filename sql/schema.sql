-- Internals live in the schema snowflake_id, out of reach of GRANT ... IN SCHEMA public.
-- It exists already if the extension is being installed into it.
DO $$
BEGIN
    IF pg_catalog.current_schema() <> 'snowflake_id' THEN
        CREATE SCHEMA snowflake_id;
        COMMENT ON SCHEMA snowflake_id IS 'internals of the snowflake_id extension';
    END IF;
END
$$;

CREATE SEQUENCE snowflake_id.horizon MINVALUE 0;
COMMENT ON SEQUENCE snowflake_id.horizon IS
    'a time, in Unix ms, that no ID generated in this database is beyond';
SELECT pg_catalog.pg_extension_config_dump('snowflake_id.horizon', '');
