-- The steps of an online adoption, and whether the catalogs show each as done.
--
-- A step runs only if the one before it is done, which guards.sql sees to. That can't guard
-- CREATE INDEX CONCURRENTLY, which must be a statement by itself. So the first step takes each
-- index's name with a placeholder, an empty sequence, and a guarded step frees the name just before
-- the index is due. While the name is taken, IF NOT EXISTS makes the statement do nothing.

CREATE TYPE snowflake_id.online_step AS (
    -- One of shadows, fill, name, index, constraint, validation and swap.
    kind text,
    tbl regclass,
    -- The trigger, index or constraint by which the catalogs show that the step is done.
    object name
);
COMMENT ON TYPE snowflake_id.online_step IS 'what a step of an online adoption does, and to what';

-- Whether the catalogs show a step as done. The swap never is, since after it there are no steps.
CREATE FUNCTION snowflake_id.is_done(step snowflake_id.online_step)
RETURNS boolean LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE
        WHEN step.kind = 'shadows' THEN EXISTS (SELECT FROM pg_trigger WHERE (tgrelid, tgname) = (step.tbl, step.object))
        WHEN step.kind IN ('name', 'index') THEN EXISTS (SELECT FROM pg_index WHERE indexrelid = index AND indisvalid)
            -- Before the table has its shadows, the name is free only because it has not been taken yet.
            OR step.kind = 'name' AND index IS NULL AND EXISTS (
                   SELECT FROM pg_trigger WHERE tgrelid = step.tbl AND snowflake_id.tag_in(tgname) = snowflake_id.tag_in(step.object))
        ELSE EXISTS (SELECT FROM pg_constraint WHERE (conrelid, contypid, conname) = (step.tbl, 0, step.object)
                                                 AND (convalidated OR step.kind = 'constraint')) END
    FROM to_regclass((SELECT relnamespace::regnamespace || '.' || quote_ident(step.object) FROM pg_class WHERE oid = step.tbl)) AS index
$$;

-- Gives a table its shadows, their trigger and the placeholders of their indexes.
CREATE FUNCTION snowflake_id.shadow_statements(shadowed snowflake_id.shadowed_table, index_copies name[])
RETURNS SETOF text LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
DECLARE
    sync_function text := format('%s.%I()', shadowed.schema, shadowed.sync_name);
    parts record;
    narrow record;
    placeholder text;
BEGIN
    SELECT string_agg(format('ADD COLUMN %I %s', shadow, type), ', ') AS columns,
           string_agg(format('%I IS NOT DISTINCT FROM %I::%s', shadow, col, type), ' AND ') AS in_step,
           string_agg(format('NEW.%I IS DISTINCT FROM NEW.%I::%s', shadow, col, type), ' OR ') AS out_of_step,
           -- %I would not quote the words that only PL/pgSQL reserves, such as "by".
           string_agg(format('NEW.%I := NEW."%s";', shadow, replace(col, '"', '""')), ' ') AS assignments
    INTO parts FROM unnest(shadowed.cols, shadowed.shadows, shadowed.wide_types) AS pair (col, shadow, type);

    -- The check refuses a write that gets past the trigger. Once validated, it proves that none was lost.
    RETURN NEXT format('ALTER TABLE %s %s, ADD CONSTRAINT %I CHECK (%s) NOT VALID',
                       shadowed.tbl, parts.columns, shadowed.sync_name, parts.in_step);
    RETURN NEXT format('CREATE FUNCTION %s RETURNS trigger LANGUAGE plpgsql AS %L',
                       sync_function, format('BEGIN %s RETURN NEW; END', parts.assignments));
    RETURN NEXT format('ALTER FUNCTION %s OWNER TO %s', sync_function, shadowed.owner);
    RETURN NEXT format('CREATE TRIGGER %I BEFORE INSERT OR UPDATE ON %s FOR EACH ROW WHEN (%s) EXECUTE FUNCTION %s',
                       shadowed.sync_name, shadowed.tbl, parts.out_of_step, sync_function);
    RETURN NEXT format('ALTER TABLE %s ENABLE ALWAYS TRIGGER %I', shadowed.tbl, shadowed.sync_name);

    -- SELECT * needs a grant on every column, and the fill stores values as the shadow's settings say.
    FOR narrow IN
        SELECT attnum, attacl, shadow
        FROM unnest(shadowed.cols, shadowed.shadows) AS pair (col, shadow) JOIN pg_attribute ON (attrelid, attname) = (shadowed.tbl, col)
        ORDER BY attnum
    LOOP
        RETURN QUERY SELECT snowflake_id.grant_statements(shadowed.tbl, narrow.attacl, narrow.shadow) WHERE narrow.attacl IS NOT NULL;
        RETURN QUERY SELECT snowflake_id.with_names_replaced(statement, shadowed.new_names)
                     FROM snowflake_id.column_properties(shadowed.tbl, narrow.attnum) AS statement;
    END LOOP;

    FOR placeholder IN SELECT format('%s.%I', shadowed.schema, unnest(index_copies)) LOOP
        RETURN NEXT format('CREATE SEQUENCE %s', placeholder);
        RETURN NEXT format('ALTER SEQUENCE %s OWNER TO %s', placeholder, shadowed.owner);
        RETURN NEXT format('ALTER SEQUENCE %s OWNED BY %s.%I', placeholder, shadowed.tbl, shadowed.shadows[1]);
    END LOOP;
END
$$;

-- Drops the placeholder of an index, or what an interrupted build left.
CREATE FUNCTION snowflake_id.name_freeing_statement(tbl regclass, copy regclass)
RETURNS text LANGUAGE plpgsql STRICT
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

-- Makes the copy of a foreign key act after its original.
--
-- A foreign key acts through triggers, which fire in the order of their names. Those end in an OID,
-- and 100000 sorts before 99999. If the copy acted first, the shadow's trigger would undo its update:
-- the user's triggers would fire twice, and SET DEFAULT would fail. A letter sorts after every digit.
CREATE FUNCTION snowflake_id.late_firing_statements(tbl regclass, copy name)
RETURNS text LANGUAGE sql STRICT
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

-- Every step of an online adoption, in order, with the locks that its guard takes.
--
-- Each phase needs the one before it. The trigger comes before the fill, so that no write is missed.
-- The indexes come before the constraints, because a foreign key needs a unique index on the shadow.
CREATE FUNCTION snowflake_id.online_steps(plan snowflake_id.adoption)
RETURNS TABLE (place bigint, step snowflake_id.online_step, title text, body text, locks regclass[])
LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
-- The swap is known by its text, which must print alike in every session.
SET TimeZone = UTC
AS $$
    WITH shadowed AS MATERIALIZED (
        SELECT *, whole FROM snowflake_id.shadowed_tables(plan) AS whole
    ), indexes AS MATERIALIZED (
        SELECT tbl, original, copy, format('%s.%I', schema, copy) AS qualified, new_names
        FROM snowflake_id.index_copies(plan) JOIN shadowed USING (tbl)
    ), constraints AS MATERIALIZED (
        SELECT * FROM snowflake_id.constraint_copies(plan)
    ), steps (phase, subject, part, kind, tbl, object, title, body, locks) AS (
        SELECT 1, tbl::text, 1, 'shadows', tbl, sync_name, format('add shadow columns to %s', tbl),
               array_to_string(ARRAY(SELECT snowflake_id.shadow_statements(whole, copies)), '; '), ARRAY[tbl]
        FROM shadowed LEFT JOIN (SELECT tbl, array_agg(copy ORDER BY copy) AS copies FROM indexes GROUP BY tbl) AS copies USING (tbl)
        UNION ALL
        SELECT 2, tbl::text, 1, 'fill', tbl, sync_name, format('fill the shadow columns of %s', tbl),
               -- A row beyond the table's present end will have gone through the trigger.
               format('DECLARE page bigint := 0; waits integer := 0; '
                      'pages bigint := pg_catalog.pg_relation_size(%1$L) / %6$s; BEGIN WHILE page < pages LOOP '
                      'SELECT * INTO page, waits FROM snowflake_id.fill_batch(%1$L, %2$L, %3$L, pages, page, waits); '
                      'COMMIT; END LOOP; END; ALTER TABLE %1$s VALIDATE CONSTRAINT %4$I; ANALYZE %1$s (%5$s)',
                      tbl, cols, shadows, sync_name,
                      (SELECT string_agg(quote_ident(shadow), ', ') FROM unnest(shadows) AS shadow),
                      current_setting('block_size')), NULL
        FROM shadowed
        UNION ALL
        SELECT 3, qualified, 1, 'name', tbl, copy, format('make way for the copy of index %s', original),
               format('EXECUTE snowflake_id.name_freeing_statement(%L, %L::text)', tbl, qualified), NULL
        FROM indexes
        UNION ALL
        SELECT 3, qualified, 2, 'index', tbl, copy, format('copy index %s', original),
               format('CREATE %sINDEX CONCURRENTLY IF NOT EXISTS %I ON %s %s',
                      CASE WHEN is_unique THEN 'UNIQUE ' END, copy, tbl, snowflake_id.with_names_replaced(body, new_names)), NULL
        FROM indexes, snowflake_id.index_definition(original)
        UNION ALL
        SELECT 4, concat(tbl, copy), 1, 'constraint', tbl, copy, format('add constraint %I to %s', copy, tbl),
               concat(format('ALTER TABLE %s ADD CONSTRAINT %I %s NOT VALID', tbl, copy, definition),
                      CASE WHEN referenced IS NOT NULL THEN format('; EXECUTE snowflake_id.late_firing_statements(%L, %L)', tbl, copy) END),
               array_remove(ARRAY[nullif(referenced, tbl)::regclass, tbl], NULL)
        FROM constraints
        UNION ALL
        SELECT 4, concat(tbl, copy), 2, 'validation', tbl, copy, format('validate constraint %I of %s', copy, tbl),
               format('ALTER TABLE %s VALIDATE CONSTRAINT %I', tbl, copy), NULL
        FROM constraints WHERE validated
        UNION ALL
        SELECT 5, '', 1, 'swap', (plan.keys[1]).tbl, NULL, 'swap',
               array_to_string(ARRAY(SELECT snowflake_id.swap_statements(plan)), '; '), NULL
    )
    SELECT row_number() OVER (ORDER BY phase, subject COLLATE "C", part), (kind, tbl, object)::snowflake_id.online_step, title, body, locks
    FROM steps
$$;
