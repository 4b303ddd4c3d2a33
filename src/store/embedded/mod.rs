//! The store in a directory: a journal that holds the truth, and an index in sled that is derived
//! from it.

mod directory;
mod disk;
mod engine;
mod fault;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod index;
mod journal;
mod lock;
#[cfg(test)]
mod memory;
mod queue;
mod record;
pub mod repair;
mod sled_store;
mod supervisor;
#[cfg(test)]
mod tests;
mod writer;

use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use async_trait::async_trait;
use directory::DirectoryOpener;
use engine::Engine;
use engine::expiry::{Deadline, Survey};
use fault::Fault;
#[cfg(test)]
pub use memory::MemoryStore;
use repair::Repaired;
use supervisor::{Call, Control, Job, Shared, Supervisor};
use tokio::sync::{Mutex, Notify, oneshot, watch};
use writer::Message;

use super::wakers::LaneWakers;
use super::{
    Administration, Admission, Burst, Catalog, Claim, Claimed, DeclaredRoute, EventPage, LeaseId, NamedValues,
    NewEvent, Overview, Purpose, Query, Queue, Rekey, Result, Retention, Settled, Settlement, StoreError, StoredEvent,
    Swap, SwapOutcome, waiting,
};
use crate::event::{Command, EventId, Lane, Note, Time};

/// The version of everything in the directory but the index, which is rebuilt when it changes.
const FORMAT: u32 = 2;

/// Past this, calls fail at once instead of piling up behind the one that is stuck.
const HUNG: Duration = Duration::from_secs(4);

/// New keys mean a new copy of each event. Deleting the old ones as it goes, a change of all keys
/// needs only this much more room.
const MOST_OUTDATED_SEGMENTS: usize = 2;

pub type EmbeddedStore = Embedded<WriterThread>;

pub struct Embedded<R> {
    runner: R,
    shared: Arc<Shared>,
    burst: Burst,
    /// Expiry and erasure both delete segments, and take turns at it.
    tidying: Mutex<()>,
}

/// Where the store's blocking work happens.
#[async_trait]
pub trait Runner: Send + Sync {
    /// Jobs run in the order in which they are submitted.
    fn submit(&self, job: Box<dyn Job>);
    fn control(&self, control: Control);
    async fn read<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Option<T>;
    async fn close(&self);
}

pub struct WriterThread(mpsc::Sender<Message>);

#[async_trait]
impl Runner for WriterThread {
    fn submit(&self, job: Box<dyn Job>) {
        let _ = self.0.send(Message::Job(job));
    }

    fn control(&self, control: Control) {
        let _ = self.0.send(Message::Control(control));
    }

    async fn read<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        tokio::task::spawn_blocking(work).await.ok()
    }

    async fn close(&self) {
        let (done, closed) = oneshot::channel();
        drop(self.0.send(Message::Close(done)));
        let _ = closed.await;
    }
}

impl Drop for WriterThread {
    fn drop(&mut self) {
        drop(self.0.send(Message::Close(oneshot::channel().0)));
    }
}

fn shared(routes: Vec<DeclaredRoute>) -> Arc<Shared> {
    Arc::new(Shared {
        condition: watch::Sender::new(Err(StoreError::Opening)),
        wakers: LaneWakers::default(),
        busy_since: None.into(),
        routes: routes.into(),
    })
}

impl EmbeddedStore {
    pub fn open(path: &Path, purpose: Purpose, routes: Vec<DeclaredRoute>) -> Self {
        let shared = shared(routes);
        let supervisor = Supervisor::new(shared.clone(), purpose, Box::new(DirectoryOpener::new(path, purpose)));
        let (outbox, inbox) = mpsc::channel();
        let runner = WriterThread(outbox.clone());
        if let Err(error) =
            std::thread::Builder::new().name("store".into()).spawn(move || writer::run(supervisor, &inbox, &outbox))
        {
            shared.condition.send_modify(|condition| *condition = Err(StoreError::Unavailable(error.to_string())));
        }
        Self::with_runner(runner, shared)
    }
}

impl<R: Runner> Embedded<R> {
    fn with_runner(runner: R, shared: Arc<Shared>) -> Self {
        Self { runner, shared, burst: Burst::default(), tidying: Mutex::new(()) }
    }

    async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Engine) -> fault::Result<T> + Send + 'static,
    ) -> Result<T> {
        waiting::usable(&self.shared.condition).await?;
        if self.shared.busy_since.lock().is_some_and(|since| since.elapsed() > HUNG) {
            return Err(StoreError::Unavailable("its disk does not answer".into()));
        }
        let (job, answer) = Call::new(work);
        self.runner.submit(job);
        answer.await.unwrap_or(Err(StoreError::Closed))
    }

    /// Calls `step` in one job after another, for as long as it says that there is more to do.
    async fn repeat<S: Send + 'static>(
        &self,
        mut state: S,
        step: fn(&mut Engine, &mut S) -> fault::Result<bool>,
    ) -> Result<S> {
        loop {
            let more;
            let job = move |engine: &mut Engine| Ok((engine.despite_damage(|engine| step(engine, &mut state))?, state));
            (more, state) = self.call(job).await?;
            if !more {
                return Ok(state);
            }
        }
    }

    async fn retire_condemned(&self, deadline: Deadline) -> Result<Deadline> {
        let retired = self.repeat(((0, 0), deadline), |engine, (from, deadline)| engine.retire(from, deadline));
        Ok(retired.await?.1)
    }
}

#[async_trait]
impl<R: Runner> Queue for Embedded<R> {
    async fn admit(&self, mut event: NewEvent) -> Result<Admission> {
        self.call(move |engine| engine.admit(&mut event)).await
    }

    async fn knows(&self, route: &str, keys: &[String], alias: Option<&str>) -> Result<bool> {
        let (route, keys, alias) = (route.to_owned(), keys.to_owned(), alias.map(str::to_owned));
        self.call(move |engine| engine.knows(&route, &keys, alias.as_deref())).await
    }

    async fn claim(&self, claim: Claim) -> Result<Claimed> {
        self.call(move |engine| engine.claim(&claim)).await
    }

    /// Nobody else can take a lease over while this process holds the directory's lock.
    async fn holds(&self, _: &LeaseId) -> Result<bool> {
        Ok(true)
    }

    async fn settle(&self, settlement: Settlement) -> Result<Settled> {
        self.call(move |engine| engine.settle(settlement)).await
    }

    fn changed(&self, lane: &Lane) -> Arc<Notify> {
        self.shared.wakers.of(lane)
    }

    fn burst(&self) -> &Burst {
        &self.burst
    }

    async fn apply(&self, ids: Vec<EventId>, command: Command) -> Result<u64> {
        self.call(move |engine| engine.apply(&ids, &command)).await
    }

    async fn find(&self, query: Query) -> Result<EventPage> {
        let mut unreadable = None;
        loop {
            let query = query.clone();
            let candidates = self.call(move |engine| engine.candidates(query)).await?;
            match self.runner.read(|| candidates.read()).await.ok_or(StoreError::Closed)? {
                Ok(page) => return Ok(page),
                Err(Fault::Unreadable { at, .. }) if unreadable.replace(at) != Some(at) => {
                    self.call(move |engine| engine.set_aside(at.segment)).await?;
                }
                // The supervisor must hear of it.
                Err(fault) => return self.call(|_| Err(fault)).await,
            }
        }
    }

    async fn overview(&self) -> Result<Overview> {
        self.call(Engine::overview).await
    }
}

#[async_trait]
impl<R: Runner> NamedValues for Embedded<R> {
    async fn value(&self, name: &str) -> Result<Option<String>> {
        let name = name.to_owned();
        self.call(move |engine| engine.value(&name)).await
    }

    async fn values(&self, prefix: &str, after: Option<&str>, limit: usize) -> Result<Vec<(String, String)>> {
        let (prefix, after) = (prefix.to_owned(), after.map(str::to_owned));
        self.call(move |engine| engine.values(&prefix, after.as_deref(), limit)).await
    }

    async fn swap(&self, swaps: Vec<Swap>) -> Result<SwapOutcome> {
        self.call(move |engine| engine.swap(&swaps)).await
    }
}

#[async_trait]
impl<R: Runner> Administration for Embedded<R> {
    async fn opened(&self) -> Result<()> {
        waiting::opened(&self.shared.condition).await
    }

    async fn declare(&self, routes: Vec<DeclaredRoute>) -> Result<()> {
        let shared = self.shared.clone();
        self.call(move |engine| {
            engine.declare(&routes)?;
            engine.commit()?;
            *shared.routes.lock() = routes;
            Ok(())
        })
        .await
    }

    async fn erase(&self, ids: Vec<EventId>, note: Note) -> Result<u64> {
        let _turn = self.tidying.lock().await;
        let erased = self.call(move |engine| engine.erase(&ids, &note)).await?;
        self.retire_condemned(Deadline::default()).await?;
        Ok(erased)
    }

    async fn rekey(&self, changes: Vec<Rekey>) -> Result<()> {
        let _turn = self.tidying.lock().await;
        if self.call(move |engine| engine.rekey(changes)).await? > MOST_OUTDATED_SEGMENTS {
            self.retire_condemned(Deadline::default()).await?;
        }
        Ok(())
    }

    async fn set_paused(&self, route: &str, paused: bool) -> Result<()> {
        let route = route.to_owned();
        self.call(move |engine| engine.set_paused(&route, paused)).await
    }

    async fn expire(&self, retention: Retention, now: Time) -> Result<()> {
        let _turn = self.tidying.lock().await;
        let state = (Survey::default(), Deadline { retention: Some(retention), now });
        let survey = self.repeat(state, |engine, (survey, deadline)| Ok(!engine.survey(survey, deadline)?));
        let (survey, deadline) = survey.await?;
        self.call(move |engine| engine.condemn(&survey)).await?;
        self.retire_condemned(deadline).await.map(drop)
    }

    async fn adopt(&self, catalog: Catalog) -> Result<()> {
        self.call(move |engine| engine.write_catalog(catalog)).await
    }

    async fn import(&self, events: Vec<StoredEvent>) -> Result<()> {
        self.call(move |engine| engine.import(events)).await
    }

    async fn repair(&self) -> Result<Repaired> {
        self.check_and_repair().await
    }

    fn admit_successor(&self) {
        self.runner.control(Box::new(Supervisor::admit_successor));
    }

    async fn close(&self) {
        self.runner.close().await;
    }
}
