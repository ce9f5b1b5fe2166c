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

-- Whether a word is one that gives a statement its form, and so names no value.
CREATE FUNCTION snowflake_id.is_keyword(word text)
RETURNS boolean LANGUAGE sql IMMUTABLE STRICT
RETURN word = ANY (string_to_array(
    'and as by case default distinct do else elsif end except false for from group having if in '
    'insert intersect into join lateral limit materialized not null on or order perform return '
    'returning select set then true union update using values when where while with', ' '));

-- A function's body as words, with one spelling for what can be written in several ways.
--
-- A string becomes a quote and its number of digit places, unless it names a JSON field. One that may
-- be executed is read as code, after the word "execute". A quoted name that is spelled like a keyword
-- gets a dot in front.
CREATE FUNCTION snowflake_id.body_words(body text)
RETURNS text LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
DECLARE
    starts_sql CONSTANT text := CASE WHEN body ~* '\mexecute\M' THEN '^(execute$|e?''\s*(insert|update|merge|select|with)\s)' END;
    spelling text[];
BEGIN
    SELECT string_agg(CASE WHEN token ~ '^[eE]?''' AND is_executed THEN ' execute ' || translate(token, '''";%-$', '      ')
                           ELSE token END, '' ORDER BY place) INTO body
    FROM (SELECT *, bool_or(token ~* starts_sql) OVER (PARTITION BY statement) AS is_executed
          FROM (SELECT *, count(*) FILTER (WHERE lower(token) IN (';', 'then', 'loop')) OVER (ORDER BY place) AS statement
                FROM snowflake_id.tokens(body)) AS numbered) AS marked;

    SELECT ' ; ' || string_agg(CASE
               WHEN token ~ '^''\w+''$' AND previous IN ('->', '->>') THEN '@field.' || btrim(token, '''')
               WHEN token ~ '^[eE]?''' THEN '''' || length(regexp_replace(token, '[^09]', '', 'g'))
               WHEN token ~ '^"' AND snowflake_id.is_keyword(word) THEN '.' || word
               WHEN token ~ '^(["\w$]|[^[:ascii:]])' THEN word
               ELSE translate(token, '@#|', '~~~') END, ' ' ORDER BY place) || ' ; ' INTO body
    FROM (SELECT *, lag(token) OVER (ORDER BY place) AS previous FROM snowflake_id.tokens(body) WHERE token !~ '^\s') AS kept,
         snowflake_id.as_word(token) AS word;

    FOREACH spelling SLICE 1 IN ARRAY ARRAY[
        [' (strict|only|overriding \S+ value|\[ \])(?= )', ''],
        [' begin atomic ', ' begin '],
        [' return (query|next) ', ' return '],
        [' character( varying)? ', ' varchar '],
        [' double precision ', ' float8 '],
        [' is( not)? distinct from ', ' <> '],
        [' (\S+) between (\S+) and ', ' \1 >= \2 and \1 <= '],
        [' \( (\S+) \) \. ', ' \1.'],
        [' (\S+) % type ', ' = \1 '],
        [' alias for ', ' = '],
        [' fetch( \w+){0,2} (from|in) ', ' fetch '],
        [' within group \( order by ', ' + ( '],
        -- Brackets become parentheses, and the bounds of a loop are cast to integer.
        [' (array|,|\[) \[', ' \1 ('], [' \[', ' subscript ('], [' \]', ' )'],
        [' in((?: (?!loop |; )\S+)+ \. \.(?: (?!loop )\S+)+) loop ', ' in (\1 ) :: int loop '],
        -- A whole row is written as a star, with its table where that is plain.
        [' (;|\(|\)|return|in|union|all|into \S+) table ', ' \1 select * from '],
        [' (select|distinct|returning|,) \*(?= )', ' \1 .*'],
        [' select \.\*((?: into \S+(?: , \S+)*)? from ([\w.]+)(?: as)?(?: \w+)?)(?= (?:where|order|limit|into|loop|for|union|;|\)) )',
         ' select \2.*\1'],
        [' (insert into|update|delete from) ([\w.]+)((?: (?!returning |; )\S+)* returning) \.\*', ' \1 \2\3 \2.*'],
        [' (\(|,|using) (new|old)(?= [,;)] )', ' \1 row ( \2.* )'],
        [' (to_jsonb?|row_to_json) \( (\w+) \)', ' row ( \2.* )'],
        [' (insert(?: into \S+(?: as \S+)?)?)(?= (?:\( )?(?:values|select|with) )', ' \1 into #written.*']]
    LOOP
        body := regexp_replace(body, spelling[1], spelling[2], 'g');
    END LOOP;
    RETURN body;
END
$$;
