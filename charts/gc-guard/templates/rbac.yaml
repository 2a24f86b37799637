apiVersion: v1
kind: ServiceAccount
metadata:
  name: gc-guard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gc-guard.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gc-guard
  labels: {{- include "gc-guard.labels" . | nindent 4 }}
rules:
  # Owners.
  {{- range .Values.rbac.owners }}
  - apiGroups: {{ toJson .apiGroups }}
    resources: {{ toJson .resources }}
    verbs: [get, list, watch]
  {{- end }}
  # Dependents.
  {{- range .Values.rbac.dependents }}
  - apiGroups: {{ toJson .apiGroups }}
    resources: {{ toJson .resources }}
    verbs: [get, list, watch, patch{{ if $.Values.rbac.deleteVerb }}, delete{{ end }}]
  {{- end }}
  # Flushes, probes and canaries. A probe must live in its dependent's namespace.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [create]
  # The signals that open windows.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [get, list, watch]
  - nonResourceURLs: [/readyz, /version, /metrics, /metrics/slis]
    verbs: [get]
  # Its own objects.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [gc-guard]
    verbs: [get, list, watch, patch]
  - apiGroups: [gcguard.io]
    resources: [guardpolicies]
    verbs: [get, list, watch]
  - apiGroups: [gcguard.io]
    resources: [restartwindows]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [gcguard.io]
    resources: [guardpolicies/status, restartwindows/status]
    verbs: [patch]
  - apiGroups: [authorization.k8s.io]
    resources: [selfsubjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gc-guard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gc-guard.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [gc-guard]
    verbs: [get, list, watch, patch]
  {{- if .Values.certificates.certManager.enabled }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [gc-guard-tls]
    verbs: [get, list, watch]
  {{- end }}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [gc-guard]
    verbs: [get, list, watch, patch]
  # To make them again if they are deleted. RBAC cannot limit `create` to a name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
{{- range list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ . }}Binding
metadata:
  name: gc-guard
  {{- if eq . "Role" }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
  labels: {{- include "gc-guard.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ . }}
  name: gc-guard
subjects:
  - kind: ServiceAccount
    name: gc-guard
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
