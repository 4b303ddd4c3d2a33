# Meta (Facebook, Instagram, WhatsApp)
# Signs: Body
# Key: Object, body hash
# Checked against: Docs
name: meta
path: /webhooks/meta
provider: custom
secrets: [{env: META_SECRET}] # the app secret
params: {verify_token: {env: META_VERIFY_TOKEN}} # for the check of the URL
signature:
  any_of:
    - {header: X-Hub-Signature-256, prefix: sha256=}
    - {header: X-Hub-Signature, prefix: sha1=, algorithm: hmac-sha1}
handshake: meta
dedupe: {key: [body.object, body_hash], resent_for: 7d}
type: body.object
sample: {type: page}
delivery:
  retry: {schedule: [10s, 1m, 4m, 15m, 1h, 3h, 8h, 12h, 1d, 1d]}
