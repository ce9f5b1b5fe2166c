-- Generating, from the state in counter.sql.

-- PL/pgSQL prepares each expression anew in every transaction, which is most of what a one-row insert
-- pays for its ID. So each layout gets its own copy of this function, in which the layout is a
-- constant that the planner folds away. Setting search_path would add half to the cost of an ID, so
-- the body qualifies every name.
DO $copies$
DECLARE
    template CONSTANT text := $template$
CREATE OR REPLACE FUNCTION snowflake_id.next_@name@_id()
RETURNS bigint LANGUAGE plpgsql VOLATILE
AS $$
DECLARE
    state bigint;
    pos bigint;
    caught_up boolean;
    announced boolean := snowflake_id.has_announced(@layout@);
BEGIN
    LOOP
        -- The state is read on both sides of nextval(). If it is unchanged, it is the one that held
        -- at that moment, so positions ascend in the order of nextval() without any lock.
        state := snowflake_id.read(snowflake_id.state_of(@layout@));
        IF announced THEN
            pos := snowflake_id.next_position(@layout@, state);
            CONTINUE WHEN state OPERATOR(pg_catalog.<>) snowflake_id.read(snowflake_id.state_of(@layout@));
        ELSE
            -- A transaction only looks until it has announced a tick; see watermark.sql.
            pos := snowflake_id.coming_position(@layout@, state);
        END IF;
        IF caught_up IS NULL AND snowflake_id.behind_clock(@layout@, pos) THEN
            caught_up := snowflake_id.catch_up('@name@');
        ELSIF announced THEN
            RETURN snowflake_id.id_at(@layout@, pos, state);
        ELSE
            announced := snowflake_id.announce(@layout@, pos);
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_id.next_@name@_id IS 'draws an ID of layout @name@';
$template$;
    name text;
BEGIN
    FOREACH name IN ARRAY '{twitter,js53}'::text[] LOOP
        EXECUTE replace(replace(template, '@layout@', 'snowflake_id.layout_named(''@name@'')'), '@name@', name);
    END LOOP;
END
$copies$;

CREATE FUNCTION snowflake_id.next_id(l snowflake_id.layout)
RETURNS bigint LANGUAGE plpgsql VOLATILE STRICT
AS $$
BEGIN
    RETURN CASE WHEN l.name OPERATOR(pg_catalog.=) 'js53' THEN snowflake_id.next_js53_id()
                ELSE snowflake_id.next_twitter_id() END;
END
$$;
COMMENT ON FUNCTION snowflake_id.next_id IS 'draws an ID';

CREATE FUNCTION snowflake_nextval() RETURNS bigint LANGUAGE sql VOLATILE STRICT
RETURN snowflake_id.next_twitter_id();
COMMENT ON FUNCTION snowflake_nextval() IS 'a new ID';

CREATE FUNCTION snowflake_nextval(layout snowflake_layout) RETURNS bigint LANGUAGE sql VOLATILE STRICT
RETURN snowflake_id.next_id(snowflake_id.layout_named(layout));
COMMENT ON FUNCTION snowflake_nextval(snowflake_layout) IS 'a new ID in a layout';

CREATE FUNCTION snowflake_id() RETURNS bigint LANGUAGE sql VOLATILE STRICT
RETURN snowflake_id.next_twitter_id();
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
