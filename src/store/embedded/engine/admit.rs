//! Taking a new event in, or knowing it for a duplicate.

use super::{Engine, Tracked};
use crate::event::{Event, EventId, Origin, Progress, Resend, Time};
use crate::store::embedded::fault::{Fault, Result};
use crate::store::embedded::index::row::KeyDigest;
use crate::store::{Admission, DiskSpace, NewEvent, RouteNumber, StoreError};

/// Room for a waiting delivery's lease and result, and for its row to be saved again.
const RESERVE_PER_WAITING: u64 = 512;

impl Engine {
    pub fn admit(&mut self, event: &mut NewEvent) -> Result<Admission> {
        let route = self.enrol(&event.route)?;
        let metadata = &event.metadata;
        if let Some(original) = self.original(route, &metadata.keys)? {
            if metadata.origin.counts_as_resend()
                && let Some(mut tracked) = self.progress(original)?
                && tracked
                    .progress
                    .resent(Resend { at: metadata.received, label: std::mem::take(&mut event.label) })
                    .is_changed()
            {
                self.write_progress(tracked)?;
            }
            return Ok(Admission::Duplicate(original));
        }
        let fellows = match &metadata.alias {
            Some(alias) => self.index.with_key(KeyDigest::of_alias(route, alias))?,
            None => Default::default(),
        };
        if let Some(&known) = fellows.last().filter(|_| metadata.origin == Origin::Recovered) {
            return Ok(Admission::Duplicate(known));
        }

        self.check_room(metadata.body_size)?;
        let mut progress = Progress::new(std::mem::take(&mut event.deliveries));
        // A recovered event is admitted only under a new alias, so it can only be the first.
        if let Some(&first) = fellows.first() {
            self.pair(first, &mut progress, metadata.received)?;
        }
        let id = EventId::new(self.index.head.last_serial + 1);
        self.write_event(
            route,
            metadata,
            event.request.as_ref(),
            Tracked { id, progress, older_segments: Vec::new() },
        )?;
        Ok(Admission::New(id))
    }

    pub fn knows(&mut self, route: &str, keys: &[String], alias: Option<&str>) -> Result<bool> {
        let Some(route) = self.index.head.catalog.number(route) else { return Ok(false) };
        let by_alias = alias.map(|alias| self.index.with_key(KeyDigest::of_alias(route, alias))).transpose()?;
        Ok(by_alias.is_some_and(|ids| !ids.is_empty()) || self.original(route, keys)?.is_some())
    }

    /// The newest event under the first key, if every key is known.
    fn original(&mut self, route: RouteNumber, keys: &[String]) -> Result<Option<EventId>> {
        let mut original = None;
        for key in keys {
            let Some(&newest) = self.index.with_key(KeyDigest::of_key(route, key))?.last() else { return Ok(None) };
            original.get_or_insert(newest);
        }
        Ok(original)
    }

    fn pair(&mut self, fellow: EventId, real: &mut Progress, now: Time) -> Result<()> {
        let Some((Event { metadata, mut progress, .. }, older_segments)) = self.event(fellow)? else { return Ok(()) };
        if metadata.origin == Origin::Recovered && !progress.paired {
            progress.pair_with(real, now);
            self.write_progress(Tracked { id: fellow, progress, older_segments })?;
        }
        Ok(())
    }

    pub(super) fn check_room(&mut self, bytes: u64) -> Result<()> {
        let (free, reserve) = (self.free_space()?.free, self.reserve()?);
        let fits = free > reserve + self.journal.unsynced() as u64 + bytes;
        if fits { Ok(()) } else { Err(Fault::Refused(StoreError::Full)) }
    }

    fn free_space(&mut self) -> Result<crate::store::embedded::disk::Space> {
        let disk = self.journal.disk();
        match self.space {
            Some(space) => Ok(space),
            None => Ok(*self.space.insert(disk.space().map_err(Fault::disk(disk.path("")))?)),
        }
    }

    /// Enough to drain the backlog, to copy a segment forward, and for sled to move its pages.
    fn reserve(&mut self) -> Result<u64> {
        let for_index = (self.free_space()?.total / 6).min(16 << 20);
        Ok(self.index.lanes.waiting * RESERVE_PER_WAITING + 2 * u64::from(self.journal.segment_size()) + for_index)
    }

    pub(super) fn disk_space(&mut self) -> Result<DiskSpace> {
        let space = self.free_space()?;
        let used = self.journal.segments().values().map(|&length| u64::from(length)).sum();
        Ok(DiskSpace { total: space.total, free: space.free, used, reserve: self.reserve()? })
    }
}
