-- The query that reads a batch of a table's rows in the order of a column.
--
-- Its parameters are the lowest ID, the highest, the number of rows, and the object "match", of which
-- only the keys and the nulls shape the text. A batch never ends between rows that have the same ID,
-- because the next batch starts above that ID.
CREATE FUNCTION snowflake_id.poll_query(tbl regclass, col name, match jsonb)
RETURNS text LANGUAGE plpgsql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    reading CONSTANT text := '(SELECT v FROM pg_catalog.jsonb_to_record(pg_catalog.jsonb_build_object('
                             '''v'', $4 OPERATOR(pg_catalog.->) %L)) AS matched (v %s))';
    matched name[] := '{}';
    indexed name[] := '{}';
    conditions text := '';
    sort_key text := '';
    wanted record;
BEGIN
    IF jsonb_typeof(match) <> 'object' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('match must be a JSON object, and is a JSON %s', jsonb_typeof(match)),
            HINT = 'Give columns and the values that they must equal: match => ''{"tenant_id": 7}''.';
    ELSIF match <> '{}' THEN
        matched := ARRAY(SELECT snowflake_id.find_column(tbl, key) FROM jsonb_object_keys(match) AS key);
        indexed := snowflake_id.columns_indexed_before(tbl, col, matched);
        sort_key := (SELECT string_agg(format('%I, ', name), '') FROM unnest(indexed) AS name);
        FOR wanted IN
            SELECT attname, value = 'null' AS is_null,
                   -- A domain over an enum has no operators.
                   format('%I::%s', attname, format_type(base, -1)) AS stored,
                   -- The declared type refuses a value that does not fit, but would round a number or a time.
                   format(reading, key, format_type(atttypid, atttypmod)) AS declared,
                   format(reading, key, format_type(base, -1)) AS value,
                   -- The caller's search_path may lack the operators of a type such as citext.
                   coalesce((SELECT min(oprnamespace) FROM pg_operator
                             WHERE (oprname, oprleft, oprright) = ('=', base, base)
                               AND oprnamespace = (SELECT typnamespace FROM pg_type WHERE oid = base)),
                            'pg_catalog'::regnamespace)::regnamespace AS schema
            FROM ROWS FROM (jsonb_each(match), unnest(matched)) AS pair (key, value, name)
            JOIN pg_attribute ON (attrelid, attname) = (tbl, name), snowflake_id.base_type(atttypid) AS base
        LOOP
            -- With an equality, the planner could read the polled column's own index, and filter the
            -- rows. A range of one value leaves only the better index in the order that is asked for.
            -- The test for null reads the value, so that a wrong one fails even if there is no row.
            conditions := conditions || format(
                CASE WHEN wanted.is_null THEN ' AND %1$s IS NULL'
                     WHEN wanted.attname = ANY (indexed)
                         THEN ' AND %1$s OPERATOR(%2$s.>=) %3$s AND %1$s OPERATOR(%2$s.<=) %3$s'
                     ELSE ' AND %1$s OPERATOR(%2$s.=) %3$s' END ||
                CASE WHEN wanted.is_null THEN '' ELSE ' AND NOT %4$s IS NULL' END,
                wanted.stored, wanted.schema, wanted.value, wanted.declared);
        END LOOP;
    END IF;
    RETURN format(
        'SELECT * FROM %1$s WHERE %2$I OPERATOR(pg_catalog.>=) $1 AND %2$I OPERATOR(pg_catalog.<=) $2%3$s '
        'ORDER BY %4$s%2$I FETCH FIRST ($3) ROWS WITH TIES',
        (pg_identify_object('pg_class'::regclass, tbl, 0)).identity, col, conditions, sort_key);
END
$$;

-- The longest run of matched columns that stands before the polled column in an ascending B-tree index.
CREATE FUNCTION snowflake_id.columns_indexed_before(tbl regclass, col name, matched name[])
RETURNS name[] LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN coalesce((
        SELECT columns[1:place - 1]
        FROM pg_index
        JOIN pg_class ON pg_class.oid = indexrelid
        JOIN pg_am ON pg_am.oid = relam,
        LATERAL (SELECT ARRAY(
            SELECT (SELECT attname FROM pg_attribute WHERE (attrelid, attnum) = (tbl, indkey[i]) AND indoption[i] = 0)
            FROM generate_series(0, indnkeyatts - 1) AS i)) AS key (columns),
        array_position(columns, col) AS place
        WHERE indrelid = tbl AND indisvalid AND indpred IS NULL AND amname = 'btree'
          AND columns[1:place - 1] <@ matched
        ORDER BY place DESC LIMIT 1), '{}');
END
$$;
