-- What an online adoption builds beside the objects that it replaces. A shadow is the bigint column
-- that takes a narrow column's place. A copy is an index or a constraint on the shadows.
--
-- A function that takes the plan is called a fixed number of times. One that is called for each table
-- or index takes only what concerns that object, so planning takes time in step with their number.

-- The name of an object that an online adoption makes.
CREATE FUNCTION snowflake_id.online_name(tag text, stem text, purpose text)
RETURNS name LANGUAGE sql STABLE STRICT
RETURN snowflake_id.with_suffix(stem, concat('_sf', tag, snowflake_id.digest(concat(stem, ' ', purpose), 6)));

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

-- Each narrow column, and the name and type of its shadow.
CREATE FUNCTION snowflake_id.shadows(plan snowflake_id.adoption)
RETURNS TABLE (tbl regclass, col name, num smallint, shadow name, wide_type regtype) LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    -- Two tables' shadows differ in name, or a NATURAL JOIN would compare them before they are filled.
    -- Those of an adoption that 0.2.0 began are named after the column alone.
    SELECT tbl, col, num,
           coalesce((SELECT attname FROM pg_attribute WHERE (attrelid, attname) = (tbl, snowflake_id.online_name(tag, col, 'shadow'))),
                    snowflake_id.online_name(tag, col, format('shadow in %s', tbl))),
           CASE WHEN type = ANY ('{int2[],int4[]}'::regtype[]) THEN 'int8[]' ELSE 'int8' END::regtype
    FROM unnest(plan.narrow), snowflake_id.online_tag(plan.keys[1]) AS tag
    ORDER BY tbl::text COLLATE "C", num
$$;

CREATE TYPE snowflake_id.shadowed_table AS (
    tbl regclass,
    schema regnamespace,
    owner regrole,
    -- The narrow columns in their order, and the name and type of each one's shadow.
    cols name[],
    shadows name[],
    wide_types regtype[],
    -- From each column to its shadow, for with_names_replaced().
    new_names jsonb,
    -- The name of the trigger, the function and the check that keep the shadows in step.
    sync_name name
);
COMMENT ON TYPE snowflake_id.shadowed_table IS 'a table that an online adoption gives shadows';

-- Each table that gets shadows.
CREATE FUNCTION snowflake_id.shadowed_tables(plan snowflake_id.adoption)
RETURNS SETOF snowflake_id.shadowed_table LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    -- Triggers fire in the order of their names. The one that sets the shadows must see what the
    -- others have set, and a tilde sorts after every other ASCII character.
    SELECT tbl, relnamespace, relowner, array_agg(col ORDER BY num), array_agg(shadow ORDER BY num),
           array_agg(wide_type ORDER BY num), jsonb_object_agg(quote_ident(col), quote_ident(shadow)),
           snowflake_id.online_name(tag, '~' || relname, string_agg(col, ' ' ORDER BY num))
    FROM snowflake_id.shadows(plan) JOIN pg_class ON oid = tbl, snowflake_id.online_tag(plan.keys[1]) AS tag
    GROUP BY tbl, relname, relnamespace, relowner, tag
$$;

-- Each index on a narrow column, and the name of its copy.
CREATE FUNCTION snowflake_id.index_copies(plan snowflake_id.adoption)
RETURNS TABLE (tbl regclass, original regclass, copy name) LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
-- A copy is named after its definition, which must print alike in every session.
SET TimeZone = UTC
AS $$
    SELECT indrelid, indexrelid, snowflake_id.online_name(tag, relname, pg_get_indexdef(indexrelid))
    FROM pg_index JOIN pg_class ON oid = indexrelid, snowflake_id.online_tag(plan.keys[1]) AS tag
    WHERE indexrelid IN (SELECT snowflake_id.narrow_indexes(plan))
$$;

-- Each check, foreign key and NOT NULL on a narrow column, and its copy.
--
-- The original is null for the check that stands for NOT NULL. PostgreSQL takes that check as proof,
-- and so sets NOT NULL without reading the table.
CREATE FUNCTION snowflake_id.constraint_copies(plan snowflake_id.adoption)
RETURNS TABLE (tbl regclass, referenced regclass, original oid, copy name, definition text, validated boolean)
LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET TimeZone = UTC
AS $$
    WITH original AS MATERIALIZED (
        SELECT *, regexp_replace(pg_get_constraintdef(oid), ' NOT VALID$', '') AS whole
        FROM pg_constraint
        WHERE oid IN (SELECT objid FROM snowflake_id.narrow_dependencies(plan) WHERE classid = 'pg_constraint'::regclass)
          AND contype IN ('c', 'f') AND snowflake_id.tag_in(conname) IS NULL
    ), shadowed AS MATERIALIZED (
        SELECT * FROM snowflake_id.shadowed_tables(plan)
    )
    SELECT conrelid, nullif(confrelid, 0), oid, snowflake_id.online_name(tag, conname, whole),
           CASE contype WHEN 'c' THEN snowflake_id.with_names_replaced(whole, own.new_names) ELSE concat(
               -- Only the second list in parentheses names columns of the referenced table.
               (SELECT string_agg(coalesce(CASE lists WHEN 1 THEN other.new_names ELSE own.new_names END ->> token, token),
                                  '' ORDER BY place)
                FROM (SELECT *, count(*) FILTER (WHERE token = ')') OVER (ORDER BY place) AS lists
                      FROM snowflake_id.tokens(whole)) AS counted),
               -- SET CONSTRAINTS names the original, so the copy must not be the stricter one.
               CASE WHEN condeferrable AND NOT condeferred THEN ' INITIALLY DEFERRED' END) END,
           convalidated
    FROM original
    LEFT JOIN shadowed AS own ON own.tbl::oid = conrelid
    LEFT JOIN shadowed AS other ON other.tbl::oid = confrelid,
    snowflake_id.online_tag(plan.keys[1]) AS tag
    UNION ALL
    SELECT tbl, NULL, NULL, snowflake_id.online_name(tag, col, 'not null'), format('CHECK (%I IS NOT NULL)', shadow), true
    FROM snowflake_id.shadows(plan) JOIN pg_attribute ON (attrelid, attnum) = (tbl, num), snowflake_id.online_tag(plan.keys[1]) AS tag
    WHERE attnotnull
$$;
