apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "gantry.metadata" . | nindent 2 }}
---
# Kubernetes asks for `delete` from whoever sets an owner reference on an object that exists.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "gantry.clusterMetadata" . | nindent 2 }}
rules:
  - apiGroups: [rocketmq.gantry.dev]
    resources: [rocketmqclusters, rocketmqconsumergroups, rocketmqtopics]
    verbs: [get, list, watch, patch]
  - apiGroups: [rocketmq.gantry.dev]
    resources: [rocketmqclusters/status, rocketmqconsumergroups/status, rocketmqtopics/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [configmaps, secrets, serviceaccounts, services]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims, pods]
    verbs: [list, watch, patch, delete]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "gantry.clusterMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gantry-operator}
subjects:
  - {kind: ServiceAccount, name: gantry-operator, namespace: {{ .Release.Namespace | quote }}}
