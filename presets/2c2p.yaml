# 2C2P (Payment Gateway API v4)
# Signs: The token in `payload`
# Key: `invoiceNo`, `tranRef`, `respCode`
# Checked against: PyJWT, a general library

# `body.` reads the claims of the token in `payload`.
name: 2c2p
path: /webhooks/2c2p
provider: custom
secrets: [{env: TWOC2P_SECRET}]
signature: {algorithm: 2c2p}
max_body: 1MiB
dedupe: {key: [body.invoiceNo, body.tranRef, body.respCode]}
type: body.respCode
reference: body.invoiceNo
pays: {body.respCode: "0000"}
orders: {payment: body.tranRef}
sample: {type: "0000"}
