-- The last step of an online adoption, in which the shadows and copies take their originals' places.
-- It runs under exclusive locks, so none of its statements may read a table. The one exception is the
-- refresh of a materialized view, which refresh_obstacles() keeps small.

CREATE FUNCTION snowflake_id.sequence_takeover(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('ALTER SEQUENCE %s OWNED BY %s.%I', seqrelid::regclass, tbl, shadow) COLLATE "C"
    FROM snowflake_id.shadows(plan)
    JOIN pg_depend ON (refclassid, refobjid, refobjsubid, deptype) = ('pg_class'::regclass, tbl, num, 'a')
    JOIN pg_sequence ON (classid, objid) = ('pg_class'::regclass, seqrelid)
    ORDER BY 1
$$;
COMMENT ON FUNCTION snowflake_id.sequence_takeover IS 'gives the shadows the sequences that would be dropped with their columns';

CREATE FUNCTION snowflake_id.removal_statements(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT statement FROM (
        SELECT 1, format('ALTER TABLE %s DROP CONSTRAINT %I', tbl, conname)
        FROM snowflake_id.constraint_copies(plan) JOIN pg_constraint ON oid = original
        UNION ALL
        SELECT 2, format('DROP TRIGGER %I ON %s; DROP FUNCTION %s.%1$I()', sync_name, tbl, schema) FROM snowflake_id.shadowed_tables(plan)
        UNION ALL
        -- This drops the column's indexes too, and the check that it equals its shadow.
        SELECT 3, format('ALTER TABLE %s DROP COLUMN %I', tbl, col) FROM unnest(plan.narrow)
    ) AS statements (step, statement)
    ORDER BY step, statement COLLATE "C"
$$;
COMMENT ON FUNCTION snowflake_id.removal_statements IS 'drops the narrow columns, and what kept their shadows in step';

-- A shadow got its column's grants in the first step, and some may have been revoked from the column since.
-- Only its grantor can revoke a grant, and only while it holds the privilege, so the owner goes last.
CREATE FUNCTION snowflake_id.revoking_statements(tbl regclass, shadow name)
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(string_agg(
               CASE grantor WHEN relowner THEN revocation ELSE
                   format('SET LOCAL ROLE %s; %s; SET LOCAL ROLE %s', grantor::regrole, revocation,
                          coalesce(quote_ident(nullif(current_setting('role'), 'none')), 'NONE')) END,
               '; ' ORDER BY grantor = relowner, ordinality DESC), '')
    FROM pg_attribute JOIN pg_class ON oid = attrelid,
         aclexplode(nullif(attacl, '{}')) WITH ORDINALITY,
         format('REVOKE %s (%I) ON %s FROM %s CASCADE', privilege_type, shadow, tbl, snowflake_id.role_name(grantee)) AS revocation
    WHERE (attrelid, attname) = (tbl, shadow)
$$;
COMMENT ON FUNCTION snowflake_id.revoking_statements IS 'takes back every grant on a shadow';

CREATE FUNCTION snowflake_id.column_takeover(tbl regclass, col name, num smallint, shadow name, keeps_default boolean)
RETURNS SETOF text LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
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
COMMENT ON FUNCTION snowflake_id.column_takeover IS 'gives a shadow the name and the properties of its column';

CREATE FUNCTION snowflake_id.index_takeover(shadowed snowflake_id.shadowed_table, original regclass, copy name)
RETURNS SETOF text LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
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
DECLARE
    -- The statements that are shared with the offline form are SQL, which PL/pgSQL might read otherwise.
    as_sql CONSTANT text := 'EXECUTE %L';
BEGIN
    -- The originals go first, which frees their names. A column gets its NOT NULL before its primary
    -- key, which would otherwise read the table to check for nulls.
    RETURN QUERY SELECT format(as_sql, snowflake_id.drop_statements(plan));
    RETURN QUERY SELECT snowflake_id.sequence_takeover(plan);
    RETURN QUERY SELECT format(as_sql, statement) FROM snowflake_id.default_statements(plan) WHERE NOT after_widening;
    RETURN QUERY SELECT snowflake_id.removal_statements(plan);
    RETURN QUERY SELECT snowflake_id.column_takeover(tbl, col, num, shadow, (tbl, num) NOT IN (SELECT tbl, num FROM unnest(plan.moving)))
                 FROM snowflake_id.shadows(plan);
    RETURN QUERY SELECT snowflake_id.index_takeover(shadowed, original, copy)
                 FROM snowflake_id.index_copies(plan) JOIN snowflake_id.shadowed_tables(plan) AS shadowed USING (tbl)
                 ORDER BY original::text COLLATE "C";
    RETURN QUERY SELECT snowflake_id.constraint_takeover(original, copy)
                 FROM snowflake_id.constraint_copies(plan) ORDER BY tbl::text COLLATE "C", copy;
    RETURN QUERY SELECT format(as_sql, statement) FROM snowflake_id.default_statements(plan) WHERE after_widening;
    RETURN QUERY SELECT format(as_sql, snowflake_id.rebuild_statements(plan));
END
$$;
COMMENT ON FUNCTION snowflake_id.swap_statements IS 'the PL/pgSQL statements that the swap runs';

CREATE FUNCTION snowflake_id.swap_locks(plan snowflake_id.adoption)
RETURNS regclass[] LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT array_agg(relation ORDER BY relation <> (plan.keys[1]).tbl, depth DESC, relation::text COLLATE "C")
    FROM (SELECT snowflake_id.swapped_tables(plan)
          UNION SELECT relation FROM snowflake_id.dependents(plan) WHERE kind <> 'part' AND relation IS NOT NULL) AS locked (relation)
    LEFT JOIN snowflake_id.dependent_views(plan) USING (relation)
$$;
COMMENT ON FUNCTION snowflake_id.swap_locks IS 'what the swap locks: the key''s table, the other tables, and views from the outermost in';
