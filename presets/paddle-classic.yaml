# Paddle Classic
# Signs: Every field of the form
# Key: `alert_id`
# Checked against: Reports
name: paddle-classic
path: /webhooks/paddle-classic
provider: custom
public_keys: [paddle.pem] # your account's public key
signature:
  from: form.p_signature
  algorithm: rsa-sha1
  encoding: base64
  # The fields as PHP's `serialize` writes them.
  message: "a:{count}:{{{fields}}}"
  fields: {of: form, sort: name, each: 's:{name|length}:"{name}";s:{value|length}:"{value}";'}
max_body: 1MiB
dedupe: {key: form.alert_id}
type: form.alert_name
reference: {first_of: [form.order_id, form.subscription_id]}
orders: {id: none} # the reference is the provider's own id
