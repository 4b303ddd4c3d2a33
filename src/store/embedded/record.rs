//! What the journal holds. Each record states a whole value, so applying it twice changes nothing.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_with::As;
use strum::{EnumDiscriminants, VariantArray};

use super::fault::{Fault, Result};
use super::journal::SegmentNumber;
use crate::event::{EventId, Metadata, Progress, Request};
use crate::store::format::macros::{deserialize_with, serialize_with, struct_layout};
use crate::store::format::{FORMAT_2_PREFIX, Format1, Format2, InCow};
use crate::store::{Catalog, RouteNumber};

/// A variant is stored as a letter, so a new one goes last and takes the next. A new field goes last in
/// its variant, with `#[serde(default)]`.
#[derive(Debug, Serialize, Deserialize, EnumDiscriminants)]
#[strum_discriminants(name(RecordKind), derive(VariantArray))]
pub enum Record<'a> {
    /// Opens every segment, and no other place.
    #[serde(rename = "a")]
    Manifest(#[serde(with = "As::<Format2>")] Manifest),
    /// Follows every manifest, so compaction never needs to copy it.
    #[serde(rename = "b")]
    Catalog(#[serde(with = "As::<InCow<Format2>>")] Cow<'a, Catalog>),
    /// Followed, in the same frame, by its request if that is kept, and then by its progress.
    #[serde(rename = "c")]
    Event {
        id: EventId,
        route: RouteNumber,
        #[serde(with = "As::<InCow<Format2>>")]
        metadata: Cow<'a, Metadata>,
    },
    /// Names the route again, so that it is of use without the record before it.
    #[serde(rename = "d")]
    Request {
        id: EventId,
        route: RouteNumber,
        #[serde(with = "As::<InCow<Format2>>")]
        request: Cow<'a, Request>,
    },
    #[serde(rename = "e")]
    Progress {
        id: EventId,
        /// The segments that hold this event's older progress, which erasure must find.
        older_segments: Vec<SegmentNumber>,
        #[serde(with = "As::<InCow<Format2>>")]
        progress: Cow<'a, Progress>,
    },
    #[serde(rename = "f")]
    Value { name: Cow<'a, str>, value: Option<Cow<'a, str>> },
    /// Marks segments for compaction, oldest first and before any other. They may hold outdated
    /// records of events, which a rebuild would take for current if the newer ones expired first.
    #[serde(rename = "g")]
    Compact(Vec<SegmentNumber>),
}

/// The records of format 1, which are stored by their position here.
#[derive(Deserialize)]
#[serde(remote = "Record")]
enum Format1Record<'a> {
    Manifest(#[serde(with = "As::<Format1>")] Manifest),
    Catalog(#[serde(with = "As::<InCow<Format1>>")] Cow<'a, Catalog>),
    Event {
        id: EventId,
        route: RouteNumber,
        #[serde(with = "As::<InCow<Format1>>")]
        metadata: Cow<'a, Metadata>,
    },
    Request {
        id: EventId,
        route: RouteNumber,
        #[serde(with = "As::<InCow<Format1>>")]
        request: Cow<'a, Request>,
    },
    Progress {
        id: EventId,
        older_segments: Vec<SegmentNumber>,
        #[serde(with = "As::<InCow<Format1>>")]
        progress: Cow<'a, Progress>,
    },
    Value {
        name: Cow<'a, str>,
        value: Option<Cow<'a, str>>,
    },
    Compact(Vec<SegmentNumber>),
}

deserialize_with!(Format1, Record<'static>, Format1Record::deserialize);
deserialize_with!(Format2, Record<'static>, Record::deserialize);
serialize_with!(Format2, Record<'_>, Record::serialize);

impl RecordKind {
    /// The bytes that begin a record of this kind, in format 1 and in format 2.
    pub fn tags(self) -> [Vec<u8>; 2] {
        // In MessagePack: a map of one entry, whose key is a string of one byte.
        let letter = [0x81, 0xA1, b'a' + self as u8];
        [vec![self as u8], [&FORMAT_2_PREFIX[..], &letter].concat()]
    }
}

/// The newest segment's manifest says what the journal consists of.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Manifest {
    /// Random, and so tells this journal's index from another's.
    pub identity: u64,
    /// The older segments, with their valid lengths.
    pub segments: Vec<(SegmentNumber, u32)>,
}

struct_layout!(Manifest { identity: u64, segments: Vec<(SegmentNumber, u32)>, });

/// An intact record of the wrong kind, or of another event, means that the index is wrong.
fn wrong_record() -> Fault {
    Fault::Index("points at the wrong record".into())
}

impl Record<'_> {
    pub fn into_metadata(self, wanted: EventId) -> Result<Metadata> {
        match self {
            Self::Event { id, metadata, .. } if id == wanted => Ok(metadata.into_owned()),
            _ => Err(wrong_record()),
        }
    }

    pub fn into_request(self, wanted: EventId) -> Result<Request> {
        match self {
            Self::Request { id, request, .. } if id == wanted => Ok(request.into_owned()),
            _ => Err(wrong_record()),
        }
    }

    pub fn into_progress(self, wanted: EventId) -> Result<(Progress, Vec<SegmentNumber>)> {
        match self {
            Self::Progress { id, older_segments, progress } if id == wanted => {
                Ok((progress.into_owned(), older_segments))
            }
            _ => Err(wrong_record()),
        }
    }

    pub fn into_value(self, wanted: &str) -> Result<String> {
        match self {
            Self::Value { name, value: Some(value) } if name == wanted => Ok(value.into_owned()),
            _ => Err(wrong_record()),
        }
    }
}
