# Mailgun
# Signs: The time and a token; not the event
# Key: `event-data.id`
# Checked against: Code
name: mailgun
path: /webhooks/mailgun
provider: custom
secrets: [{env: MAILGUN_SECRET}] # the webhook signing key
signature:
  from: body.signature.signature
  message: "{timestamp}{body.signature.token}"
  timestamp: body.signature.timestamp
  content: unsigned
tolerance: 9h # a resend is not known to have a new time
dedupe: {key: body.event-data.id, resent_for: 8h}
type: body.event-data.event
created: body.event-data.timestamp
sample:
  type: delivered
  body: {signature: {timestamp: "{seconds}", token: "{id}", signature: ""}, event-data: {timestamp: "{seconds}"}}
