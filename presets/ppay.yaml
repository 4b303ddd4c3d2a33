# PPay does not publish its signature format or its type field, so these are assumptions.
name: ppay
path: /webhooks/ppay
provider: custom
secrets: [{env: PPAY_SECRET}]
signature:
  header: X-PPay-Signature
  message: "{timestamp}.{body}"
  prefix: ["", "sha256="]
  timestamp: {header: X-PPay-Timestamp, unit: seconds}
dedupe:
  key: body.id
  resent_for: 14d # by hand, from the dashboard
type: {first_of: [body.type, body.event]}
reference: body.data.reference
created: body.createdAt
log_headers: [X-PPay-Delivery, X-PPay-Attempt]
sample:
  type: tollhook.test
  body: {data: {status: completed}}
