-- Which column of a table can be followed.

-- The layout of a column whose default stores an ID as it was drawn, or else null.
--
-- A column that only refers to such a key has a layout too, but its IDs were drawn by other
-- transactions, which the watermark may have passed long ago.
CREATE FUNCTION snowflake_id.drawn_layout(tbl regclass, col name)
RETURNS snowflake_layout LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (
        SELECT snowflake_id.column_layout(tbl, col)
        FROM (SELECT tbl UNION ALL SELECT pg_partition_ancestors(tbl)) AS lineage (member)
        JOIN pg_attribute ON (attrelid, attname) = (member, col)
        JOIN pg_type ON pg_type.oid = atttypid
        LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
        CROSS JOIN snowflake_id.generator_calls(coalesce(adbin, typdefaultbin)) AS call
        WHERE call.bare
        LIMIT 1
    );
END
$$;

-- The layout in which a column draws its IDs; refuses a column that draws none, or has a wrong type.
CREATE FUNCTION snowflake_id.followed_layout(attempt text, tbl regclass, col name, types regtype[])
RETURNS snowflake_layout LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    layout CONSTANT text := snowflake_id.drawn_layout(tbl, col);
    declared CONSTANT regtype :=
        (SELECT atttypid FROM pg_attribute WHERE (attrelid, attname) = (tbl, col));
    other regclass;
BEGIN
    IF layout IS NULL THEN
        PERFORM snowflake_id.refuse('55000', attempt,
            format('the default of column %I does not tell its layout', col),
            'For a serial key, run snowflake_adopt(). Otherwise make the default a plain call such as '
            'snowflake_nextval(''js53''), in the layout of any parent table or key that the column refers to.');
    END IF;
    IF declared <> ALL (types) AND snowflake_id.base_type(declared) <> ALL (types) THEN
        PERFORM snowflake_id.refuse('42804', attempt, format('column %I has the type %s', col, declared),
            'Change its type to bigint.');
    END IF;
    -- A partition that is being detached is neither read nor locked, and may be gone at any moment.
    other := (SELECT member FROM snowflake_id.table_tree(tbl) AS member
              WHERE member <> tbl
                AND snowflake_id.column_layout(member, col)::text IS DISTINCT FROM layout
                AND member NOT IN (SELECT snowflake_id.table_tree(inhrelid)
                                   FROM pg_inherits WHERE inhdetachpending)
              LIMIT 1);
    IF other IS NOT NULL THEN
        PERFORM snowflake_id.refuse('55000', attempt,
            format('column %I has the layout "%s", and another in %s', col, layout, other),
            'Give the column the same default in every partition and child table.');
    END IF;
    RETURN layout;
END
$$;

-- The primary key's only column, or the only one of its columns that draws IDs.
CREATE FUNCTION snowflake_id.polled_key(attempt text, tbl regclass)
RETURNS name LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    key CONSTANT name[] := ARRAY(
        SELECT attname FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
        WHERE conrelid = tbl AND contype = 'p' ORDER BY attnum);
    drawn name[];
BEGIN
    IF cardinality(key) = 1 THEN
        RETURN key[1];
    END IF;
    drawn := ARRAY(SELECT col FROM unnest(key) AS col WHERE snowflake_id.drawn_layout(tbl, col) IS NOT NULL);
    IF cardinality(drawn) <> 1 THEN
        PERFORM snowflake_id.refuse('55000', attempt,
            CASE cardinality(key)
                WHEN 0 THEN 'it has no primary key'
                ELSE format('%s columns of its primary key (%s) have a snowflake default',
                            cardinality(drawn), array_to_string(key, ', '))
            END,
            'Name the column to follow: col => ''id''.');
    END IF;
    RETURN drawn[1];
END
$$;

-- Whether snowflake_touch() sets a column at every insert into a table, its partitions and its children.
--
-- Triggers fire in the order of their names. So in each table, the last one that could set the column
-- must be that function's, and must always fire. Only its triggers on other columns are known not to.
CREATE FUNCTION snowflake_id.is_stamped(tbl regclass, col name)
RETURNS boolean LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    touch CONSTANT regprocedure := '@extschema@.snowflake_touch()';
    before_each_inserted_row CONSTANT integer := 7;
BEGIN
    RETURN NOT EXISTS (
        SELECT FROM snowflake_id.table_tree(tbl) AS member
        WHERE (SELECT relkind FROM pg_class WHERE oid = member) <> 'p' AND (
            SELECT spelling IS NOT NULL AND tgenabled IN ('O', 'A') AND tgqual IS NULL
            FROM pg_trigger, LATERAL (
                SELECT CASE WHEN tgfoid = touch AND tgnargs = 1
                            THEN convert_from(rtrim(tgargs, decode('00', 'hex')), getdatabaseencoding()) END
            ) AS argument (spelling)
            WHERE tgrelid = member AND tgenabled <> 'D'
              AND tgtype & before_each_inserted_row = before_each_inserted_row
              AND (spelling IS NULL OR spelling = col OR snowflake_id.column_name_in_sql(member, spelling) = col)
            ORDER BY tgname DESC LIMIT 1
        ) IS NOT TRUE);
END
$$;
