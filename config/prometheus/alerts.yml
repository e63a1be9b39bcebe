# Alerts for Winddown. The first expects workers and janitors to be scraped under the job `winddown`.
#
# A counter appears with its first event, which increase() cannot see. Hence `or (x > 0 unless x offset …)`.
groups:
  - name: winddown
    rules:
      - alert: WinddownDown
        expr: up{job="winddown"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} does not answer"

      - alert: WinddownDeleteFailed
        expr: >
          increase(winddown_deletes_total{outcome="failed"}[15m]) > 0
          or (winddown_deletes_total{outcome="failed"} > 0 unless winddown_deletes_total offset 15m)
        labels: { severity: warning }
        annotations:
          summary: A delete failed; `winddown-stack status` lists the teardown

      - alert: WinddownTargetOverloaded
        expr: rate(winddown_retries_total{cause="overload"}[5m]) > 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A target keeps turning deletes away; declare a limit for it

      - alert: WinddownWorkersFlapping
        expr: sum(increase(winddown_takeovers_total[30m])) > 10
        labels: { severity: warning }
        annotations:
          summary: Workers keep losing their sessions

      - alert: WinddownStoreFailing
        expr: sum by (instance) (rate(winddown_store_latency_seconds_count{outcome="error"}[5m])) > 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "Calls from {{ $labels.instance }} to the store are failing"

      - alert: WinddownStoreSlow
        expr: histogram_quantile(0.99, sum by (le, instance) (rate(winddown_store_latency_seconds_bucket[5m]))) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The store takes over a second to answer {{ $labels.instance }}"

      - alert: WinddownStopFailed
        expr: >
          increase(winddown_stops_total{result="failed"}[15m]) > 0
          or (winddown_stops_total{result="failed"} > 0 unless winddown_stops_total offset 15m)
        labels: { severity: critical }
        annotations:
          summary: "A service outlasted its ladder, which ended at {{ $labels.rung }}"

      - alert: WinddownSweepsFailing
        expr: >
          increase(winddown_janitor_sweeps_total{outcome="failed"}[1h]) > 0
          unless ignoring (outcome) increase(winddown_janitor_sweeps_total{outcome="complete"}[1h]) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "No sweep of {{ $labels.instance }} has completed for an hour"

      - alert: WinddownClustersNeedADecision
        expr: winddown_janitor_clusters{verdict=~"recoverable|unknown"} > 0
        for: 1d
        labels: { severity: info }
        annotations:
          summary: "Flink clusters have been {{ $labels.verdict }} for a day; see `winddown-janitor scan`"
