-- Another name for snowflake_nextval, for Rails, which takes any default that contains "nextval"
-- for a sequence.

CREATE FUNCTION snowflake_id()
RETURNS bigint LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE SUPPORT snowflake_id.copy_support
AS 'MODULE_PATHNAME', 'snowflake_nextval';
COMMENT ON FUNCTION snowflake_id() IS 'the next ID; another name for snowflake_nextval';

CREATE FUNCTION snowflake_id(layout snowflake_layout)
RETURNS bigint LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE SUPPORT snowflake_id.copy_support
AS 'MODULE_PATHNAME', 'snowflake_nextval_in';
COMMENT ON FUNCTION snowflake_id(snowflake_layout) IS
    'the next ID in a layout; another name for snowflake_nextval';
