# Alert rules for Prometheus. They assume one scrape job for each store.
# Every process reports the store's gauges, so the rules take their maximum, never their sum.
groups:
  - name: watchbill
    rules:
      - alert: WatchbillStoreDown
        expr: max by (job) (watchbill_store_up) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No process can reach the store.
          description: Nothing starts and enqueues fail. Nothing is lost. Run `watchbill doctor`.

      - alert: WatchbillNodeWedged
        expr: watchbill_node_live == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} claims no tasks, though the store answers."
          description: Restart the process.

      - alert: WatchbillTasksUnserved
        expr: >
          max by (job, task) (watchbill_tasks{state="waiting"}) > 0
          and max by (job, task) (watchbill_serving_nodes) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "No node serves {{ $labels.task }}, and tasks are waiting."
          description: Start a node that has its handler, or cancel the tasks.

      - alert: WatchbillBacklogFilling
        expr: >
          sum by (job, task) (max by (job, task, state) (watchbill_tasks{state=~"waiting|scheduled"}))
          > 0.5 * max by (job, task) (watchbill_max_waiting)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The backlog of {{ $labels.task }} is over half its limit."
          description: At the limit, enqueues are refused. Add nodes or slots, or enqueue less.

      - alert: WatchbillTasksLate
        expr: >
          max by (job, task) (watchbill_oldest_wait_seconds) > 600
          unless max by (job, task) (watchbill_paused) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A task of {{ $labels.task }} has been due for {{ $value | humanizeDuration }}."
          description: The task's page in the dashboard says what it is waiting for.

      - alert: WatchbillTasksDying
        expr: sum by (job, task) (increase(watchbill_attempts_total{outcome="dead"}[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Tasks of {{ $labels.task }} are dying."
          description: Mend the cause, then retry them from the dashboard's dead letters.

      - alert: WatchbillAttemptsFailing
        expr: >
          sum by (job, task) (rate(watchbill_attempts_total{outcome=~"failed|dead"}[10m]))
          > 0.25 * sum by (job, task) (rate(watchbill_attempts_total[10m]))
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Over a quarter of the attempts at {{ $labels.task }} fail."
          description: They are being retried. The scheduled tasks in the dashboard show their last errors.

      - alert: WatchbillNodesFailing
        expr: sum by (job) (increase(watchbill_takeovers_total[15m])) > 3
        labels: { severity: warning }
        annotations:
          summary: Nodes keep crashing, freezing or losing the store.
          description: Their work moves by itself. The dashboard's fleet page gives the grounds for each eviction.

      - alert: WatchbillEventLoopSlow
        expr: quantile_over_time(0.5, watchbill_node_loop_delay_seconds[10m]) > 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Handlers keep blocking the event loop of {{ $labels.instance }}."
          description: The node keeps its tasks, but all of them are held up. Move the computing to a thread.

      - alert: WatchbillStoreProblem
        expr: max by (job, code) (watchbill_problem{code=~"connections|snapshot|clock|wal|disk"}) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The store has a problem: {{ $labels.code }}."
          description: "`watchbill doctor` gives the details and the remedy."
