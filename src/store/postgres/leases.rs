//! The leases that this replica holds. They lapse on the database's clock unless it renews them.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::changes::{Changes, notify, replace_requests};
use super::database::{Database, TxResult, column, step};
use super::row::slot;
use crate::event::Name;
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
    lane: String,
    /// No later than the start of its term.
    renewed: Instant,
}

#[derive(Default)]
pub struct Leases(Mutex<HashMap<LeaseKey, Renewal>>);

impl Leases {
    pub fn add(&self, lane: &str, leases: &[Lease], renewed: Instant) {
        self.0.lock().extend(leases.iter().map(|lease| (key(&lease.id), Renewal { lane: lane.into(), renewed })));
    }

    pub fn has(&self, destination: &Name, serial: i64, generation: i64) -> bool {
        self.0.lock().contains_key(&(serial, generation, destination.clone()))
    }

    /// Asks the database only about a lease that may have lapsed.
    pub async fn holds(&self, database: &Database, lease: &LeaseId) -> TxResult<bool> {
        let key = key(lease);
        loop {
            let Some(held) = self.0.lock().get(&key).cloned() else { return Ok(false) };
            if held.renewed.elapsed() < FRESH {
                return Ok(true);
            }
            self.extend(database, vec![(key.clone(), held)], TERM).await?;
        }
    }

    pub async fn renew(&self, database: &Database) -> TxResult<()> {
        let held = self.0.lock().clone();
        self.extend(database, held.into_iter().collect(), TERM).await
    }

    /// Lets other replicas take over at once.
    pub async fn abandon(&self, database: &Database) -> TxResult<()> {
        let held = std::mem::take(&mut *self.0.lock());
        self.extend(database, held.into_iter().collect(), Duration::ZERO).await
    }

    /// A lease that has lapsed still stands until another replica takes it over. That spares the app
    /// a repeat when it was the database that was away.
    async fn extend(&self, database: &Database, leases: Vec<(LeaseKey, Renewal)>, term: Duration) -> TxResult<()> {
        if leases.is_empty() {
            return Ok(());
        }
        let renewed = Instant::now();
        let lanes = column(&leases, |(_, held)| held.lane.clone());
        // A row that is locked is being settled or taken over, and the next renewal will tell which.
        let extend = step!(
            "WITH mine AS MATERIALIZED (
                 SELECT position, queue.ctid AS found,
                        (SELECT ctid FROM tollhook_queue WHERE ctid = queue.ctid FOR UPDATE SKIP LOCKED) AS locked
                 FROM unnest($1::bytea[], $2::int8[]) WITH ORDINALITY AS held (slot, generation, position)
                 LEFT JOIN LATERAL (SELECT ctid, * FROM tollhook_queue WHERE slot = held.slot LIMIT 1) AS queue
                     ON queue.generation = held.generation AND queue.place = 3),
             extended AS (
                 UPDATE tollhook_queue SET lapses = clock_timestamp() + make_interval(secs => $3)
                 WHERE ctid = ANY (ARRAY (SELECT locked FROM mine)))
             SELECT found IS NOT NULL, locked IS NOT NULL FROM mine ORDER BY position",
            column(&leases, |((serial, ..), held)| slot(&held.lane, *serial)),
            column(&leases, |((_, generation, _), _)| *generation),
            term.as_secs_f64(),
        );
        let tx = database.begin().await?;
        let [rows, _] = tx.run([extend, notify(if term.is_zero() { lanes } else { Vec::new() })]).await?;
        tx.commit().await?;
        let mut all = self.0.lock();
        for ((key, _), row) in leases.iter().zip(&rows) {
            match (row.try_get(0)?, row.try_get(1)?, all.get_mut(key)) {
                (false, ..) => drop(all.remove(key)),
                (true, true, Some(held)) => held.renewed = renewed,
                _ => {}
            }
        }
        Ok(())
    }

    pub async fn settle(&self, database: &Database, settlements: &[Settlement]) -> TxResult<Vec<Settled>> {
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
        tx.run_all(&steps).await?;
        tx.commit().await?;
        let mut held = self.0.lock();
        for settlement in settlements {
            held.remove(&key(&settlement.lease));
        }
        Ok(results)
    }
}
