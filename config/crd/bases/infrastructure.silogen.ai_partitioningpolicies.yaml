---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.20.1
  name: partitioningpolicies.infrastructure.silogen.ai
spec:
  group: infrastructure.silogen.ai
  names:
    kind: PartitioningPolicy
    listKind: PartitioningPolicyList
    plural: partitioningpolicies
    shortNames:
    - gpupolicy
    singular: partitioningpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.nodes
      name: Nodes
      type: integer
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
        description: PartitioningPolicy re-partitions nodes so that waiting work can
          start, and wastes less. It evicts no work.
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
            description: spec says which nodes may get which profiles, and how soon.
            properties:
              cooldown:
                default: 10m
                description: cooldown is how long a node is left alone after a change.
                maxLength: 24
                type: string
                x-kubernetes-validations:
                - message: must be a time with a unit of s, m or h, such as 90s, 15m
                    or 48h
                  rule: self.matches('^([0-9]{1,5}([.][0-9]+)?(ms|s|m|h))+$')
              demandFor:
                default: 30s
                description: demandFor is how long work must have waited before a
                  node is changed for it.
                maxLength: 24
                type: string
                x-kubernetes-validations:
                - message: must be a time with a unit of s, m or h, such as 90s, 15m
                    or 48h
                  rule: self.matches('^([0-9]{1,5}([.][0-9]+)?(ms|s|m|h))+$')
              emptyFor:
                default: 4h
                description: |-
                  emptyFor is the longest that new work is kept off a busy node, so that it empties and can be changed.
                  With 0s only nodes that fall idle by themselves are changed.
                maxLength: 24
                type: string
                x-kubernetes-validations:
                - message: must be a time with a unit of s, m or h, such as 90s, 15m
                    or 48h
                  rule: self.matches('^([0-9]{1,5}([.][0-9]+)?(ms|s|m|h))+$')
              idleFor:
                default: 2m
                description: idleFor is how long a node that falls idle by itself
                  must have had no work before it is changed.
                maxLength: 24
                type: string
                x-kubernetes-validations:
                - message: must be a time with a unit of s, m or h, such as 90s, 15m
                    or 48h
                  rule: self.matches('^([0-9]{1,5}([.][0-9]+)?(ms|s|m|h))+$')
              maxParallel:
                default: 1
                description: maxParallel is how many nodes are emptied or changed
                  at once.
                format: int32
                maximum: 2147483647
                minimum: 1
                type: integer
              onDrift:
                default: Verify
                description: onDrift is Verify, to offer what a node really has once
                  it has lost its layout, or Repair, to re-partition it when it is
                  idle.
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
              profiles:
                description: |-
                  profiles are the layouts to choose from. Include a profile for whole GPUs, or a node that was split is never made
                  whole again.
                items:
                  description: PolicyProfile is a profile with bounds on how many
                    nodes have it.
                  properties:
                    maxNodes:
                      description: maxNodes is the most nodes that may have the profile.
                        It is unlimited if it is left out.
                      format: int32
                      maximum: 2147483647
                      minimum: 0
                      type: integer
                    minFree:
                      description: minFree is how many devices of the profile are
                        kept free ahead of demand.
                      format: int32
                      maximum: 2147483647
                      minimum: 0
                      type: integer
                    minNodes:
                      description: minNodes is how many nodes keep the profile whatever
                        the demand.
                      format: int32
                      maximum: 2147483647
                      minimum: 0
                      type: integer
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
                  required:
                  - profileRef
                  type: object
                  x-kubernetes-validations:
                  - message: minNodes must be at most maxNodes
                    rule: '!has(self.maxNodes) || !has(self.minNodes) || self.minNodes
                      <= self.maxNodes'
                maxItems: 16
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
              recommendOnly:
                description: recommendOnly touches no node, and shows in the status
                  what would be done.
                type: boolean
              selector:
                description: |-
                  selector picks nodes by their labels; {} picks all. Control plane nodes, and
                  those that a plan or an older policy selects, are left alone.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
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
              timeouts:
                default: {}
                description: timeouts bound the steps of a change.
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
            - profiles
            - selector
            type: object
          status:
            description: status has the policy's decisions, and the devices that it
              could make.
            properties:
              conditions:
                description: conditions has Ready, which says what the policy is doing
                  or waiting for.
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
              consecutiveFailures:
                description: consecutiveFailures counts failed decisions since the
                  last success or edit. At three the policy stops.
                format: int32
                maximum: 2147483647
                minimum: -2147483648
                type: integer
              decisions:
                description: decisions are the changes that are under way and the
                  most recent ones that have ended, the oldest first.
                items:
                  description: Decision is a change that the policy has decided to
                    make. It is saved before it is acted on.
                  properties:
                    emptyFirst:
                      description: emptyFirst is true if the node has work. New work
                        is kept off it until that has ended.
                      type: boolean
                    from:
                      description: from names the node's present profile. It is empty
                        if the node has none of the policy's profiles.
                      maxLength: 1572864
                      type: string
                    id:
                      description: id is the decision's sequence number, which also
                        ends the name of its NodePartitioning.
                      format: int64
                      maximum: 9007199254740991
                      minimum: -9007199254740991
                      type: integer
                    message:
                      description: message names the waiting work, or the bound, that
                        calls for the change.
                      maxLength: 1572864
                      type: string
                    node:
                      description: node is the node's name.
                      maxLength: 1572864
                      type: string
                    outcome:
                      description: outcome is Succeeded, Failed, Withdrawn or Dismissed,
                        and empty while the change is under way.
                      maxLength: 1572864
                      type: string
                    reason:
                      description: reason is Demand, LessWaste, MinFree, MinNodes,
                        MaxNodes, Retry or Drifted.
                      maxLength: 1572864
                      type: string
                    time:
                      description: time is when it was made.
                      format: date-time
                      maxLength: 64
                      pattern: ^[0-9-]{10}T[0-9:]{8}(\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                      type: string
                    to:
                      description: to names the new profile.
                      maxLength: 1572864
                      type: string
                  required:
                  - id
                  - message
                  - node
                  - reason
                  - time
                  - to
                  type: object
                maxItems: 262144
                type: array
                x-kubernetes-list-type: atomic
              nodes:
                description: nodes is the number of nodes that the policy may change.
                format: int32
                maximum: 2147483647
                minimum: -2147483648
                type: integer
              observedGeneration:
                description: observedGeneration is the generation that this status
                  describes.
                format: int64
                maximum: 9007199254740991
                minimum: -9007199254740991
                type: integer
              phase:
                description: phase is Active, Recommending, Stopped or Invalid.
                maxLength: 1572864
                type: string
              profiles:
                description: profiles counts the nodes that have each profile, or
                  are getting it.
                items:
                  description: ProfileCount is how many nodes have a profile.
                  properties:
                    name:
                      description: name is the name of the PartitioningProfile.
                      maxLength: 1572864
                      type: string
                    nodes:
                      description: nodes is the number of nodes that have the profile,
                        or are getting it.
                      format: int32
                      maximum: 2147483647
                      minimum: -2147483648
                      type: integer
                  required:
                  - name
                  - nodes
                  type: object
                maxItems: 262144
                type: array
                x-kubernetes-list-type: atomic
              prospects:
                description: |-
                  prospects list the layouts that the policy could give its nodes. Kaiwo uses them to let work wait for devices
                  that do not exist yet.
                items:
                  description: Prospect is a set of nodes with the same hardware,
                    and the layouts that the policy could give them.
                  properties:
                    layouts:
                      description: layouts has one for each profile that suits the
                        nodes.
                      items:
                        description: Layout is the devices that a node would have
                          under one profile.
                        properties:
                          devices:
                            description: devices are those of one node.
                            items:
                              description: Devices is one type of device in a node,
                                and how many of it there are.
                              properties:
                                count:
                                  description: count is how many the node has.
                                  format: int64
                                  maximum: 9007199254740991
                                  minimum: 1
                                  type: integer
                                isolated:
                                  description: isolated is true if a process can use
                                    only one such device, as with MIG, so that their
                                    memory does not add up.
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
                                  description: perGpu is the number of such devices
                                    into which one whole GPU is split.
                                  format: int64
                                  maximum: 9007199254740991
                                  minimum: 1
                                  type: integer
                                resource:
                                  description: resource is what a container requests.
                                  maxLength: 1572864
                                  type: string
                                unreserved:
                                  description: unreserved is true for shares of a
                                    GPU that are promised none of its memory, as with
                                    time-slicing.
                                  type: boolean
                                vendor:
                                  description: vendor is the maker of the GPU, such
                                    as amd.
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
                          maxNodes:
                            description: maxNodes is the most nodes that could have
                              the profile at once, given the bounds of all profiles.
                            format: int32
                            maximum: 2147483647
                            minimum: -2147483648
                            type: integer
                          profile:
                            description: profile names the PartitioningProfile.
                            maxLength: 1572864
                            type: string
                        required:
                        - devices
                        - maxNodes
                        - profile
                        type: object
                      maxItems: 262144
                      type: array
                      x-kubernetes-list-type: atomic
                    nodes:
                      description: nodes are the names of the nodes.
                      items:
                        maxLength: 1572864
                        type: string
                      maxItems: 262144
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - layouts
                  - nodes
                  type: object
                maxItems: 262144
                type: array
                x-kubernetes-list-type: atomic
              recommendations:
                description: recommendations are the first changes that a recommendOnly
                  policy would make now.
                items:
                  description: Change gives one node another profile.
                  properties:
                    emptyFirst:
                      description: emptyFirst is true if the node has work. New work
                        is kept off it until that has ended.
                      type: boolean
                    from:
                      description: from names the node's present profile. It is empty
                        if the node has none of the policy's profiles.
                      maxLength: 1572864
                      type: string
                    message:
                      description: message names the waiting work, or the bound, that
                        calls for the change.
                      maxLength: 1572864
                      type: string
                    node:
                      description: node is the node's name.
                      maxLength: 1572864
                      type: string
                    reason:
                      description: reason is Demand, LessWaste, MinFree, MinNodes,
                        MaxNodes, Retry or Drifted.
                      maxLength: 1572864
                      type: string
                    to:
                      description: to names the new profile.
                      maxLength: 1572864
                      type: string
                  required:
                  - message
                  - node
                  - reason
                  - to
                  type: object
                maxItems: 262144
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: metadata.name must be at most 56 characters, since it becomes part
            of a label
          rule: size(self.metadata.name) <= 56
    served: true
    storage: true
    subresources:
      status: {}
