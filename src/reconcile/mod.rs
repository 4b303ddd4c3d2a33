//! Recovers the events that never arrived, and reports on a day's work.
//!
//! A run follows a route's [`plan`]. It asks the provider's API, by `jobs` or by listing `events`, and admits a
//! `recovered` event for each webhook that the store does not know. The store makes one delivery of that event and
//! the real one, so runs may overlap, race a webhook or be cut off anywhere.

mod api_client;
mod coverage;
mod events;
mod expected;
mod jobs;
mod list;
pub mod plan;
mod recovered;
pub mod report;
mod run;
mod schedule;
mod summary;
mod webhooks;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

pub use expected::ExpectedJob;
pub use list::{JobList, ListError, MAX_LIST_BYTES};
pub use run::{Run, RunOptions};
pub use summary::{FindingVerdict, ReconcileFinding, ReconcileLine, ReconcileSummary};

use crate::alert::Alerts;
use crate::config::Live;
use crate::event::Name;
use crate::history::History;
use crate::orders::ShopClient;
use crate::rekey::Rekeyer;
use crate::setting::Period;
use crate::store::leader::Leader;
use crate::store::{Store, StoreError};
use crate::telemetry::Meters;

pub struct Reconciler {
    store: Arc<dyn Store>,
    rekeyer: Arc<Rekeyer>,
    live: Live,
    meters: Arc<Meters>,
    history: Arc<History>,
    leader: Arc<Leader>,
    alerts: Arc<Alerts>,
    shop: Arc<ShopClient>,
    /// By route, so that all its runs together keep to its rate.
    limiters: Mutex<HashMap<Name, Arc<api_client::RateLimiter>>>,
}

pub type Result<T, E = ReconcileError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum ReconcileError {
    #[error("there is no route `{0}` in the config")]
    NoRoute(String),
    #[error("route `{0}` has no `reconcile` in the config; add `reconcile: {{url: …, api_key: {{env: …}}}}`")]
    NotSetUp(Name),
    #[error("route `{0}` has no jobs: its provider's events are listed by time")]
    NoJobs(Name),
    #[error("route `{0}` is in observe mode, which delivers nothing; only a dry run is possible")]
    Observing(Name),
    #[error("the start of the search is in the future")]
    FromTheFuture,
    #[error("a job list needs one route whose `reconcile` looks up jobs; if there are several, name it with --route")]
    WhichRoute,
    #[error(
        "route `{0}` expects no job, so nothing was checked; give the shop's open jobs with --jobs, or set reconcile.jobs"
    )]
    NothingExpected(Name),
    #[error(transparent)]
    List(#[from] ListError),
    #[error("cannot read the job list: {0}")]
    ListUnread(String),
    #[error("the job list was last written {0} ago, so it lacks the newer orders")]
    ListStale(Period),
    #[error("the provider's API failed: {0}")]
    Provider(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Reconciler {
    #[expect(clippy::too_many_arguments, reason = "each is a service that `app` has made")]
    pub fn new(
        store: Arc<dyn Store>,
        rekeyer: Arc<Rekeyer>,
        live: Live,
        meters: Arc<Meters>,
        history: Arc<History>,
        leader: Arc<Leader>,
        alerts: Arc<Alerts>,
        shop: Arc<ShopClient>,
    ) -> Arc<Self> {
        Arc::new(Self { store, rekeyer, live, meters, history, leader, alerts, shop, limiters: Mutex::default() })
    }
}
