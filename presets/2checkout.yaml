# 2Checkout (Verifone) IPN
# Signs: Every value of the form; not their names
# Key: `ORDERSTATUS`, body hash
# Checked against: Code
name: 2checkout
path: /webhooks/2checkout
provider: custom
secrets: [{env: TWO_CHECKOUT_SECRET}] # the secret key
signature:
  fields: {of: form, except: [HASH, SIGNATURE_SHA2_256, SIGNATURE_SHA3_256], each: "{value|length}{value}"}
  any_of:
    - {from: form.SIGNATURE_SHA3_256, algorithm: hmac-sha3-256}
    - {from: form.SIGNATURE_SHA2_256, algorithm: hmac-sha256}
    - {from: form.HASH, algorithm: hmac-md5}
max_body: 1MiB
ack: {body: "{two_checkout_receipt}"}
dedupe: {key: [form.ORDERSTATUS, body_hash]}
type: form.ORDERSTATUS
reference: {first_of: [form.REFNOEXT, form.REFNO]}
orders: {id: form.REFNOEXT}
pays: {form.ORDERSTATUS: COMPLETE}
reverses: {form.ORDERSTATUS: [REFUND, REVERSED]}
sample:
  type: COMPLETE
  form: {REFNO: "{number}", "IPN_PID[]": "1", "IPN_PNAME[]": Test, IPN_DATE: "20260101000000"}
