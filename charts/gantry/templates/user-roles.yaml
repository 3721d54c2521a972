# Whoever may view or edit a namespace may do the same with its clusters, topics, groups and users.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gantry-view
  labels:
    {{- include "gantry.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [rocketmq.gantry.dev]
    resources: [rocketmqclusters, rocketmqclusters/scale, rocketmqconsumergroups, rocketmqtopics, rocketmqusers]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gantry-edit
  labels:
    {{- include "gantry.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [rocketmq.gantry.dev]
    resources: [rocketmqclusters, rocketmqclusters/scale, rocketmqconsumergroups, rocketmqtopics, rocketmqusers]
    verbs: [create, update, patch, delete, deletecollection]
