//! `tollhook events export`.

use anyhow::Result;

use super::selection::{SelectionArgs, read_pages};
use crate::admin::events::{Detail, Summary};
use crate::cli::api::Api;
use crate::cli::{ConfigArg, output};

#[derive(clap::Args)]
pub struct ExportArgs {
    /// Print whole events, with their requests and attempts, one JSON object a line
    #[arg(long)]
    json: bool,
    /// Print CSV, which is the default
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    selection: SelectionArgs,
}

pub async fn run(args: ExportArgs, config: &ConfigArg) -> Result<()> {
    let api = Api::connect(config)?;
    let selection = args.selection.read(&api)?;
    if args.json {
        let print = |events: Vec<Detail>| output::json_lines(&events);
        read_pages(&api, "/events/export", &selection, None, print).await?;
    } else {
        let mut is_first = true;
        let print = |events: Vec<Summary>| output::raw(&Summary::csv(&events, std::mem::take(&mut is_first)));
        read_pages(&api, "/events", &selection, None, print).await?;
    }
    Ok(())
}
