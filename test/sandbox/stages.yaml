# What the simulated kubelet does. kwok applies whichever stage matches an object, whenever that object changes.

# Only a Node that does not say whether it is Ready is touched, so edits to a Node's status last.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: node-register
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  selector:
    matchExpressions:
      - {key: '.status.conditions.[] | select(.type == "Ready") | .status', operator: DoesNotExist}
  next:
    patches:
      - subresource: status
        root: status
        type: strategic
        template: |
          conditions:
            - type: Ready
              status: "True"
              reason: KubeletReady
              lastHeartbeatTime: {{ Now | Quote }}
              lastTransitionTime: {{ Now | Quote }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: pod-run
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - {key: '.metadata.annotations["sandbox.kaiwo.silogen.ai/stuck"]', operator: DoesNotExist}
      - {key: .status.phase, operator: In, values: [Pending]}
  next:
    patches:
      - subresource: status
        root: status
        type: strategic
        template: |
          {{ $now := Now | Quote }}
          phase: Running
          startTime: {{ $now }}
          podIP: {{ PodIPWith .spec.nodeName false .metadata.uid .metadata.name .metadata.namespace | Quote }}
          conditions:
            - {type: Initialized, status: "True", lastTransitionTime: {{ $now }}}
            - {type: ContainersReady, status: "True", lastTransitionTime: {{ $now }}}
            - {type: Ready, status: "True", lastTransitionTime: {{ $now }}}
          initContainerStatuses:
          {{ range .spec.initContainers }}
            - name: {{ .name | Quote }}
              image: {{ .image | Quote }}
              ready: true
              {{ if .restartPolicy }}
              started: true
              state: {running: {startedAt: {{ $now }}}}
              {{ else }}
              state: {terminated: {exitCode: 0, reason: Completed, startedAt: {{ $now }}, finishedAt: {{ $now }}}}
              {{ end }}
          {{ end }}
          containerStatuses:
          {{ range .spec.containers }}
            - name: {{ .name | Quote }}
              image: {{ .image | Quote }}
              ready: true
              started: true
              state: {running: {startedAt: {{ $now }}}}
          {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: pod-stick
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - {key: '.metadata.annotations["sandbox.kaiwo.silogen.ai/stuck"]', operator: Exists}
      - {key: .status.containerStatuses, operator: DoesNotExist}
  next:
    patches:
      - subresource: status
        root: status
        type: strategic
        template: |
          {{ $reason := index .metadata.annotations "sandbox.kaiwo.silogen.ai/stuck" }}
          startTime: {{ Now | Quote }}
          conditions:
            - {type: Ready, status: "False", lastTransitionTime: {{ Now | Quote }}}
          containerStatuses:
          {{ range .spec.containers }}
            - name: {{ .name | Quote }}
              image: {{ .image | Quote }}
              state: {waiting: {reason: {{ $reason | Quote }}}}
          {{ end }}
---
# A deleted pod ends too, with the code of SIGTERM: the Job controller waits for a final phase.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: pod-exit
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .status.phase, operator: In, values: [Pending, Running]}
      - key: >-
          if .metadata.deletionTimestamp
          then .metadata.annotations["sandbox.kaiwo.silogen.ai/slow-exit"] == null
          else .status.phase == "Running" and .metadata.annotations["sandbox.kaiwo.silogen.ai/exit"] != null
          end
        operator: In
        values: ["true"]
  next:
    patches:
      - subresource: status
        root: status
        type: strategic
        template: |
          {{ $now := Now | Quote }}
          {{ $started := or .status.startTime Now | Quote }}
          {{ $code := or (index (or .metadata.annotations dict) "sandbox.kaiwo.silogen.ai/exit") "143" }}
          phase: {{ if eq $code "0" }}Succeeded{{ else }}Failed{{ end }}
          conditions:
            - {type: ContainersReady, status: "False", lastTransitionTime: {{ $now }}}
            - {type: Ready, status: "False", lastTransitionTime: {{ $now }}}
          containerStatuses:
          {{ range .spec.containers }}
            - name: {{ .name | Quote }}
              image: {{ .image | Quote }}
              state:
                terminated:
                  exitCode: {{ $code }}
                  reason: {{ if eq $code "0" }}Completed{{ else }}Error{{ end }}
                  startedAt: {{ $started }}
                  finishedAt: {{ $now }}
          {{ end }}
---
# Finalizers are left to their owners, as a kubelet leaves them.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: pod-remove
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: '.metadata.deletionGracePeriodSeconds > 0', operator: In, values: ["true"]}
      - {key: .status.phase, operator: In, values: [Succeeded, Failed]}
  next:
    delete: true
