-- How adoption and snowflake_partition() raise their errors.

-- Raises an error with a cause and a hint; the attempt is like "adopt public.orders".
CREATE FUNCTION snowflake_id.refuse(state text, attempt text, cause text, hint text, detail text DEFAULT NULL)
RETURNS void LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF coalesce(detail, '') = '' THEN
        RAISE 'cannot %: %', attempt, cause USING ERRCODE = state, HINT = hint;
    END IF;
    RAISE 'cannot %: %', attempt, cause USING ERRCODE = state, HINT = hint, DETAIL = detail;
END
$$;

-- Refuses null arguments, given how many there are.
CREATE FUNCTION snowflake_id.require_arguments(names text, missing integer)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF missing > 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = names || ' must not be null',
            HINT = 'Leave out an argument to get its default.';
    END IF;
END
$$;
