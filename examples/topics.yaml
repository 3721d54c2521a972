# A topic and a group for the cluster of minimal.yaml.
apiVersion: rocketmq.gantry.dev/v1alpha1
kind: RocketMQTopic
metadata:
  name: orders
spec:
  cluster: demo
  queues: 8
---
apiVersion: rocketmq.gantry.dev/v1alpha1
kind: RocketMQConsumerGroup
metadata:
  name: billing
spec:
  cluster: demo
  retry: {maxTimes: 5, delaySeconds: [10, 60, 600]}
