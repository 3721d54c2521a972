apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "gantry.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "gantry.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "gantry.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: gantry-operator
      enableServiceLinks: false
      containers:
        - name: operator
          image: {{ include "gantry.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [gantry-operator, --http-address, "0.0.0.0:8080"]
          env:
            - name: GANTRY_DEFAULT_IMAGE
              value: {{ include "gantry.image" . }}
            - name: GANTRY_LOG
              value: {{ .Values.logLevel }}
            - name: GANTRY_LOG_FORMAT
              value: {{ .Values.logFormat | default "text" }}
            {{- with .Values.watchNamespaces }}
            - name: GANTRY_WATCH_NAMESPACES
              value: {{ join "," . | quote }}
            {{- end }}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 3
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 3
            periodSeconds: 2
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          terminationMessagePolicy: FallbackToLogsOnError
      # After the loss of a node, a replica on another one must re-point the brokers' addresses at once.
      topologySpreadConstraints:
        {{- range $key, $otherwise := dict "kubernetes.io/hostname" "DoNotSchedule" "topology.kubernetes.io/zone" "ScheduleAnyway" }}
        - topologyKey: {{ $key }}
          whenUnsatisfiable: {{ $otherwise }}
          maxSkew: 1
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "gantry.selector" $ | nindent 14 }}
        {{- end }}
      {{- range $field := list "affinity" "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
      {{- with get $.Values $field }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- with .Values.podSecurityContext }}
      securityContext:
        {{- toYaml . | nindent 8 }}
      {{- end }}
