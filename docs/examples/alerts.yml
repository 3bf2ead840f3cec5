# Example Prometheus rules over `profctl metrics`. The thresholds are starting points.
groups:
  - name: profd
    rules:
      - alert: Incident
        expr: profd_incidents_open > 0 or increase(profd_incidents_total[5m]) > 0
        annotations:
          summary: "profd raised an incident of the kind {{ $labels.kind }} on {{ $labels.instance }}"
          description: "Who suffered, and the cause: profctl explain"
      - alert: CallIsHanging
        expr: profd_call_in_flight_age_seconds > 60
        annotations:
          summary: "{{ $labels.call }} has not returned for a minute on {{ $labels.instance }}"
          description: "Its stack: profctl latency {{ $labels.call }}"
      - alert: SlowFsync
        expr: >
          histogram_quantile(0.99,
            rate(profd_call_duration_seconds_bucket{call=~".*fsync|.*sync_file"}[5m])) > 1
        for: 10m
        annotations:
          summary: "The p99 of {{ $labels.call }} is over a second on {{ $labels.instance }}"
          description: "The cause: profctl why {{ $labels.call }} --slower-than 1s"
      - alert: KernelLockContended
        expr: rate(profd_lock_wait_seconds_total[5m]) > 1
        for: 10m
        annotations:
          summary: "More than one thread is always waiting for {{ $labels.class }} on {{ $labels.instance }}"
          description: "Who and where: profctl locks --by lock,caller,owner"
      - alert: CgroupThrottled
        expr: rate(profd_cgroup_throttled_seconds_total[5m]) > 0.25
        for: 15m
        annotations:
          summary: "{{ $labels.cgroup }} is held back by its CPU quota on {{ $labels.instance }}"
      - alert: ProcessKilledOrCrashed
        expr: increase(profd_events_total{kind=~"oom-kill|crash"}[10m]) > 0
        annotations:
          summary: "There was an event of the kind {{ $labels.kind }} on {{ $labels.instance }}"
          description: "Who and where: profctl events"
      - alert: ProfdUnhealthy
        expr: >
          profd_collector_failed == 1 or profd_store_write_failing == 1
          or profd_governed_parts > 0 or rate(profd_lost_events_total[15m]) > 10
        for: 30m
        annotations:
          summary: "profd is recording less than it should on {{ $labels.instance }}"
          description: "The reason: profctl status"
