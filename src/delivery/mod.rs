//! Takes stored events to the app and to its copies.
//!
//! The store owns the queue, the leases and the order. Each lane has a `scheduler`, which asks pure
//! rules (`retry`, `breaker`, `pacer`) what to do, and a `courier`, which speaks HTTP.

mod attempt;
mod breaker;
mod courier;
mod pacer;
mod reply;
mod retry;
mod round;
mod scheduler;
#[cfg(test)]
mod simulation;
mod sweep;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use attempt::Plan;
use courier::Courier;
pub use pacer::Pacer;
use scheduler::Standing;

use crate::client::Client;
use crate::clock::Clock;
use crate::config::{Config, Live};
use crate::event::Lane;
use crate::store::Store;
use crate::telemetry::Meters;

/// The wait before a store that has failed is tried again.
const STORE_PAUSE: Duration = Duration::from_millis(500);

/// Delivers until `shutdown`, and then until the attempts in flight are recorded. Returns early if a
/// scheduler dies.
pub async fn run(store: Arc<dyn Store>, clock: Arc<Clock>, mut live: Live, meters: Arc<Meters>, shutdown: CancellationToken) {
    let mut lanes =
        Lanes { store: store.clone(), clock: clock.clone(), meters, standings: HashMap::new(), tasks: JoinSet::new() };
    let mut following_clock = std::pin::pin!(sweep::follow_clock(&*store, &clock));
    loop {
        lanes.follow(&live.current());
        tokio::select! {
            () = live.changed() => {}
            () = shutdown.cancelled() => return lanes.finish().await,
            Some(_died) = lanes.tasks.join_next() => return,
            never = &mut following_clock => match never {},
        }
    }
}

/// A lane keeps its scheduler when it is renamed, or leaves the config and comes back. A second one
/// would add its attempts to those that the first still has in flight.
struct Lanes {
    store: Arc<dyn Store>,
    clock: Arc<Clock>,
    meters: Arc<Meters>,
    standings: HashMap<Lane, watch::Sender<Standing<Courier>>>,
    tasks: JoinSet<()>,
}

impl Lanes {
    fn follow(&mut self, config: &Arc<Config>) {
        let upstream = Client::for_app(&config.upstream, &config.trust);
        let mut left = std::mem::take(&mut self.standings);
        for route in &config.routes {
            let former_name = config.former_name(route);
            for destination in route.destinations() {
                let lane = Lane { route: route.name.clone(), destination: destination.name.clone() };
                let plan = Arc::new(Plan {
                    lane: lane.clone(),
                    destination: destination.clone(),
                    max_age: route.max_age,
                    meter: self.meters.lane(&lane),
                    sender: Courier::new(config, route, destination, &upstream),
                });
                let former = former_name.map(|name| Lane { route: name.clone(), ..lane.clone() });
                let standing = match left.remove(&lane).or_else(|| left.remove(&former?)) {
                    Some(standing) => {
                        standing.send_replace((plan, true));
                        standing
                    }
                    None => self.start(plan),
                };
                self.standings.insert(lane, standing);
            }
        }
        for (lane, standing) in left {
            standing.send_if_modified(|(_, configured)| std::mem::take(configured));
            self.standings.insert(lane, standing);
        }
    }

    fn start(&mut self, plan: Arc<Plan<Courier>>) -> watch::Sender<Standing<Courier>> {
        let (sender, standing) = watch::channel((plan, true));
        let (store, clock) = (self.store.clone(), self.clock.clone());
        self.tasks.spawn(async move { scheduler::run(&*store, &clock, standing, fastrand::Rng::new()).await });
        sender
    }

    async fn finish(mut self) {
        self.standings.clear();
        while self.tasks.join_next().await.is_some() {}
    }
}
