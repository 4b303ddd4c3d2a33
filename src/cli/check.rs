//! `tollhook check`.

use std::process::ExitCode;

use super::ConfigArg;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigArg,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.config.load()?;
    Ok(ExitCode::SUCCESS)
}
