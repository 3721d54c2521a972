# What `make test-dist` applies. It sets many fields, so that the recorded resources have them.
apiVersion: rocketmq.gantry.dev/v1alpha1
kind: RocketMQCluster
metadata:
  name: demo
spec:
  imagePullPolicy: IfNotPresent
  logFormat: json
  tls: {mode: enforcing, certificateDays: 30}
  acl: {enabled: true}
  listeners:
    - name: outside
      type: NodePort
      nodeAddressType: InternalIP
      annotations: {example.com/target: "{name}"}
      bootstrap: {nodePort: 31876}
      brokers: [{set: 0, replica: 0, nodePort: 31900, advertisedHost: mq.example.com, advertisedPort: 10900}]
  networkPolicy:
    clients: [{podSelector: {}}]
  nameServers:
    replicas: 1
    config: {orderMessageEnable: true}
  brokers:
    replicas: 2
    minInSync: 1
    autoscaling: {maxSets: 2, targetMessagesPerSecond: 100000}
    storage: {size: 1Gi, storageClassName: standard, whenScaled: Delete, autoGrow: {limit: 2Gi}}
    config: {flushDiskType: SYNC_FLUSH, fileReservedTime: 168, autoCreateTopicEnable: false}
    resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {memory: 1Gi}}
    env: [{name: GANTRY_LOG, value: info}]
    podLabels: {team: orders}
    tolerations: [{key: dedicated, operator: Exists}]
---
apiVersion: rocketmq.gantry.dev/v1alpha1
kind: RocketMQTopic
metadata:
  name: orders
spec: {cluster: demo, queues: 2, type: FIFO, placement: {sets: [0]}}
---
apiVersion: rocketmq.gantry.dev/v1alpha1
kind: RocketMQConsumerGroup
metadata:
  name: billing
spec: {cluster: demo, name: Billing_EU, broadcast: false, retry: {maxTimes: 5, delaySeconds: [10, 60]}}
---
apiVersion: rocketmq.gantry.dev/v1alpha1
kind: RocketMQUser
metadata:
  name: shop
spec:
  cluster: demo
  topics: [{name: "orders*", actions: [Pub, Sub]}, {name: orders-audit, actions: [Pub], deny: true}]
  groups: [{name: Billing_EU, actions: [Sub]}]
