# A cluster with TLS from the operator's own CA, ACL, and a way in from outside.
# Clients trust ca.crt in the ConfigMap secure-ca, and sign with the keys in the Secret shop-credentials.
apiVersion: rocketmq.gantry.dev/v1alpha1
kind: RocketMQCluster
metadata:
  name: secure
spec:
  tls: {mode: enforcing}
  acl: {enabled: true}
  listeners:
    - {name: outside, type: NodePort}
  networkPolicy: {}
---
apiVersion: rocketmq.gantry.dev/v1alpha1
kind: RocketMQUser
metadata:
  name: shop
spec:
  cluster: secure
  topics:
    - {name: "orders*", actions: [Pub, Sub]}
  groups:
    - {name: billing, actions: [Sub]}
