# Paddle Billing
# Signs: Time and body
# Key: `event_id`
# Checked against: SDK
name: paddle
path: /webhooks/paddle
provider: custom
secrets: [{env: PADDLE_SECRET}]
signature:
  header: Paddle-Signature
  message: "{timestamp}:{body}"
  prefix: h1=
  separator: ";"
  timestamp: {item: ts, unit: seconds}
dedupe: {key: body.event_id, resent_for: 3d}
type: body.event_type
reference: {first_of: [body.data.custom_data.order_id, body.data.id]}
created: body.occurred_at
pays: {body.event_type: [transaction.paid, transaction.completed]}
reverses: {body.event_type: adjustment.*, body.data.action: [refund, chargeback]}
orders:
  id: body.data.custom_data.order_id
  # A renewal repeats the first payment's custom data, and is no second payment for that order.
  payment: [body.data.id, body.data.transaction_id, body.data.subscription_id]
sample: {type: transaction.completed}
delivery:
  retry: {schedule: [10s, 1m, 4m, 15m, 1h, 3h, 8h, 12h, 1d, 1d]}
