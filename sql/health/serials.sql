-- Finds serial and identity columns that are running out of 32-bit or 16-bit values, and sequences
-- that an adopted key has left behind.

-- The columns whose default or identity uses a sequence, if the range that both can hold is of at most
-- 32 bits.
CREATE FUNCTION snowflake_id.narrow_serials()
RETURNS TABLE (tbl oid, col name, sequence oid, step numeric, low numeric, high numeric)
LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
AS $$
    WITH fed (tbl, attnum, tree, seqrelid) AS (
        SELECT adrelid, adnum, adbin, seqrelid
        FROM pg_sequence
        JOIN pg_depend ON (refclassid, refobjid) = ('pg_class'::regclass, seqrelid)
        JOIN pg_attrdef ON (classid, objid) = ('pg_attrdef'::regclass, pg_attrdef.oid)
        JOIN pg_class ON pg_class.oid = adrelid AND NOT relispartition
        UNION ALL
        SELECT refobjid, refobjsubid, NULL, objid FROM pg_depend
        WHERE (classid, refclassid, deptype) = ('pg_class'::regclass, 'pg_class'::regclass, 'i') AND refobjsubid > 0
    ), limited AS (
        SELECT fed.tbl, attname, seqrelid, seqincrement,
               greatest(seqmin, -type_max - 1) AS low, least(seqmax, type_max) AS high
        FROM fed
        JOIN pg_sequence USING (seqrelid)
        JOIN pg_class AS sequence ON sequence.oid = seqrelid
        JOIN pg_attribute ON (attrelid, pg_attribute.attnum) = (fed.tbl, fed.attnum)
        LEFT JOIN snowflake_id.domain_bases() ON domain = atttypid
        LEFT JOIN (VALUES ('int2'::regtype, 32767), ('int4', 2147483647)) AS types (type, type_max)
               ON type = coalesce(base, atttypid)
        -- A default that does more than cast the sequence's value may well bring it into range.
        WHERE snowflake_id.only_counts(tree) IS NOT FALSE AND NOT seqcycle AND snowflake_id.can_be_probed(sequence)
          -- Citus leaves a worker's copy of a narrow sequence at its end, so that only the coordinator draws.
          AND fed.tbl NOT IN (SELECT tbl FROM snowflake_id.citus_tables() WHERE snowflake_id.is_citus_worker())
    )
    SELECT * FROM limited WHERE high::numeric - low BETWEEN 1 AND 2 ^ 32
$$;

-- The sequences that a snowflake key owns, or that are named after it, and from which no column draws.
CREATE FUNCTION snowflake_id.leftover_sequences()
RETURNS TABLE (tbl regclass, col name, sequence regclass, owned boolean) LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
AS $$
    WITH key AS MATERIALIZED (
        SELECT tbl, col, attnum AS num, relnamespace, concat_ws('_', relname, col, 'seq')::name AS usual_name
        FROM snowflake_id.generator_uses() JOIN pg_attribute ON (attrelid, attname) = (tbl, col) JOIN pg_class ON oid = tbl
        WHERE NOT relispartition AND NOT snowflake_id.is_citus_worker()
    )
    SELECT * FROM (
        SELECT tbl, col, sequence, true FROM key JOIN snowflake_id.owned_sequences() USING (tbl, num)
        UNION ALL
        SELECT tbl, col, oid, false FROM key JOIN pg_class USING (relnamespace)
        WHERE (relname, relkind) = (usual_name, 'S') AND oid NOT IN (SELECT sequence FROM snowflake_id.owned_sequences())
    ) AS old
    WHERE sequence NOT IN (SELECT refobjid FROM pg_depend JOIN pg_attrdef ON (classid, objid) = (pg_attrdef.tableoid, oid)
                           WHERE refclassid = 'pg_class'::regclass AND deptype = 'n' AND 'currval'::regproc <> ALL (snowflake_id.called_functions(adbin::text)))
$$;

-- The sequences left behind, and the narrow serials that have a quarter of their values left, or less.
CREATE FUNCTION snowflake_id.serial_findings()
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    serial record;
    state record;
    next_value numeric;
    last_possible numeric;
    share_left numeric;
BEGIN
    RETURN QUERY
        SELECT 'sequence_left_behind', 'warning', snowflake_id.object_name(sequence),
               format('%s has snowflake IDs, but its old sequence %s still answers currval() and nextval() with other keys',
                      snowflake_id.object_name(tbl, col), snowflake_id.object_name(sequence)),
               CASE WHEN owned THEN 'Adopt the key again, in its layout. That drops the sequence, or names what still uses it.'
                    ELSE format('Change whatever still uses it, and run DROP SEQUENCE %s.', snowflake_id.object_name(sequence)) END
        FROM snowflake_id.leftover_sequences();
    FOR serial IN SELECT * FROM snowflake_id.narrow_serials() LOOP
        BEGIN
            state := snowflake_id.sequence_state(serial.sequence);
        EXCEPTION WHEN OTHERS THEN
            RETURN QUERY SELECT *
            FROM snowflake_id.not_checked(snowflake_id.object_name(serial.tbl, serial.col), SQLSTATE, SQLERRM);
            CONTINUE;
        END;
        next_value := state.last_value + CASE WHEN state.is_called THEN serial.step ELSE 0 END;
        last_possible := CASE WHEN serial.step > 0 THEN serial.high ELSE serial.low END;
        share_left := sign(serial.step) * (last_possible - next_value) / (serial.high - serial.low);
        CONTINUE WHEN share_left > 0.25;

        object := snowflake_id.object_name(serial.tbl, serial.col);
        hint := 'snowflake_adopt() widens a key, and all that references it, and gives it snowflake IDs. '
                'snowflake_adopt_online() does so without a long lock.';
        IF share_left < 0 THEN
            code := 'serial_ended';
            severity := 'error';
            problem := format('%s has run out of values, at %s', object, last_possible);
        ELSE
            code := 'serial_ending';
            severity := 'warning';
            problem := format('%s has used %s%% of its values, which end at %s',
                              object, floor(100 - 100 * share_left), last_possible);
        END IF;
        RETURN NEXT;
    END LOOP;
END
$$;
