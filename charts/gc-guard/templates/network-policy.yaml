{{- $options := .Values.networkPolicy -}}
{{- if $options.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gc-guard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gc-guard.labels" . | nindent 4 }}
spec:
  # The hooks' Pods too.
  podSelector:
    matchLabels:
      app.kubernetes.io/name: gc-guard
  policyTypes: [Ingress, Egress]
  ingress:
    {{- range $name := list "webhook" "metrics" }}
    - ports:
        - protocol: TCP
          port: {{ (get $.Values $name).port }}
      {{- with get $options (print $name "From") }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
  egress:
    - ports:
        {{- range $options.apiserverPorts }}
        - protocol: TCP
          port: {{ . }}
        {{- end }}
      {{- with $options.apiserverTo }}
      to: {{- toYaml . | nindent 8 }}
      {{- end }}
    # Some clusters, such as AKS, give Pods the apiserver's name and not its address.
    - ports:
        - protocol: UDP
          port: 53
        - protocol: TCP
          port: 53
{{- end }}
