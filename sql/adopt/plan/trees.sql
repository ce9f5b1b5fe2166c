-- Reads where values go in a view, rule, policy or other expression, from its tree in the catalogs.
-- A value goes on to the node above it, unless that is known to give something small.

-- The nodes of a stored tree, each with its parent's field that it is in, and its own fields as text.
--
-- The queries are those that enclose it, from the innermost out.
CREATE FUNCTION snowflake_id.tree_nodes(tree pg_node_tree)
RETURNS TABLE (id integer, parent integer, field text, kind text, fields text, queries integer[])
LANGUAGE plpgsql IMMUTABLE STRICT
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
DECLARE
    piece text[];
    texts text[] := '{}';
    open_nodes integer[] := '{}';
BEGIN
    queries := '{}';
    FOR piece IN SELECT regexp_matches(tree::text, '([{}])((?:[^{}\\]|\\.)*)', 'g') LOOP
        IF piece[1] = '{' THEN
            texts := texts || piece[2];
            open_nodes := cardinality(texts) || open_nodes;
            queries := CASE WHEN piece[2] ^@ 'QUERY ' THEN open_nodes[1] || queries ELSE queries END;
        ELSE
            id := open_nodes[1];
            parent := open_nodes[2];
            open_nodes := open_nodes[2:];
            queries := array_remove(queries, id);
            field := split_part(split_part(texts[parent], ':', -1), ' ', 1);
            kind := split_part(texts[id], ' ', 1);
            fields := texts[id];
            RETURN NEXT;
            CONTINUE WHEN parent IS NULL;
            texts[parent] := texts[parent] || piece[2];
        END IF;
    END LOOP;
END
$$;

-- The value of one of a node's fields, or null.
CREATE FUNCTION snowflake_id.node_field(fields text, name text)
RETURNS text LANGUAGE sql IMMUTABLE
RETURN nullif(split_part(split_part(fields, ' :' || name || ' ', 2), ' ', 1), '');

-- The bytes in which a constant is stored. Those of a string start with four for its length.
CREATE FUNCTION snowflake_id.constant_bytes(fields text)
RETURNS TABLE (hex text, place bigint) LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    SELECT lpad(to_hex(byte::integer & 255), 2, '0'), place
    FROM string_to_table(substring(fields FROM '[[] (.*) []]'), ' ') WITH ORDINALITY AS bytes (byte, place);
END;

-- The size of an integer constant, or a string's number of places for digits.
--
-- Of the two orders that an integer's bytes may be in, the right one gives less.
CREATE FUNCTION snowflake_id.constant_size(fields text)
RETURNS numeric LANGUAGE sql IMMUTABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE
        WHEN snowflake_id.node_field(fields, 'consttype')::oid = 'text'::regtype
            THEN count(*) FILTER (WHERE place > 4 AND hex IN ('30', '39'))
        WHEN snowflake_id.node_field(fields, 'consttype')::oid = ANY ('{int2, int4, int8}'::regtype[])
            THEN least(abs(('x' || string_agg(hex, '' ORDER BY place DESC))::bit(64)::bigint::numeric),
                       abs(('x' || string_agg(hex, '' ORDER BY place))::bit(64)::bigint::numeric)) END
    FROM snowflake_id.constant_bytes(fields)
$$;

-- The flows in a stored tree on some relation. A view's query or a column's default gives the results.
CREATE FUNCTION snowflake_id.tree_flows(tree pg_node_tree, relation oid, results text[], bits integer)
RETURNS SETOF snowflake_id.flow LANGUAGE plpgsql STABLE STRICT ROWS 100
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
BEGIN RETURN QUERY
    WITH node AS MATERIALIZED (
        SELECT *, '#' || id AS word, row_number() OVER (PARTITION BY parent, field ORDER BY id) AS place,
               substring(fields FROM ' :[a-z]*resulttype ([0-9]+)')::regtype AS type,
               coalesce((SELECT proname FROM pg_proc WHERE oid = substring(fields FROM ' :(?:funcid|aggfnoid|winfnoid) ([0-9]+)')::oid),
                        (SELECT oprname FROM pg_operator WHERE oid = snowflake_id.node_field(fields, 'opno')::oid AND kind <> 'NULLIFEXPR'))::text AS callee,
               kind ~ 'COERCE|RELABEL' OR fields ~ ' :funcformat [12] '
                   OR snowflake_id.node_field(fields, 'funcid')::oid IN (SELECT castfunc FROM pg_cast) AS is_cast
        FROM snowflake_id.tree_nodes(tree)
    ), call AS MATERIALIZED (
        SELECT parent AS id, count(*) AS arity,
               array_agg(CASE kind WHEN 'CONST' THEN snowflake_id.constant_size(fields) END ORDER BY id) AS constants
        FROM node WHERE field IN ('arg', 'args') GROUP BY parent
    ), above AS MATERIALIZED (
        SELECT *, CASE WHEN is_cast AND fields !~ 'format 2 ' AND (type <> 'float8'::regtype OR field = 'expr') THEN
                       snowflake_id.base_type(type) = ANY ('{int2[], int4[]}'::regtype[])
                       OR snowflake_id.exact_bits(snowflake_id.base_type(type), coalesce(constants[2]::integer, -1)) < bits
                  END AS narrows,
               CASE WHEN is_cast THEN true
                    WHEN kind = 'SUBLINK' THEN fields ~ ' :subLinkType [456] '
                    WHEN kind = 'TARGETENTRY' THEN fields ~ ' :resjunk false'
                    WHEN kind ~ 'BOOL|NULLTEST|ARRAYOP|COMPARE' OR type = 'bool'::regtype THEN false
                    ELSE snowflake_id.passes_value_on(callee) IS NOT FALSE END AS passes_on
        FROM node LEFT JOIN call USING (id) WHERE id IN (SELECT parent FROM node)
    ), step AS MATERIALIZED (
        SELECT node.word AS below, node.field AS in_field, node.place AS position, node.fields AS own_fields, above.*
        FROM node JOIN above ON above.id = node.parent
        WHERE CASE above.kind WHEN 'QUERY' THEN node.field IN ('targetList', 'returningList')
                              WHEN 'CASEEXPR' THEN node.field <> 'arg' ELSE true END
    ), entry AS MATERIALIZED (
        -- The entries of range tables. A function that returns a table's rows stands for that table.
        SELECT id, parent, place, snowflake_id.node_field(fields, 'rtekind') AS entry_kind,
               snowflake_id.node_field(fields, 'ctename') AS cte,
               CASE WHEN fields ~ ' :rtekind 0 ' THEN snowflake_id.node_field(fields, 'relid')::oid
                    WHEN fields ~ ' :rtekind 3 ' THEN (
                        SELECT max(nullif(typrelid, 0)) FROM node AS called JOIN pg_type ON oid = type
                        WHERE called.parent IN (SELECT id FROM node AS listed WHERE listed.parent = node.id)) END AS tbl
        FROM node WHERE field = 'rtable'
    ), output (entry_id, number, word) AS MATERIALIZED (
        SELECT coalesce(entry.id, step.parent), position, below
        FROM step
        LEFT JOIN node AS definition ON (definition.id, definition.kind) = (step.parent, 'COMMONTABLEEXPR')
        LEFT JOIN entry ON cte = snowflake_id.node_field(definition.fields, 'ctename')
        WHERE step.kind = 'QUERY'
        UNION ALL
        SELECT parent, place, word FROM node WHERE field IN ('joinaliasvars', 'groupexprs')
    ), var AS MATERIALIZED (
        -- A column of a UNION comes from each of its halves. Outside any query, it is the relation's.
        SELECT word, snowflake_id.node_field(fields, 'varattno')::integer AS number, entry.id AS entry_id, entry_kind,
               CASE WHEN entry.id IS NULL THEN relation ELSE tbl END AS tbl
        FROM node
        LEFT JOIN entry ON entry.parent = queries[snowflake_id.node_field(fields, 'varlevelsup')::integer + 1]
            AND (entry.place = snowflake_id.node_field(fields, 'varno')::integer
                 OR entry.parent IN (SELECT parent FROM node WHERE field = 'setOperations'))
        WHERE kind = 'VAR'
    ), same (source, target) AS (
        -- These have the same value at both ends.
        SELECT below, word FROM step
        WHERE passes_on AND narrows IS NOT TRUE AND (is_cast OR kind ~ 'TARGETENTRY|SUBLINK|COALESCE|NULLIF|ARRAYEXPR')
           OR kind = 'QUERY' AND parent IN (SELECT id FROM node WHERE fields ~ ' :subLinkType [246] ')
        UNION ALL
        SELECT snowflake_id.column_node(tbl, attname), word
        FROM var JOIN pg_attribute ON (attrelid, attnum) = (tbl, number)
        UNION ALL
        SELECT below, results[position] FROM step WHERE (id, kind) = (1, 'QUERY') AND position <= cardinality(results)
        UNION ALL
        SELECT word, callee || '()' FROM node WHERE kind = 'FUNCEXPR' AND snowflake_id.node_field(fields, 'funcid')::oid >= 16384
        UNION ALL
        -- So have the two sides of a comparison, of which IN has one in its subquery.
        SELECT below, word || '=' FROM step WHERE callee IN ('=', '<>', '<', '>', '<=', '>=')
        UNION ALL
        SELECT query.word, test.word || '=' FROM node AS test JOIN node AS query USING (parent)
        WHERE (test.field, query.field) = ('testexpr', 'subselect')
    )
    SELECT source, target, 'uses it for a key' FROM same
    UNION ALL SELECT target, source, 'uses it for a key' FROM same
    UNION ALL SELECT below, word, NULL FROM step WHERE passes_on
    UNION ALL SELECT output.word, var.word, NULL FROM var JOIN output USING (entry_id) WHERE var.number IN (0, output.number)
    UNION ALL SELECT '#' || entry_id, word, NULL FROM var WHERE entry_kind IN ('3', '4', '5') AND tbl IS NULL
    UNION ALL SELECT snowflake_id.column_node(tbl, attname), word, NULL
              FROM var JOIN pg_attribute ON attrelid = tbl WHERE number = 0
    UNION ALL SELECT query.word, part.word, NULL FROM node AS query, node AS part
              WHERE query.fields ~ ' :subLinkType 5 ' AND part.fields ~ '^PARAM :paramkind 3 '
    UNION ALL SELECT below, format('%s(%s)', callee, coalesce(snowflake_id.as_word(snowflake_id.node_field(own_fields, 'name')), position || '/' || arity)), NULL
              FROM step WHERE kind = 'FUNCEXPR' AND snowflake_id.node_field(fields, 'funcid')::oid >= 16384
    UNION ALL SELECT unnest(ARRAY[word, results[1]]), unnest(ARRAY[results[1], word]), NULL
              FROM node WHERE id = 1 AND kind <> 'QUERY' AND cardinality(results) > 0
    UNION ALL
    -- What a rule stores.
    SELECT node.word, snowflake_id.column_node(tbl, attname), NULL
    FROM node
    JOIN node AS query ON query.id = node.queries[1]
    JOIN entry ON (entry.parent, entry.place) = (query.id, snowflake_id.node_field(query.fields, 'resultRelation')::integer)
    JOIN pg_attribute ON (attrelid, attnum) = (tbl, snowflake_id.node_field(node.fields, 'resno')::smallint)
    WHERE node.field IN ('targetList', 'onConflictSet')
    -- A row's values go to the attributes of its type, and a JSON field's value to the operator that reads it.
    UNION ALL SELECT below, snowflake_id.column_node(attrelid, attname), NULL
              FROM step JOIN pg_type ON oid = snowflake_id.node_field(fields, 'row_typeid')::oid
              JOIN pg_attribute ON (attrelid, attnum) = (typrelid, position)
    UNION ALL SELECT '@field.' || encode(decode(string_agg(hex, '' ORDER BY byte.place), 'hex'), 'escape'), word, NULL
              FROM step, snowflake_id.constant_bytes(own_fields) AS byte
              WHERE callee IN ('->', '->>') AND own_fields ~ '^CONST :consttype 25 ' AND byte.place > 4 GROUP BY word
    UNION ALL SELECT below, NULL, 'casts a key to a type that is too narrow for it' FROM step WHERE narrows
    UNION ALL SELECT word, NULL, 'casts a value to integer where it stands for a key' FROM above WHERE narrows
    UNION ALL SELECT below, NULL, harm FROM step, snowflake_id.harm_of_call(callee, constants::text[], bits) AS harm
              WHERE harm IS NOT NULL AND type <> 'numeric'::regtype;
END
$$;
