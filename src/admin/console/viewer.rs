//! Who is looking at a page, and how they want times, numbers and words.

use std::borrow::Borrow;
use std::fmt::Display;
use std::time::Duration;

use axum::extract::Query;
use axum::response::IntoResponse;
use axum_extra::extract::cookie::{Cookie, CookieJar, SameSite};
use http::HeaderMap;
use http::header::{ACCEPT_LANGUAGE, COOKIE};
use http::request::Parts;
use jiff::tz::TimeZone;
use serde::Deserialize;

use super::go_back;
use super::session::Session;
use super::words::{ENGLISH, THAI, Words};
use crate::config::Config;
use crate::event::Time;
use crate::telemetry::Escaped;

const YEAR: Duration = Duration::from_hours(365 * 24);

#[derive(Clone, Copy, strum::Display)]
#[strum(prefix = "tollhook_", serialize_all = "snake_case")]
pub enum CookieName {
    Session,
    Language,
    /// Set by the page's script.
    Zone,
    /// What the last form did, for the page that follows it.
    Flash,
}

/// Templates know it as `v`, and its words as `v.t`.
#[derive(Clone)]
pub struct Viewer {
    pub t: &'static Words,
    /// The browser's, or else the config's.
    pub zone: TimeZone,
    pub now: Time,
    /// This page's path and query.
    pub url: String,
    pub session: Session,
    pub flash: Option<String>,
    pub is_https: bool,
}

impl CookieName {
    /// Not through `CookieJar`, which skips a whole header that is not ASCII: the shop on the same host may set
    /// such cookies.
    pub fn read(self, headers: &HeaderMap) -> Option<String> {
        let lines = headers.get_all(COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
        let cookie = lines.flat_map(Cookie::split_parse).flatten().find(|cookie| cookie.name() == self.to_string());
        Some(cookie?.value().into())
    }

    /// Lax, since a link in a chat message should open the console. Forms are protected by their CSRF field.
    fn set(self, value: &str, lifetime: Duration, is_https: bool) -> CookieJar {
        let cookie = Cookie::build((self.to_string(), value.to_owned())).path("/").secure(is_https).http_only(true);
        CookieJar::new().add(cookie.same_site(SameSite::Lax).max_age(lifetime.try_into().unwrap_or_default()))
    }
}

impl Viewer {
    pub fn new(request: &Parts, config: &Config) -> Self {
        let headers = &request.headers;
        let accepted = headers.get(ACCEPT_LANGUAGE).and_then(|value| value.to_str().ok());
        let t = words(CookieName::Language.read(headers).as_deref().or(accepted).unwrap_or_default());
        let zone = CookieName::Zone.read(headers).and_then(|name| TimeZone::get(&name).ok());
        let url = request.uri.path_and_query().filter(|_| request.method.is_safe());
        let mut viewer = Self {
            t,
            zone: zone.unwrap_or_else(|| config.time_zone.clone()),
            now: Time::now(),
            url: url.map_or("/", |url| url.as_str()).into(),
            session: Session::default(),
            flash: None,
            is_https: headers.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https"),
        };
        viewer.flash = CookieName::Flash.read(headers).and_then(|flash| super::act::flash_text(&viewer, &flash));
        viewer
    }

    pub fn set_cookie(&self, cookie: CookieName, value: &str, lifetime: Duration) -> CookieJar {
        cookie.set(value, lifetime, self.is_https)
    }

    pub fn clear_cookie(&self, cookie: CookieName) -> CookieJar {
        self.set_cookie(cookie, "", Duration::ZERO)
    }

    pub fn is_in(&self, section: &str) -> bool {
        self.url.split('?').next().and_then(|path| path.split('/').nth(1)) == section.strip_prefix('/')
    }

    pub fn zone_name(&self) -> String {
        self.zone.iana_name().map_or_else(|| self.format(self.now, "UTC%:z"), Into::into)
    }

    pub fn format(&self, time: Time, pattern: &str) -> String {
        time.timestamp().to_zoned_datetime(self.zone.clone()).strftime(pattern).to_string()
    }

    pub fn time(&self, time: &Time) -> String {
        self.format(*time, "%F %T")
    }

    /// `5 min ago`, or `in 5 min`.
    pub fn relative(&self, &time: &Time) -> String {
        match time.seconds() - self.now.seconds() {
            -1..=1 => self.t.just_now.into(),
            ahead => self.fill(if ahead > 0 { self.t.from_now } else { self.t.ago }, self.span(ahead.unsigned_abs())),
        }
    }

    fn span(&self, seconds: u64) -> String {
        match seconds {
            ..60 => self.fill(self.t.seconds, seconds),
            60..7200 => self.fill(self.t.minutes, seconds / 60),
            7200..172_800 => self.fill(self.t.hours, seconds / 3600),
            _ => self.fill(self.t.days, seconds / 86_400),
        }
    }

    pub fn number(&self, number: impl Borrow<u64>) -> String {
        indicatif::HumanCount(*number.borrow()).to_string()
    }

    pub fn size(&self, bytes: impl Borrow<u64>) -> String {
        bytesize::ByteSize(*bytes.borrow()).to_string()
    }

    /// `1 event`, `2 events`.
    pub fn events(&self, count: impl Borrow<u64>) -> String {
        self.fill(if *count.borrow() == 1 { self.t.one_event } else { self.t.many_events }, self.number(count))
    }

    /// Puts the value in place of the phrase's `{}`.
    pub fn fill(&self, phrase: &str, value: impl Display) -> String {
        phrase.replacen("{}", &value.to_string(), 1)
    }

    /// A stranger's text, which must not reorder what is around it. Templates escape HTML by themselves.
    pub fn text(&self, text: &str) -> String {
        let lines: Vec<_> = text.lines().map(|line| Escaped(&line.replace('\t', "  ")).to_string()).collect();
        lines.join("\n")
    }
}

/// The first of the listed languages that the console speaks.
fn words(languages: &str) -> &'static Words {
    let spoken =
        |tag: &str| [&ENGLISH, &THAI].into_iter().find(|words| tag.trim().split(['-', ';']).next() == Some(words.code));
    languages.split(',').find_map(spoken).unwrap_or(&ENGLISH)
}

#[derive(Deserialize)]
pub struct LanguageQuery {
    to: String,
    back: String,
}

pub async fn choose_language(Query(query): Query<LanguageQuery>) -> impl IntoResponse {
    (CookieName::Language.set(words(&query.to).code, YEAR, false), go_back(&query.back))
}
