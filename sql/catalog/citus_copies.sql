-- Citus has each copy of a replicated shard run an ALTER TABLE for itself. If that fills a column from
-- the generator, one row gets a different ID on each node. This trigger notes which table is being
-- rewritten, and the generator refuses until that is over. So it does not matter how the call is
-- reached, and an empty table can still be altered. See src/node/citus.rs.

-- Tells the generator that a shard with several copies is being rewritten.
CREATE FUNCTION snowflake_id.note_rewrite()
RETURNS event_trigger LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    tbl oid := pg_event_trigger_table_rewrite_oid();
    shard bigint;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'citus') THEN
        RETURN;
    END IF;
    -- Citus hides shards from queries on pg_class.
    IF relation_is_a_known_shard(tbl) THEN
        shard := substring(tbl::regclass::text FROM '_([0-9]+)"?$');
    END IF;
    IF (SELECT count(*) FROM pg_dist_placement WHERE shardid = shard) > 1 THEN
        PERFORM set_config('citus_shard.being_rewritten', tbl::text, true);
    END IF;
END
$$;

-- BEGIN INSTALL ONLY
CREATE EVENT TRIGGER snowflake_id_table_rewrite ON table_rewrite EXECUTE FUNCTION snowflake_id.note_rewrite();
COMMENT ON EVENT TRIGGER snowflake_id_table_rewrite IS 'keeps the copies of a Citus table from drawing different IDs';
-- END INSTALL ONLY
