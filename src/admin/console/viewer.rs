//! Who is looking at a page, and how they want times, numbers and words.

use std::borrow::Borrow;
use std::fmt::Display;
use std::time::Duration;

use axum::extract::Query;
use axum::response::IntoResponse;
use http::header::{ACCEPT_LANGUAGE, COOKIE, SET_COOKIE};
use http::request::Parts;
use http::{HeaderMap, HeaderName};
use jiff::tz::TimeZone;
use serde::Deserialize;

use super::go_back;
use super::session::Session;
use super::words::{ENGLISH, THAI, Words};
use crate::config::Config;
use crate::event::Time;
use crate::telemetry::Escaped;

const YEAR: Duration = Duration::from_hours(365 * 24);

type SetCookie = [(HeaderName, String); 1];

#[derive(Clone, Copy)]
pub enum Cookie {
    Session,
    Language,
    /// Set by the page's script.
    Zone,
    /// What the last form did, for the page that follows it.
    News,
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
    pub news: Option<String>,
    pub is_https: bool,
}

impl Cookie {
    fn name(self) -> &'static str {
        match self {
            Self::Session => "tollhook_session",
            Self::Language => "tollhook_language",
            Self::Zone => "tollhook_zone",
            Self::News => "tollhook_news",
        }
    }

    pub fn read(self, headers: &HeaderMap) -> Option<&str> {
        let pairs = headers.get_all(COOKIE).iter().flat_map(|line| line.as_bytes().split(|&byte| byte == b';'));
        pairs.flat_map(str::from_utf8).find_map(|pair| pair.trim().strip_prefix(self.name())?.strip_prefix('='))
    }

    /// Lax, since a link in a chat message should open the console. Forms have their own defence.
    fn set(self, value: &str, lifetime: Duration, is_https: bool) -> SetCookie {
        let (name, seconds, secure) = (self.name(), lifetime.as_secs(), if is_https { "; Secure" } else { "" });
        [(SET_COOKIE, format!("{name}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}"))]
    }
}

impl Viewer {
    pub fn new(request: &Parts, config: &Config, session: Session) -> Self {
        let headers = &request.headers;
        let accepted = headers.get(ACCEPT_LANGUAGE).and_then(|value| value.to_str().ok());
        let t = words(Cookie::Language.read(headers).or(accepted).unwrap_or_default());
        let zone = Cookie::Zone.read(headers).and_then(|name| TimeZone::get(name).ok());
        let url = request.uri.path_and_query().filter(|_| request.method.is_safe());
        let mut viewer = Self {
            t,
            zone: zone.unwrap_or_else(|| config.time_zone.clone()),
            now: Time::now(),
            url: url.map_or("/", |url| url.as_str()).into(),
            session,
            news: None,
            is_https: headers.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https"),
        };
        viewer.news = Cookie::News.read(headers).and_then(|news| super::act::tell(&viewer, news));
        viewer
    }

    pub fn set_cookie(&self, cookie: Cookie, value: &str, lifetime: Duration) -> SetCookie {
        cookie.set(value, lifetime, self.is_https)
    }

    pub fn clear_cookie(&self, cookie: Cookie) -> SetCookie {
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
pub struct Choice {
    to: String,
    back: String,
}

pub async fn choose_language(Query(choice): Query<Choice>) -> impl IntoResponse {
    (Cookie::Language.set(words(&choice.to).code, YEAR, false), go_back(&choice.back))
}
