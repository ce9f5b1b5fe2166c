-- Finds columns whose type can't hold the IDs that are put into them.

CREATE FUNCTION snowflake_id.domain_bases()
RETURNS TABLE (domain oid, base oid, base_typmod integer) LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- Only the innermost of nested domains can have a length.
    WITH RECURSIVE resolved (domain, base, base_typmod) AS (
        SELECT d.oid, d.typbasetype, d.typtypmod
        FROM pg_type AS d JOIN pg_type AS under ON under.oid = d.typbasetype
        WHERE under.typtype <> 'd'
        UNION ALL
        SELECT d.oid, base, base_typmod FROM resolved JOIN pg_type AS d ON d.typbasetype = domain
    )
    TABLE resolved
$$;
COMMENT ON FUNCTION snowflake_id.domain_bases IS 'the type and the length under each domain';

CREATE FUNCTION snowflake_id.width_findings()
RETURNS TABLE (code text, severity text, object text, problem text, hint text)
LANGUAGE sql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
AS $$
    -- A partition has the types of its root, which therefore stands for it. Finding a root is slow,
    -- so siblings are first merged into their parent.
    WITH parents AS MATERIALIZED (
        SELECT DISTINCT coalesce(inhparent::regclass, tbl) AS tbl, col, layout, cast_types, cast_typmods
        FROM snowflake_id.generator_uses()
        LEFT JOIN (pg_inherits JOIN pg_partitioned_table ON partrelid = inhparent) ON inhrelid = tbl
        WHERE bare
    ), generated AS MATERIALIZED (
        SELECT DISTINCT coalesce(pg_partition_root(tbl), tbl) AS tbl, col, layout, cast_types, cast_typmods
        FROM parents
    ), passed AS (
        -- The types that IDs end up in, and those that a default casts them to on the way.
        SELECT holder.tbl, holder.col, atttypid AS type, atttypmod AS typmod, layout, false AS is_cast
        FROM (SELECT array_agg(tbl) AS tbls, array_agg(col) AS cols FROM generated) AS keys
        CROSS JOIN snowflake_id.referencing_columns(tbls, cols) AS holder
        JOIN generated ON (generated.tbl, generated.col) = (key_tbl, key_col)
        JOIN pg_attribute ON (attrelid, attname) = (holder.tbl, holder.col)
        UNION ALL
        SELECT tbl, col, type, typmod, layout, true
        FROM generated, unnest(cast_types, cast_typmods) AS cast_to (type, typmod)
    ), narrow AS MATERIALIZED (
        SELECT DISTINCT ON (tbl, col) snowflake_id.object_name(tbl, col) AS name, format_type(type, typmod) AS type, is_cast
        FROM passed LEFT JOIN snowflake_id.domain_bases() ON domain = type
        WHERE snowflake_id.exact_bits(coalesce(base, type), coalesce(base_typmod, typmod))
              < snowflake_id.id_bits(layout)
        ORDER BY tbl, col, is_cast
    )
    SELECT 'column_too_narrow', 'error', name,
           format(CASE WHEN is_cast THEN 'the default of %s casts to %s' ELSE '%s is %s' END, name, type)
           || ', which is too narrow for snowflake IDs',
           CASE WHEN is_cast THEN 'Take the cast out of the default.'
                ELSE 'Change it to bigint. snowflake_adopt(), given the key''s layout, widens an integer key '
                     'and all that references it.' END
    FROM narrow
$$;
COMMENT ON FUNCTION snowflake_id.width_findings IS 'the columns that are too narrow for their IDs';
