# For `promtool test rules`. Each check lists all the alerts that fire at that time.

rule_files: [../../contrib/snowflake_id_alerts.yml]
evaluation_interval: 1m

tests:
  - name: ordinary work, a notice and a restart raise nothing
    interval: 1m
    input_series:
      - &healthy {series: 'snowflake_id_health_findings{instance="a", code="none", severity="error"}', values: 0x60}
      - &no_lead {series: 'snowflake_id_lead_seconds{instance="a"}', values: 1x60}
      - series: 'snowflake_id_health_findings{instance="a", code="node_unclaimed", severity="notice"}'
        values: 1x60
      - series: 'snowflake_id_clock_rollbacks_total{instance="a"}'
        values: 2x20 0x39
      - series: 'snowflake_id_waits_total{instance="a"}'
        values: 0+5x20 0+5x39
      - series: 'snowflake_id_ids_issued_total{instance="a"}'
        values: 0+60000000x60
      - series: 'pg_exporter_user_queries_load_error{instance="a", filename="/etc/snowflake_id_queries.yml"}'
        values: 0x60
      - series: 'pg_exporter_user_queries_load_error{instance="b", filename="/etc/other.yml"}'
        values: 0x60
    promql_expr_test:
      - expr: &firing 'group by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 25m
        exp_samples: []
      - {expr: *firing, eval_time: 60m, exp_samples: []}

  - name: an error fires soon and a warning later, and both end with their findings
    interval: 1m
    input_series:
      - *healthy
      - *no_lead
      - series: 'snowflake_id_health_findings{instance="a", code="claim_fails", severity="error"}'
        values: 1x20 stale
      - series: 'snowflake_id_health_findings{instance="a", code="standby_unclaimed", severity="warning"}'
        values: 1x20 stale
    promql_expr_test:
      - {expr: *firing, eval_time: 0m, exp_samples: []}
      - expr: *firing
        eval_time: 1m
        exp_samples:
          - {labels: '{alertname="SnowflakeIdError"}', value: 1}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="SnowflakeIdError"}', value: 1}
          - {labels: '{alertname="SnowflakeIdWarning"}', value: 1}
      - {expr: *firing, eval_time: 21m, exp_samples: []}

  - name: two primaries with one number
    interval: 1m
    input_series:
      - *healthy
      - *no_lead
      - series: 'snowflake_id_node_info{instance="a", node_id="1", server_role="primary", server_start="1"}'
        values: 1x60
      - series: 'snowflake_id_node_info{instance="b", node_id="1", server_role="primary", server_start="2"}'
        values: 1x60
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="SnowflakeIdNodeOnTwoPrimaries"}', value: 1}

  - name: a standby with its primary's number
    interval: 1m
    input_series:
      - *healthy
      - *no_lead
      - series: 'snowflake_id_node_info{instance="a", node_id="1", server_role="primary", server_start="1"}'
        values: 1x60
      - series: 'snowflake_id_node_info{instance="b", node_id="1", server_role="standby", server_start="2"}'
        values: 1x60
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="SnowflakeIdNodeSharedByStandby"}', value: 1}

  - name: a server that is scraped twice, another number and another ID space are no clash
    interval: 1m
    input_series:
      - *healthy
      - *no_lead
      - series: 'snowflake_id_node_info{instance="a", node_id="1", server_role="primary", server_start="1"}'
        values: 1x60
      - series: 'snowflake_id_node_info{instance="a2", node_id="1", server_role="primary", server_start="1"}'
        values: 1x60
      - series: 'snowflake_id_node_info{instance="b", node_id="2", server_role="standby", server_start="2"}'
        values: 1x60
      - series: 'snowflake_id_node_info{instance="c", node_id="1", server_role="primary", server_start="3", id_space="staging"}'
        values: 1x60
    promql_expr_test:
      - {expr: *firing, eval_time: 20m, exp_samples: []}

  - name: a lead that lasts
    interval: 1m
    input_series:
      - series: 'snowflake_id_health_findings{instance="a", code="none", severity="error"}'
        values: 0x60
      - series: 'snowflake_id_lead_seconds{instance="a"}'
        values: 3600x60
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="SnowflakeIdAheadOfClock"}', value: 1}

  - name: a step back of the clock
    interval: 1m
    input_series:
      - *healthy
      - *no_lead
      - series: 'snowflake_id_clock_rollbacks_total{instance="a"}'
        values: 0x9 1x50
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="SnowflakeIdClockWentBack"}', value: 1}
      - {expr: *firing, eval_time: 30m, exp_samples: []}

  - name: a burst, and then a load that outruns the layout
    interval: 1m
    input_series:
      - *healthy
      - *no_lead
      - series: 'snowflake_id_waits_total{instance="a"}'
        values: 0 9000x19 9000+6000x39
      - series: 'snowflake_id_ids_issued_total{instance="a"}'
        values: 0x20 0+240000000x39
    promql_expr_test:
      - {expr: *firing, eval_time: 12m, exp_samples: []}
      - expr: *firing
        eval_time: 50m
        exp_samples:
          - {labels: '{alertname="SnowflakeIdCallsWait"}', value: 1}
          - {labels: '{alertname="SnowflakeIdRateHigh"}', value: 1}

  - name: one exporter of two stops, after a gap that was too short to count
    interval: 1m
    input_series:
      - *healthy
      - *no_lead
      - series: 'snowflake_id_health_findings{instance="b", code="none", severity="error"}'
        values: 0 stale 0x18 stale
      - series: 'snowflake_id_lead_seconds{instance="b"}'
        values: 0 stale 0x18 stale
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - expr: *firing
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="SnowflakeIdMetricsStopped"}', value: 1}

  - name: only the query of the status fails
    interval: 1m
    input_series:
      - *healthy
      - *no_lead
      - series: 'snowflake_id_health_findings{instance="b", code="none", severity="error"}'
        values: 0x60
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="SnowflakeIdMetricsStopped"}', value: 1}

  - name: the queries of one exporter have never worked
    interval: 1m
    input_series:
      - *healthy
      - *no_lead
      - series: 'pg_exporter_user_queries_load_error{instance="b", filename="/etc/snowflake_id_queries.yml"}'
        values: 0x60
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="SnowflakeIdQueriesFail"}', value: 1}

  - name: nothing reports
    interval: 1m
    input_series:
      - series: 'up{instance="a"}'
        values: 0x60
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="SnowflakeIdMetricsAbsent"}', value: 1}
