name: easyslip
path: /webhooks/easyslip
provider: custom
secrets: [{env: EASYSLIP_SECRET}]
signature: {header: X-EasySlip-Signature, prefix: sha256=}
dedupe: {key: body.jobId}
type: body.status
reference: body.data.remark
sample: {type: success}
