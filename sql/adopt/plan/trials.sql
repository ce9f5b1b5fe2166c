-- Tries the checks, domains, index expressions and generated columns of a key on an ID of today.

-- The other columns are null. Returns how the expression fails, or null if it does not.
CREATE FUNCTION snowflake_id.trial_failure(holder snowflake_id.table_column, query text, id bigint)
RETURNS text LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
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
COMMENT ON FUNCTION snowflake_id.trial_failure IS 'evaluates a condition for a row that has an ID in one column';

CREATE FUNCTION snowflake_id.trials(plan snowflake_id.adoption)
RETURNS TABLE (holder snowflake_id.table_column, name name, object text, query text, uses_one_column boolean)
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH used AS MATERIALIZED (
        SELECT DISTINCT holder, tbl, classid, objid, name
        FROM unnest(plan.holders) AS holder
        JOIN snowflake_id.dependencies() ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, tbl, num)
        JOIN snowflake_id.stored_expressions() USING (classid, objid)
    )
    SELECT holder, name, pg_describe_object(classid, objid, 0), pg_get_expr(conbin, tbl), cardinality(conkey) = 1
    FROM used JOIN pg_constraint ON (classid, objid) = (pg_constraint.tableoid, oid)
    -- From PostgreSQL 18, a check can be NOT ENFORCED.
    WHERE to_jsonb(pg_constraint) -> 'conenforced' IS DISTINCT FROM 'false'
    UNION ALL
    SELECT holder, name, pg_describe_object(classid, objid, 0),
           format('length(ROW(%s)::text) > 0', concat_ws(', ', pg_get_expr(indexprs, tbl), pg_get_expr(indpred, tbl))), false
    FROM used JOIN pg_index ON (classid, objid) = ('pg_class'::regclass, indexrelid)
    UNION ALL
    SELECT holder, name, format('generated column %s.%I', tbl, name),
           format(CASE WHEN atttypid IN ('varchar'::regtype, 'bpchar'::regtype) THEN '(%1$s)::%2$s::text = (%1$s)::text'
                       ELSE 'length((%1$s)::%2$s::text) >= 0' END, pg_get_expr(adbin, tbl), format_type(atttypid, atttypmod)), false
    FROM used
    JOIN pg_attrdef ON (classid, objid) = (pg_attrdef.tableoid, oid)
    JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) AND attgenerated <> ''
    WHERE (tbl, attnum) NOT IN (SELECT tbl, num FROM unnest(plan.narrow))
    UNION ALL
    SELECT holder, col, format('domain %s of %s.%I', type, tbl, col), format('%I::%s IS NOT NULL', col, type), true
    FROM unnest(plan.holders) AS holder JOIN pg_type ON oid = type
    WHERE typtype = 'd' AND NOT inherited AND type NOT IN (SELECT snowflake_id.narrow_types())
$$;
COMMENT ON FUNCTION snowflake_id.trials IS 'the conditions that each new value of a column must meet';

CREATE FUNCTION snowflake_id.trial_doubts(plan snowflake_id.adoption)
RETURNS SETOF snowflake_id.doubt LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH sample (id) AS MATERIALIZED (
        SELECT @extschema@.snowflake_max_id(now(), plan.layout) - step FROM generate_series(0, 1) AS step
    ), tried AS MATERIALIZED (
        SELECT *, snowflake_id.trial_failure(holder, query, id) AS failure FROM snowflake_id.trials(plan), sample WHERE id > 0
    )
    SELECT snowflake_id.dotted_name((holder).tbl, name), format('%s would reject new IDs: %s', object, failure),
           'Drop it, or make it suit large numbers.'
    FROM tried
    -- If small numbers fail too, the nulls in the other columns are to blame.
    WHERE CASE WHEN failure IS NULL THEN false
               ELSE uses_one_column OR snowflake_id.trial_failure(holder, query, 1) || snowflake_id.trial_failure(holder, query, 2) IS NULL END
$$;
COMMENT ON FUNCTION snowflake_id.trial_doubts IS 'what takes small keys and not the new IDs';

CREATE FUNCTION snowflake_id.remote_doubts(plan snowflake_id.adoption)
RETURNS SETOF snowflake_id.doubt LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT concat_ws('.', schemaname, tablename, col),
           format('publication %I sends %s.%I, and a subscriber on which that is narrow would stop at the first new row', pubname, tbl, col),
           'Widen the column on the subscribers first, and then pass keep_narrow.'
    FROM pg_publication_tables
    JOIN (unnest(plan.narrow) JOIN snowflake_id.user_tables() USING (tbl)) ON (schema_name, table_name) = (schemaname, tablename)
    UNION ALL
    SELECT snowflake_id.dotted_name(tbl, col), format('foreign table %s holds the key, and its remote column cannot be widened from here', tbl),
           'Widen the remote column first, and then pass keep_narrow.'
    FROM unnest(plan.narrow) JOIN pg_foreign_table ON ftrelid = tbl
$$;
COMMENT ON FUNCTION snowflake_id.remote_doubts IS 'the widened columns that have a copy on another server';
