//! `tollhook serve`.

use std::process::ExitCode;

use tracing::error;
use tracing::level_filters::LevelFilter;

use super::ConfigArg;
use crate::app;
use crate::telemetry::log;

#[derive(clap::Args)]
pub struct ServeArgs {
    #[command(flatten)]
    config: ConfigArg,
    /// The least severe lines to log; `warn` leaves out those for each event that goes well, and `debug` adds one for every request
    #[arg(long, value_name = "LEVEL", env = "TOLLHOOK_LOG_LEVEL", default_value = "info", ignore_case = true)]
    log_level: Level,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Level {
    Error,
    Warn,
    Info,
    Debug,
}

pub async fn run(args: ServeArgs) -> anyhow::Result<ExitCode> {
    let _flush = log::start(match args.log_level {
        Level::Error => LevelFilter::ERROR,
        Level::Warn => LevelFilter::WARN,
        Level::Info => LevelFilter::INFO,
        Level::Debug => LevelFilter::DEBUG,
    })?;
    let Err(failure) = app::serve(&args.config.path).await else { return Ok(ExitCode::SUCCESS) };
    format!("{failure:#}").lines().for_each(|line| error!("{line}"));
    Ok(ExitCode::FAILURE)
}
