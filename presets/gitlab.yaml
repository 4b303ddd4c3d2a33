# GitLab
# Signs: Nothing: the header is the secret
# Key: `Idempotency-Key`
# Checked against: Docs
name: gitlab
path: /webhooks/gitlab
provider: custom
secrets: [{env: GITLAB_SECRET}]
signature: {header: X-Gitlab-Token, algorithm: token}
dedupe: {key: header.Idempotency-Key}
type: header.X-Gitlab-Event
sample: {type: Push Hook}
