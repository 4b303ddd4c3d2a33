# Twilio
# Signs: `public_url`, the query, and every field of a form or the hash of JSON
# Key: Body hash, `I-Twilio-Idempotency-Token`
# Checked against: SDK
name: twilio
path: /webhooks/twilio
provider: custom
secrets: [{env: TWILIO_SECRET}] # the auth token
public_url: https://shop.example/webhooks/twilio
signature:
  header: X-Twilio-Signature
  algorithm: hmac-sha1
  encoding: base64
  any_of:
    - message: "{request_url}{fields}"
      fields: {of: form, sort: name, each: "{name}{value}"}
      pin: {query.bodySHA256: ""}
    - message: "{request_url}"
      pin: {query.bodySHA256: {one_of: "{body_sha256}"}}
max_body: 1MiB
answer: app # Twilio runs the TwiML in it
# Two requests in one call can have the same fields. That this header then differs is an assumption.
dedupe: {key: [body_hash, {optional: header.I-Twilio-Idempotency-Token}]}
type: {first_of: [form.MessageStatus, form.CallStatus, form.SmsStatus]}
reference: {first_of: [form.MessageSid, form.CallSid]}
sample: {type: delivered}
