-- Finds tables, partitioned by range on a snowflake key, that have no place for the coming IDs, or
-- whose expired partitions could not be dropped.

CREATE FUNCTION snowflake_id.default_row_findings(default_part regclass)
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

CREATE FUNCTION snowflake_id.gap_findings(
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
CREATE FUNCTION snowflake_id.partition_level_findings(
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

CREATE FUNCTION snowflake_id.partitioned_id_columns()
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

CREATE FUNCTION snowflake_id.failed_drop_findings()
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE sql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT 'partition_not_dropped', 'warning', name,
           format('partition %s has expired, and snowflake_partition() could not drop it: %s', name, cause),
           'Remove what uses the partition, and call snowflake_partition() again. To keep its rows, detach it.'
    FROM snowflake_id.failed_drops(), snowflake_id.object_name(part) AS name
$$;
COMMENT ON FUNCTION snowflake_id.failed_drop_findings IS 'a finding for each expired partition that is still there';

CREATE FUNCTION snowflake_id.partition_findings()
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE plpgsql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    key record;
BEGIN
    RETURN QUERY SELECT * FROM snowflake_id.failed_drop_findings();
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
