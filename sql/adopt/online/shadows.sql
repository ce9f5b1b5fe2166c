-- What an online adoption builds beside the objects that it replaces. A shadow is the bigint column
-- that takes a narrow column's place. A copy is an index or a constraint on the shadows.

CREATE FUNCTION snowflake_id.shadows(plan snowflake_id.adoption)
RETURNS TABLE (tbl regclass, col name, num smallint, shadow name) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT tbl, col, num, snowflake_id.online_name(plan, col, 'shadow') FROM unnest(plan.narrow) ORDER BY tbl, num
$$;
COMMENT ON FUNCTION snowflake_id.shadows IS 'each narrow column, and the name of its shadow';

CREATE FUNCTION snowflake_id.shadowed_tables(plan snowflake_id.adoption)
RETURNS TABLE (tbl regclass, schema regnamespace, owner regrole, cols name[], shadows name[], sync_name name)
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- Triggers fire in the order of their names. The one that sets the shadows must see what the
    -- others have set, and a tilde sorts after every other ASCII character.
    SELECT tbl, relnamespace, relowner, array_agg(col ORDER BY num), array_agg(shadow ORDER BY num),
           snowflake_id.online_name(plan, '~' || relname, string_agg(col, ' ' ORDER BY num))
    FROM snowflake_id.shadows(plan) JOIN pg_class ON oid = tbl
    GROUP BY tbl, relname, relnamespace, relowner
$$;
COMMENT ON FUNCTION snowflake_id.shadowed_tables IS
    'each table with shadows, and the name of the trigger, function and check that keep them in step';

-- The pattern cuts SQL, as PostgreSQL prints it, into tokens. A name that can't be a column's stays
-- in one token with what shows that, such as the :: before a type or the parenthesis after a function.
CREATE FUNCTION snowflake_id.on_shadows(definition text, plan snowflake_id.adoption, tbl regclass)
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    SELECT coalesce(string_agg(coalesce(quote_ident(shadow), token[1]), '' ORDER BY place), '')
    FROM regexp_matches(definition,
             '''(?:[^'']|'''')*'''
             '|(?:::|USING |TABLESPACE |COLLATE |EXTRACT\()?(?:\.?(?:"(?:[^"]|"")*"|\w+))+'
             '(?:\(|(?:\(\d\))? with(?:out)? time zone| precision| varying)?'
             '|.', 'g') WITH ORDINALITY AS tokens (token, place)
    LEFT JOIN snowflake_id.shadows(plan) AS shadowed ON shadowed.tbl = $3 AND quote_ident(col) = token[1]
$$;
COMMENT ON FUNCTION snowflake_id.on_shadows IS 'a definition, with the shadows of a table in place of its narrow columns';

CREATE FUNCTION snowflake_id.column_list(tbl regclass, nums smallint[])
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT string_agg(quote_ident(attname), ', ' ORDER BY array_position(nums, attnum))
    FROM pg_attribute WHERE attrelid = tbl AND attnum = ANY (nums)
$$;
COMMENT ON FUNCTION snowflake_id.column_list IS 'some columns of a table, as a constraint lists them';

CREATE FUNCTION snowflake_id.index_copies(plan snowflake_id.adoption)
RETURNS TABLE (tbl regclass, original regclass, name name, copy name) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
-- A copy is named after its definition, which must print alike in every session.
SET quote_all_identifiers = off
SET TimeZone = UTC
SET DateStyle = ISO
SET IntervalStyle = postgres
SET extra_float_digits = 3
AS $$
    SELECT indrelid, indexrelid, relname, snowflake_id.online_name(plan, relname, pg_get_indexdef(indexrelid))
    FROM pg_index JOIN pg_class ON oid = indexrelid
    WHERE indexrelid IN (SELECT snowflake_id.narrow_indexes(plan))
$$;
COMMENT ON FUNCTION snowflake_id.index_copies IS 'each index on a narrow column, and the name of its copy';

-- The original is null for the check that stands for NOT NULL. PostgreSQL takes that check as proof,
-- and so sets NOT NULL without reading the table.
CREATE FUNCTION snowflake_id.constraint_copies(plan snowflake_id.adoption)
RETURNS TABLE (tbl regclass, referenced regclass, original oid, copy name, definition text, validated boolean)
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET quote_all_identifiers = off
SET TimeZone = UTC
SET DateStyle = ISO
SET IntervalStyle = postgres
SET extra_float_digits = 3
AS $$
    WITH original AS MATERIALIZED (
        SELECT *, regexp_replace(pg_get_constraintdef(oid), ' NOT VALID$', '') AS whole,
               snowflake_id.column_list(conrelid, conkey) AS own, snowflake_id.column_list(confrelid, confkey) AS theirs
        FROM pg_constraint
        WHERE oid IN (SELECT objid FROM snowflake_id.narrow_dependencies(plan) WHERE classid = 'pg_constraint'::regclass)
          AND contype IN ('c', 'f') AND snowflake_id.tag_in(conname) IS NULL
    )
    SELECT conrelid, nullif(confrelid, 0), oid, snowflake_id.online_name(plan, conname, whole),
           CASE contype WHEN 'c' THEN snowflake_id.on_shadows(whole, plan, conrelid) ELSE
               format('FOREIGN KEY (%s) REFERENCES %s(%s)%s%s',
                      snowflake_id.on_shadows(own, plan, conrelid), confrelid::regclass,
                      snowflake_id.on_shadows(theirs, plan, confrelid),
                      snowflake_id.on_shadows(
                          substr(whole, length(format('FOREIGN KEY (%s) REFERENCES %s(%s)', own, confrelid::regclass, theirs)) + 1),
                          plan, conrelid),
                      -- SET CONSTRAINTS names the original, so the copy must not be the stricter one.
                      CASE WHEN condeferrable AND NOT condeferred THEN ' INITIALLY DEFERRED' END) END,
           convalidated
    FROM original
    UNION ALL
    SELECT tbl, NULL, NULL, snowflake_id.online_name(plan, col, 'not null'), format('CHECK (%I IS NOT NULL)', shadow), true
    FROM snowflake_id.shadows(plan) JOIN pg_attribute ON (attrelid, attnum) = (tbl, num)
    WHERE attnotnull
$$;
COMMENT ON FUNCTION snowflake_id.constraint_copies IS 'each check, foreign key and NOT NULL on a narrow column, and its copy';

CREATE FUNCTION snowflake_id.swapped_tables(plan snowflake_id.adoption)
RETURNS regclass[] LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT array_agg(tbl ORDER BY tbl <> (plan.keys[1]).tbl, tbl::text COLLATE "C")
    FROM (SELECT tbl FROM unnest(plan.keys || plan.narrow)
          UNION SELECT unnest(ARRAY[tbl, referenced]) FROM snowflake_id.constraint_copies(plan)) AS tables
    WHERE tbl IS NOT NULL
$$;
COMMENT ON FUNCTION snowflake_id.swapped_tables IS 'the tables that the swap locks, with the key''s first';
