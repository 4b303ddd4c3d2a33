//! Lists Stripe's or Omise's events by the time of their creation.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::endpoints::{Endpoints, Fit};
use super::{Error, Result, Run};
use crate::event::{Metadata, Origin, Time};
use crate::route::destination;
use crate::route::reconcile::{ApiKind, EventApi};
use crate::store::json::{read, update};
use crate::store::{Filter, NewEvent, Query};

const PAGE_SIZE: &str = "100";
const STRIPE_MOST_TYPES: usize = 20;
const STRIPE_KEEPS: Duration = Duration::from_hours(30 * 24);

#[derive(Deserialize)]
struct Reply<'a> {
    #[serde(borrow)]
    data: Vec<&'a RawValue>,
    /// Stripe's.
    has_more: Option<bool>,
    /// Omise's.
    total: Option<usize>,
}

#[derive(Deserialize)]
struct Named {
    id: String,
}

/// Where a page starts: after so many events for Omise, after the one with this id for Stripe.
#[derive(Clone, Default)]
struct Position {
    offset: usize,
    after: Option<String>,
}

struct Page {
    /// Those that the store lacks, oldest first.
    missing: Vec<Missing>,
    known: u64,
    end: Position,
    has_more: bool,
}

struct Missing {
    id: String,
    event: NewEvent,
    /// Why a person must decide on it.
    doubt: Option<String>,
}

struct Lister<'a> {
    run: &'a Run,
    api: &'a EventApi,
    window: RangeInclusive<Time>,
    endpoints: Endpoints,
}

impl Run {
    pub(super) async fn list_events(&self, api: &EventApi) -> Result<()> {
        let (now, cursor_name) = (Time::now(), format!("reconcile/{}/cursor", self.number));
        let cursor: Time = read(self.store(), &cursor_name).await?;
        // A cursor from the future was written by a clock that has since been put right.
        let resumed = Some(cursor).filter(|&cursor| self.ask.since.is_none() && cursor <= now);
        let from = self.horizon(now).max(resumed.unwrap_or_default() - api.overlap);
        let until = if self.ask.scheduled { now - self.settings.after } else { now };
        self.tally.lock().since = from;
        if api.kind == ApiKind::Stripe && from < now - STRIPE_KEEPS {
            self.remark("Stripe lists only the last 30 days".into());
        }
        if until < from {
            return Ok(());
        }
        self.reconciler.rekeyer.require(&self.route).await?;
        let endpoints = Endpoints::learn(self.store(), &self.route).await?;
        Lister { run: self, api, window: Time::from_seconds(from.seconds())..=until, endpoints }.list().await?;
        if self.ask.scheduled {
            update(self.store(), &cursor_name, |cursor: &mut Time| *cursor = until).await?;
        }
        Ok(())
    }
}

impl Lister<'_> {
    /// Events are admitted oldest first, so that the app sees an order's story from its start. Stripe
    /// lists the newest first, so its pages with a gap are read again from the far end.
    async fn list(&self) -> Result<()> {
        let (mut position, mut ends, mut put_off) = (Position::default(), HashSet::new(), Vec::new());
        loop {
            let page = self.page(&position).await?;
            self.run.tally.lock().known += page.known;
            if self.api.kind != ApiKind::Stripe || !page.has_more {
                self.admit(page.missing).await?;
            } else if !page.missing.is_empty() {
                put_off.push(position.clone());
            }
            self.run.progress(None).await;
            if page.has_more && (page.end.offset == position.offset || !ends.insert(page.end.after.clone())) {
                return Err(Error::Provider("its list has more events, and does not give them".into()));
            }
            position = page.end;
            if !page.has_more {
                break;
            }
        }
        for position in put_off.iter().rev() {
            self.admit(self.page(position).await?.missing).await?;
            self.run.progress(None).await;
        }
        if position.offset == 0 { self.doubt_emptiness().await } else { Ok(()) }
    }

    async fn admit(&self, missing: Vec<Missing>) -> Result<()> {
        for Missing { id, event, doubt } in missing {
            self.run.found(self.run.admit(&id, event, doubt).await?).await;
        }
        Ok(())
    }

    async fn page(&self, position: &Position) -> Result<Page> {
        let not_a_list = || Error::Provider("its reply is not a list of events".into());
        let body =
            self.run.calls.list(&self.query(position)).await.map_err(|error| Error::Provider(error.to_string()))?;
        let reply: Reply = serde_json::from_slice(&body).map_err(|_| not_a_list())?;
        let offset = position.offset + reply.data.len();
        let has_more = match self.api.kind {
            ApiKind::Stripe => reply.has_more,
            _ => reply.total.map(|total| offset < total),
        };
        let end = Position { offset, after: None };
        let mut page = Page { missing: Vec::new(), known: 0, end, has_more: has_more.ok_or_else(not_a_list)? };
        for json in reply.data {
            let Named { id } = serde_json::from_str(json.get()).map_err(|_| not_a_list())?;
            page.end.after = Some(id.clone());
            let event = self.run.stand_in(&id, Bytes::copy_from_slice(json.get().as_bytes()), Time::now());
            if !self
                .is_wanted(&event.metadata)
                .ok_or_else(|| Error::Provider(format!("event {id} has no type or no time")))?
            {
                continue;
            }
            if self.run.store().knows(&event.route, &event.metadata.keys, event.metadata.alias.as_deref()).await? {
                page.known += 1;
                continue;
            }
            let is_connected = self.run.settings.endpoint.headers.contains_key("stripe-account");
            let listed = serde_json::from_str(json.get()).map_err(|_| not_a_list())?;
            let doubt = match self.endpoints.fit(&listed, is_connected) {
                Fit::Foreign(why) => return Err(Error::Provider(why.into())),
                Fit::Uncertain(why) => Some(why.into()),
                Fit::OtherVersion(how) if !self.api.confirmed => Some(how),
                Fit::OtherVersion(_) | Fit::Fits => None,
            };
            page.missing.push(Missing { id, event, doubt });
        }
        if self.api.kind == ApiKind::Stripe {
            page.missing.reverse();
        }
        Ok(page)
    }

    fn query(&self, position: &Position) -> String {
        let (from, until, types) = (self.window.start(), self.window.end(), &self.api.types);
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
        let (kind, created) = (metadata.kind.as_deref()?, metadata.created?);
        Some(self.window.contains(&created) && self.api.types.iter().any(|pattern| destination::matches(pattern, kind)))
    }

    /// A key of another account, or a test key beside live webhooks, lists nothing and gets no error.
    async fn doubt_emptiness(&self) -> Result<()> {
        let filter =
            Filter { route: Some(self.run.route.name.clone()), since: Some(*self.window.start()), ..Filter::default() };
        let page = self.run.store().find(Query { oldest_first: true, ..Query::new(filter, 200) }).await?;
        let is_witness =
            |metadata: &&Metadata| metadata.origin == Origin::Verified && self.is_wanted(metadata) == Some(true);
        let keys = page
            .events
            .iter()
            .map(|found| &found.event.metadata)
            .filter(is_witness)
            .flat_map(|metadata| &metadata.keys);
        // `tollhook send` makes up events that no provider lists.
        if let Some(key) = keys.into_iter().find(|key| !key.starts_with("test_")) {
            let advice = "check that api_key is of the same account and mode as the webhooks";
            return Err(Error::Provider(format!("its list is empty, though it sent {key} in that time; {advice}")));
        }
        self.run.remark("the provider listed no event at all for this time".into());
        Ok(())
    }
}
