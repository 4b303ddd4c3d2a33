//! `tollhook pause` and `tollhook resume`.

use super::api::{Api, segment, who};
use super::{ConfigArg, output};
use crate::admin::routes::{PauseRequest, PauseResult};
use crate::event::Action;

#[derive(clap::Args)]
pub struct PauseArgs {
    /// The route's name
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    route: String,
    /// Why; it is kept in the audit trail
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: PauseArgs, config: &ConfigArg, action: Action) -> anyhow::Result<()> {
    let path = format!("/routes/{}/{}", segment(&args.route), action.as_str());
    let request = PauseRequest { reason: args.reason.unwrap_or_default(), who: who() };
    let result: PauseResult = Api::connect(config)?.post(&path, &request).await?;
    let news = match (result.paused, result.changed) {
        (true, true) => "is paused. Its events are accepted, and wait for `tollhook resume`.",
        (true, false) => "was already paused.",
        (false, true) => "is delivering again.",
        (false, false) => "was not paused.",
    };
    if args.json { output::json(&result) } else { output::line(format!("Route {} {news}", result.route)) }
}
