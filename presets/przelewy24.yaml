# Przelewy24 (REST)
# Signs: The listed fields
# Key: `sessionId`, `orderId`
# Checked against: Docs
name: przelewy24
path: /webhooks/przelewy24
provider: custom
secrets: [{env: PRZELEWY_SECRET}] # the CRC key
signature:
  from: body.sign
  algorithm: sha384
  message: '{{{fields},"crc":{secret|json}}}'
  fields:
    of: body
    only: [merchantId, posId, sessionId, amount, originAmount, currency, orderId, methodId, statement]
    each: '"{name}":{value|json}'
    join: ","
max_body: 1MiB
dedupe: {key: [body.sessionId, body.orderId], resent_for: 12h}
reference: body.sessionId
pays: {body.orderId: "*"}
orders: {payment: body.orderId}
sample:
  body: {merchantId: 0, posId: 0, amount: 0, originAmount: 0, currency: PLN, methodId: 0, statement: test}
