# ZaloPay
# Signs: The text of `data`; not `type`
# Key: The hash of `data`
# Checked against: Docs
name: zalopay
path: /webhooks/zalopay
provider: custom
secrets: [{env: ZALOPAY_SECRET}] # key2
signature: {from: body.mac, message: "{body.data}"}
payload: {from: body.data, decode: json}
max_body: 1MiB
ack: {body: '{"return_code":1,"return_message":"success"}'}
dedupe: {key: body_hash}
reference: body.app_trans_id
created: body.server_time
pays: {body.zp_trans_id: "*"}
orders: {payment: body.zp_trans_id}
sample:
  body: {amount: 0, server_time: "{milliseconds}"}
delivery:
  success: {when: {body.return_code: ["1", "2"]}} # its samples answer errors with 200
