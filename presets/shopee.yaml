# Shopee push
# Signs: `public_url` and body
# Key: Type, body hash
# Checked against: Docs
name: shopee
path: /webhooks/shopee
provider: custom
secrets: [{env: SHOPEE_SECRET}] # the partner key
public_url: https://shop.example/webhooks/shopee
signature: {header: Authorization, message: "{url}|{body}"}
dedupe: {key: [body.code, body_hash]}
type: body.code
reference: body.data.ordersn
sample: {type: "3"}
