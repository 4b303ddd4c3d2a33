# HitPay
# Signs: Every field of a form; or the body, and not its type
# Key: `payment_id`, `status`; or type and body hash
# Checked against: Code
name: hitpay
path: /webhooks/hitpay
provider: custom
secrets: [{env: HITPAY_SECRET}] # the API key's salt, or an event webhook's own
signature:
  any_of:
    - {from: form.hmac, fields: {of: form, sort: name, each: "{name}{value}"}}
    - {header: Hitpay-Signature}
dedupe:
  key: [header.Hitpay-Event-Object, header.Hitpay-Event-Type, body_hash]
  rules:
    - key: [form.payment_id, form.status]
type: {first_of: [form.status, header.Hitpay-Event-Type]}
reference: {first_of: [form.reference_number, body.reference_number]}
pays: {form.status: completed}
orders: {payment: form.payment_id}
sample:
  type: completed
  form: {amount: "0.00", currency: SGD}
