# Slack
# Signs: Time and body
# Key: `event_id`
# Checked against: SDK
name: slack
path: /webhooks/slack
provider: custom
secrets: [{env: SLACK_SECRET}]
signature:
  header: X-Slack-Signature
  message: "v0:{timestamp}:{body}"
  prefix: v0=
  timestamp: {header: X-Slack-Request-Timestamp, unit: seconds}
dedupe: {key: body.event_id, resent_for: 6m}
type: body.event.type
created: body.event_time
handshake: slack
log_headers: [X-Slack-Retry-Num]
# Slack's check of the certificate has no signature.
ignore: {form.ssl_check: "1"}
sample:
  type: app_mention
  body: {type: event_callback, event_time: "{seconds}"}
