apiVersion: gcguard.io/v1alpha1
kind: GuardPolicy
metadata:
  name: default
  labels: {{- include "gc-guard.labels" . | nindent 4 }}
spec: {{- toYaml (.Values.policy | default dict) | nindent 2 }}
