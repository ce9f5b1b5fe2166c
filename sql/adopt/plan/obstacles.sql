-- What stands in the way of an adoption.
-- ALTER TABLE would refuse most of these too, but a dry run has to say so without trying.

CREATE FUNCTION snowflake_id.privilege_obstacles(plan snowflake_id.adoption)
RETURNS TABLE (state text, cause text, hint text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH member AS (SELECT tbl FROM snowflake_id.key_members(plan.moving))
    SELECT '42501', format('you do not own table %s', oid::regclass),
           'Run it as a role that owns the table, and those whose columns must be widened.'
    FROM pg_class
    WHERE oid IN (TABLE member UNION SELECT tbl FROM unnest(plan.narrow)) AND NOT pg_has_role(relowner, 'USAGE')

    UNION ALL
    SELECT '42501', format('row-level security may hide the greatest ID of %s from you', tbl),
           'In one transaction: set NO FORCE ROW LEVEL SECURITY, change the table, and force it again.'
    FROM member
    WHERE row_security_active(tbl)
$$;
COMMENT ON FUNCTION snowflake_id.privilege_obstacles IS
    'what the caller lacks the rights to change or to see';

-- Views that are made again, and columns that are replaced online, get their grants from grant_statements().
CREATE FUNCTION snowflake_id.grant_obstacles(plan snowflake_id.adoption, online boolean)
RETURNS TABLE (state text, cause text, hint text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH views AS MATERIALIZED (
        SELECT relation FROM snowflake_id.dependents(plan) WHERE kind = 'view'
    ), list (relation, num, acl) AS (
        SELECT oid, 0::smallint, relacl FROM pg_class WHERE oid IN (TABLE views)
        UNION ALL
        SELECT attrelid, attnum, attacl FROM pg_attribute
        WHERE attacl IS NOT NULL
          AND (attrelid IN (TABLE views) OR online AND (attrelid, attnum) IN (SELECT tbl, num FROM unnest(plan.narrow)))
    )
    SELECT '42501', format('%s has a grant from %s that could not be given again, because %s',
                           pg_describe_object('pg_class'::regclass, relation, num), grantor::regrole, reason),
           'Revoke that grant as the role that gave it, and give it as the owner.'
    FROM list
    JOIN pg_class ON oid = relation,
    aclexplode(nullif(acl, '{}')),
    LATERAL (SELECT CASE
        WHEN grantor = relowner THEN NULL
        WHEN NOT pg_has_role(session_user, grantor, 'MEMBER') THEN 'you may not act as that role'
        WHEN NOT has_schema_privilege(grantor, relnamespace, 'USAGE') THEN 'that role may no longer use the schema'
        WHEN num <> 0 AND NOT has_column_privilege(grantor, relation, num, privilege_type || ' WITH GRANT OPTION')
            THEN 'that role has lost the grant option' END) AS why (reason)
    WHERE reason IS NOT NULL
$$;
COMMENT ON FUNCTION snowflake_id.grant_obstacles IS 'the grants that would be lost, because their grantors cannot repeat them';

CREATE FUNCTION snowflake_id.key_source_obstacles(plan snowflake_id.adoption)
RETURNS TABLE (state text, cause text, hint text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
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
    WHERE (confrelid, confkey[array_position(conkey, num)]) NOT IN (SELECT tbl::oid, num FROM unnest(plan.holders))
       OR confrelid <> tbl
          AND (confrelid, confkey[array_position(conkey, num)]) IN (SELECT tbl::oid, num FROM unnest(plan.keys))
$$;
COMMENT ON FUNCTION snowflake_id.key_source_obstacles IS
    'a source of the key''s values that adoption must not replace';

CREATE FUNCTION snowflake_id.dependency_obstacles(plan snowflake_id.adoption)
RETURNS TABLE (state text, cause text, hint text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE narrow AS (
        SELECT * FROM unnest(plan.narrow)
    ), nesting (inner_type, outer_type) AS MATERIALIZED (
        SELECT unnest(ARRAY[typelem, typbasetype]), oid FROM pg_type
        UNION ALL SELECT rngsubtype, unnest(ARRAY[rngtypid, rngmultitypid]) FROM pg_range
        UNION ALL SELECT atttypid, reltype FROM pg_attribute JOIN pg_class ON oid = attrelid WHERE attnum > 0 AND reltype <> 0
    ), container (tbl, type) AS (
        -- The types that hold a row of a table that changes, at any depth.
        SELECT tbl, reltype FROM narrow JOIN pg_class ON oid = tbl
        UNION
        SELECT tbl, outer_type FROM container JOIN nesting ON inner_type = type
    )
    SELECT '2BP01',
           format('%s depends on %s.%I, which must be widened',
                  CASE WHEN rulename = '_RETURN' THEN pg_describe_object('pg_class'::regclass, ev_class, 0)
                       ELSE pg_describe_object(classid, objid, objsubid) END,
                  tbl, col),
           CASE WHEN rebuildable THEN 'snowflake_adopt_all() drops it and makes it again. Or do so yourself, around this.'
                ELSE 'In one transaction: drop it, adopt the table, and create it again.' END
    FROM (SELECT *, classid = ANY ('{pg_rewrite,pg_trigger,pg_policy}'::regclass[]) AS rebuildable
          FROM snowflake_id.narrow_dependencies(plan)) AS dependent
    LEFT JOIN pg_rewrite ON (classid, objid) = ('pg_rewrite'::regclass, pg_rewrite.oid)
    LEFT JOIN pg_attrdef ON (classid, objid) = ('pg_attrdef'::regclass, pg_attrdef.oid)
    LEFT JOIN pg_trigger ON (classid, objid) = ('pg_trigger'::regclass, pg_trigger.oid)
    WHERE rebuildable AND NOT plan.rebuilds AND snowflake_id.tag_in(tgname) IS NULL
       OR classid = ANY ('{pg_proc,pg_publication_rel}'::regclass[])
       OR adnum <> num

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
$$;
COMMENT ON FUNCTION snowflake_id.dependency_obstacles IS
    'the objects that depend on a column that must be widened';

CREATE FUNCTION snowflake_id.widening_obstacles(plan snowflake_id.adoption)
RETURNS TABLE (state text, cause text, hint text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH narrow AS (SELECT * FROM unnest(plan.narrow))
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
    JOIN pg_attribute ON (attrelid, attname) = (inhparent, col)
    WHERE (inhparent, col) NOT IN (SELECT tbl::oid, col FROM narrow)

    UNION ALL
    -- From PostgreSQL 18, ALTER TABLE would add both again, and refuse the second.
    SELECT '55000', format('%s.%I must be widened, but its own NOT NULL, %I, is named unlike its parent''s', tbl, col, own.conname),
           format('In one transaction: detach or disinherit it, rename that constraint to %I, and attach it again.', parent.conname)
    FROM narrow
    JOIN pg_constraint AS own ON (own.conrelid, own.conkey[1], own.contype) = (tbl, num, 'n') AND own.conislocal
    JOIN pg_inherits ON inhrelid = tbl
    JOIN pg_attribute ON (attrelid, attname) = (inhparent, col)
    JOIN pg_constraint AS parent ON (parent.conrelid, parent.conkey[1], parent.contype) = (attrelid, attnum, 'n')
    WHERE own.conname <> parent.conname AND NOT parent.connoinherit
$$;
COMMENT ON FUNCTION snowflake_id.widening_obstacles IS
    'the columns whose type ALTER TABLE cannot change to bigint';

CREATE FUNCTION snowflake_id.identity_obstacles(plan snowflake_id.adoption)
RETURNS TABLE (state text, cause text, hint text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT '2BP01',
           format('%s uses identity sequence %s, which would be dropped',
                  pg_describe_object(classid, objid, 0), sequence),
           'Give it a sequence of its own.'
    FROM snowflake_id.old_sequences(plan)
    JOIN pg_depend ON (refclassid, refobjid, deptype) = ('pg_class'::regclass, sequence, 'n')
    WHERE is_identity
$$;
COMMENT ON FUNCTION snowflake_id.identity_obstacles IS
    'what still needs the sequence of an identity that would be dropped';

CREATE FUNCTION snowflake_id.require_fresh_snapshots(attempt text)
RETURNS void LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT snowflake_id.refuse('25000', attempt, 'this transaction''s snapshot may hide its newest rows',
        'Run it after BEGIN ISOLATION LEVEL READ COMMITTED, or SET default_transaction_isolation = ''read committed''.')
    WHERE current_setting('transaction_isolation') NOT LIKE 'read %'
$$;
COMMENT ON FUNCTION snowflake_id.require_fresh_snapshots IS
    'refuses a transaction that would not see what was committed while it waited for a lock';

CREATE FUNCTION snowflake_id.refuse_obstacles(plan snowflake_id.adoption, obstacles snowflake_id.obstacle[])
RETURNS void LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- The first row raises the error, and lists the next hundred.
    SELECT snowflake_id.refuse(state, snowflake_id.attempt_of(plan.keys), cause, hint,
                               string_agg('Also, ' || cause || '.', chr(10)) OVER following)
    FROM (SELECT DISTINCT * FROM unnest(obstacles)) AS once
    WINDOW following AS (ORDER BY rank, cause COLLATE "C" ROWS BETWEEN 1 FOLLOWING AND 100 FOLLOWING)
$$;
COMMENT ON FUNCTION snowflake_id.refuse_obstacles IS 'raises an error that names some obstacles, if there are any';
