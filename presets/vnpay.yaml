# VNPay
# Signs: Every `vnp_` parameter of the query
# Key: `vnp_TxnRef`, `vnp_TransactionNo`, both codes
# Checked against: Reports
name: vnpay
path: /webhooks/vnpay
provider: custom
secrets: [{env: VNPAY_SECRET}] # the hash secret
methods: [GET]
signature:
  from: query.vnp_SecureHash
  algorithm: hmac-sha512
  fields:
    of: query
    only: vnp_*
    except: [vnp_SecureHashType]
    sort: name
    each: "{name|urlencode}={value|urlencode}" # with a plain name, a shopper could hide one field in the name of the next
    join: "&"
  pin: {query.vnp_ResponseCode: .+} # the link to the checkout, which the shopper holds, is signed in the same way
max_body: 64KiB
ack: {body: '{"RspCode":"00","Message":"Confirm Success"}'}
dedupe:
  key: [query.vnp_TxnRef, query.vnp_TransactionNo, query.vnp_ResponseCode, {optional: query.vnp_TransactionStatus}]
  resent_for: 1h
type: query.vnp_ResponseCode
reference: query.vnp_TxnRef
pays: {query.vnp_ResponseCode: "00", query.vnp_TransactionStatus: "00"}
orders: {payment: query.vnp_TransactionNo}
sample:
  type: "00"
  query: {vnp_Amount: "0", vnp_TransactionStatus: "00"}
delivery:
  success: {when: {body.RspCode: ["00", "02"]}} # its plugin answers errors with 200
