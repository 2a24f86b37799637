{{- /*
The guard fills these in. They name no content, so neither an upgrade nor a GitOps sync touches what it wrote,
and Helm still removes them at the end.
*/ -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: gc-guard
  labels: {{- include "gc-guard.labels" . | nindent 4 }}
  {{- with .Values.webhook.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- range list
  (list "v1" "Secret" "gc-guard")
  (list "v1" "ConfigMap" "gc-guard")
  (list "v1" "ConfigMap" "gc-guard-deletes")
  (list "coordination.k8s.io/v1" "Lease" "gc-guard")
}}
---
apiVersion: {{ index . 0 }}
kind: {{ index . 1 }}
metadata:
  name: {{ index . 2 }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "gc-guard.labels" $ | nindent 4 }}
{{- end }}
