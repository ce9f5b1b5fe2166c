-- The IDs that a table's partitions take.

CREATE FUNCTION snowflake_id.ids_in_bound(bound pg_node_tree)
RETURNS int8range LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- FOR VALUES FROM ('1') TO ('2'), or DEFAULT. Given no table, pg_get_expr takes no lock.
    spelled text := replace(pg_get_expr(bound, 0), '''', '');
    -- Of a key of several columns, the first counts.
    low text := split_part(replace(split_part(spelled, 'FROM (', 2), ')', ','), ',', 1);
    high text := split_part(replace(split_part(spelled, ') TO (', 2), ')', ','), ',', 1);
BEGIN
    RETURN CASE WHEN spelled <> 'DEFAULT'
                THEN int8range(nullif(low, 'MINVALUE')::bigint, nullif(high, 'MAXVALUE')::bigint) END;
END
$$;
COMMENT ON FUNCTION snowflake_id.ids_in_bound IS
    'the IDs that a partition of a range on a bigint takes, or null for a default partition';

CREATE FUNCTION snowflake_id.partition_ranges(tbl regclass)
RETURNS TABLE (part regclass, ids int8range, detaching boolean)
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT inhrelid, snowflake_id.ids_in_bound(relpartbound), inhdetachpending
    FROM pg_inherits JOIN pg_class ON oid = inhrelid
    WHERE inhparent = tbl AND inhrelid <> (SELECT partdefid FROM pg_partitioned_table WHERE partrelid = tbl)
$$;
COMMENT ON FUNCTION snowflake_id.partition_ranges IS 'the IDs that each partition takes, but for a default partition';
