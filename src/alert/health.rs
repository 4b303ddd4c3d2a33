//! How the routes, their lanes and the store stand: what the rules and the gauges look at.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Alerts;
use crate::config::Config;
use crate::delivery::{self, Outage};
use crate::event::{APP, Lane, Name, OrderStatus, State, Time};
use crate::history::{ALL_ROUTES, RouteActivity};
use crate::route::{Route, Verifier};
use crate::store::embedded::repair::Damage;
use crate::store::{DiskSpace, Result, Swap};

/// With a route's name, the named value that holds its lasting error of recovery.
const RECONCILE_ERRORS: &str = "alerts/reconcile/";

pub struct Health {
    pub now: Time,
    /// Those in the config.
    pub routes: Vec<RouteHealth>,
    /// Those in the config or in the store.
    pub lanes: Vec<LaneHealth>,
    pub disk: Option<DiskSpace>,
    pub damage: Vec<Damage>,
    pub reload_failed: bool,
}

pub struct RouteHealth {
    pub name: Name,
    pub activity: RouteActivity,
    /// The longest gap between two events. None until a week of traffic is known.
    pub longest_silence: Option<Duration>,
    pub lacks_secret: bool,
    /// One of its secrets is kept in the shop's database.
    pub has_sql_secret: bool,
    pub paused: bool,
    pub reconcile_error: Option<String>,
    /// Its `orders.within`. None for a route without `orders`.
    pub paid_within: Option<Duration>,
    /// Why this replica's look-ups are failing, for every order or for one.
    pub lookup_error: Option<String>,
}

pub struct LaneHealth {
    pub lane: Lane,
    pub in_config: bool,
    pub waiting: u64,
    pub dead: u64,
    /// How long the oldest event has waited beyond its destination's `delay`.
    pub waited: Duration,
    /// As it is stored, so whichever replica has found it.
    pub outage: Option<Outage>,
    orders: BTreeMap<OrderStatus, u64>,
}

impl Alerts {
    /// Raises the route's `reconcile_failing` alert with this text, or clears it. Only a change is written.
    pub async fn reconcile_failing(&self, route: &str, text: Option<&str>) -> Result<()> {
        let name = error_name(route);
        let old = self.store.value(&name).await?;
        if old.as_deref() != text {
            self.store.swap(vec![Swap { name, old, new: text.map(Into::into) }]).await?;
        }
        Ok(())
    }

    pub async fn health(&self, config: &Config, now: Time) -> Result<Health> {
        let mut activities = self.history.activities(now).await?;
        let mut overview = self.store.overview().await?;
        let errors = BTreeMap::from_iter(self.store.values(RECONCILE_ERRORS, None, ALL_ROUTES).await?);
        let routes = Vec::from_iter(config.routes.iter().map(|route| RouteHealth {
            name: route.name.clone(),
            activity: activities.remove(&route.name).unwrap_or_default(),
            longest_silence: self.history.longest_silence(&route.name),
            lacks_secret: lacks_secret(route),
            has_sql_secret: !route.secret_queries().is_empty(),
            paused: overview.catalog.is_paused(&route.name),
            reconcile_error: route.reconcile.as_ref().and(errors.get(&error_name(&route.name))).cloned(),
            paid_within: route.orders.as_ref().map(|orders| orders.within),
            lookup_error: route.orders.as_ref().and_then(|_| Some(self.meters.orders(&route.name).failure()?.reason)),
        }));

        let delays: BTreeMap<_, _> = configured_lanes(config).collect();
        let mut outages = delivery::outages(&*self.store, delays.keys().cloned()).await?;
        for lane in delays.keys() {
            overview.lanes.entry(lane.clone()).or_default();
        }
        let lanes = Vec::from_iter(overview.lanes.into_iter().map(|(lane, queue)| {
            let delay = delays.get(&lane).copied();
            LaneHealth {
                outage: outages.remove(&lane),
                lane,
                in_config: delay.is_some(),
                waiting: queue.waiting(),
                dead: queue.count(State::Dead),
                waited: queue.oldest_waiting.map_or(Duration::ZERO, |at| now.since(at + delay.unwrap_or_default())),
                orders: queue.orders,
            }
        }));
        let reload_failed = self.meters.reload_failed();
        Ok(Health { now, routes, lanes, disk: overview.disk, damage: overview.damage, reload_failed })
    }
}

impl Health {
    pub fn route(&self, name: &str) -> Option<&RouteHealth> {
        self.routes.iter().find(|route| *route.name == *name)
    }

    /// The lanes that are not copies. Only their events have orders.
    pub fn app_lanes(&self) -> impl Iterator<Item = &LaneHealth> {
        self.lanes.iter().filter(|lane| &*lane.lane.destination == APP)
    }
}

impl LaneHealth {
    /// How many of its events have an order with this status. An order that is not paid counts by its dead letter.
    pub fn orders(&self, status: OrderStatus) -> u64 {
        self.orders.get(&status).copied().unwrap_or(0)
    }

    pub fn last_delivered(&self, route: &RouteHealth) -> Option<Time> {
        route.activity.last_delivered.get(&self.lane.destination).copied()
    }
}

/// The config's lanes, each with its destination's `delay`.
pub fn configured_lanes(config: &Config) -> impl Iterator<Item = (Lane, Duration)> {
    config.routes.iter().flat_map(|route| {
        let lane = |name: &Name| Lane { route: route.name.clone(), destination: name.clone() };
        route.destinations().map(move |destination| (lane(&destination.name), destination.delay))
    })
}

fn error_name(route: &str) -> String {
    format!("{RECONCILE_ERRORS}{route}")
}

pub fn lacks_secret(route: &Route) -> bool {
    route.verifier.as_ref().is_some_and(Verifier::lacks_keys)
}
