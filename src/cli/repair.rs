//! `tollhook repair`.

use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::{ConfigArg, output};
use crate::event::Time;
use crate::store::embedded::repair::{Gap, Harmed, Lost, Repaired, repair};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigArg,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let settings = args.config.store()?;
    ensure!(settings.postgres.is_none(), "repair is for the embedded store, and this config uses PostgreSQL");
    ensure!(settings.exists(), "there is no store in {}", settings.path.display());
    let progress = output::spinner("Reading the journal");
    let repaired = repair(&settings.path)?;
    drop(progress);
    if args.json {
        output::json(&repaired)?
    } else {
        print(&repaired)?
    }
    Ok(ExitCode::SUCCESS)
}

fn print(repaired: &Repaired) -> std::io::Result<()> {
    let Some(fault) = &repaired.fault else { return output::line("The journal is whole. Nothing was changed.") };
    output::line(format!("Found: {fault}."))?;
    output::line("Every intact record is saved, and the store can be opened again.")?;
    output::line("")?;
    output::line("These parts are lost. Reconcile the times around them; a delivery recorded in them is sent again.")?;
    output::table(&["FILE", "FROM BYTE", "BYTES", "EVENT BEFORE", "EVENT AFTER"], repaired.gaps.iter().map(gap_row))?;
    if !repaired.events.is_empty() {
        output::line("")?;
        output::line("These events are saved only in part.")?;
        output::table(&["ID", "ROUTE", "KEY", "REFERENCE", "LOST"], repaired.events.iter().map(event_row))?;
    }
    for original in &repaired.originals {
        output::line(format!(
            "The damaged file is kept as {}. Nothing in it expires; delete it when done.",
            original.display()
        ))?;
    }
    Ok(())
}

fn gap_row(gap: &Gap) -> [String; 5] {
    let time = |time: Option<Time>| time.map_or("none".into(), |time| time.to_string());
    let bytes = gap.bytes.map_or("unknown".into(), |bytes| bytes.to_string());
    [gap.file.display().to_string(), gap.offset.to_string(), bytes, time(gap.after), time(gap.before)]
}

fn event_row(event: &Harmed) -> [String; 5] {
    let lost = match event.lost {
        Lost::Request => "its body: have the provider resend it, and discard this dead letter",
        Lost::Keys => "its keys: a resend is not absorbed; if it is a dead letter now, replay it",
        Lost::State => "its state: it is sent again",
    };
    let (key, reference) = (event.key.clone().unwrap_or_default(), event.reference.clone().unwrap_or_default());
    [event.id.to_string(), event.route.to_string(), key, reference, lost.into()]
}
