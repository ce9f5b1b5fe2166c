-- A text that changes when a column's default is replaced, or the column is renamed.
--
-- A domain's default has no row in pg_attrdef, so without such a row it changes with every statement.
CREATE FUNCTION snowflake_id.default_version(attrdef oid) RETURNS text LANGUAGE sql STABLE
RETURN coalesce(pg_describe_object('pg_attrdef'::regclass, attrdef, 0), statement_timestamp()::text);

-- Checks a trigger that calls snowflake_touch(), and returns what the trigger needs to know.
--
-- That is the OID of the column's default, its name, and its layout unless that is the default one.
CREATE FUNCTION snowflake_id.touch_facts(tbl regclass, arguments text[], fires text[])
RETURNS text[] LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF fires NOT IN ('{BEFORE,ROW,INSERT}', '{BEFORE,ROW,UPDATE}') OR cardinality(arguments) IS DISTINCT FROM 1 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'a trigger that calls snowflake_touch must ' ||
                      CASE cardinality(arguments) WHEN 1 THEN 'fire before each row''s update or insert'
                           ELSE 'have one argument, the column''s name' END,
            HINT = 'Write CREATE TRIGGER touch BEFORE INSERT OR UPDATE ON orders FOR EACH ROW '
                   'EXECUTE FUNCTION snowflake_touch(''version'').';
    END IF;
    RETURN ARRAY[attrdef::text, attname::text COLLATE "default", CASE WHEN l.name <> 'twitter' THEN l::text END]
    FROM snowflake_id.touch_target(tbl, arguments[0]) AS target
    JOIN pg_attribute ON (attrelid, pg_attribute.attnum) = (tbl, target.attnum),
    snowflake_id.layout_named(target.layout) AS l,
    -- A partition without a default has its parent's layout.
    LATERAL (SELECT (
        SELECT pg_attrdef.oid
        FROM (SELECT tbl UNION ALL SELECT pg_partition_ancestors(tbl)) AS lineage (member)
        JOIN pg_attribute AS own ON (own.attrelid, own.attname) = (member, pg_attribute.attname)
        JOIN pg_attrdef ON (adrelid, adnum) = (own.attrelid, own.attnum)
        LIMIT 1)) AS nearest (attrdef);
END
$$;

-- A text for a trigger that changes whenever this transaction alters a column or a default.
CREATE FUNCTION snowflake_id.trigger_version(tbl oid, trigger name, argument text) RETURNS text LANGUAGE sql VOLATILE
RETURN argument || hashnameextended(
    trigger, (pg_stat_get_xact_tuples_updated('pg_attribute'::regclass) << 32) + tbl::bigint)::text;

-- A BEFORE INSERT OR UPDATE trigger that gives the column in its argument a new ID.
--
-- It runs for each row, so it sets no search_path, and qualifies every name. Each trigger of each
-- partition keeps its facts in a setting of the session, followed by the version of the default.
-- Once a transaction has the table's lock, only it can alter the table. So if the facts are the usual
-- ones, it notes that for its further rows.
CREATE FUNCTION snowflake_touch()
RETURNS trigger LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
AS $$
DECLARE
    setting pg_catalog.text;
    target pg_catalog.text[];
BEGIN
    IF pg_catalog.current_setting('snowflake_touched.usual', true)
       OPERATOR(pg_catalog.=) snowflake_id.trigger_version(TG_RELID, TG_NAME, TG_ARGV[0]) THEN
        RETURN pg_catalog.jsonb_populate_record(
            NEW, pg_catalog.jsonb_build_object(TG_ARGV[0], snowflake_id.next_twitter_id()));
    END IF;
    setting := pg_catalog.concat('snowflake_touched.t', TG_RELID, TG_WHEN, TG_LEVEL, TG_OP, TG_NARGS, '_',
                                 pg_catalog.hashtext(TG_ARGV[0])::pg_catalog.oid);
    target := CASE WHEN pg_catalog.current_setting(setting, true) OPERATOR(pg_catalog.<>) ''
                   THEN pg_catalog.current_setting(setting)::pg_catalog.text[] END;
    IF (target[4] OPERATOR(pg_catalog.=) snowflake_id.default_version(target[1]::pg_catalog.oid)) IS NOT TRUE THEN
        target := snowflake_id.touch_facts(TG_RELID, TG_ARGV, ARRAY[TG_WHEN, TG_LEVEL, TG_OP]);
        target[4] := snowflake_id.default_version(target[1]::pg_catalog.oid);
        PERFORM pg_catalog.set_config(setting, target::pg_catalog.text, false);
    END IF;
    IF target[1] IS NOT NULL AND target[2] OPERATOR(pg_catalog.=) TG_ARGV[0] AND target[3] IS NULL
       AND pg_catalog.current_setting('track_counts')::boolean THEN
        setting := pg_catalog.set_config(
            'snowflake_touched.usual', snowflake_id.trigger_version(TG_RELID, TG_NAME, TG_ARGV[0]), true);
    END IF;
    RETURN pg_catalog.jsonb_populate_record(NEW, pg_catalog.jsonb_build_object(
        target[2], CASE WHEN target[3] IS NULL THEN snowflake_id.next_twitter_id()
                        ELSE snowflake_id.draw(target[3]::snowflake_id.layout) END));
END
$$;
