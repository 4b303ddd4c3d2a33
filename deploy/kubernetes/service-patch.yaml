# Points the shop's Service at tollhook. `port` must be the one that the Service has.
spec:
  ports:
    - {port: 80, targetPort: tollhook}
