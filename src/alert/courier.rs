//! Empties the outbox. Each channel gets its notices in order, and holds up no other channel.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::post::{PostError, beat, post};
use super::{Alerts, Notice};
use crate::config::Config;
use crate::config::alerts::{Channel, Service};
use crate::event::Time;

/// The chat services take about one message a second.
const CHAT_PACE: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_mins(1);
const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(1);
const FAILING_AFTER: Duration = Duration::from_mins(5);
const BEAT_EVERY: Duration = Duration::from_mins(1);

/// A channel's failures since it last took a notice.
pub(super) struct Fault {
    pub error: PostError,
    since: Time,
    tries: u32,
}

impl Fault {
    pub(super) fn has_lasted(&self, now: Time) -> bool {
        matches!(self.error, PostError::Lasting(_)) || now.since(self.since) >= FAILING_AFTER
    }

    fn backoff(&self) -> Duration {
        match self.error {
            PostError::Passing { retry_after: Some(wait), .. } => wait.clamp(CHAT_PACE, LONGEST_RETRY_AFTER),
            PostError::Passing { .. } => Duration::from_secs(1 << self.tries.min(16)).min(LONGEST_BACKOFF),
            PostError::Lasting(_) => CHAT_PACE,
        }
    }
}

impl Alerts {
    pub(super) async fn carry(&self, stop: &CancellationToken) {
        let mut busy = HashSet::new();
        let mut errands = FuturesUnordered::new();
        loop {
            let config = self.live.current();
            for (index, channel) in config.alerts.to.iter().enumerate() {
                if let Some(notice) = self.next_for(channel)
                    && busy.insert(channel.name.clone())
                {
                    errands.push(self.errand(config.clone(), index, notice, stop));
                }
            }
            tokio::select! {
                biased;
                () = stop.cancelled() => break,
                Some(name) = errands.next() => drop(busy.remove(&name)),
                () = self.posted.notified() => {}
            }
        }
        // A notice that is cut off now would be sent again after the restart.
        let _ = timeout(super::LAST_WORDS, errands.count()).await;
    }

    pub(super) async fn keep_beating(&self) {
        loop {
            let config = self.live.current();
            let mut pause = config.alerts.check_every;
            let healthy = std::mem::take(&mut self.books.lock().healthy);
            if let Some(url) = config.alerts.heartbeat.as_ref().filter(|_| healthy) {
                match beat(url).await {
                    Ok(()) => pause = BEAT_EVERY,
                    Err(error) => {
                        warn!(%error, "the heartbeat failed");
                        pause = BEAT_EVERY / 4;
                    }
                }
            }
            sleep(pause).await;
        }
    }

    pub(super) fn next_for(&self, channel: &Channel) -> Option<Notice> {
        let books = self.books.lock();
        let shared = books.shared.next_for(channel).filter(|_| books.leading && self.leader.is_leading());
        shared.into_iter().chain(books.local.next_for(channel)).min_by_key(|notice| notice.at).cloned()
    }

    /// Tries once, waits until the channel may be used again, and gives back its name.
    async fn errand(&self, config: Arc<Config>, index: usize, notice: Notice, stop: &CancellationToken) -> String {
        let channel = &config.alerts.to[index];
        let result = post(channel, &config.alerts.name, &notice).await;
        let pause = self.record(channel, &notice, result);
        // The next check tries again, and reports the error.
        let _ = super::patiently(self.save()).await;
        stop.run_until_cancelled(sleep(pause)).await;
        channel.name.clone()
    }

    pub(super) fn record(&self, channel: &Channel, notice: &Notice, result: Result<(), PostError>) -> Duration {
        let mut books = self.books.lock();
        let retry = matches!(result, Err(PostError::Passing { .. }));
        if !retry {
            books.local.mark_done(notice, channel);
            books.shared.mark_done(notice, channel);
        }
        let earlier = books.faults.remove(&channel.name);
        let Err(error) = result else {
            info!(channel = channel.name, title = notice.title(), "alert sent");
            return if channel.service == Service::Webhook { Duration::ZERO } else { CHAT_PACE };
        };
        warn!(channel = channel.name, title = notice.title(), %error, retry, "an alert could not be sent");
        let (since, tries) = earlier.map_or((Time::now(), 0), |fault| (fault.since, fault.tries + 1));
        let fault = Fault { error, since, tries };
        let pause = fault.backoff();
        books.faults.insert(channel.name.clone(), fault);
        pause
    }
}
