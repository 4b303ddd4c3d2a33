# Mollie (classic webhooks)
# Signs: **Nothing**
# Key: None
# Checked against: Docs

# Mollie posts the same `id=…` for every change to a payment, and the app asks Mollie what changed.
name: mollie-classic
path: /webhooks/mollie-classic
provider: custom
signature: none
dedupe: off
reference: form.id
orders: {id: none}
max_body: 64KiB
delivery:
  retry: {schedule: [10s, 1m, 4m, 15m, 1h, 3h, 8h, 12h, 1d]}
