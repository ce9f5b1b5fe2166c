-- What an online adoption refuses, beyond what every adoption does.

-- What this online adoption has made so far and cannot use.
CREATE FUNCTION snowflake_id.leftover_obstacles(plan snowflake_id.adoption)
RETURNS SETOF snowflake_id.obstacle LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH object AS MATERIALIZED (
        SELECT * FROM snowflake_id.online_objects() WHERE tag = snowflake_id.online_tag(plan.keys[1])
    )
    SELECT '55000', format('the tables or the arguments have changed since it began, and its %s %I no longer fits them', kind, name),
           'Pass the also_widen that it began with. Or run the steps of snowflake_abandon_adoption(), and begin again.'
    FROM object
    WHERE tbl IS NOT NULL AND (kind = 'trigger' AND NOT valid OR (tbl, name) NOT IN (
        SELECT tbl, unnest(shadows || sync_name) FROM snowflake_id.shadowed_tables(plan)
        UNION ALL SELECT tbl, copy FROM snowflake_id.index_copies(plan)
        UNION ALL SELECT tbl, copy FROM snowflake_id.constraint_copies(plan)))

    UNION ALL
    -- Its step ran in another session than the check of its search_path did.
    SELECT '42725', format('%s lacks the operator %s of its original', pg_describe_object(classid, id, 0), refobjid::regoperator),
           'Drop it, and run the remaining steps with that operator''s schema on the search_path.'
    FROM (SELECT 'pg_class'::regclass, original::oid, tbl, copy FROM snowflake_id.index_copies(plan)
          UNION ALL SELECT 'pg_constraint'::regclass, original, tbl, copy FROM snowflake_id.constraint_copies(plan)
         ) AS copies (classid, objid, tbl, name)
    JOIN object USING (tbl, name)
    JOIN pg_depend USING (classid, objid)
    WHERE refclassid = 'pg_operator'::regclass AND refobjid IN (SELECT oid FROM pg_operator WHERE oprname = '=')
      AND (id, refobjid) NOT IN (SELECT objid, refobjid FROM pg_depend WHERE refclassid = 'pg_operator'::regclass)

    UNION ALL
    -- As a view does that was made with SELECT * after the first step.
    SELECT '2BP01', format('%s depends on shadow column %s.%I', pg_describe_object(classid, objid, 0), tbl, name),
           'Make it again without that column.'
    FROM object
    JOIN pg_attribute ON (attrelid, attname) = (tbl, name)
    JOIN pg_depend ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, tbl, attnum)
    WHERE classid = ANY ('{pg_rewrite,pg_policy,pg_proc}'::regclass[])
$$;

-- The tables that cannot be given shadows, and the indexes and constraints that cannot be copied.
CREATE FUNCTION snowflake_id.shadow_obstacles(plan snowflake_id.adoption)
RETURNS SETOF snowflake_id.obstacle LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH locked AS MATERIALIZED (
        SELECT oid::regclass AS tbl, * FROM pg_class
        -- A table that only has a policy or the like made again may be of any kind.
        WHERE oid IN (SELECT unnest(plan.locked) EXCEPT (SELECT relation FROM unnest(plan.dependents) EXCEPT SELECT tbl FROM unnest(plan.columns)))
    ), shadowed AS MATERIALIZED (
        SELECT * FROM snowflake_id.shadowed_tables(plan)
    ), copied AS MATERIALIZED (
        SELECT * FROM snowflake_id.index_copies(plan) JOIN pg_index ON indexrelid = original
    )
    SELECT '0A000', format('%s is not an ordinary table, but is partitioned, inherited or temporary', tbl),
           'The online form changes ordinary tables only. Use snowflake_adopt().'
    FROM locked
    WHERE relkind <> 'r' OR relpersistence = 't' OR oid IN (SELECT unnest(ARRAY[inhrelid, inhparent]) FROM pg_inherits)

    UNION ALL
    SELECT '42501', format('you do not own table %s', tbl),
           'Run it as a role that owns the tables at both ends of each foreign key.'
    FROM locked WHERE NOT pg_has_role(relowner, 'USAGE')

    UNION ALL
    SELECT '42501', format('you or the owner of %s may not create in schema %s', tbl, schema),
           'Grant CREATE on that schema, or run it as a superuser.'
    FROM shadowed
    WHERE NOT current_setting('is_superuser')::boolean
      AND NOT (has_schema_privilege(schema, 'CREATE') AND has_schema_privilege(owner, schema, 'CREATE'))

    UNION ALL
    SELECT '42501', format('row-level security may hide rows of %s from the backfill', tbl),
           'Run it as a role with BYPASSRLS.'
    FROM shadowed WHERE row_security_active(tbl)

    UNION ALL
    SELECT '0A000', format('%s is in publication %I, whose subscribers would lack its shadow columns', tbl, pubname),
           'Use snowflake_adopt(), after widening the columns on the subscribers.'
    FROM shadowed JOIN pg_publication_tables ON format('%I.%I', schemaname, tablename) COLLATE "C" = tbl::text

    UNION ALL
    SELECT '0A000', format('rule %I on %s would rewrite the backfill''s updates', rulename, tbl),
           'Drop the rule, or use snowflake_adopt_all().'
    FROM shadowed JOIN pg_rewrite ON ev_class = tbl
    WHERE ev_type = '2' AND ev_enabled <> 'D'

    UNION ALL
    SELECT '55000', format('constraint %I on %s is not validated, and may reject the backfill''s updates', conname, tbl),
           'Validate it, or drop it.'
    FROM shadowed JOIN pg_constraint ON conrelid = tbl
    WHERE contype IN ('c', 'n') AND NOT convalidated AND to_jsonb(pg_constraint) -> 'conenforced' IS DISTINCT FROM 'false'
      AND snowflake_id.tag_in(conname) IS NULL

    UNION ALL
    -- The bits of FOR EACH ROW and BEFORE, and of INSERT or UPDATE.
    SELECT '55000', format('trigger %I on %s would fire after the one that keeps the shadow columns in step', tgname, tbl),
           'Give it a name that starts with an ASCII letter.'
    FROM shadowed JOIN pg_trigger ON tgrelid = tbl
    WHERE tgtype & 3 = 3 AND tgtype & 20 <> 0 AND tgname > sync_name AND snowflake_id.tag_in(tgname) IS NULL

    UNION ALL
    SELECT '0A000', format('%s.%I must be widened, but is generated', tbl, col), 'Use snowflake_adopt().'
    FROM unnest(plan.narrow) JOIN pg_attribute ON (attrelid, attnum) = (tbl, num)
    WHERE attgenerated <> '' OR attidentity <> '' AND (tbl, num) NOT IN (SELECT tbl, num FROM unnest(plan.keys))

    UNION ALL
    SELECT '2BP01', format('%s depends on %s.%I, which must be replaced', pg_describe_object(classid, objid, 0), tbl, col),
           'Drop it, and create it again after the swap.'
    FROM snowflake_id.narrow_dependencies(plan)
    WHERE classid <> ALL ('{pg_class,pg_constraint,pg_attrdef,pg_rewrite,pg_trigger,pg_policy,pg_proc}'::regclass[])

    UNION ALL
    SELECT '0A000', format('index %s %s, so it cannot be copied concurrently', original,
                           CASE WHEN indisexclusion THEN 'is for an exclusion constraint'
                                WHEN indisvalid THEN 'is for a deferrable constraint' ELSE 'is invalid' END),
           'Drop it, or use snowflake_adopt().'
    FROM copied WHERE indisexclusion OR NOT indimmediate OR NOT indisvalid

    UNION ALL
    SELECT '2BP01', format('foreign key %I of %s needs index %s, which must be replaced', conname, conrelid::regclass, original),
           'Drop that foreign key, and add it again after the swap.'
    FROM copied JOIN pg_constraint ON conindid = original AND contype = 'f'
    WHERE (tbl, oid) NOT IN (SELECT tbl, objid FROM snowflake_id.narrow_dependencies(plan))

    UNION ALL
    SELECT '42883', format('%s would not work on bigint: %s', object, error), 'Drop it, or make it work on bigint.'
    FROM snowflake_id.errors_on_bigint(plan) WHERE error IS NOT NULL
$$;

-- The materialized views that would keep the application waiting.
--
-- A materialized view that is made again must be refreshed before the swap lets go of its locks.
CREATE FUNCTION snowflake_id.refresh_obstacles(plan snowflake_id.adoption)
RETURNS SETOF snowflake_id.obstacle LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE reading (reader, source) AS MATERIALIZED (
        SELECT reader, source FROM snowflake_id.rule_sources() WHERE is_view
        UNION ALL
        SELECT inhparent, inhrelid FROM pg_inherits
    ), touched (view, relation) AS (
        SELECT relation, oid FROM unnest(plan.dependents) JOIN pg_class ON oid = relation
        WHERE kind = 'view' AND relkind = 'm' AND relispopulated
        UNION
        SELECT view, source FROM touched JOIN reading ON reader = relation
    )
    SELECT '54000', format('materialized view %s would be refreshed under the swap''s locks, and with what it reads it holds %s',
                           view, pg_size_pretty(sum(pg_relation_size(relation)))),
           format('The limit is 8 MB. Run REFRESH MATERIALIZED VIEW %s WITH NO DATA, and refresh it after the swap.', view)
    FROM touched GROUP BY view
    -- The fill makes tables grow, and that must not stop an adoption which has begun.
    HAVING sum(pg_relation_size(relation)) > pg_size_bytes(CASE
        WHEN snowflake_id.online_tag(plan.keys[1]) IN (SELECT tag FROM snowflake_id.online_objects()) THEN '32 MB' ELSE '8 MB' END)
$$;

-- Refuses an online adoption that cannot proceed.
CREATE FUNCTION snowflake_id.require_no_online_obstacle(plan snowflake_id.adoption, reorder boolean, path name[])
RETURNS void LANGUAGE sql
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT snowflake_id.refuse_obstacles(plan, ARRAY(
        SELECT found FROM snowflake_id.leftover_obstacles(plan) AS found ORDER BY cause COLLATE "C"));
    SELECT snowflake_id.require_no_obstacle(plan, path);
    SELECT snowflake_id.refuse_obstacles(plan, ARRAY(
        SELECT (state, cause, hint)::snowflake_id.obstacle FROM (
            SELECT 1 AS rank, * FROM snowflake_id.shadow_obstacles(plan)
            UNION ALL SELECT 3, * FROM snowflake_id.positional_functions(plan)
            UNION ALL SELECT 3, * FROM snowflake_id.positional_definitions(plan)
            UNION ALL SELECT 4, * FROM snowflake_id.refresh_obstacles(plan)
            UNION ALL
            SELECT 5, '55000', format('%s.%I would move to the end of the row', tbl, col),
                   'INSERT and COPY without a list of columns would then put values in the wrong columns. '
                   'If your application always names them, pass reorder => true. Otherwise use snowflake_adopt_all().'
            FROM snowflake_id.reordered_columns(plan) WHERE NOT reorder
        ) AS every ORDER BY rank, cause COLLATE "C"));
$$;
