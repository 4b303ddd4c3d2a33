# WooCommerce's own webhooks
# Signs: Body; not the topic
# Key: Topic, body hash; the delivery's id if the body has no time
# Checked against: Docs
name: woocommerce
path: /webhooks/woocommerce
provider: custom
secrets: [{env: WOOCOMMERCE_SECRET}]
signature: {header: X-WC-Webhook-Signature, key: html, encoding: base64}
dedupe:
  # WooCommerce never resends, so a key only stops a replay. Its delivery id is unsigned, and changes once a second.
  key:
    - header.X-WC-Webhook-Topic
    - body_hash
    - optional: {first_of: [body.date_modified_gmt, header.X-WC-Webhook-Delivery-ID]}
  rules:
    # These bodies hold no more than an id, so a second one can equal the first.
    - {types: [action.*, "*.deleted"], key: none}
type: header.X-WC-Webhook-Topic
reference: body.id
handshake: woocommerce
log_headers: [X-WC-Webhook-Delivery-ID]
sample: {type: order.updated}
