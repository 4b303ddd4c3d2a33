//! The leases that this replica holds. They lapse on the database's clock unless it renews them.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::changes::{Changes, replace_requests};
use super::database::Database;
use super::error::TxResult;
use super::row::{EventRecord, slot};
use super::step::{column, step};
use crate::event::{Delivery, Name};
use crate::store::{Lease, LeaseId, Settled, Settlement};

pub const TERM: Duration = Duration::from_secs(10);
/// A lease that was renewed this recently has time left to begin an attempt.
const FRESH: Duration = Duration::from_secs(5);

/// A lease's event serial, generation and destination. These outlast a rename of its route.
type LeaseKey = (i64, i64, Name);

fn key(lease: &LeaseId) -> LeaseKey {
    (lease.event.serial.cast_signed(), lease.generation.into(), lease.lane.destination.clone())
}

#[derive(Clone)]
struct Renewal {
    id: LeaseId,
    lane: String,
    /// No later than the start of its term.
    renewed: Instant,
    /// Its row may be gone because its own settlement has committed.
    is_settling: bool,
}

#[derive(Default)]
pub struct Leases {
    held: Mutex<HashMap<LeaseKey, Renewal>>,
    lost: AtomicU64,
}

impl Leases {
    pub fn add(&self, lane: &str, leases: &[Lease], renewed: Instant) {
        let renewal = |id: &LeaseId| Renewal { id: id.clone(), lane: lane.into(), renewed, is_settling: false };
        self.held.lock().extend(leases.iter().map(|lease| (key(&lease.id), renewal(&lease.id))));
    }

    /// How many have been taken over by other replicas.
    pub fn lost(&self) -> u64 {
        self.lost.load(Relaxed)
    }

    fn report_lost(&self, LeaseId { lane, event, .. }: &LeaseId) {
        self.lost.fetch_add(1, Relaxed);
        tracing::warn!(
            route = &*lane.route,
            destination = &*lane.destination,
            %event,
            "lost a lease that was not renewed in time; the event may be sent again"
        );
    }

    pub fn has(&self, destination: &Name, serial: i64, generation: i64) -> bool {
        self.held.lock().contains_key(&(serial, generation, destination.clone()))
    }

    /// Asks the database only about a lease that may have lapsed.
    pub async fn holds(&self, database: &Database, lease: &LeaseId) -> TxResult<bool> {
        let key = key(lease);
        loop {
            let Some(held) = self.held.lock().get(&key).cloned() else { return Ok(false) };
            if held.renewed.elapsed() < FRESH {
                return Ok(true);
            }
            self.extend(database, vec![(key.clone(), held)], TERM).await?;
        }
    }

    pub async fn renew(&self, database: &Database) -> TxResult<()> {
        let held = self.held.lock().clone();
        self.extend(database, held.into_iter().collect(), TERM).await
    }

    /// Lets other replicas take over at once.
    pub async fn abandon(&self, database: &Database) -> TxResult<()> {
        let held = std::mem::take(&mut *self.held.lock());
        self.extend(database, held.into_iter().collect(), Duration::ZERO).await
    }

    /// A lease that has lapsed still stands until another replica takes it over. That spares the app
    /// a repeat when it was the database that was away.
    async fn extend(&self, database: &Database, leases: Vec<(LeaseKey, Renewal)>, term: Duration) -> TxResult<()> {
        if leases.is_empty() {
            return Ok(());
        }
        let renewed = Instant::now();
        // A row that is locked is being settled or taken over, and the next renewal will tell which.
        let extend = step!(
            "WITH mine AS MATERIALIZED (
                 SELECT position, queue.ctid AS found,
                        (SELECT ctid FROM tollhook_queue WHERE ctid = queue.ctid FOR UPDATE SKIP LOCKED) AS locked
                 FROM unnest($1::bytea[], $2::int8[]) WITH ORDINALITY AS held (slot, generation, position)
                 LEFT JOIN LATERAL (SELECT ctid, * FROM tollhook_queue WHERE slot = held.slot LIMIT 1) AS queue
                     ON queue.generation = held.generation AND queue.place = 3),
             extended AS (
                 UPDATE tollhook_queue SET lapses = clock_timestamp() + make_interval(secs => $3),
                     -- Other replicas must learn of a lease that is given up.
                     written = CASE WHEN $3 = 0 THEN pg_current_xact_id() ELSE written END
                 WHERE ctid = ANY (ARRAY (SELECT locked FROM mine)))
             SELECT found IS NOT NULL, locked IS NOT NULL FROM mine ORDER BY position",
            column(&leases, |((serial, ..), held)| slot(&held.lane, *serial)),
            column(&leases, |((_, generation, _), _)| *generation),
            term.as_secs_f64(),
        );
        let rows = database.begin().await?.commit_after(&[extend]).await?.remove(0);
        let mut all = self.held.lock();
        for ((key, _), row) in leases.iter().zip(&rows) {
            match (row.try_get(0)?, row.try_get(1)?, all.get_mut(key)) {
                (false, _, Some(held)) if !held.is_settling => {
                    self.report_lost(&held.id);
                    all.remove(key);
                }
                (true, true, Some(held)) => held.renewed = renewed,
                _ => {}
            }
        }
        Ok(())
    }

    pub async fn settle(&self, database: &Database, settlements: &[Settlement]) -> TxResult<Vec<Settled>> {
        for settlement in settlements {
            self.held.lock().entry(key(&settlement.lease)).and_modify(|held| held.is_settling = true);
        }
        let tx = database.begin().await?;
        let mut records = tx.lock_by_id(&column(settlements, |settlement| settlement.lease.event)).await?;
        let results = column(settlements, |settlement| {
            let found = records.binary_search_by_key(&settlement.lease.event, |record| record.event.id);
            found.map_or(Settled::Stale, |index| settlement.clone().apply(&mut records[index].event.progress))
        });
        let recorded = settlements.iter().zip(&results).filter(|&(_, &result)| result == Settled::Recorded);
        let answered = Vec::from_iter(recorded.filter_map(|(settlement, _)| {
            Some((settlement.lease.event.serial.cast_signed(), settlement.answered.as_deref()?))
        }));
        let mut steps = Changes::of(&records).into_steps();
        steps.extend((!answered.is_empty()).then(|| replace_requests(&answered)));
        tx.commit_after(&steps).await?;
        for (Settlement { lease, .. }, &result) in settlements.iter().zip(&results) {
            let was_held = self.held.lock().remove(&key(lease)).is_some();
            // A settlement is stale too when it is repeated after a commit that went unanswered.
            let is_taken_over = |record: &EventRecord| {
                let is_later =
                    |it: &Delivery| it.destination == lease.lane.destination && it.lease_generation > lease.generation;
                record.event.id == lease.event && record.event.progress.queued().any(is_later)
            };
            if was_held && result == Settled::Stale && records.iter().any(is_taken_over) {
                self.report_lost(lease);
            }
        }
        Ok(results)
    }
}
