# Xendit
# Signs: Nothing: the header is the secret
# Key: Type and the hash of `data`; or type, status, `id` and `updated`
# Checked against: Docs

# `created` is left out: on an invoice it dates the invoice, not its payment.
name: xendit
path: /webhooks/xendit
provider: custom
secrets: [{env: XENDIT_SECRET}]
signature: {header: x-callback-token, algorithm: token}
dedupe:
  # Invoices and other older callbacks are the object itself. That a resend keeps `updated` is an assumption.
  key: [{first_of: [body.event, body.status]}, body.id, {optional: body.updated}]
  rules:
    # The others wrap it in `data`, beside a `created` that dates the attempt. That a resend keeps `data` is an assumption.
    - key: [body.event, {hash: body.data}]
    # A direct debit has one type for every outcome.
    - key: [body.event, body.id, body.status, {optional: body.updated}]
  resent_for: 24h
type: {first_of: [body.event, body.status]}
reference: {first_of: [body.data.reference_id, body.data.data.reference_id, body.external_id]}
log_headers: [webhook-id]
# An invoice has no `event`.
pays: [{body.status: [PAID, SETTLED]}, {body.event: [payment.succeeded, payment.capture]}]
reverses: {body.event: refund.succeeded}
orders: {payment: [body.id, body.payment_id, body.data.id, body.data.payment_id, body.data.invoice_id]}
sample:
  type: payment.capture
  body: {data: {payment_id: "py_{id}"}}
