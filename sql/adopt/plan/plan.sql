-- The plan of an adoption: which columns take snowflake IDs, and which must be widened to hold them.
-- snowflake_adopt(), snowflake_adopt_all() and snowflake_adopt_online() all start from it.
--
-- The functions in this folder take whole sets of columns, and join them to the catalogs. PostgreSQL
-- expects an array to hold ten rows, and would join by nested loops, whose cost is quadratic at
-- thousands of partitions. So each entry point turns off enable_nestloop, and a function that is
-- called once for each table turns it on again. They turn off jit too, which would take seconds.

CREATE TYPE snowflake_id.table_column AS (tbl regclass, col name, num smallint, type regtype, inherited boolean);
COMMENT ON TYPE snowflake_id.table_column IS 'a column that an adoption concerns';

CREATE TYPE snowflake_id.adoption AS (
    layout snowflake_layout,
    -- The keys that were asked for, each in its topmost table.
    keys snowflake_id.table_column[],
    -- Those of them that don't yet have the layout's default.
    moving snowflake_id.table_column[],
    -- Every column that holds a key's values: the keys, what references them, and their partitions.
    holders snowflake_id.table_column[],
    -- The holders that are narrower than bigint.
    narrow snowflake_id.table_column[],
    -- Whether views, rules, policies and triggers are made again, or stand in the way.
    rebuilds boolean,
    -- The caller's two patterns, as name_pattern() gives them.
    also_widen text,
    keep_narrow text,
    -- Whether the caller named no table, and so means every key.
    whole_database boolean
);
COMMENT ON TYPE snowflake_id.adoption IS 'the plan of an adoption';

CREATE TYPE snowflake_id.obstacle AS (rank integer, state text, cause text, hint text);
COMMENT ON TYPE snowflake_id.obstacle IS 'a reason to refuse an adoption; the one of the lowest rank is raised';

CREATE FUNCTION snowflake_id.column_of(tbl regclass, col name)
RETURNS snowflake_id.table_column LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT tbl, attname, attnum, atttypid::regtype, attinhcount > 0
    FROM pg_attribute WHERE (attrelid, attname) = (tbl, col)
$$;
COMMENT ON FUNCTION snowflake_id.column_of IS 'looks up a column by its name';

CREATE FUNCTION snowflake_id.narrow_types()
RETURNS SETOF regtype LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE narrow (type) AS (
        SELECT unnest('{int2,int4,int2[],int4[]}'::regtype[])
        UNION ALL
        SELECT oid::regtype FROM narrow JOIN pg_type ON typbasetype = type
    )
    TABLE narrow
$$;
COMMENT ON FUNCTION snowflake_id.narrow_types IS 'smallint, integer, their arrays, and the domains over them';

CREATE FUNCTION snowflake_id.user_tables()
RETURNS TABLE (tbl regclass, schema_name name, table_name name) LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT pg_class.oid, nspname, relname
    FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE relkind IN ('r', 'p') AND relpersistence <> 't' AND nspname !~ '^(pg_|information_schema$)'
      AND pg_class.oid NOT IN (SELECT objid FROM pg_depend WHERE (classid, deptype) = ('pg_class'::regclass, 'e'))
$$;
COMMENT ON FUNCTION snowflake_id.user_tables IS 'the lasting tables that belong to neither PostgreSQL nor an extension';

CREATE FUNCTION snowflake_id.key_members(keys snowflake_id.table_column[])
RETURNS TABLE (root regclass, tbl regclass, col name) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE member (root, tbl, col) AS (
        SELECT tbl, tbl, col FROM unnest(keys)
        UNION
        SELECT root, inhrelid::regclass, col FROM member JOIN pg_inherits ON inhparent = tbl
    )
    TABLE member
$$;
COMMENT ON FUNCTION snowflake_id.key_members IS 'each key in its own table, and in that table''s partitions and children';

CREATE FUNCTION snowflake_id.key_holders(keys snowflake_id.table_column[])
RETURNS SETOF snowflake_id.table_column LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- A link leads from a column to one that must change with it. Null stands for every column.
    WITH RECURSIVE pair AS MATERIALIZED (
        SELECT confrelid, unnest(confkey) AS referenced, conrelid, unnest(conkey) AS referencing
        FROM pg_constraint WHERE contype = 'f'
    ), link (from_tbl, from_col, to_tbl, to_col) AS MATERIALIZED (
        SELECT confrelid, (SELECT attname FROM pg_attribute WHERE (attrelid, attnum) = (confrelid, referenced)),
               conrelid, (SELECT attname FROM pg_attribute WHERE (attrelid, attnum) = (conrelid, referencing))
        FROM pair
        UNION ALL
        SELECT inhparent, NULL, inhrelid, NULL FROM pg_inherits
        UNION ALL
        -- A partition's column can only change with its parent's.
        SELECT inhrelid, NULL, inhparent, NULL FROM pg_inherits WHERE pg_partition_root(inhrelid) IS NOT NULL
    ), reached (tbl, col) AS (
        SELECT tbl::oid, col FROM unnest(keys)
        UNION
        SELECT to_tbl, coalesce(to_col, col)
        FROM reached JOIN link ON from_tbl = tbl AND (from_col IS NULL OR from_col = col)
    )
    SELECT attrelid::regclass, attname, attnum, atttypid::regtype, attinhcount > 0
    FROM reached JOIN pg_attribute ON (attrelid, attname) = (tbl, col)
$$;
COMMENT ON FUNCTION snowflake_id.key_holders IS
    'some columns, and all that hold their values through foreign keys, partitioning or inheritance';

-- It uses brackets where it can, because a backslash is awkward in a literal that people paste.
CREATE FUNCTION snowflake_id.literal_pattern(literal text)
RETURNS text LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    SELECT regexp_replace(regexp_replace(literal, '[\\^]', '\\\&', 'g'), '[.$*+?(){}|"[]', '[\&]', 'g')
$$;
COMMENT ON FUNCTION snowflake_id.literal_pattern IS 'a regular expression that matches a text as it is';

CREATE FUNCTION snowflake_id.widened_pattern(pattern text, names text[])
RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT concat(pattern || '|', '^(', string_agg(DISTINCT snowflake_id.literal_pattern(name), '|'), ')$') FROM unnest(names) AS name
$$;
COMMENT ON FUNCTION snowflake_id.widened_pattern IS 'a pattern that matches some names, and all that another pattern does';

-- A pattern is matched against names that are written without quotes. People also write a name as
-- they would in SQL, such as Posts."userId", and mean the object that SQL would find.
CREATE FUNCTION snowflake_id.name_pattern(argument text, pattern text)
RETURNS text LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
DECLARE
    hint text := 'Write a regular expression over schema.table.column, such as ''_id$'', or leave it out.';
    name_part text := '("([^"]|"")+"|[[:alpha:]_]\w*)';
    expression text := regexp_replace(pattern, '(?<![\\[^])"|(?<=^\^)"', '', 'g');
BEGIN
    IF pattern ~ format('^%1$s(\.%1$s)*$', name_part) AND pattern ~ '["[:upper:]]' THEN
        expression := concat(CASE WHEN strpos(pattern, '"') = 0 THEN pattern || '|' END,
                             '(^|[.])', snowflake_id.literal_pattern(array_to_string(parse_ident(pattern), '.')), '$');
    END IF;
    IF '' ~ expression AND (argument = 'also_widen' OR expression = '') THEN
        RAISE '% "%" matches an empty name, and so every column', argument, pattern
        USING ERRCODE = 'invalid_parameter_value', HINT = hint;
    END IF;
    RETURN expression;
EXCEPTION WHEN invalid_regular_expression THEN
    RAISE '% "%" is an %', argument, pattern, SQLERRM USING ERRCODE = SQLSTATE, HINT = hint;
END
$$;
COMMENT ON FUNCTION snowflake_id.name_pattern IS 'checks also_widen or keep_narrow, and returns it as a regular expression';

CREATE FUNCTION snowflake_id.matching_columns(pattern text)
RETURNS SETOF snowflake_id.table_column LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT tbl, attname, attnum, atttypid::regtype, attinhcount > 0
    FROM snowflake_id.user_tables() JOIN pg_attribute ON attrelid = tbl
    WHERE attnum > 0 AND atttypid IN (SELECT snowflake_id.narrow_types())
      AND concat_ws('.', schema_name, table_name, attname) COLLATE "default" ~ pattern
$$;
COMMENT ON FUNCTION snowflake_id.matching_columns IS 'the narrow columns whose schema.table.column matches a pattern';

CREATE FUNCTION snowflake_id.plan_adoption(
    keys snowflake_id.table_column[],
    layout snowflake_layout,
    also_widen text DEFAULT NULL,
    rebuilds boolean DEFAULT false,
    keep_narrow text DEFAULT NULL,
    whole_database boolean DEFAULT false
)
RETURNS snowflake_id.adoption LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
SET jit = off
AS $$
    WITH key AS (
        SELECT found.* FROM unnest(keys) AS given, snowflake_id.column_of(given.tbl, given.col) AS found
    ), moving AS (
        SELECT root, col FROM snowflake_id.key_members(keys)
        WHERE (tbl, col) NOT IN (SELECT tbl, col FROM snowflake_id.generated_columns() AS generated
                                 WHERE bare AND own_node AND generated.layout::text = $2::text)
    ), holder AS MATERIALIZED (
        SELECT * FROM snowflake_id.key_holders(
            keys || ARRAY(SELECT snowflake_id.matching_columns(snowflake_id.name_pattern('also_widen', also_widen))))
    )
    SELECT layout,
           ARRAY(SELECT key::snowflake_id.table_column FROM key),
           ARRAY(SELECT key::snowflake_id.table_column FROM key WHERE (tbl, col) IN (TABLE moving)),
           ARRAY(SELECT holder::snowflake_id.table_column FROM holder),
           ARRAY(SELECT holder::snowflake_id.table_column FROM holder
                 WHERE type IN (SELECT snowflake_id.narrow_types())),
           rebuilds,
           snowflake_id.name_pattern('also_widen', also_widen),
           snowflake_id.name_pattern('keep_narrow', keep_narrow),
           whole_database
$$;
COMMENT ON FUNCTION snowflake_id.plan_adoption IS 'finds the columns that adopting some keys would change';

CREATE FUNCTION snowflake_id.narrow_dependencies(plan snowflake_id.adoption)
RETURNS TABLE (tbl regclass, col name, num smallint, classid oid, objid oid, objsubid integer)
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT DISTINCT tbl, col, num, classid, objid, objsubid
    FROM unnest(plan.narrow)
    JOIN snowflake_id.dependencies() ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, tbl, num)
$$;
COMMENT ON FUNCTION snowflake_id.narrow_dependencies IS 'the objects that name a column that must be widened';

CREATE FUNCTION snowflake_id.narrow_indexes(plan snowflake_id.adoption)
RETURNS SETOF oid LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- The index of a constraint depends on the constraint, and that on the column.
    SELECT indexrelid
    FROM snowflake_id.narrow_dependencies(plan)
    LEFT JOIN pg_constraint ON (classid, objid) = (pg_constraint.tableoid, oid) AND contype <> 'f'
    JOIN pg_index ON indexrelid = CASE classid WHEN 'pg_class'::regclass THEN objid ELSE conindid END
$$;
COMMENT ON FUNCTION snowflake_id.narrow_indexes IS 'the indexes that name a column that must be widened';
