# Paystack
# Signs: Body
# Key: Type, and `data.id` or the body hash
# Checked against: Reports
name: paystack
path: /webhooks/paystack
provider: custom
secrets: [{env: PAYSTACK_SECRET}]
signature: {header: x-paystack-signature, algorithm: hmac-sha512}
dedupe:
  # `data.id` is the object's, which can have an event again. That a resend has the same bytes is an assumption.
  key: [body.event, body_hash]
  rules:
    - types: [charge.success, charge.dispute.create, paymentrequest.success, transfer.success]
      key: [body.event, body.data.id]
    - types: refund.*
      key: [body.event, {first_of: [body.data.id, body.data.refund_reference]}, body_hash]
    # These have no id or time of their own, so a second one can equal the first.
    - types: [refund.*, customeridentification.*, dedicatedaccount.assign.failed, subscription.disable, subscription.not_renew]
      key: none
  resent_for: 3d
type: body.event
reference: body.data.reference
pays: {body.event: charge.success}
reverses: {body.event: [refund.pending, refund.processing, refund.processed, charge.dispute.*]}
orders: {payment: [body.data.reference, body.data.transaction_reference, body.data.transaction.reference]}
sample: {type: charge.success}
delivery:
  retry: {schedule: [10s, 1m, 4m, 15m, 1h, 3h, 8h, 12h, 1d, 1d]}
