-- Whether new IDs have room: above the IDs that a table holds, and inside its partitions.

CREATE FUNCTION snowflake_id.greatest_id(tables regclass[], col name)
RETURNS bigint LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET row_security = off
AS $$
DECLARE
    tbl regclass;
    top bigint;
BEGIN
    FOREACH tbl IN ARRAY tables LOOP
        BEGIN
            EXECUTE format('SELECT greatest(max(%I), $1) FROM ONLY %s', col, tbl) INTO top USING top;
            -- The rollback frees the table's locks, or thousands of partitions would fill the lock table.
            RAISE no_data_found;
        EXCEPTION WHEN no_data_found THEN
        END;
    END LOOP;
    RETURN top;
END
$$;
COMMENT ON FUNCTION snowflake_id.greatest_id IS 'the greatest value of a column in any of some tables';

CREATE FUNCTION snowflake_id.row_times(tbl regclass, col name, id bigint)
RETURNS timestamptz[] LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
DECLARE
    times timestamptz[];
BEGIN
    EXECUTE format('SELECT ARRAY[%s]::timestamptz[] FROM %s WHERE %I = $1 LIMIT 1',
        (SELECT string_agg(format('%1$I::timestamptz, (%1$I AT TIME ZONE ''UTC'')::timestamptz', attname), ', ') FROM pg_attribute
         WHERE attrelid = tbl AND atttypid IN ('timestamp'::regtype, 'timestamptz'::regtype)), tbl, col)
    INTO times USING id;
    RETURN coalesce(times, '{}');
END
$$;
COMMENT ON FUNCTION snowflake_id.row_times IS 'the timestamps in the row that has an ID; one without a zone is read both as local and as UTC';

CREATE FUNCTION snowflake_id.require_ids_above(tbl regclass, col name, top bigint, layout snowflake_layout)
RETURNS void LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    attempt text := concat('adopt ', tbl);
    next_time timestamptz := snowflake_id.next_time(layout);
    least_new bigint := @extschema@.snowflake_min_id(next_time, layout);
BEGIN
    -- snowflake_min_id() gives the greatest bigint for a time after the layout's end.
    IF least_new = 9223372036854775807 THEN
        PERFORM snowflake_id.refuse('2200H', attempt, format('layout "%s" has run out', layout),
            'Choose another preset, or a spec with a later epoch.');
    ELSIF least_new < snowflake_id.first_timed_id(layout) THEN
        PERFORM snowflake_id.refuse('55000', attempt, format('layout "%s" has not started', layout),
            'Check the server''s clock, or use an epoch that is at least an hour in the past.');
    -- An ID of the next one's own tick is no obstacle: draw_above() passes it.
    ELSIF top > @extschema@.snowflake_max_id(next_time, layout) THEN
        PERFORM snowflake_id.refuse('55000', attempt,
            format('it holds ID %s, and new IDs would start below that, at %s', top, least_new),
            snowflake_id.advance_hint(top, layout, tbl IN (SELECT citus.tbl FROM snowflake_id.citus_tables() AS citus),
                                      snowflake_id.row_times(tbl, col, top)));
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.require_ids_above IS 'refuses a layout whose next IDs would be below a table''s greatest';

-- Also proves that this server can generate, and moves the horizon above the table's IDs.
-- After require_ids_above(), it draws no more than the rest of one tick.
CREATE FUNCTION snowflake_id.draw_above(top bigint, layout snowflake_layout)
RETURNS void LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    WHILE @extschema@.snowflake_nextval(layout) <= top LOOP
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_id.draw_above IS 'draws IDs until one is above a given ID';

CREATE FUNCTION snowflake_id.require_partition(attempt text, tbl regclass, col name, id bigint)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
DECLARE
    partition regclass;
    fits boolean;
BEGIN
    -- Only where the key alone picks the partition, and no default partition takes the rest.
    FOR partition IN
        SELECT inhrelid
        FROM pg_partitioned_table
        JOIN pg_attribute ON (attrelid, attnum) = (partrelid, partattrs[0])
        JOIN pg_inherits ON inhparent = partrelid
        WHERE (partrelid, partnatts, attname) = (tbl, 1, col) AND partstrat <> 'h' AND partdefid = 0
        ORDER BY inhrelid DESC
    LOOP
        BEGIN
            EXECUTE format('SELECT %s FROM (SELECT $1 AS %I) AS key', pg_get_partition_constraintdef(partition), col)
            INTO fits USING id;
            -- The rollback frees the partition's lock.
            RAISE no_data_found;
        EXCEPTION WHEN no_data_found THEN
        END;
        EXIT WHEN fits;
    END LOOP;
    IF NOT fits THEN
        PERFORM snowflake_id.refuse('23514', attempt, format('%s has no partition for new IDs, such as %s', tbl, id),
            'Add one first. snowflake_min_id() gives the bound for a time.');
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.require_partition IS 'refuses a table in which no partition takes the new IDs';

-- TimescaleDB makes a chunk for each range of a hypertable's column that gets a row. Ranges that
-- suited a serial last microseconds in snowflake IDs, so every insert would make a chunk.
CREATE FUNCTION snowflake_id.require_wide_chunks(plan snowflake_id.adoption)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    ids_per_day bigint := @extschema@.snowflake_min_id(snowflake_id.layout_epoch(plan.layout) + interval '24 hours', plan.layout);
BEGIN
    -- A view of this name that no extension made could run anyone's code.
    IF NOT EXISTS (SELECT FROM pg_class
                   JOIN pg_depend ON (classid, objid, deptype) = ('pg_class'::regclass, pg_class.oid, 'e')
                   WHERE relname = 'dimensions' AND relnamespace = to_regnamespace('timescaledb_information')) THEN
        RETURN;
    END IF;
    PERFORM snowflake_id.refuse('55000', snowflake_id.attempt_of(plan.keys),
        format('hypertable %s is partitioned by ranges of %s values of %I, so new IDs would make a chunk for almost every row',
               tbl, integer_interval, col),
        format('First run set_chunk_time_interval(%L, %s), which gives a chunk a day.', tbl, ids_per_day))
    FROM unnest(plan.holders)
    JOIN pg_class ON oid = tbl
    JOIN timescaledb_information.dimensions
        ON (to_regnamespace(quote_ident(hypertable_schema)), hypertable_name, column_name) = (relnamespace, relname, col)
    WHERE integer_interval < ids_per_day / (24 * 60);
END
$$;
COMMENT ON FUNCTION snowflake_id.require_wide_chunks IS 'refuses a hypertable whose chunks would each last under a minute';

-- Recent is the last five years. A layout's first month does not count, because a large serial reaches it.
CREATE FUNCTION snowflake_id.looks_recent(id bigint, layout snowflake_layout)
RETURNS boolean LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT id >= @extschema@.snowflake_min_id(
        greatest(now() - interval '5 years', least(snowflake_id.layout_epoch(layout) + interval '1 month', now() - interval '1 hour')), layout)
$$;
COMMENT ON FUNCTION snowflake_id.looks_recent IS 'whether a layout gives an ID a time at which it could well have been made';

-- Only the values of a layout's first hour have no time. A serial beyond that would read as years old,
-- and deleting by age would take yesterday's rows.
CREATE FUNCTION snowflake_id.require_timeless_serial(plan snowflake_id.adoption, tbl regclass, col name, top bigint)
RETURNS void LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT snowflake_id.refuse('55000', concat('adopt ', tbl),
        format('its sequence has reached %s, which layout "%s" would date %s, so time conditions would take such rows for old',
               top, plan.layout, @extschema@.snowflake_timestamp(top, plan.layout)),
        format('Choose a layout in whose first hour those values lie%s. If nothing will select or delete by the time of this key, pass keep_narrow => %L.',
               (SELECT ', such as ' || string_agg(name, ' or ') FROM unnest('{twitter,instagram}'::text[]) AS name
                WHERE snowflake_id.first_timed_id(name::@extschema@.snowflake_layout) > top),
               snowflake_id.widened_pattern(plan.keep_narrow, ARRAY[snowflake_id.dotted_name(tbl, col)])))
    WHERE top >= snowflake_id.first_timed_id(plan.layout) AND NOT snowflake_id.looks_recent(top, plan.layout)
      AND (snowflake_id.dotted_name(tbl, col) COLLATE "default" ~ plan.keep_narrow) IS NOT TRUE
$$;
COMMENT ON FUNCTION snowflake_id.require_timeless_serial IS 'refuses a serial whose values would be read as times';

CREATE FUNCTION snowflake_id.warn_of_old_ids(tbl regclass, col name, top bigint, layout snowflake_layout)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    preset record;
BEGIN
    SELECT * INTO preset FROM snowflake_id.evident_preset(top, layout, snowflake_id.row_times(tbl, col, top));
    IF FOUND THEN
        RAISE WARNING '% holds ID %, which may be of another layout: preset "%" dates it %, but "%" dates it %',
            tbl, top, preset.name, preset.made, layout, @extschema@.snowflake_timestamp(top, layout)
        USING HINT = format('If that preset made its IDs, pass layout => %L, so that old and new IDs decode alike.', preset.name);
    ELSIF NOT snowflake_id.looks_recent(top, layout) THEN
        RAISE WARNING '% holds large IDs, up to %, which layout "%" dates %, so their times may decode wrongly',
            tbl, top, layout, @extschema@.snowflake_timestamp(top, layout)
        USING HINT = 'If a generator made them from the time, pass its preset or its spec as the layout.';
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.warn_of_old_ids IS 'warns of a table''s IDs that another generator seems to have made';

-- Each node has its own clock and counter, so each does what require_room() has done on this one.
CREATE FUNCTION snowflake_id.require_room_on_workers(tbl regclass, top bigint, layout snowflake_layout, draw boolean)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    command text := format(
        'SELECT CASE WHEN %1$L > @extschema@.snowflake_max_id(snowflake_id.next_time(%2$L), %2$L) THEN ''behind'' '
        'WHEN %3$L THEN snowflake_id.draw_above(%1$L, %2$L)::text END', top, layout, draw);
BEGIN
    PERFORM snowflake_id.refuse('55000', concat('adopt ', tbl),
        CASE WHEN success THEN format('it holds ID %s, and new IDs of Citus node %s:%s would start below that', top, nodename, nodeport)
             ELSE format('Citus node %s:%s could not say where its new IDs would start', nodename, nodeport) END,
        CASE WHEN success THEN snowflake_id.advance_hint(top, layout, every_node => true)
             ELSE 'See that it is running, and can generate IDs.' END,
        CASE WHEN NOT success THEN result END)
    FROM run_command_on_workers(command) WHERE NOT success OR result = 'behind';
END
$$;
COMMENT ON FUNCTION snowflake_id.require_room_on_workers IS 'refuses a table of Citus whose IDs a worker could issue again';

-- With draw, it also draws an ID above each table's greatest. With explain, it raises notices and
-- warnings about the IDs that the tables hold.
CREATE FUNCTION snowflake_id.require_room(plan snowflake_id.adoption, draw boolean, explain boolean)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
SET jit = off
AS $$
DECLARE
    key record;
    top bigint;
    timeless regclass[];
    citus_table regclass;
    citus_top bigint;
BEGIN
    PERFORM snowflake_id.require_wide_chunks(plan);
    FOR key IN
        WITH indexed AS (
            SELECT attrelid, attname
            FROM pg_index JOIN pg_attribute ON (attrelid, attnum) = (indrelid, indkey[0])
            WHERE indisvalid AND indpred IS NULL
              AND indexrelid IN (SELECT oid FROM pg_class WHERE relam = (SELECT oid FROM pg_am WHERE amname = 'btree'))
        )
        SELECT root, col, array_agg(tbl) FILTER (WHERE relkind <> 'p') AS tables,
               bool_or(relkind <> 'p' AND (tbl, col) NOT IN (TABLE indexed)) AS scans,
               root IN (SELECT tbl FROM snowflake_id.citus_tables()) AS is_of_citus,
               (root, col) IN (SELECT tbl, col FROM unnest(plan.moving) JOIN snowflake_id.counted_columns() USING (tbl, num)) AS is_counted
        FROM snowflake_id.key_members(plan.moving) JOIN pg_class ON oid = tbl
        GROUP BY root, col ORDER BY root::text COLLATE "C"
    LOOP
        IF explain AND key.scans THEN
            RAISE NOTICE 'finding the greatest ID of % needs a full scan, because no index starts with %',
                key.root, quote_ident(key.col);
        END IF;
        top := snowflake_id.greatest_id(key.tables, key.col);
        PERFORM snowflake_id.require_ids_above(key.root, key.col, top, plan.layout);
        IF top < snowflake_id.first_timed_id(plan.layout) THEN
            timeless := timeless || key.root;
        ELSIF key.is_counted THEN
            PERFORM snowflake_id.require_timeless_serial(plan, key.root, key.col, top);
        ELSIF explain THEN
            PERFORM snowflake_id.warn_of_old_ids(key.root, key.col, top, plan.layout);
        END IF;
        IF draw THEN
            PERFORM snowflake_id.draw_above(top, plan.layout);
        END IF;
        IF key.is_of_citus AND top > coalesce(citus_top, 0) THEN
            citus_table := key.root;
            citus_top := top;
        END IF;
    END LOOP;
    PERFORM snowflake_id.require_room_on_workers(citus_table, citus_top, plan.layout, draw) WHERE citus_top IS NOT NULL;
    -- A range that suited a serial lasts under a millisecond, so the IDs of a minute from now must fit too.
    PERFORM snowflake_id.require_partition(snowflake_id.attempt_of(plan.keys), tbl, col,
                                           @extschema@.snowflake_min_id(snowflake_id.next_time(plan.layout) + ahead, plan.layout))
    FROM unnest(plan.holders), unnest('{0, 1 minute}'::interval[]) AS ahead
    WHERE pg_partition_root(tbl) = tbl AND cardinality(plan.moving) > 0;
    IF explain AND timeless IS NOT NULL THEN
        RAISE NOTICE 'rows from before adoption have no time in their IDs, so no time condition on the key matches them'
        USING DETAIL = format('There are such rows in %s.', array_to_string(timeless, ', '));
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.require_room IS 'refuses keys in which new IDs have no place';
