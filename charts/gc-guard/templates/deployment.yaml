{{- /* A JSON schema cannot compare two values. */ -}}
{{- range $name := list "port" "servicePort" -}}
{{- if eq (get $.Values.webhook $name | int) (int $.Values.metrics.port) -}}
{{- fail (printf "webhook.%s and metrics.port must differ" $name) -}}
{{- end -}}
{{- end -}}
{{- $selector := include "gc-guard.selector" . | fromYaml -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gc-guard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gc-guard.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  strategy:
    type: RollingUpdate
    rollingUpdate:
      {{- /* On the host's network a new replica needs a node whose ports are free, and there may be none. */}}
      maxSurge: {{ ternary 0 1 .Values.hostNetwork }}
      maxUnavailable: {{ ternary 1 0 .Values.hostNetwork }}
  template:
    metadata:
      labels: {{- include "gc-guard.labelsWith" (list . .Values.podLabels $selector) | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: gc-guard
      priorityClassName: {{ .Values.priorityClassName | default "gc-guard" | quote }}
      terminationGracePeriodSeconds: {{ add .Values.shutdownDelaySeconds 25 }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- include "gc-guard.pod" . | nindent 6 }}
      topologySpreadConstraints:
        {{- range .Values.topologySpreadConstraints | default (list
          (dict "topologyKey" "kubernetes.io/hostname")
          (dict "topologyKey" "topology.kubernetes.io/zone"))
        }}
        {{- $defaults := dict "maxSkew" 1 "whenUnsatisfiable" "ScheduleAnyway" "labelSelector" (dict "matchLabels" $selector) }}
        {{- merge (deepCopy .) $defaults | list | toYaml | nindent 8 }}
        {{- end }}
      containers:
        - {{ include "gc-guard.container" . | indent 10 | trim }}
          args:
            - run
            - --namespace={{ .Release.Namespace }}
            - --bind=$(POD_IP)
            - --webhook-port={{ .Values.webhook.port }}
            - --metrics-port={{ .Values.metrics.port }}
            - --webhook-service=gc-guard
            - --webhook-service-port={{ .Values.webhook.servicePort }}
            {{- if .Values.certificates.certManager.enabled }}
            - --tls-secret=gc-guard-tls
            {{- else }}
            - --cert-lifetime={{ .Values.certificates.lifetime }}
            {{- end }}
            - --write-qps={{ int .Values.writeQps }}
            - --shutdown-delay={{ .Values.shutdownDelaySeconds }}s
            - --log-level={{ .Values.logLevel }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: webhook
              containerPort: {{ .Values.webhook.port }}
            - name: metrics
              containerPort: {{ .Values.metrics.port }}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
---
apiVersion: v1
kind: Service
metadata:
  name: gc-guard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gc-guard.labels" . | nindent 4 }}
spec:
  selector: {{- toYaml $selector | nindent 4 }}
  ports:
    - name: webhook
      port: {{ .Values.webhook.servicePort }}
      targetPort: webhook
    - name: metrics
      port: {{ .Values.metrics.port }}
      targetPort: metrics
{{- if .Values.podDisruptionBudget.enabled }}
---
apiVersion: policy/{{ semverCompare ">=1.21-0" .Capabilities.KubeVersion.Version | ternary "v1" "v1beta1" }}
kind: PodDisruptionBudget
metadata:
  name: gc-guard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gc-guard.labels" . | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.podDisruptionBudget.maxUnavailable }}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
{{- end }}
{{- if not .Values.priorityClassName }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: gc-guard
  labels: {{- include "gc-guard.labels" . | nindent 4 }}
value: 1000000000
description: Guarded cleanup waits while gc-guard is down.
{{- end }}
