apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: None
    resources:
      - group: coordination.k8s.io
        resources: [leases]
  - level: Metadata
    users: ["system:serviceaccount:kaiwo-system:kaiwo-operator"]
    verbs: [create, update, patch, delete, deletecollection]
