{{- define "gc-guard.alerts" -}}
- alert: GCGuardDown
  expr: absent(gcguard_leader)
  for: 5m
  severity: critical
  summary: No replica of gc-guard answers, so guarded cleanup waits.
- alert: GCGuardNoLeader
  expr: max(gcguard_leader) == 0
  for: 10m
  severity: warning
  summary: No replica of gc-guard leads, so holds and pins are not looked after.
- alert: GCGuardPolicyNotReady
  expr: max by (policy) (gcguard_policy_condition{condition="Ready"}) == 0
  for: 10m
  severity: warning
  summary: The GuardPolicy {{`{{ $labels.policy }}`}} is not in force.
- alert: GCGuardCollectorNotVerified
  expr: max by (policy) (gcguard_policy_condition{condition="CollectorVerified"}) == 0
  for: 15m
  severity: warning
  summary: The garbage collector's deletions are not seen to reach the GuardPolicy {{`{{ $labels.policy }}`}}.
- alert: GCGuardDeletionPrevented
  # increase() misses what a new replica counted before its first scrape, and replicas move during upgrades.
  expr: >-
    sum(
    (gcguard_deletions_prevented_total unless gcguard_deletions_prevented_total offset 30m)
    or increase(gcguard_deletions_prevented_total[30m])
    ) > 0
  severity: warning
  summary: The garbage collector tried to remove objects whose owner is alive.
- alert: GCGuardHoldTooOld
  expr: max(gcguard_hold_oldest_age_seconds) > {{ int64 .holdAgeSeconds }}
  for: 1m
  severity: warning
  summary: A dependent has been held for {{`{{ $value | humanizeDuration }}`}}.
- alert: GCGuardWindowTooLong
  expr: max by (cause) (gcguard_window_oldest_age_seconds{cause!="Breaker"}) > {{ int64 .windowAgeSeconds }}
  for: 1m
  severity: warning
  summary: A window ({{`{{ $labels.cause }}`}}) has been open for {{`{{ $value | humanizeDuration }}`}}.
- alert: GCGuardBreakerOpen
  expr: max(gcguard_windows_open{cause="Breaker"}) > 0
  severity: critical
  summary: A controller passed its maxDeletes, and its deletions wait for a person.
- alert: GCGuardCertificateExpiring
  # The gauge is 0 until a certificate is loaded.
  expr: min(gcguard_certificate_expiry_timestamp_seconds > 0) - time() < {{ int64 .certificateExpirySeconds }}
  for: 10m
  severity: warning
  summary: The certificate of gc-guard's webhook has not been renewed.
{{- end -}}

{{- $options := .Values.prometheusRule -}}
{{- if $options.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: gc-guard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gc-guard.labelsWith" (list . $options.labels) | nindent 4 }}
spec:
  groups:
    - name: gc-guard
      rules:
        {{- range include "gc-guard.alerts" $options | fromYamlArray }}
        {{- /* Before 1.28 there is no webhook to verify. */}}
        {{- if or (ne .alert "GCGuardCollectorNotVerified") (semverCompare ">=1.28-0" $.Capabilities.KubeVersion.Version) }}
        {{- $labels := merge dict $options.alertLabels (pick . "severity") }}
        {{- $annotations := dict "summary" .summary "runbook_url" (printf "%s#%s" $options.runbookUrl (lower .alert)) }}
        {{- merge (pick . "alert" "expr" "for") (dict "labels" $labels "annotations" $annotations) | list | toYaml | nindent 8 }}
        {{- end }}
        {{- end }}
{{- end }}
