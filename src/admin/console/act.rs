//! The console's forms: replay, discard and erase with their count first, and pause and resume.

use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use axum::extract::{Path, Query, State};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Form};
use serde::Deserialize;

use super::viewer::{Cookie, Viewer};
use super::{go_back, page};
use crate::admin::audit::Deed;
use crate::admin::events::{self, Action, Counted, Instruction, Tally};
use crate::admin::routes::{Motive, set_paused};
use crate::admin::{Admin, Error, Result};
use crate::event;

const NEWS_LIFETIME: Duration = Duration::from_secs(30);

type Fields = Vec<(String, String)>;

struct Order {
    action: Action,
    instruction: Instruction,
    back: String,
}

#[derive(Template)]
#[template(path = "confirm.html")]
struct ConfirmPage<'a> {
    v: &'a Viewer,
    plan: Tally,
    fields: Vec<(&'static str, String)>,
    back: &'a str,
}

#[derive(Deserialize)]
pub struct Switch {
    paused: bool,
    #[serde(default)]
    reason: String,
}

impl Order {
    fn read(v: &Viewer, fields: Fields) -> Result<Self> {
        let (mut action, mut back) = (None, String::new());
        let mut instruction = Instruction { who: v.session.who(), ..Instruction::default() };
        for (name, value) in fields {
            match name.as_str() {
                "action" => action = Action::ALL.into_iter().find(|action| action.as_str() == value),
                "back" => back = value,
                "reason" => instruction.reason = value,
                "counted" => instruction.counted = Some(serde_json::from_str(&value).map_err(|_| damaged())?),
                "csrf" => {}
                name => instruction.selection.set(name, &value)?,
            }
        }
        instruction.selection = instruction.selection.anchored(&v.zone, v.now)?;
        Ok(Self { action: action.ok_or_else(damaged)?, instruction, back })
    }
}

fn damaged() -> Error {
    Error::Invalid("the form is incomplete; open the page again".into())
}

/// The value of a form's `counted` field.
pub fn counted_field(counted: Counted) -> String {
    serde_json::json!(counted).to_string()
}

pub async fn confirm(
    State(admin): State<Arc<Admin>>,
    Extension(v): Extension<Viewer>,
    Query(fields): Query<Fields>,
) -> Result<Response> {
    let Order { action, instruction, back } = Order::read(&v, fields)?;
    let mut fields = instruction.selection.pairs();
    let plan = events::act(&admin, action, Instruction { dry_run: true, ..instruction }).await?.finished().await?;
    fields.push(("counted", counted_field(plan.counted)));
    Ok(page(&ConfirmPage { v: &v, plan, fields, back: super::local(&back) }))
}

pub async fn perform(
    State(admin): State<Arc<Admin>>,
    Extension(v): Extension<Viewer>,
    Form(fields): Form<Fields>,
) -> Result<Response> {
    let Order { action, instruction, back } = Order::read(&v, fields)?;
    let tally = events::act(&admin, action, instruction).await?.finished().await?;
    Ok(done(&v, action.deed(), tally.count, &back))
}

pub async fn switch(
    State(admin): State<Arc<Admin>>,
    Extension(v): Extension<Viewer>,
    Path(route): Path<String>,
    Form(Switch { paused, reason }): Form<Switch>,
) -> Result<Response> {
    set_paused(&admin, route, paused, Motive { reason, who: v.session.who() }).await?;
    Ok(done(&v, if paused { Deed::Pause } else { Deed::Resume }, 1, "/"))
}

fn done(v: &Viewer, deed: Deed, count: u64, back: &str) -> Response {
    (v.set_cookie(Cookie::News, &format!("{}.{count}", deed.as_str()), NEWS_LIFETIME), go_back(back)).into_response()
}

/// Puts what [`done`] left in the cookie into words.
pub fn tell(v: &Viewer, news: &str) -> Option<String> {
    let (deed, count) = news.split_once('.')?;
    let count: u64 = count.parse().ok()?;
    let phrase = match deed {
        _ if count == 0 => v.t.nothing_done,
        "replay" => v.t.were_replayed,
        "discard" => v.t.were_discarded,
        "erase" => v.t.were_erased,
        "pause" => v.t.now_paused,
        "resume" => v.t.now_resumed,
        _ => return None,
    };
    Some(v.fill(phrase, v.events(count)))
}

impl ConfirmPage<'_> {
    fn meaning(&self) -> &str {
        match self.plan.action {
            Action::Replay => self.v.t.replay_means,
            Action::Discard => self.v.t.discard_means,
            Action::Erase => self.v.t.erase_means,
        }
    }

    fn title(&self) -> String {
        format!("{} {}", self.v.t.of_deed(&self.plan.action.deed()), self.v.events(self.plan.count))
    }

    fn repeats(&self) -> bool {
        self.plan.action == Action::Replay && self.plan.states.contains_key(&event::State::Delivered)
    }
}
