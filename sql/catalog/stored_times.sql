-- The objects that store what was computed from the time of an ID. Up to 0.2.0 a value in its layout's
-- first hour had a time, so such an object from then can hold results that are no longer the functions'.

-- The objects that read the time of an ID, directly or through functions and views.
CREATE FUNCTION snowflake_id.time_readers()
RETURNS TABLE (classid oid, objid oid) LANGUAGE sql STABLE PARALLEL SAFE ROWS 10
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
SET jit = off
AS $$
    WITH RECURSIVE wrapper AS MATERIALIZED (
        -- PostgreSQL does not record what a body in a string calls, so its words are taken for names.
        SELECT oid, regexp_split_to_array(lower(prosrc), '\W+') AS words
        FROM pg_proc
        WHERE provolatile = 'i' AND probin IS NULL AND NOT starts_with(proname, 'snowflake_')
          AND pronamespace NOT IN ('pg_catalog'::regnamespace, 'snowflake_id'::regnamespace)
    ), reader (classid, objid) AS (
        SELECT tableoid, oid FROM pg_proc
        WHERE proname IN ('snowflake_timestamp', 'snowflake_decode', 'snowflake_during')
          AND '@extschema@.snowflake_layout'::regtype::oid = ANY (proargtypes)
        UNION
        SELECT caller.*
        FROM reader, LATERAL (
            SELECT d.classid, d.objid FROM snowflake_id.dependencies() AS d
            WHERE (d.refclassid, d.refobjid, d.deptype) = (reader.classid, reader.objid, 'n')
              AND (reader.classid IN ('pg_proc'::regclass, 'pg_operator'::regclass)
                   OR d.classid = 'pg_rewrite'::regclass AND reader.objid IN (SELECT oid FROM pg_class WHERE relkind IN ('v', 'm')))
            UNION ALL
            SELECT 'pg_class'::regclass, ev_class FROM pg_rewrite
            WHERE (tableoid, oid, ev_type) = (reader.classid, reader.objid, '1')
            UNION ALL
            SELECT called.tableoid, wrapper.oid FROM pg_proc AS called, wrapper
            WHERE (called.tableoid, called.oid) = (reader.classid, reader.objid) AND lower(proname) = ANY (words)
        ) AS caller
    )
    TABLE reader
$$;

-- The objects that store the times of IDs, each with the statements that bring it up to date.
--
-- Each repair may be run more than once. In the order given, rows are where they belong before
-- constraints are checked, and before indexes and materialized views are built again.
CREATE FUNCTION snowflake_id.first_hour_repairs()
RETURNS TABLE (object text, repair text) LANGUAGE sql STABLE PARALLEL SAFE ROWS 10
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
    WITH reader AS MATERIALIZED (
        SELECT * FROM snowflake_id.time_readers()
    ), relation AS (
        SELECT pg_class.oid::regclass AS rel, pg_class.*
        FROM reader JOIN pg_class ON (classid, objid) = (pg_class.tableoid, pg_class.oid)
    ), step (place, id, object, repair) AS (
        -- num_nulls() hides the condition from pruning, which would look only in the default partition.
        SELECT 1, oid, format('the partition key of %s', rel), concat(
                   CASE WHEN partdefid = 0 AND partstrat <> 'h'
                        THEN format('CREATE TABLE %s.%I PARTITION OF %s DEFAULT; ',
                                    relnamespace::regnamespace, 'timeless_' || oid, rel) END,
                   format('UPDATE %1$s SET %2$I = %2$I WHERE num_nulls(%3$s) > 0',
                          rel, plain.attname, pg_get_expr(partexprs, oid)))
        FROM relation JOIN pg_partitioned_table ON partrelid = oid
        LEFT JOIN LATERAL (SELECT attname FROM pg_attribute
                           WHERE attrelid = oid AND attnum > 0 AND NOT attisdropped AND attgenerated = '' AND attidentity <> 'a'
                           ORDER BY attnum LIMIT 1) AS plain ON true

        UNION ALL
        SELECT 2, d.oid, format('generated column %s.%I', adrelid::regclass, attname), concat(
                   CASE WHEN attnotnull THEN format('ALTER TABLE %s ALTER %I DROP NOT NULL; ', adrelid::regclass, attname) END,
                   format('UPDATE %1$s SET %5$I = %5$I WHERE %2$I::text IS DISTINCT FROM (%3$s)::%4$s::text',
                          adrelid::regclass, attname, pg_get_expr(adbin, adrelid), format_type(atttypid, atttypmod), input))
        FROM reader JOIN pg_attrdef AS d ON (classid, objid) = (d.tableoid, d.oid)
        JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
        -- An update computes the column again only if it sets one that the column reads.
        JOIN LATERAL (SELECT min(read.attname::text) FROM snowflake_id.dependencies() AS used
                      JOIN pg_attribute AS read ON (read.attrelid, read.attnum) = (refobjid, refobjsubid)
                      WHERE (used.classid, used.objid, deptype) = (d.tableoid, d.oid, 'n')
                        AND refobjid = adrelid AND read.attnum > 0) AS first (input) ON input IS NOT NULL
        WHERE attgenerated = 's'
          -- The statement for a parent reaches its children.
          AND NOT EXISTS (SELECT FROM pg_inherits JOIN pg_attribute AS above ON above.attrelid = inhparent
                          WHERE inhrelid = adrelid AND (above.attname, above.attgenerated) = (pg_attribute.attname, 's'))

        UNION ALL
        -- A second copy of the constraint checks the rows again, and fails if one breaks it.
        SELECT 3, c.oid, format('constraint %I on %s', conname, target),
               format('ALTER %1$s ADD CONSTRAINT snowflake_recheck %2$s; ALTER %1$s DROP CONSTRAINT snowflake_recheck',
                      target, pg_get_constraintdef(c.oid))
        FROM reader JOIN pg_constraint AS c ON (classid, objid) = (c.tableoid, c.oid),
             LATERAL (SELECT CASE WHEN contypid = 0 THEN 'TABLE ' || conrelid::regclass::text
                                  ELSE 'DOMAIN ' || contypid::regtype::text END) AS altered (target)
        WHERE contype = 'c' AND coninhcount = 0

        UNION ALL
        SELECT 4, oid, format('index %s', rel), format('REINDEX INDEX %s', rel)
        FROM relation WHERE relkind IN ('i', 'I') AND NOT relispartition

        UNION ALL
        SELECT 5, oid, format('materialized view %s', rel), format('REFRESH MATERIALIZED VIEW %s', rel)
        FROM relation WHERE relkind = 'm' AND relispopulated
    )
    SELECT object, repair FROM step ORDER BY place, id
$$;

-- Names each object that needs a repair after an upgrade from 0.2.0.
CREATE FUNCTION snowflake_id.warn_of_stale_times()
RETURNS void LANGUAGE plpgsql VOLATILE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    stale record;
BEGIN
    FOR stale IN SELECT * FROM snowflake_id.first_hour_repairs() LOOP
        RAISE WARNING '% depends on the times of IDs, and values in a layout''s first hour no longer have one', stale.object
        USING HINT = format('If it covers such values, as rows from before an adoption are, run: %s', stale.repair);
    END LOOP;
END
$$;
