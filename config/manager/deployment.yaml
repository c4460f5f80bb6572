apiVersion: apps/v1
kind: Deployment
metadata:
  name: kaiwo-operator
  namespace: kaiwo-system
spec:
  replicas: 2
  # kube-proxy limits how often it syncs. This lets it add a new replica before it has to remove an old one.
  minReadySeconds: 3
  selector:
    matchLabels:
      app.kubernetes.io/name: kaiwo
      app.kubernetes.io/component: operator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: kaiwo
        app.kubernetes.io/component: operator
    spec:
      serviceAccountName: kaiwo-operator
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        # Only a preference, so that a cluster of one node still gets both replicas.
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: kaiwo
              app.kubernetes.io/component: operator
      tolerations:
        # Re-partitioning an AMD node evicts every pod that lacks this toleration.
        - key: amd-dcm
          value: up
          effect: NoExecute
      containers:
        - name: operator
          image: kaiwo:dev
          args:
            - operator
            - --config=/etc/kaiwo/settings/settings.yaml
            - --namespace=kaiwo-system
            - --webhook-bind-address=:9443
            - --health-probe-bind-address=:8081
            - --metrics-bind-address=:8080
            - --cert-dir=/etc/kaiwo/certs
            - --leader-elect=true
            # A replica that is told to stop answers admissions until its Service no longer leads to it.
            - --shutdown-delay=5s
          env:
            # Go collects garbage more often as the operator nears its memory limit, instead of being killed.
            - name: GOMEMLIMIT
              valueFrom:
                resourceFieldRef:
                  resource: limits.memory
            # The operator reads its own pod to learn its image, in which downloads run too.
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
          ports:
            - name: webhook
              containerPort: 9443
            - name: health
              containerPort: 8081
            - name: metrics
              containerPort: 8080
          livenessProbe:
            httpGet:
              path: /healthz
              port: health
            initialDelaySeconds: 15
            periodSeconds: 20
          readinessProbe:
            httpGet:
              path: /readyz
              port: health
            periodSeconds: 5
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
            limits:
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: settings
              mountPath: /etc/kaiwo/settings
              readOnly: true
            - name: certs
              mountPath: /etc/kaiwo/certs
              readOnly: true
      volumes:
        - name: settings
          configMap:
            name: kaiwo-settings
        - name: certs
          secret:
            secretName: kaiwo-webhook-server-cert
