# Lemon Squeezy
# Signs: Body
# Key: Type, body hash
# Checked against: Docs
name: lemon-squeezy
path: /webhooks/lemon-squeezy
provider: custom
secrets: [{env: LEMON_SQUEEZY_SECRET}]
signature: {header: X-Signature}
dedupe: {key: [body.meta.event_name, body_hash], resent_for: 3m}
type: body.meta.event_name
reference: {first_of: [body.meta.custom_data.order_id, body.data.attributes.order_number]}
pays: {body.meta.event_name: order_created, body.data.attributes.status: paid}
reverses: {body.meta.event_name: order_refunded}
orders: {id: body.meta.custom_data.order_id, payment: body.data.id}
sample: {type: order_created}
