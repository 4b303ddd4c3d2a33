//! `tollhook repair`.

use anyhow::{Context, Result, ensure};

use super::api::Api;
use super::{ConfigArg, output};
use crate::event::Time;
use crate::store::embedded::repair::{DamagedEvent, Gap, Repaired};
use crate::store::{self, Purpose, StoreError};

#[derive(clap::Args)]
pub struct RepairArgs {
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

/// Repairs the store itself if it can, and else asks the tollhook that holds it.
pub async fn run(args: RepairArgs, config: &ConfigArg) -> Result<()> {
    let settings = config.store()?;
    ensure!(settings.postgres.is_none(), "repair is for the embedded store, and this config uses PostgreSQL");
    ensure!(settings.exists(), "there is no store in {}", settings.path.display());
    let progress = output::spinner("Reading the journal");
    let store = store::open_for(Purpose::Repair, &settings, Vec::new());
    let repaired = store.repair().await;
    store.close().await;
    let repaired = match repaired {
        Err(StoreError::Locked { holder, .. }) => {
            let asked = async { Api::connect(config)?.post("/repair", &()).await };
            asked.await.with_context(|| format!("the store is in use by {holder}, which did not repair it"))?
        }
        repaired => repaired?,
    };
    drop(progress);
    if args.json { output::json(&repaired) } else { print(&repaired) }
}

fn print(repaired: &Repaired) -> Result<()> {
    let Some(fault) = &repaired.fault else { return output::line("The journal is whole. Nothing was changed.") };
    output::line(format!("Found: {fault}."))?;
    output::line("Every intact record is saved, and the journal is whole again.")?;
    if !repaired.gaps.is_empty() {
        output::line("")?;
        output::line(
            "These parts are lost. Reconcile the times around them; a delivery recorded in them is sent again.",
        )?;
        let header = ["FILE", "FROM BYTE", "BYTES", "EVENT BEFORE", "EVENT AFTER"];
        output::table(&header, repaired.gaps.iter().map(gap_row))?;
    }
    for damage in &repaired.set_aside {
        output::line("")?;
        output::line(format!("Set aside at {}: {damage}", damage.found))?;
    }
    if !repaired.events.is_empty() {
        output::line("")?;
        output::line("These events are saved only in part.")?;
        output::table(&["ID", "ROUTE", "KEY", "REFERENCE", "LOST"], repaired.events.iter().map(event_row))?;
    }
    for original in repaired.originals.iter().map(|path| path.display()) {
        output::line(format!("The damaged bytes are kept in {original}. Nothing in it expires; delete it when done."))?;
    }
    Ok(())
}

fn gap_row(gap: &Gap) -> [String; 5] {
    let time = |time: Option<Time>| time.map_or("none".into(), |time| time.to_string());
    let bytes = gap.bytes.map_or("unknown".into(), |bytes| bytes.to_string());
    [gap.file.display().to_string(), gap.offset.to_string(), bytes, time(gap.after), time(gap.before)]
}

fn event_row(event: &DamagedEvent) -> [String; 5] {
    let key = event.key.clone().unwrap_or_default();
    let reference = event.reference.clone().unwrap_or_default();
    [event.id.to_string(), event.route.to_string(), key, reference, event.lost.advice().into()]
}
