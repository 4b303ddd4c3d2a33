//! `tollhook reconcile`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};

use super::api::{Api, segment};
use super::{ConfigArg, input, output};
use crate::admin::api::reconcile::{JobsChanged, Search};
use crate::reconcile::{Finding, JobList, Line, Tally, Verdict};

#[derive(clap::Args)]
pub struct ReconcileArgs {
    /// The route's name
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    route: String,
    #[command(flatten)]
    config: ConfigArg,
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
struct Outcome {
    #[serde(flatten)]
    tally: Tally,
    findings: Vec<Finding>,
}

pub async fn run(args: ReconcileArgs) -> Result<ExitCode> {
    let jobs = args.jobs.as_deref().map(input::job_list).transpose()?;
    let (api, route) = (Api::connect(&args.config)?, format!("/routes/{}", segment(&args.route)));
    if let Some(jobs) = jobs.as_ref().filter(|_| args.forget) {
        let ids: Vec<_> = JobList::read(jobs.clone()).await?.jobs.into_iter().map(|job| job.id).collect();
        let forgotten: JobsChanged = api.post(&format!("{route}/jobs/forget"), &ids).await?;
        let news = format!("{} no longer expected.", output::counted(forgotten.changed, "job"));
        if args.json {
            output::json(&forgotten)?
        } else {
            output::line(news)?
        }
        return Ok(ExitCode::SUCCESS);
    }

    let search = Search { jobs, since: args.since, dry_run: args.dry_run };
    let (spinner, mut findings) = (output::spinner("Asking the provider"), Vec::new());
    let each = |line: &Line| match line {
        Line::Progress { checked, total: Some(total) } => spinner.set_message(format!("Checked {checked} of {total}")),
        Line::Progress { checked, total: None } => spinner.set_message(format!("Checked {checked}")),
        Line::Finding(finding) => findings.push(finding.clone()),
        Line::Summary(_) => {}
    };
    let Line::Summary(tally) = api.follow(&format!("{route}/reconcile"), &search, each).await? else {
        bail!("tollhook stopped before the run was over; run this again");
    };
    spinner.finish_and_clear();
    if search.jobs.is_some() {
        findings.sort_by(|a, b| a.id.cmp(&b.id));
    }
    let outcome = Outcome { tally, findings };
    if args.json {
        output::json(&outcome)?
    } else {
        show(&outcome, &api)?
    }
    match outcome.tally.error {
        Some(error) => bail!("more may be missing: {error}"),
        None => Ok(ExitCode::SUCCESS),
    }
}

fn show(Outcome { tally, findings }: &Outcome, api: &Api) -> Result<()> {
    let verdict = |verdict: Verdict| match verdict {
        Verdict::Recovered | Verdict::Held if tally.dry_run => format!("would be {}", verdict.as_str()),
        _ => verdict.as_str().into(),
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
    let mut parts =
        vec![format!("{} already here", tally.known), format!("{} {}", tally.recovered, verdict(Verdict::Recovered))];
    let others = [
        (tally.held, Verdict::Held),
        (tally.open, Verdict::Open),
        (tally.failed, Verdict::Failed),
        (tally.unchecked, Verdict::Unchecked),
    ];
    parts.extend(
        others.into_iter().filter(|(count, _)| *count > 0).map(|(count, kind)| format!("{count} {}", verdict(kind))),
    );
    output::line(format!("{}: {}.", if tally.error.is_some() { "Incomplete" } else { "Done" }, parts.join(", ")))?;

    output::remark(format!(
        "note: events from {} on can be sent; --since reaches further back",
        output::time(tally.since, &api.zone)
    ));
    tally.remarks.iter().for_each(|remark| output::remark(format!("note: {remark}")));
    if tally.held > 0 && !tally.dry_run {
        output::remark(
            "note: see a held event with `tollhook events show EVENT`, and send it with `tollhook events replay EVENT`",
        );
    }
    Ok(())
}
