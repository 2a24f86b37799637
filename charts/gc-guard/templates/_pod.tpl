{{/* What the replicas and the hooks share in a Pod's spec. */}}
{{- define "gc-guard.pod" -}}
{{- $security := .Values.podSecurityContext -}}
{{- if semverCompare "<1.19-0" .Capabilities.KubeVersion.Version -}}
{{- $security = omit $security "seccompProfile" -}}
{{- end -}}
enableServiceLinks: false
securityContext: {{- toYaml $security | nindent 2 }}
{{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
{{- with get $.Values $field }}
{{ $field }}: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "gc-guard.container" -}}
{{- $image := .Values.image -}}
{{- $version := $image.digest | empty | ternary (printf ":%s" ($image.tag | default .Chart.AppVersion)) (printf "@%s" $image.digest) -}}
name: gc-guard
image: {{ print $image.repository $version | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext: {{- toYaml .Values.securityContext | nindent 2 }}
resources: {{- toYaml .Values.resources | nindent 2 }}
{{- end -}}

{{/* A Pod that runs one command. Takes root, name, serviceAccount, args and, optionally, more metadata. */}}
{{- define "gc-guard.hookPod" -}}
{{- $values := .root.Values -}}
{{- $labels := include "gc-guard.labelsWith" (list .root $values.podLabels (dict "app.kubernetes.io/component" .name)) -}}
metadata: {{- merge (dict "labels" (fromYaml $labels)) (.metadata | default dict) (dict "annotations" $values.podAnnotations) | toYaml | nindent 2 }}
spec:
  serviceAccountName: {{ .serviceAccount }}
  restartPolicy: Never
  {{- include "gc-guard.pod" .root | nindent 2 }}
  containers:
    - {{ include "gc-guard.container" .root | indent 6 | trim }}
      args: {{- toYaml .args | nindent 8 }}
      {{- with $values.extraEnv }}
      env: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end -}}
