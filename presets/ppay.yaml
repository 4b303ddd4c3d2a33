# PPay
# Signs: Time and body
# Key: `id`
# Checked against: Nothing: it is assumed

# PPay does not publish its signature format or its type field, so these are assumptions.
name: ppay
path: /webhooks/ppay
provider: custom
secrets: [{env: PPAY_SECRET}]
signature:
  header: X-PPay-Signature
  message: "{timestamp}.{body}"
  prefix: ["", "sha256="]
  timestamp: {header: X-PPay-Timestamp, unit: seconds}
dedupe:
  key: body.id
  resent_for: 14d # by hand, from the dashboard
type: {first_of: [body.type, body.event]}
reference: body.data.reference
created: body.createdAt
log_headers: [X-PPay-Delivery, X-PPay-Attempt]
sample:
  type: tollhook.test
  body: {data: {jobId: "job_{id}", status: completed}}
# Nor does PPay publish its jobs reply. `job` is an assumption, so recovered events are held until `confirmed` is set.
reconcile:
  api: jobs
  auth: bearer
  event_headers: {X-PPay-Delivery: "recovered_{id}", X-PPay-Attempt: "1"}
  job:
    under: data
    id: {first_of: [body.jobId, body.id]}
    status: body.status
    finished: [completed, failed]
    time: {first_of: [body.completedAt, body.finishedAt, body.createdAt]}
    reference: body.reference
    event: '{"id":"recovered_{jobId}","type":"job.{status}","createdAt":{time},"data":{job}}'
    webhook_job: body.data.jobId
    webhook_status: body.data.status
    unfinished: [created, queued, pending, started, processing, progress, running, retrying]
