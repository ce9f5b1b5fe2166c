-- Which partitions have expired. That a bound reads as old is no evidence that the rows are old: it
-- may be in another layout, the clock may be wrong, or the key may be that of another table's row.

-- Gives 2 if both bounds start a minute in a layout, 1 if both start a tick, and otherwise 0.
--
-- snowflake_min_id() gives the start of a tick, and people choose whole minutes. In another layout
-- than its own, a bound is seldom the one and hardly ever the other.
CREATE FUNCTION snowflake_id.bound_roundness(ids int8range, layout snowflake_layout)
RETURNS integer LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT min(CASE WHEN @extschema@.snowflake_min_id(read_as, layout) IS DISTINCT FROM bound THEN 0
                    WHEN extract(epoch FROM read_as) % 60 >= 1 THEN 1
                    ELSE 2 END)
    FROM unnest(ARRAY[lower(ids), upper(ids)]) AS bound,
    LATERAL (SELECT CASE WHEN bound BETWEEN 0 AND @extschema@.snowflake_max_id(timestamptz '9999-01-01', layout)
                         THEN @extschema@.snowflake_timestamp(bound, layout) END) AS decoded (read_as)
$$;

-- Tells whether the bounds of a partition that reads as expired are known to be in a layout.
CREATE FUNCTION snowflake_id.bounds_are_in_layout(
    part regclass, ids int8range, layout snowflake_layout, kept_since timestamptz
)
RETURNS boolean LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET TimeZone = 'UTC'
AS $$
DECLARE
    widest_offset CONSTANT interval := '15 hours';
    roundness CONSTANT integer := snowflake_id.bound_roundness(ids, layout);
    label text := (SELECT substring(relname FROM '_((?:19|20|21)[0-9]{2}(?:[0-9]{2}|[0-9]{4}(?:_[0-9]{2})?)?)$')
                   FROM pg_class WHERE oid = part);
    starts timestamptz;
BEGIN
    IF roundness = 0 THEN
        RETURN false;
    END IF;
    -- A name that ends as partition_name() makes it says when the partition starts, in some time zone.
    IF label IS NOT NULL THEN
        starts := @extschema@.snowflake_timestamp(lower(ids), layout);
        RETURN label || substr('YYYY0101_00', length(label) + 1) COLLATE "C"
               BETWEEN to_char(starts - widest_offset, 'YYYYMMDD_HH24')
                   AND to_char(starts + widest_offset, 'YYYYMMDD_HH24');
    END IF;
    -- Any other partition is in doubt if a preset explains its bounds as well, and has rows to keep between them.
    RETURN NOT EXISTS (
        SELECT FROM snowflake_id.layout_presets() AS rival
        WHERE ids && int8range(@extschema@.snowflake_min_id(kept_since, rival),
                               @extschema@.snowflake_min_id(now() + interval '1 month', rival))
          AND snowflake_id.bound_roundness(ids, rival) >= roundness);
END
$$;

-- Returns the highest ID since whose time a table has been in use for as long as from kept_since to
-- the present, or null if there is none.
--
-- IDs grow evenly with time, so this measures time in IDs. A run is a range of IDs that partitions
-- cover without a gap. A clock that has jumped ahead leaves a gap, and so does a job that has
-- stopped; nothing tells the two apart. So a gap does not count. Nor do the edges of the runs beside
-- it: the run before it was created ahead of time, and the first partition after it was created when
-- its period had begun. There only the rows show what time has passed.
CREATE FUNCTION snowflake_id.expiry_bound(
    tbl regclass, col name, layout snowflake_layout, step interval, ranges int8range[],
    oldest_end bigint, kept_since timestamptz, present timestamptz
)
RETURNS bigint LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    present_id CONSTANT bigint := @extschema@.snowflake_min_id(present, layout);
    -- Months and days differ in length, so this is a little more than one step.
    step_ids CONSTANT bigint :=
        @extschema@.snowflake_min_id(present + step * 1.125, layout) - present_id;
    -- It starts within the oldest partition, so that a gap right after that one is seen as a gap.
    past CONSTANT int8range := int8range(oldest_end - 1, present_id);
    current CONSTANT int8range := (SELECT ids FROM unnest(ranges) AS ids WHERE ids @> present_id);
    covered int8multirange := (SELECT range_agg(ids * past) FROM unnest(ranges) AS ids);
    still_to_keep bigint := present_id - @extschema@.snowflake_min_id(kept_since, layout);
    run int8range;
    edge int8range;
BEGIN
    -- Past the layout's end, IDs no longer measure time.
    IF present_id = @extschema@.snowflake_min_id(timestamptz 'infinity', layout) THEN
        RETURN NULL;
    END IF;
    -- A jump leaves no gap if it ends in a partition up to MAXVALUE, or in the next of some long
    -- periods. Such a partition alone could outweigh keep, so it counts only from its first row.
    IF upper_inf(current) OR step >= interval '1 month'
       AND present_id - lower(current)::numeric BETWEEN still_to_keep AND step_ids
    THEN
        edge := current * past;
        covered := covered - multirange(edge * int8range(
            NULL, snowflake_id.find_stored_id(tbl, col, ranges, edge, 'least')));
    END IF;

    FOR run IN SELECT unnest(covered) ORDER BY 1 DESC LOOP
        edge := int8range(lower(run), lower(run) + least(step_ids, upper(run) - lower(run)));
        IF upper(run) < present_id THEN
            run := run - int8range(
                snowflake_id.find_stored_id(tbl, col, ranges, run, 'greatest'), NULL);
        END IF;
        IF lower(run) > lower(past) THEN
            run := run - edge * int8range(
                NULL, snowflake_id.find_stored_id(tbl, col, ranges, edge, 'least'));
        END IF;
        IF upper(run) - lower(run) >= still_to_keep THEN
            RETURN upper(run) - still_to_keep;
        END IF;
        still_to_keep := still_to_keep - coalesce(upper(run) - lower(run), 0);
    END LOOP;
    RETURN NULL;
END
$$;

-- Lists the partitions whose bounds are from before kept_since, in the order in which to drop them.
-- Each comes with the reason to keep it, or with null if it is known to have expired.
CREATE FUNCTION snowflake_id.old_partitions(
    tbl regclass, col name, layout snowflake_layout, step interval,
    kept_since timestamptz, present timestamptz
)
RETURNS TABLE (part regclass, reason text) LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    first_timed CONSTANT bigint := snowflake_id.first_timed_id(layout);
    old_ids CONSTANT int8range := int8range(NULL, @extschema@.snowflake_min_id(kept_since, layout));
    -- A row that is dated in the future says nothing about the present.
    past CONSTANT int8range := int8range(0, @extschema@.snowflake_min_id(
        snowflake_id.next_time(layout) + interval '1 minute', layout));
    ranges CONSTANT int8range[] := ARRAY(SELECT ids FROM snowflake_id.partition_ranges(tbl));
    oldest_end CONSTANT bigint := (SELECT min(upper(ids)) FROM unnest(ranges) AS ids
                                   WHERE ids <@ old_ids AND upper(ids) > first_timed);
    reference record;
    expired_below bigint;
BEGIN
    IF oldest_end IS NULL THEN
        RETURN;
    END IF;
    SELECT * INTO reference FROM snowflake_id.referenced_keep(tbl, col);
    expired_below :=
        snowflake_id.expiry_bound(tbl, col, layout, step, ranges, oldest_end, kept_since, present);

    RETURN QUERY
    WITH failed AS MATERIALIZED (
        -- These had expired at an earlier call, whatever gap their dropped neighbours have left.
        SELECT kept.part FROM snowflake_id.kept_partitions() AS kept
        WHERE kept.tbl = old_partitions.tbl AND drop_failed
    ), newest (id) AS MATERIALIZED (
        SELECT snowflake_id.find_stored_id(tbl, col, ranges, past, 'greatest')
        UNION ALL
        -- Row security may hide the rows, but a partition that has never had one has no pages.
        SELECT greatest(lower(ids), 0) FROM snowflake_id.partition_ranges(tbl) AS range
        WHERE row_security_active(tbl) AND ids && past AND EXISTS (
            SELECT FROM snowflake_id.table_tree(range.part) AS member WHERE pg_relation_size(member) > 0)
        ORDER BY 1 DESC NULLS LAST LIMIT 1
    )
    SELECT range.part, CASE
        WHEN NOT ids <@ int8range(first_timed, NULL)
        THEN 'it can hold IDs that have no time'
        WHEN NOT snowflake_id.bounds_are_in_layout(range.part, ids, layout, kept_since)
        THEN format('the bounds may be in another layout than "%s"', layout)
        WHEN reference.referenced IS NOT NULL
         AND (upper(ids) <= @extschema@.snowflake_min_id(present - reference.keep, layout)) IS NOT TRUE
        THEN format('its IDs give the age of rows in %s, which are not known to have expired',
                    reference.referenced)
        WHEN (upper(ids) <= expired_below OR range.part IN (TABLE failed)) IS NOT TRUE
        THEN format('time in which %s was not in use does not count toward keep', tbl)
        WHEN ids @> (TABLE newest)
        THEN 'it holds the table''s newest row, so the clock may be wrong'
    END
    FROM snowflake_id.partition_ranges(tbl) AS range
    -- Someone wants a partition that is being detached.
    WHERE ids <@ old_ids AND upper(ids) > first_timed AND NOT detaching
    -- A drop that failed may fail again, and must not use up the room of the others.
    ORDER BY range.part IN (TABLE failed), ids;
END
$$;
