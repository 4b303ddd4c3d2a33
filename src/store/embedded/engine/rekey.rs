//! Giving stored events other keys.

use std::collections::BTreeSet;

use super::{Engine, Tracked};
use crate::store::Rekey;
use crate::store::embedded::fault::Result;

impl Engine {
    /// Writes each event anew, and marks the segments that hold its outdated records. Tells how many
    /// segments wait to be deleted.
    pub fn rekey(&mut self, changes: Vec<Rekey>) -> Result<usize> {
        for Rekey { id, keys, alias } in changes {
            let found = self.despite_damage(|engine| {
                let Some(row) = engine.row(id)? else { return Ok(None) };
                Ok(Some((engine.read_event(id, &row)?, engine.read_request(id, &row)?, row)))
            })?;
            let Some(((mut event, older_segments), request, row)) = found else { continue };
            // Its body was damaged. Keys would absorb the resend that is to replace it.
            if request.is_none() && event.metadata.keys.is_empty() {
                continue;
            }
            self.check_room(row.request.map_or(0, |location| location.length.into()))?;
            self.mark_for_deletion(BTreeSet::from([row.event.start.segment]))?;
            event.metadata.keys = keys;
            event.metadata.alias = alias;
            let tracked = Tracked { id, progress: event.progress, older_segments };
            self.write_event(row.route, &event.metadata, request.as_ref(), tracked)?;
        }
        Ok(self.index.head.to_compact.len())
    }
}
