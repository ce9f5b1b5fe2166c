-- The statements that drop the objects found by dependents.sql, and make them again as they were.

-- Makes a view again, with its options, owner and grants.
CREATE FUNCTION snowflake_id.view_statements(relation regclass, noun text)
RETURNS SETOF text LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
DECLARE
    view pg_class := (SELECT pg_class FROM pg_class WHERE oid = relation);
    options text := nullif(concat_ws(', ', snowflake_id.option_list(view.reloptions),
        (SELECT snowflake_id.option_list(reloptions, 'toast.') FROM pg_class WHERE oid = view.reltoastrelid)), '');
    -- ALTER DEFAULT PRIVILEGES gives these roles rights on whatever the caller creates.
    by_default oid[] := ARRAY(
        SELECT unnest(ARRAY[grantee, view.relowner]) FROM pg_default_acl, aclexplode(defaclacl)
        WHERE pg_get_userbyid(defaclrole) = current_user AND defaclobjtype = 'r'
          AND defaclnamespace IN (0, view.relnamespace));
    attribute record;
BEGIN
    RETURN NEXT snowflake_id.with_same_operators('query', relation, '_RETURN', concat(
        'CREATE ', noun, ' ', relation, (SELECT format(' USING %I', amname) FROM pg_am WHERE oid = view.relam),
        ' WITH (' || options || ')', CASE view.relkind WHEN 'm' THEN snowflake_id.tablespace_clause(relation) END,
        ' AS', chr(10), rtrim(pg_get_viewdef(relation), ';'), CASE view.relkind WHEN 'm' THEN ' WITH NO DATA' END));
    RETURN NEXT format('ALTER %s %s OWNER TO %s', noun, relation, view.relowner::regrole);
    IF view.relacl IS NOT NULL OR cardinality(by_default) > 0 THEN
        RETURN QUERY
            SELECT format('REVOKE ALL ON %s FROM %s', relation, string_agg(DISTINCT snowflake_id.role_name(grantee), ', '))
            FROM unnest(by_default || view.relowner) AS grantee;
        RETURN QUERY SELECT snowflake_id.grant_statements(relation, coalesce(view.relacl, acldefault('r', view.relowner)));
    END IF;
    FOR attribute IN SELECT attnum, attname, attacl FROM pg_attribute WHERE attrelid = relation AND attnum > 0 ORDER BY attnum LOOP
        RETURN QUERY SELECT snowflake_id.grant_statements(relation, attribute.attacl, attribute.attname)
                     WHERE attribute.attacl IS NOT NULL;
        RETURN QUERY SELECT snowflake_id.column_properties(relation, attribute.attnum) WHERE view.relkind = 'm';
    END LOOP;
END
$$;

-- Makes an object again that is on a table or a view. Those of other kinds come with their view or trigger.
CREATE FUNCTION snowflake_id.attachment_statements(kind text, object_id oid)
RETURNS SETOF text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = on
AS $$
    SELECT format('CREATE %sINDEX %I ON %s %s', CASE WHEN is_unique THEN 'UNIQUE ' END, relname, indrelid::regclass, body)
    FROM pg_index JOIN pg_class ON oid = indexrelid, snowflake_id.index_definition(indexrelid)
    WHERE kind = 'index' AND indexrelid = object_id
    UNION ALL SELECT snowflake_id.index_properties(object_id) WHERE kind = 'index'
    UNION ALL SELECT rtrim(pg_get_ruledef(object_id), ';') WHERE kind = 'rule'
    -- A partition's trigger comes with its parent's.
    UNION ALL SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE kind = 'trigger' AND oid = object_id AND tgparentid = 0
    UNION ALL
    SELECT format('CREATE POLICY %I ON %s AS %s FOR %s TO %s%s%s', polname, polrelid::regclass,
                  CASE WHEN polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
                  CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE'
                              WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
                  (SELECT string_agg(snowflake_id.role_name(role_id), ', ') FROM unnest(polroles) AS role_id),
                  ' USING (' || pg_get_expr(polqual, polrelid) || ')', ' WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')')
    FROM pg_policy WHERE kind = 'policy' AND oid = object_id
    UNION ALL
    SELECT format('ALTER VIEW %s ALTER COLUMN %I SET DEFAULT %s', adrelid::regclass, attname, pg_get_expr(adbin, adrelid))
    FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) WHERE kind = 'default' AND oid = object_id
    UNION ALL SELECT pg_get_statisticsobjdef(object_id) WHERE kind = 'statistics'
    UNION ALL
    SELECT format('ALTER STATISTICS %s.%I %s', stxnamespace::regnamespace, stxname, action)
    FROM pg_statistic_ext, unnest(ARRAY['OWNER TO ' || stxowner::regrole, 'SET STATISTICS ' || nullif(stxstattarget, -1)]) AS action
    WHERE kind = 'statistics' AND oid = object_id AND action IS NOT NULL
$$;

-- Drops what names the columns that must be widened.
CREATE FUNCTION snowflake_id.drop_statements(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    -- Rules, policies and triggers go first, because they may read the views.
    SELECT statement FROM (
        SELECT NULL::integer AS depth, format('DROP %s %s', upper(kind), (pg_identify_object(classid, objid, 0)).identity)
        FROM unnest(plan.dependents)
        WHERE kind IN ('rule', 'policy')
           OR kind = 'trigger' AND objid IN (SELECT oid FROM pg_trigger WHERE tgparentid = 0)
        UNION ALL
        SELECT depth, format('DROP %s %s', noun, relation) FROM unnest(plan.dependents) WHERE kind = 'view'
        UNION
        SELECT 0, format('DROP ROUTINE %s', routine::regprocedure) FROM snowflake_id.widened_routines(plan)
    ) AS drops (depth, statement)
    ORDER BY depth DESC NULLS FIRST, statement COLLATE "C"
$$;

-- Makes again what drop_statements() drops.
CREATE FUNCTION snowflake_id.rebuild_statements(plan snowflake_id.adoption)
RETURNS SETOF text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH dependent AS MATERIALIZED (
        SELECT *, pg_describe_object(classid, objid, 0) AS object FROM unnest(plan.dependents)
    ), statements (step, depth, object, statement, line) AS (
        SELECT 0, 0, routine::regprocedure::text, made.*
        FROM snowflake_id.widened_routines(plan), snowflake_id.routine_statements(routine, places) WITH ORDINALITY AS made
        UNION ALL
        -- A PL/pgSQL function keeps the types of its rows and %TYPE variables until it is changed.
        -- Setting an option to what it is has every connection compile it again.
        SELECT DISTINCT 0, 1, oid::regprocedure::text, format(
            'ALTER %s %s SECURITY %s', CASE prokind WHEN 'p' THEN 'PROCEDURE' ELSE 'FUNCTION' END,
            oid::regprocedure, CASE WHEN prosecdef THEN 'DEFINER' ELSE 'INVOKER' END), 1
        FROM (SELECT objid, lower(body) AS body, unnest(named || run_for) AS tbl FROM snowflake_id.routine_code()) AS code
        JOIN unnest(plan.narrow) USING (tbl)
        JOIN pg_proc ON oid = objid AND prolang = (SELECT oid FROM pg_language WHERE lanname = 'plpgsql')
        WHERE (strpos(body, lower(col::text)) > 0 OR body ~ '[*]|rowtype') AND pg_has_role(proowner, 'USAGE')
          AND objid NOT IN (SELECT routine FROM snowflake_id.widened_routines(plan))
        UNION ALL
        SELECT 1, depth, relation::text, made.*
        FROM dependent, snowflake_id.view_statements(CASE kind WHEN 'view' THEN relation END, noun) WITH ORDINALITY AS made
        UNION ALL
        SELECT 2, 0, object, CASE WHEN kind NOT IN ('rule', 'policy', 'trigger') THEN statement ELSE snowflake_id.with_same_operators(
                   kind, relation, (pg_identify_object_as_address(classid, objid, 0)).object_names[3], statement) END, line
        FROM dependent, snowflake_id.attachment_statements(kind, objid) WITH ORDINALITY AS made (statement, line)
        UNION ALL
        SELECT 3, 0, object,
               format('ALTER TABLE ONLY %s %s %s %I', relation, snowflake_id.firing_clause(enabled), upper(kind), name), 1
        FROM dependent
        JOIN (SELECT tableoid, oid, tgname, tgenabled FROM pg_trigger
              UNION ALL SELECT tableoid, oid, rulename, ev_enabled FROM pg_rewrite
             ) AS firing (classid, objid, name, enabled) USING (classid, objid)
        WHERE enabled <> 'O'
        UNION ALL
        SELECT 4, 0, object, made.*
        FROM dependent, snowflake_id.label_statements(classid, objid) WITH ORDINALITY AS made
        UNION ALL
        -- A refresh runs as the view's owner, so it comes after every grant and policy is back.
        SELECT 5, depth, relation::text, made.*
        FROM dependent JOIN pg_class ON oid = relation,
             unnest(ARRAY['REFRESH MATERIALIZED VIEW ' || relation, 'ANALYZE ' || relation]) WITH ORDINALITY AS made
        WHERE kind = 'view' AND relkind = 'm' AND relispopulated
    )
    SELECT statement FROM statements ORDER BY step, depth, object COLLATE "C", line
$$;
