//! Wires the parts together, and keeps them running.

mod admin_listener;
mod expiry;
mod reload;
mod tasks;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing::{error, info, warn};

use crate::admin::{self, AdminContext};
use crate::alert::Alerts;
use crate::clock::Clock;
use crate::config::{ConfigFile, Live};
use crate::event::Time;
use crate::handoff::Handoff;
use crate::history::History;
use crate::intake::{Intake, expire_sightings};
use crate::orders::ShopClient;
use crate::reconcile::Reconciler;
use crate::rekey::Rekeyer;
use crate::setting::Files;
use crate::sql_secrets::SqlSecrets;
use crate::store::leader::Leader;
use crate::store::{self, Store};
use crate::telemetry::Meters;
use crate::{delivery, server};
use reload::Reloader;
use tasks::Tasks;

/// How long requests and deliveries may take to finish. With `CLOSE_TIMEOUT`, it is below Kubernetes' 30 s.
const GRACE_PERIOD: Duration = Duration::from_secs(25);

/// How long the last counts and the store then get to be written. The leader gets an eighth more to step down.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(4);

/// Serves until a signal says to stop, or a part that tollhook cannot do without has failed.
pub async fn serve(config_path: &Path) -> anyhow::Result<()> {
    let mut stop = StopSignals::listen()?;
    let hangup = signal(SignalKind::hangup())?;
    // With a handler in place, a write past `ulimit -f` fails as on a full disk, and the shop stays up.
    let _ = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;

    let file = ConfigFile::read(config_path, Files::beside(config_path))?;
    let config = file.load()?;
    let public = listen("listen", config.listen)?;
    let workers = server::workers::start().context("cannot start the server's threads")?;
    let private = listen("admin.listen", config.admin.listen)?;
    info!(
        address = %public.local_addr()?,
        admin = %private.local_addr()?,
        upstream = config.upstream.origin(),
        routes = config.routes.len(),
        version = env!("CARGO_PKG_VERSION"),
        "listening"
    );

    reload::log_warnings(&config);

    let store = store::open(&config.store, config.declared_routes());
    let live = Live::new(config.into());
    let clock = Arc::new(Clock::new(Time::now));
    let meters = Meters::new();
    let rekeyer = Rekeyer::new(store.clone());
    let shop = Arc::new(ShopClient::default());
    let sql_secrets = SqlSecrets::new(live.clone(), shop.clone());
    let handoff = Arc::new(Handoff::default());
    let intake = Intake::new(store.clone(), rekeyer.clone(), sql_secrets.clone(), meters.clone(), handoff.clone());
    let leader = Leader::new(store.clone());
    let history = Arc::new(History::new(store.clone(), meters.clone()));
    let alerts = Alerts::new(store.clone(), live.clone(), meters.clone(), history.clone(), leader.clone());
    let reconciler = Reconciler::new(
        store.clone(),
        rekeyer.clone(),
        live.clone(),
        meters.clone(),
        history.clone(),
        leader.clone(),
        alerts.clone(),
        shop.clone(),
    );

    // The groups end in this order: what reports on traffic runs until that has ended, and the leader steps down
    // only when it has sent its last alert.
    let [mut traffic, mut background, mut election] = <[Tasks; 3]>::default();
    election.spawn("the election", |end| leader.clone().run(end));
    let dispatcher = server::Dispatcher { live: live.clone(), intake: intake.clone(), meters: meters.clone() };
    traffic.spawn("the proxy", |end| server::accept(public, server::connection_limit(), workers, dispatcher, end));
    traffic.spawn("delivery", |end| {
        delivery::run(
            store.clone(),
            clock.clone(),
            live.clone(),
            shop.clone(),
            sql_secrets.clone(),
            meters.clone(),
            handoff,
            end,
        )
    });
    traffic.spawn("recovery", |end| reconciler.clone().run(end));
    background.spawn("expiry", |end| end.run_until_cancelled_owned(expiry::run(store.clone(), clock, live.clone())));
    background.spawn("reading secrets", |end| end.run_until_cancelled_owned(sql_secrets.run()));
    background.spawn("expiring sightings", |end| end.run_until_cancelled_owned(expire_sightings(store.clone())));
    background.spawn("keying", |end| end.run_until_cancelled_owned(rekeyer.run(live.clone())));
    background.spawn("metrics", |end| end.run_until_cancelled_owned(meters.clone().drain_histograms()));
    background.spawn("the history", |end| history.clone().run(end));
    background.spawn("alerting", |end| alerts.clone().run(end));
    let reloader = Reloader::new(file.clone(), live.clone(), store.clone(), meters.clone());
    background.spawn("reloading", |end| end.run_until_cancelled_owned(reloader.run(hangup)));
    let admin = AdminContext {
        stopping: traffic.ending(),
        store: store.clone(),
        live: live.clone(),
        meters,
        intake,
        history,
        leader,
        alerts,
        reconciler,
    };
    background.spawn("the admin listener", |end| admin_listener::serve(private, admin::router(Arc::new(admin)), end));

    let outcome = tokio::select! {
        () = stop.asked() => Ok(()),
        fatal = open(&*store) => Err(file.locate(&live.current(), &fatal).into()),
        failure = traffic.failure() => Err(failure),
        failure = background.failure() => Err(failure),
        failure = election.failure() => Err(failure),
    };

    store.admit_successor();
    info!("stopping");
    let unfinished = tokio::select! {
        finished = traffic.end(GRACE_PERIOD) => !finished,
        () = stop.asked() => true,
    };
    if unfinished {
        warn!("some work was cut short; deliveries that were in flight are sent again after the next start");
    }
    drop(traffic);
    background.end(CLOSE_TIMEOUT / 2).await;
    election.end(CLOSE_TIMEOUT / 8).await;
    if tokio::time::timeout(CLOSE_TIMEOUT / 2, store.close()).await.is_err() {
        warn!("the store did not close in time; it recovers at the next start");
    }
    info!("stopped");
    outcome
}

fn listen(key: &str, address: SocketAddr) -> anyhow::Result<TcpListener> {
    server::listen(address).with_context(|| format!("cannot listen on {address}, which `{key}` names"))
}

/// Returns only with an error that must stop tollhook. After any other the store keeps trying.
async fn open(store: &dyn Store) -> store::StoreError {
    match store.opened().await {
        Ok(()) => {}
        Err(error) if error.is_fatal() => return error,
        Err(error) => error!(%error, "the store is not usable, so webhooks get 503; other traffic flows"),
    }
    info!("started");
    std::future::pending().await
}

/// SIGTERM and SIGINT.
struct StopSignals(Signal, Signal);

impl StopSignals {
    fn listen() -> std::io::Result<Self> {
        Ok(Self(signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?))
    }

    async fn asked(&mut self) {
        tokio::select! {
            _ = self.0.recv() => {}
            _ = self.1.recv() => {}
        }
    }
}
