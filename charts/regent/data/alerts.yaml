# Written by `UPDATE_DOCS=1 cargo test --test e2e chart_data`, from manifests/monitoring/alerts.yaml.
# docs/running.md says what to do about each. None fires for a replica in shadow mode.
groups:
  - name: regent
    rules:
      # A leader of any job counts, because kube-controller-manager may hold the same Lease. The look back
      # keeps this firing when the replicas are gone, and their series with them.
      - alert: RegentNoLeader
        expr: |
          max by (cluster, name) (max_over_time(leader_election_master_status{job=~"regent|kube-controller-manager"}[1h]))
          unless max by (cluster, name) (leader_election_master_status) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Nobody holds the Lease {{ $labels.name }}."

      # The start time tells leaders apart, even one that follows itself between two scrapes.
      - alert: RegentLeaderFlapping
        expr: |
          changes((
            max by (cluster, name) (
              process_start_time_seconds{job=~"regent|kube-controller-manager"}
              * on (cluster, job, instance) group_left (name) (leader_election_master_status{job=~"regent|kube-controller-manager"} == 1)
            )
          )[30m:30s]) > 4
        labels: {severity: warning}
        annotations:
          summary: "The Lease {{ $labels.name }} has changed hands {{ $value }} times in 30 minutes."

      - alert: RegentFenceNotLive
        expr: regent_fence_state{job=~"regent|kube-controller-manager", state!~"live|off"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The fence is {{ $labels.state }} on {{ $labels.instance }}."

      - alert: RegentQueueStuck
        expr: |
          (
            workqueue_longest_running_processor_seconds{job=~"regent|kube-controller-manager"} > 600
            or workqueue_depth{job=~"regent|kube-controller-manager"} > 0 and rate(workqueue_work_duration_seconds_count{job=~"regent|kube-controller-manager"}[5m]) == 0
          )
          unless on (cluster, job, instance) regent_shadow_mode{job=~"regent|kube-controller-manager"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The queue {{ $labels.name }} is stuck on {{ $labels.instance }}."

      - alert: RegentKeyFailing
        expr: |
          regent_reconcile_longest_failure_seconds{job=~"regent|kube-controller-manager"} > 1800
          unless on (cluster, job, instance) regent_shadow_mode{job=~"regent|kube-controller-manager"} == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.controller }} has failed on one key for over 30 minutes on {{ $labels.instance }}."

      - alert: RegentCacheFailing
        expr: |
          regent_cache_failing{job=~"regent|kube-controller-manager"} == 1
          unless on (cluster, job, instance) regent_shadow_mode{job=~"regent|kube-controller-manager"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot list or watch {{ $labels.resource }}."

      - alert: RegentUndecodableObjects
        expr: |
          regent_cache_objects_undecodable{job=~"regent|kube-controller-manager"} > 0
          unless on (cluster, job, instance) regent_shadow_mode{job=~"regent|kube-controller-manager"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot decode {{ $value }} of the {{ $labels.resource }}."

      - alert: RegentLacksFeatures
        expr: |
          regent_kubernetes_shortfalls{job=~"regent|kube-controller-manager"} > 0
          unless on (cluster, job, instance) regent_shadow_mode{job=~"regent|kube-controller-manager"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not do all that Kubernetes {{ $labels.server }} expects."

      - alert: RegentDown
        expr: |
          up{job=~"regent|regent-host|kube-controller-manager"} == 0
          unless on (cluster, job, instance) last_over_time(regent_shadow_mode{job=~"regent|kube-controller-manager"}[1d]) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} of the job {{ $labels.job }} cannot be scraped."

  - name: regent-host
    rules:
      # The look back bridges the moments in which it runs.
      - alert: RegentChildCrashLooping
        expr: max_over_time(regent_host_state{job="regent-host", state="crash-loop"}[2m]) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.name }} keeps exiting on {{ $labels.instance }}."

      - alert: RegentRepairsExhausted
        expr: regent_host_state{job="regent-host", state="gave-up"} == 1
        labels: {severity: critical}
        annotations:
          summary: "Restarts have not repaired {{ $labels.name }} on {{ $labels.instance }}."
