//! What people are told about damage.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::event::{EventId, Name, Time};

/// The most events that a description names, since it goes into one alert and one log line.
const EVENTS_NAMED: usize = 5;

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Repaired {
    /// What was wrong. Null if nothing was.
    pub fault: Option<String>,
    pub gaps: Vec<Gap>,
    /// The damage that the store had isolated by itself.
    pub set_aside: Vec<Damage>,
    pub events: Vec<DamagedEvent>,
    /// The files that keep the damaged bytes.
    #[schema(value_type = Vec<String>)]
    pub originals: Vec<PathBuf>,
}

/// Bytes in which no record was intact. Events and changes of state in them are lost.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Gap {
    #[schema(value_type = String)]
    pub file: PathBuf,
    pub offset: u32,
    /// Null if even the file's length is unknown.
    pub bytes: Option<u32>,
    /// When the intact events on either side were received.
    pub after: Option<Time>,
    pub before: Option<Time>,
}

/// Unreadable bytes that the store has set aside, and goes on without.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Damage {
    pub kind: DamageKind,
    pub found: Time,
    #[schema(value_type = String)]
    pub file: PathBuf,
    pub offset: u32,
    pub bytes: u32,
    /// The file that keeps them.
    #[schema(value_type = String)]
    pub kept: PathBuf,
    pub events: Vec<DamagedEvent>,
    /// The names of the values that were lost, such as cursors and audit entries.
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DamageKind {
    /// Records among intact ones. They hide no event and no key.
    Records,
    /// A last write that was cut as torn, though it may have been acknowledged.
    LastWrite,
}

/// An event of which only a part was intact.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Harmed)]
pub struct DamagedEvent {
    #[schema(value_type = String)]
    pub id: EventId,
    #[schema(value_type = String)]
    pub route: Name,
    pub key: Option<String>,
    pub reference: Option<String>,
    pub lost: Lost,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Lost {
    /// It is a dead letter, and its key is forgotten so that the provider can send it again.
    Request,
    /// The app is done with it, so it keeps its key. It cannot be replayed.
    FinishedRequest,
    /// It is a dead letter that can be replayed, if it was not finished.
    Keys,
    /// Its type, its reference and the text of its keys, which still absorb a resend. It is a dead
    /// letter that can be replayed, if it was not finished.
    #[serde(rename = "facts")]
    Metadata,
    /// It is sent again.
    State,
    /// It keeps its state, except that a delivery in flight is a dead letter.
    History,
}

impl Repaired {
    pub fn add_set_aside(&mut self, damage: Damage) {
        self.fault.get_or_insert_with(|| format!("{} was damaged at byte {}", damage.file.display(), damage.offset));
        self.events.extend(damage.events.iter().cloned());
        self.originals.push(damage.kept.clone());
        self.set_aside.push(damage);
    }
}

impl Lost {
    /// Follows the word "lost".
    pub fn advice(self) -> &'static str {
        match self {
            Self::Request => "its body: have the provider resend it, and discard this dead letter",
            Self::FinishedRequest => "its body after the app was done with it: it cannot be replayed",
            Self::Keys => "its keys: a resend is not absorbed; if it is a dead letter now, replay it",
            Self::Metadata => "its type and reference: if it is a dead letter now, replay it",
            Self::State => "its state: it is sent again",
            Self::History => "the history of its attempts: if it is a dead letter now, see whether the app has it",
        }
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, found, offset, bytes, events, values, .. } = self;
        write!(f, "{} has {bytes} unreadable bytes from byte {offset}", self.file.display())?;
        if *kind == DamageKind::LastWrite {
            return write!(
                f,
                ". A power cut leaves such a last write, but it may have held acknowledged events: reconcile the \
                 time before the stop that preceded {found}."
            );
        }
        if events.is_empty() && values.is_empty() {
            return write!(f, ", which held no event's body or key. A delivery recorded in them may be sent again.");
        }
        write!(f, ".")?;
        for event in events.iter().take(EVENTS_NAMED) {
            write!(f, " Event {} of route {} lost {}.", event.id, event.route, event.lost.advice())?;
        }
        if events.len() > EVENTS_NAMED {
            write!(f, " {} more events are harmed.", events.len() - EVENTS_NAMED)?;
        }
        if !values.is_empty() {
            write!(f, " {} of the store's cursors, counts or audit entries went with them.", values.len())?;
        }
        Ok(())
    }
}
