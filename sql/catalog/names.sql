-- The names of a user's tables and columns: as messages show them, and as people type them.

-- The full name of a table or a column.
--
-- A regclass would show a relation that has been dropped since the statement began as a number.
CREATE FUNCTION snowflake_id.object_name(tbl oid, col name DEFAULT NULL)
RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
    SELECT concat_ws('.', quote_ident(nspname), quote_ident(relname), quote_ident(col))
    FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE pg_class.oid = tbl
$$;

-- The column name that a query on a table would read a spelling as, or null if it is none.
CREATE FUNCTION snowflake_id.column_name_in_sql(tbl regclass, spelling text)
RETURNS name LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    parts name[];
BEGIN
    parts := parse_ident(spelling);
    RETURN (SELECT parts[cardinality(parts)]
            FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
            WHERE pg_class.oid = tbl AND trim_array(parts, 1) IN ('{}', ARRAY[relname], ARRAY[nspname, relname]));
EXCEPTION WHEN invalid_parameter_value THEN
    RETURN NULL;
END
$$;

-- The one column whose name is a spelling, or which a query would find by it; null for a null.
CREATE FUNCTION snowflake_id.find_column(tbl regclass, spelling text)
RETURNS name LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    in_sql CONSTANT name := snowflake_id.column_name_in_sql(tbl, spelling);
    columns CONSTANT name[] :=
        ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = tbl AND attnum > 0 AND NOT attisdropped ORDER BY attnum);
    matches CONSTANT name[] := ARRAY(SELECT col FROM unnest(columns) AS col WHERE col = spelling OR col = in_sql);
    likely text;
BEGIN
    IF cardinality(matches) > 1 THEN
        RAISE ambiguous_column USING
            MESSAGE = format('%L could be column %I or column %I of %s', spelling, matches[1], matches[2], tbl),
            HINT = format('Write %L or %L.', quote_ident(matches[1]), quote_ident(matches[2]));
    ELSIF cardinality(matches) = 0 THEN
        likely := (SELECT string_agg(quote_literal(quote_ident(col)), ' or ') FROM unnest(columns) AS col
                   WHERE lower(col COLLATE "default") = lower(btrim(coalesce(in_sql, spelling), ' `[]''') COLLATE "default"));
        RAISE undefined_column USING
            MESSAGE = format('%s has no column %L', tbl, spelling),
            HINT = coalesce('Perhaps you meant ' || likely || '.',
                            (SELECT format('A layout is passed by name: layout => %L.', preset)
                             FROM snowflake_id.layout_presets() AS preset WHERE preset::text = spelling),
                            'Write the name as a query would, or as it is stored.');
    END IF;
    RETURN matches[1];
END
$$;
