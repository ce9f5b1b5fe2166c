-- snowflake_partition(), which creates and drops the partitions of a table by the time in its key.

-- Checks that the caller can maintain a table's partitions, keeps others from changing them, and
-- returns the column that the table is partitioned by, with its layout.
CREATE FUNCTION snowflake_id.lock_partition_key(
    tbl regclass, dry_run boolean, OUT col name, OUT layout snowflake_layout
)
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
            coalesce('it is partitioned by ' || pg_get_partkeydef(tbl)
                     || ', and not by range on one bigint column', 'it is not a partitioned table'),
            'Name a table that was created with PARTITION BY RANGE on its snowflake key.');
    END IF;
    IF tbl IN (SELECT managed.tbl FROM snowflake_id.citus_tables() AS managed) THEN
        PERFORM snowflake_id.refuse_partitioning('0A000', tbl,
            'Citus changes it only from the coordinator', 'Connect to the coordinator.')
        WHERE snowflake_id.is_citus_worker();
        PERFORM snowflake_id.use_one_connection_per_node();
    END IF;

    IF NOT dry_run THEN
        PERFORM snowflake_id.refuse_partitioning('42501', tbl,
            format('role %I does not own it', current_user),
            'Call snowflake_partition() as the table''s owner.')
        FROM pg_class WHERE oid = tbl AND NOT pg_has_role(relowner, 'USAGE');
        -- The weakest lock that keeps out other calls, and all else that adds or removes a partition.
        EXECUTE format('LOCK TABLE ONLY %s IN SHARE UPDATE EXCLUSIVE MODE', tbl);
    END IF;
    -- Queries on the catalogs follow the transaction's snapshot, and pg_partition_tree does not.
    -- Acting on an old list could drop a table that has been detached since.
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        PERFORM snowflake_id.refuse_partitioning('40001', tbl,
            'they have changed since this transaction took its snapshot', 'Run the transaction again.')
        WHERE ARRAY(SELECT part FROM snowflake_id.partition_ranges(tbl) WHERE NOT detaching ORDER BY 1)
           <> ARRAY(SELECT relid FROM pg_partition_tree(tbl) JOIN pg_partitioned_table ON partrelid = tbl
                    WHERE level = 1 AND relid <> partdefid ORDER BY 1);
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

-- Does the work of snowflake_partition().
CREATE FUNCTION snowflake_id.maintain_partitions(
    tbl regclass, step interval, ahead interval, keep interval, time_zone text, dry_run boolean,
    since timestamptz, user_path text
)
RETURNS SETOF text LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET TimeZone = 'UTC'
SET jit = off
AS $$
DECLARE
    key record;
    next_time timestamptz;
    present timestamptz;
    kept_since timestamptz;
    creating text[];
    new_locks bigint;
    room bigint;
    old record;
    expired regclass[] := '{}';
    dropping jsonb[] := '{}';  -- for each of those, an array of statements
    errors jsonb := '{}';
    recorded text[] := '{}';
    kept text[] := '{}';
    report text;
BEGIN
    PERFORM snowflake_id.require_arguments('tbl, step, ahead, time_zone and dry_run',
                                           num_nulls(tbl, step, ahead, time_zone, dry_run));
    PERFORM snowflake_id.require_calendar(tbl, step, ahead, keep, time_zone);
    key := snowflake_id.lock_partition_key(tbl, dry_run);
    -- The SET clause above restores the caller's zone on return.
    PERFORM set_config('TimeZone', time_zone, true);

    -- IDs that lead the clock need partitions further ahead, but never make a row expire sooner.
    next_time := snowflake_id.next_time(key.layout);
    present := least(now(), next_time);
    IF keep IS NOT NULL THEN
        -- The cap keeps the result a valid time, and is older than every layout's epoch. An interval
        -- of mixed signs, such as '1 month -30 days', can lead the wrong way.
        kept_since := least(present - least(keep, interval '5000 years'), present);
    END IF;
    -- A partition from before kept_since would be created by one call and dropped by the next.
    since := greatest(least(since, present), kept_since,
                      least(snowflake_id.layout_epoch(key.layout), present));
    SELECT * INTO creating, new_locks
    FROM snowflake_id.plan_new_partitions(tbl, key.col, key.layout, step, since, next_time, ahead);

    -- All connections share a fixed number of locks. A call takes up to half of those that are free.
    room := (current_setting('max_locks_per_transaction')::bigint
             * current_setting('max_connections')::integer
             - (SELECT count(*) FROM pg_locks WHERE NOT fastpath)) / 2 - new_locks;
    FOR old IN
        SELECT * FROM snowflake_id.old_partitions(tbl, key.col, key.layout, step, kept_since, present)
    LOOP
        IF old.reason IS NULL AND (room > 0 OR expired = '{}') THEN
            room := room - snowflake_id.locks_to_drop(old.part);
            expired := expired || old.part;
            dropping := dropping || to_jsonb(snowflake_id.dropping_statements(tbl, old.part));
        ELSE
            report := coalesce(old.reason, 'the server has no room for more locks, so it is left to a later call');
            kept := kept || translate(format('%s: %s', old.part, report), E'\n\r', '  ');
            recorded := recorded || format('%s kept: %s', old.part::oid, report);
        END IF;
    END LOOP;

    IF NOT dry_run THEN
        errors := snowflake_id.change_partitions(tbl, expired, creating, user_path);
    END IF;

    FOR old IN
        SELECT part, statements, errors -> part::oid::text AS error
        FROM unnest(expired, dropping) AS drops (part, statements)
    LOOP
        IF old.error IS NULL THEN
            RETURN QUERY SELECT jsonb_array_elements_text(old.statements);
            CONTINUE;
        END IF;
        report := format('could not drop expired partition %s: %s', old.part, old.error ->> 1);
        RAISE WARNING USING ERRCODE = old.error ->> 0, MESSAGE = report,
            DETAIL = coalesce(nullif(old.error ->> 2, ''), 'Its rows are kept.'),
            HINT = 'The next call tries again. To keep its rows, detach it.';
        RETURN NEXT '-- ' || translate(report, E'\n\r', '  ');
        recorded := recorded || format('%s %s', old.part::oid, old.error ->> 1);
    END LOOP;
    IF kept <> '{}' THEN
        RAISE NOTICE 'keeping partition %', kept[1] USING HINT = 'The result names every partition that is kept.';
    END IF;
    RETURN QUERY SELECT '-- kept partition ' || unnest(kept);
    RETURN QUERY SELECT unnest(creating);

    PERFORM snowflake_id.run_partitioning(ARRAY[statement], user_path)
    FROM snowflake_id.recording_statement(tbl, key.col, keep, recorded) AS statement
    WHERE statement IS NOT NULL AND NOT dry_run;
END
$$;

-- Creates the coming partitions of a table, drops the expired ones, and returns the statements.
CREATE FUNCTION snowflake_partition(
    tbl regclass,
    step interval,
    ahead interval DEFAULT '7 days',
    keep interval DEFAULT NULL,
    time_zone text DEFAULT 'UTC',
    dry_run boolean DEFAULT false,
    since timestamptz DEFAULT NULL
)
RETURNS SETOF text LANGUAGE sql VOLATILE PARALLEL UNSAFE
AS $$
    SELECT * FROM snowflake_id.maintain_partitions(
        tbl, step, ahead, keep, time_zone, dry_run, since, pg_catalog.current_setting('search_path'))
$$;
