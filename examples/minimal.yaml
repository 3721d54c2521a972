# Two nameservers, and a master and a slave with 10Gi each. Clients connect to demo-namesrv:9876.
apiVersion: rocketmq.gantry.dev/v1alpha1
kind: RocketMQCluster
metadata:
  name: demo
spec: {}
