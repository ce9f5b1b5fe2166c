-- Refuses a call that leaves the layout out where the IDs have another one than the default.
--
-- The default of each such argument is a call of one of the last three functions here. They are
-- IMMUTABLE, so the planner runs them once, while it plans the caller's statement, and never for a
-- layout that is written out. They return the same value whenever they return.
--
-- SQL can't see which column a call is applied to. So a statement is refused if its text, with that
-- of the views and functions that it uses, names both a column of another layout and its table.

-- It errs on the side of too many: every word, as it stands and folded, and all text between double quotes.
CREATE FUNCTION snowflake_id.names_in(code text)
RETURNS name[] LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    words CONSTANT text[] := regexp_split_to_array(code COLLATE "C", '[[:space:]!-#%-/:-@[-^`{-~]+');
BEGIN
    RETURN ARRAY(SELECT unnest(words || string_to_array(code, '"'))::name
                 UNION SELECT lower(unnest(words) COLLATE "C")::name
                 UNION SELECT replace(regexp_split_to_table(code COLLATE "C", '(?<!")"(?!")'), '""', '"')::name
                       WHERE strpos(code, '""') > 0);
END
$$;
COMMENT ON FUNCTION snowflake_id.names_in IS 'the names that some SQL may use';

CREATE FUNCTION snowflake_id.code_behind(names name[])
RETURNS text LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
BEGIN
    -- The lowest OID of an object that did not come with PostgreSQL is 16384.
    RETURN (SELECT string_agg(code, E'\n') FROM (
        SELECT pg_get_viewdef(oid) FROM pg_class WHERE relname = ANY (names) AND relkind = 'v' AND oid >= 16384
        UNION ALL
        SELECT coalesce(pg_get_function_sqlbody(oid), prosrc) FROM pg_proc
        WHERE proname = ANY (names) AND oid >= 16384 AND NOT starts_with(proname, 'snowflake_')
          AND prolang = (SELECT oid FROM pg_language WHERE lanname = 'sql')
        UNION ALL
        SELECT statement FROM pg_prepared_statements WHERE 'execute' = ANY (names) AND name::name = ANY (names)
    ) AS behind (code));
END
$$;
COMMENT ON FUNCTION snowflake_id.code_behind IS 'the text of the views, SQL functions and prepared statements with some names';

CREATE FUNCTION snowflake_id.names_used_by(code text)
RETURNS name[] LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    names name[] := '{}';
    further name[] := snowflake_id.names_in(code);
BEGIN
    WHILE further <> '{}' LOOP
        names := names || further;
        further := snowflake_id.names_in(snowflake_id.code_behind(further));
        EXIT WHEN further IS NULL;
        further := ARRAY(SELECT unnest(further) EXCEPT SELECT unnest(names));
    END LOOP;
    RETURN names;
END
$$;
COMMENT ON FUNCTION snowflake_id.names_used_by IS 'the names in some SQL, and in the code behind those names';

CREATE FUNCTION snowflake_id.running_statements()
RETURNS text[] LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
DECLARE
    statements text[] := ARRAY[current_query()];
    context text;
BEGIN
    -- A client may send several at once. They stay together if they have quotes that this can't follow.
    IF strpos(current_query(), ';') > 0 AND current_query() !~ '\\|/\*|\$\w*\$' THEN
        statements := ARRAY(SELECT (regexp_matches(current_query(), '(?:''[^'']*''|"[^"]*"|--[^\n]*|[^;''"])+', 'g'))[1]);
    END IF;
    -- The context has those that PL/pgSQL functions are running.
    GET DIAGNOSTICS context = PG_CONTEXT;
    RETURN statements || nullif(btrim(regexp_replace(context, '^PL/pgSQL function .*$', '', 'gn'), E'\n'), '');
END
$$;
COMMENT ON FUNCTION snowflake_id.running_statements IS 'the text of each statement that may be the one being planned';

CREATE FUNCTION snowflake_id.require_named_layouts(names name[], harmless text[])
RETURNS void LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
SET jit = off
AS $$
DECLARE
    other record;
BEGIN
    SELECT format('%s.%I', attrelid::regclass, attname) AS name, layout INTO other
    FROM pg_class JOIN pg_attribute ON attrelid = oid,
         unnest(snowflake_id.column_layouts(attrelid, attname)) AS layout
    WHERE relname = ANY (names) AND attname = ANY (names) AND relkind IN ('r', 'p', 'f') AND oid >= 16384
      AND NOT pg_is_other_temp_schema(relnamespace) AND layout <> ALL (harmless);
    IF FOUND THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('column %s holds IDs in layout "%s", but a function was called without a layout',
                             other.name, other.layout),
            HINT = format('Pass %L as the last argument of each call that is meant for that column, '
                          'and ''twitter'' in the other calls.', other.layout);
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.require_named_layouts IS 'refuses if some names include a table and its column of any other layout';

CREATE FUNCTION snowflake_id.require_layouts(harmless text[])
RETURNS boolean LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    callers CONSTANT name[] := '{snowflake_timestamp, snowflake_decode, snowflake_during, snowflake_make,
                                 snowflake_min_id, snowflake_max_id, snowflake_to_uuid}';
    statement text;
    names name[];
BEGIN
    -- A dump turns the setting off, and must restore whatever it holds.
    IF current_setting('check_function_bodies') = 'off' OR NOT snowflake_id.some_default_names_a_layout() THEN
        RETURN true;
    END IF;
    FOREACH statement IN ARRAY snowflake_id.running_statements() LOOP
        names := snowflake_id.names_used_by(statement);
        -- A call that is not in the text is a table's own, as in a constraint, and must not stop an insert.
        IF names && callers THEN
            PERFORM snowflake_id.require_named_layouts(names, harmless);
        END IF;
    END LOOP;
    RETURN true;
END
$$;
COMMENT ON FUNCTION snowflake_id.require_layouts IS 'true, unless the statement names a column of any other layout';

-- snowflake_decode() tells an ID of js53 by its value, which is exact, when it gets 'default'.
CREATE FUNCTION snowflake_id.assumed_for_ids()
RETURNS snowflake_layout LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
AS $$
BEGIN
    RETURN CASE WHEN snowflake_id.require_layouts('{twitter,js53}') THEN 'default' END;
END
$$;
COMMENT ON FUNCTION snowflake_id.assumed_for_ids IS 'the layout of a call that reads an ID, and names none';

CREATE FUNCTION snowflake_id.assumed_for_bounds()
RETURNS snowflake_layout LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
AS $$
BEGIN
    RETURN CASE WHEN snowflake_id.require_layouts('{twitter}') THEN 'twitter' END;
END
$$;
COMMENT ON FUNCTION snowflake_id.assumed_for_bounds IS 'the layout of a call that makes a bound, and names none';

CREATE FUNCTION snowflake_id.assumed_for_ranges()
RETURNS snowflake_layout LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
AS $$
BEGIN
    RETURN CASE WHEN snowflake_id.require_layouts('{twitter}') THEN 'default' END;
END
$$;
COMMENT ON FUNCTION snowflake_id.assumed_for_ranges IS 'the layout of a call that both makes bounds and reads an ID, and names none';
