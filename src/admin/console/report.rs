//! The page of a day's report.

use askama::Template;
use axum::Extension;
use axum::extract::Query;
use axum::response::{IntoResponse, Response};
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};

use super::page;
use super::viewer::Viewer;
use crate::admin::api::reconcile::ReportQuery;
use crate::admin::{AdminState, Result, report};
use crate::reconcile::report::{OverdueState, Report};

const OVERDUE_SHOWN: usize = 200;

#[derive(Template)]
#[template(path = "report.html")]
struct ReportTemplate<'a> {
    v: &'a Viewer,
    report: Report,
    follows_jobs: bool,
    checks_orders: bool,
}

impl ReportTemplate<'_> {
    /// In the order of a day's counts.
    fn count_names(&self) -> [&'static str; 6] {
        let words = self.v.t;
        [words.accepted, words.duplicate, words.refused, words.delivered, words.dead, words.recovered]
    }

    /// A badge's class and text.
    fn badge(&self, standing: &OverdueState) -> (&'static str, &'static str) {
        let words = self.v.t;
        match standing {
            OverdueState::NoWebhook => ("pending", words.no_webhook),
            OverdueState::Held => ("dead", words.held),
            OverdueState::Dead => ("dead", words.dead),
            OverdueState::Waiting => ("pending", words.waiting),
            OverdueState::Checking => ("checking", words.checking),
            OverdueState::NotPaid => ("not_paid", words.not_paid),
        }
    }
}

pub async fn show(admin: AdminState, v: Extension<Viewer>, Query(query): Query<ReportQuery>) -> Result<Response> {
    let report = admin.report(query.date, None).await?;
    let follows_jobs = admin.live.current().routes.iter().any(|route| route.reconciles_jobs());
    let checks_orders = report.routes.iter().any(|day| day.orders.is_some());
    Ok(page(&ReportTemplate { v: &v, report, follows_jobs, checks_orders }))
}

pub async fn export(admin: AdminState, Query(query): Query<ReportQuery>) -> Result<Response> {
    let report = admin.report(query.date, None).await?;
    let attachment = format!("attachment; filename=report-{}.csv", report.date);
    let headers = [(CONTENT_TYPE, "text/csv; charset=utf-8"), (CONTENT_DISPOSITION, &*attachment)];
    Ok((headers, report::csv(&report)).into_response())
}
