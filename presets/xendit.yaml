# `created` is left out: on an invoice it dates the invoice, not its payment.
name: xendit
path: /webhooks/xendit
provider: custom
secrets: [{env: XENDIT_SECRET}]
signature: {header: x-callback-token, algorithm: token}
dedupe:
  key:
    - first_of: [body.event, body.status]
    - first_of: [body.data.id, body.data.payment_id, body.id] # a refund has its own id beside its payment's
  resent_for: 24h
type: {first_of: [body.event, body.status]}
reference: {first_of: [body.data.reference_id, body.external_id]}
log_headers: [webhook-id]
sample: {type: payment.capture}
