-- The last step of an online adoption, in which the shadows and copies take their originals' places.
-- It runs under exclusive locks, so none of its statements may read a table. The one exception is the
-- refresh of a materialized view, which refresh_obstacles() keeps small.

-- Takes back every grant on a shadow.
--
-- A shadow got its column's grants in the first step, and some may have been revoked from the column since.
-- Only its grantor can revoke a grant, and only while it holds the privilege, so the owner goes last.
CREATE FUNCTION snowflake_id.revoking_statements(tbl regclass, shadow name)
RETURNS text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(string_agg(array_to_string(snowflake_id.as_grantor(tbl, grantor, revocation), '; '),
                               '; ' ORDER BY grantor = relowner, ordinality DESC), '')
    FROM pg_attribute JOIN pg_class ON oid = attrelid,
         aclexplode(nullif(attacl, '{}')) WITH ORDINALITY,
         format('REVOKE %s (%I) ON %s FROM %s CASCADE', privilege_type, shadow, tbl, snowflake_id.role_name(grantee)) AS revocation
    WHERE (attrelid, attname) = (tbl, shadow)
$$;

-- Gives a shadow the name and the properties of its column.
CREATE FUNCTION snowflake_id.column_swap(tbl regclass, col name, num smallint, shadow name, keeps_default boolean)
RETURNS SETOF text LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
DECLARE
    alter_table text := format('ALTER TABLE %s ', tbl);
    attribute record;
    -- From PostgreSQL 18, NOT NULL is a constraint with a name.
    not_null pg_constraint := (SELECT pg_constraint FROM pg_constraint WHERE (conrelid, contype, conkey[1]) = (tbl, 'n', num));
BEGIN
    SELECT attnotnull, attacl INTO attribute FROM pg_attribute WHERE (attrelid, attnum) = (tbl, num);
    RETURN NEXT format('EXECUTE snowflake_id.revoking_statements(%L, %L)', tbl, shadow);
    RETURN NEXT alter_table || format('RENAME COLUMN %I TO %I', shadow, col);
    IF attribute.attnotnull THEN
        -- The validated check spares this a read of the table, so it is dropped only afterwards.
        RETURN NEXT alter_table || CASE
            WHEN not_null.oid IS NULL THEN format('ALTER COLUMN %I SET NOT NULL', col)
            ELSE format('ADD CONSTRAINT %I %s', not_null.conname, pg_get_constraintdef(not_null.oid)) END;
        RETURN NEXT alter_table || format('DROP CONSTRAINT %I', snowflake_id.online_name(snowflake_id.tag_in(shadow), col, 'not null'));
        RETURN QUERY SELECT snowflake_id.label_statements('pg_constraint'::regclass, not_null.oid);
    END IF;
    RETURN QUERY
        SELECT alter_table || format('ALTER COLUMN %I SET DEFAULT %s', col, pg_get_expr(adbin, adrelid))
        FROM pg_attrdef WHERE (adrelid, adnum) = (tbl, num) AND keeps_default;
    RETURN QUERY SELECT snowflake_id.column_properties(tbl, num);
    RETURN QUERY SELECT snowflake_id.grant_statements(tbl, attribute.attacl, col) WHERE attribute.attacl IS NOT NULL;
    RETURN QUERY SELECT snowflake_id.label_statements('pg_class'::regclass, tbl, num);
END
$$;

-- Gives the copy of an index its name, its constraint and its properties.
CREATE FUNCTION snowflake_id.index_swap(shadowed snowflake_id.shadowed_table, original regclass, copy name)
RETURNS SETOF text LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
DECLARE
    key pg_constraint := (SELECT pg_constraint FROM pg_constraint
                          WHERE (conrelid, conindid) = (shadowed.tbl, original) AND contype IN ('p', 'u'));
BEGIN
    IF key.oid IS NULL THEN
        RETURN NEXT format('ALTER INDEX %s.%I RENAME TO %I', shadowed.schema, copy, (SELECT relname FROM pg_class WHERE oid = original));
    ELSE
        RETURN NEXT format('ALTER TABLE %s ADD CONSTRAINT %I %s USING INDEX %I', shadowed.tbl, key.conname,
                           CASE key.contype WHEN 'p' THEN 'PRIMARY KEY' ELSE 'UNIQUE' END, copy);
        RETURN QUERY SELECT snowflake_id.label_statements('pg_constraint'::regclass, key.oid);
    END IF;
    -- An index has its own names for its columns, which \d shows.
    RETURN QUERY
        SELECT format('ALTER TABLE %s RENAME COLUMN %I TO %I', original, shadow, in_index.attname)
        FROM pg_index
        CROSS JOIN unnest(shadowed.cols, shadowed.shadows) AS pair (col, shadow)
        JOIN pg_attribute AS in_table ON (in_table.attrelid, in_table.attname) = (shadowed.tbl, col)
        JOIN pg_attribute AS in_index
            ON (in_index.attrelid, in_index.attnum) = (original, array_position(indkey::smallint[], in_table.attnum) + 1)
        WHERE indexrelid = original ORDER BY in_index.attnum;
    RETURN QUERY SELECT snowflake_id.index_properties(original);
    RETURN QUERY SELECT snowflake_id.label_statements('pg_class'::regclass, original);
END
$$;

-- The PL/pgSQL statements that the swap runs.
CREATE FUNCTION snowflake_id.swap_statements(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- The statements that are shared with the offline form are SQL, which PL/pgSQL might read otherwise.
    as_sql CONSTANT text := 'EXECUTE %L';
BEGIN
    -- The originals go first, which frees their names. A column gets its NOT NULL before its primary
    -- key, which would otherwise read the table to check for nulls.
    RETURN QUERY SELECT format(as_sql, snowflake_id.drop_statements(plan));
    -- A sequence would be dropped with the column that owns it.
    RETURN QUERY SELECT format('ALTER SEQUENCE %s OWNED BY %s.%I', sequence, tbl, shadow) COLLATE "C"
                 FROM snowflake_id.shadows(plan) JOIN snowflake_id.owned_sequences() USING (tbl, num)
                 WHERE NOT is_identity ORDER BY 1;
    RETURN QUERY SELECT format(as_sql, statement) FROM snowflake_id.default_statements(plan) WHERE NOT after_widening;
    RETURN QUERY SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', tbl, conname) COLLATE "C"
                 FROM snowflake_id.constraint_copies(plan) JOIN pg_constraint ON oid = original ORDER BY 1;
    RETURN QUERY SELECT format('DROP TRIGGER %I ON %s; DROP FUNCTION %s.%1$I()', sync_name, tbl, schema) COLLATE "C"
                 FROM snowflake_id.shadowed_tables(plan) ORDER BY 1;
    -- This drops the column's indexes too, and the check that it equals its shadow.
    RETURN QUERY SELECT format('ALTER TABLE %s DROP COLUMN %I', tbl, col) FROM snowflake_id.shadows(plan);

    RETURN QUERY SELECT snowflake_id.column_swap(tbl, col, num, shadow, (tbl, num) NOT IN (SELECT tbl, num FROM unnest(plan.moving)))
                 FROM snowflake_id.shadows(plan);
    RETURN QUERY SELECT snowflake_id.index_swap(shadowed, original, copy)
                 FROM snowflake_id.index_copies(plan) JOIN snowflake_id.shadowed_tables(plan) AS shadowed USING (tbl)
                 ORDER BY original::text COLLATE "C";
    RETURN QUERY SELECT unnest(format('ALTER TABLE %s RENAME CONSTRAINT %I TO %I', tbl, copy, conname) || ARRAY(
                     SELECT format('ALTER TABLE %s ALTER CONSTRAINT %I DEFERRABLE INITIALLY IMMEDIATE', tbl, conname)
                     WHERE condeferrable AND NOT condeferred
                     UNION ALL SELECT snowflake_id.label_statements('pg_constraint'::regclass, original)))
                 FROM snowflake_id.constraint_copies(plan) JOIN pg_constraint ON oid = original
                 ORDER BY tbl::text COLLATE "C", copy;
    RETURN QUERY SELECT format(as_sql, statement) FROM snowflake_id.default_statements(plan) WHERE after_widening;
    RETURN QUERY SELECT format(as_sql, snowflake_id.rebuild_statements(plan));
END
$$;
