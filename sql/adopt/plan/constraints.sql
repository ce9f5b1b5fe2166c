-- Tries the checks, domains, index expressions and generated columns of a key on an ID of today.

-- How a condition fails for a row that has an ID in one column and nulls in the others, or null.
CREATE FUNCTION snowflake_id.condition_failure(holder snowflake_id.table_column, query text, id bigint)
RETURNS text LANGUAGE plpgsql STRICT
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
DECLARE
    passes boolean;
BEGIN
    EXECUTE format('SELECT %s FROM (SELECT %s) AS %I', query,
        (SELECT string_agg(format('%s AS %I', CASE WHEN attnum <> holder.num THEN format('NULL::%s', snowflake_id.base_type(atttypid))
                                                   WHEN attndims > 0 THEN 'ARRAY[$1]' ELSE '$1' END, attname), ', ')
         FROM pg_attribute WHERE attrelid = holder.tbl AND attnum > 0 AND NOT attisdropped),
        (SELECT relname FROM pg_class WHERE oid = holder.tbl))
    INTO passes USING id;
    RETURN CASE WHEN NOT passes THEN 'it does not pass' END;
EXCEPTION
    WHEN data_exception OR integrity_constraint_violation OR raise_exception THEN
        RETURN SQLERRM;
    -- The user's functions may need another search_path, or other rights. That says nothing of the ID.
    WHEN syntax_error_or_access_rule_violation OR read_only_sql_transaction OR feature_not_supported THEN
        RETURN NULL;
END
$$;

-- The conditions on a key that small numbers meet, and the new IDs would not.
CREATE FUNCTION snowflake_id.constraint_doubts(plan snowflake_id.adoption)
RETURNS SETOF snowflake_id.doubt LANGUAGE sql STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH used AS MATERIALIZED (
        SELECT DISTINCT holder, tbl, classid, objid, name, pg_get_expr(tree, tbl) AS expression
        FROM unnest(plan.columns) AS holder
        JOIN snowflake_id.dependencies() ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, tbl, num)
        JOIN snowflake_id.stored_trees() AS stored USING (classid, objid)
        WHERE classid = ANY ('{pg_constraint, pg_class, pg_attrdef}'::regclass[]) AND NOT stored.inherited
    ), trial (holder, name, object, query, uses_one_column) AS (
        SELECT holder, name, pg_describe_object(classid, objid, 0), expression, cardinality(conkey) = 1
        FROM used JOIN pg_constraint ON (classid, objid) = (pg_constraint.tableoid, oid)
        -- From PostgreSQL 18, a check can be NOT ENFORCED.
        WHERE to_jsonb(pg_constraint) -> 'conenforced' IS DISTINCT FROM 'false'
        UNION ALL
        SELECT holder, name, pg_describe_object(classid, objid, 0), format('length(ROW(%s)::text) > 0', expression), false
        FROM used WHERE classid = 'pg_class'::regclass
        UNION ALL
        SELECT holder, name, format('generated column %s.%I', tbl, name), format(
                   CASE WHEN atttypid IN ('varchar'::regtype, 'bpchar'::regtype) THEN '(%1$s)::%2$s::text = (%1$s)::text'
                        ELSE 'length((%1$s)::%2$s::text) >= 0' END, expression, format_type(atttypid, atttypmod)), false
        FROM used JOIN pg_attribute ON (attrelid, attname) = (tbl, name) AND attgenerated <> ''
        WHERE classid = 'pg_attrdef'::regclass AND (tbl, attnum) NOT IN (SELECT tbl, num FROM unnest(plan.narrow))
        UNION ALL
        SELECT holder, col, format('domain %s of %s.%I', type, tbl, col), format('%I::%s IS NOT NULL', col, type), true
        FROM unnest(plan.columns) AS holder JOIN pg_type ON oid = type
        WHERE typtype = 'd' AND NOT inherited AND type NOT IN (SELECT snowflake_id.narrow_types())
    ), tried AS MATERIALIZED (
        SELECT *, snowflake_id.condition_failure(holder, query, id - step) AS failure
        FROM trial, @extschema@.snowflake_max_id(now(), plan.layout) AS id, generate_series(0, 1) AS step WHERE id > 1
    )
    SELECT snowflake_id.dotted_name((holder).tbl, name), format('%s would reject new IDs: %s', object, failure),
           'Drop it, or make it suit large numbers.'
    FROM tried
    -- If small numbers fail too, the nulls in the other columns are to blame.
    WHERE CASE WHEN failure IS NOT NULL THEN uses_one_column
               OR snowflake_id.condition_failure(holder, query, 1) || snowflake_id.condition_failure(holder, query, 2) IS NULL END
$$;
