//! The report as rows, for a terminal or a spreadsheet.

use super::csv;
use crate::reconcile::report::{OrderCounts, Overdue, Report, RouteDay};

pub const OVERDUE_COLUMNS: [&str; 9] =
    ["route", "reference", "job_id", "at_the_provider", "in_tollhook", "event", "error", "order_id", "in_the_shop"];

pub fn counts_row(day: &RouteDay) -> Vec<String> {
    [day.route.clone()].into_iter().chain(day.counts().map(|count| count.to_string())).collect()
}

/// None for a route without `orders`.
pub fn order_counts_row(day: &RouteDay) -> Option<Vec<String>> {
    Some([day.route.clone()].into_iter().chain(day.orders?.counts().map(|count| count.to_string())).collect())
}

pub fn overdue_row(order: &Overdue) -> Vec<String> {
    vec![
        order.route.clone(),
        order.reference.clone().unwrap_or_default(),
        order.job_id.clone().unwrap_or_default(),
        order.status.clone().unwrap_or_else(|| "unknown".into()),
        order.standing.to_string(),
        order.event.map(|id| id.to_string()).unwrap_or_default(),
        order.error.clone().unwrap_or_default(),
        order.order_id.clone().unwrap_or_default(),
        order.order_state.clone().unwrap_or_default(),
    ]
}

/// One table, so that any program can read it: a `counts` row for each route, and an `overdue` or `checking` row for
/// each order.
pub fn csv(report: &Report) -> Vec<u8> {
    let header =
        [&["date", "row", "route"][..], &RouteDay::COUNTS, &OVERDUE_COLUMNS[1..], &OrderCounts::NAMES].concat();
    let mut file = csv::header(&header);
    let counts = report.routes.iter().map(|day| {
        let mut cells = counts_row(day);
        cells.extend(OVERDUE_COLUMNS[1..].iter().map(|_| String::new()));
        cells.extend(order_counts_row(day).into_iter().flatten().skip(1));
        ("counts", cells)
    });
    let order_row = |kind, order| {
        let mut cells = overdue_row(order);
        cells.splice(1..1, RouteDay::COUNTS.map(|_| String::new()));
        (kind, cells)
    };
    let overdue = report.overdue.iter().map(|order| order_row("overdue", order));
    let checking = report.checking.iter().map(|order| order_row("checking", order));
    for (kind, mut cells) in counts.chain(overdue).chain(checking) {
        cells.splice(..0, [report.date.to_string(), kind.into()]);
        cells.resize(header.len(), String::new());
        file.extend(csv::row(&cells));
    }
    file
}
