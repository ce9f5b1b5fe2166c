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

-- Recent is the last five years, and some way ahead for wrong clocks. A layout's first month doesn't
-- count, because every small number decodes to it. In an SQL function, the planner could decode the ID
-- before the test, and fail on one that is outside the layout.
CREATE FUNCTION snowflake_id.recent_time(id bigint, layout snowflake_layout, ahead interval DEFAULT '1 month')
RETURNS timestamptz LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    earliest timestamptz := greatest(now() - interval '5 years', @extschema@.snowflake_timestamp(0::bigint, layout) + interval '1 month');
BEGIN
    IF id BETWEEN @extschema@.snowflake_min_id(earliest, layout) AND @extschema@.snowflake_max_id(now() + ahead, layout) THEN
        RETURN @extschema@.snowflake_timestamp(id, layout);
    END IF;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION snowflake_id.recent_time IS 'the time of an ID in a layout, if that is recent';

CREATE FUNCTION snowflake_id.likelier_presets(id bigint, layout snowflake_layout)
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT string_agg(format('preset "%s" dates it %s', name, made), ', and ' ORDER BY distance)
    FROM @extschema@.snowflake_layouts,
         snowflake_id.recent_time(id, name::@extschema@.snowflake_layout) AS made,
         abs(extract(epoch FROM now() - made)) AS distance
    WHERE expires_at > now()
      AND distance < coalesce(abs(extract(epoch FROM now() - snowflake_id.recent_time(id, layout, ahead => '1 year'))), 'infinity')
$$;
COMMENT ON FUNCTION snowflake_id.likelier_presets IS
    'names the presets that give an ID a recent time, nearer to now than a layout does';

CREATE FUNCTION snowflake_id.require_ids_above(tbl regclass, top bigint, layout snowflake_layout)
RETURNS void LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    attempt text := concat('adopt ', tbl);
    next_time timestamptz := snowflake_id.next_time(layout);
    least_new bigint := @extschema@.snowflake_min_id(next_time, layout);
    presets text;
BEGIN
    -- snowflake_min_id() gives the greatest bigint for a time after the layout's end.
    IF least_new = 9223372036854775807 THEN
        PERFORM snowflake_id.refuse('2200H', attempt, format('layout "%s" has run out', layout),
            'Choose another from snowflake_layouts.');
    ELSIF next_time < @extschema@.snowflake_timestamp(0::bigint, layout) THEN
        PERFORM snowflake_id.refuse('55000', attempt, format('layout "%s" has not started', layout),
            'Check the server''s clock, or use an earlier epoch.');
    -- An ID of the next one's own tick is no obstacle: draw_above() passes it.
    ELSIF top > @extschema@.snowflake_max_id(next_time, layout) THEN
        presets := snowflake_id.likelier_presets(top, layout);
        PERFORM snowflake_id.refuse('55000', attempt,
            concat(format('it holds ID %s, and new IDs would start below that, at %s', top, least_new), '; ' || presets),
            CASE WHEN presets IS NULL
                      AND top BETWEEN @extschema@.snowflake_max_id(next_time + interval '1 year', layout)
                                  AND @extschema@.snowflake_max_id('9999-01-01 UTC'::timestamptz, layout) - 1 THEN
                     'No preset gives it a recent time, so its time won''t decode. '
                     'Pass the spec of the generator that made it as the layout.'
                 ELSE snowflake_id.advance_hint(top, layout,
                          every_node => tbl IN (SELECT citus.tbl FROM snowflake_id.citus_tables() AS citus)) END);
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

CREATE FUNCTION snowflake_id.require_partition(tbl regclass, col name, layout snowflake_layout)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
DECLARE
    least_new bigint := @extschema@.snowflake_min_id(snowflake_id.next_time(layout), layout);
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
            INTO fits USING least_new;
            -- The rollback frees the partition's lock.
            RAISE no_data_found;
        EXCEPTION WHEN no_data_found THEN
        END;
        EXIT WHEN fits;
    END LOOP;
    IF NOT fits THEN
        PERFORM snowflake_id.refuse('23514', concat('adopt ', tbl),
            format('it has no partition for new IDs, which start at %s', least_new),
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
    ids_per_day bigint := @extschema@.snowflake_min_id(
        @extschema@.snowflake_timestamp(0::bigint, plan.layout) + interval '24 hours', plan.layout);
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

-- Returns whether the table's IDs lack a time in the layout.
CREATE FUNCTION snowflake_id.warn_of_old_ids(tbl regclass, top bigint, layout snowflake_layout)
RETURNS boolean LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    presets text;
BEGIN
    -- A sequence that counts from 1 does not get this far.
    IF top < 2 ^ 40 THEN
        RETURN true;
    END IF;
    presets := snowflake_id.likelier_presets(top, layout);
    IF presets IS NOT NULL THEN
        RAISE WARNING '% holds ID %, which may be of another layout: %, but "%" dates it %',
            tbl, top, presets, layout, @extschema@.snowflake_timestamp(top, layout)
        USING HINT = format('If that preset made its IDs, pass layout => %L, so that old and new IDs decode alike.',
                            split_part(presets, '"', 2));
    ELSIF snowflake_id.recent_time(top, layout) IS NULL
          AND top < @extschema@.snowflake_min_id(now() - interval '1 month', layout) THEN
        RAISE WARNING '% holds large IDs, up to %, that fit no preset, so their times won''t decode', tbl, top
        USING HINT = 'If a generator made them from the time, pass its spec as the layout.';
    ELSE
        RETURN false;
    END IF;
    RETURN true;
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
               root IN (SELECT tbl FROM snowflake_id.citus_tables()) AS is_of_citus
        FROM snowflake_id.key_members(plan.moving) JOIN pg_class ON oid = tbl
        GROUP BY root, col ORDER BY root::text COLLATE "C"
    LOOP
        IF explain AND key.scans THEN
            RAISE NOTICE 'finding the greatest ID of % needs a full scan, because no index starts with %',
                key.root, quote_ident(key.col);
        END IF;
        top := snowflake_id.greatest_id(key.tables, key.col);
        PERFORM snowflake_id.require_ids_above(key.root, top, plan.layout);
        PERFORM snowflake_id.require_partition(key.root, key.col, plan.layout);
        IF explain AND snowflake_id.warn_of_old_ids(key.root, top, plan.layout) THEN
            timeless := timeless || key.root;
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
    IF timeless IS NOT NULL THEN
        RAISE NOTICE 'rows from before adoption have no time in their IDs, so time conditions on the key take them for very old'
        USING DETAIL = format('There are such rows in %s.', array_to_string(timeless, ', '));
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.require_room IS 'refuses keys in which new IDs have no place';
