table_prefix: ps_
queries:
  - query: SELECT current_state FROM {prefix}orders WHERE id_order = ?
# Shops and modules add states, and mark those that count as paid.
state_names: SELECT 'paid' FROM {prefix}order_state WHERE id_order_state = ? AND paid = 1
orders:
  paid: [paid, 7] # 7 is Refunded
  unpaid: [0, 1, 8, 10] # none yet, awaiting a cheque, Payment error, awaiting a bank wire
  hold: [7]
plugins:
  adyen:
    # Its reference is the cart's id, which can be another order's. A cart becomes one order for each carrier.
    sql: {query: "SELECT DISTINCT current_state FROM {prefix}orders WHERE id_cart = ?"}
  omise:
    # Its module keeps an order that awaits payment in state 3, which PrestaShop marks as paid.
    paid: [2, 4, 5, 7, 9]
