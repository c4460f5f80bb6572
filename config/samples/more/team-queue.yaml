# A team's queue whose quota follows the nodes: a quarter of every flavor. The default queue keeps the rest.
# In the default queue's cohort, each can borrow what the other leaves idle.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: research
  annotations:
    kaiwo.silogen.ai/quota-share: "25%"
spec:
  cohortName: kaiwo
  namespaceSelector: {}
  preemption:
    reclaimWithinCohort: Any
