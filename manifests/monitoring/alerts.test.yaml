# promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a Lease has no leader when all stand by or all are gone, but not while kube-controller-manager leads
    interval: 1m
    input_series:
      - {series: 'leader_election_master_status{job="regent", instance="a", name="idle"}', values: 1x4 0x20}
      - {series: 'leader_election_master_status{job="regent", instance="b", name="gone"}', values: 1x4 stale}
      - {series: 'leader_election_master_status{job="regent", instance="c", name="shared"}', values: 0x25}
      - {series: 'leader_election_master_status{job="stock", instance="d", name="shared"}', values: 1x25}
      - {series: 'leader_election_master_status{job="scheduler", instance="e", name="theirs"}', values: 0x25}
    alert_rule_test:
      - {alertname: RegentNoLeader, eval_time: 6m}
      - alertname: RegentNoLeader
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, name: idle}
            exp_annotations: {summary: Nobody holds the Lease idle.}
          - exp_labels: {severity: critical, name: gone}
            exp_annotations: {summary: Nobody holds the Lease gone.}

  - name: leaders flap when they take turns or one keeps restarting, but not in a rolling update
    interval: 1m
    input_series:
      - {series: 'leader_election_master_status{job="regent", instance="a", name="turns"}', values: 1 0 1 0 1 0x5}
      - {series: 'leader_election_master_status{job="regent", instance="b", name="turns"}', values: 0 1 0 1 0 1x5}
      - {series: 'leader_election_master_status{job="regent", instance="c", name="alone"}', values: 1x10}
      - {series: 'leader_election_master_status{job="regent", instance="d", name="rolled"}', values: 1 0 1x8}
      - {series: 'leader_election_master_status{job="regent", instance="e", name="rolled"}', values: 0 1 0x8}
      - {series: 'process_start_time_seconds{job="regent", instance="a"}', values: 1x10}
      - {series: 'process_start_time_seconds{job="regent", instance="b"}', values: 2x10}
      - {series: 'process_start_time_seconds{job="regent", instance="c"}', values: 1 2 3 4 5 6 7x4}
      - {series: 'process_start_time_seconds{job="regent", instance="d"}', values: 1 3x9}
      - {series: 'process_start_time_seconds{job="regent", instance="e"}', values: 2 2 4x8}
    alert_rule_test:
      - alertname: RegentLeaderFlapping
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, name: turns}
            exp_annotations: {summary: The Lease turns has changed hands 5 times in 30 minutes.}
          - exp_labels: {severity: warning, name: alone}
            exp_annotations: {summary: The Lease alone has changed hands 6 times in 30 minutes.}

  - name: a fence that is live, or was turned off, is no alarm
    interval: 1m
    input_series:
      - {series: 'regent_fence_state{job="regent", instance="a", state="not-enforced"}', values: 1x15}
      - {series: 'regent_fence_state{job="regent", instance="b", state="absent"}', values: 1x3 0x12}
      - {series: 'regent_fence_state{job="regent", instance="b", state="live"}', values: 0x3 1x12}
      - {series: 'regent_fence_state{job="regent", instance="c", state="off"}', values: 1x15}
    alert_rule_test:
      - {alertname: RegentFenceNotLive, eval_time: 9m}
      - alertname: RegentFenceNotLive
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: regent, instance: a, state: not-enforced}
            exp_annotations: {summary: The fence is not-enforced on a.}

  - name: a queue is stuck when nothing leaves it or one key never ends, but not when it is only long
    interval: 1m
    input_series:
      - {series: 'workqueue_depth{job="regent", instance="a", name="still"}', values: 3x20}
      - {series: 'workqueue_work_duration_seconds_count{job="regent", instance="a", name="still"}', values: 7x20}
      - {series: 'workqueue_depth{job="regent", instance="a", name="busy"}', values: 9000x20}
      - {series: 'workqueue_work_duration_seconds_count{job="regent", instance="a", name="busy"}', values: 0+50x20}
      - {series: 'workqueue_depth{job="regent", instance="a", name="idle"}', values: 0x20}
      - {series: 'workqueue_work_duration_seconds_count{job="regent", instance="a", name="idle"}', values: 7x20}
      - {series: 'workqueue_longest_running_processor_seconds{job="regent", instance="a", name="hung"}', values: 0+60x20}
      - {series: 'workqueue_longest_running_processor_seconds{job="regent", instance="s", name="hung"}', values: 0+60x20}
      - {series: 'regent_shadow_mode{job="regent", instance="s"}', values: 1x20}
    alert_rule_test:
      - alertname: RegentQueueStuck
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: regent, instance: a, name: still}
            exp_annotations: {summary: The queue still is stuck on a.}
          - exp_labels: {severity: critical, job: regent, instance: a, name: hung}
            exp_annotations: {summary: The queue hung is stuck on a.}

  - name: a failing cache and a dead replica count, unless it is a shadow
    interval: 1m
    input_series:
      - {series: 'regent_cache_failing{job="regent", instance="a", resource="pods"}', values: 1x20}
      - {series: 'regent_cache_failing{job="regent", instance="s", resource="pods"}', values: 1x20}
      - {series: 'regent_shadow_mode{job="regent", instance="s"}', values: 1x20 stale}
      - {series: 'up{job="regent", instance="a"}', values: 1x20 0x20}
      - {series: 'up{job="regent", instance="s"}', values: 1x20 0x20}
    alert_rule_test:
      - alertname: RegentCacheFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: regent, instance: a, resource: pods}
            exp_annotations: {summary: a cannot list or watch pods.}
      - alertname: RegentDown
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: regent, instance: a}
            exp_annotations: {summary: a of the job regent cannot be scraped.}

  - name: an object that stays undecodable is an alarm, but not one that is mended
    interval: 1m
    input_series:
      - {series: 'regent_cache_objects_undecodable{job="regent", instance="a", resource="pods"}', values: 2x10}
      - {series: 'regent_cache_objects_undecodable{job="regent", instance="a", resource="nodes"}', values: 1x3 0x7}
    alert_rule_test:
      - {alertname: RegentUndecodableObjects, eval_time: 4m}
      - alertname: RegentUndecodableObjects
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: regent, instance: a, resource: pods}
            exp_annotations: {summary: a cannot decode 2 of the pods.}

  - name: a release that Regent does not fully serve is an alarm, under stock's job name too
    interval: 1m
    input_series:
      - {series: 'regent_kubernetes_shortfalls{job="kube-controller-manager", instance="a", server="1.38"}', values: 1x20}
      - {series: 'regent_kubernetes_shortfalls{job="regent", instance="b", server="1.35"}', values: 0x20}
    alert_rule_test:
      - {alertname: RegentLacksFeatures, eval_time: 14m}
      - alertname: RegentLacksFeatures
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: kube-controller-manager, instance: a, server: "1.38"}
            exp_annotations: {summary: a does not do all that Kubernetes 1.38 expects.}

  - name: a crash loop counts across the child's short runs, but not once it has recovered
    interval: 1m
    input_series:
      - {series: 'regent_host_state{job="regent-host", instance="h", name="kubelet", state="crash-loop"}', values: 1 0 1 1 0 1 1 0 1}
      - {series: 'regent_host_state{job="regent-host", instance="h", name="cni", state="crash-loop"}', values: 1 1 0x6}
      - {series: 'regent_host_state{job="regent-host", instance="h", name="etcd", state="gave-up"}', values: 0x6 1 1}
    alert_rule_test:
      - alertname: RegentChildCrashLooping
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: regent-host, instance: h, name: kubelet, state: crash-loop}
            exp_annotations: {summary: kubelet keeps exiting on h.}
      - {alertname: RegentRepairsExhausted, eval_time: 6m}
      - alertname: RegentRepairsExhausted
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, job: regent-host, instance: h, name: etcd, state: gave-up}
            exp_annotations: {summary: Restarts have not repaired etcd on h.}

  - name: a key that keeps failing is reported, but not one that was mended, nor a shadow's
    interval: 1m
    input_series:
      - {series: 'regent_reconcile_longest_failure_seconds{job="regent", instance="a", controller="lasting"}', values: 0+60x40}
      - {series: 'regent_reconcile_longest_failure_seconds{job="regent", instance="a", controller="mended"}', values: 0+60x20 0x20}
      - {series: 'regent_reconcile_longest_failure_seconds{job="regent", instance="s", controller="lasting"}', values: 0+60x40}
      - {series: 'regent_shadow_mode{job="regent", instance="s"}', values: 1x40}
    alert_rule_test:
      - {alertname: RegentKeyFailing, eval_time: 29m}
      - alertname: RegentKeyFailing
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, job: regent, instance: a, controller: lasting}
            exp_annotations: {summary: lasting has failed on one key for over 30 minutes on a.}
