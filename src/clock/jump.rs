//! A difference between what the wall clock shows and what it should.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::event::Time;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Jump {
    pub kind: JumpKind,
    /// What the clock should have shown.
    pub from: Time,
    /// What it showed.
    pub to: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum JumpKind {
    /// tollhook was not running, or the clock was set forward meanwhile.
    TimeOff,
    ClockForward,
    /// The clock was set back, or one replica's is behind another's.
    ClockBack,
    /// Any of the others, as version 0.1 recorded it.
    Unknown,
}

impl Jump {
    pub fn between(from: Time, to: Time) -> Self {
        Self { kind: if to < from { JumpKind::ClockBack } else { JumpKind::ClockForward }, from, to }
    }

    pub fn size(&self) -> Duration {
        self.to.since(self.from).max(self.from.since(self.to))
    }

    pub fn is_forward(&self) -> bool {
        self.kind != JumpKind::ClockBack
    }

    /// When the last event that came before it expires, unless there is another jump.
    pub fn delays_until(&self, longest: Duration) -> Time {
        self.from.max(self.to) + longest
    }
}
