-- Follows the keys along the flows in the user's code, and doubts each narrow thing that they reach.

-- A regular expression for the names of the types that are too narrow for IDs of so many bits.
CREATE FUNCTION snowflake_id.narrow_type_words(bits integer)
RETURNS text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT concat('(?:[a-z0-9_]+[.])?(?:int|integer|smallint|real|float4|oid',
                  CASE WHEN bits > 53 THEN '|float8?' END,
                  (SELECT '|(?:varchar|char|numeric|decimal) [(] (?:' || string_agg(digits::text, '|') || ')(?: , [0-9]+)? [)]'
                   FROM generate_series(1, floor(bits * log(2))::integer) AS digits),
                  string_agg('|' || snowflake_id.literal_pattern(snowflake_id.as_word(typname)), ''), ')')
    FROM pg_type WHERE oid IN (SELECT snowflake_id.narrow_types())
$$;

-- The flows in the code that can meet a key, given the further functions and tables that have one.
--
-- The wide tables have a column that may be given a key, and pass it on. Each end but a column gets
-- the OID of its code in front, so that all of them make one graph.
CREATE FUNCTION snowflake_id.code_flows(plan snowflake_id.adoption, code snowflake_id.code[], keyed oid[], wide oid[])
RETURNS TABLE (classid oid, objid oid, source text, target text, action text) LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE mention AS MATERIALIZED (
        SELECT objid, unnest(named || run_for) AS id FROM unnest(code)
    ), call AS MATERIALIZED (
        -- A key may go into a function that is called, or through a wide table or a view that is written to.
        SELECT objid, id FROM mention WHERE id IN (SELECT objid FROM unnest(code) UNION ALL SELECT unnest(wide))
        UNION SELECT objid, oid FROM mention JOIN pg_rewrite ON (ev_class, rulename) = (id, '_RETURN') WHERE oid >= 16384
    ), concerned (objid) AS (
        SELECT objid FROM mention WHERE id IN (SELECT snowflake_id.with_readers(ARRAY(SELECT tbl FROM unnest(plan.columns)) || keyed::regclass[], false))
        UNION SELECT unnest(keyed)
        UNION SELECT link.id FROM concerned JOIN (TABLE call UNION ALL SELECT id, objid FROM call) AS link USING (objid)
    ), result (objid, nodes) AS MATERIALIZED (
        -- The columns of a view, of a default, or of the row type that a function returns.
        SELECT objid, array_agg(snowflake_id.column_node(attrelid, attname) ORDER BY attnum)
        FROM (SELECT oid, ev_class, NULL::smallint FROM pg_rewrite WHERE rulename = '_RETURN'
              UNION ALL SELECT oid, adrelid, adnum FROM pg_attrdef
              UNION ALL SELECT pg_proc.oid, typrelid, NULL FROM pg_proc JOIN pg_type ON pg_type.oid = prorettype
             ) AS filled (objid, attrelid, only_column)
        JOIN concerned USING (objid) JOIN pg_attribute USING (attrelid)
        WHERE attnum = coalesce(only_column, attnum) AND attnum > 0 AND NOT attisdropped GROUP BY objid
    ), found (classid, objid, prefix, flow) AS MATERIALIZED (
        SELECT classid, objid, objid || ':', snowflake_id.body_flows(routine, coalesce(nodes, ARRAY(
                   SELECT '$out' || output_rank FROM snowflake_id.routine_parameters(objid) WHERE output_rank > 0)),
                   (SELECT snowflake_id.narrow_type_words(snowflake_id.id_bits(plan.layout))), snowflake_id.id_bits(plan.layout))
        FROM (SELECT *, routine FROM unnest(code) AS routine) AS whole JOIN concerned USING (objid) LEFT JOIN result USING (objid)
        WHERE classid = 'pg_proc'::regclass
        UNION ALL
        SELECT classid, objid, concat(objid, '/', row_number() OVER (), ':'),
               snowflake_id.tree_flows(tree, relation, coalesce(nodes, '{}'), snowflake_id.id_bits(plan.layout))
        FROM snowflake_id.stored_trees() JOIN concerned USING (objid) LEFT JOIN result USING (objid)
        UNION ALL
        SELECT NULL, objid, objid || ':', (unnest(nodes), '$out1', NULL)::snowflake_id.flow FROM result
    )
    SELECT DISTINCT classid, objid, CASE WHEN source ^@ '@' THEN source ELSE prefix || source END,
           CASE WHEN target ^@ '@' THEN target ELSE prefix || target END, action
    FROM (SELECT classid, objid, prefix, (flow).* FROM found) AS flows
$$;

-- The arguments, results and variables of the user's functions that stay narrow.
--
-- A variable can't be widened from outside, so it has a remedy.
CREATE FUNCTION snowflake_id.narrow_variables(plan snowflake_id.adoption, code snowflake_id.code[])
RETURNS TABLE (routine oid, identifier text, words text[], full_name text, description text, remedy text)
LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    SELECT routine, CASE place WHEN 0 THEN proname::text ELSE name END,
           ARRAY[snowflake_id.as_word(name), '$' || input_rank, '$out' || output_rank], full_name,
           format('function %s %s', routine::regprocedure, CASE place WHEN 0 THEN format('returns %s', type)
               ELSE format('has the %s %s %s', type, CASE WHEN input_rank IS NULL THEN 'result' ELSE 'argument' END,
                           coalesce(quote_ident(name), '$' || place)) END),
           CASE WHEN type <> ALL ('{int2,int4,int2[],int4[]}'::regtype[]) THEN 'Change it to bigint.' END
    FROM snowflake_id.narrow_parameters(plan) JOIN pg_proc ON oid = routine WHERE NOT is_widened
    UNION ALL
    SELECT objid, variable, ARRAY[snowflake_id.as_word(variable), CASE WHEN declared[1] IN ('(', ',') THEN '*' END],
           concat(full_name, '.', variable),
           format('%s has the %s variable %s', object, lower(declared[3]), declared[2]), 'Declare it as bigint.'
    FROM unnest(code),
         regexp_matches(body, format(
             '(^|declare|[;(,]) ("[^"]+"|\S+) (?:constant )?(%s)(?: \[ \])?(?= (?:[;,)]|:=|=|default|not|primary) )',
             (SELECT snowflake_id.narrow_type_words(snowflake_id.id_bits(plan.layout)))), 'gi') AS declared,
         btrim(declared[2], '"') AS variable
    WHERE classid = 'pg_proc'::regclass AND lower(variable) NOT IN ('return', '::')
$$;

-- The code that would spoil a key, and the narrow columns, arguments and variables that would get one.
CREATE FUNCTION snowflake_id.code_doubts(plan snowflake_id.adoption, code snowflake_id.code[])
RETURNS SETOF snowflake_id.doubt LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    WITH RECURSIVE part AS MATERIALIZED (
        SELECT routine, name, type, schema, input_rank,
               routine || coalesce(':$' || input_rank, ':$out' || output_rank) AS node,
               ARRAY[routine || ':' || snowflake_id.as_word(name), routine || ':$out' || output_rank] AS other_nodes,
               (routine, place) IN (SELECT routine, unnest(places) FROM snowflake_id.widened_routines(plan)) AS is_widened
        FROM snowflake_id.user_routines(), snowflake_id.routine_parameters(routine)
    ), variable AS MATERIALIZED (
        SELECT declared.*, schema
        FROM snowflake_id.narrow_variables(plan, code) AS declared JOIN snowflake_id.user_routines() USING (routine)
    ), narrow AS MATERIALIZED (
        SELECT * FROM snowflake_id.narrow_columns(plan)
    ), carrier AS MATERIALIZED (
        -- The columns that pass on a key which they are given: those of views, and any number, string,
        -- array or composite that has room for it. JSON holds many things, so it is followed by field.
        SELECT tbl, attnum, attname::text AS identifier, schema_name AS schema, atttypid AS type,
               snowflake_id.column_node(tbl, attname) AS node,
               atttypid = 'int8'::regtype AND (tbl, attnum) NOT IN (
                   SELECT conrelid, unnest(conkey) FROM pg_constraint WHERE contype IN ('f', 'p')) AS is_loose
        FROM snowflake_id.user_tables('{r, p, v, m, c}') JOIN pg_attribute ON attrelid = tbl JOIN pg_type ON oid = atttypid
        WHERE attnum > 0 AND attinhcount = 0 AND (
            typcategory IN ('N', 'S', 'A', 'C') AND atttypid NOT IN (SELECT snowflake_id.narrow_types())
                AND (tbl, attnum) NOT IN (SELECT tbl, num FROM narrow)
            OR tbl IN (SELECT ev_class FROM pg_rewrite WHERE rulename = '_RETURN'))
    ), document AS MATERIALIZED (
        SELECT tbl, snowflake_id.column_node(tbl, attname) AS node
        FROM snowflake_id.user_tables() JOIN pg_attribute ON attrelid = tbl
        WHERE atttypid IN ('json'::regtype, 'jsonb'::regtype) AND attinhcount = 0
    ), implied (given, node, action) AS MATERIALIZED (
        -- Where else a value goes, with no code that says so. A composite may put it into any attribute.
        SELECT node, snowflake_id.column_node(attrelid, attname), 'may store a key in it'
        FROM (SELECT node, type FROM carrier UNION ALL SELECT node, type FROM part WHERE input_rank > 0) AS holder
        JOIN pg_type ON type IN (oid, typarray) JOIN pg_attribute ON attrelid = typrelid
        WHERE attrelid IN (SELECT tbl FROM snowflake_id.user_tables('{c}'))
        UNION ALL
        -- A foreign key repeats it.
        SELECT node, snowflake_id.column_node(narrow.tbl, col), 'stores a key in the column that it references'
        FROM pg_constraint CROSS JOIN unnest(conkey, confkey) AS pair (num, referenced)
        JOIN narrow ON (narrow.tbl, narrow.num) = (conrelid, pair.num)
        JOIN carrier ON (carrier.tbl, attnum) = (confrelid, referenced)
        UNION ALL
        -- A row that is stored as JSON has a field with the name of its key.
        SELECT node, '@field.' || col, NULL FROM document, (SELECT DISTINCT col FROM unnest(plan.keys)) AS keys
    ), identifier AS MATERIALIZED (
        SELECT identifier, schema FROM variable UNION SELECT name, schema FROM part UNION SELECT identifier, schema FROM carrier WHERE is_loose
    ), named AS MATERIALIZED (
        SELECT * FROM snowflake_id.keys_by_name(
            plan, ARRAY(SELECT identifier FROM identifier), ARRAY(SELECT schema FROM identifier))
        WHERE key IS NOT NULL
    ), keyed AS MATERIALIZED (
        SELECT routine, node, key FROM part LEFT JOIN named ON (identifier, named.schema, is_guess) = (name, part.schema, false)
        WHERE is_widened OR key IS NOT NULL AND type IN ('int8'::regtype, 'int8[]'::regtype)
        UNION ALL
        SELECT tbl::oid, node, key FROM carrier JOIN named USING (identifier, schema) WHERE is_loose AND NOT is_guess
    ), flow AS MATERIALIZED (
        SELECT *, substring(target FROM ':(.*[)])$') AS call
        FROM snowflake_id.code_flows(plan, code, ARRAY(SELECT routine FROM keyed),
                                     ARRAY(SELECT tbl::oid FROM carrier UNION SELECT tbl FROM document))
    ), field AS MATERIALIZED (
        SELECT DISTINCT split_part(source, '.', 2) AS name, name '' AS schema FROM flow WHERE source ^@ '@field.'
    ), callee AS MATERIALIZED (
        -- What a call can mean. It goes to a function that takes a bigint, if there is one.
        SELECT call, oid AS routine, parts[2] = '' AS is_result,
               oid || CASE parts[2] WHEN '' THEN ':$out' || output_rank ELSE ':$' || input_rank END AS node,
               type IN (SELECT snowflake_id.narrow_types()) AS is_narrow,
               bool_or(type = ANY ('{int8, int8[], numeric, float8, anyelement, anycompatible}'::regtype[]))
                   OVER (PARTITION BY call) AS takes_bigint
        FROM (SELECT call FROM flow UNION SELECT substring(source FROM ':(.*[)])$') FROM flow) AS calls
        CROSS JOIN regexp_match(call, '^(.*)[(](\w*)/?(\d*)[)]$') AS parts
        JOIN pg_proc ON CASE WHEN oid < 16384 THEN proname::text ELSE snowflake_id.as_word(proname) END = parts[1],
        snowflake_id.routine_parameters(oid)
        WHERE CASE WHEN parts[2] = '' THEN output_rank > 0 AND oid >= 16384
                   WHEN parts[3] = '' THEN snowflake_id.as_word(name) = parts[2]
                   WHEN mode = 'v' THEN input_rank <= parts[2]::integer
                   ELSE input_rank::text = parts[2] AND parts[3]::integer >= pronargs - pronargdefaults
                        AND (parts[3]::integer <= pronargs OR provariadic <> 0) END
    ), direct (classid, objid, source, target, action) AS MATERIALIZED (
        SELECT classid, objid, coalesce(result.node, source), target, action
        FROM flow LEFT JOIN callee AS result ON is_result AND result.call = substring(source FROM ':(.*[)])$')
        WHERE is_result OR source NOT LIKE '%()'
        UNION ALL
        -- A stored call that takes no bigint fails when its object is made again.
        SELECT classid, objid, source, CASE WHEN routine >= 16384 THEN node END,
               CASE WHEN is_result THEN 'compares with a key' ELSE format('passes a key to %s', routine::regprocedure) END
        FROM flow JOIN callee USING (call)
        WHERE CASE WHEN is_result OR node IN (SELECT node FROM keyed) THEN true
                   WHEN is_narrow THEN NOT takes_bigint AND classid = 'pg_proc'::regclass
                   ELSE routine >= 16384 END
        UNION ALL
        -- What is passed for a key stands for one.
        SELECT classid, objid, node, source, 'uses it for a key'
        FROM flow JOIN callee USING (call) WHERE NOT is_result AND node IN (SELECT node FROM keyed)
        UNION ALL
        SELECT NULL, NULL, unnest(ARRAY[node, other]), unnest(ARRAY[other, node]), NULL
        FROM part, unnest(other_nodes) AS other WHERE other <> node
    ), step AS MATERIALIZED (
        TABLE direct
        UNION ALL
        SELECT classid, objid, source, node, implied.action FROM direct JOIN implied ON given = target
    ), onward AS MATERIALIZED (
        -- The array hides a wild estimate of the rows, for which PostgreSQL 19 would set gigabytes aside.
        SELECT source, target FROM unnest(ARRAY(
            SELECT (source, target, action)::snowflake_id.flow FROM step
            WHERE NOT target ^@ '@' OR target ^@ '@field.' OR target IN (SELECT node FROM carrier)))
    ), reached (source, key) AS (
        SELECT snowflake_id.column_node(tbl, col) COLLATE "C", key COLLATE "C" FROM unnest(plan.columns)
        UNION SELECT node, key FROM keyed
        UNION SELECT '@field.' || identifier, key
              FROM snowflake_id.keys_by_name(plan, ARRAY(SELECT name FROM field), ARRAY(SELECT schema FROM field))
              WHERE key IS NOT NULL AND NOT is_guess
        UNION SELECT target, key FROM reached JOIN onward USING (source)
    ), taken AS MATERIALIZED (
        SELECT objid, object, full_name AS code_name, target, action,
               ', from ' || string_agg(DISTINCT nullif(key, 'a key'), ' or ') AS origin,
               bool_or(body ~* '[|][|]|concat|format') AS joins_texts
        FROM reached JOIN step USING (source) JOIN unnest(code) USING (classid, objid) GROUP BY 1, 2, 3, 4, 5
    ), length (digits) AS (
        SELECT ceil(snowflake_id.id_bits(plan.layout) * log(2))
    )
    SELECT code_name, concat(object, ' ', action), format('Change the code to allow for bigint, and for %s digits.', digits)
    FROM taken, length WHERE target IS NULL

    UNION ALL
    -- A text that a key just fits has no room for a prefix, or for a second key.
    SELECT snowflake_id.dotted_name(attrelid, attname),
           format('%s.%I is %s, but %s may store a key and more text in it%s',
                  attrelid::regclass, attname, format_type(atttypid, atttypmod), object, origin),
           'Give it a type that holds the new IDs.'
    FROM length, taken JOIN pg_attribute ON target = snowflake_id.column_node(attrelid, attname)
    WHERE joins_texts AND atttypid IN ('varchar'::regtype, 'bpchar'::regtype) AND atttypmod - 4 BETWEEN digits AND 2 * digits

    UNION ALL
    SELECT full_name, concat(description, ', but ', object, ' ', coalesce(action, 'stores a key in it'), origin), remedy
    FROM taken JOIN narrow ON target = snowflake_id.column_node(tbl, col)

    UNION ALL
    SELECT full_name, description || CASE WHEN action ^@ 'passes' THEN format(', to which %s passes a key', object)
                                          WHEN action ^@ 'compares' THEN format(', which %s compares with a key', object)
                                          ELSE ', which its body uses for a key' END, remedy
    FROM (SELECT *, routine || ':' || unnest(words) AS target FROM variable) AS variable JOIN taken USING (target)

    UNION ALL
    SELECT full_name, format('%s, but looks as if it holds %s', description, key), remedy
    FROM variable JOIN named USING (identifier, schema) WHERE NOT is_guess OR remedy IS NULL
$$;

-- The triggers that give a key its value whatever its default drew.
CREATE FUNCTION snowflake_id.trigger_doubts(plan snowflake_id.adoption, code snowflake_id.code[])
RETURNS SETOF snowflake_id.doubt LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    SELECT snowflake_id.dotted_name(tbl, tgname),
           format('trigger %I on %s sets %I, and so would replace the new IDs', tgname, tbl, col),
           'Drop the trigger, or have it set the key only when that is null.'
    FROM snowflake_id.key_members(plan.moving)
    -- The bits of FOR EACH ROW, BEFORE and INSERT.
    JOIN pg_trigger ON tgrelid = tbl AND tgtype & 7 = 7 AND tgparentid = 0 AND tgenabled <> 'D'
    JOIN unnest(code) ON (classid, objid) = ('pg_proc'::regclass, tgfoid),
    snowflake_id.body_words(concat(body, ' ; ', pg_get_triggerdef(pg_trigger.oid))) AS words,
    snowflake_id.literal_pattern('new.' || snowflake_id.as_word(col)) AS key
    WHERE words ~ format('(begin|;|then|else) %1$s :?= | into (strict )?%1$s ', key)
      AND words !~ format('%1$s is null|coalesce \( %1$s ', key)
$$;
