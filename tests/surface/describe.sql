-- Prints the extension's public names and its C symbols, in a form that every supported server agrees on.
LOAD 'snowflake_id';
WITH member AS (
    SELECT classid, objid FROM pg_depend
    WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'snowflake_id')
), granted AS (
    SELECT oid, string_agg(CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
                           || ' ' || privilege_type, ', ' ORDER BY grantee, privilege_type) AS grants
    FROM (SELECT oid, proowner, coalesce(proacl, acldefault('f', proowner)) FROM pg_proc
          UNION ALL SELECT oid, relowner, relacl FROM pg_class) AS object (oid, owner, acl),
         aclexplode(acl)
    WHERE grantee <> owner
    GROUP BY oid
)
SELECT format('function %s(%s) -> %s [%s] grants: %s', oid::regproc, pg_get_function_arguments(oid),
              pg_get_function_result(oid),
              concat_ws(' ', 'volatility=' || provolatile::text, 'parallel=' || proparallel::text,
                        CASE WHEN proisstrict THEN 'strict' END, CASE WHEN prosecdef THEN 'definer' END),
              coalesce(grants, 'none')) COLLATE "C"
FROM member JOIN pg_proc ON (classid, objid) = ('pg_proc'::regclass, oid) LEFT JOIN granted USING (oid)
WHERE starts_with(proname, 'snowflake_') OR proname IN ('claim_node', 'citus_number')
UNION ALL
SELECT DISTINCT 'symbol ' || prosrc
FROM member JOIN pg_proc ON (classid, objid) = ('pg_proc'::regclass, oid) WHERE probin IS NOT NULL
UNION ALL
SELECT format('%s (%s)%s grants: %s', pg_describe_object(classid, objid, 0),
              (SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum)
               FROM pg_attribute WHERE attrelid = objid AND attnum > 0),
              (SELECT ' [dumped]' FROM pg_extension WHERE objid = ANY (extconfig)),
              coalesce(grants, 'none'))
FROM member LEFT JOIN granted ON oid = objid
WHERE classid = 'pg_class'::regclass
UNION ALL
SELECT pg_describe_object(classid, objid, 0)
FROM member
WHERE classid NOT IN ('pg_proc'::regclass, 'pg_class'::regclass)
  AND objid NOT IN (SELECT oid FROM pg_type WHERE typrelid <> 0 OR typelem <> 0)
UNION ALL
SELECT concat_ws(' ', 'setting', name, vartype, context, 'default=' || boot_val, unit,
                 min_val || '..' || max_val, enumvals)
FROM pg_settings WHERE name LIKE 'snowflake\_id.%'
ORDER BY 1;
