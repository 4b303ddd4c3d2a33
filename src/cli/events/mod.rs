//! `tollhook events`: find events, look at them and act on them.

mod act;
mod export;
mod list;
mod selection;
mod show;

use std::process::ExitCode;

use crate::admin::events::Action;

#[derive(clap::Args)]
pub struct EventsArgs {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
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

pub async fn run(args: EventsArgs) -> anyhow::Result<ExitCode> {
    match args.command {
        Command::List(args) => list::run(args).await,
        Command::Show(args) => show::run(args).await,
        Command::Replay(args) => act::run(Action::Replay, args).await,
        Command::Discard(args) => act::run(Action::Discard, args).await,
        Command::Erase(args) => act::run(Action::Erase, args).await,
        Command::Export(args) => export::run(args).await,
    }
}
