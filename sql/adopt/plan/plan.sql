-- The plan of an adoption: which columns take snowflake IDs, and which must be widened to hold them.
-- snowflake_adopt(), snowflake_adopt_all() and snowflake_adopt_online() all start from it.
--
-- The functions here take whole sets of columns, and join them to the catalogs. They rely on the
-- settings of the three that start them: prepare_offline(), snowflake_adopt_online() and begin_swap().
--
-- - PostgreSQL expects an array to hold ten rows, and would join by nested loops, whose cost is
--   quadratic. So enable_nestloop is off, but for a function that is called once for each table.
-- - Compiling, or planning for each call's arguments, would take longer than the queries do.
-- - Names and constants must print alike in every session, and read back as they are.

CREATE TYPE snowflake_id.table_column AS (
    tbl regclass, col name, num smallint, type regtype, inherited boolean,
    -- The name of the key whose values it holds, or null if only also_widen says that it holds one.
    key text
);
COMMENT ON TYPE snowflake_id.table_column IS 'a column that an adoption concerns';

CREATE TYPE snowflake_id.old_sequence AS (
    tbl regclass, col name, sequence regclass, owned boolean, is_identity boolean, shared boolean
);
COMMENT ON TYPE snowflake_id.old_sequence IS 'a sequence that a key leaves; see old_sequences()';

CREATE TYPE snowflake_id.dependent AS (classid oid, objid oid, kind text, relation regclass, noun text, depth integer);
COMMENT ON TYPE snowflake_id.dependent IS 'an object that a widening makes again; see dependents()';

CREATE TYPE snowflake_id.adoption AS (
    -- How an error names it, as in "adopt public.orders".
    attempt text,
    -- One of table, tables, database and online. All but the first make views and the like again.
    form text,
    layout snowflake_layout,
    -- The keys that were asked for, each in its topmost table.
    keys snowflake_id.table_column[],
    -- Those of them that don't yet have the layout's default.
    moving snowflake_id.table_column[],
    -- Every column that holds a key's values: the keys, what references them, and their partitions.
    columns snowflake_id.table_column[],
    -- Those of them that are narrower than bigint.
    narrow snowflake_id.table_column[],
    -- The caller's two patterns, as regular expressions.
    also_widen text,
    keep_narrow text,
    sequences snowflake_id.old_sequence[],
    dependents snowflake_id.dependent[],
    -- The tables and views that it changes: views from the outermost in, and then tables.
    locked regclass[],
    -- What catalog_state() said when the plan was made.
    state text
);
COMMENT ON TYPE snowflake_id.adoption IS 'the plan of an adoption';

CREATE TYPE snowflake_id.obstacle AS (state text, cause text, hint text);
COMMENT ON TYPE snowflake_id.obstacle IS 'a reason to refuse an adoption';

-- Looks up a key by its name.
CREATE FUNCTION snowflake_id.key_column(tbl regclass, col name)
RETURNS snowflake_id.table_column LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT tbl, attname, attnum, atttypid::regtype, attinhcount > 0, format('%s.%I', tbl, col)
    FROM pg_attribute WHERE (attrelid, attname) = (tbl, col)
$$;

-- A name as the patterns are matched against it: schema.table or schema.table.part, without quotes.
CREATE FUNCTION snowflake_id.dotted_name(relation oid, part text)
RETURNS text LANGUAGE sql STABLE
RETURN array_to_string(
    (pg_identify_object_as_address('pg_class'::regclass, relation, 0)).object_names || part, '.');

-- The types smallint and integer, their arrays, and the domains over them.
CREATE FUNCTION snowflake_id.narrow_types()
RETURNS SETOF regtype LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE narrow (type) AS (
        SELECT unnest('{int2,int4,int2[],int4[]}'::regtype[])
        UNION ALL
        SELECT oid::regtype FROM narrow JOIN pg_type ON typbasetype = type WHERE typtype = 'd'
    )
    TABLE narrow
$$;

-- The permanent relations of some kinds that belong to neither PostgreSQL nor an extension.
CREATE FUNCTION snowflake_id.user_tables(kinds "char"[] DEFAULT '{r, p}')
RETURNS TABLE (tbl regclass, schema_name name, table_name name) LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT pg_class.oid, nspname, relname
    FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE pg_class.oid >= 16384 AND relkind = ANY (kinds) AND nspname !~ '^(pg_|information_schema$|snowflake_id$)'
      AND CASE relkind WHEN 'c' THEN reltype ELSE pg_class.oid END NOT IN (
          SELECT objid FROM pg_depend WHERE classid IN ('pg_class'::regclass, 'pg_type'::regclass) AND deptype = 'e')
$$;

-- Each key in its own table, and in that table's partitions and children.
CREATE FUNCTION snowflake_id.key_members(keys snowflake_id.table_column[])
RETURNS TABLE (root regclass, tbl regclass, col name, num smallint) LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
    SELECT tbl, member, col, (SELECT attnum FROM pg_attribute WHERE (attrelid, attname) = (member, col))
    FROM unnest(keys), snowflake_id.table_tree(tbl) AS member
$$;

-- A regular expression that matches a text as it is.
--
-- It uses brackets where it can, because a backslash is awkward in a literal that people paste.
CREATE FUNCTION snowflake_id.literal_pattern(literal text)
RETURNS text LANGUAGE sql IMMUTABLE STRICT
RETURN regexp_replace(regexp_replace(literal, E'[\\\\^]', E'\\\\\\&', 'g'),
                      '[.$*+?(){}|"[]', E'[\\&]', 'g');

-- Checks also_widen or keep_narrow, and returns it as a regular expression.
--
-- A pattern is matched against names that are written without quotes. People also write a name as
-- they would in SQL, such as Posts."userId", and mean the object that SQL would find.
CREATE FUNCTION snowflake_id.name_pattern(argument text, pattern text)
RETURNS text LANGUAGE plpgsql IMMUTABLE STRICT
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
DECLARE
    hint text := 'Write a regular expression over schema.table.column, such as ''_id$'', or leave it out.';
    name_part text := '("([^"]|"")+"|[[:alpha:]_]\w*)';
    expression text := regexp_replace(pattern, '(?<![\\[^])"|(?<=^\^)"', '', 'g');
BEGIN
    IF pattern ~ format('^%1$s(\.%1$s)*$', name_part) AND pattern ~ '["[:upper:]]' THEN
        expression := concat(CASE WHEN strpos(pattern, '"') = 0 THEN pattern || '|' END, '(^|[.])',
            snowflake_id.literal_pattern(array_to_string(parse_ident(pattern), '.')), '$');
    END IF;
    IF '' ~ expression AND (argument = 'also_widen' OR expression = '') THEN
        RAISE '% "%" matches an empty name, and so every column', argument, pattern
        USING ERRCODE = 'invalid_parameter_value', HINT = hint;
    END IF;
    RETURN expression;
EXCEPTION WHEN invalid_regular_expression THEN
    RAISE '% "%" is an %', argument, pattern, SQLERRM USING ERRCODE = SQLSTATE, HINT = hint;
END
$$;

-- A text that is quick to get, and changes when a relation of a plan does, or what depends on one.
CREATE FUNCTION snowflake_id.catalog_state(plan snowflake_id.adoption)
RETURNS text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
    SELECT snowflake_id.digest(coalesce(string_agg(fact, ' ' ORDER BY fact COLLATE "C"), ''), 32)
    FROM (SELECT unnest(plan.locked) UNION SELECT tbl FROM unnest(plan.columns)
          UNION SELECT sequence FROM unnest(plan.sequences)) AS watched (relation),
    LATERAL (
        SELECT concat(classid, ':', objid) FROM pg_depend WHERE (refclassid, refobjid) = ('pg_class'::regclass, relation)
        UNION ALL SELECT xmin::text FROM pg_class WHERE oid = relation
        UNION ALL SELECT xmin::text FROM pg_attribute WHERE attrelid = relation
        UNION ALL SELECT xmin::text FROM pg_trigger WHERE tgrelid = relation
        UNION ALL SELECT xmin::text FROM pg_rewrite WHERE ev_class = relation
        UNION ALL SELECT xmin::text FROM pg_policy WHERE polrelid = relation
        UNION ALL SELECT xmin::text FROM pg_description WHERE objoid = relation) AS facts (fact)
$$;

-- Finds what adopting some keys would change.
CREATE FUNCTION snowflake_id.plan_adoption(
    form text, keys snowflake_id.table_column[], layout snowflake_layout, also_widen text, keep_narrow text)
RETURNS snowflake_id.adoption LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
#variable_conflict use_column
DECLARE
    plan snowflake_id.adoption;
BEGIN
    also_widen := snowflake_id.name_pattern('also_widen', also_widen);
    keep_narrow := snowflake_id.name_pattern('keep_narrow', keep_narrow);
    WITH RECURSIVE asked AS MATERIALIZED (
        SELECT found FROM unnest(keys), snowflake_id.key_column(tbl, col) AS found
    ), moving AS (
        SELECT root, col FROM snowflake_id.key_members(keys)
        WHERE (tbl, col) NOT IN (SELECT tbl, col FROM snowflake_id.generated_columns() AS generated
                                 WHERE bare AND own_node AND generated.layout::text = $3::text)
    ), link (from_tbl, from_col, to_tbl, to_col) AS MATERIALIZED (
        -- A link leads from a column to one that must change with it. Null stands for every column.
        SELECT confrelid, (SELECT attname FROM pg_attribute WHERE (attrelid, attnum) = (confrelid, there)),
               conrelid, (SELECT attname FROM pg_attribute WHERE (attrelid, attnum) = (conrelid, here))
        FROM pg_constraint, unnest(confkey, conkey) AS pair (there, here) WHERE contype = 'f'
        UNION ALL
        SELECT inhparent, NULL, inhrelid, NULL FROM pg_inherits
        UNION ALL
        -- A partition's column can only change with its parent's.
        SELECT inhrelid, NULL, inhparent, NULL FROM pg_inherits WHERE pg_partition_root(inhrelid) IS NOT NULL
    ), reached (tbl, col, key) AS (
        SELECT (found).tbl::oid, (found).col, (found).key FROM asked
        UNION
        SELECT tbl, attname, NULL FROM snowflake_id.user_tables() JOIN pg_attribute ON attrelid = tbl
        WHERE also_widen IS NOT NULL AND attnum > 0 AND atttypid IN (SELECT snowflake_id.narrow_types())
          AND concat_ws('.', schema_name, table_name, attname) COLLATE "default" ~ also_widen
        UNION
        SELECT to_tbl, coalesce(to_col, col), key
        FROM reached JOIN link ON from_tbl = tbl AND (from_col IS NULL OR from_col = col)
    ), holder AS MATERIALIZED (
        SELECT (tbl, col, attnum, atttypid, attinhcount > 0, key)::snowflake_id.table_column AS found
        FROM (SELECT tbl, col, min(key) AS key FROM reached GROUP BY tbl, col) AS once
        JOIN pg_attribute ON (attrelid, attname) = (tbl, col) AND attrelid >= 16384
    )
    SELECT 'adopt ' || CASE cardinality(keys) WHEN 1 THEN (keys[1]).tbl::text ELSE 'the tables' END,
           form, layout, ARRAY(TABLE asked),
           ARRAY(SELECT found FROM asked WHERE ((found).tbl, (found).col) IN (TABLE moving)),
           ARRAY(TABLE holder),
           ARRAY(SELECT found FROM holder WHERE (found).type IN (SELECT snowflake_id.narrow_types())),
           also_widen, keep_narrow, NULL, '{}', NULL, NULL
    INTO plan;

    plan.sequences := ARRAY(SELECT snowflake_id.old_sequences(plan));
    IF form <> 'table' THEN
        plan.dependents := ARRAY(SELECT snowflake_id.dependents(plan));
    END IF;
    -- Widening a column makes its foreign keys again, at both ends.
    SELECT coalesce(array_agg(tbl ORDER BY depth DESC NULLS LAST, tbl::text COLLATE "C"), '{}') INTO plan.locked
    FROM (SELECT tbl FROM unnest(CASE form WHEN 'online' THEN keys ELSE plan.moving END || plan.narrow)
          UNION SELECT relation FROM unnest(plan.dependents) WHERE kind <> 'part'
          UNION SELECT unnest(ARRAY[conrelid, confrelid])::regclass FROM snowflake_id.narrow_dependencies(plan)
                JOIN pg_constraint ON (classid, objid, contype) = (pg_constraint.tableoid, oid, 'f')) AS changed
    LEFT JOIN unnest(plan.dependents) ON (relation, kind) = (tbl, 'view');
    plan.state := snowflake_id.catalog_state(plan);
    RETURN plan;
END
$$;

-- The objects that name a column that must be widened.
CREATE FUNCTION snowflake_id.narrow_dependencies(plan snowflake_id.adoption)
RETURNS TABLE (tbl regclass, col name, num smallint, classid oid, objid oid, objsubid integer)
LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT DISTINCT tbl, col, num, classid, objid, objsubid
    FROM unnest(plan.narrow) JOIN snowflake_id.dependencies()
        ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, tbl, num)
$$;

-- The indexes that name a column that must be widened.
CREATE FUNCTION snowflake_id.narrow_indexes(plan snowflake_id.adoption)
RETURNS SETOF oid LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    -- The index of a constraint depends on the constraint, and that on the column.
    SELECT indexrelid
    FROM snowflake_id.narrow_dependencies(plan)
    LEFT JOIN pg_constraint ON (classid, objid) = (pg_constraint.tableoid, oid) AND contype <> 'f'
    JOIN pg_index ON indexrelid = CASE classid WHEN 'pg_class'::regclass THEN objid ELSE conindid END
$$;

-- Which relations each view, or each table's rules, read.
CREATE FUNCTION snowflake_id.rule_sources()
RETURNS TABLE (reader oid, source oid, is_view boolean) LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT DISTINCT ev_class, refobjid, rulename = '_RETURN'
    FROM pg_rewrite JOIN pg_depend ON (classid, objid) = ('pg_rewrite'::regclass, oid)
    WHERE oid >= 16384 AND refclassid = 'pg_class'::regclass AND refobjid <> ev_class
$$;

-- Some relations, and the views that read them at any depth. With rules, also the tables whose rules do.
CREATE FUNCTION snowflake_id.with_readers(relations regclass[], with_rules boolean)
RETURNS SETOF oid LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE reading AS MATERIALIZED (
        SELECT * FROM snowflake_id.rule_sources() WHERE is_view OR with_rules
    ), reached (relation) AS (
        SELECT unnest(relations)::oid UNION SELECT reader FROM reached JOIN reading ON source = relation
    )
    TABLE reached
$$;
