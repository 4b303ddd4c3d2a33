//! The real store on a simulated disk, with no thread, so that tests can run it on a paused clock.

pub mod disk;

use async_trait::async_trait;
use disk::MemoryDisk;
use parking_lot::Mutex;

use super::keeper::{Control, Job, Keeper};
use super::{Embedded, Runner, shared};
use crate::event::Time;
use crate::store::Purpose;

pub type MemoryStore = Embedded<Inline>;

pub struct Inline {
    keeper: Mutex<Option<Keeper>>,
    disk: MemoryDisk,
}

#[async_trait]
impl Runner for Inline {
    fn submit(&self, job: Box<dyn Job>) {
        if let Some(keeper) = &mut *self.keeper.lock() {
            keeper.run_batch([job].into_iter());
            if keeper.should_open() {
                keeper.open(Time::MIN);
            }
        }
    }

    fn control(&self, control: Control) {
        if let Some(keeper) = &mut *self.keeper.lock() {
            control(keeper);
        }
    }

    async fn read<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        Some(work())
    }

    async fn close(&self) {
        if let Some(keeper) = &mut *self.keeper.lock() {
            keeper.close();
        }
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::on(MemoryDisk::new(1 << 30))
    }
}

impl MemoryStore {
    pub fn new() -> Self {
        Self::default()
    }

    pub(super) fn on(disk: MemoryDisk) -> Self {
        let shared = shared(Vec::new());
        let mut keeper = Keeper::new(shared.clone(), Purpose::Serve, Box::new(disk.clone()));
        keeper.open(Time::MIN);
        Self { runner: Inline { keeper: Mutex::new(Some(keeper)), disk }, shared, tidying: tokio::sync::Mutex::new(()) }
    }

    /// Stops this store dead, and gives the one that a restart would open.
    pub fn kill(&self) -> Self {
        self.runner.keeper.lock().take();
        Self::on(self.runner.disk.clone())
    }

    /// Tries to open again after a fault, as the store's thread does from time to time.
    pub(super) fn retry(&self) {
        if let Some(keeper) = self.runner.keeper.lock().as_mut().filter(|keeper| keeper.should_open()) {
            keeper.open(Time::MIN);
        }
    }

    pub(super) fn run_together(&self, jobs: Vec<Box<dyn Job>>) {
        if let Some(keeper) = &mut *self.runner.keeper.lock() {
            keeper.run_batch(jobs.into_iter());
        }
        self.retry();
    }

    pub(super) fn checkpoint(&self) {
        if let Some(keeper) = &mut *self.runner.keeper.lock() {
            keeper.checkpoint();
        }
        self.retry();
    }
}
