//! The time of signing: where a request has it, and how it is written.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;
use strum::{Display, EnumMessage, VariantArray};

use super::header_name;
use super::request::RequestField;
use crate::event::Time;
use crate::setting::{TextOr, parse_as_keyword};

/// Seconds stay below this until the year 5138, and milliseconds have been above it since 1973.
const LEAST_MILLISECONDS: i64 = 100_000_000_000;

pub type TimestampSetting = TextOr<ShortForm, LongForm>;

/// A selector such as `header.X-Timestamp`, an item beside the signature such as `t=`, or `none`.
#[derive(Clone, Debug, JsonSchema)]
#[schemars(with = "String", rename = "TimestampPlace")]
pub struct ShortForm(Option<TimestampPlace>);

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "TimestampSettings")]
pub struct LongForm {
    /// A header of its own.
    header: Option<String>,
    /// An item of the signature's header, such as `t`.
    item: Option<String>,
    /// Default: whichever the request has.
    #[serde(alias = "format")]
    unit: Option<Unit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, JsonSchema, Display, EnumMessage, VariantArray)]
#[schemars(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Unit {
    #[strum(to_string = "seconds", serialize = "s", serialize = "unix")]
    Seconds,
    #[strum(to_string = "milliseconds", serialize = "ms", serialize = "millis", serialize = "unix-ms")]
    Milliseconds,
    #[strum(to_string = "iso8601", serialize = "iso", serialize = "rfc3339")]
    Iso8601,
}

parse_as_keyword!(Unit);

#[derive(Clone, Debug)]
pub(super) enum TimestampPlace {
    Field(RequestField),
    /// An item beside the signature, with its `=`.
    Item(String),
}

#[derive(Clone, Debug)]
pub(super) struct Timestamp {
    pub place: TimestampPlace,
    unit: Option<Unit>,
}

impl FromStr for ShortForm {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let place = match text.split_once('.') {
            _ if ["none", "off", "false"].contains(&text.to_lowercase().as_str()) => return Ok(Self(None)),
            Some(("item", name)) => TimestampPlace::item(name)?,
            Some(_) => TimestampPlace::Field(
                text.parse().map_err(|fault| format!("{fault}, an item such as `t=`, or `none`"))?,
            ),
            None if text.ends_with('=') || text.len() <= 2 => TimestampPlace::item(text)?,
            None => TimestampPlace::header(text)?,
        };
        Ok(Self(Some(place)))
    }
}

impl TimestampPlace {
    fn header(name: &str) -> Result<Self, String> {
        header_name(name).map(RequestField::Header).map(Self::Field)
    }

    fn item(text: &str) -> Result<Self, String> {
        let name = header_name(text.trim_end_matches('=')).map_err(|_| "an item's name is a word, such as `t`")?;
        Ok(Self::Item(name + "="))
    }
}

impl TimestampSetting {
    /// A `unit` alone keeps the preset's place.
    pub(super) fn merge(own: Option<Self>, preset: Option<Self>) -> Option<Self> {
        match (own, preset) {
            (Some(Self::Map(LongForm { header: None, item: None, unit })), Some(Self::Map(preset))) => {
                Some(Self::Map(LongForm { unit, ..preset }))
            }
            (own, preset) => own.or(preset),
        }
    }

    pub(super) fn resolve(self) -> Result<Option<Timestamp>, String> {
        let (place, unit) = match self {
            Self::Text(ShortForm(place)) => (place, None),
            Self::Map(LongForm { item: None, header: Some(name), unit }) => {
                (Some(TimestampPlace::header(&name)?), unit)
            }
            Self::Map(LongForm { item: Some(name), header: None, unit }) => (Some(TimestampPlace::item(&name)?), unit),
            Self::Map(_) => return Err("give either a `header` or an `item`".into()),
        };
        Ok(place.map(|place| Timestamp { place, unit }))
    }
}

impl Timestamp {
    pub fn header(&self) -> Option<&str> {
        if let TimestampPlace::Field(field) = &self.place { field.header() } else { None }
    }

    pub fn item(&self) -> Option<&str> {
        if let TimestampPlace::Item(name) = &self.place { Some(name) } else { None }
    }

    /// Whether a delivery gets a new time. One in the body or the query is a part of the event, and stays.
    pub fn is_renewed(&self) -> bool {
        self.header().or(self.item()).is_some()
    }

    pub fn read(&self, text: &str) -> Option<Time> {
        self.unit.unwrap_or_else(|| Unit::of(text)).read(text)
    }

    /// Writes `now` in the way that the provider wrote `earlier`.
    pub fn write(&self, now: Time, earlier: Option<&str>) -> String {
        match self.unit.or(earlier.map(Unit::of)).unwrap_or(Unit::Seconds) {
            Unit::Seconds => now.seconds().to_string(),
            Unit::Milliseconds => now.millis().to_string(),
            Unit::Iso8601 if earlier.is_some_and(|text| text.contains('.')) => now.to_string(),
            Unit::Iso8601 => format!("{:.0}", now.timestamp()),
        }
    }
}

impl Unit {
    pub(super) fn of(text: &str) -> Self {
        match text.parse() {
            Ok(LEAST_MILLISECONDS..) => Self::Milliseconds,
            Ok(_) => Self::Seconds,
            Err(_) => Self::Iso8601,
        }
    }

    pub(super) fn read(self, text: &str) -> Option<Time> {
        match self {
            Self::Seconds => text.parse().ok().map(Time::from_seconds),
            Self::Milliseconds => text.parse().ok().map(Time::from_millis),
            Self::Iso8601 => text.parse::<jiff::Timestamp>().ok().map(Time::from),
        }
    }
}
