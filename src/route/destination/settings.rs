//! `delivery:` and `copies:` as they are written.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::BodyTemplate;
use super::values::{AfterUnknown, StatusPattern};
use crate::route::condition::{Condition, ReplyCondition};
use crate::setting::{HeaderText, List, Period, Rate, SecretSource};
use crate::store::Order;

/// How a route's events reach one destination.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeliverySettings {
    /// A copy's identity in the store, in logs and in metrics. Only for `copies`.
    pub name: Option<String>,
    /// Where events go: a whole URL, or a path on `upstream`. Default: the route's own path. A copy needs one.
    pub url: Option<String>,
    /// The page whose failure shows that the destination is down: a path on its server, or a whole URL. Default: `/`.
    pub health: Option<String>,
    /// How many attempts may be in flight at once, per replica. Default: 2.
    pub concurrency: Option<usize>,
    /// How many attempts may start in a given time, per replica, such as `10/s` or `300/m`. Default: no limit.
    pub rate: Option<Rate>,
    /// How long one attempt may take. Default: 120s.
    pub timeout: Option<Period>,
    /// The wait before the first attempt. Default: 10s with `shoppers`, 5s for WordPress routes, else none.
    pub delay: Option<Period>,
    /// How events that share a reference wait for each other. Default: serial.
    pub order: Option<Order>,
    /// The event types to deliver, such as `charge.*`. Others are recorded as skipped. Default: all.
    pub types: Option<List<String>>,
    /// The events to deliver, such as `{body.data.status: successful}`. Others are recorded as skipped. Default: all.
    pub when: Option<Condition>,
    /// What a copy gets in place of the provider's body. Only for `copies`.
    pub body: Option<BodyTemplate>,
    /// Headers to set on each attempt. A value is text, `{env: NAME}` or `{file: PATH}`.
    #[serde(default)]
    pub headers: BTreeMap<String, HeaderText>,
    /// The secret that signs attempts. Default: the provider's for the app, and none for a copy.
    pub sign_with: Option<SecretSource>,
    #[serde(default)]
    pub success: SuccessSettings,
    #[serde(default)]
    pub retry: RetrySettings,
}

/// Which replies mean that the event was handled.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SuccessSettings {
    /// Statuses such as `200`, or classes such as `2xx`. Default: 2xx.
    pub status: Option<List<StatusPattern>>,
    /// Text that the reply must hold. With several, it must hold all.
    pub body_contains: Option<List<String>>,
    /// Text that the reply must not hold.
    pub body_lacks: Option<List<String>>,
    /// A condition that the reply must meet, such as `{body.RspCode: [00, 02]}`.
    pub when: Option<ReplyCondition>,
}

/// What follows a failed attempt.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RetrySettings {
    /// The wait after each failure; after the last, the event is a dead letter.
    /// Default: the preset's, or `[10s, 1m, 4m, 15m, 1h, 3h, 8h, 12h]`.
    pub schedule: Option<Vec<Period>>,
    /// The least wait after an attempt whose handler may still be running, or `never` to leave it to a person.
    /// Default: 1m.
    pub after_unknown: Option<AfterUnknown>,
}

impl DeliverySettings {
    /// Takes from `preset` whatever is not set here.
    pub fn or(self, preset: Self) -> Self {
        Self {
            name: self.name.or(preset.name),
            url: self.url.or(preset.url),
            health: self.health.or(preset.health),
            concurrency: self.concurrency.or(preset.concurrency),
            rate: self.rate.or(preset.rate),
            timeout: self.timeout.or(preset.timeout),
            delay: self.delay.or(preset.delay),
            order: self.order.or(preset.order),
            types: self.types.or(preset.types),
            when: self.when.or(preset.when),
            body: self.body.or(preset.body),
            headers: preset.headers.into_iter().chain(self.headers).collect(),
            sign_with: self.sign_with.or(preset.sign_with),
            success: SuccessSettings {
                status: self.success.status.or(preset.success.status),
                body_contains: self.success.body_contains.or(preset.success.body_contains),
                body_lacks: self.success.body_lacks.or(preset.success.body_lacks),
                when: self.success.when.or(preset.success.when),
            },
            retry: RetrySettings {
                schedule: self.retry.schedule.or(preset.retry.schedule),
                after_unknown: self.retry.after_unknown.or(preset.retry.after_unknown),
            },
        }
    }
}
