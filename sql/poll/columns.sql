-- Which column of a table can be followed. Their callers pin search_path to pg_catalog. They run
-- again after every change to the catalogs, so they are written in PL/pgSQL, which keeps its plans.

-- A column that only refers to such a key has a layout too, but its IDs were drawn by other
-- transactions, which the watermark may have passed long ago.
CREATE FUNCTION snowflake_id.drawn_layout(tbl regclass, col name)
RETURNS snowflake_layout LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
AS $$
BEGIN
    RETURN (
        SELECT snowflake_id.column_layout(tbl, col)
        FROM (SELECT tbl UNION ALL SELECT pg_partition_ancestors(tbl)) AS lineage (member)
        JOIN pg_attribute ON (attrelid, attname) = (member, col)
        JOIN pg_type ON pg_type.oid = atttypid
        LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
        CROSS JOIN snowflake_id.generator_calls(coalesce(adbin, typdefaultbin)) AS call
        WHERE call.bare
        LIMIT 1
    );
END
$$;
COMMENT ON FUNCTION snowflake_id.drawn_layout IS
    'the layout of a column whose default stores an ID as it was drawn, or else null';

CREATE FUNCTION snowflake_id.followed_layout(attempt text, tbl regclass, col name, types regtype[])
RETURNS snowflake_layout LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
AS $$
DECLARE
    layout CONSTANT text := snowflake_id.drawn_layout(tbl, col);
    declared CONSTANT regtype := (SELECT atttypid FROM pg_attribute WHERE (attrelid, attname) = (tbl, col));
    other regclass;
BEGIN
    IF layout IS NULL THEN
        PERFORM snowflake_id.refuse('55000', attempt,
            format('the default of column %I does not tell its layout', col),
            'For a serial key, run snowflake_adopt(). Otherwise make the default a plain call such as '
            'snowflake_nextval(''js53''), in the layout of any parent table or key that the column refers to.');
    END IF;
    IF declared <> ALL (types) AND snowflake_id.base_type(declared) <> ALL (types) THEN
        PERFORM snowflake_id.refuse('42804', attempt, format('column %I has the type %s', col, declared),
            'Change its type to bigint.');
    END IF;
    other := (SELECT member FROM snowflake_id.table_tree(tbl) AS member
              WHERE snowflake_id.column_layout(member, col)::text IS DISTINCT FROM layout LIMIT 1);
    IF other IS NOT NULL THEN
        PERFORM snowflake_id.refuse('55000', attempt,
            format('column %I has the layout "%s", and another in %s', col, layout, other),
            'Give the column the same default in every partition and child table.');
    END IF;
    RETURN layout;
END
$$;
COMMENT ON FUNCTION snowflake_id.followed_layout IS
    'the layout that a column of one of some types draws its IDs in; refuses any other column';

CREATE FUNCTION snowflake_id.polled_key(attempt text, tbl regclass)
RETURNS name LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
AS $$
DECLARE
    key CONSTANT name[] := ARRAY(
        SELECT attname FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
        WHERE conrelid = tbl AND contype = 'p' ORDER BY attnum);
    drawn CONSTANT name[] :=
        ARRAY(SELECT col FROM unnest(key) AS col WHERE snowflake_id.drawn_layout(tbl, col) IS NOT NULL);
BEGIN
    IF cardinality(key) = 1 THEN
        RETURN key[1];
    ELSIF cardinality(drawn) <> 1 THEN
        PERFORM snowflake_id.refuse('55000', attempt,
            CASE cardinality(key)
                WHEN 0 THEN 'it has no primary key'
                ELSE format('%s columns of its primary key (%s) have a snowflake default',
                            cardinality(drawn), array_to_string(key, ', '))
            END,
            'Name the column to follow: col => ''id''.');
    END IF;
    RETURN drawn[1];
END
$$;
COMMENT ON FUNCTION snowflake_id.polled_key IS
    'the primary key''s only column, or the only one of them that draws IDs';
