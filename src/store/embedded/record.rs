//! What the journal holds. Each record states a whole value, so applying it twice changes nothing.
//!
//! The encoding is not self-describing: never reorder or remove a field or a variant.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::fault::{Fault, Result};
use super::journal::SegmentNumber;
use crate::event::{EventId, Metadata, Progress, Request};
use crate::store::{Catalog, RouteNumber};

#[derive(Debug, Serialize, Deserialize)]
pub enum Record<'a> {
    /// Opens every segment, and no other place.
    Manifest(Manifest),
    /// Follows every manifest, so it never needs to be carried forward.
    Catalog(Cow<'a, Catalog>),
    /// Followed, in the same frame, by its request if that is kept, and then by its progress.
    Event {
        id: EventId,
        route: RouteNumber,
        metadata: Cow<'a, Metadata>,
    },
    /// Names the route again, so that it is of use without the record before it.
    Request {
        id: EventId,
        route: RouteNumber,
        request: Cow<'a, Request>,
    },
    /// `trail` lists the segments that hold this event's older progress, which erasure must find.
    Progress {
        id: EventId,
        trail: Vec<SegmentNumber>,
        progress: Cow<'a, Progress>,
    },
    Value {
        name: Cow<'a, str>,
        value: Option<Cow<'a, str>>,
    },
    /// These segments are to go, oldest first, before any other. They may hold outdated copies of
    /// events, which would come back to life if the newer copies expired before them.
    Retire(Vec<SegmentNumber>),
}

/// A [`Record`]'s variant, which the first byte of its encoding gives.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Manifest,
    Catalog,
    Event,
    Request,
    Progress,
    Value,
    Retire,
}

impl Kind {
    /// In the order of their tags.
    pub const ALL: [Self; 7] =
        [Self::Manifest, Self::Catalog, Self::Event, Self::Request, Self::Progress, Self::Value, Self::Retire];
}

/// The newest segment's manifest says what the journal consists of.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// Random, and so tells this journal's index from another's.
    pub identity: u64,
    /// The older segments, with their valid lengths.
    pub segments: Vec<(SegmentNumber, u32)>,
}

/// An intact record of the wrong kind, or of another event, means that the index points amiss.
fn astray() -> Fault {
    Fault::Index("points at the wrong record".into())
}

impl Record<'_> {
    pub fn into_metadata(self, wanted: EventId) -> Result<Metadata> {
        match self {
            Self::Event { id, metadata, .. } if id == wanted => Ok(metadata.into_owned()),
            _ => Err(astray()),
        }
    }

    pub fn into_request(self, wanted: EventId) -> Result<Request> {
        match self {
            Self::Request { id, request, .. } if id == wanted => Ok(request.into_owned()),
            _ => Err(astray()),
        }
    }

    pub fn into_progress(self, wanted: EventId) -> Result<(Progress, Vec<SegmentNumber>)> {
        match self {
            Self::Progress { id, trail, progress } if id == wanted => Ok((progress.into_owned(), trail)),
            _ => Err(astray()),
        }
    }

    pub fn into_value(self, wanted: &str) -> Result<String> {
        match self {
            Self::Value { name, value: Some(value) } if name == wanted => Ok(value.into_owned()),
            _ => Err(astray()),
        }
    }
}
