-- snowflake_poll() and snowflake_touch(). The files of sql/poll choose the column, or refuse.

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
    ELSIF snowflake_id.has_citus() THEN
        PERFORM snowflake_id.refuse('55000', 'poll ' || polled, 'other nodes of a Citus cluster can write to it',
            'Poll a table that Citus does not manage.')
        FROM snowflake_id.citus_tables() AS managed WHERE managed.tbl = polled;
    END IF;
    RETURN polled;
END
$$;
COMMENT ON FUNCTION snowflake_id.polled_table IS 'checks the arguments and the circumstances of a poll, and returns its table';

-- A place from a table with a wider layout would give no rows for ever.
CREATE FUNCTION snowflake_id.polled_layout(layout text, after bigint)
RETURNS snowflake_id.layout LANGUAGE plpgsql IMMUTABLE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    l CONSTANT snowflake_id.layout := snowflake_id.layout_named(layout);
BEGIN
    IF after >> (l.node_bits + l.sequence_bits) >= l.ticks THEN
        RAISE numeric_value_out_of_range USING
            MESSAGE = format('after is %s, which is above every ID of the column''s layout "%s"', after, l.name),
            HINT = 'Pass the highest ID that you have read from this column, or null to start again.';
    END IF;
    RETURN l;
END
$$;
COMMENT ON FUNCTION snowflake_id.polled_layout IS 'the layout of a polled column, if it can reach the reader''s place';

-- Nothing wakes a sleeping SQL function. So it looks again after a tenth of the time that it has
-- waited, from 2 to 50 ms. Counting the pauses as well as the clock ends the wait if the clock steps back.
CREATE FUNCTION snowflake_id.pause_polling(l snowflake_id.layout, waited interval, wait interval)
RETURNS interval LANGUAGE plpgsql VOLATILE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    pause CONSTANT interval := least(greatest(waited / 10, '2 ms'), '50 ms');
    began CONSTANT timestamptz := clock_timestamp();
BEGIN
    IF waited >= wait THEN
        RETURN NULL;
    ELSIF snowflake_id.has_announced(l) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'waiting can''t help, because this transaction has drawn an ID, and so holds the watermark back',
            HINT = 'Commit first, or poll before the transaction''s first insert.';
    END IF;
    PERFORM pg_sleep(extract(epoch FROM pause));
    RETURN waited + greatest(pause, clock_timestamp() - began);
END
$$;
COMMENT ON FUNCTION snowflake_id.pause_polling IS 'sleeps, and returns the time waited so far; null once the wait is over';

-- Row security policies may need the caller's search_path. So this body and snowflake_poll()'s keep it, and
-- qualify every name.
CREATE FUNCTION snowflake_id.newest_rows(
    tbl anyelement, polled regclass, after bigint, max_rows integer, wait interval, col name
)
RETURNS SETOF anyelement LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
AS $$
DECLARE
    -- Nothing is above the greatest bigint, and no watermark reaches it.
    lowest CONSTANT bigint := coalesce(
        CASE WHEN after OPERATOR(pg_catalog.<) 9223372036854775807 THEN after OPERATOR(pg_catalog.+) 1 ELSE after END,
        '-9223372036854775808');
    source record;
    l snowflake_id.layout;
    watermark bigint;
    searched bigint;
    waited interval := '0';
BEGIN
    LOOP
        BEGIN
            IF searched IS NULL THEN
                source := snowflake_id.poll_source(polled, col);
                l := snowflake_id.polled_layout(source.layout, after);
            END IF;
            -- The watermark goes first, and the query then takes a new snapshot; see watermark.sql.
            watermark := snowflake_id.watermark(l);
            IF searched IS NULL OR watermark OPERATOR(pg_catalog.>) searched THEN
                RETURN QUERY EXECUTE source.query USING lowest, watermark, max_rows::bigint;
                EXIT WHEN FOUND;
                searched := watermark;
            END IF;
            -- The rollback frees the table's lock, which during a wait would stop ALTER TABLE, and writers behind that.
            RAISE SQLSTATE 'SF000';
        EXCEPTION
            WHEN SQLSTATE 'SF000' THEN
            -- After ALTER TABLE only a new call can return the new rows.
            WHEN datatype_mismatch THEN
                EXIT WHEN searched IS NOT NULL;
                RAISE;
        END;
        waited := snowflake_id.pause_polling(l, waited, wait);
        EXIT WHEN waited IS NULL;
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_id.newest_rows IS 'a poll''s rows, each look under a new snapshot';

-- SQL can't see its caller's plan, so this goes by the text, and errs on the side of true.
CREATE FUNCTION snowflake_id.statement_may_join()
RETURNS boolean LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
DECLARE
    statements CONSTANT text[] := snowflake_id.running_statements();
    -- A call, with parentheses up to three deep in its arguments.
    call CONSTANT text := 'snowflake_poll\s*\((?:[^()]|\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))*\)';
    join_words CONSTANT text := '\m(join|using|update|delete)\M|\mfrom\M.*\mfrom\M|\mfrom\M((?!\morder\M).)*,';
BEGIN
    RETURN EXISTS (SELECT FROM unnest(statements) AS statement
                   WHERE statement ~* 'snowflake_poll' AND regexp_replace(statement, call, ' ', 'gi') ~* join_words);
END
$$;
COMMENT ON FUNCTION snowflake_id.statement_may_join IS 'whether the statement that polls may read a table, other than for the arguments';

CREATE FUNCTION snowflake_id.visible_rows_query(tbl regclass, spelling name)
RETURNS text LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format(
        'WITH newest AS MATERIALIZED (SELECT * FROM snowflake_id.newest_rows($1, $2, $3, $4, $5, $6)), '
        'unseen (id) AS (SELECT %2$I FROM newest EXCEPT SELECT %2$I FROM %1$s '
        'WHERE %2$I OPERATOR(pg_catalog.>=) (SELECT pg_catalog.min(%2$I) FROM newest) '
        'AND %2$I OPERATOR(pg_catalog.<=) (SELECT pg_catalog.max(%2$I) FROM newest)) '
        'SELECT * FROM newest WHERE (%2$I OPERATOR(pg_catalog.<) (SELECT pg_catalog.min(id) FROM unseen)) IS NOT FALSE '
        'ORDER BY %2$I',
        (pg_identify_object('pg_class'::regclass, tbl, 0)).identity, col)
    FROM snowflake_id.poll_source(tbl, spelling)
$$;
COMMENT ON FUNCTION snowflake_id.visible_rows_query IS 'the query for a poll''s rows, up to the first that its own snapshot does not see';

-- A join would lose a row that was committed after its statement began, and the reader would move
-- past it. This is STABLE so as to have that statement's snapshot, and stops before such a row.
CREATE FUNCTION snowflake_poll(
    tbl anyelement,
    after bigint DEFAULT -1,
    max_rows integer DEFAULT 1000,
    wait interval DEFAULT '0',
    col name DEFAULT NULL
)
RETURNS SETOF anyelement LANGUAGE plpgsql STABLE PARALLEL UNSAFE
AS $$
DECLARE
    polled CONSTANT pg_catalog.regclass := snowflake_id.polled_table(pg_catalog.pg_typeof(tbl), max_rows, wait);
BEGIN
    IF wait OPERATOR(pg_catalog.>) '0' AND NOT snowflake_id.statement_may_join() THEN
        RETURN QUERY EXECUTE 'SELECT * FROM snowflake_id.newest_rows($1, $2, $3, $4, $5, $6)'
        USING tbl, polled, after, max_rows, wait, col;
    ELSE
        RETURN QUERY EXECUTE snowflake_id.visible_rows_query(polled, col) USING tbl, polled, after, max_rows, wait, col;
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_poll(anyelement, bigint, integer, interval, name) IS
    'a table''s next rows after an ID, in order; no row can appear between them later';

CREATE FUNCTION snowflake_touch()
RETURNS trigger LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- A statement's first row asks the catalogs, and leaves the answer in a setting for the others. Statements
    -- that are sent together share their time, so the question also changes when a default does.
    question CONSTANT text := concat_ws(' ', TG_RELID, TG_ARGV[0], statement_timestamp(),
                                        ARRAY(SELECT oid FROM pg_attrdef WHERE adrelid = TG_RELID));
    -- Each trigger of each partition has its own, since a statement may fire them in turns.
    setting CONSTANT text := format('snowflake_touched.t%s_%s', TG_RELID, hashname(TG_NAME)::oid);
    answer text[] := nullif(current_setting(setting, true), '');
BEGIN
    IF (TG_WHEN, TG_LEVEL) <> ('BEFORE', 'ROW') OR TG_OP = 'DELETE' OR TG_NARGS <> 1 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'a trigger that calls snowflake_touch must ' ||
                      CASE WHEN TG_NARGS <> 1 THEN 'have one argument, the column''s name'
                           ELSE 'fire before each row''s update' END,
            HINT = 'Write CREATE TRIGGER touch BEFORE UPDATE ON orders FOR EACH ROW '
                   'EXECUTE FUNCTION snowflake_touch(''version'').';
    END IF;
    IF answer[1] IS DISTINCT FROM question THEN
        SELECT ARRAY[question, attname::text COLLATE "default", layout] INTO answer
        FROM snowflake_id.touch_target(TG_RELID, TG_ARGV[0]) JOIN pg_attribute USING (attnum)
        WHERE attrelid = TG_RELID;
        PERFORM set_config(setting, answer::text, true);
    END IF;
    RETURN jsonb_populate_record(
        NEW, jsonb_build_object(answer[2], snowflake_id.next_id(snowflake_id.layout_named(answer[3]))));
END
$$;
COMMENT ON FUNCTION snowflake_touch() IS
    'a BEFORE UPDATE trigger that gives the column in its argument a new ID';
