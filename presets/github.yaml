# GitHub
# Signs: Body; not the id or type
# Key: `X-GitHub-Delivery`
# Checked against: Docs
name: github
path: /webhooks/github
provider: custom
secrets: [{env: GITHUB_SECRET}]
signature: {header: X-Hub-Signature-256, prefix: sha256=}
dedupe: {key: header.X-GitHub-Delivery}
type: header.X-GitHub-Event
sample: {type: ping}
