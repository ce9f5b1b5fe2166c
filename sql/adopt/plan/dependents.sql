-- PostgreSQL won't change the type of a column that a view, rule, policy or trigger names.
-- This file finds those objects, and all that would go with them. rebuild.sql makes them again.

-- The objects that must be dropped before columns can be widened.
--
-- The kind is null for an object that can't be made again. The relation is the table or view that
-- an object is, or is on. A view is deeper than every view that it reads. Views that read each
-- other in a circle, which CREATE OR REPLACE VIEW allows, have no depth.
CREATE FUNCTION snowflake_id.dependents(plan snowflake_id.adoption)
RETURNS SETOF snowflake_id.dependent LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE known (classid, objid, kind, relation) AS MATERIALIZED (
        SELECT tableoid, oid, CASE relkind WHEN 't' THEN 'part' ELSE 'view' END, oid
        FROM pg_class WHERE relkind IN ('v', 'm', 't') AND oid >= 16384
        UNION ALL SELECT 'pg_class'::regclass, indexrelid, CASE relkind WHEN 't' THEN 'part' ELSE 'index' END, indrelid
                  FROM pg_index JOIN pg_class ON oid = indrelid WHERE relkind IN ('m', 't')
        UNION ALL SELECT tableoid, oid, CASE rulename WHEN '_RETURN' THEN 'query' ELSE 'rule' END, ev_class FROM pg_rewrite
        UNION ALL SELECT tableoid, oid, 'trigger', tgrelid FROM pg_trigger
        UNION ALL SELECT tableoid, oid, 'part', conrelid FROM pg_constraint WHERE contype = 't'
        UNION ALL SELECT tableoid, oid, 'policy', polrelid FROM pg_policy
        UNION ALL SELECT tableoid, oid, 'statistics', stxrelid FROM pg_statistic_ext
        UNION ALL SELECT pg_attrdef.tableoid, pg_attrdef.oid, 'default', adrelid
                  FROM pg_attrdef JOIN pg_class ON pg_class.oid = adrelid WHERE relkind = 'v'
        UNION ALL SELECT pg_type.tableoid, unnest(ARRAY[pg_type.oid, typarray]), 'part', typrelid
                  FROM pg_type JOIN pg_class ON pg_class.oid = typrelid WHERE relkind IN ('v', 'm')
    ), link (from_class, from_id, classid, objid) AS MATERIALIZED (
        SELECT refclassid, refobjid, pg_depend.classid, pg_depend.objid
        FROM pg_depend JOIN known ON (known.classid, known.objid) = (refclassid, refobjid)
        UNION ALL
        -- A view can't lose its query, and so goes with it.
        SELECT classid, objid, 'pg_class'::regclass, relation FROM known WHERE kind = 'query'
    ), reached (classid, objid) AS (
        SELECT classid, objid FROM (
            SELECT classid, objid FROM snowflake_id.narrow_dependencies(plan)
            UNION ALL
            SELECT classid, objid FROM snowflake_id.widened_routines(plan) JOIN pg_depend ON (refclassid, refobjid) = ('pg_proc'::regclass, routine)
        ) AS direct
        WHERE classid = ANY ('{pg_rewrite,pg_trigger,pg_policy}'::regclass[])
          AND objid NOT IN (SELECT oid FROM pg_trigger WHERE snowflake_id.tag_in(tgname) IS NOT NULL)
        UNION
        SELECT link.classid, link.objid FROM reached JOIN link ON (from_class, from_id) = (reached.classid, reached.objid)
    ), dependent AS MATERIALIZED (
        SELECT *, count(*) FILTER (WHERE kind = 'view') OVER () AS views FROM reached LEFT JOIN known USING (classid, objid)
    ), reading AS MATERIALIZED (
        -- A view may also use just the row type of another.
        SELECT DISTINCT query.relation AS reader, source.relation AS source
        FROM dependent AS query JOIN link USING (classid, objid)
        JOIN dependent AS source ON (source.classid, source.objid) = (from_class, from_id)
        WHERE query.kind = 'query' AND source.relation <> query.relation
    ), level (relation, depth, views) AS (
        SELECT relation, 1, views FROM dependent WHERE kind = 'view'
        UNION
        SELECT reader, depth + 1, views FROM level JOIN reading ON source = relation WHERE depth <= views
    )
    SELECT classid, objid, kind, relation, CASE relkind WHEN 'm' THEN 'MATERIALIZED VIEW' WHEN 'v' THEN 'VIEW' END,
           CASE WHEN kind = 'view' AND depth <= views THEN depth END
    FROM dependent LEFT JOIN pg_class ON oid = relation
    LEFT JOIN (SELECT relation, max(depth) AS depth FROM level GROUP BY relation) AS deepest USING (relation)
$$;

-- The dependent objects that could not be made again exactly.
CREATE FUNCTION snowflake_id.rebuilding_obstacles(plan snowflake_id.adoption)
RETURNS SETOF snowflake_id.obstacle LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE dependent AS MATERIALIZED (
        SELECT *, pg_describe_object(classid, objid, 0) AS object FROM unnest(plan.dependents)
    ), reading AS MATERIALIZED (
        SELECT * FROM snowflake_id.rule_sources() WHERE is_view
    ), needs_empty (relation, empty, readable) AS (
        SELECT oid, oid, false FROM pg_class WHERE NOT relispopulated
        UNION
        SELECT reader, empty, relkind = 'm' AND relispopulated
        FROM needs_empty JOIN reading ON source = relation JOIN pg_class ON oid = reader
        WHERE NOT readable
    ), granted (relation, num, acl) AS (
        -- Views that are made again, and columns that are replaced online, get their grants again.
        SELECT relation, 0::smallint, relacl FROM dependent JOIN pg_class ON oid = relation WHERE kind = 'view'
        UNION ALL
        SELECT attrelid, attnum, attacl FROM pg_attribute
        WHERE attacl IS NOT NULL AND (attrelid IN (SELECT relation FROM dependent WHERE kind = 'view')
            OR plan.form = 'online' AND (attrelid, attnum) IN (SELECT tbl, num FROM unnest(plan.narrow)))
    )
    SELECT '2BP01', format('%s depends on a view that must be made again', object),
           'In one transaction: drop it, adopt the tables, and create it again.'
    FROM dependent WHERE kind IS NULL

    UNION ALL
    SELECT '2BP01', format('%s must be made again, but is tied to extension %I', object, extname),
           'In one transaction: drop it or its extension, adopt the tables, and create it again.'
    FROM dependent
    JOIN pg_depend USING (classid, objid)
    JOIN pg_extension ON (refclassid, refobjid) = (pg_extension.tableoid, oid)
    WHERE kind <> 'part'

    UNION ALL
    SELECT '42501', format('you do not own %s', pg_describe_object(tableoid, oid, 0)),
           'Run it as a role that also owns the views, rules, policies and triggers that name the widened columns.'
    FROM pg_class
    WHERE oid IN (SELECT relation FROM dependent WHERE kind <> 'part') AND NOT pg_has_role(relowner, 'USAGE')

    UNION ALL
    SELECT '42501', format('%s must be made again, but you or its owner may not create in schema %s',
                           object, relnamespace::regnamespace),
           'Grant CREATE on that schema, or run it as a superuser.'
    FROM dependent JOIN pg_class ON oid = relation
    WHERE kind = 'view' AND relpersistence <> 't' AND pg_has_role(relowner, 'USAGE')
      AND NOT current_setting('is_superuser')::boolean
      AND NOT (has_schema_privilege(relnamespace, 'CREATE') AND has_schema_privilege(relowner, relnamespace, 'CREATE'))

    UNION ALL
    SELECT '55006', 'a temporary view must be made again, but belongs to another connection',
           'Wait until that connection has ended.'
    FROM dependent JOIN pg_class ON oid = relation
    WHERE kind = 'view' AND pg_is_other_temp_schema(relnamespace)

    UNION ALL
    SELECT '55000', format('%s could not be filled again, because it reads %s, which is not populated',
                           object, empty::regclass),
           'Refresh that one first.'
    FROM dependent JOIN needs_empty ON needs_empty.relation = dependent.relation
    WHERE kind = 'view' AND readable

    UNION ALL
    SELECT '42P17', format('view %s reads views that read each other in a circle', relation),
           'Drop or mend those views, which cannot be queried.'
    FROM dependent WHERE kind = 'view' AND depth IS NULL

    UNION ALL
    SELECT '42501', format('%s has a grant from %s that could not be given again, because %s',
                           pg_describe_object('pg_class'::regclass, relation, num), grantor::regrole, reason),
           'Revoke that grant as the role that gave it, and give it as the owner.'
    FROM granted JOIN pg_class ON oid = relation,
    aclexplode(nullif(acl, '{}')),
    LATERAL (SELECT CASE
        WHEN grantor = relowner THEN NULL
        WHEN NOT pg_has_role(session_user, grantor, 'MEMBER') THEN 'you may not act as that role'
        WHEN NOT has_schema_privilege(grantor, relnamespace, 'USAGE') THEN 'that role may no longer use the schema'
        WHEN num <> 0 AND NOT has_column_privilege(grantor, relation, num, privilege_type || ' WITH GRANT OPTION')
            THEN 'that role has lost the grant option' END) AS why (reason)
    WHERE reason IS NOT NULL
$$;
