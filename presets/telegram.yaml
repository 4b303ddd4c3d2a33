# Telegram bots
# Signs: Nothing: the header is the secret
# Key: `update_id`
# Checked against: Docs
name: telegram
path: /webhooks/telegram
provider: custom
secrets: [{env: TELEGRAM_SECRET}] # the `secret_token` of setWebhook
signature: {header: X-Telegram-Bot-Api-Secret-Token, algorithm: token}
answer: app # a bot may put a call of the API in it
dedupe: {key: body.update_id}
created: body.message.date
sample:
  body: {message: {date: "{seconds}", text: test}}
