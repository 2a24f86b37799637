apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: guardpolicies.gcguard.io
spec:
  group: gcguard.io
  scope: Cluster
  names:
    kind: GuardPolicy
    plural: guardpolicies
    singular: guardpolicy
    shortNames:
      - gpol
    categories:
      - gc-guard
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          type: object
          description: Which dependents gc-guard protects, and how. An empty spec is the safe default.
          properties:
            spec:
              type: object
              properties:
                mode:
                  type: string
                  enum:
                    - Enforce
                    - Audit
                  description: Enforce (the default) refuses and holds. Audit reports what it would hold and changes nothing.
                owners:
                  maxItems: 64
                  type: array
                  items:
                    type: object
                    properties:
                      group:
                        type: string
                        maxLength: 253
                        pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$
                        description: An API group; "" is the core group.
                      kinds:
                        maxItems: 64
                        type: array
                        items:
                          type: string
                          maxLength: 63
                          pattern: ^([*]|[A-Za-z][-A-Za-z0-9]*)$
                        description: 'Default: every kind of the group.'
                    required:
                      - group
                  description: 'The owners whose references are guarded. Default: all but those in v1, apps/v1 and batch/v1.'
                dependents:
                  maxItems: 256
                  type: array
                  items:
                    type: object
                    properties:
                      group:
                        type: string
                        maxLength: 253
                        pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$
                        description: An API group; "" is the core group.
                      resources:
                        maxItems: 256
                        type: array
                        items:
                          type: string
                          maxLength: 63
                          pattern: ^([*]|[a-z][-a-z0-9]*)$
                        description: 'Lower-case plurals. Default: every resource of the group.'
                    required:
                      - group
                  description: 'The resources whose objects are guarded. Default: all.'
                namespaceSelector:
                  type: object
                  properties:
                    matchLabels:
                      type: object
                      additionalProperties:
                        type: string
                        maxLength: 63
                        pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                      description: Labels that must all be present.
                      maxProperties: 32
                      x-kubernetes-validations:
                        - rule: self.all(key, key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*[/])?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                          message: each key must be a valid label name
                    matchExpressions:
                      maxItems: 32
                      type: array
                      items:
                        type: object
                        properties:
                          key:
                            type: string
                            maxLength: 317
                            pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*[/])?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          operator:
                            type: string
                            enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                          values:
                            maxItems: 256
                            type: array
                            items:
                              type: string
                              maxLength: 63
                              pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                        required:
                          - key
                          - operator
                        description: In and NotIn need values; Exists and DoesNotExist take none.
                        anyOf:
                          - required:
                              - values
                            properties:
                              operator:
                                enum:
                                  - In
                                  - NotIn
                              values:
                                minItems: 1
                          - properties:
                              operator:
                                enum:
                                  - Exists
                                  - DoesNotExist
                              values:
                                maxItems: 0
                  description: Guard only dependents in these namespaces.
                objectSelector:
                  type: object
                  properties:
                    matchLabels:
                      type: object
                      additionalProperties:
                        type: string
                        maxLength: 63
                        pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                      description: Labels that must all be present.
                      maxProperties: 32
                      x-kubernetes-validations:
                        - rule: self.all(key, key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*[/])?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                          message: each key must be a valid label name
                    matchExpressions:
                      maxItems: 32
                      type: array
                      items:
                        type: object
                        properties:
                          key:
                            type: string
                            maxLength: 317
                            pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*[/])?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          operator:
                            type: string
                            enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                          values:
                            maxItems: 256
                            type: array
                            items:
                              type: string
                              maxLength: 63
                              pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                        required:
                          - key
                          - operator
                        description: In and NotIn need values; Exists and DoesNotExist take none.
                        anyOf:
                          - required:
                              - values
                            properties:
                              operator:
                                enum:
                                  - In
                                  - NotIn
                              values:
                                minItems: 1
                          - properties:
                              operator:
                                enum:
                                  - Exists
                                  - DoesNotExist
                              values:
                                maxItems: 0
                  description: Guard only dependents with these labels.
                settle:
                  type: string
                  maxLength: 48
                  pattern: ^([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h)){1,4}$
                  description: 'How long an API must be healthy before its window closes. Default: 30s.'
                pin:
                  type: string
                  enum:
                    - Never
                    - DuringWindows
                    - Always
                  description: 'When guarded dependents carry a pin. Default: Never from Kubernetes 1.28, Always before.'
                controllers:
                  maxItems: 64
                  type: array
                  items:
                    type: object
                    properties:
                      user:
                        type: string
                        minLength: 1
                        maxLength: 512
                        description: The user name, such as system:serviceaccount:NAMESPACE:NAME.
                      maxDeletes:
                        type: object
                        properties:
                          count:
                            type: integer
                            minimum: 1
                            maximum: 1000000
                          per:
                            type: string
                            maxLength: 48
                            pattern: ^([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h)){1,4}$
                            description: The period, such as 1m.
                            not:
                              pattern: ^[^1-9]*$
                        required:
                          - count
                          - per
                        description: More deletions than this open a window for the identity, which stays until a person deletes it.
                    required:
                      - user
                  description: Other identities whose deletions wait while a window concerns the object.
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - user
            status:
              type: object
              properties:
                observedGeneration:
                  type: integer
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                        enum:
                          - 'True'
                          - 'False'
                          - Unknown
                      reason:
                        type: string
                      message:
                        type: string
                      observedGeneration:
                        type: integer
                      lastTransitionTime:
                        type: string
                        description: An RFC 3339 time.
                        format: date-time
                    required:
                      - type
                      - status
                  description: The latest observations.
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
      additionalPrinterColumns:
        - name: Mode
          type: string
          jsonPath: .spec.mode
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Verified
          type: string
          jsonPath: .status.conditions[?(@.type=="CollectorVerified")].status
        - name: Stable
          type: string
          jsonPath: .status.conditions[?(@.type=="ControlPlaneStable")].status
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].message
          priority: 1
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: restartwindows.gcguard.io
spec:
  group: gcguard.io
  scope: Cluster
  names:
    kind: RestartWindow
    plural: restartwindows
    singular: restartwindow
    shortNames:
      - rwin
    categories:
      - gc-guard
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          type: object
          description: A time in which the API's "not found" is not to be trusted.
          properties:
            spec:
              type: object
              properties:
                reason:
                  type: string
                  maxLength: 1024
                  description: Why "not found" is not to be trusted.
                groups:
                  maxItems: 256
                  type: array
                  items:
                    type: string
                    maxLength: 253
                    pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$
                  description: 'The API groups concerned. Default: the whole cluster.'
                user:
                  type: string
                  minLength: 1
                  maxLength: 512
                  description: Hold only the deletions of this identity, and affect nothing else.
                start:
                  type: string
                  description: 'When the window opens. Default: when it is created.'
                  format: date-time
                duration:
                  type: string
                  maxLength: 48
                  pattern: ^([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h)){1,4}$
                  description: 'How long it stays open before it settles. Default: until it is deleted.'
            status:
              type: object
              properties:
                phase:
                  type: string
                  enum:
                    - Pending
                    - Open
                    - Settling
                    - Closed
                cause:
                  type: string
                  description: The first signal that opened the window.
                scope:
                  type: string
                  description: What it concerns, in words.
                openedAt:
                  type: string
                  description: An RFC 3339 time.
                  format: date-time
                settlingAt:
                  type: string
                  description: An RFC 3339 time.
                  format: date-time
                closedAt:
                  type: string
                  description: An RFC 3339 time.
                  format: date-time
                pins:
                  type: integer
                  description: How many dependents that the window concerns are pinned.
                observedGeneration:
                  type: integer
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                        enum:
                          - 'True'
                          - 'False'
                          - Unknown
                      reason:
                        type: string
                      message:
                        type: string
                      observedGeneration:
                        type: integer
                      lastTransitionTime:
                        type: string
                        description: An RFC 3339 time.
                        format: date-time
                    required:
                      - type
                      - status
                  description: The latest observations.
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
      additionalPrinterColumns:
        - name: Phase
          type: string
          jsonPath: .status.phase
        - name: Cause
          type: string
          jsonPath: .status.cause
        - name: Scope
          type: string
          jsonPath: .status.scope
        - name: Opened
          type: string
          jsonPath: .status.openedAt
        - name: Closed
          type: string
          jsonPath: .status.closedAt
        - name: Pins
          type: integer
          jsonPath: .status.pins
        - name: Reason
          type: string
          jsonPath: .spec.reason
          priority: 1
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
