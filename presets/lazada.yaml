# Lazada push
# Signs: The app key and the body
# Key: An order's line, status and time; else type and body hash
# Checked against: Docs
name: lazada
path: /webhooks/lazada
provider: custom
secrets: [{env: LAZADA_SECRET}] # the app secret
params: {app_key: {env: LAZADA_APP_KEY}}
signature: {header: Authorization, message: "{param.app_key}{body}"}
dedupe:
  key: [body.message_type, body_hash]
  rules:
    # The body's `timestamp` dates the push, so a resend has other bytes.
    - key:
        [body.seller_id, body.message_type, body.data.trade_order_line_id, body.data.order_status, body.data.status_update_time]
  resent_for: 6h
type: body.message_type
reference: body.data.trade_order_id
created: body.data.status_update_time
sample:
  type: "0"
  body: {data: {order_status: pending, status_update_time: "{seconds}"}}
