//! Takes in a batch of events in one transaction.
//!
//! Keys are read without locks. If another transaction stores one meanwhile, the unique index
//! refuses this one, and it starts over.

use std::collections::{BTreeMap, HashMap};

use super::changes::Changes;
use super::database::{Database, Step, TxError, TxResult, column, step};
use super::row::{EventRecord, LookupKey, LookupKind};
use crate::event::{Event, EventId, Origin, Progress, Resend};
use crate::store::{Admission, NewEvent, RouteNumber};

/// The events that bear a key or an alias.
#[derive(Clone, Copy)]
struct Bearers {
    rank: i64,
    newest: i64,
    /// A recovered event is stored only while its alias is unknown, so it can only be this one.
    oldest: i64,
}

struct Arrival<'a> {
    event: &'a NewEvent,
    route: RouteNumber,
    /// Its keys come first.
    handles: Vec<LookupKey>,
}

impl Arrival<'_> {
    fn repeats(&self, known: &HashMap<LookupKey, Bearers>) -> Option<i64> {
        let keys = &self.handles[..self.event.metadata.keys.len()];
        let by_keys = keys.first().filter(|_| keys.iter().all(|key| known.contains_key(key)));
        let by_alias = self.alias().filter(|_| self.event.metadata.origin == Origin::Recovered);
        known.get(by_keys.or(by_alias)?).map(|bearers| bearers.newest)
    }

    fn alias(&self) -> Option<&LookupKey> {
        self.handles.iter().find(|handle| handle.kind == LookupKind::Alias)
    }
}

/// The catalog must have the events' routes.
pub async fn admit(database: &Database, events: &[NewEvent]) -> TxResult<Vec<Admission>> {
    let tx = database.begin().await?;
    let mut arrivals = Vec::with_capacity(events.len());
    for event in events {
        let route = tx.catalog.number(&event.route).ok_or(TxError::Conflict)?;
        arrivals.push(Arrival { event, route, handles: LookupKey::all(route, &event.metadata).collect() });
    }
    let handles = arrivals.iter().flat_map(|arrival| &arrival.handles);
    let handles: Vec<_> = handles.filter(|handle| handle.kind != LookupKind::Reference).copied().collect();
    let number = step!("SELECT nextval('tollhook_serials') FROM generate_series(1, $1::int8)", events.len() as i64);
    let [found, serials] = tx.run([look_up(&handles), number]).await?;

    let mut batch = Batch::default();
    for row in &found {
        let bearers = Bearers { rank: row.try_get(1)?, newest: row.try_get(2)?, oldest: row.try_get(3)? };
        batch.known.insert(handles[row.try_get::<_, i64>(0)? as usize - 1], bearers);
    }
    let met = batch.known.values().flat_map(|bearers| [bearers.newest, bearers.oldest]).collect();
    batch.records = tx.lock_events(met).await?.into_iter().map(|record| (record.serial(), record)).collect();
    let mut admissions = Vec::with_capacity(events.len());
    for (arrival, serial) in arrivals.iter().zip(&serials) {
        admissions.push(batch.admit(arrival, serial.try_get(0)?).ok_or(TxError::Conflict)?);
    }

    let Batch { records, mut changes, .. } = batch;
    records.values().for_each(|record| changes.save(record));
    match tx.run_all(&changes.into_steps()).await {
        // Keeps the connection, since copies often race.
        Err(TxError::Conflict) => tx.roll_back().await.and(Err(TxError::Conflict)),
        Err(failure) => Err(failure),
        Ok(_) => tx.commit().await.map(|()| admissions),
    }
}

pub async fn knows(database: &Database, route: &str, keys: &[String], alias: Option<&str>) -> TxResult<bool> {
    let tx = database.begin().await?;
    let mut known = false;
    if let Some(route) = tx.catalog.number(route) {
        let keys = column(keys, |key| LookupKey::new(route, LookupKind::Key, key));
        let alias = Vec::from_iter(alias.map(|alias| LookupKey::new(route, LookupKind::Alias, alias)));
        let [by_keys, by_alias] = tx.run([look_up(&keys), look_up(&alias)]).await?;
        known = (!keys.is_empty() && by_keys.len() == keys.len()) || !by_alias.is_empty();
    }
    tx.commit().await.map(|()| known)
}

/// A row for each handle that is known: its position from 1, then its [`Bearers`].
pub fn look_up(handles: &[LookupKey]) -> Step<'static> {
    step!(
        "SELECT position, newest.rank, newest.serial, CASE WHEN wanted.kind = 0 THEN newest.serial ELSE (
             SELECT serial FROM tollhook_names WHERE (digest, route, kind) = (wanted.digest, wanted.route, wanted.kind)
             ORDER BY rank LIMIT 1) END
         FROM unnest($1::bytea[], $2::int4[], $3::int2[]) WITH ORDINALITY AS wanted (digest, route, kind, position),
         LATERAL (SELECT rank, serial FROM tollhook_names
                  WHERE (digest, route, kind) = (wanted.digest, wanted.route, wanted.kind)
                  ORDER BY rank DESC LIMIT 1) AS newest",
        column(handles, |handle| handle.digest.to_vec()),
        column(handles, |handle| handle.route.cast_signed()),
        column(handles, |handle| handle.kind as i16),
    )
}

/// The part of the store that a batch touches, so that its events also meet each other.
#[derive(Default)]
struct Batch<'a> {
    known: HashMap<LookupKey, Bearers>,
    records: BTreeMap<i64, EventRecord>,
    changes: Changes<'a>,
}

impl<'a> Batch<'a> {
    /// None if an event that it needs has expired since the keys were read.
    fn admit(&mut self, arrival: &Arrival<'a>, serial: i64) -> Option<Admission> {
        let NewEvent { route, metadata, request, deliveries, label } = arrival.event;
        if let Some(original) = arrival.repeats(&self.known) {
            let original = &mut self.records.get_mut(&original)?.event;
            if metadata.origin.counts_as_resend() {
                original.progress.resent(Resend { at: metadata.received, label: label.clone() });
            }
            return Some(Admission::Duplicate(original.id));
        }

        let mut progress = Progress::new(deliveries.clone());
        if let Some(bearers) = arrival.alias().and_then(|alias| self.known.get(alias)) {
            let first = &mut self.records.get_mut(&bearers.oldest)?.event;
            if first.metadata.origin == Origin::Recovered && !first.progress.paired {
                first.progress.pair_with(&mut progress, metadata.received);
            }
        }
        for &handle in &arrival.handles {
            let rank = if handle.kind == LookupKind::Reference { serial } else { self.next_rank(handle, serial) };
            self.changes.add_name(handle, rank, serial);
        }
        if let Some(request) = request {
            self.changes.add_request(serial, request);
        }
        let id = EventId::new(serial.cast_unsigned());
        let event =
            Event { id, route: route.clone(), metadata: metadata.clone(), progress, has_request: request.is_some() };
        self.records.insert(serial, EventRecord { route: arrival.route, event, stored: None });
        Some(Admission::New(id))
    }

    fn next_rank(&mut self, handle: LookupKey, serial: i64) -> i64 {
        let bearers = self.known.entry(handle).or_insert(Bearers { rank: 0, newest: serial, oldest: serial });
        bearers.rank += 1;
        bearers.newest = serial;
        bearers.rank
    }
}
