-- Which column defaults draw IDs, and in which layout. The extension reads a default's tree in C.
-- Here it is read as PostgreSQL prints it.

CREATE FUNCTION snowflake_id.drawing_defaults(generators regprocedure[])
RETURNS TABLE (tbl regclass, col name, tree pg_node_tree) LANGUAGE sql STABLE PARALLEL SAFE ROWS 100
BEGIN ATOMIC
    SELECT attrelid, attname, adbin
    FROM pg_depend
    JOIN pg_attrdef ON (classid, objid) = ('pg_attrdef'::regclass, oid)
    JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
    WHERE refclassid = 'pg_proc'::regclass AND refobjid = ANY (generators::oid[]) AND attgenerated = ''
    UNION ALL
    -- A column without a default of its own has its domain's.
    SELECT attrelid, attname, typdefaultbin
    FROM pg_depend
    JOIN pg_type ON (classid, objid) = ('pg_type'::regclass, oid)
    JOIN pg_attribute ON atttypid = objid AND NOT atthasdef
    WHERE refclassid = 'pg_proc'::regclass AND refobjid = ANY (generators::oid[]);
END;
COMMENT ON FUNCTION snowflake_id.drawing_defaults IS 'the column defaults that call any of some functions';

-- "layout" is null unless the argument is a constant. It may be one that is not valid.
CREATE FUNCTION snowflake_id.generator_calls(expression pg_node_tree)
RETURNS TABLE (
    layout snowflake_layout, own_node boolean, node integer, bare boolean,
    cast_types oid[], cast_typmods integer[], layout_error text
)
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
SET quote_all_identifiers = off
SET standard_conforming_strings = on
AS $$
DECLARE
    -- It matches the whole call, its argument, and the constant in that.
    pattern CONSTANT text :=
        '((?:"[^"]*"|\w+)\.snowflake_(?:nextval|id)\((\)|(?:layout => )?\(*''([^'']*)''::[^,()]*(?:\)::[^,()]*)*\))?)';
    printed CONSTANT text := pg_get_expr(expression, 0);
    call text[];
BEGIN
    own_node := true;
    FOR call IN SELECT regexp_matches(printed, pattern, 'g') LOOP
        layout := CASE WHEN call[2] = ')' THEN 'twitter' ELSE coalesce(snowflake_id.printed(snowflake_id.known_layout(call[3])), call[3]) END;
        layout_error := CASE WHEN (snowflake_id.known_layout(layout)).name IS NULL
                             THEN 'invalid snowflake layout: ' || quote_literal(layout) END;
        -- Without the call, nothing but casts and parentheses is left.
        bare := replace(printed, call[1], '') ~ '^\(*(\)|::[\w." ]+(\([\d,]+\))?)*$';
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_id.generator_calls IS 'the calls of generators in an expression';

-- This runs for each partition of a table. So OFFSET 0 and the settings keep it to look-ups by key.
CREATE FUNCTION snowflake_id.column_layouts(tbl regclass, col name)
RETURNS text[] LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off
SET jit = off
AS $$
BEGIN
    RETURN ARRAY(
        WITH RECURSIVE source (relation, name) AS (
            SELECT tbl::oid, col COLLATE "C"
            UNION
            SELECT giver.* FROM source, LATERAL (
                SELECT inhparent, name FROM pg_inherits WHERE inhrelid = relation
                UNION ALL
                SELECT confrelid, key.attname
                FROM pg_constraint
                JOIN pg_attribute AS own ON (own.attrelid, own.attname) = (relation, name)
                JOIN pg_attribute AS key ON (key.attrelid, key.attnum) = (confrelid, confkey[array_position(conkey, own.attnum)])
                WHERE conrelid = relation AND contype = 'f' AND conparentid = 0
            ) AS giver
        )
        SELECT DISTINCT layout::text
        FROM source,
        LATERAL (SELECT * FROM pg_attribute WHERE (attrelid, attname, attgenerated) = (relation, name, '') OFFSET 0) AS found,
        snowflake_id.generator_calls(coalesce(
            (SELECT adbin FROM pg_attrdef WHERE (adrelid, adnum) = (attrelid, attnum)),
            (SELECT typdefaultbin FROM pg_type WHERE oid = atttypid)))
        WHERE bare AND layout IS NOT NULL);
END
$$;
COMMENT ON FUNCTION snowflake_id.column_layouts IS
    'the layouts in the defaults of a column, its parents and the keys that it references';

CREATE FUNCTION snowflake_id.column_layout(tbl regclass, col name)
RETURNS snowflake_layout LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
RETURN (SELECT layouts[1] FROM snowflake_id.column_layouts(tbl, col) AS layouts WHERE cardinality(layouts) = 1);
COMMENT ON FUNCTION snowflake_id.column_layout IS 'the layout that a column holds, or null if that is unknown or in conflict';

CREATE FUNCTION snowflake_id.generator_uses(among regclass[] DEFAULT NULL)
RETURNS TABLE (
    tbl regclass, col name, tree pg_node_tree, layout snowflake_layout,
    own_node boolean, node integer, bare boolean, cast_types oid[], cast_typmods integer[], layout_error text
)
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH wanted AS MATERIALIZED (
        -- Thousands of partitions share one expression, which is then read once.
        SELECT tree, array_agg(tbl) AS tbls, array_agg(col) AS cols
        FROM snowflake_id.drawing_defaults(ARRAY(
            SELECT oid FROM pg_proc
            WHERE proname IN ('snowflake_nextval', 'snowflake_id') AND pronamespace = '@extschema@'::regnamespace))
        JOIN pg_class ON oid = tbl
        WHERE relkind IN ('r', 'p', 'f') AND NOT pg_is_other_temp_schema(relnamespace)
          AND (among IS NULL OR tbl = ANY (among))
        GROUP BY tree
    )
    -- The other functions must not meet a layout that is not valid.
    SELECT unnest(tbls), unnest(cols), tree, CASE WHEN layout_error IS NULL THEN layout END,
           own_node, node, bare, cast_types, cast_typmods, layout_error
    FROM wanted, snowflake_id.generator_calls(tree)
$$;
COMMENT ON FUNCTION snowflake_id.generator_uses IS
    'the calls of generators in column defaults, with nulls unless the layout is a constant';

CREATE FUNCTION snowflake_id.is_subscribed(tbl regclass)
RETURNS boolean LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_subscription_rel) THEN
        RETURN false;
    END IF;
    RETURN EXISTS (SELECT FROM pg_subscription_rel
                   WHERE srrelid IN (SELECT snowflake_id.table_tree(tbl) UNION ALL SELECT pg_partition_ancestors(tbl)));
END
$$;
COMMENT ON FUNCTION snowflake_id.is_subscribed IS 'whether a subscription writes rows that a query on a table shows';
