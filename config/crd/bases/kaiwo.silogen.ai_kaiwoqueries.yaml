---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.20.1
  name: kaiwoqueries.kaiwo.silogen.ai
spec:
  group: kaiwo.silogen.ai
  names:
    kind: KaiwoQuery
    listKind: KaiwoQueryList
    plural: kaiwoqueries
    singular: kaiwoquery
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          KaiwoQuery is how `kaiwo gpus` and `kaiwo explain` ask the operator, for a user who may not read the whole cluster.
          It is created in a dry run, answered on admission, and never stored.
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
            description: spec is the question. An empty one asks for the cluster's
              GPUs.
            properties:
              explain:
                description: explain is a workload in the query's namespace.
                maxProperties: 256
                type: object
                x-kubernetes-preserve-unknown-fields: true
              origin:
                description: origin says from which file the workload was read. It
                  is empty for one that was read from the cluster.
                maxLength: 4096
                type: string
              places:
                description: places asks instead where the namespace's waiting workloads
                  stand in line.
                type: boolean
            type: object
          status:
            description: status is the operator's answer.
            properties:
              problem:
                description: problem says what is wrong with the workload, if there
                  is no report.
                maxLength: 1572864
                type: string
              report:
                description: report is what the command prints as JSON.
                maxLength: 1572864
                type: string
            type: object
        type: object
    served: true
    storage: true
