# MoMo
# Signs: The listed fields
# Key: `orderId`, `transId`, `resultCode`
# Checked against: Docs
name: momo
path: /webhooks/momo
provider: custom
secrets: [{env: MOMO_SECRET}] # the secret key
params: {access_key: {env: MOMO_ACCESS_KEY}}
signature:
  from: body.signature
  message: "accessKey={param.access_key}&amount={body.amount}&extraData={body.extraData}&message={body.message}\
    &orderId={body.orderId}&orderInfo={body.orderInfo}&orderType={body.orderType}&partnerCode={body.partnerCode}\
    &payType={body.payType}&requestId={body.requestId}&responseTime={body.responseTime}\
    &resultCode={body.resultCode}&transId={body.transId}"
max_body: 1MiB
ack: {status: 204}
dedupe: {key: [body.orderId, body.transId, body.resultCode]}
type: body.resultCode
reference: body.orderId
created: body.responseTime
pays: {body.resultCode: "0"}
orders: {payment: body.transId}
sample:
  type: "0"
  body: {amount: 0, requestId: "{id}", responseTime: "{milliseconds}"}
