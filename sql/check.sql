CREATE FUNCTION snowflake_id.stored_id_problems(tbl regclass, col name, layout snowflake_layout)
RETURNS TABLE (severity text, problem text, hint text)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET row_security = off
AS $$
DECLARE
    top bigint;
BEGIN
    EXECUTE format('SELECT max(%I) FROM ONLY %s', col, tbl) INTO top;
    IF top > @extschema@.snowflake_max_id(snowflake_id.next_time(layout), layout) THEN
        RETURN QUERY SELECT
            'error',
            format('%s.%I holds ID %s, which is above the counter', tbl, col, top),
            format('New IDs would sort below it, and could meet it. Run snowflake_advance(%s, %L), '
                   'or correct the clock of the server that made it.', top, layout);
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
AS $$
    WITH generated AS MATERIALIZED (
        SELECT * FROM snowflake_id.generated_columns()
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
               'Move its columns to a layout that lasts longer and gives larger IDs.'
        FROM layouts
        WHERE expires_at < now() + interval '5 years'

        UNION ALL
        SELECT 'error',
               format('node number %s does not fit layout "%s"', node_id, layout),
               format('Give this server a number below %s.', nodes)
        FROM layouts, snowflake_id.server_status()
        WHERE own_node AND node_id >= nodes

        UNION ALL
        SELECT DISTINCT 'error',
               format('%s.%I is %s, which is too narrow for snowflake IDs',
                      holder.tbl, holder.col, format_type(atttypid, atttypmod)),
               'Change it to bigint. snowflake_adopt() widens a key and all that references it.'
        FROM generated
        CROSS JOIN snowflake_id.layout_facts(layout)
        CROSS JOIN snowflake_id.referencing_columns(tbl, col) AS holder
        JOIN pg_attribute ON (attrelid, attname) = (holder.tbl, holder.col)
        JOIN (VALUES ('int2'::regtype, 15), ('int4', 31), ('float4', 24), ('float8', 53))
            AS narrow (type, bits) ON narrow.type = snowflake_id.base_type(atttypid)
        WHERE bare AND narrow.bits < layout_facts.bits

        UNION ALL
        -- Only where an index gives the greatest value at once.
        SELECT found.*
        FROM (SELECT DISTINCT member, col, layout
              FROM generated
              CROSS JOIN snowflake_id.family(tbl) AS member
              JOIN pg_attribute ON (attrelid, attname) = (member, col)
              JOIN pg_index ON (indrelid, indkey[0]) = (attrelid, attnum)
              JOIN pg_class ON pg_class.oid = indexrelid AND relkind = 'i'
              WHERE bare AND snowflake_id.base_type(atttypid) = 'int8'::regtype
                AND indisvalid AND indpred IS NULL
                AND (relpersistence = 'p' OR NOT pg_is_in_recovery())
                AND pg_index_column_has_property(indexrelid, 1, 'orderable')) AS indexed,
             snowflake_id.stored_id_problems(member, col, layout) AS found
    )
    SELECT * FROM problems
    ORDER BY array_position(ARRAY['error', 'warning', 'notice'], severity), problem
$$;
COMMENT ON FUNCTION snowflake_check IS 'what an operator should fix in this server and database';
