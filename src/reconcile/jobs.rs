//! Looks up the jobs that have had no final webhook.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use http::StatusCode;
use tokio::io::AsyncReadExt;

use super::api_client::{self, CallError};
use super::expected::{ExpectedJobs, JOB_LIFE};
use super::list::{ListedJob, MAX_JOBS};
use super::plan::{JobApi, ListSource, ProviderJob};
use super::{ExpectedJob, FindingVerdict, JobList, MAX_LIST_BYTES, ReconcileError, ReconcileFinding, Result, Run};
use crate::client::{Fetcher, Timeout};
use crate::event::Time;
use crate::route::bounded;
use crate::setting::Period;
use crate::sql::{SqlPools, SqlRequest};

const LOOKUPS_AT_ONCE: usize = 8;
/// After so many failures in a row the API is taken to be down, and the rest is left for the next run.
const MAX_FAILURES_IN_A_ROW: usize = 8;

struct JobChecker<'a> {
    run: &'a Run,
    api: &'a JobApi,
    expected_jobs: ExpectedJobs<'a>,
    failures_in_a_row: AtomicUsize,
}

impl Run {
    pub(super) async fn check_jobs(&self, api: &JobApi) -> Result<()> {
        let expected_jobs = ExpectedJobs::new(self.store(), self.route.name.clone(), self.number);
        let checker = JobChecker { run: self, api, expected_jobs, failures_in_a_row: AtomicUsize::new(0) };
        let Some(list) = &self.options.jobs else { return checker.check_expected().await };
        checker.expect_list(list).await?;
        checker.check_listed(&list.jobs, Some(list.jobs.len() as u64)).await
    }
}

impl JobChecker<'_> {
    async fn check_listed(&self, jobs: &[ListedJob], total: Option<u64>) -> Result<()> {
        let check = |job: ListedJob| async move {
            let mut expected =
                self.expected_jobs.get(&job.id).await?.unwrap_or(ExpectedJob::new(&job, Time::now(), Time::MIN));
            expected.reference = job.reference.or(expected.reference);
            self.check(expected, total).await
        };
        stream::iter(jobs.iter().cloned()).map(Ok).try_for_each_concurrent(LOOKUPS_AT_ONCE, check).await
    }

    /// The jobs that are already expected are checked even when the shop's list cannot be read.
    async fn check_expected(&self) -> Result<()> {
        let list_read = match &self.api.list {
            Some(source) => self.expect_from_source(source).await,
            None => Ok(()),
        };
        let mut after = None;
        while let Some(page) = self.expected_jobs.next_page(&mut after).await? {
            stream::iter(page).map(Ok).try_for_each_concurrent(LOOKUPS_AT_ONCE, |job| self.check(job, None)).await?;
        }
        if after.is_none() && self.api.list.is_none() && !self.run.options.scheduled {
            return Err(ReconcileError::NothingExpected(self.run.route.name.clone()));
        }
        list_read
    }

    async fn expect_from_source(&self, source: &ListSource) -> Result<()> {
        let (list, stale) = read(source, &self.run.reconciler.shop.pools, self.run.settings.endpoint.timeout).await?;
        self.expect_list(&list).await?;
        if self.run.options.dry_run {
            let mut unstored = Vec::new();
            for job in list.jobs {
                if self.expected_jobs.get(&job.id).await?.is_none() {
                    unstored.push(job);
                }
            }
            self.check_listed(&unstored, None).await?;
        }
        stale.map_or(Ok(()), |age| Err(ReconcileError::ListStale(Period(age))))
    }

    /// Stores the jobs before any is looked up, so that the schedule finishes a run that is cut off.
    async fn expect_list(&self, list: &JobList) -> Result<()> {
        let run = self.run;
        let now = Time::now();
        if let Some(remark) = list.remark() {
            run.remark(remark);
        }
        if !run.options.dry_run {
            let due = if run.options.scheduled { now + run.settings.after } else { now };
            self.expected_jobs.expect(&list.jobs, now, due).await?;
        }
        Ok(())
    }

    async fn check(&self, mut job: ExpectedJob, total: Option<u64>) -> Result<()> {
        let run = self.run;
        let now = Time::now();
        let finding = if self.expected_jobs.has_final_event(&job.job_id).await? {
            self.close(&job).await?;
            None
        } else if run.options.scheduled && now.since(job.added) > JOB_LIFE {
            let ExpectedJob { job_id, reference, status, error, .. } = &job;
            tracing::warn!(route = %run.route.name, job = job_id, reference, status, error, "job given up after 30 days");
            return self.close(&job).await;
        } else if run.options.scheduled && now < job.due {
            Some(job.unresolved())
        } else if self.failures_in_a_row.load(Ordering::Relaxed) >= MAX_FAILURES_IN_A_ROW {
            Some(ReconcileFinding { verdict: FindingVerdict::Unchecked, detail: None, ..job.unresolved() })
        } else {
            let finding = match self.look_up(&job.job_id).await {
                Ok(found) if found.is_finished => self.recover(job, found).await?,
                Ok(found) => {
                    (job.status, job.open_at, job.error) = (Some(found.status), Some(now), None);
                    job.reference = job.reference.or(found.reference.map(|text| bounded(text.into())));
                    Some(self.postpone(job).await?)
                }
                Err(error) => {
                    job.error = Some(error);
                    Some(self.postpone(job).await?)
                }
            };
            run.progress(total).await;
            finding
        };
        run.found(finding).await;
        Ok(())
    }

    async fn look_up(&self, id: &str) -> Result<ProviderJob, String> {
        let found = match self.run.client.job(id).await {
            Ok(reply) => self.api.mapping.read(id, &reply).map_err(|error| error.to_string()),
            // This is about one job and not about the API, so it does not count among the failures in a row.
            Err(CallError::Status(StatusCode::NOT_FOUND | StatusCode::GONE)) => {
                return Err(
                    "the provider has no such job; the id or reconcile.url is wrong, or it is over 30 days old".into(),
                );
            }
            Err(error) => Err(error.to_string()),
        };
        match found {
            Ok(_) => self.failures_in_a_row.store(0, Ordering::Relaxed),
            Err(_) => drop(self.failures_in_a_row.fetch_add(1, Ordering::Relaxed)),
        }
        found
    }

    async fn recover(&self, job: ExpectedJob, mut found: ProviderJob) -> Result<Option<ReconcileFinding>> {
        let id = &job.job_id;
        let now = Time::now();
        found.reference = found.reference.or(job.reference.clone());
        let mut event = self.run.recovered_event(id, self.api.mapping.event(id, &found, now), now);
        // The alias alone pairs it. Under a key that the real webhook shares, the real one would be dropped.
        event.metadata.keys = vec![bounded(format!("recovered_{id}").into())];
        event.metadata.alias = Some(bounded(id.into()));
        let hold_reason = hold_reason(self.api.confirmed, found.time.max(job.open_at), self.run.horizon(now), now);
        let finding = self.run.admit(id, event, hold_reason).await?;
        self.close(&job).await?;
        let reference = found.reference.map(|text| bounded(text.into()));
        Ok(finding.map(|finding| ReconcileFinding { status: Some(found.status), reference, ..finding }))
    }

    async fn postpone(&self, mut job: ExpectedJob) -> Result<ReconcileFinding> {
        job.back_off(self.run.settings.every, Time::now());
        if !self.run.options.dry_run {
            self.expected_jobs.save(&job).await?;
        }
        Ok(job.unresolved())
    }

    async fn close(&self, job: &ExpectedJob) -> Result<()> {
        if self.run.options.dry_run { Ok(()) } else { self.expected_jobs.remove(job).await }
    }
}

/// Why a person must look at a job that finished at `earliest` or later.
fn hold_reason(confirmed: bool, earliest: Option<Time>, horizon: Time, now: Time) -> Option<String> {
    let horizon_text = format!("{:.0}", horizon.timestamp());
    match earliest {
        Some(time) if time < horizon => Some(format!("it is from before {horizon_text}, so the app may have had it")),
        None if confirmed && now - JOB_LIFE < horizon => {
            Some(format!("its reply has no time, so the app may have had it before {horizon_text}"))
        }
        _ => (!confirmed).then(|| "reconcile.confirmed is not set".into()),
    }
}

/// The list, and its age if it is stale.
pub(super) async fn read(
    source: &ListSource,
    pools: &SqlPools,
    timeout: Duration,
) -> Result<(JobList, Option<Duration>)> {
    let read = match source {
        ListSource::Sql { database, query } => {
            let rows = pools.read(database, SqlRequest { query, id: None, max_rows: MAX_JOBS + 1, timeout }).await;
            let rows = rows.map_err(|error| ReconcileError::ListUnread(error.to_string()))?;
            return Ok((JobList::from_rows(rows)?, None));
        }
        ListSource::File { path, stale_after } => {
            let reading = async {
                let file = tokio::fs::File::open(path).await?;
                let mut bytes = Vec::new();
                let age = file.metadata().await?.modified()?.elapsed().ok();
                file.take(MAX_LIST_BYTES as u64 + 1).read_to_end(&mut bytes).await?;
                Ok((bytes, age.filter(|age| age > stale_after)))
            };
            reading.await.map_err(|error: std::io::Error| format!("{}: {error}", path.display()))
        }
        ListSource::Url { url, headers } => {
            let fetching = async {
                let request = api_client::get(&url.target().to_string(), headers)?;
                match Fetcher::new(url, Timeout::Total(timeout)).fetch(request, MAX_LIST_BYTES).await? {
                    reply if reply.status().is_success() => Ok((reply.into_body().into(), None)),
                    reply => Err(CallError::Status(reply.status())),
                }
            };
            fetching.await.map_err(|error| format!("{}: {error}", url.origin()))
        }
    };
    let (bytes, stale) = read.map_err(ReconcileError::ListUnread)?;
    Ok((JobList::read(bytes).await?, stale))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_is_sent_only_when_confirmed_and_known_to_be_within_the_record() {
        let day = |number: i64| Time::from_seconds(number * 86_400);
        for (confirmed, earliest, now, is_sent) in [
            (true, Some(100), 110, true),
            (false, Some(100), 110, false),
            (true, Some(99), 110, false),
            (true, None, 129, false),
            (true, None, 130, true),
            (false, None, 130, false),
        ] {
            let hold_reason = hold_reason(confirmed, earliest.map(day), day(100), day(now));
            assert_eq!(hold_reason.is_none(), is_sent, "{confirmed} {earliest:?} on day {now}: {hold_reason:?}");
        }
    }
}
