//! How events look in the tables.

use std::collections::BTreeSet;

use sha2::{Digest as _, Sha256};
use tokio_postgres::Row;

use super::database::Transaction;
use super::error::{TxError, TxResult, unavailable};
use super::step::{column, step};
use crate::event::{Check, Event, EventId, Lane, Metadata, OrderStatuses, Progress, State};
use crate::store::format::{DecodeError, decode};
use crate::store::{Catalog, RouteNumber};

pub type Digest = [u8; 16];

pub fn digest(parts: &[&str]) -> Digest {
    let hash = parts.iter().fold(Sha256::new(), |hash, part| hash.chain_update([0xff]).chain_update(part)).finalize();
    std::array::from_fn(|index| hash[index])
}

/// A hash that is short enough to number an advisory lock. If two collide, one only waits for the other.
pub fn fingerprint(parts: &[&str]) -> i64 {
    i128::from_le_bytes(digest(parts)) as i64
}

impl From<DecodeError> for TxError {
    fn from(error: DecodeError) -> Self {
        unavailable(format_args!("a row cannot be read: {error}")).into()
    }
}

/// A state as it is stored in the columns `states` and `state`. A new one takes the next bit.
pub fn state_bit(state: State) -> i32 {
    match state {
        State::Dead => 1,
        State::Delivering => 2,
        State::Pending => 4,
        State::Delivered => 8,
        State::Discarded => 16,
        State::Skipped => 32,
    }
}

pub fn state_bits(states: impl IntoIterator<Item = State>) -> i32 {
    states.into_iter().fold(0, |bits, state| bits | state_bit(state))
}

/// Order statuses are stored in the same columns, above the bits that states may take.
pub fn order_bits(statuses: OrderStatuses) -> i32 {
    i32::from(statuses.0) << 16
}

/// A lane by its route's number, which a rename leaves alone.
pub fn lane_key(route: RouteNumber, destination: &str) -> String {
    format!("{route}/{destination}")
}

/// The key of a row of the queue. A lane's rows sort by serial.
pub fn slot(lane: &str, serial: i64) -> Vec<u8> {
    [lane.as_bytes(), &[0], &serial.to_be_bytes()].concat()
}

/// The lane under its route's name, then under each former one.
pub fn lanes_of(key: &str, catalog: &Catalog) -> Option<Vec<Lane>> {
    let (number, destination) = key.split_once('/')?;
    let route = catalog.route(number.parse().ok()?)?;
    let names = std::iter::once(&route.name).chain(&route.former_names);
    Some(names.map(|name| Lane { route: name.clone(), destination: destination.into() }).collect())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum LookupKind {
    Key,
    Alias,
    Reference,
    /// Of an order or a payment. Its rank is its event's serial, as a reference's is.
    Id,
}

/// A key, an alias or a reference of an event, as `tollhook_names` has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LookupKey {
    pub digest: Digest,
    pub route: RouteNumber,
    pub kind: LookupKind,
}

impl LookupKey {
    pub fn new(route: RouteNumber, kind: LookupKind, text: &str) -> Self {
        Self { digest: digest(&[text]), route, kind }
    }

    pub fn all(route: RouteNumber, metadata: &Metadata) -> impl Iterator<Item = Self> {
        let keys = metadata.keys.iter().map(move |key| Self::new(route, LookupKind::Key, key));
        let alias = metadata.alias.iter().map(move |alias| Self::new(route, LookupKind::Alias, alias));
        keys.chain(alias)
            .chain(metadata.reference.iter().map(move |text| Self::new(route, LookupKind::Reference, text)))
    }

    /// These follow an event's progress, where [`all`](Self::all) follow its metadata.
    pub fn ids(route: RouteNumber, progress: &Progress) -> BTreeSet<Self> {
        progress.check().into_iter().flat_map(Check::ids).map(|id| Self::new(route, LookupKind::Id, id)).collect()
    }
}

/// An event, and what the tables said of it when it was read.
pub struct EventRecord {
    pub route: RouteNumber,
    pub event: Event,
    /// None until it is stored.
    pub stored: Option<StoredState>,
}

pub struct StoredState {
    pub progress: Progress,
    pub has_request: bool,
}

impl EventRecord {
    pub fn serial(&self) -> i64 {
        self.event.id.serial.cast_signed()
    }

    /// From a row with the columns of `tollhook_events`.
    pub fn read(row: &Row, catalog: &Catalog) -> TxResult<Self> {
        let event = read_event(row, catalog)?;
        let stored = StoredState { progress: event.progress.clone(), has_request: event.has_request };
        Ok(Self { route: row.try_get::<_, i32>("route")?.cast_unsigned(), event, stored: Some(stored) })
    }
}

pub fn read_event(row: &Row, catalog: &Catalog) -> TxResult<Event> {
    // A route can be enrolled, and get an event, after this transaction has read the catalog.
    let route = catalog.route(row.try_get::<_, i32>("route")?.cast_unsigned()).ok_or(TxError::Conflict)?;
    let serial: i64 = row.try_get("serial")?;
    let salt: i64 = row.try_get("salt")?;
    Ok(Event {
        id: EventId { serial: serial.cast_unsigned(), salt: salt as u32 },
        route: route.name.clone(),
        metadata: decode(row.try_get("metadata")?)?,
        progress: decode(row.try_get("progress")?)?,
        has_request: row.try_get("has_request")?,
    })
}

impl Transaction {
    /// Those of the events that exist, by serial. Locking in that order rules out a deadlock.
    pub async fn lock_events(&self, mut serials: Vec<i64>) -> TxResult<Vec<EventRecord>> {
        if serials.is_empty() {
            return Ok(Vec::new());
        }
        serials.sort_unstable();
        serials.dedup();
        let sql = "SELECT * FROM tollhook_events WHERE serial = ANY ($1) ORDER BY serial FOR UPDATE";
        self.query(step!(sql, serials)).await?.iter().map(|row| EventRecord::read(row, &self.catalog)).collect()
    }

    pub async fn lock_by_id(&self, ids: &[EventId]) -> TxResult<Vec<EventRecord>> {
        let mut records = self.lock_events(column(ids, |id| id.serial.cast_signed())).await?;
        let ids: std::collections::HashSet<_> = ids.iter().collect();
        records.retain(|record| ids.contains(&record.event.id));
        Ok(records)
    }
}
