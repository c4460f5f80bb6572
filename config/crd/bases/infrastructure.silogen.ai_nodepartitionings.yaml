---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.20.1
  name: nodepartitionings.infrastructure.silogen.ai
spec:
  group: infrastructure.silogen.ai
  names:
    kind: NodePartitioning
    listKind: NodePartitioningList
    plural: nodepartitionings
    shortNames:
    - nodepartition
    singular: nodepartitioning
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.nodeName
      name: Node
      type: string
    - jsonPath: .spec.planRef.name
      name: Plan
      type: string
    - jsonPath: .spec.policyRef.name
      name: Policy
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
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
        description: |-
          NodePartitioning is the work of giving one node a new GPU layout. A PartitioningPlan or a PartitioningPolicy
          creates it. Delete a failed one to try again.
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
            description: spec is copied from the plan or policy, and no longer changes
              once the node has started.
            properties:
              desiredHash:
                description: desiredHash is a hash of the layout that the profile
                  asks for.
                maxLength: 1572864
                type: string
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
                description: dryRun leaves the node as it is, and only shows in the
                  status what would happen.
                type: boolean
              nodeName:
                description: nodeName names the node.
                maxLength: 1572864
                type: string
              nodeUID:
                description: nodeUID tells the node from a later one of the same name.
                maxLength: 1572864
                type: string
              onFailure:
                default: Hold
                description: onFailure is Hold or Rollback.
                enum:
                - Hold
                - Rollback
                type: string
              planRef:
                description: planRef names the PartitioningPlan that created this
                  object. It is unset if a policy did.
                properties:
                  name:
                    description: name is the name of the object.
                    maxLength: 1572864
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              policyRef:
                description: |-
                  policyRef names the PartitioningPolicy that created this object. A policy evicts no work: its change is withdrawn
                  if the node still has any after drain.waitForCompletion.
                properties:
                  name:
                    description: name is the name of the object.
                    maxLength: 1572864
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              profile:
                description: profile is what to apply.
                properties:
                  amd:
                    description: amd describes the layout of every GPU in the node.
                      Kaiwo adds it to DCM's ConfigMap.
                    properties:
                      compute:
                        description: compute is SPX (whole), DPX (halves), QPX (quarters)
                          or CPX (the smallest parts).
                        enum:
                        - SPX
                        - DPX
                        - QPX
                        - CPX
                        type: string
                      memory:
                        default: NPS1
                        description: memory is the number of NUMA domains in a GPU.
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
                    maxLength: 1572864
                    type: string
                  displayName:
                    description: displayName is free text for people.
                    maxLength: 1572864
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
                    maxProperties: 262144
                    type: object
                  nvidia:
                    description: nvidia names configs of NVIDIA's MIG manager and
                      device plugin.
                    properties:
                      devicePluginConfig:
                        description: devicePluginConfig is a key of the device plugin's
                          ConfigMap, which turns time-slicing or MPS on or off.
                        maxLength: 63
                        pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                        type: string
                      migConfig:
                        description: migConfig is a config of the MIG manager, such
                          as all-1g.10gb, all-balanced or all-disabled.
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
                    description: 'targetSelector guards against misuse: a node that
                      it does not match is skipped.'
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
                              maxLength: 1572864
                              type: string
                            operator:
                              description: |-
                                operator represents a key's relationship to a set of values.
                                Valid operators are In, NotIn, Exists and DoesNotExist.
                              maxLength: 1572864
                              type: string
                            values:
                              description: |-
                                values is an array of string values. If the operator is In or NotIn,
                                the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                the values array must be empty. This array is replaced during a strategic
                                merge patch.
                              items:
                                maxLength: 1572864
                                type: string
                              maxItems: 262144
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                        maxItems: 262144
                        type: array
                        x-kubernetes-list-type: atomic
                      matchLabels:
                        additionalProperties:
                          maxLength: 1572864
                          type: string
                        description: |-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                          map is equivalent to an element of matchExpressions, whose key field is "key", the
                          operator is "In", and the values array contains only "value". The requirements are ANDed.
                        maxProperties: 262144
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                type: object
                x-kubernetes-validations:
                - message: set either amd or nvidia, to describe a layout, or profileName,
                    to name one in the vendor's ConfigMap
                  rule: '[has(self.amd), has(self.nvidia), has(self.profileName) ||
                    has(self.dcmProfileName)].exists_one(given, given)'
                - message: profileName and dcmProfileName are one field; keep profileName
                  rule: '!has(self.profileName) || !has(self.dcmProfileName) || self.profileName
                    == self.dcmProfileName'
              profileRef:
                description: profileRef names the PartitioningProfile that profile
                  is a copy of, if any.
                properties:
                  name:
                    description: name is the name of the object.
                    maxLength: 1572864
                    minLength: 1
                    type: string
                required:
                - name
                type: object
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
            - nodeName
            - profile
            type: object
          status:
            description: status says how far the node has come, and what it waits
              for.
            properties:
              blockers:
                description: blockers names the first few pods that hold up the drain,
                  each with the reason.
                items:
                  maxLength: 1572864
                  type: string
                maxItems: 262144
                type: array
                x-kubernetes-list-type: atomic
              completionTime:
                description: completionTime is when the work on the node ended.
                format: date-time
                maxLength: 64
                pattern: ^[0-9-]{10}T[0-9:]{8}\.[0-9]{6}(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                type: string
              conditions:
                description: conditions has Ready, and one for each step.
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
              currentHash:
                description: currentHash is the desiredHash of the layout that the
                  node has, whether it had that already or was given it.
                maxLength: 1572864
                type: string
              devices:
                description: devices are those that the node is expected to have afterwards,
                  where that can be predicted.
                items:
                  description: Devices is one type of device in a node, and how many
                    of it there are.
                  properties:
                    count:
                      description: count is how many the node has.
                      format: int64
                      maximum: 9007199254740991
                      minimum: 1
                      type: integer
                    isolated:
                      description: isolated is true if a process can use only one
                        such device, as with MIG, so that their memory does not add
                        up.
                      type: boolean
                    kind:
                      description: kind is whole, partitioned or shared.
                      maxLength: 1572864
                      type: string
                    model:
                      description: model is the GPU's model, such as mi300x.
                      maxLength: 1572864
                      type: string
                    perGpu:
                      description: perGpu is the number of such devices into which
                        one whole GPU is split.
                      format: int64
                      maximum: 9007199254740991
                      minimum: 1
                      type: integer
                    resource:
                      description: resource is what a container requests.
                      maxLength: 1572864
                      type: string
                    unreserved:
                      description: unreserved is true for shares of a GPU that are
                        promised none of its memory, as with time-slicing.
                      type: boolean
                    vendor:
                      description: vendor is the maker of the GPU, such as amd.
                      maxLength: 1572864
                      type: string
                    vramGiB:
                      description: vramGiB is the memory of one device.
                      format: int64
                      maximum: 9007199254740991
                      minimum: 1
                      type: integer
                  required:
                  - count
                  - kind
                  - model
                  - perGpu
                  - resource
                  - vendor
                  - vramGiB
                  type: object
                maxItems: 262144
                type: array
                x-kubernetes-list-type: atomic
              evictions:
                description: evictions names the first few pods that a dry run would
                  evict, or that a drain has yet to evict.
                items:
                  maxLength: 1572864
                  type: string
                maxItems: 262144
                type: array
                x-kubernetes-list-type: atomic
              observedGeneration:
                description: observedGeneration is the generation that this status
                  describes.
                format: int64
                maximum: 9007199254740991
                minimum: -9007199254740991
                type: integer
              phase:
                description: phase is Pending, Draining, Applying, WaitingOperator,
                  Verifying, Succeeded, Failed or Skipped.
                maxLength: 1572864
                type: string
              previous:
                description: previous is the layout that a rollback would give the
                  node.
                properties:
                  amd:
                    description: amd describes the layout of every GPU in the node.
                      Kaiwo adds it to DCM's ConfigMap.
                    properties:
                      compute:
                        description: compute is SPX (whole), DPX (halves), QPX (quarters)
                          or CPX (the smallest parts).
                        enum:
                        - SPX
                        - DPX
                        - QPX
                        - CPX
                        type: string
                      memory:
                        default: NPS1
                        description: memory is the number of NUMA domains in a GPU.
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
                    maxLength: 1572864
                    type: string
                  displayName:
                    description: displayName is free text for people.
                    maxLength: 1572864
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
                    maxProperties: 262144
                    type: object
                  nvidia:
                    description: nvidia names configs of NVIDIA's MIG manager and
                      device plugin.
                    properties:
                      devicePluginConfig:
                        description: devicePluginConfig is a key of the device plugin's
                          ConfigMap, which turns time-slicing or MPS on or off.
                        maxLength: 63
                        pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                        type: string
                      migConfig:
                        description: migConfig is a config of the MIG manager, such
                          as all-1g.10gb, all-balanced or all-disabled.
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
                    description: 'targetSelector guards against misuse: a node that
                      it does not match is skipped.'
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
                              maxLength: 1572864
                              type: string
                            operator:
                              description: |-
                                operator represents a key's relationship to a set of values.
                                Valid operators are In, NotIn, Exists and DoesNotExist.
                              maxLength: 1572864
                              type: string
                            values:
                              description: |-
                                values is an array of string values. If the operator is In or NotIn,
                                the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                the values array must be empty. This array is replaced during a strategic
                                merge patch.
                              items:
                                maxLength: 1572864
                                type: string
                              maxItems: 262144
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                        maxItems: 262144
                        type: array
                        x-kubernetes-list-type: atomic
                      matchLabels:
                        additionalProperties:
                          maxLength: 1572864
                          type: string
                        description: |-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                          map is equivalent to an element of matchExpressions, whose key field is "key", the
                          operator is "In", and the values array contains only "value". The requirements are ANDed.
                        maxProperties: 262144
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                type: object
                x-kubernetes-validations:
                - message: set either amd or nvidia, to describe a layout, or profileName,
                    to name one in the vendor's ConfigMap
                  rule: '[has(self.amd), has(self.nvidia), has(self.profileName) ||
                    has(self.dcmProfileName)].exists_one(given, given)'
                - message: profileName and dcmProfileName are one field; keep profileName
                  rule: '!has(self.profileName) || !has(self.dcmProfileName) || self.profileName
                    == self.dcmProfileName'
              since:
                description: since is when the present wait began. Its deadline counts
                  from then.
                format: date-time
                maxLength: 64
                pattern: ^[0-9-]{10}T[0-9:]{8}\.[0-9]{6}(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                type: string
              survivors:
                description: survivors are the UIDs of the vendor's pods that started
                  under the old layout, and so must be replaced.
                items:
                  description: |-
                    UID is a type that holds unique ID values, including UUIDs.  Because we
                    don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                    intent and helps make sure that UIDs and names do not get conflated.
                  maxLength: 1572864
                  type: string
                maxItems: 262144
                type: array
                x-kubernetes-list-type: atomic
              target:
                description: 'target is the profile resolved for this node: which
                  partition manager applies it, and the layout that results.'
                properties:
                  agents:
                    description: agents are the DaemonSets that read the layout only
                      when their pod starts, as namespace/name.
                    items:
                      maxLength: 1572864
                      type: string
                    maxItems: 262144
                    type: array
                    x-kubernetes-list-type: atomic
                  driver:
                    description: |-
                      driver says which kind of partition manager applies the layout: dcm, the default, for AMD's Device Config
                      Manager, or mig for NVIDIA's MIG manager.
                    maxLength: 1572864
                    type: string
                  layout:
                    description: layout lists the GPUs by mode.
                    items:
                      description: GPUGroup is a number of GPUs in one mode.
                      properties:
                        devicesPerGPU:
                          description: devicesPerGPU is how many devices each becomes.
                          format: int64
                          maximum: 9007199254740991
                          minimum: -9007199254740991
                          type: integer
                        gpus:
                          description: gpus is the number of GPUs, counted before
                            partitioning.
                          format: int64
                          maximum: 9007199254740991
                          minimum: -9007199254740991
                          type: integer
                        mode:
                          description: mode says how these GPUs are partitioned, such
                            as CPX/NPS4, whole, or 2x1g.10gb 1x3g.40gb.
                          maxLength: 1572864
                          type: string
                      required:
                      - devicesPerGPU
                      - gpus
                      - mode
                      type: object
                    maxItems: 262144
                    type: array
                    x-kubernetes-list-type: atomic
                  manager:
                    description: manager is the DaemonSet that applies it, as namespace/name.
                    maxLength: 1572864
                    type: string
                  mayReboot:
                    description: mayReboot says that the manager may reboot the node,
                      so pods without GPUs are drained too.
                    type: boolean
                  nvidia:
                    description: nvidia holds the further details for an NVIDIA node.
                    properties:
                      cards:
                        description: cards are the node's GPUs.
                        properties:
                          count:
                            description: count is the number of GPUs, or 0 if unknown.
                            format: int64
                            maximum: 9007199254740991
                            minimum: -9007199254740991
                            type: integer
                          mib:
                            description: mib is the memory of one GPU in MiB, or 0
                              if unknown.
                            format: int64
                            maximum: 9007199254740991
                            minimum: -9007199254740991
                            type: integer
                          product:
                            description: product is the product name, such as NVIDIA-H100-80GB-HBM3.
                            maxLength: 1572864
                            type: string
                        required:
                        - count
                        - mib
                        - product
                        type: object
                      devicePluginConfig:
                        description: devicePluginConfig is the key that the device
                          plugin is to take, if it changes.
                        maxLength: 1572864
                        type: string
                      labels:
                        additionalProperties:
                          maxLength: 1572864
                          type: string
                        description: labels are what GPU Feature Discovery must say.
                        maxProperties: 262144
                        type: object
                      resources:
                        additionalProperties:
                          format: int64
                          maximum: 9007199254740991
                          minimum: -9007199254740991
                          type: integer
                        description: resources are what the device plugin must offer.
                        maxProperties: 262144
                        type: object
                    required:
                    - cards
                    type: object
                  profile:
                    description: profile is the name by which the manager knows it;
                      empty if the manager has nothing to do.
                    maxLength: 1572864
                    type: string
                  skippedGPUs:
                    description: skippedGPUs is how many GPUs keep whatever mode they
                      have.
                    format: int64
                    maximum: 9007199254740991
                    minimum: -9007199254740991
                    type: integer
                required:
                - manager
                - profile
                type: object
              warnings:
                description: warnings are problems that the checks before the drain
                  found, but that do not stop the work.
                items:
                  maxLength: 1572864
                  type: string
                maxItems: 262144
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
