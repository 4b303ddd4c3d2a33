# Revolut (Merchant API)
# Signs: Time and body
# Key: Type, body hash
# Checked against: Code
name: revolut
path: /webhooks/revolut
provider: custom
secrets: [{env: REVOLUT_SECRET}]
signature:
  header: Revolut-Signature
  message: "v1.{timestamp}.{body}"
  prefix: v1=
  timestamp: {header: Revolut-Request-Timestamp, unit: milliseconds}
dedupe:
  key: [body.event, body_hash]
  rules:
    # A body names only the event and the order, so a second decline equals the first.
    - {types: ORDER_PAYMENT_*, key: none}
  resent_for: 30m
type: body.event
reference: {first_of: [body.merchant_order_ext_ref, body.order_id]}
orders: {id: body.merchant_order_ext_ref, payment: body.order_id}
pays: {body.event: ORDER_COMPLETED}
sample: {type: ORDER_COMPLETED}
