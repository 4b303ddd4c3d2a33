//! Lists Stripe's or Omise's events by the time of their creation.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::plan::{ApiKind, EventApi};
use super::webhooks::Fit;
use super::{ReconcileError, Result, Run};
use crate::event::{Metadata, Origin, Time};
use crate::route::condition::Glob;
use crate::store::json::{read, update};
use crate::store::{Filter, NewEvent, Query};

const PAGE_SIZE: &str = "100";
const STRIPE_MOST_TYPES: usize = 20;
const STRIPE_KEEPS: Duration = Duration::from_hours(30 * 24);

#[derive(Deserialize)]
struct ListReply<'a> {
    #[serde(borrow)]
    data: Vec<&'a RawValue>,
    /// Stripe's.
    has_more: Option<bool>,
    /// Omise's.
    total: Option<usize>,
}

#[derive(Deserialize)]
struct ListedEvent {
    id: String,
}

/// Where a page starts: after so many events for Omise, after the one with this id for Stripe.
#[derive(Clone, Default)]
struct ListCursor {
    offset: usize,
    after: Option<String>,
}

struct ListedPage {
    /// Those that the store lacks, oldest first.
    missing: Vec<MissingEvent>,
    known: u64,
    end: ListCursor,
    has_more: bool,
}

struct MissingEvent {
    id: String,
    event: NewEvent,
    /// Why a person must decide on it.
    hold_reason: Option<String>,
}

struct EventLister<'a> {
    run: &'a Run,
    api: &'a EventApi,
    window: RangeInclusive<Time>,
}

impl Run {
    pub(super) async fn list_events(&self, api: &EventApi) -> Result<()> {
        let now = Time::now();
        let cursor_name = format!("reconcile/{}/cursor", self.number);
        let cursor: Time = read(self.store(), &cursor_name).await?;
        // A cursor from the future was written by a clock that has since been put right.
        let resumed = Some(cursor).filter(|&cursor| self.options.since.is_none() && cursor <= now);
        let from = self.horizon(now).max(resumed.unwrap_or_default() - api.overlap);
        let until = if self.options.scheduled { now - self.settings.after } else { now };
        self.summary.lock().since = from;
        if api.kind == ApiKind::Stripe && from < now - STRIPE_KEEPS {
            self.remark("Stripe lists only the last 30 days".into());
        }
        if until < from {
            return Ok(());
        }
        self.reconciler.rekeyer.require(&self.route).await?;
        EventLister { run: self, api, window: Time::from_seconds(from.seconds())..=until }.list().await?;
        if self.options.scheduled {
            update(self.store(), &cursor_name, |cursor: &mut Time| *cursor = until).await?;
        }
        Ok(())
    }
}

impl EventLister<'_> {
    /// Events are admitted oldest first, so that the app gets an order's events in their order. Stripe
    /// lists the newest first, so its pages with a gap are read again from the far end.
    async fn list(&self) -> Result<()> {
        let mut position = ListCursor::default();
        let mut ends = HashSet::new();
        let mut deferred = Vec::new();
        loop {
            let page = self.page(&position).await?;
            self.run.summary.lock().known += page.known;
            if self.api.kind != ApiKind::Stripe || !page.has_more {
                self.admit(page.missing).await?;
            } else if !page.missing.is_empty() {
                deferred.push(position.clone());
            }
            self.run.progress(None).await;
            if page.has_more && (page.end.offset == position.offset || !ends.insert(page.end.after.clone())) {
                return Err(ReconcileError::Provider("its list has more events, and does not give them".into()));
            }
            position = page.end;
            if !page.has_more {
                break;
            }
        }
        for position in deferred.iter().rev() {
            self.admit(self.page(position).await?.missing).await?;
            self.run.progress(None).await;
        }
        if position.offset == 0 { self.check_empty_list().await } else { Ok(()) }
    }

    async fn admit(&self, missing: Vec<MissingEvent>) -> Result<()> {
        for MissingEvent { id, event, hold_reason } in missing {
            self.run.found(self.run.admit(&id, event, hold_reason).await?).await;
        }
        Ok(())
    }

    async fn page(&self, position: &ListCursor) -> Result<ListedPage> {
        let not_a_list = || ReconcileError::Provider("its reply is not a list of events".into());
        let query = self.query(position);
        let body = self.run.client.list(&query).await.map_err(|error| ReconcileError::Provider(error.to_string()))?;
        let reply: ListReply = serde_json::from_slice(&body).map_err(|_| not_a_list())?;
        let offset = position.offset + reply.data.len();
        let has_more = match self.api.kind {
            ApiKind::Stripe => reply.has_more,
            _ => reply.total.map(|total| offset < total),
        };
        let end = ListCursor { offset, after: None };
        let mut page = ListedPage { missing: Vec::new(), known: 0, end, has_more: has_more.ok_or_else(not_a_list)? };
        for json in reply.data {
            let ListedEvent { id } = serde_json::from_str(json.get()).map_err(|_| not_a_list())?;
            page.end.after = Some(id.clone());
            let event = self.run.recovered_event(&id, Bytes::copy_from_slice(json.get().as_bytes()), Time::now());
            let is_wanted = self.is_wanted(&event.metadata);
            if !is_wanted.ok_or_else(|| ReconcileError::Provider(format!("event {id} has no type or no time")))? {
                continue;
            }
            if self.run.store().knows(&event.route, &event.metadata.keys, event.metadata.alias.as_deref()).await? {
                page.known += 1;
                continue;
            }
            let is_connected = self.run.settings.endpoint.headers.contains_key("stripe-account");
            let listed = serde_json::from_str(json.get()).map_err(|_| not_a_list())?;
            let hold_reason = match self.run.webhooks.fit(&listed, is_connected) {
                Fit::Foreign(why) => return Err(ReconcileError::Provider(why.into())),
                Fit::Uncertain(why) => Some(why.into()),
                Fit::OtherVersion(how) if !self.api.confirmed => Some(how),
                Fit::OtherVersion(_) | Fit::Fits => None,
            };
            page.missing.push(MissingEvent { id, event, hold_reason });
        }
        if self.api.kind == ApiKind::Stripe {
            page.missing.reverse();
        }
        Ok(page)
    }

    fn query(&self, position: &ListCursor) -> String {
        let from = self.window.start();
        let until = self.window.end();
        let types = &self.api.types;
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.append_pair("limit", PAGE_SIZE);
        if self.api.kind == ApiKind::Stripe {
            query.append_pair("created[gte]", &from.seconds().to_string());
            query.append_pair("created[lte]", &until.seconds().to_string());
            query.extend_pairs(position.after.iter().map(|id| ("starting_after", id)));
            if types.len() <= STRIPE_MOST_TYPES && !types.iter().any(|kind| kind.contains('*')) {
                query.extend_pairs(types.iter().map(|kind| ("types[]", kind)));
            }
        } else {
            query.append_pair("from", &format!("{:.0}", from.timestamp()));
            query.append_pair("to", &format!("{:.0}", until.timestamp()));
            query.append_pair("order", "chronological").append_pair("offset", &position.offset.to_string());
        }
        query.finish()
    }

    fn is_wanted(&self, metadata: &Metadata) -> Option<bool> {
        let kind = metadata.kind.as_deref()?;
        let created = metadata.created?;
        Some(
            self.window.contains(&created) && self.api.types.iter().any(|pattern| Glob::from(&**pattern).matches(kind)),
        )
    }

    /// A key of another account, or a test key beside live webhooks, lists nothing and gets no error.
    async fn check_empty_list(&self) -> Result<()> {
        let filter =
            Filter { route: Some(self.run.route.name.clone()), since: Some(*self.window.start()), ..Filter::default() };
        let page = self.run.store().find(Query { oldest_first: true, ..Query::new(filter, 200) }).await?;
        let should_be_listed =
            |metadata: &&Metadata| metadata.origin == Origin::Verified && self.is_wanted(metadata) == Some(true);
        let sent = page.events.iter().map(|found| &found.event.metadata).filter(should_be_listed);
        // `tollhook send` makes up events that no provider lists.
        if let Some(key) = sent.flat_map(|metadata| &metadata.keys).find(|key| !key.starts_with("test_")) {
            let advice = "check that api_key is of the same account and mode as the webhooks";
            let fault = format!("its list is empty, though it sent {key} in that time; {advice}");
            return Err(ReconcileError::Provider(fault));
        }
        self.run.remark("the provider listed no event at all for this time".into());
        Ok(())
    }
}
