-- Finds tables, partitioned by range on a snowflake key, that have no place for the coming IDs.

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
            RETURN QUERY SELECT * FROM snowflake_id.not_checked(object, SQLERRM);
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
           'Run snowflake_partition() on it, and see that a job does so regularly, for more than 3 days ahead.'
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
    SELECT (partstrat, partnatts, attname, snowflake_id.base_type(atttypid)) = ('r', 1, col, 'int8'::regtype) IS TRUE AS by_id,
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

CREATE FUNCTION snowflake_id.partition_findings()
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE sql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT DISTINCT found.*
    FROM snowflake_id.generator_uses(ARRAY(SELECT oid FROM pg_class WHERE relkind = 'p' AND NOT relispartition)),
         snowflake_id.next_time(layout) AS next_time,
         @extschema@.snowflake_min_id(next_time, layout) AS next_id,
         int8range(next_id, @extschema@.snowflake_min_id(next_time + interval '72 hours', layout)) AS coming,
         snowflake_id.partition_level_findings(tbl, col, layout, next_id, multirange(coming)) AS found
    WHERE bare
$$;
COMMENT ON FUNCTION snowflake_id.partition_findings IS 'findings on the tables that are partitioned by a snowflake key';
