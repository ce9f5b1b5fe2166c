-- The user's functions and procedures, and how one is made again with the arguments that also_widen matches.

-- The functions and procedures that belong to an extension.
CREATE FUNCTION snowflake_id.packaged_routines()
RETURNS SETOF oid LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT objid FROM pg_depend WHERE (classid, deptype) = ('pg_proc'::regclass, 'e')
$$;

-- The functions and procedures that have a body, and belong to neither PostgreSQL nor an extension.
CREATE FUNCTION snowflake_id.user_routines()
RETURNS TABLE (routine oid, schema name, full_name text) LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT pg_proc.oid, nspname, concat(nspname, '.', proname)
    FROM pg_proc JOIN pg_namespace ON pg_namespace.oid = pronamespace
    -- pg_tle keeps each extension's script as the body of a function in its own schema.
    WHERE pg_proc.oid >= 16384 AND nspname !~ '^(pg_|information_schema$|snowflake_id$|pgtle$)'
      AND prolang NOT IN (SELECT oid FROM pg_language WHERE lanname IN ('c', 'internal'))
      AND snowflake_id.tag_in(proname) IS NULL
      AND pg_proc.oid NOT IN (SELECT snowflake_id.packaged_routines())
$$;

-- The arguments and results of a function, each with its rank among the inputs and the outputs.
--
-- A result without a name has place 0.
CREATE FUNCTION snowflake_id.routine_parameters(routine oid)
RETURNS TABLE (place integer, name text, mode "char", type regtype, input_rank bigint, output_rank bigint)
LANGUAGE sql STABLE STRICT ROWS 3
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT place, nullif(name, ''), coalesce(mode, 'i'), type,
           CASE WHEN is_input THEN count(*) FILTER (WHERE is_input) OVER (ORDER BY place) END,
           CASE WHEN is_output THEN count(*) FILTER (WHERE is_output) OVER (ORDER BY place) END
    FROM pg_proc,
         unnest(coalesce(proallargtypes, proargtypes::oid[]), proargnames, proargmodes)
             WITH ORDINALITY AS part (type, name, mode, place),
         LATERAL (SELECT coalesce(mode, 'i') IN ('i', 'b', 'v'), mode IN ('o', 'b', 't')) AS way (is_input, is_output)
    WHERE oid = routine
    UNION ALL
    SELECT 0, NULL, 'o', prorettype, NULL, 1 FROM pg_proc
    WHERE oid = routine AND (proargmodes && '{o,b,t}') IS NOT TRUE
$$;

-- The narrow arguments and results of the user's functions, and whether also_widen widens them.
--
-- They are named schema.function.argument, or schema.function for a lone result.
CREATE FUNCTION snowflake_id.narrow_parameters(plan snowflake_id.adoption)
RETURNS TABLE (routine oid, place integer, name text, type regtype, input_rank bigint, output_rank bigint,
               full_name text, is_widened boolean)
LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH part AS MATERIALIZED (
        SELECT *, max(input_rank) OVER (PARTITION BY routine) AS inputs
        FROM snowflake_id.user_routines(), snowflake_id.routine_parameters(routine)
    )
    SELECT routine, place, name, type, input_rank, output_rank, own_name,
           type = ANY ('{int2,int4,int2[],int4[]}'::regtype[]) AND (own_name COLLATE "default" ~ plan.also_widen) IS TRUE
    FROM part, concat(full_name, '.' || coalesce(name, '$' || nullif(place, 0))) AS own_name
    WHERE type IN (SELECT snowflake_id.narrow_types())
      -- A call with a bigint goes to the function of the same name that takes one.
      AND (input_rank IS NULL OR (full_name, input_rank, inputs) NOT IN (
          SELECT full_name, input_rank, inputs FROM part
          WHERE type IN ('int8'::regtype, 'int8[]'::regtype) AND input_rank IS NOT NULL))
$$;

-- The functions that also_widen matches, and the places of the arguments and results that it widens.
CREATE FUNCTION snowflake_id.widened_routines(plan snowflake_id.adoption)
RETURNS TABLE (routine oid, places integer[]) LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT routine, array_agg(place) FROM snowflake_id.narrow_parameters(plan)
    WHERE plan.also_widen IS NOT NULL AND is_widened GROUP BY routine
$$;

-- The statements that make a function again with bigint at some places, and with its owner, grants and comment.
CREATE FUNCTION snowflake_id.routine_statements(routine oid, places integer[])
RETURNS SETOF text LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
DECLARE
    old pg_proc := (SELECT pg_proc FROM pg_proc WHERE oid = routine);
    target text := format('%s %s.%I', CASE old.prokind WHEN 'p' THEN 'PROCEDURE' ELSE 'FUNCTION' END,
                          old.pronamespace::regnamespace, old.proname);
    old_head text := concat('CREATE OR REPLACE ', target, '(', pg_get_function_arguments(routine), E')\n',
                            ' RETURNS ' || pg_get_function_result(routine) || E'\n');
    head record;
BEGIN
    SELECT string_agg(declaration, ', ' ORDER BY place) FILTER (WHERE place > 0 AND mode <> 't') AS arguments,
           string_agg(new_type, ', ' ORDER BY place) FILTER (WHERE input_rank > 0) AS inputs,
           coalesce('TABLE(' || string_agg(declaration, ', ' ORDER BY place) FILTER (WHERE mode = 't') || ')',
                    concat(CASE WHEN old.proretset THEN 'SETOF ' END, CASE count(output_rank)
                        WHEN 1 THEN min(new_type) FILTER (WHERE output_rank = 1) ELSE 'record' END)) AS result
    INTO head
    FROM snowflake_id.routine_parameters(routine),
         concat(CASE WHEN place = ANY (places) THEN regexp_replace(type::text, '^[a-z]+', 'bigint') ELSE type::text END) AS new_type,
         concat_ws(' ', CASE mode WHEN 'o' THEN 'OUT' WHEN 'b' THEN 'INOUT' WHEN 'v' THEN 'VARIADIC' END,
                   quote_ident(name), new_type, 'DEFAULT ' || pg_get_function_arg_default(routine, place)) AS declaration;

    -- The body may name views that are made after it, or rely on its callers' search_path.
    RETURN NEXT 'SET LOCAL check_function_bodies = off';
    RETURN NEXT concat('CREATE ', target, '(', head.arguments, E')\n',
                       CASE WHEN old.prokind <> 'p' THEN concat(' RETURNS ', head.result, E'\n') END,
                       rtrim(substr(pg_get_functiondef(routine), length(old_head) + 1), E'\n'));
    RETURN NEXT 'SET LOCAL check_function_bodies TO DEFAULT';
    target := format('%s(%s)', target, head.inputs);
    RETURN NEXT format('ALTER %s OWNER TO %s', target, old.proowner::regrole);
    RETURN QUERY
        SELECT format('REVOKE ALL ON %s FROM %s', target, string_agg(DISTINCT snowflake_id.role_name(grantee), ', '))
        FROM (SELECT grantee FROM pg_default_acl, aclexplode(defaclacl) WHERE defaclobjtype = 'f'
              UNION VALUES (0::oid), (old.proowner)) AS given;
    RETURN QUERY
        SELECT format('GRANT EXECUTE ON %s TO %s%s', target, snowflake_id.role_name(grantee),
                      CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)
        FROM aclexplode(nullif(coalesce(old.proacl, acldefault('f', old.proowner)), '{}'));
    RETURN QUERY SELECT snowflake_id.label_statements('pg_proc'::regclass, routine, target => target);
END
$$;
