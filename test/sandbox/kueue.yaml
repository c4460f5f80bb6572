apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
namespace: kueue-system
webhook:
  host: 127.0.0.1
  port: %d
  certDir: %q
health:
  healthProbeBindAddress: "0"
metrics:
  bindAddress: "0"
leaderElection:
  leaderElect: false
clientConnection:
  qps: 500
  burst: 1000
controller:
  groupKindConcurrency:
    Job.batch: 5
    Pod: 5
    Workload.kueue.x-k8s.io: 5
featureGates:
  VisibilityOnDemand: false
  %s
resources:
  deviceClassMappings:
    - {name: gpu.amd.com/dra, deviceClassNames: [gpu.amd.com]}
    - {name: gpu.intel.com/dra, deviceClassNames: [gpu.intel.com]}
    - {name: gpu.nvidia.com/dra, deviceClassNames: [gpu.nvidia.com]}
    - {name: mig.nvidia.com/dra, deviceClassNames: [mig.nvidia.com]}
integrations:
  frameworks: [batch/job, pod, deployment, statefulset, ray.io/rayjob, ray.io/raycluster, ray.io/rayservice%s]
