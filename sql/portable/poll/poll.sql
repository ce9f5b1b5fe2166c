-- snowflake_poll(). The files of sql/poll choose the column and make the query, or refuse.

-- Checks the arguments and the circumstances of a poll, and returns its table.
CREATE FUNCTION snowflake_id.polled_table(type regtype, max_rows integer, wait interval)
RETURNS regclass LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    polled CONSTANT regclass := (SELECT nullif(typrelid, 0) FROM pg_type WHERE oid = type);
BEGIN
    IF (max_rows > 0) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('max_rows must be at least 1, and is %s', coalesce(max_rows::text, 'null')),
            HINT = 'Leave it out to get up to 1000 rows.';
    ELSIF (wait >= interval '0') IS NOT TRUE THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('wait must be 0 or more, and is %s', coalesce(wait::text, 'null')),
            HINT = 'Give a length of time such as ''30 s'', or leave it out to return at once.';
    ELSIF polled IS NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('snowflake_poll needs a table''s row type, and got the type %s', type),
            HINT = 'Write a null of the table''s type: snowflake_poll(NULL::outbox).';
    ELSIF pg_is_in_recovery() THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'a standby has no watermark, because it can''t see the primary''s open transactions',
            HINT = 'Poll on the primary.';
    ELSIF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        -- The snapshot is older than the look at the locks, so it lacks rows that were committed in between.
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'the plain-SQL edition can''t poll under REPEATABLE READ or SERIALIZABLE, and waiting can''t help there',
            HINT = 'Poll in a READ COMMITTED transaction.';
    END IF;
    RETURN polled;
END
$$;

-- The column that this session last found no row in, if the table's definition still looks the same.
--
-- It also returns the setting that remembers this, and the present definition. Any role can change a
-- setting, so the column serves only to find out that there is still no row.
CREATE FUNCTION snowflake_id.idle_column(
    tbl regclass, spelling name, after bigint, OUT col name, OUT setting text, OUT definition text
)
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    remembered text[];
BEGIN
    setting := 'snowflake_polled.t' || tbl::oid || '_' || hashname(coalesce(spelling, ''))::oid;
    remembered := nullif(current_setting(setting, true), '');
    definition := hash_record((
        ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = tbl AND attnum > 0),
        ARRAY(SELECT oid FROM pg_attrdef WHERE adrelid = tbl
              UNION ALL SELECT indexrelid FROM pg_index WHERE indrelid = tbl
              UNION ALL SELECT inhrelid FROM pg_inherits WHERE inhparent = tbl
              UNION ALL SELECT srrelid FROM pg_subscription_rel)));
    col := CASE WHEN remembered[1] = definition AND (after > remembered[2]::bigint) IS NOT TRUE
                THEN remembered[3] END;
END
$$;

-- How to read a table, and an ID at or below which a new snapshot will miss none of its rows.
CREATE FUNCTION snowflake_id.poll_bounds(
    tbl regclass, spelling name, match jsonb, after bigint,
    OUT query text, OUT col name, OUT l snowflake_id.layout, OUT watermark bigint
)
LANGUAGE plpgsql VOLATILE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    source CONSTANT record := snowflake_id.poll_source(tbl, spelling, match);
BEGIN
    query := source.query;
    col := source.col;
    l := snowflake_id.layout_named(source.layout);
    -- A place from a table with a wider layout would give no rows for ever.
    IF after >> l.low_bits >= l.ticks THEN
        RAISE numeric_value_out_of_range USING
            MESSAGE = format('after is %s, which is above every ID of the column''s layout "%s"', after, l.name),
            HINT = 'Pass the highest ID that you have read from this column, or null to start again.';
    END IF;
    -- A stamped column's IDs are drawn under a table's lock, so only the holders of those locks count.
    -- A trigger or a partition may just have changed. But any ID that is drawn after that is above
    -- the rows that the calling statement sees, and snowflake_poll() returns no others.
    watermark := snowflake_id.watermark(
        l, CASE WHEN source.stamped THEN ARRAY(SELECT snowflake_id.table_tree(tbl)::oid) END);
    -- The next plan must have every partition that a passed transaction attached. A session hears of
    -- such changes when it takes a lock that it does not have yet, as it does here for a moment.
    PERFORM pg_relation_size(0);
END
$$;

-- The IDs of the rows that a poll would return to a statement that began now, or null if there are none.
--
-- If no row is even waiting for the watermark, "seen" is a snapshot from before the look. Row security
-- policies may need the caller's search_path, so the body keeps it, and qualifies every name.
CREATE FUNCTION snowflake_id.look(
    tbl regclass, spelling name, match jsonb, after bigint, max_rows bigint,
    OUT query text, OUT col name, OUT lowest bigint, OUT watermark bigint, OUT ids bigint[], OUT seen text
)
LANGUAGE plpgsql VOLATILE
AS $$
DECLARE
    -- Nothing is above the greatest bigint, and no watermark reaches it.
    top CONSTANT bigint := 9223372036854775807;
    idle CONSTANT pg_catalog.record := snowflake_id.idle_column(tbl, spelling, after);
    bounds pg_catalog.record;
    pending bigint := 1;
BEGIN
    seen := pg_catalog.pg_current_snapshot();
    col := idle.col;
    lowest := CASE WHEN after IS NULL THEN '-9223372036854775808'
                   WHEN after OPERATOR(pg_catalog.<) top THEN after OPERATOR(pg_catalog.+) 1 ELSE top END;
    BEGIN
        IF col IS NOT NULL THEN
            EXECUTE snowflake_id.poll_query(tbl, col, match) USING lowest, top, 1::bigint, match;
            GET DIAGNOSTICS pending = ROW_COUNT;
        END IF;
        IF pending OPERATOR(pg_catalog.>) 0 THEN
            -- The watermark goes first, and the query then takes a new snapshot.
            bounds := snowflake_id.poll_bounds(tbl, spelling, match, after);
            query := bounds.query;
            col := bounds.col;
            watermark := bounds.watermark;
            seen := NULL;
            EXECUTE pg_catalog.format('SELECT pg_catalog.array_agg(%I) FROM (%s) AS batch', col, query)
            INTO ids USING lowest, watermark, max_rows, match;
        END IF;
        -- The rollback frees the table's lock, which during a wait would stop ALTER TABLE, and writers behind that.
        RAISE SQLSTATE 'SF000';
    EXCEPTION WHEN SQLSTATE 'SF000' THEN
    END;
    IF ids IS NOT NULL THEN
        PERFORM pg_catalog.set_config(idle.setting, '', false),
                snowflake_id.stay_above(bounds.l, ids[pg_catalog.cardinality(ids)]);
    ELSIF query IS NOT NULL THEN
        PERFORM pg_catalog.set_config(
            idle.setting, ARRAY[idle.definition, (bounds.l).last_id::pg_catalog.text, col]::pg_catalog.text, false);
    END IF;
END
$$;

-- A table's next rows after an ID, in order; no row can appear between them later.
--
-- A calling query may look up something that was committed with a row. So this is STABLE, which gives
-- it that query's snapshot, and it stops before the first row that the snapshot does not see. The rows
-- that end a wait are therefore left to the next call.
CREATE FUNCTION snowflake_poll(
    tbl anyelement,
    after bigint DEFAULT -1,
    max_rows integer DEFAULT 1000,
    wait interval DEFAULT '0',
    col name DEFAULT NULL,
    match jsonb DEFAULT NULL
)
RETURNS SETOF anyelement LANGUAGE plpgsql STABLE PARALLEL UNSAFE
AS $$
DECLARE
    polled CONSTANT pg_catalog.regclass := snowflake_id.polled_table(pg_catalog.pg_typeof(tbl), max_rows, wait);
    latest CONSTANT pg_catalog.record := snowflake_id.look(polled, col, match, after, max_rows);
    stack pg_catalog.text;
    in_doubt bigint;
BEGIN
    IF latest.ids IS NOT NULL THEN
        GET DIAGNOSTICS stack = PG_CONTEXT;
        IF snowflake_id.names_volatile_function(stack) THEN
            in_doubt := snowflake_id.first_in_doubt(
                polled, latest.col, latest.query, latest.lowest, latest.watermark, max_rows, match,
                awaited => CASE WHEN wait OPERATOR(pg_catalog.>) '0' THEN latest.ids[1] END);
        END IF;
        RETURN QUERY EXECUTE pg_catalog.format(
            'WITH visible AS MATERIALIZED (%s) SELECT * FROM visible WHERE (%2$I OPERATOR(pg_catalog.<) ('
            'SELECT pg_catalog.min(id) FROM (SELECT pg_catalog.unnest($5) EXCEPT ALL '
            'SELECT %2$I::bigint FROM visible) AS unseen (id))) IS NOT FALSE ORDER BY %2$I',
            latest.query, latest.col)
        USING latest.lowest, least(latest.ids[pg_catalog.cardinality(latest.ids)], in_doubt OPERATOR(pg_catalog.-) 1),
              max_rows::bigint, match, latest.ids;
    ELSIF wait OPERATOR(pg_catalog.>) '0' THEN
        PERFORM snowflake_id.require_waiting_helps(polled, latest.col);
        PERFORM snowflake_id.await_rows(polled, col, match, after, wait, latest.seen);
    END IF;
END
$$;
