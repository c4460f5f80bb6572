apiVersion: v1
kind: Service
metadata:
  name: kaiwo-webhook-service
  namespace: kaiwo-system
spec:
  selector:
    app.kubernetes.io/name: kaiwo
    app.kubernetes.io/component: operator
  ports:
    - name: webhook
      port: 443
      targetPort: 9443
