//! Replay, discard and erase: count, ask, then act on what was counted.

use std::io::{self, IsTerminal};

use anyhow::{Result, ensure};

use super::selection::{SelectionArgs, explain_scan};
use crate::admin::events::{BulkReport, BulkRequest};
use crate::cli::api::{Api, who};
use crate::cli::output::{self, counted};
use crate::cli::{AlreadyReported, ConfigArg};
use crate::event::{Action, State};

#[derive(clap::Args)]
pub struct ActionArgs {
    /// Why; it is kept in the audit trail
    #[arg(long, value_name = "TEXT", required_unless_present = "dry_run")]
    reason: Option<String>,
    /// Do not ask; needed when there is no terminal
    #[arg(long, short)]
    yes: bool,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    selection: SelectionArgs,
}

pub async fn run(action: Action, args: ActionArgs, config: &ConfigArg) -> Result<()> {
    let api = Api::connect(config)?;
    let path = format!("/events/{}", action.as_str());
    let selection = args.selection.read(&api)?;
    let reason = args.reason.unwrap_or_default();
    ensure!(args.dry_run || !reason.trim().is_empty(), "--reason is empty; it is kept in the audit trail");
    let mut request = BulkRequest { selection, dry_run: true, counted: None, reason, who: who() };

    let spinner = output::spinner("Counting");
    let show_count = |report: &BulkReport| spinner.set_message(format!("Counting: {}", report.count));
    let plan = api.follow(&path, &request, show_count).await?;
    drop(spinner);
    explain_scan(&request.selection, plan.counted.bodies);
    if !args.json && !plan.sample.is_empty() && (args.dry_run || !args.yes) {
        super::list::print(&plan.sample, &api.zone)?;
    }
    if args.dry_run || plan.count == 0 {
        // "Replay whatever is dead" may find nothing. "Replay order 5012" must not do nothing.
        let is_named = !request.selection.id.is_empty() || request.selection.search.is_some();
        ensure!(args.dry_run || plan.matched == 0 && !is_named, "{}", forecast(&plan));
        return if args.json { output::json(&plan) } else { output::line(forecast(&plan)) };
    }
    output::remark(forecast(&plan));
    if !args.yes {
        confirm()?;
    }

    request.dry_run = false;
    request.counted = Some(plan.counted);
    let bar = output::bar(plan.count, "Working");
    let result = api.follow(&path, &request, |report: &BulkReport| bar.set_position(report.count)).await?;
    drop(bar);
    if args.json {
        output::json(&result)?;
    } else {
        output::line(format!("{} {}.", counted(result.count, "event"), done(action)))?;
    }
    if result.count < plan.count {
        let changed = counted(plan.count - result.count, "event");
        output::remark(format!("{changed} changed after the count, and stayed untouched."));
    }
    if result.count == 0 { Err(AlreadyReported.into()) } else { Ok(()) }
}

fn done(action: Action) -> &'static str {
    match action {
        Action::Replay => "replayed",
        Action::Discard => "discarded",
        Action::Erase => "erased",
        Action::Pause => "paused",
        Action::Resume => "resumed",
    }
}

fn forecast(plan: &BulkReport) -> String {
    let mut text = format!("{} would be {}", counted(plan.count, "event"), done(plan.action));
    let states: Vec<_> = plan.states.iter().map(|(state, count)| format!("{count} {}", state.as_str())).collect();
    text += &if states.is_empty() { ".".into() } else { format!(": {}.", states.join(", ")) };
    if plan.action == Action::Replay && plan.states.contains_key(&State::Delivered) {
        text += " The app gets delivered ones a second time.";
    }
    if plan.matched > plan.count {
        let why = match plan.action {
            Action::Replay => "an event that is in flight, erased or expired cannot be replayed",
            Action::Discard => "only pending events and dead letters can be discarded",
            _ => "only finished events can be erased, once; discard a waiting or dead one first",
        };
        text += &format!(" {} left out: {why}.", plan.matched - plan.count);
    }
    text
}

fn confirm() -> Result<()> {
    ensure!(io::stdin().is_terminal(), "there is no terminal to ask, so nothing was changed; add --yes to go ahead");
    eprint!("Go ahead? [y/N] ");
    let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
    ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "nothing was changed");
    Ok(())
}
