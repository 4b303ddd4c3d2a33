//! Searching. The engine only narrows the candidates by the index; the records are read on another
//! thread, so that a search through bodies does not hold up acknowledgements.

use std::collections::{BTreeSet, HashSet};
use std::ops::Bound;
use std::sync::Arc;

use super::Engine;
use crate::event::{Event, EventId, Name};
use crate::store::embedded::fault::Result;
use crate::store::embedded::index::pages::{PageNumber, PageSummary, page_of};
use crate::store::embedded::index::row::{KeyDigest, Row, reference_hash};
use crate::store::embedded::index::{Checkpoint, Index};
use crate::store::embedded::journal::{Location, Segment};
use crate::store::embedded::record::Record;
use crate::store::policy::order::ReferenceHash;
use crate::store::{EventPage, Filter, Query, RouteNumber, Search, StoredEvent};

// What one page of results may cost.
const PAGES_READ: usize = 128;
const SEGMENTS_OPENED: usize = 64;
const BYTES_READ: u64 = 16 << 20;
const BYTES_RETURNED: u64 = 4 << 20;

pub struct Candidates {
    query: Query,
    events: Vec<Candidate>,
    next: Option<u64>,
}

struct Candidate {
    id: EventId,
    route: Name,
    event: RecordHandle,
    request: Option<RecordHandle>,
    progress: RecordHandle,
}

struct RecordHandle(Arc<Segment>, Location);

impl RecordHandle {
    fn read(&self) -> Result<Record<'static>> {
        self.0.record(self.1)
    }
}

/// The part of a filter that the index can answer. It may let too much through, never too little.
struct IndexFilter<'a> {
    filter: &'a Filter,
    route: Option<Option<RouteNumber>>,
    /// The only events that can match, apart from those with the `reference`.
    named: Option<(HashSet<u64>, BTreeSet<PageNumber>)>,
    reference: Option<ReferenceHash>,
}

impl<'a> IndexFilter<'a> {
    fn new(filter: &'a Filter, index: &mut Index) -> Result<Self> {
        let route = filter.route.as_ref().map(|name| index.head.catalog.number(name));
        let mut serials = None;
        let mut reference = None;
        if !filter.ids.is_empty() {
            serials = Some(filter.ids.iter().map(|id| id.serial).collect::<HashSet<_>>());
        } else if let Some(Search::Exact(text)) = &filter.search {
            reference = Some(reference_hash(text));
            let serials = serials.insert(HashSet::new());
            for route in (0..).take(index.head.catalog.routes().len()) {
                for key in [KeyDigest::of_key(route, text), KeyDigest::of_alias(route, text)] {
                    serials.extend(index.with_key(key)?.iter().map(|id| id.serial));
                }
            }
        }
        let named = serials.map(|serials| {
            let pages = serials.iter().copied().map(page_of).collect();
            (serials, pages)
        });
        Ok(Self { filter, route, named, reference })
    }

    fn passes_page(&self, number: PageNumber, summary: &PageSummary, head: &Checkpoint) -> bool {
        let filter = self.filter;
        let by_delivery = |&((route, destination), state): &_| {
            self.passes_route(route)
                && filter.matches_delivery(head.destination(destination), state, summary.last_changed)
        };
        self.named.as_ref().is_none_or(|(_, pages)| {
            self.reference.is_some_and(|reference| summary.may_have(reference)) || pages.contains(&number)
        }) && filter.since.is_none_or(|since| summary.last_received >= since)
            && filter.until.is_none_or(|until| summary.first_received < until)
            && (filter.with_observed || summary.states.iter().any(by_delivery))
    }

    fn passes_row(&self, serial: u64, row: &Row, head: &Checkpoint) -> bool {
        let filter = self.filter;
        let mut deliveries = row.deliveries.iter();
        self.named.as_ref().is_none_or(|(serials, _)| {
            self.reference.is_some() && self.reference == row.reference || serials.contains(&serial)
        }) && self.passes_route(row.route)
            && filter.matches_received(row.received)
            && (filter.with_observed && row.deliveries.is_empty()
                || deliveries.any(|delivery| {
                    filter.matches_delivery(head.destination(delivery.destination), delivery.state, delivery.changed)
                }))
    }

    fn passes_route(&self, route: RouteNumber) -> bool {
        self.route.is_none_or(|wanted| wanted == Some(route))
    }
}

impl Query {
    fn reads_requests(&self) -> bool {
        self.with_requests || matches!(self.filter.search, Some(Search::Text(_)))
    }

    fn is_past_cursor(&self, serial: u64) -> bool {
        self.cursor.is_none_or(|cursor| if self.oldest_first { serial > cursor } else { serial < cursor })
    }
}

impl Engine {
    pub fn candidates(&mut self, mut query: Query) -> Result<Candidates> {
        let (events, next) = self.select(&query)?;
        // A former name finds the route too.
        if let Some(candidate) = events.first().filter(|_| query.filter.route.is_some()) {
            query.filter.route = Some(candidate.route.clone());
        }
        Ok(Candidates { query, events, next })
    }

    fn select(&mut self, query: &Query) -> Result<(Vec<Candidate>, Option<u64>)> {
        let index_filter = IndexFilter::new(&query.filter, &mut self.index)?;
        let Index { pages, head, .. } = &mut self.index;
        let scans = query.filter.secret.is_some() || matches!(query.filter.search, Some(Search::Text(_)));
        let wanted = if scans { usize::MAX } else { query.limit.max(1) };
        let mut events = Vec::new();
        let mut segments = BTreeSet::new();
        let mut bytes = 0;
        let mut looked_at = query.cursor;
        let mut start = query.cursor.map_or(Bound::Unbounded, |cursor| Bound::Included(page_of(cursor)));
        for _ in 0..PAGES_READ {
            let range = if query.oldest_first { (start, Bound::Unbounded) } else { (Bound::Unbounded, start) };
            let Some(number) =
                pages.seek(range, !query.oldest_first, |n, summary| index_filter.passes_page(n, summary, head))
            else {
                return Ok((events, None));
            };
            start = Bound::Excluded(number);
            let mut rows: Vec<_> =
                pages.page(number)?.rows().filter(|&(serial, _)| query.is_past_cursor(serial)).collect();
            if !query.oldest_first {
                rows.reverse();
            }
            for (serial, row) in rows {
                if index_filter.passes_row(serial, row, head) {
                    if events.len() >= wanted || bytes > BYTES_READ || segments.len() > SEGMENTS_OPENED {
                        return Ok((events, looked_at));
                    }
                    bytes += row.request.filter(|_| query.reads_requests()).map_or(0, |request| request.length.into());
                    segments.extend(row.locations().map(|location| location.start.segment));
                    let mut handle =
                        |at: Location| self.journal.segment(at.start.segment).map(|segment| RecordHandle(segment, at));
                    events.push(Candidate {
                        id: EventId { serial, salt: row.salt },
                        route: head.route_name(row.route),
                        event: handle(row.event)?,
                        request: row.request.map(&mut handle).transpose()?,
                        progress: handle(row.progress)?,
                    });
                }
                looked_at = Some(serial);
            }
        }
        Ok((events, looked_at))
    }
}

impl Candidates {
    pub fn read(self) -> Result<EventPage> {
        let Self { query, events: candidates, next } = self;
        let mut events = Vec::<StoredEvent>::new();
        let mut bytes = 0;
        for Candidate { id, route, event, request, progress } in candidates {
            if let Some(last) = events.last().filter(|_| events.len() >= query.limit || bytes > BYTES_RETURNED) {
                return Ok(EventPage { next: Some(last.event.id.serial), events });
            }
            let metadata = event.read()?.into_metadata(id)?;
            let (progress, _) = progress.read()?.into_progress(id)?;
            let event = Event { id, route, metadata, progress, has_request: request.is_some() };
            let request = request.filter(|_| query.reads_requests());
            let request = request.map(|handle| handle.read()?.into_request(id)).transpose()?;
            if query.filter.matches(&event, request.as_ref()) {
                let request = request.filter(|_| query.with_requests);
                bytes += request.as_ref().map_or(0, |request| request.body.len() as u64);
                events.push(StoredEvent { event, request });
            }
        }
        Ok(EventPage { events, next })
    }
}
