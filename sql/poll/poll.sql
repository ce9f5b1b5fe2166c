CREATE FUNCTION snowflake_id.require_local_rows(attempt text, tbl regclass)
RETURNS void LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
AS $$
DECLARE
    remote CONSTANT regclass := (
        SELECT member FROM snowflake_id.table_tree(tbl) AS member
        WHERE (SELECT relkind FROM pg_class WHERE oid = member) = 'f' LIMIT 1);
BEGIN
    IF remote IS NOT NULL THEN
        PERFORM snowflake_id.refuse('55000', attempt,
            format('%s is a foreign table, whose transactions this server can''t see', remote),
            'Poll the table on the server that stores it.');
    ELSIF (SELECT relkind FROM pg_class WHERE oid = tbl) NOT IN ('r', 'p') THEN
        PERFORM snowflake_id.refuse('42809', attempt, 'it is not a table',
            'Poll the table that stores the rows, and join the result to others.');
    ELSIF tbl IN (SELECT managed.tbl FROM snowflake_id.citus_tables() AS managed) THEN
        -- Even on a single node, other connections write and read the shards.
        PERFORM snowflake_id.refuse('55000', attempt, 'Citus manages it, and commits each shard on its own',
            'Follow the table by logical decoding, or poll a table in a database without Citus.');
    ELSIF snowflake_id.is_subscribed(tbl) THEN
        PERFORM snowflake_id.refuse('55000', attempt,
            'a subscription writes to it, and those rows can arrive below the watermark',
            'Poll the table on the publisher.');
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.require_local_rows IS
    'refuses anything but a table whose rows this server''s own transactions write';

-- The query's parameters are the lowest and the highest ID, and the number of rows. A batch never
-- ends between rows that have the same ID, because the next starts above it.
CREATE FUNCTION snowflake_id.poll_source(tbl regclass, spelling text, OUT query text, OUT layout snowflake_layout, OUT col name)
LANGUAGE plpgsql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    attempt CONSTANT text := 'poll ' || tbl;
BEGIN
    PERFORM snowflake_id.require_local_rows(attempt, tbl);
    col := coalesce(snowflake_id.find_column(tbl, spelling), snowflake_id.polled_key(attempt, tbl));
    layout := snowflake_id.followed_layout(attempt, tbl, col, '{bigint, integer, numeric}');
    query := format(
        'SELECT * FROM %1$s WHERE %2$I OPERATOR(pg_catalog.>=) $1 AND %2$I OPERATOR(pg_catalog.<=) $2 '
        'ORDER BY %2$I FETCH FIRST ($3) ROWS WITH TIES',
        (pg_identify_object('pg_class'::regclass, tbl, 0)).identity, col);
END
$$;
COMMENT ON FUNCTION snowflake_id.poll_source IS
    'the query, the layout and the column with which snowflake_poll() reads a table; refuses where it could miss a row';

CREATE FUNCTION snowflake_poll(
    tbl anyelement,
    after bigint DEFAULT -1,
    max_rows integer DEFAULT 1000,
    wait interval DEFAULT '0',
    col name DEFAULT NULL
)
RETURNS SETOF anyelement LANGUAGE c VOLATILE PARALLEL UNSAFE
AS 'MODULE_PATHNAME', 'snowflake_poll_wrapper';
COMMENT ON FUNCTION snowflake_poll(anyelement, bigint, integer, interval, name) IS
    'a table''s next rows after an ID, in order; no row can appear between them later';
