-- Sets who may use the objects that can break a promise or show volume. Every SECURITY DEFINER
-- function must be listed. It first takes back what PUBLIC has by default, and whatever
-- ALTER DEFAULT PRIVILEGES gave. An update does so only for the objects that it makes.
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
            ('PUBLIC', '{column_layout, is_subscribed, first_timed_id, unless_in_other_layout,
                         create_import_view}'::name[]),
            (NULL, '{snowflake_nextval_as, snowflake_advance, snowflake_rewind, snowflake_reserve_node,
                     snowflake_release_node, snowflake_set_node_limit, snowflake_confirm_registry, claim_node}'),
            -- Only the library or an event trigger calls these, which needs no grant.
            (NULL, '{first_subscribed_table, citus_nodes_with_own_number, node_of_newest_key,
                     first_key_above_counter, after_ddl, forget_plans}'),
            ('pg_monitor', '{snowflake_check, snowflake_health, snowflake_watermark_holders, server_status,
                             server_findings, backend_activity, watermark_holders}')
        ), member AS (
            -- The user may have functions of the same names.
            SELECT objid FROM pg_catalog.pg_extension
            JOIN pg_catalog.pg_depend ON (refclassid, refobjid, deptype) = (pg_extension.tableoid, pg_extension.oid, 'e')
            WHERE extname = 'snowflake_id' AND classid = 'pg_catalog.pg_proc'::regclass
        )
        SELECT oid, 'TABLE ' || oid::regclass::text AS object, relowner AS owner, relacl AS acl,
               'SELECT' AS privilege, reader AS grantee
        FROM relation JOIN pg_catalog.pg_class ON oid = ANY (names)
        UNION ALL
        SELECT oid, 'FUNCTION ' || oid::regprocedure::text, proowner,
               coalesce(proacl, pg_catalog.acldefault('f', proowner)), 'EXECUTE', caller
        FROM function JOIN pg_catalog.pg_proc ON proname = ANY (names) AND oid IN (TABLE member)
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
