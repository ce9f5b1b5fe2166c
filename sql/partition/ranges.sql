-- The IDs that a table's partitions take, and those that they hold.

-- Reads the bound of a partition by range on a bigint, or gives null for a default partition.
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

-- Lists the IDs that each partition takes, but for a default partition.
CREATE FUNCTION snowflake_id.partition_ranges(tbl regclass)
RETURNS TABLE (part regclass, ids int8range, detaching boolean)
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT inhrelid, snowflake_id.ids_in_bound(relpartbound), inhdetachpending
    FROM pg_inherits JOIN pg_class ON oid = inhrelid
    WHERE inhparent = tbl
      AND inhrelid <> (SELECT partdefid FROM pg_partitioned_table WHERE partrelid = tbl)
$$;

-- Finds the "least" or the "greatest" ID that a table holds among some IDs.
--
-- It asks for one range at a time and gives up its locks in between, as the server has no room for
-- the locks of thousands of partitions. It finds nothing where row security could hide rows.
CREATE FUNCTION snowflake_id.find_stored_id(
    tbl regclass, col name, ranges int8range[], among int8range, which text
)
RETURNS bigint LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- Reading through the table needs no privilege on its partitions.
    query CONSTANT text := format(
        'SELECT %2$I FROM %1$s WHERE %2$I BETWEEN $1 AND $2 ORDER BY 1 %3$s LIMIT 1', tbl, col,
        CASE which WHEN 'greatest' THEN 'DESC' END);
    ids int8range;
    id bigint;
BEGIN
    FOR ids IN
        SELECT range * among FROM unnest(ranges) AS range
        WHERE range && among AND NOT row_security_active(tbl)
        ORDER BY CASE which WHEN 'least' THEN range END, range DESC
    LOOP
        BEGIN
            EXECUTE query INTO id USING lower(ids), upper(ids) - 1;
            RAISE SQLSTATE 'SF000';
        EXCEPTION WHEN SQLSTATE 'SF000' THEN
            EXIT WHEN id IS NOT NULL;
        END;
    END LOOP;
    RETURN id;
END
$$;
