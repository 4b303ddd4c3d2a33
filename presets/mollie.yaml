# Mollie (next-gen webhooks)
# Signs: Body
# Key: `id`
# Checked against: Docs
name: mollie
path: /webhooks/mollie
provider: custom
secrets: [{env: MOLLIE_SECRET}]
signature: {header: X-Mollie-Signature, prefix: sha256=}
dedupe: {key: body.id, resent_for: 26h}
type: body.type
reference: body.entityId
created: body.createdAt
pays: {body.type: [payment.paid, payment-link.paid]}
orders: {id: none, payment: body.entityId} # the event holds only Mollie's own ids
sample:
  type: payment-link.paid
  body: {resource: event}
delivery:
  retry: {schedule: [10s, 1m, 4m, 15m, 1h, 3h, 8h, 12h, 1d]}
