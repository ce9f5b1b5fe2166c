# Prometheus alert rules for the metrics of snowflake_id_queries.yml. docs/operate/monitoring.md describes them.

groups:
  - name: snowflake_id
    rules:
      - alert: SnowflakeIdError
        expr: snowflake_id_health_findings{severity="error"} > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Inserts fail or IDs may repeat in {{ $labels.datname }} on {{ $labels.instance }}: {{ $labels.code }}"
          description: Run SELECT * FROM snowflake_health() there. The runbook lists each code.

      - alert: SnowflakeIdWarning
        expr: snowflake_id_health_findings{severity="warning"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "snowflake_id needs attention in {{ $labels.datname }} on {{ $labels.instance }}: {{ $labels.code }}"
          description: Run SELECT * FROM snowflake_health() there. The runbook lists each code.

      # The inner grouping counts a server once, however many of its databases are scraped.
      - alert: SnowflakeIdNodeOnTwoPrimaries
        expr: |
          count by (id_space, node_id) (
            group by (id_space, node_id, server_start) (snowflake_id_node_info{server_role="primary"})
          ) > 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} primaries have node number {{ $labels.node_id }}, and can issue the same IDs"
          description: The metric snowflake_id_node_info shows which. Give each its own number.

      - alert: SnowflakeIdNodeSharedByStandby
        expr: |
          count by (id_space, node_id) (group by (id_space, node_id, server_start) (snowflake_id_node_info)) > 1
          and on (id_space, node_id) snowflake_id_node_info{server_role="standby"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A standby shares node number {{ $labels.node_id }} with another server"
          description: Once promoted, it could repeat the other's IDs. The metric snowflake_id_node_info shows which they are.

      - alert: SnowflakeIdAheadOfClock
        expr: max without (datname) (snowflake_id_lead_seconds) > 60
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "New IDs on {{ $labels.instance }} have times {{ $value | humanizeDuration }} in the future"
          description: They are still unique. Check the clock.

      - alert: SnowflakeIdClockWentBack
        expr: max without (datname) (increase(snowflake_id_clock_rollbacks_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The clock of {{ $labels.instance }} stepped back"
          description: No ID repeats. Check the machine's time synchronisation.

      - alert: SnowflakeIdCallsWait
        expr: max without (datname) (rate(snowflake_id_waits_total[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Inserts on {{ $labels.instance }} keep waiting for their IDs"
          description: They outrun the rate of their layout, or wait for a clock that stepped back.

      # This is half of what the default layout allows a node. Lower it for a slower layout.
      - alert: SnowflakeIdRateHigh
        expr: max without (datname) (rate(snowflake_id_ids_issued_total[5m])) > 2048000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} issues {{ $value | humanize }} IDs a second"
          description: Inserts will wait once they reach the rate of their layout.

      - alert: SnowflakeIdMetricsStopped
        expr: |
          group by (job, instance, server, datname) (last_over_time(snowflake_id_health_findings[1d]))
          unless on (job, instance, server, datname)
          (snowflake_id_health_findings and on (job, instance, server, datname) snowflake_id_lead_seconds)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The metrics of snowflake_id have stopped for {{ $labels.datname }} on {{ $labels.instance }}"
          description: The exporter or the server is down, or a query fails or is too slow. See the exporter's log.

      # The exporter has this series, whatever its value, once it has tried to load the file.
      - alert: SnowflakeIdQueriesFail
        expr: |
          group by (job, instance) (pg_exporter_user_queries_load_error{filename=~".*snowflake_id.*"})
          unless on (job, instance) snowflake_id_health_findings
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The exporter {{ $labels.instance }} has the queries of snowflake_id, but no results"
          description: Check its database, its role's grants and its search path. See the exporter's log.

      - alert: SnowflakeIdMetricsAbsent
        expr: absent(snowflake_id_health_findings)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No server reports the metrics of snowflake_id
          description: Check that an exporter has the queries, and that Prometheus scrapes it.
