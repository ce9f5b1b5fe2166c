-- When a column changes type, PostgreSQL makes its indexes, constraints and extended statistics again.
-- It forgets their statistics targets, and makes those of a partition from the parent's definition,
-- under names of its own choice. These statements put back what they had.

-- Names a partition's part of a partitioned index. If another index has taken the name, the two trade.
--
-- It keeps the caller's search_path for the user's event triggers, so it qualifies every name.
CREATE FUNCTION snowflake_id.rename_partition_index(root_index regclass, partition regclass, wanted name)
RETURNS void LANGUAGE plpgsql STRICT
AS $$
BEGIN
    EXECUTE coalesce((
        SELECT pg_catalog.format(CASE WHEN taken IS NULL THEN 'ALTER INDEX %1$s.%2$I RENAME TO %3$I' ELSE
                   'ALTER INDEX %1$s.%3$I RENAME TO %4$I; ALTER INDEX %1$s.%2$I RENAME TO %3$I; '
                   'ALTER INDEX %1$s.%4$I RENAME TO %2$I' END,
                   schema, relname, wanted, pg_catalog.concat('snowflake_id_', oid))
        FROM pg_catalog.pg_index JOIN pg_catalog.pg_class ON pg_catalog.oideq(oid, indexrelid),
             CAST(relnamespace AS pg_catalog.regnamespace) AS schema,
             pg_catalog.to_regclass(pg_catalog.format('%s.%I', schema, wanted)) AS taken
        WHERE pg_catalog.oideq(indrelid, partition) AND pg_catalog.namene(relname, wanted)
          AND pg_catalog.oideq(pg_catalog.pg_partition_root(indexrelid), root_index)), '');
END
$$;

-- The statements that give indexes, statistics, constraints and columns what a widening forgets of them.
CREATE FUNCTION snowflake_id.restoring_statements(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH remade AS MATERIALIZED (
        SELECT objid FROM snowflake_id.narrow_dependencies(plan)
    ), index AS MATERIALIZED (
        SELECT indexrelid, indrelid, index.relname, index.relispartition,
               index.relname = concat_ws('_', partition.relname, CASE WHEN indisprimary THEN 'pkey' ELSE
                   (SELECT string_agg((SELECT attname FROM pg_attribute WHERE (attrelid, attnum) = (indrelid, num)), '_' ORDER BY place)
                    FROM unnest(indkey::smallint[]) WITH ORDINALITY AS part (num, place))
                   || CASE WHEN indexrelid IN (SELECT conindid FROM pg_constraint WHERE contype = 'u') THEN '_key' ELSE '_idx' END
               END) AND indexprs IS NULL AS usual_name,
               index.relispartition AND (indisclustered OR indisreplident)
                   OR indexprs IS NOT NULL AND indexrelid IN (SELECT attrelid FROM pg_attribute WHERE attstattarget >= 0) AS has_properties,
               CASE WHEN index.relkind = 'i' AND index.reloptions IS DISTINCT FROM root.reloptions THEN concat_ws(', ',
                   (SELECT 'RESET (' || string_agg(quote_ident(option_name), ', ') || ')' FROM pg_options_to_table(root.reloptions)),
                   'SET (' || snowflake_id.option_list(index.reloptions) || ')') END AS own_options,
               CASE WHEN index.reltablespace <> root.reltablespace THEN (
                   SELECT format('SET TABLESPACE %I', spcname) FROM pg_database JOIN pg_tablespace
                       ON pg_tablespace.oid = coalesce(nullif(index.reltablespace, 0), dattablespace)
                   WHERE datname = current_database()) END AS own_tablespace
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
        SELECT 2, format('ALTER INDEX %s %s', indexrelid::regclass, action)
        FROM index, unnest(ARRAY[own_options, own_tablespace]) AS action WHERE action IS NOT NULL
        UNION ALL
        SELECT 2, snowflake_id.label_statements('pg_class'::regclass, indexrelid)
        FROM index WHERE relispartition AND indexrelid IN (SELECT objoid FROM pg_description)
        UNION ALL
        -- A parent's statistics target overwrites its partitions', so it goes first.
        SELECT 3 + (SELECT count(*) FROM pg_partition_ancestors(indexrelid)), snowflake_id.index_properties(indexrelid)
        FROM index WHERE has_properties
        UNION ALL
        SELECT 3, format('ALTER STATISTICS %s.%I SET STATISTICS %s', stxnamespace::regnamespace, stxname, stxstattarget)
        FROM pg_statistic_ext WHERE oid IN (TABLE remade) AND stxstattarget >= 0 AND pg_has_role(stxowner, 'USAGE')
        UNION ALL
        SELECT 3, snowflake_id.label_statements(tableoid, oid) FROM pg_constraint
        WHERE oid IN (TABLE remade) AND NOT conislocal AND contype IN ('c', 'p', 'u', 'x')
          AND oid IN (SELECT objoid FROM pg_description)
        UNION ALL
        -- An array loses its STORAGE and COMPRESSION.
        SELECT 3, snowflake_id.column_properties(tbl, num)
        FROM unnest(plan.narrow) JOIN pg_attribute ON (attrelid, attnum) = (tbl, num)
        WHERE attlen < 0 AND (attstorage <> 'x' OR attcompression <> '')
    ) AS statements (step, statement)
    ORDER BY step, statement COLLATE "C"
$$;

-- The statements that take some constraints off for the time of the widening, and put them back.
--
-- NOT NULL has a name from PostgreSQL 18. A partition's can't be renamed, so the root's is dropped, and
-- all are added again from the leaves up. A column of a primary key or a replica identity can't lose it.
-- A foreign key with a PERIOD needs a GiST index, which compares no integer with a bigint. So it
-- cannot exist while only one of its tables is widened.
CREATE FUNCTION snowflake_id.readded_constraints(plan snowflake_id.adoption)
RETURNS TABLE (after_widening boolean, statement text) LANGUAGE sql STABLE STRICT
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
    ), temporal AS MATERIALIZED (
        SELECT oid, conrelid::regclass AS tbl, conname FROM pg_constraint
        WHERE contype = 'f' AND conparentid = 0 AND to_jsonb(pg_constraint) -> 'conperiod' = 'true'
          AND oid IN (SELECT objid FROM snowflake_id.narrow_dependencies(plan))
    )
    SELECT step > 1, statement FROM (
        SELECT 1, 0, format('ALTER TABLE %s DROP CONSTRAINT %I', tbl, conname)
        FROM (SELECT tbl, conname FROM renamed WHERE tbl = root UNION SELECT tbl, conname FROM temporal) AS dropped
        UNION ALL
        SELECT 2, 0, format('ALTER TABLE %s ADD CONSTRAINT %I %s', tbl, conname, pg_get_constraintdef(oid)) FROM temporal
        UNION ALL
        SELECT 2, (SELECT count(*) FROM pg_partition_ancestors(tbl)),
               format('ALTER TABLE %s %s', tbl, string_agg(format('ADD CONSTRAINT %I NOT NULL %I', conname, col), ', ' ORDER BY col))
        FROM renamed GROUP BY tbl
        UNION ALL
        SELECT 3, 0, snowflake_id.label_statements('pg_constraint'::regclass, oid)
        FROM (SELECT oid FROM renamed UNION SELECT oid FROM temporal) AS added
    ) AS statements (step, depth, statement)
    ORDER BY step, depth DESC, statement COLLATE "C"
$$;
