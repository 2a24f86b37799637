apiVersion: v2
name: gc-guard
description: Makes the Kubernetes garbage collector prove that an owner is gone before it deletes the dependents
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.18.0-0"
keywords: [garbage-collection, owner-references, admission-webhook]
annotations:
  artifacthub.io/license: Apache-2.0
