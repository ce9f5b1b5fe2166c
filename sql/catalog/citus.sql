-- The tables of a Citus cluster. Citus's catalogs are named only in PL/pgSQL, and only after
-- has_citus(), so that none of this needs Citus.

-- Whether this database has the extension citus.
CREATE FUNCTION snowflake_id.has_citus()
RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT EXISTS (SELECT FROM pg_extension WHERE extname = 'citus')
$$;

-- The tables that Citus manages: distributed, reference, local, or in a distributed schema.
CREATE FUNCTION snowflake_id.citus_tables()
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

-- The shards in pg_class, which Citus hides from most connections, but not from
-- run_command_on_all_nodes().
CREATE FUNCTION snowflake_id.citus_shards()
RETURNS SETOF oid LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 100
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF snowflake_id.has_citus() THEN
        RETURN QUERY SELECT oid FROM pg_class WHERE relkind IN ('r', 'p') AND relation_is_a_known_shard(oid);
    END IF;
END
$$;

-- The sequences that Citus has copied to the workers, and so does not alter, even once their tables are
-- undistributed.
CREATE FUNCTION snowflake_id.citus_sequences()
RETURNS SETOF oid LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 100
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF snowflake_id.has_citus() THEN
        RETURN QUERY SELECT seqrelid FROM pg_dist_object JOIN pg_sequence ON (classid, objid) = ('pg_class'::regclass, seqrelid);
    END IF;
END
$$;

-- Whether Citus's metadata says that this node is not the coordinator.
CREATE FUNCTION snowflake_id.is_citus_worker()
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

-- Has Citus do so until the transaction ends, and returns the statement that it ran.
--
-- Once it has used several connections to one node, a transaction can't alter the tables that a
-- foreign key ties to a reference table.
CREATE FUNCTION snowflake_id.use_one_connection_per_node(OUT statement text)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    statement := 'SET LOCAL citus.multi_shard_modify_mode = sequential;';
    EXECUTE statement;
END
$$;
