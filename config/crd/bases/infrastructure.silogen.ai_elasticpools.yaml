---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.20.1
  name: elasticpools.infrastructure.silogen.ai
spec:
  group: infrastructure.silogen.ai
  names:
    kind: ElasticPool
    listKind: ElasticPoolList
    plural: elasticpools
    shortNames:
    - gpupool
    singular: elasticpool
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.node.gpu.model
      name: Model
      type: string
    - jsonPath: .spec.node.gpu.count
      name: GPUs
      type: integer
    - jsonPath: .status.nodes
      name: Nodes
      type: integer
    - jsonPath: .spec.maxNodes
      name: Max
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="NodesMatch")].status
      name: Match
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
          ElasticPool declares a pool of alike nodes that an autoscaler grows and shrinks. Kaiwo then knows its shape while it has no nodes, and
          gives it the flavor elastic-<name> with quota for maxNodes.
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
            description: spec describes the nodes that the autoscaler makes.
            properties:
              maxNodes:
                description: maxNodes is for how many nodes the pool has quota. Give
                  the autoscaler the same limit.
                format: int32
                maximum: 5000
                minimum: 1
                type: integer
              node:
                description: node is what pods can use on one node, beside its DaemonSets.
                properties:
                  cpu:
                    anyOf:
                    - type: integer
                    - type: string
                    description: cpu is a number of CPUs, such as 94 or "94500m".
                    maxLength: 64
                    maximum: 2147483647
                    minimum: -2147483648
                    x-kubernetes-int-or-string: true
                  gpu:
                    description: gpu describes the node's GPUs. Leave it out for a
                      pool of CPU nodes.
                    properties:
                      count:
                        description: count is how many devices a node has.
                        format: int32
                        maximum: 1024
                        minimum: 1
                        type: integer
                      model:
                        description: model is that of the GPUs, such as h100.
                        maxLength: 253
                        minLength: 1
                        type: string
                      vendor:
                        description: vendor is amd, nvidia or intel. It defaults to
                          the maker of the model.
                        maxLength: 63
                        type: string
                      vram:
                        anyOf:
                        - type: integer
                        - type: string
                        description: vram is the memory of one device, with a unit.
                          It defaults to that of the model, if it comes in one size.
                        maxLength: 64
                        maximum: 2147483647
                        minimum: -2147483648
                        x-kubernetes-int-or-string: true
                    required:
                    - count
                    - model
                    type: object
                  memory:
                    anyOf:
                    - type: integer
                    - type: string
                    description: memory is a size with a unit, such as 1000Gi.
                    maxLength: 64
                    maximum: 2147483647
                    minimum: -2147483648
                    x-kubernetes-int-or-string: true
                  resources:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      maxLength: 64
                      maximum: 2147483647
                      minimum: -2147483648
                      x-kubernetes-int-or-string: true
                    description: resources are any others that pods may ask for, such
                      as vpc.amazonaws.com/efa or hugepages-2Mi.
                    maxProperties: 16
                    type: object
                  taints:
                    description: taints are those that the nodes keep. Leave out those
                      that go once a node has started.
                    items:
                      description: ElasticTaint is a taint that the nodes of an ElasticPool
                        have.
                      properties:
                        effect:
                          description: effect is NoSchedule, PreferNoSchedule or NoExecute.
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                        key:
                          description: key is the taint's key.
                          maxLength: 317
                          type: string
                        value:
                          description: value is the taint's value.
                          maxLength: 63
                          type: string
                      required:
                      - effect
                      - key
                      type: object
                    maxItems: 7
                    type: array
                    x-kubernetes-list-type: atomic
                required:
                - cpu
                - memory
                type: object
              nodeLabels:
                additionalProperties:
                  maxLength: 4096
                  type: string
                description: 'nodeLabels are labels that the pool''s nodes have from
                  birth, and that no other node has all of, such as karpenter.sh/nodepool:
                  h100.'
                maxProperties: 8
                minProperties: 1
                type: object
              startTimeout:
                default: 20m
                description: startTimeout is how long work waits for a node before
                  it tries its other choices. The pool is then passed over for a while.
                maxLength: 24
                type: string
                x-kubernetes-validations:
                - message: must be a time with a unit of s, m or h, such as 90s, 15m
                    or 48h
                  rule: self.matches('^([0-9]{1,5}([.][0-9]+)?(ms|s|m|h))+$')
            required:
            - maxNodes
            - node
            - nodeLabels
            type: object
          status:
            description: status counts the pool's nodes, and says whether they are
              as declared.
            properties:
              conditions:
                description: conditions has Ready, which says whether the pool takes
                  work, and NodesMatch.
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
              flavor:
                description: flavor names the pool's ResourceFlavor. It is empty if
                  the pool has none.
                maxLength: 1572864
                type: string
              nodes:
                description: nodes counts the nodes that the pool has now.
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
              passedOverUntil:
                description: passedOverUntil is set after the pool has failed to deliver
                  a node in time. Until then it gets no work that needs a new one.
                format: date-time
                maxLength: 64
                pattern: ^[0-9-]{10}T[0-9:]{8}(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                type: string
              readyNodes:
                description: readyNodes counts those that take work.
                format: int32
                maximum: 2147483647
                minimum: -2147483648
                type: integer
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: metadata.name must be at most 55 characters, since it becomes part
            of a label
          rule: size(self.metadata.name) <= 55
    served: true
    storage: true
    subresources:
      status: {}
