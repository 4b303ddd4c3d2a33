//! Where a lane's last claim left off.
//!
//! While any session holds an old snapshot, PostgreSQL keeps every deleted row of the queue in the
//! indexes, and a scan from the lane's start would visit them all. So a claim starts its scans where
//! the last one found the first live rows. Whatever has come to lie before those places has been
//! written since, and is found by its transaction's id: a claim gives just what it would without a bookmark.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio_postgres::Row;

use super::changes::Place;
use super::error::TxResult;
use super::row::slot;
use super::snapshot::{Unseen, written_since};
use super::step::{Step, step};
use crate::event::Time;

/// With more rows written than this, or more stragglers, starting over is the shorter way.
const MOST_WRITTEN: usize = 4096;
const MOST_STRAGGLERS: usize = 64;
/// A server that has lost its last transactions gives their ids out again, which would hide rows from a bookmark.
/// Bookmarks are dropped after an outage, and this bounds the harm of one that went unnoticed.
const MAX_AGE: Duration = Duration::from_mins(1);

/// By lane.
#[derive(Default)]
pub struct Bookmarks(Mutex<HashMap<String, Bookmark>>);

impl Bookmarks {
    /// Only a claim that commits puts one back.
    pub fn take(&self, lane: &str) -> Bookmark {
        self.0.lock().remove(lane).filter(|bookmark| bookmark.made.elapsed() < MAX_AGE).unwrap_or_else(Bookmark::start)
    }

    pub fn put(&self, lane: String, bookmark: Bookmark) {
        self.0.lock().insert(lane, bookmark);
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }
}

pub struct Bookmark {
    /// When the lane was last read from its start.
    made: Instant,
    /// None at the start, where all is unseen.
    unseen: Option<Unseen>,
    /// The `happened` and `serial` at which the scan for ready rows starts.
    pub ready_from: (i64, i64),
    /// The serials of the ready rows before that.
    pub stragglers: BTreeSet<i64>,
    /// The `due` at which the scan for sleeping rows starts.
    pub sleeping_from: i64,
    /// By `due` and serial.
    pub leased: BTreeMap<(i64, i64), LeasedRow>,
}

pub struct LeasedRow {
    pub serial: i64,
    pub chain: Option<i64>,
    pub generation: i64,
    /// Until it lapses, by the database's clock.
    pub lasts: Duration,
}

/// What bringing a bookmark up to date has shown about the scans that were made with it.
#[derive(PartialEq)]
pub enum Coverage {
    Complete,
    MissedReadyRows,
    /// The bookmark has gone back, and is not up to date yet.
    Repeat,
}

impl Bookmark {
    fn start() -> Self {
        Self {
            made: Instant::now(),
            unseen: None,
            ready_from: (i64::MIN, i64::MIN),
            stragglers: BTreeSet::new(),
            sleeping_from: i64::MIN,
            leased: BTreeMap::new(),
        }
    }

    pub fn straggler_slots(&self, lane: &str) -> Vec<Vec<u8>> {
        self.stragglers.iter().map(|&serial| slot(lane, serial)).collect()
    }

    /// The steps whose rows [`advance`](Self::advance) takes. They need the lane's lock.
    pub fn survey<'a>(&self, lane: &'a str) -> [Step<'a>; 3] {
        let firsts = step!(
            "(SELECT place, happened, serial, due FROM tollhook_queue
              WHERE lane = $1 AND place = 0 AND (happened, serial) >= ($2, $3) ORDER BY happened, serial LIMIT 1)
             UNION ALL (SELECT place, happened, serial, due FROM tollhook_queue
                        WHERE lane = $1 AND place = 4 AND due >= $4 ORDER BY due LIMIT 1)",
            lane,
            self.ready_from.0,
            self.ready_from.1,
            self.sleeping_from,
        );
        let mut known = self.straggler_slots(lane);
        known.extend(self.leased.values().map(|row| slot(lane, row.serial)));
        let Unseen { from, to } = self.unseen.clone().unwrap_or_default();
        let sql = concat!(
            "SELECT place, happened, serial, due, chain, generation,
                    extract(epoch FROM lapses - clock_timestamp())::float8 AS lasts
             FROM (",
            written_since!("$1"),
            " UNION ALL SELECT * FROM tollhook_queue WHERE slot = ANY ($4)
              UNION ALL (SELECT * FROM tollhook_queue WHERE $5 IS NULL AND lane = $1 AND place = 3 ORDER BY due)
             ) AS others LIMIT $5"
        );
        let limit = self.unseen.as_ref().map(|_| MOST_WRITTEN as i64);
        [Unseen::step(), firsts, step!(sql, lane, from, to, known, limit)]
    }

    pub fn advance(&mut self, [unseen, firsts, others]: [Vec<Row>; 3], now: Time) -> TxResult<Coverage> {
        let in_place = |place: Place| move |row: &&Row| row.get::<_, i16>("place") == place as i16;
        let position = |row: &Row| (row.get::<_, i64>("happened"), row.get::<_, i64>("serial"));
        let due = |row: &Row| row.get::<_, i64>("due");

        let ready = others.iter().filter(in_place(Place::Ready)).map(position);
        let stragglers: BTreeSet<_> = ready.filter(|&at| at < self.ready_from).map(|(_, serial)| serial).collect();
        if self.unseen.is_some() && (others.len() >= MOST_WRITTEN || stragglers.len() > MOST_STRAGGLERS) {
            *self = Self::start();
            return Ok(Coverage::Repeat);
        }
        let earliest = others.iter().filter(in_place(Place::Sleeping)).map(due).min();
        if let Some(earliest) = earliest.filter(|&earliest| earliest < self.sleeping_from) {
            self.sleeping_from = earliest;
            return Ok(Coverage::Repeat);
        }

        let coverage =
            if stragglers.is_subset(&self.stragglers) { Coverage::Complete } else { Coverage::MissedReadyRows };
        let leased = |row: &Row| {
            let lasts = Duration::try_from_secs_f64(row.get("lasts")).unwrap_or_default();
            let serial = row.get("serial");
            (
                (due(row), serial),
                LeasedRow { serial, chain: row.get("chain"), generation: row.get("generation"), lasts },
            )
        };
        self.unseen = Some(Unseen::read(&unseen)?);
        self.ready_from = firsts.iter().find(in_place(Place::Ready)).map_or(self.ready_from, position);
        self.stragglers = stragglers;
        self.sleeping_from =
            firsts.iter().find(in_place(Place::Sleeping)).map_or(i64::MAX, due).min(now.millis().saturating_add(1));
        self.leased = others.iter().filter(in_place(Place::Leased)).map(leased).collect();
        Ok(coverage)
    }
}
