-- Reads where values go in the body of a function, of which PostgreSQL keeps only the text.
--
-- The rule is that every name in a statement may flow into all that the statement writes. Only a few
-- plain forms are known to do less: a condition passes no value on, a list of values goes to a list
-- of targets one by one, and so do the assignments of SET. Code in any other form thus causes a
-- doubt too many, and never one too few.
--
-- This file knows nothing of keys; uses.sql follows them along the flows. A flow's ends are:
--
--     @16384.id    a column of the relation with that OID
--     total, $1    a variable, an argument or an alias; $out1 is the function's first result
--     #3           what a pair of parentheses holds
--     f(2/3), f()  the second of three arguments in a call of f, and the call's result

-- A flow without a target is a use that no large number survives, and its action says which.
CREATE TYPE snowflake_id.flow AS (source text, target text, action text);
COMMENT ON TYPE snowflake_id.flow IS 'a step that a value takes in the user''s code';

-- Whether the result of a function or an operator can be as large as its arguments.
--
-- The user's own functions don't count, because their bodies are read.
CREATE FUNCTION snowflake_id.passes_value_on(callee text)
RETURNS boolean LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
BEGIN
    RETURN callee <> ALL ('{%, &, mod, count, exists, length, md5, filter, over}') AND (
        SELECT bool_or(prorettype <> ALL ('{int2, int4, bool, void, timestamptz}'::regtype[])
                       AND (oid < 16384 OR probin IS NOT NULL))
        FROM pg_proc WHERE proname = callee::name) IS NOT FALSE;
END
$$;

-- How a call with some constant arguments would spoil an ID of so many bits, or null.
--
-- The constant for a string is the number of places that it has for digits, as to_char() reads it.
CREATE FUNCTION snowflake_id.harm_of_call(callee text, constants numeric[], bits integer)
RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN callee IN ('lpad', 'rpad', 'left', 'right', 'to_char')
         AND nullif(constants[2], 0) < bits * log(2)
      OR callee IN ('substr', 'substring') AND constants[3] < bits * log(2)
        THEN 'cuts a key short with ' || callee || '()'
    WHEN callee = '*' AND greatest(constants[1], constants[2]) > 2 ^ (63 - bits)
      OR callee = '<<' AND constants[2] > 63 - bits
        THEN 'multiplies a key beyond the range of bigint' END;

-- The flows from a value to a target; and back, if the value is one name and so stands for it.
CREATE FUNCTION snowflake_id.value_flows(value text, target text, both_ways boolean)
RETURNS SETOF snowflake_id.flow LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    words CONSTANT text[] := string_to_array(btrim(split_part(value, ' as ', 1)), ' ');
BEGIN
    -- A comparison gives only a truth value.
    RETURN QUERY SELECT unnest(words), target, NULL::text
                 WHERE NOT words && '{=, <, >, <=, >=, <>, !=, is, in, like, and, or}';
    IF both_ways AND words[1] !~ '^([0-9'']|null$)' AND words[2:] = '{::, #narrow}' THEN
        RETURN NEXT (target, NULL::text, 'casts a value to integer where it stands for a key'::text);
    ELSIF both_ways AND coalesce(words[2], '::') = '::' THEN
        RETURN NEXT (target, words[1], 'uses it for a key'::text);
    END IF;
END
$$;

-- The flows from a query, or from a bare list of values, to some targets.
--
-- Whatever is not in the first list, such as the second half of a UNION, flows into every target.
-- A subquery in FROM passes its columns on by their names, and the rest by its node #3.unnamed.
CREATE FUNCTION snowflake_id.list_flows(query text, targets text[])
RETURNS SETOF snowflake_id.flow LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
DECLARE
    tail CONSTANT text := coalesce(substring(query FROM ' select (?:distinct )?(.*)'), query);
    list CONSTANT text := regexp_replace(tail, ' (from|union|intersect|except)( .*|$)', '');
    items CONSTANT text[] := string_to_array(list, ' , ');
    has_star CONSTANT boolean := list ~ '(^|, |\|)\*( ,|$)';
    rest text := left(query, -length(tail)) || substr(tail, length(list) + 1);
    unnamed CONSTANT text := substring(targets[1] FROM '^#query\d+') || '.unnamed';
BEGIN
    IF NOT has_star THEN
        -- A list of column aliases, before or after the subquery, has become a node too.
        rest := regexp_replace(
            rest, '( (?:from|join|lateral|using|[^ #]+ as(?: materialized)?) #query\d+)\M(?!( as)? #)',
            '\1.unnamed', 'g');
    END IF;
    RETURN QUERY
        SELECT flow.*
        FROM unnest(items) WITH ORDINALITY AS value (item, place),
             unnest(targets) WITH ORDINALITY AS written (target, target_place),
             snowflake_id.value_flows(item, target, cardinality(items) = cardinality(targets)) AS flow
        WHERE place = target_place OR has_star OR cardinality(items) > cardinality(targets)
        UNION ALL
        SELECT flow.*
        FROM unnest(items) AS item,
             coalesce(substring(item FROM '(?: as|^[^ ]+) (?:[^ ]*\|)?(\w+)$'), unnamed) AS alias,
             snowflake_id.value_flows(item, alias, false) AS flow
        WHERE item !~ '^[@\w][^ (*]*$' AND tail <> query
        UNION ALL
        SELECT word, target, NULL
        FROM string_to_table(rest, ' ') AS word, unnest(targets || unnamed) WITH ORDINALITY AS written (target, place)
        WHERE rest ~ ' (union|from ,) ' OR (items[place] ^@ 'count()') IS NOT TRUE
        UNION ALL
        SELECT word, NULL, 'casts a key to a type that is too narrow for it'
        FROM string_to_table(rest, ' ') AS word WHERE list ~ '(^| )(?!null |count)[#a-z_][^ ]* :: #narrow';
END
$$;

-- The flows into a table's columns in an INSERT, UPDATE or MERGE, with its list of columns, if any.
CREATE FUNCTION snowflake_id.write_flows(
    clause text, command text, columns text[], listed text, statement text)
RETURNS SETOF snowflake_id.flow LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    WITH col AS (
        SELECT node, split_part(node, '.', -1) AS name FROM unnest(columns) AS node
    ), assignment AS (
        SELECT matched[1] AS word, matched[2] AS value
        FROM string_to_table(substring(split_part(clause, ' set ', 2) FROM '^(?:(?! from ).)*'), ' , ') AS item,
             regexp_match(item, '^([^ #]+) = (.*)') AS matched
    ), form (query, targets) AS (
        SELECT regexp_replace(split_part(clause, ' do ', 1), ' insert into [^ ]+( as [^ ]+)?( #\d+)?', ''),
               CASE WHEN listed IS NULL THEN columns ELSE ARRAY(
                   SELECT coalesce((SELECT node FROM col WHERE col.name = named.name), name)
                   FROM string_to_table(listed, ' , ') AS word, substring(word FROM '[^|. ]*$') AS named (name)) END
        WHERE command = 'insert'
        UNION ALL
        SELECT concat(split_part(clause, ' update ', 1), ' select ', value, substring(clause FROM ' from .*')), ARRAY[node]
        FROM assignment JOIN col ON name = substring(word FROM '[^|.]*$') WHERE command <> 'merge'
        UNION ALL
        -- In any other form, every value flows into every column that the statement names or implies.
        SELECT ' select 0 from' || clause, array_agg(node) FROM col
        WHERE (command = 'merge' OR EXISTS (SELECT FROM assignment WHERE word IS NULL))
          AND (strpos(statement, ' ' || name || ' ') > 0 OR statement ~ ' then insert values ')
    )
    SELECT flow.* FROM form, snowflake_id.list_flows(query, targets) AS flow
$$;

-- The flows in a clause that has no parentheses left. The results are where its own values go.
--
-- The lists are what the earlier parentheses held, and the statement is the clause's as it was written.
CREATE FUNCTION snowflake_id.clause_flows(
    clause text, results text[], statement text, lists text[], relations jsonb)
RETURNS SETOF snowflake_id.flow LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
DECLARE
    operand CONSTANT text := '[^ ]+(?: :: [^ ]+)*';
    names CONSTANT text := '[^ ]+(?: , [^ ]+)*';
    part text[];
    columns text[];
BEGIN
    -- These count wherever they stand. Two things that are compared hold the same kind of value.
    RETURN QUERY
        SELECT matched[1], NULL::text, 'casts a key to a type that is too narrow for it'
        FROM regexp_matches(clause, '([^ ]+)(?: :: [^ ]+)* :: #narrow', 'g') AS matched
        UNION ALL
        SELECT flow.*
        FROM regexp_matches(clause, format(' (%s) (?:[<>=]|[<>!]=|<>|in) (%1$s)', operand), 'g') AS matched,
             generate_series(1, 2) AS side,
             snowflake_id.value_flows(matched[side], split_part(matched[3 - side], ' ', 1), true) AS flow
        WHERE action IS NOT NULL;

    -- A condition, an order and a remainder pass no key on.
    clause := regexp_replace(clause, ' (if|elsif|when|while)( (?!then )[^ ]+)*', '', 'g');
    clause := regexp_replace(clause, ' (where|on|having|order|group|limit|for (update|share))\M'
        '( (?!(join|into|do|then|union|intersect|except|returning|using)( |$))[^ ]+)*', '', 'g');
    clause := regexp_replace(clause, format(' %s [%%&] [^ ]+', operand), ' 0', 'g');
    clause := regexp_replace(clause, '^( (then|else|exception|case [^ ]+ then|<< [^ ]+ >>))+', '');

    part := regexp_match(clause, ' (insert|update|merge) (?:into |only )?([^ ]+)(?: as [^ ]+)?(?: #(\d+))?');
    IF part IS NOT NULL THEN
        columns := ARRAY(SELECT jsonb_array_elements_text(relations -> split_part(part[2], '.', -1)));
        RETURN QUERY SELECT * FROM snowflake_id.write_flows(
            split_part(clause, ' returning ', 1), part[1], columns, lists[part[3]::integer], statement);
        clause := split_part(clause, ' ' || part[1] || ' ', 1)
                  || ' select ' || substring(clause FROM ' returning (.*)');
    END IF;

    IF clause ~ ' into ' THEN
        part := regexp_match(clause, format('^(.*) into (?:strict )?(%s)(.*)', names));
    ELSIF clause !~ '^ (select|with|return|perform|raise) ' THEN
        -- An assignment, a declaration with a value, a loop over a query, or a cursor.
        part := regexp_match(clause, format(
            '^( for| foreach| open|) (%s)(?: (?!(?::=|=|default|in|for) )[^ ]+){0,4} (?::=|=|default|in|for)( .*)', names));
    ELSE
        part := NULL;
    END IF;
    RETURN QUERY SELECT * FROM snowflake_id.list_flows(
        regexp_replace(coalesce(part[1] || part[3], clause), '^ (return|for|foreach|open)\M', ''),
        CASE WHEN part IS NOT NULL THEN string_to_array(regexp_replace(part[2], '[^ ]*\|', '', 'g'), ' , ')
             WHEN results[1] ^@ '#' OR clause ~ '^ (return|select|with) ' THEN results
             ELSE '{}' END);
END
$$;

-- The flows into a call's arguments, and what the call would do to a key.
CREATE FUNCTION snowflake_id.call_flows(callee text, arguments text, bits integer)
RETURNS SETOF snowflake_id.flow LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
DECLARE
    items CONSTANT text[] := regexp_split_to_array(btrim(arguments), ' (,|from|for) ');
    harm CONSTANT text := snowflake_id.harm_of_call(
        callee, ARRAY(SELECT substring(unnest(items) FROM '^''?(\d+)(?: :: |$)')::numeric), bits);
BEGIN
    RETURN QUERY
        SELECT source, CASE WHEN harm IS NULL THEN target END, harm
        FROM unnest(items) WITH ORDINALITY AS argument (item, place),
             regexp_match(item, '^(?:(?:[^ ]*[|.])?(\w+) (?:=>|:=) )?(.*)') AS named,
             format('%s(%s)', callee, coalesce(named[1], place || '/' || cardinality(items))) AS node,
             snowflake_id.value_flows(regexp_replace(named[2], '[^ ]+( :: [^ ]+)* [%&] ', '', 'g'), node, false)
        WHERE arguments !~ '^ select ';
END
$$;

-- The flows in a function's body.
--
-- Each pair of parentheses is read as a clause of its own, from the innermost out, and then stands in
-- the outer clause as one word.
CREATE FUNCTION snowflake_id.body_flows(
    body text, relations jsonb, arguments text[], results text[], narrow_types text, bits integer)
RETURNS SETOF snowflake_id.flow LANGUAGE plpgsql STABLE STRICT ROWS 100
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
SET enable_nestloop = on
AS $$
DECLARE
    statement text;
    words text[];
    word text;
    clause text;
    outer_clauses text[] := '{}';
    lists text[] := '{}';
    inside text;
    callee text;
BEGIN
    FOR statement, words IN SELECT * FROM snowflake_id.body_statements(body, relations, arguments) LOOP
        clause := '';
        FOR place IN 1..coalesce(cardinality(words), 0) LOOP
            word := words[place];
            IF word IN ('(', '[') THEN
                outer_clauses := outer_clauses || clause;
                clause := '';
                CONTINUE;
            ELSIF word IN (')', ']') AND outer_clauses <> '{}' THEN
                inside := clause;
                clause := outer_clauses[cardinality(outer_clauses)];
                outer_clauses := trim_array(outer_clauses, 1);
                callee := substring(clause FROM ' (?:[^ ]*[|.])?(\w+)$');
                IF callee = 'values' THEN
                    clause := left(clause, -6) || 'select' || inside || ' from';
                    CONTINUE;
                ELSIF inside ^@ ' select ' AND place = cardinality(words)
                      AND clause ~ '( return|^ for .* in| insert into [^ ]+( #\d+)?)$' THEN
                    clause := clause || inside;
                    CONTINUE;
                -- A subscript, the list of DISTINCT ON and that of a join's USING give no value.
                ELSIF word = ']' AND callee IS DISTINCT FROM 'array' OR clause LIKE '% distinct on'
                      OR callee = 'using' AND inside !~ '^ select ' THEN
                    clause := regexp_replace(clause, ' (on|using)$', '');
                    CONTINUE;
                END IF;

                lists := lists || inside;
                word := CASE WHEN inside ~ ' (select|returning) ' AND inside !~ ' from( ,|$)'
                             THEN '#query' ELSE '#' END || cardinality(lists);
                IF snowflake_id.is_keyword(callee) OR clause ~ ' insert into [^ ]+( as [^ ]+)?$' THEN
                    callee := NULL;
                ELSIF callee IS NOT NULL THEN
                    clause := regexp_replace(clause, ' [^ ]+$', '');
                END IF;
                RETURN QUERY SELECT * FROM snowflake_id.call_flows(callee, inside, bits);
                RETURN QUERY SELECT * FROM snowflake_id.clause_flows(
                    inside, array_fill(word, ARRAY[CASE WHEN callee IN ('coalesce', 'nullif', 'array') OR clause LIKE '% in'
                                                        THEN cardinality(string_to_array(inside, ' , ')) ELSE 1 END]),
                    statement, lists, relations);
                word := CASE
                    WHEN callee = 'cast' AND inside ~ format(' as %s$', narrow_types) OR callee ~ '^int[24]$'
                        THEN word || ' :: #narrow'
                    WHEN callee IN ('varchar', 'char', 'numeric', 'decimal') AND inside ~ '^ \d+( |$)'
                        THEN CASE WHEN split_part(inside, ' ', 2)::numeric < bits * log(2) THEN 'int4' ELSE 'text' END
                    WHEN NOT snowflake_id.passes_value_on(callee) THEN callee || '()'
                    ELSE word END;
            END IF;
            IF clause LIKE '% ::' AND word ~ format('^%s$', narrow_types) THEN
                word := '#narrow';
            ELSIF word IN ('*', '<<') THEN
                RETURN QUERY SELECT * FROM snowflake_id.call_flows(
                    word, concat(split_part(clause, ' ', -1), ' , ', words[place + 1]), bits);
            END IF;
            clause := clause || ' ' || word;
        END LOOP;
        RETURN QUERY SELECT * FROM snowflake_id.clause_flows(clause, results, statement, lists, relations);
    END LOOP;
END
$$;
