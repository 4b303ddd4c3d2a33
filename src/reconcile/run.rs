//! One search for a route's missing events.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::calls::Calls;
use super::record::Record;
use super::stand_in::Envelope;
use super::{Error, Finding, JobList, Line, Reconciler, Result, Tally};
use crate::event::Time;
use crate::route::reconcile::{Api, Reconcile};
use crate::route::{Mode, Route};
use crate::store::{RouteNumber, Store};

/// What a person or the schedule wants of a run.
#[derive(Debug, Default)]
pub struct Ask {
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
    pub(super) settings: Reconcile,
    pub(super) record: Record,
    pub(super) ask: Ask,
    pub(super) calls: Calls,
    pub(super) envelope: Envelope,
    pub(super) tally: Mutex<Tally>,
    lines: Option<mpsc::Sender<Line>>,
}

impl Reconciler {
    /// Checks that the run is possible, and calls no provider yet.
    pub async fn prepare(self: &Arc<Self>, name: &str, ask: Ask) -> Result<Run> {
        let (route, settings) = self.route(name)?;
        let now = Time::now();
        if ask.jobs.is_some() && !route.reconciles_jobs() {
            return Err(Error::NoJobs(route.name.clone()));
        } else if route.mode == Mode::Observe && !ask.dry_run {
            return Err(Error::Observing(route.name.clone()));
        } else if ask.since > Some(now) {
            return Err(Error::FromTheFuture);
        }
        let (number, record) = Record::of(&*self.store, name, route.keep, now).await?;
        let pace = self.paces.lock().entry(route.name.clone()).or_default().clone();
        Ok(Run {
            reconciler: self.clone(),
            calls: Calls::new(settings.endpoint.clone(), pace),
            envelope: Envelope::learn(&*self.store, &route, &settings).await?,
            tally: Mutex::new(Tally { route: name.into(), dry_run: ask.dry_run, ..Tally::default() }),
            route,
            number,
            settings,
            record,
            ask,
            lines: None,
        })
    }

    pub(super) fn route(&self, name: &str) -> Result<(Arc<Route>, Reconcile)> {
        let route = self.live.current().route(name).cloned().ok_or_else(|| Error::NoRoute(name.into()))?;
        let settings = route.reconcile.clone().ok_or_else(|| Error::NotSetUp(route.name.clone()))?;
        Ok((route, settings))
    }
}

impl Run {
    /// Runs in the background for as long as the lines are read.
    pub fn spawn(mut self) -> mpsc::Receiver<Line> {
        let (sender, lines) = mpsc::channel(256);
        self.lines = Some(sender.clone());
        tokio::spawn(async move {
            tokio::select! {
                tally = self.finish() => drop(sender.send(Line::Summary(tally)).await),
                () = sender.closed() => {}
            }
        });
        lines
    }

    pub(super) async fn finish(self) -> Tally {
        let now = Time::now();
        self.tally.lock().since = self.horizon(now);
        if self.ask.since.is_some_and(|since| since < self.horizon(now)) {
            self.remark(format!(
                "nothing from before {:.0} is sent, since dedupe.keep ends there",
                self.horizon(now).timestamp()
            ));
        }
        let result = match &self.settings.api {
            Api::Jobs(api) => self.check_jobs(api).await,
            Api::Events(api) => self.list_events(api).await,
        };
        let mut tally = self.tally.into_inner();
        tally.error = result.err().map(|error| error.to_string()).or(tally.error);
        tally
    }

    pub(super) fn store(&self) -> &dyn Store {
        &*self.reconciler.store
    }

    pub(super) fn horizon(&self, now: Time) -> Time {
        self.record.horizon(self.ask.since, now)
    }

    pub(super) fn remark(&self, text: String) {
        self.tally.lock().remarks.push(text);
    }

    /// None stands for a job or an event that tollhook already has.
    pub(super) async fn found(&self, finding: Option<Finding>) {
        let Some(finding) = finding else { return self.tally.lock().known += 1 };
        self.tally.lock().count(&finding);
        self.tell(Line::Finding(finding)).await;
    }

    pub(super) async fn progress(&self, total: Option<u64>) {
        let checked = self.tally.lock().total();
        self.tell(Line::Progress { checked, total }).await;
    }

    async fn tell(&self, line: Line) {
        if let Some(lines) = &self.lines {
            // When the reader has left, `spawn` ends the run.
            let _ = lines.send(line).await;
        }
    }
}
