//! Whether a route's provider gets the app's own answer.

use std::time::Duration;

use schemars::JsonSchema;
use strum::{Display, EnumMessage, VariantArray};

use super::RouteSettings;
use super::settings::AckSettings;
use crate::setting::{Period, Problems, TextOr, parse_as_keyword};

const DEFAULT_WAIT: Duration = Duration::from_secs(5);
const LONGEST_WAIT: Duration = Duration::from_mins(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, JsonSchema, Display, EnumMessage, VariantArray)]
#[schemars(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum AnswerSource {
    /// The route's `ack`, as soon as the event is stored.
    Ack,
    /// The app's own answer, if it succeeds within `answer_wait`.
    App,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, JsonSchema, Display, EnumMessage, VariantArray)]
#[schemars(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum NoAck {
    #[strum(to_string = "none", serialize = "off", serialize = "false", serialize = "no")]
    None,
}

parse_as_keyword!(AnswerSource, NoAck);

/// The terms of `answer: app`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AnswerPlan {
    pub wait: Duration,
    pub fallback: Fallback,
}

/// What the provider gets when the app has not taken the event in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fallback {
    Ack,
    /// A 503, so that it sends the event again.
    Resend,
}

impl AnswerPlan {
    /// None unless the route has `answer: app`.
    pub(super) fn new(own: &RouteSettings, preset: &RouteSettings, problems: &mut Problems) -> Option<Self> {
        if own.answer.or(preset.answer) != Some(AnswerSource::App) {
            if own.answer_wait.is_some() {
                problems.add("answer_wait", "nothing is waited for without `answer: app`; add that, or remove this");
            }
            if let Some(TextOr::Text(NoAck::None)) = own.ack {
                problems.add("ack", "with `none`, only the app can answer the provider; add `answer: app`");
            }
            return None;
        }
        let wait = own.answer_wait.or(preset.answer_wait).map_or(DEFAULT_WAIT, |period| period.0);
        if wait.is_zero() || wait > LONGEST_WAIT {
            problems.add("answer_wait", format_args!("use a time above zero and up to {}", Period(LONGEST_WAIT)));
        }
        let fallback = match own.ack.as_ref().or(preset.ack.as_ref()) {
            Some(TextOr::Text(NoAck::None)) => Fallback::Resend,
            Some(TextOr::Map(_)) | None => Fallback::Ack,
        };
        if fallback == Fallback::Resend
            && matches!(own.dedupe.as_ref().or(preset.dedupe.as_ref()), Some(TextOr::Text(_)))
        {
            problems
                .add("dedupe", "with `ack: none`, each resend would be one more event; remove this, or set an `ack`");
        }
        Some(Self { wait, fallback })
    }
}

/// With `ack: none` the defaults stand, for requests that the app is not to answer.
pub(super) fn ack_settings(written: Option<TextOr<NoAck, AckSettings>>) -> AckSettings {
    match written {
        Some(TextOr::Map(settings)) => settings,
        Some(TextOr::Text(NoAck::None)) | None => AckSettings::default(),
    }
}
