---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.20.1
  name: kaiwoservices.kaiwo.silogen.ai
spec:
  group: kaiwo.silogen.ai
  names:
    categories:
    - kaiwo
    kind: KaiwoService
    listKind: KaiwoServiceList
    plural: kaiwoservices
    singular: kaiwoservice
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.status
      name: Status
      type: string
    - jsonPath: .status.replicas
      name: Replicas
      type: integer
    - jsonPath: .status.gpu.count
      name: GPUs
      type: integer
    - jsonPath: .status.gpu.vramPerGpu
      name: vRAM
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
        description: KaiwoService is work that keeps running in a Kueue queue, on
          the GPUs that suit it best.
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
            description: spec says what to run and what it needs.
            properties:
              clusterQueue:
                description: clusterQueue is the Kueue ClusterQueue to run in. It
                  defaults to the operator's default queue.
                maxLength: 4096
                type: string
              dangerous:
                description: dangerous leaves a generated pod's user and group to
                  the image. Otherwise they are 1000, or those of OpenShift's range.
                type: boolean
              deployment:
                description: deployment is a whole apps/v1 Deployment to start from.
                  Its apiVersion, kind and metadata are optional.
                maxProperties: 256
                type: object
                x-kubernetes-preserve-unknown-fields: true
              duration:
                description: |-
                  duration is how long the workload may run, in all its spells together, before Kaiwo may end it. Kaiwo ends it only if
                  that lets GPU work that waits in its queue start. It is a time such as 90m, 48h or 2d; days are stored as hours.
                maxLength: 24
                type: string
                x-kubernetes-validations:
                - message: must be a time with a unit of s, m, h or d, such as 90m,
                    48h or 2d
                  rule: self.matches('^([0-9]{1,5}([.][0-9]+)?(ms|s|m|h))+$')
              entrypoint:
                description: |-
                  entrypoint is a script for the workload container. It runs in the
                  interpreter of its shebang line, else in /bin/sh. On Ray it is the RayJob's entrypoint.
                maxLength: 262144
                type: string
              env:
                description: env is added to every container. A container's own value
                  wins.
                items:
                  description: EnvVar represents an environment variable present in
                    a Container.
                  properties:
                    name:
                      description: |-
                        Name of the environment variable.
                        May consist of any printable ASCII characters except '='.
                      maxLength: 4096
                      type: string
                    value:
                      description: |-
                        Variable references $(VAR_NAME) are expanded
                        using the previously defined environment variables in the container and
                        any service environment variables. If a variable cannot be resolved,
                        the reference in the input string will be unchanged. Double $$ are reduced
                        to a single $, which allows for escaping the $(VAR_NAME) syntax: i.e.
                        "$$(VAR_NAME)" will produce the string literal "$(VAR_NAME)".
                        Escaped references will never be expanded, regardless of whether the variable
                        exists or not.
                        Defaults to "".
                      maxLength: 262144
                      type: string
                    valueFrom:
                      description: Source for the environment variable's value. Cannot
                        be used if value is not empty.
                      properties:
                        configMapKeyRef:
                          description: Selects a key of a ConfigMap.
                          properties:
                            key:
                              description: The key to select.
                              maxLength: 4096
                              type: string
                            name:
                              default: ""
                              description: |-
                                Name of the referent.
                                This field is effectively required, but due to backwards compatibility is
                                allowed to be empty. Instances of this type with an empty value here are
                                almost certainly wrong.
                                More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                              maxLength: 4096
                              type: string
                            optional:
                              description: Specify whether the ConfigMap or its key
                                must be defined
                              type: boolean
                          required:
                          - key
                          type: object
                          x-kubernetes-map-type: atomic
                        fieldRef:
                          description: |-
                            Selects a field of the pod: supports metadata.name, metadata.namespace, `metadata.labels['<KEY>']`, `metadata.annotations['<KEY>']`,
                            spec.nodeName, spec.serviceAccountName, status.hostIP, status.podIP, status.podIPs.
                          properties:
                            apiVersion:
                              description: Version of the schema the FieldPath is
                                written in terms of, defaults to "v1".
                              maxLength: 4096
                              type: string
                            fieldPath:
                              description: Path of the field to select in the specified
                                API version.
                              maxLength: 4096
                              type: string
                          required:
                          - fieldPath
                          type: object
                          x-kubernetes-map-type: atomic
                        fileKeyRef:
                          description: |-
                            FileKeyRef selects a key of the env file.
                            Requires the EnvFiles feature gate to be enabled.
                          properties:
                            key:
                              description: |-
                                The key within the env file. An invalid key will prevent the pod from starting.
                                The keys defined within a source may consist of any printable ASCII characters except '='.
                                During Alpha stage of the EnvFiles feature gate, the key size is limited to 128 characters.
                              maxLength: 4096
                              type: string
                            optional:
                              default: false
                              description: |-
                                Specify whether the file or its key must be defined. If the file or key
                                does not exist, then the env var is not published.
                                If optional is set to true and the specified key does not exist,
                                the environment variable will not be set in the Pod's containers.

                                If optional is set to false and the specified key does not exist,
                                an error will be returned during Pod creation.
                              type: boolean
                            path:
                              description: |-
                                The path within the volume from which to select the file.
                                Must be relative and may not contain the '..' path or start with '..'.
                              maxLength: 4096
                              type: string
                            volumeName:
                              description: The name of the volume mount containing
                                the env file.
                              maxLength: 4096
                              type: string
                          required:
                          - key
                          - path
                          - volumeName
                          type: object
                          x-kubernetes-map-type: atomic
                        resourceFieldRef:
                          description: |-
                            Selects a resource of the container: only resources limits and requests
                            (limits.cpu, limits.memory, limits.ephemeral-storage, requests.cpu, requests.memory and requests.ephemeral-storage) are currently supported.
                          properties:
                            containerName:
                              description: 'Container name: required for volumes,
                                optional for env vars'
                              maxLength: 4096
                              type: string
                            divisor:
                              anyOf:
                              - type: integer
                              - type: string
                              description: Specifies the output format of the exposed
                                resources, defaults to "1"
                              maxLength: 64
                              maximum: 9007199254740991
                              minimum: -9007199254740991
                              pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                              x-kubernetes-int-or-string: true
                            resource:
                              description: 'Required: resource to select'
                              maxLength: 4096
                              type: string
                          required:
                          - resource
                          type: object
                          x-kubernetes-map-type: atomic
                        secretKeyRef:
                          description: Selects a key of a secret in the pod's namespace
                          properties:
                            key:
                              description: The key of the secret to select from.  Must
                                be a valid secret key.
                              maxLength: 4096
                              type: string
                            name:
                              default: ""
                              description: |-
                                Name of the referent.
                                This field is effectively required, but due to backwards compatibility is
                                allowed to be empty. Instances of this type with an empty value here are
                                almost certainly wrong.
                                More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                              maxLength: 4096
                              type: string
                            optional:
                              description: Specify whether the Secret or its key must
                                be defined
                              type: boolean
                          required:
                          - key
                          type: object
                          x-kubernetes-map-type: atomic
                      type: object
                  required:
                  - name
                  type: object
                maxItems: 2048
                type: array
                x-kubernetes-list-type: atomic
              gpuModels:
                description: gpuModels is the older form of gpuResources.models.
                items:
                  maxLength: 4096
                  type: string
                maxItems: 64
                type: array
                x-kubernetes-list-type: atomic
              gpuResources:
                description: gpuResources says which GPUs each replica needs.
                properties:
                  allowPartitions:
                    description: |-
                      allowPartitions accepts, beside whole GPUs, one partition that holds totalVram. It cannot stand beside
                      partitioned, shared or a count above 1.
                    type: boolean
                  allowedCounts:
                    description: allowedCounts limits the number of devices, such
                      as [1, 2, 4, 8] for tensor parallelism.
                    items:
                      format: int32
                      maximum: 2147483647
                      minimum: -2147483648
                      type: integer
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                  container:
                    description: |-
                      container names the container that gets the devices. It defaults to the only one that asks for a GPU, else to
                      the one in the annotation kubectl.kubernetes.io/default-container, else to the first that is no known sidecar.
                    maxLength: 4096
                    type: string
                  count:
                    description: |-
                      count is the number of devices; 0 means none. Unset, it is the fewest
                      that hold totalVram, or 1.
                    format: int32
                    maximum: 2147483647
                    minimum: -2147483648
                    type: integer
                  minVramPerGpu:
                    anyOf:
                    - type: integer
                    - type: string
                    description: minVramPerGpu is the smallest acceptable device,
                      with a unit.
                    maxLength: 64
                    maximum: 2147483647
                    minimum: -2147483648
                    x-kubernetes-int-or-string: true
                  models:
                    description: models accepts any of these, such as mi300x or "AMD
                      Instinct MI300X".
                    items:
                      maxLength: 4096
                      type: string
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                  partitioned:
                    description: partitioned asks for partitions of GPUs only. By
                      default only whole GPUs are used.
                    type: boolean
                  shared:
                    description: |-
                      shared asks for one time-sliced or MPS share of a device. A time-sliced
                      share reserves no memory.
                    type: boolean
                  totalVram:
                    anyOf:
                    - type: integer
                    - type: string
                    description: |-
                      totalVram is the GPU memory needed, with a unit: 230Gi, 80 GB, 1.5Ti.
                      Kaiwo picks the devices that waste the least of it.
                    maxLength: 64
                    maximum: 2147483647
                    minimum: -2147483648
                    x-kubernetes-int-or-string: true
                  tuning:
                    description: tuning names a Skyhook or NodeWright resource. Only
                      nodes on which it is complete are used.
                    maxLength: 4096
                    type: string
                  vendor:
                    description: |-
                      vendor is amd, nvidia or intel. It defaults to the vendor of models, else to any
                      for which the workload has one of its images, else to the operator's defaultGpuVendor.
                    maxLength: 4096
                    type: string
                type: object
              gpuVendor:
                description: gpuVendor is the older form of gpuResources.vendor.
                maxLength: 4096
                type: string
              gpus:
                description: |-
                  gpus is the older way to ask: a total, which is spread over as few
                  replicas as the nodes allow. 0 means none.
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              gpusPerReplica:
                description: gpusPerReplica is the older form of gpuResources.count.
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              image:
                description: image is for containers without one. It defaults to the
                  operator's default image.
                maxLength: 4096
                type: string
              imagePullSecrets:
                description: imagePullSecrets are added to those of the pod.
                items:
                  description: |-
                    LocalObjectReference contains enough information to let you locate the
                    referenced object inside the same namespace.
                  properties:
                    name:
                      default: ""
                      description: |-
                        Name of the referent.
                        This field is effectively required, but due to backwards compatibility is
                        allowed to be empty. Instances of this type with an empty value here are
                        almost certainly wrong.
                        More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                      maxLength: 4096
                      type: string
                  type: object
                  x-kubernetes-map-type: atomic
                maxItems: 256
                type: array
                x-kubernetes-list-type: atomic
              images:
                additionalProperties:
                  description: Image is a reference to a container image.
                  maxLength: 1024
                  type: string
                description: |-
                  images takes the place of image, with one for each vendor: amd, nvidia or intel. The work may run on the GPUs of any of
                  these vendors, and gets that one's image.
                maxProperties: 8
                type: object
              podTemplateSpecLabels:
                additionalProperties:
                  maxLength: 4096
                  type: string
                description: podTemplateSpecLabels are extra labels for the pods.
                maxProperties: 256
                type: object
              preferredTopologyLabel:
                description: |-
                  preferredTopologyLabel keeps the GPU pods within one domain of this level,
                  such as kaiwo.silogen.ai/topology.rack, where that is possible.
                maxLength: 4096
                type: string
              priorityClass:
                description: priorityClass names a Kueue WorkloadPriorityClass.
                maxLength: 4096
                type: string
              ray:
                description: 'ray runs the workload on Ray: as a RayJob or a RayService,
                  with the GPUs on its workers.'
                type: boolean
              rayService:
                description: rayService is a whole RayService to start from. It implies
                  ray.
                maxProperties: 256
                type: object
                x-kubernetes-preserve-unknown-fields: true
              replicas:
                description: |-
                  replicas is the number of Deployment pods or Ray workers. It defaults to
                  the embedded object's value, else 1.
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              requiredTopologyLabel:
                description: |-
                  requiredTopologyLabel keeps the GPU pods within one domain of this level, and waits until that is possible. It
                  wins over preferredTopologyLabel.
                maxLength: 4096
                type: string
              resources:
                description: |-
                  resources supplies the requests and limits that a container lacks, key by key. Where neither gives any, the
                  workload container gets 4 CPU and 32Gi per whole GPU, or 2 CPU and 16Gi without GPUs, as far as the node and the namespace allow.
                properties:
                  claims:
                    description: |-
                      Claims lists the names of resources, defined in spec.resourceClaims,
                      that are used by this container.

                      This field depends on the
                      DynamicResourceAllocation feature gate.

                      This field is immutable. It can only be set for containers.
                    items:
                      description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                      properties:
                        name:
                          description: |-
                            Name must match the name of one entry in pod.spec.resourceClaims of
                            the Pod where this field is used. It makes that resource available
                            inside a container.
                          maxLength: 4096
                          type: string
                        request:
                          description: |-
                            Request is the name chosen for a request in the referenced claim.
                            If empty, everything from the claim is made available, otherwise
                            only the result of this request.
                          maxLength: 4096
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 256
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  limits:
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
                      Limits describes the maximum amount of compute resources allowed.
                      More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                    maxProperties: 32
                    type: object
                  requests:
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
                      Requests describes the minimum amount of compute resources required.
                      If Requests is omitted for a container, it defaults to Limits if that is explicitly specified,
                      otherwise to an implementation-defined value. Requests cannot exceed Limits.
                      More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                    maxProperties: 32
                    type: object
                type: object
              secretVolumes:
                description: secretVolumes mounts Secrets in every container.
                items:
                  description: SecretVolume mounts a Secret in every container.
                  properties:
                    key:
                      description: key picks one key of the Secret; by default all
                        are mounted.
                      maxLength: 4096
                      type: string
                    mountPath:
                      description: mountPath is where the Secret is mounted.
                      maxLength: 4096
                      type: string
                    name:
                      description: name is the name of the volume in the pod.
                      maxLength: 4096
                      type: string
                    secretName:
                      description: secretName names the Secret.
                      maxLength: 4096
                      type: string
                    subPath:
                      description: subPath makes mountPath that one file, instead
                        of a folder.
                      maxLength: 4096
                      type: string
                  required:
                  - mountPath
                  - name
                  - secretName
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-list-type: atomic
              serveConfigV2:
                description: serveConfigV2 is Ray Serve's configuration, as YAML.
                  An edit to it restarts no pod.
                maxLength: 65536
                type: string
              storage:
                description: storage asks for volumes that live as long as the workload.
                properties:
                  accessMode:
                    description: accessMode defaults to ReadWriteMany.
                    enum:
                    - ReadWriteOnce
                    - ReadOnlyMany
                    - ReadWriteMany
                    - ReadWriteOncePod
                    type: string
                  data:
                    description: data is the PersistentVolumeClaim <name>-data, mounted
                      at /workload by default.
                    properties:
                      download:
                        additionalProperties:
                          items:
                            maxProperties: 256
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          maxItems: 256
                          type: array
                        description: download is not supported, and is refused when
                          storage is enabled.
                        maxProperties: 256
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      mountPath:
                        description: mountPath is where the volume is mounted in every
                          container.
                        maxLength: 4096
                        type: string
                      storageSize:
                        anyOf:
                        - type: integer
                        - type: string
                        description: storageSize is the size of the volume, such as
                          100Gi.
                        maxLength: 64
                        maximum: 2147483647
                        minimum: -2147483648
                        x-kubernetes-int-or-string: true
                    type: object
                  huggingFace:
                    description: huggingFace is the PersistentVolumeClaim <name>-hf,
                      mounted at /hf_cache by default. HF_HOME points to it.
                    properties:
                      mountPath:
                        description: mountPath is where the volume is mounted in every
                          container.
                        maxLength: 4096
                        type: string
                      preCacheRepos:
                        description: preCacheRepos is not supported, and is refused
                          when storage is enabled.
                        items:
                          maxProperties: 256
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                        type: array
                        x-kubernetes-list-type: atomic
                      storageSize:
                        anyOf:
                        - type: integer
                        - type: string
                        description: storageSize is the size of the volume, such as
                          100Gi.
                        maxLength: 64
                        maximum: 2147483647
                        minimum: -2147483648
                        x-kubernetes-int-or-string: true
                    type: object
                  storageClassName:
                    description: storageClassName defaults to the cluster's default
                      class.
                    maxLength: 4096
                    type: string
                  storageEnabled:
                    description: storageEnabled must be true, or the rest of this
                      block does nothing.
                    type: boolean
                type: object
              user:
                description: user is who submitted the work. It becomes the label
                  kaiwo.silogen.ai/user, with "-" for "@".
                maxLength: 4096
                type: string
              version:
                description: version is free text for the submitter.
                maxLength: 4096
                type: string
            type: object
          status:
            description: status says how the service stands, and what it waits for.
            properties:
              child:
                description: child identifies the Job, Deployment, RayJob or RayService
                  that runs the workload.
                properties:
                  creating:
                    description: creating is when Kaiwo began to make a child. While
                      it is set, uid is that of the one before, or empty.
                    format: date-time
                    maxLength: 64
                    pattern: ^[0-9-]{10}T[0-9:]{8}(\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                    type: string
                  disrupted:
                    description: disrupted is when the cluster last evicted one of
                      the child's pods. If the child fails soon after, it is made
                      again.
                    format: date-time
                    maxLength: 64
                    pattern: ^[0-9-]{10}T[0-9:]{8}(\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                    type: string
                  replacing:
                    description: replacing is set before Kaiwo deletes the child in
                      order to make another.
                    type: boolean
                  runningSince:
                    description: runningSince is when the child last began to run.
                      It is unset while it does not.
                    format: date-time
                    maxLength: 64
                    pattern: ^[0-9-]{10}T[0-9:]{8}(\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                    type: string
                  uid:
                    description: uid is the UID of the child.
                    maxLength: 1572864
                    type: string
                required:
                - uid
                type: object
              completionTime:
                description: completionTime is when the workload finished.
                format: date-time
                maxLength: 64
                pattern: ^[0-9-]{10}T[0-9:]{8}(\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                type: string
              conditions:
                description: conditions are Schedulable, Ready and Preemptable. While
                  the workload waits, Ready says what for.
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
              duration:
                description: duration is the seconds that the workload has run, without
                  its waits. While it runs, add the time since child.runningSince.
                format: int64
                maximum: 9007199254740991
                minimum: -9007199254740991
                type: integer
              gpu:
                description: gpu describes the devices that Kaiwo chose for the request,
                  and once it is admitted those that it got.
                properties:
                  affinity:
                    description: affinity is added to every required node affinity
                      term of the pod.
                    items:
                      description: |-
                        A node selector requirement is a selector that contains values, a key, and an operator
                        that relates the key and values.
                      properties:
                        key:
                          description: The label key that the selector applies to.
                          maxLength: 1572864
                          type: string
                        operator:
                          description: |-
                            Represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists, DoesNotExist. Gt, and Lt.
                          maxLength: 1572864
                          type: string
                        values:
                          description: |-
                            An array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. If the operator is Gt or Lt, the values
                            array must have a single element, which will be interpreted as an integer.
                            This array is replaced during a strategic merge patch.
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
                  count:
                    description: count is the number of devices per replica.
                    format: int32
                    maximum: 2147483647
                    minimum: -2147483648
                    type: integer
                  defaults:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      maxLength: 64
                      maximum: 9007199254740991
                      minimum: -9007199254740991
                      pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                      x-kubernetes-int-or-string: true
                    description: defaults are the CPU and memory that go with the
                      devices, for a workload container that states none.
                    maxProperties: 262144
                    type: object
                  deviceClass:
                    description: |-
                      deviceClass is set if the devices are claimed through Dynamic Resource
                      Allocation. The resource is then only the name of their quota.
                    maxLength: 1572864
                    type: string
                  flavor:
                    description: |-
                      flavor is the ResourceFlavor that admitted the work. It is unset while the work waits. If the replicas are in several, it is
                      the one with the smallest devices.
                    maxLength: 253
                    type: string
                  flavors:
                    description: flavors are those that fitted when the choice was
                      made.
                    items:
                      maxLength: 1572864
                      type: string
                    maxItems: 262144
                    type: array
                    x-kubernetes-list-type: atomic
                  kind:
                    description: kind is whole, partitioned or shared. If several
                      kinds would do, it is that of the smallest device until the
                      work is admitted.
                    maxLength: 1572864
                    type: string
                  model:
                    description: model is that of the devices in that flavor, such
                      as mi300x.
                    maxLength: 253
                    type: string
                  replicas:
                    description: replicas is the number of pods that get count devices
                      each.
                    format: int32
                    maximum: 2147483647
                    minimum: -2147483648
                    type: integer
                  resource:
                    description: resource is what the container requests, such as
                      amd.com/gpu.
                    maxLength: 1572864
                    type: string
                  vendor:
                    description: vendor is the maker of the devices, such as amd.
                    maxLength: 1572864
                    type: string
                  vramPerGpu:
                    description: vramPerGpu is the memory of one device. If several
                      sizes would do, it is the smallest until the work is admitted.
                    maxLength: 1572864
                    type: string
                  waste:
                    description: waste is the memory per replica beyond totalVram.
                    maxLength: 1572864
                    type: string
                required:
                - count
                - kind
                - resource
                - vendor
                type: object
              gpuSeconds:
                description: |-
                  gpuSeconds is the physical GPUs that the workload has held, times the seconds for which it held them. A partition or a share
                  counts as its fraction of a GPU. While it holds any, add those of holding for the time since holding.since.
                format: int64
                maximum: 9007199254740991
                minimum: 0
                type: integer
              holding:
                description: holding is set while Kueue has admitted the workload.
                properties:
                  admittedAt:
                    description: admittedAt is when Kueue admitted the workload. It
                      is unset for a Deployment, whose pods are admitted one by one.
                    format: date-time
                    maxLength: 64
                    pattern: ^[0-9-]{10}T[0-9:]{8}(\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                    type: string
                  milliGpus:
                    description: milliGpus is the number of physical GPUs, in thousandths.
                    format: int64
                    maximum: 1000000000
                    minimum: 0
                    type: integer
                  pastSeconds:
                    description: |-
                      pastSeconds is what Kueue had then counted for earlier admissions. Its next count tells how long this one lasted, even if
                      Kaiwo was down at its end.
                    format: int32
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  since:
                    description: since is the moment up to which gpuSeconds is counted.
                    format: date-time
                    maxLength: 64
                    pattern: ^[0-9-]{10}T[0-9:]{8}(\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                    type: string
                required:
                - since
                type: object
              lastPreemption:
                description: lastPreemption says what last preempted the workload
                  or one of its pods, and why.
                properties:
                  at:
                    description: at is when it happened.
                    format: date-time
                    maxLength: 64
                    pattern: ^[0-9-]{10}T[0-9:]{8}(\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                    type: string
                  message:
                    description: message says what preempted the workload, and why.
                      Work in another namespace is given only by its UID and its ClusterQueue.
                    maxLength: 1024
                    type: string
                  reason:
                    description: reason is Kueue's, such as InClusterQueue or InCohortReclamation.
                    maxLength: 1024
                    type: string
                required:
                - at
                - message
                - reason
                type: object
              moves:
                description: moves counts how often Kaiwo switched the workload to
                  other devices while it waited.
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
              replicas:
                description: replicas is the number of pods that exist.
                format: int32
                maximum: 2147483647
                minimum: -2147483648
                type: integer
              retry:
                description: retry is set from when the workload gives its quota back
                  because its pods cannot start, until they run.
                properties:
                  at:
                    description: at is when the workload tries again. It is unset
                      once it has.
                    format: date-time
                    maxLength: 64
                    pattern: ^[0-9-]{10}T[0-9:]{8}(\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                    type: string
                  attempts:
                    description: attempts counts how often in a row they could not.
                    format: int32
                    maximum: 2147483647
                    minimum: -2147483648
                    type: integer
                required:
                - attempts
                type: object
              selector:
                description: selector selects those pods.
                maxLength: 1572864
                type: string
              startTime:
                description: startTime is when the pods first ran.
                format: date-time
                maxLength: 64
                pattern: ^[0-9-]{10}T[0-9:]{8}(\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                type: string
              status:
                description: |-
                  status is PENDING, STARTING, RUNNING, COMPLETE, ERROR (which may recover),
                  FAILED, TERMINATING or TERMINATED.
                maxLength: 1572864
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
