//! Giving disk space back: which segments should go, and carrying forward what they still hold.
//! Each step is short, so that acknowledgements pass between them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::time::Duration;

use super::Engine;
use crate::event::{EventId, Time};
use crate::store::Retention;
use crate::store::embedded::fault::Result;
use crate::store::embedded::index::Checkpoint;
use crate::store::embedded::index::pages::PageNumber;
use crate::store::embedded::index::row::Row;
use crate::store::embedded::journal::{Location, SegmentNumber};
use crate::store::embedded::record::Record;

// What one step may cost.
const PAGES_SURVEYED: usize = 64;
const PAGES_CARRIED: usize = 8;
const VALUES_CARRIED: usize = 1024;
const BYTES_CARRIED: usize = 512 << 10;

/// What is due to expire by a certain time. The default keeps everything.
#[derive(Default)]
pub struct Deadline {
    pub retention: Option<Retention>,
    pub now: Time,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Keep,
    DropRequest,
    Forget,
}

impl Deadline {
    /// The event's fate, with each period lengthened by `grace`.
    fn fate(&self, row: &Row, head: &Checkpoint, grace: impl Fn(Duration) -> Duration) -> Fate {
        let (Some(retention), Some(finished)) = (&self.retention, row.finished()) else { return Fate::Keep };
        let is_over = |period| finished + period + grace(period) <= self.now;
        if is_over(retention.bodies) && retention.event(&head.route_name(row.route)).is_some_and(is_over) {
            Fate::Forget
        } else if is_over(retention.bodies) && row.request.is_some() {
            Fate::DropRequest
        } else {
            Fate::Keep
        }
    }
}

fn no_grace(_: Duration) -> Duration {
    Duration::ZERO
}

#[derive(Default)]
pub struct Survey {
    segments: BTreeMap<SegmentNumber, Usage>,
    next: PageNumber,
    /// Segments from this one on were still growing while the survey went on.
    growing: Option<SegmentNumber>,
}

#[derive(Clone, Copy, Default)]
struct Usage {
    needed: u64,
    /// It holds something that has waited long enough for its neighbours to expire too.
    overdue: bool,
}

impl Survey {
    fn need(&mut self, location: Location) {
        self.segments.entry(location.start.segment).or_default().needed += u64::from(location.length);
    }
}

impl Engine {
    /// Adds some pages to the survey, and tells whether it is complete.
    pub fn survey(&mut self, survey: &mut Survey, deadline: &Deadline) -> Result<bool> {
        survey.growing.get_or_insert(self.journal.end().segment);
        for _ in 0..PAGES_SURVEYED {
            let Some(number) = self.index.pages.seek(survey.next.., false, |_, _| true) else {
                self.index.values.rows_from(Bound::Unbounded).for_each(|(_, row)| survey.need(row.location));
                return Ok(true);
            };
            survey.next = number + 1;
            for (_, row) in self.index.pages.page(number)?.rows() {
                match deadline.fate(row, &self.index.head, no_grace) {
                    Fate::Keep => row.locations().for_each(|location| survey.need(location)),
                    Fate::DropRequest => {
                        [row.event, row.progress].into_iter().for_each(|location| survey.need(location))
                    }
                    Fate::Forget => {}
                }
                if deadline.fate(row, &self.index.head, |period| period / 16) != Fate::Keep {
                    survey.segments.entry(row.event.start.segment).or_default().overdue = true;
                }
            }
        }
        Ok(false)
    }

    /// Marks the segments that are overdue or mostly waste.
    pub fn condemn(&mut self, survey: &Survey) -> Result<()> {
        let (mut condemned, mut waste, mut overdue) = (Vec::new(), 0, false);
        for (&number, &length) in self.journal.segments() {
            let usage = survey.segments.get(&number).copied().unwrap_or_default();
            let unneeded = u64::from(length).saturating_sub(usage.needed);
            if usage.overdue || unneeded > usage.needed && Some(number) < survey.growing {
                condemned.push(number);
                waste += unneeded;
                overdue |= usage.overdue;
            }
        }
        // Every deletion begins a segment, so without a floor an idle store would never come to rest.
        if !overdue && waste < u64::from(self.journal.segment_size()) {
            return Ok(());
        }
        self.mark_for_deletion(condemned.into_iter().collect())
    }

    /// Leaves out segments that are gone or marked already. What is written afterwards goes to an unmarked one.
    pub(super) fn mark_for_deletion(&mut self, mut segments: BTreeSet<SegmentNumber>) -> Result<()> {
        segments.retain(|number| self.journal.segments().contains_key(number));
        segments.retain(|number| !self.index.head.to_compact.contains(number));
        if segments.contains(&self.journal.end().segment) {
            self.commit()?;
            self.journal.roll(None)?;
        }
        if segments.is_empty() { Ok(()) } else { self.write(&Record::Compact(segments.into_iter().collect())) }
    }

    /// Takes one step towards deleting the oldest condemned segment, and tells whether there was
    /// one. `from` remembers how far the steps have come.
    pub fn retire(&mut self, from: &mut (SegmentNumber, PageNumber), deadline: &Deadline) -> Result<bool> {
        let Some(&segment) = self.index.head.to_compact.first() else { return Ok(false) };
        if from.0 != segment {
            *from = (segment, 0);
        }
        if self.carry_events(segment, &mut from.1, deadline)? && self.carry_values(segment)? {
            // The checkpoint syncs the copies. An index from before it would point into the
            // deleted segment, and have to be rebuilt.
            self.checkpoint()?;
            self.index.pages.page_store.flush()?;
            // Every deletion begins a segment, so their number falls only if several go together.
            let needed = self.index.segments_needed();
            let followers = self.index.head.to_compact.iter().skip(1).take_while(|next| !needed.contains(next));
            let retired: BTreeSet<_> = std::iter::once(segment).chain(followers.copied()).collect();
            self.journal.roll(retired.iter().copied())?;
            self.index.head.to_compact.retain(|number| !retired.contains(number));
        }
        Ok(true)
    }

    /// Tells whether no event needs the segment any more.
    fn carry_events(&mut self, segment: SegmentNumber, from: &mut PageNumber, deadline: &Deadline) -> Result<bool> {
        for _ in 0..PAGES_CARRIED {
            let Some(number) = self.index.pages.seek(*from.., false, |_, summary| summary.segments.contains(&segment))
            else {
                return Ok(true);
            };
            let rows = self.index.pages.page(number)?.rows().filter(|(_, row)| row.is_in(segment));
            for (serial, row) in rows.map(|(serial, row)| (serial, row.clone())).collect::<Vec<_>>() {
                if self.journal.unsynced() > BYTES_CARRIED {
                    return Ok(false);
                }
                self.carry(EventId { serial, salt: row.salt }, &row, segment, deadline)?;
            }
            *from = number + 1;
        }
        Ok(false)
    }

    fn carry(&mut self, id: EventId, row: &Row, segment: SegmentNumber, deadline: &Deadline) -> Result<()> {
        // Even an expired event needs its progress while its first record is on the disk, or a
        // rebuild would find it waiting.
        if row.event.start.segment != segment {
            let tracked = self.read_progress(id, row.progress)?;
            return self.write_progress(tracked);
        }
        let request = match deadline.fate(row, &self.index.head, no_grace) {
            Fate::Forget => return self.index.forget(id.serial),
            Fate::DropRequest => None,
            Fate::Keep => self.read_request(id, row)?,
        };
        let (metadata, tracked) = (self.read_metadata(id, row)?, self.read_progress(id, row.progress)?);
        self.write_event(row.route, &metadata, request.as_ref(), tracked)
    }

    /// Tells whether no value needs the segment any more.
    fn carry_values(&mut self, segment: SegmentNumber) -> Result<bool> {
        let rows =
            self.index.values.rows_from(Bound::Unbounded).filter(|(_, row)| row.location.start.segment == segment);
        let rows: Vec<_> = rows.take(VALUES_CARRIED).map(|(name, row)| (name.to_owned(), *row)).collect();
        for (name, row) in &rows {
            let mut older = self.journal.segments().range(row.written.0..=row.written.1);
            if row.removed && older.all(|(&other, _)| other == segment) {
                self.index.values.forget(name);
            } else {
                let record = self.journal.read(row.location)?;
                self.write(&record)?;
            }
        }
        Ok(rows.len() < VALUES_CARRIED)
    }
}
