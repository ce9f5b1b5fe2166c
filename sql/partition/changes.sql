-- Running the statements that drop and create partitions, among other transactions.
--
-- The statements lock several tables, and a writer may use those in any order. So no order of ours
-- is safe. Instead a call takes all its locks first, and waits long only while it holds none of them.
-- If a later one does not come soon, it lets go of all, and starts again with that one.

-- Returns the statements that drop a partition.
CREATE FUNCTION snowflake_id.dropping_statements(tbl regclass, part regclass)
RETURNS text[] LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- A foreign key forbids the drop. DETACH lifts that, once a query has shown that no row is
    -- referenced. Row security must not hide the partition's rows from that query.
    SELECT array_remove(ARRAY[
        CASE WHEN referenced AND relforcerowsecurity
             THEN format('ALTER TABLE %s NO FORCE ROW LEVEL SECURITY;', part) END,
        CASE WHEN referenced THEN format('ALTER TABLE %s DETACH PARTITION %s;', tbl, part) END,
        format('DROP %s %s;', CASE relkind WHEN 'f' THEN 'FOREIGN TABLE' ELSE 'TABLE' END, part)
    ], NULL)
    FROM pg_class, (SELECT EXISTS (SELECT FROM pg_constraint WHERE confrelid = tbl)) AS key (referenced)
    WHERE oid = part
$$;

-- Counts the locks that dropping a table holds until the commit: one for each object that goes.
CREATE FUNCTION snowflake_id.locks_to_drop(part regclass)
RETURNS bigint LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off
AS $$
    WITH RECURSIVE dropped (catalog, id) AS (
        SELECT 'pg_class'::regclass::oid, part::oid
        UNION
        SELECT classid, objid FROM dropped JOIN pg_depend ON (refclassid, refobjid) = (catalog, id)
    )
    SELECT count(*) FROM dropped
$$;

-- Returns LOCK statements for the tables that dropping some partitions, and creating any, will lock.
CREATE FUNCTION snowflake_id.locking_statements(tbl regclass, expired regclass[], creates boolean)
RETURNS text[] LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH linked (other) AS (
        SELECT confrelid FROM pg_constraint WHERE (conrelid, contype) = (tbl, 'f')
        UNION
        SELECT conrelid FROM pg_constraint WHERE confrelid = tbl
    ), needed (place, relation, exclusive) AS (
        SELECT 1, tbl::oid, true WHERE expired <> '{}'
        UNION ALL
        SELECT 2, other, detaches
        FROM linked, (SELECT expired <> '{}' AND EXISTS (SELECT FROM pg_constraint WHERE confrelid = tbl))
                     AS drops (detaches)
        WHERE creates OR detaches
        UNION ALL
        SELECT 3, snowflake_id.table_tree(partdefid), true
        FROM pg_partitioned_table WHERE partrelid = tbl AND (creates OR expired <> '{}')
        UNION ALL
        SELECT 4, snowflake_id.table_tree(part), true FROM unnest(expired) AS part
    )
    SELECT ARRAY(
        SELECT format('LOCK TABLE ONLY %s IN %s EXCLUSIVE MODE', oid::regclass,
                      CASE WHEN exclusive THEN 'ACCESS' ELSE 'SHARE ROW' END)
        FROM needed JOIN pg_class ON oid = relation
        -- LOCK refuses any other table. The statement that needs it then takes the lock.
        WHERE relkind IN ('r', 'p') AND has_table_privilege(oid, 'UPDATE, DELETE, TRUNCATE')
        ORDER BY place, oid)
$$;

-- Runs statements under the search_path of the user, whose event triggers may need it.
CREATE FUNCTION snowflake_id.run_partitioning(statements text[], user_path text)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
-- A new partition copies its table's definitions, even those that would be refused today.
SET check_function_bodies = off
AS $$
DECLARE
    statement text;
BEGIN
    PERFORM set_config('search_path', user_path, true);
    FOREACH statement IN ARRAY statements LOOP
        EXECUTE statement;
    END LOOP;
END
$$;

-- Sets lock_timeout until the transaction ends.
CREATE FUNCTION snowflake_id.set_lock_timeout(timeout interval)
RETURNS void LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT set_config('lock_timeout', ceil(extract(epoch FROM timeout) * 1000)::text, true)
$$;

-- Drops some partitions and runs the statements that create others, without causing a deadlock.
--
-- A drop that fails must not fail the call: no partition would be created, and days later inserts
-- would fail. So the result has the error of each such drop, under the partition's OID.
CREATE FUNCTION snowflake_id.change_partitions(
    tbl regclass, expired regclass[], creating text[], user_path text
)
RETURNS jsonb LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET row_security = on
AS $$
DECLARE
    most_tries CONSTANT integer := 20;
    own_timeout CONSTANT interval := current_setting('lock_timeout');
    -- A transaction that waits for us looks for a deadlock once, after deadlock_timeout. It began
    -- to wait no earlier than we asked for our first lock, so by then we are waiting no longer.
    patience CONSTANT interval :=
        least(current_setting('deadlock_timeout')::interval / 2, nullif(own_timeout, '0'));
    locks text[] := snowflake_id.locking_statements(tbl, expired, creating <> '{}');
    wanted text;
    started timestamptz;
    part regclass;
    detail text;
    errors jsonb;
BEGIN
    FOR try IN 1..most_tries LOOP
        BEGIN
            started := clock_timestamp();
            FOREACH wanted IN ARRAY locks LOOP
                EXECUTE wanted;
                -- Others are waiting for us from here on, so the first tries give up soonest.
                PERFORM snowflake_id.set_lock_timeout(greatest('1 ms',
                    least(patience * try / most_tries, started + patience - clock_timestamp())));
            END LOOP;
            wanted := NULL;
            PERFORM snowflake_id.set_lock_timeout(patience) WHERE locks <> '{}';

            errors := '{}';
            FOREACH part IN ARRAY expired LOOP
                BEGIN
                    -- DETACH then fails, where it would overlook a hidden row that references one.
                    SET LOCAL row_security = off;
                    PERFORM snowflake_id.run_partitioning(
                        snowflake_id.dropping_statements(tbl, part), user_path);
                    SET LOCAL row_security = on;
                EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
                    RAISE;
                WHEN OTHERS THEN
                    GET STACKED DIAGNOSTICS detail := PG_EXCEPTION_DETAIL;
                    errors := errors || jsonb_build_object(part::oid, ARRAY[SQLSTATE, SQLERRM, detail]);
                END;
            END LOOP;
            PERFORM snowflake_id.run_partitioning(creating, user_path);
            PERFORM snowflake_id.set_lock_timeout(own_timeout);
            RETURN errors;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            IF wanted IS DISTINCT FROM locks[1] AND try < most_tries THEN
                locks := array_remove(wanted || array_remove(locks, wanted), NULL);
            ELSIF expired = '{}' THEN
                RAISE;
            ELSE
                -- The caller's own lock_timeout has run out, or the tries have. Only create.
                errors := (SELECT jsonb_object_agg(id::oid, ARRAY[SQLSTATE, SQLERRM, ''])
                           FROM unnest(expired) AS id);
                EXIT;
            END IF;
        END;
    END LOOP;
    RETURN errors || snowflake_id.change_partitions(tbl, '{}', creating, user_path);
END
$$;
