-- The node numbers of a Citus cluster.

-- The coordinator calls this on each worker, so it must keep its name and columns.
CREATE FUNCTION snowflake_id.citus_number(OUT node_id integer, OUT lack text)
RETURNS record LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE
AS 'MODULE_PATHNAME', 'citus_number_wrapper';
COMMENT ON FUNCTION snowflake_id.citus_number IS
    'this server''s number in a cluster, or why it has none; both are null until it claims one from a registry';

CREATE FUNCTION snowflake_id.ask_citus_node(conninfo text, OUT node_id integer, OUT lack text, OUT failure text)
RETURNS record LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE
AS 'MODULE_PATHNAME', 'ask_citus_node_wrapper';
COMMENT ON FUNCTION snowflake_id.ask_citus_node IS 'another node''s citus_number(), or why it could not be asked';

CREATE FUNCTION snowflake_id.citus_conninfo(node integer)
RETURNS text LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
BEGIN
    -- Of two values for one keyword, the later counts.
    RETURN concat_ws(' ',
        current_setting('citus.node_conninfo'),
        (SELECT authinfo FROM pg_dist_authinfo
         WHERE rolename = current_user AND nodeid IN (node, 0) ORDER BY nodeid DESC LIMIT 1),
        (SELECT string_agg(format('%s=''%s''', keyword, regexp_replace(value, '([''\\])', '\\\1', 'g')), ' ')
         FROM pg_dist_node, LATERAL (VALUES
             ('host', nodename), ('port', nodeport::text),
             ('dbname', current_database()::text), ('user', current_user::text),
             ('connect_timeout', '2'),
             -- The node gives up too, or each check would leave a waiting backend there.
             ('options', '-c statement_timeout=2s -c search_path=pg_catalog')) AS option (keyword, value)
         WHERE nodeid = node));
END
$$;
COMMENT ON FUNCTION snowflake_id.citus_conninfo IS 'how the current role reaches a node, with the options that Citus uses';

CREATE FUNCTION snowflake_id.citus_numbers()
RETURNS TABLE (node text, is_self boolean, node_id integer, lack text, failure text)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE ROWS 10
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    patience CONSTANT interval := '5 s';
    wasted interval := '0';
    asked_at timestamptz;
    worker integer;
BEGIN
    IF NOT snowflake_id.has_citus() OR snowflake_id.is_citus_worker() THEN
        RETURN;
    END IF;
    RETURN QUERY SELECT 'the coordinator', true, own.*, NULL FROM snowflake_id.citus_number() AS own;

    is_self := false;
    FOR worker, node IN
        SELECT nodeid, concat(nodename, ':', nodeport) FROM pg_dist_node
        WHERE groupid <> 0 AND isactive AND noderole = 'primary' ORDER BY nodeid
    LOOP
        asked_at := clock_timestamp();
        IF wasted < patience THEN
            SELECT * INTO node_id, lack, failure FROM snowflake_id.ask_citus_node(snowflake_id.citus_conninfo(worker));
        ELSE
            failure := 'too long was spent on others that did not answer';
        END IF;
        IF failure IS NOT NULL THEN
            wasted := wasted + (clock_timestamp() - asked_at);
        END IF;
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_id.citus_numbers IS 'on a coordinator, what it and each active worker say of their numbers';

-- A node's own lack of a number is among the server's findings, on coordinator and worker alike.
-- "planned" is a layout that a table of Citus is about to get.
CREATE FUNCTION snowflake_id.citus_findings(planned snowflake_layout DEFAULT NULL)
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE sql VOLATILE PARALLEL UNSAFE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
    WITH answer AS MATERIALIZED (SELECT * FROM snowflake_id.citus_numbers() WITH ORDINALITY),
    worker AS (SELECT * FROM answer WHERE NOT is_self),
    -- Any node may evaluate these defaults.
    calls AS MATERIALIZED (
        SELECT DISTINCT coalesce(pg_partition_root(tbl), tbl) AS tbl, col, layout, own_node, node AS fixed_number
        FROM snowflake_id.generator_uses(ARRAY(SELECT tbl FROM snowflake_id.citus_tables()))
        WHERE EXISTS (TABLE worker)
    )
    SELECT 'citus_node_shared', 'error', own.node,
           format('Citus node %s has node number %s, and so has %s', own.node, node_id,
                  string_agg(other.node, ' and ' ORDER BY other.ordinality)),
           'They may generate the same IDs. Give each a different snowflake_id.node_id, and reload.'
    FROM answer AS own JOIN answer AS other USING (node_id)
    WHERE NOT own.is_self AND own.node <> other.node
    GROUP BY own.node, node_id

    UNION ALL
    SELECT 'citus_node_unset', 'error', node, format('Citus node %s cannot generate IDs: %s', node, lack),
           'Each node needs the extension, and a snowflake_id.node_id of its own.'
    FROM worker WHERE lack IS NOT NULL

    UNION ALL
    SELECT 'node_does_not_fit', 'error', layout::text,
           format('node number %s of Citus node %s does not fit layout "%s"', node_id, node, layout),
           format('Give that node a number below %s.', nodes)
    FROM worker, (SELECT layout FROM calls WHERE own_node UNION SELECT planned) AS used, snowflake_id.layout_facts(layout)
    WHERE node_id >= nodes

    UNION ALL
    SELECT 'citus_default_shared', 'error', name,
           format('the default of %s has every Citus node generate as node %s', name, fixed_number),
           'They may generate the same IDs. Replace snowflake_nextval_as() by snowflake_nextval() in the default.'
    FROM calls, snowflake_id.object_name(tbl, col) AS name
    WHERE fixed_number IS NOT NULL

    UNION ALL
    SELECT 'citus_node_unreachable', 'warning', node,
           format('could not ask Citus node %s for its node number: %s', node, failure),
           'See that it is running, has this version of snowflake_id, and lets the extension''s owner connect.'
    FROM answer WHERE failure IS NOT NULL
$$;
COMMENT ON FUNCTION snowflake_id.citus_findings IS
    'on a coordinator, the workers that share a node number, have none that fits, or cannot be asked';
