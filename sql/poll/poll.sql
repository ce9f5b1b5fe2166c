-- Refuses anything but a table whose rows this server's own transactions write and commit.
CREATE FUNCTION snowflake_id.require_local_rows(attempt text, tbl regclass)
RETURNS void LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    odd record;
BEGIN
    SELECT member, relkind, (SELECT amname FROM pg_am WHERE oid = relam) INTO odd
    FROM snowflake_id.table_tree(tbl) AS member,
         LATERAL (SELECT relkind, relam FROM pg_class WHERE oid = member OFFSET 0) AS class
    WHERE relkind <> 'p' AND (relkind, relam) <> ('r', (SELECT oid FROM pg_am WHERE amname = 'heap'))
    LIMIT 1;
    IF odd.relkind = 'f' THEN
        PERFORM snowflake_id.refuse('55000', attempt,
            format('%s is a foreign table, whose transactions this server can''t see', odd.member),
            'On the server that stores the rows, have a BEFORE INSERT trigger set a column with '
            'snowflake_touch, and poll that column there. A key that was drawn here can be missed there.');
    ELSIF odd.relkind = 'r' THEN
        -- It may make its rows visible at another moment than PostgreSQL's commit.
        PERFORM snowflake_id.refuse('55000', attempt,
            format('%s has the access method %I, which is not known to be safe', odd.member, odd.amname),
            'Store the rows to follow in a table that is created with USING heap.');
    ELSIF FOUND THEN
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

-- How snowflake_poll() reads a table; refuses where it could miss a row.
CREATE FUNCTION snowflake_id.poll_source(
    tbl regclass, spelling text, match jsonb DEFAULT NULL,
    OUT query text, OUT layout snowflake_layout, OUT col name, OUT stamped boolean
)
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
    query := snowflake_id.poll_query(tbl, col, match);
    stamped := snowflake_id.is_stamped(tbl, col);
END
$$;

-- A table's next rows after an ID, in order; no row can appear between them later.
CREATE FUNCTION snowflake_poll(
    tbl anyelement,
    after bigint DEFAULT -1,
    max_rows integer DEFAULT 1000,
    wait interval DEFAULT '0',
    col name DEFAULT NULL,
    match jsonb DEFAULT NULL
)
RETURNS SETOF anyelement LANGUAGE c VOLATILE PARALLEL UNSAFE
AS 'MODULE_PATHNAME', 'snowflake_poll_wrapper';
