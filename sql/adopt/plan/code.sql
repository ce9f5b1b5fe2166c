-- The user's code that has to do with an adoption's keys: functions, views, rules, policies, triggers,
-- defaults, checks and index expressions. It is gathered once, as text, for the checks that follow.

CREATE TYPE snowflake_id.code AS (
    classid oid,
    objid oid,
    -- As a message names it, and as keep_narrow is matched against it.
    object text,
    full_name text,
    -- In this collation, lower() changes only ASCII letters, as PostgreSQL does when it reads a name.
    body text COLLATE "C",
    -- The relations that it names, sequences included.
    named oid[],
    -- The tables whose rows it is run for, as a trigger or a default is.
    run_for oid[]
);
COMMENT ON TYPE snowflake_id.code IS 'the text of a function or a stored expression';

CREATE FUNCTION snowflake_id.dotted_name(relation oid, part text DEFAULT NULL)
RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT array_to_string((pg_identify_object_as_address('pg_class'::regclass, relation, 0)).object_names || part, '.')
$$;
COMMENT ON FUNCTION snowflake_id.dotted_name IS 'schema.table or schema.table.part without quotes, as the patterns are matched against it';

CREATE FUNCTION snowflake_id.routine_code()
RETURNS SETOF snowflake_id.code LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    WITH routine AS MATERIALIZED (
        SELECT routine, full_name, pronamespace, proargtypes, array_to_string(snowflake_id.code_tokens(body), ' ') COLLATE "C" AS body
        FROM snowflake_id.user_routines() JOIN pg_proc ON oid = routine
    ), relation AS MATERIALIZED (
        -- A name with signs in it is looked for by its first word.
        SELECT pg_class.oid, relnamespace, reltype, lower(nspname::text) COLLATE "C" AS schema, lower(relname::text) AS name,
               substring(lower(relname::text) FROM '(?:[\w$]|[^[:ascii:]])+') AS word
        FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
        WHERE relkind IN ('r', 'p', 'v', 'm', 'f', 'S') AND nspname !~ '^(pg_|information_schema$)'
    ), mention AS MATERIALIZED (
        -- Strings count too, for the sake of nextval('name') and of dynamic SQL.
        SELECT DISTINCT routine, pronamespace, parts[place] COLLATE "C" AS word,
               CASE WHEN parts[place - 1] IN (SELECT schema FROM relation) THEN parts[place - 1] END COLLATE "C" AS qualifier
        FROM routine, regexp_matches(lower(replace(body, '"', '')), '(?:[\w$.]|[^[:ascii:]])+', 'g') AS chain,
             string_to_array(chain[1], '.') AS parts, generate_subscripts(parts, 1) AS place
    ), candidate AS (
        -- A name without a schema is most likely the one beside the function.
        SELECT routine, oid, name, word, rank() OVER (PARTITION BY routine, name, qualifier ORDER BY relnamespace <> pronamespace)
        FROM mention JOIN relation USING (word) WHERE schema = coalesce(qualifier, schema)
    ), named (routine, relations) AS (
        SELECT routine, array_agg(DISTINCT oid) FROM (
            SELECT routine, oid FROM candidate JOIN routine USING (routine)
            WHERE rank = 1 AND (name = word OR strpos(lower(translate(body, '"''', '')), translate(name, '"''', '')) > 0)
            UNION ALL
            SELECT routine, oid FROM (SELECT routine, unnest(proargtypes::oid[]) AS reltype FROM routine) AS taken JOIN relation USING (reltype)
        ) AS found GROUP BY routine
    ), triggered (routine, tables) AS (
        SELECT tgfoid, array_agg(DISTINCT tgrelid) FROM pg_trigger WHERE tgparentid = 0 GROUP BY tgfoid
    )
    SELECT 'pg_proc'::regclass::oid, routine, pg_describe_object('pg_proc'::regclass, routine, 0), full_name, body,
           coalesce(relations, '{}'), coalesce(tables, '{}')
    FROM routine LEFT JOIN named USING (routine) LEFT JOIN triggered USING (routine)
$$;
COMMENT ON FUNCTION snowflake_id.routine_code IS 'the bodies of the user''s functions, without comments';

CREATE FUNCTION snowflake_id.stored_expressions()
RETURNS TABLE (classid oid, objid oid, relation oid, name name, tree text) LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- A partition's copy of its parent's expression adds nothing.
    SELECT * FROM (
        SELECT tableoid, oid, ev_class, nullif(rulename, '_RETURN'), concat(ev_qual, ev_action) FROM pg_rewrite WHERE oid >= 16384
        UNION ALL SELECT tableoid, oid, polrelid, polname, concat(polqual, polwithcheck) FROM pg_policy
        UNION ALL SELECT tableoid, oid, tgrelid, tgname, concat(tgqual) FROM pg_trigger WHERE NOT tgisinternal AND tgparentid = 0
        UNION ALL SELECT tableoid, oid, conrelid, conname, conbin::text FROM pg_constraint WHERE contype = 'c' AND conislocal AND conrelid <> 0
        UNION ALL SELECT pg_attrdef.tableoid, oid, adrelid, attname, adbin::text
                  FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) WHERE attinhcount = 0
        UNION ALL SELECT pg_class.tableoid, oid, indrelid, relname, concat(indexprs, indpred)
                  FROM pg_index JOIN pg_class ON oid = indexrelid WHERE num_nonnulls(indexprs, indpred) > 0 AND NOT relispartition
    ) AS expression (classid, objid, relation, name, tree)
    WHERE snowflake_id.tag_in(name) IS NULL
$$;
COMMENT ON FUNCTION snowflake_id.stored_expressions IS 'the parsed expressions and queries in the catalogs; a view''s own query has no name';

CREATE FUNCTION snowflake_id.expression_text(classid oid, objid oid, relation oid)
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
    SELECT CASE classid
        WHEN 'pg_rewrite'::regclass THEN
            (SELECT CASE rulename WHEN '_RETURN' THEN pg_get_viewdef(relation) ELSE pg_get_ruledef(oid) END FROM pg_rewrite WHERE oid = objid)
        WHEN 'pg_trigger'::regclass THEN pg_get_triggerdef(objid)
        ELSE format('PERFORM %s FROM %s', CASE classid
            WHEN 'pg_policy'::regclass THEN
                (SELECT concat_ws(', ', pg_get_expr(polqual, relation), pg_get_expr(polwithcheck, relation)) FROM pg_policy WHERE oid = objid)
            WHEN 'pg_constraint'::regclass THEN (SELECT pg_get_expr(conbin, relation) FROM pg_constraint WHERE oid = objid)
            WHEN 'pg_attrdef'::regclass THEN
                (SELECT format('(%I = (%s))', attname, pg_get_expr(adbin, relation))
                 FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) WHERE oid = objid)
            ELSE (SELECT concat_ws(', ', pg_get_expr(indexprs, relation), pg_get_expr(indpred, relation)) FROM pg_index WHERE indexrelid = objid)
            END, relation::regclass) END
$$;
COMMENT ON FUNCTION snowflake_id.expression_text IS 'a stored expression as a statement that key_flows() can read';

CREATE FUNCTION snowflake_id.expression_code(plan snowflake_id.adoption)
RETURNS SETOF snowflake_id.code LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE expression AS MATERIALIZED (
        SELECT * FROM snowflake_id.stored_expressions()
        WHERE (classid, objid) NOT IN (SELECT 'pg_attrdef'::regclass::oid, snowflake_id.replaced_defaults(plan))
    ), uses (classid, objid, relation, name, used) AS MATERIALIZED (
        SELECT classid, objid, relation, name, refobjid FROM expression JOIN snowflake_id.dependencies() USING (classid, objid)
        WHERE refclassid = 'pg_class'::regclass
        UNION
        SELECT classid, objid, relation, name, sequence
        FROM expression JOIN snowflake_id.default_sequences() ON (classid, objid) = ('pg_attrdef'::regclass, default_id)
    ), concerned (relation) AS (
        SELECT tbl::oid FROM unnest(plan.holders) UNION SELECT sequence FROM snowflake_id.old_sequences(plan)
        UNION
        SELECT uses.relation FROM concerned JOIN uses ON used = concerned.relation AND name IS NULL
    ), named AS (
        SELECT classid, objid, array_agg(used) AS relations, bool_or(used IN (TABLE concerned)) AS is_concerned FROM uses GROUP BY 1, 2
    )
    SELECT classid, objid,
           CASE WHEN name IS NULL THEN pg_describe_object('pg_class'::regclass, relation, 0) ELSE pg_describe_object(classid, objid, 0) END,
           snowflake_id.dotted_name(relation, name),
           array_to_string(snowflake_id.code_tokens(snowflake_id.expression_text(classid, objid, relation)), ' '),
           relations || relation, CASE WHEN name IS NULL THEN '{}' ELSE ARRAY[relation] END
    FROM expression JOIN named USING (classid, objid)
    -- These calls can reach a sequence without depending on it.
    WHERE is_concerned OR snowflake_id.called_functions(tree) && '{currval, lastval, pg_get_serial_sequence}'::regproc[]::oid[]
$$;
COMMENT ON FUNCTION snowflake_id.expression_code IS 'the stored expressions that use a key''s tables, views of them, or its old sequence';

CREATE FUNCTION snowflake_id.user_code(plan snowflake_id.adoption)
RETURNS snowflake_id.code[] LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT ARRAY(SELECT snowflake_id.routine_code() UNION ALL SELECT snowflake_id.expression_code(plan))
$$;
COMMENT ON FUNCTION snowflake_id.user_code IS 'the code that an adoption reads';

-- A PL/pgSQL function keeps the types of its rows and %TYPE variables until it is changed. Setting
-- an option to what it is has every connection compile it again.
CREATE FUNCTION snowflake_id.recompile_statements(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT DISTINCT format('ALTER %s %s %s', CASE prokind WHEN 'p' THEN 'PROCEDURE' ELSE 'FUNCTION' END, oid::regprocedure,
                           CASE WHEN prosecdef THEN 'SECURITY DEFINER' ELSE 'SECURITY INVOKER' END)
    FROM (SELECT objid, lower(body) AS body, unnest(named || run_for) AS tbl FROM snowflake_id.routine_code()) AS code
    JOIN unnest(plan.narrow) USING (tbl)
    JOIN pg_proc ON oid = objid
    WHERE (strpos(body, lower(col::text)) > 0 OR body ~ '[*]|rowtype') AND pg_has_role(proowner, 'USAGE')
      AND prolang = (SELECT oid FROM pg_language WHERE lanname = 'plpgsql')
      AND objid NOT IN (SELECT routine FROM snowflake_id.widened_parts(plan))
$$;
COMMENT ON FUNCTION snowflake_id.recompile_statements IS 'has open connections forget the old types in the functions that use widened tables';
