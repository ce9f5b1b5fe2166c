-- Where keys get their values: the default that they are given, and the sequences that they leave.
--
-- A sequence that outlived its key's adoption would go on answering currval() with a stale key, and
-- nextval() with small ones. So it is dropped, and a client that still calls it gets an error.

-- The defaults that an adoption takes from its keys, also in partitions and children.
CREATE FUNCTION snowflake_id.replaced_defaults(plan snowflake_id.adoption)
RETURNS SETOF oid LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT oid FROM snowflake_id.key_members(plan.moving) JOIN pg_attrdef ON (adrelid, adnum) = (tbl, num)
$$;

-- The sequences that some keys own or draw from, and whether anything else draws from them.
--
-- It includes a sequence that an earlier adoption left behind. One that is shared has to stay.
CREATE FUNCTION snowflake_id.old_sequences(plan snowflake_id.adoption)
RETURNS SETOF snowflake_id.old_sequence LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH member AS MATERIALIZED (
        SELECT * FROM snowflake_id.key_members(plan.keys)
    ), replaced AS MATERIALIZED (
        SELECT snowflake_id.replaced_defaults(plan)
    ), drawn AS MATERIALIZED (
        SELECT *, default_id IN (TABLE replaced) AS is_replaced FROM snowflake_id.default_sequences()
    ), belonging AS MATERIALIZED (
        SELECT * FROM snowflake_id.owned_sequences() LEFT JOIN member USING (tbl, num)
    ), old AS (
        SELECT root, col, sequence, true AS owned, is_identity FROM belonging WHERE root IS NOT NULL
        UNION ALL
        SELECT root, col, sequence, false, false FROM member JOIN drawn USING (tbl, num) WHERE is_replaced
    ), old_generators AS (
        SELECT string_agg(coalesce(pg_get_function_sqlbody(oid), prosrc), ' ') FROM pg_proc
        WHERE oid = ANY (ARRAY(SELECT refobjid FROM pg_depend WHERE classid = 'pg_attrdef'::regclass AND objid IN (TABLE replaced)))
    ), needed (sequence) AS MATERIALIZED (
        -- What a view's default draws ends up in a table, most likely in the key itself.
        SELECT sequence::oid FROM drawn
        WHERE NOT is_replaced AND tbl NOT IN (SELECT oid FROM pg_class WHERE relkind = 'v')
          AND 'currval'::regproc <> ALL (snowflake_id.called_functions(tree::text))
        UNION SELECT sequence FROM belonging WHERE root IS NULL
        UNION SELECT objid FROM pg_depend WHERE (classid, deptype) = ('pg_class'::regclass, 'e')
        -- A domain's default, or that of a function's argument.
        UNION SELECT refobjid FROM pg_depend WHERE deptype = 'n' AND (classid, objid) IN (
            SELECT tableoid, oid FROM pg_type WHERE typdefaultbin IS NOT NULL
            UNION ALL SELECT tableoid, oid FROM pg_proc WHERE oid >= 16384 AND pronargdefaults > 0 AND prosqlbody IS NULL)
        UNION SELECT oid FROM pg_class WHERE relkind = 'S' AND strpos((TABLE old_generators), relname) > 0
    )
    SELECT root, col, sequence, bool_or(owned), bool_or(is_identity),
           NOT bool_or(is_identity) AND sequence::oid IN (TABLE needed)
    FROM old GROUP BY root, col, sequence
$$;

-- The default that an adopted key gets.
--
-- Rails and JDBC tools take a default that contains "nextval" for a sequence, so it has the other name.
CREATE FUNCTION snowflake_id.default_call(layout snowflake_layout)
RETURNS text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('@extschema@.snowflake_id(%s)',
                  CASE WHEN layout::text <> 'twitter' THEN format('%L::%s', layout, pg_typeof(layout)) END)
$$;

-- The roles that may make some keys' defaults run, also through a view. Role 0 is PUBLIC.
CREATE FUNCTION snowflake_id.inserting_roles(keys snowflake_id.table_column[])
RETURNS SETOF oid LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH entrance AS MATERIALIZED (
        SELECT snowflake_id.with_readers(ARRAY(SELECT tbl FROM snowflake_id.key_members(keys)), true)
    ), list (acl) AS (
        SELECT coalesce(relacl, acldefault('r', relowner)) FROM pg_class WHERE oid IN (TABLE entrance)
        UNION ALL
        SELECT attacl FROM pg_attribute WHERE attacl IS NOT NULL AND attrelid IN (TABLE entrance)
    )
    SELECT grantee FROM list, aclexplode(nullif(acl, '{}')) WHERE privilege_type = 'INSERT'
    UNION
    SELECT roleid FROM pg_auth_members WHERE roleid = 'pg_write_all_data'::regrole AND cardinality(keys) > 0
$$;

-- The grants that let the roles that insert call the new default, where PUBLIC may not.
CREATE FUNCTION snowflake_id.generator_grants(plan snowflake_id.adoption)
RETURNS TABLE (grantee text, statement text, allowed boolean) LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT name, format('GRANT EXECUTE ON FUNCTION %s TO %s', generator, name),
           has_function_privilege(generator, 'EXECUTE WITH GRANT OPTION')
    FROM to_regprocedure(regexp_replace(snowflake_id.default_call(plan.layout), '[(]''.*::', '(')) AS generator,
         snowflake_id.inserting_roles(plan.moving) AS role_id, snowflake_id.role_name(role_id) AS name
    WHERE NOT has_function_privilege(0, generator, 'EXECUTE') AND NOT has_function_privilege(role_id, generator, 'EXECUTE')
$$;

-- The statements that change where keys get their values.
CREATE FUNCTION snowflake_id.default_statements(plan snowflake_id.adoption)
RETURNS TABLE (after_widening boolean, statement text) LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH old AS MATERIALIZED (
        SELECT *, tbl IN (SELECT tbl FROM snowflake_id.citus_tables()) AS is_citus_table
        FROM unnest(plan.sequences)
    ), given_default (tbl, col) AS (
        SELECT tbl, col FROM unnest(plan.moving)
        UNION
        -- Rails's fixtures fail on a default that contains "nextval", once there is no sequence.
        SELECT tbl, col FROM old JOIN snowflake_id.generated_columns() USING (tbl, col)
        WHERE strpos(expression, 'nextval') > 0 AND NOT is_citus_table
    ), statements (step, statement) AS (
        -- From PostgreSQL 17, partitions share their root's identity and lose it with the root.
        SELECT 1, format('ALTER TABLE %s ALTER COLUMN %I DROP IDENTITY', tbl, col)
        FROM snowflake_id.key_members(plan.moving) JOIN pg_attribute ON (attrelid, attnum) = (tbl, num)
        WHERE attrelid >= 16384 AND attidentity <> ''
          AND (tbl = root OR pg_partition_root(tbl) IS NULL OR current_setting('server_version_num')::integer < 170000)
        UNION
        SELECT 2, format('ALTER TABLE %s ALTER COLUMN %I SET DEFAULT %s', tbl, col, snowflake_id.default_call(plan.layout))
        FROM given_default
        UNION
        SELECT 3, statement FROM snowflake_id.generator_grants(plan)
        UNION
        -- While a key owns a shared sequence, pg_get_serial_sequence() leads clients to it.
        SELECT 4, format(CASE WHEN shared THEN 'ALTER SEQUENCE %s OWNED BY NONE' ELSE 'DROP SEQUENCE %s' END, sequence)
        FROM old
        WHERE NOT is_identity AND (NOT shared OR owned AND sequence NOT IN (SELECT snowflake_id.citus_sequences()))
          -- Citus needs this one gone before the widening.
          AND NOT (owned AND is_citus_table AND (tbl, col) IN (SELECT tbl, col FROM unnest(plan.narrow)))
    )
    SELECT step > 1, statement FROM statements ORDER BY step, statement COLLATE "C"
$$;
