-- The registry's side of node_source = registry. A server's side is in src/node/registry/.
-- Servers of other versions call claim_node and claims_held, so their signatures never change.

-- BEGIN INSTALL ONLY
CREATE TABLE snowflake_id.nodes (
    node_id integer PRIMARY KEY CHECK (node_id >= 0),
    -- The holder. All four are null for a reserved number. Every role can read this table, so
    -- that any can dump it, and the data directory's path is not for every role.
    host text,
    port integer,
    system_identifier bigint,
    directory_hash bytea,
    note text,
    first_claim timestamptz NOT NULL,
    last_claim timestamptz NOT NULL,
    claims bigint NOT NULL DEFAULT 1,
    -- The most that the holder's IDs have been ahead of the registry's clock at a claim.
    lead interval NOT NULL DEFAULT '0',
    released_at timestamptz,
    -- The time that holders up to the last release could have reached.
    issue_above timestamptz,
    -- The registry_identity() under which the row was made. It shows that a dump was restored.
    registry bigint
);
COMMENT ON TABLE snowflake_id.nodes IS 'the source of snowflake_nodes';
SELECT pg_catalog.pg_extension_config_dump('snowflake_id.nodes', '');

-- Empty until the limit is set, so that a restore finds no row in its way.
CREATE TABLE snowflake_id.node_limit (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    max_node_id integer NOT NULL
);
COMMENT ON TABLE snowflake_id.node_limit IS 'the highest node number to hand out, if not 1023';
SELECT pg_catalog.pg_extension_config_dump('snowflake_id.node_limit', '');

CREATE SEQUENCE snowflake_id.registry_home MINVALUE -9223372036854775808;
COMMENT ON SEQUENCE snowflake_id.registry_home IS 'the registry_identity() under which this registry may hand out numbers';
-- END INSTALL ONLY

-- A number that differs between a database and each copy of it.
CREATE FUNCTION snowflake_id.registry_identity()
RETURNS bigint LANGUAGE c STABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'registry_identity_wrapper';

-- Whether this registry was copied or moved, and not confirmed since.
--
-- The sequence travels with a copy of the files, even of a registry that is still empty. The rows
-- travel with a dump.
CREATE FUNCTION snowflake_id.registry_is_copy()
RETURNS boolean LANGUAGE sql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT last_value <> here OR EXISTS (SELECT FROM snowflake_id.nodes WHERE registry IS DISTINCT FROM here)
    FROM snowflake_id.registry_home, snowflake_id.registry_identity() AS here
$$;

-- Lets a copied or moved registry hand out numbers, as the only one.
CREATE FUNCTION snowflake_confirm_registry()
RETURNS void LANGUAGE sql VOLATILE PARALLEL UNSAFE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
    LOCK TABLE snowflake_id.nodes IN SHARE ROW EXCLUSIVE MODE;
    UPDATE snowflake_id.nodes SET registry = snowflake_id.registry_identity();
    SELECT setval('snowflake_id.registry_home', snowflake_id.registry_identity());
$$;

-- BEGIN INSTALL ONLY
SELECT @extschema@.snowflake_confirm_registry();
-- END INSTALL ONLY

CREATE VIEW snowflake_nodes AS
SELECT node_id, host, port, system_identifier, first_claim, last_claim, released_at, note
FROM snowflake_id.nodes;
COMMENT ON VIEW snowflake_nodes IS 'the node numbers that this registry has given out or reserved';

-- Gives a server its node number, or no row if none is free; times are Unix ms.
CREATE FUNCTION snowflake_id.claim_node(
    host text,
    port integer,
    system_identifier bigint,
    directory bytea,
    reuse boolean,
    reached bigint
)
RETURNS TABLE (node_id integer, issue_above bigint, claims bigint)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
#variable_conflict use_column
DECLARE
    most integer := coalesce((SELECT max_node_id FROM snowflake_id.node_limit), 1023);
    claimed_at timestamptz := clock_timestamp();
    chosen integer;
BEGIN
    LOCK TABLE snowflake_id.nodes IN SHARE ROW EXCLUSIVE MODE;
    -- A claim that a crash could undo would be handed out twice.
    IF current_setting('synchronous_commit') = 'off' THEN
        SET LOCAL synchronous_commit = on;
    END IF;

    SELECT node_id INTO chosen
    FROM snowflake_id.nodes
    WHERE reuse AND released_at IS NULL
      AND (host, port, system_identifier, directory_hash)
        = (claim_node.host, claim_node.port, claim_node.system_identifier, sha256(directory))
    ORDER BY first_claim DESC
    LIMIT 1;

    -- Every copy would hand out the same next number. A holder's own number is the same in all of them.
    IF chosen IS NULL AND snowflake_id.registry_is_copy() THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'this registry is a copy, or has moved, so it hands out no new node number',
            HINT = 'Point snowflake_id.registry at the original. If this one takes its place, and no other '
                   'copy does, run SELECT snowflake_confirm_registry() in it.';
    END IF;

    -- Unused numbers go first, and of them 0 last, since every unconfigured server has it.
    chosen := coalesce(
        chosen,
        (SELECT candidate
         FROM (SELECT node_id + 1 FROM snowflake_id.nodes WHERE node_id < most
               UNION VALUES (0), (1)) AS free (candidate)
         WHERE candidate <= most
           AND NOT EXISTS (SELECT FROM snowflake_id.nodes WHERE node_id = candidate)
         ORDER BY candidate = 0, candidate
         LIMIT 1),
        (SELECT node_id FROM snowflake_id.nodes
         WHERE released_at IS NOT NULL AND node_id <= most
         ORDER BY issue_above
         LIMIT 1));
    IF chosen IS NULL THEN
        RETURN;
    END IF;

    RETURN QUERY
    INSERT INTO snowflake_id.nodes AS prior
        (node_id, host, port, system_identifier, directory_hash, first_claim, last_claim, lead, registry)
    VALUES (chosen, claim_node.host, claim_node.port, claim_node.system_identifier,
            sha256(directory), claimed_at, claimed_at,
            greatest(to_timestamp(reached / 1000.0) - claimed_at, '0'), snowflake_id.registry_identity())
    ON CONFLICT (node_id) DO UPDATE SET
        host = excluded.host,
        port = excluded.port,
        system_identifier = excluded.system_identifier,
        directory_hash = excluded.directory_hash,
        note = CASE WHEN prior.released_at IS NULL THEN prior.note END,
        first_claim = CASE WHEN prior.released_at IS NULL THEN prior.first_claim ELSE claimed_at END,
        last_claim = claimed_at,
        claims = prior.claims + 1,
        lead = greatest(excluded.lead, CASE WHEN prior.released_at IS NULL THEN prior.lead END),
        released_at = NULL
    RETURNING node_id, coalesce(ceil(extract(epoch FROM issue_above) * 1000)::bigint, 0), claims;
END
$$;

-- How often a node number has been claimed, or 0 unless that server holds it.
CREATE FUNCTION snowflake_id.claims_held(
    host text,
    port integer,
    system_identifier bigint,
    directory bytea,
    node_id integer
)
RETURNS bigint LANGUAGE sql STABLE STRICT PARALLEL SAFE
RETURN coalesce(
    (SELECT n.claims FROM snowflake_id.nodes AS n
     WHERE (n.host, n.port, n.system_identifier, n.directory_hash, n.node_id)
         = ($1, $2, $3, sha256($4), $5)
       AND n.released_at IS NULL),
    0);

-- Refuses what is no node number.
CREATE FUNCTION snowflake_id.require_node_number(node_id integer)
RETURNS void LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF node_id IS NULL OR node_id < 0 THEN
        RAISE numeric_value_out_of_range USING
            MESSAGE = format('node number %s is out of range', coalesce(node_id::text, 'NULL')),
            HINT = 'Node numbers start at 0.';
    END IF;
END
$$;

-- Keeps the registry from handing out a node number.
CREATE FUNCTION snowflake_reserve_node(node_id integer, note text DEFAULT NULL)
RETURNS void LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
#variable_conflict use_column
DECLARE
    held snowflake_id.nodes;
BEGIN
    PERFORM snowflake_id.require_node_number($1);
    LOCK TABLE snowflake_id.nodes IN SHARE ROW EXCLUSIVE MODE;
    SELECT * INTO held FROM snowflake_id.nodes WHERE node_id = $1;
    IF held.host IS NOT NULL AND held.released_at IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('node %s is held by %s, port %s', $1, held.host, held.port),
            HINT = 'Reserve another, or stop that server and run snowflake_release_node().';
    ELSIF held.node_id IS NOT NULL AND held.released_at IS NULL THEN
        -- Another note means another user of the number.
        IF $2 IS NULL OR $2 = held.note THEN
            RETURN;
        END IF;
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('node %s is already reserved%s', $1, ': ' || held.note),
            HINT = 'Reserve another, or run snowflake_release_node() first.';
    ELSIF held.issue_above > clock_timestamp() THEN
        RAISE WARNING 'an earlier holder of node % may have issued IDs up to %', $1, held.issue_above
            USING HINT = 'Do not generate with this number before then.';
    END IF;

    INSERT INTO snowflake_id.nodes (node_id, note, first_claim, last_claim, registry)
    VALUES ($1, $2, clock_timestamp(), clock_timestamp(), snowflake_id.registry_identity())
    ON CONFLICT (node_id) DO UPDATE SET
        (host, port, system_identifier, directory_hash, released_at) = (NULL, NULL, NULL, NULL, NULL),
        (note, first_claim, last_claim, lead) = ($2, excluded.first_claim, excluded.last_claim, '0');
END
$$;

-- Frees the node number of a retired server, or a reserved one.
CREATE FUNCTION snowflake_release_node(node_id integer, reached timestamptz DEFAULT NULL)
RETURNS void LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
#variable_conflict use_column
DECLARE
    -- The greatest max_drift, and what a restart adds.
    drift CONSTANT interval := '1 hour 3 seconds';
BEGIN
    IF NOT isfinite(reached) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('reached is %s', reached),
            HINT = 'Give the time of the last ID that the holder issued, or leave it out.';
    END IF;
    UPDATE snowflake_id.nodes SET
        released_at = coalesce(released_at, clock_timestamp()),
        issue_above = greatest(
            issue_above + CASE WHEN released_at IS NULL THEN drift ELSE '0' END,
            greatest(coalesce(released_at, clock_timestamp()), last_claim) + lead + drift,
            reached)
    WHERE node_id = $1;
    IF NOT FOUND THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('node %s is not in the registry', coalesce($1::text, 'NULL')),
            HINT = 'snowflake_nodes lists the numbers that are.';
    END IF;
END
$$;

-- Sets the highest node number that the registry hands out, at first 1023.
CREATE FUNCTION snowflake_set_node_limit(max_node_id integer)
RETURNS void LANGUAGE sql VOLATILE PARALLEL UNSAFE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT snowflake_id.require_node_number($1);
    INSERT INTO snowflake_id.node_limit (max_node_id) VALUES ($1)
    ON CONFLICT (only_row) DO UPDATE SET max_node_id = $1;
END;
