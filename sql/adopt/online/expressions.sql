-- Finds, before the first step, what would only fail hours later: an expression that has no meaning for
-- bigint. It changes nothing. It has PostgreSQL parse each one over stand-ins, which are WITH queries
-- that have the tables' names and their columns' new types.

-- Why the types in a query that returns no rows do not fit, or null.
CREATE FUNCTION snowflake_id.type_error_in(query text, path text)
RETURNS text LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM set_config('search_path', path, true);
    EXECUTE query;
    RETURN NULL;
EXCEPTION
    WHEN undefined_function OR ambiguous_function OR cannot_coerce OR datatype_mismatch THEN
        RETURN SQLERRM;
    -- A stand-in lacks more than rows: for one, the primary key that a GROUP BY may rely on.
    WHEN syntax_error_or_access_rule_violation OR feature_not_supported OR object_not_in_prerequisite_state THEN
        RETURN NULL;
END
$$;

-- Each index, check, policy, trigger and view on a narrow column, and why it would fail, or null.
CREATE FUNCTION snowflake_id.errors_on_bigint(plan snowflake_id.adoption)
RETURNS TABLE (object text, error text) LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE dependent AS MATERIALIZED (
        SELECT * FROM unnest(plan.dependents)
    ), changed (relation, depth, query) AS MATERIALIZED (
        SELECT tbl, 0, 'SELECT ' || string_agg(format(
            'NULL::%s AS %I', coalesce(wide_types[array_position(cols, attname)], atttypid::regtype), attname), ', ' ORDER BY attnum)
        FROM snowflake_id.shadowed_tables(plan) JOIN pg_attribute ON attrelid = tbl AND NOT attisdropped GROUP BY tbl
        UNION ALL
        SELECT relation, depth, rtrim(pg_get_viewdef(relation), ';') FROM dependent WHERE kind = 'view'
    ), short AS MATERIALIZED (
        -- A WITH query takes a table's place only where the table is named without its schema.
        SELECT jsonb_object_agg(relation::text, quote_ident(relname)) AS names FROM changed JOIN pg_class ON oid = relation
    ), stand_in AS MATERIALIZED (
        SELECT relation::oid, depth, format('%I AS (%s)', relname, snowflake_id.with_names_replaced(query, (TABLE short))) AS clause
        FROM changed JOIN pg_class ON oid = relation
    ), expression (classid, objid, relation, list) AS MATERIALIZED (
        SELECT classid, objid, relation, string_agg(CASE classid WHEN 'pg_trigger'::regclass
            THEN format('(SELECT %s FROM %s new, %2$s old)',
                        substring(pg_get_triggerdef(objid), ' WHEN (.*) EXECUTE FUNCTION '), relation::regclass)
            ELSE pg_get_expr(tree, relation) END, ', ')
        FROM snowflake_id.stored_trees()
        WHERE classid NOT IN ('pg_rewrite'::regclass, 'pg_attrdef'::regclass) AND objid IN (
            SELECT objid FROM snowflake_id.narrow_dependencies(plan) UNION SELECT snowflake_id.narrow_indexes(plan)
            UNION SELECT objid FROM dependent WHERE kind IN ('policy', 'trigger'))
        GROUP BY 1, 2, 3
        UNION ALL
        SELECT 'pg_class'::regclass, relation, relation, '1' FROM dependent WHERE kind = 'view'
    ), reading (reader, source) AS MATERIALIZED (
        SELECT DISTINCT CASE kind WHEN 'query' THEN relation::oid ELSE objid END, refobjid
        FROM dependent JOIN pg_depend USING (classid, objid)
        WHERE kind IN ('query', 'policy') AND refclassid IN ('pg_class'::regclass, 'pg_proc'::regclass)
    ), needed (objid, relation) AS (
        SELECT objid, unnest(ARRAY[objid, relation]) FROM expression
        UNION
        SELECT objid, source FROM needed JOIN reading ON reader = relation
    ), operator_path AS MATERIALIZED (
        -- A definition can't name the schema of the "=" behind USING or IS DISTINCT FROM.
        SELECT concat_ws(', ', 'pg_catalog', string_agg(DISTINCT oprnamespace::regnamespace::text, ', '), 'pg_temp')
        FROM (SELECT classid, objid FROM dependent UNION SELECT classid, objid FROM expression) AS object
        JOIN pg_depend USING (classid, objid)
        JOIN pg_operator ON (refclassid, refobjid) = (pg_operator.tableoid, oid)
    ), frame AS (
        -- Each is nested in the one before, because a view may have the name of its table, in another schema.
        SELECT objid, string_agg(format('WITH %s SELECT FROM (', clause), '' ORDER BY depth) AS opening,
               string_agg(') AS nested', '') AS closing
        FROM needed JOIN stand_in USING (relation) GROUP BY objid
    )
    SELECT pg_describe_object(classid, objid, 0),
           snowflake_id.type_error_in(concat(opening, snowflake_id.with_names_replaced(
               format('SELECT %s FROM %s WHERE false', list, relation::regclass), (TABLE short)), closing), (TABLE operator_path))
    FROM expression JOIN frame USING (objid)
    -- A function that will be widened too has no stand-in.
    WHERE objid NOT IN (SELECT objid FROM needed WHERE relation IN (SELECT routine FROM snowflake_id.widened_routines(plan)))
$$;
