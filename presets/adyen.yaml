name: adyen
path: /webhooks/adyen
provider: custom
secrets: [{env: ADYEN_SECRET}]
signature: {algorithm: adyen, key: hex}
max_body: 1MiB
ack: {body: "[accepted]"}
batch: body.notificationItems
dedupe:
  # All of these are signed. A resend can have another `eventDate`.
  key:
    - &code item.NotificationRequestItem.eventCode
    - &psp item.NotificationRequestItem.pspReference
    - &success item.NotificationRequestItem.success
    - optional: item.NotificationRequestItem.merchantAccountCode # a report's reference is only its file's name
    - optional: item.NotificationRequestItem.originalReference
    - &amount {optional: item.NotificationRequestItem.amount.value}
  rules:
    # A dispute has one reference for all its messages, and these can come more than once.
    - types: [ISSUER_COMMENTS, INFORMATION_SUPPLIED, REQUEST_FOR_INFORMATION]
      key: [*code, *psp, item.NotificationRequestItem.eventDate]
    # These have several statuses each. That one dispute can show more than one is an assumption.
    - types: ["*CHARGEBACK*", "*ARBITRATION*"]
      key: [*code, *psp, *success, *amount, item.NotificationRequestItem.additionalData.disputeStatus]
  resent_for: 30d
type: item.NotificationRequestItem.eventCode
reference: item.NotificationRequestItem.merchantReference
created: item.NotificationRequestItem.eventDate
pays: {item.NotificationRequestItem.eventCode: AUTHORISATION, item.NotificationRequestItem.success: "true"}
reverses:
  - item.NotificationRequestItem.eventCode: [CANCELLATION, CANCEL_OR_REFUND, TECHNICAL_CANCEL, REFUND, CAPTURE_FAILED]
    item.NotificationRequestItem.success: "true"
  - item.NotificationRequestItem.eventCode: [NOTIFICATION_OF_CHARGEBACK, CHARGEBACK, SECOND_CHARGEBACK]
# Some notices of a report come with no signature.
ignore: [{item.NotificationRequestItem.eventCode: REPORT_AVAILABLE}, {form.eventCode: REPORT_AVAILABLE}]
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
