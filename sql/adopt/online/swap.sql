-- The last step of an online adoption, in which the shadows and copies take their originals' places.
-- It runs under exclusive locks, so none of its statements may read a table.

CREATE FUNCTION snowflake_id.removal_statements(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT statement FROM (
        SELECT 1, format('ALTER TABLE %s DROP CONSTRAINT %I', tbl, conname)
        FROM snowflake_id.constraint_copies(plan) JOIN pg_constraint ON oid = original
        UNION ALL
        SELECT 2, format('DROP TRIGGER %I ON %s', sync_name, tbl) FROM snowflake_id.shadowed_tables(plan)
        UNION ALL
        SELECT 3, format('DROP FUNCTION %s.%I()', schema, sync_name) FROM snowflake_id.shadowed_tables(plan)
        UNION ALL
        -- Or a serial's sequence would be dropped with its column.
        SELECT 4, format('ALTER SEQUENCE %s OWNED BY %s.%I', seqrelid::regclass, tbl, shadow)
        FROM snowflake_id.shadows(plan)
        JOIN pg_depend ON (refclassid, refobjid, refobjsubid, deptype) = ('pg_class'::regclass, tbl, num, 'a')
        JOIN pg_sequence ON (classid, objid) = ('pg_class'::regclass, seqrelid)
        UNION ALL
        -- This drops the column's indexes too, and the check that it equals its shadow.
        SELECT 5, format('ALTER TABLE %s DROP COLUMN %I', tbl, col) FROM snowflake_id.shadows(plan)
    ) AS statements (step, statement)
    ORDER BY step, statement COLLATE "C"
$$;
COMMENT ON FUNCTION snowflake_id.removal_statements IS 'drops the narrow columns, and what kept their shadows in step';

CREATE FUNCTION snowflake_id.column_takeover(plan snowflake_id.adoption, narrow snowflake_id.table_column)
RETURNS SETOF text LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
DECLARE
    alter_table text := format('ALTER TABLE %s ', narrow.tbl);
    attribute record;
    -- From PostgreSQL 18, NOT NULL is a constraint with a name.
    not_null pg_constraint := (SELECT pg_constraint FROM pg_constraint
                               WHERE (conrelid, contype, conkey[1]) = (narrow.tbl, 'n', narrow.num));
BEGIN
    SELECT attnotnull, attacl INTO attribute FROM pg_attribute WHERE (attrelid, attnum) = (narrow.tbl, narrow.num);
    RETURN NEXT alter_table || format('RENAME COLUMN %I TO %I', snowflake_id.online_name(plan, narrow.col, 'shadow'), narrow.col);
    IF attribute.attnotnull THEN
        -- The validated check spares this a read of the table, so it is dropped only afterwards.
        RETURN NEXT alter_table || CASE
            WHEN not_null.oid IS NULL THEN format('ALTER COLUMN %I SET NOT NULL', narrow.col)
            ELSE format('ADD CONSTRAINT %I %s', not_null.conname, pg_get_constraintdef(not_null.oid)) END;
        RETURN NEXT alter_table || format('DROP CONSTRAINT %I', snowflake_id.online_name(plan, narrow.col, 'not null'));
        RETURN QUERY SELECT snowflake_id.label_statements('pg_constraint'::regclass, not_null.oid);
    END IF;
    RETURN QUERY
        SELECT alter_table || format('ALTER COLUMN %I SET DEFAULT %s', narrow.col, pg_get_expr(adbin, adrelid))
        FROM pg_attrdef WHERE (adrelid, adnum) = (narrow.tbl, narrow.num) AND narrow <> ALL (plan.moving);
    RETURN QUERY SELECT snowflake_id.column_properties(narrow.tbl, narrow.num);
    RETURN QUERY SELECT snowflake_id.grant_statements(narrow.tbl, attribute.attacl, narrow.col);
    RETURN QUERY SELECT snowflake_id.label_statements('pg_class'::regclass, narrow.tbl, narrow.num);
END
$$;
COMMENT ON FUNCTION snowflake_id.column_takeover IS 'gives a shadow the name and the properties of its column';

CREATE FUNCTION snowflake_id.index_takeover(plan snowflake_id.adoption, original regclass, copy name)
RETURNS SETOF text LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
DECLARE
    index pg_class := (SELECT pg_class FROM pg_class WHERE oid = original);
    key pg_constraint := (SELECT pg_constraint FROM pg_constraint WHERE conindid = original AND contype IN ('p', 'u'));
BEGIN
    IF key.oid IS NULL THEN
        RETURN NEXT format('ALTER INDEX %s.%I RENAME TO %I', index.relnamespace::regnamespace, copy, index.relname);
    ELSE
        RETURN NEXT format('ALTER TABLE %s ADD CONSTRAINT %I %s USING INDEX %I', key.conrelid::regclass, key.conname,
                           CASE key.contype WHEN 'p' THEN 'PRIMARY KEY' ELSE 'UNIQUE' END, copy);
        RETURN QUERY SELECT snowflake_id.label_statements('pg_constraint'::regclass, key.oid);
    END IF;
    -- An index has its own names for its columns, which \d shows.
    RETURN QUERY
        SELECT format('ALTER TABLE %s RENAME COLUMN %I TO %I', original, shadow, attname)
        FROM pg_index
        JOIN snowflake_id.shadows(plan) ON tbl = indrelid
        JOIN pg_attribute ON (attrelid, attnum) = (indexrelid, array_position(indkey::smallint[], num) + 1)
        WHERE indexrelid = original ORDER BY attnum;
    RETURN QUERY SELECT snowflake_id.index_properties(original);
    RETURN QUERY SELECT snowflake_id.label_statements('pg_class'::regclass, original);
END
$$;
COMMENT ON FUNCTION snowflake_id.index_takeover IS 'gives the copy of an index its name, its constraint and its properties';

CREATE FUNCTION snowflake_id.constraint_takeover(original oid, copy name)
RETURNS SETOF text LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    old pg_constraint := (SELECT pg_constraint FROM pg_constraint WHERE oid = original);
BEGIN
    RETURN NEXT format('ALTER TABLE %s RENAME CONSTRAINT %I TO %I', old.conrelid::regclass, copy, old.conname);
    IF old.condeferrable AND NOT old.condeferred THEN
        RETURN NEXT format('ALTER TABLE %s ALTER CONSTRAINT %I DEFERRABLE INITIALLY IMMEDIATE', old.conrelid::regclass, old.conname);
    END IF;
    RETURN QUERY SELECT snowflake_id.label_statements('pg_constraint'::regclass, original);
END
$$;
COMMENT ON FUNCTION snowflake_id.constraint_takeover IS 'gives the copy of a constraint its name and its properties';

CREATE FUNCTION snowflake_id.swap_statements(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    -- The originals go first, which frees their names. A column gets its NOT NULL before its primary
    -- key, which would otherwise read the table to check for nulls.
    RETURN QUERY SELECT statement FROM snowflake_id.default_statements(plan) WHERE NOT after_widening;
    RETURN QUERY SELECT snowflake_id.removal_statements(plan);
    RETURN QUERY SELECT snowflake_id.column_takeover(plan, narrow)
                 FROM (SELECT narrow FROM unnest(plan.narrow) AS narrow ORDER BY tbl, num) AS ordered;
    RETURN QUERY SELECT snowflake_id.index_takeover(plan, original, copy)
                 FROM (SELECT * FROM snowflake_id.index_copies(plan) ORDER BY original) AS ordered;
    RETURN QUERY SELECT snowflake_id.constraint_takeover(original, copy)
                 FROM (SELECT * FROM snowflake_id.constraint_copies(plan) ORDER BY original) AS ordered;
    RETURN QUERY SELECT statement FROM snowflake_id.default_statements(plan) WHERE after_widening;
END
$$;
COMMENT ON FUNCTION snowflake_id.swap_statements IS 'what the swap runs';
