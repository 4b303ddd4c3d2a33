# Flutterwave (v3)
# Signs: Nothing: the header is the secret
# Key: Type, body hash
# Checked against: Docs
name: flutterwave
path: /webhooks/flutterwave
provider: custom
secrets: [{env: FLUTTERWAVE_SECRET}] # the secret hash
signature: {header: verif-hash, algorithm: token}
dedupe: {key: [body.event, body_hash]}
type: body.event
reference: body.data.tx_ref
pays: {body.event: charge.completed, body.data.status: successful}
sample:
  type: charge.completed
  body: {data: {status: successful}}
