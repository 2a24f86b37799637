{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: gc-guard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gc-guard.labelsWith" (list . .Values.serviceMonitor.labels) | nindent 4 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: gc-guard
  endpoints:
    - port: metrics
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: gc-guard-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gc-guard.labelsWith" (list . .Values.dashboard.labels) | nindent 4 }}
data:
  gc-guard.json: {{ .Files.Get "dashboard.json" | quote }}
{{- end }}
