-- The user's functions and procedures, and how one is made again with the arguments that also_widen matches.

CREATE FUNCTION snowflake_id.packaged_routines()
RETURNS SETOF oid LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT objid FROM pg_depend WHERE (classid, deptype) = ('pg_proc'::regclass, 'e')
$$;
COMMENT ON FUNCTION snowflake_id.packaged_routines IS 'the functions and procedures that belong to an extension';

CREATE FUNCTION snowflake_id.user_routines()
RETURNS TABLE (routine oid, full_name text, body text) LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT pg_proc.oid, concat(nspname, '.', proname),
           CASE WHEN prosqlbody IS NULL THEN prosrc ELSE pg_get_function_sqlbody(pg_proc.oid) END
    FROM pg_proc
    JOIN pg_namespace ON pg_namespace.oid = pronamespace
    JOIN pg_language ON pg_language.oid = prolang
    WHERE nspname !~ '^(pg_|information_schema$|snowflake_id$)' AND lanname NOT IN ('c', 'internal')
      AND snowflake_id.tag_in(proname) IS NULL
      AND pg_proc.oid NOT IN (SELECT snowflake_id.packaged_routines())
$$;
COMMENT ON FUNCTION snowflake_id.user_routines IS 'the functions and procedures that have a body, and belong to neither PostgreSQL nor an extension';

-- A result without a name has place 0. The rank counts among the inputs, or else among the outputs.
CREATE FUNCTION snowflake_id.routine_parts(routine oid)
RETURNS TABLE (place integer, name text, mode "char", type oid, input_rank integer, output_rank integer)
LANGUAGE sql STABLE STRICT PARALLEL SAFE ROWS 3
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
    SELECT place::integer, nullif(name, ''), coalesce(mode, 'i'), type,
           CASE WHEN is_input THEN count(*) FILTER (WHERE is_input) OVER in_order END::integer,
           CASE WHEN is_output THEN count(*) FILTER (WHERE is_output) OVER in_order END::integer
    FROM pg_proc,
         unnest(coalesce(proallargtypes, proargtypes::oid[]), proargnames, proargmodes) WITH ORDINALITY AS part (type, name, mode, place),
         LATERAL (SELECT coalesce(mode, 'i') IN ('i', 'b', 'v'), mode IN ('o', 'b', 't')) AS direction (is_input, is_output)
    WHERE oid = routine
    WINDOW in_order AS (ORDER BY place)
    UNION ALL
    SELECT 0, NULL, 'o', prorettype, NULL, 1 FROM pg_proc WHERE oid = routine AND (proargmodes && '{o,b,t}') IS NOT TRUE
$$;
COMMENT ON FUNCTION snowflake_id.routine_parts IS 'the arguments and results of a function';

CREATE FUNCTION snowflake_id.narrow_parts()
RETURNS TABLE (routine oid, place integer, name text, type regtype, input_rank integer, output_rank integer,
               full_name text, can_widen boolean)
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH part AS MATERIALIZED (
        SELECT *, type IN (SELECT snowflake_id.narrow_types()::oid) AS is_narrow
        FROM snowflake_id.user_routines(), snowflake_id.routine_parts(routine)
    )
    SELECT routine, place, name, type, input_rank, output_rank,
           concat(full_name, '.' || coalesce(name, '$' || nullif(place, 0))), type = ANY ('{int2,int4,int2[],int4[]}'::regtype[])
    FROM part
    WHERE is_narrow
      -- A call with a bigint goes to the function of the same name that takes one.
      AND (full_name, coalesce(input_rank, 0), (SELECT pronargs FROM pg_proc WHERE oid = routine)) NOT IN (
          SELECT full_name, input_rank, pronargs FROM part JOIN pg_proc ON oid = routine
          WHERE type IN ('int8'::regtype, 'int8[]'::regtype) AND input_rank IS NOT NULL)
$$;
COMMENT ON FUNCTION snowflake_id.narrow_parts IS
    'the narrow arguments and results of the user''s functions, named schema.function.argument, or schema.function for a lone result';

CREATE FUNCTION snowflake_id.widened_parts(plan snowflake_id.adoption)
RETURNS TABLE (routine oid, place integer) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT routine, place FROM snowflake_id.narrow_parts()
    WHERE plan.also_widen IS NOT NULL AND can_widen AND full_name COLLATE "default" ~ plan.also_widen
$$;
COMMENT ON FUNCTION snowflake_id.widened_parts IS 'the arguments and results that also_widen matches';

CREATE FUNCTION snowflake_id.part_type(type regtype, widened boolean)
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE WHEN NOT widened THEN type::text WHEN type IN ('int2'::regtype, 'int4'::regtype) THEN 'bigint' ELSE 'bigint[]' END
$$;
COMMENT ON FUNCTION snowflake_id.part_type IS 'the type that an argument or a result will have';

CREATE FUNCTION snowflake_id.widened_definition(routine oid, places integer[])
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
    WITH part AS (
        SELECT place, mode, concat_ws(' ',
                   CASE WHEN place > 0 THEN CASE mode WHEN 'o' THEN 'OUT' WHEN 'b' THEN 'INOUT' WHEN 'v' THEN 'VARIADIC' END END,
                   quote_ident(name),
                   snowflake_id.part_type(type, place = ANY (places)),
                   'DEFAULT ' || pg_get_function_arg_default(routine, place)) AS declaration
        FROM snowflake_id.routine_parts(routine)
    )
    SELECT concat('CREATE ', name, '(', arguments, ')', chr(10),
                  CASE WHEN prokind <> 'p' THEN concat(' RETURNS ', coalesce(
                      'TABLE(' || columns || ')',
                      concat(CASE WHEN proretset THEN 'SETOF ' END, coalesce(lone_output, 'record'))), chr(10)) END,
                  rtrim(substr(pg_get_functiondef(routine), length(old_head) + 1), chr(10)))
    FROM pg_proc,
         format('%s %s.%I', CASE prokind WHEN 'p' THEN 'PROCEDURE' ELSE 'FUNCTION' END, pronamespace::regnamespace, proname) AS name,
         concat('CREATE OR REPLACE ', name, '(', pg_get_function_arguments(routine), ')', chr(10),
                ' RETURNS ' || pg_get_function_result(routine) || chr(10)) AS old_head,
         (SELECT string_agg(declaration, ', ' ORDER BY place) FILTER (WHERE place > 0 AND mode <> 't') AS arguments,
                 string_agg(declaration, ', ' ORDER BY place) FILTER (WHERE mode = 't') AS columns
          FROM part) AS declared,
         (SELECT CASE WHEN count(*) = 1 THEN min(snowflake_id.part_type(type, place = ANY (places))) END
          FROM snowflake_id.routine_parts(routine) WHERE output_rank IS NOT NULL) AS outputs (lone_output)
    WHERE oid = routine
$$;
COMMENT ON FUNCTION snowflake_id.widened_definition IS 'a function''s definition, with bigint at some places';

CREATE FUNCTION snowflake_id.routine_statements(routine oid, places integer[])
RETURNS SETOF text LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
DECLARE
    old pg_proc := (SELECT pg_proc FROM pg_proc WHERE oid = routine);
    target text := format('ROUTINE %s.%I(%s)', old.pronamespace::regnamespace, old.proname,
        (SELECT string_agg(snowflake_id.part_type(type, place = ANY (places)), ', ' ORDER BY place)
         FROM snowflake_id.routine_parts(routine) WHERE input_rank IS NOT NULL));
BEGIN
    -- The body may name views that are made after it, or rely on its callers' search_path.
    RETURN NEXT 'SET LOCAL check_function_bodies = off';
    RETURN NEXT snowflake_id.widened_definition(routine, places);
    RETURN NEXT 'SET LOCAL check_function_bodies TO DEFAULT';
    RETURN NEXT format('ALTER %s OWNER TO %s', target, old.proowner::regrole);
    RETURN QUERY
        SELECT format('REVOKE ALL ON %s FROM %s', target, string_agg(DISTINCT snowflake_id.role_name(grantee), ', '))
        FROM (SELECT grantee FROM pg_default_acl, aclexplode(defaclacl) WHERE defaclobjtype = 'f'
              UNION VALUES (0::oid), (old.proowner)) AS given;
    RETURN QUERY
        SELECT format('GRANT EXECUTE ON %s TO %s%s', target, snowflake_id.role_name(grantee), CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)
        FROM aclexplode(nullif(coalesce(old.proacl, acldefault('f', old.proowner)), '{}'));
    RETURN QUERY
        SELECT format('COMMENT ON %s IS %L', target, description) FROM pg_description WHERE (classoid, objoid) = ('pg_proc'::regclass, routine)
        UNION ALL
        SELECT format('SECURITY LABEL FOR %I ON %s IS %L', provider, target, label) FROM pg_seclabel WHERE (classoid, objoid) = ('pg_proc'::regclass, routine);
END
$$;
COMMENT ON FUNCTION snowflake_id.routine_statements IS 'makes a function again with bigint at some places, and with its owner, grants and comment';

CREATE FUNCTION snowflake_id.routine_obstacles(plan snowflake_id.adoption)
RETURNS TABLE (state text, cause text, hint text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH widened AS MATERIALIZED (SELECT DISTINCT routine FROM snowflake_id.widened_parts(plan))
    SELECT '42501', format('you do not own function %s, which also_widen matches', routine::regprocedure),
           'Run it as a role that owns it too, or write a pattern that leaves it out.'
    FROM widened JOIN pg_proc ON oid = routine WHERE NOT pg_has_role(proowner, 'USAGE')

    UNION ALL
    SELECT '2BP01', format('%s depends on function %s, which also_widen matches',
                           replace(pg_describe_object(classid, objid, objsubid), 'rule _RETURN on ', ''), routine::regprocedure),
           'In one transaction: drop it, adopt the table, and create it again. snowflake_adopt_all() does so for views, rules, policies and triggers.'
    FROM widened JOIN pg_depend ON (refclassid, refobjid) = ('pg_proc'::regclass, routine)
    WHERE NOT (plan.rebuilds AND classid = ANY ('{pg_rewrite,pg_trigger,pg_policy}'::regclass[]))
$$;
COMMENT ON FUNCTION snowflake_id.routine_obstacles IS 'the functions that also_widen matches, but that cannot be made again';
