-- What snowflake_backdate() has given in this transaction, and its other needs.
--
-- A temporary table records the IDs. A rollback to a savepoint would undo that record, while the caller
-- may still hold the ID. Prepared statements are the only store that SQL has which no rollback undoes.
-- So an ID that is given in a savepoint also goes into one of 1,024 such statements, which returns
-- the transaction's ID and a list of " tick=id". The next transaction to use a statement replaces it.
--
-- DISCARD TEMP and DEALLOCATE ALL erase these records. The transaction is then refused further IDs.

-- Marks this transaction with a lock on a type's OID, which no rollback to a savepoint frees.
--
-- currval() takes such a lock before it finds that the OID is no sequence's.
CREATE FUNCTION snowflake_id.mark_transaction(type oid)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM currval(type);
EXCEPTION WHEN OTHERS THEN
    NULL;
END
$$;

-- Returns the watermark, at or below which the generator has no more to do with any ID.
--
-- SQL can't see past a snapshot that lasts for the transaction, so it refuses one that is out of date.
CREATE FUNCTION snowflake_id.import_watermark(layout snowflake_layout)
RETURNS bigint LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    watermark CONSTANT bigint := snowflake_id.watermark(snowflake_id.layout_named(layout));
    snapshot CONSTANT pg_snapshot := pg_current_snapshot();
    isolation CONSTANT text := current_setting('transaction_isolation');
    later bigint := pg_snapshot_xmax(snapshot)::text;
BEGIN
    IF isolation NOT IN ('repeatable read', 'serializable') THEN
        RETURN watermark;
    ELSIF NOT EXISTS (SELECT FROM pg_snapshot_xip(snapshot) AS xid WHERE pg_xact_status(xid) = 'committed') THEN
        WHILE pg_xact_status(later::text::xid8) <> 'committed' LOOP
            later := later + 1;
        END LOOP;
    END IF;
    RAISE serialization_failure USING
        MESSAGE = format('cannot backdate an ID: this %s transaction does not see the latest commits', isolation),
        HINT = 'Start the import with BEGIN ISOLATION LEVEL READ COMMITTED.';
EXCEPTION WHEN invalid_parameter_value THEN
    -- The loop has come to a transaction ID that is not assigned yet.
    RETURN watermark;
END
$$;

-- Runs a query for one ID.
CREATE FUNCTION snowflake_id.look_up(query text, first bigint, last bigint, step bigint, OUT id bigint)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
AS $$
BEGIN
    EXECUTE query INTO id USING first, last, step;
END
$$;

-- Waits for other imports into the table with a row type, keeps out later ones, and creates the
-- temporary table, which the caller may have no right to do.
--
-- A rollback to a savepoint frees the advisory lock, while the caller may still hold IDs. So the
-- transaction is also marked with the row type. SQL can't queue for a mark, so others look for a second.
CREATE FUNCTION snowflake_id.take_import_turn(row_type oid)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    FOR try IN 1..100 LOOP
        BEGIN
            PERFORM pg_advisory_xact_lock('pg_type'::regclass::integer, row_type::integer);
            EXIT WHEN NOT EXISTS (
                SELECT FROM pg_locks JOIN pg_database ON oid = database AND datname = current_database()
                WHERE relation = row_type AND pid IS DISTINCT FROM pg_backend_pid());
            PERFORM snowflake_id.refuse('55P03', 'backdate an ID for ' || row_type::regtype,
                'another import into it has rolled back to a savepoint, and may still store its IDs',
                'Try again when that transaction has ended.')
            WHERE try = 100;
            -- This frees the advisory lock, which the other import may want back.
            RAISE SQLSTATE 'SF000';
        EXCEPTION WHEN SQLSTATE 'SF000' THEN
            PERFORM pg_sleep(0.01);
        END;
    END LOOP;
    PERFORM snowflake_id.mark_transaction(row_type);
    IF to_regclass('pg_temp.snowflake_backdated') IS NULL THEN
        -- A rollback undoes this setting together with the table, but DISCARD TEMP leaves it.
        PERFORM snowflake_id.refuse('55000', 'backdate an ID',
            'DISCARD TEMP has erased the record of the IDs that this transaction got',
            'Commit before you discard the temporary tables.')
        WHERE current_setting('snowflake_import.has_table', true) = 'on';
        PERFORM set_config('snowflake_import.has_table', 'on', true);
        CREATE TEMPORARY TABLE snowflake_backdated (tick bigint, id bigint, PRIMARY KEY (tick, id))
        ON COMMIT DROP;
        GRANT SELECT, INSERT ON pg_temp.snowflake_backdated TO PUBLIC;
    END IF;
END
$$;

-- Refuses if this transaction has written to the prepared statements, and they are gone.
--
-- An empty statement is prepared before any other, so its absence shows a DEALLOCATE ALL. A transaction
-- that has written to the others is marked with the type snowflake_id.import.
CREATE FUNCTION snowflake_id.require_savepoint_records()
RETURNS void LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    EXECUTE 'EXECUTE snowflake_backdated';
EXCEPTION WHEN invalid_sql_statement_name THEN
    PERFORM snowflake_id.refuse('55000', 'backdate an ID',
        'DEALLOCATE ALL has erased the record of the IDs that this transaction got in savepoints',
        'psycopg sends that command after a rollback; connect with prepare_threshold=None. '
        'Or commit, and go on in a new transaction.')
    FROM pg_locks WHERE relation = 'snowflake_id.import'::regtype::oid AND pid = pg_backend_pid();
    EXECUTE 'PREPARE snowflake_backdated AS SELECT';
END
$$;

-- Finds a tick's prepared statement, this transaction's list in it, and the tick's ID in that list.
-- The list is null if the statement does not exist.
CREATE FUNCTION snowflake_id.backdated_in_savepoints(
    tick bigint, OUT statement text, OUT list text, OUT id bigint
)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    written_by text;
BEGIN
    PERFORM snowflake_id.require_savepoint_records();
    statement := 'snowflake_backdated_' || (hashint8(tick) & 1023);
    BEGIN
        EXECUTE 'EXECUTE ' || statement INTO written_by, list;
    EXCEPTION WHEN invalid_sql_statement_name THEN
        RETURN;
    END;
    IF written_by <> pg_current_xact_id()::text THEN
        list := '';
    END IF;
    id := nullif(split_part(split_part(list, concat(' ', tick, '='), 2), ' ', 1), '');
END
$$;

-- Returns the last ID that this transaction recorded for a tick, even in a savepoint that it undid.
CREATE FUNCTION snowflake_id.last_backdated(tick bigint)
RETURNS bigint LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    -- A rollback empties this setting, but never makes it null again.
    RETURN greatest(
        (SELECT max(id) FROM pg_temp.snowflake_backdated AS given WHERE given.tick = last_backdated.tick),
        CASE WHEN current_setting('snowflake_import.in_savepoint', true) IS NOT NULL
             THEN (snowflake_id.backdated_in_savepoints(tick)).id END);
END
$$;

-- Records an ID for a tick until the transaction ends.
CREATE FUNCTION snowflake_id.record_backdated(tick bigint, id bigint)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    writer xid;
    old record;
BEGIN
    -- Updating a row instead would leave versions that each later call has to step over.
    INSERT INTO pg_temp.snowflake_backdated VALUES (tick, id) RETURNING xmin INTO writer;
    IF writer = pg_current_xact_id()::xid THEN
        RETURN;
    END IF;
    PERFORM set_config('snowflake_import.in_savepoint', 'on', true);
    old := snowflake_id.backdated_in_savepoints(tick);
    PERFORM snowflake_id.mark_transaction('snowflake_id.import'::regtype);
    IF old.list IS NOT NULL THEN
        EXECUTE 'DEALLOCATE ' || old.statement;
    END IF;
    EXECUTE format('PREPARE %s AS SELECT %L, %L', old.statement, pg_current_xact_id(),
                   concat(' ', tick, '=', id, replace(old.list, concat(' ', tick, '=', old.id), '')));
END
$$;
