//! The first page: is anything wrong, and where?

use askama::Template;
use axum::Extension;
use axum::extract::Query;
use axum::response::Response;
use serde::Deserialize;

use super::chart::{Chart, Range};
use super::page;
use super::viewer::Viewer;
use crate::admin::AdminState;
use crate::admin::status::{Status, status, with_timeout};
use crate::alert::Alert;
use crate::config::alerts::Rule;
use crate::event::Time;

#[derive(Deserialize)]
pub struct RangeQuery {
    range: Option<Range>,
}

#[derive(Template)]
#[template(path = "overview.html")]
struct OverviewTemplate<'a> {
    v: &'a Viewer,
    status: Status,
    range: Range,
    /// None while the store cannot be read.
    chart: Option<Chart>,
}

pub async fn show(admin: AdminState, v: Extension<Viewer>, Query(query): Query<RangeQuery>) -> Response {
    // Whoever has just started tollhook wants to see what it does now.
    let is_fresh = v.now.since(admin.meters.started()) < Range::Hour.length();
    let range = query.range.unwrap_or(if is_fresh { Range::Hour } else { Range::Day });
    let (status, chart) = tokio::join!(status(&admin), with_timeout(Chart::read(&admin.history, range, &v)));
    page(&OverviewTemplate { v: &v, status, range, chart: chart.ok() })
}

impl OverviewTemplate<'_> {
    fn is_healthy(&self) -> bool {
        let status = &self.status;
        let mut destinations = status.routes.iter().flat_map(|route| &route.destinations);
        status.alerts.is_empty()
            && status.store.error.is_none()
            && status.backlog.is_some_and(|backlog| backlog.dead == 0)
            && !status.routes.iter().any(|route| route.paused)
            && !destinations.any(|destination| destination.breaker_open)
    }

    fn not_paid(&self) -> u64 {
        self.status.backlog.map_or(0, |backlog| backlog.not_paid)
    }

    fn checks_orders(&self) -> bool {
        self.status.routes.iter().any(|route| route.checks_orders)
    }

    fn last_received(&self) -> Option<Time> {
        self.status.routes.iter().filter_map(|route| route.last_received).max()
    }

    fn ago(&self, time: &Option<Time>) -> String {
        time.map_or(self.v.t.never.into(), |time| self.v.relative(&time))
    }

    /// The page on which to look into an alert.
    fn link(&self, alert: &Alert) -> Option<&str> {
        match alert.rule {
            Rule::DeadLetters => Some("/dead"),
            Rule::NotPaid => Some("/dead?order=not_paid"),
            Rule::PaidTwice => Some("/events?order=paid_twice"),
            Rule::LookupFailing => Some("/events?order=checking"),
            Rule::NoSignaturePasses | Rule::SignatureSurge | Rule::ErrorAnswers => Some("/refusals"),
            Rule::DeliveryStalled | Rule::Backlog | Rule::OldEvent | Rule::LowSuccess | Rule::OrphanedEvents => {
                Some("/events?state=pending,delivering,dead")
            }
            _ => None,
        }
    }
}
