# Each payment extension has a setting for the state that it gives a paid order, so there is no `paid` here.
table_prefix: oc_
queries:
  - query: SELECT order_status_id FROM `{prefix}order` WHERE order_id = ?
state_names: SELECT name FROM {prefix}order_status WHERE order_status_id = ? ORDER BY language_id
orders:
  unpaid: [0, 1, 10] # never confirmed, Pending, Failed
  hold: [11] # Refunded
plugins:
  paypal:
    id: {from: body.resource.invoice_id, pattern: ["{id}_*", "{id}"]} # a time may follow
