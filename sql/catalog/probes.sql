-- Looks into relations without a query. A probe needs a superuser, keeps no lock, and raises an error
-- where it would have to wait for one. Its caller then reports the relation as not checked.

-- The greatest value in the first column of an index, or null unless it is above a bound.
CREATE FUNCTION snowflake_id.greatest_key_above(tbl regclass, index regclass, bound bigint)
RETURNS bigint LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE
AS 'MODULE_PATHNAME', 'greatest_key_above_wrapper';

-- The same among the IDs of one node, or of any if that is negative.
CREATE FUNCTION snowflake_id.greatest_key_of_node(tbl regclass, index regclass, bound bigint, layout snowflake_layout, node integer)
RETURNS bigint LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE
AS 'MODULE_PATHNAME', 'greatest_key_of_node_wrapper';

-- Whether a table has a row.
CREATE FUNCTION snowflake_id.holds_rows(tbl regclass)
RETURNS boolean LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE
AS 'MODULE_PATHNAME', 'holds_rows_wrapper';

-- Where a sequence stands.
CREATE FUNCTION snowflake_id.sequence_state(sequence regclass, OUT last_value bigint, OUT is_called boolean)
RETURNS record LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE
AS 'MODULE_PATHNAME', 'sequence_state_wrapper';

-- Whether a relation has rows of its own that this connection can reach.
CREATE FUNCTION snowflake_id.can_be_probed(relation pg_catalog.pg_class)
RETURNS boolean LANGUAGE sql STABLE PARALLEL UNSAFE
RETURN relation.relkind IN ('r', 'S')
   AND NOT pg_catalog.pg_is_other_temp_schema(relation.relnamespace)
   AND (relation.relpersistence = 'p' OR NOT pg_catalog.pg_is_in_recovery());

-- The finding for an object that a probe failed on.
CREATE FUNCTION snowflake_id.not_checked(name text, state text, cause text)
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    -- A lock timeout comes from a catalog. Each further object would wait as long, so the part ends here.
    IF state = '55P03' THEN
        RAISE lock_not_available USING MESSAGE = cause;
    END IF;
    RETURN QUERY SELECT 'not_checked', 'notice', name, format('%s was not checked: %s', name, cause),
                        'The next check tries again.';
END
$$;
