# Two replica sets of three brokers. It needs three nodes, ideally in three zones.
apiVersion: rocketmq.gantry.dev/v1alpha1
kind: RocketMQCluster
metadata:
  name: orders
spec:
  # Name your image here. Otherwise every helm upgrade to another image rolls the cluster.
  # image: REGISTRY/gantry:0.1.0
  # imagePullSecrets: [{name: registry-login}]
  nameServers:
    replicas: 3
    resources:
      requests: {cpu: 100m, memory: 128Mi}
      limits: {memory: 256Mi}
  brokers:
    sets: 2
    replicas: 3
    minInSync: 2 # rather refuse sends than keep them on one broker
    storage:
      size: 200Gi
      # storageClassName: fast-ssd
      autoGrow: {limit: 1Ti}
      whenDeleted: Retain
    config:
      flushDiskType: SYNC_FLUSH # acknowledge only what is on every in-sync replica's disk
      fileReservedTime: 168 # hours
      autoCreateTopicEnable: false
      autoCreateSubscriptionGroup: false
    resources:
      # Most of the memory is page cache, from which consumers that keep up are served.
      requests: {cpu: 2, memory: 4Gi}
      limits: {memory: 4Gi}
    # The default only prefers to spread. These rules apply to each set on its own.
    topologySpreadConstraints:
      - {topologyKey: kubernetes.io/hostname, maxSkew: 1, minDomains: 3, whenUnsatisfiable: DoNotSchedule}
      - {topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}
    podLabels:
      team: orders
