//! `tollhook drain`: waits until tollhook holds nothing that the app still needs.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;

use super::ConfigArg;
use super::api::Api;
use super::output::{self, counted};
use crate::admin::status::{Backlog, Status};
use crate::setting::Period;

const POLL: Duration = Duration::from_millis(200);
/// Without a terminal, progress is a line now and then.
const LINE_EVERY: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct DrainArgs {
    /// Give up after this long, such as 90s or 10m [default: wait for as long as it takes]
    #[arg(long, value_name = "TIME")]
    timeout: Option<Period>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: DrainArgs, config: &ConfigArg) -> Result<()> {
    let api = Api::connect(config)?;
    let status = wait(&api, args.timeout.map_or(Duration::MAX, |period| period.0)).await?;
    let is_drained = status.backlog.is_some_and(|backlog| backlog.is_clear());
    if args.json {
        output::json(&json!({ "drained": is_drained, "backlog": status.backlog }))?;
    } else if is_drained {
        output::line("Drained: nothing is waiting or dead.")?;
    }
    if is_drained {
        return Ok(());
    }
    let mut reasons = obstacles(&status);
    let Backlog { waiting, dead, checking, .. } = status.backlog.unwrap_or_default();
    if checking > 0 {
        reasons.insert(0, format!("{checking} still checking (`tollhook events list --order checking`)"));
    }
    if waiting > 0 {
        reasons.insert(0, format!("{waiting} still waiting"));
    }
    if dead > 0 {
        reasons.push(format!(
            "{}, to replay or discard (`tollhook events list --state dead`)",
            counted(dead, "dead letter")
        ));
    }
    anyhow::bail!("not drained: {}", reasons.join("; "))
}

/// Until nothing is waiting or being checked, or the time is up. Dead letters do not go by themselves.
async fn wait(api: &Api, timeout: Duration) -> Result<Status> {
    let started = Instant::now();
    let bar = output::bar(0, "Draining");
    let mut told = Vec::new();
    let mut next_line = started;
    loop {
        let status: Status = api.get("/status").await?;
        let waiting = status.backlog.map(|backlog| backlog.waiting + backlog.checking);
        if waiting == Some(0) || started.elapsed() >= timeout {
            return Ok(status);
        }
        if let Some(waiting) = waiting {
            let total = bar.length().unwrap_or(0).max(waiting);
            bar.set_length(total);
            bar.set_position(total - waiting);
            if !std::io::stderr().is_terminal() && Instant::now() >= next_line {
                output::remark(format!("Draining: {waiting} waiting."));
                next_line = Instant::now() + LINE_EVERY;
            }
        }
        for obstacle in obstacles(&status) {
            if !told.contains(&obstacle) {
                bar.suspend(|| output::remark(format!("Held up: {obstacle}.")));
                told.push(obstacle);
            }
        }
        tokio::time::sleep(POLL).await;
    }
}

/// Why what is waiting does not move.
fn obstacles(status: &Status) -> Vec<String> {
    let mut obstacles = Vec::from_iter(status.store.error.clone());
    for route in &status.routes {
        for to in route.destinations.iter().filter(|to| to.backlog.is_some_and(|backlog| backlog.waiting > 0)) {
            if !to.configured {
                obstacles.push(format!("{} of route {} has left the config", to.name, route.name));
            } else if route.paused {
                obstacles.push(format!("route {} is paused", route.name));
            } else if to.lacks_secret {
                obstacles.push(format!("{} of route {} lacks a secret", to.name, route.name));
            } else if to.breaker_open {
                obstacles.push(format!("{} of route {} is down", to.name, route.name));
            }
        }
    }
    obstacles.dedup();
    obstacles
}
