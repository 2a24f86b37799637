# Reports what guarding the built-in workloads would hold, and changes nothing.
apiVersion: gcguard.io/v1alpha1
kind: GuardPolicy
metadata:
  name: audit-workloads
spec:
  mode: Audit
  owners:
    - group: apps
      kinds: [StatefulSet]
