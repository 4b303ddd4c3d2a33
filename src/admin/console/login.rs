//! Getting in and out, and the check that every other page passes first.

use askama::Template;
use axum::body::{Body, to_bytes};
use axum::extract::{Query, Request};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Extension, Form};
use http::StatusCode;
use http::header::SET_COOKIE;
use http::request::Parts;
use serde::Deserialize;

use super::session::{LIFETIME, Session};
use super::viewer::{CookieName, Viewer};
use super::{FailureTemplate, go_back, page};
use crate::admin::{AdminContext, AdminState, token};

const LARGEST_FORM: usize = 256 << 10;
const LONGEST_NAME: usize = 60;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Login {
    token: Option<String>,
    name: String,
    back: String,
}

#[derive(Template)]
#[template(path = "login.html")]
struct LoginTemplate<'a> {
    v: &'a Viewer,
    back: &'a str,
    was_wrong: bool,
}

pub async fn by_link(admin: AdminState, Query(login): Query<Login>, request: Parts) -> Response {
    log_in(&admin, &request, login).await
}

pub async fn by_form(admin: AdminState, request: Parts, Form(login): Form<Login>) -> Response {
    log_in(&admin, &request, Login { token: Some(login.token.unwrap_or_default()), ..login }).await
}

async fn log_in(admin: &AdminContext, request: &Parts, login: Login) -> Response {
    let config = admin.live.current();
    // A link's token must not be repeated in the page.
    let v = Viewer { url: "/login".into(), ..Viewer::new(request, &config) };
    let Some(offered) = login.token else { return page(&LoginTemplate { v: &v, back: &login.back, was_wrong: false }) };
    let Some(token) = token::current(config).await.filter(|token| token::matches(token, offered.as_bytes())) else {
        let page = page(&LoginTemplate { v: &v, back: &login.back, was_wrong: true });
        return (StatusCode::UNAUTHORIZED, page).into_response();
    };
    let name: String = login.name.trim().chars().take(LONGEST_NAME).collect();
    let session = Session::start(&token, &name, v.now);
    (v.set_cookie(CookieName::Session, &session, LIFETIME), go_back(&login.back)).into_response()
}

pub async fn log_out(v: Extension<Viewer>) -> impl IntoResponse {
    (v.clear_cookie(CookieName::Session), Redirect::to("/login"))
}

/// Lets in a session or the token, checks every form's CSRF field, and hands the page its [`Viewer`].
pub async fn require_session(admin: AdminState, request: Request, next: Next) -> Response {
    let (mut request, body) = request.into_parts();
    let config = admin.live.current();
    let mut v = Viewer::new(&request, &config);
    let session = token::current(config).await.and_then(|token| match CookieName::Session.read(&request.headers) {
        _ if token::has_bearer_token(&token, &request.headers) => Some(Session::of_bearer(&token)),
        cookie => Session::resume(&token, &cookie?, v.now),
    });
    let Some(session) = session else {
        return (StatusCode::UNAUTHORIZED, page(&LoginTemplate { v: &v, back: &v.url, was_wrong: false }))
            .into_response();
    };
    v.session = session;

    let form = to_bytes(body, LARGEST_FORM).await.unwrap_or_default();
    if !request.method.is_safe() && !v.session.has_issued(&form) {
        let page = page(&FailureTemplate { v: &v, title: v.t.not_possible, cause: v.t.stale_form });
        return (StatusCode::FORBIDDEN, page).into_response();
    }
    let flash_shown = v.flash.as_ref().map(|_| v.clear_cookie(CookieName::Flash));
    request.extensions.insert(v);
    let response = next.run(Request::from_parts(request, Body::from(form))).await;
    (flash_shown.filter(|_| !response.headers().contains_key(SET_COOKIE)), response).into_response()
}
