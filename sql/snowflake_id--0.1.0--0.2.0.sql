-- Written by scripts/write-upgrade. Functions are replaced in place, so that column defaults, views
-- and grants that name them stay as they are.

-- These helpers are gone, or have other arguments now.
DROP FUNCTION
    snowflake_id.adopted_column, snowflake_id.adoption_cautions, snowflake_id.adoption_obstacles,
    snowflake_id.adoption_statements, snowflake_id.advance_hint, snowflake_id.exact_bits, snowflake_id.family,
    snowflake_id.holders, snowflake_id.prepare_adoption, snowflake_id.refuse_adoption, snowflake_id.require_room,
    snowflake_id.stored_id_problems;

-- From generate.sql.

CREATE OR REPLACE FUNCTION snowflake_id.copy_support(internal)
RETURNS internal LANGUAGE c STABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'copy_support';
COMMENT ON FUNCTION snowflake_id.copy_support IS 'lets COPY insert in batches';

CREATE OR REPLACE FUNCTION snowflake_nextval()
RETURNS bigint LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE SUPPORT snowflake_id.copy_support
AS 'MODULE_PATHNAME', 'snowflake_nextval';
COMMENT ON FUNCTION snowflake_nextval() IS 'the next ID';

CREATE OR REPLACE FUNCTION snowflake_nextval(layout snowflake_layout)
RETURNS bigint LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE SUPPORT snowflake_id.copy_support
AS 'MODULE_PATHNAME', 'snowflake_nextval_in';
COMMENT ON FUNCTION snowflake_nextval(snowflake_layout) IS 'the next ID in a layout';

CREATE OR REPLACE FUNCTION snowflake_nextval_as(node_id integer, layout snowflake_layout DEFAULT 'twitter')
RETURNS bigint LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE SUPPORT snowflake_id.copy_support
AS 'MODULE_PATHNAME', 'snowflake_nextval_as_wrapper';
COMMENT ON FUNCTION snowflake_nextval_as IS
    'the next ID for another node number, which the caller must own';

-- What copy_support swaps in for the three above: the same code under a label that COPY accepts.
-- The cost keeps an SQL wrapper that uses its argument twice from being inlined, and drawing two.
CREATE OR REPLACE FUNCTION snowflake_id.copy_twin(internal)
RETURNS bigint LANGUAGE c STABLE STRICT PARALLEL UNSAFE COST 1000
AS 'MODULE_PATHNAME', 'snowflake_nextval';
COMMENT ON FUNCTION snowflake_id.copy_twin(internal) IS 'snowflake_nextval() inside COPY';

CREATE OR REPLACE FUNCTION snowflake_id.copy_twin(snowflake_layout, internal)
RETURNS bigint LANGUAGE c STABLE STRICT PARALLEL UNSAFE COST 1000
AS 'MODULE_PATHNAME', 'snowflake_nextval_in';
COMMENT ON FUNCTION snowflake_id.copy_twin(snowflake_layout, internal) IS
    'snowflake_nextval(layout) inside COPY';

CREATE OR REPLACE FUNCTION snowflake_id.copy_twin(integer, snowflake_layout, internal)
RETURNS bigint LANGUAGE c STABLE STRICT PARALLEL UNSAFE COST 1000
AS 'MODULE_PATHNAME', 'snowflake_nextval_as_wrapper';
COMMENT ON FUNCTION snowflake_id.copy_twin(integer, snowflake_layout, internal) IS
    'snowflake_nextval_as() inside COPY';

CREATE OR REPLACE FUNCTION snowflake_id.series_support(internal)
RETURNS internal LANGUAGE c STABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'copy_support';
COMMENT ON FUNCTION snowflake_id.series_support IS 'tells the planner how many rows a series has';

CREATE OR REPLACE FUNCTION snowflake_series(count bigint, layout snowflake_layout DEFAULT 'twitter')
RETURNS SETOF bigint LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE SUPPORT snowflake_id.series_support
AS 'MODULE_PATHNAME', 'snowflake_series';
COMMENT ON FUNCTION snowflake_series IS 'that many ascending IDs';

CREATE OR REPLACE FUNCTION snowflake_lastval()
RETURNS bigint LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE
AS 'MODULE_PATHNAME', 'snowflake_lastval_wrapper';
COMMENT ON FUNCTION snowflake_lastval IS 'the last ID that this connection generated';

CREATE OR REPLACE FUNCTION snowflake_node_id()
RETURNS integer LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE
AS 'MODULE_PATHNAME', 'snowflake_node_id_wrapper';
COMMENT ON FUNCTION snowflake_node_id IS 'this server''s node number';

-- From alias.sql.

-- Another name for snowflake_nextval, for Rails, which takes any default that contains "nextval"
-- for a sequence.

CREATE OR REPLACE FUNCTION snowflake_id()
RETURNS bigint LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE SUPPORT snowflake_id.copy_support
AS 'MODULE_PATHNAME', 'snowflake_nextval';
COMMENT ON FUNCTION snowflake_id() IS 'the next ID; another name for snowflake_nextval';

CREATE OR REPLACE FUNCTION snowflake_id(layout snowflake_layout)
RETURNS bigint LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE SUPPORT snowflake_id.copy_support
AS 'MODULE_PATHNAME', 'snowflake_nextval_in';
COMMENT ON FUNCTION snowflake_id(snowflake_layout) IS
    'the next ID in a layout; another name for snowflake_nextval';

-- From read.sql.

CREATE OR REPLACE FUNCTION snowflake_decode(
    id bigint,
    layout snowflake_layout DEFAULT 'twitter',
    OUT generated_at timestamptz,
    OUT node_id integer,
    OUT datacenter_id integer,
    OUT worker_id integer,
    OUT sequence integer
)
RETURNS record LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'snowflake_decode_wrapper';
COMMENT ON FUNCTION snowflake_decode IS 'the fields of an ID';

-- A connection that loaded the 0.1.0 library can outlive the update of the extension, and a symbol
-- which that library lacks would fail its every query with snowflake_timestamp(). It has this one,
-- and declines the request.
CREATE OR REPLACE FUNCTION snowflake_id.time_support(internal)
RETURNS internal LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'copy_support';
COMMENT ON FUNCTION snowflake_id.time_support IS 'lets conditions on the time of an ID use the key';

CREATE OR REPLACE FUNCTION snowflake_timestamp(id bigint, layout snowflake_layout DEFAULT 'twitter')
RETURNS timestamptz LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE SUPPORT snowflake_id.time_support
AS 'MODULE_PATHNAME', 'snowflake_timestamp';
COMMENT ON FUNCTION snowflake_timestamp IS 'the time of an ID';

CREATE OR REPLACE FUNCTION snowflake_make(
    generated_at timestamptz,
    node_id integer,
    sequence integer,
    layout snowflake_layout DEFAULT 'twitter'
)
RETURNS bigint LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'snowflake_make_wrapper';
COMMENT ON FUNCTION snowflake_make IS 'the ID with these fields';

CREATE OR REPLACE FUNCTION snowflake_min_id(ts timestamptz, layout snowflake_layout DEFAULT 'twitter')
RETURNS bigint LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'snowflake_min_id_wrapper';
COMMENT ON FUNCTION snowflake_min_id IS 'the least ID whose time is at or after ts';

CREATE OR REPLACE FUNCTION snowflake_max_id(ts timestamptz, layout snowflake_layout DEFAULT 'twitter')
RETURNS bigint LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'snowflake_max_id_wrapper';
COMMENT ON FUNCTION snowflake_max_id IS 'the greatest ID whose time is at or before ts';

-- STRICT would stop its inlining, and with that the use of indexes and the pruning of partitions.
CREATE OR REPLACE FUNCTION snowflake_during(
    id bigint,
    from_ts timestamptz,
    to_ts timestamptz,
    layout snowflake_layout DEFAULT 'twitter'
)
RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN id >= snowflake_min_id(from_ts, layout) AND id < snowflake_min_id(to_ts, layout);
COMMENT ON FUNCTION snowflake_during IS 'whether from_ts <= the time of an ID < to_ts';

-- What the planner puts in place of a condition on snowflake_timestamp(). Unlike snowflake_min_id()
-- and snowflake_max_id(), these two are exact for every bigint: they give null if no ID qualifies,
-- and they reach the negative IDs of a 64-bit layout.
--
-- A bound such as now() - interval '1 year' takes tens of times as long as a comparison. An index
-- scan computes it once, and a filter for every row. The cost makes the planner see that difference.
CREATE OR REPLACE FUNCTION snowflake_id.lowest_id(ts timestamptz, inclusive boolean, layout snowflake_layout, negative boolean)
RETURNS bigint LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 10
AS 'MODULE_PATHNAME', 'lowest_id_wrapper';
COMMENT ON FUNCTION snowflake_id.lowest_id IS 'the least ID of one sign whose time is after ts, or at it if inclusive';

CREATE OR REPLACE FUNCTION snowflake_id.highest_id(ts timestamptz, inclusive boolean, layout snowflake_layout, negative boolean)
RETURNS bigint LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 10
AS 'MODULE_PATHNAME', 'highest_id_wrapper';
COMMENT ON FUNCTION snowflake_id.highest_id IS 'the greatest ID of one sign whose time is before ts, or at it if inclusive';

-- A cast fails on a value that timestamptz can't hold, where a comparison takes it for an infinity.
CREATE OR REPLACE FUNCTION snowflake_id.comparable_time(date)
RETURNS timestamptz LANGUAGE c STABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'comparable_date_wrapper';
COMMENT ON FUNCTION snowflake_id.comparable_time(date) IS 'a date as a comparison with timestamptz reads it';

CREATE OR REPLACE FUNCTION snowflake_id.comparable_time(timestamp)
RETURNS timestamptz LANGUAGE c STABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'comparable_timestamp_wrapper';
COMMENT ON FUNCTION snowflake_id.comparable_time(timestamp) IS 'a timestamp as a comparison with timestamptz reads it';

-- From watermark.sql.

CREATE OR REPLACE FUNCTION snowflake_watermark(layout snowflake_layout DEFAULT 'twitter')
RETURNS bigint LANGUAGE c STABLE STRICT PARALLEL RESTRICTED
AS 'MODULE_PATHNAME', 'snowflake_watermark_wrapper';
COMMENT ON FUNCTION snowflake_watermark IS
    'an ID at or below which no row can appear that this statement does not see';

CREATE OR REPLACE FUNCTION snowflake_id.watermark_holders(
    OUT pid integer,
    OUT prepared_xid bigint,
    OUT database oid,
    OUT oldest_id_time timestamptz
)
RETURNS SETOF record LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE ROWS 10
AS 'MODULE_PATHNAME', 'watermark_holders_wrapper';
COMMENT ON FUNCTION snowflake_id.watermark_holders IS 'the source of snowflake_watermark_holders()';

CREATE OR REPLACE FUNCTION snowflake_watermark_holders()
RETURNS TABLE (database name, pid integer, gid text, oldest_id_time timestamptz)
LANGUAGE sql VOLATILE PARALLEL UNSAFE ROWS 10
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT datname, holder.pid, prepared.gid, holder.oldest_id_time
    FROM snowflake_id.watermark_holders() AS holder
    JOIN pg_database ON pg_database.oid = holder.database
    LEFT JOIN pg_prepared_xacts AS prepared ON prepared.transaction::text = holder.prepared_xid::text
    ORDER BY holder.oldest_id_time
$$;
COMMENT ON FUNCTION snowflake_watermark_holders IS
    'the open and prepared transactions that hold a watermark back, oldest first';

-- From horizon.sql.

-- Carries a database's horizon across DROP EXTENSION and CREATE EXTENSION, which replace its sequence
-- while tables keep their IDs. The server takes the horizon over at the drop, and seed.sql asks for it back.

CREATE OR REPLACE FUNCTION snowflake_id.absorb_horizon()
RETURNS void LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE
AS 'MODULE_PATHNAME', 'absorb_horizon_wrapper';
COMMENT ON FUNCTION snowflake_id.absorb_horizon IS 'moves the server above this database''s horizon';

CREATE OR REPLACE FUNCTION snowflake_id.before_drop()
RETURNS event_trigger LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM snowflake_id.absorb_horizon();
-- Nothing may stop a drop, not even a missing library.
EXCEPTION WHEN OTHERS THEN
    RAISE WARNING 'snowflake_id could not keep this database''s horizon: %', SQLERRM
        USING HINT = 'That matters only if snowflake_id is dropped and created again. Then run snowflake_check().';
END
$$;
COMMENT ON FUNCTION snowflake_id.before_drop IS 'runs snowflake_id.absorb_horizon()';

CREATE EVENT TRIGGER snowflake_id_before_drop ON ddl_command_start
WHEN TAG IN ('DROP EXTENSION', 'DROP SCHEMA', 'DROP OWNED')
EXECUTE FUNCTION snowflake_id.before_drop();
COMMENT ON EVENT TRIGGER snowflake_id_before_drop IS 'keeps this database''s horizon if snowflake_id is dropped';

CREATE OR REPLACE FUNCTION snowflake_id.seed_horizon()
RETURNS void LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE
AS 'MODULE_PATHNAME', 'seed_horizon_wrapper';
COMMENT ON FUNCTION snowflake_id.seed_horizon IS 'gives this database the server''s horizon';

-- From citus.sql.

-- The node numbers of a Citus cluster. Citus's catalogs are named only in PL/pgSQL, and only after
-- has_citus(), so that none of this needs Citus.

CREATE OR REPLACE FUNCTION snowflake_id.has_citus()
RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT EXISTS (SELECT FROM pg_extension WHERE extname = 'citus')
$$;
COMMENT ON FUNCTION snowflake_id.has_citus IS 'whether this database has the extension citus';

CREATE OR REPLACE FUNCTION snowflake_id.citus_tables()
RETURNS TABLE (tbl regclass, kind text, distribution_column name) LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 100
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF snowflake_id.has_citus() THEN
        RETURN QUERY
            SELECT logicalrelid,
                   CASE WHEN partkey IS NOT NULL THEN 'distributed'
                        WHEN repmodel = 't' THEN 'reference'
                        WHEN colocationid = 0 THEN 'local'
                        ELSE 'schema' END,
                   -- column_to_column_name() would lock the table.
                   attname
            FROM pg_dist_partition
            LEFT JOIN pg_attribute
                ON (attrelid, attnum) = (logicalrelid, substring(partkey FROM ':varattno ([0-9]+)')::smallint);
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.citus_tables IS
    'the tables that Citus manages: distributed, reference, local, or in a distributed schema';

CREATE OR REPLACE FUNCTION snowflake_id.citus_shards()
RETURNS SETOF oid LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 100
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF snowflake_id.has_citus() THEN
        RETURN QUERY SELECT oid FROM pg_class WHERE relkind IN ('r', 'p') AND relation_is_a_known_shard(oid);
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.citus_shards IS
    'the shards in pg_class, which Citus hides from most connections, but not from run_command_on_all_nodes()';

CREATE OR REPLACE FUNCTION snowflake_id.citus_sequences()
RETURNS SETOF oid LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 100
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF snowflake_id.has_citus() THEN
        RETURN QUERY SELECT seqrelid FROM pg_dist_object JOIN pg_sequence ON (classid, objid) = ('pg_class'::regclass, seqrelid);
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.citus_sequences IS
    'the sequences that Citus has copied to the workers, and so does not alter, even once their tables are undistributed';

CREATE OR REPLACE FUNCTION snowflake_id.is_citus_worker()
RETURNS boolean LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT snowflake_id.has_citus() THEN
        RETURN false;
    END IF;
    RETURN EXISTS (SELECT FROM pg_dist_local_group WHERE groupid <> 0);
END
$$;
COMMENT ON FUNCTION snowflake_id.is_citus_worker IS 'whether Citus''s metadata says that this node is not the coordinator';

-- Once it has used several connections to one node, a transaction can't alter the tables that a
-- foreign key ties to a reference table.
CREATE OR REPLACE FUNCTION snowflake_id.use_one_connection_per_node(OUT statement text)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    statement := 'SET LOCAL citus.multi_shard_modify_mode = sequential;';
    EXECUTE statement;
END
$$;
COMMENT ON FUNCTION snowflake_id.use_one_connection_per_node IS
    'has Citus do so until the transaction ends, and returns the statement that it ran';

-- The coordinator calls this on each worker, so it must keep its name and columns.
CREATE OR REPLACE FUNCTION snowflake_id.citus_number(OUT node_id integer, OUT lack text)
RETURNS record LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE
AS 'MODULE_PATHNAME', 'citus_number_wrapper';
COMMENT ON FUNCTION snowflake_id.citus_number IS
    'this server''s number in a cluster, or why it has none; both are null until it claims one from a registry';

CREATE OR REPLACE FUNCTION snowflake_id.ask_citus_node(conninfo text, OUT node_id integer, OUT lack text, OUT failure text)
RETURNS record LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE
AS 'MODULE_PATHNAME', 'ask_citus_node_wrapper';
COMMENT ON FUNCTION snowflake_id.ask_citus_node IS 'another node''s citus_number(), or why it could not be asked';

CREATE OR REPLACE FUNCTION snowflake_id.citus_conninfo(node integer)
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

CREATE OR REPLACE FUNCTION snowflake_id.citus_numbers()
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
CREATE OR REPLACE FUNCTION snowflake_id.citus_findings(planned snowflake_layout DEFAULT NULL)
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

-- From columns.sql.

-- What the catalogs say of columns, for snowflake_health() and snowflake_adopt().
-- Their callers pin search_path to pg_catalog, so that all other names come out qualified, and turn
-- off jit, which would take seconds over queries that run in milliseconds.

CREATE OR REPLACE FUNCTION snowflake_id.base_type(type regtype)
RETURNS regtype LANGUAGE sql STABLE STRICT PARALLEL SAFE
BEGIN ATOMIC
    WITH RECURSIVE chain (oid, base) AS (
        SELECT t.oid, t.typbasetype FROM pg_type AS t WHERE t.oid = type
        UNION ALL
        SELECT t.oid, t.typbasetype FROM chain JOIN pg_type AS t ON t.oid = chain.base
    )
    SELECT oid FROM chain WHERE base = 0;
END;
COMMENT ON FUNCTION snowflake_id.base_type IS 'the type under any domains';

CREATE OR REPLACE FUNCTION snowflake_id.generator_calls(
    expression pg_node_tree,
    generators oid[],
    layout_from_text oid,
    OUT layout snowflake_layout,
    OUT own_node boolean,
    OUT node integer,
    OUT bare boolean,
    OUT cast_types oid[],
    OUT cast_typmods integer[],
    OUT layout_error text
)
RETURNS SETOF record LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE ROWS 1
AS 'MODULE_PATHNAME', 'generator_calls_wrapper';
COMMENT ON FUNCTION snowflake_id.generator_calls IS 'the calls of some generators in an expression';

-- "node" is a constant argument of snowflake_nextval_as(). A call is bare if only casts lie above it,
-- which the arrays then list. "layout_error" says why a constant string is no layout. It takes no lock on any table.
CREATE OR REPLACE FUNCTION snowflake_id.generator_uses(among regclass[] DEFAULT NULL)
RETURNS TABLE (
    tbl regclass, col name, tree pg_node_tree, layout snowflake_layout,
    own_node boolean, node integer, bare boolean, cast_types oid[], cast_typmods integer[], layout_error text
)
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH generator AS MATERIALIZED (
        -- They are known by their C symbols, whatever names they have in SQL.
        SELECT pg_proc.oid
        FROM pg_extension
        JOIN pg_depend ON (refclassid, refobjid, deptype) = ('pg_extension'::regclass, pg_extension.oid, 'e')
        JOIN pg_proc ON (classid, objid) = ('pg_proc'::regclass, pg_proc.oid)
        WHERE extname = 'snowflake_id' AND provolatile = 'v'
          AND prosrc IN ('snowflake_nextval', 'snowflake_nextval_in', 'snowflake_nextval_as_wrapper')
    ), caller AS MATERIALIZED (
        SELECT DISTINCT classid, objid
        FROM generator JOIN pg_depend ON (refclassid, refobjid) = ('pg_proc'::regclass, generator.oid)
    ), drawn AS (
        SELECT attrelid, attname, adbin
        FROM caller
        JOIN pg_attrdef ON (classid, objid) = ('pg_attrdef'::regclass, oid)
        JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
        UNION ALL
        -- A column without a default of its own has its domain's.
        SELECT attrelid, attname, typdefaultbin
        FROM caller
        JOIN pg_type ON (classid, objid) = ('pg_type'::regclass, oid)
        JOIN pg_attribute ON atttypid = objid AND NOT atthasdef
    ), wanted AS MATERIALIZED (
        -- Thousands of partitions share one expression, which is then parsed once.
        SELECT adbin, array_agg(attrelid) AS tbls, array_agg(attname) AS cols
        FROM drawn JOIN pg_class ON oid = attrelid
        WHERE relkind IN ('r', 'p', 'f') AND NOT pg_is_other_temp_schema(relnamespace)
          AND attrelid NOT IN (SELECT snowflake_id.citus_shards())
          AND (among IS NULL OR attrelid IN (SELECT unnest(among)))
        GROUP BY adbin
    )
    SELECT unnest(tbls), unnest(cols), adbin, call.*
    FROM wanted,
         snowflake_id.generator_calls(adbin, ARRAY(TABLE generator), 'snowflake_id.layout_from_text'::regproc) AS call
$$;
COMMENT ON FUNCTION snowflake_id.generator_uses IS
    'the calls of generators in column defaults, with nulls unless the layout is a constant';

CREATE OR REPLACE FUNCTION snowflake_id.generated_columns(among regclass[] DEFAULT NULL)
RETURNS TABLE (tbl regclass, col name, expression text, layout snowflake_layout, own_node boolean, bare boolean)
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET quote_all_identifiers = off
AS $$
    SELECT tbl, col, pg_get_expr(tree, 0), layout, own_node, bare FROM snowflake_id.generator_uses(among)
$$;
COMMENT ON FUNCTION snowflake_id.generated_columns IS
    'the columns whose default draws an ID; bare if it is stored as drawn; nulls unless the layout is a constant';

CREATE OR REPLACE FUNCTION snowflake_id.referencing_columns(tbls regclass[], cols name[])
RETURNS TABLE (key_tbl regclass, key_col name, tbl regclass, col name)
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- A partition's columns can only change with its root's, so the root stands for it.
    WITH RECURSIVE link AS MATERIALIZED (
        SELECT coalesce(pg_partition_root(k.confrelid), k.confrelid::regclass) AS to_tbl,
               target.attname AS to_col,
               coalesce(pg_partition_root(k.conrelid), k.conrelid::regclass) AS tbl,
               source.attname AS col
        FROM pg_constraint AS k
        CROSS JOIN unnest(k.conkey, k.confkey) AS pair (source, target)
        JOIN pg_attribute AS source ON (source.attrelid, source.attnum) = (k.conrelid, pair.source)
        JOIN pg_attribute AS target ON (target.attrelid, target.attnum) = (k.confrelid, pair.target)
        WHERE k.contype = 'f'
        UNION
        -- A foreign key may also point at an inheritance child, whose column changes too.
        SELECT i.inhparent, a.attname, i.inhrelid, a.attname
        FROM pg_inherits AS i
        JOIN pg_class AS parent ON parent.oid = i.inhparent AND parent.relkind IN ('r', 'f')
        JOIN pg_attribute AS a ON a.attrelid = i.inhparent AND a.attnum > 0
    ), reached (key_tbl, key_col, tbl, col) AS (
        SELECT key.*, key.* FROM unnest(tbls, cols) AS key
        UNION
        SELECT key_tbl, key_col, link.tbl, link.col
        FROM reached JOIN link ON (link.to_tbl, link.to_col) = (reached.tbl, reached.col)
    )
    TABLE reached
$$;
COMMENT ON FUNCTION snowflake_id.referencing_columns IS
    'for each of some columns, itself and those that hold its values through foreign keys or inheritance';

CREATE OR REPLACE FUNCTION snowflake_id.table_tree(tbl regclass)
RETURNS SETOF regclass LANGUAGE sql STABLE STRICT PARALLEL SAFE ROWS 10
BEGIN ATOMIC
    WITH RECURSIVE member (oid) AS (
        SELECT tbl::oid
        UNION
        SELECT inhrelid FROM member JOIN pg_inherits ON inhparent = member.oid
    )
    SELECT oid FROM member;
END;
COMMENT ON FUNCTION snowflake_id.table_tree IS 'a table, its partitions and its children';

-- From refuse.sql.

-- How adoption and snowflake_partition() raise their errors.

CREATE OR REPLACE FUNCTION snowflake_id.refuse(state text, attempt text, cause text, hint text, detail text DEFAULT NULL)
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
COMMENT ON FUNCTION snowflake_id.refuse IS 'raises an error with a cause and a hint; the attempt is like "adopt public.orders"';

CREATE OR REPLACE FUNCTION snowflake_id.require_arguments(names text, missing integer)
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
COMMENT ON FUNCTION snowflake_id.require_arguments IS 'refuses null arguments, given how many there are';

-- From names.sql.

-- Names for the objects that adoption and snowflake_partition() create.

CREATE OR REPLACE FUNCTION snowflake_id.digest(value text, digits integer)
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT left(encode(sha256(convert_to(value, getdatabaseencoding())), 'hex'), digits)
$$;
COMMENT ON FUNCTION snowflake_id.digest IS 'some hexadecimal digits that stand for a text';

CREATE OR REPLACE FUNCTION snowflake_id.with_suffix(stem text, suffix text)
RETURNS name LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    WHILE stem <> '' AND octet_length(stem || suffix) > current_setting('max_identifier_length')::integer LOOP
        stem := left(stem, -1);
    END LOOP;
    RETURN stem || suffix;
END
$$;
COMMENT ON FUNCTION snowflake_id.with_suffix IS 'a name with a suffix, whose stem is cut short if need be';

-- From partition_calendar.sql.

-- The calendar of snowflake_partition(). A period is the span of time that one partition holds.
-- These functions work in the zone of the TimeZone setting, which their caller sets.

CREATE OR REPLACE FUNCTION snowflake_id.refuse_partitioning(state text, tbl regclass, cause text, hint text)
RETURNS void LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT snowflake_id.refuse(state, concat('maintain the partitions of ', tbl), cause, hint)
$$;
COMMENT ON FUNCTION snowflake_id.refuse_partitioning IS 'raises an error of snowflake_partition()';

CREATE OR REPLACE FUNCTION snowflake_id.calendar_step(step interval, OUT months numeric, OUT hours numeric)
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT months, hours
    FROM (SELECT extract(year FROM step) * 12 + extract(month FROM step),
                 extract(epoch FROM step - date_trunc('month', step)) / 3600
          WHERE isfinite(step)) AS parts (months, hours)
    WHERE hours = 0 AND months BETWEEN 1 AND 1200
       OR months = 0 AND hours IN (1, 2, 3, 4, 6, 8, 12)
       OR months = 0 AND hours % 24 = 0 AND hours / 24 BETWEEN 1 AND 36500
$$;
COMMENT ON FUNCTION snowflake_id.calendar_step IS
    'a step as whole months or whole hours; nulls if it does not follow the calendar';

CREATE OR REPLACE FUNCTION snowflake_id.calendar_periods(step interval, since timestamptz, until timestamptz)
RETURNS TABLE (label text, starts timestamptz, ends timestamptz)
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- Periods are counted from a fixed origin, so that every call finds the same boundaries: months
    -- from January of the year 0, and hours from a Monday's midnight. The margin of a day on each
    -- side is more than any change of the clocks can shift a boundary.
    WITH local_start (wall_time, pattern) AS (
        SELECT generate_series(
                   CASE WHEN months = 0 THEN date_bin(hours * interval '1 hour', earliest, timestamp '2001-01-01')
                        ELSE date_trunc('month', earliest) - interval '1 month'
                             * ((extract(year FROM earliest) * 12 + extract(month FROM earliest) - 1) % months)
                   END,
                   until::timestamp + interval '1 day' + step,
                   step),
               CASE WHEN hours % 24 > 0 THEN 'YYYYMMDD_HH24'
                    WHEN hours > 0 THEN 'YYYYMMDD'
                    WHEN months % 12 > 0 THEN 'YYYYMM'
                    ELSE 'YYYY'
               END
        FROM snowflake_id.calendar_step(step),
             LATERAL (VALUES (since::timestamp - interval '1 day')) AS margin (earliest)
    ), period AS (
        -- An hour that the clocks skip starts at the same instant as a later one, and so is empty.
        SELECT to_char(wall_time, pattern) AS label, wall_time::timestamptz AS starts,
               lead(wall_time::timestamptz) OVER (ORDER BY wall_time::timestamptz, wall_time) AS ends
        FROM local_start
    )
    SELECT * FROM period WHERE starts < ends AND ends > since AND starts <= until ORDER BY starts
$$;
COMMENT ON FUNCTION snowflake_id.calendar_periods IS 'the periods that hold the times from since to until';

-- PostgreSQL reads '90' as 90 seconds, and '3m' as 3 minutes. Someone who meant days or months would
-- lose nearly every row to such a keep.
CREATE OR REPLACE FUNCTION snowflake_id.require_clear_keep(tbl regclass, keep interval)
RETURNS void LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT snowflake_id.refuse_partitioning('22023', tbl,
        format('keep is %s, which may have been meant as days or months', keep),
        'PostgreSQL reads a number without a unit as seconds, and m as minutes. '
        'Write the unit, as in ''90 days'' or ''3 months''. '
        'A keep under a day must be 0, or whole minutes from an hour up.')
    WHERE keep > interval '0' AND keep < interval '1 hour'
       -- Such as '3650', for ten years.
       OR keep < interval '1 day' AND extract(second FROM keep) <> 0
$$;
COMMENT ON FUNCTION snowflake_id.require_clear_keep IS 'refuses a keep whose unit seems to have been left out';

CREATE OR REPLACE FUNCTION snowflake_id.require_calendar(tbl regclass, step interval, ahead interval, keep interval, time_zone text)
RETURNS void LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET TimeZone = 'UTC'
AS $$
BEGIN
    IF (snowflake_id.calendar_step(step)).months IS NULL THEN
        PERFORM snowflake_id.refuse_partitioning('22023', tbl,
            format('a step of %s does not follow the calendar', step),
            'Use 1, 2, 3, 4, 6, 8 or 12 hours, or whole days, weeks, months or years, up to 100 years.');
    END IF;
    IF ahead < interval '0' THEN
        PERFORM snowflake_id.refuse_partitioning('22023', tbl, format('ahead is %s, which is negative', ahead),
            'Say how far into the future to create partitions, such as ''7 days''.');
    END IF;
    IF keep < interval '0' THEN
        PERFORM snowflake_id.refuse_partitioning('22023', tbl, format('keep is %s, which is negative', keep),
            'Say how long to keep rows, such as ''90 days'', or pass null to keep them all.');
    END IF;
    PERFORM snowflake_id.require_clear_keep(tbl, keep);
    -- PostgreSQL reads any other name with a number in it as a POSIX offset. The list is slow to
    -- read, so it is consulted only for such a name.
    IF time_zone ~ '[1-9]' AND NOT EXISTS (
        SELECT FROM pg_timezone_names WHERE lower(name COLLATE "C") = lower(time_zone COLLATE "C")
    ) THEN
        PERFORM snowflake_id.refuse_partitioning('22023', tbl,
            format('time zone %L could lie east or west of Greenwich, as ISO and POSIX signs differ', time_zone),
            'Use a name from pg_timezone_names, such as ''Asia/Shanghai''.');
    END IF;
    BEGIN
        PERFORM set_config('TimeZone', time_zone, true);
    EXCEPTION WHEN invalid_parameter_value THEN
        PERFORM snowflake_id.refuse_partitioning('22023', tbl, format('time zone %L is not known', time_zone),
            'Use a name from pg_timezone_names, such as ''America/New_York''.');
    END;
END
$$;
COMMENT ON FUNCTION snowflake_id.require_calendar IS 'checks the arguments of snowflake_partition() that are about time';

-- From partition.sql.

-- snowflake_partition(), which creates and drops the partitions of a table by the time in its key.

CREATE OR REPLACE FUNCTION snowflake_id.partition_key(tbl regclass, OUT col name, OUT layout snowflake_layout)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    SELECT attname INTO col
    FROM pg_partitioned_table JOIN pg_attribute ON (attrelid, attnum) = (partrelid, partattrs[0])
    WHERE (partrelid, partstrat, partnatts) = (tbl, 'r', 1)
      AND snowflake_id.base_type(atttypid) = 'bigint'::regtype;
    IF NOT FOUND THEN
        PERFORM snowflake_id.refuse_partitioning('42809', tbl,
            format('it is partitioned by %s, and not by range on one bigint column', pg_get_partkeydef(tbl)),
            'Name a table that was created with PARTITION BY RANGE on its snowflake key.');
    END IF;

    SELECT generated.layout INTO layout
    FROM snowflake_id.generated_columns(ARRAY[tbl]) AS generated
    WHERE generated.col = partition_key.col AND generated.bare;
    IF layout IS NULL THEN
        PERFORM snowflake_id.refuse_partitioning('55000', tbl,
            format('the default of column %I does not say which layout its IDs have', col),
            'Set the default to a plain call of snowflake_nextval(), with a constant layout or none.');
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.partition_key IS 'the column that a table is partitioned by, and its layout';

CREATE OR REPLACE FUNCTION snowflake_id.ids_in_bound(bound pg_node_tree)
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

CREATE OR REPLACE FUNCTION snowflake_id.partition_ranges(tbl regclass)
RETURNS TABLE (part regclass, ids int8range, detaching boolean)
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT inhrelid, snowflake_id.ids_in_bound(relpartbound), inhdetachpending
    FROM pg_inherits JOIN pg_class ON oid = inhrelid
    WHERE inhparent = tbl AND inhrelid <> (SELECT partdefid FROM pg_partitioned_table WHERE partrelid = tbl)
$$;
COMMENT ON FUNCTION snowflake_id.partition_ranges IS 'the IDs that each partition takes, but for a default partition';

CREATE OR REPLACE FUNCTION snowflake_id.partition_name(parent name, label text)
RETURNS name LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- A name that has to be cut gets a checksum, or two tables that start alike would share it.
    SELECT CASE WHEN whole::name::text = whole THEN whole::name
                ELSE snowflake_id.with_suffix(parent, concat('_', snowflake_id.digest(parent, 6), '_', label)) END
    FROM concat(parent, '_', label) AS whole
$$;
COMMENT ON FUNCTION snowflake_id.partition_name IS 'the name for the partition of a period';

CREATE OR REPLACE FUNCTION snowflake_id.missing_partitions(
    tbl regclass, layout snowflake_layout, step interval, since timestamptz, until timestamptz
)
RETURNS TABLE (part name, ids int8range) LANGUAGE plpgsql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    parent pg_class := (SELECT c FROM pg_class AS c WHERE oid = tbl);
    covered int8multirange := (SELECT coalesce(range_agg(r.ids), '{}') FROM snowflake_id.partition_ranges(tbl) AS r);
    -- A gap among the IDs of the past does no harm, so only these have to be covered.
    coming int8range := int8range(@extschema@.snowflake_min_id(since, layout), NULL);
    period record;
    gap int8range;
BEGIN
    FOR period IN SELECT * FROM snowflake_id.calendar_periods(step, since, until) LOOP
        ids := int8range(@extschema@.snowflake_min_id(period.starts, layout),
                         @extschema@.snowflake_min_id(period.ends, layout));
        CONTINUE WHEN ids * coming <@ covered;

        IF ids && covered THEN
            gap := (SELECT g FROM unnest(multirange(ids * coming) - covered) AS g LIMIT 1);
            PERFORM snowflake_id.refuse_partitioning('42P17', tbl,
                format('partition %s overlaps the period from %s to %s, and covers only a part of it',
                       other.part, period.starts, period.ends),
                format('Pass the step and time zone that it was made with, or cover the rest of the period '
                       'by hand, starting with a partition FOR VALUES FROM (%s) TO (%s).', lower(gap), upper(gap)))
            FROM snowflake_id.partition_ranges(tbl) AS other
            WHERE other.ids && missing_partitions.ids;
        END IF;

        part := snowflake_id.partition_name(parent.relname, period.label);
        IF EXISTS (SELECT FROM pg_class WHERE (relnamespace, relname) = (parent.relnamespace, part)) THEN
            PERFORM snowflake_id.refuse_partitioning('42P07', tbl,
                format('the name %I, for the period from %s to %s, is taken', part, period.starts, period.ends),
                format('Rename that relation, or attach it FOR VALUES FROM (%s) TO (%s).', lower(ids), upper(ids)));
        END IF;
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_id.missing_partitions IS
    'the partitions that a table lacks for the times from since to until';

CREATE OR REPLACE FUNCTION snowflake_id.require_no_default_rows(tbl regclass, col name, ids int8range)
RETURNS void LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    default_part regclass := (SELECT nullif(partdefid, 0) FROM pg_partitioned_table WHERE partrelid = tbl);
    stray bigint;
BEGIN
    IF default_part IS NOT NULL THEN
        -- No other partition takes these IDs. Reading through the parent needs only its privileges.
        EXECUTE format('SELECT %1$I FROM %2$s WHERE %1$I >= $1 AND %1$I < $2 LIMIT 1', col, tbl)
        INTO stray USING lower(ids), upper(ids);
    END IF;
    IF stray IS NOT NULL THEN
        PERFORM snowflake_id.refuse_partitioning('23514', tbl,
            format('default partition %s holds rows that belong in a new partition, such as ID %s', default_part, stray),
            'In one transaction, detach the default partition, call snowflake_partition() again, '
            'move the rows into the table, and attach the default partition again.');
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.require_no_default_rows IS 'refuses if the default partition holds any of these IDs';

CREATE OR REPLACE FUNCTION snowflake_id.creating_statements(tbl regclass, part name, ids int8range)
RETURNS SETOF text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- CREATE TABLE ... PARTITION OF would stop the parent's readers and writers, and ATTACH does
    -- not. It adds the indexes, foreign keys and triggers.
    SELECT statement
    FROM pg_class AS parent
    LEFT JOIN pg_am ON pg_am.oid = relam
    LEFT JOIN pg_tablespace ON pg_tablespace.oid = reltablespace,
    format('%s.%I', relnamespace::regnamespace, part) AS child,
    unnest(ARRAY[
        format('CREATE TABLE %s (LIKE %s INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED '
               'INCLUDING STORAGE INCLUDING COMPRESSION)%s%s;',
               child, tbl, ' USING ' || quote_ident(amname), ' TABLESPACE ' || quote_ident(spcname)),
        -- Logical replication goes by the partition's own setting, which nothing else copies.
        CASE WHEN relreplident = 'f' THEN format('ALTER TABLE %s REPLICA IDENTITY FULL;', child) END,
        CASE WHEN pg_get_userbyid(relowner) <> current_user
             THEN format('ALTER TABLE %s OWNER TO %s;', child, relowner::regrole) END,
        format('ALTER TABLE %s ATTACH PARTITION %s FOR VALUES FROM (%s) TO (%s);',
               tbl, child, lower(ids), upper(ids))
    ]) WITH ORDINALITY AS statement
    WHERE parent.oid = tbl AND statement IS NOT NULL
    ORDER BY ordinality
$$;
COMMENT ON FUNCTION snowflake_id.creating_statements IS 'the statements that add a partition';

CREATE OR REPLACE FUNCTION snowflake_id.dropping_statements(tbl regclass, layout snowflake_layout, kept_since timestamptz)
RETURNS SETOF text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT statement
    FROM snowflake_id.partition_ranges(tbl)
    JOIN pg_class ON oid = part,
    format('%s.%I', relnamespace::regnamespace, relname) AS child,
    unnest(ARRAY[
        -- A foreign key forbids the drop. DETACH lifts that, once it has seen that no row is referenced.
        CASE WHEN EXISTS (SELECT FROM pg_constraint WHERE confrelid = tbl)
             THEN format('ALTER TABLE %s DETACH PARTITION %s;', tbl, child) END,
        format('DROP %s %s;', CASE relkind WHEN 'f' THEN 'FOREIGN TABLE' ELSE 'TABLE' END, child)
    ]) WITH ORDINALITY AS statement
    WHERE upper(ids) <= @extschema@.snowflake_min_id(kept_since, layout)
      -- The numbers of a former sequence decode to the layout's first moments, however new their rows are.
      AND upper(ids) >= @extschema@.snowflake_min_id(@extschema@.snowflake_timestamp(0::bigint, layout) + interval '1 hour', layout)
      -- A partition that was made for negative IDs is not old: they have no time, or a very late one.
      AND coalesce(lower(ids), 0) >= 0
      -- One that is being detached is wanted by someone.
      AND NOT detaching AND statement IS NOT NULL
    ORDER BY ids, ordinality
$$;
COMMENT ON FUNCTION snowflake_id.dropping_statements IS 'the statements that drop the partitions wholly before a time';

CREATE OR REPLACE FUNCTION snowflake_id.lock_partitions(tbl regclass)
RETURNS void LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT (SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = tbl) THEN
        PERFORM snowflake_id.refuse_partitioning('42501', tbl, format('role %I does not own it', current_user),
            'Call snowflake_partition() as the table''s owner.');
    END IF;
    -- The weakest lock that keeps out other calls, and all else that adds or removes a partition.
    EXECUTE format('LOCK TABLE ONLY %s IN SHARE UPDATE EXCLUSIVE MODE', tbl);

    -- Queries on the catalogs follow the transaction's snapshot, and pg_partition_tree does not.
    -- Acting on an old list could drop a table that has been detached since.
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        IF ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = tbl AND NOT inhdetachpending ORDER BY 1)
           <> ARRAY(SELECT relid::oid FROM pg_partition_tree(tbl) WHERE level = 1 ORDER BY 1)
        THEN
            PERFORM snowflake_id.refuse_partitioning('40001', tbl,
                'they have changed since this transaction took its snapshot', 'Run the transaction again.');
        END IF;
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.lock_partitions IS 'keeps a table''s set of partitions as this transaction sees it';

CREATE OR REPLACE FUNCTION snowflake_id.prepare_partitioning(
    tbl regclass, step interval, ahead interval, keep interval, time_zone text, dry_run boolean
)
RETURNS SETOF text LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET TimeZone = 'UTC'
SET jit = off
AS $$
DECLARE
    most_periods CONSTANT integer := 100000;
    -- Each new partition holds several locks until commit, and the server's room for locks is fixed.
    most_new CONSTANT integer := 1000;
    key record;
    next_time timestamptz;
    since timestamptz;
    until timestamptz;
    kept_since timestamptz;
    parts name[];
    ranges int8range[];
BEGIN
    PERFORM snowflake_id.require_arguments('tbl, step, ahead, time_zone and dry_run',
                                           num_nulls(tbl, step, ahead, time_zone, dry_run));
    PERFORM snowflake_id.require_calendar(tbl, step, ahead, keep, time_zone);
    IF NOT EXISTS (SELECT FROM pg_partitioned_table WHERE partrelid = tbl) THEN
        PERFORM snowflake_id.refuse_partitioning('42809', tbl, 'it is not a partitioned table',
            'Name a table that was created with PARTITION BY RANGE on its snowflake key.');
    END IF;
    IF tbl IN (SELECT managed.tbl FROM snowflake_id.citus_tables() AS managed) THEN
        PERFORM snowflake_id.refuse_partitioning('0A000', tbl, 'Citus changes it only from the coordinator',
            'Connect to the coordinator.') WHERE snowflake_id.is_citus_worker();
        PERFORM snowflake_id.use_one_connection_per_node();
    END IF;
    IF NOT dry_run THEN
        PERFORM snowflake_id.lock_partitions(tbl);
    END IF;
    -- The partitions are read only from here on, so that the lock keeps other calls from changing them.
    key := snowflake_id.partition_key(tbl);

    -- The SET clause above restores the caller's zone on return.
    PERFORM set_config('TimeZone', time_zone, true);
    -- IDs that lead the clock need partitions further ahead, but never make a row expire sooner.
    next_time := snowflake_id.next_time(key.layout);
    since := least(now(), next_time);
    IF extract(epoch FROM next_time) - extract(epoch FROM since) + extract(epoch FROM ahead)
       > extract(epoch FROM step) * most_periods
    THEN
        PERFORM snowflake_id.refuse_partitioning('54000', tbl,
            format('%s past the next ID''s time, %s, is more than %s steps from now', ahead, next_time, most_periods),
            'Use a shorter ahead or a longer step.');
    END IF;
    -- An interval of mixed signs, such as '1 month -30 days', can lead into the past.
    until := greatest(next_time + ahead, next_time);

    SELECT array_agg(part ORDER BY ids), array_agg(ids ORDER BY ids) INTO parts, ranges
    FROM snowflake_id.missing_partitions(tbl, key.layout, step, since, until);
    IF cardinality(parts) > most_new THEN
        PERFORM snowflake_id.refuse_partitioning('54000', tbl,
            format('%s are missing until %s, and one call creates at most %s', cardinality(parts), until, most_new),
            'Use a longer step, or raise ahead over several transactions.');
    END IF;
    PERFORM snowflake_id.require_no_default_rows(tbl, key.col, ids)
    FROM unnest((SELECT range_agg(ids) FROM unnest(ranges) AS ids)) AS ids;

    -- The cap keeps the difference a valid time, and is older than every layout's epoch.
    kept_since := least(since - least(keep, interval '5000 years'), since);

    -- Drops come first, because they lock the parent. ATTACH locks the default partition, and to
    -- ask for the parent after that would deadlock with a query that takes them the other way round.
    IF keep IS NOT NULL THEN
        RETURN QUERY SELECT snowflake_id.dropping_statements(tbl, key.layout, kept_since);
    END IF;
    RETURN QUERY SELECT snowflake_id.creating_statements(tbl, part, ids) FROM unnest(parts, ranges) AS missing (part, ids);
END
$$;
COMMENT ON FUNCTION snowflake_id.prepare_partitioning IS
    'checks and locks for snowflake_partition(), and returns its statements';

-- The statements fire the user's event triggers, which need the caller's search_path. So this body
-- keeps it, qualifies every name, and uses no operator.
CREATE OR REPLACE FUNCTION snowflake_partition(
    tbl regclass,
    step interval,
    ahead interval DEFAULT '7 days',
    keep interval DEFAULT NULL,
    time_zone text DEFAULT 'UTC',
    dry_run boolean DEFAULT false
)
RETURNS SETOF text LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
AS $$
DECLARE
    statement pg_catalog.text;
BEGIN
    FOR statement IN
        SELECT * FROM snowflake_id.prepare_partitioning(tbl, step, ahead, keep, time_zone, dry_run)
    LOOP
        RETURN NEXT statement;
        CONTINUE WHEN dry_run;
        EXECUTE statement;
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_partition IS
    'creates the coming partitions of a table, drops the expired ones, and returns the statements that do it';

-- From health/probes.sql.

-- Looks into relations without a query. A probe needs a superuser, keeps no lock, and raises an error
-- where it would have to wait for one. Its caller then reports the relation as not checked.

CREATE OR REPLACE FUNCTION snowflake_id.greatest_key_above(tbl regclass, index regclass, bound bigint)
RETURNS bigint LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE
AS 'MODULE_PATHNAME', 'greatest_key_above_wrapper';
COMMENT ON FUNCTION snowflake_id.greatest_key_above IS
    'the greatest value in the first column of an index, or null unless it is above a bound';

CREATE OR REPLACE FUNCTION snowflake_id.holds_rows(tbl regclass)
RETURNS boolean LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE
AS 'MODULE_PATHNAME', 'holds_rows_wrapper';
COMMENT ON FUNCTION snowflake_id.holds_rows IS 'whether a table has a row';

CREATE OR REPLACE FUNCTION snowflake_id.sequence_state(sequence regclass, OUT last_value bigint, OUT is_called boolean)
RETURNS record LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE
AS 'MODULE_PATHNAME', 'sequence_state_wrapper';
COMMENT ON FUNCTION snowflake_id.sequence_state IS 'where a sequence stands';

CREATE OR REPLACE FUNCTION snowflake_id.can_be_probed(relation pg_catalog.pg_class)
RETURNS boolean LANGUAGE sql STABLE PARALLEL UNSAFE
RETURN relation.relkind IN ('r', 'S')
   AND NOT pg_catalog.pg_is_other_temp_schema(relation.relnamespace)
   AND (relation.relpersistence = 'p' OR NOT pg_catalog.pg_is_in_recovery());
COMMENT ON FUNCTION snowflake_id.can_be_probed IS 'whether a relation has rows of its own that this connection can reach';

-- A regclass would show a relation that has been dropped since the statement began as a number.
CREATE OR REPLACE FUNCTION snowflake_id.object_name(tbl oid, col name DEFAULT NULL)
RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
    SELECT concat_ws('.', quote_ident(nspname), quote_ident(relname), quote_ident(col))
    FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE pg_class.oid = tbl
$$;
COMMENT ON FUNCTION snowflake_id.object_name IS 'the full name of a table or a column';

CREATE OR REPLACE FUNCTION snowflake_id.not_checked(name text, state text, cause text)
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
COMMENT ON FUNCTION snowflake_id.not_checked IS 'the finding for an object that a probe failed on';

-- From health/server.sql.

-- The findings that concern no table.

CREATE OR REPLACE FUNCTION snowflake_id.server_findings()
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE ROWS 10
AS 'MODULE_PATHNAME', 'server_findings_wrapper';
COMMENT ON FUNCTION snowflake_id.server_findings IS 'findings on the node number, the clock, the horizons and the version';

-- server_findings() sees the settings of this connection. Those of other roles' connections are here.
CREATE OR REPLACE FUNCTION snowflake_id.setting_findings()
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE sql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT 'setting_refused', 'error', quote_ident(rolname),
           format('new connections%s can''t generate IDs, as they start with "%s", which %s',
                  ' of role ' || quote_ident(rolname), stored.name,
                  CASE WHEN context IS NULL THEN 'is not a setting of snowflake_id'
                       ELSE 'can be set only in the server''s configuration' END),
           -- Once a connection has loaded the library, PostgreSQL refuses to reset a server's setting for a role.
           format('Run ALTER ROLE %s%s RESET %s as the first statement of a new connection. Then have the others reconnect.',
                  coalesce(quote_ident(rolname), 'ALL'), ' IN DATABASE ' || quote_ident(datname), stored.name)
    FROM pg_db_role_setting
    CROSS JOIN LATERAL (SELECT lower(split_part(entry, '=', 1)) FROM unnest(setconfig) AS entry) AS stored (name)
    LEFT JOIN pg_roles ON pg_roles.oid = setrole
    LEFT JOIN pg_database ON pg_database.oid = setdatabase
    LEFT JOIN pg_settings ON pg_settings.name = stored.name
    WHERE starts_with(stored.name, 'snowflake_id.')
      AND (setrole = 0 OR rolcanlogin) AND (setdatabase = 0 OR datname = current_database())
      -- A preloaded library has defined the server's settings before a connection starts, which then keeps them.
      AND (context IS NULL OR context <> 'user' AND current_setting('shared_preload_libraries') !~ 'snowflake_id')
$$;
COMMENT ON FUNCTION snowflake_id.setting_findings IS 'the settings of roles and databases that stop their connections from generating';

CREATE OR REPLACE FUNCTION snowflake_id.layout_findings()
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE sql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH calls AS MATERIALIZED (
        SELECT tbl, col, layout, own_node, node, layout_error FROM snowflake_id.generator_uses()
    ), used AS MATERIALIZED (
        SELECT DISTINCT layout, own_node, node FROM calls WHERE layout IS NOT NULL
    ), layouts AS MATERIALIZED (
        SELECT *
        FROM (SELECT layout FROM used UNION VALUES ('twitter'::@extschema@.snowflake_layout)) AS each,
             snowflake_id.layout_facts(layout),
             snowflake_id.next_time(layout) AS next_time,
             @extschema@.snowflake_timestamp(0::bigint, layout) AS starts_at,
             -- The last tick counts as the end, since any call may be the one that uses it up.
             LATERAL (SELECT @extschema@.snowflake_max_id(next_time, layout)
                             = @extschema@.snowflake_max_id('infinity'::timestamptz, layout)) AS last_tick (has_ended)
    )
    SELECT 'layout_ended', 'error', layout::text,
           format('layout "%s" ran out at %s', layout, expires_at),
           CASE WHEN expires_at <= now()
                THEN 'Drop its columns'' defaults, and adopt a layout that lasts longer and gives larger IDs.'
                ELSE 'IDs lead the clock that far. If they are wrongly ahead, run snowflake_rewind().' END
    FROM layouts
    WHERE has_ended

    UNION ALL
    SELECT 'layout_ending', 'warning', layout::text,
           format('layout "%s" runs out at %s', layout, expires_at),
           'Drop its columns'' defaults, and adopt a layout that lasts longer and gives larger IDs.'
    FROM layouts
    WHERE NOT has_ended AND expires_at - interval '5 years' < next_time

    UNION ALL
    SELECT 'layout_not_started', 'error', layout::text,
           format('layout "%s" does not start until %s', layout, starts_at),
           'Check the server''s clock, or use an earlier epoch.'
    FROM layouts
    WHERE starts_at > next_time

    UNION ALL
    SELECT 'layout_invalid', 'error', name, format('the default of %s fails: %s', name, layout_error),
           'Give it a name from snowflake_layouts, a spec, or no argument for the default layout.'
    FROM calls, snowflake_id.object_name(tbl, col) AS name
    WHERE layout_error IS NOT NULL

    UNION ALL
    SELECT 'node_does_not_fit', 'error', layout::text,
           format('node number %s does not fit layout "%s"', number, layout),
           format('Give %s a number below %s.',
                  CASE WHEN own_node THEN 'this server' ELSE 'snowflake_nextval_as(), in column defaults,' END, nodes)
    FROM used, snowflake_id.layout_facts(layout),
         coalesce(node, CASE WHEN own_node THEN (SELECT node_id FROM snowflake_id.server_status()) END) AS number
    WHERE number NOT BETWEEN 0 AND nodes - 1
$$;
COMMENT ON FUNCTION snowflake_id.layout_findings IS 'findings on the layouts that column defaults use';

CREATE OR REPLACE FUNCTION snowflake_id.watermark_findings()
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE sql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT 'watermark_held', 'warning', holder,
           format('%s has held the watermark back since %s', holder, oldest_id_time),
           'A poller sees no newer row until it ends. ' ||
           CASE WHEN pid IS NULL THEN format('Run COMMIT PREPARED %1$L or ROLLBACK PREPARED %1$L.', gid)
                ELSE format('If it is stuck, run pg_terminate_backend(%s).', pid) END
    FROM @extschema@.snowflake_watermark_holders(),
         coalesce('process ' || pid, 'prepared transaction ' || quote_nullable(gid)) AS holder
    WHERE database = current_database()
      AND oldest_id_time < snowflake_id.next_time('twitter') - interval '5 minutes'
$$;
COMMENT ON FUNCTION snowflake_id.watermark_findings IS 'the transactions that have held the watermark back for long';

-- From health/widths.sql.

-- Finds columns whose type can't hold the IDs that are put into them.

CREATE OR REPLACE FUNCTION snowflake_id.domain_bases()
RETURNS TABLE (domain oid, base oid, base_typmod integer) LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- Only the innermost of nested domains can have a length.
    WITH RECURSIVE resolved (domain, base, base_typmod) AS (
        SELECT d.oid, d.typbasetype, d.typtypmod
        FROM pg_type AS d JOIN pg_type AS under ON under.oid = d.typbasetype
        WHERE under.typtype <> 'd'
        UNION ALL
        SELECT d.oid, base, base_typmod FROM resolved JOIN pg_type AS d ON d.typbasetype = domain
    )
    TABLE resolved
$$;
COMMENT ON FUNCTION snowflake_id.domain_bases IS 'the type and the length under each domain';

CREATE OR REPLACE FUNCTION snowflake_id.exact_bits(type regtype, typmod integer)
RETURNS double precision LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE type
    WHEN 'int2'::regtype THEN 15
    WHEN 'int4'::regtype THEN 31
    WHEN 'oid'::regtype THEN 32
    WHEN 'float4'::regtype THEN 24
    WHEN 'float8'::regtype THEN 53
    -- The length, or the precision less the scale, in digits.
    WHEN 'varchar'::regtype THEN (nullif(typmod, -1) - 4) / pg_catalog.log(2::float8)
    WHEN 'bpchar'::regtype THEN (nullif(typmod, -1) - 4) / pg_catalog.log(2::float8)
    WHEN 'numeric'::regtype THEN ((nullif(typmod, -1) >> 16) - ((typmod - 4) & 65535)) / pg_catalog.log(2::float8)
END;
COMMENT ON FUNCTION snowflake_id.exact_bits IS 'how wide an ID a type other than a domain holds, or null for any';

CREATE OR REPLACE FUNCTION snowflake_id.width_findings()
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE sql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
AS $$
    -- A partition has the types of its root, which therefore stands for it. Finding a root is slow,
    -- so siblings are first merged into their parent.
    WITH parents AS MATERIALIZED (
        SELECT DISTINCT coalesce(inhparent::regclass, tbl) AS tbl, col, layout, cast_types, cast_typmods
        FROM snowflake_id.generator_uses()
        LEFT JOIN (pg_inherits JOIN pg_partitioned_table ON partrelid = inhparent) ON inhrelid = tbl
        WHERE bare
    ), generated AS MATERIALIZED (
        SELECT DISTINCT coalesce(pg_partition_root(tbl), tbl) AS tbl, col, layout, cast_types, cast_typmods
        FROM parents
    ), passed AS (
        -- The types that IDs end up in, and those that a default casts them to on the way.
        SELECT holder.tbl, holder.col, atttypid AS type, atttypmod AS typmod, layout, false AS is_cast
        FROM (SELECT array_agg(tbl) AS tbls, array_agg(col) AS cols FROM generated) AS keys
        CROSS JOIN snowflake_id.referencing_columns(tbls, cols) AS holder
        JOIN generated ON (generated.tbl, generated.col) = (key_tbl, key_col)
        JOIN pg_attribute ON (attrelid, attname) = (holder.tbl, holder.col)
        UNION ALL
        SELECT tbl, col, type, typmod, layout, true
        FROM generated, unnest(cast_types, cast_typmods) AS cast_to (type, typmod)
    ), narrow AS MATERIALIZED (
        SELECT DISTINCT ON (tbl, col) snowflake_id.object_name(tbl, col) AS name, format_type(type, typmod) AS type, is_cast
        FROM passed LEFT JOIN snowflake_id.domain_bases() ON domain = type
        WHERE snowflake_id.exact_bits(coalesce(base, type), coalesce(base_typmod, typmod))
              < least((snowflake_id.layout_facts(layout)).bits, 63)
        ORDER BY tbl, col, is_cast
    )
    SELECT 'column_too_narrow', 'error', name,
           format(CASE WHEN is_cast THEN 'the default of %s casts to %s' ELSE '%s is %s' END, name, type)
           || ', which is too narrow for snowflake IDs',
           CASE WHEN is_cast THEN 'Take the cast out of the default.'
                ELSE 'Change it to bigint. snowflake_adopt(), given the key''s layout, widens an integer key '
                     'and all that references it.' END
    FROM narrow
$$;
COMMENT ON FUNCTION snowflake_id.width_findings IS 'the columns that are too narrow for their IDs';

-- From health/stored_ids.sql.

-- Finds keys that hold IDs which this server could issue again.

CREATE OR REPLACE FUNCTION snowflake_id.advance_hint(id bigint, layout snowflake_layout, every_node boolean DEFAULT false)
RETURNS text LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    presets text := snowflake_id.likelier_presets(id, layout);
    advance text := format('%s.snowflake_advance(%s, %L)',
                           (SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'snowflake_id'), id, layout);
BEGIN
    IF presets IS NOT NULL THEN
        RETURN format('Layout "%s" has no room above it now, and %s. If that preset made it, adopt the key with layout => %L.',
                      layout, presets, split_part(presets, '"', 2));
    ELSIF id >= @extschema@.snowflake_max_id('9999-01-01 UTC'::timestamptz, layout) THEN
        RETURN format('Layout "%s" has no room above it. Use the layout that made it.', layout);
    END IF;
    RETURN format('In layout "%s" its time is %s. If that layout made it, a superuser can %s',
        layout, @extschema@.snowflake_timestamp(id, layout),
        CASE WHEN every_node THEN format('move all IDs of every node past that time. Run: SELECT * FROM run_command_on_all_nodes(%L);',
                                         'SELECT ' || advance)
             ELSE format('run %s, which moves all IDs of this server past that time.', advance) END);
END
$$;
COMMENT ON FUNCTION snowflake_id.advance_hint IS 'what to do about a stored ID above the counter';

CREATE OR REPLACE FUNCTION snowflake_id.indexed_keys()
RETURNS TABLE (tbl oid, col name, layout snowflake_layout, index oid, bound pg_node_tree)
LANGUAGE sql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
AS $$
    WITH RECURSIVE key (tbl, col, layout) AS (
        SELECT tbl::oid, col, layout FROM snowflake_id.generator_uses() WHERE bare
        UNION
        SELECT inhrelid, col, layout FROM key JOIN pg_inherits ON inhparent = tbl
    )
    SELECT tbl, col, layout, min(indexrelid), CASE WHEN by_key THEN relpartbound END AS bound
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
    GROUP BY tbl, col, layout, bound
$$;
COMMENT ON FUNCTION snowflake_id.indexed_keys IS
    'the snowflake keys whose greatest value an index gives at once, and their partitions'' bounds';

CREATE OR REPLACE FUNCTION snowflake_id.caller_may_read(tbl oid, col name)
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
COMMENT ON FUNCTION snowflake_id.caller_may_read IS 'whether the session''s role may see a column in every row';

CREATE OR REPLACE FUNCTION snowflake_id.stored_id_findings()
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
                   @extschema@.snowflake_max_id(greatest(status.horizon, first_hour_ends), layout) AS horizon
            FROM (SELECT DISTINCT layout FROM keys) AS used,
                 -- The numbers of a former sequence decode to the layout's first moments, and need no horizon.
                 LATERAL (SELECT @extschema@.snowflake_timestamp(0::bigint, layout) + interval '1 hour') AS early (first_hour_ends)
        )
        SELECT keys.*, counter, horizon
        FROM keys JOIN limits ON limits.layout OPERATOR(@extschema@.=) keys.layout
    LOOP
        BEGIN
            -- A partition of the past can hold no such ID, and opening it would take most of the time.
            CONTINUE WHEN upper(snowflake_id.ids_in_bound(key.bound)) <= least(key.counter, key.horizon);
            top := snowflake_id.greatest_key_above(key.tbl, key.index, least(key.counter, key.horizon));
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
COMMENT ON FUNCTION snowflake_id.stored_id_findings IS 'the keys that hold an ID above the counter or the horizon';

-- From health/serials.sql.

-- Finds serial and identity columns that are running out of 32-bit or 16-bit values.

CREATE OR REPLACE FUNCTION snowflake_id.narrow_serials()
RETURNS TABLE (tbl oid, col name, tree pg_node_tree, sequence oid, step numeric, low numeric, high numeric)
LANGUAGE sql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
AS $$
    WITH fed (tbl, attnum, tree, seqrelid) AS (
        SELECT adrelid, adnum, adbin, seqrelid
        FROM pg_sequence
        JOIN pg_depend ON (refclassid, refobjid) = ('pg_class'::regclass, seqrelid)
        JOIN pg_attrdef ON (classid, objid) = ('pg_attrdef'::regclass, pg_attrdef.oid)
        JOIN pg_class ON pg_class.oid = adrelid AND NOT relispartition
        UNION ALL
        SELECT refobjid, refobjsubid, NULL, objid FROM pg_depend
        WHERE (classid, refclassid, deptype) = ('pg_class'::regclass, 'pg_class'::regclass, 'i') AND refobjsubid > 0
    ), limited AS (
        SELECT fed.tbl, attname, tree, seqrelid, seqincrement,
               greatest(seqmin, -type_max - 1) AS low, least(seqmax, type_max) AS high
        FROM fed
        JOIN pg_sequence USING (seqrelid)
        JOIN pg_class AS sequence ON sequence.oid = seqrelid
        JOIN pg_attribute ON (attrelid, pg_attribute.attnum) = (fed.tbl, fed.attnum)
        LEFT JOIN snowflake_id.domain_bases() ON domain = atttypid
        LEFT JOIN (VALUES ('int2'::regtype, 32767), ('int4', 2147483647)) AS types (type, type_max)
               ON type = coalesce(base, atttypid)
        WHERE NOT seqcycle AND snowflake_id.can_be_probed(sequence)
          -- Citus leaves a worker's copy of a narrow sequence at its end, so that only the coordinator draws.
          AND fed.tbl NOT IN (SELECT tbl FROM snowflake_id.citus_tables() WHERE snowflake_id.is_citus_worker())
    )
    SELECT * FROM limited WHERE high::numeric - low BETWEEN 1 AND 2 ^ 32
$$;
COMMENT ON FUNCTION snowflake_id.narrow_serials IS
    'the columns whose default or identity uses a sequence, if the range that both can hold is of at most 32 bits';

CREATE OR REPLACE FUNCTION snowflake_id.serial_findings()
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE plpgsql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    serial record;
    state record;
    next_value numeric;
    last_possible numeric;
    share_left numeric;
BEGIN
    FOR serial IN SELECT * FROM snowflake_id.narrow_serials() LOOP
        BEGIN
            -- A default that does more than cast the sequence's value may well bring it into range.
            -- Given no table, pg_get_expr takes no lock, but it fails on a type that has been dropped.
            CONTINUE WHEN pg_get_expr(serial.tree, 0) !~ '^\(*nextval\(''.*''::regclass\)(\)::[^()]+)*$';
            state := snowflake_id.sequence_state(serial.sequence);
        EXCEPTION WHEN OTHERS THEN
            RETURN QUERY SELECT *
            FROM snowflake_id.not_checked(snowflake_id.object_name(serial.tbl, serial.col), SQLSTATE, SQLERRM);
            CONTINUE;
        END;
        next_value := state.last_value + CASE WHEN state.is_called THEN serial.step ELSE 0 END;
        last_possible := CASE WHEN serial.step > 0 THEN serial.high ELSE serial.low END;
        share_left := sign(serial.step) * (last_possible - next_value) / (serial.high - serial.low);
        CONTINUE WHEN share_left > 0.25;

        object := snowflake_id.object_name(serial.tbl, serial.col);
        hint := 'snowflake_adopt() widens a key, and all that references it, and gives it snowflake IDs. '
                'snowflake_adopt_online() does so without a long lock.';
        IF share_left < 0 THEN
            code := 'serial_ended';
            severity := 'error';
            problem := format('%s has run out of values, at %s', object, last_possible);
        ELSE
            code := 'serial_ending';
            severity := 'warning';
            problem := format('%s has used %s%% of its values, which end at %s',
                              object, floor(100 - 100 * share_left), last_possible);
        END IF;
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_id.serial_findings IS 'the narrow serial columns that have a quarter of their values left, or less';

-- From health/partitions.sql.

-- Finds tables, partitioned by range on a snowflake key, that have no place for the coming IDs.

CREATE OR REPLACE FUNCTION snowflake_id.default_row_findings(default_part regclass)
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    leaf oid;
BEGIN
    FOR leaf IN
        SELECT member FROM snowflake_id.table_tree(default_part) AS member JOIN pg_class ON oid = member
        WHERE snowflake_id.can_be_probed(pg_class) AND member NOT IN (SELECT tbl FROM snowflake_id.citus_tables())
    LOOP
        object := snowflake_id.object_name(leaf);
        BEGIN
            RETURN QUERY SELECT 'default_partition_rows', 'warning', object,
                format('default partition %s holds rows', object),
                'No partition can be made for their IDs while they are there. In one transaction, detach the default '
                'partition, make the missing partitions, move the rows into the table, and attach it again.'
            WHERE snowflake_id.holds_rows(leaf);
        EXCEPTION WHEN OTHERS THEN
            RETURN QUERY SELECT * FROM snowflake_id.not_checked(object, SQLSTATE, SQLERRM);
        END;
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_id.default_row_findings IS 'a finding if a default partition holds rows';

CREATE OR REPLACE FUNCTION snowflake_id.gap_findings(
    tbl regclass, layout snowflake_layout, next_id bigint, gap_starts bigint, has_default boolean
)
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE sql STABLE STRICT PARALLEL UNSAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE WHEN fails THEN 'partitions_ended' ELSE 'partitions_ending' END,
           CASE WHEN fails THEN 'error' ELSE 'warning' END,
           name,
           CASE WHEN gap_starts = next_id THEN format('%s has no partition for new IDs', name)
                ELSE format('%s has no partition for the IDs from %s on',
                            name, @extschema@.snowflake_timestamp(gap_starts, layout)) END
           || CASE WHEN has_default THEN ', but for its default partition' ELSE '' END,
           'Add partitions, as snowflake_partition() does, and see that a job keeps them more than 3 days ahead. '
           'If the table takes no new IDs, as an archive does not, drop the column''s default or foreign key.'
    FROM snowflake_id.object_name(tbl) AS name, LATERAL (SELECT gap_starts = next_id AND NOT has_default) AS now (fails)
$$;
COMMENT ON FUNCTION snowflake_id.gap_findings IS 'the finding for the first coming ID that has no partition of its own';

-- "coming" is that part of the next days' IDs which the levels above tbl can route to it.
CREATE OR REPLACE FUNCTION snowflake_id.partition_level_findings(
    tbl regclass, col name, layout snowflake_layout, next_id bigint, coming int8multirange
)
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
-- It runs once for each partitioned table, and so must not read a whole catalog.
SET enable_seqscan = off
AS $$
DECLARE
    level record;
    covered int8multirange;
    uncovered int8multirange := coming;
BEGIN
    SELECT (partstrat, attname, snowflake_id.base_type(atttypid)) = ('r', col, 'int8'::regtype) IS TRUE AS by_id,
           partstrat = 'r' AND coalesce(typcategory = 'D', true) AS by_time,
           nullif(partdefid, 0) AS default_part,
           EXISTS (SELECT FROM pg_inherits JOIN pg_partitioned_table AS child ON child.partrelid = inhrelid
                   WHERE inhparent = tbl) AS has_levels_below
    INTO level
    FROM pg_partitioned_table
    LEFT JOIN pg_attribute ON (attrelid, attnum) = (partrelid, partattrs[0])
    LEFT JOIN pg_type ON pg_type.oid = atttypid
    WHERE partrelid = tbl;

    IF level.by_id THEN
        covered := (SELECT range_agg(ids) FROM snowflake_id.partition_ranges(tbl) WHERE NOT detaching);
        uncovered := coming - coalesce(covered, '{}');
        -- A table with a default partition and no other has nothing that could end.
        IF covered IS NOT NULL OR level.default_part IS NULL THEN
            RETURN QUERY SELECT *
            FROM snowflake_id.gap_findings(tbl, layout, next_id, lower(uncovered), level.default_part IS NOT NULL);
        END IF;
        RETURN QUERY SELECT * FROM snowflake_id.default_row_findings(level.default_part);
    ELSIF level.by_time THEN
        -- Most of its partitions are of the past, and rightly have no place for new IDs.
        uncovered := '{}';
    END IF;

    IF level.has_levels_below THEN
        RETURN QUERY
        SELECT below.*
        FROM pg_inherits
        JOIN pg_partitioned_table ON partrelid = inhrelid
        LEFT JOIN snowflake_id.partition_ranges(CASE WHEN level.by_id THEN tbl END) ON part = inhrelid,
        snowflake_id.partition_level_findings(inhrelid, col, layout, next_id,
            CASE WHEN ids IS NULL THEN uncovered ELSE coming * multirange(ids) END) AS below
        WHERE inhparent = tbl;
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.partition_level_findings IS 'findings on one partitioned table and those below it';

CREATE OR REPLACE FUNCTION snowflake_id.partitioned_id_columns()
RETURNS TABLE (tbl regclass, col name, layout snowflake_layout)
LANGUAGE sql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
AS $$
    WITH generated AS MATERIALIZED (
        SELECT tbl, col, layout
        FROM snowflake_id.generator_uses(ARRAY(SELECT oid FROM pg_class WHERE relkind IN ('r', 'p') AND NOT relispartition))
        WHERE bare
    ), referring AS MATERIALIZED (
        SELECT DISTINCT attname
        FROM pg_partitioned_table
        JOIN pg_constraint ON conrelid = partrelid AND contype = 'f' AND partattrs[0] = ANY (conkey)
        JOIN pg_attribute ON (attrelid, attnum) = (partrelid, partattrs[0])
        WHERE partstrat = 'r'
    ), holders AS (
        TABLE generated
        UNION
        SELECT holder.tbl, holder.col, layout
        FROM (SELECT array_agg(tbl) AS tbls, array_agg(col) AS cols FROM generated) AS keys
        CROSS JOIN snowflake_id.referencing_columns(tbls, cols) AS holder
        JOIN generated ON (generated.tbl, generated.col) = (key_tbl, key_col)
        -- Following foreign keys is slow, and few databases partition by a column that has one.
        WHERE EXISTS (TABLE referring) AND holder.col IN (TABLE referring)
    )
    SELECT holders.* FROM holders JOIN pg_class ON oid = tbl WHERE relkind = 'p' AND NOT relispartition
$$;
COMMENT ON FUNCTION snowflake_id.partitioned_id_columns IS
    'the columns of partitioned tables that get new IDs, by a default or through foreign keys';

CREATE OR REPLACE FUNCTION snowflake_id.partition_findings()
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE plpgsql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    key record;
BEGIN
    FOR key IN
        SELECT tbl, col, layout, next_id, multirange(coming) AS coming
        FROM snowflake_id.partitioned_id_columns(),
             snowflake_id.next_time(layout) AS next_time,
             @extschema@.snowflake_min_id(next_time, layout) AS next_id,
             int8range(next_id, @extschema@.snowflake_min_id(next_time + interval '72 hours', layout)) AS coming
    LOOP
        BEGIN
            RETURN QUERY SELECT *
            FROM snowflake_id.partition_level_findings(key.tbl, key.col, key.layout, key.next_id, key.coming);
        EXCEPTION WHEN OTHERS THEN
            -- The bounds can't be read once their type has been dropped.
            RETURN QUERY SELECT * FROM snowflake_id.not_checked(snowflake_id.object_name(key.tbl), SQLSTATE, SQLERRM);
        END;
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_id.partition_findings IS 'findings on the tables that are partitioned by a snowflake key';

-- From health/health.sql.

-- snowflake_health(), which gathers the findings of the other files in this folder.
--
-- It runs with a superuser's rights, so that pg_monitor gets every finding. Therefore no part of it
-- runs a query on a user's table: planning one evaluates the functions in the table's indexes and
-- constraints. The parts read the catalogs, and look into relations only through probes.sql.
-- Other roles may be able to create functions in the extension's schema, and PostgreSQL would call
-- one whose argument types fit better. So each call into that schema passes the exact types.

CREATE OR REPLACE FUNCTION snowflake_health()
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET quote_all_identifiers = off
SET standard_conforming_strings = on
SET lock_timeout = 0
SET jit = off
AS $$
DECLARE
    -- Each has a function snowflake_id.<part>_findings(), with this one's columns.
    parts CONSTANT text[] := ARRAY[
        'server',
        'setting',
        'layout',
        'width',
        'stored_id',
        'partition',
        'serial',
        'watermark',
        'citus'
    ];
    part text;
    found_in_part jsonb;
    findings jsonb := '[]';
BEGIN
    FOREACH part IN ARRAY parts LOOP
        BEGIN
            -- The timeout is on only here, where its error is caught.
            SET LOCAL lock_timeout = '250ms';
            EXECUTE format('SELECT coalesce(jsonb_agg(finding), ''[]'') FROM snowflake_id.%I() AS finding',
                           part || '_findings')
            INTO found_in_part;
            SET LOCAL lock_timeout = 0;
        EXCEPTION WHEN OTHERS THEN
            -- The first part takes the same steps as a call that generates. A wait aside, whatever
            -- stops it stops those too. It alone needs more than a library of version 0.1.0 has.
            found_in_part := CASE WHEN part = 'server' AND SQLSTATE NOT IN ('55P03', '40P01', '42883')
                THEN jsonb_build_object('code', 'generator_refused', 'severity', 'error', 'problem', SQLERRM,
                    'hint', 'Run SELECT snowflake_nextval(), whose error says more.')
                ELSE jsonb_build_object('code', 'check_incomplete', 'severity', 'warning',
                    'problem', format('the %s checks were not made: %s', replace(part, '_', ' '), SQLERRM),
                    'hint', 'Try again on a new connection. If a lock is the cause, pg_locks shows its holder.')
            END;
        END;
        findings := findings || found_in_part;
    END LOOP;

    RETURN QUERY
    SELECT f.* FROM jsonb_to_recordset(findings) AS f (code text, severity text, object text, problem text, hint text)
    GROUP BY 1, 2, 3, 4, 5
    ORDER BY array_position(ARRAY['error', 'warning', 'notice'], f.severity), f.problem;
END
$$;
COMMENT ON FUNCTION snowflake_health IS 'what an operator should fix in this server and database, with codes';

-- SECURITY DEFINER, so that a grant on this function is enough.
CREATE OR REPLACE FUNCTION snowflake_check()
RETURNS TABLE (severity text, problem text, hint text)
LANGUAGE sql VOLATILE PARALLEL UNSAFE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT severity, problem, hint FROM @extschema@.snowflake_health()
$$;
COMMENT ON FUNCTION snowflake_check IS 'what an operator should fix in this server and database';

-- From monitor_privileges.sql.

-- Gives these functions to pg_monitor alone. It first takes back what PUBLIC has by default, and
-- whatever ALTER DEFAULT PRIVILEGES gave. An update runs this file too, but not privileges.sql, which
-- would take back an operator's grants on the objects of version 0.1.0.
DO $$
DECLARE
    guarded CONSTANT regproc[] := ARRAY[
        'snowflake_health',
        'snowflake_id.server_findings',
        'snowflake_id.citus_findings',
        'snowflake_watermark_holders',
        'snowflake_id.watermark_holders'
    ];
    function regprocedure;
    grantee text;
BEGIN
    FOREACH function IN ARRAY guarded LOOP
        FOR grantee IN
            SELECT CASE acl.grantee WHEN 0 THEN 'PUBLIC' ELSE acl.grantee::regrole::text END
            FROM pg_catalog.pg_proc, pg_catalog.aclexplode(coalesce(proacl, pg_catalog.acldefault('f', proowner))) AS acl
            WHERE oid = function AND acl.grantee <> proowner
        LOOP
            EXECUTE pg_catalog.format('REVOKE ALL ON FUNCTION %s FROM %s', function, grantee);
        END LOOP;
        EXECUTE pg_catalog.format('GRANT EXECUTE ON FUNCTION %s TO pg_monitor', function);
    END LOOP;
END
$$;

-- From adopt/plan.sql.

-- The plan of an adoption: which columns take snowflake IDs, and which must be widened to hold them.
-- snowflake_adopt(), snowflake_adopt_all() and snowflake_adopt_online() all start from it.
--
-- The functions in this folder take whole sets of columns, and join them to the catalogs. PostgreSQL
-- expects an array to hold ten rows, and would join by nested loops, whose cost is quadratic at
-- thousands of partitions. So each entry point turns off enable_nestloop, and a function that is
-- called once for each table turns it on again. They turn off jit too, which would take seconds.

CREATE TYPE snowflake_id.table_column AS (tbl regclass, col name, num smallint, type regtype, inherited boolean);
COMMENT ON TYPE snowflake_id.table_column IS 'a column that an adoption concerns';

CREATE TYPE snowflake_id.adoption AS (
    layout snowflake_layout,
    -- The keys that were asked for, each in its topmost table.
    keys snowflake_id.table_column[],
    -- Those of them that don't yet have the layout's default.
    moving snowflake_id.table_column[],
    -- Every column that holds a key's values: the keys, what references them, and their partitions.
    holders snowflake_id.table_column[],
    -- The holders that are narrower than bigint.
    narrow snowflake_id.table_column[],
    -- Whether views, rules, policies and triggers are made again, or stand in the way.
    rebuilds boolean
);
COMMENT ON TYPE snowflake_id.adoption IS 'the plan of an adoption';

CREATE OR REPLACE FUNCTION snowflake_id.column_of(tbl regclass, col name)
RETURNS snowflake_id.table_column LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT tbl, attname, attnum, atttypid::regtype, attinhcount > 0
    FROM pg_attribute WHERE (attrelid, attname) = (tbl, col)
$$;
COMMENT ON FUNCTION snowflake_id.column_of IS 'looks up a column by its name';

CREATE OR REPLACE FUNCTION snowflake_id.narrow_types()
RETURNS SETOF regtype LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE narrow (type) AS (
        SELECT unnest('{int2,int4,int2[],int4[]}'::regtype[])
        UNION ALL
        SELECT oid::regtype FROM narrow JOIN pg_type ON typbasetype = type
    )
    TABLE narrow
$$;
COMMENT ON FUNCTION snowflake_id.narrow_types IS 'smallint, integer, their arrays, and the domains over them';

CREATE OR REPLACE FUNCTION snowflake_id.user_tables()
RETURNS TABLE (tbl regclass, schema_name name, table_name name) LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT pg_class.oid, nspname, relname
    FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE relkind IN ('r', 'p') AND relpersistence <> 't' AND nspname !~ '^(pg_|information_schema$)'
      AND pg_class.oid NOT IN (SELECT objid FROM pg_depend WHERE (classid, deptype) = ('pg_class'::regclass, 'e'))
$$;
COMMENT ON FUNCTION snowflake_id.user_tables IS 'the lasting tables that belong to neither PostgreSQL nor an extension';

CREATE OR REPLACE FUNCTION snowflake_id.key_members(keys snowflake_id.table_column[])
RETURNS TABLE (root regclass, tbl regclass, col name) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE member (root, tbl, col) AS (
        SELECT tbl, tbl, col FROM unnest(keys)
        UNION
        SELECT root, inhrelid::regclass, col FROM member JOIN pg_inherits ON inhparent = tbl
    )
    TABLE member
$$;
COMMENT ON FUNCTION snowflake_id.key_members IS 'each key in its own table, and in that table''s partitions and children';

CREATE OR REPLACE FUNCTION snowflake_id.key_holders(keys snowflake_id.table_column[])
RETURNS SETOF snowflake_id.table_column LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- A link leads from a column to one that must change with it. Null stands for every column.
    WITH RECURSIVE pair AS MATERIALIZED (
        SELECT confrelid, unnest(confkey) AS referenced, conrelid, unnest(conkey) AS referencing
        FROM pg_constraint WHERE contype = 'f'
    ), link (from_tbl, from_col, to_tbl, to_col) AS MATERIALIZED (
        SELECT confrelid, (SELECT attname FROM pg_attribute WHERE (attrelid, attnum) = (confrelid, referenced)),
               conrelid, (SELECT attname FROM pg_attribute WHERE (attrelid, attnum) = (conrelid, referencing))
        FROM pair
        UNION ALL
        SELECT inhparent, NULL, inhrelid, NULL FROM pg_inherits
        UNION ALL
        -- A partition's column can only change with its parent's.
        SELECT inhrelid, NULL, inhparent, NULL FROM pg_inherits WHERE pg_partition_root(inhrelid) IS NOT NULL
    ), reached (tbl, col) AS (
        SELECT tbl::oid, col FROM unnest(keys)
        UNION
        SELECT to_tbl, coalesce(to_col, col)
        FROM reached JOIN link ON from_tbl = tbl AND (from_col IS NULL OR from_col = col)
    )
    SELECT attrelid::regclass, attname, attnum, atttypid::regtype, attinhcount > 0
    FROM reached JOIN pg_attribute ON (attrelid, attname) = (tbl, col)
$$;
COMMENT ON FUNCTION snowflake_id.key_holders IS
    'some columns, and all that hold their values through foreign keys, partitioning or inheritance';

CREATE OR REPLACE FUNCTION snowflake_id.matching_columns(pattern text)
RETURNS SETOF snowflake_id.table_column LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT tbl, attname, attnum, atttypid::regtype, attinhcount > 0
    FROM snowflake_id.user_tables() JOIN pg_attribute ON attrelid = tbl
    WHERE attnum > 0 AND atttypid IN (SELECT snowflake_id.narrow_types())
      AND concat_ws('.', schema_name, table_name, attname) COLLATE "default" ~ pattern
$$;
COMMENT ON FUNCTION snowflake_id.matching_columns IS 'the narrow columns whose schema.table.column matches a pattern';

CREATE OR REPLACE FUNCTION snowflake_id.plan_adoption(
    keys snowflake_id.table_column[],
    layout snowflake_layout,
    also_widen text DEFAULT NULL,
    rebuilds boolean DEFAULT false
)
RETURNS snowflake_id.adoption LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
SET jit = off
AS $$
    WITH key AS (
        SELECT found.* FROM unnest(keys) AS given, snowflake_id.column_of(given.tbl, given.col) AS found
    ), moving AS (
        SELECT root, col FROM snowflake_id.key_members(keys)
        WHERE (tbl, col) NOT IN (SELECT tbl, col FROM snowflake_id.generated_columns() AS generated
                                 WHERE bare AND own_node AND generated.layout::text = $2::text)
    ), holder AS MATERIALIZED (
        SELECT * FROM snowflake_id.key_holders(keys || ARRAY(SELECT snowflake_id.matching_columns(also_widen)))
    )
    SELECT layout,
           ARRAY(SELECT key::snowflake_id.table_column FROM key),
           ARRAY(SELECT key::snowflake_id.table_column FROM key WHERE (tbl, col) IN (TABLE moving)),
           ARRAY(SELECT holder::snowflake_id.table_column FROM holder),
           ARRAY(SELECT holder::snowflake_id.table_column FROM holder
                 WHERE type IN (SELECT snowflake_id.narrow_types())),
           rebuilds
$$;
COMMENT ON FUNCTION snowflake_id.plan_adoption IS 'finds the columns that adopting some keys would change';

CREATE OR REPLACE FUNCTION snowflake_id.narrow_dependencies(plan snowflake_id.adoption)
RETURNS TABLE (tbl regclass, col name, num smallint, classid oid, objid oid, objsubid integer)
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT DISTINCT tbl, col, num, classid, objid, objsubid
    FROM unnest(plan.narrow)
    JOIN pg_depend ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, tbl, num)
$$;
COMMENT ON FUNCTION snowflake_id.narrow_dependencies IS 'the objects that name a column that must be widened';

CREATE OR REPLACE FUNCTION snowflake_id.narrow_indexes(plan snowflake_id.adoption)
RETURNS SETOF oid LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- The index of a constraint depends on the constraint, and that on the column.
    SELECT indexrelid
    FROM snowflake_id.narrow_dependencies(plan)
    LEFT JOIN pg_constraint ON (classid, objid) = (pg_constraint.tableoid, oid) AND contype <> 'f'
    JOIN pg_index ON indexrelid = CASE classid WHEN 'pg_class'::regclass THEN objid ELSE conindid END
$$;
COMMENT ON FUNCTION snowflake_id.narrow_indexes IS 'the indexes that name a column that must be widened';

CREATE OR REPLACE FUNCTION snowflake_id.default_call(layout snowflake_layout)
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('%s.snowflake_nextval(%s)', extnamespace::regnamespace,
                  CASE WHEN layout::text <> 'twitter' THEN format('%L::%s', layout, pg_typeof(layout)) END)
    FROM pg_extension WHERE extname = 'snowflake_id'
$$;
COMMENT ON FUNCTION snowflake_id.default_call IS 'the default that an adopted key gets';

CREATE OR REPLACE FUNCTION snowflake_id.default_statements(plan snowflake_id.adoption)
RETURNS TABLE (after_widening boolean, statement text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET quote_all_identifiers = off
AS $$
    WITH member AS MATERIALIZED (
        SELECT * FROM snowflake_id.key_members(plan.moving)
    ), statements (step, statement) AS (
        -- From PostgreSQL 17, partitions share their root's identity and lose it with the root.
        SELECT 1, format('ALTER TABLE %s ALTER COLUMN %I DROP IDENTITY', tbl, col)
        FROM member JOIN pg_attribute ON (attrelid, attname) = (tbl, col)
        WHERE attidentity <> ''
          AND (tbl = root OR pg_partition_root(tbl) IS NULL
               OR current_setting('server_version_num')::integer < 170000)
        UNION ALL
        -- Tools that load data set a serial's sequence to the greatest ID. One that another table
        -- uses stays as it is, and so does one of Citus's.
        SELECT 2, format('ALTER SEQUENCE %s AS bigint', seqrelid::regclass)
        FROM unnest(plan.keys)
        JOIN pg_depend ON (refclassid, refobjid, refobjsubid, deptype) = ('pg_class'::regclass, tbl, num, 'a')
        JOIN pg_sequence ON (classid, objid) = ('pg_class'::regclass, seqrelid)
        WHERE seqtypid <> 'int8'::regtype
          AND tbl NOT IN (SELECT tbl FROM snowflake_id.citus_tables()) AND seqrelid NOT IN (SELECT snowflake_id.citus_sequences())
          AND seqrelid NOT IN (
              SELECT refobjid FROM pg_depend JOIN pg_attrdef ON (classid, objid) = ('pg_attrdef'::regclass, oid)
              WHERE refclassid = 'pg_class'::regclass AND adrelid NOT IN (SELECT tbl FROM member))
        UNION ALL
        SELECT 3, format('ALTER TABLE %s ALTER COLUMN %I SET DEFAULT %s', tbl, col, snowflake_id.default_call(plan.layout))
        FROM unnest(plan.moving)
    )
    SELECT step > 1, statement FROM statements ORDER BY step, statement COLLATE "C"
$$;
COMMENT ON FUNCTION snowflake_id.default_statements IS 'the statements that change where keys get their values';

-- From adopt/keys.sql.

-- Which keys a caller means.

CREATE OR REPLACE FUNCTION snowflake_id.attempt_of(keys snowflake_id.table_column[])
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT 'adopt ' || CASE cardinality(keys) WHEN 1 THEN (keys[1]).tbl::text ELSE 'the tables' END
$$;
COMMENT ON FUNCTION snowflake_id.attempt_of IS 'how an error names the adoption of some keys';

CREATE OR REPLACE FUNCTION snowflake_id.chosen_key(tbl regclass, col name, action text DEFAULT 'adopt')
RETURNS snowflake_id.table_column LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    key pg_constraint;
    attribute pg_attribute;
    attempt text := concat(action, ' ', tbl);
BEGIN
    IF (SELECT relkind NOT IN ('r', 'p') FROM pg_class WHERE oid = tbl) IS NOT FALSE THEN
        PERFORM snowflake_id.refuse('42809', attempt, 'it is not a table', 'Name a table.');
    END IF;
    IF col IS NULL THEN
        SELECT * INTO key FROM pg_constraint WHERE conrelid = tbl AND contype = 'p';
        IF cardinality(key.conkey) IS DISTINCT FROM 1 THEN
            PERFORM snowflake_id.refuse('22023', attempt,
                CASE WHEN FOUND THEN format('primary key %I is composite', key.conname)
                     ELSE 'it has no primary key' END,
                format('Name the column, as the second argument of %s.',
                       CASE action WHEN 'adopt' THEN 'snowflake_adopt() or snowflake_adopt_online()' ELSE 'the call' END));
        END IF;
    END IF;

    SELECT * INTO attribute FROM pg_attribute
    WHERE attrelid = tbl AND attnum > 0 AND NOT attisdropped
      AND (attname = col OR attnum = key.conkey[1]);
    IF NOT FOUND THEN
        PERFORM snowflake_id.refuse('42703', attempt, format('it has no column "%s"', col),
            'Write the name as it is stored: in its own case, and without double quotes. '
            'A layout is the third argument, or is named: layout => ''js53''.');
    ELSIF attribute.attinhcount > 0 THEN
        PERFORM snowflake_id.refuse('42809', attempt,
            format('column %I is inherited from %s', attribute.attname,
                   (SELECT min(inhparent)::regclass FROM pg_inherits WHERE inhrelid = tbl)),
            'Name the topmost table. Its partitions and children change with it.');
    ELSIF attribute.attgenerated <> ''
       OR snowflake_id.base_type(attribute.atttypid) <> ALL ('{int2,int4,int8}'::regtype[]) THEN
        PERFORM snowflake_id.refuse('42804', attempt,
            format('column %I is %s', attribute.attname,
                   CASE WHEN attribute.attgenerated <> '' THEN 'computed'
                        ELSE 'of type ' || attribute.atttypid::regtype END),
            'Name a smallint, integer or bigint column that takes a default.');
    END IF;
    RETURN snowflake_id.column_of(tbl, attribute.attname);
END
$$;
COMMENT ON FUNCTION snowflake_id.chosen_key IS 'the named column of a table, or else its primary key';

CREATE OR REPLACE FUNCTION snowflake_id.counted_columns()
RETURNS TABLE (tbl regclass, num smallint) LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET quote_all_identifiers = off
SET standard_conforming_strings = on
AS $$
    SELECT attrelid, attnum
    FROM pg_attribute
    LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE CASE WHEN attinhcount > 0 THEN false
               WHEN attidentity <> '' THEN true
               ELSE pg_get_expr(adbin, adrelid) ~ '^\(?nextval\(\(?''([^'']|'''')*''(::text\))?::regclass\)(\)::\w+)?$' END
$$;
COMMENT ON FUNCTION snowflake_id.counted_columns IS 'the serial and identity columns of topmost tables';

CREATE OR REPLACE FUNCTION snowflake_id.survey_keys(layout snowflake_layout)
RETURNS TABLE (tbl regclass, col name, unfit text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH counted AS MATERIALIZED (SELECT * FROM snowflake_id.counted_columns())
    SELECT candidate.tbl, attname,
           CASE WHEN key.oid IS NULL THEN 'it has no primary key'
                WHEN attname IS NULL THEN format('primary key %I is composite', conname)
                WHEN bare AND own_node AND generated.layout::text = $1::text THEN NULL
                WHEN generated.tbl IS NOT NULL THEN format('its key already has the default %s', expression)
                WHEN attinhcount > 0 THEN 'its key is inherited, and changes only with its parent''s'
                WHEN (attrelid, attnum) NOT IN (TABLE counted)
                    THEN format('its key %I is neither serial nor identity', attname)
                WHEN atttypid <> ALL ('{int2,int4,int8}'::regtype[])
                     AND snowflake_id.base_type(atttypid) <> ALL ('{int2,int4,int8}'::regtype[])
                    THEN format('its key %I is of type %s', attname, atttypid::regtype)
                WHEN (attrelid, attnum) IN (SELECT conrelid, unnest(conkey) FROM pg_constraint
                                            WHERE contype = 'f' AND confrelid <> conrelid)
                    THEN format('its key %I takes its values from another table', attname)
           END
    FROM snowflake_id.user_tables() AS candidate
    LEFT JOIN pg_constraint AS key ON (conrelid, contype) = (candidate.tbl, 'p')
    LEFT JOIN pg_attribute ON (attrelid, attnum) = (conrelid, conkey[1]) AND cardinality(conkey) = 1
    LEFT JOIN snowflake_id.generated_columns() AS generated ON (generated.tbl, generated.col) = (attrelid, attname)
    WHERE coalesce(pg_partition_root(candidate.tbl), candidate.tbl) = candidate.tbl
$$;
COMMENT ON FUNCTION snowflake_id.survey_keys IS
    'each table''s primary key, and why snowflake_adopt_all() would not choose it unasked';

CREATE OR REPLACE FUNCTION snowflake_id.every_key(layout snowflake_layout)
RETURNS snowflake_id.table_column[] LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
SET jit = off
AS $$
DECLARE
    keys snowflake_id.table_column[] := '{}';
    candidate record;
BEGIN
    FOR candidate IN
        SELECT *, tbl IN (SELECT tbl FROM snowflake_id.counted_columns()) AS has_serial
        FROM snowflake_id.survey_keys(layout) ORDER BY tbl::text COLLATE "C"
    LOOP
        IF candidate.unfit IS NULL THEN
            keys := keys || snowflake_id.column_of(candidate.tbl, candidate.col);
        ELSIF candidate.col IS NULL AND candidate.has_serial THEN
            RAISE NOTICE 'skipping %: %', candidate.tbl, candidate.unfit
            USING HINT = 'It has a serial or identity column. To move that, name the column in snowflake_adopt(), '
                         'or if it is in the primary key, name the table in snowflake_adopt_all().';
        ELSE
            RAISE NOTICE 'skipping %: %', candidate.tbl, candidate.unfit;
        END IF;
    END LOOP;
    RETURN keys;
END
$$;
COMMENT ON FUNCTION snowflake_id.every_key IS 'the keys that snowflake_adopt_all() chooses when no table is named';

-- A partitioned table's primary key must include the partition key, so it is often composite.
-- A caller who names such a table means the one column of the key that is generated.
CREATE OR REPLACE FUNCTION snowflake_id.keys_of(tables regclass[])
RETURNS snowflake_id.table_column[] LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
    SELECT snowflake_id.require_arguments('the elements of tables', num_nulls(VARIADIC tables));

    WITH named AS (SELECT DISTINCT unnest(tables) AS tbl)
    SELECT ARRAY(
        SELECT snowflake_id.chosen_key(tbl, (
            SELECT min(attname)::name
            FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
            WHERE (conrelid, contype) = (named.tbl, 'p') AND (atthasdef OR attidentity <> '') AND attgenerated = ''
              AND atttypid = ANY ('{int2,int4,int8}'::regtype[])
              AND (cardinality(conkey) = 1 OR attidentity <> '' OR EXISTS (
                  SELECT FROM pg_attrdef
                  WHERE (adrelid, adnum) = (attrelid, attnum) AND pg_get_expr(adbin, adrelid) ~ 'nextval|snowflake_id'))
            HAVING count(*) = 1))
        FROM named
        -- A partition that is named beside its root changes with it.
        WHERE (nullif(pg_partition_root(tbl), tbl) IN (TABLE named)) IS NOT TRUE
        ORDER BY tbl::text COLLATE "C")
$$;
COMMENT ON FUNCTION snowflake_id.keys_of IS 'the keys of the tables that were named to snowflake_adopt_all()';

-- From adopt/definitions.sql.

-- Writes the SQL for the properties of an existing object that PostgreSQL's pg_get_*def() leave out.
-- Each function looks up one object.

CREATE OR REPLACE FUNCTION snowflake_id.option_list(options text[], prefix text DEFAULT '')
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT string_agg(format('%s%I = %L', prefix, option_name, option_value), ', ') FROM pg_options_to_table(options)
$$;
COMMENT ON FUNCTION snowflake_id.option_list IS 'stored options, as WITH and SET take them';

CREATE OR REPLACE FUNCTION snowflake_id.role_name(role_id oid)
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE role_id WHEN 0 THEN 'PUBLIC' ELSE role_id::regrole::text END
$$;
COMMENT ON FUNCTION snowflake_id.role_name IS 'a role as GRANT takes it';

CREATE OR REPLACE FUNCTION snowflake_id.tablespace_clause(relation regclass)
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
    SELECT format(' TABLESPACE %I', spcname)
    FROM pg_class, pg_database, pg_tablespace
    WHERE pg_class.oid = relation AND datname = current_database()
      AND pg_tablespace.oid = coalesce(nullif(reltablespace, 0), dattablespace)
      AND (reltablespace <> 0 OR current_setting('default_tablespace') <> '')
$$;
COMMENT ON FUNCTION snowflake_id.tablespace_clause IS 'puts a new relation where this one is; null if it would go there anyway';

CREATE OR REPLACE FUNCTION snowflake_id.index_definition(index regclass, OUT is_unique boolean, OUT body text)
RETURNS record LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
    SELECT indisunique,
           concat(substr(whole, length(head) + 1, length(whole) - length(head) - length(predicate)),
                  snowflake_id.tablespace_clause(index), predicate)
    FROM pg_index
    JOIN pg_class ON oid = indexrelid,
    pg_get_indexdef(index) AS whole,
    format('CREATE %sINDEX %I ON %s ', CASE WHEN indisunique THEN 'UNIQUE ' END, relname, indrelid::regclass) AS head,
    concat(' WHERE ' || pg_get_expr(indpred, indrelid)) AS predicate
    WHERE indexrelid = index
$$;
COMMENT ON FUNCTION snowflake_id.index_definition IS 'an index''s definition from USING on, with its tablespace';

CREATE OR REPLACE FUNCTION snowflake_id.index_properties(index regclass)
RETURNS SETOF text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
    SELECT format('ALTER TABLE %s %s %I', indrelid::regclass, action, relname)
    FROM pg_index
    JOIN pg_class ON oid = indexrelid,
    LATERAL (VALUES (indisclustered, 'CLUSTER ON'), (indisreplident, 'REPLICA IDENTITY USING INDEX')) AS use (holds, action)
    WHERE indexrelid = index AND holds
    UNION ALL
    SELECT format('ALTER INDEX %s ALTER COLUMN %s SET STATISTICS %s', index, attnum, attstattarget)
    FROM pg_attribute WHERE attrelid = index AND attstattarget >= 0
$$;
COMMENT ON FUNCTION snowflake_id.index_properties IS 'the statements that give an index its roles and statistics targets';

CREATE OR REPLACE FUNCTION snowflake_id.column_properties(relation regclass, num smallint)
RETURNS SETOF text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
    SELECT format('ALTER TABLE %s ALTER COLUMN %I SET %s', relation, attname, property)
    FROM pg_attribute
    JOIN pg_type ON oid = atttypid,
    unnest(ARRAY[
        'STATISTICS ' || nullif(attstattarget, -1),
        '(' || snowflake_id.option_list(attoptions) || ')',
        'STORAGE ' || CASE nullif(attstorage, typstorage)
            WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' WHEN 'x' THEN 'EXTENDED' END,
        'COMPRESSION ' || CASE attcompression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END
    ]) AS property
    WHERE (attrelid, attnum) = (relation, num) AND property IS NOT NULL
$$;
COMMENT ON FUNCTION snowflake_id.column_properties IS 'the statements that give a column its statistics and storage settings';

-- A grant records who gave it, so one that the owner didn't give is given again as that role.
-- Grants keep their order, except that each waits for the one that gave its grantor the grant option.
-- Out of turn, GRANT would give nothing and only warn.
CREATE OR REPLACE FUNCTION snowflake_id.grant_statements(relation regclass, acl aclitem[], col name DEFAULT NULL)
RETURNS SETOF text LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE entry AS (
        SELECT *, grantor <> (SELECT relowner FROM pg_class WHERE oid = relation) AS passed_on,
               min(ordinality) OVER (PARTITION BY grantor, grantee) AS place
        FROM aclexplode(nullif(acl, '{}')) WITH ORDINALITY
    ), chain (ordinality, turn, grantors) AS (
        -- The grants of a column come after those of its table, which may have given the option.
        SELECT ordinality, place, ARRAY[grantor] FROM entry
        WHERE CASE WHEN NOT passed_on THEN true
                   WHEN col IS NOT NULL THEN has_table_privilege(grantor, relation, privilege_type || ' WITH GRANT OPTION') END
        UNION ALL
        SELECT next.ordinality, greatest(turn, next.place), grantors || next.grantor
        FROM chain
        JOIN entry AS option USING (ordinality)
        JOIN entry AS next ON (next.grantor, next.privilege_type) = (option.grantee, option.privilege_type)
        WHERE option.is_grantable AND next.grantor <> ALL (grantors)
    ), given AS (
        SELECT grantor, passed_on, turn, min(ordinality) AS place,
               format('GRANT %s ON %s TO %s%s',
                      string_agg(concat(privilege_type, ' (' || quote_ident(col) || ')'), ', ' ORDER BY ordinality), relation,
                      snowflake_id.role_name(grantee), CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END) AS statement
        FROM entry
        LEFT JOIN (SELECT ordinality, min(ARRAY[turn, cardinality(grantors)]) FROM chain GROUP BY 1) AS earliest (ordinality, turn)
            USING (ordinality)
        GROUP BY grantor, passed_on, grantee, is_grantable, turn
    )
    SELECT line
    FROM given, unnest(CASE WHEN NOT passed_on THEN ARRAY[statement] ELSE ARRAY[
        format('SET LOCAL ROLE %s', grantor::regrole), statement,
        format('SET LOCAL ROLE %s', coalesce(quote_ident(nullif(current_setting('role'), 'none')), 'NONE'))] END)
        WITH ORDINALITY AS lines (line, part)
    ORDER BY turn, place, part
$$;
COMMENT ON FUNCTION snowflake_id.grant_statements IS 'the statements that give the privileges of a relation or of one column';

CREATE OR REPLACE FUNCTION snowflake_id.label_statements(catalog_id oid, object_id oid, part integer DEFAULT NULL)
RETURNS SETOF text LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('%s ON %s %s IS %L', command,
                  CASE WHEN objsubid <> 0 THEN 'COLUMN'
                       ELSE upper(regexp_replace(type, '^table (?=constraint)| object$', '')) END,
                  identity, label)
    FROM (SELECT classoid, objoid, objsubid, 'COMMENT', description FROM pg_description
          UNION ALL
          SELECT classoid, objoid, objsubid, format('SECURITY LABEL FOR %I', provider), label FROM pg_seclabel
         ) AS labels (classoid, objoid, objsubid, command, label),
         pg_identify_object(classoid, objoid, objsubid)
    WHERE (classoid, objoid) = (catalog_id, object_id) AND objsubid = coalesce(part, objsubid)
    ORDER BY objsubid, command
$$;
COMMENT ON FUNCTION snowflake_id.label_statements IS
    'the statements that give the comments and security labels of an object and its columns, or of one column';

CREATE OR REPLACE FUNCTION snowflake_id.firing_clause(enabled "char")
RETURNS text LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE enabled WHEN 'O' THEN 'ENABLE' WHEN 'D' THEN 'DISABLE' WHEN 'R' THEN 'ENABLE REPLICA' ELSE 'ENABLE ALWAYS' END
$$;
COMMENT ON FUNCTION snowflake_id.firing_clause IS 'when a trigger or rule fires, as ALTER TABLE says it';

-- From adopt/dependents.sql.

-- PostgreSQL won't change the type of a column that a view, rule, policy or trigger names.
-- This file finds those objects, and all that would go with them. rebuild.sql makes them again.

-- The kind is null for an object that can't be made again. The relation is the table or view that
-- an object is, or is on.
CREATE OR REPLACE FUNCTION snowflake_id.dependents(plan snowflake_id.adoption)
RETURNS TABLE (classid oid, objid oid, kind text, relation regclass) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE known (classid, objid, kind, relation) AS MATERIALIZED (
        SELECT tableoid, oid, CASE relkind WHEN 't' THEN 'part' ELSE 'view' END, oid
        FROM pg_class WHERE relkind IN ('v', 'm', 't')
        UNION ALL SELECT 'pg_class'::regclass, indexrelid, CASE relkind WHEN 't' THEN 'part' ELSE 'index' END, indrelid
                  FROM pg_index JOIN pg_class ON oid = indrelid WHERE relkind IN ('m', 't')
        UNION ALL SELECT tableoid, oid, CASE rulename WHEN '_RETURN' THEN 'query' ELSE 'rule' END, ev_class FROM pg_rewrite
        UNION ALL SELECT tableoid, oid, 'trigger', tgrelid FROM pg_trigger
        UNION ALL SELECT tableoid, oid, 'part', conrelid FROM pg_constraint WHERE contype = 't'
        UNION ALL SELECT tableoid, oid, 'policy', polrelid FROM pg_policy
        UNION ALL SELECT tableoid, oid, 'statistics', stxrelid FROM pg_statistic_ext
        UNION ALL SELECT pg_attrdef.tableoid, pg_attrdef.oid, 'default', adrelid
                  FROM pg_attrdef JOIN pg_class ON pg_class.oid = adrelid WHERE relkind = 'v'
        UNION ALL SELECT pg_type.tableoid, unnest(ARRAY[pg_type.oid, typarray]), 'part', typrelid
                  FROM pg_type JOIN pg_class ON pg_class.oid = typrelid WHERE relkind IN ('v', 'm')
    ), link (from_class, from_id, classid, objid) AS MATERIALIZED (
        SELECT refclassid, refobjid, pg_depend.classid, pg_depend.objid
        FROM pg_depend JOIN known ON (known.classid, known.objid) = (refclassid, refobjid)
        UNION ALL
        -- A view can't lose its query, and so goes with it.
        SELECT classid, objid, 'pg_class'::regclass, relation FROM known WHERE kind = 'query'
    ), reached (classid, objid) AS (
        SELECT classid, objid FROM snowflake_id.narrow_dependencies(plan)
        WHERE classid = ANY ('{pg_rewrite,pg_trigger,pg_policy}'::regclass[])
        UNION
        SELECT link.classid, link.objid FROM reached JOIN link ON (from_class, from_id) = (reached.classid, reached.objid)
    )
    SELECT classid, objid, kind, relation FROM reached LEFT JOIN known USING (classid, objid) WHERE plan.rebuilds
$$;
COMMENT ON FUNCTION snowflake_id.dependents IS 'the objects that must be dropped before columns can be widened';

-- A view is deeper than every view that it reads. Views that read each other in a circle, which
-- CREATE OR REPLACE VIEW allows, have no depth.
CREATE OR REPLACE FUNCTION snowflake_id.dependent_views(plan snowflake_id.adoption)
RETURNS TABLE (relation regclass, noun text, depth integer) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE dependent AS MATERIALIZED (
        SELECT * FROM snowflake_id.dependents(plan)
    ), views AS MATERIALIZED (
        SELECT relation FROM dependent WHERE kind = 'view'
    ), reading AS MATERIALIZED (
        SELECT DISTINCT query.relation AS reader, source.relation AS source
        FROM dependent AS query
        JOIN pg_depend USING (classid, objid)
        JOIN dependent AS source ON (source.classid, source.objid) = (refclassid, refobjid)
        WHERE query.kind = 'query' AND source.relation <> query.relation
    ), level (relation, depth) AS (
        SELECT relation, 1 FROM views
        UNION
        SELECT reader, depth + 1 FROM level JOIN reading ON source = relation WHERE depth <= (SELECT count(*) FROM views)
    )
    SELECT relation, CASE relkind WHEN 'm' THEN 'MATERIALIZED VIEW' ELSE 'VIEW' END,
           CASE WHEN max(depth) <= (SELECT count(*) FROM views) THEN max(depth) END
    FROM level JOIN pg_class ON oid = relation
    GROUP BY relation, relkind
$$;
COMMENT ON FUNCTION snowflake_id.dependent_views IS 'the views that must be made again, and their order';

CREATE OR REPLACE FUNCTION snowflake_id.rebuilding_obstacles(plan snowflake_id.adoption)
RETURNS TABLE (state text, cause text, hint text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE dependent AS MATERIALIZED (
        SELECT *, pg_describe_object(classid, objid, 0) AS object FROM snowflake_id.dependents(plan)
    ), reading AS MATERIALIZED (
        SELECT DISTINCT ev_class AS reader, refobjid AS source
        FROM pg_rewrite JOIN pg_depend ON (classid, objid, refclassid) = (pg_rewrite.tableoid, oid, 'pg_class'::regclass)
        WHERE rulename = '_RETURN' AND refobjid <> ev_class
    ), needs_empty (relation, empty, readable) AS (
        SELECT oid, oid, false FROM pg_class WHERE NOT relispopulated
        UNION
        SELECT reader, empty, relkind = 'm' AND relispopulated
        FROM needs_empty JOIN reading ON source = relation JOIN pg_class ON oid = reader
        WHERE NOT readable
    )
    SELECT '2BP01', format('%s depends on a view that must be made again', object),
           'In one transaction: drop it, adopt the tables, and create it again.'
    FROM dependent WHERE kind IS NULL

    UNION ALL
    SELECT '2BP01', format('%s must be made again, but is tied to extension %I', object, extname),
           'In one transaction: drop it or its extension, adopt the tables, and create it again.'
    FROM dependent
    JOIN pg_depend USING (classid, objid)
    JOIN pg_extension ON (refclassid, refobjid) = (pg_extension.tableoid, oid)
    WHERE kind <> 'part'

    UNION ALL
    SELECT '42501', format('you do not own %s', pg_describe_object(tableoid, oid, 0)),
           'Run it as a role that also owns the views, rules, policies and triggers that name the widened columns.'
    FROM pg_class
    WHERE oid IN (SELECT relation FROM dependent WHERE kind <> 'part') AND NOT pg_has_role(relowner, 'USAGE')

    UNION ALL
    SELECT '42501', format('%s must be made again, but you or its owner may not create in schema %s',
                           object, relnamespace::regnamespace),
           'Grant CREATE on that schema, or run it as a superuser.'
    FROM dependent JOIN pg_class ON oid = relation
    WHERE kind = 'view' AND relpersistence <> 't' AND pg_has_role(relowner, 'USAGE')
      AND NOT current_setting('is_superuser')::boolean
      AND NOT (has_schema_privilege(relnamespace, 'CREATE') AND has_schema_privilege(relowner, relnamespace, 'CREATE'))

    UNION ALL
    SELECT '55006', format('%s must be made again, but belongs to another connection', object),
           'Wait until that connection has ended.'
    FROM dependent JOIN pg_class ON oid = relation
    WHERE kind = 'view' AND pg_is_other_temp_schema(relnamespace)

    UNION ALL
    SELECT '55000', format('%s could not be filled again, because it reads %s, which is not populated',
                           object, empty::regclass),
           'Refresh that one first.'
    FROM dependent JOIN needs_empty ON needs_empty.relation = dependent.relation
    WHERE kind = 'view' AND readable

    UNION ALL
    SELECT '42P17', format('view %s reads views that read each other in a circle', relation),
           'Drop or mend those views, which cannot be queried.'
    FROM snowflake_id.dependent_views(plan) WHERE depth IS NULL
$$;
COMMENT ON FUNCTION snowflake_id.rebuilding_obstacles IS 'the dependent objects that could not be made again exactly';

-- From adopt/rebuild.sql.

-- The statements that drop the objects found by dependents.sql, and make them again as they were.

CREATE OR REPLACE FUNCTION snowflake_id.view_statements(relation regclass, noun text)
RETURNS SETOF text LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
DECLARE
    view pg_class := (SELECT pg_class FROM pg_class WHERE oid = relation);
    options text := nullif(concat_ws(', ', snowflake_id.option_list(view.reloptions),
        (SELECT snowflake_id.option_list(reloptions, 'toast.') FROM pg_class WHERE oid = view.reltoastrelid)), '');
    -- ALTER DEFAULT PRIVILEGES gives these roles rights on whatever the caller creates.
    by_default oid[] := ARRAY(
        SELECT unnest(ARRAY[grantee, view.relowner]) FROM pg_default_acl, aclexplode(defaclacl)
        WHERE pg_get_userbyid(defaclrole) = current_user AND defaclobjtype = 'r'
          AND defaclnamespace IN (0, view.relnamespace));
    attribute record;
BEGIN
    RETURN NEXT concat(
        'CREATE ', noun, ' ', relation, (SELECT format(' USING %I', amname) FROM pg_am WHERE oid = view.relam),
        ' WITH (' || options || ')', CASE view.relkind WHEN 'm' THEN snowflake_id.tablespace_clause(relation) END,
        ' AS', chr(10), rtrim(pg_get_viewdef(relation), ';'), CASE view.relkind WHEN 'm' THEN ' WITH NO DATA' END);
    RETURN NEXT format('ALTER %s %s OWNER TO %s', noun, relation, view.relowner::regrole);
    IF view.relacl IS NOT NULL OR cardinality(by_default) > 0 THEN
        RETURN QUERY
            SELECT format('REVOKE ALL ON %s FROM %s', relation, string_agg(DISTINCT snowflake_id.role_name(grantee), ', '))
            FROM unnest(by_default || view.relowner) AS grantee;
        RETURN QUERY SELECT snowflake_id.grant_statements(relation, coalesce(view.relacl, acldefault('r', view.relowner)));
    END IF;
    FOR attribute IN SELECT attnum, attname, attacl FROM pg_attribute WHERE attrelid = relation AND attnum > 0 ORDER BY attnum LOOP
        RETURN QUERY SELECT snowflake_id.grant_statements(relation, attribute.attacl, attribute.attname)
                     WHERE attribute.attacl IS NOT NULL;
        RETURN QUERY SELECT snowflake_id.column_properties(relation, attribute.attnum) WHERE view.relkind = 'm';
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_id.view_statements IS 'makes a view again, with its options, owner and grants';

CREATE OR REPLACE FUNCTION snowflake_id.attachment_statements(kind text, object_id oid)
RETURNS SETOF text LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
BEGIN
    CASE kind
    WHEN 'index' THEN
        RETURN QUERY
            SELECT format('CREATE %sINDEX %I ON %s %s', CASE WHEN is_unique THEN 'UNIQUE ' END, relname, indrelid::regclass, body)
            FROM pg_index JOIN pg_class ON oid = indexrelid, snowflake_id.index_definition(indexrelid)
            WHERE indexrelid = object_id;
        RETURN QUERY SELECT snowflake_id.index_properties(object_id);
    WHEN 'rule' THEN
        RETURN NEXT rtrim(pg_get_ruledef(object_id), ';');
    WHEN 'trigger' THEN
        -- A partition's trigger comes with its parent's.
        RETURN QUERY SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE oid = object_id AND tgparentid = 0;
    WHEN 'policy' THEN
        RETURN QUERY
            SELECT format('CREATE POLICY %I ON %s AS %s FOR %s TO %s%s%s', polname, polrelid::regclass,
                          CASE WHEN polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
                          CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE'
                                      WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
                          (SELECT string_agg(snowflake_id.role_name(role_id), ', ') FROM unnest(polroles) AS role_id),
                          ' USING (' || pg_get_expr(polqual, polrelid) || ')',
                          ' WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')')
            FROM pg_policy WHERE oid = object_id;
    WHEN 'default' THEN
        RETURN QUERY
            SELECT format('ALTER VIEW %s ALTER COLUMN %I SET DEFAULT %s', adrelid::regclass, attname, pg_get_expr(adbin, adrelid))
            FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) WHERE oid = object_id;
    WHEN 'statistics' THEN
        RETURN NEXT pg_get_statisticsobjdef(object_id);
        RETURN QUERY
            SELECT format('ALTER STATISTICS %s.%I %s', stxnamespace::regnamespace, stxname, action)
            FROM pg_statistic_ext,
                 unnest(ARRAY['OWNER TO ' || stxowner::regrole, 'SET STATISTICS ' || nullif(stxstattarget, -1)]) AS action
            WHERE oid = object_id AND action IS NOT NULL;
    ELSE
        -- The rest come with their view or trigger.
    END CASE;
END
$$;
COMMENT ON FUNCTION snowflake_id.attachment_statements IS 'makes an object again that is on a table or a view';

CREATE OR REPLACE FUNCTION snowflake_id.drop_statements(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- Rules, policies and triggers go first, because they may read the views.
    SELECT statement FROM (
        SELECT NULL::integer AS depth, format('DROP %s %s', upper(kind), (pg_identify_object(classid, objid, 0)).identity)
        FROM snowflake_id.dependents(plan)
        WHERE kind IN ('rule', 'policy')
           OR kind = 'trigger' AND objid IN (SELECT oid FROM pg_trigger WHERE tgparentid = 0)
        UNION ALL
        SELECT depth, format('DROP %s %s', noun, relation) FROM snowflake_id.dependent_views(plan)
    ) AS drops (depth, statement)
    ORDER BY depth DESC NULLS FIRST, statement COLLATE "C"
$$;
COMMENT ON FUNCTION snowflake_id.drop_statements IS 'drops what names the columns that must be widened';

CREATE OR REPLACE FUNCTION snowflake_id.rebuild_statements(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH dependent AS MATERIALIZED (
        SELECT *, pg_describe_object(classid, objid, 0) AS object FROM snowflake_id.dependents(plan)
    ), views AS MATERIALIZED (
        SELECT * FROM snowflake_id.dependent_views(plan)
    ), statements (step, depth, object, statement, line) AS (
        SELECT 1, depth, relation::text, made.*
        FROM views, snowflake_id.view_statements(relation, noun) WITH ORDINALITY AS made
        UNION ALL
        SELECT 2, 0, object, made.*
        FROM dependent, snowflake_id.attachment_statements(kind, objid) WITH ORDINALITY AS made
        UNION ALL
        SELECT 3, 0, object,
               format('ALTER TABLE ONLY %s %s %s %I', relation, snowflake_id.firing_clause(enabled), upper(kind), name), 1
        FROM dependent
        JOIN (SELECT tableoid, oid, tgname, tgenabled FROM pg_trigger
              UNION ALL SELECT tableoid, oid, rulename, ev_enabled FROM pg_rewrite
             ) AS firing (classid, objid, name, enabled) USING (classid, objid)
        WHERE enabled <> 'O'
        UNION ALL
        SELECT 4, 0, object, made.*
        FROM dependent, snowflake_id.label_statements(classid, objid) WITH ORDINALITY AS made
        UNION ALL
        -- A refresh runs as the view's owner, so it comes after every grant and policy is back.
        SELECT 5, depth, relation::text, made.*
        FROM views JOIN pg_class ON oid = relation,
             unnest(ARRAY['REFRESH MATERIALIZED VIEW ' || relation, 'ANALYZE ' || relation]) WITH ORDINALITY AS made
        WHERE relkind = 'm' AND relispopulated
    )
    SELECT statement FROM statements ORDER BY step, depth, object COLLATE "C", line
$$;
COMMENT ON FUNCTION snowflake_id.rebuild_statements IS 'makes again what drop_statements() drops';

-- From adopt/remade.sql.

-- When a column changes type, PostgreSQL makes its indexes, constraints and extended statistics again.
-- It forgets their statistics targets, and makes those of a partition from the parent's definition,
-- under names of its own choice. These statements put back what they had.

CREATE OR REPLACE FUNCTION snowflake_id.rename_partition_index(root_index regclass, partition regclass, wanted name)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
AS $$
DECLARE
    statement pg_catalog.text;
BEGIN
    FOR statement IN SELECT snowflake_id.index_renaming(root_index, partition, wanted) LOOP
        EXECUTE statement;
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_id.rename_partition_index IS 'names a partition''s part of a partitioned index';

CREATE OR REPLACE FUNCTION snowflake_id.index_renaming(root_index regclass, partition regclass, wanted name)
RETURNS SETOF text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- If another new index has taken the name, the two trade names.
    SELECT unnest(array_remove(ARRAY[
               'ALTER INDEX ' || taken || format(' RENAME TO %I', spare),
               format('ALTER INDEX %s RENAME TO %I', oid::regclass, wanted),
               CASE WHEN taken IS NOT NULL THEN format('ALTER INDEX %s.%I RENAME TO %I', relnamespace::regnamespace, spare, relname) END
           ], NULL))
    FROM pg_index JOIN pg_class ON oid = indexrelid,
         to_regclass(format('%s.%I', relnamespace::regnamespace, wanted)) AS taken,
         concat('snowflake_id_', oid) AS spare
    WHERE indrelid = partition AND pg_partition_root(indexrelid) = root_index AND relname <> wanted
$$;
COMMENT ON FUNCTION snowflake_id.index_renaming IS 'what rename_partition_index() runs';

CREATE OR REPLACE FUNCTION snowflake_id.partition_index_storage(index regclass)
RETURNS SETOF text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
    SELECT format('ALTER INDEX %s %s', index, action)
    FROM pg_class AS own, pg_class AS root, pg_database, pg_tablespace,
    unnest(ARRAY[
        CASE WHEN own.relkind = 'i' AND own.reloptions IS DISTINCT FROM root.reloptions THEN concat_ws(', ',
            (SELECT 'RESET (' || string_agg(quote_ident(option_name), ', ') || ')' FROM pg_options_to_table(root.reloptions)),
            'SET (' || snowflake_id.option_list(own.reloptions) || ')') END,
        CASE WHEN own.reltablespace <> root.reltablespace THEN format('SET TABLESPACE %I', spcname) END
    ]) AS action
    WHERE own.oid = index AND root.oid = pg_partition_root(index) AND datname = current_database()
      AND pg_tablespace.oid = coalesce(nullif(own.reltablespace, 0), dattablespace) AND action IS NOT NULL
$$;
COMMENT ON FUNCTION snowflake_id.partition_index_storage IS
    'gives a partition''s index the options and the tablespace in which it differs from the root''s';

CREATE OR REPLACE FUNCTION snowflake_id.remade_index_statements(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH index AS MATERIALIZED (
        SELECT indexrelid, indrelid, index.relname, index.relispartition,
               index.relname = concat_ws('_', partition.relname, CASE WHEN indisprimary THEN 'pkey' ELSE
                   (SELECT string_agg((SELECT attname FROM pg_attribute WHERE (attrelid, attnum) = (indrelid, num)), '_' ORDER BY place)
                    FROM unnest(indkey::smallint[]) WITH ORDINALITY AS part (num, place))
                   || CASE WHEN indexrelid IN (SELECT conindid FROM pg_constraint WHERE contype = 'u') THEN '_key' ELSE '_idx' END
               END) AND indexprs IS NULL AS usual_name,
               index.relispartition AND (indisclustered OR indisreplident)
                   OR indexprs IS NOT NULL AND indexrelid IN (SELECT attrelid FROM pg_attribute WHERE attstattarget >= 0) AS has_properties,
               (index.reloptions, index.reltablespace) IS DISTINCT FROM (root.reloptions, root.reltablespace) AS own_storage
        FROM pg_index
        JOIN pg_class AS index ON index.oid = indexrelid
        JOIN pg_class AS root ON root.oid = coalesce(pg_partition_root(indexrelid), indexrelid)
        JOIN pg_class AS partition ON partition.oid = indrelid
        WHERE indexrelid IN (SELECT snowflake_id.narrow_indexes(plan))
    )
    SELECT statement FROM (
        SELECT 1, format('SELECT snowflake_id.rename_partition_index(%L, %L, %L)',
                         pg_partition_root(indexrelid), indrelid::regclass, relname)
        FROM index WHERE relispartition AND usual_name IS NOT TRUE
        UNION ALL
        SELECT 2, snowflake_id.partition_index_storage(indexrelid) FROM index WHERE own_storage
        UNION ALL
        SELECT 2, snowflake_id.label_statements('pg_class'::regclass, indexrelid)
        FROM index WHERE relispartition AND indexrelid IN (SELECT objoid FROM pg_description)
        UNION ALL
        -- A parent's statistics target overwrites its partitions', so it goes first.
        SELECT 3 + (SELECT count(*) FROM pg_partition_ancestors(indexrelid)), snowflake_id.index_properties(indexrelid)
        FROM index WHERE has_properties
    ) AS statements (step, statement)
    ORDER BY step, statement COLLATE "C"
$$;
COMMENT ON FUNCTION snowflake_id.remade_index_statements IS 'gives the indexes that a widening makes again what it forgets of them';

CREATE OR REPLACE FUNCTION snowflake_id.remade_object_statements(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH remade AS MATERIALIZED (SELECT DISTINCT classid, objid FROM snowflake_id.narrow_dependencies(plan))
    SELECT statement FROM (
        SELECT format('ALTER STATISTICS %s.%I SET STATISTICS %s', stxnamespace::regnamespace, stxname, stxstattarget)
        FROM remade JOIN pg_statistic_ext ON (classid, objid) = (pg_statistic_ext.tableoid, oid)
        WHERE stxstattarget >= 0 AND pg_has_role(stxowner, 'USAGE')
        UNION ALL
        SELECT snowflake_id.label_statements(classid, objid)
        FROM remade JOIN pg_constraint ON (classid, objid) = (pg_constraint.tableoid, oid)
        WHERE NOT conislocal AND contype IN ('c', 'p', 'u', 'x') AND oid IN (SELECT objoid FROM pg_description)
    ) AS statements (statement)
    ORDER BY statement COLLATE "C"
$$;
COMMENT ON FUNCTION snowflake_id.remade_object_statements IS
    'gives extended statistics their targets back, and inherited constraints their comments';

-- NOT NULL has a name from PostgreSQL 18. A partition's can't be renamed, so the root's is dropped, and
-- all are added again from the leaves up. A column of a primary key or a replica identity can't lose it.
CREATE OR REPLACE FUNCTION snowflake_id.partition_not_null_statements(plan snowflake_id.adoption)
RETURNS TABLE (after_widening boolean, statement text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH not_null AS MATERIALIZED (
        SELECT pg_partition_root(tbl) AS root, tbl, col, oid, conname,
               convalidated AND conislocal <> inherited AND (tbl, num) NOT IN (
                   SELECT indrelid, unnest(indkey::smallint[]) FROM pg_index WHERE indisprimary OR indisreplident) AS droppable
        FROM unnest(plan.narrow) JOIN pg_constraint ON (conrelid, conkey[1], contype) = (tbl, num, 'n')
        -- Citus would look for the constraint under another name in the shards.
        WHERE pg_partition_root(tbl) IS NOT NULL AND tbl NOT IN (SELECT tbl FROM snowflake_id.citus_tables())
    ), renamed AS MATERIALIZED (
        SELECT * FROM not_null
        WHERE (root, col) IN (SELECT root, col FROM not_null GROUP BY root, col
                              HAVING count(DISTINCT conname) > 1 AND bool_and(droppable) AND bool_or(tbl = root))
    )
    SELECT step > 1, statement FROM (
        SELECT 1, 0, format('ALTER TABLE %s DROP CONSTRAINT %I', tbl, conname) FROM renamed WHERE tbl = root
        UNION ALL
        SELECT 2, (SELECT count(*) FROM pg_partition_ancestors(tbl)),
               format('ALTER TABLE %s %s', tbl, string_agg(format('ADD CONSTRAINT %I NOT NULL %I', conname, col), ', ' ORDER BY col))
        FROM renamed GROUP BY tbl
        UNION ALL
        SELECT 3, 0, snowflake_id.label_statements('pg_constraint'::regclass, oid) FROM renamed
    ) AS statements (step, depth, statement)
    ORDER BY step, depth DESC, statement COLLATE "C"
$$;
COMMENT ON FUNCTION snowflake_id.partition_not_null_statements IS 'keeps the names of the NOT NULL constraints of partitions';

-- From adopt/online_names.sql.

-- How an online adoption names the objects that it makes, and finds them again.
--
-- It keeps no record of its progress, and reads that from the catalogs. So each of its objects has
-- a name that ends in _sf, six digits for the key (the tag), and six for the object.

CREATE OR REPLACE FUNCTION snowflake_id.online_tag(key snowflake_id.table_column)
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET quote_all_identifiers = off
AS $$
    SELECT snowflake_id.digest(format('%s.%I', key.tbl, key.col), 6)
$$;
COMMENT ON FUNCTION snowflake_id.online_tag IS 'what the names made by the online adoption of a key have in common';

CREATE OR REPLACE FUNCTION snowflake_id.online_name(plan snowflake_id.adoption, stem text, purpose text)
RETURNS name LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT snowflake_id.with_suffix(
        stem, concat('_sf', snowflake_id.online_tag(plan.keys[1]), snowflake_id.digest(concat(stem, ' ', purpose), 6)))
$$;
COMMENT ON FUNCTION snowflake_id.online_name IS 'the name of an object that an online adoption makes';

CREATE OR REPLACE FUNCTION snowflake_id.tag_in(object name)
RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN strpos(object, '_sf') > 0 THEN substring(object, '_sf([0-9a-f]{6})[0-9a-f]{6}$') END;
COMMENT ON FUNCTION snowflake_id.tag_in IS 'the tag in the name of an object that an online adoption made, or null';

-- A table that the user has copied from a shadowed one has such names too, and they are the user's.
-- It lacks the trigger that keeps the shadows in step, and any such check is named after the other table.
CREATE OR REPLACE FUNCTION snowflake_id.online_objects()
RETURNS TABLE (tag text, kind text, tbl regclass, name name, id oid, valid boolean)
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH named AS MATERIALIZED (
        SELECT snowflake_id.tag_in(name) AS tag, *
        FROM (SELECT 'column', attrelid, attname, NULL::oid, true FROM pg_attribute
              WHERE attrelid IN (SELECT oid FROM pg_class WHERE relkind = 'r')
              UNION ALL SELECT 'constraint', conrelid, conname, oid, convalidated FROM pg_constraint
              UNION ALL SELECT 'trigger', tgrelid, tgname, tgfoid, tgenabled = 'A' FROM pg_trigger
              UNION ALL SELECT 'index', indrelid, relname, oid, indisvalid FROM pg_index JOIN pg_class ON oid = indexrelid
              UNION ALL SELECT 'placeholder', NULL, relname, oid, false FROM pg_class WHERE relkind = 'S'
              UNION ALL SELECT 'function', NULL, proname, oid, true FROM pg_proc
             ) AS object (kind, tbl, name, id, valid)
        WHERE snowflake_id.tag_in(name) IS NOT NULL
    )
    SELECT * FROM named
    -- A foreign key's copy may be on a table that is wide already, and PostgreSQL copies no foreign key.
    WHERE tbl IS NULL OR kind = 'constraint' AND id IN (SELECT oid FROM pg_constraint WHERE contype = 'f')
       OR (tag, tbl) IN (
           SELECT tag, tbl FROM named JOIN pg_class ON oid = tbl
           WHERE kind = 'trigger' OR name = snowflake_id.with_suffix('~' || relname, substring(name, '_sf[0-9a-f]{12}$')))
$$;
COMMENT ON FUNCTION snowflake_id.online_objects IS 'what the unfinished online adoptions of this database have made';

-- From adopt/shadows.sql.

-- What an online adoption builds beside the objects that it replaces. A shadow is the bigint column
-- that takes a narrow column's place. A copy is an index or a constraint on the shadows.

CREATE OR REPLACE FUNCTION snowflake_id.shadows(plan snowflake_id.adoption)
RETURNS TABLE (tbl regclass, col name, num smallint, shadow name) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT tbl, col, num, snowflake_id.online_name(plan, col, 'shadow') FROM unnest(plan.narrow) ORDER BY tbl, num
$$;
COMMENT ON FUNCTION snowflake_id.shadows IS 'each narrow column, and the name of its shadow';

CREATE OR REPLACE FUNCTION snowflake_id.shadowed_tables(plan snowflake_id.adoption)
RETURNS TABLE (tbl regclass, schema regnamespace, owner regrole, cols name[], shadows name[], sync_name name)
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- Triggers fire in the order of their names. The one that sets the shadows must see what the
    -- others have set, and a tilde sorts after every other ASCII character.
    SELECT tbl, relnamespace, relowner, array_agg(col ORDER BY num), array_agg(shadow ORDER BY num),
           snowflake_id.online_name(plan, '~' || relname, string_agg(col, ' ' ORDER BY num))
    FROM snowflake_id.shadows(plan) JOIN pg_class ON oid = tbl
    GROUP BY tbl, relname, relnamespace, relowner
$$;
COMMENT ON FUNCTION snowflake_id.shadowed_tables IS
    'each table with shadows, and the name of the trigger, function and check that keep them in step';

-- The pattern cuts SQL, as PostgreSQL prints it, into tokens. A name that can't be a column's stays
-- in one token with what shows that, such as the :: before a type or the parenthesis after a function.
CREATE OR REPLACE FUNCTION snowflake_id.on_shadows(definition text, plan snowflake_id.adoption, tbl regclass)
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    SELECT coalesce(string_agg(coalesce(quote_ident(shadow), token[1]), '' ORDER BY place), '')
    FROM regexp_matches(definition,
             '''(?:[^'']|'''')*'''
             '|(?:::|USING |TABLESPACE |COLLATE |EXTRACT\()?(?:\.?(?:"(?:[^"]|"")*"|\w+))+'
             '(?:\(|(?:\(\d\))? with(?:out)? time zone| precision| varying)?'
             '|.', 'g') WITH ORDINALITY AS tokens (token, place)
    LEFT JOIN snowflake_id.shadows(plan) AS shadowed ON shadowed.tbl = $3 AND quote_ident(col) = token[1]
$$;
COMMENT ON FUNCTION snowflake_id.on_shadows IS 'a definition, with the shadows of a table in place of its narrow columns';

CREATE OR REPLACE FUNCTION snowflake_id.column_list(tbl regclass, nums smallint[])
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT string_agg(quote_ident(attname), ', ' ORDER BY array_position(nums, attnum))
    FROM pg_attribute WHERE attrelid = tbl AND attnum = ANY (nums)
$$;
COMMENT ON FUNCTION snowflake_id.column_list IS 'some columns of a table, as a constraint lists them';

CREATE OR REPLACE FUNCTION snowflake_id.index_copies(plan snowflake_id.adoption)
RETURNS TABLE (tbl regclass, original regclass, name name, copy name) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
-- A copy is named after its definition, which must print alike in every session.
SET quote_all_identifiers = off
SET TimeZone = UTC
SET DateStyle = ISO
SET IntervalStyle = postgres
SET extra_float_digits = 3
AS $$
    SELECT indrelid, indexrelid, relname, snowflake_id.online_name(plan, relname, pg_get_indexdef(indexrelid))
    FROM pg_index JOIN pg_class ON oid = indexrelid
    WHERE indexrelid IN (SELECT snowflake_id.narrow_indexes(plan))
$$;
COMMENT ON FUNCTION snowflake_id.index_copies IS 'each index on a narrow column, and the name of its copy';

-- The original is null for the check that stands for NOT NULL. PostgreSQL takes that check as proof,
-- and so sets NOT NULL without reading the table.
CREATE OR REPLACE FUNCTION snowflake_id.constraint_copies(plan snowflake_id.adoption)
RETURNS TABLE (tbl regclass, referenced regclass, original oid, copy name, definition text, validated boolean)
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET quote_all_identifiers = off
SET TimeZone = UTC
SET DateStyle = ISO
SET IntervalStyle = postgres
SET extra_float_digits = 3
AS $$
    WITH original AS MATERIALIZED (
        SELECT *, regexp_replace(pg_get_constraintdef(oid), ' NOT VALID$', '') AS whole,
               snowflake_id.column_list(conrelid, conkey) AS own, snowflake_id.column_list(confrelid, confkey) AS theirs
        FROM pg_constraint
        WHERE oid IN (SELECT objid FROM snowflake_id.narrow_dependencies(plan) WHERE classid = 'pg_constraint'::regclass)
          AND contype IN ('c', 'f') AND snowflake_id.tag_in(conname) IS NULL
    )
    SELECT conrelid, nullif(confrelid, 0), oid, snowflake_id.online_name(plan, conname, whole),
           CASE contype WHEN 'c' THEN snowflake_id.on_shadows(whole, plan, conrelid) ELSE
               format('FOREIGN KEY (%s) REFERENCES %s(%s)%s%s',
                      snowflake_id.on_shadows(own, plan, conrelid), confrelid::regclass,
                      snowflake_id.on_shadows(theirs, plan, confrelid),
                      snowflake_id.on_shadows(
                          substr(whole, length(format('FOREIGN KEY (%s) REFERENCES %s(%s)', own, confrelid::regclass, theirs)) + 1),
                          plan, conrelid),
                      -- SET CONSTRAINTS names the original, so the copy must not be the stricter one.
                      CASE WHEN condeferrable AND NOT condeferred THEN ' INITIALLY DEFERRED' END) END,
           convalidated
    FROM original
    UNION ALL
    SELECT tbl, NULL, NULL, snowflake_id.online_name(plan, col, 'not null'), format('CHECK (%I IS NOT NULL)', shadow), true
    FROM snowflake_id.shadows(plan) JOIN pg_attribute ON (attrelid, attnum) = (tbl, num)
    WHERE attnotnull
$$;
COMMENT ON FUNCTION snowflake_id.constraint_copies IS 'each check, foreign key and NOT NULL on a narrow column, and its copy';

CREATE OR REPLACE FUNCTION snowflake_id.swapped_tables(plan snowflake_id.adoption)
RETURNS regclass[] LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT array_agg(tbl ORDER BY tbl <> (plan.keys[1]).tbl, tbl::text COLLATE "C")
    FROM (SELECT tbl FROM unnest(plan.keys || plan.narrow)
          UNION SELECT unnest(ARRAY[tbl, referenced]) FROM snowflake_id.constraint_copies(plan)) AS tables
    WHERE tbl IS NOT NULL
$$;
COMMENT ON FUNCTION snowflake_id.swapped_tables IS 'the tables that the swap locks, with the key''s first';

-- From adopt/obstacles.sql.

-- What stands in the way of an adoption.
-- ALTER TABLE would refuse most of these too, but a dry run has to say so without trying.

CREATE OR REPLACE FUNCTION snowflake_id.privilege_obstacles(plan snowflake_id.adoption)
RETURNS TABLE (state text, cause text, hint text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH member AS (SELECT tbl FROM snowflake_id.key_members(plan.moving))
    SELECT '42501', format('you do not own table %s', oid::regclass),
           'Run it as a role that owns the table, and those whose columns must be widened.'
    FROM pg_class
    WHERE oid IN (TABLE member UNION SELECT tbl FROM unnest(plan.narrow)) AND NOT pg_has_role(relowner, 'USAGE')

    UNION ALL
    SELECT '42501', format('row-level security may hide the greatest ID of %s from you', tbl),
           'In one transaction: set NO FORCE ROW LEVEL SECURITY, change the table, and force it again.'
    FROM member
    WHERE row_security_active(tbl)
$$;
COMMENT ON FUNCTION snowflake_id.privilege_obstacles IS
    'what the caller lacks the rights to change or to see';

-- Views that are made again, and columns that are replaced online, get their grants from grant_statements().
CREATE OR REPLACE FUNCTION snowflake_id.grant_obstacles(plan snowflake_id.adoption, online boolean)
RETURNS TABLE (state text, cause text, hint text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH views AS MATERIALIZED (
        SELECT relation FROM snowflake_id.dependents(plan) WHERE kind = 'view'
    ), list (relation, num, acl) AS (
        SELECT oid, 0::smallint, relacl FROM pg_class WHERE oid IN (TABLE views)
        UNION ALL
        SELECT attrelid, attnum, attacl FROM pg_attribute
        WHERE attacl IS NOT NULL
          AND (attrelid IN (TABLE views) OR online AND (attrelid, attnum) IN (SELECT tbl, num FROM unnest(plan.narrow)))
    )
    SELECT '42501', format('%s has a grant from %s that could not be given again, because %s',
                           pg_describe_object('pg_class'::regclass, relation, num), grantor::regrole, reason),
           'Revoke that grant as the role that gave it, and give it as the owner.'
    FROM list
    JOIN pg_class ON oid = relation,
    aclexplode(nullif(acl, '{}')),
    LATERAL (SELECT CASE
        WHEN grantor = relowner THEN NULL
        WHEN NOT pg_has_role(session_user, grantor, 'MEMBER') THEN 'you may not act as that role'
        WHEN NOT has_schema_privilege(grantor, relnamespace, 'USAGE') THEN 'that role may no longer use the schema'
        WHEN num <> 0 AND NOT has_column_privilege(grantor, relation, num, privilege_type || ' WITH GRANT OPTION')
            THEN 'that role has lost the grant option' END) AS why (reason)
    WHERE reason IS NOT NULL
$$;
COMMENT ON FUNCTION snowflake_id.grant_obstacles IS 'the grants that would be lost, because their grantors cannot repeat them';

CREATE OR REPLACE FUNCTION snowflake_id.key_source_obstacles(plan snowflake_id.adoption)
RETURNS TABLE (state text, cause text, hint text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT '55000', format('%s.%I already has the default %s', tbl, col, expression),
           'To keep its layout, name that one. To replace the default, drop it first, in the same transaction.'
    FROM snowflake_id.generated_columns() AS generated
    JOIN snowflake_id.key_members(plan.moving) USING (tbl, col)
    WHERE (bare AND own_node AND generated.layout::text = plan.layout::text) IS NOT TRUE

    UNION ALL
    SELECT '55000',
           format('%s.%I takes its values from %s, by foreign key %I', tbl, col, confrelid::regclass, conname),
           'Adopt that table, which widens this column too.'
    FROM unnest(plan.keys)
    JOIN pg_constraint ON conrelid = tbl AND contype = 'f' AND num = ANY (conkey) AND conparentid = 0
    WHERE (confrelid, confkey[array_position(conkey, num)]) NOT IN (SELECT tbl::oid, num FROM unnest(plan.holders))
       OR confrelid <> tbl
          AND (confrelid, confkey[array_position(conkey, num)]) IN (SELECT tbl::oid, num FROM unnest(plan.keys))
$$;
COMMENT ON FUNCTION snowflake_id.key_source_obstacles IS
    'a source of the key''s values that adoption must not replace';

CREATE OR REPLACE FUNCTION snowflake_id.dependency_obstacles(plan snowflake_id.adoption)
RETURNS TABLE (state text, cause text, hint text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH narrow AS (SELECT * FROM unnest(plan.narrow))
    SELECT '2BP01',
           format('%s depends on %s.%I, which must be widened',
                  CASE WHEN rulename = '_RETURN' THEN pg_describe_object('pg_class'::regclass, ev_class, 0)
                       ELSE pg_describe_object(classid, objid, objsubid) END,
                  tbl, col),
           CASE WHEN rebuildable THEN 'snowflake_adopt_all() drops it and makes it again. Or do so yourself, around this.'
                ELSE 'In one transaction: drop it, adopt the table, and create it again.' END
    FROM (SELECT *, classid = ANY ('{pg_rewrite,pg_trigger,pg_policy}'::regclass[]) AS rebuildable
          FROM snowflake_id.narrow_dependencies(plan)) AS dependent
    LEFT JOIN pg_rewrite ON (classid, objid) = ('pg_rewrite'::regclass, pg_rewrite.oid)
    LEFT JOIN pg_attrdef ON (classid, objid) = ('pg_attrdef'::regclass, pg_attrdef.oid)
    LEFT JOIN pg_trigger ON (classid, objid) = ('pg_trigger'::regclass, pg_trigger.oid)
    WHERE rebuildable AND NOT plan.rebuilds AND snowflake_id.tag_in(tgname) IS NULL
       OR classid = ANY ('{pg_proc,pg_publication_rel}'::regclass[])
       OR adnum <> num

    UNION ALL
    -- PostgreSQL can rebuild a foreign key to a partitioned table, but not to one partition.
    SELECT '2BP01', format('foreign key %I of %s references partition %s', conname, conrelid::regclass, tbl),
           'In one transaction: drop it, adopt the table, and create it again.'
    FROM narrow
    JOIN pg_constraint ON confrelid = tbl AND num = ANY (confkey) AND conparentid = 0
    WHERE pg_partition_root(tbl) <> tbl

    UNION ALL
    SELECT '2BP01', format('%s.%I has the row type of %s, which must change', attrelid::regclass, attname, tbl),
           'Give that column a type of its own.'
    FROM narrow
    JOIN (SELECT typrelid, unnest(ARRAY[oid, typarray]) AS row_type FROM pg_type) AS row_types ON typrelid = tbl
    JOIN pg_attribute ON atttypid = row_type
    JOIN pg_class ON pg_class.oid = attrelid AND relkind IN ('r', 'p', 'm')
$$;
COMMENT ON FUNCTION snowflake_id.dependency_obstacles IS
    'the objects that depend on a column that must be widened';

CREATE OR REPLACE FUNCTION snowflake_id.widening_obstacles(plan snowflake_id.adoption)
RETURNS TABLE (state text, cause text, hint text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH narrow AS (SELECT * FROM unnest(plan.narrow))
    -- A partition key's columns depend on their own table.
    SELECT '0A000', format('%s.%I is in a partition key, and so cannot be widened', tbl, col),
           'Move the rows to a partitioned table in which that column is bigint.'
    FROM narrow
    JOIN pg_depend ON (classid, objid, objsubid, refobjid, refobjsubid, deptype)
                    = ('pg_class'::regclass, tbl, num, tbl, 0, 'i')

    UNION ALL
    SELECT '0A000', format('%s.%I must be widened, but comes from type %s', tbl, col, reloftype::regtype),
           'Change it to bigint with ALTER TYPE ... CASCADE.'
    FROM narrow JOIN pg_class ON oid = tbl
    WHERE reloftype <> 0

    UNION ALL
    SELECT '2BP01', format('index %s has operator class %I, which is not for bigint', indexrelid::regclass, opcname),
           'In one transaction: drop it, adopt the table, and create it again.'
    FROM narrow
    JOIN pg_index ON indrelid = tbl
    CROSS JOIN unnest(indkey::int2[], indclass::oid[]) AS part (attnum, class)
    JOIN pg_opclass ON oid = class
    WHERE attnum = num AND opcintype = type AND NOT opcdefault

    UNION ALL
    SELECT '0A000', format('%s.%I has domain %s, which is narrower than bigint', tbl, col, type),
           'Change that column to bigint, or to a domain over it.'
    FROM narrow
    WHERE type <> ALL ('{int2,int4,int2[],int4[]}'::regtype[])

    UNION ALL
    SELECT '0A000', format('%s.%I must be widened, but is inherited from %s', tbl, col, inhparent::regclass),
           'Change that column to bigint in the parent, or match it with the also_widen of snowflake_adopt_all().'
    FROM narrow
    JOIN pg_inherits ON inhrelid = tbl
    JOIN pg_attribute ON (attrelid, attname) = (inhparent, col)
    WHERE (inhparent, col) NOT IN (SELECT tbl::oid, col FROM narrow)

    UNION ALL
    -- From PostgreSQL 18, ALTER TABLE would add both again, and refuse the second.
    SELECT '55000', format('%s.%I must be widened, but its own NOT NULL, %I, is named unlike its parent''s', tbl, col, own.conname),
           format('In one transaction: detach or disinherit it, rename that constraint to %I, and attach it again.', parent.conname)
    FROM narrow
    JOIN pg_constraint AS own ON (own.conrelid, own.conkey[1], own.contype) = (tbl, num, 'n') AND own.conislocal
    JOIN pg_inherits ON inhrelid = tbl
    JOIN pg_attribute ON (attrelid, attname) = (inhparent, col)
    JOIN pg_constraint AS parent ON (parent.conrelid, parent.conkey[1], parent.contype) = (attrelid, attnum, 'n')
    WHERE own.conname <> parent.conname AND NOT parent.connoinherit
$$;
COMMENT ON FUNCTION snowflake_id.widening_obstacles IS
    'the columns whose type ALTER TABLE cannot change to bigint';

CREATE OR REPLACE FUNCTION snowflake_id.identity_obstacles(plan snowflake_id.adoption)
RETURNS TABLE (state text, cause text, hint text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT '2BP01',
           format('%s uses identity sequence %s, which would be dropped',
                  pg_describe_object(other.classid, other.objid, 0), owned.objid::regclass),
           'Give it a sequence of its own.'
    FROM unnest(plan.moving)
    JOIN pg_depend AS owned ON (owned.refobjid, owned.refobjsubid, owned.deptype) = (tbl, num, 'i')
    JOIN pg_depend AS other ON (other.refclassid, other.refobjid) = (owned.classid, owned.objid)
    WHERE other.deptype = 'n' AND owned.classid = 'pg_class'::regclass
$$;
COMMENT ON FUNCTION snowflake_id.identity_obstacles IS
    'what still needs the sequence of an identity that would be dropped';

CREATE OR REPLACE FUNCTION snowflake_id.require_no_obstacle(plan snowflake_id.adoption, online boolean DEFAULT false)
RETURNS void LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
SET jit = off
AS $$
    WITH obstacle AS (
        SELECT -1 AS rank, * FROM snowflake_id.citus_obstacles(plan, online)
        UNION ALL SELECT 0, * FROM snowflake_id.unfinished_obstacles(plan, online)
        UNION ALL SELECT 1, * FROM snowflake_id.privilege_obstacles(plan)
        UNION ALL SELECT 2, * FROM snowflake_id.key_source_obstacles(plan)
        UNION ALL SELECT 3, * FROM snowflake_id.dependency_obstacles(plan)
        UNION ALL SELECT 4, * FROM snowflake_id.widening_obstacles(plan)
        UNION ALL SELECT 5, * FROM snowflake_id.identity_obstacles(plan)
        UNION ALL SELECT 6, * FROM snowflake_id.rebuilding_obstacles(plan) WHERE plan.rebuilds
        UNION ALL SELECT 7, * FROM snowflake_id.online_table_obstacles(plan) WHERE online
        UNION ALL SELECT 8, * FROM snowflake_id.online_column_obstacles(plan) WHERE online
        UNION ALL SELECT 9, * FROM snowflake_id.grant_obstacles(plan, online) WHERE online OR plan.rebuilds
    )
    -- The first row raises the error, and lists the next twenty.
    SELECT snowflake_id.refuse(state, snowflake_id.attempt_of(plan.keys), cause, hint,
                               string_agg('Also, ' || cause || '.', chr(10)) OVER following)
    FROM (SELECT DISTINCT * FROM obstacle) AS once
    WINDOW following AS (ORDER BY rank, cause COLLATE "C" ROWS BETWEEN 1 FOLLOWING AND 20 FOLLOWING)
$$;
COMMENT ON FUNCTION snowflake_id.require_no_obstacle IS 'refuses an adoption that cannot proceed';

CREATE OR REPLACE FUNCTION snowflake_id.require_fresh_snapshots(attempt text)
RETURNS void LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT snowflake_id.refuse('25000', attempt, 'this transaction''s snapshot may hide its newest rows',
        'Run it after BEGIN ISOLATION LEVEL READ COMMITTED, or SET default_transaction_isolation = ''read committed''.')
    WHERE current_setting('transaction_isolation') NOT LIKE 'read %'
$$;
COMMENT ON FUNCTION snowflake_id.require_fresh_snapshots IS
    'refuses a transaction that would not see what was committed while it waited for a lock';

-- From adopt/online_obstacles.sql.

-- What an online adoption refuses, beyond what every adoption does.

CREATE OR REPLACE FUNCTION snowflake_id.unfinished_obstacles(plan snowflake_id.adoption, online boolean)
RETURNS TABLE (state text, cause text, hint text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH object AS MATERIALIZED (
        SELECT *, online AND tag = snowflake_id.online_tag(plan.keys[1]) AS ours FROM snowflake_id.online_objects()
    )
    SELECT '55000', format('%s is in the middle of %s online adoption', tbl, CASE WHEN online THEN 'another' ELSE 'an' END),
           'Finish that one, or run the steps of snowflake_abandon_adoption() for its key.'
    FROM object
    WHERE NOT ours AND tbl IN (SELECT tbl FROM unnest(plan.moving || plan.narrow))

    UNION ALL
    SELECT '55000', format('the tables have changed since it began, and its %s %I no longer fits them', kind, name),
           'Run the steps of snowflake_abandon_adoption(), and begin again.'
    FROM object
    WHERE ours AND tbl IS NOT NULL AND (kind = 'trigger' AND NOT valid OR (tbl, name) NOT IN (
        SELECT tbl, unnest(shadows || sync_name) FROM snowflake_id.shadowed_tables(plan)
        UNION ALL SELECT tbl, copy FROM snowflake_id.index_copies(plan)
        UNION ALL SELECT tbl, copy FROM snowflake_id.constraint_copies(plan)))
$$;
COMMENT ON FUNCTION snowflake_id.unfinished_obstacles IS 'what an online adoption has made that this adoption cannot use';

CREATE OR REPLACE FUNCTION snowflake_id.online_table_obstacles(plan snowflake_id.adoption)
RETURNS TABLE (state text, cause text, hint text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH locked AS MATERIALIZED (
        SELECT oid::regclass AS tbl, * FROM pg_class WHERE oid IN (SELECT unnest(snowflake_id.swapped_tables(plan)))
    ), shadowed AS MATERIALIZED (
        SELECT * FROM snowflake_id.shadowed_tables(plan)
    )
    SELECT '0A000', format('%s is not an ordinary table, but is partitioned, inherited or temporary', tbl),
           'The online form changes ordinary tables only. Use snowflake_adopt().'
    FROM locked
    WHERE relkind <> 'r' OR relpersistence = 't' OR oid IN (SELECT unnest(ARRAY[inhrelid, inhparent]) FROM pg_inherits)

    UNION ALL
    SELECT '42501', format('you do not own table %s', tbl),
           'Run it as a role that owns the tables at both ends of each foreign key.'
    FROM locked WHERE NOT pg_has_role(relowner, 'USAGE')

    UNION ALL
    SELECT '42501', format('you or the owner of %s may not create in schema %s', tbl, schema),
           'Grant CREATE on that schema, or run it as a superuser.'
    FROM shadowed
    WHERE NOT current_setting('is_superuser')::boolean
      AND NOT (has_schema_privilege(schema, 'CREATE') AND has_schema_privilege(owner, schema, 'CREATE'))

    UNION ALL
    SELECT '42501', format('row-level security may hide rows of %s from the backfill', tbl),
           'Run it as a role with BYPASSRLS.'
    FROM shadowed WHERE row_security_active(tbl)

    UNION ALL
    SELECT '0A000', format('%s is in publication %I, whose subscribers would lack its shadow columns', tbl, pubname),
           'Use snowflake_adopt(), after widening the columns on the subscribers.'
    FROM shadowed JOIN pg_publication_tables ON format('%I.%I', schemaname, tablename) COLLATE "C" = tbl::text

    UNION ALL
    SELECT '0A000', format('rule %I on %s would rewrite the backfill''s updates', rulename, tbl),
           'Drop the rule, or use snowflake_adopt_all().'
    FROM shadowed JOIN pg_rewrite ON ev_class = tbl
    WHERE ev_type = '2' AND ev_enabled <> 'D'

    UNION ALL
    SELECT '55000', format('constraint %I on %s is not validated, and may reject the backfill''s updates', conname, tbl),
           'Validate it, or drop it.'
    FROM shadowed JOIN pg_constraint ON conrelid = tbl
    WHERE contype IN ('c', 'n') AND NOT convalidated AND snowflake_id.tag_in(conname) IS NULL

    UNION ALL
    -- The bits of FOR EACH ROW and BEFORE, and of INSERT or UPDATE.
    SELECT '55000', format('trigger %I on %s would fire after the one that keeps the shadow columns in step', tgname, tbl),
           'Give it a name that starts with an ASCII letter.'
    FROM shadowed JOIN pg_trigger ON tgrelid = tbl
    WHERE tgtype & 3 = 3 AND tgtype & 20 <> 0 AND tgname > sync_name AND snowflake_id.tag_in(tgname) IS NULL
$$;
COMMENT ON FUNCTION snowflake_id.online_table_obstacles IS 'the tables that cannot be given shadows';

CREATE OR REPLACE FUNCTION snowflake_id.error_when_widened(plan snowflake_id.adoption, tbl regclass, expressions text)
RETURNS text LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    EXECUTE format('SELECT %s FROM (SELECT %s) AS %I WHERE false', expressions,
        (SELECT string_agg(format('NULL::%s AS %I',
                    CASE WHEN (attrelid, attnum) IN (SELECT narrow.tbl, num FROM unnest(plan.narrow) AS narrow)
                         THEN 'bigint' ELSE atttypid::regtype::text END, attname), ', ')
         FROM pg_attribute WHERE attrelid = tbl AND NOT attisdropped),
        (SELECT relname FROM pg_class WHERE oid = tbl));
    RETURN NULL;
EXCEPTION WHEN undefined_function OR ambiguous_function OR cannot_coerce OR datatype_mismatch THEN
    RETURN SQLERRM;
END
$$;
COMMENT ON FUNCTION snowflake_id.error_when_widened IS 'why expressions over a table''s row would not work on bigint, or null';

CREATE OR REPLACE FUNCTION snowflake_id.online_column_obstacles(plan snowflake_id.adoption)
RETURNS TABLE (state text, cause text, hint text) LANGUAGE sql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH copied AS MATERIALIZED (
        SELECT * FROM snowflake_id.index_copies(plan) JOIN pg_index ON indexrelid = original
    ), expression AS MATERIALIZED (
        SELECT format('index %s', original) AS object, snowflake_id.error_when_widened(
                   plan, tbl, nullif(concat_ws(', ', pg_get_expr(indexprs, tbl), pg_get_expr(indpred, tbl)), '')) AS error
        FROM copied
        UNION ALL
        SELECT format('constraint %I on %s', conname, tbl), snowflake_id.error_when_widened(plan, tbl, pg_get_expr(conbin, tbl))
        FROM snowflake_id.constraint_copies(plan) JOIN pg_constraint ON oid = original
    )
    SELECT '0A000', format('%s.%I must be widened, but is generated', tbl, col), 'Use snowflake_adopt().'
    FROM unnest(plan.narrow) JOIN pg_attribute ON (attrelid, attnum) = (tbl, num)
    WHERE attgenerated <> '' OR attidentity <> '' AND (tbl, num) NOT IN (SELECT tbl, num FROM unnest(plan.keys))

    UNION ALL
    SELECT '2BP01', format('%s depends on %s.%I, which must be replaced', pg_describe_object(classid, objid, 0), tbl, col),
           'Drop it, and create it again after the swap.'
    FROM snowflake_id.narrow_dependencies(plan)
    WHERE classid <> ALL ('{pg_class,pg_constraint,pg_attrdef,pg_rewrite,pg_trigger,pg_policy,pg_proc}'::regclass[])

    UNION ALL
    SELECT '0A000', format('index %s %s, so it cannot be copied concurrently', original,
                           CASE WHEN indisexclusion THEN 'is for an exclusion constraint'
                                WHEN indisvalid THEN 'is for a deferrable constraint' ELSE 'is invalid' END),
           'Drop it, or use snowflake_adopt().'
    FROM copied WHERE indisexclusion OR NOT indimmediate OR NOT indisvalid

    UNION ALL
    SELECT '2BP01', format('foreign key %I of %s needs index %s, which must be replaced', conname, conrelid::regclass, original),
           'Drop that foreign key, and add it again after the swap.'
    FROM copied JOIN pg_constraint ON conindid = original AND contype = 'f'
    WHERE oid NOT IN (SELECT objid FROM snowflake_id.narrow_dependencies(plan) WHERE tbl = copied.tbl)

    UNION ALL
    SELECT '42883', format('%s would not work on bigint: %s', object, error), 'Drop it, or make it work on bigint.'
    FROM expression WHERE error IS NOT NULL
$$;
COMMENT ON FUNCTION snowflake_id.online_column_obstacles IS 'the columns, indexes and constraints that cannot be copied';

-- From adopt/room.sql.

-- Whether new IDs have room: above the IDs that a table holds, and inside its partitions.

CREATE OR REPLACE FUNCTION snowflake_id.greatest_id(tables regclass[], col name)
RETURNS bigint LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET row_security = off
AS $$
DECLARE
    tbl regclass;
    top bigint;
BEGIN
    FOREACH tbl IN ARRAY tables LOOP
        BEGIN
            EXECUTE format('SELECT greatest(max(%I), $1) FROM ONLY %s', col, tbl) INTO top USING top;
            -- The rollback frees the table's locks, or thousands of partitions would fill the lock table.
            RAISE no_data_found;
        EXCEPTION WHEN no_data_found THEN
        END;
    END LOOP;
    RETURN top;
END
$$;
COMMENT ON FUNCTION snowflake_id.greatest_id IS 'the greatest value of a column in any of some tables';

-- Recent is the last five years, and some way ahead for wrong clocks. A layout's first month doesn't
-- count, because every small number decodes to it. In an SQL function, the planner could decode the ID
-- before the test, and fail on one that is outside the layout.
CREATE OR REPLACE FUNCTION snowflake_id.recent_time(id bigint, layout snowflake_layout, ahead interval DEFAULT '1 month')
RETURNS timestamptz LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    earliest timestamptz := greatest(now() - interval '5 years', @extschema@.snowflake_timestamp(0::bigint, layout) + interval '1 month');
BEGIN
    IF id BETWEEN @extschema@.snowflake_min_id(earliest, layout) AND @extschema@.snowflake_max_id(now() + ahead, layout) THEN
        RETURN @extschema@.snowflake_timestamp(id, layout);
    END IF;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION snowflake_id.recent_time IS 'the time of an ID in a layout, if that is recent';

CREATE OR REPLACE FUNCTION snowflake_id.likelier_presets(id bigint, layout snowflake_layout)
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT string_agg(format('preset "%s" dates it %s', name, made), ', and ' ORDER BY distance)
    FROM @extschema@.snowflake_layouts,
         snowflake_id.recent_time(id, name::@extschema@.snowflake_layout) AS made,
         abs(extract(epoch FROM now() - made)) AS distance
    WHERE expires_at > now()
      AND distance < coalesce(abs(extract(epoch FROM now() - snowflake_id.recent_time(id, layout, ahead => '1 year'))), 'infinity')
$$;
COMMENT ON FUNCTION snowflake_id.likelier_presets IS
    'names the presets that give an ID a recent time, nearer to now than a layout does';

CREATE OR REPLACE FUNCTION snowflake_id.require_ids_above(tbl regclass, top bigint, layout snowflake_layout)
RETURNS void LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    attempt text := concat('adopt ', tbl);
    next_time timestamptz := snowflake_id.next_time(layout);
    least_new bigint := @extschema@.snowflake_min_id(next_time, layout);
    presets text;
BEGIN
    -- snowflake_min_id() gives the greatest bigint for a time after the layout's end.
    IF least_new = 9223372036854775807 THEN
        PERFORM snowflake_id.refuse('2200H', attempt, format('layout "%s" has run out', layout),
            'Choose another from snowflake_layouts.');
    ELSIF next_time < @extschema@.snowflake_timestamp(0::bigint, layout) THEN
        PERFORM snowflake_id.refuse('55000', attempt, format('layout "%s" has not started', layout),
            'Check the server''s clock, or use an earlier epoch.');
    -- An ID of the next one's own tick is no obstacle: draw_above() passes it.
    ELSIF top > @extschema@.snowflake_max_id(next_time, layout) THEN
        presets := snowflake_id.likelier_presets(top, layout);
        PERFORM snowflake_id.refuse('55000', attempt,
            concat(format('it holds ID %s, and new IDs would start below that, at %s', top, least_new), '; ' || presets),
            CASE WHEN presets IS NULL
                      AND top BETWEEN @extschema@.snowflake_max_id(next_time + interval '1 year', layout)
                                  AND @extschema@.snowflake_max_id('9999-01-01 UTC'::timestamptz, layout) - 1 THEN
                     'No preset gives it a recent time, so its time won''t decode. '
                     'Pass the spec of the generator that made it as the layout.'
                 ELSE snowflake_id.advance_hint(top, layout,
                          every_node => tbl IN (SELECT citus.tbl FROM snowflake_id.citus_tables() AS citus)) END);
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.require_ids_above IS 'refuses a layout whose next IDs would be below a table''s greatest';

-- Also proves that this server can generate, and moves the horizon above the table's IDs.
-- After require_ids_above(), it draws no more than the rest of one tick.
CREATE OR REPLACE FUNCTION snowflake_id.draw_above(top bigint, layout snowflake_layout)
RETURNS void LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    WHILE @extschema@.snowflake_nextval(layout) <= top LOOP
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_id.draw_above IS 'draws IDs until one is above a given ID';

CREATE OR REPLACE FUNCTION snowflake_id.require_partition(tbl regclass, col name, layout snowflake_layout)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
DECLARE
    least_new bigint := @extschema@.snowflake_min_id(snowflake_id.next_time(layout), layout);
    partition regclass;
    fits boolean;
BEGIN
    -- Only where the key alone picks the partition, and no default partition takes the rest.
    FOR partition IN
        SELECT inhrelid
        FROM pg_partitioned_table
        JOIN pg_attribute ON (attrelid, attnum) = (partrelid, partattrs[0])
        JOIN pg_inherits ON inhparent = partrelid
        WHERE (partrelid, partnatts, attname) = (tbl, 1, col) AND partstrat <> 'h' AND partdefid = 0
        ORDER BY inhrelid DESC
    LOOP
        BEGIN
            EXECUTE format('SELECT %s FROM (SELECT $1 AS %I) AS key', pg_get_partition_constraintdef(partition), col)
            INTO fits USING least_new;
            -- The rollback frees the partition's lock.
            RAISE no_data_found;
        EXCEPTION WHEN no_data_found THEN
        END;
        EXIT WHEN fits;
    END LOOP;
    IF NOT fits THEN
        PERFORM snowflake_id.refuse('23514', concat('adopt ', tbl),
            format('it has no partition for new IDs, which start at %s', least_new),
            'Add one first. snowflake_min_id() gives the bound for a time.');
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.require_partition IS 'refuses a table in which no partition takes the new IDs';

-- TimescaleDB makes a chunk for each range of a hypertable's column that gets a row. Ranges that
-- suited a serial last microseconds in snowflake IDs, so every insert would make a chunk.
CREATE OR REPLACE FUNCTION snowflake_id.require_wide_chunks(plan snowflake_id.adoption)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    ids_per_day bigint := @extschema@.snowflake_min_id(
        @extschema@.snowflake_timestamp(0::bigint, plan.layout) + interval '24 hours', plan.layout);
BEGIN
    -- A view of this name that no extension made could run anyone's code.
    IF NOT EXISTS (SELECT FROM pg_class
                   JOIN pg_depend ON (classid, objid, deptype) = ('pg_class'::regclass, pg_class.oid, 'e')
                   WHERE relname = 'dimensions' AND relnamespace = to_regnamespace('timescaledb_information')) THEN
        RETURN;
    END IF;
    PERFORM snowflake_id.refuse('55000', snowflake_id.attempt_of(plan.keys),
        format('hypertable %s is partitioned by ranges of %s values of %I, so new IDs would make a chunk for almost every row',
               tbl, integer_interval, col),
        format('First run set_chunk_time_interval(%L, %s), which gives a chunk a day.', tbl, ids_per_day))
    FROM unnest(plan.holders)
    JOIN pg_class ON oid = tbl
    JOIN timescaledb_information.dimensions
        ON (to_regnamespace(quote_ident(hypertable_schema)), hypertable_name, column_name) = (relnamespace, relname, col)
    WHERE integer_interval < ids_per_day / (24 * 60);
END
$$;
COMMENT ON FUNCTION snowflake_id.require_wide_chunks IS 'refuses a hypertable whose chunks would each last under a minute';

-- Returns whether the table's IDs lack a time in the layout.
CREATE OR REPLACE FUNCTION snowflake_id.warn_of_old_ids(tbl regclass, top bigint, layout snowflake_layout)
RETURNS boolean LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    presets text;
BEGIN
    -- A sequence that counts from 1 does not get this far.
    IF top < 2 ^ 40 THEN
        RETURN true;
    END IF;
    presets := snowflake_id.likelier_presets(top, layout);
    IF presets IS NOT NULL THEN
        RAISE WARNING '% holds ID %, which may be of another layout: %, but "%" dates it %',
            tbl, top, presets, layout, @extschema@.snowflake_timestamp(top, layout)
        USING HINT = format('If that preset made its IDs, pass layout => %L, so that old and new IDs decode alike.',
                            split_part(presets, '"', 2));
    ELSIF snowflake_id.recent_time(top, layout) IS NULL
          AND top < @extschema@.snowflake_min_id(now() - interval '1 month', layout) THEN
        RAISE WARNING '% holds large IDs, up to %, that fit no preset, so their times won''t decode', tbl, top
        USING HINT = 'If a generator made them from the time, pass its spec as the layout.';
    ELSE
        RETURN false;
    END IF;
    RETURN true;
END
$$;
COMMENT ON FUNCTION snowflake_id.warn_of_old_ids IS 'warns of a table''s IDs that another generator seems to have made';

-- With draw, it also draws an ID above each table's greatest. With explain, it raises notices and
-- warnings about the IDs that the tables hold.
CREATE OR REPLACE FUNCTION snowflake_id.require_room(plan snowflake_id.adoption, draw boolean, explain boolean)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
SET jit = off
AS $$
DECLARE
    key record;
    top bigint;
    timeless regclass[];
    citus_table regclass;
    citus_top bigint;
BEGIN
    PERFORM snowflake_id.require_wide_chunks(plan);
    FOR key IN
        WITH indexed AS (
            SELECT attrelid, attname
            FROM pg_index JOIN pg_attribute ON (attrelid, attnum) = (indrelid, indkey[0])
            WHERE indisvalid AND indpred IS NULL
              AND indexrelid IN (SELECT oid FROM pg_class WHERE relam = (SELECT oid FROM pg_am WHERE amname = 'btree'))
        )
        SELECT root, col, array_agg(tbl) FILTER (WHERE relkind <> 'p') AS tables,
               bool_or(relkind <> 'p' AND (tbl, col) NOT IN (TABLE indexed)) AS scans,
               root IN (SELECT tbl FROM snowflake_id.citus_tables()) AS is_of_citus
        FROM snowflake_id.key_members(plan.moving) JOIN pg_class ON oid = tbl
        GROUP BY root, col ORDER BY root::text COLLATE "C"
    LOOP
        IF explain AND key.scans THEN
            RAISE NOTICE 'finding the greatest ID of % needs a full scan, because no index starts with %',
                key.root, quote_ident(key.col);
        END IF;
        top := snowflake_id.greatest_id(key.tables, key.col);
        PERFORM snowflake_id.require_ids_above(key.root, top, plan.layout);
        PERFORM snowflake_id.require_partition(key.root, key.col, plan.layout);
        IF explain AND snowflake_id.warn_of_old_ids(key.root, top, plan.layout) THEN
            timeless := timeless || key.root;
        END IF;
        IF draw THEN
            PERFORM snowflake_id.draw_above(top, plan.layout);
        END IF;
        IF key.is_of_citus AND top > coalesce(citus_top, 0) THEN
            citus_table := key.root;
            citus_top := top;
        END IF;
    END LOOP;
    PERFORM snowflake_id.require_room_on_workers(citus_table, citus_top, plan.layout, draw) WHERE citus_top IS NOT NULL;
    IF timeless IS NOT NULL THEN
        RAISE NOTICE 'rows from before adoption have no time in their IDs, so time conditions on the key take them for very old'
        USING DETAIL = format('There are such rows in %s.', array_to_string(timeless, ', '));
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.require_room IS 'refuses keys in which new IDs have no place';

-- From adopt/citus_steps.sql.

-- The steps that a hint gives for a change which Citus does not make by itself.

CREATE OR REPLACE FUNCTION snowflake_id.on_every_node(statement text)
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('SELECT * FROM run_command_on_all_nodes(%L);',
                  snowflake_id.do_block('SET LOCAL citus.enable_ddl_propagation = off; ' || statement))
$$;
COMMENT ON FUNCTION snowflake_id.on_every_node IS 'a query that has each node run a statement for itself';

CREATE OR REPLACE FUNCTION snowflake_id.tied_tables(tbl regclass)
RETURNS TABLE (tbl regclass, depth bigint) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE link (child, parent) AS (
        SELECT DISTINCT coalesce(pg_partition_root(conrelid), conrelid), coalesce(pg_partition_root(confrelid), confrelid)
        FROM pg_constraint WHERE contype = 'f'
    ), tied (tbl) AS (
        SELECT $1
        UNION
        SELECT there FROM tied JOIN (TABLE link UNION ALL SELECT parent, child FROM link) AS tie (here, there) ON here = tbl
    ), reached (tbl, ancestor) AS (
        SELECT tbl, tbl FROM tied
        UNION
        SELECT tbl, parent FROM reached JOIN link ON child = ancestor
    )
    SELECT tbl, count(*) FROM reached GROUP BY tbl
$$;
COMMENT ON FUNCTION snowflake_id.tied_tables IS
    'a table and all that foreign keys tie to it, each with a greater depth than the tables that it references';

CREATE OR REPLACE FUNCTION snowflake_id.citus_placements(seed regclass, widened snowflake_id.table_column[])
RETURNS TABLE (tbl regclass, kind text, distribution_column name, colocation integer, shards bigint,
               depth bigint, changes_type boolean)
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
        SELECT tbl, kind, distribution_column, colocationid, counted.shards, depth,
               depth IS NOT NULL AND kind = 'distributed' AND (tbl, distribution_column) IN (SELECT tbl, col FROM unnest(widened))
        FROM snowflake_id.citus_tables()
        JOIN pg_class ON oid = tbl
        JOIN pg_dist_partition ON logicalrelid = tbl
        JOIN (SELECT logicalrelid, count(*) FROM pg_dist_shard GROUP BY 1) AS counted (tbl, shards) USING (tbl)
        LEFT JOIN snowflake_id.tied_tables(seed) USING (tbl)
        -- A partition follows its table.
        WHERE NOT relispartition;
END
$$;
COMMENT ON FUNCTION snowflake_id.citus_placements IS
    'how Citus has placed its tables; those that are undistributed together with one table have a depth';

CREATE OR REPLACE FUNCTION snowflake_id.distributing_statements(seed regclass, widened snowflake_id.table_column[])
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format(
        -- Citus would make local tables of all that are tied to a new reference table, and then refuse to
        -- distribute one that another references. It also needs one connection to each node for such ties.
        CASE WHEN bool_or(kind = 'reference') AND count(*) > 1
             THEN 'SET %2$s = off; SET %3$s = sequential; %1$s RESET %2$s; RESET %3$s;' ELSE '%s' END,
        string_agg(format('SELECT %s;', CASE
            WHEN kind = 'reference' THEN format('create_reference_table(%L)', tbl)
            WHEN kind <> 'distributed' THEN format('citus_add_local_table_to_metadata(%L, cascade_via_foreign_keys => true)', tbl)
            WHEN tbl = leader THEN format('create_distributed_table(%L, %L, shard_count => %s)', tbl, distribution_column, shards)
            ELSE format('create_distributed_table(%L, %L, colocate_with => %L)', tbl, distribution_column, leader) END),
            ' ' ORDER BY array_position('{reference, distributed}', kind), depth, tbl),
        'citus.enable_local_reference_table_foreign_keys', 'citus.multi_shard_modify_mode')
    -- Tables stay colocated with one that is never undistributed, or else with the first to return.
    FROM (SELECT *, first_value(tbl) OVER (PARTITION BY colocation, changes_type ORDER BY depth NULLS FIRST, tbl) AS leader
          FROM snowflake_id.citus_placements(seed, widened)) AS placed
    WHERE depth IS NOT NULL
$$;
COMMENT ON FUNCTION snowflake_id.distributing_statements IS 'gives a table, and those tied to it, back to Citus as they are now';

CREATE OR REPLACE FUNCTION snowflake_id.lost_colocation(seed regclass, widened snowflake_id.table_column[])
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH placed AS MATERIALIZED (SELECT * FROM snowflake_id.citus_placements(seed, widened))
    SELECT 'That ends its colocation with ' || string_agg(tbl::text, ', ' ORDER BY tbl::text COLLATE "C")
           || '. To join it to one of those by the distribution column, widen that column in the same way.'
    FROM placed WHERE NOT changes_type AND colocation IN (SELECT colocation FROM placed WHERE changes_type)
$$;
COMMENT ON FUNCTION snowflake_id.lost_colocation IS 'names the tables that cannot stay colocated with a widened distribution column';

CREATE OR REPLACE FUNCTION snowflake_id.undistributed_steps(tbl regclass, action text, widened snowflake_id.table_column[] DEFAULT '{}')
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE kind
        WHEN 'schema' THEN
            format('Run: SELECT citus_schema_undistribute(%1$L); Then %2$s the table, and run: SELECT citus_schema_distribute(%1$L);',
                   relnamespace::regnamespace, action)
        ELSE concat_ws(' ',
            format('Run: SELECT undistribute_table(%L, cascade_via_foreign_keys => true); Then %s the table, and run:', tbl, action),
            snowflake_id.distributing_statements(tbl, widened), snowflake_id.lost_colocation(tbl, widened)) END
    FROM snowflake_id.citus_tables() JOIN pg_class ON oid = tbl
    WHERE tbl = $1
$$;
COMMENT ON FUNCTION snowflake_id.undistributed_steps IS 'how to do something to a table while Citus does not manage it';

-- From adopt/citus_tables.sql.

-- Adoption of the tables that Citus manages. Citus passes ALTER TABLE on to every node, but not for
-- an identity, a distribution column, or the type of a column that has a sequence.

CREATE OR REPLACE FUNCTION snowflake_id.citus_columns(columns snowflake_id.table_column[])
RETURNS TABLE (tbl regclass, col name, num smallint, inherited boolean, is_distribution_column boolean, is_identity boolean)
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT DISTINCT tbl, col, num, inherited, col IS NOT DISTINCT FROM distribution_column, attidentity <> ''
    FROM unnest(columns)
    JOIN snowflake_id.citus_tables() USING (tbl)
    JOIN pg_attribute ON (attrelid, attnum) = (tbl, num)
$$;
COMMENT ON FUNCTION snowflake_id.citus_columns IS 'those of some columns that are in tables of Citus';

CREATE OR REPLACE FUNCTION snowflake_id.citus_narrow_sequences(plan snowflake_id.adoption)
RETURNS TABLE (tbl regclass, col name, sequence regclass, droppable boolean) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH member AS MATERIALIZED (
        SELECT tbl, col FROM snowflake_id.key_members(plan.moving)
    ), replaced_default AS MATERIALIZED (
        SELECT pg_attrdef.tableoid, pg_attrdef.oid
        FROM member
        JOIN pg_attribute ON (attrelid, attname) = (tbl, col)
        JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    )
    SELECT tbl, col, seqrelid::regclass,
           (tbl, col) IN (TABLE member) AND NOT EXISTS (
               SELECT FROM pg_depend
               WHERE (refclassid, refobjid) = ('pg_class'::regclass, seqrelid)
                 AND (classid, objid) NOT IN (TABLE replaced_default))
    FROM snowflake_id.citus_columns(plan.narrow)
    JOIN pg_depend ON (refclassid, refobjid, refobjsubid, deptype) = ('pg_class'::regclass, tbl, num, 'a')
    JOIN pg_sequence ON (classid, objid) = ('pg_class'::regclass, seqrelid)
$$;
COMMENT ON FUNCTION snowflake_id.citus_narrow_sequences IS
    'the sequences whose columns Citus would not widen, and whether the adoption leaves them unused';

CREATE OR REPLACE FUNCTION snowflake_id.citus_sequence_statements(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT statement FROM (
        SELECT 1, format('ALTER TABLE %s ALTER COLUMN %I DROP DEFAULT', tbl, col)
        FROM snowflake_id.citus_columns(plan.narrow) WHERE (tbl, col) IN (SELECT tbl, col FROM unnest(plan.moving))
        UNION ALL
        SELECT 2, format('DROP SEQUENCE %s', sequence) FROM snowflake_id.citus_narrow_sequences(plan) WHERE droppable
    ) AS statements (step, statement)
    ORDER BY step, statement COLLATE "C"
$$;
COMMENT ON FUNCTION snowflake_id.citus_sequence_statements IS 'parts narrow keys from their sequences, so that Citus widens them';

-- Widening makes a partition's indexes again, and in its shards under names that Citus would not find.
CREATE OR REPLACE FUNCTION snowflake_id.citus_index_statements(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT DISTINCT format('SELECT pg_catalog.fix_partition_shard_index_names(%L)', tbl) COLLATE "C"
    FROM snowflake_id.citus_columns(plan.narrow) WHERE pg_partition_root(tbl) = tbl ORDER BY 1
$$;
COMMENT ON FUNCTION snowflake_id.citus_index_statements IS 'names the shards'' indexes after those of their widened partitions';

-- SECURITY DEFINER, so that a table's owner is told too. These findings show only names and numbers.
CREATE OR REPLACE FUNCTION snowflake_id.citus_numbering_obstacles(layout snowflake_layout)
RETURNS TABLE (state text, cause text, hint text) LANGUAGE sql VOLATILE PARALLEL UNSAFE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT '55000', problem, hint
    FROM (SELECT * FROM snowflake_id.server_findings() UNION ALL SELECT * FROM snowflake_id.citus_findings(layout)) AS found
    WHERE snowflake_id.has_citus()
      AND (code IN ('citus_node_unset', 'citus_node_shared') OR (code, object) = ('node_does_not_fit', layout::text))
$$;
COMMENT ON FUNCTION snowflake_id.citus_numbering_obstacles IS 'the nodes that would refuse inserts, or repeat IDs';

CREATE OR REPLACE FUNCTION snowflake_id.citus_obstacles(plan snowflake_id.adoption, online boolean)
RETURNS TABLE (state text, cause text, hint text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH changed AS MATERIALIZED (
        SELECT DISTINCT tbl FROM snowflake_id.citus_columns(plan.moving || plan.narrow)
    )
    SELECT '0A000', format('Citus changes %s only from the coordinator', tbl), 'Connect to the coordinator.'
    FROM changed WHERE snowflake_id.is_citus_worker()

    UNION ALL
    -- Its triggers and its backfill would not reach the shards.
    SELECT '0A000', format('%s is a table of Citus, whose shards the online form does not cover', tbl),
           'Use snowflake_adopt(). It rewrites no table whose key is bigint already.'
    FROM changed WHERE online

    UNION ALL
    SELECT '0A000', format('trigger %I on %s must be made again, which Citus does not allow by default', tgname, tbl),
           'First run: SET citus.enable_unsafe_triggers = on; Then adopt the tables.'
    FROM snowflake_id.narrow_dependencies(plan)
    JOIN snowflake_id.citus_tables() USING (tbl)
    JOIN pg_trigger ON (classid, objid) = (pg_trigger.tableoid, oid)
    WHERE plan.rebuilds AND kind <> 'local' AND current_setting('citus.enable_unsafe_triggers', true) = 'off'
$$;
COMMENT ON FUNCTION snowflake_id.citus_obstacles IS 'the tables of Citus that cannot be adopted from this connection, or in this form';

CREATE OR REPLACE FUNCTION snowflake_id.citus_column_obstacles(plan snowflake_id.adoption)
RETURNS TABLE (rank integer, state text, cause text, hint text, to_undistribute regclass)
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET quote_all_identifiers = off
AS $$
    WITH changed AS MATERIALIZED (
        -- A worker whose metadata is not synced has only the shards.
        SELECT *, format('ALTER TABLE IF EXISTS %s ALTER COLUMN %I ', tbl, col) AS alter_column,
               (tbl, col) IN (SELECT tbl, col FROM unnest(plan.narrow)) AS is_narrow,
               (tbl, col) IN (SELECT tbl, col FROM unnest(plan.moving)) AS is_moving
        FROM snowflake_id.citus_columns(plan.moving || plan.narrow) WHERE NOT inherited
    )
    SELECT 1, '0A000', format('%s.%I must be widened, but is an identity, which Citus does not change', tbl, col),
           concat_ws(' ', 'Stop inserts, and run:', snowflake_id.on_every_node(alter_column || 'DROP IDENTITY IF EXISTS'),
                     CASE WHEN NOT is_distribution_column THEN 'Then adopt the table with snowflake_adopt().' END),
           CASE WHEN is_distribution_column THEN tbl END
    FROM changed WHERE is_narrow AND is_identity

    UNION ALL
    SELECT 2, '0A000', format('%s.%I must be widened, but is the distribution column', tbl, col), NULL, tbl
    FROM changed WHERE is_narrow AND is_distribution_column AND NOT is_identity

    UNION ALL
    SELECT 3, '2BP01', format('%s.%I must be widened, which Citus does not do while it has a sequence', tbl, col),
           format('Run: %sDROP DEFAULT; Then adopt the table.', alter_column), NULL
    FROM changed
    WHERE is_narrow AND NOT (is_moving OR is_identity) AND (tbl, num) IN (SELECT * FROM snowflake_id.counted_columns())
      -- Dropping a column's own sequence drops the default too.
      AND (tbl, col) NOT IN (SELECT tbl, col FROM snowflake_id.citus_narrow_sequences(plan))

    UNION ALL
    SELECT 4, '2BP01', format('%s.%I must be widened, which Citus does not do while it owns sequence %s', tbl, col, sequence),
           format('Give whatever else uses that sequence another, and run: DROP SEQUENCE %s CASCADE; '
                  'Then adopt the table with snowflake_adopt().', sequence), NULL
    FROM snowflake_id.citus_narrow_sequences(plan) WHERE NOT droppable

    UNION ALL
    -- A default and an identity are in each node's catalog, and not in the shards. These come last,
    -- because their steps start the new IDs.
    SELECT 5, '0A000',
           format('%s.%I is %s, whose default Citus does not change', tbl, col,
                  CASE WHEN is_identity THEN 'an identity' ELSE 'the distribution column' END),
           format('Until each node reports success, run: %s Then adopt the table, which widens what references it.',
                  snowflake_id.on_every_node(concat(
                      CASE WHEN is_identity THEN alter_column || 'DROP IDENTITY IF EXISTS; ' END,
                      alter_column, 'SET DEFAULT ', snowflake_id.default_call(plan.layout)))), NULL
    FROM changed WHERE NOT is_narrow AND (is_identity OR is_distribution_column)
$$;
COMMENT ON FUNCTION snowflake_id.citus_column_obstacles IS 'the columns that Citus does not alter, with the steps that do';

-- Each node has its own clock and counter, so each does what require_room() has done on this one.
CREATE OR REPLACE FUNCTION snowflake_id.require_room_on_workers(tbl regclass, top bigint, layout snowflake_layout, draw boolean)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    command text := format(
        'SELECT CASE WHEN %1$L > @extschema@.snowflake_max_id(snowflake_id.next_time(%2$L), %2$L) THEN ''behind'' '
        'WHEN %3$L THEN snowflake_id.draw_above(%1$L, %2$L)::text END', top, layout, draw);
BEGIN
    PERFORM snowflake_id.refuse('55000', concat('adopt ', tbl),
        CASE WHEN success THEN format('it holds ID %s, and new IDs of Citus node %s:%s would start below that', top, nodename, nodeport)
             ELSE format('Citus node %s:%s could not say where its new IDs would start', nodename, nodeport) END,
        CASE WHEN success THEN snowflake_id.advance_hint(top, layout, every_node => true)
             ELSE 'See that it is running, and can generate IDs.' END,
        CASE WHEN NOT success THEN result END)
    FROM run_command_on_workers(command) WHERE NOT success OR result = 'behind';
END
$$;
COMMENT ON FUNCTION snowflake_id.require_room_on_workers IS 'refuses a table of Citus whose IDs a worker could issue again';

-- Returns the statements that must come before any other, and has run them.
CREATE OR REPLACE FUNCTION snowflake_id.prepare_citus_adoption(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
SET jit = off
AS $$
DECLARE
    attempt text := snowflake_id.attempt_of(plan.keys);
BEGIN
    IF NOT EXISTS (SELECT FROM snowflake_id.citus_columns(plan.moving || plan.narrow)) THEN
        RETURN;
    END IF;
    RETURN NEXT snowflake_id.use_one_connection_per_node();

    PERFORM snowflake_id.refuse(state, attempt, cause, hint) FROM snowflake_id.citus_numbering_obstacles(plan.layout) ORDER BY cause;
    IF EXISTS (SELECT FROM snowflake_id.citus_column_obstacles(plan)) THEN
        -- The steps in the hint don't look at the IDs, so they are given only if new ones have room.
        PERFORM snowflake_id.require_room(plan, draw => false, explain => false);
        PERFORM snowflake_id.refuse(state, attempt, cause,
            concat_ws(' ', hint, snowflake_id.undistributed_steps(to_undistribute, 'adopt', plan.narrow)),
            string_agg('Also, ' || cause || '.', chr(10)) OVER following)
        FROM snowflake_id.citus_column_obstacles(plan)
        WINDOW following AS (ORDER BY rank, cause COLLATE "C" ROWS BETWEEN 1 FOLLOWING AND 20 FOLLOWING);
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.prepare_citus_adoption IS 'refuses what Citus would, and readies the transaction for the rest';

-- From adopt/cautions.sql.

-- What an adoption can't follow or judge, and so points out.

CREATE OR REPLACE FUNCTION snowflake_id.objects_to_check(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH holder AS (SELECT * FROM unnest(plan.holders))
    SELECT pg_describe_object(pg_constraint.tableoid, oid, 0)
    FROM holder JOIN pg_constraint ON conrelid = tbl AND num = ANY (conkey)
    WHERE contype = 'c' AND conislocal AND snowflake_id.tag_in(conname) IS NULL
    UNION
    SELECT format('domain %s', type) FROM holder JOIN pg_type ON oid = type WHERE typtype = 'd'
    UNION
    SELECT format('the expression in index %s', indexrelid::regclass)
    FROM holder
    JOIN pg_index ON indrelid = tbl AND indexprs IS NOT NULL AND NOT inherited
    JOIN pg_depend ON (classid, objid, refobjid, refobjsubid) = ('pg_class'::regclass, indexrelid, tbl, num)
    WHERE num <> ALL (indkey)
    UNION
    SELECT format('the partitioning of %s', tbl)
    FROM holder JOIN pg_partitioned_table ON partrelid = tbl
    WHERE num = ANY (partattrs) AND partstrat = 'l' AND partdefid = 0
    UNION
    SELECT format('foreign table %s', tbl)
    FROM holder JOIN pg_foreign_table ON ftrelid = tbl
    UNION
    -- A generated column that holds the key, or is computed from it.
    SELECT format('generated column %s.%I', tbl, attname)
    FROM holder
    JOIN pg_attribute ON attrelid = tbl AND attgenerated <> '' AND attinhcount = 0
    JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    JOIN pg_depend ON (classid, objid, refobjid, refobjsubid) = (pg_attrdef.tableoid, oid, tbl, num)
    UNION
    -- The bits of FOR EACH ROW, BEFORE and INSERT: such a trigger may set the key itself.
    SELECT pg_describe_object(tableoid, oid, 0)
    FROM pg_trigger
    WHERE tgrelid IN (SELECT tbl FROM snowflake_id.key_members(plan.moving))
      AND tgtype & 7 = 7 AND tgparentid = 0 AND snowflake_id.tag_in(tgname) IS NULL
    ORDER BY 1
$$;
COMMENT ON FUNCTION snowflake_id.objects_to_check IS 'what may not cope with a key''s new values';

CREATE OR REPLACE FUNCTION snowflake_id.range_partitioned_holders(plan snowflake_id.adoption)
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

CREATE OR REPLACE FUNCTION snowflake_id.narrowing_objects(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    SELECT object FROM (
        SELECT CASE kind WHEN 'query' THEN pg_describe_object('pg_class'::regclass, relation, 0)
                         ELSE pg_describe_object(classid, objid, 0) END,
               CASE kind WHEN 'query' THEN pg_get_viewdef(relation)
                         ELSE ARRAY(SELECT snowflake_id.attachment_statements(kind, objid))::text END
        FROM snowflake_id.dependents(plan)
        WHERE kind IN ('query', 'rule', 'policy', 'trigger')
        UNION ALL
        SELECT format('the default of %s.%I', tbl, col), pg_get_expr(adbin, adrelid)
        FROM unnest(plan.narrow) JOIN pg_attrdef ON (adrelid, adnum) = (tbl, num)
        WHERE NOT inherited AND (tbl, num) NOT IN (SELECT tbl, num FROM unnest(plan.keys))
    ) AS definitions (object, definition)
    -- A cast of a constant is printed without parentheses.
    WHERE definition ~ '\)::(integer|smallint)\M'
    ORDER BY object COLLATE "C"
$$;
COMMENT ON FUNCTION snowflake_id.narrowing_objects IS
    'what keeps a cast to integer beside a widened column, such as a policy that reads a user''s ID from a setting';

CREATE OR REPLACE FUNCTION snowflake_id.name_endings(identifier text)
RETURNS SETOF text LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE ROWS 3
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    SELECT array_to_string(words[first:], '')
    FROM regexp_split_to_array(lower(regexp_replace(identifier, '([a-z0-9])([A-Z])', '\1_\2', 'g')), '[_ ]+') AS words,
         generate_subscripts(words, 1) AS first
$$;
COMMENT ON FUNCTION snowflake_id.name_endings IS 'a name''s last words, run together: lastUserId gives id, userid and lastuserid';

CREATE OR REPLACE FUNCTION snowflake_id.names_for_keys(keys snowflake_id.table_column[])
RETURNS TABLE (ending text, key text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH key AS (
        SELECT format('%s.%I', tbl, col) AS key, relname, translate(lower(col), '_ ', '') AS own_name
        FROM unnest(keys) JOIN pg_class ON oid = tbl
    )
    -- The table shop_categories gives categoryid, shopcategoryid, categoryids and so on.
    SELECT stem || suffix, key
    FROM key,
         snowflake_id.name_endings(relname) AS noun,
         unnest(ARRAY[noun, regexp_replace(noun, 's$', ''), regexp_replace(noun, 'es$', ''),
                      regexp_replace(noun, 'ies$', 'y'), regexp_replace(noun, 'people$', 'person')]) AS stem,
         unnest(ARRAY['id', 'ids', own_name]) AS suffix
    WHERE stem <> ''
    UNION
    SELECT own_name, key FROM key WHERE own_name NOT IN ('id', 'pk', 'key', 'no', 'num', 'number')
$$;
COMMENT ON FUNCTION snowflake_id.names_for_keys IS 'how the name of something that holds one of some keys would end';

CREATE OR REPLACE FUNCTION snowflake_id.unlinked_integers(plan snowflake_id.adoption)
RETURNS TABLE (is_column boolean, object text, identifier text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH routine AS (
        SELECT * FROM pg_proc
        WHERE pronamespace NOT IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)
          AND oid NOT IN (SELECT objid FROM pg_depend WHERE (classid, deptype) = ('pg_proc'::regclass, 'e'))
    ), narrow_type AS MATERIALIZED (SELECT snowflake_id.narrow_types()::oid)
    SELECT true, format('%s.%I is %s and has no foreign key', tbl, attname, atttypid::regtype), attname::text
    FROM snowflake_id.user_tables() JOIN pg_attribute ON attrelid = tbl
    WHERE attnum > 0 AND attinhcount = 0 AND atttypid IN (TABLE narrow_type)
      AND (tbl, attnum) NOT IN (SELECT tbl, num FROM unnest(plan.holders))
      AND (tbl, attnum) NOT IN (SELECT * FROM snowflake_id.counted_columns())
      AND (tbl, attnum) NOT IN (SELECT coalesce(pg_partition_root(conrelid), conrelid), unnest(conkey)
                                FROM pg_constraint WHERE contype = 'f')
    UNION ALL
    SELECT false,
           format('function %s has the %s %s %I', oid::regprocedure, type::regtype,
                  CASE WHEN mode IN ('o', 't') THEN 'result' ELSE 'argument' END, name),
           name
    FROM routine, unnest(coalesce(proallargtypes, proargtypes::oid[]), proargnames, proargmodes) AS argument (type, name, mode)
    WHERE type IN (TABLE narrow_type) AND name <> ''
    UNION ALL
    SELECT false, format('function %s returns %s', oid::regprocedure, prorettype::regtype), proname::text
    FROM routine
    WHERE prorettype IN (TABLE narrow_type)
$$;
COMMENT ON FUNCTION snowflake_id.unlinked_integers IS
    'the narrow columns, arguments and results that no foreign key ties to a table';

CREATE OR REPLACE FUNCTION snowflake_id.suspected_holders(plan snowflake_id.adoption, whole_database boolean)
RETURNS TABLE (is_column boolean, suspicion text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH named AS MATERIALIZED (
        SELECT ending COLLATE "C", min(key) AS key FROM snowflake_id.names_for_keys(plan.keys) GROUP BY 1
    ), suspect AS MATERIALIZED (
        SELECT *, snowflake_id.name_endings(identifier) COLLATE "C" AS ending FROM snowflake_id.unlinked_integers(plan)
    )
    SELECT DISTINCT ON (object) is_column, format('%s, but looks as if it holds %s', object, coalesce(key, 'a key'))
    FROM suspect LEFT JOIN named USING (ending)
    -- When every key moves, a name like deleted_by_id or created_by is enough.
    WHERE key IS NOT NULL
       OR whole_database AND ending IN ('id', 'ids', 'by') AND NOT (is_column AND lower(identifier) = ending)
    ORDER BY object, key IS NULL, length(ending) DESC
$$;
COMMENT ON FUNCTION snowflake_id.suspected_holders IS 'what is named after a key, is too narrow for it, and would not be widened';

CREATE OR REPLACE FUNCTION snowflake_id.side_effects(plan snowflake_id.adoption)
RETURNS TABLE (effect text, hint text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('publication %I will send IDs that need bigint', pubname) COLLATE "C",
           'Widen the columns on its subscribers first, or replication stops at the first new row.'
    FROM pg_publication_tables
    JOIN (SELECT schema_name, table_name FROM unnest(plan.narrow) JOIN snowflake_id.user_tables() USING (tbl)) AS widened
        ON (schema_name, table_name) = (schemaname, tablename)
    UNION
    SELECT format('foreign key %I of %s has disabled triggers, and will be enforced again', conname, conrelid::regclass),
           'If it must not be, drop it first.'
    FROM snowflake_id.narrow_dependencies(plan)
    JOIN pg_constraint ON (classid, objid) = (pg_constraint.tableoid, oid) AND contype = 'f'
    JOIN pg_trigger ON tgconstraint = objid
    WHERE tgenabled IN ('D', 'R')
    ORDER BY 1
$$;
COMMENT ON FUNCTION snowflake_id.side_effects IS 'what a widening changes beyond the types of columns';

CREATE OR REPLACE FUNCTION snowflake_id.give_cautions(plan snowflake_id.adoption, whole_database boolean)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
SET jit = off
AS $$
DECLARE
    object text;
    finding record;
BEGIN
    FOR object IN SELECT snowflake_id.objects_to_check(plan) LOOP
        RAISE NOTICE 'check that % suits snowflake IDs', object;
    END LOOP;
    FOR finding IN
        SELECT tbl, col FROM unnest(plan.moving) JOIN pg_attribute ON (attrelid, attnum) = (tbl, num)
        WHERE attidentity = 'a'
    LOOP
        RAISE NOTICE '%.% will accept explicit values, which GENERATED ALWAYS refused', finding.tbl, quote_ident(finding.col);
    END LOOP;
    FOR finding IN SELECT * FROM snowflake_id.range_partitioned_holders(plan) LOOP
        RAISE WARNING '% is partitioned by ranges of %, whose values will grow with time and not with rows',
            finding.tbl, quote_ident(finding.col)
        USING HINT = 'Ranges that suited a serial last microseconds. Take the bounds of new partitions from snowflake_min_id().';
    END LOOP;
    FOR finding IN SELECT * FROM snowflake_id.suspected_holders(plan, whole_database) LOOP
        RAISE WARNING '%', finding.suspicion USING HINT = CASE
            WHEN finding.is_column THEN 'If it does, change it to bigint, or match it with the also_widen of snowflake_adopt_all().'
            ELSE 'If it does, change it to bigint, and the function''s variables too.' END;
    END LOOP;
    FOR object IN SELECT snowflake_id.narrowing_objects(plan) LOOP
        RAISE WARNING '% casts a value to integer or smallint', object USING HINT = 'If that value is a key, cast it to bigint.';
    END LOOP;
    FOR finding IN SELECT * FROM snowflake_id.side_effects(plan) LOOP
        RAISE WARNING '%', finding.effect USING HINT = finding.hint;
    END LOOP;
    IF cardinality(plan.narrow) > 0 THEN
        RAISE WARNING 'prepared statements that return a widened column must be prepared again'
        USING HINT = 'Until then they fail with "cached plan must not change result type". Have clients and pools reconnect.';
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.give_cautions IS 'raises the notices and warnings that every form of adoption gives';

-- From adopt/offline.sql.

-- Adoption in one transaction: snowflake_adopt() and snowflake_adopt_all().

CREATE OR REPLACE FUNCTION snowflake_id.lock_statements(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET quote_all_identifiers = off
SET enable_nestloop = off
SET jit = off
AS $$
    WITH changed (tbl) AS (
        SELECT tbl::oid FROM unnest(plan.moving || plan.narrow)
        UNION
        SELECT relation FROM snowflake_id.dependents(plan)
        UNION
        -- Widening a column makes its foreign keys again, which locks the tables at both ends.
        SELECT unnest(ARRAY[conrelid, confrelid])
        FROM snowflake_id.narrow_dependencies(plan)
        JOIN pg_constraint ON (classid, objid) = (pg_constraint.tableoid, oid)
    )
    -- A query locks a view before what the view reads, so the same order avoids deadlocks. Giving a
    -- view to its own owner locks it alone, where LOCK would take every table that it reads.
    SELECT statement FROM (
        SELECT depth, format('ALTER %s %s OWNER TO %s', noun, relation, relowner::regrole)
        FROM snowflake_id.dependent_views(plan) JOIN pg_class ON oid = relation
        UNION
        SELECT 0, format('LOCK TABLE %s IN ACCESS EXCLUSIVE MODE', oid::regclass)
        FROM pg_class
        WHERE oid IN (SELECT coalesce(pg_partition_root(tbl), tbl) FROM changed)
          AND relkind IN ('r', 'p') AND pg_has_role(relowner, 'USAGE')
    ) AS locks (depth, statement)
    ORDER BY depth DESC, statement COLLATE "C"
$$;
COMMENT ON FUNCTION snowflake_id.lock_statements IS 'locks all that an adoption changes: views from the outermost in, then tables by name';

CREATE OR REPLACE FUNCTION snowflake_id.widening_statements(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- One statement for all of a table's columns rewrites it once.
    SELECT format('ALTER TABLE %s %s', tbl, string_agg(
               format('ALTER COLUMN %I TYPE bigint%s', col, CASE WHEN type::text LIKE '%[]' THEN '[]' END),
               ', ' ORDER BY num))
    FROM unnest(plan.narrow)
    WHERE NOT inherited
    GROUP BY tbl
    ORDER BY tbl NOT IN (SELECT tbl FROM unnest(plan.keys)), tbl::text COLLATE "C"
$$;
COMMENT ON FUNCTION snowflake_id.widening_statements IS 'changes the narrow columns to bigint';

CREATE OR REPLACE FUNCTION snowflake_id.offline_statements(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET quote_all_identifiers = off
SET enable_nestloop = off
SET jit = off
-- The constants in views and policies must read back as they are.
SET DateStyle = ISO
SET IntervalStyle = postgres
SET extra_float_digits = 3
AS $$
BEGIN
    RETURN QUERY SELECT snowflake_id.drop_statements(plan) WHERE plan.rebuilds;
    RETURN QUERY SELECT snowflake_id.citus_sequence_statements(plan);
    RETURN QUERY SELECT statement FROM snowflake_id.default_statements(plan) WHERE NOT after_widening;
    RETURN QUERY SELECT statement FROM snowflake_id.partition_not_null_statements(plan) WHERE NOT after_widening;
    RETURN QUERY SELECT snowflake_id.widening_statements(plan);
    RETURN QUERY SELECT statement FROM snowflake_id.partition_not_null_statements(plan) WHERE after_widening;
    RETURN QUERY SELECT snowflake_id.citus_index_statements(plan);
    RETURN QUERY SELECT snowflake_id.remade_index_statements(plan);
    RETURN QUERY SELECT snowflake_id.remade_object_statements(plan);
    RETURN QUERY SELECT statement FROM snowflake_id.default_statements(plan) WHERE after_widening;
    IF plan.rebuilds THEN
        -- Widening discards a column's statistics, which the refresh of a materialized view needs.
        -- Citus can't analyze shards that the same transaction has changed.
        RETURN QUERY SELECT DISTINCT format('ANALYZE %s', coalesce(pg_partition_root(tbl), tbl)) COLLATE "C"
                     FROM unnest(plan.narrow) WHERE tbl NOT IN (SELECT tbl FROM snowflake_id.citus_tables()) ORDER BY 1;
        RETURN QUERY SELECT snowflake_id.rebuild_statements(plan);
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.offline_statements IS 'what an adoption in one transaction runs, once it has its locks';

-- A rewrite locks what it drops and what it makes, which comes to about three locks for each object
-- that depends on the table. Running out would waste all the rewriting that came before.
CREATE OR REPLACE FUNCTION snowflake_id.warn_of_many_locks(plan snowflake_id.adoption)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    connections integer := current_setting('max_connections');
    locks bigint := (SELECT 3 * count(DISTINCT (classid, objid)) FROM pg_depend
                     WHERE refclassid = 'pg_class'::regclass AND refobjid IN (SELECT tbl FROM unnest(plan.narrow)));
BEGIN
    IF locks > connections * current_setting('max_locks_per_transaction')::bigint THEN
        RAISE WARNING 'this needs about % locks, and may fail with "out of shared memory"', locks
        USING HINT = format('Raise max_locks_per_transaction to %s, or adopt fewer tables at a time.', 2 * locks / connections);
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.warn_of_many_locks IS 'warns of an adoption that may not fit in the server''s lock table';

CREATE OR REPLACE FUNCTION snowflake_id.announce_offline(plan snowflake_id.adoption)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
SET jit = off
AS $$
DECLARE
    message text;
BEGIN
    FOR message IN
        (SELECT format('%s.%I already has snowflake keys', tbl, col) FROM unnest(plan.keys)
         WHERE tbl NOT IN (SELECT tbl FROM unnest(plan.moving)))
        UNION ALL
        (SELECT format('table %s will be locked and rewritten%s', coalesce(pg_partition_root(tbl), tbl),
                       CASE WHEN pg_partition_root(tbl) IS NOT NULL THEN ', with its partitions' END)
         FROM unnest(plan.narrow) GROUP BY 1 ORDER BY 1)
        UNION ALL
        (SELECT format('sequence %s will be dropped, because Citus widens no column that has one', sequence)
         FROM snowflake_id.citus_narrow_sequences(plan) ORDER BY 1)
        UNION ALL
        (SELECT format('materialized view %s will be refreshed', relation)
         FROM snowflake_id.dependent_views(plan) JOIN pg_class ON oid = relation
         WHERE plan.rebuilds AND relkind = 'm' AND relispopulated ORDER BY 1)
    LOOP
        RAISE NOTICE '%', message;
    END LOOP;
    PERFORM snowflake_id.warn_of_many_locks(plan);
END
$$;
COMMENT ON FUNCTION snowflake_id.announce_offline IS 'says what an adoption in one transaction will take time over';

-- The statements fire the user's event triggers and constraints, which need the caller's
-- search_path. So this function and its callers keep it, qualify every name, and use no operator.
CREATE OR REPLACE FUNCTION snowflake_id.run_statements(attempt text, statements text[], dry_run boolean)
RETURNS SETOF text LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
AS $$
DECLARE
    statement pg_catalog.text;
    detail pg_catalog.text;
    hint pg_catalog.text;
BEGIN
    FOREACH statement IN ARRAY statements LOOP
        RETURN NEXT pg_catalog.concat(statement, ';');
        CONTINUE WHEN dry_run;
        EXECUTE statement;
    END LOOP;
EXCEPTION
    WHEN object_in_use THEN
        PERFORM snowflake_id.refuse(SQLSTATE, attempt, SQLERRM,
            'Close cursors and run SET CONSTRAINTS ALL IMMEDIATE, or use a transaction of its own.');
    WHEN internal_error THEN
        -- Citus has no SQLSTATE for a transaction that has already used several connections to one node.
        GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
        IF hint OPERATOR(pg_catalog.~) 'citus.multi_shard_modify_mode' THEN
            PERFORM snowflake_id.refuse('25001', attempt, SQLERRM, 'Use a transaction of its own.');
        END IF;
        RAISE;
    WHEN feature_not_supported OR syntax_error_or_access_rule_violation OR dependent_objects_still_exist
      OR data_exception OR integrity_constraint_violation THEN
        GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
        PERFORM snowflake_id.refuse(SQLSTATE, attempt, SQLERRM,
            pg_catalog.concat('Nothing was changed. Remove what stands in the way of: ', statement), detail);
END
$$;
COMMENT ON FUNCTION snowflake_id.run_statements IS 'returns statements, and runs them unless this is a dry run';

CREATE OR REPLACE FUNCTION snowflake_id.changes_nothing(plan snowflake_id.adoption)
RETURNS boolean LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT cardinality(plan.moving) + cardinality(plan.narrow) = 0
$$;
COMMENT ON FUNCTION snowflake_id.changes_nothing IS 'whether an adoption is complete already';

CREATE OR REPLACE FUNCTION snowflake_id.adopt_offline(
    keys snowflake_id.table_column[],
    layout snowflake_layout,
    also_widen text,
    rebuilds boolean,
    whole_database boolean,
    dry_run boolean
)
RETURNS SETOF text LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
AS $$
DECLARE
    attempt pg_catalog.text := snowflake_id.attempt_of(keys);
    plan snowflake_id.adoption := snowflake_id.plan_adoption(keys, layout, also_widen, rebuilds);
BEGIN
    IF snowflake_id.changes_nothing(plan) THEN
        PERFORM snowflake_id.announce_offline(plan);
        RETURN;
    END IF;
    -- Before any lock, so that an adoption which is refused holds up nobody.
    PERFORM snowflake_id.require_no_obstacle(plan);
    PERFORM snowflake_id.require_fresh_snapshots(attempt) WHERE NOT dry_run;
    RETURN QUERY SELECT snowflake_id.prepare_citus_adoption(plan);

    -- Both forms take the locks, but only snowflake_adopt_all() lists them among its statements.
    IF rebuilds THEN
        RETURN QUERY SELECT * FROM snowflake_id.run_statements(attempt, ARRAY(SELECT snowflake_id.lock_statements(plan)), dry_run);
    ELSIF NOT dry_run THEN
        PERFORM snowflake_id.run_statements(attempt, ARRAY(SELECT snowflake_id.lock_statements(plan)), dry_run);
    END IF;
    IF NOT dry_run THEN
        -- From here on, no row and no new foreign key can get in before the new default does.
        -- One may have got in while this waited for the locks, so it looks again.
        plan := snowflake_id.plan_adoption(keys, layout, also_widen, rebuilds);
        PERFORM snowflake_id.require_no_obstacle(plan);
    END IF;

    PERFORM snowflake_id.require_room(plan, draw => NOT dry_run, explain => true);
    PERFORM snowflake_id.announce_offline(plan);
    PERFORM snowflake_id.give_cautions(plan, whole_database);
    RETURN QUERY SELECT * FROM snowflake_id.run_statements(attempt, ARRAY(SELECT snowflake_id.offline_statements(plan)), dry_run);
END
$$;
COMMENT ON FUNCTION snowflake_id.adopt_offline IS 'checks, locks and adopts some keys';

CREATE OR REPLACE FUNCTION snowflake_id.check_also_widen(also_widen text)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
SET jit = off
AS $$
DECLARE
    hint text := 'Write a regular expression over schema.table.column, such as ''_id$'', or leave it out.';
BEGIN
    IF '' ~ also_widen THEN
        RAISE 'also_widen "%" matches an empty name, and so every column', also_widen
        USING ERRCODE = 'invalid_parameter_value', HINT = hint;
    ELSIF NOT EXISTS (SELECT FROM snowflake_id.matching_columns(also_widen)) THEN
        RAISE WARNING 'also_widen "%" matches no smallint or integer column', also_widen USING HINT = hint;
    END IF;
EXCEPTION WHEN invalid_regular_expression THEN
    RAISE 'also_widen "%" is an %', also_widen, SQLERRM USING ERRCODE = SQLSTATE, HINT = hint;
END
$$;
COMMENT ON FUNCTION snowflake_id.check_also_widen IS 'refuses or warns of an also_widen that cannot be what was meant';

CREATE OR REPLACE FUNCTION snowflake_adopt(
    tbl regclass,
    col name DEFAULT NULL,
    layout snowflake_layout DEFAULT 'twitter',
    dry_run boolean DEFAULT false
)
RETURNS SETOF text LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
AS $$
BEGIN
    PERFORM snowflake_id.require_arguments('tbl, layout and dry_run', pg_catalog.num_nulls(tbl, layout, dry_run));
    RETURN QUERY SELECT * FROM snowflake_id.adopt_offline(
        ARRAY[snowflake_id.chosen_key(tbl, col)], layout,
        also_widen => NULL, rebuilds => false, whole_database => false, dry_run => dry_run);
END
$$;
COMMENT ON FUNCTION snowflake_adopt IS
    'moves a serial or identity key to snowflake IDs, and returns the statements that do it';

CREATE OR REPLACE FUNCTION snowflake_adopt_all(
    tables regclass[] DEFAULT NULL,
    layout snowflake_layout DEFAULT 'twitter',
    also_widen text DEFAULT NULL,
    dry_run boolean DEFAULT false
)
RETURNS SETOF text LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
AS $$
BEGIN
    PERFORM snowflake_id.require_arguments('layout and dry_run', pg_catalog.num_nulls(layout, dry_run));
    PERFORM snowflake_id.check_also_widen(also_widen);
    RETURN QUERY SELECT * FROM snowflake_id.adopt_offline(
        coalesce(snowflake_id.keys_of(tables), snowflake_id.every_key(layout)), layout,
        also_widen, rebuilds => true, whole_database => tables IS NULL, dry_run => dry_run);
END
$$;
COMMENT ON FUNCTION snowflake_adopt_all IS
    'moves many keys to snowflake IDs, makes their views again, and returns the statements that do it';

-- From adopt/unadopt.sql.

-- snowflake_unadopt(): from snowflake IDs back to a sequence.

CREATE OR REPLACE FUNCTION snowflake_id.spare_sequence(key snowflake_id.table_column)
RETURNS regclass LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT min(seqrelid)
    FROM pg_depend AS owned JOIN pg_sequence ON (classid, objid) = ('pg_class'::regclass, seqrelid)
    WHERE (refclassid, refobjid, refobjsubid, deptype) = ('pg_class'::regclass, key.tbl, key.num, 'a')
      AND seqincrement > 0
      AND (seqtypid = 'int8'::regtype OR seqrelid NOT IN (SELECT snowflake_id.citus_sequences()))
      AND NOT EXISTS (SELECT FROM pg_depend WHERE (refclassid, refobjid) = (owned.classid, owned.objid))
$$;
COMMENT ON FUNCTION snowflake_id.spare_sequence IS 'the sequence that an adopted serial left behind, if nothing else uses it';

CREATE OR REPLACE FUNCTION snowflake_id.new_sequence_name(key snowflake_id.table_column)
RETURNS text LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    relation pg_class := (SELECT pg_class FROM pg_class WHERE oid = key.tbl);
    candidate text;
    tries integer := 0;
BEGIN
    LOOP
        candidate := format('%s.%I', relation.relnamespace::regnamespace,
            snowflake_id.with_suffix(concat(relation.relname, '_', key.col), concat('_seq', nullif(tries, 0))));
        EXIT WHEN to_regclass(candidate) IS NULL AND to_regtype(candidate) IS NULL;
        tries := tries + 1;
    END LOOP;
    RETURN candidate;
END
$$;
COMMENT ON FUNCTION snowflake_id.new_sequence_name IS 'a free name for a key''s sequence, as serial would choose it';

CREATE OR REPLACE FUNCTION snowflake_id.unadoption_statements(key snowflake_id.table_column)
RETURNS SETOF text LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET quote_all_identifiers = off
AS $$
DECLARE
    spare regclass := snowflake_id.spare_sequence(key);
    sequence text := coalesce(spare::text, snowflake_id.new_sequence_name(key));
    alter_column text := format('ALTER TABLE %s ALTER COLUMN %I', key.tbl, key.col);
    relation pg_class := (SELECT pg_class FROM pg_class WHERE oid = key.tbl);
    -- An identity can't be null or of a domain, and doesn't reach every partition or child. Citus
    -- starts one again from 1 when it takes a local table into its metadata.
    identity_fits boolean :=
        key.type = 'int8'::regtype AND relation.relkind = 'r' AND NOT snowflake_id.has_citus()
        AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhparent = key.tbl)
        AND (SELECT attnotnull FROM pg_attribute WHERE (attrelid, attnum) = (key.tbl, key.num));
BEGIN
    IF spare IS NOT NULL THEN
        -- This also gives the sequence new storage, so that a rollback undoes the setval() below.
        RETURN QUERY SELECT format('ALTER SEQUENCE %s AS bigint NO MAXVALUE NO CYCLE', sequence)
                     WHERE spare NOT IN (SELECT snowflake_id.citus_sequences());
    ELSIF identity_fits THEN
        RETURN NEXT format('%s DROP DEFAULT', alter_column);
        RETURN NEXT format('%s ADD GENERATED BY DEFAULT AS IDENTITY (SEQUENCE NAME %s)', alter_column, sequence);
    ELSE
        RETURN NEXT format('CREATE SEQUENCE %s', sequence);
        RETURN NEXT format('ALTER SEQUENCE %s OWNER TO %s', sequence, relation.relowner::regrole);
        RETURN NEXT format('ALTER SEQUENCE %s OWNED BY %s.%I', sequence, key.tbl, key.col);
    END IF;
    IF spare IS NOT NULL OR NOT identity_fits THEN
        -- Whoever could insert must still be able to, and may have got that right since the adoption.
        RETURN QUERY
            SELECT DISTINCT format('GRANT USAGE ON SEQUENCE %s TO %s', sequence, snowflake_id.role_name(grantee))
            FROM snowflake_id.key_members(ARRAY[key]),
                 LATERAL (SELECT relacl FROM pg_class WHERE oid = tbl
                          UNION ALL SELECT attacl FROM pg_attribute WHERE attrelid = tbl) AS lists (acl),
                 aclexplode(nullif(acl, '{}'))
            WHERE privilege_type = 'INSERT' AND grantee <> relation.relowner
              AND has_sequence_privilege(grantee, spare, 'USAGE, UPDATE') IS NOT TRUE
            ORDER BY 1;
        RETURN NEXT format('%s SET DEFAULT pg_catalog.nextval(%L)', alter_column, sequence);
    END IF;
    RETURN NEXT format('SELECT pg_catalog.setval(%1$L, pg_catalog.max(%2$I)) FROM %3$s '
                       'HAVING pg_catalog.max(%2$I) >= (SELECT last_value FROM %1$s)', sequence, key.col, key.tbl);
END
$$;
COMMENT ON FUNCTION snowflake_id.unadoption_statements IS 'what snowflake_unadopt() runs';

CREATE OR REPLACE FUNCTION snowflake_id.prepare_unadoption(tbl regclass, col name, dry_run boolean, OUT attempt text, OUT statements text[])
RETURNS record LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    key snowflake_id.table_column := snowflake_id.chosen_key(tbl, col, 'unadopt');
    plan snowflake_id.adoption := ROW(NULL, ARRAY[key], ARRAY[key], ARRAY[key], '{}', false);
    generated record;
BEGIN
    attempt := concat('unadopt ', tbl);
    PERFORM snowflake_id.refuse(state, attempt, cause, hint) FROM snowflake_id.privilege_obstacles(plan);
    IF NOT dry_run THEN
        PERFORM snowflake_id.require_fresh_snapshots(attempt);
        -- From here on, no greater ID can get in before the sequence is set.
        EXECUTE format('LOCK TABLE %s IN ACCESS EXCLUSIVE MODE', tbl);
    END IF;

    SELECT * INTO generated FROM snowflake_id.generated_columns(ARRAY[key.tbl]) AS drawn WHERE drawn.col = key.col;
    IF FOUND AND key.tbl IN (SELECT managed.tbl FROM snowflake_id.citus_tables() AS managed) THEN
        PERFORM snowflake_id.refuse('0A000', attempt, 'Citus does not alter the sequence or the identity of its tables',
            snowflake_id.undistributed_steps(tbl, 'unadopt'));
    ELSIF FOUND AND generated.bare IS NOT FALSE THEN
        statements := ARRAY(SELECT snowflake_id.unadoption_statements(key));
    ELSIF FOUND THEN
        PERFORM snowflake_id.refuse('55000', attempt,
            format('the default of %I, %s, does more than draw an ID', key.col, generated.expression),
            'Its values need not ascend, so a sequence cannot go on from them. Replace the default yourself.');
    ELSIF EXISTS (SELECT FROM snowflake_id.online_objects() WHERE tag = snowflake_id.online_tag(key)) THEN
        PERFORM snowflake_id.refuse('55000', attempt, 'its online adoption is not finished',
            'Run the steps of snowflake_abandon_adoption().');
    ELSIF (key.tbl, key.num) IN (SELECT * FROM snowflake_id.counted_columns()) THEN
        RAISE NOTICE '%.% already takes its values from a sequence', tbl, quote_ident(key.col);
    ELSE
        PERFORM snowflake_id.refuse('55000', attempt, format('column %I has no snowflake default', key.col),
            'Name the column that was adopted.');
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.prepare_unadoption IS 'checks and locks for snowflake_unadopt(), and returns its statements';

CREATE OR REPLACE FUNCTION snowflake_unadopt(tbl regclass, col name DEFAULT NULL, dry_run boolean DEFAULT false)
RETURNS SETOF text LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
AS $$
DECLARE
    prepared record;
BEGIN
    PERFORM snowflake_id.require_arguments('tbl and dry_run', pg_catalog.num_nulls(tbl, dry_run));
    prepared := snowflake_id.prepare_unadoption(tbl, col, dry_run);
    RETURN QUERY SELECT * FROM snowflake_id.run_statements(prepared.attempt, prepared.statements, dry_run);
END
$$;
COMMENT ON FUNCTION snowflake_unadopt IS
    'gives a key a sequence or an identity that goes on above its IDs, and returns the statements that do it';

-- From adopt/brief_locks.sql.

-- Takes strong locks without making the application wait long.
--
-- While a request for a lock waits, every later statement on that table waits behind it. So a try
-- lasts at most 200 ms for all of its tables together. Then it lets go of them all, and rests.

CREATE OR REPLACE FUNCTION snowflake_id.lock_before(deadline timestamptz, tbl regclass, mode text)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET lock_timeout = 0
AS $$
BEGIN
    PERFORM set_config('lock_timeout', greatest(1, ceil(extract(epoch FROM deadline - clock_timestamp()) * 1000))::text, true);
    EXECUTE format('LOCK TABLE ONLY %s IN %s MODE', tbl, mode);
END
$$;
COMMENT ON FUNCTION snowflake_id.lock_before IS 'locks a table, or raises lock_not_available at a deadline';

-- Never joins the queue. If it did, a reader that then asked to write would be cancelled as a deadlock.
CREATE OR REPLACE FUNCTION snowflake_id.lock_out_readers(deadline timestamptz, tbl regclass)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    LOOP
        BEGIN
            EXECUTE format('LOCK TABLE ONLY %s IN ACCESS EXCLUSIVE MODE NOWAIT', tbl);
            RETURN;
        EXCEPTION WHEN lock_not_available THEN
            IF clock_timestamp() > deadline THEN
                RAISE;
            END IF;
            PERFORM pg_sleep(0.001);
        END;
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_id.lock_out_readers IS 'takes the exclusive lock on a table whose writers are locked out already';

-- Any one order fails for ever against a steady stream of transactions that use the tables in
-- another, so the tries vary it. One stream needs more than an order: an insert into a referencing
-- table holds that table and then reads the key's. So every other try keeps the first table, which
-- is the key's, open to readers until it has the rest.
CREATE OR REPLACE FUNCTION snowflake_id.try_locks(deadline timestamptz, tables regclass[], mode text, try integer)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    readers_last boolean := try % 2 = 0 AND mode = 'ACCESS EXCLUSIVE' AND cardinality(tables) > 1;
    tbl regclass;
BEGIN
    IF readers_last THEN
        PERFORM snowflake_id.lock_before(deadline, tables[1], 'SHARE ROW EXCLUSIVE');
    END IF;
    FOR tbl IN
        SELECT listed FROM unnest(tables) WITH ORDINALITY AS listed
        WHERE ordinality > 1 OR NOT readers_last
        ORDER BY CASE WHEN try <= 2 THEN ordinality ELSE hashtext(concat(try, ' ', ordinality)) END
    LOOP
        PERFORM snowflake_id.lock_before(deadline, tbl, mode);
    END LOOP;
    IF readers_last THEN
        PERFORM snowflake_id.lock_out_readers(deadline, tables[1]);
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.try_locks IS 'one try of lock_briefly()';

CREATE OR REPLACE FUNCTION snowflake_id.lock_briefly(tables regclass[], mode text)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    try integer := 0;
    patience interval;
    next_notice timestamptz := '-infinity';
BEGIN
    LOOP
        try := try + 1;
        -- Most tries are short, because one that meets another order of locks can only time out.
        patience := CASE WHEN try % 5 = 0 THEN '200 ms' ELSE '40 ms' END;
        BEGIN
            -- Autovacuum gives way only to a request that has waited for deadlock_timeout. This lock
            -- can wait so long, because it conflicts with no reader or writer.
            PERFORM snowflake_id.lock_before(clock_timestamp() + 2 * current_setting('deadlock_timeout')::interval,
                                             tbl, 'SHARE UPDATE EXCLUSIVE')
            FROM unnest(tables) AS tbl;
            PERFORM snowflake_id.try_locks(clock_timestamp() + patience, tables, mode, try);
            EXIT;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            IF clock_timestamp() >= next_notice THEN
                RAISE NOTICE 'could not lock % at once, and will keep trying', array_to_string(tables, ', ')
                USING HINT = 'Look for long transactions in pg_stat_activity. It is safe to cancel this.';
                next_notice := clock_timestamp() + interval '10 s';
            END IF;
            PERFORM pg_sleep_for(3 * patience);
        END;
    END LOOP;
    -- The caller's statements may lock more, such as a sequence, and must not wait long either.
    SET LOCAL lock_timeout = '100ms';
END
$$;
COMMENT ON FUNCTION snowflake_id.lock_briefly IS 'locks tables, and tries again rather than hold up their users';

-- From adopt/backfill.sql.

-- Fills the shadows of the rows that nobody has written since their trigger was made.

-- The replica role costs no lock, but needs a privilege and doesn't stop every trigger. Otherwise
-- the triggers are disabled and enabled again inside the batch's transaction, so no writer finds them off.
CREATE OR REPLACE FUNCTION snowflake_id.silence_triggers(tbl regclass, OUT before text, OUT after text)
RETURNS record LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    only_ordinary boolean;
BEGIN
    -- From here on, no trigger can be added.
    EXECUTE format('LOCK TABLE ONLY %s IN ROW EXCLUSIVE MODE', tbl);
    SELECT format('ALTER TABLE %s ', tbl) || string_agg(format('DISABLE TRIGGER %I', tgname), ', '),
           format('ALTER TABLE %s ', tbl) || string_agg(format('%s TRIGGER %I', snowflake_id.firing_clause(tgenabled), tgname), ', '),
           bool_and(tgenabled = 'O')
    INTO before, after, only_ordinary
    FROM pg_trigger
    -- 16 is the bit of UPDATE.
    WHERE tgrelid = tbl AND tgtype & 16 <> 0 AND tgenabled <> 'D' AND NOT tgisinternal AND snowflake_id.tag_in(tgname) IS NULL;

    IF only_ordinary AND has_parameter_privilege('session_replication_role', 'SET') THEN
        before := 'SET LOCAL session_replication_role = replica';
        after := NULL;
    ELSIF before IS NOT NULL THEN
        PERFORM snowflake_id.lock_briefly(ARRAY[tbl], 'SHARE ROW EXCLUSIVE');
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.silence_triggers IS 'the statements around an update that keep the user''s triggers from firing';

CREATE OR REPLACE FUNCTION snowflake_id.batch_statements(
    tbl regclass, cols name[], shadows name[], page bigint, OUT fill text, OUT unfilled text, OUT next_page bigint)
RETURNS record LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH batch AS (
        -- Sixteen pages hold at most a few thousand rows.
        SELECT page + 16 AS next_page, string_agg(format('%I = %I', shadow, col), ', ') AS assignments,
               format('FROM ONLY %s WHERE ctid >= ''(%s,0)'' AND ctid < ''(%s,0)'' AND (%s)', tbl, page, page + 16,
                      string_agg(format('%I IS DISTINCT FROM %I', shadow, col), ' OR ')) AS rows
        FROM unnest(cols, shadows) AS pair (col, shadow)
    )
    -- To wait for one row would hold up all that the batch has locked, and could deadlock.
    SELECT format('UPDATE ONLY %s SET %s WHERE ctid = ANY (ARRAY(SELECT ctid %s FOR NO KEY UPDATE SKIP LOCKED))',
                  tbl, assignments, rows),
           format('SELECT EXISTS (SELECT %s)', rows), next_page
    FROM batch
$$;
COMMENT ON FUNCTION snowflake_id.batch_statements IS 'fills one batch of pages, and asks whether any of its rows were skipped';

CREATE OR REPLACE FUNCTION snowflake_id.after_batch(
    tbl regclass, pages bigint, next_page bigint, skipped boolean, INOUT page bigint, INOUT waits integer)
RETURNS record LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF skipped THEN
        waits := waits + 1;
        IF waits % 200 = 20 THEN
            RAISE NOTICE 'filling %: waiting for a transaction that has locked a row', tbl;
        END IF;
        RETURN;
    END IF;
    IF 20 * least(next_page, pages) / pages > 20 * page / pages THEN
        RAISE NOTICE 'filling %: % %% of % pages', tbl, 100 * least(next_page, pages) / pages, pages;
    END IF;
    page := next_page;
    waits := 0;
END
$$;
COMMENT ON FUNCTION snowflake_id.after_batch IS 'reports a backfill''s progress, and says where it goes on';

-- The update runs the user's checks and index expressions, which need the caller's search_path.
-- Each batch's commit waits for its WAL, so no backlog builds up in front of the application's commits.
CREATE OR REPLACE FUNCTION snowflake_id.fill_batch(
    tbl regclass, cols name[], shadows name[], pages bigint, INOUT page bigint, INOUT waits integer)
RETURNS record LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET enable_seqscan = off
SET jit = off
AS $$
DECLARE
    batch record := snowflake_id.batch_statements(tbl, cols, shadows, page);
    silence record;
    skipped boolean;
BEGIN
    -- After a batch that met a locked row, it rests here, and not at the end, where it would hold its locks.
    PERFORM pg_catalog.pg_sleep(0.05) WHERE waits::boolean;
    silence := snowflake_id.silence_triggers(tbl);
    EXECUTE coalesce(silence.before, '');
    EXECUTE batch.fill;
    EXECUTE coalesce(silence.after, '');
    EXECUTE batch.unfilled INTO skipped;
    SELECT * INTO page, waits FROM snowflake_id.after_batch(tbl, pages, batch.next_page, skipped, page, waits);
END
$$;
COMMENT ON FUNCTION snowflake_id.fill_batch IS 'fills the shadows in one batch of pages; waits counts the tries that met a locked row';

-- From adopt/swap.sql.

-- The last step of an online adoption, in which the shadows and copies take their originals' places.
-- It runs under exclusive locks, so none of its statements may read a table.

CREATE OR REPLACE FUNCTION snowflake_id.removal_statements(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT statement FROM (
        SELECT 1, format('ALTER TABLE %s DROP CONSTRAINT %I', tbl, conname)
        FROM snowflake_id.constraint_copies(plan) JOIN pg_constraint ON oid = original
        UNION ALL
        SELECT 2, format('DROP TRIGGER %I ON %s', sync_name, tbl) FROM snowflake_id.shadowed_tables(plan)
        UNION ALL
        SELECT 3, format('DROP FUNCTION %s.%I()', schema, sync_name) FROM snowflake_id.shadowed_tables(plan)
        UNION ALL
        -- Or a serial's sequence would be dropped with its column.
        SELECT 4, format('ALTER SEQUENCE %s OWNED BY %s.%I', seqrelid::regclass, tbl, shadow)
        FROM snowflake_id.shadows(plan)
        JOIN pg_depend ON (refclassid, refobjid, refobjsubid, deptype) = ('pg_class'::regclass, tbl, num, 'a')
        JOIN pg_sequence ON (classid, objid) = ('pg_class'::regclass, seqrelid)
        UNION ALL
        -- This drops the column's indexes too, and the check that it equals its shadow.
        SELECT 5, format('ALTER TABLE %s DROP COLUMN %I', tbl, col) FROM snowflake_id.shadows(plan)
    ) AS statements (step, statement)
    ORDER BY step, statement COLLATE "C"
$$;
COMMENT ON FUNCTION snowflake_id.removal_statements IS 'drops the narrow columns, and what kept their shadows in step';

CREATE OR REPLACE FUNCTION snowflake_id.column_takeover(plan snowflake_id.adoption, narrow snowflake_id.table_column)
RETURNS SETOF text LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
DECLARE
    alter_table text := format('ALTER TABLE %s ', narrow.tbl);
    attribute record;
    -- From PostgreSQL 18, NOT NULL is a constraint with a name.
    not_null pg_constraint := (SELECT pg_constraint FROM pg_constraint
                               WHERE (conrelid, contype, conkey[1]) = (narrow.tbl, 'n', narrow.num));
BEGIN
    SELECT attnotnull, attacl INTO attribute FROM pg_attribute WHERE (attrelid, attnum) = (narrow.tbl, narrow.num);
    RETURN NEXT alter_table || format('RENAME COLUMN %I TO %I', snowflake_id.online_name(plan, narrow.col, 'shadow'), narrow.col);
    IF attribute.attnotnull THEN
        -- The validated check spares this a read of the table, so it is dropped only afterwards.
        RETURN NEXT alter_table || CASE
            WHEN not_null.oid IS NULL THEN format('ALTER COLUMN %I SET NOT NULL', narrow.col)
            ELSE format('ADD CONSTRAINT %I %s', not_null.conname, pg_get_constraintdef(not_null.oid)) END;
        RETURN NEXT alter_table || format('DROP CONSTRAINT %I', snowflake_id.online_name(plan, narrow.col, 'not null'));
        RETURN QUERY SELECT snowflake_id.label_statements('pg_constraint'::regclass, not_null.oid);
    END IF;
    RETURN QUERY
        SELECT alter_table || format('ALTER COLUMN %I SET DEFAULT %s', narrow.col, pg_get_expr(adbin, adrelid))
        FROM pg_attrdef WHERE (adrelid, adnum) = (narrow.tbl, narrow.num) AND narrow <> ALL (plan.moving);
    RETURN QUERY SELECT snowflake_id.column_properties(narrow.tbl, narrow.num);
    RETURN QUERY SELECT snowflake_id.grant_statements(narrow.tbl, attribute.attacl, narrow.col);
    RETURN QUERY SELECT snowflake_id.label_statements('pg_class'::regclass, narrow.tbl, narrow.num);
END
$$;
COMMENT ON FUNCTION snowflake_id.column_takeover IS 'gives a shadow the name and the properties of its column';

CREATE OR REPLACE FUNCTION snowflake_id.index_takeover(plan snowflake_id.adoption, original regclass, copy name)
RETURNS SETOF text LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
DECLARE
    index pg_class := (SELECT pg_class FROM pg_class WHERE oid = original);
    key pg_constraint := (SELECT pg_constraint FROM pg_constraint WHERE conindid = original AND contype IN ('p', 'u'));
BEGIN
    IF key.oid IS NULL THEN
        RETURN NEXT format('ALTER INDEX %s.%I RENAME TO %I', index.relnamespace::regnamespace, copy, index.relname);
    ELSE
        RETURN NEXT format('ALTER TABLE %s ADD CONSTRAINT %I %s USING INDEX %I', key.conrelid::regclass, key.conname,
                           CASE key.contype WHEN 'p' THEN 'PRIMARY KEY' ELSE 'UNIQUE' END, copy);
        RETURN QUERY SELECT snowflake_id.label_statements('pg_constraint'::regclass, key.oid);
    END IF;
    -- An index has its own names for its columns, which \d shows.
    RETURN QUERY
        SELECT format('ALTER TABLE %s RENAME COLUMN %I TO %I', original, shadow, attname)
        FROM pg_index
        JOIN snowflake_id.shadows(plan) ON tbl = indrelid
        JOIN pg_attribute ON (attrelid, attnum) = (indexrelid, array_position(indkey::smallint[], num) + 1)
        WHERE indexrelid = original ORDER BY attnum;
    RETURN QUERY SELECT snowflake_id.index_properties(original);
    RETURN QUERY SELECT snowflake_id.label_statements('pg_class'::regclass, original);
END
$$;
COMMENT ON FUNCTION snowflake_id.index_takeover IS 'gives the copy of an index its name, its constraint and its properties';

CREATE OR REPLACE FUNCTION snowflake_id.constraint_takeover(original oid, copy name)
RETURNS SETOF text LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    old pg_constraint := (SELECT pg_constraint FROM pg_constraint WHERE oid = original);
BEGIN
    RETURN NEXT format('ALTER TABLE %s RENAME CONSTRAINT %I TO %I', old.conrelid::regclass, copy, old.conname);
    IF old.condeferrable AND NOT old.condeferred THEN
        RETURN NEXT format('ALTER TABLE %s ALTER CONSTRAINT %I DEFERRABLE INITIALLY IMMEDIATE', old.conrelid::regclass, old.conname);
    END IF;
    RETURN QUERY SELECT snowflake_id.label_statements('pg_constraint'::regclass, original);
END
$$;
COMMENT ON FUNCTION snowflake_id.constraint_takeover IS 'gives the copy of a constraint its name and its properties';

CREATE OR REPLACE FUNCTION snowflake_id.swap_statements(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    -- The originals go first, which frees their names. A column gets its NOT NULL before its primary
    -- key, which would otherwise read the table to check for nulls.
    RETURN QUERY SELECT statement FROM snowflake_id.default_statements(plan) WHERE NOT after_widening;
    RETURN QUERY SELECT snowflake_id.removal_statements(plan);
    RETURN QUERY SELECT snowflake_id.column_takeover(plan, narrow)
                 FROM (SELECT narrow FROM unnest(plan.narrow) AS narrow ORDER BY tbl, num) AS ordered;
    RETURN QUERY SELECT snowflake_id.index_takeover(plan, original, copy)
                 FROM (SELECT * FROM snowflake_id.index_copies(plan) ORDER BY original) AS ordered;
    RETURN QUERY SELECT snowflake_id.constraint_takeover(original, copy)
                 FROM (SELECT * FROM snowflake_id.constraint_copies(plan) ORDER BY original) AS ordered;
    RETURN QUERY SELECT statement FROM snowflake_id.default_statements(plan) WHERE after_widening;
END
$$;
COMMENT ON FUNCTION snowflake_id.swap_statements IS 'what the swap runs';

-- From adopt/steps.sql.

-- The steps of an online adoption, and whether the catalogs show each as done.
--
-- A step runs only if all before it are done, which begin_online_step() sees to. That can't guard
-- CREATE INDEX CONCURRENTLY, which must be a statement by itself. So the first step takes each
-- index's name with a placeholder, an empty sequence, and a guarded step frees the name just before
-- the index is due. While the name is taken, IF NOT EXISTS makes the statement do nothing.

CREATE OR REPLACE FUNCTION snowflake_id.shadow_statements(plan snowflake_id.adoption, tbl regclass)
RETURNS SETOF text LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    shadowed record;
    parts record;
    sync_function text;
    placeholder text;
BEGIN
    SELECT * INTO shadowed FROM snowflake_id.shadowed_tables(plan) AS each WHERE each.tbl = $2;
    SELECT string_agg(format('ADD COLUMN %I bigint', shadow), ', ') AS columns,
           string_agg(format('%I IS NOT DISTINCT FROM %I', shadow, col), ' AND ') AS in_step,
           string_agg(format('NEW.%I IS DISTINCT FROM NEW.%I', shadow, col), ' OR ') AS out_of_step,
           string_agg(format('NEW.%I := NEW.%I;', shadow, col), ' ') AS assignments
    INTO parts FROM unnest(shadowed.cols, shadowed.shadows) AS pair (col, shadow);
    sync_function := format('%s.%I()', shadowed.schema, shadowed.sync_name);

    -- The check refuses a write that gets past the trigger. Once validated, it proves that none was lost.
    RETURN NEXT format('ALTER TABLE %s %s, ADD CONSTRAINT %I CHECK (%s) NOT VALID',
                       tbl, parts.columns, shadowed.sync_name, parts.in_step);
    RETURN NEXT format('CREATE FUNCTION %s RETURNS trigger LANGUAGE plpgsql AS %L',
                       sync_function, format('BEGIN %s RETURN NEW; END', parts.assignments));
    RETURN NEXT format('ALTER FUNCTION %s OWNER TO %s', sync_function, shadowed.owner);
    RETURN NEXT format('CREATE TRIGGER %I BEFORE INSERT OR UPDATE ON %s FOR EACH ROW WHEN (%s) EXECUTE FUNCTION %s',
                       shadowed.sync_name, tbl, parts.out_of_step, sync_function);
    RETURN NEXT format('ALTER TABLE %s ENABLE ALWAYS TRIGGER %I', tbl, shadowed.sync_name);
    FOR placeholder IN
        SELECT format('%s.%I', shadowed.schema, copy) FROM snowflake_id.index_copies(plan) AS each WHERE each.tbl = $2 ORDER BY copy
    LOOP
        RETURN NEXT format('CREATE SEQUENCE %s', placeholder);
        RETURN NEXT format('ALTER SEQUENCE %s OWNER TO %s', placeholder, shadowed.owner);
        RETURN NEXT format('ALTER SEQUENCE %s OWNED BY %s.%I', placeholder, tbl, shadowed.shadows[1]);
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_id.shadow_statements IS 'gives a table its shadows, their trigger and the placeholders of their indexes';

CREATE OR REPLACE FUNCTION snowflake_id.backfill_block(tbl regclass, cols name[], shadows name[], sync_name name)
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- A row beyond the table's present end will have gone through the trigger.
    SELECT format(
        'DECLARE page bigint := 0; waits integer := 0; pages bigint := pg_catalog.pg_relation_size(%1$L) / %6$s; '
        'BEGIN WHILE page < pages LOOP '
        'SELECT * INTO page, waits FROM snowflake_id.fill_batch(%1$L, %2$L, %3$L, pages, page, waits); COMMIT; '
        'END LOOP; END; '
        'ALTER TABLE %1$s VALIDATE CONSTRAINT %4$I; ANALYZE %1$s (%5$s)',
        tbl, cols, shadows, sync_name, (SELECT string_agg(quote_ident(shadow), ', ') FROM unnest(shadows) AS shadow),
        current_setting('block_size'))
$$;
COMMENT ON FUNCTION snowflake_id.backfill_block IS 'the PL/pgSQL that fills a table''s shadows and proves them right';

CREATE OR REPLACE FUNCTION snowflake_id.name_freeing_statement(tbl regclass, copy regclass)
RETURNS text LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_sequence WHERE seqrelid = copy) THEN
        RETURN format('DROP SEQUENCE %s', copy);
    END IF;
    PERFORM snowflake_id.lock_briefly(ARRAY[tbl], 'ACCESS EXCLUSIVE');
    -- Another connection may have been building it.
    RETURN CASE WHEN (SELECT indisvalid FROM pg_index WHERE indexrelid = copy) THEN '' ELSE format('DROP INDEX %s', copy) END;
END
$$;
COMMENT ON FUNCTION snowflake_id.name_freeing_statement IS 'drops the placeholder of an index, or what an interrupted build left';

-- A foreign key acts through triggers, which fire in the order of their names. Those end in an OID,
-- and 100000 sorts before 99999. If the copy acted first, the shadow's trigger would undo its update:
-- the user's triggers would fire twice, and SET DEFAULT would fail. A letter sorts after every digit.
CREATE OR REPLACE FUNCTION snowflake_id.late_firing_statements(tbl regclass, copy name)
RETURNS text LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(string_agg(format('ALTER TRIGGER %I ON %s RENAME TO %I',
                                      tgname, tgrelid::regclass, replace(tgname, '_a_', '_a_z')), '; '), '')
    FROM pg_constraint JOIN pg_trigger AS own ON tgconstraint = pg_constraint.oid
    WHERE (conrelid, conname) = (tbl, copy) AND starts_with(tgname, 'RI_ConstraintTrigger_a_')
      AND EXISTS (SELECT FROM pg_trigger
                  WHERE tgrelid = own.tgrelid AND tgconstraint <> own.tgconstraint
                    AND starts_with(tgname, 'RI_ConstraintTrigger_a_') AND tgname > own.tgname)
$$;
COMMENT ON FUNCTION snowflake_id.late_firing_statements IS 'makes the copy of a foreign key act after its original';

-- A step without a title is an index build. The swap is the last.
--
-- Each phase needs the one before it. The trigger comes before the fill, so that no write is missed.
-- The indexes come before the constraints, because a foreign key needs a unique index on the shadow.
CREATE OR REPLACE FUNCTION snowflake_id.online_steps(plan snowflake_id.adoption)
RETURNS TABLE (place bigint, title text, body text, done boolean, locks regclass[])
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
SET jit = off
-- A step is known by its text, which must print alike in every session.
SET quote_all_identifiers = off
SET TimeZone = UTC
SET DateStyle = ISO
SET IntervalStyle = postgres
SET extra_float_digits = 3
AS $$
    WITH object AS MATERIALIZED (
        SELECT * FROM snowflake_id.online_objects()
    ), shadowed AS MATERIALIZED (
        SELECT *, (tbl, sync_name) IN (SELECT tbl, name FROM object WHERE kind = 'trigger') AS prepared
        FROM snowflake_id.shadowed_tables(plan)
    ), indexes AS MATERIALIZED (
        SELECT tbl, original, copy, format('%s.%I', schema, copy) AS qualified, prepared,
               (tbl, copy) IN (SELECT tbl, name FROM object WHERE kind = 'index' AND valid) AS built
        FROM snowflake_id.index_copies(plan) JOIN shadowed USING (tbl)
    ), constraints AS MATERIALIZED (
        SELECT copies.*, object.valid
        FROM snowflake_id.constraint_copies(plan) AS copies
        LEFT JOIN object ON (object.tbl, name, kind) = (copies.tbl, copy, 'constraint')
    ), step (phase, subject, part, title, body, done, locks) AS (
        SELECT 1, tbl::text, 1, format('add shadow columns to %s', tbl),
               array_to_string(ARRAY(SELECT snowflake_id.shadow_statements(plan, tbl)), '; '),
               prepared, ARRAY[tbl]
        FROM shadowed
        UNION ALL
        SELECT 2, tbl::text, 1, format('fill the shadow columns of %s', tbl),
               snowflake_id.backfill_block(tbl, cols, shadows, sync_name),
               (tbl, sync_name) IN (SELECT tbl, name FROM object WHERE kind = 'constraint' AND valid), NULL
        FROM shadowed
        UNION ALL
        SELECT 3, qualified, 1, format('make way for the copy of index %s', original),
               format('EXECUTE snowflake_id.name_freeing_statement(%L, %L::text)', tbl, qualified),
               built OR prepared AND to_regclass(qualified) IS NULL, NULL
        FROM indexes
        UNION ALL
        SELECT 3, qualified, 2, NULL,
               format('CREATE %sINDEX CONCURRENTLY IF NOT EXISTS %I ON %s %s',
                      CASE WHEN is_unique THEN 'UNIQUE ' END, copy, tbl, snowflake_id.on_shadows(body, plan, tbl)),
               built, NULL
        FROM indexes, snowflake_id.index_definition(original)
        UNION ALL
        SELECT 4, concat(tbl, copy), 1, format('add constraint %I to %s', copy, tbl),
               concat(format('ALTER TABLE %s ADD CONSTRAINT %I %s NOT VALID', tbl, copy, definition),
                      CASE WHEN referenced IS NOT NULL THEN format('; EXECUTE snowflake_id.late_firing_statements(%L, %L)', tbl, copy) END),
               valid IS NOT NULL, array_remove(ARRAY[nullif(referenced, tbl)::regclass, tbl], NULL)
        FROM constraints
        UNION ALL
        SELECT 4, concat(tbl, copy), 2, format('validate constraint %I of %s', copy, tbl),
               format('ALTER TABLE %s VALIDATE CONSTRAINT %I', tbl, copy), valid IS TRUE, NULL
        FROM constraints WHERE validated
        UNION ALL
        SELECT 5, '', 1, 'swap', array_to_string(ARRAY(SELECT snowflake_id.swap_statements(plan)), '; '),
               false, snowflake_id.swapped_tables(plan)
    )
    SELECT row_number() OVER (ORDER BY phase, subject COLLATE "C", part), title, body, done, locks FROM step
$$;
COMMENT ON FUNCTION snowflake_id.online_steps IS 'every step of an online adoption, in order, with the locks that it takes';

-- From adopt/online.sql.

-- snowflake_adopt_online() and snowflake_abandon_adoption(), and the guard that starts each step.

CREATE OR REPLACE FUNCTION snowflake_id.catalog_state(plan snowflake_id.adoption)
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT string_agg(fact, ' ' ORDER BY fact)
    FROM unnest(plan.holders), LATERAL (
        SELECT concat(classid, ':', objid) FROM pg_depend WHERE (refclassid, refobjid) = ('pg_class'::regclass, tbl)
        UNION ALL SELECT xmin::text FROM pg_attribute WHERE (attrelid, attnum) = (tbl, num)
        UNION ALL SELECT xmin::text FROM pg_trigger WHERE tgrelid = tbl) AS facts (fact)
$$;
COMMENT ON FUNCTION snowflake_id.catalog_state IS 'a text that is quick to get, and changes when an adoption''s tables do';

CREATE OR REPLACE FUNCTION snowflake_id.begin_online_step(tbl regclass, col name, layout snowflake_layout, title text, digest text)
RETURNS boolean LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    planned record;
    step record;
BEGIN
    PERFORM snowflake_id.require_fresh_snapshots(title);
    SELECT plan, snowflake_id.catalog_state(plan) AS state INTO planned
    FROM snowflake_id.plan_adoption(ARRAY[snowflake_id.chosen_key(tbl, col)], layout) AS plan;
    IF snowflake_id.changes_nothing(planned.plan) THEN
        RAISE NOTICE '%.% already has snowflake keys', tbl, quote_ident(col);
        RETURN false;
    END IF;
    PERFORM snowflake_id.require_no_obstacle(planned.plan, online => true);

    SELECT * INTO step
    FROM (SELECT *, min(place) FILTER (WHERE NOT done) OVER () AS due FROM snowflake_id.online_steps(planned.plan)) AS steps
    WHERE snowflake_id.digest(body, 12) = digest;
    IF NOT FOUND THEN
        PERFORM snowflake_id.refuse('55000', title, 'the tables have changed since this step was written',
            'Run snowflake_adopt_online() again, for the remaining steps.');
    ELSIF step.place < step.due THEN
        RAISE NOTICE 'done already: %', title;
        RETURN false;
    ELSIF step.place > step.due THEN
        PERFORM snowflake_id.refuse('55000', title, 'an earlier step is not done',
            'Run snowflake_adopt_online() again, for the remaining steps.');
    END IF;

    IF step.title = 'swap' THEN
        PERFORM snowflake_id.require_room(planned.plan, draw => true, explain => false);
    END IF;
    -- Planning takes too long to do under the locks. It is done again only if it has gone stale.
    PERFORM snowflake_id.lock_briefly(step.locks, 'ACCESS EXCLUSIVE');
    IF snowflake_id.catalog_state(planned.plan) <> planned.state THEN
        RETURN snowflake_id.begin_online_step(tbl, col, layout, title, digest);
    END IF;
    RETURN true;
END
$$;
COMMENT ON FUNCTION snowflake_id.begin_online_step IS
    'takes the locks of a step that is due; returns false if it is done, and refuses one that is out of turn or stale';

-- A dollar quote that the body can't contain, whatever its names are.
CREATE OR REPLACE FUNCTION snowflake_id.do_block(body text)
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('DO %1$s BEGIN %2$s; END %1$s;', quote, body)
    FROM concat('$step', CASE WHEN strpos(body, '$step') > 0 THEN snowflake_id.digest(body, 12) END, '$') AS quote
$$;
COMMENT ON FUNCTION snowflake_id.do_block IS 'some PL/pgSQL statements as one SQL statement';

CREATE OR REPLACE FUNCTION snowflake_id.guarded_step(key snowflake_id.table_column, layout snowflake_layout, title text, body text)
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- The swap also locks sequences, which can't be done ahead. If one is in use, it starts again.
    SELECT snowflake_id.do_block(CASE title
        WHEN 'swap' THEN format('LOOP BEGIN %s; EXIT; EXCEPTION WHEN lock_not_available THEN '
                                'RAISE NOTICE ''the swap met a lock, and will try again''; PERFORM pg_catalog.pg_sleep(1); '
                                'END; END LOOP', guarded)
        ELSE guarded END)
    FROM format('IF NOT snowflake_id.begin_online_step(%L, %L, %L, %L, %L) THEN RETURN; END IF; %s',
                key.tbl, key.col, layout, title, snowflake_id.digest(body, 12), body) AS guarded
$$;
COMMENT ON FUNCTION snowflake_id.guarded_step IS 'a step as one statement, which does nothing unless the step is due';

CREATE OR REPLACE FUNCTION snowflake_id.announce_online(plan snowflake_id.adoption)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    narrow snowflake_id.table_column;
    routine regprocedure;
BEGIN
    FOREACH narrow IN ARRAY plan.narrow LOOP
        RAISE WARNING '%.% will move to the end of the row', narrow.tbl, quote_ident(narrow.col)
        USING HINT = 'Name the columns in INSERT, COPY and SELECT. Until the swap, SELECT * and NEW.* also give a shadow column.';
    END LOOP;
    FOR routine IN
        SELECT pg_proc.oid FROM pg_proc JOIN pg_type ON pg_type.oid = prorettype
        WHERE typrelid IN (SELECT tbl FROM unnest(plan.narrow)) ORDER BY proname
    LOOP
        RAISE WARNING 'function % returns rows of a table whose columns will change in number and order', routine
        USING HINT = 'If it lists the columns, it will fail or mix them up. Have it select the table''s own *.';
    END LOOP;
    IF current_setting('statement_timeout') <> '0' THEN
        RAISE WARNING 'statement_timeout is %, and would cancel a longer step', current_setting('statement_timeout')
        USING HINT = 'Set it to 0 in the session that runs the steps.';
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.announce_online IS 'raises the warnings that only an online adoption gives';

CREATE OR REPLACE FUNCTION snowflake_adopt_online(tbl regclass, col name DEFAULT NULL, layout snowflake_layout DEFAULT 'twitter')
RETURNS SETOF text LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    key snowflake_id.table_column;
    plan snowflake_id.adoption;
BEGIN
    PERFORM snowflake_id.require_arguments('tbl and layout', num_nulls(tbl, layout));
    key := snowflake_id.chosen_key(tbl, col);
    plan := snowflake_id.plan_adoption(ARRAY[key], layout);
    IF snowflake_id.changes_nothing(plan) THEN
        RAISE NOTICE '%.% already has snowflake keys', tbl, quote_ident(key.col);
        RETURN;
    END IF;
    PERFORM snowflake_id.require_no_obstacle(plan, online => true);
    PERFORM snowflake_id.require_room(plan, draw => false, explain => true);
    PERFORM snowflake_id.give_cautions(plan, whole_database => false);
    PERFORM snowflake_id.announce_online(plan);

    RETURN QUERY
        SELECT CASE WHEN title IS NULL THEN body || ';' ELSE snowflake_id.guarded_step(key, layout, title, body) END
        FROM snowflake_id.online_steps(plan) WHERE NOT done ORDER BY place;
END
$$;
COMMENT ON FUNCTION snowflake_adopt_online IS
    'returns the remaining steps that move a key to snowflake IDs while its tables stay in use';

CREATE OR REPLACE FUNCTION snowflake_id.abandon_statements(tags text[])
RETURNS TABLE (locks regclass[], body text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- Indexes and placeholders go with the shadows. Dropping a foreign key locks both of its tables.
    SELECT ARRAY(SELECT DISTINCT locked FROM unnest(array_agg(tbl) || array_agg(nullif(confrelid, 0)::regclass)) AS locked
                 WHERE locked IS NOT NULL),
           string_agg(CASE kind WHEN 'trigger' THEN format('DROP TRIGGER IF EXISTS %I ON %s', name, tbl)
                                WHEN 'function' THEN format('DROP FUNCTION IF EXISTS %s', id::regprocedure)
                                ELSE format('ALTER TABLE %s DROP %s IF EXISTS %I', tbl, upper(kind), name) END,
                      '; ' ORDER BY rank, tbl, name)
    FROM snowflake_id.online_objects()
    JOIN unnest('{trigger,function,constraint,column}'::text[]) WITH ORDINALITY AS dropped (kind, rank) USING (kind)
    LEFT JOIN pg_constraint ON kind = 'constraint' AND oid = id
    WHERE tag = ANY (tags)
    HAVING count(*) > 0
$$;
COMMENT ON FUNCTION snowflake_id.abandon_statements IS 'drops all that some online adoptions have made';

CREATE OR REPLACE FUNCTION snowflake_abandon_adoption(tbl regclass, col name DEFAULT NULL)
RETURNS SETOF text LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    key snowflake_id.table_column;
    tags text[];
BEGIN
    PERFORM snowflake_id.require_arguments('tbl', num_nulls(tbl));
    key := snowflake_id.chosen_key(tbl, col, 'abandon the adoption of');
    -- If the table has been renamed, the check on its key still has the old tag.
    tags := snowflake_id.online_tag(key) || ARRAY(
        SELECT snowflake_id.tag_in(conname) FROM pg_constraint WHERE (conrelid, contype) = (tbl, 'c') AND key.num = ANY (conkey));
    RETURN QUERY
        SELECT snowflake_id.do_block(format('PERFORM snowflake_id.lock_briefly(%L, ''ACCESS EXCLUSIVE''); %s', locks, body))
        FROM snowflake_id.abandon_statements(tags);
    IF NOT FOUND THEN
        RAISE NOTICE '%.% is not in the middle of an online adoption', tbl, quote_ident(key.col);
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_abandon_adoption IS
    'returns the step that undoes an online adoption which has not reached its swap';

-- From privileges.sql.

COMMENT ON EXTENSION snowflake_id IS NULL;
