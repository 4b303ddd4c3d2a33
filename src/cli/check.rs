//! `tollhook check`.

use std::process::ExitCode;

use serde_json::json;

use super::{ConfigArg, output};
use crate::config::{Config, ConfigError};
use crate::setting::mask;

#[derive(clap::Args)]
pub struct CheckArgs {
    #[command(flatten)]
    config: ConfigArg,
    /// Print one JSON object, with `valid`, `errors`, `warnings` and `routes`
    #[arg(long)]
    json: bool,
}

pub async fn run(args: CheckArgs) -> anyhow::Result<ExitCode> {
    match (args.config.read().and_then(|file| file.load()), args.json) {
        (Ok(config), false) => describe(&config, &args.config)?,
        (Ok(config), true) => output::json(&summary(&config))?,
        (Err(error), false) => return Err(error.into()),
        (Err(ConfigError(errors)), true) => {
            output::json(&json!({"valid": false, "errors": errors, "warnings": [], "routes": []}))?;
            return Ok(ExitCode::FAILURE);
        }
    }
    Ok(ExitCode::SUCCESS)
}

const COLUMNS: [&str; 4] = ["name", "address", "provider", "mode"];

fn rows(config: &Config) -> impl Iterator<Item = [String; 4]> {
    config.routes.iter().map(|route| {
        let address = mask::addresses(&route.address());
        [route.name.to_string(), address, route.provider.to_string(), route.mode.to_string()]
    })
}

fn summary(config: &Config) -> serde_json::Value {
    let routes: Vec<serde_json::Value> = rows(config).map(|row| COLUMNS.into_iter().zip(row).collect()).collect();
    json!({"valid": true, "errors": [], "warnings": config.warnings, "routes": routes})
}

fn describe(config: &Config, file: &ConfigArg) -> std::io::Result<()> {
    config.warnings.iter().for_each(|warning| output::remark(format!("warning: {warning}")));
    let file = file.path.display();
    let listen = config.listen;
    let app = config.upstream.origin();
    output::line(format!("{file} is valid: tollhook listens on {listen}, in front of {app}"))?;
    if config.routes.is_empty() {
        Ok(())
    } else {
        output::table(&["ROUTE", "ADDRESS", "PROVIDER", "MODE"], rows(config))
    }
}
