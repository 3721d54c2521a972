# Prometheus loads this file as it is. It expects the target labels that docs/monitoring.md lists.
groups:
  - name: gantry-replication
    rules:
      - alert: GantryTargetDown
        expr: up{job=~"gantry-(broker|namesrv|operator)"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} cannot be scraped."
          runbook: docs/runbooks.md#gantrytargetdown
      - alert: GantrySetWithoutMaster
        expr: |-
          max by (namespace, cluster, node_id) (
            gantry_broker_role{role="master"} or 0 * up{job="gantry-broker", node_id!=""}
          ) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.node_id }} has no master."
          runbook: docs/runbooks.md#gantrysetwithoutmaster
      - alert: GantryTooFewInSync
        expr: max by (namespace, cluster, node_id) (gantry_replicas_min_in_sync - gantry_replicas_in_sync) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.node_id }} refuses sends: fewer replicas than minInSync are in sync."
          runbook: docs/runbooks.md#gantrytoofewinsync
      - alert: GantryReplicaOutOfSync
        expr: |-
          max by (namespace, cluster, node_id) (gantry_replicas_wanted - gantry_replicas_in_sync) > 0
          or sum by (namespace, cluster, node_id) (1 - gantry_broker_in_sync) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.node_id }} has {{ $value }} replica(s) out of sync."
          runbook: docs/runbooks.md#gantryreplicaoutofsync
      - alert: GantryFrequentFailovers
        expr: |-
          max by (namespace, cluster, node_id) (gantry_broker_epoch)
          - max by (namespace, cluster, node_id) (gantry_broker_epoch offset 30m) > 3
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.node_id }} has had {{ $value }} elections in 30 minutes."
          runbook: docs/runbooks.md#gantryfrequentfailovers

  - name: gantry-messages
    rules:
      - alert: GantrySendsRefused
        expr: sum by (namespace, cluster, node_id) (rate(gantry_sends_refused_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.node_id }} refuses {{ $value | humanize }} sends a second."
          runbook: docs/runbooks.md#gantrysendsrefused
      - alert: GantrySlowCommits
        expr: |-
          histogram_quantile(0.99,
            sum by (namespace, cluster, node_id, le) (rate(gantry_commit_duration_seconds_bucket[5m]))
          ) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "1% of the sends to {{ $labels.namespace }}/{{ $labels.node_id }} take over {{ $value | humanizeDuration }}."
          runbook: docs/runbooks.md#gantryslowcommits
      - alert: GantryConsumerLagging
        expr: |-
          max by (namespace, cluster, consumer_group, topic) (
            rocketmq_consumer_lag_latency_milliseconds{job="gantry-broker", is_system="false"}
          ) / 1000 > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.consumer_group }} is {{ $value | humanizeDuration }} behind in {{ $labels.topic }} of {{ $labels.namespace }}/{{ $labels.cluster }}."
          runbook: docs/runbooks.md#gantryconsumerlagging
      - alert: GantryDeadLetters
        # A group's series begins with its first dead letter, which increase() does not see.
        expr: |-
          sum by (namespace, cluster, consumer_group) (
            increase(rocketmq_send_to_dlq_messages_total{job="gantry-broker"}[15m]) > 0
            or (
              rocketmq_send_to_dlq_messages_total{job="gantry-broker"}
              unless last_over_time(rocketmq_send_to_dlq_messages_total{job="gantry-broker"}[1h] offset 15m)
            )
          )
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.consumer_group }} of {{ $labels.namespace }}/{{ $labels.cluster }} has new dead letters."
          runbook: docs/runbooks.md#gantrydeadletters
      - alert: GantryTransactionsAbandoned
        expr: sum by (namespace, cluster, node_id) (increase(gantry_transactions_abandoned_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.node_id }} has given up on transactions that were never decided."
          runbook: docs/runbooks.md#gantrytransactionsabandoned
      - alert: GantryTimersLate
        expr: |-
          max by (namespace, cluster, node_id) (
            rocketmq_timer_dequeue_latency_milliseconds{job="gantry-broker"}
          ) / 1000 > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Delayed messages of {{ $labels.namespace }}/{{ $labels.node_id }} are {{ $value | humanizeDuration }} late."
          runbook: docs/runbooks.md#gantrytimerslate

  - name: gantry-resources
    rules:
      - alert: GantryDiskFilling
        expr: gantry_disk_headroom_bytes / gantry_disk_capacity_bytes < 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} can write only {{ $value | humanizePercentage }} more of its volume."
          runbook: docs/runbooks.md#gantrydiskfilling
      - alert: GantryDiskFull
        expr: gantry_disk_headroom_bytes == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The volume of {{ $labels.namespace }}/{{ $labels.pod }} is full."
          runbook: docs/runbooks.md#gantrydiskfull
      - alert: GantryUnconsumedDeleted
        expr: sum by (namespace, cluster, node_id) (increase(gantry_unconsumed_messages_deleted_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.node_id }} has deleted messages that were not consumed."
          runbook: docs/runbooks.md#gantryunconsumeddeleted
      - alert: GantrySlowDisk
        expr: histogram_quantile(0.99, rate(gantry_fsync_duration_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "1% of the syncs of {{ $labels.namespace }}/{{ $labels.pod }} take over {{ $value | humanizeDuration }}."
          runbook: docs/runbooks.md#gantryslowdisk
      - alert: GantryMemoryHigh
        expr: gantry_memory_anonymous_bytes / gantry_memory_limit_bytes > 0.85
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} uses {{ $value | humanizePercentage }} of its memory, page cache aside."
          runbook: docs/runbooks.md#gantrymemoryhigh
      - alert: GantryLimitReached
        expr: gantry_limit_usage / gantry_limit > 0.9 or rate(gantry_limit_refusals_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} is at or near its limit of {{ $labels.limit }}."
          runbook: docs/runbooks.md#gantrylimitreached
      - alert: GantryCertificateExpiring
        expr: gantry_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.namespace }}/{{ $labels.pod }} has {{ $value | humanizeDuration }} left."
          runbook: docs/runbooks.md#gantrycertificateexpiring
      - alert: GantryCertificateRenewalBad
        expr: gantry_certificate_renewal_bad == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} cannot use its new certificate, and would not start with it."
          runbook: docs/runbooks.md#gantrycertificaterenewalbad

  - name: gantry-operator
    rules:
      - alert: GantryClusterNotReady
        expr: max by (cluster_namespace, cluster) (gantry_cluster_ready) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The RocketMQCluster {{ $labels.cluster_namespace }}/{{ $labels.cluster }} is not ready."
          runbook: docs/runbooks.md#gantryclusternotready
      - alert: GantryOperatorWithoutLeader
        expr: max by (namespace) (gantry_operator_leader or 0 * up{job="gantry-operator"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No replica of the operator in {{ $labels.namespace }} leads."
          runbook: docs/runbooks.md#gantryoperatorwithoutleader
      - alert: GantryReconcilesFailing
        expr: sum by (namespace, kind) (rate(gantry_operator_reconciles_total{result="error"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The operator keeps failing on a {{ $labels.kind }}."
          runbook: docs/runbooks.md#gantryreconcilesfailing
