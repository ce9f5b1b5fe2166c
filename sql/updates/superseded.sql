-- The last step of every update. No command adds an argument to a function, so a public function
-- that has gained one stands beside its old form by now. This gives it the old form's grants, and
-- drops that.
DO $$
DECLARE
    pair record;
    users text;
    statement text;
BEGIN
    FOR pair IN
        WITH ours AS (
            SELECT oid::pg_catalog.regprocedure AS function, proname, proowner, pronargs,
                   pronargs - pronargdefaults AS required, proargtypes::pg_catalog.oid[] AS types,
                   coalesce(proacl, pg_catalog.acldefault('f', proowner)) AS acl
            FROM pg_catalog.pg_proc
            WHERE pronamespace = '@extschema@'::pg_catalog.regnamespace
              AND pg_catalog.starts_with(proname, 'snowflake_')
              AND oid IN (SELECT snowflake_id.packaged_routines())
        )
        SELECT old.function AS old, old.acl AS old_acl, new.function AS new, new.acl AS new_acl, new.proowner
        FROM ours AS old JOIN ours AS new USING (proname, required)
        WHERE old.pronargs < new.pronargs AND old.types[:] = new.types[:old.pronargs - 1]
    LOOP
        SELECT pg_catalog.string_agg(DISTINCT pg_catalog.pg_describe_object(classid, objid, 0), ', ')
        INTO users FROM pg_catalog.pg_depend
        WHERE (refclassid, refobjid) = ('pg_catalog.pg_proc'::pg_catalog.regclass, pair.old);
        IF users IS NOT NULL THEN
            RAISE dependent_objects_still_exist USING
                MESSAGE = pg_catalog.format('%s has a new argument, and its old form is used by: %s', pair.old, users),
                HINT = 'Nothing was changed. Drop those, run the update again, and then create them as they were.';
        END IF;
        FOR statement IN
            SELECT pg_catalog.format(command, pair.new, coalesce(nullif(grantee, 0)::pg_catalog.regrole::text, 'PUBLIC'),
                                     CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
            FROM (VALUES (1, 'REVOKE ALL ON FUNCTION %s FROM %s', pair.new_acl),
                         (2, 'GRANT EXECUTE ON FUNCTION %s TO %s %s', pair.old_acl)) AS step (place, command, acl),
                 pg_catalog.aclexplode(acl)
            WHERE grantee <> pair.proowner
            ORDER BY place
        LOOP
            EXECUTE statement;
        END LOOP;
        EXECUTE pg_catalog.format('DROP FUNCTION %s', pair.old);
    END LOOP;
END
$$;
