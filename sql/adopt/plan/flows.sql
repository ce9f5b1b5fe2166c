-- Follows a key's values through the text of a function, a view or an expression.
--
-- PostgreSQL keeps no tree and no dependencies for a function's body, so this reads its words. It
-- reduces each pair of brackets, from the innermost out, to one word that says what the value is:
--
--     @name, @    a key: a column or variable that holds one, or a result that still does
--     #narrow     a value that was cast to a narrow type
--     name()      the result of another function
--     #text3      a string, here with three places for digits, as to_char() reads it
--     #row        all the columns of a row that holds a key
--     #other      anything else
--
-- What is left has no brackets, so short patterns can tell where a key goes. The result is evidence
-- and not proof, which is why keep_narrow can overrule it.

CREATE TYPE snowflake_id.flow AS (kind text, target text, part text, place integer, places integer);
COMMENT ON TYPE snowflake_id.flow IS 'somewhere that a key goes; the part of its target is given by name, or by its place among so many';

CREATE FUNCTION snowflake_id.code_tokens(code text)
RETURNS text[] LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    SELECT ARRAY(
        SELECT token[1]
        FROM regexp_matches(code COLLATE "C", $pattern$(?x)
                  --[^\n]* | /\*(?:[^*]|\*+[^*/])*\*+/ | \$\w*\$
                | [eE]'(?:[^'\\]|''|\\.)*' | '(?:[^']|'')*'
                | (?:"(?:[^"]|"")*"|(?:[\w$]|[^[:ascii:]])+) (?:\.(?:"(?:[^"]|"")*"|(?:[\w$]|[^[:ascii:]])+|\*))*
                | :: | := | => | [<>=!~@\#&|^?]+ | ->>? | \S$pattern$, 'g') AS token
        WHERE token[1] !~ '^(--|/\*|\$\w*[$]$)')
$$;
COMMENT ON FUNCTION snowflake_id.code_tokens IS 'the names, strings and signs of some SQL, without its comments and dollar quotes';

CREATE FUNCTION snowflake_id.as_word(identifier text)
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
RETURN regexp_replace(lower(encode(convert_to(replace(identifier, '"', ''), getdatabaseencoding()), 'escape') COLLATE "C"), '[^[:alnum:]_$.*]', '_', 'g');
COMMENT ON FUNCTION snowflake_id.as_word IS 'a name in lower-case ASCII, and without quotes, spaces or signs';

CREATE FUNCTION snowflake_id.code_words(code text)
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    SELECT string_agg(CASE WHEN token ~ '^[eE]?''' THEN '#text' || length(regexp_replace(token, '[^09]', '', 'g'))
                           WHEN token ~ '^(["\w$]|[^[:ascii:]])' THEN regexp_replace(snowflake_id.as_word(token), '^pg_catalog\.', '')
                           WHEN token ~ '[@#]' THEN '~'
                           ELSE token END, ' ' ORDER BY place)
    FROM unnest(snowflake_id.code_tokens(code)) WITH ORDINALITY AS tokens (token, place)
$$;
COMMENT ON FUNCTION snowflake_id.code_words IS 'some SQL as plain words, with one space between them';

-- A comparison, a remainder or a difference of two keys is small whatever the key.
CREATE FUNCTION snowflake_id.is_key(expression text)
RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
RETURN regexp_replace(expression, ' ?(?:case|when) (?:(?! then ).)* then| order by .*', '', 'g')
       ~ '^(?!.* (%|&|>>|[<>=!~]+|is|in|like|between|and|or) )(?!.*@[^ ]* - @).*@';
COMMENT ON FUNCTION snowflake_id.is_key IS 'whether a reduced expression is as long as the key in it';

CREATE FUNCTION snowflake_id.result_list(query text)
RETURNS text[] LANGUAGE sql STABLE PARALLEL SAFE
RETURN string_to_array(regexp_replace(
    coalesce(substring(query FROM ' returning (.*)'), substring(query FROM '(?:^| )select (.*)')),
    '^distinct (on #other )?|^into (strict )?\S+( , \S+)* | (from|into|where|union|intersect|except|order|limit|loop)( .*|$)', '', 'g'), ' , ');
COMMENT ON FUNCTION snowflake_id.result_list IS 'the expressions that a reduced query returns';

CREATE FUNCTION snowflake_id.query_flows(query text)
RETURNS SETOF snowflake_id.flow LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
DECLARE
    insertion text[] := regexp_match(query, '(?:^| )insert into (\S+)(?: as \S+)?(?: \{(\S+)\})?(.*)');
    variables text[] := string_to_array(replace(coalesce(
        substring(query FROM '(?:^| )(?:select|returning) (?:.* )?(?<!insert )into (?:strict )?(\S+(?: , \S+)*)'),
        substring(query FROM '(?:^| )for (\S+(?: , \S+)*) in select ')), '@', ''), ' , ');
    is_returned boolean := variables IS NULL AND (insertion IS NULL OR strpos(query, ' returning ') > 0)
                           AND query !~ '(^| )(open|cursor|create) ';
BEGIN
    RETURN QUERY
        SELECT kind, target, NULL, place::integer, NULL::integer
        FROM unnest(snowflake_id.result_list(query)) WITH ORDINALITY AS result (item, place),
             LATERAL (VALUES ('variable', variables[place]), ('alias', substring(item FROM ' as @?(\w+)$')),
                             -- PostgreSQL casts to this type by itself to compute, so it counts only in a result.
                             ('float', CASE WHEN item ~ ' :: (double precision|float8?)( as \S+)?$' THEN '' END),
                             ('result', CASE WHEN is_returned THEN '' END)) AS goes (kind, target)
        WHERE snowflake_id.is_key(item) AND strpos(target, '.') = 0
        UNION ALL
        SELECT 'row result', '', NULL, NULL, NULL WHERE is_returned AND '#row' = ANY (snowflake_id.result_list(query));
    IF insertion IS NOT NULL THEN
        RETURN QUERY
            SELECT CASE item WHEN '#row' THEN 'row' ELSE 'column' END, split_part(insertion[1], '.', -1),
                   (string_to_array(insertion[2], ','))[place], place::integer, NULL::integer
            FROM unnest(snowflake_id.result_list(regexp_replace(insertion[3], ' (on conflict|returning) .*', '')))
                 WITH ORDINALITY AS value (item, place)
            WHERE item = '#row' OR snowflake_id.is_key(item);
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.query_flows IS 'where a reduced SELECT, INSERT or RETURNING puts the keys in its list';

-- The narrow types are a regular expression. PostgreSQL keeps only 32 of those compiled, so a pattern
-- is tried only on a clause that has its keyword.
CREATE FUNCTION snowflake_id.clause_flows(clause text, narrow_types text)
RETURNS SETOF snowflake_id.flow LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
DECLARE
    words CONSTANT text[] := string_to_array(clause, ' ');
    assignment text[];
BEGIN
    IF '::' = ANY (words) AND clause ~ format('@\S*( :: \S+)* :: (%s)( |$)', narrow_types) THEN
        RETURN NEXT ('cast', NULL, NULL, NULL, NULL)::snowflake_id.flow;
    END IF;
    IF words && '{*, <<}' THEN
        RETURN QUERY
            SELECT 'product', (CASE term[1] WHEN '<<' THEN 2 ^ least(term[2]::numeric, 64) ELSE coalesce(term[2], term[3])::numeric END)::text,
                   NULL, NULL::integer, NULL::integer
            FROM regexp_matches(clause, '@\S* (\*|<<) (\d+)(?!\S)|(?<!\S)(\d+) \* @', 'g') AS term;
    END IF;
    IF words && '{=, :=, in, default}' THEN
        RETURN QUERY
            SELECT CASE WHEN other = '#narrow' OR strpos(other, ' :: ') > 0 THEN 'compared with cast' ELSE 'compared' END,
                   split_part(other, '.', -1), NULL, NULL::integer, NULL::integer
            FROM regexp_matches(clause, format('@\S* (?::?=|in) (%1$s)|(%1$s) = @',
                                               format('(?<!\S)(?!#text|null |\d)[#\w$.()]+(?: :: (?:%s))?(?!\S)', narrow_types)), 'g') AS sides,
                 coalesce(sides[1], sides[2]) AS other;
        assignment := coalesce(
            regexp_match(clause, '(?:^|(?:^| )(?:begin|then|else|loop|foreach) )@?([\w$.]+) (?::?=|in array) (.*)'),
            regexp_match(clause, '^(?:.*declare )?@?(\w+) (?:(?!(?:set|where|if|select|perform|when|on) )\S+ ){1,4}(?::=|default) (.*)'));
        IF snowflake_id.is_key(assignment[2]) THEN
            RETURN NEXT CASE WHEN assignment[1] ^@ 'new.' THEN ('column', 'new', substr(assignment[1], 5), NULL, NULL)::snowflake_id.flow
                             ELSE ('variable', assignment[1], NULL, NULL, NULL)::snowflake_id.flow END;
        END IF;
    END IF;
    IF 'return' = ANY (words) AND snowflake_id.is_key(substring(clause FROM '(?:^| )return (?:next )?(?!query )(.*)')) THEN
        RETURN NEXT ('result', '', NULL, 1, NULL)::snowflake_id.flow;
    END IF;
    IF words && '{select, returning}' THEN
        RETURN QUERY SELECT * FROM snowflake_id.query_flows(clause);
    END IF;
    IF 'update' = ANY (words) THEN
        RETURN QUERY
            SELECT 'column', split_part(change[1], '.', -1), ltrim(split_part(item, ' ', 1), '@'), NULL::integer, NULL::integer
            FROM regexp_match(regexp_replace(clause, ' (from|where|returning) .*', ''),
                              '(?:^| )update (?:only )?(\S+) (?:\S+ ){0,2}set (.*)') AS change,
                 unnest(string_to_array(change[2], ' , ')) AS item
            WHERE snowflake_id.is_key(substr(item, strpos(item, ' = ') + 3));
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.clause_flows IS 'where the keys go in a statement, or in what one pair of brackets holds, once it is reduced';

CREATE FUNCTION snowflake_id.call_flows(callee text, arguments text[], narrow_types text, digits integer)
RETURNS SETOF snowflake_id.flow LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    SELECT CASE WHEN callee ~ '^int[24]$' OR callee = 'cast' AND item ~ format(' as (%s)( |$)', narrow_types) THEN 'cast'
                WHEN place = 1 AND room < digits THEN 'cut'
                ELSE 'argument' END,
           callee, substring(item FROM '^@?(\w+) (?:=>|:=) '), place::integer, cardinality(arguments)
    FROM unnest(arguments) WITH ORDINALITY AS argument (item, place),
         LATERAL (SELECT CASE WHEN callee IN ('lpad', 'rpad', 'left', 'right') THEN substring(arguments[2] FROM '^\d{1,9}$')
                              WHEN callee IN ('substr', 'substring')
                                  THEN coalesce(substring(arguments[3] FROM '^\d{1,9}$'), substring(item FROM ' for (\d{1,9})$'))
                              WHEN callee = 'to_char' THEN substring(arguments[2] FROM '^#text([1-9]\d*)') END::integer) AS kept (room)
    WHERE snowflake_id.is_key(regexp_replace(item, '^\S+ (=>|:=) ', ''))
$$;
COMMENT ON FUNCTION snowflake_id.call_flows IS 'what a call does with the keys among its reduced arguments';

CREATE FUNCTION snowflake_id.reduced_value(callee text, inside text, narrow_types text, digits integer)
RETURNS text LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
DECLARE
    passes_on CONSTANT text[] := '{array, any, all, some, cast, coalesce, nullif, greatest, least, abs, min, max, sum, array_agg,
                                   unnest, lag, lead, first_value, last_value, concat, concat_ws, format, text, int8}';
    items text[] := coalesce((snowflake_id.result_list(inside))[1:1], string_to_array(inside, ' , '));
    item text;
BEGIN
    IF callee IN ('varchar', 'varying', 'char', 'character', 'bpchar', 'numeric', 'decimal') AND inside ~ '^\d{1,9}( |$)' THEN
        RETURN CASE WHEN split_part(inside, ' ', 1)::integer < digits THEN 'int4' ELSE 'text' END;
    ELSIF callee <> ALL (passes_on) THEN
        RETURN callee || '()';
    END IF;
    FOREACH item IN ARRAY items LOOP
        IF snowflake_id.is_key(item) THEN
            RETURN '@';
        ELSIF item ~ format('^(?!#text|null|\d)(#narrow|\S+( :: \S+)* (::|as) (%s))( as \S+)?$', narrow_types) THEN
            RETURN '#narrow';
        END IF;
    END LOOP;
    RETURN coalesce(substring(items[1] FROM '^([#\w$.()]+)(?: as \S+)?$'), '#other');
END
$$;
COMMENT ON FUNCTION snowflake_id.reduced_value IS 'the word for a pair of brackets, and for the function that they follow, if any';

CREATE FUNCTION snowflake_id.statement_flows(words text[], narrow_types text, digits integer)
RETURNS SETOF snowflake_id.flow LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
DECLARE
    keywords CONSTANT text[] := '{select, distinct, returning, return, next, query, from, join, where, and, or, not, in, as, by,
                                  if, case, when, then, else, default, perform, union, values, on}';
    -- The words so far are stack[1:top], and the open brackets are at starts[1:depth] in it. A slice
    -- would copy the whole stack, so words are taken from it one by one.
    stack text[] := '{}';
    top integer := 0;
    starts integer[] := '{}';
    depth integer := 0;
    word text;
    enclosed text[];
    inside text;
    before text;
    callee text;
BEGIN
    FOREACH word IN ARRAY words LOOP
        IF word IN ('(', '[') THEN
            depth := depth + 1;
            starts[depth] := top + 1;
        ELSIF word IN (')', ']') AND depth > 0 THEN
            enclosed := '{}';
            FOR place IN starts[depth] + 1..top LOOP
                enclosed := enclosed || stack[place];
            END LOOP;
            inside := array_to_string(enclosed, ' ');
            top := starts[depth] - 1;
            depth := depth - 1;
            before := concat_ws(' ', stack[top - 4], stack[top - 3], stack[top - 2], stack[top - 1], stack[top]);
            callee := CASE WHEN stack[top] <> ALL (keywords) THEN substring(before FROM '(?:^| )(?:[\w$]+\.)?(\w+)$') END;
            IF before ~ 'insert into \S+( as \S+)?$' AND inside !~ '^(select|with) ' THEN
                word := '{' || translate(inside, ' @', '') || '}';
            ELSIF before ~ '(^| )values$' THEN
                word := format('select %s from', inside);
            ELSIF before ~ '(insert into \S+|\}|return query|for \S+ in)$' THEN
                word := inside;
            ELSE
                IF strpos(inside, '@') + strpos(inside, '#row') > 0 THEN
                    RETURN QUERY SELECT * FROM snowflake_id.clause_flows(inside, narrow_types) WHERE kind <> 'result'
                                 UNION ALL
                                 SELECT * FROM snowflake_id.call_flows(callee, string_to_array(inside, ' , '), narrow_types, digits);
                END IF;
                word := CASE WHEN before ~ '(^| )on$' THEN '#other' ELSE snowflake_id.reduced_value(callee, inside, narrow_types, digits) END;
                -- The brackets of an array type add nothing to its name.
                CONTINUE WHEN inside = '' AND before ~ format('(^| )(%s|bigint|text)$', narrow_types);
                top := top - num_nonnulls(callee) - (before ~ '(^| )character varying$')::integer;
            END IF;
        END IF;
        top := top + 1;
        stack[top] := word;
    END LOOP;
    RETURN QUERY SELECT * FROM snowflake_id.clause_flows(array_to_string(stack[1:top], ' '), narrow_types);
END
$$;
COMMENT ON FUNCTION snowflake_id.statement_flows IS 'where the keys go in one statement, whose words are marked';

-- The relations are all that the code names, and the columns are those that hold keys, as
-- relation.column. A trigger's or a rule's row is the relation "new".
CREATE FUNCTION snowflake_id.marked_words(statement text, relations text[], columns text[], variables text[])
RETURNS text[] LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    WITH token AS MATERIALIZED (
        SELECT word, place, split_part(word, '.', -1) AS name, split_part(word, '.', -2) AS qualifier,
               lag(word) OVER in_order AS previous,
               coalesce(nullif(lead(word) OVER in_order, 'as'), lead(word, 2) OVER in_order) AS following
        FROM string_to_table(statement, ' ') WITH ORDINALITY AS words (word, place)
        WINDOW in_order AS (ORDER BY place)
    ), named (alias, relation) AS MATERIALIZED (
        SELECT unnest(ARRAY[name, following]), name FROM token WHERE name = ANY (relations)
        UNION VALUES ('new', 'new'), ('old', 'new')
    ), held (alias, col) AS MATERIALIZED (
        SELECT unnest(ARRAY[alias, CASE WHEN relation <> 'new' THEN '' END]), split_part(qualified, '.', 2)
        FROM named JOIN unnest(columns) AS qualified ON split_part(qualified, '.', 1) = relation
    )
    SELECT array_agg(CASE
        WHEN name = '*' AND (qualifier <> '' OR previous IN ('select', ',')) AND qualifier IN (SELECT alias FROM held) THEN '#row'
        WHEN (qualifier, name) IN (TABLE held) THEN '@' || name
        -- A qualifier that is no relation is a record, or a subquery.
        WHEN qualifier IN (SELECT alias FROM named) THEN word
        WHEN name = ANY (variables) OR qualifier <> '' AND name IN (SELECT split_part(unnest(columns), '.', 2)) THEN '@' || name
        ELSE word END ORDER BY place)
    FROM token
$$;
COMMENT ON FUNCTION snowflake_id.marked_words IS 'the words of a statement, with a mark on each that stands for a key';

CREATE FUNCTION snowflake_id.key_flows(code text, relations text[], columns text[], variables text[], narrow_types text, digits integer)
RETURNS SETOF snowflake_id.flow LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 10
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
SET enable_nestloop = on
AS $$
DECLARE
    statement text;
    words text[];
    flows snowflake_id.flow[];
    learned text[];
BEGIN
    -- (NEW).id is NEW.id.
    FOR statement IN SELECT trim(string_to_table(regexp_replace(snowflake_id.code_words(code), '[(] ([^ ]+) [)] [.] ', '\1.', 'g'), ';')) LOOP
        -- A query uses a subquery's names before it gives them, so a new name means another reading.
        LOOP
            words := snowflake_id.marked_words(statement, relations, columns, variables);
            EXIT WHEN (strpos(words::text, '@') > 0 OR '#row' = ANY (words)) IS NOT TRUE;
            flows := ARRAY(SELECT snowflake_id.statement_flows(words, narrow_types, digits));
            RETURN QUERY SELECT * FROM unnest(flows);
            learned := ARRAY(SELECT target FROM unnest(flows) WHERE kind IN ('variable', 'alias') AND target <> ALL (variables));
            EXIT WHEN learned = '{}';
            variables := variables || learned;
        END LOOP;
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_id.key_flows IS 'where some SQL or PL/pgSQL puts the keys that some columns and variables hold';
