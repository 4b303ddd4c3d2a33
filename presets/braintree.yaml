# Braintree
# Signs: `bt_payload`
# Key: Kind, the payload's hash
# Checked against: SDK
name: braintree
path: /webhooks/braintree
provider: custom
secrets: [{env: BRAINTREE_SECRET}] # the private key
params: {public_key: {env: BRAINTREE_PUBLIC_KEY}}
signature:
  from: form.bt_signature
  algorithm: hmac-sha1
  key: sha1
  prefix: "{param.public_key}|"
  separator: "&"
  any_of: [{message: "{form.bt_payload}"}, {message: "{form.bt_payload}\n"}]
  pin: {form.bt_payload: ".{33,}"} # anyone can have a challenge of up to 32 characters signed
payload: {from: form.bt_payload, decode: base64-xml}
handshake: braintree
dedupe: {key: [body.notification.kind, body_hash], resent_for: 24h}
type: body.notification.kind
reference:
  first_of:
    - body.notification.subject.transaction.order-id
    - body.notification.subject.dispute.transaction.order-id
    - body.notification.subject.transaction.id
    - body.notification.subject.subscription.id
created: body.notification.timestamp
sample:
  type: check
  body: {notification: {subject: {check: "true", tollhook-test: "{id}"}}}
