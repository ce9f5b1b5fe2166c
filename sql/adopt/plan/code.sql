-- The user's code, which may have to do with an adoption's keys: functions, views, rules, policies, triggers,
-- defaults, checks and index expressions. It is gathered once, for the checks that follow.

CREATE TYPE snowflake_id.code AS (
    classid oid,
    objid oid,
    -- As a message names it, and as keep_narrow is matched against it.
    object text,
    full_name text,
    -- In this collation, lower() changes only ASCII letters, as PostgreSQL does when it reads a name.
    body text COLLATE "C",
    -- The relations that it names, sequences and composite types included, and the functions that it calls.
    named oid[],
    -- The tables whose rows it is run for, as a trigger or a default is.
    run_for oid[]
);
COMMENT ON TYPE snowflake_id.code IS 'a function or a stored expression';

-- An object's name for a message. A view's query goes by the name of the view.
CREATE FUNCTION snowflake_id.described(classid oid, objid oid, objsubid integer DEFAULT 0)
RETURNS text LANGUAGE sql STABLE
RETURN coalesce((SELECT pg_describe_object('pg_class'::regclass, ev_class, 0) FROM pg_rewrite
                 WHERE (tableoid, oid, rulename) = (classid, objid, '_RETURN')),
                pg_describe_object(classid, objid, objsubid));

-- The user's functions, with their bodies and what those name.
CREATE FUNCTION snowflake_id.routine_code()
RETURNS SETOF snowflake_id.code LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    WITH routine AS MATERIALIZED (
        SELECT routine, full_name, pronamespace, proname, proargtypes,
               snowflake_id.spaced(coalesce(pg_get_function_sqlbody(oid), prosrc)) COLLATE "C" AS body
        FROM snowflake_id.user_routines() JOIN pg_proc ON oid = routine
    ), object AS MATERIALIZED (
        -- A name with signs in it is looked for by its first word.
        SELECT object.*, lower(nspname::text) COLLATE "C" AS schema,
               substring(name FROM '(?:[\w$]|[^[:ascii:]])+') AS word
        FROM (SELECT oid, relkind, relnamespace, reltype, lower(relname::text) FROM pg_class
              WHERE relkind IN ('r', 'p', 'v', 'm', 'f', 'S', 'c')
              UNION ALL SELECT routine, 'x', pronamespace, 0, lower(proname::text) FROM routine
             ) AS object (id, kind, namespace, row_type, name)
        JOIN pg_namespace ON oid = namespace AND nspname !~ '^(pg_|information_schema$)'
    ), mention AS MATERIALIZED (
        -- Strings count too, for the sake of nextval('name') and of dynamic SQL.
        SELECT DISTINCT routine, pronamespace, parts[place] COLLATE "C" AS word,
               CASE WHEN parts[place - 1] IN (SELECT schema FROM object) THEN parts[place - 1] END AS qualifier
        FROM routine, regexp_matches(lower(replace(body, '"', '')), '(?:[\w$.]|[^[:ascii:]])+', 'g') AS chain,
             string_to_array(chain[1], '.') AS parts, generate_subscripts(parts, 1) AS place
    ), candidate AS (
        -- A name without a schema is most likely the one beside the function.
        SELECT routine, id, name, word,
               rank() OVER (PARTITION BY routine, kind = 'x', name, qualifier ORDER BY namespace <> pronamespace)
        FROM mention JOIN object USING (word) WHERE schema = coalesce(qualifier, schema)
    ), named (routine, id) AS (
        SELECT routine, id FROM candidate JOIN routine USING (routine)
        WHERE rank = 1 AND (name = word OR strpos(lower(translate(body, '"''', '')), translate(name, '"''', '')) > 0)
        UNION
        SELECT routine, id FROM routine, unnest(proargtypes::oid[]) AS type JOIN object ON row_type = type
    )
    SELECT 'pg_proc'::regclass::oid, routine, pg_describe_object('pg_proc'::regclass, routine, 0),
           full_name, body, coalesce(ids, '{}'), coalesce(tables, '{}')
    FROM routine
    LEFT JOIN (SELECT routine, array_agg(id) AS ids FROM named GROUP BY routine) AS named USING (routine)
    LEFT JOIN (SELECT tgfoid, array_agg(DISTINCT tgrelid) AS tables FROM pg_trigger
               WHERE tgparentid = 0 GROUP BY tgfoid) AS triggered ON tgfoid = routine
$$;

-- The trees in the catalogs, of which an object may have two. A view's own query has no name.
CREATE FUNCTION snowflake_id.stored_trees()
RETURNS TABLE (classid oid, objid oid, relation oid, name name, tree pg_node_tree, inherited boolean)
LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT classid, objid, relation, name, tree, inherited FROM (
        SELECT tableoid, oid, ev_class, nullif(rulename, '_RETURN'), ev_action, ev_qual, false
        FROM pg_rewrite WHERE oid >= 16384
        UNION ALL SELECT tableoid, oid, polrelid, polname, polqual, polwithcheck, false FROM pg_policy
        UNION ALL SELECT tableoid, oid, tgrelid, tgname, tgqual, NULL, tgparentid <> 0 FROM pg_trigger
        UNION ALL SELECT tableoid, oid, conrelid, conname, conbin, NULL, NOT conislocal FROM pg_constraint
        UNION ALL SELECT tableoid, oid, stxrelid, stxname, stxexprs, NULL, false FROM pg_statistic_ext
        UNION ALL SELECT pg_attrdef.tableoid, oid, adrelid, attname, adbin, NULL, attinhcount > 0
                  FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) WHERE attrelid >= 16384
        UNION ALL SELECT pg_class.tableoid, oid, indrelid, relname, indexprs, indpred, relispartition
                  FROM pg_index JOIN pg_class ON oid = indexrelid WHERE oid >= 16384
    ) AS object (classid, objid, relation, name, first, second, inherited),
    LATERAL (VALUES (first), (second)) AS trees (tree)
    WHERE tree::text <> '<>' AND relation <> 0 AND snowflake_id.tag_in(name) IS NULL
$$;

-- The stored trees, and the triggers with arguments, each with what it uses.
--
-- A string can name a sequence without a dependency on it. So those that may do so have a body.
CREATE FUNCTION snowflake_id.expression_code(plan snowflake_id.adoption)
RETURNS SETOF snowflake_id.code LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH expression AS MATERIALIZED (
        SELECT classid, objid, relation, name, string_agg(
            CASE WHEN snowflake_id.called_functions(tree::text) && '{nextval, currval, lastval}'::regproc[]::oid[] THEN
                CASE classid WHEN 'pg_rewrite'::regclass THEN pg_get_ruledef(objid)
                             WHEN 'pg_trigger'::regclass THEN pg_get_triggerdef(objid)
                             ELSE pg_get_expr(tree, relation) END END, ' ') AS body
        FROM snowflake_id.stored_trees()
        WHERE NOT inherited AND objid NOT IN (SELECT snowflake_id.replaced_defaults(plan))
        GROUP BY 1, 2, 3, 4
        UNION ALL
        SELECT tableoid, oid, tgrelid, tgname, pg_get_triggerdef(oid) FROM pg_trigger WHERE tgnargs > 0
    ), used (classid, objid, id) AS MATERIALIZED (
        SELECT classid, objid, refobjid FROM expression JOIN snowflake_id.dependencies() USING (classid, objid)
        UNION SELECT 'pg_attrdef'::regclass, default_id, sequence FROM snowflake_id.default_sequences()
    )
    SELECT classid, objid, snowflake_id.described(classid, objid), snowflake_id.dotted_name(relation, name),
           snowflake_id.spaced(coalesce(max(body), '')), array_agg(id) || relation,
           CASE WHEN name IS NULL THEN '{}' ELSE ARRAY[relation] END
    FROM expression JOIN used USING (classid, objid)
    GROUP BY classid, objid, relation, name
$$;
