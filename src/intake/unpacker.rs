//! The thread for requests whose bodies may have to be unpacked.
//!
//! A few kilobytes of gzip can take milliseconds and all of `max_body`. Here they hold up no page, and since what is
//! unpacked is never kept across a wait, only one body is unpacked at a time.

use std::future::poll_fn;
use std::pin::pin;

use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use crate::budget::{Budget, Share};

pub(super) struct Unpacker {
    pub thread: Handle,
    pub budget: &'static Budget,
}

impl Unpacker {
    /// `bytes` count against the budget whenever `work` is running.
    pub fn spawn<T: Send + 'static>(
        &self,
        bytes: usize,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        let budget = self.budget;
        self.thread.spawn(async move {
            let mut work = pin!(work);
            poll_fn(|cx| {
                let _unpacked = budget.reserve(Share::Intake, bytes);
                work.as_mut().poll(cx)
            })
            .await
        })
    }
}
