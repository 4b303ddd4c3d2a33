//! When each alert fires.

use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::setting::{Period, Problems, deserialize_from_text};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Thresholds {
    /// How far back rates look, up to an hour.
    pub window: Period,
    /// How long a passing state must last before its alert fires or clears.
    pub confirm: Period,
    /// `dead_letters` fires above this many.
    pub dead_letters: u64,
    /// `backlog` fires above this many waiting events.
    pub backlog: u64,
    /// `app_down` fires when a destination has been down this long.
    pub down_for: Period,
    /// `delivery_stalled` fires when events have waited this long with no success.
    pub stalled_for: Period,
    /// `old_event` fires when an event has waited this long.
    pub oldest_waiting: Period,
    /// `low_success` fires when a smaller share of attempts succeeds, for `success_for`.
    pub success: Percent,
    pub success_for: Period,
    /// `signature_surge` fires at this many times the last day's rate of failures, and `surge_min` in the window.
    pub surge_factor: f64,
    pub surge_min: u64,
    /// `no_signature_passes` fires after this many failures in a row.
    pub signature_failures: u64,
    /// `error_answers` fires above this share of the provider's requests, and `error_answers_min` in the window.
    pub error_answers: Percent,
    pub error_answers_min: u64,
    /// `low_disk` fires below this share or size. Unset, it is the lesser of 10% and 2 GiB.
    pub disk_free: Option<DiskFloor>,
    /// `route_silent` fires at this many times the route's longest silence, and no sooner than `silence_min`.
    pub silence_factor: f64,
    pub silence_min: Period,
    /// `store_unavailable` fires after this long.
    pub store_unavailable_for: Period,
}

impl Default for Thresholds {
    fn default() -> Self {
        let minutes = |count| Period(Duration::from_mins(count));
        Self {
            window: minutes(15),
            confirm: Period(Duration::from_secs(15)),
            dead_letters: 0,
            backlog: 100,
            down_for: minutes(2),
            stalled_for: minutes(30),
            oldest_waiting: minutes(60),
            success: Percent(99.0),
            success_for: minutes(60),
            surge_factor: 10.0,
            surge_min: 20,
            signature_failures: 3,
            error_answers: Percent(5.0),
            error_answers_min: 3,
            disk_free: None,
            silence_factor: 3.0,
            silence_min: minutes(60),
            store_unavailable_for: Period(Duration::from_secs(30)),
        }
    }
}

impl Thresholds {
    /// The free bytes below which a disk is low. The store keeps `reserve` of them for its own work.
    pub fn disk_floor(&self, total: u64, reserve: u64) -> u64 {
        let floor = match self.disk_free {
            Some(DiskFloor::Share(share)) => share.of(total),
            Some(DiskFloor::Size(size)) => size.0,
            None => (total / 10).min(ByteSize::gib(2).0).max(reserve * 2),
        };
        floor.max(reserve + 1)
    }

    pub(super) fn check(&self, problems: &mut Problems) {
        if !(Duration::from_secs(2)..=Duration::from_hours(1)).contains(&self.window.0) {
            problems.add("window", "use a time from 2s to 1h");
        }
        for (key, value) in [
            ("surge_factor", self.surge_factor),
            ("surge_min", self.surge_min as f64),
            ("signature_failures", self.signature_failures as f64),
            ("error_answers_min", self.error_answers_min as f64),
            ("silence_factor", self.silence_factor),
        ] {
            if !(1.0..=1e9).contains(&value) {
                problems.add(
                    key,
                    "use a number from 1 to 1000000000; to switch an alert off, list it under `alerts.disable`",
                );
            }
        }
    }
}

/// A share with its sign, such as `99%` or `0.5%`.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, JsonSchema, derive_more::Display)]
// Rounded down, so that a share just under 99% does not read as 99%.
#[display("{}%", (_0 * 10.0).floor() / 10.0)]
#[schemars(with = "String")]
pub struct Percent(pub f64);

impl Percent {
    /// Of nothing, any part is 100%.
    pub fn share(part: u64, whole: u64) -> Self {
        Self(if whole == 0 { 100.0 } else { part as f64 * 100.0 / whole as f64 })
    }

    pub fn of(self, whole: u64) -> u64 {
        (whole as f64 * self.0 / 100.0) as u64
    }
}

impl FromStr for Percent {
    type Err = String;

    /// The sign is required, since 0.5 could mean a half or half a percent.
    fn from_str(text: &str) -> Result<Self, String> {
        let number = text.trim().strip_suffix('%').and_then(|number| number.trim().parse().ok());
        let share = number.filter(|number| (0.0..=100.0).contains(number)).map(Self);
        share.ok_or_else(|| format!("`{text}` is not a share; write one from 0% to 100% with its sign, such as 99.5%"))
    }
}

deserialize_from_text!(Percent);

/// A share of the disk such as `10%`, or a size such as `2GiB`.
#[derive(Clone, Copy, Debug, PartialEq, JsonSchema)]
#[schemars(with = "String")]
pub enum DiskFloor {
    Share(Percent),
    Size(ByteSize),
}

impl FromStr for DiskFloor {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let size = text.parse().ok().filter(|_| text.ends_with(char::is_alphabetic)).map(Self::Size);
        size.or_else(|| text.parse().ok().map(Self::Share))
            .ok_or_else(|| format!("`{text}` is neither a share nor a size; write 10% or 2GiB, with its unit"))
    }
}

deserialize_from_text!(DiskFloor);
