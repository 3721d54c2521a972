{{- /* Kubernetes asks for `delete` from whoever sets an owner reference on an object that exists. */}}
{{- define "gantry.namespacedRules" -}}
- apiGroups: [rocketmq.gantry.dev]
  resources: [rocketmqclusters, rocketmqconsumergroups, rocketmqtopics, rocketmqusers]
  verbs: [get, list, watch, patch]
- apiGroups: [rocketmq.gantry.dev]
  resources: [rocketmqclusters/status, rocketmqconsumergroups/status, rocketmqtopics/status, rocketmqusers/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [configmaps, secrets, serviceaccounts, services]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [persistentvolumeclaims, pods]
  verbs: [list, watch, patch, delete]
- apiGroups: [apps]
  resources: [deployments, statefulsets]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [networking.k8s.io]
  resources: [networkpolicies]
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
{{- end }}

{{- define "gantry.subjects" -}}
subjects:
  - {kind: ServiceAccount, name: gantry-operator, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "gantry.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "gantry.clusterMetadata" . | nindent 2 }}
rules:
  # To see a cordon, and the address for a NodePort.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
  {{- if not .Values.watchNamespaces }}
  {{- include "gantry.namespacedRules" . | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "gantry.clusterMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gantry-operator}
{{ include "gantry.subjects" . }}
{{- if .Values.watchNamespaces }}
{{- range uniq (append .Values.watchNamespaces .Release.Namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "gantry.clusterMetadata" $ | nindent 2 }}
  namespace: {{ quote . }}
rules:
  {{- if has . $.Values.watchNamespaces }}
  {{- include "gantry.namespacedRules" $ | nindent 2 }}
  {{- else }}
  # Only the Lease by which its replicas choose a leader.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [gantry-operator]
    verbs: [get, update]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "gantry.clusterMetadata" $ | nindent 2 }}
  namespace: {{ quote . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gantry-operator}
{{ include "gantry.subjects" $ }}
{{- end }}
{{- end }}
