# EasySlip
# Signs: Body
# Key: `jobId`, and a failure's status
# Checked against: Docs
name: easyslip
path: /webhooks/easyslip
provider: custom
secrets: [{env: EASYSLIP_SECRET}]
signature: {header: X-EasySlip-Signature, prefix: sha256=}
dedupe:
  key: body.jobId
  rules:
    # Should a job be run again, its failure must not absorb its success.
    - {types: [not_found, failed], key: [body.jobId, body.status]}
type: body.status
reference: body.data.remark
sample: {type: success}
