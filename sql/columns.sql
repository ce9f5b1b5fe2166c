-- What the catalogs say of columns, for snowflake_check() and snowflake_adopt().
-- Their callers pin search_path to pg_catalog, so that all other names come out qualified.

CREATE FUNCTION snowflake_id.base_type(type regtype)
RETURNS regtype LANGUAGE sql STABLE STRICT PARALLEL SAFE
BEGIN ATOMIC
    WITH RECURSIVE chain (oid, base) AS (
        SELECT t.oid, t.typbasetype FROM pg_type AS t WHERE t.oid = type
        UNION ALL
        SELECT t.oid, t.typbasetype FROM chain JOIN pg_type AS t ON t.oid = chain.base
    )
    SELECT oid FROM chain WHERE base = 0;
END;
COMMENT ON FUNCTION snowflake_id.base_type IS 'the type under any domains';

CREATE FUNCTION snowflake_id.generated_columns()
RETURNS TABLE (tbl regclass, col name, layout snowflake_layout, own_node boolean, bare boolean)
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    SELECT a.attrelid::regclass, a.attname,
           coalesce(call[3], 'twitter')::@extschema@.snowflake_layout, call[2] = '(',
           replace(expression, prefix || call[1], '') ~ '^[()]*(::[a-z ]+)?$'
    FROM pg_attribute AS a
    JOIN pg_class AS c ON c.oid = a.attrelid AND c.relkind IN ('r', 'p', 'f')
    JOIN pg_type AS t ON t.oid = a.atttypid
    LEFT JOIN pg_attrdef AS d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
    CROSS JOIN coalesce(pg_get_expr(d.adbin, d.adrelid), pg_get_expr(t.typdefaultbin, 0)) AS expression
    -- A call with no layout or a constant one. Group 2 is "(", or "_as(" and the node number.
    CROSS JOIN regexp_match(expression,
        '\.(snowflake_nextval(\(|_as\((?:[^(),]|\([^()]*\))*(?:, )?)'
        '(?:(?:layout => )?''([^'']+)''::[^()'']*snowflake_layout)?\))') AS call
    CROSS JOIN (SELECT extnamespace::regnamespace || '.'
                FROM pg_extension WHERE extname = 'snowflake_id') AS home (prefix)
    WHERE NOT a.attisdropped AND (a.atthasdef OR t.typdefaultbin IS NOT NULL)
      AND NOT pg_is_other_temp_schema(c.relnamespace)
      AND strpos(expression, prefix || call[1]) > 0
$$;
COMMENT ON FUNCTION snowflake_id.generated_columns IS
    'the columns whose default draws an ID; bare if it is stored as drawn';

CREATE FUNCTION snowflake_id.referencing_columns(tbl regclass, col name)
RETURNS TABLE (tbl regclass, col name) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- A partition's columns can only change with its root's, so the root stands for it.
    WITH RECURSIVE link AS (
        SELECT coalesce(pg_partition_root(k.confrelid), k.confrelid::regclass) AS to_tbl,
               target.attname AS to_col,
               coalesce(pg_partition_root(k.conrelid), k.conrelid::regclass) AS tbl,
               source.attname AS col
        FROM pg_constraint AS k
        CROSS JOIN unnest(k.conkey, k.confkey) AS pair (source, target)
        JOIN pg_attribute AS source ON (source.attrelid, source.attnum) = (k.conrelid, pair.source)
        JOIN pg_attribute AS target ON (target.attrelid, target.attnum) = (k.confrelid, pair.target)
        WHERE k.contype = 'f'
        UNION
        -- A foreign key may also point at an inheritance child, whose column changes too.
        SELECT i.inhparent, a.attname, i.inhrelid, a.attname
        FROM pg_inherits AS i JOIN pg_attribute AS a ON a.attrelid = i.inhparent AND a.attnum > 0
        WHERE pg_partition_root(i.inhrelid) IS NULL
    ), reached (tbl, col) AS (
        SELECT $1, $2
        UNION
        SELECT link.tbl, link.col
        FROM reached JOIN link ON (link.to_tbl, link.to_col) = (reached.tbl, reached.col)
    )
    SELECT tbl, col FROM reached
$$;
COMMENT ON FUNCTION snowflake_id.referencing_columns IS
    'a column, and those that hold its values through foreign keys or inheritance';

CREATE FUNCTION snowflake_id.family(tbl regclass)
RETURNS SETOF regclass LANGUAGE sql STABLE STRICT PARALLEL SAFE
BEGIN ATOMIC
    WITH RECURSIVE member (oid) AS (
        SELECT tbl::oid
        UNION
        SELECT inhrelid FROM member JOIN pg_inherits ON inhparent = member.oid
    )
    SELECT oid FROM member;
END;
COMMENT ON FUNCTION snowflake_id.family IS 'a table, its partitions and its children';
