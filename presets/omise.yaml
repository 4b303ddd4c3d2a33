# Omise (Opn Payments)
# Signs: Time and body
# Key: `id`
# Checked against: Reports
name: omise
path: /webhooks/omise
provider: custom
secrets: [{env: OMISE_SECRET}]
signature:
  header: Omise-Signature
  key: base64
  message: "{timestamp}.{body}"
  timestamp: {header: Omise-Signature-Timestamp, unit: seconds}
dedupe: {key: body.id}
type: body.key
reference: {first_of: [body.data.metadata.order_id, body.data.id]}
created: {first_of: [body.created_at, body.created]} # the latter in older API versions
# A card without 3-D Secure is successful in `charge.create`, but plugins pay it at checkout and ignore that event.
pays: {body.key: [charge.complete, charge.capture], body.data.status: successful}
reverses: {body.key: [refund.create, charge.reverse, dispute.*]}
orders: {id: body.data.metadata.order_id, payment: [body.data.id, body.data.charge]}
sample:
  type: charge.complete
  body: {object: event, livemode: false, data: {object: charge, id: "chrg_{id}"}}
reconcile: {api: omise, auth: basic}
