//! Watches the clock for jumps, and has the store drop what has outlived its retention.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use tracing::warn;

use crate::config::Live;
use crate::event::Time;
use crate::store::jumps::{Halt, Jump, Jumps, TOLERANCE};
use crate::store::{Result, Store, Swap, json};

/// What is stamped between a jump and the next look counts as having come before it.
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// Well within `TOLERANCE`, or a restart would look like time off, and a replica like one that is gone.
const SAVE_EVERY: Duration = Duration::from_mins(2);

pub async fn run(store: &dyn Store, mut live: Live) {
    let mut watch = Watch::new(store);
    let mut expire_at = Instant::now();
    loop {
        let (retention, began) = (live.current().retention(), Instant::now());
        let is_due = began >= expire_at;
        watch.look();
        // A store that fails says so itself, and the next look tries again.
        let has_synced = (is_due || watch.wants_sync()) && watch.sync(retention.longest()).await.is_ok();
        if is_due && has_synced {
            let pause = (retention.shortest() / 16).clamp(Duration::from_secs(1), Duration::from_hours(1));
            if let Some(jumps) = watch.saved() {
                let _ = store.expire(retention.stretched(jumps), jumps.seen).await;
            }
            expire_at = Instant::now() + pause.max(began.elapsed() * 2);
        }
        tokio::select! {
            () = sleep(LOOK_EVERY) => {}
            () = live.changed() => expire_at = Instant::now(),
        }
    }
}

/// This process's part in the record of jumps, which replicas share.
///
/// The record follows the slowest of their clocks, by which no replica's events look too old.
struct Watch<'a> {
    store: &'a dyn Store,
    standing: Standing,
    jumps: Jumps,
    looked: Instant,
    /// The record as this process last read or wrote it.
    stored: Option<String>,
    synced: Instant,
}

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Unread,
    /// It has seen a jump that the store does not know of.
    Unsaved,
    Saved,
    /// At this time another replica had just written a reading far behind this one's clock.
    Ahead(Instant),
}

impl<'a> Watch<'a> {
    fn new(store: &'a dyn Store) -> Self {
        let now = Instant::now();
        Self { store, standing: Standing::Unread, jumps: Jumps::default(), looked: now, stored: None, synced: now }
    }

    /// The jumps, if events may be expired by them.
    fn saved(&self) -> Option<&Jumps> {
        (self.standing == Standing::Saved).then_some(&self.jumps)
    }

    fn wants_sync(&self) -> bool {
        matches!(self.standing, Standing::Unread | Standing::Unsaved) || self.synced.elapsed() >= SAVE_EVERY
    }

    fn look(&mut self) {
        if matches!(self.standing, Standing::Saved | Standing::Unsaved) {
            self.advance(Time::now(), Some(self.looked.elapsed()));
        }
    }

    fn advance(&mut self, now: Time, elapsed: Option<Duration>) {
        self.looked = Instant::now();
        if let Some(Jump { kind, from, to }) = self.jumps.advance(now, elapsed) {
            warn!(reason = kind.as_str(), %from, %to, "the clock jumped, or tollhook was off; earlier events expire later");
            self.standing = Standing::Unsaved;
        }
    }

    /// Takes in what other replicas have written, and writes what they should know.
    async fn sync(&mut self, longest: Duration) -> Result<()> {
        let text = self.store.value(Jumps::NAME).await?;
        let stored: Option<Jumps> = text.as_deref().and_then(|text| serde_json::from_str(text).ok());
        match (self.standing, stored.clone()) {
            (Standing::Unread, stored) => self.begin(stored, longest).await?,
            (_, Some(theirs)) if text != self.stored => self.follow(theirs),
            // The slower replica has stopped writing.
            (Standing::Ahead(since), _) if since.elapsed() > TOLERANCE => {
                self.standing = Standing::Unsaved;
                self.advance(Time::now(), Some(Duration::ZERO));
            }
            _ => {}
        }
        (self.stored, self.synced) = (text, Instant::now());

        let is_stale = stored.is_none_or(|stored| self.jumps.seen.since(stored.seen) >= SAVE_EVERY);
        if self.standing == Standing::Unsaved || self.standing == Standing::Saved && is_stale {
            self.jumps.forget_old(longest);
            let new = Some(json::encode(&self.jumps));
            let swap = Swap { name: Jumps::NAME.into(), old: self.stored.clone(), new: new.clone() };
            self.standing = Standing::Unsaved;
            if self.store.swap(vec![swap]).await? {
                (self.stored, self.standing) = (new, Standing::Saved);
            }
        }
        Ok(())
    }

    async fn begin(&mut self, stored: Option<Jumps>, longest: Duration) -> Result<()> {
        let halt: Option<Halt> = json::read(self.store, Halt::NAME).await?;
        let now = Time::now();
        self.jumps = stored.or(halt.map(|halt| halt.into_jumps(longest, now))).unwrap_or(Jumps::starting(now));
        self.standing = Standing::Saved;
        self.advance(now, None);
        Ok(())
    }

    /// Takes over a record that was written since the last sync.
    fn follow(&mut self, theirs: Jumps) {
        let now = Time::now();
        self.jumps = theirs;
        self.jumps.run_on(now, self.synced.elapsed());
        if self.jumps.is_behind(now) {
            if !matches!(self.standing, Standing::Ahead(_)) {
                warn!(theirs = %self.jumps.seen, "another replica's clock is behind this one's; expiry is left to it");
            }
            self.standing = Standing::Ahead(Instant::now());
        } else {
            self.standing = Standing::Saved;
            self.advance(now, Some(Duration::ZERO));
        }
    }
}
