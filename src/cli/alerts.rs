//! `tollhook alerts`.

use std::process::ExitCode;

use anyhow::ensure;
use futures_util::future::join_all;
use serde_json::json;

use super::{ConfigArg, output};
use crate::alert::{Notice, post, send_heartbeat};
use crate::config::alerts::Alerting;
use crate::event::Time;
use crate::setting::Problems;

#[derive(clap::Args)]
pub struct AlertsArgs {
    #[command(subcommand)]
    command: AlertsCommand,
    #[command(flatten)]
    config: ConfigArg,
}

#[derive(clap::Subcommand)]
enum AlertsCommand {
    /// Send a test message to each channel, and call the heartbeat URL once
    Test {
        /// Print one JSON object for each
        #[arg(long)]
        json: bool,
    },
}

pub async fn run(AlertsArgs { command: AlertsCommand::Test { json }, config }: AlertsArgs) -> anyhow::Result<ExitCode> {
    let alerting = alerting(&config)?;
    let notice =
        Notice::message("Test", "This comes from `tollhook alerts test`. Alerts will arrive here.", Time::now());
    let posts = join_all(alerting.to.iter().map(|channel| post(channel, &alerting.name, &notice))).await;
    let mut results: Vec<_> = alerting.to.iter().map(|channel| &*channel.name).zip(posts).collect();
    if let Some(url) = &alerting.heartbeat {
        results.push(("heartbeat", send_heartbeat(url).await));
    }
    for (channel, result) in &results {
        match result.as_ref().err().map(ToString::to_string) {
            error if json => output::json(&json!({"channel": channel, "sent": error.is_none(), "error": error}))?,
            Some(error) => output::line(format!("{channel}: failed: {error}"))?,
            None => output::line(format!("{channel}: sent"))?,
        }
    }
    let failed = results.iter().filter(|(_, result)| result.is_err()).count();
    ensure!(failed == 0, "{failed} of {} could not be reached", results.len());
    Ok(ExitCode::SUCCESS)
}

/// Reads the channels' secrets, and no others.
fn alerting(config: &ConfigArg) -> anyhow::Result<Alerting> {
    let mut problems = Problems::default();
    let alerting = config.settings()?.alerts.build(&config.files(), &mut problems);
    let file = config.path.display();
    let messages =
        problems.into_vec().into_iter().map(|problem| format!("{file}: alerts.{}: {}", problem.key, problem.message));
    let messages: Vec<_> = messages.collect();
    ensure!(messages.is_empty(), messages.join("\n"));
    ensure!(
        !alerting.to.is_empty() || alerting.heartbeat.is_some(),
        "{file} names no channel; add one under `alerts.to`"
    );
    Ok(alerting)
}
