-- What the catalogs say of columns, for snowflake_health() and snowflake_adopt().
-- Their callers pin search_path to pg_catalog, so that all other names come out qualified, and turn
-- off jit, which would take seconds over queries that run in milliseconds.

-- The type under any domains.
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

-- The layout that a column holds, or null if that is unknown or in conflict.
--
-- The layout in the column's default, or its domain's, and in those of the columns that it takes its
-- values from: its parent's, a key that it references, or the column that a view shows.
CREATE FUNCTION snowflake_id.column_layout(tbl regclass, col name)
RETURNS snowflake_layout LANGUAGE c STABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'column_layout_wrapper';

-- Whether a subscription writes rows that a query on a table shows.
CREATE FUNCTION snowflake_id.is_subscribed(tbl regclass)
RETURNS boolean LANGUAGE c STABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'is_subscribed_wrapper';

-- The calls of generators in an expression.
CREATE FUNCTION snowflake_id.generator_calls(
    expression pg_node_tree,
    OUT layout snowflake_layout,
    OUT own_node boolean,
    OUT node integer,
    OUT bare boolean,
    OUT cast_types oid[],
    OUT cast_typmods integer[],
    OUT layout_error text
)
RETURNS SETOF record LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE ROWS 1
AS 'MODULE_PATHNAME', 'generator_calls_wrapper';

-- The calls of generators in column defaults, with nulls unless the layout is a constant.
--
-- "node" is a constant argument of snowflake_nextval_as(). A call is bare if only casts lie above it,
-- which the arrays then list. "layout_error" says why a constant string is no layout. It takes no lock on any table.
CREATE FUNCTION snowflake_id.generator_uses(among regclass[] DEFAULT NULL)
RETURNS TABLE (
    tbl regclass, col name, tree pg_node_tree, layout snowflake_layout,
    own_node boolean, node integer, bare boolean, cast_types oid[], cast_typmods integer[], layout_error text
)
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH generator AS MATERIALIZED (
        -- They are known by their C symbols, whatever names they have in SQL.
        SELECT pg_proc.oid
        FROM pg_extension
        JOIN pg_depend ON (refclassid, refobjid, deptype) = ('pg_extension'::regclass, pg_extension.oid, 'e')
        JOIN pg_proc ON (classid, objid) = ('pg_proc'::regclass, pg_proc.oid)
        WHERE extname = 'snowflake_id' AND provolatile = 'v'
          AND prosrc IN ('snowflake_nextval', 'snowflake_nextval_in', 'snowflake_nextval_as_wrapper')
    ), caller AS MATERIALIZED (
        SELECT DISTINCT classid, objid
        FROM generator JOIN pg_depend ON (refclassid, refobjid) = ('pg_proc'::regclass, generator.oid)
    ), drawn AS (
        SELECT attrelid, attname, adbin
        FROM caller
        JOIN pg_attrdef ON (classid, objid) = ('pg_attrdef'::regclass, oid)
        JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
        UNION ALL
        -- A column without a default of its own has its domain's.
        SELECT attrelid, attname, typdefaultbin
        FROM caller
        JOIN pg_type ON (classid, objid) = ('pg_type'::regclass, oid)
        JOIN pg_attribute ON atttypid = objid AND NOT atthasdef
    ), wanted AS MATERIALIZED (
        -- Thousands of partitions share one expression, which is then parsed once.
        SELECT adbin, array_agg(attrelid) AS tbls, array_agg(attname) AS cols
        FROM drawn JOIN pg_class ON oid = attrelid
        WHERE relkind IN ('r', 'p', 'f') AND NOT pg_is_other_temp_schema(relnamespace)
          AND attrelid NOT IN (SELECT snowflake_id.citus_shards())
          AND (among IS NULL OR attrelid IN (SELECT unnest(among)))
        GROUP BY adbin
    )
    SELECT unnest(tbls), unnest(cols), adbin, call.*
    FROM wanted, snowflake_id.generator_calls(adbin) AS call
$$;

-- The columns whose default draws an ID; bare if it is stored as drawn; nulls unless the layout is a
-- constant.
CREATE FUNCTION snowflake_id.generated_columns(among regclass[] DEFAULT NULL)
RETURNS TABLE (tbl regclass, col name, expression text, layout snowflake_layout, own_node boolean, bare boolean)
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET quote_all_identifiers = off
AS $$
    SELECT tbl, col, pg_get_expr(tree, 0), layout, own_node, bare FROM snowflake_id.generator_uses(among)
$$;

-- For each of some columns, itself and those that hold its values through foreign keys or inheritance.
CREATE FUNCTION snowflake_id.referencing_columns(tbls regclass[], cols name[])
RETURNS TABLE (key_tbl regclass, key_col name, tbl regclass, col name)
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- A partition's columns can only change with its root's, so the root stands for it.
    WITH RECURSIVE link AS MATERIALIZED (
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
        FROM pg_inherits AS i
        JOIN pg_class AS parent ON parent.oid = i.inhparent AND parent.relkind IN ('r', 'f')
        JOIN pg_attribute AS a ON a.attrelid = i.inhparent AND a.attnum > 0
    ), reached (key_tbl, key_col, tbl, col) AS (
        SELECT key.*, key.* FROM unnest(tbls, cols) AS key
        UNION
        SELECT key_tbl, key_col, link.tbl, link.col
        FROM reached JOIN link ON (link.to_tbl, link.to_col) = (reached.tbl, reached.col)
    )
    TABLE reached
$$;

-- A table, its partitions and its children.
CREATE FUNCTION snowflake_id.table_tree(tbl regclass)
RETURNS SETOF regclass LANGUAGE sql STABLE STRICT PARALLEL SAFE ROWS 10
BEGIN ATOMIC
    WITH RECURSIVE member (oid) AS (
        SELECT tbl::oid
        UNION
        SELECT inhrelid FROM member JOIN pg_inherits ON inhparent = member.oid
    )
    SELECT oid FROM member;
END;
