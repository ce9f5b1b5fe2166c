-- The tables that get rows by logical replication, and that this server can also generate keys for.

-- The tables of subscriptions that have a default which draws an ID.
CREATE FUNCTION snowflake_id.subscribed_tables()
RETURNS TABLE (subscription oid, tbl regclass) LANGUAGE sql STABLE PARALLEL UNSAFE ROWS 10
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
    -- A subscription may name a partition while the default is its parent's, or the other way round.
    WITH related AS MATERIALIZED (
        SELECT srsubid, srrelid, relid
        FROM pg_subscription_rel,
             LATERAL (SELECT srrelid::regclass UNION SELECT pg_partition_ancestors(srrelid)
                      UNION SELECT snowflake_id.table_tree(srrelid)) AS family (relid)
    )
    SELECT DISTINCT srsubid, srrelid::regclass
    FROM related JOIN snowflake_id.generator_uses(ARRAY(SELECT relid FROM related)) AS used ON used.tbl = relid
    WHERE used.node IS NULL
$$;

-- The name of one of subscribed_tables(), or of the sequence last_node if a subscription copies that.
--
-- The generator calls this for whoever draws an ID. See src/node/usable.rs.
CREATE FUNCTION snowflake_id.first_subscribed_table()
RETURNS text LANGUAGE sql STABLE PARALLEL UNSAFE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(
        (SELECT min(tbl::text) FROM snowflake_id.subscribed_tables()),
        (SELECT min(srrelid::regclass::text) FROM pg_subscription_rel WHERE srrelid = to_regclass('snowflake_id.last_node')))
$$;
