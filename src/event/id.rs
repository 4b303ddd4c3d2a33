//! tollhook's own name for an event.

use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Written `ev_42_9f3c1b07`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, derive_more::Display)]
#[display("ev_{serial}_{salt:08x}")]
pub struct EventId {
    /// Rises in the order of acceptance, within one store.
    pub serial: u64,
    /// Random. A restored or emptied store counts serials again, and an app that remembers
    /// idempotency keys would otherwise take a new event for an old one.
    pub salt: u32,
}

impl EventId {
    pub fn new(serial: u64) -> Self {
        Self { serial, salt: fastrand::u32(..) }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("not an event id; ids look like ev_42_9f3c1b07")]
pub struct NotAnEventId;

impl FromStr for EventId {
    type Err = NotAnEventId;

    fn from_str(text: &str) -> Result<Self, NotAnEventId> {
        let parse = || {
            let (serial, salt) = text.strip_prefix("ev_")?.split_once('_')?;
            Some(Self { serial: serial.parse().ok()?, salt: u32::from_str_radix(salt, 16).ok()? })
        };
        parse().ok_or(NotAnEventId)
    }
}

impl Serialize for EventId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            (self.serial, self.salt).serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for EventId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
        } else {
            Deserialize::deserialize(deserializer).map(|(serial, salt)| Self { serial, salt })
        }
    }
}
