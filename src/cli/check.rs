//! `tollhook check`.

use serde_json::json;

use super::{AlreadyReported, ConfigArg, output};
use crate::config::{Config, ConfigError};
use crate::setting::mask;

#[derive(clap::Args)]
pub struct CheckArgs {
    /// Print one JSON object, with `valid`, `errors`, `warnings` and `routes`
    #[arg(long)]
    json: bool,
}

pub fn run(args: CheckArgs, config: &ConfigArg) -> anyhow::Result<()> {
    match config.read().and_then(|file| file.load()) {
        Ok(loaded) if args.json => output::json(&summary(&loaded)),
        Ok(loaded) => describe(&loaded, config),
        Err(ConfigError(errors)) if args.json => {
            output::json(&json!({"valid": false, "errors": errors, "warnings": [], "routes": []}))?;
            Err(AlreadyReported.into())
        }
        Err(error) => Err(error.into()),
    }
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

fn describe(config: &Config, file: &ConfigArg) -> anyhow::Result<()> {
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
