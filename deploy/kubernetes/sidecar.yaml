# What the sidecar of deployment-patch.yaml needs beside it.
apiVersion: v1
kind: ConfigMap
metadata: {name: tollhook}
data:
  tollhook.yaml: |
    upstream: http://127.0.0.1:8080
    admin:
      listen: 0.0.0.0:9480
      token: {file: /run/secrets/webhooks/admin-token}
    store:
      path: /var/lib/tollhook/data
    routes:
      - name: ppay
        path: /webhooks/ppay
        provider: ppay
        secrets: [{file: /run/secrets/webhooks/ppay}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: tollhook}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 10Gi}}
---
# For the webhook paths. A pod is unready whenever its app is, which is just when webhooks need keeping.
apiVersion: v1
kind: Service
metadata: {name: tollhook-webhooks}
spec:
  publishNotReadyAddresses: true
  selector: {tollhook: sidecar}
  ports: [{name: http, port: 80, targetPort: 8480}]
---
# Closes every port of the patched pods but tollhook's public one.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: tollhook}
spec:
  podSelector:
    matchLabels: {tollhook: sidecar}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8480}]
