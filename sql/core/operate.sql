-- The source of snowflake_status.
CREATE FUNCTION snowflake_id.server_status(
    OUT node_id integer,
    OUT node_source text,
    OUT ids_issued bigint,
    OUT last_id bigint,
    OUT lead interval,
    OUT clock_rollbacks bigint,
    OUT waits bigint,
    OUT horizon timestamptz
)
RETURNS record LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE
AS 'MODULE_PATHNAME', 'server_status_wrapper';

CREATE VIEW snowflake_status AS
SELECT node_id, node_id / 32 AS datacenter_id, node_id % 32 AS worker_id, node_source,
       ids_issued, last_id, lead, clock_rollbacks, waits, horizon,
       (snowflake_id.layout_facts('twitter')).expires_at
FROM snowflake_id.server_status();
COMMENT ON VIEW snowflake_status IS 'this server''s generator since it started';

-- The source of snowflake_backends.
CREATE FUNCTION snowflake_id.backend_activity(
    OUT pid integer,
    OUT ids_issued bigint,
    OUT last_id bigint,
    OUT cached bigint
)
RETURNS SETOF record LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE
AS 'MODULE_PATHNAME', 'backend_activity_wrapper';

CREATE VIEW snowflake_backends AS
SELECT pid, ids_issued, last_id, cached FROM snowflake_id.backend_activity();
COMMENT ON VIEW snowflake_backends IS 'the live backends that have generated IDs';

-- The earliest time that the next ID can have.
CREATE FUNCTION snowflake_id.next_time(layout snowflake_layout)
RETURNS timestamptz LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE
AS 'MODULE_PATHNAME', 'next_time_wrapper';

-- From now on, issue only above this ID.
CREATE FUNCTION snowflake_advance(id bigint, layout snowflake_layout DEFAULT snowflake_id.default_layout())
RETURNS void LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE
SUPPORT snowflake_id.default_layout_support
AS 'MODULE_PATHNAME', 'snowflake_advance_wrapper';

-- Return to the clock after it was wrongly ahead; IDs of that span may repeat.
CREATE FUNCTION snowflake_rewind()
RETURNS void LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE
AS 'MODULE_PATHNAME', 'snowflake_rewind_wrapper';
