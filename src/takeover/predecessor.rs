//! The running process's side: it vets a successor, and hands over to it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use serde::de::DeserializeOwned;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::channel::Channel;
use super::messages::{PredecessorMessage, Ready, Request};
use super::sockets::Sockets;
use super::{answers, systemd};
use crate::config::Live;
use crate::handoff::Handoff;
use crate::store::{self, DeclaredRoute, Filter, Query, Store, within};
use crate::telemetry::log::Throttle;

/// For each message of the successor's, and for the store's word on its routes.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
/// The wait after an accept that failed, as when the process has run out of files.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// Any local user can cause these.
static REFUSALS: Throttle = Throttle::new(5, Duration::from_mins(1));

pub struct Predecessor {
    pub sockets: Sockets,
    pub store: Arc<dyn Store>,
    pub live: Live,
    pub handoff: Arc<Handoff>,
    /// Cancelled once this process is going to stop, successor or not.
    pub stopping: CancellationToken,
}

/// A process that has the sockets, and waits for its turn to accept on them.
pub struct Successor {
    channel: Channel,
    pid: u32,
    take_over: bool,
    handoff: Arc<Handoff>,
}

impl Predecessor {
    /// Waits for a successor that can start. Those that come later wait in the control sockets' backlog, which goes
    /// to this one, so they take over from it in turn.
    pub async fn next_successor(&self) -> Successor {
        loop {
            let Ok(stream) = self.sockets.accept().await else {
                sleep(ACCEPT_RETRY).await;
                continue;
            };
            let mut channel = Channel::new(stream);
            match self.admit(&mut channel).await {
                Ok((pid, take_over)) => return Successor { channel, pid, take_over, handoff: self.handoff.clone() },
                Err(reason) => {
                    if let Some(held) = REFUSALS.allow() {
                        warn!(reason = format!("{reason:#}"), held, "a new tollhook did not take over");
                    }
                    refuse(&mut channel, &reason).await;
                }
            }
        }
    }

    /// Gives the successor's process id, and whether it was started with `--take-over`.
    async fn admit(&self, channel: &mut Channel) -> anyhow::Result<(u32, bool)> {
        let pid = channel.trusted_peer()?;
        self.sockets.send(channel).await?;
        let request: Request = receive(channel).await?;
        let take_over = request.take_over;
        if take_over {
            self.vet(request).await?;
        } else {
            ensure!(self.stopping.is_cancelled(), "it is not stopping; to replace it, use `serve --take-over`");
        }
        Ok((pid, take_over))
    }

    /// Finds what would go wrong only after the sockets had changed hands.
    async fn vet(&self, request: Request) -> anyhow::Result<()> {
        ensure!(std::process::id() != 1, "it is the first process of a container, which would end with it");
        ensure!(
            request.is_under_systemd || !systemd::is_supervising(),
            "systemd runs it, and would start it again; use `systemctl reload`"
        );
        let config = self.live.current();
        let store = config.store.identity();
        ensure!(request.store == store, "it has {store}, and the new one {}; to change that, restart", request.store);
        let routes = request.into_routes();
        ensure!(
            !routes.is_empty() || config.routes.is_empty(),
            "the new config has no routes, as if the file were cut short; to run with none, restart"
        );
        match within(ANSWER_TIMEOUT, check_routes(&*self.store, &routes)).await {
            Err(error) if error.is_fatal() => Err(error.into()),
            // A store that does not work may be the very reason for the take-over.
            _ => Ok(()),
        }
    }
}

impl Successor {
    /// Lets the successor accept, once `drained` is ready. After an error it never will, and the caller must go on.
    pub async fn hand_over(mut self, drained: impl Future<Output = ()>) -> anyhow::Result<()> {
        info!(successor = self.pid, "handing over, once the attempts in flight have ended");
        let outcome = self.try_hand_over(drained).await;
        match &outcome {
            Ok(()) => _ = tokio::spawn(answers::receive(self.channel, self.handoff)),
            Err(reason) => refuse(&mut self.channel, reason).await,
        }
        outcome
    }

    async fn try_hand_over(&mut self, drained: impl Future<Output = ()>) -> anyhow::Result<()> {
        tokio::select! {
            () = drained => {}
            // It has nothing to say yet, so this is its end.
            _ = self.channel.receive::<Ready>() => bail!("the new process has ended"),
        }
        self.channel.send(&PredecessorMessage::Drained).await?;
        let Ready = receive(&mut self.channel).await?;
        if self.take_over {
            systemd::pass_on(self.pid);
        }
        Ok(self.channel.send(&PredecessorMessage::Go).await?)
    }
}

async fn receive<T: DeserializeOwned>(channel: &mut Channel) -> anyhow::Result<T> {
    let Ok(message) = timeout(ANSWER_TIMEOUT, channel.receive()).await else {
        bail!("the new process did not answer in time")
    };
    message.context("the new process's message cannot be read")?.context("the new process has ended")
}

/// This fails only if nobody is there to hear it.
async fn refuse(channel: &mut Channel, reason: &anyhow::Error) {
    _ = channel.send(&PredecessorMessage::Refused(format!("{reason:#}"))).await;
}

/// Fails as the store would when it is opened with these routes, and changes nothing.
async fn check_routes(store: &dyn Store, routes: &[DeclaredRoute]) -> store::Result<()> {
    let catalog = store.overview().await?.catalog;
    // Only a route that has events can be in the way, but finding out which have takes a query for each.
    if catalog.declare(routes, |_| true).is_ok() {
        return Ok(());
    }
    let mut in_use = Vec::new();
    for route in catalog.routes() {
        let filter = Filter { route: Some(route.name.clone()), with_observed: true, ..Filter::default() };
        in_use.push(!Query::new(filter, 1).fill(store).await?.is_empty());
    }
    catalog.declare(routes, |number| in_use.get(number as usize) == Some(&true)).map(drop)
}
