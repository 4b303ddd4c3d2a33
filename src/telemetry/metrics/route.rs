//! What became of the requests to one route.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use super::Counts;
use super::instrument::{Counter, Histogram};
use crate::event::{SecretId, Time};

/// Why a request to a route gets a 4xx.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Refusal {
    MissingSignature,
    /// It does not match, or cannot be read.
    WrongSignature,
    Stale,
    FromTheFuture,
    /// The sender is outside `allow_from`.
    Address,
    TooLarge,
    TooSlow,
    /// The request broke off, or its body cannot be decoded.
    Malformed,
    /// The request names more than one route.
    Ambiguous,
}

impl Refusal {
    pub const ALL: [Self; 9] = [
        Self::MissingSignature,
        Self::WrongSignature,
        Self::Stale,
        Self::FromTheFuture,
        Self::Address,
        Self::TooLarge,
        Self::TooSlow,
        Self::Malformed,
        Self::Ambiguous,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::MissingSignature => "missing_signature",
            Self::WrongSignature => "wrong_signature",
            Self::Stale => "stale",
            Self::FromTheFuture => "from_the_future",
            Self::Address => "address",
            Self::TooLarge => "too_large",
            Self::TooSlow => "too_slow",
            Self::Malformed => "malformed",
            Self::Ambiguous => "ambiguous",
        }
    }
}

/// Why a request to a route gets a 503.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unavailable {
    Store,
    NoSecret,
    /// Too many bodies are being read at once.
    Busy,
}

impl Unavailable {
    pub const ALL: [Self; 3] = [Self::Store, Self::NoSecret, Self::Busy];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Store => "store",
            Self::NoSecret => "no_secret",
            Self::Busy => "busy",
        }
    }
}

/// When a secret last verified a request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SecretMatch {
    pub mark: SecretId,
    pub at: Time,
}

#[derive(Default)]
pub struct RouteMeter {
    pub(super) accepted: Counter,
    pub(super) duplicate: Counter,
    pub(super) recovered: Counter,
    pub(super) refused: [Counter; Refusal::ALL.len()],
    pub(super) unavailable: [Counter; Unavailable::ALL.len()],
    pub(super) would_accept: Counter,
    pub(super) would_absorb: Counter,
    pub(super) would_refuse: [Counter; Refusal::ALL.len()],
    pub(super) answer_time: Histogram,
    /// One entry for each source, so that rotation leaves nothing behind.
    secrets: RwLock<Vec<(SecretId, AtomicI64)>>,
}

impl RouteMeter {
    pub fn accepted(&self) {
        self.accepted.add();
    }

    pub fn duplicate(&self) {
        self.duplicate.add();
    }

    /// An event from the provider's API was stored. It does not count as accepted too.
    pub fn recovered(&self) {
        self.recovered.add();
    }

    pub fn refused(&self, cause: Refusal) {
        self.refused[cause as usize].add();
    }

    pub fn unavailable(&self, cause: Unavailable) {
        self.unavailable[cause as usize].add();
    }

    /// Observe mode's `accepted`.
    pub fn would_accept(&self) {
        self.would_accept.add();
    }

    /// Observe mode's `duplicate`.
    pub fn would_absorb(&self) {
        self.would_absorb.add();
    }

    /// Observe mode's `refused`.
    pub fn would_refuse(&self, cause: Refusal) {
        self.would_refuse[cause as usize].add();
    }

    /// How long the sender of an accepted or duplicate event waited.
    pub fn acknowledged_in(&self, duration: Duration) {
        self.answer_time.record(duration);
    }

    pub fn secret_matched(&self, mark: &SecretId, now: Time) {
        if let Some((_, at)) = self.secrets.read().iter().find(|(known, _)| known == mark) {
            at.store(now.millis(), Relaxed);
            return;
        }
        let mut secrets = self.secrets.write();
        secrets.retain(|(known, _)| known.source != mark.source);
        secrets.push((mark.clone(), now.millis().into()));
    }

    pub fn secret_matches(&self) -> Vec<SecretMatch> {
        let secrets = self.secrets.read();
        secrets
            .iter()
            .map(|(mark, at)| SecretMatch { mark: mark.clone(), at: Time::from_millis(at.load(Relaxed)) })
            .collect()
    }

    pub(super) fn counts(&self) -> Counts {
        use Refusal::{Address, FromTheFuture, MissingSignature, Stale, TooLarge, WrongSignature};
        let sum = |counters: &[Counter], causes: &[Refusal]| -> u64 {
            causes.iter().map(|&cause| counters[cause as usize].get()).sum()
        };
        let in_either_mode = |causes| sum(&self.refused, causes) + sum(&self.would_refuse, causes);
        let unavailable = self.unavailable.iter().map(Counter::get).sum();
        Counts {
            accepted: self.accepted.get(),
            duplicate: self.duplicate.get(),
            recovered: self.recovered.get(),
            refused: sum(&self.refused, &Refusal::ALL),
            unavailable,
            observed: self.would_accept.get() + self.would_absorb.get(),
            bad_signature: in_either_mode(&[WrongSignature, Stale, FromTheFuture]),
            unsigned: in_either_mode(&[MissingSignature, Address]),
            turned_away: unavailable + sum(&self.refused, &[TooLarge, Stale, FromTheFuture]),
            ..Counts::default()
        }
    }
}
