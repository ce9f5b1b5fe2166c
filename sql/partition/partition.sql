-- snowflake_partition(), which creates and drops the partitions of a table by the time in its key.

CREATE FUNCTION snowflake_id.partition_key(tbl regclass, OUT col name, OUT layout snowflake_layout)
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

CREATE FUNCTION snowflake_id.ids_in_bound(bound pg_node_tree)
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

CREATE FUNCTION snowflake_id.partition_ranges(tbl regclass)
RETURNS TABLE (part regclass, ids int8range, detaching boolean)
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT inhrelid, snowflake_id.ids_in_bound(relpartbound), inhdetachpending
    FROM pg_inherits JOIN pg_class ON oid = inhrelid
    WHERE inhparent = tbl AND inhrelid <> (SELECT partdefid FROM pg_partitioned_table WHERE partrelid = tbl)
$$;
COMMENT ON FUNCTION snowflake_id.partition_ranges IS 'the IDs that each partition takes, but for a default partition';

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

CREATE FUNCTION snowflake_id.creating_statements(tbl regclass, part name, ids int8range)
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

CREATE FUNCTION snowflake_id.dropping_statements(tbl regclass, layout snowflake_layout, kept_since timestamptz)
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

CREATE FUNCTION snowflake_id.lock_partitions(tbl regclass)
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

CREATE FUNCTION snowflake_id.prepare_partitioning(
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
CREATE FUNCTION snowflake_partition(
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
