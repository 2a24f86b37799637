{{- $namespace := print "--namespace=" .Release.Namespace -}}
# Lifts every pin before the guard goes. If it fails, the uninstall stops and the Job stays for its log.
apiVersion: batch/v1
kind: Job
metadata:
  name: gc-guard-off
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gc-guard.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 0
  {{- $args := list "off" $namespace (print "--timeout=" .Values.uninstall.drainTimeout) }}
  template: {{- include "gc-guard.hookPod" (dict "root" . "name" "off" "serviceAccount" "gc-guard" "args" $args) | nindent 4 }}
---
apiVersion: v1
kind: Pod
{{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $metadata := dict "name" "gc-guard-canary" "namespace" .Release.Namespace "annotations" $hook }}
{{ include "gc-guard.hookPod" (dict "root" . "name" "canary" "serviceAccount" "gc-guard" "args" (list "canary" $namespace) "metadata" $metadata) }}
