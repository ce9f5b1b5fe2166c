-- Names each stored definition that leaves its layout out, where that is now refused.
DO $$
DECLARE
    stored record;
BEGIN
    FOR stored IN
        SELECT DISTINCT pg_catalog.pg_describe_object(class, id, 0) AS name, tbl, tree
        FROM snowflake_id.layout_expressions(NULL)
        WHERE NOT EXISTS (SELECT FROM pg_catalog.pg_class WHERE oid = tbl AND relispartition)
        ORDER BY name
    LOOP
        BEGIN
            PERFORM snowflake_id.check_layouts(stored.tree, stored.tbl);
        EXCEPTION WHEN invalid_parameter_value THEN
            RAISE WARNING '% needs a layout: %', stored.name, SQLERRM
            USING HINT = 'Make that definition again, and pass the layout in each call.';
        END;
    END LOOP;
END
$$;

SELECT snowflake_id.index_stored_times();
