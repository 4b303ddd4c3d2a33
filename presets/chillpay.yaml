# ChillPay
# Signs: The listed fields, joined with nothing
# Key: `TransactionId`, `PaymentStatus`
# Checked against: Code
name: chillpay
path: /webhooks/chillpay
provider: custom
secrets: [{env: CHILLPAY_SECRET}] # the MD5 secret key
signature:
  from: form.CheckSum
  algorithm: md5
  message: "{fields}{secret}"
  fields:
    of: form
    only:
      [
        TransactionId, Amount, OrderNo, CustomerId, BankCode, PaymentDate, PaymentStatus, BankRefCode, CurrentDate,
        CurrentTime, PaymentDescription, CreditCardToken, Currency, CustomerName,
      ]
  pin: {form.TransactionId: '\d+', form.Amount: '\d+', form.PaymentDate: '(20\d{12})?', form.PaymentStatus: '\d'}
max_body: 64KiB
dedupe: {key: [form.TransactionId, form.PaymentStatus]}
type: form.PaymentStatus
reference: form.OrderNo
pays: {form.PaymentStatus: "0"}
orders: {payment: form.TransactionId}
sample:
  type: "0"
  form: {TransactionId: "{number}", Amount: "0", Currency: "764"}
delivery:
  success: {status: [2xx, 302]} # the plugin redirects, whatever came of the payment
