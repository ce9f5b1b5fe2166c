-- What relies on the number or the order of a table's columns. Shadows change the number, and the swap
-- leaves each widened column where its shadow was.

-- The widened columns that the swap leaves at another place in the row.
CREATE FUNCTION snowflake_id.reordered_columns(plan snowflake_id.adoption)
RETURNS TABLE (tbl regclass, col name) LANGUAGE sql STABLE STRICT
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

-- The functions that would fail or mix up values once a table has shadows.
--
-- PostgreSQL records nothing about a function body that is a string, so this reads its tokens.
CREATE FUNCTION snowflake_id.positional_functions(plan snowflake_id.adoption)
RETURNS SETOF snowflake_id.obstacle LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    WITH shadowed AS MATERIALIZED (
        SELECT oid AS tbl, relname, reltype, relnamespace FROM pg_class WHERE oid IN (SELECT tbl FROM unnest(plan.narrow))
    ), routine AS MATERIALIZED (
        SELECT oid, prorettype, prolang, prosqlbody IS NOT NULL AS is_parsed, body
        FROM snowflake_id.routine_code() JOIN pg_proc ON oid = objid
        WHERE named || run_for && ARRAY(SELECT tbl FROM shadowed) OR prorettype IN (SELECT reltype FROM shadowed)
    ), form (verb, pattern) AS (
        -- Each captures the name of a table.
        SELECT verb, replace(replace(replace(pattern, '<star>', 'SELECT (?:[^;]*[,.] ?)?\* (?:,[^;]*)?'),
            '<table>', '(?:ONLY )?((?:(?:"[^"]+"|[[:alpha:]_]\w*)\.)?(?:"[^"]+"|[[:alpha:]_]\w*\M))'), ' ', '\s*')
        FROM (VALUES
            ('inserts', '\mINSERT INTO <table>(?: AS \w+)?[\s(]+(?:VALUES|SELECT|TABLE|WITH|OVERRIDING)\M'),
            ('inserts', '\mMERGE INTO <table>[^;]*\mINSERT VALUES\M'),
            ('inserts', '\mCOPY <table> FROM\M'),
            ('copies', '\mINSERT INTO [\w".]+ (?:\([^)]*\) )?\(? (?:<star>FROM|TABLE) <table>'),
            ('copies', '\m(?:DELETE FROM|UPDATE) <table>[^;]*\mRETURNING (?:\w+\.)?\*[^;]*\mINSERT INTO[^;]*[\s.]\*'),
            ('copies', '<table> % ROWTYPE.*\mINSERT INTO[^;]*(?:VALUES \(|SELECT|,) \w+\.\*'),
            ('copies', '\m<star>INTO (?:STRICT )?\w+ ,[^;]*\mFROM <table>'),
            ('copies', '\m<star>FROM <table>[^;]*\mINTO (?:STRICT )?\w+ ,'),
            ('copies', '\m<star>FROM <table>[^;()]*\m(?:UNION|EXCEPT|INTERSECT)\M'),
            ('copies', '\m(?:UNION|EXCEPT|INTERSECT)(?: ALL)? <star>FROM <table>'),
            ('returns', '(?:^|\mRETURN QUERY )(?:<star>FROM|TABLE) <table>')) AS patterns (verb, pattern)
    ), mention AS MATERIALIZED (
        SELECT oid, prorettype, verb, name[cardinality(name)]::name AS relname, name[cardinality(name) - 1] AS schema_name
        FROM routine, form, regexp_matches(body, pattern, 'gi') AS found, parse_ident(found[1]) AS name WHERE NOT is_parsed
    ), habit (routine, tbl, habit) AS (
        SELECT oid, tbl, CASE verb WHEN 'inserts' THEN 'inserts into %s without naming the columns' END
        FROM mention JOIN shadowed USING (relname)
        WHERE (schema_name IS NULL OR to_regnamespace(quote_ident(schema_name)) = relnamespace) AND CASE verb
            WHEN 'inserts' THEN tbl IN (SELECT tbl FROM snowflake_id.reordered_columns(plan))
            WHEN 'returns' THEN prorettype <> ALL (ARRAY[reltype, 'void'::regtype]) ELSE true END
        UNION
        SELECT tgfoid, tbl, NULL FROM shadowed JOIN pg_trigger ON tgrelid = tbl JOIN routine ON routine.oid = tgfoid
        WHERE body ~* '\mINSERT\M[^;]*(\mVALUES\s*\(|\mSELECT\s|,)[\s(]*(NEW|OLD|\$\d)[\s)]*\.\s*\*'
           OR tgfoid IN (SELECT oid FROM mention WHERE verb = 'copies' AND relname IN (tgnewtable, tgoldtable))
        UNION
        SELECT oid, tbl, 'builds rows of %s from a list of columns' FROM routine JOIN shadowed ON reltype = prorettype
        WHERE (prolang = (SELECT oid FROM pg_language WHERE lanname = 'sql') OR body ~* '\mRETURN (QUERY\M|(NEXT )?(ROW )?\()')
          AND (is_parsed OR body !~* '(\mSELECT|\mRETURNING|[,.]) ?\*')
          AND NOT EXISTS (SELECT FROM pg_attribute
                          WHERE attrelid = tbl AND attnum > 0 AND NOT attisdropped AND snowflake_id.tag_in(attname) IS NULL
                            AND strpos(lower(body), lower(attname)) = 0)
    )
    SELECT '2BP01', format('function %s %s, but the columns will change in number and order',
                           routine::regprocedure, format(coalesce(habit, 'passes on the * of %s'), tbl::regclass)),
           'Have it name the columns that it inserts and copies, and return the table''s rows as SELECT *. '
           'Or use snowflake_adopt_all().'
    FROM habit
$$;

-- The views and other stored expressions that go by the positions of columns.
CREATE FUNCTION snowflake_id.positional_definitions(plan snowflake_id.adoption)
RETURNS SETOF snowflake_id.obstacle LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    WITH shadowed AS MATERIALIZED (
        SELECT oid::regclass::text COLLATE "C" AS name, reltype FROM pg_class WHERE oid IN (SELECT tbl FROM unnest(plan.narrow))
    ), remade AS MATERIALIZED (
        SELECT classid, objid,
               CASE kind WHEN 'query' THEN pg_get_viewdef(relation)
                         ELSE (SELECT string_agg(line, ' ') FROM snowflake_id.attachment_statements(kind, objid) AS line) END AS definition
        FROM unnest(plan.dependents) WHERE kind IN ('query', 'rule', 'policy')
    ), tree (classid, objid, tree) AS (
        SELECT classid, objid, tree::text FROM snowflake_id.stored_trees()
        UNION ALL SELECT tableoid, oid, prosqlbody::text FROM pg_proc WHERE oid >= 16384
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
        FROM remade, LATERAL (SELECT token, lead(token, 3) OVER (ORDER BY place) AS third FROM snowflake_id.tokens(definition)) AS tokens
        WHERE token COLLATE "C" IN (SELECT name FROM shadowed) AND third = '('
    )
    SELECT '2BP01', format('%s goes by the positions of columns that will be replaced', snowflake_id.described(classid, objid)),
           'Drop it, and create it again after the swap. Or use snowflake_adopt_all().'
    FROM found
$$;
