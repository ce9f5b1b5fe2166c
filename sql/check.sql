CREATE FUNCTION snowflake_id.advance_hint(id bigint, layout snowflake_layout)
RETURNS text LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    presets text := snowflake_id.likelier_presets(id, layout);
BEGIN
    IF presets IS NOT NULL THEN
        RETURN format('Layout "%s" has no room above it now, and %s. If that preset made it, adopt the key with layout => %L.',
                      layout, presets, split_part(presets, '"', 2));
    ELSIF id >= @extschema@.snowflake_max_id('9999-01-01 UTC', layout) THEN
        RETURN format('Layout "%s" has no room above it. Use the layout that made it.', layout);
    END IF;
    RETURN format('In layout "%1$s" its time is %2$s. If that layout made it, a superuser can run '
                  '%3$s(%4$s, %1$L), which moves all IDs of this server past that time.',
                  layout, @extschema@.snowflake_timestamp(id, layout), '@extschema@.snowflake_advance'::regproc, id);
END
$$;
COMMENT ON FUNCTION snowflake_id.advance_hint IS 'what to do about a stored ID above the counter';

CREATE FUNCTION snowflake_id.exact_bits(type regtype, typmod integer)
RETURNS numeric LANGUAGE sql STABLE STRICT PARALLEL SAFE
RETURN CASE snowflake_id.base_type(type)
    WHEN 'int2'::regtype THEN 15
    WHEN 'int4'::regtype THEN 31
    WHEN 'float4'::regtype THEN 24
    WHEN 'float8'::regtype THEN 53
    -- The length, or the precision less the scale, in digits.
    WHEN 'varchar'::regtype THEN log(2, 10) * (nullif(typmod, -1) - 4)
    WHEN 'bpchar'::regtype THEN log(2, 10) * (nullif(typmod, -1) - 4)
    WHEN 'numeric'::regtype THEN log(2, 10) * ((nullif(typmod, -1) >> 16) - ((typmod - 4) & 65535))
END;
COMMENT ON FUNCTION snowflake_id.exact_bits IS 'how wide an ID a type holds, or null for any';

CREATE FUNCTION snowflake_id.stored_id_problems(tbl regclass, col name, layout snowflake_layout)
RETURNS TABLE (severity text, problem text, hint text)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET row_security = off
AS $$
DECLARE
    top bigint;
    stored record;
BEGIN
    BEGIN
        EXECUTE format('SELECT max(%I) FROM ONLY %s', col, tbl) INTO top;
        -- The rollback frees the table's locks, or thousands of keys would fill the lock table.
        RAISE no_data_found;
    EXCEPTION WHEN no_data_found THEN
    END;
    IF top > @extschema@.snowflake_max_id(snowflake_id.next_time(layout), layout) THEN
        RETURN QUERY SELECT
            'error',
            format('%s.%I holds ID %s, which is above the counter', tbl, col, top),
            'New IDs would sort below it, and could meet it. ' || snowflake_id.advance_hint(top, layout);
    -- An ID of this server's that is beyond the database's horizon shows that the horizon has fallen.
    ELSIF top > @extschema@.snowflake_max_id(
        to_timestamp((SELECT last_value FROM snowflake_id.horizon) / 1000.0), layout)
    THEN
        SELECT * INTO stored FROM @extschema@.snowflake_decode(top, layout);
        RETURN QUERY SELECT
            'warning',
            format('%s.%I holds ID %s, which is beyond this database''s horizon', tbl, col, top),
            'A copy of the database on a slower clock could repeat its IDs. '
            'Run SELECT snowflake_nextval() in this database, which sets the horizon anew.'
        FROM snowflake_id.server_status() AS status
        WHERE stored.node_id = status.node_id;
    END IF;
EXCEPTION WHEN insufficient_privilege THEN
    RETURN QUERY SELECT
        'notice',
        format('the IDs in %s.%I were not checked: %s', tbl, col, SQLERRM),
        'Run snowflake_check() as a role that can read every row.';
END
$$;
COMMENT ON FUNCTION snowflake_id.stored_id_problems IS 'what snowflake_check() finds in one key';

CREATE FUNCTION snowflake_check()
RETURNS TABLE (severity text, problem text, hint text)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
    WITH generated AS MATERIALIZED (
        SELECT * FROM snowflake_id.generated_columns() WHERE layout IS NOT NULL
    ), holder AS MATERIALIZED (
        SELECT holder.tbl, holder.col, atttypid, atttypmod, layout
        FROM (SELECT array_agg(tbl) AS tbls, array_agg(col) AS cols FROM generated WHERE bare) AS keys
        CROSS JOIN snowflake_id.referencing_columns(tbls, cols) AS holder
        JOIN generated ON (generated.tbl, generated.col) = (key_tbl, key_col)
        JOIN pg_attribute ON (attrelid, attname) = (holder.tbl, holder.col)
    ), stored AS MATERIALIZED (
        SELECT DISTINCT member, col, layout FROM generated, snowflake_id.table_tree(tbl) AS member WHERE bare
    ), layouts AS (
        SELECT used.*, facts.*
        FROM (SELECT layout, bool_or(own_node) AS own_node
              FROM (SELECT layout, own_node FROM generated
                    UNION ALL VALUES ('twitter'::@extschema@.snowflake_layout, false)) AS each
              GROUP BY layout) AS used,
             snowflake_id.layout_facts(layout) AS facts
    ), problems AS (
        SELECT * FROM snowflake_id.server_problems()

        UNION ALL
        SELECT CASE WHEN expires_at <= now() THEN 'error' ELSE 'warning' END,
               format('layout "%s" %s at %s', layout,
                      CASE WHEN expires_at <= now() THEN 'ran out' ELSE 'runs out' END, expires_at),
               'Drop its columns'' defaults, and adopt a layout that lasts longer and gives larger IDs.'
        FROM layouts
        WHERE expires_at < now() + interval '5 years'

        UNION ALL
        SELECT 'error',
               format('node number %s does not fit layout "%s"', node_id, layout),
               format('Give this server a number below %s.', nodes)
        FROM layouts, snowflake_id.server_status()
        WHERE own_node AND node_id >= nodes

        UNION ALL
        SELECT 'error',
               format('layout "%s" does not start until %s', layout, starts_at),
               'Check the server''s clock, or use an earlier epoch.'
        FROM layouts, @extschema@.snowflake_timestamp(0, layout) AS starts_at
        WHERE starts_at > clock_timestamp()

        UNION ALL
        SELECT DISTINCT 'error',
               format('%s.%I is %s, which is too narrow for snowflake IDs',
                      tbl, col, format_type(atttypid, atttypmod)),
               'Change it to bigint. snowflake_adopt(), given the key''s layout, widens an integer key '
               'and all that references it.'
        FROM holder, snowflake_id.layout_facts(layout)
        WHERE snowflake_id.exact_bits(atttypid, atttypmod) < least(bits, 63)

        UNION ALL
        -- Only where an index gives the greatest value at once.
        SELECT found.*
        FROM (SELECT DISTINCT member, col, layout
              FROM stored
              JOIN pg_attribute ON (attrelid, attname) = (member, col)
              JOIN pg_index ON (indrelid, indkey[0]) = (attrelid, attnum)
              JOIN pg_class ON pg_class.oid = indexrelid AND relkind = 'i'
              WHERE snowflake_id.base_type(atttypid) = 'int8'::regtype
                AND indisvalid AND indpred IS NULL
                AND (relpersistence = 'p' OR NOT pg_is_in_recovery())
                AND pg_index_column_has_property(indexrelid, 1, 'orderable')) AS indexed,
             snowflake_id.stored_id_problems(member, col, layout) AS found
    )
    SELECT * FROM problems
    ORDER BY array_position(ARRAY['error', 'warning', 'notice'], severity), problem
$$;
COMMENT ON FUNCTION snowflake_check IS 'what an operator should fix in this server and database';
