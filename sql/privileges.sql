-- Takes back what PUBLIC has by default, and whatever ALTER DEFAULT PRIVILEGES gave, on the objects
-- that can break a promise or show volume.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT DISTINCT pg_catalog.format('REVOKE ALL ON %s FROM %s', object,
                   CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
        FROM (SELECT 'TABLE ' || oid::regclass::text, relowner, relacl
              FROM pg_catalog.pg_class
              WHERE oid = ANY ('{snowflake_id.horizon, snowflake_id.nodes, snowflake_id.node_limit,
                                 snowflake_nodes, snowflake_status, snowflake_backends}'::regclass[])
              UNION ALL
              SELECT 'FUNCTION ' || oid::regprocedure::text, proowner,
                     coalesce(proacl, pg_catalog.acldefault('f', proowner))
              FROM pg_catalog.pg_proc
              WHERE oid = ANY ('{snowflake_nextval_as, snowflake_advance, snowflake_rewind,
                                 snowflake_check, snowflake_reserve_node, snowflake_release_node,
                                 snowflake_set_node_limit, snowflake_id.claim_node,
                                 snowflake_id.server_status, snowflake_id.server_problems,
                                 snowflake_id.backend_activity}'::regproc[])
             ) AS guarded (object, owner, acl),
             pg_catalog.aclexplode(acl)
        WHERE grantee <> owner
    LOOP
        EXECUTE statement;
    END LOOP;
END
$$;

-- pg_dump reads these as whoever runs it.
GRANT USAGE ON SCHEMA snowflake_id TO PUBLIC;
GRANT SELECT ON snowflake_id.horizon, snowflake_id.nodes, snowflake_id.node_limit TO PUBLIC;

GRANT SELECT ON snowflake_layouts, snowflake_nodes TO PUBLIC;

GRANT SELECT ON snowflake_status, snowflake_backends TO pg_monitor;
GRANT EXECUTE ON FUNCTION
    snowflake_check, snowflake_id.server_status, snowflake_id.server_problems,
    snowflake_id.backend_activity
TO pg_monitor;

-- pg_dump would write the comment from the control file into every dump, and only a superuser can
-- restore that statement. Without it, a database's owner can restore in one transaction.
COMMENT ON EXTENSION snowflake_id IS NULL;
