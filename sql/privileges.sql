-- Sets who may use the objects that can break a promise or show volume. Every SECURITY DEFINER
-- function must be listed. It first takes back what
-- PUBLIC has by default, and whatever ALTER DEFAULT PRIVILEGES gave. An update does so only for the
-- objects that it makes.
DO $$
DECLARE
    kept CONSTANT oid[] := nullif(pg_catalog.current_setting('snowflake_update.kept', true), '');
    guarded record;
    holder text;
BEGIN
    FOR guarded IN
        WITH relation (reader, names) AS (VALUES
            -- pg_dump reads these as whoever runs it.
            ('PUBLIC', '{snowflake_id.horizon, snowflake_id.nodes, snowflake_id.node_limit}'::regclass[]),
            (NULL, '{snowflake_id.last_node, snowflake_id.registry_home}'),
            ('PUBLIC', '{snowflake_layouts, snowflake_nodes}'),
            ('pg_monitor', '{snowflake_status, snowflake_backends}')
        ), function (caller, names) AS (VALUES
            -- Other functions call these as whoever runs them.
            ('PUBLIC', '{snowflake_id.column_layout, snowflake_id.is_subscribed, snowflake_id.first_timed_id}'::regproc[]),
            (NULL, '{snowflake_nextval_as, snowflake_advance, snowflake_rewind, snowflake_reserve_node,
                     snowflake_release_node, snowflake_set_node_limit, snowflake_confirm_registry,
                     snowflake_id.claim_node}'::regproc[]),
            -- Only the library calls these, which needs no grant.
            (NULL, '{snowflake_id.first_subscribed_table, snowflake_id.citus_nodes_with_own_number}'),
            ('pg_monitor', '{snowflake_check, snowflake_health, snowflake_watermark_holders,
                             snowflake_id.server_status, snowflake_id.server_problems,
                             snowflake_id.server_findings,
                             snowflake_id.backend_activity, snowflake_id.watermark_holders}')
        )
        SELECT oid, 'TABLE ' || oid::regclass::text AS object, relowner AS owner, relacl AS acl,
               'SELECT' AS privilege, reader AS grantee
        FROM relation JOIN pg_catalog.pg_class ON oid = ANY (names)
        UNION ALL
        SELECT oid, 'FUNCTION ' || oid::regprocedure::text, proowner,
               coalesce(proacl, pg_catalog.acldefault('f', proowner)), 'EXECUTE', caller
        FROM function JOIN pg_catalog.pg_proc ON oid = ANY (names)
    LOOP
        CONTINUE WHEN guarded.oid = ANY (kept);
        FOR holder IN
            SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
            FROM pg_catalog.aclexplode(guarded.acl) WHERE grantee <> guarded.owner
        LOOP
            EXECUTE pg_catalog.format('REVOKE ALL ON %s FROM %s', guarded.object, holder);
        END LOOP;
        IF guarded.grantee IS NOT NULL THEN
            EXECUTE pg_catalog.format('GRANT %s ON %s TO %s', guarded.privilege, guarded.object, guarded.grantee);
        END IF;
    END LOOP;
    PERFORM pg_catalog.set_config('snowflake_update.kept', '', true);
END
$$;

-- BEGIN INSTALL ONLY
GRANT USAGE ON SCHEMA snowflake_id TO PUBLIC;
-- END INSTALL ONLY

-- pg_dump would write the comment from the control file into every dump, and only a superuser can
-- restore that statement. Without it, a database's owner can restore in one transaction.
COMMENT ON EXTENSION snowflake_id IS NULL;
