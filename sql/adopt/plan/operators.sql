-- Keeps the meaning of a view, rule, policy or trigger that is made again from its text.
--
-- That text can't name the schema of the "=" behind USING, IS DISTINCT FROM, NULLIF, IN or CASE, so
-- the search_path decides it. With citext off the path, a join silently becomes case-sensitive.
-- So the operators in the new object's tree are compared with those in the old one's. A check or an
-- index is made again by PostgreSQL itself, so there the path is looked at beforehand.

-- The operators that an object uses, and a search_path that has their schemas alone.
--
-- Widening is meant to change the operators on numbers, so those are left out.
CREATE FUNCTION snowflake_id.operators_in(kind text, relation regclass, name name, OUT operators text, OUT path text)
LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET quote_all_identifiers = off
SET enable_nestloop = on
AS $$
    WITH stored (tree) AS (
        SELECT concat(ev_qual, ev_action) FROM pg_rewrite WHERE kind IN ('query', 'rule') AND (ev_class, rulename) = (relation, name)
        UNION ALL SELECT concat(polqual, polwithcheck) FROM pg_policy WHERE kind = 'policy' AND (polrelid, polname) = (relation, name)
        UNION ALL SELECT tgqual::text FROM pg_trigger WHERE kind = 'trigger' AND (tgrelid, tgname) = (relation, name)
    )
    SELECT string_agg(oid::regoperator::text, ', ' ORDER BY oid::regoperator::text COLLATE "C"),
           concat_ws(', ', 'pg_catalog', string_agg(DISTINCT nullif(oprnamespace, 'pg_catalog'::regnamespace)::regnamespace::text, ', '))
    FROM stored, regexp_matches(tree, ':opnos? (?:[(]o )?([0-9]+(?: [0-9]+)*)', 'g') AS found, string_to_table(found[1], ' ') AS operator
    JOIN pg_operator ON oid = operator::oid
    WHERE NOT ARRAY[oprleft, oprright]::regtype[] && '{int2, int4, int8, numeric, float4, float8}'
$$;

-- Runs the statement that makes an object, under a search_path that gives it some operators.
--
-- The user's event triggers need the caller's search_path, so that is tried first. Therefore this
-- procedure qualifies every name, and uses no operator.
CREATE PROCEDURE snowflake_id.remake(kind text, relation text, name name, operators text, path text, statement text)
LANGUAGE plpgsql
AS $$
DECLARE
    callers_path CONSTANT pg_catalog.text := pg_catalog.current_setting('search_path');
    tried pg_catalog.text;
    got pg_catalog.text;
BEGIN
    FOREACH tried IN ARRAY ARRAY[callers_path, path] LOOP
        BEGIN
            PERFORM pg_catalog.set_config('search_path', tried, true);
            EXECUTE statement;
            PERFORM pg_catalog.set_config('search_path', callers_path, true);
            got := (snowflake_id.operators_in(kind, relation::pg_catalog.regclass, name)).operators;
            IF pg_catalog.texteq(got, operators) THEN
                RETURN;
            END IF;
            RAISE ambiguous_function;
        EXCEPTION WHEN ambiguous_function OR undefined_function THEN
            IF got IS NULL AND pg_catalog.texteq(tried, path) THEN
                RAISE;
            END IF;
        END;
    END LOOP;
    RAISE ambiguous_function USING
        MESSAGE = pg_catalog.format('a %s of %s would change its meaning if it were made again', kind, relation),
        DETAIL = pg_catalog.format('It uses the operators %s, and would use %s.', operators, got),
        HINT = 'Write its comparisons out, with ON and OPERATOR(schema.=).';
END
$$;

-- A statement that makes an object again, guarded if its operators could change.
CREATE FUNCTION snowflake_id.with_same_operators(kind text, relation regclass, name name, statement text)
RETURNS text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
    -- Where no type has brought operators of its own, the path can make no difference.
    SELECT CASE WHEN operators IS NULL OR NOT EXISTS (
                    SELECT FROM pg_operator WHERE oid >= 16384 AND oprleft <> '@extschema@.snowflake_layout'::regtype) THEN statement
                ELSE format('CALL snowflake_id.remake(%L, %L, %L, %L, %L, %L)', kind, relation, name, operators, path, statement) END
    FROM snowflake_id.operators_in(kind, relation, name)
$$;

-- The checks and indexes that would get another operator from a search_path.
CREATE FUNCTION snowflake_id.operator_obstacles(plan snowflake_id.adoption, path name[])
RETURNS SETOF snowflake_id.obstacle LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT '42725', format('%s would change its meaning, because it compares with an "=" of schema %I, '
                           'which is not on the search_path', pg_describe_object(classid, objid, 0), nspname),
           format('Add %I to the search_path for the adoption.', nspname)
    FROM (SELECT * FROM snowflake_id.stored_trees()
          WHERE classid IN ('pg_constraint'::regclass, 'pg_class'::regclass)
            AND objid IN (SELECT objid FROM snowflake_id.narrow_dependencies(plan)
                          UNION SELECT snowflake_id.narrow_indexes(plan))) AS remade,
         regexp_matches(tree::text, ':opno ([0-9]+)', 'g') AS found
    JOIN pg_operator ON pg_operator.oid = found[1]::oid
    JOIN pg_namespace ON pg_namespace.oid = oprnamespace
    WHERE oprname = '=' AND nspname <> ALL (path)
    GROUP BY classid, objid, pg_get_expr(tree, relation), nspname
    -- It is used more often than it is spelled out.
    HAVING count(*) >= cardinality(string_to_array(pg_get_expr(tree, relation), format('OPERATOR(%I.=)', nspname)))
$$;
