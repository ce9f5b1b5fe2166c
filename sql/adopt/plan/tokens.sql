-- Cuts SQL text into tokens. Everything in adoption that reads SQL text starts here.

-- The names, strings, signs, comments and spaces of some SQL. A qualified name is one token.
CREATE FUNCTION snowflake_id.tokens(code text)
RETURNS TABLE (token text, place bigint) LANGUAGE sql IMMUTABLE STRICT
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    SELECT found[1], place
    FROM regexp_matches(code COLLATE "C", $pattern$(?x)
              \s+ | --[^\n]* | /\*(?:[^*]|\*+[^*/])*\*+/ | \$\w*\$
            | [eE]'(?:[^'\\]|''|\\.)*' | '(?:[^']|'')*'
            | (?:"(?:[^"]|"")*" | (?:[\w$]|[^[:ascii:]])+)
              (?:\.(?:"(?:[^"]|"")*" | (?:[\w$]|[^[:ascii:]])+ | \*))*
            | :: | := | [<>=!~@\#&|^?]+ | ->>? | .$pattern$, 'g')
         WITH ORDINALITY AS tokens (found, place)
$$;

-- Some SQL without its comments and dollar quotes, and with one space between its tokens.
CREATE FUNCTION snowflake_id.spaced(code text)
RETURNS text LANGUAGE sql IMMUTABLE STRICT
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    SELECT coalesce(string_agg(token, ' ' ORDER BY place), '')
    FROM snowflake_id.tokens(code) WHERE token !~ '^(\s|--|/\*|\$\w*[$]$)'
$$;

-- A name in lower-case ASCII, and without quotes, spaces or signs.
CREATE FUNCTION snowflake_id.as_word(identifier text)
RETURNS text LANGUAGE sql STABLE STRICT
RETURN regexp_replace(
    lower(encode(convert_to(replace(identifier, '"', ''), getdatabaseencoding()), 'escape')
          COLLATE "C"),
    '[^[:alnum:]_$.*]', '_', 'g');

-- A definition, as PostgreSQL prints it, with some names replaced. Names are quoted as in SQL.
--
-- PostgreSQL prints keywords in upper case, so a word that follows one in lower case is part of a
-- type's name. A function's name is followed by a parenthesis, and an option's by an equals sign.
CREATE FUNCTION snowflake_id.with_names_replaced(definition text, new_names jsonb)
RETURNS text LANGUAGE sql IMMUTABLE
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    SELECT string_agg(
        CASE WHEN before ~ '(::|\m(USING|TABLESPACE|COLLATE|AS|NAME|[a-z]+) |EXTRACT\()$'
               OR after ~ '^([(=]| =>| time$)' THEN token
             ELSE coalesce(new_names ->> token, token) END, '' ORDER BY place)
    FROM (SELECT *, concat(lag(token, 2) OVER in_order, lag(token) OVER in_order) AS before,
                 concat(lead(token) OVER in_order, lead(token, 2) OVER in_order) AS after
          FROM snowflake_id.tokens(definition) WINDOW in_order AS (ORDER BY place)) AS placed
$$;

-- Whether a word is one that gives a statement its form, and so names no value.
CREATE FUNCTION snowflake_id.is_keyword(word text)
RETURNS boolean LANGUAGE sql IMMUTABLE STRICT
RETURN word = ANY (string_to_array(
    'and as by case default distinct do else elsif end except false for from group having if in '
    'insert intersect into join lateral limit materialized not null on or order perform return '
    'returning select set then true union update using values when where while with', ' '));

-- A function's body as words, with one spelling for what can be written in several ways.
--
-- A string becomes a quote and its number of digit places, but those of EXECUTE are read as code.
-- A quoted name that is spelled like a keyword keeps its opening quote.
CREATE FUNCTION snowflake_id.body_words(body text)
RETURNS text LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
DECLARE
    synonym text[];
BEGIN
    SELECT string_agg(CASE WHEN token ~ '^[eE]?''' AND executes
                           THEN regexp_replace(translate(token, '''";%-', '     '), '[$]\d+', 'using_', 'g')
                           ELSE token END, '' ORDER BY place) INTO body
    FROM (SELECT *, bool_or(lower(token) = 'execute') OVER (PARTITION BY statement) AS executes
          FROM (SELECT *, count(*) FILTER (WHERE token = ';') OVER (ORDER BY place) AS statement
                FROM snowflake_id.tokens(body)) AS numbered) AS marked;

    SELECT ' ' || string_agg(CASE
               WHEN token ~ '^[eE]?''' THEN '''' || length(regexp_replace(token, '[^09]', '', 'g'))
               WHEN token ~ '^"' AND snowflake_id.is_keyword(word) THEN '"' || word
               WHEN token ~ '^(["\w$]|[^[:ascii:]])' THEN word
               ELSE translate(token, '@#|', '~~~') END, ' ' ORDER BY place) || ' ' INTO body
    FROM snowflake_id.tokens(body), snowflake_id.as_word(token) AS word WHERE token !~ '^\s';

    FOREACH synonym SLICE 1 IN ARRAY ARRAY[
        [' \( ([^ ]+) \) \. ', ' \1.'], [' return (query|next) ', ' return '], [' table ', ' select * from '],
        [' character( varying)? ', ' varchar '], [' double precision ', ' float8 '],
        [' ([^ ]+) % type ', ' = \1 '], [' alias for ', ' = ']]
    LOOP
        body := regexp_replace(body, synonym[1], synonym[2], 'g');
    END LOOP;
    RETURN body;
END
$$;

-- The statements of a body, each as text and as words in which the names of columns are looked up.
--
-- The relations map each name to its columns, and a trigger's row is the relation "new". A name that
-- can mean several things becomes all of them, as in @16384.id|@16390.id|id.
CREATE FUNCTION snowflake_id.body_statements(body text, relations jsonb, arguments text[])
RETURNS TABLE (statement text, words text[]) LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
SET enable_nestloop = off
SET jit = off
AS $$
    WITH statement AS MATERIALIZED (
        SELECT *, statement ~ ' (from|join|lateral|using|as|materialized) \( ' AS has_subquery
        FROM regexp_split_to_table(snowflake_id.body_words(body), ' (;|begin|declare|loop)(?= )')
            WITH ORDINALITY AS statements (statement, number)
    ), token AS MATERIALIZED (
        SELECT number, has_subquery, place, word, ltrim(split_part(word, '.', -1), '"') AS name,
               split_part(word, '.', -2) AS qualifier, lag(word) OVER in_order AS previous,
               coalesce(nullif(lead(word) OVER in_order, 'as'), lead(word, 2) OVER in_order) AS following
        FROM statement, string_to_table(btrim(statement), ' ') WITH ORDINALITY AS words (word, place)
        WINDOW in_order AS (PARTITION BY number ORDER BY place)
    ), col AS MATERIALIZED (
        SELECT key AS relation, node, split_part(node, '.', -1) AS name, position
        FROM jsonb_each(relations), jsonb_array_elements_text(value) WITH ORDINALITY AS cols (node, position)
    ), source AS MATERIALIZED (
        SELECT *, previous = 'into' AND statement !~ ' merge into ' AS is_inserted_into
        FROM token JOIN statement USING (number, has_subquery)
        WHERE previous IN ('from', 'join', 'using', 'into', 'update', 'only', ',') AND relations -> name IS NOT NULL
    ), scope (number, qualifier, relation, place, is_inserted_into) AS MATERIALIZED (
        SELECT number, unnest(ARRAY['', name, following]), name, place, is_inserted_into FROM source
        UNION ALL
        SELECT number, qualifier, replace(qualifier, 'old', 'new'), 0, false FROM token
        WHERE qualifier IN ('new', 'old') GROUP BY 1, 2
    ), meaning AS (
        SELECT number, token.place, col.name, node, is_inserted_into, ARRAY[scope.place, position] AS rank
        FROM token JOIN scope USING (number, qualifier)
        JOIN col ON col.relation = scope.relation AND token.name IN (col.name, '*')
        WHERE word <> '*' OR previous = 'returning' OR previous IN ('select', 'distinct', ',') AND NOT is_inserted_into
        UNION ALL
        -- Any other qualifier is a record or a subquery, which may hold any relation's column.
        SELECT number, place, name, node, false, '{}' FROM token JOIN col USING (name)
        WHERE qualifier <> '' AND (number, qualifier) NOT IN (SELECT number, qualifier FROM scope)
          AND (relation = qualifier OR relations -> qualifier IS NULL)
    ), found AS (
        -- Only where no other table has the column is it that of the table which is inserted into.
        SELECT number, place, coalesce(array_agg(node ORDER BY rank) FILTER (WHERE NOT is_inserted_into),
                                       array_agg(node ORDER BY rank)) AS nodes
        FROM (SELECT number, place, node, is_inserted_into, rank FROM meaning
              -- A subquery may pass on any column that the statement names.
              UNION SELECT number, token.place, node, is_inserted_into, '{}'
                    FROM token JOIN meaning USING (number, name) WHERE has_subquery AND qualifier = '') AS possible
        WHERE (number, place) NOT IN (SELECT number, place FROM source WHERE previous <> ',')
        GROUP BY 1, 2
    ), looked_up AS (
        SELECT number, place, CASE
            WHEN word !~ '^["\w$*]' OR word ~ '^\d' OR snowflake_id.is_keyword(word) THEN word
            WHEN nodes IS NULL THEN CASE name WHEN '*' THEN replace(word, '.', '|') ELSE name END
            WHEN name = '*' THEN concat(array_to_string(nodes, ' , '), CASE WHEN has_subquery AND word = '*' THEN ' , *' END)
            WHEN (qualifier = '' OR (number, qualifier) NOT IN (SELECT number, qualifier FROM scope))
                 AND name IN (SELECT name FROM token WHERE place = 1 OR previous = 'as' UNION SELECT unnest(arguments))
                THEN array_to_string(nodes || name, '|')
            ELSE array_to_string(nodes, '|') END AS word
        FROM token LEFT JOIN found USING (number, place)
    )
    SELECT statement || ' ', string_to_array(string_agg(word, ' ' ORDER BY place), ' ')
    FROM statement JOIN looked_up USING (number) GROUP BY number, statement ORDER BY number
$$;
