# Standard Webhooks
# Signs: Id, time and body
# Key: `webhook-id`
# Checked against: SDK
name: standard-webhooks
path: /webhooks/standard-webhooks
provider: custom
secrets: [{env: STANDARD_WEBHOOKS_SECRET}]
signature:
  header: webhook-signature
  key: base64
  message: "{header.webhook-id}.{timestamp}.{body}"
  any_of: [{prefix: "v1,"}, {prefix: "v1a,", algorithm: ed25519}] # the latter with `public_keys`
  encoding: base64
  timestamp: {header: webhook-timestamp, unit: seconds}
dedupe: {key: header.webhook-id, resent_for: 76h}
type: body.type
created: body.timestamp
handshake: standard-webhooks
delivery:
  retry: {schedule: [10s, 1m, 4m, 15m, 1h, 3h, 8h, 12h, 1d, 1d]}
