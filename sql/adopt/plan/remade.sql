-- When a column changes type, PostgreSQL makes its indexes, constraints and extended statistics again.
-- It forgets their statistics targets, and makes those of a partition from the parent's definition,
-- under names of its own choice. These statements put back what they had.

CREATE FUNCTION snowflake_id.index_renaming(root_index regclass, partition regclass, wanted name)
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

CREATE FUNCTION snowflake_id.rename_partition_index(root_index regclass, partition regclass, wanted name)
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

CREATE FUNCTION snowflake_id.partition_index_storage(index regclass)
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

CREATE FUNCTION snowflake_id.remade_index_statements(plan snowflake_id.adoption)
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

CREATE FUNCTION snowflake_id.remade_object_statements(plan snowflake_id.adoption)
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
CREATE FUNCTION snowflake_id.partition_not_null_statements(plan snowflake_id.adoption)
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

CREATE FUNCTION snowflake_id.array_storage_statements(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT snowflake_id.column_properties(tbl, num) COLLATE "C"
    FROM unnest(plan.narrow) JOIN pg_attribute ON (attrelid, attnum) = (tbl, num)
    WHERE attlen < 0 AND (attstorage <> 'x' OR attcompression <> '') ORDER BY 1
$$;
COMMENT ON FUNCTION snowflake_id.array_storage_statements IS 'gives widened arrays their STORAGE and COMPRESSION back';

-- From PostgreSQL 18, a foreign key can have a PERIOD. Its index is a GiST, which compares no integer with
-- a bigint, so it cannot exist while only one of its tables is widened.
CREATE FUNCTION snowflake_id.temporal_key_statements(plan snowflake_id.adoption)
RETURNS TABLE (after_widening boolean, statement text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH temporal AS MATERIALIZED (
        SELECT oid, conrelid::regclass AS tbl, conname FROM pg_constraint
        WHERE contype = 'f' AND conparentid = 0 AND to_jsonb(pg_constraint) -> 'conperiod' = 'true'
          AND (tableoid, oid) IN (SELECT classid, objid FROM snowflake_id.narrow_dependencies(plan))
    )
    SELECT step > 1, statement FROM (
        SELECT 1, format('ALTER TABLE %s DROP CONSTRAINT %I', tbl, conname) FROM temporal
        UNION ALL
        SELECT 2, format('ALTER TABLE %s ADD CONSTRAINT %I %s', tbl, conname, pg_get_constraintdef(oid)) FROM temporal
        UNION ALL
        SELECT 3, snowflake_id.label_statements('pg_constraint'::regclass, oid) FROM temporal
    ) AS statements (step, statement)
    ORDER BY step, statement COLLATE "C"
$$;
COMMENT ON FUNCTION snowflake_id.temporal_key_statements IS 'takes temporal foreign keys off for the time of the widening';
