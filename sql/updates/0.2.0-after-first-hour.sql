DO $$
DECLARE
    stale record;
BEGIN
    FOR stale IN SELECT * FROM snowflake_id.first_hour_repairs() LOOP
        RAISE WARNING '% depends on the times of IDs, and values in a layout''s first hour no longer have one', stale.object
        USING HINT = pg_catalog.format('If it covers such values, as rows from before an adoption are, run: %s', stale.repair);
    END LOOP;
END
$$;
