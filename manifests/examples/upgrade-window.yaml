# Opens a window for the whole cluster now. Add `start` to plan it, and delete it to end it early.
apiVersion: gcguard.io/v1alpha1
kind: RestartWindow
metadata:
  name: control-plane-upgrade
spec:
  reason: Upgrade of the control plane
  duration: 30m
