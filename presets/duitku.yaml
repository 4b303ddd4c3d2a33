# Duitku
# Signs: Merchant, amount and order, joined with nothing; not the result
# Key: `merchantOrderId`, `reference`, `resultCode`
# Checked against: Code
name: duitku
path: /webhooks/duitku
provider: custom
secrets: [{env: DUITKU_SECRET}] # the API key
signature:
  from: form.signature
  fields: {of: form, only: [merchantCode, amount, merchantOrderId]}
  any_of: [{algorithm: md5, message: "{fields}{secret}"}, {algorithm: hmac-sha256}]
  pin: {form.amount: '\d+(\.\d+)?'}
max_body: 64KiB
dedupe: {key: [form.merchantOrderId, form.reference, form.resultCode]}
type: form.resultCode
reference: form.merchantOrderId
pays: {form.resultCode: "00"}
orders: {payment: form.reference}
# Its plugin sends shoppers to the same URL.
except:
  - {method: GET, query.status: notify}
  - {method: GET, query.status: notify, query.resultCode: "*"}
  - {method: GET, query.status: notify, query.resultCode: "*", query.reference: "*"}
sample:
  type: "00"
  form: {merchantCode: D0000, amount: "0"}
