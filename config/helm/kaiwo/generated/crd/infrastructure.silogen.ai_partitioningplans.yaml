---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.20.1
  name: partitioningplans.infrastructure.silogen.ai
spec:
  group: infrastructure.silogen.ai
  names:
    kind: PartitioningPlan
    listKind: PartitioningPlanList
    plural: partitioningplans
    shortNames:
    - gpuplan
    singular: partitioningplan
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.summary.totalNodes
      name: Nodes
      type: integer
    - jsonPath: .status.summary.succeeded
      name: Succeeded
      type: integer
    - jsonPath: .status.summary.failed
      name: Failed
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: PartitioningPlan rolls profiles out to nodes, a few at a time.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: spec says which nodes get which profile, and how carefully.
            properties:
              drain:
                default: {}
                description: drain says how pods leave the node.
                properties:
                  force:
                    description: |-
                      force also evicts bare Pods and the pods of Jobs that are not Kaiwo's, whose
                      work may be lost. It never overrides a PodDisruptionBudget.
                    type: boolean
                  timeout:
                    default: 15m
                    description: |-
                      timeout is how long the drain may take after waitForCompletion. If it takes longer, the node is returned to
                      service unchanged.
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be a time with a unit of s, m or h, such as 90s,
                        15m or 48h
                      rule: self.matches('^([0-9]{1,5}([.][0-9]+)?(ms|s|m|h))+$')
                  waitForCompletion:
                    default: 0s
                    description: waitForCompletion is how long batch work may go on
                      before it is evicted.
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be a time with a unit of s, m or h, such as 90s,
                        15m or 48h
                      rule: self.matches('^([0-9]{1,5}([.][0-9]+)?(ms|s|m|h))+$')
                type: object
              dryRun:
                description: dryRun touches no node, and shows for each what would
                  be evicted and what would block.
                type: boolean
              onDrift:
                default: Verify
                description: onDrift is Verify, to offer what a node really has once
                  it has lost its layout, or Repair, to re-partition it.
                enum:
                - Verify
                - Repair
                type: string
              onFailure:
                default: Hold
                description: onFailure is Hold, to keep a failed node cordoned for
                  an admin, or Rollback, to give it its previous layout.
                enum:
                - Hold
                - Rollback
                type: string
              paused:
                description: paused starts no more nodes. Those that have started
                  finish.
                type: boolean
              rollout:
                default: {}
                description: rollout limits how many nodes are out of service.
                properties:
                  excludeControlPlane:
                    default: true
                    description: excludeControlPlane leaves control plane nodes out.
                    type: boolean
                  maxParallel:
                    default: 1
                    description: maxParallel is how many nodes are worked on at once.
                    format: int32
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                  maxUnavailable:
                    default: 1
                    description: maxUnavailable is how many nodes the plan may hold
                      out of service, failed ones included.
                    format: int32
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                type: object
              rules:
                description: rules are tried in order; a node gets the profile of
                  the first that selects it.
                items:
                  description: Rule gives a profile to the nodes that it selects.
                  properties:
                    description:
                      description: description is another spelling of name.
                      maxLength: 4096
                      type: string
                    name:
                      description: name is free text for people.
                      maxLength: 4096
                      type: string
                    profile:
                      description: profile is a profile given in place.
                      properties:
                        amd:
                          description: amd describes the layout of every GPU in the
                            node. Kaiwo adds it to DCM's ConfigMap.
                          properties:
                            compute:
                              description: compute is SPX (whole), DPX (halves), QPX
                                (quarters) or CPX (the smallest parts).
                              enum:
                              - SPX
                              - DPX
                              - QPX
                              - CPX
                              type: string
                            memory:
                              default: NPS1
                              description: memory is the number of NUMA domains in
                                a GPU.
                              enum:
                              - NPS1
                              - NPS2
                              - NPS4
                              - NPS8
                              type: string
                          required:
                          - compute
                          type: object
                          x-kubernetes-validations:
                          - message: 'SPX works only with memory: NPS1'
                            rule: self.compute != 'SPX' || self.memory == 'NPS1'
                        dcmProfileName:
                          description: dcmProfileName is another spelling of profileName,
                            for AMD nodes only.
                          maxLength: 63
                          pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                          type: string
                        description:
                          description: description is another spelling of displayName.
                          maxLength: 4096
                          type: string
                        displayName:
                          description: displayName is free text for people.
                          maxLength: 4096
                          type: string
                        expectedResources:
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            maxLength: 64
                            maximum: 9007199254740991
                            minimum: -9007199254740991
                            pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                            x-kubernetes-int-or-string: true
                          description: |-
                            expectedResources must equal the node's allocatable afterwards. Without them Kaiwo expects what the layout
                            implies, and also accepts 63 devices where that is 64.
                          maxProperties: 256
                          type: object
                        nvidia:
                          description: nvidia names configs of NVIDIA's MIG manager
                            and device plugin.
                          properties:
                            devicePluginConfig:
                              description: devicePluginConfig is a key of the device
                                plugin's ConfigMap, which turns time-slicing or MPS
                                on or off.
                              maxLength: 63
                              pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                              type: string
                            migConfig:
                              description: migConfig is a config of the MIG manager,
                                such as all-1g.10gb, all-balanced or all-disabled.
                              maxLength: 63
                              pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                              type: string
                          type: object
                          x-kubernetes-validations:
                          - message: set migConfig, devicePluginConfig or both
                            rule: has(self.migConfig) || has(self.devicePluginConfig)
                        profileName:
                          description: |-
                            profileName is, on an AMD node, a key under gpu-config-profiles in the ConfigMap of the Device
                            Config Manager (DCM). On an NVIDIA node it is a migConfig, or failing that a devicePluginConfig.
                          maxLength: 63
                          pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                          type: string
                        targetSelector:
                          description: 'targetSelector guards against misuse: a node
                            that it does not match is skipped.'
                          properties:
                            matchExpressions:
                              description: matchExpressions is a list of label selector
                                requirements. The requirements are ANDed.
                              items:
                                description: |-
                                  A label selector requirement is a selector that contains values, a key, and an operator that
                                  relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector
                                      applies to.
                                    maxLength: 4096
                                    type: string
                                  operator:
                                    description: |-
                                      operator represents a key's relationship to a set of values.
                                      Valid operators are In, NotIn, Exists and DoesNotExist.
                                    maxLength: 4096
                                    type: string
                                  values:
                                    description: |-
                                      values is an array of string values. If the operator is In or NotIn,
                                      the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                      the values array must be empty. This array is replaced during a strategic
                                      merge patch.
                                    items:
                                      maxLength: 4096
                                      type: string
                                    maxItems: 8192
                                    type: array
                                    x-kubernetes-list-type: atomic
                                required:
                                - key
                                - operator
                                type: object
                              maxItems: 256
                              type: array
                              x-kubernetes-list-type: atomic
                            matchLabels:
                              additionalProperties:
                                maxLength: 4096
                                type: string
                              description: |-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                map is equivalent to an element of matchExpressions, whose key field is "key", the
                                operator is "In", and the values array contains only "value". The requirements are ANDed.
                              maxProperties: 256
                              type: object
                          type: object
                          x-kubernetes-map-type: atomic
                      type: object
                      x-kubernetes-validations:
                      - message: set either amd or nvidia, to describe a layout, or
                          profileName, to name one in the vendor's ConfigMap
                        rule: '[has(self.amd), has(self.nvidia), has(self.profileName)
                          || has(self.dcmProfileName)].exists_one(given, given)'
                      - message: profileName and dcmProfileName are one field; keep
                          profileName
                        rule: '!has(self.profileName) || !has(self.dcmProfileName)
                          || self.profileName == self.dcmProfileName'
                    profileRef:
                      description: profileRef names a PartitioningProfile.
                      properties:
                        name:
                          description: name is the name of the object.
                          maxLength: 4096
                          minLength: 1
                          type: string
                      required:
                      - name
                      type: object
                    selector:
                      description: |-
                        selector picks nodes by their labels; {} picks all. A node that lacks
                        gpu.amd.com/model is taken to have it, with a value such as MI300X.
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
                                maxLength: 4096
                                type: string
                              operator:
                                description: |-
                                  operator represents a key's relationship to a set of values.
                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                maxLength: 4096
                                type: string
                              values:
                                description: |-
                                  values is an array of string values. If the operator is In or NotIn,
                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                  the values array must be empty. This array is replaced during a strategic
                                  merge patch.
                                items:
                                  maxLength: 4096
                                  type: string
                                maxItems: 8192
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - key
                            - operator
                            type: object
                          maxItems: 256
                          type: array
                          x-kubernetes-list-type: atomic
                        matchLabels:
                          additionalProperties:
                            maxLength: 4096
                            type: string
                          description: |-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                          maxProperties: 256
                          type: object
                      type: object
                      x-kubernetes-map-type: atomic
                  required:
                  - selector
                  type: object
                  x-kubernetes-validations:
                  - message: set either profileRef or profile
                    rule: has(self.profileRef) != has(self.profile)
                maxItems: 64
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
              timeouts:
                default: {}
                description: timeouts bound the steps after the drain.
                properties:
                  apply:
                    default: 35m
                    description: apply is how long to wait for the partition manager's
                      result. AMD's Device Config Manager retries for 30 minutes.
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be a time with a unit of s, m or h, such as 90s,
                        15m or 48h
                      rule: self.matches('^([0-9]{1,5}([.][0-9]+)?(ms|s|m|h))+$')
                  operator:
                    default: 10m
                    description: operator is how long to wait for the vendor's pods
                      to be ready.
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be a time with a unit of s, m or h, such as 90s,
                        15m or 48h
                      rule: self.matches('^([0-9]{1,5}([.][0-9]+)?(ms|s|m|h))+$')
                  verify:
                    default: 5m
                    description: verify is how long to wait for the node to offer
                      the expected devices.
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be a time with a unit of s, m or h, such as 90s,
                        15m or 48h
                      rule: self.matches('^([0-9]{1,5}([.][0-9]+)?(ms|s|m|h))+$')
                type: object
            required:
            - rules
            type: object
          status:
            description: status sums up the plan's NodePartitionings.
            properties:
              conditions:
                description: conditions are Ready, ProfileNotFound, Conflict and Drifted.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      maxLength: 64
                      pattern: ^[0-9-]{10}T[0-9:]{8}(\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      maximum: 9007199254740991
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 262144
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: observedGeneration is the generation that this status
                  describes.
                format: int64
                maximum: 9007199254740991
                minimum: -9007199254740991
                type: integer
              phase:
                description: phase is Pending, Progressing, Paused, Completed or Degraded.
                maxLength: 1572864
                type: string
              summary:
                description: summary counts the nodes by phase.
                properties:
                  applying:
                    description: applying nodes are Draining or Applying.
                    format: int32
                    maximum: 2147483647
                    minimum: -2147483648
                    type: integer
                  drifted:
                    description: drifted is how many of the succeeded nodes have lost
                      it since.
                    format: int32
                    maximum: 2147483647
                    minimum: -2147483648
                    type: integer
                  failed:
                    description: failed nodes need an admin.
                    format: int32
                    maximum: 2147483647
                    minimum: -2147483648
                    type: integer
                  pending:
                    description: pending nodes have not started.
                    format: int32
                    maximum: 2147483647
                    minimum: -2147483648
                    type: integer
                  skipped:
                    description: skipped nodes do not suit their profile.
                    format: int32
                    maximum: 2147483647
                    minimum: -2147483648
                    type: integer
                  succeeded:
                    description: succeeded nodes were given their layout.
                    format: int32
                    maximum: 2147483647
                    minimum: -2147483648
                    type: integer
                  totalNodes:
                    description: totalNodes is the sum of the others but drifted.
                    format: int32
                    maximum: 2147483647
                    minimum: -2147483648
                    type: integer
                  verifying:
                    description: verifying nodes are WaitingOperator or Verifying,
                      or have succeeded and are being verified again.
                    format: int32
                    maximum: 2147483647
                    minimum: -2147483648
                    type: integer
                required:
                - applying
                - failed
                - pending
                - skipped
                - succeeded
                - totalNodes
                - verifying
                type: object
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: metadata.name must be at most 63 characters, since it becomes a
            label
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
