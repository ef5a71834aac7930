# Prometheus rules for oakum. Start each process with OTEL_METRICS_EXPORTER=prometheus, and scrape its port 9464.
# Add your usual alert on `up` for those targets: a process that is down exports nothing.
groups:
  - name: oakum
    rules:
      - alert: OakumServiceHasNoLeader
        expr: max by (service) (oakum_leader) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of {{ $labels.service }} runs its controllers. Run `oakum doctor`.
      - alert: OakumPausedAfterRestore
        expr: max(oakum_paused_after_restore) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Oakum only observes. Run `oakum resume --plan`.
      - alert: OakumCallsFail
        expr: sum(rate(oakum_rpc_calls_total{code="INTERNAL"}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Calls fail inside oakum. Its log says why.
      - alert: OakumReconcilesFail
        expr: sum by (controller) (rate(oakum_reconcile_duration_seconds_count{outcome="error"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.controller }} controller keeps failing. Its log says why.
      - alert: OakumQueueBacklog
        expr: max by (controller) (oakum_queue_depth) > 100
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.controller }} controller does not keep up.
      - alert: OakumHostsSilent
        expr: max by (project) (oakum_hosts{state="silent"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Agents in {{ $labels.project }} have no connection. Run `oakum doctor -p {{ $labels.project }}`.
      - alert: OakumHostsNotConverging
        expr: max by (project, state) (oakum_hosts{state=~"failing|drifted"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Hosts in {{ $labels.project }} are {{ $labels.state }}. Run `oakum get hosts -p {{ $labels.project }}`.
      - alert: OakumMachinesFailing
        expr: max by (project) (oakum_machines{state="failing"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Machines in {{ $labels.project }} are failing. Run `oakum status -p {{ $labels.project }}`.
      - alert: OakumDriftKeepsComing
        expr: sum by (project) (increase(oakum_drift_repairs_total[1h])) > 20
        labels: {severity: warning}
        annotations:
          summary: Something keeps changing hosts in {{ $labels.project }}. Look for DriftRepaired in `oakum events`.
      - alert: OakumClusterNotReady
        expr: max by (project) (oakum_clusters{state="not_ready"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: A cluster in {{ $labels.project }} is not Ready. Run `oakum status -p {{ $labels.project }}`.
      - alert: OakumCertificateEndsSoon
        expr: min by (holder) (oakum_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The certificate of one {{ $labels.holder }} ends within 14 days. Run `oakum doctor` and `oakum identity list`.
      - alert: OakumBackupIsOld
        expr: time() - max(oakum_last_backup_timestamp_seconds) > 2 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: There is no backup from the last two days. Run `oakum backup FILE`.
