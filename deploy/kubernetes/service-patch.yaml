# Points the shop's Service at tollhook. `port` must be the one that the Service has.
# The target is a number, since Kubernetes before 1.33 does not find a sidecar's port by its name.
spec:
  ports:
    - {port: 80, targetPort: 8480}
