//! The addresses of names, for all that tollhook dials. A name has one lookup at a time, and keeps its last addresses
//! for as long as DNS gives no answer.

use std::collections::BTreeMap;
use std::io;
use std::net::IpAddr;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};
use tracing::{info, warn};

use super::lookup::{Answer, LookupError, look_up};

/// Between two lookups of a name, whatever its TTL.
const MIN_INTERVAL: Duration = Duration::from_secs(1);
/// A longer TTL is not waited out: Docker gives ten minutes, and a container that is made anew may move at once.
const MAX_INTERVAL: Duration = Duration::from_secs(5);
/// How long a lookup is awaited while the addresses that are known are within their TTL, and after it.
const WAIT_WITHIN_TTL: Duration = Duration::from_millis(100);
const WAIT_AFTER_TTL: Duration = Duration::from_secs(1);
/// For this long after a lookup has failed, the next is not awaited.
const OUTAGE_MEMORY: Duration = Duration::from_secs(30);
/// Most names are the config's, but a webhook may name the host of its certificate.
const MAX_NAMES: usize = 1024;

static NAMES: Mutex<BTreeMap<String, watch::Sender<NameState>>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
struct NameState {
    last_good: Option<Answer>,
    /// Of the last lookup.
    error: Option<LookupError>,
    last_ended: Option<Instant>,
    running_since: Option<Instant>,
}

/// `host` is a name or an address. The list is never empty.
pub async fn resolve(host: &str) -> io::Result<Vec<IpAddr>> {
    if let Ok(address) = host.parse() {
        return Ok(vec![address]);
    }
    let state = state_of(host);
    if state.send_if_modified(|state| state.begin_if_due(Instant::now())) {
        // A task of its own, so that it ends even if no caller waits for it.
        tokio::spawn(refresh(host.to_owned(), state.clone()));
    }
    let mut updates = state.subscribe();
    let deadline = updates.borrow().deadline();
    let ended = updates.wait_for(|state| state.running_since.is_none()).map(drop);
    match deadline {
        Some(deadline) => _ = timeout_at(deadline, ended).await,
        None => ended.await,
    }
    let addresses = state.borrow().addresses();
    addresses.map_err(|error| io::Error::other(format!("cannot look up {host}: {error}")))
}

fn state_of(host: &str) -> watch::Sender<NameState> {
    let mut names = NAMES.lock();
    if let Some(state) = names.get(host) {
        return state.clone();
    }
    if names.len() >= MAX_NAMES
        && let Some(oldest) = names.keys().min_by_key(|name| names[*name].borrow().last_ended).cloned()
    {
        names.remove(&oldest);
    }
    names.entry(host.into()).or_default().clone()
}

async fn refresh(host: String, state: watch::Sender<NameState>) {
    let last_found = state.borrow().last_good.as_ref().map(|answer| answer.name.clone());
    let outcome = look_up(&host, last_found.as_ref()).await;
    state.send_modify(|state| {
        match (&outcome, &state.error) {
            (Err(error @ LookupError::NoAnswer(_)), None) if last_found.is_some() => {
                warn!(host, %error, "a name keeps its last addresses");
            }
            (Ok(_), Some(_)) => info!(host, "a name resolves again"),
            _ => {}
        }
        state.end(outcome, Instant::now());
    });
}

impl NameState {
    /// Whether a lookup has begun, which the caller must then make.
    fn begin_if_due(&mut self, now: Instant) -> bool {
        let interval = self.ttl().clamp(MIN_INTERVAL, MAX_INTERVAL);
        let is_due = self.running_since.is_none() && self.last_ended.is_none_or(|ended| now >= ended + interval);
        if is_due {
            self.running_since = Some(now);
        }
        is_due
    }

    fn end(&mut self, outcome: Result<Answer, LookupError>, now: Instant) {
        self.error = outcome.as_ref().err().cloned();
        // The addresses of a name that is gone may be another server's by now.
        if !matches!(outcome, Err(LookupError::NoAnswer(_))) {
            self.last_good = outcome.ok();
        }
        self.last_ended = Some(now);
        self.running_since = None;
    }

    /// When callers stop waiting for the running lookup. None if they have no addresses to go on with.
    fn deadline(&self) -> Option<Instant> {
        let began = self.running_since.filter(|_| self.last_good.is_some())?;
        let age = began - self.last_ended?;
        if self.error.is_some() && age < OUTAGE_MEMORY {
            return Some(began);
        }
        Some(began + if age < self.ttl() { WAIT_WITHIN_TTL } else { WAIT_AFTER_TTL })
    }

    /// Of the last lookup's answer.
    fn ttl(&self) -> Duration {
        self.last_good.as_ref().filter(|_| self.error.is_none()).map_or(Duration::ZERO, |answer| answer.ttl)
    }

    fn addresses(&self) -> Result<Vec<IpAddr>, LookupError> {
        let addresses = self.last_good.as_ref().map(|answer| answer.addresses.clone());
        addresses.ok_or_else(|| self.error.clone().unwrap_or(LookupError::NoSuchName))
    }
}

#[cfg(test)]
mod tests {
    use hickory_resolver::proto::rr::Name;

    use super::*;

    fn found(ttl: u64) -> Result<Answer, LookupError> {
        Ok(Answer { name: Name::root(), addresses: vec![[192, 0, 2, 1].into()], ttl: Duration::from_secs(ttl) })
    }

    #[test]
    fn a_lookup_is_awaited_only_as_long_as_the_last_addresses_warrant() {
        let silence = || Err(LookupError::NoAnswer("timed out".into()));
        // The outcomes so far, the milliseconds since, and how long a new lookup is awaited if one is due.
        for (outcomes, age, wait) in [
            (vec![], 0, Some(None)),
            (vec![found(0)], 999, None),
            (vec![found(2)], 1_999, None),
            (vec![found(2)], 2_000, Some(Some(WAIT_AFTER_TTL))),
            (vec![found(3600)], 4_999, None),
            (vec![found(3600)], 5_000, Some(Some(WAIT_WITHIN_TTL))),
            (vec![found(3600), silence()], 999, None),
            (vec![found(3600), silence()], 1_000, Some(Some(Duration::ZERO))),
            (vec![found(3600), silence()], 30_000, Some(Some(WAIT_AFTER_TTL))),
            (vec![found(3600), Err(LookupError::NoSuchName)], 1_000, Some(None)),
            (vec![silence()], 1_000, Some(None)),
        ] {
            let start = Instant::now();
            let mut state = NameState::default();
            outcomes.into_iter().for_each(|outcome| state.end(outcome, start));
            let now = start + Duration::from_millis(age);
            assert_eq!(state.begin_if_due(now).then(|| state.deadline().map(|at| at - now)), wait, "{age} ms");
            assert!(!state.begin_if_due(now), "a second lookup at {age} ms");
        }
    }
}
