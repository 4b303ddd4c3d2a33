//! When each alert's condition holds. The same rules are in charts/tollhook/files/rules.yaml.

use std::time::Duration;

use bytesize::ByteSize;

use super::health::{Health, LaneHealth, RouteHealth};
use super::orders::{FlaggedOrder, FlaggedOrders, OrderConcern, extent, name_orders};
use super::tracker::{AlertKey, Tracker, Violation};
use crate::config::alerts::{Alerting, Percent, Rule, Thresholds};
use crate::event::{OrderStatus, Time};
use crate::setting::Period;
use crate::store::embedded::repair::Damage;
use crate::store::{DiskSpace, StoreError};
use crate::telemetry::LimitMeter;

const DAY: Duration = Duration::from_hours(24);
/// A replica that has lost the store cannot tell whether the leader has said so. It leaves the
/// leader this long, after which a second message is better than none.
const FOLLOWER_DELAY: Duration = Duration::from_mins(5);

pub(super) fn evaluate(
    health: &Health,
    flagged: &FlaggedOrders,
    alerting: &Alerting,
    tracker: &Tracker,
) -> Vec<Violation> {
    let limits = &alerting.thresholds;
    let mut violations = Vec::from_iter(flagged.violations(health));
    let dead = |lane| dead_letters(lane, flagged.of(lane, OrderConcern::Closed), alerting);
    violations.extend(health.lanes.iter().filter_map(dead));
    violations.extend(health.routes.iter().filter_map(|route| no_secret(route, limits)));
    let mut apply = |key: AlertKey, condition: &dyn Fn(RuleCheck) -> Option<String>| {
        let text = condition(RuleCheck { now: health.now, limits, open_since: tracker.open_since(&key) });
        violations
            .extend(text.map(|text| Violation { hold: time_to_fire(key.rule, limits), ..Violation::new(key, text) }));
    };
    apply(AlertKey::of_process(Rule::ReloadFailed), &|_| {
        let text = "The config on disk is broken, so an older one runs and a restart would fail. Run `tollhook check`.";
        health.reload_failed.then(|| text.into())
    });
    apply(AlertKey::of_process(Rule::StoreDamaged), &|_| store_damaged(&health.damage));
    apply(AlertKey::of_process(Rule::LowDisk), &|check| check.low_disk(health.disk?));
    for route in &health.routes {
        let key = |rule| AlertKey::of_route(rule, &route.name);
        apply(key(Rule::NoSignaturePasses), &|check| check.no_signature_passes(route));
        apply(key(Rule::AskFailing), &|check| check.ask_failing(route));
        apply(key(Rule::SignatureSurge), &|check| check.signature_surge(route));
        apply(key(Rule::ErrorAnswers), &|check| check.error_answers(route));
        apply(key(Rule::LowSuccess), &|check| check.low_success(route));
        apply(key(Rule::RouteSilent), &|check| check.route_silent(route));
        apply(key(Rule::ReconcileFailing), &|_| route.reconcile_error.clone());
    }
    for lane in &health.lanes {
        let key = |rule| AlertKey::of_lane(rule, &lane.lane);
        match health.route(&lane.lane.route).filter(|_| lane.in_config) {
            Some(route) => {
                apply(key(Rule::AppDown), &|check| check.app_down(lane));
                apply(key(Rule::Backlog), &|check| check.backlog(lane, route));
                apply(key(Rule::DeliveryStalled), &|check| check.delivery_stalled(lane, route));
                apply(key(Rule::OldEvent), &|check| check.old_event(lane, route));
            }
            None => apply(key(Rule::OrphanedEvents), &|_| orphaned_events(lane)),
        }
    }
    violations
}

pub(super) fn store_unavailable(error: &StoreError, follows_another: bool, limits: &Thresholds) -> Violation {
    let hold = match error {
        StoreError::Damaged { .. } | StoreError::NewerFormat { .. } => Duration::ZERO,
        _ if follows_another => limits.store_unavailable_for.0 + FOLLOWER_DELAY,
        _ => limits.store_unavailable_for.0,
    };
    let text = format!("Webhooks get 503 and nothing is delivered, while pages still pass: {error}.");
    Violation { hold, ..Violation::new(AlertKey::of_process(Rule::StoreUnavailable), text) }
}

pub(super) fn limit_reached(meter: &LimitMeter, limits: &Thresholds) -> Option<Violation> {
    meter.was_reached_within(limits.window.0).then(|| {
        let text = format!(
            "In the last {}, pages have waited for room or stalled visitors were cut off. If the app is well and the \
             traffic is real, raise `limits.memory` or `limits.connections`.",
            limits.window
        );
        Violation::new(AlertKey::of_process(Rule::LimitReached), text)
    })
}

/// How long a rule's condition must be gone before its alert clears.
pub(super) fn time_to_clear(rule: Rule, limits: &Thresholds) -> Duration {
    use Rule::*;
    match rule {
        AppDown | Backlog | DeliveryStalled | OldEvent | LowSuccess | ErrorAnswers | StoreUnavailable
        | LookupFailing => limits.confirm.0,
        _ => Duration::ZERO,
    }
}

/// A secret in the shop's database is first read after start-up, so every start lacks it for a moment. `check` does not
/// connect to that database.
fn no_secret(route: &RouteHealth, limits: &Thresholds) -> Option<Violation> {
    let (hold, advice) = if route.has_sql_secret {
        (limits.confirm.0, "The log says why the shop's database gives none.")
    } else {
        (Duration::ZERO, "Run `tollhook check`.")
    };
    route.lacks_secret.then(|| {
        let text = format!("No secret can be read, so every request gets 503. {advice}");
        Violation { hold, ..Violation::new(AlertKey::of_route(Rule::NoSecret, &route.name), text) }
    })
}

fn time_to_fire(rule: Rule, limits: &Thresholds) -> Duration {
    match rule {
        Rule::LowSuccess => limits.success_for.0,
        // An outage that ended while tollhook was stopped is stored until the first probe.
        Rule::AppDown => limits.confirm.0.min(limits.down_for.0),
        // These hold for a moment when all is well: during a burst, or when an old event has just been replayed.
        Rule::Backlog | Rule::DeliveryStalled | Rule::OldEvent => limits.confirm.0,
        _ => Duration::ZERO,
    }
}

/// One rule applied to one route, lane or process. An open alert asks for more before it clears, so that a value which
/// hovers at its threshold sends no stream of messages.
struct RuleCheck<'a> {
    now: Time,
    limits: &'a Thresholds,
    open_since: Option<Time>,
}

impl RuleCheck<'_> {
    fn low_disk(&self, disk: DiskSpace) -> Option<String> {
        let floor = self.limits.disk_floor(disk.total, disk.reserve);
        let margin = if self.open_since.is_some() { floor / 10 } else { 0 };
        let [free, total, reserve] = [disk.free, disk.total, disk.reserve].map(ByteSize);
        (disk.free < floor.saturating_add(margin)).then(|| {
            format!("The store's disk has {free} free of {total}. Webhooks get 503 once it is down to {reserve}.")
        })
    }

    fn no_signature_passes(&self, route: &RouteHealth) -> Option<String> {
        let last = route.activity.last_verified;
        let since = route.activity.after(last.unwrap_or(Time::MIN));
        // Scanners send no signature. But where nothing has ever passed, the provider may be signing
        // in a header that the route does not read.
        let misread = last.is_none() && since.unsigned >= self.limits.surge_min;
        let failing = since.bad_signature >= self.limits.signature_failures || misread;
        let quiet = last.is_none_or(|at| at <= self.window_start());
        (failing && quiet || self.is_open_with_no_event(route)).then(|| {
            "Requests are failing the signature check, and none passes. Check the route's secret and this host's \
             clock; `tollhook detect` finds the scheme."
                .into()
        })
    }

    fn ask_failing(&self, route: &RouteHealth) -> Option<String> {
        let count = route.activity.after(self.window_start()).unanswered;
        (count > 0).then(|| {
            let window = self.limits.window;
            format!("The provider could not be asked about {count} of its requests in {window}, so they got 503. The log says why.")
        })
    }

    fn signature_surge(&self, route: &RouteHealth) -> Option<String> {
        let window = self.limits.window;
        let recent = route.activity.after(self.window_start()).bad_signature;
        let earlier = route.activity.after(self.now - DAY).bad_signature - recent;
        let usual = earlier as f64 * window.0.div_duration_f64(DAY - window.0);
        let surging = match self.open_since {
            // A long surge raises the usual rate, so an open alert is not compared with it.
            Some(_) => recent > self.limits.surge_min / 2,
            None => recent >= self.limits.surge_min && recent as f64 >= usual * self.limits.surge_factor,
        };
        surging.then(|| {
            format!(
                "{recent} signatures failed in {window}, where {usual:.1} is usual. The console's refusals show why."
            )
        })
    }

    fn error_answers(&self, route: &RouteHealth) -> Option<String> {
        let recent = route.activity.after(self.window_start());
        let errors = recent.turned_away;
        let all = errors + recent.verified();
        let least = if self.open_since.is_some() { 1 } else { self.limits.error_answers_min };
        (errors >= least && Percent::share(errors, all) > self.limits.error_answers).then(|| {
            let window = self.limits.window;
            format!("{errors} of the provider's {all} requests in {window} got an error. The log gives each cause.")
        })
    }

    fn low_success(&self, route: &RouteHealth) -> Option<String> {
        let recent = route.activity.after(self.window_start());
        let attempts = recent.delivered + recent.failed;
        let success = Percent::share(recent.delivered, attempts);
        let Thresholds { window, success: wanted, success_for, .. } = self.limits;
        (success < *wanted).then(|| {
            format!("Success has been under {wanted} for {success_for}: {success} of {attempts} attempts in {window}.")
        })
    }

    fn route_silent(&self, route: &RouteHealth) -> Option<String> {
        let silence = self.now.since(route.activity.last_verified?);
        let unusual = match route.longest_silence {
            Some(longest) => {
                silence >= self.limits.silence_min.0 && silence > longest.mul_f64(self.limits.silence_factor)
            }
            // The slots that showed the usual gaps have expired, so an open alert stays until an event comes.
            None => self.is_open_with_no_event(route),
        };
        unusual.then(|| {
            format!(
                "No event has come for {}, far longer than is usual. Check that the provider still has the URL and can reach it.",
                Period(silence)
            )
        })
    }

    fn app_down(&self, lane: &LaneHealth) -> Option<String> {
        let outage = lane.outage.as_ref()?;
        let down = self.now.since(outage.since);
        (down + time_to_fire(Rule::AppDown, self.limits) >= self.limits.down_for.0).then(|| {
            format!(
                "It has been down for {} ({}), with {} waiting. They go by themselves when it is back. If it is up, \
                 set `health` to a page that works.",
                Period(down),
                outage.cause,
                events(lane.waiting)
            )
        })
    }

    fn backlog(&self, lane: &LaneHealth, route: &RouteHealth) -> Option<String> {
        let most = if self.open_since.is_some() { self.limits.backlog / 2 } else { self.limits.backlog };
        (lane.waiting > most).then(|| format!("The queue holds {}. {}", events(lane.waiting), advice(route)))
    }

    fn delivery_stalled(&self, lane: &LaneHealth, route: &RouteHealth) -> Option<String> {
        let stalled = lane.last_delivered(route).map_or(lane.waited, |at| self.now.since(at).min(lane.waited));
        (lane.waiting > 0 && stalled > self.limits.stalled_for.0).then(|| {
            let waiting = events(lane.waiting);
            format!("Nothing has been delivered for {}, with {waiting} waiting. {}", Period(stalled), advice(route))
        })
    }

    fn old_event(&self, lane: &LaneHealth, route: &RouteHealth) -> Option<String> {
        (lane.waited > self.limits.oldest_waiting.0)
            .then(|| format!("The oldest event has waited for {}. {}", Period(lane.waited), advice(route)))
    }

    fn window_start(&self) -> Time {
        self.now - self.limits.window.0
    }

    fn is_open_with_no_event(&self, route: &RouteHealth) -> bool {
        self.open_since.is_some_and(|since| route.activity.last_verified.is_none_or(|at| at < since))
    }
}

fn store_damaged(damage: &[Damage]) -> Option<String> {
    let worst = damage.iter().max_by_key(|damage| damage.events.len())?;
    let others =
        if damage.len() > 1 { format!(" `tollhook status` lists {} more.", damage.len() - 1) } else { String::new() };
    Some(format!("The store goes on, but {worst}{others} Run `tollhook repair`, which needs no stop."))
}

/// A payment for a `closed` order is never within the threshold, since only a person can say what is owed.
fn dead_letters(lane: &LaneHealth, closed: &[FlaggedOrder], alerting: &Alerting) -> Option<Violation> {
    let told_as_not_paid =
        if alerting.disable.contains(&Rule::NotPaid) { 0 } else { lane.orders(OrderStatus::NotPaid) };
    let dead = lane.dead.saturating_sub(told_as_not_paid);
    let extent = extent(closed, 0);
    let named = match extent.count {
        0 if dead <= alerting.thresholds.dead_letters => return None,
        0 => String::new(),
        count => format!(" A payment has come for closed {}.", name_orders(closed, count)),
    };
    let text = format!(
        "{} will not be delivered until a person steps in.{named} See `tollhook events list --route {} --state dead`.",
        events(dead),
        lane.lane.route
    );
    (dead > 0).then(|| Violation { extent, ..Violation::new(AlertKey::of_lane(Rule::DeadLetters, &lane.lane), text) })
}

fn orphaned_events(lane: &LaneHealth) -> Option<String> {
    let left = lane.waiting + lane.dead;
    (left > 0).then(|| {
        format!(
            "This route or destination has left the config with {} undelivered. Put it back, or discard them.",
            events(left)
        )
    })
}

fn advice(route: &RouteHealth) -> String {
    if route.paused {
        format!("The route is paused; `tollhook resume {}` starts it.", route.name)
    } else {
        format!("`tollhook events list --route {} --state pending` shows what waits.", route.name)
    }
}

fn events(count: u64) -> String {
    if count == 1 { "1 event".into() } else { format!("{count} events") }
}
