-- Where values go in one statement of a function's body, of which PostgreSQL keeps only the text.
--
-- The rule is that every value in a statement may flow into every variable and written column that
-- it names. Only a few plain forms, which clause_flows() lists, are known to do less. So code in any
-- other form causes a doubt too many, rather than one too few.
--
-- A statement comes from body_words(), with a space before each word. A flow's ends are words too.
-- bodies.sql looks them up, and uses.sql follows the keys along them.
--
--     id, o.id, o.*             a name as the statement has it
--     #variable.a, #written.a   a variable, or a column of the table that is written
--     #as.a, #rows              a query's column a, or any column of VALUES or of a function in FROM
--     #any                      every value of a statement that is in no plain form
--     #3, #query3               what a pair of parentheses holds
--     f(2/3), f()               the second of three arguments in a call of f, and the call's result
--     #row.t(2)                 the second value of a row that is cast to the type t

-- The flows from a query, or from a bare list of values, to some targets and to its columns' names.
--
-- Where the values can be paired with the targets, a value that is one name also stands for its
-- target, so a flow leads back to it. A comparison gives only a truth value.
CREATE FUNCTION snowflake_id.list_flows(query text, targets text[])
RETURNS SETOF snowflake_id.flow LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
DECLARE
    half text;
    items text[];
    names text[];
    is_paired boolean;
BEGIN
    FOREACH half IN ARRAY regexp_split_to_array(query, ' (union|intersect|except)( all)?(?= )') LOOP
        items := regexp_split_to_array(
            regexp_replace(half, '^.* (select|values|returning)( distinct)?(?= )| from .*', '', 'g'), ' ,');
        names := coalesce(names, ARRAY(
            SELECT concat('#as.', substring(unnest(items) FROM '(?:^|[^-+*/~]) (?:\S*\.)?(\w+)(?: :: \S+)*$'))
            WHERE half ~ ' (select|returning) '));
        is_paired := concat(items, targets) !~ '\.\*' AND (cardinality(items) = cardinality(targets)
            OR cardinality(items) < cardinality(targets) AND half ~ ' (select|values) ');
        RETURN QUERY
            SELECT flow.*
            FROM unnest(items) WITH ORDINALITY AS listed (item, place),
                 string_to_array(btrim(regexp_replace(item, ' (::|as) \S+', '', 'g')), ' ') AS words,
                 LATERAL (
                     SELECT word, target, NULL FROM unnest(words) AS word, unnest(
                         CASE WHEN is_paired THEN targets[place:place] ELSE targets END || names[place:place]) AS target
                     UNION ALL
                     SELECT targets[place], words[1], 'uses it for a key'
                     WHERE is_paired AND cardinality(words) = 1 AND item !~ '#narrow'
                     UNION ALL
                     SELECT targets[place], NULL, 'casts a value to integer where it stands for a key'
                     WHERE is_paired AND item ~ '^ (?![\d'']|null )\S+ :: #narrow') AS flow
            WHERE NOT words && '{=, <, >, <=, >=, <>, !=, is, in, like, and, or}';
    END LOOP;
END
$$;

-- The flows in a clause of a statement that has no parentheses left. Its own values go to the results.
CREATE FUNCTION snowflake_id.clause_flows(clause text, results text[], bits integer)
RETURNS SETOF snowflake_id.flow LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
DECLARE
    operand CONSTANT text := '[^ *]+(?: :: \S+)*';
    names CONSTANT text := '\S+(?: , \S+)*';
    before_bare_name CONSTANT text := '(?<![^ ])(?=\w+( |$))';
    is_value boolean := results[1] ^@ '#';
    sources text;
    found text[];
BEGIN
    -- A narrow cast or a large factor spoils a key wherever it stands. A remainder is small.
    RETURN QUERY
        SELECT string_to_table(cast_of[1], ' '), NULL, 'casts a key to a type that is too narrow for it'
        FROM regexp_matches(clause, '(case .* end|\S+)(?: :: \S+)* :: #narrow', 'g') AS cast_of
        UNION ALL
        SELECT unnest(product), NULL::text, snowflake_id.harm_of_call(product[2], product[1:1] || product[3], bits)
        FROM regexp_matches(clause, '(\S+)(?: :: bigint)? (\*|<<) (\S+)', 'g') AS product;
    clause := regexp_replace(clause, format(' %s [%%&] (?!\d{10})\S+', operand), ' 0', 'g');

    -- Two things that are compared hold the same kind of value, though a column after < or > may be
    -- a mere limit.
    RETURN QUERY
        SELECT flow.*
        FROM regexp_matches(clause, format('( %s) ([<>=]|[<>!]=|<>|in)( %1$s)', operand), 'g') AS sides,
             generate_series(1, 3, 2) AS side,
             snowflake_id.list_flows(CASE WHEN sides[2] ~ '^[<>]=?$' THEN regexp_replace(sides[side], '^ (\S*\.)?(?=[a-z_]\w*( |$))', ' #variable.')
                                          ELSE sides[side] END, ARRAY[split_part(sides[4 - side], ' ', 2)]) AS flow
        WHERE action IS NOT NULL;

    -- A condition or an order passes no value on.
    clause := regexp_replace(clause, ' (if|elsif|case|when|while)\M( (?!then )\S+)*| (distinct on|using) #\d+', '', 'g');
    clause := regexp_replace(clause, format(' (where|on|having)( (?!, |%1$s)\S+)+| (order by|group by|limit|for update|for share)( (?!%1$s)\S+)*',
                                            '(join|into|do|union|intersect|except|returning) '), '', 'g');
    clause := regexp_replace(clause, '^( ((then|else|exception)\M|<< \S+ >>))+| insert into \S+( as \S+)?', '', 'g');

    -- Tables and plain subqueries pass their columns on by name. Other rows may go by any name.
    sources := regexp_replace(clause, ' (select|set|values|returning|:=)( (?!from )\S+)*', '', 'g');
    RETURN QUERY
        SELECT word, '#rows', NULL
        FROM string_to_table(regexp_replace(sources, '(from|join|,) [\w.]+( as)?(?= #\d)', '.*', 'g'), ' ') AS word
        WHERE sources ~ ' (with|from|using) (.* )?(#\d|\w+\(\))' AND word ~ '^#(query)?\d|[)*]$';

    -- An assignment, a declaration with a value, a cursor, or a loop over a query.
    found := regexp_match(clause, format('^(?: for| foreach| open)? (%s)(?: (?!%2$s )\S+){0,4} %2$s( .*)',
                                         names, '(?::=|=|default|in|for)'));
    IF NOT is_value AND clause !~ '^ (select|with|into|update|return|perform|raise) ' AND found IS NOT NULL THEN
        results := string_to_array(regexp_replace(found[1], before_bare_name, '#variable.', 'g'), ' , ');
        clause := found[2];
        is_value := true;
    END IF;

    -- The forms that store: SET a = x, b = y; INTO a, b, which an INSERT has become; and a bare value.
    -- ON CONFLICT DO UPDATE and RETURNING each start a clause of their own.
    FOREACH clause IN ARRAY regexp_split_to_array(clause, ' do(?= )|(?= returning )') LOOP
        found := regexp_match(clause, format('^(.*) into (%s)(.*)', names));
        IF clause ~ ' update (.* )?set ' THEN
            RETURN QUERY
                SELECT flow.*
                FROM regexp_matches(split_part(substring(clause FROM ' set( .*)'), ' from ', 1), ' (\S+) =([^,]*[^, ])', 'g') AS assigned,
                     snowflake_id.list_flows(assigned[2], ARRAY['#written.' || split_part(ltrim(assigned[1], '.'), '.', 1)]) AS flow;
        ELSIF found IS NOT NULL THEN
            RETURN QUERY SELECT * FROM snowflake_id.list_flows(
                found[1] || found[3], string_to_array(regexp_replace(found[2], before_bare_name, '#variable.', 'g'), ' , '));
        ELSIF is_value OR clause ~ '^ (return|returning|select|with|values) ' THEN
            RETURN QUERY SELECT * FROM snowflake_id.list_flows(
                regexp_replace(clause, '^ return ', ' '),
                CASE WHEN clause ~ '^ return (?!select |with |execute )' THEN '{$out1}' ELSE results END);
        -- These store nothing, and nor does a statement that is as short as a declaration without a value.
        ELSIF clause !~ '^ (perform|raise|assert|delete) |^( (?!call )\S+){0,4}$' THEN
            RETURN QUERY SELECT string_to_table(clause, ' '), '#any', NULL;
        END IF;
    END LOOP;
END
$$;

-- The flows in a statement. The results are those of its function.
--
-- Each pair of parentheses is read as a clause of its own, from the innermost out, and then stands in
-- the outer clause as one word.
CREATE FUNCTION snowflake_id.statement_flows(statement text, results text[], bits integer)
RETURNS SETOF snowflake_id.flow LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
DECLARE
    after text := statement;
    before text := '';
    inside text;
    callee text;
    row_type text;
    word text;
    items text[];
    parts text[];
BEGIN
    FOR pair IN 2..cardinality(string_to_array(statement, ' )')) LOOP
        before := before || split_part(after, ' )', 1);
        after := substr(after, strpos(after, ' )') + 2);
        inside := split_part(before, ' (', -1);
        before := left(before, -length(inside) - 2);
        word := CASE WHEN inside ~ ' (select|insert|update|delete) ' THEN '#query' ELSE '#' END || pair;

        -- A list of columns becomes INTO, a row that is returned a SELECT, and rows of VALUES a UNION.
        -- A whole query needs no parentheses.
        IF before ~ ' insert into \S+( as \S+)?$' THEN
            word := 'into' || regexp_replace(inside, ' (?!, )(\.?[^ .]+)\S*', ' #written.\1', 'g');
        ELSIF after = '' AND (before LIKE '% return row' OR before LIKE '% return' AND word !~ 'query' AND inside LIKE '% , %') THEN
            before := regexp_replace(before, ' row$', '');
            word := 'select' || inside;
        ELSIF before LIKE '% values' OR word ^@ '#query' AND after = '' AND before ~ ' (return|for \S+ in|#written\S+)$' THEN
            word := btrim(inside);
            after := regexp_replace(after, '^ , \(', ' union values (');
        ELSE
            callee := substring(before FROM ' (?:[\w.]*\.)?(\w+)$');
            callee := CASE WHEN NOT snowflake_id.is_keyword(callee) THEN callee END;
            items := CASE WHEN word ^@ '#query' THEN ARRAY[inside] ELSE regexp_split_to_array(inside, ' (,|from|for)(?= )') END;
            row_type := CASE WHEN callee = 'row' OR callee IS NULL AND cardinality(items) > 1
                             THEN substring(after FROM '^ (?:::|as) (?:\S*\.)?(\w+)') END;
            parts := ARRAY(SELECT concat(word, '/' || place) FROM generate_subscripts(items, 1) AS place);
            IF cardinality(items) = 1 OR before ~ ' (in|coalesce|nullif|array)$' THEN
                parts := array_fill(word, ARRAY[cardinality(items)]);
            END IF;
            RETURN QUERY
                SELECT * FROM snowflake_id.clause_flows(array_to_string(items, ' ,'), parts, bits)
                UNION ALL
                SELECT part, target, NULL
                FROM unnest(parts, items) WITH ORDINALITY AS argument (part, item, place),
                     coalesce(substring(item FROM '^ (\w+) (?:=>|:=) '), place || '/' || cardinality(items)) AS name,
                     unnest(ARRAY[word, '#as.' || callee, callee || '(' || name || ')',
                                  '#row.' || row_type || '(' || place || ')']) AS target
                WHERE target IS NOT NULL
                UNION ALL
                SELECT unnest(parts), NULL, harm FROM snowflake_id.harm_of_call(callee, items, bits) AS harm
                WHERE harm IS NOT NULL;
            before := CASE WHEN callee IS NULL THEN before ELSE regexp_replace(before, ' \S+$', '') END;
            -- An element stands for its array.
            CONTINUE WHEN callee = 'subscript';
            word := CASE WHEN callee = 'cast' AND inside LIKE '% #narrow' OR callee IN ('int2', 'int4') THEN word || ' :: #narrow'
                         WHEN NOT snowflake_id.passes_value_on(callee) THEN callee || '()'
                         ELSE word END;
        END IF;
        before := before || ' ' || word;
    END LOOP;
    RETURN QUERY SELECT * FROM snowflake_id.clause_flows(before || after, results, bits);

    -- MERGE, SQL in strings and SET (a, b) are no plain forms, whatever their parts look like.
    items := string_to_array(concat(statement, before, after), ' ');
    RETURN QUERY
        SELECT unnest(items), '#any', NULL WHERE statement ~ ' (merge|execute) | set (.* , )?\( [\w ,]* \) = '
        UNION ALL
        SELECT '#any', unnest(ARRAY['#variable.' || item, '#written.' || split_part(item, '.', -1)]), 'may store a key in it'
        FROM unnest(items) AS item WHERE item ~ '^(\.?\w+|#written.*)$'
        UNION ALL
        SELECT '#any', unnest(results), NULL WHERE statement ~ ' return execute '
        UNION ALL
        SELECT '#any', string_to_table(substring(statement FROM ' into (new\.\S+(?: , new\.\S+)*)'), ' , '), NULL;
END
$$;
