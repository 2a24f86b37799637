{{- /*
Helm creates what is in crds/ before it reads anything else, which lets the first install hold a GuardPolicy, but it
never upgrades it. So once a CRD exists and names this release as its owner, it is also an ordinary resource of the
release. crds/ is not templated and names the release gc-guard in the namespace gc-guard. For any other, a hook hands
the CRDs over at the first upgrade. `helm template` sees no cluster and renders neither: GitOps tools apply crds/.

Every CRD carries helm.sh/resource-policy: keep, so one that drops out of the release is not deleted.
*/ -}}
{{- $foreign := false -}}
{{- if .Values.crds.upgrade -}}
{{- $owner := dict "meta.helm.sh/release-name" .Release.Name "meta.helm.sh/release-namespace" .Release.Namespace -}}
{{- $names := list -}}
{{- range $path, $_ := .Files.Glob "crds/*.yaml" -}}
{{- $crd := $.Files.Get $path | fromYaml -}}
{{- $names = append $names $crd.metadata.name -}}
{{- $live := lookup $crd.apiVersion $crd.kind "" $crd.metadata.name -}}
{{- $annotations := dig "metadata" "annotations" dict $live -}}
{{- $owned := deepEqual $owner (pick $annotations "meta.helm.sh/release-name" "meta.helm.sh/release-namespace") -}}
{{- if or $owned (and $.Release.IsUpgrade (not $live)) }}
{{- $_ := mergeOverwrite $crd.metadata.annotations $owner }}
---
{{ toYaml $crd }}
{{- else if $live }}
{{- $foreign = true }}
{{- end }}
{{- end }}
{{- if $foreign }}
{{- range $kind := list "ServiceAccount" "ClusterRole" "ClusterRoleBinding" "Job" }}
---
apiVersion: {{ get (dict "ServiceAccount" "v1" "Job" "batch/v1") $kind | default "rbac.authorization.k8s.io/v1" }}
kind: {{ $kind }}
metadata:
  name: gc-guard-crds
  {{- if not (hasPrefix "Cluster" $kind) }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
  labels: {{- include "gc-guard.labels" $ | nindent 4 }}
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-weight: {{ eq $kind "Job" | ternary 1 0 | quote }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- if eq $kind "ClusterRole" }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: {{ toJson $names }}
    verbs: [patch]
{{- else if eq $kind "ClusterRoleBinding" }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: gc-guard-crds
subjects:
  - kind: ServiceAccount
    name: gc-guard-crds
    namespace: {{ $.Release.Namespace | quote }}
{{- else if eq $kind "Job" }}
{{- $args := list "crds" (print "--release=" $.Release.Name) (print "--namespace=" $.Release.Namespace) }}
spec:
  backoffLimit: 2
  template: {{- include "gc-guard.hookPod" (dict "root" $ "name" "crds" "serviceAccount" "gc-guard-crds" "args" $args) | nindent 4 }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
