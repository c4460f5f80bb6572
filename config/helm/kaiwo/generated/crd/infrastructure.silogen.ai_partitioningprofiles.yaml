---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.20.1
  name: partitioningprofiles.infrastructure.silogen.ai
spec:
  group: infrastructure.silogen.ai
  names:
    kind: PartitioningProfile
    listKind: PartitioningProfileList
    plural: partitioningprofiles
    shortNames:
    - gpuprofile
    singular: partitioningprofile
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.amd.compute
      name: Compute
      type: string
    - jsonPath: .spec.amd.memory
      name: Memory
      type: string
    - jsonPath: .spec.nvidia.migConfig
      name: MIG
      type: string
    - jsonPath: .spec.nvidia.devicePluginConfig
      name: Sharing
      type: string
    - jsonPath: .spec['profileName','dcmProfileName']
      name: Profile Name
      type: string
    - jsonPath: .spec['displayName','description']
      name: Description
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: PartitioningProfile says how to split a node's GPUs. A PartitioningPlan
          applies it to nodes.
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
            description: spec describes a layout, or names one that a vendor's partition
              manager has.
            properties:
              amd:
                description: amd describes the layout of every GPU in the node. Kaiwo
                  adds it to DCM's ConfigMap.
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
                description: dcmProfileName is another spelling of profileName, for
                  AMD nodes only.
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
                description: nvidia names configs of NVIDIA's MIG manager and device
                  plugin.
                properties:
                  devicePluginConfig:
                    description: devicePluginConfig is a key of the device plugin's
                      ConfigMap, which turns time-slicing or MPS on or off.
                    maxLength: 63
                    pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                    type: string
                  migConfig:
                    description: migConfig is a config of the MIG manager, such as
                      all-1g.10gb, all-balanced or all-disabled.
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
                description: 'targetSelector guards against misuse: a node that it
                  does not match is skipped.'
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
            type: object
            x-kubernetes-validations:
            - message: set either amd or nvidia, to describe a layout, or profileName,
                to name one in the vendor's ConfigMap
              rule: '[has(self.amd), has(self.nvidia), has(self.profileName) || has(self.dcmProfileName)].exists_one(given,
                given)'
            - message: profileName and dcmProfileName are one field; keep profileName
              rule: '!has(self.profileName) || !has(self.dcmProfileName) || self.profileName
                == self.dcmProfileName'
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
