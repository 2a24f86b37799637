{{- if and .Values.admissionPolicy.enabled (semverCompare ">=1.30-0" .Capabilities.KubeVersion.Version) -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gc-guard
  labels: {{- include "gc-guard.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      # A wildcard in RBAC includes subresources, and `get` on some of them opens a connection.
      - apiGroups: ["*"]
        apiVersions: ["*"]
        resources: ["*/*"]
        operations: ["*"]
        scope: "*"
  matchConditions:
    - name: the-guard
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:gc-guard'
  variables:
    - name: resource
      expression: >-
        request.resource.group + '/' + request.resource.resource +
        (has(request.subResource) ? '/' + request.subResource : '')
    - name: own
      expression: >-
        variables.resource in [
          'gcguard.io/restartwindows', 'gcguard.io/restartwindows/status', 'gcguard.io/guardpolicies/status']
        || request.operation == 'CREATE' && variables.resource in [
          '/events', 'events.k8s.io/events', 'authorization.k8s.io/selfsubjectaccessreviews']
        || request.operation != 'DELETE' &&
          variables.resource + ' ' + request.?namespace.orValue('') + '/' + request.?name.orValue('') in [
            'admissionregistration.k8s.io/validatingwebhookconfigurations /gc-guard',
            '/secrets {{ .Release.Namespace }}/gc-guard',
            '/configmaps {{ .Release.Namespace }}/gc-guard',
            '/configmaps {{ .Release.Namespace }}/gc-guard-deletes',
            'coordination.k8s.io/leases {{ .Release.Namespace }}/gc-guard']
        || variables.resource == '/configmaps' && [object, oldObject].all(o,
          o == null || has(o.metadata.labels) && 'gcguard.io/tool' in o.metadata.labels)
    # Whether the comparisons below have nothing to judge.
    - name: skip
      expression: variables.own || request.operation != 'UPDATE'
    {{- range $field := list "labels" "annotations" }}
    - name: {{ $field }}
      expression: object.metadata.?{{ $field }}.orValue({})
    - name: old{{ title $field }}
      expression: oldObject.metadata.?{{ $field }}.orValue({})
    {{- end }}
    - name: free
      expression: "['ownerReferences', 'labels', 'annotations', 'resourceVersion', 'generation', 'managedFields']"
  validations:
    - expression: variables.own || request.operation == 'UPDATE' && !has(request.subResource)
      message: gc-guard may not create, delete or connect to other people's objects, or write their subresources
      reason: Forbidden
    - expression: >-
        variables.skip || size(object) == size(oldObject) &&
        object.all(k, k == 'metadata' || k in oldObject && object[k] == oldObject[k])
      message: gc-guard may change nothing outside metadata
      reason: Forbidden
    - expression: >-
        variables.skip ||
        oldObject.metadata.all(k, k in variables.free || k in object.metadata) &&
        object.metadata.all(k, k in variables.free ||
          k in oldObject.metadata && object.metadata[k] == oldObject.metadata[k])
      message: gc-guard may change no metadata but owner references and its own marks
      reason: Forbidden
    {{- range $field, $mark := dict "labels" "gcguard.io/held" "annotations" "gcguard.io/hold" }}
    {{- $new := print "variables." $field }}
    {{- $old := print "variables.old" (title $field) }}
    # Counting takes the place of a second loop, which would halve the size that fits the cost limit.
    - expression: >-
        variables.skip || {{ $new }} == {{ $old }} ||
        size({{ $new }}) - ('{{ $mark }}' in {{ $new }} ? 1 : 0) ==
        size({{ $old }}) - ('{{ $mark }}' in {{ $old }} ? 1 : 0) &&
        {{ $new }}.all(k, k == '{{ $mark }}' || k in {{ $old }} && {{ $new }}[k] == {{ $old }}[k])
      message: gc-guard may change no {{ $field }} but {{ $mark }}
      reason: Forbidden
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gc-guard
  labels: {{- include "gc-guard.labels" . | nindent 4 }}
spec:
  policyName: gc-guard
  validationActions: [Deny]
{{- end }}
