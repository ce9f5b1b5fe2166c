-- Its arguments have changed.
DROP FUNCTION IF EXISTS snowflake_id.generator_calls(pg_node_tree, oid[], oid);
