# Razorpay
# Signs: Body; not the id
# Key: Type, body hash
# Checked against: SDK
name: razorpay
path: /webhooks/razorpay
provider: custom
secrets: [{env: RAZORPAY_SECRET}]
signature: {header: X-Razorpay-Signature}
dedupe:
  key: [body.event, body_hash] # its id is not signed
  resent_for: 24h
type: body.event
reference: {first_of: [body.payload.payment.entity.order_id, body.payload.order.entity.id]}
created: body.created_at
log_headers: [X-Razorpay-Event-Id]
# Its WooCommerce plugin pays on `payment.authorized`, and captures the payment itself.
pays: {body.event: [payment.authorized, payment.captured, order.paid]}
reverses: {body.event: [refund.created, refund.processed, payment.dispute.*]}
orders:
  id: {first_of: [body.payload.payment.entity.notes.order_id, body.payload.order.entity.receipt]}
  payment: [body.payload.payment.entity.id, body.payload.refund.entity.payment_id]
sample:
  type: payment.captured
  body: {entity: event, created_at: "{seconds}"}
