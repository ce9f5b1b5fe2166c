-- Refuses an index, a constraint, a generated column or a partition key that leaves out the layout
-- of its column. The planner's check does not see these, since they belong to no query.

CREATE FUNCTION snowflake_id.check_layouts(expression pg_node_tree, tbl regclass)
RETURNS void LANGUAGE c STABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'check_layouts_wrapper';
COMMENT ON FUNCTION snowflake_id.check_layouts IS 'fails if an expression on a table leaves out a column''s layout';

CREATE FUNCTION snowflake_id.layout_expressions(tbl regclass)
RETURNS TABLE (tree pg_node_tree, is_new boolean) LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED ROWS 1
SET search_path = pg_catalog, pg_temp
SET jit = off
SET plan_cache_mode = force_generic_plan
AS $$
BEGIN
    RETURN QUERY
    SELECT expression, age(written) <= 0 OR EXISTS (
               SELECT FROM pg_attrdef AS d
               JOIN pg_depend ON (classid, objid) = (d.tableoid, d.oid)
               JOIN pg_proc ON (refclassid, refobjid) = (pg_proc.tableoid, pg_proc.oid)
               WHERE adrelid = tbl AND age(d.xmin) <= 0 AND prosupport = 'snowflake_id.copy_support'::regproc)
    FROM (SELECT tableoid, oid, xmin, adbin FROM pg_attrdef WHERE adrelid = tbl
          UNION ALL
          SELECT tableoid, oid, xmin, conbin FROM pg_constraint WHERE conrelid = tbl
          UNION ALL
          SELECT 'pg_class'::regclass, indexrelid, xmin, part
          FROM pg_index, LATERAL (VALUES (indexprs), (indpred)) AS parts (part) WHERE indrelid = tbl
          UNION ALL
          SELECT 'pg_class'::regclass, partrelid, xmin, partexprs FROM pg_partitioned_table WHERE partrelid = tbl
         ) AS stored (class, id, written, expression)
    WHERE expression IS NOT NULL
      AND EXISTS (SELECT FROM pg_depend JOIN pg_proc ON (refclassid, refobjid) = (pg_proc.tableoid, pg_proc.oid)
                  WHERE (classid, objid) = (class, id) AND pronargdefaults > 0
                    AND '@extschema@.snowflake_layout'::regtype::oid = ANY (proargtypes));
END
$$;
COMMENT ON FUNCTION snowflake_id.layout_expressions IS
    'a table''s expressions that could leave out a layout; new if this transaction wrote them, or a default that draws IDs';

-- It runs for everybody's DDL, so it needs none of their rights, and it runs none of their code.
CREATE FUNCTION snowflake_id.after_ddl()
RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    -- A mistake from an earlier release must stop no restore, for which every dump turns this
    -- setting off, no new partition, and no unrelated change.
    IF current_setting('check_function_bodies')::boolean THEN
        PERFORM snowflake_id.check_layouts(tree, tbl)
        FROM (SELECT DISTINCT coalesce((SELECT indrelid FROM pg_index WHERE indexrelid = objid), objid)
              FROM pg_event_trigger_ddl_commands()
              WHERE classid = 'pg_class'::regclass
                AND (tg_tag <> 'CREATE TABLE' OR NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = objid))) AS changed (tbl),
             snowflake_id.layout_expressions(tbl)
        WHERE is_new;
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.after_ddl IS 'runs snowflake_id.check_layouts() on what a command has defined';

-- BEGIN INSTALL ONLY
CREATE EVENT TRIGGER snowflake_id_after_ddl ON ddl_command_end
WHEN TAG IN ('CREATE TABLE', 'ALTER TABLE', 'CREATE INDEX')
EXECUTE FUNCTION snowflake_id.after_ddl();
COMMENT ON EVENT TRIGGER snowflake_id_after_ddl IS 'refuses a definition that leaves out a column''s layout';
-- END INSTALL ONLY
