-- What an adoption does rightly, but the caller should know of.

CREATE FUNCTION snowflake_id.range_partitioned_holders(plan snowflake_id.adoption)
RETURNS TABLE (tbl regclass, col name) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- A partition key's columns depend on their own table, also from inside an expression.
    SELECT tbl, col
    FROM unnest(plan.holders)
    JOIN pg_partitioned_table ON partrelid = tbl AND partstrat = 'r'
    JOIN pg_depend ON (classid, objid, objsubid, refobjid, refobjsubid, deptype)
                    = ('pg_class'::regclass, tbl, num, tbl, 0, 'i')
    ORDER BY tbl::text COLLATE "C"
$$;
COMMENT ON FUNCTION snowflake_id.range_partitioned_holders IS 'the tables that are partitioned by ranges of a key''s values';

CREATE FUNCTION snowflake_id.give_cautions(plan snowflake_id.adoption)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
SET jit = off
AS $$
DECLARE
    finding record;
BEGIN
    FOR finding IN
        SELECT tbl, col FROM unnest(plan.moving) JOIN pg_attribute ON (attrelid, attnum) = (tbl, num)
        WHERE attidentity = 'a'
    LOOP
        RAISE NOTICE '%.% will accept explicit values, which GENERATED ALWAYS refused', finding.tbl, quote_ident(finding.col);
    END LOOP;
    FOR finding IN SELECT * FROM snowflake_id.range_partitioned_holders(plan) LOOP
        RAISE NOTICE '% is partitioned by ranges of %, whose values will grow with time and not with rows',
            finding.tbl, quote_ident(finding.col)
        USING HINT = 'Ranges that suited a serial last microseconds. Take the bounds of new partitions from snowflake_min_id().';
    END LOOP;
    IF cardinality(plan.narrow) > 0 THEN
        RAISE WARNING 'prepared statements that return a widened column must be prepared again'
        USING HINT = 'Until then they fail with "cached plan must not change result type". Have clients and pools reconnect.';
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.give_cautions IS 'raises the notices and warnings that every form of adoption gives';

CREATE FUNCTION snowflake_id.warn_of_idle_pattern(plan snowflake_id.adoption)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
SET jit = off
AS $$
BEGIN
    IF plan.also_widen IS NOT NULL AND NOT EXISTS (SELECT FROM snowflake_id.matching_columns(plan.also_widen))
       AND NOT EXISTS (SELECT FROM snowflake_id.widened_parts(plan)) THEN
        RAISE WARNING 'also_widen "%" matches no smallint or integer column', plan.also_widen
        USING HINT = 'Write a regular expression over schema.table.column, such as ''_id$'', or leave it out.';
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.warn_of_idle_pattern IS 'warns of an also_widen that matches nothing, as it does in a second run';
