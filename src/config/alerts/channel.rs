//! Where alerts are sent.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::client::Url;
use crate::setting::{Files, Problems, Secret, SecretSource};

/// Exactly one of these.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ChannelSettings {
    /// Any receiver of JSON.
    webhook: Option<WebhookSettings>,
    /// A Slack incoming webhook.
    slack: Option<UrlSettings>,
    /// A Discord webhook.
    discord: Option<UrlSettings>,
    /// A push message from a LINE Official Account.
    line: Option<LineSettings>,
    /// A message from a Telegram bot.
    telegram: Option<TelegramSettings>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WebhookSettings {
    url: SecretSource,
    /// Sent as `Authorization: Bearer`.
    token: Option<SecretSource>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct UrlSettings {
    url: SecretSource,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct LineSettings {
    /// The channel access token.
    token: SecretSource,
    /// A user, group or room id.
    to: String,
    /// Stands in for `https://api.line.me`.
    api: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TelegramSettings {
    /// The bot's token.
    token: SecretSource,
    /// A chat's number, or a channel's `@name`.
    #[schemars(extend("type" = ["string", "integer"]))]
    chat_id: String,
    /// Stands in for `https://api.telegram.org`.
    api: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Channel {
    /// Tells the channel from others, and holds no secret.
    pub name: String,
    pub service: Service,
    pub url: Secret,
    pub bearer: Option<Secret>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Service {
    Webhook,
    Slack,
    Discord,
    Line { to: String },
    Telegram { chat_id: String },
}

impl ChannelSettings {
    pub(super) fn build(&self, files: &Files, problems: &mut Problems) -> Option<Channel> {
        match (&self.webhook, &self.slack, &self.discord, &self.line, &self.telegram) {
            (Some(webhook), None, None, None, None) => {
                let read = |source| problems.check("webhook.token", read_token(source, files));
                let bearer = webhook.token.as_ref().and_then(read);
                Some(Channel { bearer, ..at_url("webhook", Service::Webhook, &webhook.url, files, problems)? })
            }
            (None, Some(slack), None, None, None) => at_url("slack", Service::Slack, &slack.url, files, problems),
            (None, None, Some(hook), None, None) => at_url("discord", Service::Discord, &hook.url, files, problems),
            (None, None, None, Some(line), None) => problems.within("line", |problems| line.build(files, problems)),
            (None, None, None, None, Some(bot)) => problems.within("telegram", |problems| bot.build(files, problems)),
            _ => {
                problems.add("", "give each entry one of `webhook`, `slack`, `discord`, `line` and `telegram`");
                None
            }
        }
    }
}

fn at_url(key: &str, service: Service, url: &SecretSource, files: &Files, problems: &mut Problems) -> Option<Channel> {
    let secret = problems.check(&format!("{key}.url"), read_url(url, files))?;
    Some(Channel { name: format!("{key} ({url})"), service, url: secret, bearer: None })
}

impl LineSettings {
    fn build(&self, files: &Files, problems: &mut Problems) -> Option<Channel> {
        let to = problems.check("to", recipient(&self.to));
        let bearer = problems.check("token", read_token(&self.token, files));
        let url =
            problems.check("api", endpoint(self.api.as_deref(), "https://api.line.me", "/v2/bot/message/push"))?;
        Some(Channel { name: format!("line ({})", self.to), service: Service::Line { to: to? }, url, bearer })
    }
}

impl TelegramSettings {
    fn build(&self, files: &Files, problems: &mut Problems) -> Option<Channel> {
        let chat_id = problems.check("chat_id", recipient(&self.chat_id));
        let token = problems.check("token", read_token(&self.token, files))?;
        let path = format!("/bot{}/sendMessage", token.expose());
        let url = problems.check("api", endpoint(self.api.as_deref(), "https://api.telegram.org", &path))?;
        let service = Service::Telegram { chat_id: chat_id? };
        Some(Channel { name: format!("telegram ({})", self.chat_id), service, url, bearer: None })
    }
}

pub(super) fn read_url(source: &SecretSource, files: &Files) -> Result<Secret, String> {
    let url = source.read(files)?;
    url.expose().parse::<Url>().map_err(|fault| format!("in {source}, {fault}"))?;
    Ok(url)
}

fn read_token(source: &SecretSource, files: &Files) -> Result<Secret, String> {
    let token = source.read(files)?;
    if token.expose().bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~+/=:".contains(&byte)) {
        Ok(token)
    } else {
        Err(format!("the value of {source} has a space, a quote or another character that no token has"))
    }
}

fn recipient(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|id| !id.is_empty()).ok_or("this is empty; write the recipient's id")
}

fn endpoint(api: Option<&str>, usual: &str, path: &str) -> Result<Secret, String> {
    let url = format!("{}{path}", api.unwrap_or(usual).trim().trim_end_matches('/'));
    url.parse::<Url>().map_err(|fault| fault.to_string())?;
    Ok(url.as_str().into())
}
