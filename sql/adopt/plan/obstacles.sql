-- What stands in the way of an adoption.
-- ALTER TABLE would refuse most of these too, but a dry run has to say so without trying.

-- Why a key's present source of values must not be replaced.
CREATE FUNCTION snowflake_id.key_obstacles(plan snowflake_id.adoption)
RETURNS SETOF snowflake_id.obstacle LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT '55000', format('%s is in the middle of %s online adoption', tbl, CASE plan.form WHEN 'online' THEN 'another' ELSE 'an' END),
           'Finish that one, or run the steps of snowflake_abandon_adoption() for its key.'
    FROM snowflake_id.online_objects()
    WHERE tbl IN (SELECT tbl FROM unnest(plan.moving || plan.narrow))
      AND NOT (plan.form = 'online' AND tag = snowflake_id.online_tag(plan.keys[1]))

    UNION ALL
    SELECT '55000', format('%s.%I already has the default %s', tbl, col, expression),
           'To keep its layout, name that one. To replace the default, drop it first, in the same transaction.'
    FROM snowflake_id.generated_columns() AS generated
    JOIN snowflake_id.key_members(plan.moving) USING (tbl, col)
    WHERE (bare AND own_node AND generated.layout::text = plan.layout::text) IS NOT TRUE

    UNION ALL
    SELECT '55000',
           format('%s.%I takes its values from %s, by foreign key %I', tbl, col, confrelid::regclass, conname),
           'Adopt that table, which widens this column too.'
    FROM unnest(plan.keys)
    JOIN pg_constraint ON conrelid = tbl AND contype = 'f' AND num = ANY (conkey) AND conparentid = 0
    WHERE (confrelid, confkey[array_position(conkey, num)]) NOT IN (SELECT tbl::oid, num FROM unnest(plan.columns))
       OR confrelid <> tbl
          AND (confrelid, confkey[array_position(conkey, num)]) IN (SELECT tbl::oid, num FROM unnest(plan.keys))
$$;

-- Why some columns and functions cannot be changed to bigint.
CREATE FUNCTION snowflake_id.widening_obstacles(plan snowflake_id.adoption)
RETURNS SETOF snowflake_id.obstacle LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE narrow AS (
        SELECT * FROM unnest(plan.narrow)
    ), widened AS (
        SELECT * FROM snowflake_id.widened_routines(plan)
    ), nesting (inner_type, outer_type) AS MATERIALIZED (
        SELECT unnest(ARRAY[typelem, typbasetype]), oid FROM pg_type WHERE oid >= 16384
        UNION ALL SELECT rngsubtype, unnest(ARRAY[rngtypid, rngmultitypid]) FROM pg_range
        UNION ALL SELECT atttypid, reltype FROM pg_attribute JOIN pg_class ON oid = attrelid
                  WHERE attrelid >= 16384 AND attnum > 0 AND reltype <> 0
    ), container (tbl, type) AS (
        -- The types that hold a row of a table that changes, at any depth.
        SELECT tbl, reltype FROM narrow JOIN pg_class ON oid = tbl
        UNION
        SELECT tbl, outer_type FROM container JOIN nesting ON inner_type = type
    )
    SELECT '2BP01',
           format('%s depends on %s', snowflake_id.described(classid, objid, objsubid), changed),
           CASE WHEN rebuildable THEN 'snowflake_adopt_all() drops it and makes it again. Or do so yourself, around this.'
                ELSE 'In one transaction: drop it, adopt the table, and create it again.' END
    FROM (SELECT classid, objid, objsubid, num, format('%s.%I, which must be widened', tbl, col) AS changed
          FROM snowflake_id.narrow_dependencies(plan)
          UNION ALL
          SELECT classid, objid, objsubid, NULL, format('the function %s, which also_widen matches', routine::regprocedure)
          FROM widened JOIN pg_depend ON (refclassid, refobjid) = ('pg_proc'::regclass, routine)) AS dependent
    LEFT JOIN pg_attrdef ON (classid, objid) = (pg_attrdef.tableoid, oid),
    LATERAL (SELECT classid = ANY ('{pg_rewrite,pg_trigger,pg_policy}'::regclass[])) AS kind (rebuildable)
    WHERE CASE WHEN rebuildable THEN plan.form = 'table'
               ELSE num IS NULL OR adnum <> num OR classid = ANY ('{pg_proc,pg_publication_rel}'::regclass[]) END

    UNION ALL
    SELECT '42501', format('you do not own function %s, which also_widen matches', routine::regprocedure),
           'Run it as a role that owns it too, or write a pattern that leaves it out.'
    FROM widened JOIN pg_proc ON oid = routine WHERE NOT pg_has_role(proowner, 'USAGE')

    UNION ALL
    -- PostgreSQL can rebuild a foreign key to a partitioned table, but not to one partition.
    SELECT '2BP01', format('foreign key %I of %s references partition %s', conname, conrelid::regclass, tbl),
           'In one transaction: drop it, adopt the table, and create it again.'
    FROM narrow
    JOIN pg_constraint ON confrelid = tbl AND num = ANY (confkey) AND conparentid = 0
    WHERE pg_partition_root(tbl) <> tbl

    UNION ALL
    SELECT '55000', format('foreign key %I of %s has disabled triggers, and widening would enforce it again', conname, conrelid::regclass),
           'Enable its triggers, or drop it.'
    FROM snowflake_id.narrow_dependencies(plan)
    JOIN pg_constraint ON (classid, objid) = (pg_constraint.tableoid, oid) AND contype = 'f'
    JOIN pg_trigger ON tgconstraint = objid
    WHERE tgenabled IN ('D', 'R')

    UNION ALL
    SELECT '2BP01', format('%s.%I has the row type of %s, which must change', attrelid::regclass, attname, tbl),
           'Give that column a type of its own.'
    FROM container
    JOIN pg_attribute ON atttypid = type
    JOIN pg_class ON pg_class.oid = attrelid AND relkind IN ('r', 'p', 'm', 'i', 'I')
    WHERE attrelid >= 16384

    UNION ALL
    -- A partition key's columns depend on their own table.
    SELECT '0A000', format('%s.%I is in a partition key, and so cannot be widened', tbl, col),
           'Move the rows to a partitioned table in which that column is bigint.'
    FROM narrow
    JOIN pg_depend ON (classid, objid, objsubid, refobjid, refobjsubid, deptype)
                    = ('pg_class'::regclass, tbl, num, tbl, 0, 'i')

    UNION ALL
    SELECT '0A000', format('%s.%I must be widened, but comes from type %s', tbl, col, reloftype::regtype),
           'Change it to bigint with ALTER TYPE ... CASCADE.'
    FROM narrow JOIN pg_class ON oid = tbl
    WHERE reloftype <> 0

    UNION ALL
    SELECT '2BP01', format('index %s has operator class %I, which is not for bigint', indexrelid::regclass, opcname),
           'In one transaction: drop it, adopt the table, and create it again.'
    FROM narrow
    JOIN pg_index ON indrelid = tbl
    CROSS JOIN unnest(indkey::int2[], indclass::oid[]) AS part (attnum, class)
    JOIN pg_opclass ON oid = class
    WHERE attnum = num AND opcintype = type AND NOT opcdefault

    UNION ALL
    SELECT '0A000', format('%s.%I has domain %s, which is narrower than bigint', tbl, col, type),
           'Change that column to bigint, or to a domain over it.'
    FROM narrow
    WHERE type <> ALL ('{int2,int4,int2[],int4[]}'::regtype[])

    UNION ALL
    SELECT '0A000', format('%s.%I must be widened, but is inherited from %s', tbl, col, inhparent::regclass),
           'Change that column to bigint in the parent, or match it with also_widen.'
    FROM narrow
    JOIN pg_inherits ON inhrelid = tbl
    JOIN pg_attribute ON (attrelid, attname) = (inhparent, col) AND attrelid >= 16384
    WHERE (inhparent, col) NOT IN (SELECT tbl::oid, col FROM narrow)

    UNION ALL
    -- From PostgreSQL 18, ALTER TABLE would add both again, and refuse the second.
    SELECT '55000', format('%s.%I must be widened, but its own NOT NULL, %I, is named unlike its parent''s', tbl, col, own.conname),
           format('In one transaction: detach or disinherit it, rename that constraint to %I, and attach it again.', parent.conname)
    FROM narrow
    JOIN pg_constraint AS own ON (own.conrelid, own.conkey[1], own.contype) = (tbl, num, 'n') AND own.conislocal
    JOIN pg_inherits ON inhrelid = tbl
    JOIN pg_attribute ON (attrelid, attname) = (inhparent, col) AND attrelid >= 16384
    JOIN pg_constraint AS parent ON (parent.conrelid, parent.conkey[1], parent.contype) = (attrelid, attnum, 'n')
    WHERE own.conname <> parent.conname AND NOT parent.connoinherit
$$;
