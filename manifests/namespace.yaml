apiVersion: v1
kind: Namespace
metadata:
  name: gc-guard
  labels:
    pod-security.kubernetes.io/enforce: restricted
