-- Generating, from the state in counter.sql.

-- Setting search_path would add half to the cost of an ID, so this body qualifies every name.
CREATE FUNCTION snowflake_id.next_id(l snowflake_id.layout)
RETURNS bigint LANGUAGE plpgsql VOLATILE STRICT
AS $$
DECLARE
    state bigint;
    pos bigint;
    caught_up boolean;
    announced boolean := snowflake_id.has_announced(l);
BEGIN
    LOOP
        -- The state is read on both sides of nextval(). If it is unchanged, it is the one that held
        -- at that moment, so positions ascend in the order of nextval() without any lock.
        state := snowflake_id.read(snowflake_id.state_of(l));
        pos := CASE WHEN announced THEN snowflake_id.next_position(l, state)
                    ELSE snowflake_id.coming_position(l, state) END;
        CONTINUE WHEN state OPERATOR(pg_catalog.<>) snowflake_id.read(snowflake_id.state_of(l));
        IF caught_up IS NULL AND snowflake_id.behind_clock(l, pos) THEN
            caught_up := snowflake_id.catch_up(l.name);
        ELSE
            EXIT WHEN announced;
            -- A transaction's first call has so far only looked; see watermark.sql.
            announced := snowflake_id.announce(l, pos);
        END IF;
    END LOOP;
    RETURN snowflake_id.id_at(l, pos, state);
END
$$;
COMMENT ON FUNCTION snowflake_id.next_id IS 'draws an ID';

CREATE FUNCTION snowflake_nextval() RETURNS bigint LANGUAGE sql VOLATILE STRICT
RETURN snowflake_id.next_id(snowflake_id.layout_named('twitter'));
COMMENT ON FUNCTION snowflake_nextval() IS 'a new ID';

CREATE FUNCTION snowflake_nextval(layout snowflake_layout) RETURNS bigint LANGUAGE sql VOLATILE STRICT
RETURN snowflake_id.next_id(snowflake_id.layout_named(layout));
COMMENT ON FUNCTION snowflake_nextval(snowflake_layout) IS 'a new ID in a layout';

CREATE FUNCTION snowflake_id() RETURNS bigint LANGUAGE sql VOLATILE STRICT
RETURN snowflake_id.next_id(snowflake_id.layout_named('twitter'));
COMMENT ON FUNCTION snowflake_id() IS 'another name for snowflake_nextval';

CREATE FUNCTION snowflake_id(layout snowflake_layout) RETURNS bigint LANGUAGE sql VOLATILE STRICT
RETURN snowflake_id.next_id(snowflake_id.layout_named(layout));
COMMENT ON FUNCTION snowflake_id(snowflake_layout) IS 'another name for snowflake_nextval';

CREATE FUNCTION snowflake_node_id() RETURNS integer LANGUAGE sql VOLATILE STRICT
RETURN snowflake_id.read('snowflake_id.twitter_state') % 1024;
COMMENT ON FUNCTION snowflake_node_id() IS 'this database''s node number';

CREATE FUNCTION snowflake_id.next_time(layout snowflake_layout)
RETURNS timestamptz LANGUAGE sql VOLATILE STRICT
BEGIN ATOMIC
    SELECT greatest(date_trunc('milliseconds', clock_timestamp()),
                    CASE WHEN state >= 1024
                         THEN snowflake_id.time_of(l, snowflake_id.coming_position(l, state) >> l.sequence_bits) END)
    FROM snowflake_id.layout_named(layout) AS l, snowflake_id.read(snowflake_id.state_of(l)) AS state;
END;
COMMENT ON FUNCTION snowflake_id.next_time IS 'the earliest time that the next ID can have';
