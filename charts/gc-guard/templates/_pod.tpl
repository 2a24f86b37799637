{{/* What the replicas and the hooks share in a Pod's spec. */}}
{{- define "gc-guard.pod" -}}
{{- $security := .Values.podSecurityContext -}}
{{- if semverCompare "<1.19-0" .Capabilities.KubeVersion.Version -}}
{{- $security = omit $security "seccompProfile" -}}
{{- end -}}
priorityClassName: {{ .Values.priorityClassName | default "gc-guard" | quote }}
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

{{/* The metadata of a hook's Pod. Takes the root context and the component's name. */}}
{{- define "gc-guard.hookLabels" -}}
{{- $root := first . -}}
{{- include "gc-guard.labelsWith" (list $root $root.Values.podLabels (dict "app.kubernetes.io/component" (last .))) -}}
{{- end -}}

{{/* The spec of a Pod that runs one command. Takes root, serviceAccount and args. */}}
{{- define "gc-guard.hookPod" -}}
serviceAccountName: {{ .serviceAccount }}
restartPolicy: Never
{{ include "gc-guard.pod" .root }}
containers:
  - {{ include "gc-guard.container" .root | indent 4 | trim }}
    args: {{- toYaml .args | nindent 6 }}
    {{- with .root.Values.extraEnv }}
    env: {{- toYaml . | nindent 6 }}
    {{- end }}
{{- end -}}
