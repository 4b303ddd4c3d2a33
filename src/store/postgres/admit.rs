//! Takes in a batch of events in one transaction.
//!
//! Keys are read without locks. If another transaction stores one meanwhile, the unique index
//! refuses this one, and it starts over.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;

use tokio_postgres::Row;

use super::changes::Changes;
use super::database::{Database, Transaction};
use super::error::{TxError, TxResult};
use super::row::{EventRecord, LookupKey, LookupKind, lane_key};
use super::step::{Step, column, step};
use crate::event::{Event, EventId, Lane, Origin, Progress};
use crate::store::policy::admission::{self, KeyDecision, KeyOwners};
use crate::store::{Admission, NewEvent, RouteNumber};

/// What `tollhook_names` has for some keys and aliases: the last rank of each, and its events.
#[derive(Default)]
pub struct KnownKeys(HashMap<LookupKey, (i64, KeyOwners<i64>)>);

impl KnownKeys {
    /// Reads the rows that [`look_up`] gave for these lookup keys.
    pub fn read(lookup_keys: &[LookupKey], rows: &[Row]) -> Self {
        let known = |row: &Row| (row.get(1), KeyOwners { newest: row.get(2), oldest: row.get(3) });
        Self(rows.iter().map(|row| (lookup_keys[row.get::<_, i64>(0) as usize - 1], known(row))).collect())
    }

    fn decide(&self, origin: Origin, lookup_keys: &[LookupKey]) -> KeyDecision<i64> {
        let of_kind = |kind| lookup_keys.iter().filter(move |lookup_key| lookup_key.kind == kind);
        let look_up = |lookup_key: &LookupKey| Ok::<_, Infallible>(self.0.get(lookup_key).map(|&(_, owners)| owners));
        let Ok(decision) = admission::decide(origin, of_kind(LookupKind::Key), of_kind(LookupKind::Alias), look_up);
        decision
    }

    /// Makes the event the newest under this key, and gives its rank there.
    pub fn add(&mut self, lookup_key: LookupKey, serial: i64) -> i64 {
        let (rank, owners) = self.0.entry(lookup_key).or_insert((0, KeyOwners { oldest: serial, newest: serial }));
        *rank += 1;
        owners.newest = serial;
        *rank
    }
}

/// The catalog must have the events' routes.
pub async fn admit(database: &Database, events: &[NewEvent]) -> TxResult<Vec<Admission>> {
    let tx = database.begin().await?;
    let (writes, admissions) = decide(&tx, events, None).await?;
    tx.commit_after(&writes).await.map(|_| admissions)
}

/// Leaves the writes to the caller, who may go on to claim in the lane `to_claim`.
pub async fn decide(
    tx: &Transaction,
    events: &[NewEvent],
    to_claim: Option<&Lane>,
) -> TxResult<(Vec<Step<'static>>, Vec<Admission>)> {
    let mut routes = Vec::with_capacity(events.len());
    for event in events {
        tx.connection().note_message(event.request.as_ref().map_or(0, |request| request.body.len()));
        let route = tx.catalog.number(&event.route).ok_or(TxError::Conflict)?;
        routes.push((route, Vec::from_iter(LookupKey::all(route, &event.metadata))));
    }
    let lookup_keys = routes.iter().flat_map(|(_, lookup_keys)| lookup_keys);
    let lookup_keys: Vec<_> =
        lookup_keys.filter(|lookup_key| lookup_key.kind != LookupKind::Reference).copied().collect();
    let number = step!("SELECT nextval('tollhook_serials') FROM generate_series(1, $1::int8)", events.len() as i64);
    let [found, serials] = tx.run([look_up(&lookup_keys), number]).await?;

    let mut batch = Batch { known: KnownKeys::read(&lookup_keys, &found), ..Batch::default() };
    let owners = batch.known.0.values().flat_map(|(_, owners)| [owners.newest, owners.oldest]).collect();
    batch.records = tx.lock_events(owners).await?.into_iter().map(|record| (record.serial(), record)).collect();
    let mut admissions = Vec::with_capacity(events.len());
    for ((event, (route, lookup_keys)), serial) in events.iter().zip(&routes).zip(&serials) {
        admissions.push(batch.admit(event, *route, lookup_keys, serial.try_get(0)?).ok_or(TxError::Conflict)?);
    }

    let Batch { records, mut changes, .. } = batch;
    records.values().for_each(|record| changes.save(record));
    changes.lane_to_claim =
        to_claim.and_then(|lane| Some(lane_key(tx.catalog.number(&lane.route)?, &lane.destination)));
    Ok((changes.into_steps(), admissions))
}

pub async fn knows(database: &Database, route: &str, keys: &[String], alias: Option<&str>) -> TxResult<bool> {
    let tx = database.begin().await?;
    let Some(route) = tx.catalog.number(route) else { return tx.commit().await.map(|()| false) };
    let mut lookup_keys = column(keys, |key| LookupKey::new(route, LookupKind::Key, key));
    lookup_keys.extend(alias.map(|alias| LookupKey::new(route, LookupKind::Alias, alias)));
    let known = KnownKeys::read(&lookup_keys, &tx.query(look_up(&lookup_keys)).await?);
    tx.commit().await.map(|()| matches!(known.decide(Origin::Recovered, &lookup_keys), KeyDecision::Duplicate(_)))
}

/// A row for each lookup key that is known. Only an alias needs its oldest event.
pub fn look_up(lookup_keys: &[LookupKey]) -> Step<'static> {
    step!(
        "SELECT position, newest.rank, newest.serial, CASE WHEN wanted.kind = 0 THEN newest.serial ELSE (
             SELECT serial FROM tollhook_names WHERE (digest, route, kind) = (wanted.digest, wanted.route, wanted.kind)
             ORDER BY rank LIMIT 1) END
         FROM unnest($1::bytea[], $2::int4[], $3::int2[]) WITH ORDINALITY AS wanted (digest, route, kind, position),
         LATERAL (SELECT rank, serial FROM tollhook_names
                  WHERE (digest, route, kind) = (wanted.digest, wanted.route, wanted.kind)
                  ORDER BY rank DESC LIMIT 1) AS newest",
        column(lookup_keys, |lookup_key| lookup_key.digest.to_vec()),
        column(lookup_keys, |lookup_key| lookup_key.route.cast_signed()),
        column(lookup_keys, |lookup_key| lookup_key.kind as i16),
    )
}

/// The part of the store that a batch touches, so that its events also meet each other.
#[derive(Default)]
struct Batch<'a> {
    known: KnownKeys,
    records: BTreeMap<i64, EventRecord>,
    changes: Changes<'a>,
}

impl<'a> Batch<'a> {
    /// None if an event that it needs has expired since the keys were read.
    fn admit(
        &mut self,
        event: &'a NewEvent,
        number: RouteNumber,
        lookup_keys: &[LookupKey],
        serial: i64,
    ) -> Option<Admission> {
        let NewEvent { route, metadata, request, deliveries, label } = event;
        let first_with_alias = match self.known.decide(metadata.origin, lookup_keys) {
            KeyDecision::New { first_with_alias } => first_with_alias,
            KeyDecision::Duplicate(original) => {
                let original = &mut self.records.get_mut(&original)?.event;
                if let Some(resend) = admission::resend(metadata, label.clone()) {
                    original.progress.resent(resend);
                }
                return Some(Admission::Duplicate(original.id));
            }
        };

        let mut progress = Progress::new(deliveries.clone());
        if let Some(first) = first_with_alias {
            admission::pair(&mut self.records.get_mut(&first)?.event, &mut progress, metadata.received);
        }
        for &lookup_key in lookup_keys {
            let rank =
                if lookup_key.kind == LookupKind::Reference { serial } else { self.known.add(lookup_key, serial) };
            self.changes.add_name(lookup_key, rank, serial);
        }
        if let Some(request) = request {
            self.changes.add_request(serial, request);
        }
        let id = EventId::new(serial.cast_unsigned());
        let event =
            Event { id, route: route.clone(), metadata: metadata.clone(), progress, has_request: request.is_some() };
        self.records.insert(serial, EventRecord { route: number, event, stored: None });
        Some(Admission::New(id))
    }
}
