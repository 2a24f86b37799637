# Makes Argo CD's deletions wait during windows, and stops it at more than 50 a minute.
apiVersion: gcguard.io/v1alpha1
kind: GuardPolicy
metadata:
  name: argocd
spec:
  controllers:
    - user: system:serviceaccount:argocd:argocd-application-controller
      maxDeletes:
        count: 50
        per: 1m
