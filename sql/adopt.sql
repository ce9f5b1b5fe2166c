CREATE FUNCTION snowflake_id.adoption_statements(tbl regclass, col name, layout snowflake_layout)
RETURNS SETOF text LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET quote_all_identifiers = off
AS $$
    WITH wanted (expression) AS (
        SELECT format('%s.snowflake_nextval(%s)', extnamespace::regnamespace,
                      CASE WHEN layout::text <> 'twitter' THEN format('%L::%s', layout, pg_typeof(layout)) END)
        FROM pg_extension WHERE extname = 'snowflake_id'
    ), key AS (
        SELECT member, attidentity, pg_get_expr(adbin, adrelid) AS expression
        FROM snowflake_id.table_tree(tbl) AS member
        JOIN pg_attribute ON (attrelid, attname) = (member, col)
        LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    ), statements (step, statement) AS (
        -- From PostgreSQL 17, partitions share their root's identity and lose it with the root.
        SELECT 1, format('ALTER TABLE %s ALTER COLUMN %I DROP IDENTITY', member, col)
        FROM key
        WHERE attidentity <> ''
          AND (member = tbl OR pg_partition_root(member) IS NULL
               OR current_setting('server_version_num')::integer < 170000)
        UNION ALL
        SELECT CASE WHEN holder.tbl = $1 THEN 2 ELSE 3 END,
               format('ALTER TABLE %s %s', holder.tbl,
                      string_agg(format('ALTER COLUMN %I TYPE bigint', holder.col), ', ' ORDER BY num))
        FROM snowflake_id.holders($1, $2) AS holder
        WHERE narrow AND NOT inherited
        GROUP BY holder.tbl
        UNION ALL
        -- Tools that load data set a serial's sequence to the greatest ID. One that another table
        -- uses stays as it is.
        SELECT 4, format('ALTER SEQUENCE %s AS bigint', seqrelid::regclass)
        FROM pg_attribute
        JOIN pg_depend ON (refclassid, refobjid, refobjsubid, deptype)
                        = ('pg_class'::regclass, attrelid, attnum, 'a')
        JOIN pg_sequence ON (classid, objid) = ('pg_class'::regclass, seqrelid)
        WHERE (attrelid, attname) = (tbl, col) AND seqtypid <> 'int8'::regtype
          AND NOT EXISTS (
              SELECT FROM pg_depend JOIN pg_attrdef ON (classid, objid) = ('pg_attrdef'::regclass, oid)
              WHERE (refclassid, refobjid) = ('pg_class'::regclass, seqrelid)
                AND adrelid NOT IN (SELECT member FROM key))
        UNION ALL
        SELECT 5, format('ALTER TABLE %s ALTER COLUMN %I SET DEFAULT %s', tbl, col, expression)
        FROM wanted
        WHERE EXISTS (SELECT FROM key WHERE key.expression IS DISTINCT FROM wanted.expression)
    )
    SELECT statement || ';' FROM statements ORDER BY step, statement
$$;
COMMENT ON FUNCTION snowflake_id.adoption_statements IS 'what snowflake_adopt() runs';

CREATE FUNCTION snowflake_id.prepare_adoption(tbl regclass, col name, layout snowflake_layout, dry_run boolean)
RETURNS SETOF text LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    object text;
BEGIN
    IF tbl IS NULL OR layout IS NULL OR dry_run IS NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'tbl, layout and dry_run must not be null',
            HINT = 'Leave out an argument to get its default.';
    END IF;
    col := snowflake_id.adopted_column(tbl, col);
    IF NOT EXISTS (SELECT FROM snowflake_id.adoption_statements(tbl, col, layout)) THEN
        RAISE NOTICE '%.% already has snowflake keys', tbl, quote_ident(col);
        RETURN;
    END IF;
    PERFORM snowflake_id.refuse_adoption(state, tbl, cause, hint, string_agg('Also, ' || cause || '.', chr(10))
        OVER (ORDER BY ordinality ROWS BETWEEN 1 FOLLOWING AND 20 FOLLOWING))
    FROM snowflake_id.adoption_obstacles(tbl, col, layout) WITH ORDINALITY;

    IF NOT dry_run THEN
        IF current_setting('transaction_isolation') NOT LIKE 'read %' THEN
            PERFORM snowflake_id.refuse_adoption('25000', tbl,
                'this transaction''s snapshot may hide its newest rows',
                'Run it after BEGIN ISOLATION LEVEL READ COMMITTED.');
        END IF;
        -- From here on, no row and no new foreign key can get in before the new default does.
        EXECUTE format('LOCK TABLE %s IN ACCESS EXCLUSIVE MODE', tbl);
    END IF;
    PERFORM snowflake_id.require_room(tbl, col, layout);
    IF NOT dry_run THEN
        -- Proves that this server can generate, and moves the horizon above the table's IDs.
        PERFORM @extschema@.snowflake_nextval(layout);
    END IF;

    FOR object IN
        SELECT DISTINCT holder.tbl FROM snowflake_id.holders(tbl, col) AS holder WHERE narrow ORDER BY 1
    LOOP
        RAISE NOTICE 'table % will be locked and rewritten', object;
    END LOOP;
    FOR object IN SELECT snowflake_id.adoption_cautions(tbl, col) LOOP
        RAISE NOTICE 'check that % suits snowflake IDs', object;
    END LOOP;
    IF EXISTS (SELECT FROM pg_attribute WHERE (attrelid, attname, attidentity) = (tbl, col, 'a')) THEN
        RAISE NOTICE '%.% will accept explicit values, which GENERATED ALWAYS refused', tbl, quote_ident(col);
    END IF;
    RETURN QUERY SELECT snowflake_id.adoption_statements(tbl, col, layout);
END
$$;
COMMENT ON FUNCTION snowflake_id.prepare_adoption IS
    'checks and locks for snowflake_adopt(), and returns its statements';

-- The statements fire the user's event triggers and constraints, which need the caller's
-- search_path. So this body keeps it, qualifies every name, and uses no operator.
CREATE FUNCTION snowflake_adopt(
    tbl regclass,
    col name DEFAULT NULL,
    layout snowflake_layout DEFAULT 'twitter',
    dry_run boolean DEFAULT false
)
RETURNS SETOF text LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
AS $$
DECLARE
    statement pg_catalog.text;
BEGIN
    FOR statement IN SELECT * FROM snowflake_id.prepare_adoption(tbl, col, layout, dry_run) LOOP
        RETURN NEXT statement;
        CONTINUE WHEN dry_run;
        BEGIN
            EXECUTE statement;
        EXCEPTION
            WHEN object_in_use THEN
                PERFORM snowflake_id.refuse_adoption(SQLSTATE, tbl, SQLERRM,
                    'Close cursors and run SET CONSTRAINTS ALL IMMEDIATE, or use a transaction of its own.');
            WHEN feature_not_supported OR syntax_error_or_access_rule_violation THEN
                PERFORM snowflake_id.refuse_adoption(SQLSTATE, tbl, SQLERRM, pg_catalog.concat(
                    'Nothing was changed. Remove what stands in the way of: ', statement));
        END;
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_adopt IS
    'moves a serial or identity key to snowflake IDs, and returns the statements that do it';
