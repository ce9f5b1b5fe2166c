-- Carries a database's horizon across DROP EXTENSION and CREATE EXTENSION, which replace its sequence
-- while tables keep their IDs. The server takes the horizon over at the drop, and the install asks for it back.

-- Moves the server above this database's horizon.
CREATE FUNCTION snowflake_id.absorb_horizon()
RETURNS void LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE
AS 'MODULE_PATHNAME', 'absorb_horizon_wrapper';

-- Runs snowflake_id.absorb_horizon().
CREATE FUNCTION snowflake_id.before_drop()
RETURNS event_trigger LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM snowflake_id.absorb_horizon();
-- Nothing may stop a drop, not even a missing library.
EXCEPTION WHEN OTHERS THEN
    RAISE WARNING 'snowflake_id could not keep this database''s horizon: %', SQLERRM
        USING HINT = 'That matters only if snowflake_id is dropped and created again. Then run snowflake_check().';
END
$$;

-- BEGIN INSTALL ONLY
CREATE EVENT TRIGGER snowflake_id_before_drop ON ddl_command_start
WHEN TAG IN ('DROP EXTENSION', 'DROP SCHEMA', 'DROP OWNED')
EXECUTE FUNCTION snowflake_id.before_drop();
COMMENT ON EVENT TRIGGER snowflake_id_before_drop IS 'keeps this database''s horizon if snowflake_id is dropped';
-- END INSTALL ONLY

-- Gives this database the server's horizon.
CREATE FUNCTION snowflake_id.seed_horizon()
RETURNS void LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE
AS 'MODULE_PATHNAME', 'seed_horizon_wrapper';

-- BEGIN INSTALL ONLY
SELECT snowflake_id.seed_horizon();
-- END INSTALL ONLY
