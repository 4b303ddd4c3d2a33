//! When each alert's condition holds. The same rules are in charts/tollhook/files/rules.yaml.

use std::time::Duration;

use bytesize::ByteSize;

use super::ledger::{Finding, Ledger, Subject};
use super::snapshot::{LaneState, RouteState, Snapshot};
use crate::config::alerts::{DiskFloor, Percent, Rule, Thresholds};
use crate::event::Time;
use crate::setting::Period;
use crate::store::embedded::repair::Damage;
use crate::store::{DiskSpace, StoreError};

const DAY: Duration = Duration::from_hours(24);
/// A replica that has lost the store cannot tell whether the leader has said so. It leaves the
/// leader this long, after which a second message is better than none.
const FOLLOWER_PATIENCE: Duration = Duration::from_mins(5);

pub(super) fn evaluate(snapshot: &Snapshot, limits: &Thresholds, ledger: &Ledger) -> Vec<Finding> {
    let mut judge = Judge { now: snapshot.now, limits, ledger, findings: Vec::new() };
    if snapshot.reload_failed {
        judge.rule(Subject::of_process(Rule::ReloadFailed), |_| {
            Some(
                "The config on disk is broken, so an older one runs and a restart would fail. Run `tollhook check`."
                    .into(),
            )
        });
    }
    judge.rule(Subject::of_process(Rule::StoreDamaged), |_| store_damaged(&snapshot.damage));
    judge.rule(Subject::of_process(Rule::LowDisk), |case| case.low_disk(snapshot.disk?));
    for route in &snapshot.routes {
        let subject = |rule| Subject::of_route(rule, &route.name);
        judge.rule(subject(Rule::NoSecret), |_| {
            route.lacks_secret.then(|| "No secret can be read, so every request gets 503. Run `tollhook check`.".into())
        });
        judge.rule(subject(Rule::NoSignaturePasses), |case| case.no_signature_passes(route));
        judge.rule(subject(Rule::SignatureSurge), |case| case.signature_surge(route));
        judge.rule(subject(Rule::ErrorAnswers), |case| case.error_answers(route));
        judge.rule(subject(Rule::LowSuccess), |case| case.low_success(route));
        judge.rule(subject(Rule::RouteSilent), |case| case.route_silent(route));
        judge.rule(subject(Rule::ReconcileFailing), |_| route.reconcile_error.clone());
    }
    for lane in &snapshot.lanes {
        let subject = |rule| Subject::of_lane(rule, &lane.lane);
        judge.rule(subject(Rule::DeadLetters), |case| case.dead_letters(lane));
        match snapshot.route(&lane.lane.route).filter(|_| lane.in_config) {
            Some(route) => {
                judge.rule(subject(Rule::Backlog), |case| case.backlog(lane, route));
                judge.rule(subject(Rule::DeliveryStalled), |case| case.delivery_stalled(lane, route));
                judge.rule(subject(Rule::OldEvent), |case| case.old_event(lane, route));
            }
            None => judge.rule(subject(Rule::OrphanedEvents), |_| orphaned_events(lane)),
        }
    }
    judge.findings
}

pub(super) fn store_unavailable(error: &StoreError, follows_another: bool, limits: &Thresholds) -> Finding {
    let hold = match error {
        StoreError::Damaged { .. } | StoreError::NewerFormat { .. } => Duration::ZERO,
        _ if follows_another => limits.store_unavailable_for.0 + FOLLOWER_PATIENCE,
        _ => limits.store_unavailable_for.0,
    };
    let text = format!("Webhooks get 503 and nothing is delivered, while pages still pass: {error}.");
    Finding { subject: Subject::of_process(Rule::StoreUnavailable), text, hold }
}

/// How long a rule's condition must be gone before its alert clears.
pub(super) fn time_to_clear(rule: Rule, limits: &Thresholds) -> Duration {
    use Rule::*;
    match rule {
        Backlog | DeliveryStalled | OldEvent | LowSuccess | ErrorAnswers | StoreUnavailable => limits.confirm.0,
        _ => Duration::ZERO,
    }
}

fn time_to_fire(rule: Rule, limits: &Thresholds) -> Duration {
    match rule {
        Rule::LowSuccess => limits.success_for.0,
        // A burst drains, and a replayed event is old from its first moment.
        Rule::Backlog | Rule::DeliveryStalled | Rule::OldEvent => limits.confirm.0,
        _ => Duration::ZERO,
    }
}

struct Judge<'a> {
    now: Time,
    limits: &'a Thresholds,
    ledger: &'a Ledger,
    findings: Vec<Finding>,
}

impl Judge<'_> {
    fn rule(&mut self, subject: Subject, condition: impl FnOnce(Case) -> Option<String>) {
        let case = Case { now: self.now, limits: self.limits, open_since: self.ledger.open_since(&subject) };
        if let Some(text) = condition(case) {
            self.findings.push(Finding { hold: time_to_fire(subject.rule, self.limits), subject, text });
        }
    }
}

/// One rule about one subject. An open alert asks for more before it clears, so that a value which
/// hovers at its threshold sends no stream of messages.
struct Case<'a> {
    now: Time,
    limits: &'a Thresholds,
    open_since: Option<Time>,
}

impl Case<'_> {
    fn low_disk(&self, disk: DiskSpace) -> Option<String> {
        let floor = match self.limits.disk_free {
            Some(DiskFloor::Share(share)) => share.of(disk.total),
            Some(DiskFloor::Size(size)) => size.0,
            None => (disk.total / 10).min(ByteSize::gib(2).0).max(disk.reserve * 2),
        };
        let floor = floor.max(disk.reserve + 1);
        let margin = if self.open_since.is_some() { floor / 10 } else { 0 };
        let [free, total, reserve] = [disk.free, disk.total, disk.reserve].map(ByteSize);
        (disk.free < floor.saturating_add(margin)).then(|| {
            format!("The store's disk has {free} free of {total}. Webhooks get 503 once it is down to {reserve}.")
        })
    }

    fn no_signature_passes(&self, route: &RouteState) -> Option<String> {
        let last = route.pulse.last_verified;
        let since = route.pulse.after(last.unwrap_or(Time::MIN));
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

    fn signature_surge(&self, route: &RouteState) -> Option<String> {
        let window = self.limits.window;
        let recent = route.pulse.after(self.window_start()).bad_signature;
        let earlier = route.pulse.after(self.now - DAY).bad_signature - recent;
        let usual = earlier as f64 * window.0.div_duration_f64(DAY - window.0);
        let surging = match self.open_since {
            // A lasting surge raises what is usual.
            Some(_) => recent > self.limits.surge_min / 2,
            None => recent >= self.limits.surge_min && recent as f64 >= usual * self.limits.surge_factor,
        };
        surging.then(|| {
            format!(
                "{recent} signatures failed in {window}, where {usual:.1} is usual. The console's refusals show why."
            )
        })
    }

    fn error_answers(&self, route: &RouteState) -> Option<String> {
        let recent = route.pulse.after(self.window_start());
        let (errors, all) = (recent.turned_away, recent.turned_away + recent.verified());
        let least = if self.open_since.is_some() { 1 } else { self.limits.error_answers_min };
        (errors >= least && Percent::share(errors, all) > self.limits.error_answers).then(|| {
            let window = self.limits.window;
            format!("{errors} of the provider's {all} requests in {window} got an error. The log gives each cause.")
        })
    }

    fn low_success(&self, route: &RouteState) -> Option<String> {
        let recent = route.pulse.after(self.window_start());
        let attempts = recent.delivered + recent.failed;
        let success = Percent::share(recent.delivered, attempts);
        let Thresholds { window, success: wanted, success_for, .. } = self.limits;
        (success < *wanted).then(|| {
            format!("Success has been under {wanted} for {success_for}: {success} of {attempts} attempts in {window}.")
        })
    }

    fn route_silent(&self, route: &RouteState) -> Option<String> {
        let silence = self.now.since(route.pulse.last_verified?);
        let unusual = match route.longest_silence {
            Some(longest) => {
                silence >= self.limits.silence_min.0 && silence > longest.mul_f64(self.limits.silence_factor)
            }
            // The history that showed the habit has aged out.
            None => self.is_open_with_no_event(route),
        };
        unusual.then(|| {
            format!(
                "No event has come for {}, far longer than is usual. Check that the provider still has the URL and can reach it.",
                Period(silence)
            )
        })
    }

    fn dead_letters(&self, lane: &LaneState) -> Option<String> {
        (lane.dead > self.limits.dead_letters).then(|| {
            format!(
                "{} will not be delivered until a person steps in. See `tollhook events list --route {} --state dead`.",
                events(lane.dead),
                lane.lane.route
            )
        })
    }

    fn backlog(&self, lane: &LaneState, route: &RouteState) -> Option<String> {
        let most = if self.open_since.is_some() { self.limits.backlog / 2 } else { self.limits.backlog };
        (lane.waiting > most).then(|| format!("The queue holds {}. {}", events(lane.waiting), advice(route)))
    }

    fn delivery_stalled(&self, lane: &LaneState, route: &RouteState) -> Option<String> {
        let stalled = lane.last_delivered(route).map_or(lane.waited, |at| self.now.since(at).min(lane.waited));
        (lane.waiting > 0 && stalled > self.limits.stalled_for.0).then(|| {
            let (stalled, waiting) = (Period(stalled), events(lane.waiting));
            format!("Nothing has been delivered for {stalled}, with {waiting} waiting. {}", advice(route))
        })
    }

    fn old_event(&self, lane: &LaneState, route: &RouteState) -> Option<String> {
        (lane.waited > self.limits.oldest_waiting.0)
            .then(|| format!("The oldest event has waited for {}. {}", Period(lane.waited), advice(route)))
    }

    fn window_start(&self) -> Time {
        self.now - self.limits.window.0
    }

    fn is_open_with_no_event(&self, route: &RouteState) -> bool {
        self.open_since.is_some_and(|since| route.pulse.last_verified.is_none_or(|at| at < since))
    }
}

fn store_damaged(damage: &[Damage]) -> Option<String> {
    let gravest = damage.iter().max_by_key(|damage| damage.events.len())?;
    let others =
        if damage.len() > 1 { format!(" `tollhook status` lists {} more.", damage.len() - 1) } else { String::new() };
    Some(format!("The store goes on, but {gravest}{others} Run `tollhook repair`, which needs no stop."))
}

fn orphaned_events(lane: &LaneState) -> Option<String> {
    let left = lane.waiting + lane.dead;
    (left > 0).then(|| {
        format!(
            "This route or destination has left the config with {} undelivered. Put it back, or discard them.",
            events(left)
        )
    })
}

fn advice(route: &RouteState) -> String {
    if route.paused {
        format!("The route is paused; `tollhook resume {}` starts it.", route.name)
    } else {
        format!("`tollhook events list --route {} --state pending` shows what waits.", route.name)
    }
}

fn events(count: u64) -> String {
    if count == 1 { "1 event".into() } else { format!("{count} events") }
}
