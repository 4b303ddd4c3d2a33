//! `tollhook backup` and `tollhook restore`.

use std::fs::File;
use std::io::{self, BufReader, IsTerminal, Seek, Write};
use std::path::{Path, PathBuf};
use std::pin::pin;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use futures_util::TryStreamExt;
use serde_json::json;
use tokio::task::spawn_blocking;

use super::api::Api;
use super::atomic_file::AtomicFile;
use super::{ConfigArg, output};
use crate::event::Time;
use crate::store::backup::{self, Contents};
use crate::store::{self, Purpose, StoreError};

#[derive(clap::Args)]
pub struct BackupArgs {
    /// The backup file; `backup -` writes to standard output
    file: PathBuf,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub async fn backup(args: BackupArgs, config: &ConfigArg) -> Result<()> {
    if args.file == Path::new("-") {
        return stream(&args, config).await;
    }
    let name = args.file.display();
    let mut unsaved = AtomicFile::new(&args.file).with_context(|| format!("cannot write {name}"))?;
    let progress = output::spinner("Backing up");
    let mut size = 0;
    copy_store(config, |bytes| {
        size += bytes.len() as u64;
        progress.set_message(format!("Backing up: {}", ByteSize(size)));
        unsaved.file.write_all(bytes).with_context(|| format!("cannot write {name}"))
    })
    .await?;
    drop(progress);
    let contents = verify(&mut unsaved.file).context("the new backup is not usable")?;
    unsaved.save().with_context(|| format!("cannot write {name}"))?;
    if args.json {
        output::json(&json!({"file": args.file, "bytes": size, "backup": contents}))
    } else {
        output::line(format!("Saved {} to {name}: {}.", describe(contents), ByteSize(size)))
    }
}

/// Checks the backup as it passes, since a pod may have nowhere to keep a copy.
async fn stream(args: &BackupArgs, config: &ConfigArg) -> Result<()> {
    ensure!(!args.json, "--json and the backup cannot share standard output; leave out --json, or name a file");
    ensure!(
        !io::stdout().is_terminal(),
        "a backup is not written to a terminal; add `> FILE`, and run `kubectl exec` without -t"
    );
    let (passed, mut passing) = io::pipe()?;
    let check = spawn_blocking(|| backup::verify(BufReader::new(passed)));
    copy_store(config, move |bytes| {
        // This fails only if the check has given up, and the check says why.
        let _ = passing.write_all(bytes);
        output::raw(bytes).context("cannot write to standard output")
    })
    .await?;
    let contents = check.await?.context("the new backup is not usable")?;
    output::remark(format!("Wrote {}.", describe(contents)));
    Ok(())
}

/// Reads the store itself if it can, and else asks the tollhook that holds it.
async fn copy_store(config: &ConfigArg, mut write: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    let settings = config.store()?;
    let mut holder = None;
    if settings.exists() {
        let store = store::open_for(Purpose::Backup, &settings, Vec::new());
        let opened = store.opened().await;
        if let Err(StoreError::Locked { holder: process, .. }) = opened {
            holder = Some(process);
        } else {
            opened?;
            let mut pieces = pin!(backup::write(store.clone()));
            while let Some(bytes) = pieces.try_next().await? {
                write(&bytes)?;
            }
            store.close().await;
            return Ok(());
        }
    }
    let mut reply = Api::connect(config)?.download("/backup").await.map_err(|error| match holder {
        Some(holder) => error.context(format!("the store is in use by {holder}, which gave no backup")),
        None => error,
    })?;
    while let Some(bytes) = reply.chunk().await.context("the backup broke off; see tollhook's log")? {
        write(&bytes)?;
    }
    Ok(())
}

pub async fn restore(args: BackupArgs, config: &ConfigArg) -> Result<()> {
    let failed = || format!("cannot restore {}", args.file.display());
    let mut file = File::open(&args.file).with_context(failed)?;
    let contents = verify(&mut file).with_context(failed)?;
    let settings = config.settings()?;
    let configured: Vec<_> = settings.routes.iter().map(|route| route.name.as_str()).collect();

    let store = store::open_for(Purpose::Restore, &config.store()?, Vec::new());
    store.opened().await.with_context(failed)?;
    let progress = output::bar(file.metadata()?.len(), "Restoring");
    let restored = backup::restore(&*store, BufReader::new(progress.wrap_read(file)), contents, &configured).await;
    store.close().await;
    drop(progress);
    let paused = restored.with_context(failed)?;

    if args.json {
        return output::json(&json!({"backup": contents, "paused": paused}));
    }
    let age = output::age(contents.taken, Time::now());
    output::line(format!("Restored {}. The backup is {age} old (taken {}).", describe(contents), contents.taken))?;
    output::line("What was delivered since then would be sent again: discard it first (`tollhook events discard`).")?;
    output::line("What was accepted since then is missing, and needs reconciling (`tollhook reconcile`).")?;
    output::line(format!("These routes are paused until `tollhook resume ROUTE`: {}", paused.join(", ")))
}

/// Leaves the file at its start.
fn verify(file: &mut File) -> Result<Contents> {
    file.rewind()?;
    let progress = output::bar(file.metadata()?.len(), "Checking");
    let contents = backup::verify(BufReader::with_capacity(256 << 10, progress.wrap_read(&*file)))?;
    file.rewind()?;
    Ok(contents)
}

fn describe(contents: Contents) -> String {
    format!("{} ({} waiting or dead)", output::counted(contents.events, "event"), contents.open)
}
