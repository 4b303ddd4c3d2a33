# Midtrans
# Signs: `order_id`, `status_code`, `gross_amount`; not the id or status, so Midtrans is asked about a payment
# Key: `order_id`, `transaction_id`, both statuses, each refund and its confirmation
# Checked against: Docs
name: midtrans
path: /webhooks/midtrans
provider: custom
secrets: [{env: MIDTRANS_SECRET}]
signature:
  algorithm: midtrans
  # The signature of a cancel also passes for a settlement, and that of pending order 17200 for one of order 17.
  ask:
    url: # the sandbox is at api.sandbox.midtrans.com
      - https://api.midtrans.com/v2/{body.order_id}/status
      - https://api.midtrans.com/v2/{body.transaction_id}/status # DANA and BI SNAP payments are found only so
    auth: basic
    unless:
      - body.transaction_status:
          [pending, authorize, deny, cancel, expire, failure, refund, partial_refund, chargeback, partial_chargeback]
      - {body.transaction_status: capture, body.fraud_status: [challenge, deny]}
    confirmed: # a later refund does not refute a payment
      - body.transaction_status: [settlement, refund, partial_refund, chargeback, partial_chargeback]
      - {body.transaction_status: capture, body.fraud_status: accept}
      - {body.transaction_status: capture, body.fraud_status: none}
    same: body.order_id
    denied: [{body.transaction_status: "*"}, {body.status_code: "404"}]
max_body: 1MiB
batch: body.refunds
dedupe:
  key:
    - body.order_id # the only part that is signed, so one order's notice cannot take another's key
    - body.transaction_id
    - body.transaction_status
    - optional: body.fraud_status
    - optional: body.refund_amount # each partial refund is an event
    - optional: item.refund_chargeback_id
    - optional: item.bank_confirmed_at # a refund is announced again once the bank has confirmed it
  resent_for: 6h
type: body.transaction_status
reference: body.order_id
pays: [{body.transaction_status: settlement}, {body.transaction_status: capture, body.fraud_status: accept}]
reverses: {body.transaction_status: [cancel, deny, refund, partial_refund, chargeback, partial_chargeback]}
# Shoppers return to the same URL by a GET, or from some banks by a form. A notification is JSON.
except: [{method: GET}, {form.response: "*"}, {form.id: "*"}]
orders: {payment: body.transaction_id}
sample:
  type: pending # Midtrans would not confirm a test payment
  body: {status_code: "200", gross_amount: "0.00", fraud_status: accept, signature_key: ""}
