-- Adoption in one transaction: snowflake_adopt() and snowflake_adopt_all().

-- The statements that lock all that an adoption changes: views from the outermost in, then tables.
--
-- A query locks a view before what the view reads, so the same order avoids deadlocks. Giving a view
-- to its own owner locks it alone, where LOCK would take every table that it reads.
CREATE FUNCTION snowflake_id.lock_statements(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE WHEN noun IS NULL THEN format('LOCK TABLE %s IN ACCESS EXCLUSIVE MODE', oid::regclass)
                ELSE format('ALTER %s %s OWNER TO %s', noun, oid::regclass, relowner::regrole) END
    FROM pg_class LEFT JOIN unnest(plan.dependents) ON (relation, kind) = (oid, 'view')
    WHERE oid IN (SELECT coalesce(pg_partition_root(tbl), tbl) FROM unnest(plan.locked) AS tbl)
      AND (noun IS NOT NULL OR relkind IN ('r', 'p') AND pg_has_role(relowner, 'USAGE'))
    ORDER BY depth DESC NULLS LAST, oid::regclass::text COLLATE "C"
$$;

-- What an adoption in one transaction runs, once it has its locks.
CREATE FUNCTION snowflake_id.offline_statements(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY SELECT snowflake_id.drop_statements(plan);
    RETURN QUERY SELECT statement FROM snowflake_id.citus_statements(plan) WHERE NOT after_widening AND snowflake_id.has_citus();
    RETURN QUERY SELECT statement FROM snowflake_id.default_statements(plan) WHERE NOT after_widening;
    IF cardinality(plan.narrow) > 0 THEN
        RETURN QUERY SELECT statement FROM snowflake_id.readded_constraints(plan) WHERE NOT after_widening;
        -- One statement for all of a table's columns rewrites it once.
        RETURN QUERY
            SELECT format('ALTER TABLE %s %s', tbl, string_agg(format(
                'ALTER COLUMN %I TYPE bigint%s', col, CASE WHEN type::text LIKE '%[]' THEN '[]' END), ', ' ORDER BY num))
            FROM unnest(plan.narrow) WHERE NOT inherited GROUP BY tbl
            ORDER BY tbl NOT IN (SELECT tbl FROM unnest(plan.keys)), tbl::text COLLATE "C";
        RETURN QUERY SELECT statement FROM snowflake_id.readded_constraints(plan) WHERE after_widening;
        RETURN QUERY SELECT statement FROM snowflake_id.citus_statements(plan) WHERE after_widening AND snowflake_id.has_citus();
        RETURN QUERY SELECT snowflake_id.restoring_statements(plan);
    END IF;
    RETURN QUERY SELECT statement FROM snowflake_id.default_statements(plan) WHERE after_widening;
    -- Widening discards a column's statistics, which the refresh of a materialized view needs.
    -- Citus can't analyze shards that the same transaction has changed.
    RETURN QUERY
        SELECT DISTINCT format('ANALYZE %s', coalesce(pg_partition_root(tbl), tbl)) COLLATE "C" FROM unnest(plan.narrow)
        WHERE plan.form <> 'table' AND tbl NOT IN (SELECT tbl FROM snowflake_id.citus_tables()) ORDER BY 1;
    RETURN QUERY SELECT snowflake_id.rebuild_statements(plan);
END
$$;

-- Returns statements, and runs them unless this is a dry run.
--
-- The statements fire the user's event triggers and constraints, which need the caller's
-- search_path. So this function and its callers keep it, qualify every name, and use no operator.
CREATE FUNCTION snowflake_id.run_statements(attempt text, statements text[], dry_run boolean)
RETURNS SETOF text LANGUAGE plpgsql STRICT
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

-- Checks and locks for the adoption of some keys, and returns its statements.
--
-- Both forms take the locks, but only snowflake_adopt_all() lists them among its statements.
CREATE FUNCTION snowflake_id.prepare_offline(
    form text, keys snowflake_id.table_column[], layout snowflake_layout, also_widen text, keep_narrow text,
    dry_run boolean, OUT attempt text, OUT statements text[])
RETURNS record LANGUAGE plpgsql
SET enable_nestloop = off
SET jit = off
SET plan_cache_mode = force_generic_plan
SET quote_all_identifiers = off
SET DateStyle = ISO
SET IntervalStyle = postgres
SET extra_float_digits = 3
AS $$
DECLARE
    plan snowflake_id.adoption;
    locks pg_catalog.text[];
BEGIN
    -- The checks come before any lock, so that an adoption which is refused holds up nobody. They are
    -- repeated if something, such as a new foreign key, got in while this waited for the locks.
    FOR round IN 1..2 LOOP
        plan := snowflake_id.plan_adoption(form, keys, layout, also_widen, keep_narrow);
        IF snowflake_id.changes_nothing(plan) THEN
            RETURN;
        END IF;
        PERFORM snowflake_id.require_no_obstacle(plan, pg_catalog.current_schemas(true));
        PERFORM snowflake_id.require_fresh_snapshots(plan.attempt) WHERE NOT dry_run;
        statements := ARRAY(SELECT snowflake_id.prepare_citus_adoption(plan) WHERE snowflake_id.has_citus());
        locks := ARRAY(SELECT snowflake_id.lock_statements(plan));
        EXIT WHEN dry_run;
        PERFORM snowflake_id.run_statements(plan.attempt, locks, false);
        EXIT WHEN pg_catalog.texteq(snowflake_id.catalog_state(plan), plan.state);
    END LOOP;

    PERFORM snowflake_id.require_room(plan, draw => NOT dry_run, explain => true);
    PERFORM snowflake_id.give_notices(plan);
    attempt := plan.attempt;
    statements := ARRAY(SELECT pg_catalog.unnest(statements)
                        UNION ALL SELECT pg_catalog.unnest(locks) WHERE pg_catalog.textne(form, 'table')
                        UNION ALL SELECT snowflake_id.offline_statements(plan));
END
$$;

-- Moves a serial or identity key to snowflake IDs, and returns the statements that do it.
CREATE FUNCTION snowflake_adopt(
    tbl regclass,
    col name DEFAULT NULL,
    layout snowflake_layout DEFAULT 'twitter',
    dry_run boolean DEFAULT false,
    also_widen text DEFAULT NULL,
    keep_narrow text DEFAULT NULL
)
RETURNS SETOF text LANGUAGE plpgsql
AS $$
BEGIN
    PERFORM snowflake_id.require_arguments('tbl, layout and dry_run', pg_catalog.num_nulls(tbl, layout, dry_run));
    RETURN QUERY SELECT snowflake_id.run_statements(attempt, statements, dry_run) FROM snowflake_id.prepare_offline(
        'table', ARRAY[snowflake_id.chosen_key(tbl, col)], layout, also_widen, keep_narrow, dry_run);
END
$$;

-- Moves many keys to snowflake IDs, makes their views again, and returns the statements that do it.
CREATE FUNCTION snowflake_adopt_all(
    tables regclass[] DEFAULT NULL,
    layout snowflake_layout DEFAULT 'twitter',
    also_widen text DEFAULT NULL,
    dry_run boolean DEFAULT false,
    keep_narrow text DEFAULT NULL,
    exclude regclass[] DEFAULT NULL
)
RETURNS SETOF text LANGUAGE plpgsql
AS $$
BEGIN
    PERFORM snowflake_id.require_arguments('layout and dry_run', pg_catalog.num_nulls(layout, dry_run));
    RETURN QUERY SELECT snowflake_id.run_statements(attempt, statements, dry_run) FROM snowflake_id.prepare_offline(
        CASE WHEN tables IS NULL THEN 'database' ELSE 'tables' END,
        ARRAY(SELECT snowflake_id.wanted_keys(tables, layout, exclude)), layout, also_widen, keep_narrow, dry_run);
END
$$;
