-- The node numbers of a Citus cluster.

-- How the current role reaches a node, with the options that Citus uses.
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
             ('dbname', current_database()::text), ('user', current_user::text)) AS option (keyword, value)
         WHERE nodeid = node));
END
$$;

-- What each of some servers says of its number. Once five seconds have gone on servers that gave no
-- answer, the rest are not asked.
CREATE FUNCTION snowflake_id.ask_servers(conninfos text[])
RETURNS TABLE (place integer, node_id integer, lack text, server text, failure text)
LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE ROWS 10
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    patience interval := '5 s';
    asked_at timestamptz;
BEGIN
    FOR place IN SELECT generate_subscripts(conninfos, 1) LOOP
        asked_at := clock_timestamp();
        IF patience > '0' THEN
            SELECT * INTO node_id, lack, server, failure FROM snowflake_id.ask_server(conninfos[place]);
        ELSE
            SELECT NULL, NULL, NULL, 'too long was spent on others that did not answer' INTO node_id, lack, server, failure;
        END IF;
        IF failure IS NOT NULL THEN
            patience := patience - (clock_timestamp() - asked_at);
        END IF;
        RETURN NEXT;
    END LOOP;
END
$$;

-- What this node and each other active node say of their numbers.
--
-- It is STABLE because the generator calls it, which may be during a parallel operation.
CREATE FUNCTION snowflake_id.citus_numbers()
RETURNS TABLE (node text, is_self boolean, node_id integer, lack text, failure text)
LANGUAGE plpgsql STABLE PARALLEL UNSAFE ROWS 10
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT snowflake_id.has_citus() THEN
        RETURN;
    END IF;
    RETURN QUERY SELECT CASE WHEN snowflake_id.is_citus_worker() THEN 'this worker' ELSE 'the coordinator' END, true, own.*, NULL
    FROM snowflake_id.citus_number() AS own;

    -- Only a superuser may connect as the server. Any role may have Citus ask, which has no deadline.
    IF NOT (SELECT rolsuper FROM pg_roles WHERE rolname = current_user) THEN
        RETURN QUERY
        SELECT concat(nodename, ':', nodeport), false, (answer->>'node_id')::integer, answer->>'lack',
               CASE WHEN NOT success THEN result END
        FROM run_command_on_workers('SELECT to_jsonb(own) FROM snowflake_id.citus_number() AS own'),
             LATERAL (SELECT CASE WHEN success THEN result::jsonb END) AS parsed (answer);
        RETURN;
    END IF;

    RETURN QUERY
    SELECT names[place], false, answer.node_id, answer.lack, answer.failure
    FROM (SELECT array_agg(concat(nodename, ':', nodeport) ORDER BY nodeid) AS names,
                 array_agg(snowflake_id.citus_conninfo(nodeid) ORDER BY nodeid) AS conninfos
          FROM pg_dist_node
          WHERE groupid <> (SELECT groupid FROM pg_dist_local_group) AND isactive AND noderole = 'primary') AS others,
         snowflake_id.ask_servers(conninfos) AS answer
    -- A coordinator that is listed as localhost leads a worker back to itself.
    WHERE server IS DISTINCT FROM snowflake_id.this_server();
END
$$;

-- The other nodes that have this one's number: empty if none has, and null if some could not be asked.
--
-- The generator calls this for whoever draws an ID. See src/node/citus.rs.
CREATE FUNCTION snowflake_id.citus_nodes_with_own_number()
RETURNS text LANGUAGE sql STABLE PARALLEL UNSAFE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
    WITH answer AS MATERIALIZED (SELECT * FROM snowflake_id.citus_numbers())
    SELECT coalesce(
        (SELECT string_agg(node, ' and ') FROM answer
         WHERE NOT is_self AND lack IS NULL AND node_id = (SELECT node_id FROM answer WHERE is_self)),
        (SELECT '' WHERE NOT EXISTS (SELECT FROM answer WHERE failure IS NOT NULL)))
$$;

-- The nodes that share a number, have none that fits, or cannot be asked.
--
-- "planned" is a layout that a table of Citus is about to get.
CREATE FUNCTION snowflake_id.citus_faults(planned snowflake_layout)
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH answer AS MATERIALIZED (SELECT * FROM snowflake_id.citus_numbers() WITH ORDINALITY),
    numbered AS (SELECT * FROM answer WHERE lack IS NULL),
    -- Only the coordinator reports on other nodes.
    worker AS (SELECT * FROM answer WHERE NOT is_self AND NOT snowflake_id.is_citus_worker()),
    -- Any node may evaluate these defaults.
    calls AS MATERIALIZED (
        SELECT DISTINCT coalesce(pg_partition_root(tbl), tbl) AS tbl, col, layout, own_node, node AS fixed_number
        FROM snowflake_id.generator_uses(ARRAY(SELECT tbl FROM snowflake_id.citus_tables()))
        WHERE EXISTS (TABLE worker)
    )
    SELECT 'citus_node_shared', 'error', CASE WHEN NOT own.is_self THEN own.node END,
           format('%s has node number %s, and so has %s',
                  CASE WHEN own.is_self THEN own.node ELSE 'Citus node ' || own.node END, node_id,
                  string_agg(other.node, ' and ' ORDER BY other.ordinality)),
           'They would generate the same IDs. Give each a different snowflake_id.node_id, and reload.'
    FROM numbered AS own JOIN numbered AS other USING (node_id)
    WHERE own.is_self = snowflake_id.is_citus_worker() AND own.node <> other.node
    GROUP BY own.node, own.is_self, node_id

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
    FROM worker WHERE failure IS NOT NULL
$$;

-- The nodes that would refuse inserts, or repeat IDs.
CREATE FUNCTION snowflake_id.citus_numbering_obstacles(layout snowflake_layout)
RETURNS TABLE (state text, cause text, hint text) LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT '55000', lack, 'Give the coordinator and each worker a different snowflake_id.node_id, and reload.'
    FROM snowflake_id.citus_number()
    WHERE lack IS NOT NULL AND EXISTS (SELECT FROM snowflake_id.citus_numbers() WHERE NOT is_self)
    UNION ALL
    SELECT '55000', problem, hint FROM snowflake_id.citus_faults(layout)
    WHERE code IN ('citus_node_unset', 'citus_node_shared') OR (code, object) = ('node_does_not_fit', layout::text)
$$;
