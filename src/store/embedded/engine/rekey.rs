//! Giving stored events other keys.

use std::collections::BTreeSet;

use super::{Engine, Tracked};
use crate::store::Rekey;
use crate::store::embedded::fault::Result;
use crate::store::embedded::record::Record;

impl Engine {
    /// Writes each event anew, and marks the segments that hold its outdated copy. Tells how many
    /// segments wait to be deleted.
    pub fn rekey(&mut self, changes: Vec<Rekey>) -> Result<usize> {
        let mut outdated = BTreeSet::new();
        for Rekey { id, keys, alias } in changes {
            let found = self.despite_damage(|engine| {
                let Some(row) = engine.row(id)? else { return Ok(None) };
                Ok(Some((engine.read_event(id, &row)?, engine.read_request(id, &row)?, row)))
            })?;
            let Some(((mut event, trail), request, row)) = found else { continue };
            // Its body was damaged. Keys would absorb the resend that is to replace it.
            if request.is_none() && event.facts.keys.is_empty() {
                continue;
            }
            self.check_room(row.request.map_or(0, |location| location.length.into()))?;
            // A marked segment is deleted, so the new copy cannot share one with the old.
            if row.event.start.segment == self.journal.end().segment {
                self.commit()?;
                self.journal.roll(None)?;
            }
            if outdated.insert(row.event.start.segment) {
                self.write(&Record::Retire(vec![row.event.start.segment]))?;
            }
            (event.facts.keys, event.facts.alias) = (keys, alias);
            let tracked = Tracked { id, progress: event.progress, trail };
            self.write_event(row.route, &event.facts, request.as_ref(), tracked)?;
        }
        Ok(self.index.head.retiring.len())
    }
}
