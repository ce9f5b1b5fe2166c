-- A check or an index on a widened column is made again from its text. That text can't name the schema
-- of the "=" behind IS DISTINCT FROM, NULLIF or CASE, so the caller's search_path decides it.

CREATE FUNCTION snowflake_id.require_operators_on(path name[], plan snowflake_id.adoption)
RETURNS void LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET quote_all_identifiers = off
SET enable_nestloop = off
SET jit = off
AS $$
    WITH remade (classid, objid, tree, definition) AS MATERIALIZED (
        SELECT tableoid, oid, conbin::text, pg_get_expr(conbin, conrelid)
        FROM pg_constraint WHERE (tableoid, oid) IN (SELECT classid, objid FROM snowflake_id.narrow_dependencies(plan))
        UNION ALL
        SELECT 'pg_class'::regclass, indexrelid, concat(indexprs, indpred), concat(pg_get_expr(indexprs, indrelid), pg_get_expr(indpred, indrelid))
        FROM pg_index WHERE indexrelid IN (SELECT snowflake_id.narrow_indexes(plan))
    )
    SELECT snowflake_id.refuse_obstacles(plan, ARRAY(
        SELECT (0, '42725',
                format('%s would change its meaning, because it compares with an "=" of schema %I, which is not on the search_path',
                       pg_describe_object(classid, objid, 0), nspname),
                format('Add %I to the search_path for the adoption.', nspname))::snowflake_id.obstacle
        FROM remade, regexp_matches(tree, ':opno ([0-9]+)', 'g') AS found
        JOIN pg_operator ON pg_operator.oid = found[1]::oid
        JOIN pg_namespace ON pg_namespace.oid = oprnamespace
        WHERE oprname = '=' AND nspname <> ALL (path)
        GROUP BY classid, objid, definition, nspname
        -- It is used more often than it is spelled out.
        HAVING count(*) >= cardinality(string_to_array(definition, format('OPERATOR(%I.=)', nspname)))))
$$;
COMMENT ON FUNCTION snowflake_id.require_operators_on IS 'refuses if a check or an index would get another operator from a search_path';
