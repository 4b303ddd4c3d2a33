# Authorize.Net
# Signs: Body
# Key: `notificationId`
# Checked against: Reports
name: authorize-net
path: /webhooks/authorize-net
provider: custom
secrets: [{env: AUTHORIZE_NET_SECRET}] # the Signature Key
signature:
  header: X-ANET-Signature
  algorithm: hmac-sha512
  prefix: sha512=
  encoding: upper-hex
  any_of: [{key: text}, {key: hex}] # libraries disagree
dedupe: {key: body.notificationId}
type: body.eventType
reference: {first_of: [body.payload.invoiceNumber, body.payload.id]}
orders: {id: body.payload.invoiceNumber}
created: body.eventDate
pays:
  body.eventType: [net.authorize.payment.authcapture.created, net.authorize.payment.priorAuthCapture.created]
  body.payload.responseCode: "1"
reverses: {body.eventType: [net.authorize.payment.refund.created, net.authorize.payment.void.created]}
sample:
  type: net.authorize.payment.authcapture.created
  body: {payload: {responseCode: 1, entityName: transaction}}
