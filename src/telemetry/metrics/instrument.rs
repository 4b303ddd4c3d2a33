//! The exporter's own handles cannot be read back, and its histograms keep every sample until they
//! are drained. These can be read, and have a fixed size.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// Upper bounds of the buckets, in milliseconds.
const BOUNDS: [u64; 14] = [1, 2, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 8000, 30_000, 120_000];

#[derive(Default)]
pub(super) struct Counter(AtomicU64);

impl Counter {
    pub(super) fn add(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    pub(super) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

#[derive(Default)]
pub(super) struct Histogram {
    buckets: [Counter; BOUNDS.len() + 1],
    micros: AtomicU64,
}

impl Histogram {
    pub(super) fn record(&self, duration: Duration) {
        let micros = u64::try_from(duration.as_micros()).unwrap_or(u64::MAX);
        self.buckets[BOUNDS.partition_point(|bound| bound * 1000 < micros)].add();
        self.micros.fetch_add(micros, Relaxed);
    }

    /// Each upper bound in seconds, with the number of samples up to it. The last is infinite.
    pub(super) fn cumulative(&self) -> impl Iterator<Item = (f64, u64)> {
        let bounds = BOUNDS.into_iter().map(|millis| millis as f64 / 1000.0).chain([f64::INFINITY]);
        bounds.zip(self.buckets.iter().scan(0, |total, bucket| {
            *total += bucket.get();
            Some(*total)
        }))
    }

    pub(super) fn sum(&self) -> Duration {
        Duration::from_micros(self.micros.load(Relaxed))
    }
}
