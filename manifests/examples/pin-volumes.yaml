# Keeps a pin on the volumes of one operator's databases, so that they are safe even without the webhook.
apiVersion: gcguard.io/v1alpha1
kind: GuardPolicy
metadata:
  name: pin-volumes
spec:
  owners:
    - group: postgresql.cnpg.io
      kinds: [Cluster]
  dependents:
    - group: ""
      resources: [persistentvolumeclaims]
  namespaceSelector:
    matchLabels:
      environment: production
  pin: Always
