//! A route's `reconcile` settings, as they are written and once they are checked.
//!
//! A route holds its plan, so this module lies below `route`, of which it may import only the selectors.

mod endpoint;
mod job;
mod settings;
mod template;

use std::path::PathBuf;
use std::time::Duration;

use http::HeaderMap;

pub use endpoint::ApiEndpoint;
pub use job::{JobMapping, Pairing, ProviderJob};
pub use settings::{ApiKind, ReconcileSettings};
use settings::{JobSettings, JobsSettings};

use crate::client::Url;
use crate::orders::OrdersBuilder;
use crate::setting::{ExtraHeader, Files, HeaderText, Period, Problems, TextOr, header_map};
use crate::sql::{ShopDatabase, SqlQuery};

#[derive(Clone, Debug)]
pub struct ReconcilePlan {
    pub api: ProviderApi,
    pub endpoint: ApiEndpoint,
    pub every: Duration,
    pub after: Duration,
    pub alert_after: Duration,
    pub event_headers: Vec<(String, String)>,
}

#[derive(Clone, Debug)]
pub enum ProviderApi {
    Jobs(Box<JobApi>),
    Events(EventApi),
}

#[derive(Clone, Debug)]
pub struct JobApi {
    pub mapping: JobMapping,
    pub confirmed: bool,
    pub list: Option<ListSource>,
}

#[derive(Clone, Debug)]
pub struct EventApi {
    pub kind: ApiKind,
    pub types: Vec<String>,
    pub overlap: Duration,
    /// The app can read events of another API version than its webhooks have.
    pub confirmed: bool,
}

#[derive(Clone, Debug)]
pub enum ListSource {
    File { path: PathBuf, stale_after: Duration },
    Url { url: Url, headers: HeaderMap },
    Sql { database: Box<ShopDatabase>, query: SqlQuery },
}

impl ReconcilePlan {
    pub fn new(
        mut own: ReconcileSettings,
        preset: Option<ReconcileSettings>,
        shop: &OrdersBuilder,
        files: &Files,
        problems: &mut Problems,
    ) -> Option<Self> {
        let job = JobSettings::merged(Some(&own), preset.as_ref());
        let preset = preset.unwrap_or_default();
        let kind = own.api.or(preset.api).ok_or("this provider's API is not known; set `api` to jobs, stripe or omise");
        let kind = problems.check("", kind)?;
        own.auth = own.auth.or(preset.auth);
        check_use(&own, kind, problems);
        let endpoint = ApiEndpoint::new(&own, kind, files, problems);
        let confirmed = own.confirmed.unwrap_or(false);
        let api = if kind == ApiKind::Jobs {
            let list = own
                .jobs
                .and_then(|jobs| problems.within("jobs", |problems| ListSource::new(jobs, shop, files, problems)));
            let mapping = problems.check("job", JobMapping::new(job))?;
            ProviderApi::Jobs(Box::new(JobApi { mapping, confirmed, list }))
        } else {
            let types = own.types.map(|types| types.0).filter(|types| !types.is_empty());
            let types = types.ok_or("name the event types that the app handles, such as `types: [charge.*]`");
            let overlap = own.overlap.map_or(Duration::from_mins(30), |period| period.0);
            ProviderApi::Events(EventApi { kind, types: problems.check("", types)?, overlap, confirmed })
        };
        let event_headers: Vec<_> = preset.event_headers.into_iter().chain(own.event_headers).collect();
        for (name, text) in event_headers.iter().cloned() {
            problems.check(&format!("event_headers.{name}"), ExtraHeader::new(name, HeaderText::Text(text), files));
        }
        let grace = Duration::from_mins(if kind == ApiKind::Jobs { 10 } else { 2 });
        Some(Self {
            api,
            endpoint: endpoint?,
            every: positive("every", own.every, Duration::from_mins(5), problems),
            after: own.after.map_or(grace, |period| period.0),
            alert_after: own.alert_after.map_or(Duration::from_mins(30), |period| period.0),
            event_headers,
        })
    }
}

fn check_use(own: &ReconcileSettings, kind: ApiKind, problems: &mut Problems) {
    let for_jobs = [("jobs", own.jobs.is_some()), ("job", own.job.is_some())];
    let for_lists = [("types", own.types.is_some()), ("overlap", own.overlap.is_some())];
    let unused = if kind == ApiKind::Jobs { &for_lists[..] } else { &for_jobs[..] };
    for (key, _) in unused.iter().filter(|(_, is_set)| *is_set) {
        problems.add(key, format_args!("the {kind} API has no use for this; remove it"));
    }
}

impl ListSource {
    fn new(settings: JobsSettings, shop: &OrdersBuilder, files: &Files, problems: &mut Problems) -> Option<Self> {
        let url = match (settings.file, settings.url, settings.sql) {
            (Some(path), None, None) if settings.headers.is_empty() => {
                let stale_after = positive("stale_after", settings.stale_after, Duration::from_hours(24), problems);
                return Some(Self::File { path: files.resolve(&path), stale_after });
            }
            (None, None, Some(sql)) if settings.headers.is_empty() && settings.stale_after.is_none() => {
                let (database, query) = problems.check("sql", shop.query(&sql))?;
                return Some(Self::Sql { database: database.into(), query });
            }
            (None, Some(url), None) if settings.stale_after.is_none() => url,
            _ => {
                problems.add("", "write either `file`, with any `stale_after`, or `url`, with any `headers`, or `sql`");
                return None;
            }
        };
        let url = match url {
            TextOr::Text(url) => url,
            TextOr::Map(source) => {
                let secret = problems.check("url", source.read(files))?;
                problems.check("url", secret.expose().parse::<Url>())?
            }
        };
        Some(Self::Url { url, headers: header_map("headers", settings.headers, files, problems)? })
    }
}

fn positive(key: &str, written: Option<Period>, default: Duration, problems: &mut Problems) -> Duration {
    const LONGEST: Duration = Duration::from_hours(365 * 24);
    let duration = written.map_or(default, |period| period.0);
    if duration.is_zero() || duration > LONGEST {
        problems.add(key, format_args!("write a time above zero and up to {}", Period(LONGEST)));
    }
    duration
}
