# Airwallex
# Signs: Time and body
# Key: `id`
# Checked against: Docs
name: airwallex
path: /webhooks/airwallex
provider: custom
secrets: [{env: AIRWALLEX_SECRET}]
signature:
  header: x-signature
  message: "{timestamp}{body}"
  timestamp: {header: x-timestamp, unit: milliseconds}
tolerance: 4d # a resend is not known to have a new time
dedupe: {key: body.id, resent_for: 4d}
type: body.name
reference: {first_of: [body.data.object.merchant_order_id, body.data.object.id]}
orders: {id: body.data.object.merchant_order_id, payment: body.data.object.id}
pays: {body.name: payment_intent.succeeded}
sample: {type: payment_intent.succeeded}
delivery:
  retry: {schedule: [10s, 1m, 4m, 15m, 1h, 3h, 8h, 12h, 1d, 1d]}
