# For `promtool test rules`.
rule_files: [alerts.yml]
tests:
  - name: A replica goes down
    interval: 1m
    input_series:
      - {series: 'up{job="rondel", instance="a"}', values: 1x10}
      - {series: 'up{job="rondel", instance="b"}', values: 1 0x9}
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2m
      - expr: *firing
        eval_time: 4m
        exp_samples: [{labels: '{alertname="RondelReplicaDown"}', value: 1}]

  - name: A failure that two replicas report fires once, and for an hour
    interval: 1m
    input_series:
      - {series: 'rondel_state{run="1", name="car", state="failed", instance="a"}', values: 0x9 1x80}
      - {series: 'rondel_state{run="1", name="car", state="failed", instance="b"}', values: 0x9 1x80}
    alert_rule_test:
      - alertname: RondelRunStopped
        eval_time: 20m
        exp_alerts:
          - exp_labels: {run: "1", name: car, state: failed, severity: critical}
            exp_annotations: {summary: car is failed. Continue it with rondel resume.}
      - alertname: RondelRunStopped
        eval_time: 75m

  - name: A run loses its expert, and then stands still
    interval: 1m
    input_series:
      - {series: 'rondel_state{run="1", name="car", state="running"}', values: 1x60}
      - {series: 'rondel_awaiting{run="1"}', values: 0x9 1x50}
      - {series: 'rondel_queries_waiting{run="1"}', values: 8x60}
      - {series: 'rondel_labels{run="1"}', values: 0+10x9 90x50}
      - {series: 'rondel_phase_progress{run="1"}', values: 0+0.1x9 0.9x50}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="RondelRunLacksWorkers"}', value: 1}]
      - expr: *firing
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="RondelRunLacksWorkers"}', value: 1}
          - {labels: '{alertname="RondelQueueUnanswered"}', value: 1}
          - {labels: '{alertname="RondelRunStalled"}', value: 1}

  - name: A paused run is left alone
    interval: 1m
    input_series:
      - {series: 'rondel_state{run="1", name="car", state="running"}', values: 0x60}
      - {series: 'rondel_state{run="1", name="car", state="paused"}', values: 1x60}
      - {series: 'rondel_awaiting{run="1"}', values: 1x60}
      - {series: 'rondel_queries_waiting{run="1"}', values: 8x60}
      - {series: 'rondel_labels{run="1"}', values: 90x60}
      - {series: 'rondel_phase_progress{run="1"}', values: 0.9x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 45m

  - name: Faults are not added up over replicas
    interval: 1m
    input_series:
      - {series: 'rondel_state{run="1", name="car", state="finished"}', values: 1x40}
      - {series: 'rondel_faults_total{run="1", instance="a"}', values: 0x15 4x4 10x20}
      - {series: 'rondel_faults_total{run="1", instance="b"}', values: 0x15 4x4 10x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
      - expr: *firing
        eval_time: 22m
        exp_samples: [{labels: '{alertname="RondelFaultsRepeat"}', value: 1}]
