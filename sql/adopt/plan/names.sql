-- What seems to hold a key although no foreign key says so, and is too narrow for the new IDs.

-- The name is what the patterns are matched against. A doubt without a remedy is one that also_widen ends.
CREATE TYPE snowflake_id.doubt AS (full_name text, cause text, remedy text);
COMMENT ON TYPE snowflake_id.doubt IS 'what stops an adoption until it is changed, or keep_narrow matches it';

-- A name such as lastUserId in the form last_user_id. So are id_user, fk_user, user_fk and user_id_2.
CREATE FUNCTION snowflake_id.name_words(identifier text)
RETURNS text LANGUAGE sql IMMUTABLE STRICT
RETURN regexp_replace(regexp_replace(regexp_replace(regexp_replace(
    lower(regexp_replace(identifier COLLATE "C", '([a-z0-9])([A-Z])', E'\\1_\\2', 'g')),
    '^(?:id|fk)_(.+?)(?:_id)?$', E'\\1_id'), '(_id)?_(fk|pk|ref|key)$', '_id'),
    'id_?[0-9]+$', 'id'), '[_ ]+', '_', 'g');

-- A name's last words, run together: lastUserId gives id, userid and lastuserid.
CREATE FUNCTION snowflake_id.name_endings(identifier text)
RETURNS TABLE (ending text, is_whole boolean) LANGUAGE sql IMMUTABLE STRICT ROWS 3
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT array_to_string(words[first:], ''), first = 1
    FROM string_to_array(snowflake_id.name_words(identifier), '_') AS words, generate_subscripts(words, 1) AS first
$$;

-- How the name of something that holds a table's key would end, and how strong a sign that is.
--
-- The key is null for a table that has an integer key which the adoption leaves alone.
CREATE FUNCTION snowflake_id.names_for_keys(plan snowflake_id.adoption)
RETURNS TABLE (ending text, key text, schema_name name, strength integer) LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH holder AS MATERIALIZED (
        SELECT tbl, num, coalesce(key, 'a key') AS key, replace(snowflake_id.name_words(col), '_', '') AS own_name
        FROM unnest(plan.columns) WHERE NOT inherited
    ), keyed AS MATERIALIZED (
        SELECT * FROM (
            SELECT tbl::oid, num FROM unnest(plan.keys)
            UNION
            SELECT attrelid, attnum FROM pg_index JOIN pg_attribute ON (attrelid, attnum) = (indrelid, indkey[0])
            WHERE indnkeyatts = 1 AND (indisprimary OR indisunique AND attname = 'id') AND attinhcount = 0
              AND attrelid >= 16384 AND atttypid IN (SELECT snowflake_id.narrow_types() UNION SELECT 'int8')
        ) AS keys (tbl, num) JOIN snowflake_id.user_tables() USING (tbl) LEFT JOIN holder USING (tbl, num)
    )
    -- The table shop_categories gives categoryid, shopcategoryid, categoryids and so on.
    SELECT stem || suffix, key, schema_name, 2 + is_whole::integer
    FROM keyed, snowflake_id.name_endings(table_name) AS endings (noun, is_whole),
         unnest(ARRAY[noun, regexp_replace(noun, 's$', ''), regexp_replace(noun, 'es$', ''),
                      regexp_replace(noun, 'ies$', 'y'), regexp_replace(noun, 'people$', 'person')]) AS stem,
         unnest(ARRAY['id', 'ids', own_name]) AS suffix
    WHERE stem <> '' AND suffix IS NOT NULL
    UNION
    -- It is also shortened, as in cust_id.
    SELECT left(lower(table_name::text), letters) || 'id', key, schema_name, 1
    FROM keyed, generate_series(3, 5) AS letters WHERE key IS NOT NULL AND letters < length(table_name)
    UNION
    -- A name that holds the key in one table is likely to in another.
    SELECT own_name, key, schema_name, CASE WHEN (tbl, num) IN (SELECT tbl, num FROM keyed) THEN 3 ELSE 1 END
    FROM holder JOIN snowflake_id.user_tables() USING (tbl)
    WHERE own_name NOT IN ('id', 'ids', 'pk', 'key', 'no', 'num', 'number')
      AND ((tbl, num) IN (SELECT tbl, num FROM keyed) OR own_name ~ '(ids?|by)$'
           AND (tbl, num) IN (SELECT conrelid, unnest(conkey) FROM pg_constraint WHERE contype = 'f'))
$$;

-- Which of an adoption's keys some things seem to hold, by their names and the schemas that they are in.
--
-- Names such as editor_id or object_id point to no table, so their key is a guess. When every key
-- moves, each of them counts. Otherwise those count that can mean one of the keys. A name such as
-- parent_id can mean the key of its own table.
CREATE FUNCTION snowflake_id.keys_by_name(plan snowflake_id.adoption, identifiers text[], schemas name[])
RETURNS TABLE (identifier text, schema name, key text, is_guess boolean, is_whole boolean,
               means_own_table boolean)
LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH ended AS MATERIALIZED (
        SELECT identifier, schema, ending COLLATE "C", is_whole, snowflake_id.name_words(identifier) COLLATE "C" AS words
        FROM (SELECT DISTINCT * FROM unnest(identifiers, schemas)) AS given (identifier, schema),
             snowflake_id.name_endings(identifier)
    ), ranked AS (
        -- The longest ending decides, so order_item_id is named after order_items and not after items.
        SELECT ended.*, key, strength, rank() OVER (
            PARTITION BY identifier, schema
            ORDER BY length(named.ending) DESC NULLS LAST, strength DESC, schema_name <> schema)
        FROM ended LEFT JOIN snowflake_id.names_for_keys(plan) AS named ON named.ending COLLATE "C" = ended.ending
    ), vague (pattern) AS (
        SELECT CASE plan.form WHEN 'database' THEN '_(ids?|by)$' ELSE concat(
            '(^|_)(object|record|row|entity|target|source|subject|resource|ref|reference|related|model'
            '|[a-z]{3,}able)_ids?$',
            '|_by(_id)?$|(^|_)(author|owner|editor|creator|updater|modifier|assignee|approver|reviewer'
            '|reporter|manager|moderator|actor|admin|sender|recipient|receiver|buyer|seller|payer|client'
            '|follower|member|user|assigned_to)_ids?$' || min('')) END
        FROM unnest(plan.keys) JOIN pg_class ON oid = tbl
        WHERE relname ~* '(user|account|person|people|member|employee|staff|customer|admin|profile)s?$'
    )
    SELECT identifier, schema,
           CASE WHEN count(DISTINCT key) = 1 THEN min(key)
                WHEN count(key) > 0 OR max(strength) IS NULL AND words ~ pattern THEN 'a key' END,
           max(strength) IS NULL, bool_or(is_whole AND key IS NOT NULL),
           coalesce(max(strength), 1) = 1
               AND words ~ '(^|_)(parent|root|ancestor|previous|prev|next|original|master|manager|to|of|by)_ids?$'
    FROM ranked, vague WHERE rank = 1 GROUP BY identifier, schema, words, pattern
$$;

-- The columns and attributes that cannot hold the new IDs, and that the adoption does not widen.
--
-- One is loose if neither a foreign key nor a sequence accounts for its values.
CREATE FUNCTION snowflake_id.narrow_columns(plan snowflake_id.adoption)
RETURNS TABLE (tbl regclass, col name, num smallint, schema name, is_text boolean, is_loose boolean,
               full_name text, description text, remedy text)
LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH attribute AS (
        SELECT *, atttypid IN (SELECT snowflake_id.narrow_types()) AS is_integer,
               tbl IN (SELECT tbl FROM snowflake_id.user_tables()) AS in_table
        FROM snowflake_id.user_tables('{r, p, f, c}') JOIN pg_attribute ON attrelid = tbl
        WHERE attrelid >= 16384 AND attnum > 0 AND attinhcount = 0 AND NOT attisdropped
    )
    SELECT tbl, attname, attnum, schema_name, atttypid IN ('varchar'::regtype, 'bpchar'::regtype),
           (tbl, attnum) NOT IN (
               SELECT coalesce(pg_partition_root(conrelid), conrelid), unnest(conkey) FROM pg_constraint WHERE contype = 'f'
               UNION ALL
               -- A copy of a table may have the default of the original, and is given its values all the same.
               (SELECT * FROM snowflake_id.counted_columns()
                EXCEPT SELECT drawn.tbl, num FROM snowflake_id.default_sequences() AS drawn
                       JOIN unnest(plan.sequences) USING (sequence) WHERE owned)),
           concat_ws('.', schema_name, table_name, attname),
           format('%s.%I is %s', CASE WHEN in_table THEN tbl::text ELSE snowflake_id.described('pg_class'::regclass, tbl) END,
                  attname, format_type(atttypid, atttypmod)),
           CASE WHEN NOT (is_integer AND in_table) THEN 'Give it a type that holds the new IDs.' END
    FROM attribute
    WHERE (is_integer OR snowflake_id.exact_bits(atttypid, atttypmod) < (SELECT snowflake_id.id_bits(plan.layout)))
      AND (tbl, attnum) NOT IN (SELECT tbl, num FROM unnest(plan.columns))
$$;

-- The narrow columns whose name, or whose table's shape, says that they hold a key.
CREATE FUNCTION snowflake_id.column_doubts(plan snowflake_id.adoption)
RETURNS SETOF snowflake_id.doubt LANGUAGE sql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
    WITH loose AS MATERIALIZED (
        SELECT * FROM snowflake_id.narrow_columns(plan) WHERE is_loose
    ), named AS (
        SELECT loose.*, is_guess, is_whole, coalesce(own.key, by_name.key) AS key
        FROM loose
        JOIN snowflake_id.keys_by_name(plan, ARRAY(SELECT col::text FROM loose), ARRAY(SELECT schema FROM loose))
            AS by_name ON (identifier, by_name.schema) = (col, loose.schema)
        LEFT JOIN unnest(plan.keys) AS own ON own.tbl = loose.tbl AND means_own_table
    ), shape AS MATERIALIZED (
        SELECT tbl, lower(table_name::text) AS name, count(snowflake_id.tag_in(attname)) > 0 AS has_shadows,
               array_agg(attname) FILTER (WHERE snowflake_id.tag_in(attname) IS NULL) AS columns,
               array_agg(attname) FILTER (WHERE attnotnull) AS not_null,
               table_name ~* 'hist|audit|archive|version|revision|journal|deleted|changes|(^|_)logs?$' AS keeps_history
        FROM snowflake_id.user_tables() JOIN pg_attribute ON attrelid = tbl
        WHERE attrelid >= 16384 AND attnum > 0 AND NOT attisdropped AND coalesce(pg_partition_root(tbl), tbl) = tbl
        GROUP BY tbl, table_name
    )
    SELECT full_name, format('%s and has no foreign key, but looks as if it holds %s', description, key), remedy
    FROM named
    WHERE key IS NOT NULL
      AND NOT (is_guess AND (remedy IS NOT NULL OR tbl IN (SELECT tbl FROM snowflake_id.framework_tables() WHERE is_built_in)))
      -- A text such as stripe_customer_id holds someone else's key.
      AND (is_whole OR NOT is_text)

    UNION ALL
    -- A history or archive table has every column of the original. So have a snapshot that nothing writes
    -- to, and many small tables of just an ID and a name. Therefore the shape needs a second sign.
    SELECT full_name, concat(description, ', but its table looks like a copy of ', holder.tbl, ', where it holds ' || key), remedy
    FROM loose JOIN shape AS copy USING (tbl)
    JOIN (unnest(plan.columns) JOIN shape AS original USING (tbl)) AS holder USING (col)
    WHERE NOT (is_text OR copy.has_shadows) AND holder.columns <@ copy.columns AND (
        -- LIKE copies NOT NULL, and CREATE TABLE AS does not.
        cardinality(holder.columns) > 1 AND (copy.keeps_history OR col = ANY (copy.not_null))
            AND (loose.tbl, ARRAY[loose.num]) NOT IN (SELECT conrelid, conkey FROM pg_constraint WHERE contype = 'p')
        OR strpos(copy.name, regexp_replace(holder.name, '(?<=...)(ies|es|s)$', '')) > 0 AND copy.keeps_history
        OR (copy.name = holder.name OR copy.name ^@ (holder.name || '_')) AND holder.tbl IN (
            SELECT tgrelid FROM pg_trigger JOIN pg_proc ON pg_proc.oid = tgfoid WHERE prosrc ~* 'execute'))
$$;
