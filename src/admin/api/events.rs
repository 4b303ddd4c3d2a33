//! Listing events and acting on them, over the API.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::response::{IntoResponse, Response};
use http::HeaderMap;
use http::header::{ACCEPT, CONTENT_TYPE};
use serde::Deserialize;
use serde_json::json;
use utoipa::IntoParams;

use super::JSON_LINES;
use crate::admin::events::{self, Action, Detail, EventPage, Instruction, Paging, Running, Selection, Summary, Tally};
use crate::admin::{Admin, Failure, Result};

type Pairs = Query<Vec<(String, String)>>;
type Instructed = Result<Json<Instruction>, JsonRejection>;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Within {
    /// Picks among routes that have the same provider's id.
    route: Option<String>,
}

/// Lists events, newest first.
#[utoipa::path(get, path = "/events", params(Selection, Paging),
    responses((status = OK, description = "One page", body = EventPage<Summary>)))]
pub async fn list(State(admin): State<Arc<Admin>>, Query(pairs): Pairs) -> Result<Json<EventPage<Summary>>> {
    let (selection, paging) = Paging::split(pairs)?;
    events::list(&admin, selection, &paging).await.map(Json)
}

/// Lists whole events, with their requests and attempts.
#[utoipa::path(get, path = "/events/export", params(Selection, Paging),
    responses((status = OK, description = "One page", body = EventPage<Detail>)))]
pub async fn export(State(admin): State<Arc<Admin>>, Query(pairs): Pairs) -> Result<Json<EventPage<Detail>>> {
    let (selection, paging) = Paging::split(pairs)?;
    events::export(&admin, selection, &paging).await.map(Json)
}

/// One event, with its request and attempts. Credentials are masked.
#[utoipa::path(get, path = "/events/{id}", params(("id" = String, Path, description = "tollhook's id, or the provider's"), Within),
    responses((status = OK, description = "The event", body = Detail)))]
pub async fn show(
    State(admin): State<Arc<Admin>>,
    Path(id): Path<String>,
    within: Result<Query<Within>, QueryRejection>,
) -> Result<Json<Detail>> {
    events::show(&admin, &id, within?.0.route).await.map(Json)
}

macro_rules! actions {
    ($(#[doc = $doc:literal] $name:ident $path:literal $action:expr;)*) => {$(
        #[doc = $doc]
        #[utoipa::path(post, path = $path, request_body = Instruction, responses((
            status = OK,
            description = "The tally. As JSON lines, progress comes first, and the last line is the tally or a failure. Hanging up stops the work.",
            content((Tally = "application/json"), (Tally = "application/x-ndjson"))
        )))]
        pub async fn $name(State(admin): State<Arc<Admin>>, headers: HeaderMap, instruction: Instructed) -> Result<Response> {
            answer(events::act(&admin, $action, instruction?.0).await?, &headers).await
        }
    )*};
}

actions! {
    #[doc = "Sends events again, or makes waiting ones due now."]
    replay "/events/replay" Action::Replay;
    #[doc = "Gives up events that are waiting or dead."]
    discard "/events/discard" Action::Discard;
    #[doc = "Removes finished events' requests and replies from the disk, and keeps their keys."]
    erase "/events/erase" Action::Erase;
}

async fn answer(running: Running, headers: &HeaderMap) -> Result<Response> {
    if headers.get(ACCEPT).is_none_or(|accepted| accepted != JSON_LINES) {
        return Ok(Json(running.finished().await?).into_response());
    }
    let lines = futures_util::stream::unfold(Some(running), async |running| {
        let mut running = running?;
        let (line, rest) = match running.progress.changed().await {
            Ok(()) => {
                let line = json!(*running.progress.borrow_and_update());
                (line, Some(running))
            }
            Err(_) => match running.finished().await {
                Ok(tally) => (json!(tally), None),
                Err(error) => (json!(Failure { error: error.to_string() }), None),
            },
        };
        Some((Ok::<_, Infallible>(format!("{line}\n")), rest))
    });
    Ok(([(CONTENT_TYPE, JSON_LINES)], Body::from_stream(lines)).into_response())
}
