-- Which partitions a table lacks, and the statements that add them.

CREATE FUNCTION snowflake_id.partition_name(parent name, label text)
RETURNS name LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- A name that has to be cut gets a checksum, or two tables that start alike would share it.
    SELECT CASE WHEN whole::name::text = whole THEN whole::name
                ELSE snowflake_id.with_suffix(parent, concat('_', snowflake_id.digest(parent, 6), '_', label)) END
    FROM concat(parent, '_', label) AS whole
$$;
COMMENT ON FUNCTION snowflake_id.partition_name IS 'the name for the partition of a period';

CREATE FUNCTION snowflake_id.missing_partitions(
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
    -- The layout's first partition leaves out the values without a time, or it could never expire.
    timed int8range := int8range(snowflake_id.first_timed_id(layout), NULL);
    period record;
    gap int8range;
BEGIN
    FOR period IN SELECT * FROM snowflake_id.calendar_periods(step, since, until) LOOP
        ids := int8range(@extschema@.snowflake_min_id(period.starts, layout),
                         @extschema@.snowflake_min_id(period.ends, layout)) * timed;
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
        -- After a change of layout, the period's partition of the old layout has this name.
        IF EXISTS (SELECT FROM pg_class JOIN pg_inherits ON inhrelid = oid
                   WHERE (relnamespace, relname, inhparent) = (parent.relnamespace, part, tbl)) THEN
            part := snowflake_id.partition_name(parent.relname, snowflake_id.digest(layout::text, 6) || '_' || period.label);
        END IF;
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

CREATE FUNCTION snowflake_id.require_no_default_rows(tbl regclass, col name, ids int8range)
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

CREATE FUNCTION snowflake_id.replica_index_statement(part regclass)
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('ALTER TABLE %s REPLICA IDENTITY USING INDEX %I', part, relname)
    FROM pg_index AS own
    JOIN pg_class ON oid = own.indexrelid
    JOIN pg_inherits ON inhrelid = own.indexrelid
    JOIN pg_index AS parent ON parent.indexrelid = inhparent
    WHERE own.indrelid = part AND parent.indisreplident
$$;
COMMENT ON FUNCTION snowflake_id.replica_index_statement IS
    'the statement that identifies a partition''s rows by the same index as its table''s';

-- ATTACH chooses the name of the index, so the statement can't be written before then. Like
-- snowflake_partition(), this keeps the caller's search_path for the user's event triggers.
CREATE FUNCTION snowflake_id.copy_replica_index(part regclass)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
AS $$
BEGIN
    EXECUTE snowflake_id.replica_index_statement(part);
END
$$;
COMMENT ON FUNCTION snowflake_id.copy_replica_index IS 'gives a partition its table''s REPLICA IDENTITY USING INDEX';

CREATE FUNCTION snowflake_id.creating_statements(tbl regclass, part name, ids int8range)
RETURNS text[] LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- CREATE TABLE ... PARTITION OF would stop the parent's readers and writers, and ATTACH does
    -- not. It adds the indexes, foreign keys and triggers.
    SELECT array_remove(ARRAY[
        format('CREATE TABLE %s (LIKE %s INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED '
               'INCLUDING STORAGE INCLUDING COMPRESSION)%s%s;',
               child, tbl, ' USING ' || quote_ident(amname), ' TABLESPACE ' || quote_ident(spcname)),
        CASE WHEN pg_get_userbyid(relowner) <> current_user
             THEN format('ALTER TABLE %s OWNER TO %s;', child, relowner::regrole) END,
        format('ALTER TABLE %s ATTACH PARTITION %s FOR VALUES FROM (%s) TO (%s);',
               tbl, child, lower(ids), upper(ids)),
        -- Logical replication goes by the partition's own setting, which nothing else copies.
        CASE WHEN relreplident = 'f' THEN format('ALTER TABLE %s REPLICA IDENTITY FULL;', child)
             WHEN EXISTS (SELECT FROM pg_index WHERE indrelid = tbl AND indisreplident)
             THEN format('SELECT snowflake_id.copy_replica_index(%L);', child)
             -- A table whose chosen index has been dropped has no identity either.
             WHEN relreplident <> 'd' THEN format('ALTER TABLE %s REPLICA IDENTITY NOTHING;', child) END
    ], NULL)
    FROM pg_class AS parent
    LEFT JOIN pg_am ON pg_am.oid = relam
    LEFT JOIN pg_tablespace ON pg_tablespace.oid = reltablespace,
    format('%s.%I', relnamespace::regnamespace, part) AS child
    WHERE parent.oid = tbl
$$;
COMMENT ON FUNCTION snowflake_id.creating_statements IS 'the statements that add a partition';
