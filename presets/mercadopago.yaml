# Mercado Pago
# Signs: The query's `data.id`, the request's id and the time; not the body
# Key: Action, body hash
# Checked against: SDK
name: mercadopago
path: /webhooks/mercadopago
provider: custom
secrets: [{env: MERCADOPAGO_SECRET}]
signature:
  header: x-signature
  prefix: v1=
  timestamp: ts=
  content: unsigned # a notice only names what to ask the API about
  # A pair with no value is left out of the message.
  any_of:
    - message: "id:{query.data.id};request-id:{header.x-request-id};ts:{timestamp};"
    - {message: "id:{query.data.id};ts:{timestamp};", pin: {header.x-request-id: ""}}
    - {message: "request-id:{header.x-request-id};ts:{timestamp};", pin: {query.data.id: ""}}
tolerance: 4d # a resend is not known to have a new time
dedupe: {key: [body.action, body_hash]}
type: body.action
reference: {first_of: [query.data.id, body.data.id]}
orders: {id: none} # the reference is the provider's own id
log_headers: [x-request-id]
sample:
  type: payment.updated
  body: {type: payment}
