-- Lets COPY insert in batches.
CREATE FUNCTION snowflake_id.copy_support(internal)
RETURNS internal LANGUAGE c STABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'copy_support';

-- The next ID.
--
-- The generators are PARALLEL RESTRICTED: a query keeps its parallel plan, and its leader draws the IDs.
CREATE FUNCTION snowflake_nextval()
RETURNS bigint LANGUAGE c VOLATILE STRICT PARALLEL RESTRICTED SUPPORT snowflake_id.copy_support
AS 'MODULE_PATHNAME', 'snowflake_nextval';

-- The next ID in a layout.
CREATE FUNCTION snowflake_nextval(layout snowflake_layout)
RETURNS bigint LANGUAGE c VOLATILE STRICT PARALLEL RESTRICTED SUPPORT snowflake_id.copy_support
AS 'MODULE_PATHNAME', 'snowflake_nextval_in';

-- The next ID for another node number, which the caller must own.
CREATE FUNCTION snowflake_nextval_as(node_id integer, layout snowflake_layout DEFAULT 'twitter')
RETURNS bigint LANGUAGE c VOLATILE STRICT PARALLEL RESTRICTED SUPPORT snowflake_id.copy_support
AS 'MODULE_PATHNAME', 'snowflake_nextval_as_wrapper';

-- snowflake_nextval() inside COPY.
--
-- What copy_support swaps in for the three above: the same code under a label that COPY accepts.
-- The cost keeps an SQL wrapper that uses its argument twice from being inlined, and drawing two.
CREATE FUNCTION snowflake_id.copy_twin(internal)
RETURNS bigint LANGUAGE c STABLE STRICT PARALLEL UNSAFE COST 1000
AS 'MODULE_PATHNAME', 'snowflake_nextval';

-- snowflake_nextval(layout) inside COPY.
CREATE FUNCTION snowflake_id.copy_twin(snowflake_layout, internal)
RETURNS bigint LANGUAGE c STABLE STRICT PARALLEL UNSAFE COST 1000
AS 'MODULE_PATHNAME', 'snowflake_nextval_in';

-- snowflake_nextval_as() inside COPY.
CREATE FUNCTION snowflake_id.copy_twin(integer, snowflake_layout, internal)
RETURNS bigint LANGUAGE c STABLE STRICT PARALLEL UNSAFE COST 1000
AS 'MODULE_PATHNAME', 'snowflake_nextval_as_wrapper';

-- Tells the planner how many rows a series has.
CREATE FUNCTION snowflake_id.series_support(internal)
RETURNS internal LANGUAGE c STABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'series_support';

-- That many ascending IDs.
--
-- It looks for a null argument itself, once. If it were STRICT, the server would do so for each row.
CREATE FUNCTION snowflake_series(count bigint, layout snowflake_layout DEFAULT 'twitter')
RETURNS SETOF bigint LANGUAGE c VOLATILE PARALLEL RESTRICTED SUPPORT snowflake_id.series_support
AS 'MODULE_PATHNAME', 'snowflake_series';

-- The last ID that this connection generated.
CREATE FUNCTION snowflake_lastval()
RETURNS bigint LANGUAGE c VOLATILE STRICT PARALLEL RESTRICTED
AS 'MODULE_PATHNAME', 'snowflake_lastval_wrapper';

-- This server's node number.
CREATE FUNCTION snowflake_node_id()
RETURNS integer LANGUAGE c VOLATILE STRICT PARALLEL RESTRICTED
AS 'MODULE_PATHNAME', 'snowflake_node_id_wrapper';

-- Another name for snowflake_nextval, for Rails, which takes any default that contains "nextval"
-- for a sequence.

-- The next ID; another name for snowflake_nextval.
CREATE FUNCTION snowflake_id()
RETURNS bigint LANGUAGE c VOLATILE STRICT PARALLEL RESTRICTED SUPPORT snowflake_id.copy_support
AS 'MODULE_PATHNAME', 'snowflake_nextval';

-- The next ID in a layout; another name for snowflake_nextval.
CREATE FUNCTION snowflake_id(layout snowflake_layout)
RETURNS bigint LANGUAGE c VOLATILE STRICT PARALLEL RESTRICTED SUPPORT snowflake_id.copy_support
AS 'MODULE_PATHNAME', 'snowflake_nextval_in';
