-- Whether new IDs have room: above the IDs that a table holds, and inside its partitions.

-- The greatest value of a column in any of some tables, and the timestamps in the row that has it.
--
-- A timestamp without a zone is read both as local and as UTC.
CREATE FUNCTION snowflake_id.greatest_id(tables regclass[], col name, OUT top bigint, OUT times timestamptz[])
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
SET row_security = off
SET enable_nestloop = on
AS $$
DECLARE
    tbl regclass;
    newest bigint;
    its_times timestamptz[];
BEGIN
    FOREACH tbl IN ARRAY coalesce(tables, '{}') LOOP
        BEGIN
            EXECUTE format('SELECT %1$I::bigint, ARRAY[%3$s]::timestamptz[] FROM ONLY %2$s AS t '
                           'WHERE %1$I IS NOT NULL ORDER BY t.%1$I DESC LIMIT 1', col, tbl,
                (SELECT string_agg(format('%1$I::timestamptz, (%1$I AT TIME ZONE ''UTC'')::timestamptz', attname), ', ')
                 FROM pg_attribute WHERE attrelid = tbl AND atttypid IN ('timestamp'::regtype, 'timestamptz'::regtype)))
            INTO newest, its_times;
            IF newest = greatest(newest, top) THEN
                top := newest;
                times := its_times;
            END IF;
            -- The rollback frees the table's locks, or thousands of partitions would fill the lock table.
            RAISE no_data_found;
        EXCEPTION WHEN no_data_found THEN
        END;
    END LOOP;
END
$$;

-- Draws IDs until one is above a given ID. After require_room(), that is at most the rest of one tick.
--
-- It also proves that this server can generate, and moves the horizon above the table's IDs.
CREATE FUNCTION snowflake_id.draw_above(top bigint, layout snowflake_layout)
RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    WHILE @extschema@.snowflake_nextval(layout) <= top LOOP
    END LOOP;
END
$$;

-- Whether a table has a partition for an ID, or needs none for that column alone.
CREATE FUNCTION snowflake_id.has_partition_for(tbl regclass, col name, id bigint)
RETURNS boolean LANGUAGE plpgsql STRICT
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
DECLARE
    partition regclass;
    fits boolean := true;
BEGIN
    FOR partition IN
        SELECT inhrelid FROM pg_partitioned_table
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
    RETURN fits;
END
$$;

-- The tables that have no partition for the new IDs, or would get one for almost every row.
CREATE FUNCTION snowflake_id.partition_obstacles(plan snowflake_id.adoption)
RETURNS SETOF snowflake_id.obstacle LANGUAGE plpgsql STRICT
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    ids_per_day bigint := @extschema@.snowflake_min_id(snowflake_id.layout_epoch(plan.layout) + '24 hours', plan.layout);
BEGIN
    -- A range that suited a serial lasts under a millisecond, so the IDs of a minute from now must fit too.
    RETURN QUERY
        SELECT '23514', format('%s has no partition for new IDs, such as %s', tbl, min(id)),
               format('Add one first. snowflake_min_id(time, %L) gives the bound for a time.', plan.layout)
        FROM unnest(plan.columns), unnest('{0, 1 minute}'::interval[]) AS ahead,
             @extschema@.snowflake_min_id(snowflake_id.next_time(plan.layout) + ahead, plan.layout) AS id
        WHERE pg_partition_root(tbl) = tbl AND cardinality(plan.moving) > 0
          AND NOT snowflake_id.has_partition_for(tbl, col, id)
        GROUP BY tbl;

    -- TimescaleDB makes a chunk for each range of values that gets a row. A view of this name that no
    -- extension made could run anyone's code.
    IF EXISTS (SELECT FROM pg_class JOIN pg_depend ON (classid, objid, deptype) = (pg_class.tableoid, oid, 'e')
               WHERE relname = 'dimensions' AND relnamespace = to_regnamespace('timescaledb_information')) THEN
        RETURN QUERY
            SELECT '55000', format('hypertable %s is partitioned by ranges of %s values of %I, '
                                   'so new IDs would make a chunk for almost every row', tbl, integer_interval, col),
                   format('First run set_chunk_time_interval(%L, %s), which gives a chunk a day.', tbl, ids_per_day)
            FROM unnest(plan.columns) JOIN timescaledb_information.dimensions
                ON (concat(hypertable_schema, '.', hypertable_name), column_name) = (snowflake_id.dotted_name(tbl, NULL), col)
            WHERE integer_interval < ids_per_day / (24 * 60);
    END IF;
END
$$;

-- Why a layout would give a table's newest ID a wrong time, if that seems so.
--
-- Deleting by age would then take live rows. A layout's first month is no recent time, because a
-- large serial reaches it.
CREATE FUNCTION snowflake_id.age_doubts(
    key snowflake_id.table_column, is_serial boolean, top bigint, times timestamptz[], layout snowflake_layout)
RETURNS SETOF snowflake_id.doubt LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT snowflake_id.dotted_name(key.tbl, key.col), CASE
        WHEN is_serial THEN format(
            'the sequence of %s has reached %s, which layout "%s" would date %s, so time conditions would take such rows for old',
            key.tbl, top, layout, dated)
        WHEN name IS NOT NULL THEN format(
            '%s holds ID %s, which may be of another layout: preset "%s" dates it %s, but "%s" dates it %s',
            key.tbl, top, name, made, layout, dated)
        ELSE format('%s holds large IDs, up to %s, which layout "%s" dates %s, so their times may decode wrongly',
                    key.tbl, top, layout, dated) END, CASE
        WHEN is_serial THEN format('Choose a layout in whose first hour those values lie%s.',
                                   CASE WHEN snowflake_id.first_timed_id('twitter') > top THEN ', such as twitter' END)
        WHEN name IS NOT NULL THEN format('If that preset made its IDs, pass layout => %L.', name)
        ELSE 'If a generator made them from the time, pass its preset or its spec as the layout.' END
        || ' Keep this layout only if it made those IDs, or nothing will select or delete by their time.'
    FROM @extschema@.snowflake_timestamp(top, layout) AS dated
    LEFT JOIN snowflake_id.evident_preset(top, layout, times, recent => '3 months') ON NOT is_serial
    WHERE name IS NOT NULL OR dated < greatest(
        now() - interval '5 years', least(snowflake_id.layout_epoch(layout) + '1 month', now() - interval '1 hour'))
$$;

-- Refuses keys in which new IDs have no place, or whose old IDs would get wrong times.
--
-- With draw, it also draws an ID above each table's greatest. With explain, it raises notices.
CREATE FUNCTION snowflake_id.require_room(plan snowflake_id.adoption, draw boolean, explain boolean)
RETURNS void LANGUAGE plpgsql STRICT
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    next_time CONSTANT timestamptz := snowflake_id.next_time(plan.layout);
    least_new CONSTANT bigint := @extschema@.snowflake_min_id(next_time, plan.layout);
    key record;
    newest record;
    top bigint;
    citus_top bigint;
    timeless regclass[];
    doubts snowflake_id.doubt[] := '{}';
BEGIN
    FOR key IN
        SELECT moving, root, col, array_agg(member.tbl) FILTER (WHERE relkind <> 'p') AS tables,
               bool_or(relkind <> 'p' AND (member.tbl, member.num) NOT IN (
                   SELECT indrelid, indkey[0] FROM pg_index JOIN pg_class ON oid = indexrelid
                   WHERE indisvalid AND indpred IS NULL AND relam = (SELECT oid FROM pg_am WHERE amname = 'btree'))) AS scans,
               root IN (SELECT tbl FROM snowflake_id.citus_tables()) AS is_citus_table,
               (root, moving.num) IN (SELECT * FROM snowflake_id.counted_columns()) AS is_serial
        FROM unnest(plan.moving) AS moving
        JOIN snowflake_id.key_members(plan.moving) AS member USING (col) JOIN pg_class ON oid = member.tbl
        WHERE root = moving.tbl GROUP BY moving, root, col, moving.num ORDER BY root::text COLLATE "C"
    LOOP
        -- snowflake_min_id() gives the greatest bigint for a time after the layout's end.
        IF least_new = 9223372036854775807 THEN
            PERFORM snowflake_id.refuse('2200H', plan.attempt, format('layout "%s" has run out', plan.layout),
                'Choose another preset, or a spec with a later epoch.');
        ELSIF least_new < snowflake_id.first_timed_id(plan.layout) THEN
            PERFORM snowflake_id.refuse('55000', plan.attempt, format('layout "%s" has not started', plan.layout),
                'Check the server''s clock, or use an epoch that is at least an hour in the past.');
        ELSIF explain AND key.scans THEN
            RAISE NOTICE 'finding the greatest ID of % needs a full scan, because no index starts with %',
                key.root, quote_ident(key.col);
        END IF;
        newest := snowflake_id.greatest_id(key.tables, key.col);
        -- An ID of the next one's own tick is no obstacle: draw_above() passes it.
        IF newest.top > @extschema@.snowflake_max_id(snowflake_id.next_time(plan.layout), plan.layout) THEN
            PERFORM snowflake_id.refuse('55000', concat('adopt ', key.root),
                format('it holds ID %s, and new IDs would start below that, at %s', newest.top, least_new),
                snowflake_id.advance_hint(newest.top, plan.layout, key.is_citus_table, newest.times));
        ELSIF newest.top < snowflake_id.first_timed_id(plan.layout) THEN
            timeless := timeless || key.root;
        ELSE
            doubts := doubts || ARRAY(
                SELECT snowflake_id.age_doubts(key.moving, key.is_serial, newest.top, newest.times, plan.layout));
        END IF;
        top := greatest(top, newest.top);
        citus_top := greatest(citus_top, CASE WHEN key.is_citus_table THEN newest.top END);
    END LOOP;
    PERFORM snowflake_id.refuse_obstacles(plan, ARRAY(SELECT snowflake_id.partition_obstacles(plan)), doubts);
    PERFORM snowflake_id.draw_above(top, plan.layout) WHERE draw AND cardinality(plan.moving) > 0;

    IF citus_top > 0 THEN
        -- Each node has its own clock and counter, so each does what this one has done.
        PERFORM snowflake_id.refuse('55000', plan.attempt, CASE
            WHEN success THEN format('it holds ID %s, and new IDs of Citus node %s:%s would start below that',
                                     citus_top, nodename, nodeport)
            ELSE format('Citus node %s:%s could not say where its new IDs would start', nodename, nodeport) END, CASE
            WHEN success THEN snowflake_id.advance_hint(citus_top, plan.layout, every_node => true)
            ELSE 'See that it is running, and can generate IDs.' END, CASE WHEN NOT success THEN result END)
        FROM run_command_on_workers(format(
            'SELECT CASE WHEN %1$L > @extschema@.snowflake_max_id(snowflake_id.next_time(%2$L), %2$L) THEN ''behind'' '
            'WHEN %3$L THEN snowflake_id.draw_above(%1$L, %2$L)::text END', citus_top, plan.layout, draw))
        WHERE NOT success OR result = 'behind';
    END IF;
    IF explain AND timeless IS NOT NULL THEN
        RAISE NOTICE 'rows from before adoption have no time in their IDs, so no time condition on the key matches them'
        USING DETAIL = format('There are such rows in %s.', array_to_string(timeless, ', '));
    END IF;
END
$$;
