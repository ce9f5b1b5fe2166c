# Queries for postgres_exporter's --extend.query-path. docs/operate/monitoring.md describes the metrics.
# The exporter's role needs pg_monitor, and the extension's schema on its search path.

snowflake_id_health:
  query: |
    SELECT current_database()::text AS datname, code, severity, count(*) AS findings
    FROM snowflake_health()
    GROUP BY code, severity
    -- With these rows, a healthy database can be told from one that was not asked.
    UNION ALL
    SELECT current_database(), 'none', unnest(ARRAY['error', 'warning', 'notice']), 0
  metrics:
    - datname: {usage: LABEL, description: The database}
    - code: {usage: LABEL, description: The code of the findings}
    - severity: {usage: LABEL, description: "error, warning or notice"}
    - findings: {usage: GAUGE, description: Rows that snowflake_health() returns}

snowflake_id:
  query: |
    SELECT current_database()::text AS datname,
           extract(epoch FROM lead)::float8 AS lead_seconds,
           clock_rollbacks AS clock_rollbacks_total,
           waits AS waits_total,
           ids_issued AS ids_issued_total
    FROM snowflake_status
  metrics:
    - datname: {usage: LABEL, description: The database}
    - lead_seconds: {usage: GAUGE, description: How far the times of new IDs are ahead of the clock}
    - clock_rollbacks_total: {usage: COUNTER, description: Steps back of the clock that a call has noticed}
    - waits_total: {usage: COUNTER, description: Calls that slept for a tick or for the clock}
    - ids_issued_total: {usage: COUNTER, description: IDs that the server has issued}

snowflake_id_node:
  query: |
    SELECT current_database()::text AS datname, node_id::text, node_source,
           CASE WHEN pg_is_in_recovery() THEN 'standby' ELSE 'primary' END AS server_role,
           extract(epoch FROM pg_postmaster_start_time())::text AS server_start,
           1 AS info
    FROM snowflake_status
    WHERE node_id IS NOT NULL
  metrics:
    - datname: {usage: LABEL, description: The database}
    - node_id: {usage: LABEL, description: The node number}
    - node_source: {usage: LABEL, description: "settings, address or registry"}
    - server_role: {usage: LABEL, description: primary or standby}
    - server_start: {usage: LABEL, description: When the server started}
    - info: {usage: GAUGE, description: 1 for a server that has a node number}
