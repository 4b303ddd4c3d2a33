# Stripe
# Signs: Time and body
# Key: `id`, for each `api_version`
# Checked against: SDK
name: stripe
path: /webhooks/stripe
provider: custom
secrets: [{env: STRIPE_SECRET}]
signature:
  header: Stripe-Signature
  message: "{timestamp}.{body}"
  prefix: v1=
  timestamp: {item: t, unit: seconds}
dedupe:
  key: body.id
  variant: body.api_version # each endpoint gets the event in its own version
  resent_for: 3d
type: body.type
reference:
  first_of:
    - body.data.object.client_reference_id
    - body.data.object.metadata.order_id
    - body.data.object.payment_intent
    - body.data.object.id
created: body.created
# For cards `charge.succeeded` pays nothing, and it comes for mere authorisations too. WooCommerce's plugin pays an order
# that is on hold, for a debit or a manual capture, on the charge's events.
pays:
  - body.type: [payment_intent.succeeded, checkout.session.async_payment_succeeded, charge.captured]
  - {body.type: checkout.session.completed, body.data.object.payment_status: paid}
  - body.type: charge.succeeded
    body.data.object.captured: "true"
    body.data.object.payment_method_details.type: ["*_debit", us_bank_account]
reverses: {body.type: [charge.refunded, charge.dispute.*]}
orders:
  id: {first_of: [body.data.object.client_reference_id, body.data.object.metadata.order_id]}
  payment: # a dispute may name only its charge
    - body.data.object.id
    - body.data.object.payment_intent
    - body.data.object.charge
    - body.data.object.latest_charge
    - body.data.object.charges.data.0.id # in older API versions
sample:
  type: checkout.session.completed
  body:
    object: event
    created: "{seconds}"
    livemode: false
    data: {object: {id: "cs_{id}", object: checkout.session}}
delivery:
  retry: {schedule: [10s, 1m, 4m, 15m, 1h, 3h, 8h, 12h, 1d, 1d]}
reconcile: {api: stripe, auth: bearer}
