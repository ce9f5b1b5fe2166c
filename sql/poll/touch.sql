-- The column that snowflake_touch() renews, and its layout.
CREATE FUNCTION snowflake_id.touch_target(tbl regclass, spelling text, OUT attnum smallint, OUT layout snowflake_layout)
LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    col name;
BEGIN
    BEGIN
        col := snowflake_id.find_column(tbl, spelling);
    EXCEPTION WHEN undefined_column THEN
        PERFORM snowflake_id.refuse('42703', 'touch ' || tbl,
            format('its trigger calls snowflake_touch(%L), but it has no such column', spelling),
            'Create the trigger again with the column''s present name.');
    END;
    layout := snowflake_id.followed_layout('touch ' || tbl, tbl, col, '{bigint}');
    attnum := (SELECT a.attnum FROM pg_attribute AS a WHERE (attrelid, attname) = (tbl, col));
END
$$;

-- A BEFORE INSERT OR UPDATE trigger that gives the column in its argument a new ID.
CREATE FUNCTION snowflake_touch()
RETURNS trigger LANGUAGE c VOLATILE PARALLEL UNSAFE
AS 'MODULE_PATHNAME', 'snowflake_touch_wrapper';
