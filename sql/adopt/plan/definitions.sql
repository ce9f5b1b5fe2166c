-- Writes the SQL for the properties of an existing object that PostgreSQL's pg_get_*def() leave out.
-- Each function looks up one object.

-- Stored options, as WITH and SET take them.
CREATE FUNCTION snowflake_id.option_list(options text[], prefix text DEFAULT '')
RETURNS text LANGUAGE sql STABLE STRICT
RETURN (SELECT string_agg(format('%s%I = %L', prefix, option_name, option_value), ', ')
        FROM pg_options_to_table(options));

-- A role as GRANT takes it.
CREATE FUNCTION snowflake_id.role_name(role_id oid)
RETURNS text LANGUAGE sql STABLE STRICT
RETURN CASE role_id WHEN 0 THEN 'PUBLIC' ELSE role_id::regrole::text END;

-- Puts a new relation where this one is; null if it would go there anyway.
CREATE FUNCTION snowflake_id.tablespace_clause(relation regclass)
RETURNS text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
    SELECT format(' TABLESPACE %I', spcname)
    FROM pg_class, pg_database, pg_tablespace
    WHERE pg_class.oid = relation AND datname = current_database()
      AND pg_tablespace.oid = coalesce(nullif(reltablespace, 0), dattablespace)
      AND (reltablespace <> 0 OR current_setting('default_tablespace') <> '')
$$;

-- An index's definition from USING on, with its tablespace.
CREATE FUNCTION snowflake_id.index_definition(index regclass, OUT is_unique boolean, OUT body text)
RETURNS record LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
    SELECT indisunique,
           concat(substr(whole, length(head) + 1, length(whole) - length(head) - length(predicate)),
                  snowflake_id.tablespace_clause(index), predicate)
    FROM pg_index
    JOIN pg_class ON oid = indexrelid,
    pg_get_indexdef(index) AS whole,
    format('CREATE %sINDEX %I ON %s ', CASE WHEN indisunique THEN 'UNIQUE ' END, relname, indrelid::regclass) AS head,
    concat(' WHERE ' || pg_get_expr(indpred, indrelid)) AS predicate
    WHERE indexrelid = index
$$;

-- The statements that give an index its roles and statistics targets.
CREATE FUNCTION snowflake_id.index_properties(index regclass)
RETURNS SETOF text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
    SELECT format('ALTER TABLE %s %s %I', indrelid::regclass, action, relname)
    FROM pg_index
    JOIN pg_class ON oid = indexrelid,
    LATERAL (VALUES (indisclustered, 'CLUSTER ON'), (indisreplident, 'REPLICA IDENTITY USING INDEX')) AS use (holds, action)
    WHERE indexrelid = index AND holds
    UNION ALL
    SELECT format('ALTER INDEX %s ALTER COLUMN %s SET STATISTICS %s', index, attnum, attstattarget)
    FROM pg_attribute WHERE attrelid = index AND attstattarget >= 0
$$;

-- The statements that give a column its statistics and storage settings.
CREATE FUNCTION snowflake_id.column_properties(relation regclass, num smallint)
RETURNS SETOF text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
    SELECT format('ALTER TABLE ONLY %s ALTER COLUMN %I SET %s', relation, attname, property)
    FROM pg_attribute
    JOIN pg_type ON oid = atttypid,
    unnest(ARRAY[
        'STATISTICS ' || nullif(attstattarget, -1),
        '(' || snowflake_id.option_list(attoptions) || ')',
        'STORAGE ' || CASE nullif(attstorage, typstorage)
            WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' WHEN 'x' THEN 'EXTENDED' END,
        'COMPRESSION ' || CASE attcompression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END
    ]) AS property
    WHERE (attrelid, attnum) = (relation, num) AND property IS NOT NULL
$$;

-- The statements that run a GRANT or a REVOKE on a relation as some role.
CREATE FUNCTION snowflake_id.as_grantor(relation regclass, grantor regrole, statement text)
RETURNS text[] LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE grantor WHEN relowner THEN ARRAY[statement] ELSE ARRAY['SET LOCAL ROLE ' || grantor, statement,
        'SET LOCAL ROLE ' || coalesce(quote_ident(nullif(current_setting('role'), 'none')), 'NONE')] END
    FROM pg_class WHERE oid = relation
$$;

-- The statements that give the privileges of a relation or of one column.
--
-- A grant records who gave it, so one that the owner didn't give is given again as that role.
-- Grants keep their order, except that each waits for the one that gave its grantor the grant option.
-- Out of turn, GRANT would give nothing and only warn.
CREATE FUNCTION snowflake_id.grant_statements(relation regclass, acl aclitem[], col name DEFAULT NULL)
RETURNS SETOF text LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE entry AS (
        SELECT *, grantor <> (SELECT relowner FROM pg_class WHERE oid = relation) AS passed_on,
               min(ordinality) OVER (PARTITION BY grantor, grantee) AS place
        FROM aclexplode(nullif(acl, '{}')) WITH ORDINALITY
    ), chain (ordinality, turn, grantors) AS (
        -- The grants of a column come after those of its table, which may have given the option.
        SELECT ordinality, place, ARRAY[grantor] FROM entry
        WHERE CASE WHEN NOT passed_on THEN true
                   WHEN col IS NOT NULL THEN has_table_privilege(grantor, relation, privilege_type || ' WITH GRANT OPTION') END
        UNION ALL
        SELECT next.ordinality, greatest(turn, next.place), grantors || next.grantor
        FROM chain
        JOIN entry AS option USING (ordinality)
        JOIN entry AS next ON (next.grantor, next.privilege_type) = (option.grantee, option.privilege_type)
        WHERE option.is_grantable AND next.grantor <> ALL (grantors)
    ), given AS (
        SELECT grantor, turn, min(ordinality) AS place,
               format('GRANT %s ON %s TO %s%s',
                      string_agg(concat(privilege_type, ' (' || quote_ident(col) || ')'), ', ' ORDER BY ordinality), relation,
                      snowflake_id.role_name(grantee), CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END) AS statement
        FROM entry
        LEFT JOIN (SELECT ordinality, min(ARRAY[turn, cardinality(grantors)]) FROM chain GROUP BY 1) AS earliest (ordinality, turn)
            USING (ordinality)
        GROUP BY grantor, grantee, is_grantable, turn
    )
    SELECT line
    FROM given, unnest(snowflake_id.as_grantor(relation, grantor, statement)) WITH ORDINALITY AS lines (line, part)
    ORDER BY turn, place, part
$$;

-- The statements that give the comments and security labels of an object and its columns, or of one
-- column.
CREATE FUNCTION snowflake_id.label_statements(
    catalog_id oid, object_id oid, part integer DEFAULT NULL, target text DEFAULT NULL)
RETURNS SETOF text LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('%s ON %s IS %L', command, coalesce(target, CASE WHEN objsubid <> 0 THEN 'COLUMN'
               ELSE upper(regexp_replace(type, '^table (?=constraint)| object$', '')) END || ' ' || identity), label)
    FROM (SELECT classoid, objoid, objsubid, 'COMMENT', description FROM pg_description
          UNION ALL
          SELECT classoid, objoid, objsubid, format('SECURITY LABEL FOR %I', provider), label FROM pg_seclabel
         ) AS labels (classoid, objoid, objsubid, command, label),
         pg_identify_object(classoid, objoid, objsubid)
    WHERE (classoid, objoid) = (catalog_id, object_id) AND objsubid = coalesce(part, objsubid)
    ORDER BY objsubid, command
$$;

-- When a trigger or rule fires, as ALTER TABLE says it.
CREATE FUNCTION snowflake_id.firing_clause(enabled "char")
RETURNS text LANGUAGE sql IMMUTABLE STRICT
RETURN CASE enabled WHEN 'O' THEN 'ENABLE' WHEN 'D' THEN 'DISABLE'
                    WHEN 'R' THEN 'ENABLE REPLICA' ELSE 'ENABLE ALWAYS' END;

-- Some PL/pgSQL statements as one SQL statement.
--
-- A dollar quote that the body can't contain, whatever its names are.
CREATE FUNCTION snowflake_id.do_block(body text)
RETURNS text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('DO %1$s BEGIN %2$s; END %1$s;', quote, body)
    FROM concat('$step', CASE WHEN strpos(body, '$step') > 0 THEN snowflake_id.digest(body, 12) END, '$') AS quote
$$;
