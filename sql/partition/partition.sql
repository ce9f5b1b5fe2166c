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

    layout := snowflake_id.column_layout(tbl, col);
    IF layout IS NULL THEN
        PERFORM snowflake_id.refuse_partitioning('55000', tbl,
            format('nothing says which layout the IDs in column %I have', col),
            'Set its default to a plain call of snowflake_nextval(), with a constant layout or none, '
            'or give it a foreign key to such a column.');
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.partition_key IS 'the column that a table is partitioned by, and its layout';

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
RETURNS TABLE (expired regclass, statements text[]) LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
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
        RETURN QUERY SELECT part, snowflake_id.dropping_statements(tbl, part)
        FROM snowflake_id.expired_partitions(tbl, key.col, key.layout, step, kept_since, since) AS part;
    END IF;
    RETURN QUERY SELECT NULL::regclass, snowflake_id.creating_statements(tbl, part, ids)
    FROM unnest(parts, ranges) AS missing (part, ids);
END
$$;
COMMENT ON FUNCTION snowflake_id.prepare_partitioning IS
    'checks and locks for snowflake_partition(), and returns the statements for each partition to drop or create';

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
-- A new partition copies its table's definitions, even those that after_ddl() would refuse today.
SET check_function_bodies = off
AS $$
DECLARE
    change record;
    statement pg_catalog.text;
    failure record;
    gave_up_waiting boolean := false;
    failed_parts pg_catalog.regclass[] := '{}';
    causes pg_catalog.text[] := '{}';
BEGIN
    FOR change IN SELECT * FROM snowflake_id.prepare_partitioning(tbl, step, ahead, keep, time_zone, dry_run) LOOP
        IF dry_run THEN
            NULL;
        ELSIF change.expired IS NULL THEN
            FOREACH statement IN ARRAY change.statements LOOP
                EXECUTE statement;
            END LOOP;
        ELSE
            -- Queries queue behind a drop that waits for its lock. So once one has given up, the rest fail with it.
            IF NOT gave_up_waiting THEN
                failure := snowflake_id.try_statements(change.statements);
                gave_up_waiting := failure.was_waiting;
            END IF;
            IF failure.cause IS NOT NULL THEN
                failed_parts := pg_catalog.array_append(failed_parts, change.expired);
                causes := pg_catalog.array_append(causes, failure.cause);
                RETURN NEXT snowflake_id.report_failed_drop(change.expired, failure.state, failure.cause, failure.detail);
                CONTINUE;
            END IF;
        END IF;
        RETURN QUERY SELECT pg_catalog.unnest(change.statements);
    END LOOP;

    IF keep IS NOT NULL AND NOT dry_run THEN
        FOR statement IN SELECT snowflake_id.failed_drops_statement(tbl, failed_parts, causes) LOOP
            EXECUTE statement;
        END LOOP;
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_partition(regclass, interval, interval, interval, text, boolean) IS
    'creates the coming partitions of a table, drops the expired ones, and returns the statements that do it';
