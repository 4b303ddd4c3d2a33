# One pod with a PHP shop and tollhook, on the embedded store.
mode: sidecar

app:
  image: registry.example/shop:1.0
  port: 8080
  container:
    securityContext: {runAsUser: 33}

secrets: [webhooks]
config:
  routes:
    - name: ppay
      path: /webhooks/ppay
      provider: ppay
      secrets: [{file: /run/secrets/webhooks/ppay}]

ingress:
  enabled: true
  hosts: [shop.example]
