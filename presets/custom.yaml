# Any other provider

# Knows nothing: the route's own settings say it all.
name: custom
path: /webhooks/custom
provider: custom
secrets: [{env: WEBHOOK_SECRET}]
