-- Judges what the user's code does with a key, from what flows.sql reads in it.

CREATE FUNCTION snowflake_id.narrow_type_words()
RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT concat('(?:[a-z0-9_]+[.])?(?:int|integer|smallint|real|float4|oid', string_agg('|' || replace(snowflake_id.as_word(typname), '$', '[$]'), ''), ')')
    FROM pg_type WHERE oid IN (SELECT snowflake_id.narrow_types())
$$;
COMMENT ON FUNCTION snowflake_id.narrow_type_words IS 'a regular expression for the names of the types that are too narrow for any ID';

CREATE FUNCTION snowflake_id.relation_word(relation oid)
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
    SELECT split_part(snowflake_id.as_word(relname), '.', -1) FROM pg_class WHERE oid = relation
$$;
COMMENT ON FUNCTION snowflake_id.relation_word IS 'a relation''s name as key_flows() reads it';

CREATE FUNCTION snowflake_id.key_columns(plan snowflake_id.adoption, code snowflake_id.code[])
RETURNS TABLE (tbl oid, col name) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE reading AS MATERIALIZED (
        SELECT ev_class AS view, body, named, refobjid AS tbl, attname AS col
        FROM unnest(code)
        JOIN pg_rewrite ON (classid, objid) = (pg_rewrite.tableoid, oid) AND rulename = '_RETURN'
        JOIN pg_depend USING (classid, objid)
        JOIN pg_attribute ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, attrelid, attnum)
    ), held (tbl, col) AS (
        SELECT tbl::oid, col FROM unnest(plan.holders)
        UNION
        SELECT view, (SELECT attname FROM pg_attribute WHERE (attrelid, attnum) = (view, place))
        FROM held JOIN reading USING (tbl, col),
             snowflake_id.key_flows(body, ARRAY(SELECT snowflake_id.relation_word(unnest(named))),
                                    ARRAY[snowflake_id.relation_word(tbl) || '.' || snowflake_id.as_word(col)], '{}', 'int4', 0)
        WHERE kind = 'result'
    )
    TABLE held
$$;
COMMENT ON FUNCTION snowflake_id.key_columns IS 'the columns that hold a key, and the columns of views that show one';

CREATE FUNCTION snowflake_id.code_flows(plan snowflake_id.adoption, code snowflake_id.code[], variables jsonb)
RETURNS TABLE (classid oid, objid oid, object text, full_name text, named oid[], run_for oid[], columns text[], flow snowflake_id.flow)
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH relation AS MATERIALIZED (
        SELECT classid, objid, tbl, snowflake_id.relation_word(tbl) AS word FROM unnest(code), unnest(named) AS tbl
        UNION ALL
        SELECT classid, objid, unnest(run_for), 'new' FROM unnest(code)
        UNION ALL
        SELECT 'pg_proc'::regclass, tgfoid, tgrelid, snowflake_id.as_word(transition)
        FROM pg_trigger, unnest(ARRAY[tgoldtable, tgnewtable]) AS transition WHERE transition IS NOT NULL
    ), scope AS MATERIALIZED (
        SELECT classid, objid, array_agg(DISTINCT word) AS relations,
               array_agg(DISTINCT word || '.' || snowflake_id.as_word(col)) FILTER (WHERE col IS NOT NULL) AS columns
        FROM relation LEFT JOIN snowflake_id.key_columns(plan, code) USING (tbl) GROUP BY 1, 2
    ), readable AS MATERIALIZED (
        SELECT *, ARRAY(SELECT jsonb_array_elements_text(variables -> objid::text) WHERE classid = 'pg_proc'::regclass) AS holding
        FROM unnest(code) LEFT JOIN scope USING (classid, objid)
    )
    SELECT DISTINCT classid, objid, object, full_name, named, run_for, columns, flow
    FROM (SELECT * FROM readable WHERE columns IS NOT NULL OR holding <> '{}') AS concerned,
         snowflake_id.key_flows(body, coalesce(relations, '{}'), coalesce(columns, '{}'), holding,
                                (SELECT snowflake_id.narrow_type_words()), ceil(snowflake_id.id_bits(plan.layout) * log(2))::integer) AS flow
$$;
COMMENT ON FUNCTION snowflake_id.code_flows IS 'where each piece of code puts a key, given for each function the arguments that hold one';

-- A variable can't be widened from outside, so it has a remedy.
CREATE FUNCTION snowflake_id.narrow_slots(plan snowflake_id.adoption, code snowflake_id.code[])
RETURNS TABLE (routine oid, identifier text, words text[], input_rank integer, output_rank integer, full_name text, description text, remedy text)
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    SELECT routine, CASE place WHEN 0 THEN proname::text ELSE name END, ARRAY[snowflake_id.as_word(name), '$' || input_rank],
           input_rank, output_rank, full_name,
           format('function %s %s', routine::regprocedure, CASE
               WHEN place = 0 THEN format('returns %s', type)
               ELSE format('has the %s %s %s', type, CASE WHEN input_rank IS NULL THEN 'result' ELSE 'argument' END,
                           coalesce(quote_ident(name), '$' || place)) END),
           CASE WHEN NOT can_widen THEN 'Change it to bigint.' END
    FROM snowflake_id.narrow_parts() JOIN pg_proc ON oid = routine
    WHERE (routine, place) NOT IN (SELECT * FROM snowflake_id.widened_parts(plan))
    UNION ALL
    SELECT objid, variable, ARRAY[snowflake_id.as_word(variable)], NULL, NULL, concat(full_name, '.', variable),
           format('%s has the %s variable %s', object, lower(declared[2]), declared[1]), 'Declare it as bigint.'
    FROM unnest(code),
         regexp_matches(body, format('(?:^|declare|;) ("[^"]+"|\S+) (?:constant )?(%s)(?: \[ \])?(?= (?:;|:=|=|default|not) )',
                                     (SELECT snowflake_id.narrow_type_words())), 'gi') AS declared,
         btrim(declared[1], '"') AS variable
    WHERE classid = 'pg_proc'::regclass AND lower(variable) <> 'return'
$$;
COMMENT ON FUNCTION snowflake_id.narrow_slots IS 'the arguments, results and variables of functions that stay narrow';

CREATE FUNCTION snowflake_id.key_arguments(plan snowflake_id.adoption)
RETURNS jsonb LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH part AS MATERIALIZED (
        SELECT routine, place, name, type, input_rank FROM snowflake_id.user_routines(), snowflake_id.routine_parts(routine) WHERE input_rank IS NOT NULL
    )
    SELECT coalesce(jsonb_object_agg(routine, words), '{}') FROM (
        SELECT routine, jsonb_agg(word) AS words
        FROM part, unnest(ARRAY[snowflake_id.as_word(name), '$' || input_rank]) AS word
        WHERE word IS NOT NULL AND ((routine, place) IN (SELECT * FROM snowflake_id.widened_parts(plan))
           OR type IN ('int8'::regtype, 'int8[]'::regtype)
              AND name IN (SELECT identifier FROM snowflake_id.keys_by_name(plan, ARRAY(SELECT name FROM part)) WHERE NOT is_guess))
        GROUP BY routine) AS each
$$;
COMMENT ON FUNCTION snowflake_id.key_arguments IS 'for each function, the arguments that will be bigint and hold a key';

CREATE FUNCTION snowflake_id.called_arguments(call snowflake_id.flow)
RETURNS TABLE (routine oid, input_rank integer, name text, type oid) LANGUAGE sql STABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
    SELECT oid, input_rank, name, type
    FROM pg_proc, snowflake_id.routine_parts(oid) AS taken
    WHERE proname = call.target::name AND call.places BETWEEN pronargs - pronargdefaults AND pronargs
      AND coalesce(snowflake_id.as_word(name) = call.part, call.part IS NULL AND input_rank = call.place)
$$;
COMMENT ON FUNCTION snowflake_id.called_arguments IS 'the argument that takes the key, in each function that a call can mean';

CREATE FUNCTION snowflake_id.passed_arguments(plan snowflake_id.adoption, code snowflake_id.code[], variables jsonb)
RETURNS TABLE (routine oid, word text) LANGUAGE sql STABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT routine, word
    FROM (SELECT DISTINCT flow FROM snowflake_id.code_flows(plan, code, variables) WHERE (flow).kind = 'argument') AS call,
         snowflake_id.called_arguments(flow), unnest(ARRAY[snowflake_id.as_word(name), '$' || input_rank]) AS word
    -- The lowest OID of an object that did not come with PostgreSQL is 16384.
    WHERE routine >= 16384 AND word IS NOT NULL AND type NOT IN (SELECT snowflake_id.narrow_types())
$$;
COMMENT ON FUNCTION snowflake_id.passed_arguments IS 'the arguments that are wide enough for a key, and to which some code passes one';

CREATE FUNCTION snowflake_id.reached_arguments(plan snowflake_id.adoption, code snowflake_id.code[])
RETURNS jsonb LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE named (variables) AS MATERIALIZED (
        SELECT snowflake_id.key_arguments(plan)
    ), reached (routine, word) AS (
        SELECT routine, word COLLATE "C" FROM named, snowflake_id.passed_arguments(plan, code, variables)
        UNION
        SELECT further.routine, further.word
        FROM reached, snowflake_id.passed_arguments(
            plan, ARRAY(SELECT piece FROM unnest(code) AS piece WHERE (classid, objid) = ('pg_proc'::regclass, reached.routine)),
            jsonb_build_object(reached.routine, ARRAY[reached.word])) AS further
    )
    SELECT coalesce(jsonb_object_agg(routine, words), '{}') FROM (
        SELECT routine, jsonb_agg(word) AS words
        FROM (TABLE reached UNION SELECT key::oid, jsonb_array_elements_text(value) FROM named, jsonb_each(variables)) AS held
        GROUP BY routine) AS each
$$;
COMMENT ON FUNCTION snowflake_id.reached_arguments IS 'key_arguments(), and those that get a key through any chain of calls';

CREATE FUNCTION snowflake_id.takes_only_narrow(call snowflake_id.flow)
RETURNS TABLE (routine oid, input_rank integer) LANGUAGE sql STABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
    WITH candidate AS (SELECT * FROM snowflake_id.called_arguments(call))
    SELECT routine, input_rank FROM candidate
    WHERE type IN (SELECT snowflake_id.narrow_types())
      AND NOT EXISTS (SELECT FROM candidate WHERE type = ANY ('{int8, int8[], numeric, float8, anyelement, anycompatible}'::regtype[]))
$$;
COMMENT ON FUNCTION snowflake_id.takes_only_narrow IS 'the functions that a call can mean, if none of them takes a bigint where it passes a key';

CREATE FUNCTION snowflake_id.code_doubts(plan snowflake_id.adoption, code snowflake_id.code[])
RETURNS SETOF snowflake_id.doubt LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH found AS MATERIALIZED (
        SELECT classid, objid, object, full_name AS code_name, named, run_for, columns, flow, (flow).*, classid = 'pg_proc'::regclass AS in_function
        FROM snowflake_id.code_flows(plan, code, snowflake_id.reached_arguments(plan, code))
    ), slot AS MATERIALIZED (
        SELECT * FROM snowflake_id.narrow_slots(plan, code)
    ), passed AS MATERIALIZED (
        -- Anywhere else, such a call fails when its object is made again.
        SELECT object, code_name, routine, input_rank
        FROM (SELECT * FROM found WHERE kind = 'argument' AND in_function) AS call, snowflake_id.takes_only_narrow(flow)
    ), written AS MATERIALIZED (
        SELECT * FROM found, unnest(CASE target WHEN 'new' THEN run_for ELSE named END) AS tbl
        WHERE kind IN ('column', 'row') AND target IN ('new', snowflake_id.relation_word(tbl))
    )
    SELECT code_name, format('%s %s', object, CASE kind WHEN 'cut' THEN format('cuts a key short with %s()', target)
                                                        WHEN 'product' THEN 'multiplies a key beyond the range of bigint'
                                                        WHEN 'compared with cast' THEN 'casts a value to integer where it stands for a key'
                                                        ELSE 'casts a key to a type that is too narrow for it' END),
           format('Change it to allow for bigint, and for %s digits.', ceil(snowflake_id.id_bits(plan.layout) * log(2)))
    FROM found
    WHERE CASE kind WHEN 'product' THEN target::numeric > 2 ^ (63 - snowflake_id.id_bits(plan.layout))
                    WHEN 'float' THEN snowflake_id.id_bits(plan.layout) > 53
                    ELSE kind IN ('cast', 'cut', 'compared with cast') END

    UNION ALL
    SELECT code_name, format('%s passes a key to %s', object, routine::regprocedure), 'Call a function that takes bigint.'
    FROM passed WHERE routine NOT IN (SELECT routine FROM snowflake_id.user_routines())

    UNION ALL
    SELECT full_name, format('%s, to which %s passes a key', description, object), remedy FROM passed JOIN slot USING (routine, input_rank)

    UNION ALL
    SELECT full_name, format('%s, which its body uses for a key', description), remedy
    FROM found JOIN slot ON in_function AND routine = objid
    WHERE kind IN ('variable', 'compared') AND target = ANY (words) OR kind = 'result' AND place = output_rank
       OR words[1] IN (SELECT split_part(unnest(columns), '.', 2))

    UNION ALL
    SELECT full_name, format('%s, which %s compares with a key', description, object), remedy
    FROM found JOIN slot ON kind = 'compared' AND target = snowflake_id.as_word(identifier) || '()' AND words[1] IS NULL

    UNION ALL
    SELECT full_name, format('%s, but looks as if it holds %s', description, key), remedy
    FROM slot JOIN snowflake_id.keys_by_name(plan, ARRAY(SELECT identifier FROM slot)) USING (identifier)
    WHERE NOT is_guess OR NOT only_in_own_table AND remedy IS NULL

    UNION ALL
    SELECT full_name, format('%s, but %s stores a key in it', description, object), remedy
    FROM written JOIN snowflake_id.short_columns(plan) AS short ON short.tbl = written.tbl
    WHERE CASE WHEN kind = 'row' THEN snowflake_id.as_word(col) IN (SELECT split_part(unnest(columns), '.', 2))
               WHEN part IS NOT NULL THEN snowflake_id.as_word(col) = part
               ELSE place = (SELECT count(*) FROM pg_attribute WHERE attrelid = short.tbl AND attnum BETWEEN 1 AND num AND NOT attisdropped) END
$$;
COMMENT ON FUNCTION snowflake_id.code_doubts IS 'the code that narrows a key, and the narrow columns, arguments and variables that it puts one in';

CREATE FUNCTION snowflake_id.trigger_doubts(plan snowflake_id.adoption, code snowflake_id.code[])
RETURNS SETOF snowflake_id.doubt LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    SELECT snowflake_id.dotted_name(tbl, tgname), format('trigger %I on %s sets %I, and so would replace the new IDs', tgname, tbl, col),
           'Drop the trigger, or have it set the key only when that is null.'
    FROM snowflake_id.key_members(plan.moving)
    -- The bits of FOR EACH ROW, BEFORE and INSERT.
    JOIN pg_trigger ON tgrelid = tbl AND tgtype & 7 = 7 AND tgparentid = 0 AND tgenabled <> 'D'
    JOIN unnest(code) ON (classid, objid) = ('pg_proc'::regclass, tgfoid),
    snowflake_id.code_words(concat(body, ' ; ', pg_get_triggerdef(pg_trigger.oid))) AS words,
    snowflake_id.literal_pattern('new.' || snowflake_id.as_word(col)) AS key
    WHERE words ~ format('(begin|;|then|else) %1$s :?= | into (strict )?%1$s ', key) AND words !~ format('%1$s is null|coalesce \( %1$s ', key)
$$;
COMMENT ON FUNCTION snowflake_id.trigger_doubts IS 'the triggers that give a key its value whatever its default drew';
