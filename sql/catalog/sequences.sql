-- Which columns take their values from which sequences.

-- The functions in a stored expression; pg_depend leaves out those of PostgreSQL.
CREATE FUNCTION snowflake_id.called_functions(tree text)
RETURNS oid[] LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN ARRAY(SELECT found[1]::oid FROM regexp_matches(tree, ':(?:op)?funcid ([0-9]+)', 'g') AS found);

-- Whether a default is nextval() under nothing but casts.
CREATE FUNCTION snowflake_id.only_counts(tree pg_node_tree)
RETURNS boolean LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT 'nextval'::regproc = ANY (called)
       AND called <@ ('nextval'::regproc::oid || ARRAY(SELECT castfunc FROM pg_cast))
       AND tree::text !~ '[{](?!FUNCEXPR|CONST|RELABELTYPE|COERCEVIAIO|COERCETODOMAIN)'
    FROM snowflake_id.called_functions(tree::text) AS called
$$;

-- The serial and identity columns of topmost tables.
CREATE FUNCTION snowflake_id.counted_columns()
RETURNS TABLE (tbl regclass, num smallint) LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT attrelid, attnum
    FROM pg_attribute
    LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE attrelid >= 16384
      AND CASE WHEN attinhcount > 0 THEN false
               WHEN attidentity <> '' THEN true
               ELSE snowflake_id.only_counts(adbin) END
$$;

-- The sequences that belong to a column, whether or not it draws from them.
CREATE FUNCTION snowflake_id.owned_sequences()
RETURNS TABLE (tbl regclass, num smallint, sequence regclass, is_identity boolean) LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT refobjid, refobjsubid::smallint, seqrelid, deptype = 'i'
    FROM pg_sequence JOIN pg_depend ON (classid, objid, refclassid) = ('pg_class'::regclass, seqrelid, 'pg_class'::regclass)
    WHERE deptype IN ('a', 'i')
$$;

-- The sequences that each column default names.
CREATE FUNCTION snowflake_id.default_sequences()
RETURNS TABLE (default_id oid, tbl regclass, num smallint, tree pg_node_tree, sequence regclass) LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH by_text AS MATERIALIZED (
        -- Schemas from before PostgreSQL 8.1 name the sequence in a text, which makes no dependency.
        SELECT pg_attrdef.*, relnamespace::regnamespace AS schema, split_part(pg_get_expr(adbin, 0), '''', 2) AS name
        FROM pg_attrdef JOIN pg_class ON pg_class.oid = adrelid
        WHERE strpos(adbin::text, format(':funcid %s ', 'regclass(text)'::regprocedure::oid)) > 0 AND strpos(adbin::text, '{VAR ') = 0
    )
    SELECT oid, adrelid, adnum, adbin, seqrelid
    FROM pg_attrdef
    JOIN pg_depend ON (classid, objid, refclassid) = (pg_attrdef.tableoid, oid, 'pg_class'::regclass)
    JOIN pg_sequence ON seqrelid = refobjid
    UNION ALL
    SELECT by_text.oid, adrelid, adnum, adbin, pg_class.oid
    FROM by_text
    JOIN pg_class ON relkind = 'S' AND format('%s.%s', relnamespace::regnamespace, relname) COLLATE "C"
                                       IN (replace(name, '"', ''), format('%s.%s', schema, replace(name, '"', '')))
$$;
