-- Replaces names in SQL that PostgreSQL has printed.

-- A name that can't be a column's stays in one token with what shows that, such as the :: before a
-- type, the parenthesis after a function, or the => after the name of an argument.
CREATE FUNCTION snowflake_id.tokens(definition text)
RETURNS TABLE (token text, place bigint) LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    SELECT found[1], place
    FROM regexp_matches(definition,
             '''(?:[^'']|'''')*'''
             '|::interval (?:year|month|day|hour|minute|second)(?: to \w+)?'
             '|(?:::|USING |TABLESPACE |COLLATE |EXTRACT\(|AS |NAME )?(?:\.?(?:"(?:[^"]|"")*"|\w+))+'
             '(?:\(|=| =>|(?:\(\d\))? with(?:out)? time zone| precision| varying)?'
             '|.', 'g') WITH ORDINALITY AS tokens (found, place)
$$;
COMMENT ON FUNCTION snowflake_id.tokens IS 'cuts a definition, as PostgreSQL prints it, into tokens';

CREATE FUNCTION snowflake_id.with_names_replaced(definition text, new_names jsonb)
RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(string_agg(coalesce(new_names ->> token, token), '' ORDER BY place), definition)
    FROM snowflake_id.tokens(definition)
$$;
COMMENT ON FUNCTION snowflake_id.with_names_replaced IS 'a definition with some names replaced; old and new are quoted as in SQL';
