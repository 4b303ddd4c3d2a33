//! Commands, erasure and restoring.

use std::collections::BTreeSet;

use super::{Engine, Tracked};
use crate::event::{Command, EventId, Note};
use crate::store::embedded::fault::{Fault, Result};
use crate::store::embedded::record::Record;
use crate::store::policy::order::QueueEntry;
use crate::store::policy::retention;
use crate::store::{StoreError, StoredEvent};

impl Engine {
    pub fn apply(&mut self, ids: &[EventId], command: &Command) -> Result<u64> {
        let mut changed = 0;
        for &id in ids {
            let Some((mut event, older_segments)) = self.event(id)? else { continue };
            if command.apply(&mut event).is_changed() {
                self.write_progress(Tracked { id, progress: event.progress, older_segments })?;
                changed += 1;
            }
        }
        Ok(changed)
    }

    /// Writes the events anew without their text, and marks the segments that still hold it.
    pub fn erase(&mut self, ids: &[EventId], note: &Note) -> Result<u64> {
        // The clean records must not share a segment with those that they replace.
        self.commit()?;
        self.journal.roll(None)?;
        // Nothing tells which event a torn write holds, so all of them go.
        self.journal.remove_cut_writes()?;
        let mut segments = BTreeSet::from_iter(self.journal.torn_segments()?);
        let mut erased = 0;
        for &id in ids {
            let Some((mut event, older_segments)) = self.event(id)? else { continue };
            let Some(row) = self.row(id)? else { continue };
            if !retention::erase(&mut event, note).is_changed() {
                continue;
            }
            segments.extend(older_segments);
            segments.insert(row.event.start.segment);
            let tracked = Tracked { id, progress: event.progress, older_segments: Vec::new() };
            self.write_event(row.route, &event.metadata, None, tracked)?;
            erased += 1;
        }
        segments.remove(&self.journal.end().segment);
        self.write(&Record::Compact(segments.into_iter().collect()))?;
        Ok(erased)
    }

    pub fn import(&mut self, events: Vec<StoredEvent>) -> Result<()> {
        if let Some(found) = events.iter().find(|found| found.event.id.serial > QueueEntry::MAX_SERIAL) {
            return Err(Fault::Refused(StoreError::Unavailable(format!("it cannot hold the id {}", found.event.id))));
        }
        for StoredEvent { event, .. } in &events {
            if self.index.pages.row(event.id.serial)?.is_some_and(|row| row.salt != event.id.salt) {
                let why = format!("it has taken new events, and {} would replace one; use an empty store", event.id);
                return Err(Fault::Refused(StoreError::Unavailable(why)));
            }
        }
        self.check_room(events.iter().map(|found| found.event.metadata.body_size).sum())?;
        for StoredEvent { event, request } in events {
            let route = self.enrol(&event.route)?;
            let tracked = Tracked { id: event.id, progress: event.progress, older_segments: Vec::new() };
            self.write_event(route, &event.metadata, request.as_ref(), tracked)?;
        }
        self.commit()?;
        self.find_abandoned();
        Ok(())
    }
}
