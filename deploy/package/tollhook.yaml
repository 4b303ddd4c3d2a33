# After a change, run: sudo -u tollhook tollhook check --config /etc/tollhook/tollhook.yaml
listen: 0.0.0.0:8480  # send all of the shop's traffic here
upstream: http://127.0.0.1:8080  # the app

store:
  path: /var/lib/tollhook  # the only place where the service may write

routes:
  - name: ppay
    path: /webhook.php  # the app's webhook handler
    provider: ppay  # `tollhook providers` lists the others
    secrets: [{file: /etc/tollhook/ppay-secret}]
    # mode: observe  # for a first day: pass everything through, and log what would have happened
