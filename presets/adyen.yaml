# Adyen
# Signs: Each item's references, account, amount, code and `success`; not its date or `additionalData`. Of a token webhook, the body
# Key: Each item's code, references, `success`, account and amount
# Checked against: SDK
name: adyen
path: /webhooks/adyen
provider: custom
secrets: [{env: ADYEN_SECRET}]
signature:
  key: hex
  any_of:
    - algorithm: adyen
    # The same, posted as a form. Were a colon allowed in more than the shop's own reference, text could move.
    - from: form.additionalData.hmacSignature
      encoding: base64
      message: "{form.pspReference}:{form.originalReference}:{form.merchantAccountCode}:{form.merchantReference}:\
        {form.value}:{form.currency}:{form.eventCode}:{form.success}"
      pin:
        form.pspReference: &plain "[^:]*"
        form.originalReference: *plain
        form.merchantAccountCode: *plain
        form.value: *plain
        form.currency: *plain
        form.eventCode: *plain
        form.success: *plain
    # Token, banking and management webhooks.
    - {header: HmacSignature, encoding: base64}
max_body: 1MiB
ack: {body: "[accepted]"}
batch: body.notificationItems
dedupe:
  # All of these are signed. A resend can have another `eventDate`.
  key:
    - &code {first_of: [item.NotificationRequestItem.eventCode, form.eventCode]}
    - &psp {first_of: [item.NotificationRequestItem.pspReference, form.pspReference]}
    - &success {first_of: [item.NotificationRequestItem.success, form.success]}
    # A report's reference is only its file's name.
    - optional: {first_of: [item.NotificationRequestItem.merchantAccountCode, form.merchantAccountCode]}
    - optional: {first_of: [item.NotificationRequestItem.originalReference, form.originalReference]}
    - &amount {optional: {first_of: [item.NotificationRequestItem.amount.value, form.value]}}
  rules:
    # A dispute has one reference for all its messages, and these can come more than once.
    - types: [ISSUER_COMMENTS, INFORMATION_SUPPLIED, REQUEST_FOR_INFORMATION]
      key: [*code, *psp, {first_of: [item.NotificationRequestItem.eventDate, form.eventDate]}]
    # These have several statuses each. That one dispute can show more than one is an assumption.
    - types: ["*CHARGEBACK*", "*ARBITRATION*"]
      key:
        - *code
        - *psp
        - *success
        - *amount
        - first_of: [item.NotificationRequestItem.additionalData.disputeStatus, form.additionalData.disputeStatus]
  resent_for: 30d
type: {first_of: [*code, body.type]}
reference: {first_of: [item.NotificationRequestItem.merchantReference, form.merchantReference]}
created: {first_of: [item.NotificationRequestItem.eventDate, form.eventDate]}
pays:
  - {item.NotificationRequestItem.eventCode: AUTHORISATION, item.NotificationRequestItem.success: "true"}
  - {form.eventCode: AUTHORISATION, form.success: "true"}
reverses:
  - item.NotificationRequestItem.eventCode:
      &undone [CANCELLATION, CANCEL_OR_REFUND, TECHNICAL_CANCEL, REFUND, CAPTURE_FAILED]
    item.NotificationRequestItem.success: "true"
  - item.NotificationRequestItem.eventCode: &disputed [NOTIFICATION_OF_CHARGEBACK, CHARGEBACK, SECOND_CHARGEBACK]
  - {form.eventCode: *undone, form.success: "true"}
  - {form.eventCode: *disputed}
# Some notices of a report come with no signature.
ignore: [{item.NotificationRequestItem.eventCode: REPORT_AVAILABLE}, {form.eventCode: REPORT_AVAILABLE}]
orders: {payment: [item.NotificationRequestItem.pspReference, item.NotificationRequestItem.originalReference]}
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
