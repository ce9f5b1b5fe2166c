-- Which keys a caller means.

CREATE FUNCTION snowflake_id.attempt_of(keys snowflake_id.table_column[])
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT 'adopt ' || CASE cardinality(keys) WHEN 1 THEN (keys[1]).tbl::text ELSE 'the tables' END
$$;
COMMENT ON FUNCTION snowflake_id.attempt_of IS 'how an error names the adoption of some keys';

CREATE FUNCTION snowflake_id.chosen_key(tbl regclass, col name, action text DEFAULT 'adopt')
RETURNS snowflake_id.table_column LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    key pg_constraint;
    attribute pg_attribute;
    attempt text := concat(action, ' ', tbl);
BEGIN
    IF (SELECT relkind NOT IN ('r', 'p') FROM pg_class WHERE oid = tbl) IS NOT FALSE THEN
        PERFORM snowflake_id.refuse('42809', attempt, 'it is not a table', 'Name a table.');
    END IF;
    IF col IS NULL THEN
        SELECT * INTO key FROM pg_constraint WHERE conrelid = tbl AND contype = 'p';
        IF cardinality(key.conkey) IS DISTINCT FROM 1 THEN
            PERFORM snowflake_id.refuse('22023', attempt,
                CASE WHEN FOUND THEN format('primary key %I is composite', key.conname)
                     ELSE 'it has no primary key' END,
                format('Name the column, as the second argument of %s.',
                       CASE action WHEN 'adopt' THEN 'snowflake_adopt() or snowflake_adopt_online()' ELSE 'the call' END));
        END IF;
    END IF;

    IF col IN (SELECT snowflake_id.layout_presets()::text) AND snowflake_id.column_of(tbl, col) IS NULL THEN
        PERFORM snowflake_id.refuse('42703', attempt, format('it has no column "%s"', col),
            format('A layout is the third argument, or is named: layout => %L.', col));
    END IF;
    col := snowflake_id.find_column(tbl, col);
    SELECT * INTO attribute FROM pg_attribute WHERE attrelid = tbl AND (attname = col OR attnum = key.conkey[1]);
    IF attribute.attinhcount > 0 THEN
        PERFORM snowflake_id.refuse('42809', attempt,
            format('column %I is inherited from %s', attribute.attname,
                   (SELECT min(inhparent)::regclass FROM pg_inherits WHERE inhrelid = tbl)),
            'Name the topmost table. Its partitions and children change with it.');
    ELSIF attribute.attgenerated <> ''
       OR snowflake_id.base_type(attribute.atttypid) <> ALL ('{int2,int4,int8}'::regtype[]) THEN
        PERFORM snowflake_id.refuse('42804', attempt,
            format('column %I is %s', attribute.attname,
                   CASE WHEN attribute.attgenerated <> '' THEN 'computed'
                        ELSE 'of type ' || attribute.atttypid::regtype END),
            'Name a smallint, integer or bigint column that takes a default.');
    END IF;
    RETURN snowflake_id.column_of(tbl, attribute.attname);
END
$$;
COMMENT ON FUNCTION snowflake_id.chosen_key IS 'the named column of a table, or else its primary key';

-- Django gives a key a column of the width that its model declares, and answers a look-up beyond that
-- width with "not found". A table that is built in comes with a framework, and not from the application.
CREATE FUNCTION snowflake_id.framework_tables()
RETURNS TABLE (tbl regclass, is_built_in boolean, unfit text) LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH known AS MATERIALIZED (
        SELECT tbl, table_name,
               schema_name IN (SELECT schema_name FROM snowflake_id.user_tables()
                               WHERE table_name IN ('django_migrations', 'django_content_type')) AS is_djangos,
               table_name ~* '^(django_(migrations|content_type|admin_log|session)|ar_internal_metadata|schema_(migrations|versions?)'
                             '|alembic_version|flyway_schema_history|databasechangelog(lock)?|knex_migrations(_lock)?|typeorm_metadata'
                             '|_*(prisma|drizzle|sqlx|seaql|gorp|mikro_orm|diesel_schema|yoyo)_migrations?|pgmigrations|goose_db_version'
                             '|sequelizemeta|__efmigrationshistory|doctrine_migration_versions|adonis_schema(_versions)?|phinxlog|aerich)$'
               -- Laravel's and TypeORM's.
               OR table_name = 'migrations' AND tbl IN (SELECT attrelid FROM pg_attribute WHERE attname IN ('batch', 'timestamp')) AS keeps_books,
               tbl IN (SELECT conrelid FROM pg_constraint JOIN pg_attribute ON (attrelid, attnum) = (conrelid, conkey[1])
                       WHERE contype = 'p' AND atttypid IN ('int2'::regtype, 'int4'::regtype)) AS has_narrow_key
        FROM snowflake_id.user_tables()
    )
    SELECT tbl, keeps_books OR is_djangos AND table_name ~ '^(auth_|django_|wagtail|taggit_)',
           CASE WHEN keeps_books THEN 'a framework keeps its own books in it'
                WHEN is_djangos AND has_narrow_key THEN 'Django declares its key as 32-bit or less, and would not find new rows' END
    FROM known
$$;
COMMENT ON FUNCTION snowflake_id.framework_tables IS 'what the application''s framework means for the adoption of each table';

CREATE FUNCTION snowflake_id.survey_keys(layout snowflake_layout, excluded regclass[])
RETURNS TABLE (tbl regclass, col name, unfit text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH counted AS MATERIALIZED (SELECT * FROM snowflake_id.counted_columns())
    SELECT candidate.tbl, attname,
           CASE WHEN candidate.tbl = ANY (excluded) THEN 'exclude names it'
                WHEN framework.unfit IS NOT NULL THEN framework.unfit
                WHEN key.oid IS NULL THEN 'it has no primary key'
                WHEN attname IS NULL THEN format('primary key %I is composite', conname)
                WHEN bare AND own_node AND generated.layout::text = $1::text THEN NULL
                WHEN generated.tbl IS NOT NULL THEN format('its key already has the default %s', expression)
                WHEN attinhcount > 0 THEN 'its key is inherited, and changes only with its parent''s'
                WHEN (attrelid, attnum) NOT IN (TABLE counted)
                    THEN format('its key %I is neither serial nor identity', attname)
                WHEN atttypid <> ALL ('{int2,int4,int8}'::regtype[])
                     AND snowflake_id.base_type(atttypid) <> ALL ('{int2,int4,int8}'::regtype[])
                    THEN format('its key %I is of type %s', attname, atttypid::regtype)
                WHEN (attrelid, attnum) IN (SELECT conrelid, unnest(conkey) FROM pg_constraint
                                            WHERE contype = 'f' AND confrelid <> conrelid)
                    THEN format('its key %I takes its values from another table', attname)
           END
    FROM snowflake_id.user_tables() AS candidate
    JOIN snowflake_id.framework_tables() AS framework USING (tbl)
    LEFT JOIN pg_constraint AS key ON (conrelid, contype) = (candidate.tbl, 'p')
    LEFT JOIN pg_attribute ON (attrelid, attnum) = (conrelid, conkey[1]) AND cardinality(conkey) = 1
    LEFT JOIN snowflake_id.generated_columns() AS generated ON (generated.tbl, generated.col) = (attrelid, attname)
    WHERE coalesce(pg_partition_root(candidate.tbl), candidate.tbl) = candidate.tbl
$$;
COMMENT ON FUNCTION snowflake_id.survey_keys IS
    'each table''s primary key, and why snowflake_adopt_all() would not choose it unasked';

CREATE FUNCTION snowflake_id.every_key(layout snowflake_layout, excluded regclass[])
RETURNS snowflake_id.table_column[] LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
SET jit = off
AS $$
DECLARE
    keys snowflake_id.table_column[] := '{}';
    candidate record;
BEGIN
    FOR candidate IN
        SELECT *, tbl <> ALL (excluded) AND tbl IN (SELECT tbl FROM snowflake_id.counted_columns()) AS has_serial
        FROM snowflake_id.survey_keys(layout, excluded) ORDER BY tbl::text COLLATE "C"
    LOOP
        IF candidate.unfit IS NULL THEN
            keys := keys || snowflake_id.column_of(candidate.tbl, candidate.col);
        ELSIF candidate.col IS NULL AND candidate.has_serial THEN
            RAISE NOTICE 'skipping %: %', candidate.tbl, candidate.unfit
            USING HINT = 'It has a serial or identity column. To move that, name the column in snowflake_adopt(), '
                         'or if it is in the primary key, name the table in snowflake_adopt_all().';
        ELSE
            RAISE NOTICE 'skipping %: %', candidate.tbl, candidate.unfit;
        END IF;
    END LOOP;
    RETURN keys;
END
$$;
COMMENT ON FUNCTION snowflake_id.every_key IS 'the keys that snowflake_adopt_all() chooses when no table is named';

-- A partitioned table's primary key must include the partition key, so it is often composite.
-- A caller who names such a table means the one column of the key that is generated.
CREATE FUNCTION snowflake_id.keys_of(tables regclass[], excluded regclass[])
RETURNS snowflake_id.table_column[] LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
    SELECT snowflake_id.require_arguments('the elements of tables', num_nulls(VARIADIC tables));

    WITH named AS (SELECT unnest(tables) AS tbl EXCEPT SELECT unnest(excluded))
    SELECT ARRAY(
        SELECT snowflake_id.chosen_key(tbl, (
            SELECT quote_ident(min(attname))
            FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
            WHERE (conrelid, contype) = (named.tbl, 'p') AND (atthasdef OR attidentity <> '') AND attgenerated = ''
              AND atttypid = ANY ('{int2,int4,int8}'::regtype[])
              AND cardinality(conkey) > 1 AND (attidentity <> '' OR EXISTS (
                  SELECT FROM pg_attrdef JOIN pg_proc ON pg_proc.oid = ANY (snowflake_id.called_functions(adbin::text))
                  WHERE (adrelid, adnum) = (attrelid, attnum) AND proname ~ 'nextval|snowflake_id'))
            HAVING count(*) = 1))
        FROM named
        -- A partition that is named beside its root changes with it.
        WHERE (nullif(pg_partition_root(tbl), tbl) IN (TABLE named)) IS NOT TRUE
        ORDER BY tbl::text COLLATE "C")
$$;
COMMENT ON FUNCTION snowflake_id.keys_of IS 'the keys of the tables that were named to snowflake_adopt_all()';

CREATE FUNCTION snowflake_id.wanted_keys(tables regclass[], layout snowflake_layout, excluded regclass[])
RETURNS snowflake_id.table_column[] LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT snowflake_id.require_arguments('the elements of exclude', num_nulls(VARIADIC excluded));

    SELECT snowflake_id.refuse('42809', 'adopt the tables', format('exclude names %s, which is not a topmost table', oid::regclass),
                               'Name the table whose key is to stay as it is. Its partitions stay with it.')
    FROM pg_class WHERE oid = ANY (excluded) AND (relkind NOT IN ('r', 'p') OR relispartition);

    SELECT CASE WHEN tables IS NULL THEN snowflake_id.every_key(layout, coalesce(excluded, '{}'))
                ELSE snowflake_id.keys_of(tables, coalesce(excluded, '{}')) END
$$;
COMMENT ON FUNCTION snowflake_id.wanted_keys IS 'the keys that a call of snowflake_adopt_all() means';
