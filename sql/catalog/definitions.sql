-- What follows a change to the definition of a table.

-- Fails if an expression on a table has a call that needs its layout.
CREATE FUNCTION snowflake_id.check_layouts(expression pg_node_tree, tbl regclass)
RETURNS void LANGUAGE c STABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'check_layouts_wrapper';

-- Has every connection make the plans again that rest on the layouts or generated times of tables.
CREATE FUNCTION snowflake_id.forget_plans()
RETURNS void LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE
AS 'MODULE_PATHNAME', 'forget_plans_wrapper';

-- The stored expressions that could leave a layout out, of one table, or of the database for null.
--
-- "written" is the transaction that stored the expression.
CREATE FUNCTION snowflake_id.layout_expressions(among regclass)
RETURNS TABLE (class oid, id oid, tbl oid, tree pg_node_tree, written xid)
LANGUAGE sql STABLE PARALLEL RESTRICTED
BEGIN ATOMIC
    SELECT class, id, tbl, tree, written
    FROM (SELECT tableoid, oid, adrelid, xmin, adbin FROM pg_attrdef
          UNION ALL
          SELECT tableoid, oid, conrelid, xmin, conbin FROM pg_constraint
          UNION ALL
          SELECT 'pg_class'::regclass, indexrelid, indrelid, xmin, indexprs FROM pg_index
          UNION ALL
          SELECT 'pg_class'::regclass, indexrelid, indrelid, xmin, indpred FROM pg_index
          UNION ALL
          SELECT 'pg_class'::regclass, partrelid, partrelid, xmin, partexprs FROM pg_partitioned_table
          UNION ALL
          SELECT tableoid, oid, tgrelid, xmin, tgqual FROM pg_trigger
          UNION ALL
          SELECT tableoid, oid, polrelid, xmin, polqual FROM pg_policy
          UNION ALL
          SELECT tableoid, oid, polrelid, xmin, polwithcheck FROM pg_policy
          UNION ALL
          SELECT tableoid, oid, ev_class, xmin, ev_action FROM pg_rewrite
          UNION ALL
          SELECT tableoid, oid, 0, xmin, prosqlbody FROM pg_proc WHERE among IS NULL
         ) AS stored (class, id, tbl, written, tree)
    WHERE tree IS NOT NULL AND (among IS NULL OR tbl = among)
      AND (class, id) IN (
          SELECT classid, objid
          FROM pg_depend JOIN pg_proc ON (refclassid, refobjid) = (pg_proc.tableoid, pg_proc.oid)
          WHERE pronargdefaults > 0 AND 'snowflake_layout'::regtype::oid = ANY (proargtypes));
END;

-- Lets conditions on a generated time use the key, in one table, or in all for null.
--
-- A query that names only such a column calls none of our functions, so nothing would load the library
-- or tell it of the query. But the planner simplifies the expressions of a table's statistics objects.
-- So the table gets one that calls snowflake_timestamp(), and that gathers nothing. Citus can't
-- distribute such an object.
CREATE FUNCTION snowflake_id.index_stored_times(among regclass DEFAULT NULL)
RETURNS void LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    time_of_id CONSTANT oid := '@extschema@.snowflake_timestamp(bigint, @extschema@.snowflake_layout)'::regprocedure;
    purpose CONSTANT text := 'lets snowflake_id plan a condition on the generated time as a range of IDs';
    target record;
    existing record;
    is_needed boolean;
    name text;
BEGIN
    FOR target IN
        SELECT t.oid::regclass AS tbl, relname, relnamespace::regnamespace AS schema, relowner::regrole AS owner, (
                   SELECT min(key.attname::text)
                   FROM pg_attrdef AS d
                   JOIN pg_attribute AS stored ON (stored.attrelid, stored.attnum) = (adrelid, adnum)
                   JOIN pg_depend AS call ON (call.classid, call.objid, call.refobjid) = (d.tableoid, d.oid, time_of_id)
                   JOIN pg_depend AS used ON (used.classid, used.objid, used.refobjid) = (d.tableoid, d.oid, adrelid)
                   JOIN pg_attribute AS key ON (key.attrelid, key.attnum) = (adrelid, used.refobjsubid)
                   WHERE adrelid = t.oid AND stored.attgenerated = 's' AND stored.atttypid = 'timestamptz'::regtype
                     AND snowflake_id.base_type(key.atttypid) = 'bigint'::regtype
               ) AS key
        FROM pg_class AS t
        WHERE (among IS NULL OR t.oid = among) AND relkind IN ('r', 'p') AND NOT relispartition
          AND NOT pg_is_other_temp_schema(relnamespace) AND NOT snowflake_id.has_citus()
    LOOP
        -- PostgreSQL leaves such an object behind when its table gets another schema or owner.
        is_needed := target.key IS NOT NULL;
        FOR existing IN
            SELECT stxnamespace::regnamespace AS schema, stxname AS name, stxowner AS owner FROM pg_statistic_ext
            WHERE stxrelid = target.tbl AND stxkind = '{e}'
              AND time_of_id = ANY (snowflake_id.called_functions(stxexprs::text))
              AND (stxstattarget = 0 OR obj_description(oid, 'pg_statistic_ext') = purpose)
        LOOP
            IF is_needed AND (existing.schema, existing.owner) = (target.schema, target.owner) THEN
                is_needed := false;
            ELSE
                EXECUTE format('DROP STATISTICS %s.%I', existing.schema, existing.name);
            END IF;
        END LOOP;
        IF is_needed THEN
            name := snowflake_id.with_suffix(target.relname, '_snowflake_time');
            IF EXISTS (SELECT FROM pg_statistic_ext WHERE (stxnamespace, stxname) = (target.schema, name)) THEN
                name := 'snowflake_time_' || target.tbl::oid;
            END IF;
            EXECUTE format(
                'CREATE STATISTICS %1$s.%2$I ON (@extschema@.snowflake_timestamp(%3$I, %4$L)) FROM %5$s; '
                'ALTER STATISTICS %1$s.%2$I SET STATISTICS 0; ALTER STATISTICS %1$s.%2$I OWNER TO %6$s; '
                'COMMENT ON STATISTICS %1$s.%2$I IS %7$L',
                target.schema, name, target.key,
                coalesce(snowflake_id.column_layout(target.tbl, target.key::name)::text, 'twitter'),
                target.tbl, target.owner, purpose);
        END IF;
    END LOOP;
END
$$;

-- Checks the layouts in what a command has defined, and keeps plans and statistics objects in step.
--
-- It runs for everybody's DDL, so it needs none of their rights, and it runs none of their code.
CREATE FUNCTION snowflake_id.after_ddl()
RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    changed regclass;
    has_new_generator boolean;
BEGIN
    -- Most databases have no such definition, and then need not load the library.
    IF NOT EXISTS (
        SELECT FROM pg_depend AS ours
        JOIN pg_proc ON pg_proc.oid = ours.objid AND '@extschema@.snowflake_layout'::regtype::oid = ANY (proargtypes)
        JOIN pg_depend AS used ON (used.refclassid, used.refobjid) = (ours.classid, ours.objid)
        WHERE (ours.refclassid, ours.refobjid) = ('pg_type'::regclass, '@extschema@.snowflake_layout'::regtype)
          AND prosupport <> 0 AND used.classid <> 'pg_proc'::regclass
    ) THEN
        RETURN;
    END IF;
    PERFORM snowflake_id.forget_plans();

    -- A mistake from an earlier release must stop no restore, for which every dump turns this setting
    -- off, no new partition, and no unrelated change. A dump has the statistics objects itself.
    FOR changed IN
        SELECT DISTINCT coalesce((SELECT indrelid FROM pg_index WHERE indexrelid = objid), objid)
        FROM pg_event_trigger_ddl_commands()
        WHERE classid = 'pg_class'::regclass AND current_setting('check_function_bodies')::boolean
          AND (tg_tag <> 'CREATE TABLE' OR NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = objid))
    LOOP
        has_new_generator := EXISTS (
            SELECT FROM pg_attrdef AS d
            JOIN pg_depend ON (classid, objid) = (d.tableoid, d.oid)
            JOIN pg_proc ON (refclassid, refobjid) = (pg_proc.tableoid, pg_proc.oid)
            WHERE adrelid = changed AND age(d.xmin) <= 0 AND prosupport = 'snowflake_id.copy_support'::regproc);
        PERFORM snowflake_id.check_layouts(tree, tbl) FROM snowflake_id.layout_expressions(changed)
        WHERE (has_new_generator OR age(written) <= 0)
          -- The planner checks these in each query that uses them.
          AND class NOT IN ('pg_rewrite'::regclass, 'pg_policy'::regclass);
        PERFORM snowflake_id.index_stored_times(changed);
    END LOOP;
END
$$;

DROP EVENT TRIGGER IF EXISTS snowflake_id_after_ddl;
CREATE EVENT TRIGGER snowflake_id_after_ddl ON ddl_command_end
WHEN TAG IN ('CREATE TABLE', 'ALTER TABLE', 'CREATE INDEX', 'CREATE FOREIGN TABLE', 'ALTER FOREIGN TABLE',
             'CREATE DOMAIN', 'ALTER DOMAIN', 'CREATE SCHEMA')
EXECUTE FUNCTION snowflake_id.after_ddl();
COMMENT ON EVENT TRIGGER snowflake_id_after_ddl IS 'refuses a definition that leaves out a column''s layout';
