//! The jobs whose final webhook is awaited. Each is a named value in the store.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::coverage::Coverage;
use super::list::ListedJob;
use super::{FindingVerdict, JobList, ReconcileError, ReconcileFinding, Reconciler, Result};
use crate::event::{Name, Time};
use crate::route::bounded;
use crate::store::{RouteNumber, Store, Swap, json};

/// How long the provider answers for a job.
pub const JOB_LIFE: Duration = Duration::from_hours(30 * 24);
const LONGEST_BACK_OFF: Duration = Duration::from_hours(2);
const BATCH: usize = 500;
const READS_AT_ONCE: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ExpectedJob {
    pub job_id: String,
    pub reference: Option<String>,
    /// When tollhook first heard of it.
    pub added: Time,
    /// When it is looked up next.
    pub due: Time,
    pub lookups: u32,
    /// Its state at the provider, when that last answered.
    pub status: Option<String>,
    /// When it was last seen unfinished.
    pub open_at: Option<Time>,
    /// Why the last lookup failed.
    pub error: Option<String>,
    /// The value that the store holds.
    #[serde(skip)]
    stored: Option<String>,
}

impl ExpectedJob {
    pub(super) fn new(job: &ListedJob, now: Time, due: Time) -> Self {
        Self { job_id: job.id.clone(), reference: job.reference.clone(), added: now, due, ..Self::default() }
    }

    /// Each lookup doubles the wait for the next.
    pub(super) fn back_off(&mut self, first: Duration, now: Time) {
        self.due = now + first.saturating_mul(1 << self.lookups.min(20)).min(LONGEST_BACK_OFF.max(first));
        self.lookups = self.lookups.saturating_add(1);
    }

    /// What is told of a job that has no event yet.
    pub(super) fn unresolved(self) -> ReconcileFinding {
        let Self { job_id: id, reference, status, error: detail, .. } = self;
        let verdict = if detail.is_some() { FindingVerdict::Failed } else { FindingVerdict::Open };
        ReconcileFinding { id, reference, status, verdict, event: None, detail }
    }

    fn encode(&self) -> String {
        let mut fields = serde_json::json!(self);
        fields.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        fields.to_string()
    }
}

/// One route's expected jobs.
pub struct ExpectedJobs<'a> {
    store: &'a dyn Store,
    route: Name,
    prefix: String,
}

impl<'a> ExpectedJobs<'a> {
    pub fn new(store: &'a dyn Store, route: Name, number: RouteNumber) -> Self {
        Self { store, route, prefix: format!("reconcile/{number}/job/") }
    }

    /// Whether the job's final webhook has come, or an event was recovered in its place.
    pub async fn has_final_event(&self, job_id: &str) -> Result<bool> {
        Ok(self.store.knows(&self.route, &[], Some(&bounded(job_id.into()))).await?)
    }

    pub async fn get(&self, job_id: &str) -> Result<Option<ExpectedJob>> {
        let name = self.name(job_id);
        let stored = self.store.value(&name).await?;
        let job: Option<ExpectedJob> = json::decode(self.store, &name, stored.as_deref()).await?;
        Ok(job.map(|job| ExpectedJob { stored, ..job }))
    }

    /// In the order of their ids. The last page is empty.
    pub async fn page(&self, after: Option<&str>) -> Result<Vec<ExpectedJob>> {
        let values = self.store.values(&self.prefix, after.map(|id| self.name(id)).as_deref(), BATCH).await?;
        let jobs: Vec<ExpectedJob> = json::decode_all(self.store, &values).await?;
        Ok(jobs.into_iter().zip(values).map(|(job, (_, text))| ExpectedJob { stored: Some(text), ..job }).collect())
    }

    /// The page that follows `after`, which then moves to its end.
    pub async fn next_page(&self, after: &mut Option<String>) -> Result<Option<Vec<ExpectedJob>>> {
        let page = self.page(after.as_deref()).await?;
        let Some(last) = page.last() else { return Ok(None) };
        *after = Some(last.job_id.clone());
        Ok(Some(page))
    }

    /// If another run has written the job since it was read, that run's version stays.
    pub async fn save(&self, job: &ExpectedJob) -> Result<()> {
        self.store.swap(vec![self.swap(job, Some(job.encode()))]).await?;
        Ok(())
    }

    pub async fn remove(&self, job: &ExpectedJob) -> Result<()> {
        if job.stored.is_some() {
            self.store.swap(vec![self.swap(job, None)]).await?;
        }
        Ok(())
    }

    /// Tells how many of the jobs were neither settled nor expected already.
    pub async fn expect(&self, jobs: &[ListedJob], now: Time, due: Time) -> Result<u64> {
        self.change(jobs, |job| async move {
            let is_new = !self.has_final_event(&job.id).await? && self.get(&job.id).await?.is_none();
            let job = ExpectedJob::new(&job, now, due);
            Ok(is_new.then(|| self.swap(&job, Some(job.encode()))))
        })
        .await
    }

    async fn forget(&self, jobs: &[ListedJob]) -> Result<u64> {
        self.change(jobs, |job| async move { Ok(self.get(&job.id).await?.map(|job| self.swap(&job, None))) }).await
    }

    async fn change<F>(&self, jobs: &[ListedJob], change: impl Fn(ListedJob) -> F) -> Result<u64>
    where
        F: Future<Output = Result<Option<Swap>>>,
    {
        let mut changed = 0;
        for batch in jobs.chunks(BATCH) {
            changed += loop {
                let swaps = stream::iter(batch.to_vec()).map(&change).buffered(READS_AT_ONCE);
                let swaps: Vec<_> = swaps.try_collect::<Vec<_>>().await?.into_iter().flatten().collect();
                let count = swaps.len() as u64;
                if count == 0 || self.store.swap(swaps).await?.is_swapped() {
                    break count;
                }
            };
        }
        Ok(changed)
    }

    fn swap(&self, job: &ExpectedJob, new: Option<String>) -> Swap {
        Swap { name: self.name(&job.job_id), old: job.stored.clone(), new }
    }

    fn name(&self, job_id: &str) -> String {
        format!("{}{job_id}", self.prefix)
    }
}

impl Reconciler {
    /// Has the schedule look after these jobs, and tells how many are new to it.
    pub async fn expect(&self, route: &str, list: &JobList) -> Result<u64> {
        let now = Time::now();
        let after = self.route(route)?.1.after;
        self.expected_jobs(route).await?.expect(&list.jobs, now, now + after).await
    }

    /// Tells how many of the jobs were expected.
    pub async fn forget(&self, route: &str, list: &JobList) -> Result<u64> {
        self.expected_jobs(route).await?.forget(&list.jobs).await
    }

    pub async fn expected(&self, route: &str, after: Option<&str>) -> Result<Vec<ExpectedJob>> {
        self.expected_jobs(route).await?.page(after).await
    }

    pub(super) async fn expected_jobs(&self, name: &str) -> Result<ExpectedJobs<'_>> {
        let (route, _) = self.route(name)?;
        if !route.reconciles_jobs() {
            return Err(ReconcileError::NoJobs(route.name.clone()));
        }
        let (number, _) = Coverage::of(&*self.store, name, route.keep, Time::now()).await?;
        Ok(ExpectedJobs::new(&*self.store, route.name.clone(), number))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lookups_thin_out_to_one_in_two_hours() {
        let mut job = ExpectedJob::default();
        let mut minutes = std::iter::repeat_with(|| {
            job.back_off(Duration::from_mins(5), Time::MIN);
            job.due.seconds() / 60
        });
        assert_eq!(minutes.by_ref().take(6).collect::<Vec<_>>(), [5, 10, 20, 40, 80, 120]);
        assert_eq!(minutes.nth(400), Some(120));
    }
}
