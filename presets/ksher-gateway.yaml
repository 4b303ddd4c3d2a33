# Ksher Gateway
# Signs: `public_url` and the query
# Key: None
# Checked against: Code
name: ksher-gateway
path: /webhooks/ksher-gateway
provider: custom
secrets: [{env: KSHER_GATEWAY_SECRET}] # the API token
public_url: https://shop.example/webhooks/ksher-gateway
methods: [GET]
signature:
  from: query.signature
  encoding: upper-hex
  message: "{base_url}{fields}"
  fields: {of: query, except: [log_entry_url], sort: name, each: "{name}{value}"}
max_body: 64KiB
ack: {body: '{"success": true}'}
dedupe: off # a notice is not known to have an id
# These two names are assumptions.
type: query.code
reference: query.instance
sample: {type: statuschange}
