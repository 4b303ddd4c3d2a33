name: shopify
path: /webhooks/shopify
provider: custom
secrets: [{env: SHOPIFY_SECRET}]
signature: {header: X-Shopify-Hmac-Sha256, encoding: base64}
dedupe:
  key: [header.X-Shopify-Topic, body_hash] # its id is not signed
  resent_for: 4h
type: header.X-Shopify-Topic
reference: {first_of: [body.order_id, body.id]}
created: header.X-Shopify-Triggered-At
log_headers: [X-Shopify-Webhook-Id]
sample: {type: orders/paid}
