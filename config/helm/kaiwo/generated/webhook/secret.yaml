# The operator fills this in. With no data field here, applying it again keeps the certificate.
apiVersion: v1
kind: Secret
metadata:
  name: kaiwo-webhook-server-cert
  namespace: kaiwo-system
