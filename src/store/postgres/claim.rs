//! Leases what is due in a lane, by the [`order`] rules.
//!
//! `SKIP LOCKED` alone would let two replicas take two events of one reference, so a claim holds its
//! lane's lock. It reads the oldest rows that are [`Place::Ready`], and moves those that cannot go to
//! another place, so that the next claim does not read them again. The rows of one reference are a chain.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use tokio_postgres::Row;

use super::bookmark::{Bookmark, Bookmarks, Coverage, LeasedRow};
use super::changes::{Changes, Place, unpark};
use super::database::{Database, Transaction};
use super::error::TxResult;
use super::leases::Leases;
use super::row::{EventRecord, lane_key, slot};
use super::step::{Step, column, lock, step};
use crate::event::{State, Time};
use crate::store::format::decode;
use crate::store::policy::order::{self, Order, QueueEntry, Readiness, ReferenceState, TRIAL_CANDIDATES, Wait};
use crate::store::{Claim, ClaimMode, Claimed, Lease};

/// Candidates beyond those asked for, in case some are locked.
const SPARE_CANDIDATES: usize = 8;
/// What one statement reads or moves.
const MOST_ROWS: usize = 4096;
/// How long one claim may hold its lane while it moves rows.
const MOVING_TIME: Duration = Duration::from_millis(200);
/// When to look again at an event that another transaction has locked.
const LOCKED_RETRY: Duration = Duration::from_millis(20);

/// The rows of `$source`, then the head of each one's chain. The condition on the head narrows to
/// [`QueueEntry::blocks_later`], with `$4` for strict order.
macro_rules! with_heads {
    ($source:literal) => {
        concat!(
            "WITH candidate AS MATERIALIZED (",
            $source,
            ") SELECT false AS is_head, * FROM candidate UNION ALL
               SELECT true, head.* FROM (SELECT DISTINCT chain FROM candidate) AS chains, LATERAL (
                   SELECT * FROM tollhook_queue WHERE chain = chains.chain AND ($4 OR due <= $2 OR wait <> 2)
                   ORDER BY happened, serial LIMIT 1) AS head"
        )
    };
}

pub async fn claim(database: &Database, leases: &Leases, bookmarks: &Bookmarks, claim: &Claim) -> TxResult<Claimed> {
    claim_and_commit(database.begin().await?, leases, bookmarks, claim).await
}

pub async fn claim_and_commit(
    tx: Transaction,
    leases: &Leases,
    bookmarks: &Bookmarks,
    claim: &Claim,
) -> TxResult<Claimed> {
    let route = tx
        .catalog
        .number(&claim.lane.route)
        .filter(|_| !(claim.lane.can_pause() && tx.catalog.is_paused(&claim.lane.route)));
    let Some(route) = route else { return tx.commit().await.map(|()| Claimed::default()) };
    let lane = lane_key(route, &claim.lane.destination);
    let began = Instant::now();

    let mut search = LaneSearch::new(&lane, claim, bookmarks.take(&lane));
    let Some(rows) = search.begin(&tx).await? else {
        // The oldest delivery may be among those that are still to be woken.
        return tx.commit().await.map(|()| Claimed { leases: Vec::new(), next_due: Some(claim.now) });
    };
    let is_foreign = |row: &&LeasedRow| !leases.has(&claim.lane.destination, row.serial, row.generation);
    let foreign = Vec::from_iter(search.bookmark.leased.values().filter(is_foreign).map(|row| (row.serial, row.lasts)));
    let lapsed = foreign.iter().filter(|(_, lasts)| lasts.is_zero()).map(|&(serial, _)| serial);
    let abandoned = lock_lapsed(&tx, &lane, lapsed.collect()).await?;

    let wanted = [abandoned.clone(), search.run(&tx, rows, began).await?].concat();
    let (records, taken) = lease(&tx, claim, &wanted, &abandoned).await?;
    let mut steps = Changes::of(&records).into_steps();
    steps.push(search.next_due());
    let last = tx.commit_after(&steps).await?.pop().unwrap_or_default();
    // Leases whose commit went unanswered never get here. Nobody renews them, so they lapse.
    leases.add(&lane, &taken, began);
    bookmarks.put(lane.clone(), search.bookmark);

    let lapses = foreign.iter().filter(|&&(serial, _)| records.iter().all(|record| record.serial() != serial));
    let lapses = lapses.map(|&(_, lasts)| claim.now + lasts.max(LOCKED_RETRY));
    let not_before = if taken.is_empty() && !wanted.is_empty() { claim.now + LOCKED_RETRY } else { Time::MIN };
    let due = last.iter().map(|row| Time::from_millis(row.get("due")).max(not_before));
    Ok(Claimed { next_due: lapses.chain(due).min(), leases: taken })
}

/// The search for the deliveries that one claim gives.
struct LaneSearch<'a> {
    lane: &'a str,
    claim: &'a Claim,
    mode: ClaimMode,
    /// How many candidates to read.
    width: usize,
    chains: HashMap<i64, ReferenceState>,
    bookmark: Bookmark,
}

impl<'a> LaneSearch<'a> {
    fn new(lane: &'a str, claim: &'a Claim, bookmark: Bookmark) -> Self {
        let width = claim.max.min(MOST_ROWS) + SPARE_CANDIDATES;
        Self { lane, claim, mode: claim.mode, width, chains: HashMap::new(), bookmark }
    }

    /// Locks the lane, wakes what is due, brings the bookmark up to date, and gives the first
    /// [`candidates`](Self::candidates). None if more is due than one claim wakes.
    async fn begin(&mut self, tx: &Transaction) -> TxResult<Option<Vec<Row>>> {
        loop {
            let [unseen, firsts, others] = self.bookmark.survey(self.lane);
            let steps = [lock(self.lane), self.wake(), unseen, firsts, others, self.candidates()];
            let [_, woken, unseen, firsts, others, rows] = tx.run(steps).await?;
            if woken.len() >= MOST_ROWS {
                return Ok(None);
            }
            let rows = match self.bookmark.advance([unseen, firsts, others], self.claim.now)? {
                Coverage::Complete => rows,
                Coverage::MissedReadyRows => tx.query(self.candidates()).await?,
                Coverage::Repeat => continue,
            };
            let in_flight = self.bookmark.leased.values().filter_map(|row| row.chain);
            self.chains.extend(in_flight.map(|chain| (chain, ReferenceState::InFlight)));
            return Ok(Some(rows));
        }
    }

    /// Makes ready what has become due, and what was parked under a strict order that the config has given up.
    fn wake(&self) -> Step<'a> {
        step!(
            "UPDATE tollhook_queue SET place = 0, written = DEFAULT WHERE ctid = ANY (
                 ARRAY (SELECT ctid FROM tollhook_queue WHERE lane = $1 AND place = 4 AND due BETWEEN $5 AND $2
                        ORDER BY due LIMIT $3 FOR UPDATE SKIP LOCKED) ||
                 ARRAY (SELECT ctid FROM tollhook_queue WHERE $4 AND lane = $1 AND place = 2 ORDER BY due LIMIT $3))
             RETURNING place",
            self.lane,
            self.claim.now.millis(),
            MOST_ROWS as i64,
            self.claim.order == Order::Serial,
            self.bookmark.sleeping_from,
        )
    }

    /// Now if a row is still ready, and when the first sleeping one is due.
    fn next_due(&self) -> Step<'a> {
        step!(
            "(SELECT $2 AS due FROM tollhook_queue WHERE lane = $1 AND place = 0 AND (happened, serial) >= ($3, $4)
              ORDER BY happened, serial LIMIT 1)
             UNION ALL (SELECT $2 FROM (SELECT place FROM tollhook_queue WHERE slot = ANY ($5) OFFSET 0) AS straggler
                        WHERE place = 0 LIMIT 1)
             UNION ALL (SELECT due FROM tollhook_queue WHERE lane = $1 AND place = 4 AND due >= $6 ORDER BY due LIMIT 1)",
            self.lane,
            self.claim.now.millis(),
            self.bookmark.ready_from.0,
            self.bookmark.ready_from.1,
            self.bookmark.straggler_slots(self.lane),
            self.bookmark.sleeping_from,
        )
    }

    fn candidates(&self) -> Step<'a> {
        let oldest = with_heads!(
            "(SELECT * FROM tollhook_queue WHERE lane = $1 AND place = 0 AND (happened, serial) >= ($5, $6)
              ORDER BY happened, serial LIMIT $3) UNION ALL
             SELECT * FROM (SELECT * FROM tollhook_queue WHERE slot = ANY ($7) OFFSET 0) AS straggler
             WHERE place = 0 AND (happened, serial) < ($5, $6)"
        );
        let for_trial = with_heads!(
            "(SELECT * FROM tollhook_queue WHERE lane = $1 AND place <> 3 AND wait = 0 AND due <= $2
              ORDER BY due DESC, serial DESC LIMIT $3) UNION ALL
             (SELECT * FROM tollhook_queue WHERE lane = $1 AND place <> 3 AND wait <> 0 AND due <= $2
              ORDER BY due, serial LIMIT $3)"
        );
        let (sql, limit) = match self.mode {
            ClaimMode::OldestFirst => (oldest, self.width),
            ClaimMode::Trial => (for_trial, TRIAL_CANDIDATES),
        };
        let (happened, serial) = self.bookmark.ready_from;
        let stragglers = self.bookmark.straggler_slots(self.lane);
        let is_strict = self.claim.order == Order::Strict;
        step!(sql, self.lane, self.claim.now.millis(), limit as i64, is_strict, happened, serial, stragglers)
    }

    /// The serials of the deliveries that may go, in order. `rows` are the first [`candidates`](Self::candidates).
    async fn run(&mut self, tx: &Transaction, mut rows: Vec<Row>, began: Instant) -> TxResult<Vec<i64>> {
        let &Claim { now, max, mode, .. } = self.claim;
        loop {
            let candidates = self.read(&rows);
            let reference_of = |entry| candidates[&entry].and_then(|chain| self.chains.get(&chain).copied());
            let reference_of = |entry| reference_of(entry).unwrap_or(ReferenceState::Free);
            if self.mode == ClaimMode::Trial {
                if let Some(chosen) = order::trial(|| candidates.keys().copied(), reference_of, now) {
                    return Ok(vec![chosen.serial().cast_signed()]);
                }
                self.mode = ClaimMode::OldestFirst;
                rows = tx.query(self.candidates()).await?;
                continue;
            }

            let mut places: BTreeMap<Place, Vec<i64>> = BTreeMap::new();
            let mut to_unpark = Vec::new();
            for (&entry, &chain) in &candidates {
                let reference = reference_of(entry);
                let place = match (order::readiness(entry, reference, now), reference) {
                    (Readiness::Ready, _) => Place::Ready,
                    (Readiness::NotDue, _) => Place::Sleeping,
                    (_, ReferenceState::Head(head)) if !head.blocks_later(Order::Serial, now) => Place::ParkedIfStrict,
                    (Readiness::Blocked, _) => Place::Parked,
                };
                to_unpark.extend(chain.filter(|_| place == Place::Sleeping));
                places.entry(place).or_default().push(entry.serial().cast_signed());
            }
            // A row that is unparked now may be older than those that were found.
            let mut ready = places.remove(&Place::Ready).filter(|_| to_unpark.is_empty()).unwrap_or_default();
            let is_all = to_unpark.is_empty() && candidates.len() < self.width;
            let moves = places.into_iter().map(|(place, serials)| move_to(self.lane, place, &serials));
            let steps = Vec::from_iter(moves.chain((!to_unpark.is_empty()).then(|| unpark(&to_unpark))));
            // Only `unpark` gives rows, and they may lie before the bookmark.
            let unparked = tx.run_all(&steps).await?.into_iter().flatten();
            self.bookmark.stragglers.extend(unparked.map(|row| row.get::<_, i64>("serial")));
            if ready.len() >= max || is_all || began.elapsed() > MOVING_TIME {
                // What a trial gives changes what the next one chooses.
                ready.truncate(if mode == ClaimMode::Trial { 1 } else { usize::MAX });
                return Ok(ready);
            }
            self.width = (self.width * 4).min(MOST_ROWS + SPARE_CANDIDATES);
            rows = tx.query(self.candidates()).await?;
        }
    }

    /// Takes note of the heads, and gives each candidate with its chain.
    fn read(&mut self, rows: &[Row]) -> BTreeMap<QueueEntry, Option<i64>> {
        self.chains.retain(|_, state| matches!(state, ReferenceState::InFlight));
        let mut candidates = BTreeMap::new();
        for row in rows {
            let time = |name| Time::from_millis(row.get(name));
            let wait = Wait::from_repr(row.get("wait")).unwrap_or(Wait::ScheduledRetry);
            let entry =
                QueueEntry::new(row.get::<_, i64>("serial").cast_unsigned(), time("happened"), None, time("due"), wait);
            match row.get("chain") {
                Some(chain) if row.get("is_head") => {
                    self.chains.entry(chain).or_insert(ReferenceState::of([entry], self.claim.order, self.claim.now));
                }
                chain => _ = candidates.insert(entry, chain),
            }
        }
        candidates
    }
}

async fn lease(
    tx: &Transaction,
    claim: &Claim,
    wanted: &[i64],
    abandoned: &[i64],
) -> TxResult<(Vec<EventRecord>, Vec<Lease>)> {
    let mut records = Vec::new();
    let mut leases = Vec::new();
    if wanted.is_empty() {
        return Ok((records, leases));
    }
    let sql = "SELECT * FROM (
                   SELECT *, sum(length(request)) OVER (ORDER BY position) - length(request) AS bytes_before FROM (
                       SELECT position, event.*, (SELECT request FROM tollhook_requests WHERE serial = event.serial)
                       FROM unnest($1::int8[]) WITH ORDINALITY AS wanted (serial, position),
                       LATERAL (SELECT * FROM tollhook_events WHERE serial = wanted.serial FOR UPDATE SKIP LOCKED)
                           AS event
                       ORDER BY position LIMIT $2) AS locked) AS weighed
               WHERE coalesce(bytes_before, 0) < $3::int8 ORDER BY position";
    for row in tx.query(step!(sql, wanted.to_vec(), claim.max.min(MOST_ROWS) as i64, claim.max_bytes as i64)).await? {
        let mut record = EventRecord::read(&row, &tx.catalog)?;
        let has_lapsed = abandoned.contains(&record.serial());
        let event = &mut record.event;
        let Some(delivery) = event.progress.queued_mut(&claim.lane.destination) else { continue };
        // The event was not locked when the queue was read, so it may have changed since.
        let is_due = delivery.state == State::Pending && delivery.due <= claim.now;
        if is_due || (has_lapsed && delivery.state == State::Delivering) {
            let request = row.try_get::<_, Option<&[u8]>>("request")?.map(decode).transpose()?;
            leases.push(claim.lease(event.id, event.metadata.clone(), request, delivery));
            records.push(record);
        }
    }
    Ok((records, leases))
}

/// Those of the leases that are still lapsed. They are locked, so that their holders cannot renew them now.
async fn lock_lapsed(tx: &Transaction, lane: &str, mut serials: Vec<i64>) -> TxResult<Vec<i64>> {
    if serials.is_empty() {
        return Ok(serials);
    }
    let sql = "SELECT CASE WHEN place = 3 AND lapses <= clock_timestamp() THEN serial END
               FROM tollhook_queue WHERE slot = ANY ($1) FOR UPDATE SKIP LOCKED";
    let rows = tx.query(step!(sql, column(&serials, |&serial| slot(lane, serial)))).await?;
    let locked: HashSet<i64> = rows.iter().filter_map(|row| row.get::<_, Option<i64>>(0)).collect();
    serials.retain(|serial| locked.contains(serial));
    Ok(serials)
}

/// A row without a chain changes outside the lane's lock, so waiting for one could deadlock.
fn move_to(lane: &str, place: Place, serials: &[i64]) -> Step<'static> {
    step!(
        "UPDATE tollhook_queue SET place = $2, written = DEFAULT WHERE ctid = ANY (ARRAY (
             SELECT ctid FROM tollhook_queue WHERE slot = ANY ($1) FOR UPDATE SKIP LOCKED))",
        column(serials, |&serial| slot(lane, serial)),
        place as i16,
    )
}
