-- What a call of snowflake_partition() leaves for snowflake_health() and for later calls.
--
-- The record is the comment on the table's row type. The table's owner can write that without a lock
-- on any table, it leaves the comments on tables alone, and dumps omit it. Its lines are:
--
--     snowflake_failed_drops     marks the comment as ours
--     keep 7776000               for how many seconds rows are kept, if the table is referenced
--     16402 kept: REASON         the OID of an old partition that was not to be dropped
--     16409 ERROR                the OID of one whose drop failed
--
-- The owner can write anything there, so only what has been matched is cast.

-- Lists the old partitions that snowflake_partition() left, and that are still attached.
CREATE FUNCTION snowflake_id.kept_partitions()
RETURNS TABLE (tbl regclass, part regclass, drop_failed boolean, reason text)
LANGUAGE sql STABLE PARALLEL SAFE ROWS 10
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
AS $$
    WITH line AS MATERIALIZED (
        SELECT partrelid, regexp_matches(description, '^([0-9]+) (kept: )?(.*)$', 'gn') AS fields
        FROM pg_partitioned_table
        JOIN pg_class ON oid = partrelid
        JOIN pg_description ON (classoid, objoid) = ('pg_type'::regclass, reltype)
        WHERE starts_with(description, 'snowflake_failed_drops')
    )
    SELECT inhparent, inhrelid, fields[2] IS NULL, fields[3]
    FROM line JOIN pg_inherits ON inhparent = partrelid AND inhrelid::text = fields[1]
$$;

-- Finds the table that keeps its rows longest among those whose IDs a column references, and for how
-- long. That is null unless snowflake_partition() expires the table by the referenced column.
CREATE FUNCTION snowflake_id.referenced_keep(
    tbl regclass, col name, OUT referenced regclass, OUT keep interval
)
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT confrelid, make_interval(secs => substring(obj_description(reltype, 'pg_type')
                                            FROM E'^snowflake_failed_drops\nkeep ([0-9]{1,11})\\M')::bigint)
    FROM pg_constraint AS key
    JOIN pg_attribute ON (attrelid, attname) = (conrelid, col) AND attnum = ANY (conkey)
    LEFT JOIN pg_partitioned_table
        ON (partrelid, partattrs[0]) = (confrelid, confkey[array_position(conkey, attnum)])
    LEFT JOIN pg_class ON pg_class.oid = partrelid
    WHERE (conrelid, contype) = (tbl, 'f')
      -- PostgreSQL adds a constraint for each partition of the referenced table.
      AND NOT EXISTS (SELECT FROM pg_constraint WHERE (oid, conrelid) = (key.conparentid, tbl))
    ORDER BY 2 DESC NULLS FIRST LIMIT 1
$$;

-- Returns the statement that brings a table's record up to date, or null if it is.
CREATE FUNCTION snowflake_id.recording_statement(tbl regclass, col name, keep interval, lines text[])
RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH known (keep_line) AS (
        -- Rows stay for at least as long as the rows that they reference.
        SELECT 'keep ' || floor(extract(epoch FROM greatest(recording_statement.keep, other.keep)))
        FROM snowflake_id.referenced_keep(tbl, col) AS other
        WHERE recording_statement.keep IS NOT NULL AND (referenced IS NULL OR other.keep IS NOT NULL)
          AND EXISTS (SELECT FROM pg_constraint WHERE confrelid = tbl)
    )
    SELECT format('COMMENT ON TYPE %s IS %L', reltype::regtype, wanted)
    FROM pg_class, obj_description(reltype, 'pg_type') AS present,
         (SELECT 'snowflake_failed_drops' || string_agg(E'\n' || translate(line, E'\n\r', '  '), '')
          FROM unnest(ARRAY(TABLE known) || lines) AS line) AS record (wanted)
    WHERE oid = tbl AND wanted IS DISTINCT FROM present
      AND (wanted IS NOT NULL OR starts_with(present, 'snowflake_failed_drops'))
$$;
