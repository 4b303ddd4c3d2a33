//! The command line: a file for each command.

mod alerts;
mod check;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::config::{Config, ConfigError, Settings, Source};
use crate::telemetry::Inert;

/// Makes a legacy shop's payment webhooks safe: verified, deduplicated, stored and retried.
#[derive(Parser)]
#[command(name = "tollhook", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Check the config and its secrets, and start nothing
    Check(check::Args),
    /// Try the alert channels
    Alerts(alerts::Args),
}

impl Command {
    async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Check(args) => check::run(args).await,
            Self::Alerts(args) => alerts::run(args).await,
        }
    }
}

#[derive(Clone, Debug, clap::Args)]
pub struct ConfigArg {
    /// The config file
    #[arg(short = 'c', long = "config", value_name = "FILE", env = "TOLLHOOK_CONFIG", default_value = "tollhook.yaml")]
    #[arg(id = "config", global = true)]
    pub path: PathBuf,
}

impl ConfigArg {
    /// The config as it is written, for commands that must work in a shell without the routes' secrets.
    pub fn settings(&self) -> Result<Settings, ConfigError> {
        Source::read(&self.path)?.settings()
    }

    pub fn load(&self) -> Result<Config, ConfigError> {
        Source::read(&self.path)?.load()
    }
}

pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    let outcome = crate::app::block_on(command.run()).unwrap_or_else(|error| Err(error.into()));
    outcome.unwrap_or_else(|error| {
        for line in format!("{error:#}").lines() {
            eprintln!("error: {}", Inert(line));
        }
        ExitCode::FAILURE
    })
}
