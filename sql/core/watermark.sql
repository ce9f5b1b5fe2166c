-- Refuses a comparison with a table that a subscription writes.
CREATE FUNCTION snowflake_id.watermark_support(internal)
RETURNS internal LANGUAGE c STABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'watermark_support';

-- An ID at or below which no row can appear that this statement does not see.
CREATE FUNCTION snowflake_watermark(layout snowflake_layout DEFAULT snowflake_id.default_layout())
RETURNS bigint LANGUAGE c STABLE STRICT PARALLEL RESTRICTED SUPPORT snowflake_id.watermark_support
AS 'MODULE_PATHNAME', 'snowflake_watermark_wrapper';

-- The source of snowflake_watermark_holders().
CREATE FUNCTION snowflake_id.watermark_holders(
    OUT pid integer,
    OUT prepared_xid bigint,
    OUT database oid,
    OUT oldest_id_time timestamptz
)
RETURNS SETOF record LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE ROWS 10
AS 'MODULE_PATHNAME', 'watermark_holders_wrapper';

-- The open and prepared transactions that hold a watermark back, oldest first.
CREATE FUNCTION snowflake_watermark_holders()
RETURNS TABLE (database name, pid integer, gid text, oldest_id_time timestamptz)
LANGUAGE sql VOLATILE PARALLEL UNSAFE ROWS 10
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT datname, holder.pid, prepared.gid, holder.oldest_id_time
    FROM snowflake_id.watermark_holders() AS holder
    JOIN pg_database ON pg_database.oid = holder.database
    LEFT JOIN pg_prepared_xacts AS prepared ON prepared.transaction::text = holder.prepared_xid::text
    ORDER BY holder.oldest_id_time
$$;
