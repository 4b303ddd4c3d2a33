# Square
# Signs: `public_url` and body
# Key: `event_id`
# Checked against: SDK
name: square
path: /webhooks/square
provider: custom
secrets: [{env: SQUARE_SECRET}]
public_url: https://shop.example/webhooks/square
signature: {header: x-square-hmacsha256-signature, message: "{url}{body}", encoding: base64}
dedupe: {key: body.event_id, resent_for: 3d}
type: body.type
reference: {first_of: [body.data.object.payment.reference_id, body.data.object.payment.order_id, body.data.id]}
created: body.created_at
pays: {body.type: [payment.created, payment.updated], body.data.object.payment.status: COMPLETED}
reverses: {body.type: [refund.*, dispute.*]}
orders:
  id: body.data.object.payment.reference_id
  payment:
    - body.data.object.payment.id
    - body.data.object.refund.payment_id
    - body.data.object.dispute.disputed_payment.payment_id
sample: {type: payment.updated}
delivery:
  retry: {schedule: [10s, 1m, 4m, 15m, 1h, 3h, 8h, 12h, 1d, 1d]}
