name: woocommerce
path: /webhooks/woocommerce
provider: custom
secrets: [{env: WOOCOMMERCE_SECRET}]
signature: {header: X-WC-Webhook-Signature, key: html, encoding: base64}
dedupe:
  key: [header.X-WC-Webhook-Topic, body_hash] # different orders can share a delivery id
type: header.X-WC-Webhook-Topic
reference: body.id
handshake: woocommerce
log_headers: [X-WC-Webhook-Delivery-ID]
sample: {type: order.updated}
