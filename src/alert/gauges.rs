//! The /metrics page: the meters, and what only the store knows.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::timeout;

use super::Alerts;
use super::snapshot::{LaneState, RouteState, Snapshot, configured_lanes, lacks_secret};
use crate::config::alerts::Rule;
use crate::event::Time;
use crate::store::DiskSpace;
use crate::telemetry::Exposition;

/// A scrape matters most when the store does not answer.
const SCRAPE_PATIENCE: Duration = Duration::from_secs(1);

impl Alerts {
    pub async fn metrics(&self) -> String {
        let (config, now) = (self.live.current(), Time::now());
        let look = async {
            self.history.sample(now).await;
            self.snapshot(&config, now).await.ok()
        };
        let snapshot = timeout(SCRAPE_PATIENCE, look).await.ok().flatten();

        let mut page = Exposition::default();
        let routes: Vec<_> = config.routes.iter().map(|route| route.name.clone()).collect();
        self.meters.render(&mut page, &routes, &configured_lanes(&config).map(|(lane, _)| lane).collect::<Vec<_>>());
        page.gauge("tollhook_route_lacks_secret", "1 while the route has no secret that can be read.");
        for route in &config.routes {
            page.sample(&[("route", &route.name)], u8::from(lacks_secret(route)));
        }
        page.gauge("tollhook_store_up", "1 while the store works.")
            .sample(&[], u8::from(snapshot.is_some() && !self.books.lock().store_failing));
        page.gauge("tollhook_leader", "1 on the replica that alerts and reconciles.")
            .sample(&[], u8::from(self.leader.is_leading()));
        page.gauge("tollhook_alerts_open", "Built-in alerts that are firing.");
        let open = self.open();
        for &rule in <Rule as strum::VariantArray>::VARIANTS {
            page.sample(&[("alert", rule.into_str())], open.iter().filter(|alert| alert.rule == rule).count());
        }
        if let Some(snapshot) = snapshot {
            render_routes(&mut page, &snapshot.routes);
            render_lanes(&mut page, &snapshot);
            page.gauge("tollhook_store_damage", "Damaged parts of the store that wait for `tollhook repair`.")
                .sample(&[], snapshot.damage.len());
            snapshot.disk.into_iter().for_each(|disk| render_disk(&mut page, disk));
        }
        page.finish()
    }
}

fn render_routes(page: &mut Exposition, routes: &[RouteState]) {
    let mut gauge = |name, help, value: fn(&RouteState) -> Option<i64>| {
        page.gauge(name, help);
        for (route, value) in routes.iter().filter_map(|route| Some((route, value(route)?))) {
            page.sample(&[("route", &route.name)], value);
        }
    };
    gauge("tollhook_route_paused", "1 while the route's deliveries are paused.", |route| Some(route.paused.into()));
    gauge("tollhook_reconcile_failing", "1 while recovery has a lasting error.", |route| {
        Some(route.reconcile_error.is_some().into())
    });
    gauge("tollhook_last_verified_timestamp_seconds", "When a request last verified; 0 if none has.", |route| {
        Some(route.pulse.last_verified.map_or(0, Time::seconds))
    });
    gauge("tollhook_longest_silence_seconds", "The longest gap between events, once a week is known.", |route| {
        route.longest_silence?.as_secs().try_into().ok()
    });

    page.gauge("tollhook_secret_last_matched_timestamp_seconds", "When each secret last verified a request.");
    for route in routes {
        // By source alone: this page needs no token, and a weak secret could be guessed from its fingerprint.
        let mut latest = BTreeMap::new();
        for matched in &route.pulse.secrets {
            let at = latest.entry(&matched.mark.source).or_insert(matched.at);
            *at = matched.at.max(*at);
        }
        for (source, at) in latest {
            page.sample(&[("route", &route.name), ("secret", source)], at.seconds());
        }
    }
}

fn render_lanes(page: &mut Exposition, snapshot: &Snapshot) {
    let mut gauge = |name, help, value: &dyn Fn(&LaneState) -> u64| {
        page.gauge(name, help);
        for lane in &snapshot.lanes {
            page.sample(&[("route", &lane.lane.route), ("destination", &lane.lane.destination)], value(lane));
        }
    };
    gauge("tollhook_waiting", "Events that wait or are in flight.", &|lane| lane.waiting);
    gauge("tollhook_oldest_waiting_seconds", "How long the oldest has waited, beyond `delay`.", &|lane| {
        lane.waited.as_secs()
    });
    gauge("tollhook_dead_letters", "Dead letters that wait for a person.", &|lane| lane.dead);
    gauge("tollhook_orphaned", "Undelivered events whose route or destination has left the config.", &|lane| {
        if lane.in_config { 0 } else { lane.waiting + lane.dead }
    });
    gauge("tollhook_last_delivered_timestamp_seconds", "When an attempt last succeeded; 0 if none has.", &|lane| {
        let last = snapshot.route(&lane.lane.route).and_then(|route| lane.last_delivered(route));
        last.map_or(0, |at| at.seconds().unsigned_abs())
    });
}

fn render_disk(page: &mut Exposition, disk: DiskSpace) {
    page.gauge("tollhook_disk_size_bytes", "The size of the store's disk.").sample(&[], disk.total);
    page.gauge("tollhook_disk_free_bytes", "Free space on the store's disk.").sample(&[], disk.free);
    page.gauge("tollhook_disk_reserve_bytes", "The free space at which events are refused.").sample(&[], disk.reserve);
    page.gauge("tollhook_journal_bytes", "The size of the store's journal.").sample(&[], disk.used);
}
