# docs/install.md describes every value.

# The spec of guardpolicy/default. See docs/configuration.md.
policy:
  mode: Enforce

image:
  # No image is published, and .invalid never resolves. Build one and name it here.
  repository: gc-guard.invalid/gc-guard
  # Default: the chart's appVersion.
  tag: ""
  # Takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2
logLevel: info
# Patches of dependents per second.
writeQps: 200
# How long a stopping replica keeps answering, so that it leaves the Service first.
shutdownDelaySeconds: 5
extraArgs: []
extraEnv: []

resources:
  requests:
    cpu: 50m
    memory: 128Mi
  limits:
    memory: 384Mi

podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

# Default: a class of the chart's own, with the highest priority that is not reserved for the system.
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
# Default: over nodes and zones, where possible.
topologySpreadConstraints: []
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

commonLabels: {}
podLabels: {}
podAnnotations: {}
serviceAccount:
  annotations: {}

# For control planes that cannot reach Pod addresses, such as EKS with another CNI.
hostNetwork: false
webhook:
  # The firewall of a private GKE cluster lets the control plane reach 10250.
  port: 9443
  servicePort: 443
  # On the ValidatingWebhookConfiguration.
  annotations:
    # AKS would otherwise rewrite the namespace selectors.
    admissions.enforcer/disabled: "true"
metrics:
  port: 8080

certificates:
  # Of the serving certificate.
  lifetime: 2160h
  certManager:
    enabled: false
    # Default: an authority of the chart's own. The issuer must fill in ca.crt.
    issuerRef: {}

rbac:
  # What the guard may read.
  owners:
    - apiGroups: ["*"]
      resources: ["*"]
  # What it may read and patch.
  dependents:
    - apiGroups: ["*"]
      resources: ["*"]
  # Adds `delete` on dependents. OpenShift demands it of whoever changes owner references.
  deleteVerb: false

admissionPolicy:
  # Confines the guard's writes. Takes effect from Kubernetes 1.30.
  enabled: true

crds:
  # Whether `helm upgrade` upgrades the CRDs.
  upgrade: true

uninstall:
  # How long the pre-delete hook may take to lift every pin. Give `helm uninstall` a longer --timeout.
  drainTimeout: 4m

networkPolicy:
  enabled: false
  # NetworkPolicy peers. Default: anyone.
  webhookFrom: []
  metricsFrom: []
  apiserverTo: []
  apiserverPorts: [443, 6443]

flowSchema:
  enabled: false
  priorityLevel: workload-high
  matchingPrecedence: 750

serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
prometheusRule:
  enabled: false
  labels: {}
  # On every alert.
  alertLabels: {}
  # Where you serve docs/monitoring.md.
  runbookUrl: docs/monitoring.md
  holdAgeSeconds: 900
  windowAgeSeconds: 7200
  certificateExpirySeconds: 604800
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
