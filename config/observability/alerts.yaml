apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: kaiwo
spec:
  groups:
    - name: kaiwo
      rules:
        - alert: KaiwoHasNoLeader
          expr: absent(leader_election_master_status{name="kaiwo-operator"} == 1)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No Kaiwo operator leads, so no KaiwoJob starts and quota stands still.
            description: Run `kaiwo doctor`, and read the operator's log.
        - alert: KaiwoAdmissionIsSlow
          expr: histogram_quantile(0.99, sum by (le) (rate(kaiwo_admission_duration_seconds_bucket[10m]))) > 0.5
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: One admission in a hundred takes over half a second.
            description: See whether the operator's pods are short of CPU.
        - alert: KaiwoNodesAreUnreadable
          expr: max(kaiwo_unreadable_nodes) > 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: "{{ $value }} GPU nodes cannot be read, and may have no quota."
            description: "`kaiwo gpus` names them, with the fix."
        - alert: KaiwoNodesHaveLostHardware
          expr: max(kaiwo_degraded_nodes) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "{{ $value }} nodes have fewer GPUs or CPUs, or less memory, than their flavor."
            description: "`kaiwo doctor` names them, with the fix."
        - alert: KaiwoNodesHaveDrifted
          expr: max(kaiwo_drifted_nodes) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "{{ $value }} nodes have lost the layout that a plan or policy gave them."
            description: "`kaiwo partition status` names them, with the fix."
        - alert: KaiwoPoolIsOutOfService
          expr: max by (flavor) (kaiwo_pool_devices{state="usable"}) / max by (flavor) (kaiwo_pool_devices{state="total"}) < 0.75
          for: 2h
          labels: {severity: warning}
          annotations:
            summary: Over a quarter of the devices of {{ $labels.flavor }} are out of service.
            description: Its nodes are cordoned or not ready, or their GPUs are unhealthy.
        - alert: KaiwoPartitioningFailed
          expr: max(kaiwo_partition_nodes{phase="Failed"}) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "{{ $value }} nodes failed to be re-partitioned, and may be out of service."
            description: "`kaiwo partition status` says why."
        - alert: KaiwoPolicyHasStopped
          expr: max(kaiwo_partition_policies{phase="Stopped"}) > 0 or max(kaiwo_partition_policies{phase="Invalid"}) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: A PartitioningPolicy changes no more nodes, so work that needs another layout waits.
            description: "`kaiwo partition status` says why."
