# Scales the Deployment `billing` on how far its consumer group is behind. It needs KEDA, and a Prometheus that
# scrapes the brokers: see docs/monitoring.md.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: billing
spec:
  scaleTargetRef:
    name: billing
  # A group has no lag until it has connected once.
  minReplicaCount: 1
  # A queue goes to one consumer, so more consumers than queues would idle.
  maxReplicaCount: 8
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring.svc:9090
        # During a failover a set's lag can come from two masters or from none. This counts it once all the same.
        query: |-
          sum(max by (node_id, topic) (last_over_time(
            rocketmq_consumer_lag_messages{namespace="default", cluster="demo", consumer_group="billing"}[1m]
          )))
        # Messages of lag for each consumer. Clients commit every 5 s, so keep it above what one consumes in that time.
        threshold: "1000"
        # No answer is an error, and not a reason to scale in.
        ignoreNullValues: "false"
