# Shopify
# Signs: Body; not the id, topic or time
# Key: Topic, body hash; the event's id if the body has no time
# Checked against: Reports
name: shopify
path: /webhooks/shopify
provider: custom
secrets: [{env: SHOPIFY_SECRET}]
signature: {header: X-Shopify-Hmac-Sha256, encoding: base64}
dedupe:
  key:
    - header.X-Shopify-Topic
    - body_hash
    # The ids are not signed, so they count only for a body that has no time of its own.
    - optional:
        first_of:
          - body.updated_at
          - body.created_at
          - body.processed_at
          - body.occurredAt
          - &id {first_of: [header.X-Shopify-Event-Id, header.X-Shopify-Triggered-At, header.X-Shopify-Webhook-Id]}
  rules:
    # This body is the shop, and its times are the shop's.
    - {types: app/uninstalled, key: [header.X-Shopify-Topic, body_hash, *id]}
  resent_for: 4h
type: header.X-Shopify-Topic
reference: {first_of: [body.order_id, body.id]}
created: header.X-Shopify-Triggered-At
log_headers: [X-Shopify-Webhook-Id, X-Shopify-Event-Id]
sample: {type: orders/paid}
