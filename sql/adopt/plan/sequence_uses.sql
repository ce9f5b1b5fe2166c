-- What would get a stale or a small key from a key's old sequence, or could not use the new default.
--
-- A call is blind if its sequence is computed or left out.
CREATE FUNCTION snowflake_id.sequence_obstacles(plan snowflake_id.adoption, code snowflake_id.code[])
RETURNS SETOF snowflake_id.obstacle LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    WITH old AS MATERIALIZED (
        SELECT old.*, lower(replace(relname, '"', '')) AS table_name,
               (SELECT lower(replace(relname, '"', '')) FROM pg_class WHERE oid = sequence) AS sequence_name
        FROM unnest(plan.sequences) AS old JOIN pg_class ON oid = tbl
    ), caller AS MATERIALIZED (
        -- The old generator itself is left out, because the key stops calling it.
        SELECT classid, object, named, run_for, lower(replace(body, '"', '')) AS body FROM unnest(code)
        WHERE objid NOT IN (SELECT refobjid FROM pg_depend WHERE objid IN (SELECT snowflake_id.replaced_defaults(plan)))
    ), looked_up AS MATERIALIZED (
        -- The arguments of pg_get_serial_sequence(), where they are constants.
        SELECT object, named || run_for AS tables,
               replace(split_part(call[1], '.', -1), '''''', '''') COLLATE "C" AS table_name,
               replace(call[2], '''''', '''') COLLATE "C" AS column_name
        FROM (SELECT * FROM caller WHERE body ~ '\m(currval|nextval)\M') AS drawing,
             regexp_matches(body, 'pg_get_serial_sequence [( ]+(?:''((?:[^'']|'''')*)''(?: \)| :: \w+)* ,'
                                  '(?: ''((?:[^'']|'''')*)''(?: :: text)? \))?)?', 'g') AS call
    ), blind AS (
        SELECT *, unnest(run_for || named) AS near FROM caller
        WHERE body ~ '\mlastval \(|\mcurrval \( (?![( ]*(\S*pg_get_serial_sequence |''[^'']*'' (:: text \) )?(:: regclass )?\)))'
    ), uses (object, sequence) AS (
        -- Other tables' defaults go on drawing from a shared sequence, and so may their code.
        SELECT object, sequence
        FROM (SELECT *, unnest(named)::regclass AS sequence FROM caller) AS naming JOIN old USING (sequence)
        WHERE body ~ '\mcurrval\M' OR NOT shared OR CASE classid
            WHEN 'pg_attrdef'::regclass THEN run_for[1] IN (SELECT oid FROM pg_class WHERE relkind = 'v')
            ELSE tbl = ANY (named || run_for) END
        UNION
        -- A name in a text, such as a trigger's argument, makes no dependency.
        SELECT object, sequence
        FROM (SELECT * FROM caller WHERE classid NOT IN ('pg_proc'::regclass, 'pg_attrdef'::regclass)) AS stored,
             regexp_matches(body, '''(?:[^''. ]*\.)?([^'']*)''(?! :: regclass)', 'g') AS literal
        JOIN old ON literal[1] COLLATE "C" = sequence_name
        UNION
        SELECT object, sequence FROM looked_up JOIN old USING (table_name)
        WHERE owned AND lower(col::text) = coalesce(column_name, lower(col::text))
        UNION
        SELECT object, sequence
        FROM (SELECT object, unnest(tables) AS tbl FROM looked_up WHERE table_name IS NULL) AS computed
        JOIN old USING (tbl) WHERE owned
        UNION
        -- A blind call counts where it runs for the key's table or for one that references it, or follows an insert there.
        SELECT object, sequence
        FROM blind
        JOIN (SELECT tbl::oid, tbl::oid FROM old
              UNION SELECT conrelid, confrelid FROM pg_constraint WHERE contype = 'f') AS link (near, tbl) USING (near)
        JOIN old ON old.tbl = link.tbl
        WHERE near = ANY (run_for)
           OR near = old.tbl AND body ~ format('insert into (\S+\.)?%s ', snowflake_id.literal_pattern(table_name))
    )
    SELECT '2BP01', format('%s uses sequence %s, which will no longer give the values of %s.%I', object, sequence, tbl, col),
           'Change it to let the default draw the key, and to read the key with INSERT ... RETURNING.'
    FROM uses JOIN old USING (sequence)
    UNION ALL
    SELECT '2BP01', format('%s uses identity sequence %s, which would be dropped',
                           pg_describe_object(classid, objid, 0), sequence), 'Give it a sequence of its own.'
    FROM old JOIN pg_depend ON (refclassid, refobjid, deptype) = ('pg_class'::regclass, sequence, 'n') WHERE is_identity
    UNION ALL
    SELECT '42501', format('you do not own sequence %s, which must be dropped', sequence),
           'Run it as a role that owns the sequence too.'
    FROM old JOIN pg_class ON oid = sequence WHERE NOT (shared OR owned OR pg_has_role(relowner, 'USAGE'))
    UNION ALL
    SELECT '42501', format('%s may insert, but may not call the new default', grantee),
           format('Have a superuser run: %s;', statement)
    FROM snowflake_id.generator_grants(plan) WHERE NOT allowed
$$;
