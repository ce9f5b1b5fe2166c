-- Lists what a caller's search_path could change in the functions that don't set their own. A body
-- in the standard's form has its names bound when it is made, so only bodies in strings are read.
WITH body AS (
    SELECT proname, regexp_replace(prosrc,
        $$--[^\n]*|'[^']*'|OPERATOR\(pg_catalog\.[^)]+\)|:=|=>|<<\w+>>|(SELECT |\(|\.)\*|[(,] ?-\d+$$
            || '|(MESSAGE|DETAIL|HINT|ERRCODE) =|DIAGNOSTICS \w+ =', ' ', 'g') AS code
    FROM pg_proc
    WHERE (pronamespace = 'snowflake_id'::regnamespace OR starts_with(proname, 'snowflake_'))
      AND prosqlbody IS NULL
      AND NOT EXISTS (SELECT FROM unnest(proconfig) AS setting WHERE starts_with(setting, 'search_path='))
), use (pattern, names) AS (VALUES
    -- Operators, and the syntax that stands for them.
    ('([-+*/<>=~!@#%^&|?]+|\m(?:IN \(|BETWEEN|I?LIKE|NULLIF|DISTINCT FROM|CASE (?!\s*WHEN)))', NULL),
    ('(?<![.\w])(\w+)\(', ARRAY(SELECT proname FROM pg_proc)),
    ('(?:::|\mCONSTANT |\n +(?!IF )\w+ (?=\w+(?:\[\])?(?:;|  )))(\w+)\M(?!\.)', ARRAY(SELECT typname FROM pg_type)),
    ('\m(?:FROM|JOIN) (\w+)\M(?!\.)', ARRAY(SELECT relname FROM pg_class))
)
SELECT proname, string_agg(DISTINCT used[1], ' ')
FROM body, use, regexp_matches(code, pattern, 'gi') AS used
-- A variable of the type record is PL/pgSQL's own.
WHERE names IS NULL OR used[1] = ANY (names) AND used[1] <> 'record'
GROUP BY proname ORDER BY proname
