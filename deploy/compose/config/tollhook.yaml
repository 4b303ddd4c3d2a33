upstream: http://shop:80
admin:
  listen: 0.0.0.0:9480
store:
  path: /var/lib/tollhook/data
routes:
  - name: ppay
    path: /ppay.php
    provider: ppay
    secrets: [{file: ppay-secret}]
