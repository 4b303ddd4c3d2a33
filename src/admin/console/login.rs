//! Getting in and out, and the check that every other page passes first.

use std::sync::Arc;

use askama::Template;
use axum::body::{Body, to_bytes};
use axum::extract::{Query, Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Extension, Form};
use http::StatusCode;
use http::header::SET_COOKIE;
use http::request::Parts;
use serde::Deserialize;

use super::session::{LIFETIME, Session};
use super::viewer::{Cookie, Viewer};
use super::{FailurePage, go_back, page};
use crate::admin::{Admin, token};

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
struct LoginPage<'a> {
    v: &'a Viewer,
    back: &'a str,
    was_wrong: bool,
}

pub async fn by_link(State(admin): State<Arc<Admin>>, Query(login): Query<Login>, request: Parts) -> Response {
    enter(&admin, &request, login).await
}

pub async fn by_form(State(admin): State<Arc<Admin>>, request: Parts, Form(login): Form<Login>) -> Response {
    enter(&admin, &request, Login { token: Some(login.token.unwrap_or_default()), ..login }).await
}

async fn enter(admin: &Admin, request: &Parts, login: Login) -> Response {
    let config = admin.live.current();
    // A link's token must not be repeated in the page.
    let v = Viewer { url: "/login".into(), ..Viewer::new(request, &config, Session::default()) };
    let Some(offered) = login.token else { return page(&LoginPage { v: &v, back: &login.back, was_wrong: false }) };
    let Some(token) = token::current(config).await.filter(|token| token::matches(token, offered.as_bytes())) else {
        let page = page(&LoginPage { v: &v, back: &login.back, was_wrong: true });
        return (StatusCode::UNAUTHORIZED, page).into_response();
    };
    let name: String = login.name.trim().chars().take(LONGEST_NAME).collect();
    let session = Session::start(&token, &name, v.now);
    (v.set_cookie(Cookie::Session, &session, LIFETIME), go_back(&login.back)).into_response()
}

pub async fn leave(Extension(v): Extension<Viewer>) -> impl IntoResponse {
    (v.clear_cookie(Cookie::Session), Redirect::to("/login"))
}

/// Lets in a session or the token, checks every form's CSRF field, and hands the page its [`Viewer`].
pub async fn require_session(State(admin): State<Arc<Admin>>, request: Request, next: Next) -> Response {
    let (mut request, body) = request.into_parts();
    let config = admin.live.current();
    let mut v = Viewer::new(&request, &config, Session::default());
    let session = token::current(config).await.and_then(|token| match Cookie::Session.read(&request.headers) {
        _ if token::is_borne(&token, &request.headers) => Some(Session::of_bearer(&token)),
        cookie => Session::resume(&token, cookie?, v.now),
    });
    let Some(session) = session else {
        return (StatusCode::UNAUTHORIZED, page(&LoginPage { v: &v, back: &v.url, was_wrong: false })).into_response();
    };
    v.session = session;

    let form = to_bytes(body, LARGEST_FORM).await.unwrap_or_default();
    if !request.method.is_safe() && !v.session.issued(&form) {
        let page = page(&FailurePage { v: &v, title: v.t.not_possible, cause: v.t.stale_form });
        return (StatusCode::FORBIDDEN, page).into_response();
    }
    let news_told = v.news.as_ref().map(|_| v.clear_cookie(Cookie::News));
    request.extensions.insert(v);
    let response = next.run(Request::from_parts(request, Body::from(form))).await;
    (news_told.filter(|_| !response.headers().contains_key(SET_COOKIE)), response).into_response()
}
