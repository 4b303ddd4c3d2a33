//! Leases what is due in a lane.
//!
//! `SKIP LOCKED` alone would let two replicas take two events of one reference, so claims take turns
//! under the lane's lock. The deliveries of a reference form a chain, of which only the head can go.
//! The others are parked where claims no longer see them, so that a long chain is passed over once.
//! A chain with parked deliveries always has one that is leased or ready.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use tokio_postgres::Row;

use super::changes::Changes;
use super::database::{Database, Step, Transaction, TxResult, column, lock, step};
use super::leases::Leases;
use super::row::{EventRecord, lane_key, slot};
use crate::event::{LeaseStart, State, Time};
use crate::store::format::decode;
use crate::store::{Claim, ClaimMode, Claimed, Lease, LeaseId, Order};

/// Candidates beyond those asked for, in case some are locked.
const SPARE: usize = 8;
const WIDEST: usize = 4096;
/// How long one claim may keep the lane while it parks.
const PARKING_TIME: Duration = Duration::from_millis(200);
/// When to look again at an event that another transaction has locked.
const SOON: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Ready,
    Parked,
    ParkedForStrictOrder,
}

pub async fn claim(database: &Database, leases: &Leases, claim: &Claim) -> TxResult<Claimed> {
    let tx = database.begin().await?;
    let route = tx.catalog.number(&claim.lane.route).filter(|_| !tx.catalog.is_paused(&claim.lane.route));
    let Some(route) = route else { return tx.commit().await.map(|()| Claimed::default()) };
    let lane = lane_key(route, &claim.lane.destination);
    let began = Instant::now();

    let mut width = claim.max.min(WIDEST) + SPARE;
    let steps = [lock(&lane), leased(&lane), lapsed(&lane), relax(&lane, claim), candidates(&lane, claim, width)];
    let [_, leased, lapsed, _, mut rows] = tx.run(steps).await?;
    let busy: HashSet<i64> = leased.iter().filter_map(|row| row.get("chain")).collect();
    let is_foreign = |row: &&Row| !leases.has(&claim.lane.destination, row.get("serial"), row.get("turn"));
    let abandoned: Vec<i64> = lapsed.iter().filter(is_foreign).map(|row| row.get("serial")).collect();

    let heads = loop {
        let Sorted { heads, moves } = sort(&rows, &busy, claim.now);
        tx.run_all(&Vec::from_iter(moves.into_iter().map(|moved| move_to(&lane, moved)))).await?;
        if heads.len() >= claim.max || rows.len() < width || began.elapsed() > PARKING_TIME {
            break heads;
        }
        width = (width * 4).min(WIDEST + SPARE);
        rows = tx.query(candidates(&lane, claim, width)).await?;
    };

    let wanted = [abandoned.as_slice(), &heads].concat();
    let (records, taken) = lease(&tx, claim, &wanted, &abandoned).await?;
    let mut steps = Changes::of(&records).into_steps();
    steps.push(next_due(&lane, claim));
    let last = tx.run_all(&steps).await?.pop().unwrap_or_default();
    tx.commit().await?;
    // Leases whose commit went unanswered never get here. Nobody renews them, so they lapse.
    leases.add(&lane, &taken, began);

    let is_taken =
        |row: &Row| taken.iter().any(|lease| lease.id.event.serial.cast_signed() == row.get::<_, i64>("serial"));
    let lapses = leased.iter().filter(is_foreign).filter(|row| !is_taken(row));
    let lapses =
        lapses.map(|row| claim.now + Duration::try_from_secs_f64(row.get("lasts")).unwrap_or_default().max(SOON));
    let not_before = if taken.is_empty() && !wanted.is_empty() { claim.now + SOON } else { Time::MIN };
    let due = last.iter().map(|row| Time::from_millis(row.get("due")).max(not_before));
    Ok(Claimed { next_due: lapses.chain(due).min(), leases: taken })
}

#[derive(Default)]
struct Sorted {
    /// What may go now, in order.
    heads: Vec<i64>,
    moves: BTreeMap<Place, Vec<i64>>,
}

fn sort(candidates: &[Row], busy: &HashSet<i64>, now: Time) -> Sorted {
    let (mut sorted, mut seen) = (Sorted::default(), HashSet::new());
    let mut put = |serial, place| sorted.moves.entry(place).or_default().push(serial);
    for row in candidates {
        let serial: i64 = row.get("serial");
        match row.get("chain") {
            None => sorted.heads.push(serial),
            Some(chain) if busy.contains(&chain) => put(serial, Place::Parked),
            Some(chain) => {
                let (head, is_due): (i64, _) = (row.get("head"), row.get::<_, i64>("head_due") <= now.millis());
                if seen.insert(chain) {
                    sorted.heads.extend(is_due.then_some(head));
                    if row.get("head_parked") {
                        put(head, Place::Ready);
                    }
                }
                if serial != head {
                    let strict = !is_due && row.get("head_tried");
                    put(serial, if strict { Place::ParkedForStrictOrder } else { Place::Parked });
                }
            }
        }
    }
    sorted
}

async fn lease(
    tx: &Transaction,
    claim: &Claim,
    wanted: &[i64],
    abandoned: &[i64],
) -> TxResult<(Vec<EventRecord>, Vec<Lease>)> {
    let (mut records, mut leases) = (Vec::new(), Vec::new());
    if wanted.is_empty() {
        return Ok((records, leases));
    }
    // The bytes are bounded, or large bodies could make every claim time out.
    let sql = "SELECT * FROM (
                   SELECT *, sum(length(request)) OVER (ORDER BY position) - length(request) AS bytes_before FROM (
                       SELECT position, event.*, (SELECT request FROM tollhook_requests WHERE serial = event.serial)
                       FROM unnest($1::int8[]) WITH ORDINALITY AS wanted (serial, position),
                       LATERAL (SELECT * FROM tollhook_events WHERE serial = wanted.serial FOR UPDATE SKIP LOCKED)
                           AS event
                       ORDER BY position LIMIT $2) AS locked) AS weighed
               WHERE coalesce(bytes_before, 0) < 4 << 20 ORDER BY position";
    for row in tx.query(step!(sql, wanted, claim.max.min(WIDEST) as i64)).await? {
        let mut record = EventRecord::read(&row, &tx.catalog)?;
        let has_lapsed = abandoned.contains(&record.serial());
        let event = &mut record.event;
        let Some(delivery) = event.progress.delivery_mut(&claim.lane.destination) else { continue };
        // The event was not locked when the queue was read.
        let is_due = delivery.state == State::Pending && delivery.due <= claim.now;
        if is_due || (has_lapsed && delivery.state == State::Delivering) {
            let abandoned = delivery.lease(claim.now) == LeaseStart::TakenOver;
            leases.push(Lease {
                id: LeaseId { lane: claim.lane.clone(), event: event.id, generation: delivery.lease_generation },
                metadata: event.metadata.clone(),
                request: row.try_get::<_, Option<&[u8]>>("request")?.map(decode).transpose()?.unwrap_or_default(),
                delivery: delivery.clone(),
                abandoned,
            });
            records.push(record);
        }
    }
    Ok((records, leases))
}

fn leased(lane: &str) -> Step<'_> {
    step!(
        "SELECT serial, chain, turn, extract(epoch FROM lapses - clock_timestamp())::float8 AS lasts
         FROM tollhook_queue WHERE lane = $1 AND place = 3 ORDER BY due",
        lane,
    )
}

/// Locked, so that their holders cannot renew them while they are taken over.
fn lapsed(lane: &str) -> Step<'_> {
    step!(
        "SELECT serial, turn FROM tollhook_queue WHERE lane = $1 AND place = 3 AND lapses <= clock_timestamp()
         ORDER BY due FOR UPDATE SKIP LOCKED",
        lane,
    )
}

/// Frees what was parked under a strict order that the config has since given up.
fn relax<'a>(lane: &'a str, claim: &Claim) -> Step<'a> {
    step!(
        "UPDATE tollhook_queue SET place = 0 WHERE $2 AND ctid = ANY (ARRAY (
             SELECT ctid FROM tollhook_queue WHERE lane = $1 AND place = 2 ORDER BY due LIMIT 1000))",
        lane,
        claim.order == Order::Serial,
    )
}

/// The first deliveries that are ready and due, each with the head of its chain. A probe starts with
/// the newest that were never leased. `tried` marks only those that wait for a retry.
fn candidates<'a>(lane: &'a str, claim: &Claim, width: usize) -> Step<'a> {
    step!(
        "WITH candidate AS MATERIALIZED (
             SELECT *, row_number() OVER () AS position FROM (
                 (SELECT serial, chain FROM tollhook_queue
                  WHERE $4 AND lane = $1 AND place = 0 AND due <= $2 AND turn = 0
                  ORDER BY due DESC, serial DESC LIMIT $3)
                 UNION ALL
                 (SELECT serial, chain FROM tollhook_queue
                  WHERE lane = $1 AND place = 0 AND due <= $2 AND (turn > 0 OR NOT $4) ORDER BY due, serial LIMIT $3)
                 LIMIT $3) AS due)
         SELECT member.serial, chains.chain, head.serial AS head, head.due AS head_due, head.tried AS head_tried,
                head.place <> 0 AS head_parked
         FROM (SELECT chain, array_agg(serial) AS serials, array_agg(position) AS positions
               FROM candidate GROUP BY chain) AS chains
         LEFT JOIN LATERAL (SELECT * FROM tollhook_queue WHERE chain = chains.chain AND ($5 OR due <= $2 OR NOT tried)
                            ORDER BY happened, serial LIMIT 1) AS head ON true
         CROSS JOIN LATERAL unnest(serials, positions) AS member (serial, position)
         ORDER BY position",
        lane,
        claim.now.millis(),
        width as i64,
        claim.mode == ClaimMode::Probe,
        claim.order == Order::Strict,
    )
}

fn move_to(lane: &str, (place, serials): (Place, Vec<i64>)) -> Step<'static> {
    let slots = column(&serials, |&serial| slot(lane, serial));
    step!("UPDATE tollhook_queue SET place = $2 WHERE slot = ANY ($1)", slots, place as i16)
}

fn next_due<'a>(lane: &'a str, claim: &Claim) -> Step<'a> {
    step!(
        "(SELECT due FROM tollhook_queue WHERE lane = $1 AND place = 0 ORDER BY due LIMIT 1) UNION ALL
         (SELECT due FROM tollhook_queue WHERE $2 AND lane = $1 AND place = 2 ORDER BY due LIMIT 1)",
        lane,
        claim.order == Order::Serial,
    )
}
