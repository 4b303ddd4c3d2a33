# Svix
# Signs: Id, time and body
# Key: `svix-id`
# Checked against: SDK
name: svix
path: /webhooks/svix
provider: custom
secrets: [{env: SVIX_SECRET}]
signature:
  header: svix-signature
  key: base64
  message: "{header.svix-id}.{timestamp}.{body}"
  any_of: [{prefix: "v1,"}, {prefix: "v1a,", algorithm: ed25519}] # the latter with `public_keys`
  encoding: base64
  timestamp: {header: svix-timestamp, unit: seconds}
dedupe: {key: header.svix-id, resent_for: 28h}
type: body.type
handshake: standard-webhooks
delivery:
  retry: {schedule: [10s, 1m, 4m, 15m, 1h, 3h, 8h, 12h, 1d]}
