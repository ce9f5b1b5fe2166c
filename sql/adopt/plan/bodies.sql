-- Looks up the words that are the ends of the flows in flows.sql. They become:
--
--     @16384.id          a column of the relation with that OID
--     @field.user_id     that field of any JSON value
--     total, $1          a variable or an argument; $out1 is the function's first result
--     .total             a field of any record or subquery
--     4#3, 4#as.total    an end that belongs to the fourth statement

-- The flows in a function's body. A name that can mean several things is a source in all of them.
CREATE FUNCTION snowflake_id.body_flows(routine snowflake_id.code, results text[], narrow_types text, bits integer)
RETURNS SETOF snowflake_id.flow LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    WITH statement AS MATERIALIZED (
        SELECT number, statement
        FROM regexp_replace(snowflake_id.body_words(routine.body),
                            format(' :: %1$s(?= )| as %1$s(?= \))', narrow_types), ' :: #narrow', 'g') AS words,
             regexp_split_to_table(words, ' (;|begin|declare|loop)(?= )') WITH ORDINALITY AS statements (statement, number)
    ), word AS MATERIALIZED (
        SELECT number, place, word, lag(word) OVER in_order AS previous,
               coalesce(nullif(lead(word) OVER in_order, 'as'), lead(word, 2) OVER in_order, '') AS following
        FROM statement, string_to_table(btrim(statement), ' ') WITH ORDINALITY AS words (word, place)
        WINDOW in_order AS (PARTITION BY number ORDER BY place)
    ), col AS MATERIALIZED (
        SELECT relation, node, split_part(node, '.', -1) AS name,
               row_number() OVER (PARTITION BY relation, attrelid ORDER BY attnum) AS position
        FROM (SELECT oid, relname FROM pg_class WHERE oid = ANY (routine.named)
              UNION SELECT tgrelid, unnest(ARRAY['new', 'old', tgoldtable, tgnewtable]) FROM pg_trigger
                    WHERE tgrelid = ANY (routine.run_for) AND tgfoid = routine.objid) AS named (attrelid, relname)
        JOIN pg_attribute USING (attrelid),
        split_part(snowflake_id.as_word(relname), '.', -1) AS relation, snowflake_id.column_node(attrelid, attname) AS node
        WHERE attrelid = ANY (routine.named || routine.run_for) AND attnum > 0 AND NOT attisdropped
    ), mention AS MATERIALIZED (
        SELECT *, place = 2 AND following IN ('', '%', ':=', '=', 'default') AS is_row_type
        FROM word JOIN statement USING (number), split_part(word, '.', -1) AS relation WHERE relation IN (SELECT relation FROM col)
    ), scope (number, qualifier, relation) AS MATERIALIZED (
        -- The table of an INSERT is not among those that its values come from.
        SELECT number, unnest(ARRAY[nullif(following, ''), CASE WHEN previous IN ('into', 'update') THEN '#written' END,
                   CASE WHEN previous <> 'into' OR statement ~ ' (returning|conflict|merge) ' THEN '' END]), relation
        FROM mention WHERE previous IN ('from', 'join', 'using', 'into', 'update', ',')
        UNION
        SELECT number, qualifier, relation FROM statement, (
            SELECT relation, relation FROM col UNION SELECT previous, relation FROM mention WHERE is_row_type
        ) AS everywhere (qualifier, relation)
    ), dynamic AS MATERIALIZED (
        SELECT *, number IN (SELECT number FROM scope WHERE qualifier = '#written') AS is_known
        FROM statement WHERE statement ~ ' execute '
    ), spelled_out AS (
        -- A star, or a row variable that is filled, becomes its columns if their order is certain.
        SELECT number, place, string_agg(qualifier || '.' || name, ' , ' ORDER BY position) AS columns
        FROM (SELECT DISTINCT number, place, qualifier, name, position
              FROM (SELECT *, coalesce(substring(word FROM '([^.]+)\.\*$'), word) AS qualifier FROM word) AS whole_row
              JOIN statement USING (number) JOIN scope USING (number, qualifier) JOIN col USING (relation)
              WHERE CASE WHEN word LIKE '%.*' THEN previous IN ('select', 'distinct', 'returning', 'into', ',', '(') AND following !~ '^[<>=!]'
                         WHEN word IN (SELECT previous FROM mention WHERE is_row_type) THEN previous IN ('into', 'for')
                             OR statement ~ (' ' || word || '( \S+){0,3} (:?=|default) (row )?\( (?!select )') END) AS listed
        GROUP BY number, place HAVING count(*) = max(position)
    ), flow AS MATERIALIZED (
        SELECT DISTINCT number, flow.*
        FROM (SELECT number, ' ' || string_agg(coalesce(columns, word), ' ' ORDER BY place) AS whole
              FROM word LEFT JOIN spelled_out USING (number, place) GROUP BY number) AS statements,
             snowflake_id.statement_flows(whole, results, bits) AS flow
    ), used AS MATERIALIZED (
        SELECT number, word, name, qualifier, CASE
            WHEN word ~ '^(@|\$\w+$)|[)]$' THEN 'itself'
            WHEN qualifier IN ('#variable', snowflake_id.as_word(split_part(routine.full_name, '.', -1))) THEN 'variable'
            WHEN qualifier = '#as' THEN 'alias'
            WHEN qualifier = '' THEN CASE WHEN word ^@ '#' THEN 'part' ELSE 'unqualified' END
            WHEN (number, qualifier) IN (SELECT number, qualifier FROM scope) THEN NULL
            -- The columns of a table that the body creates count as variables.
            WHEN qualifier = '#written' THEN 'variable' ELSE 'field' END AS kind
        FROM (SELECT number, source FROM flow UNION SELECT number, target FROM flow) AS ends (number, word),
             split_part(word, '.', -1) AS name, split_part(word, '.', -2) AS qualifier
        WHERE word ~ '^([@#$.].|[a-z_])' AND word <> '#narrow' AND NOT snowflake_id.is_keyword(word)
    ), in_scope AS MATERIALIZED (
        SELECT number, word, node, qualifier <> '' OR count(*) OVER (PARTITION BY number, word) = 1
        FROM used JOIN scope USING (number, qualifier) JOIN col USING (relation) WHERE used.name IN (col.name, '*')
    ), meaning (number, word, node, may_be_target) AS MATERIALIZED (
        TABLE in_scope
        UNION
        SELECT number, word, node, false FROM used, col WHERE kind = 'field' AND used.name IN (col.name, '*')
        UNION
        SELECT number, word, node, true FROM used JOIN col ON word = format('#row.%s(%s)', relation, position)
        UNION
        SELECT number, word, unnest(CASE kind
            WHEN 'itself' THEN ARRAY[word] WHEN 'part' THEN ARRAY[number || word] WHEN 'field' THEN ARRAY['.' || name]
            WHEN 'alias' THEN ARRAY[number || word, number || '#as.*', '.' || name, '.*'] ELSE ARRAY[name] END),
               (number, word) NOT IN (SELECT number, word FROM in_scope)
        FROM used WHERE kind IS NOT NULL
        UNION
        -- A field that is neither a column nor an alias may be any part of its record.
        SELECT number, word, unnest(ARRAY[number || '#rows', CASE WHEN kind = 'unqualified' THEN number || '#as.' || name
            WHEN name NOT IN (SELECT name FROM col UNION SELECT word FROM word WHERE previous = 'as') THEN qualifier END]), false
        FROM used WHERE kind IN ('unqualified', 'field')
    )
    SELECT origin.node, goal.node, action
    FROM flow JOIN meaning AS origin ON (origin.number, origin.word) = (flow.number, source)
    LEFT JOIN meaning AS goal ON (goal.number, goal.word, goal.may_be_target) = (flow.number, target, true)
    WHERE goal.node IS NOT NULL OR target IS NULL AND action IS NOT NULL
    UNION ALL
    -- A statement that only runs a variable is covered by the one that has put a known table's name there.
    SELECT number || '#any', NULL, 'may store a key in a table whose name it computes'
    FROM dynamic
    WHERE NOT is_known AND (statement ~ ' (insert|update|merge) '
                            OR statement !~ ' (select|delete|notify) ' AND NOT EXISTS (SELECT FROM dynamic WHERE is_known))
$$;
