//! `tollhook serve`.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use tracing::error;
use tracing::level_filters::LevelFilter;

use super::{AlreadyReported, ConfigArg};
use crate::app;
use crate::telemetry::log;

const LEVELS: [&str; 4] = ["error", "warn", "info", "debug"];

#[derive(clap::Args)]
pub struct ServeArgs {
    /// The least severe lines to log; `warn` leaves out those for each event that goes well, and `debug` adds one for every request
    #[arg(long, value_name = "LEVEL", env = "TOLLHOOK_LOG_LEVEL", default_value = "info", ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(LEVELS).try_map(|level| level.parse::<LevelFilter>()))]
    log_level: LevelFilter,
}

pub async fn run(args: ServeArgs, config: &ConfigArg) -> anyhow::Result<()> {
    let _flush = log::start(args.log_level)?;
    let Err(failure) = app::serve(&config.path).await else { return Ok(()) };
    format!("{failure:#}").lines().for_each(|line| error!("{line}"));
    Err(AlreadyReported.into())
}
