# PayFast
# Signs: Every field of the form
# Key: `pf_payment_id`, `payment_status`
# Checked against: Code
name: payfast
path: /webhooks/payfast
provider: custom
secrets: [{env: PAYFAST_SECRET}] # the passphrase; without one, anyone can sign
signature:
  from: form.signature
  algorithm: md5
  message: "{fields}&passphrase={secret|urlencode}"
  fields: {of: form, each: "{name}={value|urlencode}", join: "&"}
  pin: {form.payment_status: .+} # the checkout form, which the shopper holds, is signed in the same way
max_body: 64KiB
dedupe: {key: [form.pf_payment_id, form.payment_status]}
type: form.payment_status
reference: form.m_payment_id
pays: {form.payment_status: COMPLETE}
orders: {payment: [form.pf_payment_id, form.token]} # a subscription's renewals share its token
sample:
  type: COMPLETE
  form: {amount_gross: "0.00"}
