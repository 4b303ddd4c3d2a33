# Two replicas on PostgreSQL, in front of the Service `shop`.
mode: gateway
replicaCount: 2

gateway:
  upstream: http://shop:80
  appSelector: {app: shop}

postgres:
  urlSecret: {name: tollhook-database}

secrets: [webhooks]
config:
  trusted_proxies: [10.0.0.0/8]
  routes:
    - name: ppay
      path: /webhooks/ppay
      provider: ppay
      secrets: [{file: /run/secrets/webhooks/ppay}]

ingress:
  enabled: true
  hosts: [shop.example]
podDisruptionBudget: {enabled: true}
dashboard: {enabled: true}
