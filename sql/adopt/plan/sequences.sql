-- Where keys get their values: the default that they are given, and the sequences that they leave.
--
-- A sequence that outlived its key's adoption would go on answering currval() with a stale key, and
-- nextval() with small ones. So it is dropped, and a client that still calls it gets an error.

CREATE FUNCTION snowflake_id.replaced_defaults(plan snowflake_id.adoption)
RETURNS SETOF oid LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT oid
    FROM snowflake_id.key_members(plan.moving)
    JOIN pg_attribute ON (attrelid, attname) = (tbl, col)
    JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
$$;
COMMENT ON FUNCTION snowflake_id.replaced_defaults IS 'the defaults that an adoption takes from its keys, also in partitions and children';

CREATE FUNCTION snowflake_id.old_generators(plan snowflake_id.adoption)
RETURNS SETOF oid LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT DISTINCT refobjid FROM pg_depend
    WHERE (classid, refclassid) = ('pg_attrdef'::regclass, 'pg_proc'::regclass) AND objid IN (SELECT snowflake_id.replaced_defaults(plan))
$$;
COMMENT ON FUNCTION snowflake_id.old_generators IS 'the user''s functions that the replaced defaults call';

-- It includes a sequence that an earlier adoption left behind. One that is shared has to stay.
CREATE FUNCTION snowflake_id.old_sequences(plan snowflake_id.adoption)
RETURNS TABLE (tbl regclass, col name, sequence regclass, owned boolean, is_identity boolean, shared boolean)
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
SET jit = off
AS $$
    WITH member AS MATERIALIZED (
        SELECT root, col, tbl, attnum AS num
        FROM snowflake_id.key_members(plan.keys) JOIN pg_attribute ON (attrelid, attname) = (tbl, col)
    ), drawn AS MATERIALIZED (
        SELECT *, default_id IN (SELECT snowflake_id.replaced_defaults(plan)) AS replaced FROM snowflake_id.default_sequences()
    ), belonging AS MATERIALIZED (
        SELECT * FROM snowflake_id.owned_sequences() LEFT JOIN member USING (tbl, num)
    ), old AS (
        SELECT root, col, sequence, true AS owned, is_identity FROM belonging WHERE root IS NOT NULL
        UNION ALL
        SELECT root, col, sequence, false, false FROM member JOIN drawn USING (tbl, num) WHERE replaced
    ), generator_text AS (
        SELECT string_agg(coalesce(pg_get_function_sqlbody(oid), prosrc), ' ') FROM pg_proc
        WHERE oid IN (SELECT snowflake_id.old_generators(plan))
    ), needed (sequence) AS MATERIALIZED (
        SELECT sequence::oid FROM drawn
        -- What a view's default draws ends up in a table, most likely in the key itself.
        WHERE NOT replaced AND tbl NOT IN (SELECT oid FROM pg_class WHERE relkind = 'v')
          AND 'currval'::regproc <> ALL (snowflake_id.called_functions(tree::text))
        UNION SELECT sequence FROM belonging WHERE root IS NULL
        UNION SELECT objid FROM pg_depend WHERE (classid, deptype) = ('pg_class'::regclass, 'e')
        -- A domain's default, or that of a function's argument.
        UNION SELECT refobjid FROM pg_depend
              WHERE refclassid = 'pg_class'::regclass AND deptype = 'n'
                AND (classid, objid) IN (SELECT tableoid, oid FROM pg_type WHERE typdefaultbin IS NOT NULL
                                         UNION ALL SELECT tableoid, oid FROM pg_proc WHERE pronargdefaults > 0 AND prosqlbody IS NULL)
        UNION SELECT oid FROM pg_class WHERE relkind = 'S' AND strpos((TABLE generator_text), relname) > 0
    )
    SELECT root, col, sequence, bool_or(owned), bool_or(is_identity), NOT bool_or(is_identity) AND sequence::oid IN (TABLE needed)
    FROM old GROUP BY root, col, sequence
$$;
COMMENT ON FUNCTION snowflake_id.old_sequences IS 'the sequences that some keys own or draw from, and whether anything else draws from them';

-- Rails takes a default that contains "nextval" for a sequence, and its fixtures fail if there is none.
CREATE FUNCTION snowflake_id.is_rails_database()
RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT EXISTS (SELECT FROM pg_class WHERE relname IN ('ar_internal_metadata', 'schema_migrations'))
$$;
COMMENT ON FUNCTION snowflake_id.is_rails_database IS 'whether this database has the tables that Rails keeps its migrations in';

CREATE FUNCTION snowflake_id.key_generator(layout snowflake_layout, OUT name text, OUT signature regprocedure)
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT name, format('%s(%s)', name, CASE WHEN layout::text <> 'twitter' THEN pg_typeof(layout) END)::regprocedure
    FROM concat('@extschema@.', CASE WHEN snowflake_id.is_rails_database() THEN 'snowflake_id' ELSE 'snowflake_nextval' END) AS name
$$;
COMMENT ON FUNCTION snowflake_id.key_generator IS 'the function that an adopted key''s default calls';

CREATE FUNCTION snowflake_id.default_call(layout snowflake_layout)
RETURNS text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('%s(%s)', name, CASE WHEN layout::text <> 'twitter' THEN format('%L::%s', layout, pg_typeof(layout)) END)
    FROM snowflake_id.key_generator(layout)
$$;
COMMENT ON FUNCTION snowflake_id.default_call IS 'the default that an adopted key gets';

-- A default runs with the rights of whoever inserts, also through a view. Role 0 is PUBLIC.
CREATE FUNCTION snowflake_id.inserting_roles(keys snowflake_id.table_column[])
RETURNS SETOF oid LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE reading AS MATERIALIZED (
        SELECT DISTINCT ev_class AS reader, refobjid AS source
        FROM pg_rewrite JOIN pg_depend ON (classid, objid, refclassid) = (pg_rewrite.tableoid, oid, 'pg_class'::regclass)
    ), entrance (relation) AS (
        SELECT tbl::oid FROM snowflake_id.key_members(keys)
        UNION
        SELECT reader FROM entrance JOIN reading ON source = relation
    ), list (acl) AS (
        SELECT coalesce(relacl, acldefault('r', relowner)) FROM pg_class WHERE oid IN (TABLE entrance)
        UNION ALL
        SELECT attacl FROM pg_attribute WHERE attrelid IN (TABLE entrance)
    )
    SELECT grantee FROM list, aclexplode(nullif(acl, '{}')) WHERE privilege_type = 'INSERT'
    UNION
    SELECT roleid FROM pg_auth_members WHERE roleid = 'pg_write_all_data'::regrole AND cardinality(keys) > 0
$$;
COMMENT ON FUNCTION snowflake_id.inserting_roles IS 'the roles that may make some keys'' defaults run';

CREATE FUNCTION snowflake_id.generator_grants(plan snowflake_id.adoption)
RETURNS TABLE (grantee text, statement text, allowed boolean) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT snowflake_id.role_name(role_id), format('GRANT EXECUTE ON FUNCTION %s TO %s', signature, snowflake_id.role_name(role_id)),
           has_function_privilege(signature, 'EXECUTE WITH GRANT OPTION')
    FROM snowflake_id.key_generator(plan.layout), snowflake_id.inserting_roles(plan.moving) AS role_id
    WHERE NOT has_function_privilege(role_id, signature, 'EXECUTE')
$$;
COMMENT ON FUNCTION snowflake_id.generator_grants IS 'lets the roles that insert call the new default, where PUBLIC may not';

CREATE FUNCTION snowflake_id.sequence_statements(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET quote_all_identifiers = off
AS $$
    -- While a key owns a shared sequence, pg_get_serial_sequence() leads clients to it.
    SELECT DISTINCT format(CASE WHEN shared THEN 'ALTER SEQUENCE %s OWNED BY NONE' ELSE 'DROP SEQUENCE %s' END, sequence)
    FROM snowflake_id.old_sequences(plan)
    WHERE NOT is_identity AND (NOT shared OR owned AND sequence NOT IN (SELECT snowflake_id.citus_sequences()))
      -- Citus needs this one gone before the widening.
      AND NOT (owned AND (tbl, col) IN (SELECT tbl, col FROM unnest(plan.narrow) JOIN snowflake_id.citus_tables() USING (tbl)))
$$;
COMMENT ON FUNCTION snowflake_id.sequence_statements IS 'drops the keys'' old sequences, or parts them from those that are shared';

CREATE FUNCTION snowflake_id.default_statements(plan snowflake_id.adoption)
RETURNS TABLE (after_widening boolean, statement text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET quote_all_identifiers = off
AS $$
    WITH given_default (tbl, col) AS (
        SELECT tbl, col FROM unnest(plan.moving)
        UNION
        SELECT tbl, col FROM snowflake_id.old_sequences(plan) JOIN snowflake_id.generated_columns() USING (tbl, col)
        WHERE snowflake_id.is_rails_database() AND strpos(expression, 'nextval') > 0
          AND tbl NOT IN (SELECT tbl FROM snowflake_id.citus_tables())
    ), statements (step, statement) AS (
        -- From PostgreSQL 17, partitions share their root's identity and lose it with the root.
        SELECT 1, format('ALTER TABLE %s ALTER COLUMN %I DROP IDENTITY', tbl, col)
        FROM snowflake_id.key_members(plan.moving) JOIN pg_attribute ON (attrelid, attname) = (tbl, col)
        WHERE attidentity <> ''
          AND (tbl = root OR pg_partition_root(tbl) IS NULL
               OR current_setting('server_version_num')::integer < 170000)
        UNION ALL
        SELECT 2, format('ALTER TABLE %s ALTER COLUMN %I SET DEFAULT %s', tbl, col, snowflake_id.default_call(plan.layout))
        FROM given_default
        UNION ALL
        SELECT 3, statement FROM snowflake_id.generator_grants(plan)
        UNION ALL
        SELECT 4, snowflake_id.sequence_statements(plan)
    )
    SELECT step > 1, statement FROM statements ORDER BY step, statement COLLATE "C"
$$;
COMMENT ON FUNCTION snowflake_id.default_statements IS 'the statements that change where keys get their values';

CREATE FUNCTION snowflake_id.changes_nothing(plan snowflake_id.adoption)
RETURNS boolean LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
    SELECT CASE WHEN cardinality(plan.moving) + cardinality(plan.narrow) > 0 THEN false
                ELSE NOT EXISTS (SELECT FROM snowflake_id.sequence_statements(plan))
                     AND NOT EXISTS (SELECT FROM snowflake_id.widened_parts(plan)) END
$$;
COMMENT ON FUNCTION snowflake_id.changes_nothing IS 'whether an adoption is complete already';
