# Apply crds/ first. It is apart so that deleting this kustomization leaves people's policies alone.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - gc-guard.yaml
  # Needs Kubernetes 1.30. Leave it out before.
  - admission-policy.yaml
images:
  - name: gc-guard.invalid/gc-guard
    # No image is published. Name the one that you built.
    newName: gc-guard.invalid/gc-guard
