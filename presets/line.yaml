# LINE Messaging API
# Signs: Body
# Key: Each `webhookEventId`
# Checked against: SDK
name: line
path: /webhooks/line
provider: custom
secrets: [{env: LINE_SECRET}]
signature: {header: x-line-signature, encoding: base64}
batch: body.events
dedupe: {key: item.webhookEventId}
type: item.type
created: item.timestamp
sample:
  type: message
  body: {events: [{timestamp: "{milliseconds}"}]}
