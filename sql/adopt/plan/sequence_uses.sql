-- The code that would get a stale or a small key from a key's old sequence.

-- The old generator itself is left out, because the key stops calling it. A call is blind if its
-- sequence is computed or left out.
CREATE FUNCTION snowflake_id.sequence_callers(plan snowflake_id.adoption, code snowflake_id.code[])
RETURNS TABLE (classid oid, object text, named oid[], run_for oid[], body text, is_blind boolean)
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    SELECT classid, object, named, run_for, plain,
           plain ~ '\mlastval \(|\mcurrval \( (?![( ]*(\S*pg_get_serial_sequence |''[^'']*'' (:: text \) )?(:: regclass )?\)))'
    FROM unnest(code), lower(replace(body, '"', '')) AS plain
    WHERE (classid, objid) NOT IN (SELECT 'pg_proc'::regclass::oid, snowflake_id.old_generators(plan))
$$;
COMMENT ON FUNCTION snowflake_id.sequence_callers IS 'some code in lower case and without double quotes';

CREATE FUNCTION snowflake_id.sequence_uses(plan snowflake_id.adoption, code snowflake_id.code[])
RETURNS TABLE (object text, tbl regclass, col name, sequence regclass) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    WITH old AS MATERIALIZED (
        SELECT old.*, lower(replace(relname, '"', '')) AS table_name,
               (SELECT lower(replace(relname, '"', '')) FROM pg_class WHERE oid = sequence) AS sequence_name
        FROM snowflake_id.old_sequences(plan) AS old JOIN pg_class ON oid = tbl
    ), caller AS MATERIALIZED (
        SELECT * FROM snowflake_id.sequence_callers(plan, code)
    ), looked_up AS MATERIALIZED (
        -- The arguments of pg_get_serial_sequence(), where they are constants.
        SELECT object, named || run_for AS tables, replace(split_part(call[1], '.', -1), '''''', '''') COLLATE "C" AS table_name,
               replace(call[2], '''''', '''') COLLATE "C" AS column_name
        FROM (SELECT * FROM caller WHERE body ~ '\m(currval|nextval)\M') AS drawing,
             regexp_matches(body, 'pg_get_serial_sequence [( ]+(?:''((?:[^'']|'''')*)''(?: \)| :: \w+)* ,'
                                  '(?: ''((?:[^'']|'''')*)''(?: :: text)? \))?)?', 'g') AS call
    )
    -- Other tables' defaults go on drawing from a shared sequence, and so may their code.
    SELECT object, old.tbl, col, old.sequence
    FROM (SELECT *, unnest(named) AS sequence FROM caller) AS naming JOIN old USING (sequence)
    WHERE body ~ '\mcurrval\M' OR NOT shared OR classid <> 'pg_attrdef'::regclass AND tbl = ANY (named || run_for)
       OR classid = 'pg_attrdef'::regclass AND run_for[1] IN (SELECT oid FROM pg_class WHERE relkind = 'v')

    UNION
    -- A name in a text, such as a trigger's argument, makes no dependency.
    SELECT object, tbl, col, sequence
    FROM (SELECT * FROM caller
          WHERE classid NOT IN ('pg_proc'::regclass, 'pg_attrdef'::regclass) AND body ~ '\m(currval|nextval|trigger)\M') AS stored,
         regexp_matches(body, '''(?:[^''. ]*\.)?([^'']*)''(?! :: regclass)', 'g') AS literal
    JOIN old ON literal[1] COLLATE "C" = sequence_name

    UNION
    SELECT object, tbl, col, sequence FROM looked_up JOIN old USING (table_name)
    WHERE owned AND lower(col::text) = coalesce(column_name, lower(col::text))

    UNION
    SELECT object, old.tbl, col, sequence
    FROM (SELECT object, unnest(tables) AS tbl FROM looked_up WHERE table_name IS NULL) AS computed JOIN old USING (tbl) WHERE owned

    UNION
    -- A blind call counts where it runs for the key's table or for one that references it, or follows an insert there.
    SELECT object, old.tbl, col, sequence
    FROM (SELECT *, unnest(run_for || named) AS near FROM caller WHERE is_blind) AS blind
    JOIN (SELECT tbl::oid, tbl::oid FROM old
          UNION SELECT conrelid, confrelid FROM pg_constraint WHERE contype = 'f') AS link (near, tbl) USING (near)
    JOIN old ON old.tbl = link.tbl
    WHERE near = ANY (run_for) OR near = old.tbl AND body ~ format('insert into (\S+\.)?%s ', snowflake_id.literal_pattern(table_name))
$$;
COMMENT ON FUNCTION snowflake_id.sequence_uses IS 'the code that uses the old sequence of each key';

CREATE FUNCTION snowflake_id.sequence_obstacles(plan snowflake_id.adoption, code snowflake_id.code[])
RETURNS TABLE (state text, cause text, hint text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT '2BP01', format('%s uses sequence %s, which will no longer give the values of %s.%I', object, sequence, tbl, col),
           'Change it to let the default draw the key, and to read the key with INSERT ... RETURNING.'
    FROM snowflake_id.sequence_uses(plan, code)

    UNION ALL
    SELECT '42501', format('you do not own sequence %s, which must be dropped', sequence), 'Run it as a role that owns the sequence too.'
    FROM snowflake_id.old_sequences(plan) JOIN pg_class ON oid = sequence WHERE NOT (shared OR owned OR pg_has_role(relowner, 'USAGE'))

    UNION ALL
    SELECT '42501', format('%s may insert, but may not call the new default', grantee), format('Have a superuser run: %s;', statement)
    FROM snowflake_id.generator_grants(plan) WHERE NOT allowed
$$;
COMMENT ON FUNCTION snowflake_id.sequence_obstacles IS 'what would get wrong keys from an old sequence, or could not use the new default';
