-- The findings on the other servers that this database exchanges rows with.

-- Findings on the node numbers of a Citus cluster.
--
-- A node's own lack of a number is among the server's findings, on coordinator and worker alike.
CREATE FUNCTION snowflake_id.citus_findings()
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT * FROM snowflake_id.citus_faults(NULL)
$$;

-- The publishers that share a node number, or cannot be asked.
CREATE FUNCTION snowflake_id.publisher_findings()
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- A disabled subscription is asked too, as a duplicate key may be what disabled it.
    WITH subscribed AS MATERIALIZED (
        SELECT row_number() OVER (ORDER BY subenabled DESC, subname) AS place, quote_ident(subname) AS subscription,
               subenabled AS is_enabled, subconninfo, array_agg(tbl) AS tbls
        FROM snowflake_id.subscribed_tables() JOIN pg_subscription ON oid = subscription
        GROUP BY subname, subenabled, subconninfo
    ), publisher AS MATERIALIZED (
        SELECT * FROM subscribed
        JOIN snowflake_id.ask_servers(ARRAY(SELECT subconninfo FROM subscribed ORDER BY place)) USING (place)
    )
    -- A subscriber without a number generates nothing here, and databases of one server share a counter.
    SELECT 'publisher_node_shared', 'error', subscription,
           format('the publisher of subscription %s has node number %s, and so has this server', subscription, node_id),
           'They may generate the same IDs. Give each a different snowflake_id.node_id, and reload.'
    FROM publisher
    WHERE node_id = (SELECT node_id FROM snowflake_id.citus_number() WHERE lack IS NULL)
      AND server <> snowflake_id.this_server()

    UNION ALL
    SELECT 'publisher_node_shared', 'error', one.subscription,
           format('the publishers of subscriptions %s and %s both have node number %s', one.subscription, other.subscription, node_id),
           'They may generate the same IDs. Give each a different snowflake_id.node_id, and reload.'
    FROM publisher AS one JOIN publisher AS other USING (node_id)
    WHERE one.subscription < other.subscription AND one.server <> other.server AND one.tbls && other.tbls

    UNION ALL
    SELECT 'publisher_unreachable', 'warning', subscription,
           format('could not ask the publisher of subscription %s for its node number: %s', subscription, failure),
           'See that it is running, and that the subscription''s role may connect to the database.'
    FROM publisher WHERE failure IS NOT NULL AND is_enabled
$$;

-- The finding for a registry that awaits confirmation.
CREATE FUNCTION snowflake_id.registry_findings()
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE plpgsql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    -- Most databases are no registry, which the size tells without a predicate lock.
    IF NOT pg_is_in_recovery() AND pg_relation_size('snowflake_id.nodes') > 0 THEN
        RETURN QUERY SELECT 'registry_copied', 'warning', NULL,
            'the registry in this database is a copy, or has moved, so it hands out no new node number',
            'If it takes the original''s place, and no other copy does, run SELECT snowflake_confirm_registry().'
        WHERE snowflake_id.registry_is_copy() AND EXISTS (SELECT FROM snowflake_id.nodes WHERE released_at IS NULL);
    END IF;
END
$$;
