{{/* Takes the root context and any further labels. The chart's own labels win. */}}
{{- define "gc-guard.labelsWith" -}}
{{- $root := first . -}}
{{- $own := dict
  "app.kubernetes.io/name" "gc-guard"
  "app.kubernetes.io/instance" $root.Release.Name
  "app.kubernetes.io/version" $root.Chart.AppVersion
-}}
{{- $labels := dict -}}
{{- range concat (list $root.Values.commonLabels) (rest .) (list $own) -}}
{{- range $key, $value := . }}{{ $_ := set $labels $key $value }}{{ end -}}
{{- end -}}
{{- toYaml $labels -}}
{{- end -}}

{{- define "gc-guard.labels" -}}
{{- include "gc-guard.labelsWith" (list .) -}}
{{- end -}}

{{/* Selects the replicas, and not the Pods of hooks. */}}
{{- define "gc-guard.selector" -}}
app.kubernetes.io/name: gc-guard
app.kubernetes.io/component: guard
{{- end -}}
