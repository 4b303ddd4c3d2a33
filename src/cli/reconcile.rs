//! `tollhook reconcile`.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::api::{Api, segment};
use super::{ConfigArg, input, output};
use crate::admin::api::reconcile::{JobsChanged, ReconcileRequest};
use crate::reconcile::{FindingVerdict, JobList, ReconcileFinding, ReconcileLine, ReconcileSummary};

#[derive(clap::Args)]
pub struct ReconcileArgs {
    /// The route's name
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    route: String,
    /// The shop's open jobs: ids, or CSV with job_id and reference columns; - reads stdin
    #[arg(long, value_name = "FILE")]
    jobs: Option<PathBuf>,
    /// Reach back to this time, even before tollhook recorded the route: 6h, yesterday, 2027-01-31 14:30
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Show what would be recovered, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Stop expecting the listed jobs
    #[arg(long, requires = "jobs", conflicts_with_all = ["since", "dry_run"])]
    forget: bool,
    /// Print the summary and the findings as JSON
    #[arg(long)]
    json: bool,
}

#[derive(serde::Serialize)]
struct ReconcileOutput {
    #[serde(flatten)]
    summary: ReconcileSummary,
    findings: Vec<ReconcileFinding>,
}

pub async fn run(args: ReconcileArgs, config: &ConfigArg) -> Result<()> {
    let jobs = args.jobs.as_deref().map(input::job_list).transpose()?;
    let api = Api::connect(config)?;
    let route = format!("/routes/{}", segment(&args.route));
    if let Some(jobs) = jobs.as_ref().filter(|_| args.forget) {
        let ids: Vec<_> = JobList::read(jobs.clone()).await?.jobs.into_iter().map(|job| job.id).collect();
        let forgotten: JobsChanged = api.post(&format!("{route}/jobs/forget"), &ids).await?;
        let news = format!("{} no longer expected.", output::counted(forgotten.changed, "job"));
        return if args.json { output::json(&forgotten) } else { output::line(news) };
    }

    let search = ReconcileRequest { jobs, since: args.since, dry_run: args.dry_run };
    let spinner = output::spinner("Asking the provider");
    let mut findings = Vec::new();
    let each = |line: &ReconcileLine| match line {
        ReconcileLine::Progress { checked, total: Some(total) } => {
            spinner.set_message(format!("Checked {checked} of {total}"))
        }
        ReconcileLine::Progress { checked, total: None } => spinner.set_message(format!("Checked {checked}")),
        ReconcileLine::Finding(finding) => findings.push(finding.clone()),
        ReconcileLine::Summary(_) => {}
    };
    let ReconcileLine::Summary(summary) = api.follow(&format!("{route}/reconcile"), &search, each).await? else {
        bail!("tollhook stopped before the run was over; run this again");
    };
    spinner.finish_and_clear();
    if search.jobs.is_some() {
        findings.sort_by(|a, b| a.id.cmp(&b.id));
    }
    let outcome = ReconcileOutput { summary, findings };
    if args.json {
        output::json(&outcome)?
    } else {
        show(&outcome, &api)?
    }
    match outcome.summary.error {
        Some(error) => bail!("more may be missing: {error}"),
        None => Ok(()),
    }
}

fn show(ReconcileOutput { summary, findings }: &ReconcileOutput, api: &Api) -> Result<()> {
    let verdict = |verdict: FindingVerdict| match verdict {
        FindingVerdict::Recovered | FindingVerdict::Held if summary.dry_run => format!("would be {verdict}"),
        _ => verdict.to_string(),
    };
    if !findings.is_empty() {
        let rows = findings.iter().cloned().map(|found| {
            let event = found.event.map(|id| id.to_string());
            [Some(found.id), found.reference, found.status, Some(verdict(found.verdict)), event, found.detail]
                .map(Option::unwrap_or_default)
        });
        output::table(&["ID", "REFERENCE", "AT THE PROVIDER", "RESULT", "EVENT", "WHY"], rows)?;
        output::line("")?;
    }
    let mut parts = vec![format!("{} already here", summary.known)];
    let counts = summary.counts().into_iter().filter(|&(kind, count)| count > 0 || kind == FindingVerdict::Recovered);
    parts.extend(counts.map(|(kind, count)| format!("{count} {}", verdict(kind))));
    output::line(format!("{}: {}.", if summary.error.is_some() { "Incomplete" } else { "Done" }, parts.join(", ")))?;

    let since = output::time(summary.since, &api.zone);
    output::remark(format!("note: events from {since} on can be sent; --since reaches further back"));
    summary.remarks.iter().for_each(|remark| output::remark(format!("note: {remark}")));
    if summary.held > 0 && !summary.dry_run {
        output::remark(
            "note: see a held event with `tollhook events show EVENT`, and send it with `tollhook events replay EVENT`",
        );
    }
    Ok(())
}
