-- The rule for a call that leaves its layout out; see src/planner/layout_rule/.

-- 'twitter', for a call that names no layout.
--
-- It is the default of every function that reads a time from an ID, or makes a value to compare with
-- one. That function's support function puts the constant in its place, so indexes and generated
-- columns can use it. It is STABLE only so that the planner leaves it for the support function to see.
CREATE FUNCTION snowflake_id.default_layout()
RETURNS snowflake_layout LANGUAGE c STABLE PARALLEL SAFE
AS 'MODULE_PATHNAME', 'default_layout_wrapper';

-- Refuses a call that left its layout out, unless it is known to be right.
CREATE FUNCTION snowflake_id.default_layout_support(internal)
RETURNS internal LANGUAGE c STABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'default_layout_support';

-- Returns an ID, or refuses it if it lies in the range of the database's other layouts.
CREATE FUNCTION snowflake_id.unless_in_other_layout(
    id bigint, lowest bigint, highest bigint, other snowflake_layout)
RETURNS bigint LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'unless_in_other_layout_wrapper';
