rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: the first failed delete alerts, and then the alert ends
    interval: 1m
    input_series:
      - { series: 'winddown_deletes_total{outcome="gone"}', values: "5x60" }
      - { series: 'winddown_deletes_total{outcome="failed"}', values: "_x20 1x40" }
    promql_expr_test:
      - { expr: "count(ALERTS)", eval_time: 19m, exp_samples: [] }
      - expr: count(ALERTS{alertname="WinddownDeleteFailed", alertstate="firing"})
        eval_time: 22m
        exp_samples: [{ labels: "{}", value: 1 }]
      - { expr: "count(ALERTS)", eval_time: 50m, exp_samples: [] }

  - name: failed sweeps alert only where none completes
    interval: 10m
    input_series:
      - { series: 'winddown_janitor_sweeps_total{instance="a", outcome="failed"}', values: "0+1x12" }
      - { series: 'winddown_janitor_sweeps_total{instance="a", outcome="complete"}', values: "3x12" }
      - { series: 'winddown_janitor_sweeps_total{instance="b", outcome="failed"}', values: "0+1x12" }
      - { series: 'winddown_janitor_sweeps_total{instance="b", outcome="complete"}', values: "0+1x12" }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="WinddownSweepsFailing", alertstate="firing"})
        eval_time: 100m
        exp_samples: [{ labels: '{instance="a"}', value: 1 }]
