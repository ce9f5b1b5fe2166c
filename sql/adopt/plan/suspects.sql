-- What seems to hold a key although no foreign key says so, and is too narrow for the new IDs.

-- The name is what the patterns are matched against. A doubt without a remedy is one that also_widen ends.
CREATE TYPE snowflake_id.doubt AS (full_name text, cause text, remedy text);
COMMENT ON TYPE snowflake_id.doubt IS 'something that stops an adoption until it is changed, or keep_narrow matches it';

CREATE FUNCTION snowflake_id.name_words(identifier text)
RETURNS text[] LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET standard_conforming_strings = on
AS $$
    -- id_user, fk_user, user_fk and user_id_2 all say what user_id does.
    SELECT regexp_split_to_array(regexp_replace(regexp_replace(regexp_replace(
        lower(regexp_replace(identifier COLLATE "C", '([a-z0-9])([A-Z])', '\1_\2', 'g')),
        '^(?:id|fk)_(.+?)(?:_id)?$', '\1_id'), '(_id)?_(fk|pk|ref|key)$', '_id'), 'id_?\d+$', 'id'), '[_ ]+')
$$;
COMMENT ON FUNCTION snowflake_id.name_words IS 'the words of a name such as last_user_id or lastUserId';

CREATE FUNCTION snowflake_id.name_endings(identifier text)
RETURNS SETOF text LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE ROWS 3
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT array_to_string(words[first:], '') FROM snowflake_id.name_words(identifier) AS words, generate_subscripts(words, 1) AS first
$$;
COMMENT ON FUNCTION snowflake_id.name_endings IS 'a name''s last words, run together: lastUserId gives id, userid and lastuserid';

-- The key is null for an ending that points to a table which the adoption leaves alone.
CREATE FUNCTION snowflake_id.names_for_keys(plan snowflake_id.adoption)
RETURNS TABLE (ending text, key text) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH holder AS MATERIALIZED (
        SELECT tbl, format('%s.%I', tbl, col) AS key, array_to_string(snowflake_id.name_words(col), '') AS own_name,
               (tbl, num) IN (SELECT tbl, num FROM unnest(plan.keys) UNION ALL
                              SELECT conrelid, conkey[1] FROM pg_constraint WHERE contype = 'p' AND cardinality(conkey) = 1) AS is_key,
               (tbl, num) IN (SELECT conrelid, unnest(conkey) FROM pg_constraint WHERE contype = 'f') AS is_linked
        FROM unnest(plan.holders) WHERE NOT inherited
    ), named (ending, key, strength) AS (
        -- The table shop_categories gives categoryid, shopcategoryid, categoryids and so on.
        SELECT stem || suffix, key, CASE noun WHEN array_to_string(snowflake_id.name_words(table_name), '') THEN 3 ELSE 2 END
        FROM snowflake_id.user_tables() LEFT JOIN (SELECT * FROM holder WHERE is_key) AS keyed USING (tbl),
             snowflake_id.name_endings(table_name) AS noun,
             unnest(ARRAY[noun, regexp_replace(noun, 's$', ''), regexp_replace(noun, 'es$', ''),
                          regexp_replace(noun, 'ies$', 'y'), regexp_replace(noun, 'people$', 'person')]) AS stem,
             unnest(ARRAY['id', 'ids', own_name]) AS suffix
        WHERE stem <> '' AND suffix IS NOT NULL AND coalesce(pg_partition_root(tbl), tbl) = tbl
        UNION ALL
        -- It is also shortened, as in cust_id.
        SELECT left(lower(relname::text), letters) || 'id', key, 1
        FROM holder JOIN pg_class ON oid = tbl, generate_series(3, 5) AS letters WHERE is_key AND letters < length(relname)
        UNION ALL
        -- A name that holds the key in one table is likely to in another.
        SELECT own_name, key, CASE WHEN is_key THEN 3 ELSE 1 END FROM holder
        WHERE own_name NOT IN ('id', 'ids', 'pk', 'key', 'no', 'num', 'number') AND (is_key OR is_linked AND own_name ~ '(ids?|by)$')
    )
    SELECT DISTINCT ON (ending) ending, key FROM named ORDER BY ending, strength DESC, key COLLATE "C"
$$;
COMMENT ON FUNCTION snowflake_id.names_for_keys IS 'how the name of something that holds a table''s key would end';

-- Names such as editor_id or object_id point to no table. When every key moves, each of them counts.
-- Otherwise those count that can mean one of the keys.
CREATE FUNCTION snowflake_id.vague_names(plan snowflake_id.adoption, OUT anywhere text, OUT in_own_table text)
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE WHEN plan.whole_database THEN '_(ids?|by)$' ELSE concat(
               '(^|_)(object|record|row|entity|target|source|subject|resource|ref|reference|related|model|[a-z]{3,}able)_ids?$',
               '|_by(_id)?$|(^|_)(author|owner|editor|creator|updater|modifier|assignee|approver|reviewer|reporter|manager|moderator'
               '|actor|admin|sender|recipient|receiver|buyer|seller|payer|client|follower|member|user|assigned_to)_ids?$'
               || (SELECT min('') FROM unnest(plan.keys) JOIN pg_class ON oid = tbl
                   WHERE relname ~* '(user|account|person|people|member|employee|staff|customer|admin|profile)s?$')) END,
           '(^|_)(parent|root|ancestor|previous|prev|next|original|master|manager|to|of|by)_ids?$'
$$;
COMMENT ON FUNCTION snowflake_id.vague_names IS 'patterns for the names that may hold a key without naming its table';

CREATE FUNCTION snowflake_id.keys_by_name(plan snowflake_id.adoption, identifiers text[])
RETURNS TABLE (identifier text, key text, is_guess boolean, only_in_own_table boolean, is_whole boolean)
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH spelled AS MATERIALIZED (
        SELECT identifier, array_to_string(snowflake_id.name_words(identifier), '_') COLLATE "C" AS words
        FROM (SELECT DISTINCT unnest(identifiers)) AS given (identifier)
    ), ended AS MATERIALIZED (
        SELECT *, snowflake_id.name_endings(identifier) COLLATE "C" AS ending FROM spelled
    ), best AS (
        -- The longest ending decides, so order_item_id is named after order_items and not after items.
        SELECT DISTINCT ON (identifier) identifier, words, key, named.ending IS NULL AS is_guess,
               ended.ending = replace(words, '_', '') AS is_whole
        FROM ended LEFT JOIN snowflake_id.names_for_keys(plan) AS named ON named.ending COLLATE "C" = ended.ending
        ORDER BY identifier, length(named.ending) DESC NULLS LAST
    )
    SELECT identifier, coalesce(key, 'a key'), is_guess, is_guess AND words !~ anywhere, is_whole AND NOT is_guess
    FROM best, snowflake_id.vague_names(plan)
    WHERE key IS NOT NULL OR is_guess AND (words ~ anywhere OR words ~ in_own_table)
$$;
COMMENT ON FUNCTION snowflake_id.keys_by_name IS 'those of some names that look as if they hold one of an adoption''s keys';

CREATE FUNCTION snowflake_id.short_columns(plan snowflake_id.adoption)
RETURNS TABLE (tbl regclass, col name, num smallint, is_text boolean, is_linked boolean, is_counted boolean,
               full_name text, description text, remedy text)
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH attribute AS (
        SELECT tbl, schema_name, table_name, pg_attribute.*, atttypid IN (SELECT snowflake_id.narrow_types()) AS is_integer
        FROM snowflake_id.user_tables() JOIN pg_attribute ON attrelid = tbl
        WHERE attnum > 0 AND attinhcount = 0 AND NOT attisdropped
    )
    SELECT tbl, attname, attnum, atttypid IN ('varchar'::regtype, 'bpchar'::regtype),
           (tbl, attnum) IN (SELECT coalesce(pg_partition_root(conrelid), conrelid), unnest(conkey) FROM pg_constraint WHERE contype = 'f'),
           -- A copy of a table may have the default of the original, and is given its values all the same.
           (tbl, attnum) IN (SELECT * FROM snowflake_id.counted_columns()
                             EXCEPT SELECT drawn.tbl, num FROM snowflake_id.default_sequences() AS drawn
                                    JOIN snowflake_id.old_sequences(plan) USING (sequence) WHERE owned),
           concat_ws('.', schema_name, table_name, attname), format('%s.%I is %s', tbl, attname, format_type(atttypid, atttypmod)),
           CASE WHEN NOT is_integer THEN 'Give it a type that holds the new IDs.' END
    FROM attribute
    WHERE (is_integer OR snowflake_id.exact_bits(atttypid, atttypmod) < snowflake_id.id_bits(plan.layout))
      AND (tbl, attnum) NOT IN (SELECT tbl, num FROM unnest(plan.holders))
$$;
COMMENT ON FUNCTION snowflake_id.short_columns IS 'the columns that cannot hold the new IDs, and that the adoption does not widen';

-- A history or archive table has every column of the original. So have a snapshot that nothing writes to,
-- and many small tables of just an ID and a name. Therefore the shape needs a second sign.
CREATE FUNCTION snowflake_id.copied_columns(plan snowflake_id.adoption)
RETURNS TABLE (tbl regclass, col name, original regclass) LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH shape AS MATERIALIZED (
        SELECT tbl, lower(table_name::text) AS name, count(snowflake_id.tag_in(attname)) > 0 AS has_shadows,
               array_agg(attname) FILTER (WHERE snowflake_id.tag_in(attname) IS NULL) AS columns,
               array_agg(attname) FILTER (WHERE attnotnull) AS not_null
        FROM snowflake_id.user_tables() JOIN pg_attribute ON attrelid = tbl
        WHERE attnum > 0 AND NOT attisdropped AND coalesce(pg_partition_root(tbl), tbl) = tbl
        GROUP BY tbl, table_name
    ), loose AS MATERIALIZED (
        SELECT *, (tbl, ARRAY[num]) IN (SELECT conrelid, conkey FROM pg_constraint WHERE contype = 'p') AS is_own_key,
               name ~ 'hist|audit|archive|version|revision|journal|deleted|changes|(^|_)logs?$' AS keeps_history
        FROM snowflake_id.short_columns(plan) JOIN shape USING (tbl) WHERE NOT (is_linked OR is_counted OR is_text OR has_shadows)
    )
    SELECT loose.tbl, col, holder.tbl
    FROM unnest(plan.holders) AS holder JOIN shape AS original USING (tbl) JOIN loose USING (col)
    WHERE original.columns <@ loose.columns AND (
              -- LIKE copies NOT NULL, and CREATE TABLE AS does not.
              cardinality(original.columns) > 1 AND NOT is_own_key AND (keeps_history OR col = ANY (loose.not_null))
           OR strpos(loose.name, regexp_replace(original.name, '(?<=...)(ies|es|s)$', '')) > 0 AND keeps_history
           OR (loose.name = original.name OR loose.name ^@ (original.name || '_'))
              AND holder.tbl IN (SELECT tgrelid FROM pg_trigger JOIN pg_proc ON pg_proc.oid = tgfoid WHERE NOT tgisinternal AND prosrc ~* 'execute'))
$$;
COMMENT ON FUNCTION snowflake_id.copied_columns IS 'the narrow columns of tables that are shaped like one that holds a key';

CREATE FUNCTION snowflake_id.column_doubts(plan snowflake_id.adoption)
RETURNS SETOF snowflake_id.doubt LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH loose AS MATERIALIZED (SELECT * FROM snowflake_id.short_columns(plan) WHERE NOT (is_linked OR is_counted)),
    attribute AS MATERIALIZED (
        SELECT attrelid, attname, atttypid FROM pg_attribute JOIN pg_class ON oid = attrelid
        WHERE relkind IN ('c', 'f') AND attnum > 0 AND attinhcount = 0 AND atttypid IN (SELECT snowflake_id.narrow_types())
          AND (attrelid, attnum) NOT IN (SELECT tbl, num FROM unnest(plan.holders))
          AND reltype NOT IN (SELECT objid FROM pg_depend WHERE (classid, deptype) = ('pg_type'::regclass, 'e'))
    )
    SELECT snowflake_id.dotted_name(attrelid, attname),
           format('%s is %s, but looks as if it holds %s', pg_describe_object('pg_class'::regclass, attrelid, 0) || '.' || quote_ident(attname),
                  atttypid::regtype, key),
           'Change it to bigint.'
    FROM attribute JOIN snowflake_id.keys_by_name(plan, ARRAY(SELECT attname::text FROM attribute)) ON identifier = attname
    WHERE NOT is_guess
    UNION ALL
    SELECT full_name, format('%s and has no foreign key, but looks as if it holds %s', description, key), remedy
    FROM loose
    JOIN snowflake_id.keys_by_name(plan, ARRAY(SELECT col::text FROM loose)) ON identifier = col
    WHERE NOT (is_guess AND (remedy IS NOT NULL OR tbl IN (SELECT tbl FROM snowflake_id.framework_tables() WHERE is_built_in)))
      -- A text such as stripe_customer_id holds someone else's key.
      AND (is_whole OR NOT is_text)
      AND (NOT only_in_own_table OR tbl IN (SELECT tbl FROM unnest(plan.keys)))
    UNION ALL
    SELECT full_name, format('%s, but its table looks like a copy of %s', description, original), remedy
    FROM loose JOIN snowflake_id.copied_columns(plan) USING (tbl, col)
$$;
COMMENT ON FUNCTION snowflake_id.column_doubts IS 'the narrow columns whose name, or whose table''s shape, says that they hold a key';
