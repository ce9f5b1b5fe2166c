-- What only the owner may do, as no other role may change a state. A rollback undoes neither call.

CREATE FUNCTION snowflake_set_node_id(node_id integer)
RETURNS void LANGUAGE plpgsql VOLATILE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM snowflake_id.require_field(snowflake_id.layout_named('twitter'), 'node number', node_id, 10);
    PERFORM snowflake_id.raise_offset(snowflake_id.layout_named(name), 0, node_id)
    FROM unnest('{twitter,js53}'::text[]) AS name;
END
$$;
COMMENT ON FUNCTION snowflake_set_node_id(integer) IS 'sets this database''s node number';

CREATE FUNCTION snowflake_id.issue_after(ts timestamptz, given snowflake_id.layout)
RETURNS void LANGUAGE plpgsql VOLATILE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF snowflake_id.ticks_at(given, ts) + 1 >= given.ticks THEN
        RAISE sequence_generator_limit_exceeded USING
            MESSAGE = format('layout "%s" has no tick above %s', given.name, ts),
            HINT = 'Check the ID, and name the layout that made it.';
    END IF;
    PERFORM snowflake_id.raise_offset(l, floor(snowflake_id.ticks_at(l, ts))::bigint + 1, NULL)
    FROM unnest('{twitter,js53}'::text[]) AS named, snowflake_id.layout_named(named) AS l;
    IF ts > clock_timestamp() + interval '4 seconds' THEN
        RAISE WARNING 'IDs of both layouts now have times after %', ts;
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_id.issue_after IS 'moves both layouts'' positions past a time';

-- A value without a time is below every ID that is issued, so it moves nothing.
CREATE FUNCTION snowflake_advance(id bigint, layout snowflake_layout DEFAULT snowflake_id.assumed_for_ids())
RETURNS void LANGUAGE sql VOLATILE STRICT
RETURN snowflake_id.issue_after(coalesce(snowflake_timestamp(id, layout), timestamptz 'epoch'),
                                snowflake_id.layout_named(layout));
COMMENT ON FUNCTION snowflake_advance(bigint, snowflake_layout) IS 'from now on, issue only above this ID';
