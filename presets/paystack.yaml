name: paystack
path: /webhooks/paystack
provider: custom
secrets: [{env: PAYSTACK_SECRET}]
signature: {header: x-paystack-signature, algorithm: hmac-sha512}
dedupe: {key: [body.event, body.data.id], resent_for: 3d}
type: body.event
reference: body.data.reference
sample: {type: charge.success}
delivery:
  retry: {schedule: [10s, 1m, 4m, 15m, 1h, 3h, 8h, 12h, 1d, 1d]}
