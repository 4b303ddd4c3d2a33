//! The report as rows, for a terminal or a spreadsheet.

use super::csv;
use crate::reconcile::report::{Overdue, Report, RouteDay};

pub const OVERDUE_COLUMNS: [&str; 7] =
    ["route", "reference", "job_id", "at_the_provider", "in_tollhook", "event", "error"];

pub fn counts_row(day: &RouteDay) -> Vec<String> {
    [day.route.clone()].into_iter().chain(day.counts().map(|count| count.to_string())).collect()
}

pub fn overdue_row(order: &Overdue) -> Vec<String> {
    vec![
        order.route.clone(),
        order.reference.clone().unwrap_or_default(),
        order.job_id.clone(),
        order.status.clone().unwrap_or_else(|| "unknown".into()),
        order.standing.to_string(),
        order.event.map(|id| id.to_string()).unwrap_or_default(),
        order.error.clone().unwrap_or_default(),
    ]
}

/// One table, so that any program can read it: a `counts` row for each route, an `overdue` row for each order.
pub fn csv(report: &Report) -> Vec<u8> {
    let header = [&["date", "row", "route"][..], &RouteDay::COUNTS, &OVERDUE_COLUMNS[1..]].concat();
    let mut file = csv::header(&header);
    let counts = report.routes.iter().map(|day| ("counts", counts_row(day)));
    let overdue = report.overdue.iter().map(overdue_row).map(|mut cells| {
        cells.splice(1..1, RouteDay::COUNTS.map(|_| String::new()));
        ("overdue", cells)
    });
    for (kind, mut cells) in counts.chain(overdue) {
        cells.splice(..0, [report.date.to_string(), kind.into()]);
        cells.resize(header.len(), String::new());
        file.extend(csv::row(&cells));
    }
    file
}
