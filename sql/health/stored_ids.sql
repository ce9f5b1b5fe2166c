-- Finds keys that hold IDs which this server could issue again.

-- The snowflake keys whose greatest value an index gives at once, and their partitions' bounds.
CREATE FUNCTION snowflake_id.indexed_keys()
RETURNS TABLE (tbl oid, col name, layout snowflake_layout, own_node boolean, node integer, index oid, bound pg_node_tree)
LANGUAGE sql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
AS $$
    WITH RECURSIVE key (tbl, col, layout, own_node, node) AS (
        SELECT tbl::oid, col, layout, own_node, node FROM snowflake_id.generator_uses() WHERE bare
        UNION
        SELECT inhrelid, col, layout, own_node, node FROM key JOIN pg_inherits ON inhparent = tbl
    )
    SELECT tbl, col, layout, own_node, node, min(indexrelid), CASE WHEN by_key THEN relpartbound END AS bound
    FROM key
    LEFT JOIN (SELECT inhrelid, attname AS parent_key, true AS by_key
               FROM pg_inherits
               JOIN pg_partitioned_table ON (partrelid, partstrat, partnatts) = (inhparent, 'r', 1)
               JOIN pg_attribute ON (attrelid, attnum) = (partrelid, partattrs[0])
              ) AS partition ON (inhrelid, parent_key) = (tbl, col)
    JOIN pg_class ON pg_class.oid = tbl
    JOIN pg_attribute ON (attrelid, attname) = (tbl, col)
    JOIN pg_index ON (indrelid, indkey[0]) = (attrelid, attnum)
    WHERE indisvalid AND indpred IS NULL AND snowflake_id.can_be_probed(pg_class)
      -- The rows of such a table are in its shards. Any that are still here are of the past.
      AND tbl NOT IN (SELECT tbl FROM snowflake_id.citus_tables())
      AND indclass[0] = (SELECT opclass.oid FROM pg_opclass AS opclass JOIN pg_am ON pg_am.oid = opcmethod
                         WHERE amname = 'btree' AND opcintype = 'int8'::regtype AND opcdefault)
    GROUP BY tbl, col, layout, own_node, node, bound
$$;

-- Whether the session's role may see a column in every row.
CREATE FUNCTION snowflake_id.caller_may_read(tbl oid, col name)
RETURNS boolean LANGUAGE sql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- Within snowflake_health(), current_user is the extension's owner.
    SELECT has_schema_privilege(pg_roles.oid, relnamespace, 'USAGE')
       AND has_column_privilege(pg_roles.oid, tbl, attnum, 'SELECT')
       AND (NOT relrowsecurity OR rolsuper OR rolbypassrls)
    FROM pg_roles, pg_class, pg_attribute
    WHERE rolname = coalesce(nullif(current_setting('role'), 'none'), session_user)
      AND (pg_class.oid, attrelid, attname) = (tbl, tbl, col)
$$;

-- The keys that hold an ID above the counter or the horizon.
CREATE FUNCTION snowflake_id.stored_id_findings()
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE plpgsql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- This, and each counter, is read after the statement's snapshot was taken. So it has passed every
    -- ID of this server's that the probes can see.
    status record := snowflake_id.server_status();
    key record;
    top bigint;
    readable boolean;
    held text;
BEGIN
    FOR key IN
        WITH keys AS MATERIALIZED (
            SELECT * FROM snowflake_id.indexed_keys()
        ), limits AS MATERIALIZED (
            SELECT layout,
                   @extschema@.snowflake_max_id(snowflake_id.next_time(layout), layout) AS counter,
                   -- No server's clock is this far ahead. Such a value is of another layout, and its node means nothing.
                   @extschema@.snowflake_max_id(snowflake_id.next_time(layout) + interval '1 year', layout) AS implausible,
                   @extschema@.snowflake_max_id(greatest(status.horizon, first_hour_ends), layout) AS horizon
            FROM (SELECT DISTINCT layout FROM keys) AS used,
                 -- The numbers of a former sequence decode to the layout's first moments, and need no horizon.
                 LATERAL (SELECT snowflake_id.layout_epoch(layout) + interval '1 hour') AS early (first_hour_ends)
        )
        SELECT keys.*, counter, horizon, implausible
        FROM keys JOIN limits ON limits.layout OPERATOR(@extschema@.=) keys.layout
    LOOP
        BEGIN
            -- A partition of the past can hold no such ID, and opening it would take most of the time.
            CONTINUE WHEN upper(snowflake_id.ids_in_bound(key.bound)) <= least(key.counter, key.horizon);
            top := snowflake_id.greatest_key_above(key.tbl, key.index, key.implausible);
            -- Another node's IDs can't meet ours, however far its clock is ahead. -1 stands for any node.
            top := coalesce(top, snowflake_id.greatest_key_of_node(
                key.tbl, key.index, least(key.counter, key.horizon), key.layout,
                coalesce(key.node, CASE WHEN key.own_node THEN status.node_id END, -1)));
        EXCEPTION WHEN OTHERS THEN
            RETURN QUERY SELECT *
            FROM snowflake_id.not_checked(snowflake_id.object_name(key.tbl, key.col), SQLSTATE, SQLERRM);
            CONTINUE;
        END;
        CONTINUE WHEN top IS NULL;

        object := snowflake_id.object_name(key.tbl, key.col);
        readable := snowflake_id.caller_may_read(key.tbl, key.col);
        held := format('%s holds %s', object, CASE WHEN readable THEN format('ID %s, which', top) ELSE 'an ID that' END);
        IF top > key.counter THEN
            RETURN QUERY SELECT 'id_above_counter', 'error', object, held || ' is above the counter',
                'New IDs would sort below it, and could meet it. ' ||
                CASE WHEN readable THEN snowflake_id.advance_hint(top, key.layout)
                     ELSE 'A role that may read the column sees the ID here, and the call that steps over it.' END;
        ELSIF (@extschema@.snowflake_decode(top, key.layout)).node_id = status.node_id THEN
            -- An ID of this server's that is beyond the database's horizon shows that the horizon has fallen.
            RETURN QUERY SELECT 'id_beyond_horizon', 'warning', object, held || ' is beyond this database''s horizon',
                'A copy of the database on a slower clock could repeat its IDs. '
                'Run SELECT snowflake_nextval() in this database, which sets the horizon anew.';
        END IF;
    END LOOP;
END
$$;

-- The node number in the newest key that this database's defaults drew, or null if that is 0.
--
-- The generator calls this and the next once a script has set its sequences; see src/node/last_node.rs.
CREATE FUNCTION snowflake_id.node_of_newest_key()
RETURNS text LANGUAGE sql STABLE PARALLEL UNSAFE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
    SELECT nullif((@extschema@.snowflake_decode(top, layout)).node_id, 0)::text
    FROM snowflake_id.indexed_keys(),
         snowflake_id.greatest_key_above(tbl, index, 0) AS top,
         snowflake_id.time_between(top, layout, '-infinity', now() + interval '1 year') AS made
    WHERE own_node AND made IS NOT NULL
    ORDER BY made DESC LIMIT 1
$$;

-- The name of a key that holds an ID which this server could issue again, or null.
CREATE FUNCTION snowflake_id.first_key_above_counter()
RETURNS text LANGUAGE sql STABLE PARALLEL UNSAFE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
    SELECT min(object) FROM snowflake_id.stored_id_findings() WHERE code = 'id_above_counter'
$$;
