{{- $options := .Values.certificates.certManager -}}
{{- if $options.enabled -}}
{{- $objects := list (list "Certificate" "gc-guard" (dict
  "secretName" "gc-guard-tls"
  "dnsNames" (list (printf "gc-guard.%s.svc" .Release.Namespace))
  "duration" .Values.certificates.lifetime
  "privateKey" (dict "algorithm" "ECDSA" "rotationPolicy" "Always")
  "issuerRef" ($options.issuerRef | default (dict "name" "gc-guard-ca"))
)) -}}
{{- if not $options.issuerRef -}}
{{- /* The authority keeps its key when it is renewed, so the certificates that it signed stay valid. */ -}}
{{- $objects = concat $objects (list
  (list "Issuer" "gc-guard-self-signed" (dict "selfSigned" dict))
  (list "Certificate" "gc-guard-ca" (dict
    "isCA" true
    "commonName" "gc-guard"
    "secretName" "gc-guard-ca"
    "duration" "87600h"
    "privateKey" (dict "algorithm" "ECDSA" "rotationPolicy" "Never")
    "issuerRef" (dict "name" "gc-guard-self-signed")))
  (list "Issuer" "gc-guard-ca" (dict "ca" (dict "secretName" "gc-guard-ca")))
) -}}
{{- end -}}
{{- range $objects }}
---
apiVersion: cert-manager.io/v1
kind: {{ index . 0 }}
metadata:
  name: {{ index . 1 }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "gc-guard.labels" $ | nindent 4 }}
spec: {{- index . 2 | toYaml | nindent 2 }}
{{- end }}
{{- end }}
