//! `tollhook report`.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::api::Api;
use super::{ConfigArg, input, output};
use crate::admin::api::reconcile::ReportRequest;
use crate::admin::report::{OVERDUE_COLUMNS, counts_row, csv, order_counts_row, overdue_row};
use crate::reconcile::report::{OrderCounts, Overdue, Report, RouteDay};

#[derive(clap::Args)]
pub struct ReportArgs {
    /// A day in the config's time_zone: 2027-01-31, yesterday [default: today]
    #[arg(long, value_name = "DAY")]
    date: Option<String>,
    /// The shop's open jobs, each of which is looked up; - reads stdin
    #[arg(long, value_name = "FILE")]
    jobs: Option<PathBuf>,
    /// The route of --jobs, where several have jobs
    #[arg(long, requires = "jobs")]
    route: Option<String>,
    /// Print the report as CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: ReportArgs, config: &ConfigArg) -> Result<()> {
    let jobs = args.jobs.as_deref().map(input::job_list).transpose()?;
    let request = ReportRequest { date: args.date, jobs, route: args.route };
    let spinner = output::spinner("Making the report");
    let report: Report = Api::connect(config)?.post("/report", &request).await?;
    spinner.finish_and_clear();
    if args.json {
        output::json(&report)?;
    } else if args.csv {
        output::raw(&csv(&report))?;
    } else {
        show(&report)?;
    }
    report.remarks.iter().for_each(|remark| output::remark(format!("note: {remark}")));
    match report.error {
        Some(error) => bail!("the report is not complete: {error}"),
        None => Ok(()),
    }
}

fn show(report: &Report) -> Result<()> {
    output::line(format!("Report for {} ({})", report.date, report.time_zone))?;
    output::line("")?;
    table(&[&["route"][..], &RouteDay::COUNTS].concat(), report.routes.iter().map(counts_row))?;
    let orders: Vec<_> = report.routes.iter().filter_map(order_counts_row).collect();
    if !orders.is_empty() {
        output::line("")?;
        table(&[&["route"][..], &OrderCounts::NAMES].concat(), orders.into_iter())?;
    }
    show_orders("Overdue orders", &report.overdue)?;
    if report.checking.is_empty() { Ok(()) } else { show_orders("Still being checked", &report.checking) }
}

fn show_orders(title: &str, orders: &[Overdue]) -> Result<()> {
    output::line("")?;
    output::line(format!("{title}: {}", orders.len()))?;
    if orders.is_empty() { Ok(()) } else { table(&OVERDUE_COLUMNS, orders.iter().map(overdue_row)) }
}

fn table(columns: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Result<()> {
    let header: Vec<_> = columns.iter().map(|name| name.replace('_', " ").to_uppercase()).collect();
    output::table(&header.iter().map(String::as_str).collect::<Vec<_>>(), rows)
}
