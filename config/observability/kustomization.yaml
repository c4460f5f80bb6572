# For clusters with the Prometheus Operator, and a Grafana that loads dashboards from ConfigMaps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kaiwo-system
resources:
  - alerts.yaml
  - podmonitor.yaml
configMapGenerator:
  - name: kaiwo-dashboard
    files:
      # Grafana's sidecar puts the files of all such ConfigMaps in one folder.
      - kaiwo.json=dashboard.json
    options:
      disableNameSuffixHash: true
      labels:
        grafana_dashboard: "1"
