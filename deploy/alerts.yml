# Every replica exports the same figures for a run, so each rule takes their maximum.
groups:
  - name: rondel
    rules:
      - alert: RondelReplicaDown
        expr: up{job="rondel"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} or its database does not answer, or the scrape's token is refused."

      # A run keeps its last state for good, so this ends after an hour. The wait lets a scheduler resume it.
      - alert: RondelRunStopped
        expr: |
          max by (run, name, state) (rondel_state{state=~"failed|interrupted"}) == 1
          unless max by (run, name, state) (rondel_state offset 1h) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.name }} is {{ $labels.state }}. Continue it with rondel resume."

      - alert: RondelRunLacksWorkers
        expr: |
          max by (run, name) (rondel_state{state=~"running|waiting"}) == 1
          and on (run) max by (run) (rondel_awaiting) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} cannot go on without a worker or its remote expert."

      - alert: RondelRunStalled
        expr: |
          max by (run, name) (rondel_state{state="running"}) == 1
          and on (run) max by (run) (changes(rondel_phase_progress[5m]) + changes(rondel_labels[5m])) == 0
        for: 25m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} has made no progress for half an hour."

      - alert: RondelQueueUnanswered
        expr: |
          max by (run, name) (rondel_state{state=~"running|waiting"}) == 1
          and on (run) max by (run) (rondel_queries_waiting) > 0
          and on (run) max by (run) (changes(rondel_labels[5m])) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} has states waiting, and has had no label for a quarter of an hour."

      - alert: RondelFaultsRepeat
        expr: |
          max by (run, name) (rondel_state)
          and on (run) max by (run) (increase(rondel_faults_total[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} keeps meeting faults. Its status lists them."
