//! One trip to the store. It settles the attempts that have ended and claims those that may then
//! start, so that all of them share a commit.

use std::time::Duration;

use futures_util::future::{OptionFuture, join, join_all};
use tokio::time::Instant;

use super::sweep::EarlyRetry;
use crate::event::Lane;
use crate::store::{Claim, Lease, Settlement, Store, StoreError};

/// A sleep is worked out from the wall clock, which may be wrong just then.
const LONGEST_SLEEP: Duration = Duration::from_mins(15);

pub struct Round {
    pub lane: Lane,
    pub settlements: Vec<Settlement>,
    pub early_retry: Option<EarlyRetry>,
    pub claim: Option<Claim>,
}

#[derive(Default)]
pub struct Returned {
    pub recorded: usize,
    pub unrecorded: Vec<Settlement>,
    /// What is left of it.
    pub early_retry: Option<EarlyRetry>,
    pub leases: Vec<Lease>,
    /// When another claim may give something, even if the bell stays silent.
    pub look_at: Option<Instant>,
    pub error: Option<StoreError>,
}

impl Round {
    pub async fn run(self, store: &dyn Store) -> Returned {
        let started = Instant::now();
        let mut returned = Returned { early_retry: self.early_retry, ..Returned::default() };
        let settling = join_all(self.settlements.iter().map(|settlement| store.settle(settlement.clone())));
        let claiming = || OptionFuture::from(self.claim.clone().map(|claim| store.claim(claim)));
        let (settled, claimed) = match self.early_retry {
            None => join(settling, claiming()).await,
            // One after the other, so that the events that failed go before later ones of their references.
            Some(early_retry) => {
                let settled = settling.await;
                match early_retry.advance(store, &self.lane).await {
                    Ok(rest) => returned.early_retry = rest,
                    Err(error) => returned.error = Some(error),
                }
                (settled, claiming().await)
            }
        };
        for (settlement, result) in self.settlements.into_iter().zip(settled) {
            match result {
                Ok(_) => returned.recorded += 1,
                Err(error) => {
                    returned.unrecorded.push(settlement);
                    returned.error = Some(error);
                }
            }
        }
        match self.claim.zip(claimed) {
            Some((claim, Ok(claimed))) => {
                returned.look_at = if claimed.leases.len() == claim.max {
                    Some(started)
                } else {
                    claimed
                        .next_due
                        .map(|due| started + due.since(claim.now).clamp(Duration::from_millis(1), LONGEST_SLEEP))
                };
                returned.leases = claimed.leases;
            }
            Some((_, Err(error))) => (returned.look_at, returned.error) = (Some(started), Some(error)),
            None => {}
        }
        // A database may have run the claim before a settlement that frees a reference.
        if returned.recorded > 0 {
            returned.look_at = Some(started);
        }
        returned
    }
}
