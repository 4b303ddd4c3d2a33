# SCB payment confirmation
# Signs: **Nothing**
# Key: `transactionId`, body hash
# Checked against: Reports
name: scb
path: /webhooks/scb
provider: custom
signature: none
allow_from: [192.0.2.0/24] # the provider's own addresses go here
max_body: 64KiB
ack: {body: '{"resCode":"00","resDesc":"success","transactionId":"{body.transactionId}"}'}
dedupe: {key: body.transactionId, resent_for: 1m}
reference: body.billPaymentRef1
created: body.transactionDateandTime
pays: {body.transactionId: "*"}
orders: {payment: body.transactionId}
sample:
  body: {amount: "0.00", currencyCode: "764"}
