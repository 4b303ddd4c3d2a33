//! One message to the channels.

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::Alert;
use crate::event::{APP, Time};
use crate::setting::Period;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    /// A UUID that is the same on every try, so that a receiver can drop duplicates.
    pub(super) id: String,
    pub(super) at: Time,
    pub(super) topic: Topic,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(super) enum Topic {
    Firing(Alert),
    Resolved(Alert),
    Message { title: String, text: String },
}

impl Notice {
    pub fn message(title: &str, text: &str, now: Time) -> Self {
        Self::new(Topic::Message { title: title.into(), text: text.into() }, now)
    }

    pub(super) fn new(topic: Topic, at: Time) -> Self {
        let hex = format!("{:032x}", fastrand::u128(..));
        let id = format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..]);
        Self { id, at, topic }
    }

    pub(super) fn title(&self) -> String {
        let (state, alert) = match &self.topic {
            Topic::Firing(alert) => ("FIRING", alert),
            Topic::Resolved(alert) => ("RESOLVED", alert),
            Topic::Message { title, .. } => return title.clone(),
        };
        let place = match (&alert.route, alert.destination.as_deref().filter(|&name| name != APP)) {
            (Some(route), Some(copy)) => format!(" (route {route}, copy {copy})"),
            (Some(route), None) => format!(" (route {route})"),
            (None, _) => String::new(),
        };
        format!("{state}: {}{place}", alert.rule.title())
    }

    pub(super) fn text(&self) -> String {
        match &self.topic {
            Topic::Firing(Alert { text, .. }) | Topic::Message { text, .. } => text.clone(),
            Topic::Resolved(alert) => format!("This cleared after {}.", Period(self.at.since(alert.since))),
        }
    }
}

impl Topic {
    pub(super) fn alert(&self) -> Option<&Alert> {
        match self {
            Self::Firing(alert) | Self::Resolved(alert) => Some(alert),
            Self::Message { .. } => None,
        }
    }
}
