name: adyen
path: /webhooks/adyen
provider: custom
secrets: [{env: ADYEN_SECRET}]
signature: {algorithm: adyen, key: hex}
max_body: 1MiB
ack: {body: "[accepted]"}
batch: body.notificationItems
dedupe:
  key:
    - item.NotificationRequestItem.eventCode
    - item.NotificationRequestItem.pspReference
    - item.NotificationRequestItem.success
  resent_for: 30d
type: item.NotificationRequestItem.eventCode
reference: item.NotificationRequestItem.merchantReference
created: item.NotificationRequestItem.eventDate
sample:
  type: AUTHORISATION
  body:
    live: "false"
    notificationItems:
      - NotificationRequestItem:
          additionalData: {hmacSignature: ""}
          amount: {currency: EUR, value: 0}
          merchantAccountCode: Test
          success: "true"
delivery:
  retry: {schedule: [10s, 1m, 4m, 15m, 1h, 3h, 8h, 12h, 1d, 1d]}
