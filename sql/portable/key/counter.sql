-- The generator's state. Each width of sequence number, 0, 2, ... 12 bits, has three sequences.
--
-- The counter changes only by nextval(). It starts at -2^62, so that lastval() is no row's key.
-- The state is offset * 1024 + node. The count plus the offset is a position: a tick of the default
-- layout and a sequence number. A call that finds the position behind the clock raises the offset.
-- The seal repeats the node number in another form, so a script that changes all sequences breaks it.
--
-- PostgreSQL logs a sequence's value before a row can hold it, and pg_dump reads sequences after it
-- takes its snapshot. So after a crash or a restore, the position is above every stored ID.

DO $$
DECLARE
    name text;
    in_tle CONSTANT boolean := EXISTS (SELECT FROM pg_extension WHERE extname = 'snowflake_id');
BEGIN
    FOR name IN SELECT concat('snowflake_id.', width, kind)
                FROM unnest('{bits0,bits2,bits4,bits6,js53,bits10,twitter}'::text[]) AS width,
                     unnest('{_state,_counter,_seal}'::text[]) AS kind
    LOOP
        IF to_regclass(name) IS NULL THEN
            EXECUTE concat('CREATE SEQUENCE ', name, ' MINVALUE -9223372036854775808 START 0');
            -- A dump leaves an extension's sequences out unless they are marked.
            PERFORM pg_extension_config_dump(name::regclass, '') WHERE in_tle;
        END IF;
        -- Only the owner may set a sequence, whatever ALTER DEFAULT PRIVILEGES has given.
        EXECUTE concat('REVOKE ALL ON ', name, ' FROM PUBLIC', (
            SELECT string_agg(', ' || grantee::regrole::text, '') FROM pg_class, aclexplode(relacl)
            WHERE oid = name::regclass AND grantee NOT IN (0, relowner)),
            '; GRANT SELECT', CASE WHEN name ~ 'counter' THEN ', USAGE' END, ' ON ', name, ' TO PUBLIC');
    END LOOP;
    -- This repeats the node number, because logical replication copies sequences but no function.
    -- With pg_tle a dump does not copy it either, so there -1 stands for any number.
    IF to_regproc('snowflake_id.recorded_node') IS NULL THEN
        EXECUTE 'CREATE FUNCTION snowflake_id.recorded_node() RETURNS integer STABLE RETURN ' || -in_tle::integer;
    END IF;
    GRANT EXECUTE ON FUNCTION snowflake_id.recorded_node TO PUBLIC;
END $$;

-- The counter, the state or the seal of a width.
CREATE FUNCTION snowflake_id.sequence(kind text, width integer) RETURNS regclass LANGUAGE sql STABLE
RETURN concat('snowflake_id.', ('[0:12]={bits0,-,bits2,-,bits4,-,bits6,-,js53,-,bits10,-,twitter}'::text[])[width],
              '_', kind)::regclass;

-- The least position that can still be taken. Only a script makes a counter positive, which could overflow.
CREATE FUNCTION snowflake_id.coming(width integer, state bigint) RETURNS bigint LANGUAGE sql VOLATILE
RETURN int8smaller(pg_sequence_last_value(snowflake_id.sequence('counter', width)), 0)
       + 4611686018427387905 + (state >> 10);

-- The tick of that position.
CREATE FUNCTION snowflake_id.coming_tick(width integer) RETURNS bigint LANGUAGE sql VOLATILE
RETURN snowflake_id.coming(width, pg_sequence_last_value(snowflake_id.sequence('state', width))) >> width;

-- Stores a state, with its offset raised if need be, so that no later position is before a tick.
CREATE FUNCTION snowflake_id.store_state(width integer, states regclass, state bigint, tick bigint)
RETURNS bigint LANGUAGE sql VOLATILE
RETURN setval(states, state + (int8larger(0, (tick << width) - snowflake_id.coming(width, state)) << 10));

-- The default layout's tick at a time. The fraction makes the cast round down.
CREATE FUNCTION snowflake_id.tick_at(ts timestamptz) RETURNS bigint LANGUAGE sql STABLE
RETURN (date_part('epoch', ts) * 1000 - 1288834974657.4995)::bigint;

-- The lower half of the seal for a node number.
CREATE FUNCTION snowflake_id.seal_for(node bigint) RETURNS bigint LANGUAGE sql STABLE
RETURN (node + 1) * 1000003;

-- The upper half of a seal that is written now: a hash of this database, plus recorded_node(). So it
-- vouches for a new number as long as the change of recorded_node() is not committed.
CREATE FUNCTION snowflake_id.signature()
RETURNS bigint LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
RETURN (SELECT hashtext(concat(system_identifier, ' ', oid)) / 2 + snowflake_id.recorded_node()
        FROM pg_control_system(), pg_database WHERE datname = current_database());

-- Whether a counter and its state are 'sound', 'altered', or 'subscribed' to another database's. It is
-- IMMUTABLE so that it runs when its caller is planned, which ALTER SEQUENCE makes happen again.
CREATE FUNCTION snowflake_id.condition(counter regclass, state regclass)
RETURNS text LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    options CONSTANT record := pg_sequence_parameters(counter);
BEGIN
    IF options.increment <> 1::bigint OR options.cache_size <> 1::bigint OR options.cycle_option
       OR pg_relation_size(counter, 'init') <> 0::bigint OR pg_relation_size(state, 'init') <> 0::bigint THEN
        RETURN 'altered';
    ELSIF pg_relation_size('pg_subscription_rel', 'main') <> 0::bigint THEN
        RETURN coalesce((SELECT 'subscribed' FROM pg_subscription_rel WHERE srrelid = state LIMIT 1), 'sound');
    END IF;
    RETURN 'sound';
END $$;

-- Takes the lock that a writer of a state or a seal must hold, whose first key is pg_class's OID. It
-- returns false without the lock once another has moved the position up to a tick. Nobody queues, since a
-- crowd would then take turns, and could run into lock_timeout. The holder rolls its block back, which
-- frees the lock at once, as a cancel would, and leaves setval() done.
CREATE FUNCTION snowflake_id.lock_state(width integer, tick bigint)
RETURNS boolean LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    states CONSTANT regclass := snowflake_id.sequence('state', width);
    tries integer := 0;
BEGIN
    WHILE NOT pg_try_advisory_xact_lock(1259, states::integer) LOOP
        -- A holder that is running needs only microseconds.
        tries := tries + 1;
        PERFORM pg_sleep(0.001) WHERE tries > 5;
        IF snowflake_id.coming_tick(width) >= tick THEN
            RETURN false;
        END IF;
    END LOOP;
    RETURN true;
END $$;

-- Whether a width's sequences come from a schema-only dump of a database without a number. Restarted ones
-- are unused too, but have new files, and those that a script has set are not at 0.
CREATE FUNCTION snowflake_id.is_blank(width integer, OUT blank boolean) LANGUAGE plpgsql VOLATILE
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE 'SELECT last_value = 0 AND NOT is_called AND pg_relation_filenode(tableoid) = tableoid '
            'AND snowflake_id.recorded_node() <= 0 FROM ' || snowflake_id.sequence('state', width) INTO blank;
END $$;

-- Gives a width's sequences the position at a tick and a node number, and returns the state.
CREATE FUNCTION snowflake_id.initialize(width integer, tick bigint, node integer)
RETURNS bigint LANGUAGE sql VOLATILE SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT setval(snowflake_id.sequence('counter', width), -4611686018427387905),
           setval(snowflake_id.sequence('seal', width), (snowflake_id.signature() << 32) + snowflake_id.seal_for(node));
    SELECT setval(snowflake_id.sequence('state', width), (tick << width << 10) + node);
END;

-- The node number in a width's state. It refuses if somebody else has changed the sequences.
CREATE FUNCTION snowflake_id.checked_node(width integer) RETURNS integer LANGUAGE plpgsql VOLATILE
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    counter CONSTANT regclass := snowflake_id.sequence('counter', width);
    states CONSTANT regclass := snowflake_id.sequence('state', width);
    node integer;
    seal bigint;
    fault text;
BEGIN
    PERFORM snowflake_id.lock_state(width, NULL);
    -- A query fails if a grant is missing, and does not take the lock that marks a writer; see generate.sql.
    EXECUTE concat('SELECT state.last_value & 1023, seal.last_value FROM ', states, ' AS state, ',
                   snowflake_id.sequence('seal', width), ' AS seal, ', counter, ' AS counter ',
                   'WHERE state.is_called AND seal.is_called AND counter.is_called AND counter.last_value < 0')
    INTO node, seal;
    fault := CASE
        WHEN snowflake_id.condition(counter, states) = 'altered' THEN 'were altered or made unlogged'
        WHEN node IS NULL AND snowflake_id.is_blank(width) THEN NULL
        WHEN node IS NULL OR seal & 4294967295 <> snowflake_id.seal_for(node) THEN 'were reset, or set by a script'
        WHEN snowflake_id.recorded_node() NOT IN (node, -1) AND seal >> 32 <> snowflake_id.signature()
          OR snowflake_id.condition(counter, states) = 'subscribed'
             AND abs((seal >> 32) - snowflake_id.signature()) > 1024 THEN 'were copied from node ' || node END;
    IF fault IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'cannot generate IDs, because the sequences in schema snowflake_id ' || fault,
            HINT = 'Leave those sequences out of scripts and publications. As the owner, call snowflake_set_node_id() '
                   'with this database''s own number, and then snowflake_advance() with its newest ID.';
    END IF;
    RAISE SQLSTATE 'SF000';
EXCEPTION WHEN SQLSTATE 'SF000' THEN
    RETURN coalesce(node, 0);
END $$;

-- Moves a position up to the clock, and returns true. Any role may call this, so it takes only a width.
CREATE FUNCTION snowflake_id.catch_up(width integer)
RETURNS boolean LANGUAGE plpgsql VOLATILE STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    states CONSTANT regclass := snowflake_id.sequence('state', width);
    tick CONSTANT bigint := snowflake_id.tick_at(clock_timestamp());
    state bigint;
BEGIN
    IF tick >= '2199023255551' THEN
        PERFORM snowflake_id.refuse_to_generate(snowflake_id.layout_named('twitter'), tick, 0);
    ELSIF pg_try_advisory_xact_lock(1259, states::integer) OR snowflake_id.lock_state(width, tick) THEN
        state := pg_sequence_last_value(states);
        IF state IS NULL THEN
            state := CASE WHEN snowflake_id.is_blank(width) THEN snowflake_id.initialize(width, 0, 0) END;
        END IF;
        state := snowflake_id.store_state(width, states, state, tick);
    END IF;
    RAISE SQLSTATE 'SF000';
EXCEPTION WHEN SQLSTATE 'SF000' THEN
    RETURN true;
END $$;
