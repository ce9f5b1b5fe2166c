-- What relies on the number or the order of a table's columns. Shadows change the number, and the swap
-- leaves each widened column where its shadow was.

CREATE FUNCTION snowflake_id.moving_columns(plan snowflake_id.adoption)
RETURNS TABLE (tbl regclass, col name) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH shadow AS MATERIALIZED (
        SELECT tbl, col, shadow, attnum AS shadow_num
        FROM snowflake_id.shadows(plan) LEFT JOIN pg_attribute ON (attrelid, attname) = (tbl, shadow)
    ), placed AS (
        -- A shadow that is yet to be added will come after every column.
        SELECT tbl, col, rank() OVER (PARTITION BY attrelid ORDER BY attnum) AS old_place,
               rank() OVER (PARTITION BY attrelid ORDER BY CASE WHEN col IS NULL THEN attnum ELSE shadow_num END NULLS LAST, attnum) AS new_place
        FROM pg_attribute LEFT JOIN shadow ON (tbl, col) = (attrelid, attname)
        WHERE attrelid IN (SELECT tbl FROM shadow) AND attnum > 0 AND NOT attisdropped
          AND (attrelid, attname) NOT IN (SELECT tbl, shadow FROM shadow)
    )
    SELECT tbl, col FROM placed WHERE col IS NOT NULL AND old_place <> new_place ORDER BY tbl::text COLLATE "C", old_place
$$;
COMMENT ON FUNCTION snowflake_id.moving_columns IS 'the widened columns that the swap leaves at another place in the row';

-- Each pattern captures the name of a table.
CREATE FUNCTION snowflake_id.positional_patterns()
RETURNS TABLE (verb text, pattern text) LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    SELECT verb, replace(replace(replace(pattern,
               '<star>', 'SELECT\s+(?:[^;]*[,.]\s*)?\*\s*(?:,[^;]*)?'),
               '<table>', '(?:ONLY\s+)?((?:(?:"[^"]+"|[[:alpha:]_]\w*)\.)?(?:"[^"]+"|[[:alpha:]_]\w*\M))'),
               ' ', '\s+')
    FROM (VALUES
        ('inserts', '\mINSERT INTO <table>(?: AS \w+)?[\s(]+(?:VALUES|SELECT|TABLE|WITH|OVERRIDING)\M'),
        ('inserts', '\mMERGE INTO <table>[^;]*\mINSERT VALUES\M'),
        ('inserts', '\mCOPY <table> FROM\M'),
        ('copies', '\mINSERT INTO [\w".]+\s*(?:\([^)]*\)\s*)?\(?(?:<star>FROM|TABLE) <table>'),
        ('copies', '\m(?:DELETE FROM|UPDATE) <table>[^;]*\mRETURNING (?:\w+\.)?\*[^;]*\mINSERT INTO[^;]*[\s.]\*'),
        ('copies', '<table>%ROWTYPE.*\mINSERT INTO[^;]*(?:VALUES\s*\(|SELECT|,)\s*\w+\.\*'),
        ('copies', '\m<star>INTO (?:STRICT )?\w+\s*,[^;]*\mFROM <table>'),
        ('copies', '\m<star>FROM <table>[^;]*\mINTO (?:STRICT )?\w+\s*,'),
        ('copies', '\m<star>FROM <table>[^;()]*\m(?:UNION|EXCEPT|INTERSECT)\M'),
        ('copies', '\m(?:UNION|EXCEPT|INTERSECT)(?: ALL)? <star>FROM <table>'),
        ('returns', '(?:^\s*|\mRETURN QUERY )(?:<star>FROM|TABLE) <table>')) AS patterns (verb, pattern)
$$;
COMMENT ON FUNCTION snowflake_id.positional_patterns IS 'the ways in which a function''s body goes by the positions of columns';

-- PostgreSQL records nothing about a function body that is a string, so this reads its text.
CREATE FUNCTION snowflake_id.positional_functions(plan snowflake_id.adoption)
RETURNS TABLE (routine regprocedure, tbl regclass, habit text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    WITH shadowed AS MATERIALIZED (
        SELECT oid, relname, reltype, relnamespace FROM pg_class WHERE oid IN (SELECT tbl FROM unnest(plan.narrow))
    ), routine AS MATERIALIZED (
        SELECT pg_proc.oid, prorettype, lanname, prosqlbody IS NOT NULL AS is_parsed,
               coalesce(pg_get_function_sqlbody(pg_proc.oid), regexp_replace(prosrc, '--[^\n]*', ' ', 'g')) COLLATE "C" AS body
        FROM pg_proc JOIN pg_language ON pg_language.oid = prolang
        WHERE lanname NOT IN ('c', 'internal') AND pronamespace NOT IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)
          AND pg_proc.oid NOT IN (SELECT snowflake_id.packaged_routines())
    ), mention AS MATERIALIZED (
        SELECT routine.*, verb, name[cardinality(name)]::name AS table_name, quote_ident(name[cardinality(name) - 1]) AS schema_name
        FROM routine, snowflake_id.positional_patterns(), regexp_matches(body, pattern, 'gi') AS found, parse_ident(found[1]) AS name
        WHERE NOT is_parsed
    ), named AS (
        SELECT mention.oid, shadowed.oid AS tbl, verb, prorettype <> ALL (ARRAY[reltype, 'void'::regtype]) AS returns_other_type
        FROM mention JOIN shadowed ON relname = table_name
        WHERE schema_name IS NULL OR to_regnamespace(schema_name) = relnamespace
    ), fired AS MATERIALIZED (
        SELECT tgfoid AS oid, tgrelid AS tbl, tgnewtable, tgoldtable FROM pg_trigger WHERE tgrelid IN (SELECT oid FROM shadowed)
    )
    SELECT oid, tbl, 'inserts into %s without naming the columns' FROM named
    WHERE verb = 'inserts' AND tbl IN (SELECT tbl FROM snowflake_id.moving_columns(plan))
    UNION
    SELECT oid, tbl, 'passes on the * of %s' FROM named WHERE verb = 'copies' OR verb = 'returns' AND returns_other_type
    UNION
    SELECT oid, tbl, 'passes on the * of %s' FROM fired JOIN mention USING (oid)
    WHERE verb = 'copies' AND table_name IN (tgnewtable, tgoldtable)
    UNION
    SELECT oid, tbl, 'passes on the * of %s' FROM fired JOIN routine USING (oid)
    WHERE body ~* '\mINSERT\M[^;]*(\mVALUES\s*\(|\mSELECT\s|,)\s*\(?(NEW|OLD|\$\d)\)?\.\*'
    UNION
    SELECT routine.oid, shadowed.oid, 'builds rows of %s from a list of columns'
    FROM routine JOIN shadowed ON reltype = prorettype
    WHERE (lanname = 'sql' OR body ~* '\mRETURN\s+(QUERY\M|(NEXT\s+)?(ROW\s*)?\()')
      AND (is_parsed OR body !~* '(\mSELECT|\mRETURNING|[,.])\s*\*')
      AND NOT EXISTS (SELECT FROM pg_attribute
                      WHERE attrelid = shadowed.oid AND attnum > 0 AND NOT attisdropped AND snowflake_id.tag_in(attname) IS NULL
                        AND strpos(lower(body), lower(attname)) = 0)
$$;
COMMENT ON FUNCTION snowflake_id.positional_functions IS
    'the functions that go by the positions of a table''s columns; the habit has a %s for the table';

CREATE FUNCTION snowflake_id.positional_definitions(plan snowflake_id.adoption)
RETURNS TABLE (object text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    WITH shadowed AS MATERIALIZED (
        SELECT oid::regclass::text COLLATE "C" AS name, reltype FROM pg_class WHERE oid IN (SELECT tbl FROM unnest(plan.narrow))
    ), remade AS MATERIALIZED (
        SELECT classid, objid,
               CASE kind WHEN 'query' THEN pg_get_viewdef(relation)
                         ELSE (SELECT string_agg(line, ' ') FROM snowflake_id.attachment_statements(kind, objid) AS line) END AS definition
        FROM snowflake_id.dependents(plan) WHERE kind IN ('query', 'rule', 'policy')
    ), tree (classid, objid, tree) AS NOT MATERIALIZED (
        SELECT tableoid, oid, concat(ev_qual, ev_action) FROM pg_rewrite
        UNION ALL SELECT tableoid, oid, concat(polqual, polwithcheck) FROM pg_policy
        UNION ALL SELECT tableoid, oid, adbin::text FROM pg_attrdef
        UNION ALL SELECT tableoid, oid, conbin::text FROM pg_constraint
        UNION ALL SELECT tableoid, oid, prosqlbody::text FROM pg_proc
    ), found (classid, objid) AS (
        -- ROW(...)::orders, or a constant of that type, would have a null for each widened column.
        SELECT classid, objid
        FROM shadowed
        JOIN pg_depend ON (refclassid, refobjid) = ('pg_type'::regclass, reltype)
        JOIN tree USING (classid, objid)
        WHERE tree ~ format(':row_typeid %1$s |:consttype %1$s [^}]*:constisnull false', reltype)
        UNION
        -- An index on the whole row would not match rows that have changed their shape.
        SELECT 'pg_class'::regclass, indexrelid FROM pg_index
        WHERE indrelid IN (SELECT tbl FROM unnest(plan.narrow)) AND concat(indexprs, indpred) ~ ':varattno 0 '
        UNION
        -- A rule's RETURNING list stands for the columns of its own table, in their order.
        SELECT tableoid, oid FROM pg_rewrite
        WHERE ev_class IN (SELECT tbl FROM unnest(plan.narrow)) AND strpos(ev_action::text, ':returningList (') > 0
        UNION
        -- PostgreSQL prints a list of aliases, which goes by position, after every function in FROM.
        SELECT classid, objid
        FROM remade JOIN tree USING (classid, objid), regexp_matches(tree, ':funcexpr \{FUNCEXPR :funcid \d+ :funcresulttype (\d+)', 'g') AS type
        WHERE type[1]::oid IN (SELECT reltype FROM shadowed)
        UNION
        -- It may print one after a join that has an alias, once both sides have a column of one name.
        SELECT classid, objid FROM remade JOIN tree USING (classid, objid)
        WHERE tree ~ ':alias \{[^}]*\} :eref \{[^}]*\} :rtekind 2 '
        UNION
        -- Such a list after a table.
        SELECT classid, objid
        FROM remade, LATERAL (SELECT token, lead(token, 2) OVER (ORDER BY place) AS alias FROM snowflake_id.tokens(definition)) AS tokens
        WHERE token COLLATE "C" IN (SELECT name FROM shadowed) AND alias LIKE '_%('
    )
    SELECT CASE WHEN rulename = '_RETURN' THEN pg_describe_object('pg_class'::regclass, ev_class, 0)
                ELSE pg_describe_object(classid, objid, 0) END
    FROM found LEFT JOIN pg_rewrite ON (classid, objid) = (pg_rewrite.tableoid, oid)
$$;
COMMENT ON FUNCTION snowflake_id.positional_definitions IS 'the views and other stored expressions that go by the positions of columns';

CREATE FUNCTION snowflake_id.position_obstacles(plan snowflake_id.adoption)
RETURNS TABLE (state text, cause text, hint text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT '2BP01', format('function %s %s, but the columns will change in number and order', routine, format(habit, tbl)),
           'Have it name the columns that it inserts and copies, and return the table''s rows as SELECT *. Or use snowflake_adopt_all().'
    FROM snowflake_id.positional_functions(plan)
    UNION ALL
    SELECT '2BP01', format('%s goes by the positions of columns that will be replaced', object),
           'Drop it, and create it again after the swap. Or use snowflake_adopt_all().'
    FROM snowflake_id.positional_definitions(plan)
$$;
COMMENT ON FUNCTION snowflake_id.position_obstacles IS 'what would fail or mix up values once a table has shadows';
