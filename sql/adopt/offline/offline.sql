-- Adoption in one transaction: snowflake_adopt() and snowflake_adopt_all().

CREATE FUNCTION snowflake_id.lock_statements(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET quote_all_identifiers = off
SET enable_nestloop = off
SET jit = off
AS $$
    WITH changed (tbl) AS (
        SELECT tbl::oid FROM unnest(plan.moving || plan.narrow)
        UNION
        SELECT relation FROM snowflake_id.dependents(plan)
        UNION
        -- Widening a column makes its foreign keys again, which locks the tables at both ends.
        SELECT unnest(ARRAY[conrelid, confrelid])
        FROM snowflake_id.narrow_dependencies(plan)
        JOIN pg_constraint ON (classid, objid) = (pg_constraint.tableoid, oid)
    )
    -- A query locks a view before what the view reads, so the same order avoids deadlocks. Giving a
    -- view to its own owner locks it alone, where LOCK would take every table that it reads.
    SELECT statement FROM (
        SELECT depth, format('ALTER %s %s OWNER TO %s', noun, relation, relowner::regrole)
        FROM snowflake_id.dependent_views(plan) JOIN pg_class ON oid = relation
        UNION
        SELECT 0, format('LOCK TABLE %s IN ACCESS EXCLUSIVE MODE', oid::regclass)
        FROM pg_class
        WHERE oid IN (SELECT coalesce(pg_partition_root(tbl), tbl) FROM changed)
          AND relkind IN ('r', 'p') AND pg_has_role(relowner, 'USAGE')
    ) AS locks (depth, statement)
    ORDER BY depth DESC, statement COLLATE "C"
$$;
COMMENT ON FUNCTION snowflake_id.lock_statements IS 'locks all that an adoption changes: views from the outermost in, then tables by name';

CREATE FUNCTION snowflake_id.widening_statements(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- One statement for all of a table's columns rewrites it once.
    SELECT format('ALTER TABLE %s %s', tbl, string_agg(
               format('ALTER COLUMN %I TYPE bigint%s', col, CASE WHEN type::text LIKE '%[]' THEN '[]' END),
               ', ' ORDER BY num))
    FROM unnest(plan.narrow)
    WHERE NOT inherited
    GROUP BY tbl
    ORDER BY tbl NOT IN (SELECT tbl FROM unnest(plan.keys)), tbl::text COLLATE "C"
$$;
COMMENT ON FUNCTION snowflake_id.widening_statements IS 'changes the narrow columns to bigint';

CREATE FUNCTION snowflake_id.offline_statements(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET quote_all_identifiers = off
SET enable_nestloop = off
SET jit = off
-- The constants in views and policies must read back as they are.
SET DateStyle = ISO
SET IntervalStyle = postgres
SET extra_float_digits = 3
AS $$
BEGIN
    RETURN QUERY SELECT snowflake_id.drop_statements(plan);
    RETURN QUERY SELECT snowflake_id.citus_sequence_statements(plan);
    RETURN QUERY SELECT statement FROM snowflake_id.default_statements(plan) WHERE NOT after_widening;
    RETURN QUERY SELECT statement FROM snowflake_id.partition_not_null_statements(plan) WHERE NOT after_widening;
    RETURN QUERY SELECT statement FROM snowflake_id.temporal_key_statements(plan) WHERE NOT after_widening;
    RETURN QUERY SELECT snowflake_id.widening_statements(plan);
    RETURN QUERY SELECT statement FROM snowflake_id.temporal_key_statements(plan) WHERE after_widening;
    RETURN QUERY SELECT snowflake_id.array_storage_statements(plan);
    RETURN QUERY SELECT statement FROM snowflake_id.partition_not_null_statements(plan) WHERE after_widening;
    RETURN QUERY SELECT snowflake_id.citus_index_statements(plan);
    RETURN QUERY SELECT snowflake_id.remade_index_statements(plan);
    RETURN QUERY SELECT snowflake_id.remade_object_statements(plan);
    RETURN QUERY SELECT statement FROM snowflake_id.default_statements(plan) WHERE after_widening;
    IF plan.rebuilds THEN
        -- Widening discards a column's statistics, which the refresh of a materialized view needs.
        -- Citus can't analyze shards that the same transaction has changed.
        RETURN QUERY SELECT DISTINCT format('ANALYZE %s', coalesce(pg_partition_root(tbl), tbl)) COLLATE "C"
                     FROM unnest(plan.narrow) WHERE tbl NOT IN (SELECT tbl FROM snowflake_id.citus_tables()) ORDER BY 1;
    END IF;
    RETURN QUERY SELECT snowflake_id.rebuild_statements(plan);
END
$$;
COMMENT ON FUNCTION snowflake_id.offline_statements IS 'what an adoption in one transaction runs, once it has its locks';

-- A rewrite locks what it drops and what it makes, which comes to about three locks for each object
-- that depends on the table. Running out would waste all the rewriting that came before.
CREATE FUNCTION snowflake_id.warn_of_many_locks(plan snowflake_id.adoption)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    connections integer := current_setting('max_connections');
    locks bigint := (SELECT 3 * count(DISTINCT (classid, objid)) FROM pg_depend
                     WHERE refclassid = 'pg_class'::regclass AND refobjid IN (SELECT tbl FROM unnest(plan.narrow)));
BEGIN
    IF locks > connections * current_setting('max_locks_per_transaction')::bigint THEN
        RAISE WARNING 'this needs about % locks, and may fail with "out of shared memory"', locks
        USING HINT = format('Raise max_locks_per_transaction to %s, or adopt fewer tables at a time.', 2 * locks / connections);
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.warn_of_many_locks IS 'warns of an adoption that may not fit in the server''s lock table';

CREATE FUNCTION snowflake_id.announce_offline(plan snowflake_id.adoption)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
SET jit = off
AS $$
DECLARE
    message text;
BEGIN
    FOR message IN
        (SELECT format('%s.%I already has snowflake keys', tbl, col) FROM unnest(plan.keys)
         WHERE tbl NOT IN (SELECT tbl FROM unnest(plan.moving)))
        UNION ALL
        (SELECT format('table %s will be locked and rewritten%s', coalesce(pg_partition_root(tbl), tbl),
                       CASE WHEN pg_partition_root(tbl) IS NOT NULL THEN ', with its partitions' END)
         FROM unnest(plan.narrow) GROUP BY 1 ORDER BY 1)
        UNION ALL
        (SELECT format('sequence %s will be dropped, because Citus widens no column that has one', sequence)
         FROM snowflake_id.citus_narrow_sequences(plan) ORDER BY 1)
        UNION ALL
        (SELECT format('sequence %s stays, because something else draws from it', sequence)
         FROM snowflake_id.old_sequences(plan) WHERE shared GROUP BY 1 ORDER BY 1)
        UNION ALL
        (SELECT format('materialized view %s will be refreshed', relation)
         FROM snowflake_id.dependent_views(plan) JOIN pg_class ON oid = relation
         WHERE plan.rebuilds AND relkind = 'm' AND relispopulated ORDER BY 1)
    LOOP
        RAISE NOTICE '%', message;
    END LOOP;
    PERFORM snowflake_id.warn_of_many_locks(plan);
END
$$;
COMMENT ON FUNCTION snowflake_id.announce_offline IS 'says what an adoption in one transaction will take time over';

-- The statements fire the user's event triggers and constraints, which need the caller's
-- search_path. So this function and its callers keep it, qualify every name, and use no operator.
CREATE FUNCTION snowflake_id.run_statements(attempt text, statements text[], dry_run boolean)
RETURNS SETOF text LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
AS $$
DECLARE
    statement pg_catalog.text;
    detail pg_catalog.text;
    hint pg_catalog.text;
BEGIN
    FOREACH statement IN ARRAY statements LOOP
        RETURN NEXT pg_catalog.concat(statement, ';');
        CONTINUE WHEN dry_run;
        EXECUTE statement;
    END LOOP;
EXCEPTION
    WHEN object_in_use THEN
        PERFORM snowflake_id.refuse(SQLSTATE, attempt, SQLERRM,
            'Close cursors and run SET CONSTRAINTS ALL IMMEDIATE, or use a transaction of its own.');
    WHEN internal_error THEN
        -- Citus has no SQLSTATE for a transaction that has already used several connections to one node.
        GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
        IF hint OPERATOR(pg_catalog.~) 'citus.multi_shard_modify_mode' THEN
            PERFORM snowflake_id.refuse('25001', attempt, SQLERRM, 'Use a transaction of its own.');
        END IF;
        RAISE;
    WHEN feature_not_supported OR syntax_error_or_access_rule_violation OR dependent_objects_still_exist
      OR data_exception OR integrity_constraint_violation THEN
        GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
        PERFORM snowflake_id.refuse(SQLSTATE, attempt, SQLERRM,
            pg_catalog.concat('Nothing was changed. Remove what stands in the way of: ', statement), detail);
END
$$;
COMMENT ON FUNCTION snowflake_id.run_statements IS 'returns statements, and runs them unless this is a dry run';

CREATE FUNCTION snowflake_id.adopt_offline(
    keys snowflake_id.table_column[],
    layout snowflake_layout,
    also_widen text,
    keep_narrow text,
    rebuilds boolean,
    whole_database boolean,
    dry_run boolean
)
RETURNS SETOF text LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
AS $$
DECLARE
    attempt pg_catalog.text := snowflake_id.attempt_of(keys);
    plan snowflake_id.adoption := snowflake_id.plan_adoption(keys, layout, also_widen, rebuilds, keep_narrow, whole_database);
BEGIN
    PERFORM snowflake_id.warn_of_idle_pattern(plan);
    IF snowflake_id.changes_nothing(plan) THEN
        PERFORM snowflake_id.announce_offline(plan);
        RETURN;
    END IF;
    -- Before any lock, so that an adoption which is refused holds up nobody.
    PERFORM snowflake_id.require_no_obstacle(plan);
    PERFORM snowflake_id.require_operators_on(pg_catalog.current_schemas(true), plan);
    PERFORM snowflake_id.require_fresh_snapshots(attempt) WHERE NOT dry_run;
    RETURN QUERY SELECT snowflake_id.prepare_citus_adoption(plan);

    -- Both forms take the locks, but only snowflake_adopt_all() lists them among its statements.
    IF rebuilds THEN
        RETURN QUERY SELECT * FROM snowflake_id.run_statements(attempt, ARRAY(SELECT snowflake_id.lock_statements(plan)), dry_run);
    ELSIF NOT dry_run THEN
        PERFORM snowflake_id.run_statements(attempt, ARRAY(SELECT snowflake_id.lock_statements(plan)), dry_run);
    END IF;
    IF NOT dry_run THEN
        -- From here on, no row and no new foreign key can get in before the new default does.
        -- One may have got in while this waited for the locks, so it looks again.
        plan := snowflake_id.plan_adoption(keys, layout, also_widen, rebuilds, keep_narrow, whole_database);
        PERFORM snowflake_id.require_no_obstacle(plan);
    END IF;

    PERFORM snowflake_id.require_room(plan, draw => NOT dry_run, explain => true);
    PERFORM snowflake_id.announce_offline(plan);
    PERFORM snowflake_id.give_cautions(plan);
    RETURN QUERY SELECT * FROM snowflake_id.run_statements(attempt, ARRAY(SELECT snowflake_id.offline_statements(plan)), dry_run);
END
$$;
COMMENT ON FUNCTION snowflake_id.adopt_offline IS 'checks, locks and adopts some keys';

CREATE FUNCTION snowflake_adopt(
    tbl regclass,
    col name DEFAULT NULL,
    layout snowflake_layout DEFAULT 'twitter',
    dry_run boolean DEFAULT false,
    also_widen text DEFAULT NULL,
    keep_narrow text DEFAULT NULL
)
RETURNS SETOF text LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
AS $$
BEGIN
    PERFORM snowflake_id.require_arguments('tbl, layout and dry_run', pg_catalog.num_nulls(tbl, layout, dry_run));
    RETURN QUERY SELECT * FROM snowflake_id.adopt_offline(
        ARRAY[snowflake_id.chosen_key(tbl, col)], layout,
        also_widen, keep_narrow, rebuilds => false, whole_database => false, dry_run => dry_run);
END
$$;
COMMENT ON FUNCTION snowflake_adopt(regclass, name, snowflake_layout, boolean, text, text) IS
    'moves a serial or identity key to snowflake IDs, and returns the statements that do it';

CREATE FUNCTION snowflake_adopt_all(
    tables regclass[] DEFAULT NULL,
    layout snowflake_layout DEFAULT 'twitter',
    also_widen text DEFAULT NULL,
    dry_run boolean DEFAULT false,
    keep_narrow text DEFAULT NULL,
    exclude regclass[] DEFAULT NULL
)
RETURNS SETOF text LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
AS $$
BEGIN
    PERFORM snowflake_id.require_arguments('layout and dry_run', pg_catalog.num_nulls(layout, dry_run));
    RETURN QUERY SELECT * FROM snowflake_id.adopt_offline(
        snowflake_id.wanted_keys(tables, layout, exclude), layout,
        also_widen, keep_narrow, rebuilds => true, whole_database => tables IS NULL, dry_run => dry_run);
END
$$;
COMMENT ON FUNCTION snowflake_adopt_all(regclass[], snowflake_layout, text, boolean, text, regclass[]) IS
    'moves many keys to snowflake IDs, makes their views again, and returns the statements that do it';
