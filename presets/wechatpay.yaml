# WeChat Pay (API v3)
# Signs: Time, nonce and body
# Key: `id`
# Checked against: Code
name: wechatpay
path: /webhooks/wechatpay
provider: custom
public_keys: [wechatpay.pem] # WeChat Pay's public key or platform certificate
signature:
  header: Wechatpay-Signature
  algorithm: rsa-sha256
  encoding: base64
  message: "{timestamp}\n{header.Wechatpay-Nonce}\n{body}\n"
  timestamp: {header: Wechatpay-Timestamp, unit: seconds}
dedupe: {key: body.id, resent_for: 25h}
type: body.event_type # the order is encrypted, so there is no reference
created: body.create_time
log_headers: [Wechatpay-Serial]
# Its library refuses a time more than 300 s old, so only a fresh resend can follow a failure.
answer: app
ack: none
