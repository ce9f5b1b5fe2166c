-- Finds tables, partitioned by range on a snowflake key, that have no place for the coming IDs, whose
-- old partitions are still there, or whose partitions escape their row security.

-- Reports a default partition that holds rows.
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

-- Reports on one partitioned table and those below it.
--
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
    fails boolean;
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
            fails := uncovered @> next_id AND level.default_part IS NULL;
            RETURN QUERY SELECT
                CASE WHEN fails THEN 'partitions_ended' ELSE 'partitions_ending' END,
                CASE WHEN fails THEN 'error' ELSE 'warning' END,
                name,
                format('%s has no partition for %s%s', name,
                       CASE WHEN uncovered @> next_id THEN 'new IDs' ELSE format('the IDs from %s on',
                           @extschema@.snowflake_timestamp(lower(uncovered), layout)) END,
                       CASE WHEN level.default_part IS NOT NULL THEN ', but for its default partition' END),
                'Add partitions, as snowflake_partition() does, and see that a job keeps them more '
                'than 3 days ahead. If the table takes no new IDs, as an archive does not, drop the '
                'column''s default or foreign key.'
            FROM snowflake_id.object_name(tbl) AS name WHERE NOT isempty(uncovered);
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

-- Lists the columns of partitioned tables that get new IDs, by a default or through foreign keys.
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

-- Reports on the tables that are partitioned by a snowflake key.
CREATE FUNCTION snowflake_id.partition_findings()
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE plpgsql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    any_row_security CONSTANT boolean :=
        EXISTS (SELECT FROM pg_class WHERE relkind = 'p' AND relrowsecurity);
    key record;
BEGIN
    RETURN QUERY
    SELECT 'partition_not_dropped', 'warning', name,
           format('partition %s has expired, and snowflake_partition() could not drop it: %s',
                  name, reason),
           'Remove what uses the partition, and call snowflake_partition() again. '
           'To keep its rows, detach it.'
    FROM snowflake_id.kept_partitions(), snowflake_id.object_name(part) AS name WHERE drop_failed
    UNION ALL
    SELECT 'partition_overdue', 'warning', name,
           format('partition %s is older than keep, but snowflake_partition() kept it: %s',
                  name, reason),
           'To keep its rows, detach it. If they are old enough, run: '
           || array_to_string(snowflake_id.dropping_statements(tbl, part), ' ')
    FROM snowflake_id.kept_partitions(), snowflake_id.object_name(part) AS name
    WHERE NOT drop_failed;

    FOR key IN
        SELECT tbl, col, layout, next_id, multirange(coming) AS coming
        FROM snowflake_id.partitioned_id_columns(),
             snowflake_id.next_time(layout) AS next_time,
             @extschema@.snowflake_min_id(next_time, layout) AS next_id,
             int8range(next_id, @extschema@.snowflake_min_id(next_time + interval '72 hours', layout)) AS coming
    LOOP
        RETURN QUERY
        SELECT 'partition_open', 'warning', name,
               format('a query that names partition %s escapes the row security of its table', name),
               CASE relkind WHEN 'f' THEN 'Revoke the privileges on it.'
                            ELSE format('Run: ALTER TABLE %s %s;', name, clause) END
        FROM snowflake_id.table_tree(key.tbl) AS member JOIN pg_class ON oid = member,
             snowflake_id.row_security_clause(member) AS clause,
             snowflake_id.object_name(member) AS name
        WHERE any_row_security AND clause IS NOT NULL AND NOT relrowsecurity AND EXISTS (
            SELECT FROM aclexplode(relacl) WHERE grantee <> relowner
            UNION ALL
            SELECT FROM pg_attribute, aclexplode(attacl) WHERE attrelid = pg_class.oid
            UNION ALL
            SELECT FROM pg_auth_members WHERE roleid = 'pg_read_all_data'::regrole);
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
