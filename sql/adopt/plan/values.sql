-- What the readers of stored trees and of function bodies share. Both return flows.

-- A flow without a target is a use that no large number survives, and its action says which.
CREATE TYPE snowflake_id.flow AS (source text, target text, action text);
COMMENT ON TYPE snowflake_id.flow IS 'a step that a value takes in the user''s code';

-- A column as the end of a flow.
CREATE FUNCTION snowflake_id.column_node(tbl oid, col name)
RETURNS text LANGUAGE sql STABLE
RETURN '@' || tbl || '.' || translate(snowflake_id.as_word(col), '.*', '__');

-- Whether the result of a function or an operator can be as large as its arguments.
--
-- The user's own functions don't count, because their bodies are read.
CREATE FUNCTION snowflake_id.passes_value_on(callee text)
RETURNS boolean LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT callee <> ALL ('{%, &, mod, count, exists, length, md5, filter, over}') AND bool_or(
        prorettype <> ALL ('{int2, int4, bool, void, timestamptz}'::regtype[]) AND (oid < 16384 OR probin IS NOT NULL)) IS NOT FALSE
    FROM pg_proc WHERE proname = callee::name
$$;

-- How a call would spoil an ID of so many bits, or null. Only arguments that are numbers count.
--
-- The number for a string is that of its places for digits, as to_char() reads it.
CREATE FUNCTION snowflake_id.harm_of_call(callee text, arguments text[], bits integer)
RETURNS text LANGUAGE sql IMMUTABLE
RETURN (SELECT CASE
    WHEN callee IN ('lpad', 'rpad', 'left', 'right', 'to_char') AND nullif(numbers[2], 0) < bits * log(2)
      OR callee IN ('substr', 'substring') AND numbers[3] < bits * log(2)
        THEN 'cuts a key short with ' || callee || '()'
    WHEN callee = '*' AND greatest(numbers[1], numbers[2]) > 2 ^ (63 - bits) OR callee = '<<' AND numbers[2] > 63 - bits
        THEN 'multiplies a key beyond the range of bigint' END
    FROM (SELECT ARRAY(SELECT substring(unnest(arguments) FROM '^ ?''?([0-9]+)(?: :: |$)')::numeric)) AS constants (numbers));
