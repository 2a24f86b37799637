{{- if .Values.flowSchema.enabled -}}
{{- $version := "" -}}
{{- range $since, $name := dict "1.20" "v1beta1" "1.23" "v1beta2" "1.26" "v1beta3" "1.29" "v1" -}}
{{- if semverCompare (printf ">=%s-0" $since) $.Capabilities.KubeVersion.Version }}{{ $version = $name }}{{ end -}}
{{- end -}}
apiVersion: flowcontrol.apiserver.k8s.io/{{ required "flowSchema.enabled needs Kubernetes 1.20 or later" $version }}
kind: FlowSchema
metadata:
  name: gc-guard
  labels: {{- include "gc-guard.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration:
    name: {{ .Values.flowSchema.priorityLevel | quote }}
  matchingPrecedence: {{ .Values.flowSchema.matchingPrecedence }}
  distinguisherMethod:
    type: ByUser
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: gc-guard
            namespace: {{ .Release.Namespace | quote }}
      resourceRules:
        - verbs: ["*"]
          apiGroups: ["*"]
          resources: ["*"]
          clusterScope: true
          namespaces: ["*"]
      nonResourceRules:
        - verbs: ["*"]
          nonResourceURLs: ["*"]
{{- end }}
