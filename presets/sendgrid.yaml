# SendGrid
# Signs: Time and body
# Key: Each `sg_event_id`
# Checked against: SDK
name: sendgrid
path: /webhooks/sendgrid
provider: custom
public_keys: [sendgrid.pem] # the verification key, as it is shown
signature:
  header: X-Twilio-Email-Event-Webhook-Signature
  algorithm: ecdsa-sha256
  encoding: base64
  message: "{timestamp}{body}"
  timestamp: {header: X-Twilio-Email-Event-Webhook-Timestamp, unit: seconds}
tolerance: 25h # a resend is not known to have a new time
batch: body
dedupe: {key: item.sg_event_id, resent_for: 24h}
type: item.event
created: item.timestamp
