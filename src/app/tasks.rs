//! Tasks that must run for as long as the process does.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use anyhow::anyhow;
use futures_util::FutureExt;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

/// A group that is told to end together. Dropping it aborts what is left.
#[derive(Default)]
pub struct Tasks {
    running: JoinSet<&'static str>,
    ending: CancellationToken,
}

impl Tasks {
    /// The task must run until its token is cancelled.
    pub fn spawn<F: Future + Send + 'static>(&mut self, name: &'static str, task: impl FnOnce(CancellationToken) -> F) {
        self.running.spawn(AssertUnwindSafe(task(self.ending.clone())).catch_unwind().map(move |_| name));
    }

    /// Waits for a task to panic, or to return before it was told to.
    pub async fn failure(&mut self) -> anyhow::Error {
        let name = self.running.join_next().await.and_then(Result::ok).unwrap_or("a task");
        anyhow!("{name} has failed, and tollhook cannot go on without it")
    }

    /// Tells the tasks to end, and whether they all did so in time.
    pub async fn end(&mut self, timeout: Duration) -> bool {
        self.ending.cancel();
        tokio::time::timeout(timeout, async { while self.running.join_next().await.is_some() {} }).await.is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[tokio::test]
    async fn a_task_that_panics_or_returns_early_is_named() {
        let mut tasks = Tasks::default();
        tasks.spawn("steady", CancellationToken::cancelled_owned);
        tasks.spawn("quitter", |_| async {});
        assert!(tasks.failure().await.to_string().starts_with("quitter has failed"));
        tasks.spawn("crasher", |_| async { panic!("on purpose") });
        assert!(tasks.failure().await.to_string().starts_with("crasher has failed"));
        assert!(tasks.end(SECOND).await);
    }

    #[tokio::test(start_paused = true)]
    async fn a_task_that_will_not_end_is_not_waited_for() {
        let mut tasks = Tasks::default();
        tasks.spawn("stubborn", |_| std::future::pending::<()>());
        assert!(!tasks.end(SECOND).await);
    }
}
