# The schema of the chart's values. `make generate` adds that of the settings, and writes ../kaiwo/values.schema.json.
$schema: http://json-schema.org/draft-07/schema#
type: object
additionalProperties: false
# Newer values are not required, since `helm upgrade --reuse-values` does not bring their defaults.
required: [image, replicas, certManager]
definitions:
  name: {type: string, minLength: 1}
  named: {type: object, required: [name], properties: {name: {$ref: "#/definitions/name"}}}
  strings: {type: object, additionalProperties: {type: string}}
  objects: {type: array, items: {type: object}}
  # templates/_values.tpl checks the form of a quantity and of the image's name, since a schema's error cannot name the fix.
  quantities: {type: [object, "null"], additionalProperties: {type: [string, number, "null"]}}
  switch: {type: object, additionalProperties: false, properties: {enabled: {type: boolean}}}
  labelled:
    type: object
    additionalProperties: false
    properties: {enabled: {type: boolean}, labels: {$ref: "#/definitions/strings"}}
  peers:
    type: array
    items:
      type: object
      additionalProperties: false
      minProperties: 1
      properties: {ipBlock: {type: object}, namespaceSelector: {type: object}, podSelector: {type: object}}
properties:
  # A parent chart passes these two down. The second is for the condition of its dependency on this one.
  global: {type: object}
  enabled: {type: boolean}
  image:
    type: object
    additionalProperties: false
    required: [repository]
    properties:
      repository: {$ref: "#/definitions/name"}
      tag: {type: [string, integer, "null"]}
      digest: {type: string, pattern: "^(sha256:[0-9a-f]{64})?$"}
      pullPolicy: {enum: ["", Always, IfNotPresent, Never]}
  imagePullSecrets: {type: array, items: {$ref: "#/definitions/named"}}
  replicas: {type: integer, minimum: 1}
  priorityClassName: {type: string}
  nodeSelector: {$ref: "#/definitions/strings"}
  affinity:
    type: object
    additionalProperties: false
    properties: {nodeAffinity: {type: object}, podAffinity: {type: object}, podAntiAffinity: {type: object}}
  tolerations: {$ref: "#/definitions/objects"}
  resources:
    type: object
    additionalProperties: false
    properties: {requests: {$ref: "#/definitions/quantities"}, limits: {$ref: "#/definitions/quantities"}}
  podLabels:
    type: object
    additionalProperties: {type: string}
    # The Deployment and the Service select the pods by these.
    properties: {app.kubernetes.io/name: {const: kaiwo}, app.kubernetes.io/component: {const: operator}}
  podAnnotations: {$ref: "#/definitions/strings"}
  env:
    type: array
    items:
      type: object
      additionalProperties: false
      required: [name]
      properties: {name: {$ref: "#/definitions/name"}, value: {type: string}, valueFrom: {type: object}}
  # The operator takes no arguments but flags. The chart's other objects rely on the values that it gives to these ones.
  extraArgs:
    type: array
    items:
      type: string
      pattern: ^--
      not: {pattern: "^--(config|namespace|cert-dir|manage-certs|metrics-auth|(webhook|health-probe|metrics)-bind-address)(=|$)"}
  certManager: {$ref: "#/definitions/switch"}
  partitioning: {$ref: "#/definitions/switch"}
  metrics: {type: object, additionalProperties: false, properties: {authenticate: {type: boolean}}}
  podMonitor:
    type: object
    additionalProperties: false
    properties:
      enabled: {type: boolean}
      labels: {$ref: "#/definitions/strings"}
      interval: {type: string, pattern: "^([0-9]+h)?([0-9]+m)?([0-9]+s)?$"}
  alerts: {$ref: "#/definitions/labelled"}
  dashboard: {$ref: "#/definitions/labelled"}
  networkPolicy:
    type: object
    additionalProperties: false
    properties:
      enabled: {type: boolean}
      webhookFrom: {$ref: "#/definitions/peers"}
      metricsFrom: {$ref: "#/definitions/peers"}
