# `created` is left out: on an invoice it dates the invoice, not its payment.
name: xendit
path: /webhooks/xendit
provider: custom
secrets: [{env: XENDIT_SECRET}]
signature: {header: x-callback-token, algorithm: token}
dedupe:
  key:
    - first_of: [body.event, body.status]
    # A refund has its own id beside its payment's, and Xendit's samples nest it twice.
    - first_of: [body.data.id, body.data.data.id, body.data.payment_id, body.id]
    # One object can have an event again, such as `recurring.cycle.retrying`. That a resend keeps this is an assumption.
    - optional: body.data.updated
  resent_for: 24h
type: {first_of: [body.event, body.status]}
reference: {first_of: [body.data.reference_id, body.data.data.reference_id, body.external_id]}
log_headers: [webhook-id]
sample: {type: payment.capture}
