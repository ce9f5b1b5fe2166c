-- Which keys a caller means. Each function here looks at the caller's rights before anything else.

-- The named column of a table that the caller owns, or else its primary key.
CREATE FUNCTION snowflake_id.chosen_key(tbl regclass, col name, action text DEFAULT 'adopt')
RETURNS snowflake_id.table_column LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    relation pg_class := (SELECT pg_class FROM pg_class WHERE oid = tbl);
    attempt text := concat(action, ' ', tbl);
    key pg_constraint;
    attribute pg_attribute;
BEGIN
    IF NOT has_schema_privilege(relation.relnamespace, 'USAGE') THEN
        PERFORM snowflake_id.refuse('42501', concat(action, ' relation ', tbl::oid),
            'you may not use its schema', 'Run it as the table''s owner.');
    ELSIF NOT pg_has_role(relation.relowner, 'USAGE') THEN
        PERFORM snowflake_id.refuse('42501', attempt, format('you do not own table %s', tbl),
            'Run it as the table''s owner.');
    ELSIF (relation.relkind IN ('r', 'p')) IS NOT TRUE THEN
        PERFORM snowflake_id.refuse('42809', attempt, 'it is not a table', 'Name a table.');
    ELSIF col IS NULL THEN
        SELECT * INTO key FROM pg_constraint WHERE conrelid = tbl AND contype = 'p';
        PERFORM snowflake_id.refuse('22023', attempt,
            coalesce('primary key ' || quote_ident(key.conname) || ' is composite', 'it has no primary key'),
            format('Name the column, as the second argument of %s.', CASE action
                WHEN 'adopt' THEN 'snowflake_adopt() or snowflake_adopt_online()' ELSE 'the call' END))
        WHERE cardinality(key.conkey) IS DISTINCT FROM 1;
    ELSIF col IN (SELECT snowflake_id.layout_presets()::text)
          AND snowflake_id.key_column(tbl, col) IS NULL THEN
        PERFORM snowflake_id.refuse('42703', attempt, format('it has no column "%s"', col),
            format('A layout is the third argument, or is named: layout => %L.', col));
    END IF;

    col := snowflake_id.find_column(tbl, col);
    SELECT * INTO attribute FROM pg_attribute
    WHERE attrelid = tbl AND (attname = col OR attnum = key.conkey[1]);
    IF attribute.attinhcount > 0 THEN
        PERFORM snowflake_id.refuse('42809', attempt,
            format('column %I is inherited from %s', attribute.attname,
                   (SELECT min(inhparent)::regclass FROM pg_inherits WHERE inhrelid = tbl)),
            'Name the topmost table. Its partitions and children change with it.');
    ELSIF attribute.attgenerated <> ''
       OR snowflake_id.base_type(attribute.atttypid) <> ALL ('{int2,int4,int8}'::regtype[]) THEN
        PERFORM snowflake_id.refuse('42804', attempt,
            format('column %I is %s', attribute.attname, CASE attribute.attgenerated
                WHEN '' THEN 'of type ' || attribute.atttypid::regtype ELSE 'computed' END),
            'Name a smallint, integer or bigint column that takes a default.');
    END IF;
    RETURN snowflake_id.key_column(tbl, attribute.attname);
END
$$;

-- The tables that come with a framework, and those that are unfit for adoption because of one.
--
-- Django gives a key a column of the width that its model declares, and answers a look-up beyond that
-- width with "not found".
CREATE FUNCTION snowflake_id.framework_tables()
RETURNS TABLE (tbl regclass, is_built_in boolean, unfit text) LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH known AS MATERIALIZED (
        SELECT tbl, table_name,
            schema_name IN (SELECT schema_name FROM snowflake_id.user_tables()
                            WHERE table_name IN ('django_migrations', 'django_content_type')) AS is_djangos,
            table_name ~* '^(django_(migrations|content_type|admin_log|session)|ar_internal_metadata'
                '|schema_(migrations|versions?)|alembic_version|flyway_schema_history|typeorm_metadata'
                '|databasechangelog(lock)?|knex_migrations(_lock)?|pgmigrations|goose_db_version|phinxlog'
                '|_*(prisma|drizzle|sqlx|seaql|gorp|mikro_orm|diesel_schema|yoyo)_migrations?|aerich'
                '|sequelizemeta|__efmigrationshistory|doctrine_migration_versions|adonis_schema(_versions)?)$'
            -- Laravel's and TypeORM's.
            OR table_name = 'migrations'
               AND tbl IN (SELECT attrelid FROM pg_attribute WHERE attname IN ('batch', 'timestamp')) AS records_migrations
        FROM snowflake_id.user_tables()
    )
    SELECT tbl, records_migrations OR is_djangos AND table_name ~ '^(auth_|django_|wagtail|taggit_)', CASE
        WHEN records_migrations THEN 'a framework keeps its own books in it'
        WHEN is_djangos AND tbl IN (
            SELECT conrelid FROM pg_constraint JOIN pg_attribute ON (attrelid, attnum) = (conrelid, conkey[1])
            WHERE contype = 'p' AND atttypid IN ('int2'::regtype, 'int4'::regtype))
            THEN 'Django declares its key as 32-bit or less, and would not find new rows' END
    FROM known
$$;

-- The keys that snowflake_adopt_all() chooses when no table is named. A NOTICE names each other table.
CREATE FUNCTION snowflake_id.every_key(wanted_layout snowflake_layout, excluded regclass[])
RETURNS SETOF snowflake_id.table_column LANGUAGE plpgsql STRICT
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
SET jit = off
AS $$
DECLARE
    candidate record;
BEGIN
    FOR candidate IN
        WITH counted AS MATERIALIZED (SELECT * FROM snowflake_id.counted_columns())
        SELECT framework.tbl, attname, framework.tbl IN (SELECT tbl FROM counted) AS has_serial, CASE
            WHEN framework.tbl = ANY (excluded) THEN 'exclude names it'
            WHEN unfit IS NOT NULL THEN unfit
            WHEN conname IS NULL THEN 'it has no primary key'
            WHEN attname IS NULL THEN format('primary key %I is composite', conname)
            WHEN bare AND own_node AND layout::text = wanted_layout::text THEN NULL
            WHEN expression IS NOT NULL THEN format('its key already has the default %s', expression)
            WHEN attinhcount > 0 THEN 'its key is inherited, and changes only with its parent''s'
            WHEN (attrelid, attnum) NOT IN (TABLE counted)
                THEN format('its key %I is neither serial nor identity', attname)
            WHEN atttypid <> ALL ('{int2,int4,int8}'::regtype[])
                 AND snowflake_id.base_type(atttypid) <> ALL ('{int2,int4,int8}'::regtype[])
                THEN format('its key %I is of type %s', attname, atttypid::regtype)
            WHEN (attrelid, attnum) IN (SELECT conrelid, unnest(conkey) FROM pg_constraint
                                        WHERE contype = 'f' AND confrelid <> conrelid)
                THEN format('its key %I takes its values from another table', attname) END AS reason
        FROM snowflake_id.framework_tables() AS framework
        JOIN pg_class ON oid = tbl AND NOT relispartition AND has_schema_privilege(relnamespace, 'USAGE')
        LEFT JOIN pg_constraint ON (conrelid, contype) = (tbl, 'p')
        LEFT JOIN pg_attribute ON (attrelid, attnum) = (conrelid, conkey[1]) AND cardinality(conkey) = 1
        LEFT JOIN snowflake_id.generated_columns() AS generated ON (generated.tbl, col) = (attrelid, attname)
        ORDER BY framework.tbl::text COLLATE "C"
    LOOP
        IF candidate.reason IS NULL THEN
            RETURN NEXT snowflake_id.key_column(candidate.tbl, candidate.attname);
        ELSIF candidate.attname IS NULL AND candidate.has_serial AND candidate.tbl <> ALL (excluded) THEN
            RAISE NOTICE 'skipping %: %', candidate.tbl, candidate.reason USING HINT =
                'It has a serial or identity column. To move that, name the column in snowflake_adopt(), '
                'or if it is in the primary key, name the table in snowflake_adopt_all().';
        ELSE
            RAISE NOTICE 'skipping %: %', candidate.tbl, candidate.reason;
        END IF;
    END LOOP;
    IF EXISTS (SELECT FROM snowflake_id.user_tables() WHERE NOT has_schema_privilege(schema_name, 'USAGE')) THEN
        RAISE NOTICE 'skipping the tables in schemas that you may not use';
    END IF;
END
$$;

-- The keys that a call of snowflake_adopt_all() means.
--
-- A partitioned table's primary key must include the partition key, so it is often composite.
-- A caller who names such a table means the one column of the key that is generated.
CREATE FUNCTION snowflake_id.wanted_keys(tables regclass[], layout snowflake_layout, excluded regclass[])
RETURNS SETOF snowflake_id.table_column LANGUAGE sql
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
    SELECT snowflake_id.require_arguments('the elements of tables', num_nulls(VARIADIC tables));
    SELECT snowflake_id.require_arguments('the elements of exclude', num_nulls(VARIADIC excluded));
    SELECT snowflake_id.refuse('42501', 'adopt the tables', 'you own none of them', 'Run it as their owner.')
    FROM snowflake_id.user_tables() JOIN pg_class ON oid = tbl
    -- For a table that is named, chosen_key() gives the reason.
    WHERE tables IS NULL OR tables <@ coalesce(excluded, '{}') HAVING NOT bool_or(pg_has_role(relowner, 'USAGE'));
    SELECT snowflake_id.refuse('42809', 'adopt the tables',
        format('exclude names %s, which is not a topmost table', oid::regclass),
        'Name the table whose key is to stay as it is. Its partitions stay with it.')
    FROM pg_class WHERE oid = ANY (excluded) AND (relkind NOT IN ('r', 'p') OR relispartition)
                    AND has_schema_privilege(relnamespace, 'USAGE');

    WITH named AS (SELECT unnest(tables) AS tbl EXCEPT SELECT unnest(excluded))
    SELECT snowflake_id.every_key(layout, coalesce(excluded, '{}')) WHERE tables IS NULL
    UNION ALL
    (SELECT snowflake_id.chosen_key(tbl, (
         SELECT quote_ident(min(attname))
         FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
         LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum) AND attgenerated = ''
         WHERE (conrelid, contype) = (tbl, 'p') AND cardinality(conkey) > 1
           AND atttypid = ANY ('{int2,int4,int8}'::regtype[])
           AND (attidentity <> '' OR snowflake_id.called_functions(adbin::text)::regproc[]::text ~ 'nextval|snowflake_id')
         HAVING count(*) = 1))
     FROM named
     -- A partition that is named beside its root changes with it.
     WHERE (nullif(pg_partition_root(tbl), tbl) IN (TABLE named)) IS NOT TRUE
     ORDER BY tbl::text COLLATE "C")
$$;
