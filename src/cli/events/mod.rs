//! `tollhook events`: find events, look at them and act on them.

mod act;
mod export;
mod list;
mod selection;
mod show;

pub use list::print;
pub use selection::read_pages;

use super::ConfigArg;
use crate::event::Action;

#[derive(clap::Subcommand)]
pub enum EventsCommand {
    /// List events, newest first
    List(list::ListArgs),
    /// Show one event: its request, the provider's sends and the app's answers
    Show(show::ShowArgs),
    /// Send events to the app again, or retry waiting ones now
    Replay(act::ActionArgs),
    /// Give up waiting events or dead letters
    Discard(act::ActionArgs),
    /// Remove finished events' bodies, headers and replies from the disk, and keep their keys
    Erase(act::ActionArgs),
    /// Write events as CSV, or whole as JSON lines
    Export(export::ExportArgs),
}

pub async fn run(command: EventsCommand, config: &ConfigArg) -> anyhow::Result<()> {
    match command {
        EventsCommand::List(args) => list::run(args, config).await,
        EventsCommand::Show(args) => show::run(args, config).await,
        EventsCommand::Replay(args) => act::run(Action::Replay, args, config).await,
        EventsCommand::Discard(args) => act::run(Action::Discard, args, config).await,
        EventsCommand::Erase(args) => act::run(Action::Erase, args, config).await,
        EventsCommand::Export(args) => export::run(args, config).await,
    }
}
