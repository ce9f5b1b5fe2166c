-- Describes schema s, one fact a line, apart from the order of columns.
WITH relation AS (SELECT * FROM pg_class WHERE relnamespace = 's'::regnamespace)
SELECT replace(fact, E'\n', ' ') FROM (
    SELECT (relname, relkind, relowner::regrole, relacl, reloptions, relreplident, relrowsecurity, relispopulated,
            obj_description(oid, 'pg_class'), CASE WHEN relkind IN ('v', 'm') THEN pg_get_viewdef(oid) END)::text
    FROM relation
    UNION ALL
    SELECT (relname, attname, format_type(atttypid, atttypmod), attnotnull, attidentity, attgenerated,
            CASE WHEN relkind <> 'i' THEN (attstorage, attcompression) END,
            attstattarget, attoptions, attacl, pg_get_expr(adbin, adrelid), col_description(attrelid, attnum))::text
    FROM relation JOIN pg_attribute ON attrelid = relation.oid LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT (conrelid::regclass, conname, pg_get_constraintdef(oid), convalidated, obj_description(oid, 'pg_constraint'))::text
    FROM pg_constraint WHERE connamespace = 's'::regnamespace
    UNION ALL
    SELECT (pg_get_indexdef(indexrelid), indisvalid, indisclustered, indisreplident)::text
    FROM relation JOIN pg_index ON indrelid = oid
    UNION ALL
    SELECT (pg_get_triggerdef(pg_trigger.oid), tgenabled, obj_description(pg_trigger.oid, 'pg_trigger'))::text
    FROM relation JOIN pg_trigger ON tgrelid = relation.oid WHERE NOT tgisinternal
    UNION ALL
    SELECT pg_rules::text FROM pg_rules WHERE schemaname = 's'
    UNION ALL
    SELECT pg_policies::text FROM pg_policies WHERE schemaname = 's'
    UNION ALL
    SELECT pg_get_statisticsobjdef(oid) FROM pg_statistic_ext WHERE stxnamespace = 's'::regnamespace
    UNION ALL
    SELECT (pg_get_functiondef(oid), proacl)::text FROM pg_proc WHERE pronamespace = 's'::regnamespace
) AS facts (fact)
