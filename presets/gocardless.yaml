# GoCardless
# Signs: Body
# Key: Each event's `id`
# Checked against: SDK
name: gocardless
path: /webhooks/gocardless
provider: custom
secrets: [{env: GOCARDLESS_SECRET}]
signature: {header: Webhook-Signature}
batch: body.events
dedupe: {key: item.id}
type: item.action
reference: {first_of: [item.links.payment, item.links.mandate]}
orders: {id: none} # the reference is the provider's own id
created: item.created_at
sample:
  type: confirmed
  body: {events: [{resource_type: payments}], meta: {webhook_id: "{id}"}}
