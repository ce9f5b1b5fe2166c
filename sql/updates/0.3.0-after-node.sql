DROP FUNCTION IF EXISTS snowflake_id.server_problems;

-- Version 0.3.0 left the sequence at its start to say that nobody had set a number.
SELECT snowflake_id.seed_last_node(false) FROM snowflake_id.last_node WHERE last_value = 1;
