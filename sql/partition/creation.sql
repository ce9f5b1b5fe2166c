-- Which partitions a table lacks, and the statements that add them.

-- Names the partition of a period.
CREATE FUNCTION snowflake_id.partition_name(parent name, label text)
RETURNS name LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- A name that has to be cut gets a checksum, or two tables that start alike would share it.
    SELECT CASE WHEN whole::name::text = whole THEN whole::name
                ELSE snowflake_id.with_suffix(parent, concat('_', snowflake_id.digest(parent, 6), '_', label)) END
    FROM concat(parent, '_', label) AS whole
$$;

-- Lists the partitions that a table lacks for the times from since to until.
CREATE FUNCTION snowflake_id.missing_partitions(
    tbl regclass, layout snowflake_layout, step interval, since timestamptz, until timestamptz
)
RETURNS TABLE (part name, ids int8range) LANGUAGE plpgsql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    parent pg_class := (SELECT c FROM pg_class AS c WHERE oid = tbl);
    covered int8multirange :=
        (SELECT coalesce(range_agg(r.ids), '{}') FROM snowflake_id.partition_ranges(tbl) AS r);
    -- The first period may have a gap before these.
    wanted int8range := int8range(@extschema@.snowflake_min_id(since, layout), NULL);
    -- The layout's first partition leaves out the values without a time, or it could never expire.
    timed int8range := int8range(snowflake_id.first_timed_id(layout), NULL);
    period record;
    gap int8range;
BEGIN
    FOR period IN SELECT * FROM snowflake_id.calendar_periods(step, since, until) LOOP
        ids := int8range(@extschema@.snowflake_min_id(period.starts, layout),
                         @extschema@.snowflake_min_id(period.ends, layout)) * timed;
        CONTINUE WHEN ids * wanted <@ covered;

        IF ids && covered THEN
            gap := (SELECT g FROM unnest(multirange(ids * wanted) - covered) AS g LIMIT 1);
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
            part := snowflake_id.partition_name(
                parent.relname, snowflake_id.digest(layout::text, 6) || '_' || period.label);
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

-- Gives a partition its table's REPLICA IDENTITY USING INDEX.
--
-- ATTACH chooses the name of the index, so the statement can't be written before then. The body
-- keeps the caller's search_path for the user's event triggers, and so qualifies every name.
CREATE FUNCTION snowflake_id.copy_replica_index(part regclass)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
AS $$
BEGIN
    EXECUTE (
        SELECT pg_catalog.format('ALTER TABLE %s REPLICA IDENTITY USING INDEX %I', part, relname)
        FROM pg_catalog.pg_index AS own
        JOIN pg_catalog.pg_class ON oid OPERATOR(pg_catalog.=) own.indexrelid
        JOIN pg_catalog.pg_inherits ON inhrelid OPERATOR(pg_catalog.=) own.indexrelid
        JOIN pg_catalog.pg_index AS parent ON parent.indexrelid OPERATOR(pg_catalog.=) inhparent
        WHERE own.indrelid OPERATOR(pg_catalog.=) part::pg_catalog.oid AND parent.indisreplident);
END
$$;

-- Returns the clause that gives a partition the row security of the tables above it, if they have any.
--
-- A query that names a partition is not subject to its table's policies. With row security and no
-- policy of its own, the partition shows no rows to such a query.
CREATE FUNCTION snowflake_id.row_security_clause(tbl regclass)
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT concat('ENABLE ROW LEVEL SECURITY',
                  CASE WHEN bool_or(relforcerowsecurity) THEN ', FORCE ROW LEVEL SECURITY' END)
    FROM pg_partition_ancestors(tbl) JOIN pg_class ON oid = relid
    WHERE relrowsecurity HAVING count(*) > 0
$$;

-- Returns the statements that add a partition.
CREATE FUNCTION snowflake_id.creating_statements(tbl regclass, part name, ids int8range)
RETURNS text[] LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- CREATE TABLE ... PARTITION OF would stop the parent's readers and writers, and ATTACH does
    -- not. It adds the indexes, foreign keys and triggers.
    SELECT array_remove(ARRAY[
        format('CREATE TABLE %s (LIKE %s INCLUDING DEFAULTS INCLUDING CONSTRAINTS '
               'INCLUDING GENERATED INCLUDING STORAGE INCLUDING COMPRESSION)%s%s;',
               child, tbl, ' USING ' || quote_ident(amname), ' TABLESPACE ' || quote_ident(spcname))
    ] || ARRAY(
        -- Default privileges must not let a role do to a partition what it can't do to the table.
        SELECT format('REVOKE %s ON %s FROM %s;', string_agg(DISTINCT privilege_type, ', '), child,
                      coalesce(quote_ident(rolname), 'PUBLIC'))
        FROM pg_default_acl, aclexplode(defaclacl) LEFT JOIN pg_roles ON pg_roles.oid = grantee
        WHERE defaclobjtype = 'r' AND pg_get_userbyid(defaclrole) = current_user
          AND defaclnamespace IN (0, relnamespace) AND grantee NOT IN (defaclrole, relowner)
          AND NOT has_table_privilege(coalesce(rolname, 'public'), tbl, privilege_type)
        GROUP BY rolname
    ) || ARRAY[
        CASE WHEN pg_get_userbyid(relowner) <> current_user
             THEN format('ALTER TABLE %s OWNER TO %s;', child, relowner::regrole) END,
        format('ALTER TABLE %s ATTACH PARTITION %s FOR VALUES FROM (%s) TO (%s);',
               tbl, child, lower(ids), upper(ids)),
        'ALTER TABLE ' || child || ' ' || snowflake_id.row_security_clause(tbl) || ';',
        -- Logical replication goes by the partition's own setting, which nothing else copies.
        CASE WHEN relreplident = 'f' THEN format('ALTER TABLE %s REPLICA IDENTITY FULL;', child)
             WHEN EXISTS (SELECT FROM pg_index WHERE indrelid = tbl AND indisreplident)
             THEN format('SELECT snowflake_id.copy_replica_index(%L);', child)
             -- A table whose chosen index has been dropped has no identity either.
             WHEN relreplident <> 'd' THEN format('ALTER TABLE %s REPLICA IDENTITY NOTHING;', child)
        END
    ], NULL)
    FROM pg_class AS parent
    LEFT JOIN pg_am ON pg_am.oid = relam
    LEFT JOIN pg_tablespace ON pg_tablespace.oid = reltablespace,
    format('%s.%I', relnamespace::regnamespace, part) AS child
    WHERE parent.oid = tbl
$$;

-- Returns the statements that add every missing partition, and about how many locks they will hold.
CREATE FUNCTION snowflake_id.plan_new_partitions(
    tbl regclass, col name, layout snowflake_layout, step interval,
    since timestamptz, next_time timestamptz, ahead interval,
    OUT statements text[], OUT locks bigint
)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    most_periods CONSTANT integer := 100000;
    -- Each new partition holds several locks until commit, and the server's room for locks is fixed.
    most_new CONSTANT integer := 1000;
    parts name[];
    ranges int8range[];
    stray bigint;
BEGIN
    IF extract(epoch FROM next_time - since) + extract(epoch FROM ahead)
       > extract(epoch FROM step) * most_periods
    THEN
        PERFORM snowflake_id.refuse_partitioning('54000', tbl,
            format('from %s to %s past the next ID''s time, %s, is more than %s steps',
                   since, ahead, next_time, most_periods),
            'Use a shorter ahead, a later since or a longer step.');
    END IF;
    SELECT array_agg(part ORDER BY ids), array_agg(ids ORDER BY ids) INTO parts, ranges
    FROM snowflake_id.missing_partitions(
        tbl, layout, step, since, greatest(next_time + ahead, next_time));
    IF cardinality(parts) > most_new THEN
        PERFORM snowflake_id.refuse_partitioning('54000', tbl,
            format('%s are missing, and one call creates at most %s', cardinality(parts), most_new),
            'Use a longer step, or move ahead or since further out over several transactions.');
    END IF;

    -- Only a default partition can hold these IDs.
    stray := snowflake_id.find_stored_id(
        tbl, col, ARRAY(SELECT unnest(range_agg(ids)) FROM unnest(ranges) AS ids), '(,)', 'least');
    IF stray IS NOT NULL THEN
        PERFORM snowflake_id.refuse_partitioning('23514', tbl,
            format('default partition %s holds rows that belong in a new partition, such as ID %s',
                   partdefid::regclass, stray),
            'In one transaction, detach the default partition, call snowflake_partition() again, '
            'move the rows into the table, and attach the default partition again.')
        FROM pg_partitioned_table WHERE partrelid = tbl;
    END IF;

    statements := ARRAY(SELECT unnest(snowflake_id.creating_statements(tbl, part, ids))
                        FROM unnest(parts, ranges) AS missing (part, ids));
    -- The partition, its indexes, and a TOAST table with its index.
    locks := coalesce(cardinality(parts), 0) * (SELECT count(*) + 3 FROM pg_index WHERE indrelid = tbl);
END
$$;
