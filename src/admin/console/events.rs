//! Lists of events: the search, the dead letters, and either as CSV.

use askama::Template;
use axum::Extension;
use axum::body::Body;
use axum::extract::Query;
use axum::response::{IntoResponse, Redirect, Response};
use futures_util::{StreamExt, stream};
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};

use super::page;
use super::viewer::Viewer;
use crate::admin::events::{self, Listing, Paging, Selection, Summary};
use crate::admin::{AdminContext, AdminError, AdminState, Result, parse_time};
use crate::event::{self, EventId};

const ROWS: usize = 50;
const CSV_ROWS: usize = 1000;

type QueryFields = Query<Vec<(String, String)>>;

#[derive(Template)]
#[template(path = "events.html")]
struct ListTemplate<'a> {
    v: &'a Viewer,
    is_dead: bool,
    /// An earlier page has shown events, so an empty one does not mean that there are none.
    is_later_page: bool,
    selection: Selection,
    page: Listing<Summary>,
    routes: Vec<event::Name>,
    checks_orders: bool,
}

pub async fn all(admin: AdminState, v: Extension<Viewer>, fields: QueryFields) -> Result<Response> {
    list(&admin, &v, fields, false).await
}

pub async fn dead(admin: AdminState, v: Extension<Viewer>, fields: QueryFields) -> Result<Response> {
    list(&admin, &v, fields, true).await
}

/// A form sends its blank fields too.
fn read(v: &Viewer, Query(fields): QueryFields) -> Result<(Selection, Paging)> {
    let (selection, paging) = Paging::split(fields.into_iter().filter(|(_, value)| !value.trim().is_empty()))?;
    Ok((selection.with_absolute_times(&v.zone, v.now)?, paging))
}

async fn list(admin: &AdminContext, v: &Viewer, mut fields: QueryFields, is_dead: bool) -> Result<Response> {
    let is_later_page = fields.pop_if(|(name, _)| name == "sequel").is_some();
    let (mut selection, paging) = read(v, fields)?;
    if let Some(id) = selection.search.as_ref().and_then(|text| text.trim().parse::<EventId>().ok())
        && admin.store.get(id).await?.is_some()
    {
        return Ok(Redirect::to(&format!("/events/{id}")).into_response());
    }
    if is_dead {
        selection.state = vec![event::State::Dead];
    }
    let found = events::list(admin, selection.clone(), &Paging { limit: Some(ROWS), ..paging }).await?;
    let mut routes: Vec<_> = admin.live.current().routes.iter().map(|route| route.name.clone()).collect();
    routes.extend(selection.route.as_deref().map(Into::into).filter(|departed| !routes.contains(departed)));
    let checks_orders = admin.live.current().routes.iter().any(|route| route.orders.is_some());
    Ok(page(&ListTemplate { v, is_dead, is_later_page, selection, page: found, routes, checks_orders }))
}

pub async fn export(admin: AdminState, v: Extension<Viewer>, fields: QueryFields) -> Result<Response> {
    let (selection, _) = read(&v, fields)?;
    let paging = |cursor| Paging { cursor, limit: Some(CSV_ROWS) };
    // Read before the answer starts, so that a fault is shown as a page.
    let first = events::list(&admin, selection.clone(), &paging(None)).await?;
    let rest = stream::try_unfold(first.next, move |cursor| {
        let admin = admin.clone();
        let selection = selection.clone();
        async move {
            let Some(cursor) = cursor else { return Ok::<_, AdminError>(None) };
            let page = events::list(&admin, selection, &paging(Some(cursor))).await?;
            Ok(Some((Summary::csv(&page.events, false), page.next)))
        }
    });
    let parts = stream::iter([Ok(Summary::csv(&first.events, true))]).chain(rest);
    let headers = [(CONTENT_TYPE, "text/csv; charset=utf-8"), (CONTENT_DISPOSITION, "attachment; filename=events.csv")];
    Ok((headers, Body::from_stream(parts)).into_response())
}

impl ListTemplate<'_> {
    fn path(&self) -> &str {
        if self.is_dead { "/dead" } else { "/events" }
    }

    fn title(&self) -> &str {
        if self.is_dead { self.v.t.dead_letters } else { self.v.t.events }
    }

    fn next_url(&self) -> Option<String> {
        let sequel = if self.is_later_page || !self.page.events.is_empty() { "&sequel" } else { "" };
        Some(format!("{}?{}&cursor={}{sequel}", self.path(), self.selection.query(), self.page.next.as_ref()?))
    }

    /// Whether any field but the search is filled in.
    fn is_filtered(&self) -> bool {
        let state = if self.is_dead { Vec::new() } else { self.selection.state.clone() };
        !Selection { search: None, state, ..self.selection.clone() }.is_everything()
    }

    /// For a `datetime-local` field.
    fn local(&self, time: &Option<String>) -> String {
        let time = time.as_ref().and_then(|time| parse_time(time, &self.v.zone, self.v.now).ok());
        time.map(|time| self.v.format(time, "%FT%R")).unwrap_or_default()
    }
}
