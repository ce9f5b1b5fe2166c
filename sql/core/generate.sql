CREATE FUNCTION snowflake_id.copy_support(internal)
RETURNS internal LANGUAGE c STABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'copy_support';
COMMENT ON FUNCTION snowflake_id.copy_support IS 'lets COPY insert in batches';

-- The generators are PARALLEL RESTRICTED: a query keeps its parallel plan, and its leader draws the IDs.
CREATE FUNCTION snowflake_nextval()
RETURNS bigint LANGUAGE c VOLATILE STRICT PARALLEL RESTRICTED SUPPORT snowflake_id.copy_support
AS 'MODULE_PATHNAME', 'snowflake_nextval';
COMMENT ON FUNCTION snowflake_nextval() IS 'the next ID';

CREATE FUNCTION snowflake_nextval(layout snowflake_layout)
RETURNS bigint LANGUAGE c VOLATILE STRICT PARALLEL RESTRICTED SUPPORT snowflake_id.copy_support
AS 'MODULE_PATHNAME', 'snowflake_nextval_in';
COMMENT ON FUNCTION snowflake_nextval(snowflake_layout) IS 'the next ID in a layout';

CREATE FUNCTION snowflake_nextval_as(node_id integer, layout snowflake_layout DEFAULT 'twitter')
RETURNS bigint LANGUAGE c VOLATILE STRICT PARALLEL RESTRICTED SUPPORT snowflake_id.copy_support
AS 'MODULE_PATHNAME', 'snowflake_nextval_as_wrapper';
COMMENT ON FUNCTION snowflake_nextval_as(integer, snowflake_layout) IS
    'the next ID for another node number, which the caller must own';

-- What copy_support swaps in for the three above: the same code under a label that COPY accepts.
-- The cost keeps an SQL wrapper that uses its argument twice from being inlined, and drawing two.
CREATE FUNCTION snowflake_id.copy_twin(internal)
RETURNS bigint LANGUAGE c STABLE STRICT PARALLEL UNSAFE COST 1000
AS 'MODULE_PATHNAME', 'snowflake_nextval';
COMMENT ON FUNCTION snowflake_id.copy_twin(internal) IS 'snowflake_nextval() inside COPY';

CREATE FUNCTION snowflake_id.copy_twin(snowflake_layout, internal)
RETURNS bigint LANGUAGE c STABLE STRICT PARALLEL UNSAFE COST 1000
AS 'MODULE_PATHNAME', 'snowflake_nextval_in';
COMMENT ON FUNCTION snowflake_id.copy_twin(snowflake_layout, internal) IS
    'snowflake_nextval(layout) inside COPY';

CREATE FUNCTION snowflake_id.copy_twin(integer, snowflake_layout, internal)
RETURNS bigint LANGUAGE c STABLE STRICT PARALLEL UNSAFE COST 1000
AS 'MODULE_PATHNAME', 'snowflake_nextval_as_wrapper';
COMMENT ON FUNCTION snowflake_id.copy_twin(integer, snowflake_layout, internal) IS
    'snowflake_nextval_as() inside COPY';

CREATE FUNCTION snowflake_id.series_support(internal)
RETURNS internal LANGUAGE c STABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'series_support';
COMMENT ON FUNCTION snowflake_id.series_support IS 'tells the planner how many rows a series has';

-- It looks for a null argument itself, once. If it were STRICT, the server would do so for each row.
CREATE FUNCTION snowflake_series(count bigint, layout snowflake_layout DEFAULT 'twitter')
RETURNS SETOF bigint LANGUAGE c VOLATILE PARALLEL RESTRICTED SUPPORT snowflake_id.series_support
AS 'MODULE_PATHNAME', 'snowflake_series';
COMMENT ON FUNCTION snowflake_series(bigint, snowflake_layout) IS 'that many ascending IDs';

CREATE FUNCTION snowflake_lastval()
RETURNS bigint LANGUAGE c VOLATILE STRICT PARALLEL RESTRICTED
AS 'MODULE_PATHNAME', 'snowflake_lastval_wrapper';
COMMENT ON FUNCTION snowflake_lastval() IS 'the last ID that this connection generated';

CREATE FUNCTION snowflake_node_id()
RETURNS integer LANGUAGE c VOLATILE STRICT PARALLEL RESTRICTED
AS 'MODULE_PATHNAME', 'snowflake_node_id_wrapper';
COMMENT ON FUNCTION snowflake_node_id() IS 'this server''s node number';

-- Another name for snowflake_nextval, for Rails, which takes any default that contains "nextval"
-- for a sequence.

CREATE FUNCTION snowflake_id()
RETURNS bigint LANGUAGE c VOLATILE STRICT PARALLEL RESTRICTED SUPPORT snowflake_id.copy_support
AS 'MODULE_PATHNAME', 'snowflake_nextval';
COMMENT ON FUNCTION snowflake_id() IS 'the next ID; another name for snowflake_nextval';

CREATE FUNCTION snowflake_id(layout snowflake_layout)
RETURNS bigint LANGUAGE c VOLATILE STRICT PARALLEL RESTRICTED SUPPORT snowflake_id.copy_support
AS 'MODULE_PATHNAME', 'snowflake_nextval_in';
COMMENT ON FUNCTION snowflake_id(snowflake_layout) IS
    'the next ID in a layout; another name for snowflake_nextval';
