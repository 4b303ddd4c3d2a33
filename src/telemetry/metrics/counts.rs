//! One route's traffic over some stretch of time.

use std::iter::Sum;
use std::ops::AddAssign;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde::{Deserialize, Serialize};

macro_rules! counts {
    ($($(#[$doc:meta])* $field:ident,)*) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(default)]
        pub struct Counts {
            $($(#[$doc])* #[serde(skip_serializing_if = "is_zero")] pub $field: u64,)*
        }

        /// What the history has yet to take. It cannot read the exporter's handles.
        #[derive(Default)]
        pub(super) struct AtomicCounts {
            $(pub $field: AtomicU64,)*
        }

        impl AtomicCounts {
            pub(super) fn take(&self) -> Counts {
                Counts { $($field: self.$field.swap(0, Relaxed),)* }
            }
        }

        impl AddAssign for Counts {
            fn add_assign(&mut self, other: Self) {
                $(self.$field = self.$field.saturating_add(other.$field);)*
            }
        }
    };
}

counts! {
    /// New events that were stored.
    accepted,
    /// Duplicates that were acknowledged and not stored again.
    duplicate,
    /// Requests that were answered with a 4xx.
    refused,
    /// Requests that were answered with 503.
    unavailable,
    /// Events that were fetched from the provider's API.
    recovered,
    /// Attempts that succeeded.
    delivered,
    /// Attempts that did not.
    failed,
    /// Deliveries that became dead letters.
    dead,
    /// Requests that verified in observe mode.
    observed,
    /// Requests whose signature was wrong or out of date, in either mode.
    bad_signature,
    /// Requests that had no signature or came from outside `allow_from`, in either mode. Scanners send these.
    unsigned,
    /// Answers other than 2xx that a scanner is unlikely to get: 503, too large, or signed too long ago.
    turned_away,
    /// Requests that got 503 because the provider did not answer a call about them.
    unanswered,
}

/// Most counts are zero, and the stored history leaves those out.
fn is_zero(count: &u64) -> bool {
    *count == 0
}

pub(super) fn increment(count: &AtomicU64) {
    count.fetch_add(1, Relaxed);
}

impl Counts {
    /// Requests that are known to be the provider's.
    pub fn verified(&self) -> u64 {
        self.accepted + self.duplicate + self.observed
    }
}

impl Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |mut total, part| {
            total += part;
            total
        })
    }
}
