//! Gives a stored event another request: the provider's resend, or its own with the app's answer.

use std::collections::BTreeSet;

use super::{Engine, Tracked};
use crate::event::{EventId, Metadata, Request, Time};
use crate::store::embedded::fault::{Fault, Result};
use crate::store::embedded::index::row::Row;
use crate::store::policy::replacement;

impl Engine {
    pub fn replace_request(&mut self, id: EventId, request: &Request, now: Time) -> Result<()> {
        let Some((mut event, older_segments)) = self.event(id)? else { return Ok(()) };
        let Some(row) = self.row(id)? else { return Ok(()) };
        if !replacement::replace_request(&mut event, request, now).is_changed() {
            return Ok(());
        }
        self.check_room(event.metadata.body_size)?;
        self.supersede(&row, &event.metadata, request, Tracked { id, progress: event.progress, older_segments })
    }

    /// On a disk that is nearly full the answer is left out, since the rest is kept for results of attempts.
    pub(super) fn keep_answer(&mut self, id: EventId, answered: &Request) -> Result<()> {
        let answer_size = answered.answer.as_ref().map_or(0, |answer| answer.body.len());
        match self.check_room((answered.body.len() + answer_size) as u64) {
            Err(Fault::Refused(_)) => return Ok(()),
            checked => checked?,
        }
        let Some((event, older_segments)) = self.event(id)? else { return Ok(()) };
        let Some(row) = self.row(id)?.filter(|_| event.has_request) else { return Ok(()) };
        self.supersede(&row, &event.metadata, answered, Tracked { id, progress: event.progress, older_segments })
    }

    /// A request must lie beside its event's other records, so all are written anew. If that is in a later segment,
    /// the one with the outdated records is marked: it must not outlast them.
    fn supersede(&mut self, row: &Row, metadata: &Metadata, request: &Request, tracked: Tracked) -> Result<()> {
        self.write_event(row.route, metadata, Some(request), tracked)?;
        let outdated = row.event.start.segment;
        if outdated == self.journal.end().segment { Ok(()) } else { self.mark_for_deletion(BTreeSet::from([outdated])) }
    }
}
