//! One search for a route's missing events.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::api_client::ApiClient;
use super::coverage::Coverage;
use super::plan::{ProviderApi, ReconcilePlan};
use super::recovered::RequestTemplate;
use super::webhooks::RecentWebhooks;
use super::{JobList, ReconcileError, ReconcileFinding, ReconcileLine, ReconcileSummary, Reconciler, Result};
use crate::event::Time;
use crate::route::{Mode, Route};
use crate::store::{RouteNumber, Store};

/// What a person or the schedule wants of a run.
#[derive(Debug, Default)]
pub struct RunOptions {
    /// Check these in place of the jobs that are expected.
    pub jobs: Option<JobList>,
    pub since: Option<Time>,
    pub dry_run: bool,
    /// Leaves webhooks their time to come, and keeps to each job's back-off.
    pub scheduled: bool,
}

pub struct Run {
    pub(super) reconciler: Arc<Reconciler>,
    pub(super) route: Arc<Route>,
    pub(super) number: RouteNumber,
    pub(super) settings: ReconcilePlan,
    pub(super) coverage: Coverage,
    pub(super) options: RunOptions,
    pub(super) client: ApiClient,
    pub(super) template: RequestTemplate,
    pub(super) webhooks: RecentWebhooks,
    pub(super) summary: Mutex<ReconcileSummary>,
    lines: Option<mpsc::Sender<ReconcileLine>>,
}

impl Reconciler {
    /// Checks that the run is possible, and calls no provider yet.
    pub async fn prepare(self: &Arc<Self>, name: &str, options: RunOptions) -> Result<Run> {
        let (route, settings) = self.route(name)?;
        let now = Time::now();
        if options.jobs.is_some() && !route.reconciles_jobs() {
            return Err(ReconcileError::NoJobs(route.name.clone()));
        } else if route.mode == Mode::Observe && !options.dry_run {
            return Err(ReconcileError::Observing(route.name.clone()));
        } else if options.since > Some(now) {
            return Err(ReconcileError::FromTheFuture);
        }
        let (number, coverage) = Coverage::of(&*self.store, name, route.keep, now).await?;
        let mut webhooks = RecentWebhooks::read(&*self.store, &route).await?;
        let limiter = self.limiters.lock().entry(route.name.clone()).or_default().clone();
        let since = coverage.horizon(options.since, now);
        let mut summary =
            ReconcileSummary { route: name.into(), dry_run: options.dry_run, since, ..Default::default() };
        if options.since.is_some_and(|asked| asked < since) {
            let since = since.timestamp();
            summary.remarks.push(format!("nothing from before {since:.0} is sent, since dedupe.keep ends there"));
        }
        Ok(Run {
            reconciler: self.clone(),
            client: ApiClient::new(settings.endpoint.clone(), limiter),
            template: RequestTemplate::new(&route, &settings, webhooks.latest.take()),
            webhooks,
            summary: Mutex::new(summary),
            route,
            number,
            settings,
            coverage,
            options,
            lines: None,
        })
    }

    pub(super) fn route(&self, name: &str) -> Result<(Arc<Route>, ReconcilePlan)> {
        let route = self.live.current().route(name).cloned().ok_or_else(|| ReconcileError::NoRoute(name.into()))?;
        let settings = route.reconcile.clone().ok_or_else(|| ReconcileError::NotSetUp(route.name.clone()))?;
        Ok((route, settings))
    }
}

impl Run {
    /// Runs in the background for as long as the lines are read.
    pub fn spawn(mut self) -> mpsc::Receiver<ReconcileLine> {
        let (sender, lines) = mpsc::channel(256);
        self.lines = Some(sender.clone());
        tokio::spawn(async move {
            tokio::select! {
                summary = self.finish() => drop(sender.send(ReconcileLine::Summary(summary)).await),
                () = sender.closed() => {}
            }
        });
        lines
    }

    pub(super) async fn finish(self) -> ReconcileSummary {
        let result = match &self.settings.api {
            ProviderApi::Jobs(api) => self.check_jobs(api).await,
            ProviderApi::Events(api) => self.list_events(api).await,
        };
        let mut summary = self.summary.into_inner();
        summary.error = result.err().map(|error| error.to_string()).or(summary.error);
        summary
    }

    pub(super) fn store(&self) -> &dyn Store {
        &*self.reconciler.store
    }

    pub(super) fn horizon(&self, now: Time) -> Time {
        self.coverage.horizon(self.options.since, now)
    }

    pub(super) fn remark(&self, text: String) {
        self.summary.lock().remarks.push(text);
    }

    /// None stands for a job or an event that tollhook already has.
    pub(super) async fn found(&self, finding: Option<ReconcileFinding>) {
        let Some(finding) = finding else { return self.summary.lock().known += 1 };
        self.summary.lock().count(&finding);
        self.tell(ReconcileLine::Finding(finding)).await;
    }

    pub(super) async fn progress(&self, total: Option<u64>) {
        let checked = self.summary.lock().total();
        self.tell(ReconcileLine::Progress { checked, total }).await;
    }

    async fn tell(&self, line: ReconcileLine) {
        if let Some(lines) = &self.lines {
            // When the reader has left, `spawn` ends the run.
            let _ = lines.send(line).await;
        }
    }
}
