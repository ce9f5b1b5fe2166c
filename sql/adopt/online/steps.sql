-- The steps of an online adoption, and whether the catalogs show each as done.
--
-- A step runs only if all before it are done, which begin_online_step() sees to. That can't guard
-- CREATE INDEX CONCURRENTLY, which must be a statement by itself. So the first step takes each
-- index's name with a placeholder, an empty sequence, and a guarded step frees the name just before
-- the index is due. While the name is taken, IF NOT EXISTS makes the statement do nothing.

CREATE FUNCTION snowflake_id.shadow_statements(plan snowflake_id.adoption, tbl regclass)
RETURNS SETOF text LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    shadowed record;
    parts record;
    sync_function text;
    placeholder text;
BEGIN
    SELECT * INTO shadowed FROM snowflake_id.shadowed_tables(plan) AS each WHERE each.tbl = $2;
    SELECT string_agg(format('ADD COLUMN %I bigint', shadow), ', ') AS columns,
           string_agg(format('%I IS NOT DISTINCT FROM %I', shadow, col), ' AND ') AS in_step,
           string_agg(format('NEW.%I IS DISTINCT FROM NEW.%I', shadow, col), ' OR ') AS out_of_step,
           string_agg(format('NEW.%I := NEW.%I;', shadow, col), ' ') AS assignments
    INTO parts FROM unnest(shadowed.cols, shadowed.shadows) AS pair (col, shadow);
    sync_function := format('%s.%I()', shadowed.schema, shadowed.sync_name);

    -- The check refuses a write that gets past the trigger. Once validated, it proves that none was lost.
    RETURN NEXT format('ALTER TABLE %s %s, ADD CONSTRAINT %I CHECK (%s) NOT VALID',
                       tbl, parts.columns, shadowed.sync_name, parts.in_step);
    RETURN NEXT format('CREATE FUNCTION %s RETURNS trigger LANGUAGE plpgsql AS %L',
                       sync_function, format('BEGIN %s RETURN NEW; END', parts.assignments));
    RETURN NEXT format('ALTER FUNCTION %s OWNER TO %s', sync_function, shadowed.owner);
    RETURN NEXT format('CREATE TRIGGER %I BEFORE INSERT OR UPDATE ON %s FOR EACH ROW WHEN (%s) EXECUTE FUNCTION %s',
                       shadowed.sync_name, tbl, parts.out_of_step, sync_function);
    RETURN NEXT format('ALTER TABLE %s ENABLE ALWAYS TRIGGER %I', tbl, shadowed.sync_name);
    FOR placeholder IN
        SELECT format('%s.%I', shadowed.schema, copy) FROM snowflake_id.index_copies(plan) AS each WHERE each.tbl = $2 ORDER BY copy
    LOOP
        RETURN NEXT format('CREATE SEQUENCE %s', placeholder);
        RETURN NEXT format('ALTER SEQUENCE %s OWNER TO %s', placeholder, shadowed.owner);
        RETURN NEXT format('ALTER SEQUENCE %s OWNED BY %s.%I', placeholder, tbl, shadowed.shadows[1]);
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_id.shadow_statements IS 'gives a table its shadows, their trigger and the placeholders of their indexes';

CREATE FUNCTION snowflake_id.backfill_block(tbl regclass, cols name[], shadows name[], sync_name name)
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- A row beyond the table's present end will have gone through the trigger.
    SELECT format(
        'DECLARE page bigint := 0; waits integer := 0; pages bigint := pg_catalog.pg_relation_size(%1$L) / %6$s; '
        'BEGIN WHILE page < pages LOOP '
        'SELECT * INTO page, waits FROM snowflake_id.fill_batch(%1$L, %2$L, %3$L, pages, page, waits); COMMIT; '
        'END LOOP; END; '
        'ALTER TABLE %1$s VALIDATE CONSTRAINT %4$I; ANALYZE %1$s (%5$s)',
        tbl, cols, shadows, sync_name, (SELECT string_agg(quote_ident(shadow), ', ') FROM unnest(shadows) AS shadow),
        current_setting('block_size'))
$$;
COMMENT ON FUNCTION snowflake_id.backfill_block IS 'the PL/pgSQL that fills a table''s shadows and proves them right';

CREATE FUNCTION snowflake_id.name_freeing_statement(tbl regclass, copy regclass)
RETURNS text LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_sequence WHERE seqrelid = copy) THEN
        RETURN format('DROP SEQUENCE %s', copy);
    END IF;
    PERFORM snowflake_id.lock_briefly(ARRAY[tbl], 'ACCESS EXCLUSIVE');
    -- Another connection may have been building it.
    RETURN CASE WHEN (SELECT indisvalid FROM pg_index WHERE indexrelid = copy) THEN '' ELSE format('DROP INDEX %s', copy) END;
END
$$;
COMMENT ON FUNCTION snowflake_id.name_freeing_statement IS 'drops the placeholder of an index, or what an interrupted build left';

-- A foreign key acts through triggers, which fire in the order of their names. Those end in an OID,
-- and 100000 sorts before 99999. If the copy acted first, the shadow's trigger would undo its update:
-- the user's triggers would fire twice, and SET DEFAULT would fail. A letter sorts after every digit.
CREATE FUNCTION snowflake_id.late_firing_statements(tbl regclass, copy name)
RETURNS text LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(string_agg(format('ALTER TRIGGER %I ON %s RENAME TO %I',
                                      tgname, tgrelid::regclass, replace(tgname, '_a_', '_a_z')), '; '), '')
    FROM pg_constraint JOIN pg_trigger AS own ON tgconstraint = pg_constraint.oid
    WHERE (conrelid, conname) = (tbl, copy) AND starts_with(tgname, 'RI_ConstraintTrigger_a_')
      AND EXISTS (SELECT FROM pg_trigger
                  WHERE tgrelid = own.tgrelid AND tgconstraint <> own.tgconstraint
                    AND starts_with(tgname, 'RI_ConstraintTrigger_a_') AND tgname > own.tgname)
$$;
COMMENT ON FUNCTION snowflake_id.late_firing_statements IS 'makes the copy of a foreign key act after its original';

-- A step without a title is an index build. The swap is the last.
--
-- Each phase needs the one before it. The trigger comes before the fill, so that no write is missed.
-- The indexes come before the constraints, because a foreign key needs a unique index on the shadow.
CREATE FUNCTION snowflake_id.online_steps(plan snowflake_id.adoption)
RETURNS TABLE (place bigint, title text, body text, done boolean, locks regclass[])
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
SET jit = off
-- A step is known by its text, which must print alike in every session.
SET quote_all_identifiers = off
SET TimeZone = UTC
SET DateStyle = ISO
SET IntervalStyle = postgres
SET extra_float_digits = 3
AS $$
    WITH object AS MATERIALIZED (
        SELECT * FROM snowflake_id.online_objects()
    ), shadowed AS MATERIALIZED (
        SELECT *, (tbl, sync_name) IN (SELECT tbl, name FROM object WHERE kind = 'trigger') AS prepared
        FROM snowflake_id.shadowed_tables(plan)
    ), indexes AS MATERIALIZED (
        SELECT tbl, original, copy, format('%s.%I', schema, copy) AS qualified, prepared,
               (tbl, copy) IN (SELECT tbl, name FROM object WHERE kind = 'index' AND valid) AS built
        FROM snowflake_id.index_copies(plan) JOIN shadowed USING (tbl)
    ), constraints AS MATERIALIZED (
        SELECT copies.*, object.valid
        FROM snowflake_id.constraint_copies(plan) AS copies
        LEFT JOIN object ON (object.tbl, name, kind) = (copies.tbl, copy, 'constraint')
    ), step (phase, subject, part, title, body, done, locks) AS (
        SELECT 1, tbl::text, 1, format('add shadow columns to %s', tbl),
               array_to_string(ARRAY(SELECT snowflake_id.shadow_statements(plan, tbl)), '; '),
               prepared, ARRAY[tbl]
        FROM shadowed
        UNION ALL
        SELECT 2, tbl::text, 1, format('fill the shadow columns of %s', tbl),
               snowflake_id.backfill_block(tbl, cols, shadows, sync_name),
               (tbl, sync_name) IN (SELECT tbl, name FROM object WHERE kind = 'constraint' AND valid), NULL
        FROM shadowed
        UNION ALL
        SELECT 3, qualified, 1, format('make way for the copy of index %s', original),
               format('EXECUTE snowflake_id.name_freeing_statement(%L, %L::text)', tbl, qualified),
               built OR prepared AND to_regclass(qualified) IS NULL, NULL
        FROM indexes
        UNION ALL
        SELECT 3, qualified, 2, NULL,
               format('CREATE %sINDEX CONCURRENTLY IF NOT EXISTS %I ON %s %s',
                      CASE WHEN is_unique THEN 'UNIQUE ' END, copy, tbl, snowflake_id.on_shadows(body, plan, tbl)),
               built, NULL
        FROM indexes, snowflake_id.index_definition(original)
        UNION ALL
        SELECT 4, concat(tbl, copy), 1, format('add constraint %I to %s', copy, tbl),
               concat(format('ALTER TABLE %s ADD CONSTRAINT %I %s NOT VALID', tbl, copy, definition),
                      CASE WHEN referenced IS NOT NULL THEN format('; EXECUTE snowflake_id.late_firing_statements(%L, %L)', tbl, copy) END),
               valid IS NOT NULL, array_remove(ARRAY[nullif(referenced, tbl)::regclass, tbl], NULL)
        FROM constraints
        UNION ALL
        SELECT 4, concat(tbl, copy), 2, format('validate constraint %I of %s', copy, tbl),
               format('ALTER TABLE %s VALIDATE CONSTRAINT %I', tbl, copy), valid IS TRUE, NULL
        FROM constraints WHERE validated
        UNION ALL
        SELECT 5, '', 1, 'swap', array_to_string(ARRAY(SELECT snowflake_id.swap_statements(plan)), '; '),
               false, snowflake_id.swapped_tables(plan)
    )
    SELECT row_number() OVER (ORDER BY phase, subject COLLATE "C", part), title, body, done, locks FROM step
$$;
COMMENT ON FUNCTION snowflake_id.online_steps IS 'every step of an online adoption, in order, with the locks that it takes';
