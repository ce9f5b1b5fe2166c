-- How an online adoption names the objects that it makes, and finds them again.
--
-- It keeps no record of its progress, and reads that from the catalogs. So each of its objects has
-- a name that ends in _sf, six digits for the key (the tag), and six for the object.

-- What the names that the online adoption of a key makes have in common.
CREATE FUNCTION snowflake_id.online_tag(key snowflake_id.table_column)
RETURNS text LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
SET quote_all_identifiers = off
RETURN snowflake_id.digest(format('%s.%I', key.tbl, key.col), 6);

-- The tag in the name of an object that an online adoption made, or null.
CREATE FUNCTION snowflake_id.tag_in(object name)
RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE WHEN strpos(object, '_sf') > 0 THEN substring(object, '_sf([0-9a-f]{6})[0-9a-f]{6}$') END;

-- What the unfinished online adoptions of this database have made.
--
-- A table that the user has copied from a shadowed one has such names too, and they are the user's.
-- It lacks the trigger that keeps the shadows in step, and any such check is named after the other table.
CREATE FUNCTION snowflake_id.online_objects()
RETURNS TABLE (tag text, kind text, tbl regclass, name name, id oid, valid boolean) LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH named AS MATERIALIZED (
        SELECT snowflake_id.tag_in(name) AS tag, * FROM (
            SELECT 'column', attrelid, attname, NULL::oid, true FROM pg_attribute
            WHERE attrelid IN (SELECT oid FROM pg_class WHERE relkind = 'r') AND attrelid >= 16384
            UNION ALL SELECT 'constraint', conrelid, conname, oid, convalidated FROM pg_constraint
            UNION ALL SELECT 'trigger', tgrelid, tgname, tgfoid, tgenabled = 'A' FROM pg_trigger
            UNION ALL SELECT 'index', indrelid, relname, oid, indisvalid FROM pg_index JOIN pg_class ON oid = indexrelid
            UNION ALL SELECT 'placeholder', NULL, relname, oid, false FROM pg_class WHERE relkind = 'S'
            UNION ALL SELECT 'function', NULL, proname, oid, true FROM pg_proc WHERE oid >= 16384
        ) AS object (kind, tbl, name, id, valid)
        WHERE snowflake_id.tag_in(name) IS NOT NULL
    )
    SELECT * FROM named
    -- A foreign key's copy may be on a table that is wide already, and PostgreSQL copies no foreign key.
    WHERE tbl IS NULL OR kind = 'constraint' AND id IN (SELECT oid FROM pg_constraint WHERE contype = 'f')
       OR (tag, tbl) IN (
           SELECT tag, tbl FROM named JOIN pg_class ON oid = tbl
           WHERE kind = 'trigger' OR name = snowflake_id.with_suffix('~' || relname, right(name, 15)))
$$;
