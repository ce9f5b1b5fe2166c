-- Which partitions have expired. That a bound reads as old is no evidence that the rows are old: it may
-- be in another layout, or the clock may be wrong. So a partition is dropped only if all of this holds.
--
-- 1. Every ID that it takes has a time.
-- 2. Its bounds are known to be in the column's layout.
-- 3. The table has been in use for as long as "keep" since the partition's end.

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
COMMENT ON FUNCTION snowflake_id.bound_roundness IS
    'in a layout, 2 if both bounds start a minute, 1 if both start a tick, and otherwise 0';

CREATE FUNCTION snowflake_id.bounds_are_in_layout(part regclass, ids int8range, layout snowflake_layout, kept_since timestamptz)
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
               BETWEEN to_char(starts - widest_offset, 'YYYYMMDD_HH24') AND to_char(starts + widest_offset, 'YYYYMMDD_HH24');
    END IF;
    -- Any other partition is in doubt if a preset explains its bounds as well, and has rows to keep between them.
    RETURN NOT EXISTS (
        SELECT FROM @extschema@.snowflake_layouts, CAST(name AS @extschema@.snowflake_layout) AS rival
        WHERE ids && int8range(@extschema@.snowflake_min_id(kept_since, rival),
                               @extschema@.snowflake_min_id(now() + interval '1 month', rival))
          AND snowflake_id.bound_roundness(ids, rival) >= roundness);
END
$$;
COMMENT ON FUNCTION snowflake_id.bounds_are_in_layout IS
    'whether the bounds of a partition that reads as expired are known to have been made in a layout';

CREATE FUNCTION snowflake_id.extreme_id(tbl regclass, col name, aggregate name, ids int8range)
RETURNS bigint LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    id bigint;
BEGIN
    EXECUTE format('SELECT %1$I(%2$I) FROM %3$s WHERE %2$I >= $1 AND %2$I < $2', aggregate, col, tbl)
    INTO id USING lower(ids), upper(ids);
    RETURN id;
END
$$;
COMMENT ON FUNCTION snowflake_id.extreme_id IS 'the min or the max of the IDs that a table holds in a range';

CREATE FUNCTION snowflake_id.before_first_row(tbl regclass, col name, ids int8range)
RETURNS int8multirange LANGUAGE sql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT multirange(ids * int8range(NULL, snowflake_id.extreme_id(tbl, col, 'min', ids)))
$$;
COMMENT ON FUNCTION snowflake_id.before_first_row IS 'that part of a range which lies below all of a table''s rows in it';

-- IDs grow evenly with time, so the functions below measure time in IDs.
CREATE FUNCTION snowflake_id.ids_from(first_id bigint, ids int8multirange)
RETURNS numeric LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(sum(upper(run) - lower(run)), 0) FROM unnest(ids * multirange(int8range(first_id, NULL))) AS run
$$;
COMMENT ON FUNCTION snowflake_id.ids_from IS 'how many IDs of some bounded ranges are at or above one';

-- A run is a range of IDs that partitions cover without a gap. A clock that has jumped ahead leaves a
-- gap, and so does a job that has stopped; nothing tells the two apart. So a gap does not count. Nor do
-- the edges of the runs beside it: the run before it was created ahead of time, and the first partition
-- after it was created when its period had begun. There only the rows show what time has passed.
CREATE FUNCTION snowflake_id.ids_of_time_in_use(tbl regclass, col name, covered int8multirange, past int8range, step_ids bigint)
RETURNS int8multirange LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    in_use int8multirange := covered * multirange(past);
    run int8range;
BEGIN
    FOR run IN SELECT unnest(covered * multirange(past)) LOOP
        IF upper(run) < upper(past) THEN
            in_use := in_use - multirange(run * int8range(snowflake_id.extreme_id(tbl, col, 'max', run), NULL));
        END IF;
        IF lower(run) > lower(past) THEN
            in_use := in_use - snowflake_id.before_first_row(
                tbl, col, int8range(lower(run), lower(run) + least(step_ids, upper(run) - lower(run))));
        END IF;
    END LOOP;
    RETURN in_use;
END
$$;
COMMENT ON FUNCTION snowflake_id.ids_of_time_in_use IS 'that part of the past, as IDs, which a table is known to have lived through';

CREATE FUNCTION snowflake_id.expiry_bound(
    tbl regclass, col name, layout snowflake_layout, step interval, oldest_end bigint, kept_since timestamptz, present timestamptz
)
RETURNS bigint LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    present_id CONSTANT bigint := @extschema@.snowflake_min_id(present, layout);
    -- Months and days differ in length, so this is a little more than one step.
    step_ids CONSTANT bigint := @extschema@.snowflake_min_id(present + step * 1.125, layout) - present_id;
    still_to_keep bigint := present_id - @extschema@.snowflake_min_id(kept_since, layout);
    covered int8multirange := (SELECT range_agg(ids) FROM snowflake_id.partition_ranges(tbl));
    in_use int8multirange;
    run int8range;
BEGIN
    -- Past the layout's end, IDs no longer measure time.
    IF present_id = @extschema@.snowflake_min_id(timestamptz 'infinity', layout) THEN
        RETURN NULL;
    END IF;
    -- The rows can only lessen the time that counts, so this spares reading them.
    IF snowflake_id.ids_from(oldest_end, covered * multirange(int8range(NULL, present_id))) < still_to_keep THEN
        RETURN NULL;
    END IF;
    -- A partition up to MAXVALUE would hide any gap, so it counts only from its first row.
    SELECT int8range(lower(ids), present_id) INTO run FROM snowflake_id.partition_ranges(tbl)
    WHERE upper_inf(ids) AND ids @> present_id;
    IF FOUND THEN
        covered := covered - snowflake_id.before_first_row(tbl, col, run);
    END IF;
    -- It starts within the oldest partition, so that a gap right after that one is seen as a gap.
    in_use := snowflake_id.ids_of_time_in_use(tbl, col, covered, int8range(oldest_end - 1, present_id), step_ids);

    -- A jump into the next period leaves no gap. With long periods, the present one alone could then outweigh keep.
    SELECT int8range(lower(ids), present_id) INTO run FROM snowflake_id.partition_ranges(tbl)
    WHERE ids @> present_id AND present_id - lower(ids)::numeric BETWEEN still_to_keep AND step_ids AND step >= interval '1 month';
    IF FOUND THEN
        in_use := in_use - snowflake_id.before_first_row(tbl, col, run);
    END IF;

    FOR run IN SELECT unnest(in_use) ORDER BY 1 DESC LOOP
        IF upper(run) - lower(run) >= still_to_keep THEN
            RETURN upper(run) - still_to_keep;
        END IF;
        still_to_keep := still_to_keep - (upper(run) - lower(run));
    END LOOP;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION snowflake_id.expiry_bound IS
    'the highest bound after which a table has been in use for as long as from kept_since to the present, if there is one';

CREATE FUNCTION snowflake_id.first_and_count(parts regclass[])
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT concat('partition ', parts[1], ' and ' || nullif(cardinality(parts) - 1, 0) || ' more')
$$;
COMMENT ON FUNCTION snowflake_id.first_and_count IS 'some partitions, as a message names them';

CREATE FUNCTION snowflake_id.expired_partitions(
    tbl regclass, col name, layout snowflake_layout, step interval, kept_since timestamptz, present timestamptz
)
RETURNS SETOF regclass LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- These had expired at an earlier call. The gap that their dropped neighbours left does not undo that.
    overdue CONSTANT regclass[] := ARRAY(SELECT part FROM snowflake_id.failed_drops() AS failed WHERE failed.tbl = expired_partitions.tbl);
    aged record;
    measured boolean := false;
    expired_below bigint;
    doubtful regclass[];
    unproven regclass[];
BEGIN
    FOR aged IN
        SELECT part, ids FROM snowflake_id.partition_ranges(tbl)
        WHERE upper(ids) <= @extschema@.snowflake_min_id(kept_since, layout)
          AND lower(ids) >= snowflake_id.first_timed_id(layout)
          -- One that is being detached is wanted by someone.
          AND NOT detaching
        ORDER BY ids
    LOOP
        IF NOT snowflake_id.bounds_are_in_layout(aged.part, aged.ids, layout, kept_since) THEN
            doubtful := doubtful || aged.part;
            CONTINUE;
        END IF;
        IF NOT measured THEN
            expired_below := snowflake_id.expiry_bound(tbl, col, layout, step, upper(aged.ids), kept_since, present);
            measured := true;
        END IF;
        IF upper(aged.ids) <= expired_below OR aged.part = ANY (overdue) THEN
            RETURN NEXT aged.part;
        ELSE
            unproven := unproven || aged.part;
        END IF;
    END LOOP;

    IF doubtful IS NOT NULL THEN
        RAISE NOTICE 'keeping %: the bounds may be in another layout than "%"', snowflake_id.first_and_count(doubtful), layout
        USING HINT = 'Drop such a partition yourself when its rows are old enough.';
    END IF;
    IF unproven IS NOT NULL THEN
        RAISE NOTICE 'keeping %: time in which % was not in use does not count toward keep',
                     snowflake_id.first_and_count(unproven), tbl
        USING HINT = format('The clock says %s. If that is right, you can drop such a partition yourself.', present);
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.expired_partitions IS 'the partitions whose rows are known to be from before kept_since, oldest first';
