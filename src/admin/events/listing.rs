//! Pages of events, and single ones.

use std::collections::BTreeSet;
use std::str::FromStr;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::selection::Ids;
use super::{Detail, Selection, Summary};
use crate::admin::{Admin, Error, Result};
use crate::route::Verifier;
use crate::store::{Filter, Query, Search, StoredEvent};

const DEFAULT_LIMIT: usize = 100;
const LARGEST_LIMIT: usize = 1000;
/// A scan hands back what it has after this long, so that its caller can show progress.
const PATIENCE: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// The `next` of the page before.
    pub cursor: Option<String>,
    /// From 1 to 1000; 100 if not given.
    pub limit: Option<usize>,
}

/// A page can be short, or empty, and not be the last.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct EventPage<T> {
    /// Newest first.
    pub events: Vec<T>,
    /// The `cursor` of the next page, if there is one.
    pub next: Option<String>,
    /// About how many stored events have not been looked at yet.
    pub left: u64,
    /// Whether the search scans bodies.
    pub bodies: bool,
}

pub(super) fn parse<T: FromStr>(name: &str, value: &str) -> Result<T> {
    value.parse().map_err(|_| Error::Invalid(format!("`{value}` is not a valid `{name}`")))
}

impl Paging {
    /// Splits the parameters of a listing into what is wanted and which page of it.
    pub fn split<T: AsRef<str>>(pairs: impl IntoIterator<Item = (T, T)>) -> Result<(Selection, Self)> {
        let (mut selection, mut paging) = (Selection::default(), Self::default());
        for (name, value) in pairs {
            match (name.as_ref(), value.as_ref()) {
                ("cursor", cursor) => paging.cursor = Some(cursor.to_owned()),
                ("limit", limit) => paging.limit = Some(parse("limit", limit)?),
                (name, value) => selection.set(name, value)?,
            }
        }
        Ok((selection, paging))
    }

    pub fn limit(&self) -> Result<usize> {
        match self.limit.unwrap_or(DEFAULT_LIMIT) {
            limit @ 1..=LARGEST_LIMIT => Ok(limit),
            _ => Err(Error::Invalid(format!("`limit` must be from 1 to {LARGEST_LIMIT}"))),
        }
    }
}

pub(super) fn scans(filter: &Filter) -> bool {
    matches!(filter.search, Some(Search::Text(_)))
}

pub async fn list(admin: &Admin, selection: Selection, paging: &Paging) -> Result<EventPage<Summary>> {
    read(admin, selection, paging, false, |found| Summary::of(&found.event)).await
}

/// Whole events, with their requests.
pub async fn export(admin: &Admin, selection: Selection, paging: &Paging) -> Result<EventPage<Detail>> {
    let config = admin.live.current();
    read(admin, selection, paging, true, |found| Detail::of(found, &config)).await
}

pub async fn show(admin: &Admin, id: &str, route: Option<String>) -> Result<Detail> {
    let selection = Selection { route, ..Selection::of_id(id) };
    let found = match admin.filter(&selection, Ids::OneEach).await?.and_then(|filter| filter.ids.first().copied()) {
        Some(id) => admin.store.get(id).await?,
        None => None,
    };
    let detail = found.map(|found| Detail::of(found, &admin.live.current()));
    detail.ok_or_else(|| Error::NotFound(format!("the event `{id}` has expired")))
}

async fn read<T>(
    admin: &Admin,
    mut selection: Selection,
    paging: &Paging,
    whole: bool,
    view: impl Fn(StoredEvent) -> T,
) -> Result<EventPage<T>> {
    let limit = paging.limit()?;
    let mut cursor = None;
    if let Some(text) = &paging.cursor {
        // The cursor carries the kind of search, or an exact hit that arrives would end a scan.
        let serial = text.strip_prefix('b');
        selection.bodies = Some(serial.is_some());
        cursor = Some(parse("cursor", serial.unwrap_or(text))?);
    }
    let Some(filter) = admin.filter(&selection, Ids::AnyNumber).await? else {
        return Ok(EventPage { events: Vec::new(), next: None, left: 0, bodies: false });
    };
    let bodies = scans(&filter);
    let mut query = Query { cursor, with_requests: whole, ..Query::new(filter, limit) };
    let mut events = Vec::new();
    let started = Instant::now();
    loop {
        let page = admin.store.find(query.clone()).await?;
        events.extend(page.events.into_iter().map(&view));
        (query.cursor, query.limit) = (page.next, limit.saturating_sub(events.len()));
        // The store bounds the bytes of one page, so requests are not gathered from several.
        let is_full = query.limit == 0 || whole && !events.is_empty();
        if page.next.is_none() || is_full || started.elapsed() > PATIENCE {
            let next = page.next.map(|serial| format!("{}{serial}", if bodies { "b" } else { "" }));
            return Ok(EventPage { events, next, left: page.next.unwrap_or(0), bodies });
        }
    }
}

impl Admin {
    pub(super) async fn filter(&self, selection: &Selection, ids: Ids) -> Result<Option<Filter>> {
        if let Some(route) = selection.route.as_deref().filter(|route| !route.trim().is_empty()) {
            self.check_route(route).await?;
        }
        if let Some(secret) = selection.secret.as_deref().filter(|secret| !secret.trim().is_empty()) {
            self.check_secret(secret).await?;
        }
        selection.filter(&*self.store, &self.live.current().time_zone, ids).await
    }

    /// A mistyped name must not look like a leaked secret that let nothing in. It may be the secret
    /// itself, so the error does not repeat it.
    async fn check_secret(&self, name: &str) -> Result<()> {
        let (config, pulses) = (self.live.current(), self.alerts.history().pulses().await?);
        let keys = config.routes.iter().flat_map(|route| &route.verifier).flat_map(Verifier::keys);
        let matches = pulses.values().flat_map(|pulse| &pulse.secrets);
        let known: Vec<_> = keys.map(|key| &key.id).chain(matches.map(|matched| &matched.mark)).collect();
        let anywhere = Filter { secret: Some(name.into()), ..Filter::default() };
        if known.iter().any(|mark| mark.is_named(name)) || !Query::new(anywhere, 1).fill(&*self.store).await?.is_empty()
        {
            return Ok(());
        }
        let sources = Vec::from_iter(known.iter().map(|mark| &*mark.source).collect::<BTreeSet<_>>());
        Err(Error::NotFound(format!("no secret has that name or fingerprint; the secrets are: {}", sources.join(", "))))
    }
}
