# Written by `tollhook demo`. Its waits are short, so that there is something to see.
listen: $LISTEN
upstream: http://$SHOP
admin:
  listen: $ADMIN
  token: {file: token}
orders:
  http: {url: "/orders/{reference}", state: body.status}
  paid: [paid]
  unpaid: [pending]
  within: 3s
routes:
  - name: ppay
    path: /webhooks/ppay
    provider: ppay
    secrets: [{file: secret}]
    pays: {body.data.status: completed}
    delivery:
      delay: 1s
      retry: {schedule: [1s, 2s, 4s], after_unknown: 2s}
