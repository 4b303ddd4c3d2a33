//! The names under which the meters are exported.

use std::sync::Arc;

use super::instrument::Counter;
use super::lane::{DEATHS, OUTCOMES};
use super::{Exposition, LaneMeter, Meters, Refusal, RouteMeter, Unavailable};
use crate::event::{Lane, Name};
use crate::telemetry::log;

impl Meters {
    /// Writes every series of these routes and lanes, zeros too, so that Prometheus sees the first
    /// rise of each.
    pub fn render(&self, page: &mut Exposition, routes: &[Name], lanes: &[Lane]) {
        self.render_process(page);
        render_routes(page, &routes.iter().map(|name| (&**name, self.route(name))).collect::<Vec<_>>());
        render_lanes(page, &lanes.iter().map(|lane| (lane, self.lane(lane))).collect::<Vec<_>>());
    }

    fn render_process(&self, page: &mut Exposition) {
        page.gauge("tollhook_build_info", "The running version.").sample(&[("version", env!("CARGO_PKG_VERSION"))], 1);
        page.gauge("tollhook_start_time_seconds", "When this process started.").sample(&[], self.started.seconds());
        page.gauge("tollhook_config_reload_failed", "1 while the config on disk is broken and an older one runs.")
            .sample(&[], u8::from(self.reload_failed()));
        page.counter("tollhook_log_lines_dropped_total", "Log lines that were dropped because the reader was slow.")
            .sample(&[], log::dropped());
        page.counter("tollhook_proxy_requests_total", "Requests that were passed through, by the app's answer.");
        for (status, count) in ["1xx", "2xx", "3xx", "4xx", "5xx"].into_iter().zip(&self.passed) {
            page.sample(&[("status", status)], count.get());
        }
        page.sample(&[("status", "none")], self.pass_failures.get());
    }
}

fn render_routes(page: &mut Exposition, routes: &[(&str, Arc<RouteMeter>)]) {
    let by_cause = |page: &mut Exposition, causes: &[&str], counters: fn(&RouteMeter) -> &[Counter]| {
        for (route, meter) in routes {
            for (cause, count) in causes.iter().zip(counters(meter)) {
                page.sample(&[("route", route), ("cause", cause)], count.get());
            }
        }
    };
    let refusals = Refusal::ALL.map(Refusal::as_str);

    page.counter("tollhook_events_total", "Events that were accepted, absorbed as duplicates, or recovered.");
    for (route, meter) in routes {
        page.sample(&[("route", route), ("result", "accepted")], meter.accepted.get());
        page.sample(&[("route", route), ("result", "duplicate")], meter.duplicate.get());
        page.sample(&[("route", route), ("result", "recovered")], meter.recovered.get());
    }
    page.counter("tollhook_refused_total", "Requests to a route that were answered with a 4xx.");
    by_cause(page, &refusals, |meter| &meter.refused);
    page.counter("tollhook_unavailable_total", "Requests to a route that were answered with 503.");
    by_cause(page, &Unavailable::ALL.map(Unavailable::as_str), |meter| &meter.unavailable);

    page.counter("tollhook_observed_events_total", "Events that observe mode would have accepted or absorbed.");
    for (route, meter) in routes {
        page.sample(&[("route", route), ("result", "accepted")], meter.would_accept.get());
        page.sample(&[("route", route), ("result", "duplicate")], meter.would_absorb.get());
    }
    page.counter("tollhook_observed_refused_total", "Requests that observe mode would have refused.");
    by_cause(page, &refusals, |meter| &meter.would_refuse);

    page.histogram("tollhook_acknowledge_seconds", "How long providers waited for an acknowledgement.");
    for (route, meter) in routes {
        page.distribution(&[("route", route)], &meter.answer_time);
    }
}

fn render_lanes(page: &mut Exposition, lanes: &[(&Lane, Arc<LaneMeter>)]) {
    let lanes = lanes.iter().map(|(lane, meter)| (("route", &*lane.route), ("destination", &*lane.destination), meter));

    page.counter("tollhook_attempts_total", "Attempts at delivery, by outcome.");
    for (route, destination, meter) in lanes.clone() {
        for (outcome, count) in OUTCOMES.into_iter().zip(&meter.attempts) {
            page.sample(&[route, destination, ("outcome", outcome.as_str())], count.get());
        }
    }
    page.histogram("tollhook_attempt_seconds", "How long attempts took.");
    for (route, destination, meter) in lanes.clone() {
        page.distribution(&[route, destination], &meter.attempt_time);
    }
    page.counter("tollhook_dead_total", "Deliveries that became dead letters.");
    for (route, destination, meter) in lanes.clone() {
        for (cause, count) in DEATHS.into_iter().zip(&meter.dead) {
            page.sample(&[route, destination, ("cause", cause.as_str())], count.get());
        }
    }
    page.gauge("tollhook_breaker_open", "1 while the destination is taken to be down.");
    for (route, destination, meter) in lanes {
        page.sample(&[route, destination], u8::from(meter.is_breaker_open()));
    }
}
