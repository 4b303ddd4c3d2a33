//! The store's directory on a real disk: its format version and its files.

use std::fs::{self, DirBuilder, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::fs::{AtFlags, Dir, Mode, OFlags};

use super::FORMAT;
use super::disk::{Disk, File, IndexStart, Opener, PageStore, Space};
use super::fault::{Fault, Result};
use super::lock::{Lock, confirm_in_place, is_held_by_serve, last_holder};
use super::sled_store::SledPageStore;
use crate::store::{Purpose, StoreError, TAKE_OVER_TIMEOUT};

/// The smallest sector size that disks have, and so the most that a power cut surely leaves whole.
const SECTOR: usize = 512;

/// How long, from its start, a process waits for a `serve` that is about to let go of the store. One that is stopping
/// is, and so is one that waits for a restore: it takes the store for a moment to see whether that is finished.
const LOCK_TIMEOUT: Duration = Duration::from_secs(5);
const LOCK_RETRY: Duration = Duration::from_millis(10);

pub struct DirectoryOpener {
    root: PathBuf,
    purpose: Purpose,
    started: Instant,
    server: ServerLock,
    /// The store's last holder when it was left for another process, and why it was.
    left: Option<(String, StoreError)>,
}

/// A lock on the store's root that only `serve` takes. It tells a running server, beside which
/// another must not start, from a command or a stopping server, which is worth waiting for.
enum ServerLock {
    Wanted,
    Held(Lock),
    Unwanted,
}

/// Its files are reached through the locked directory, never by path, so that nothing is written to
/// another store that has taken the path.
struct Directory {
    root: PathBuf,
    journal_path: PathBuf,
    _holder: Lock,
    journal: Lock,
}

impl DirectoryOpener {
    pub fn new(root: &Path, purpose: Purpose) -> Self {
        let serves = matches!(purpose, Purpose::Serve | Purpose::TakeOver);
        let server = if serves { ServerLock::Wanted } else { ServerLock::Unwanted };
        Self { root: root.into(), purpose, started: Instant::now(), server, left: None }
    }

    fn take_server_lock(&mut self) -> Result<()> {
        let lock = match &self.server {
            ServerLock::Unwanted => return Ok(()),
            ServerLock::Held(lock) if confirm_in_place(&lock.0, &self.root).is_ok() => return Ok(()),
            _ if self.purpose == Purpose::TakeOver => self.wait_for_lock(&self.root)?,
            _ => Lock::on_directory(&self.root)?.ok_or_else(|| self.refusal())?,
        };
        self.server = ServerLock::Held(lock);
        Ok(())
    }

    fn wait_for_lock(&self, path: &Path) -> Result<Lock> {
        let is_worth_waiting = || match self.purpose {
            Purpose::Serve | Purpose::TakeOver => is_held_by_serve(&self.root),
            Purpose::Restore => true,
            Purpose::Backup | Purpose::Repair => false,
        };
        let limit = if self.purpose == Purpose::TakeOver { TAKE_OVER_TIMEOUT } else { LOCK_TIMEOUT };
        loop {
            match Lock::on_directory(path)? {
                Some(lock) => return Ok(lock),
                None if self.started.elapsed() < limit && is_worth_waiting() => std::thread::sleep(LOCK_RETRY),
                None => return Err(self.in_use()),
            }
        }
    }

    fn refusal(&self) -> Fault {
        Fault::Lasting(StoreError::Locked { path: self.root.clone(), holder: last_holder(&self.root) })
    }

    fn in_use(&self) -> Fault {
        match self.purpose {
            Purpose::Serve | Purpose::TakeOver => Fault::Waiting(StoreError::Held { holder: last_holder(&self.root) }),
            _ => self.refusal(),
        }
    }
}

impl Opener for DirectoryOpener {
    /// Creates the store if there is none.
    fn open(&mut self) -> Result<Arc<dyn Disk>> {
        let root = self.root.clone();
        if let Some((_, error)) = self.left.as_ref().filter(|(holder, _)| *holder == last_holder(&root)) {
            return Err(Fault::Waiting(error.clone()));
        }
        let format = read_format(&root)?;
        if let Some(found) = format.filter(|&found| found > FORMAT) {
            return Err(Fault::Lasting(StoreError::NewerFormat { found, known: FORMAT }));
        }
        if is_unused(&root) {
            // A volume's root may belong to another user; what is inside is private anyway.
            let _ = fs::set_permissions(&root, Permissions::from_mode(0o700));
        }
        let journal_path = root.join("journal");
        create_private_directory(&journal_path).map_err(Fault::disk(&journal_path))?;
        self.take_server_lock()?;
        let journal = self.wait_for_lock(&journal_path)?;
        let holder = Lock::as_holder(&root, self.purpose)?.ok_or_else(|| self.in_use())?;
        self.left = None;
        // This is the whole migration, as older records are read where they are. It comes before any
        // write to the journal or the index, so that an older tollhook never opens what it cannot read.
        if format != Some(FORMAT) {
            write_format(&root).map_err(Fault::disk(&root))?;
        }
        Ok(Arc::new(Directory { root, journal_path, _holder: holder, journal }))
    }

    fn wait_for_another_process(&mut self, error: StoreError) {
        self.left = Some((last_holder(&self.root), error));
    }

    fn admit_successor(&mut self) {
        self.server = ServerLock::Unwanted;
    }
}

/// Whether closing the directory to others can do no harm.
fn is_unused(root: &Path) -> bool {
    let is_expected = |name: &str| name == "lost+found" || name.starts_with("admin.token");
    fs::read_dir(root)
        .is_ok_and(|entries| entries.flatten().all(|entry| is_expected(&entry.file_name().to_string_lossy())))
}

/// Every frame of the journal states its format too, so a lost or corrupt file is written anew.
fn read_format(root: &Path) -> Result<Option<u32>> {
    let path = root.join("format");
    match fs::read(&path) {
        Ok(text) => Ok(String::from_utf8_lossy(&text).trim().parse().ok()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Fault::disk(path)(error)),
    }
}

fn write_format(root: &Path) -> io::Result<()> {
    overwrite(&private_file().open(root.join("format"))?, &FORMAT.to_string())?.sync_all()?;
    // The journal is no safer than the entries that lead to it. Directories that we may not read
    // are not ones that we made.
    let root = fs::canonicalize(root)?;
    fs::File::open(&root)?.sync_all()?;
    for parent in root.ancestors().skip(1).filter_map(|parent| fs::File::open(parent).ok()) {
        let _ = parent.sync_all();
    }
    Ok(())
}

/// Makes the line the file's whole text. It is written in place, so that it needs no new block of a full disk.
pub fn overwrite<'a>(file: &'a fs::File, line: &str) -> io::Result<&'a fs::File> {
    file.write_all_at(format!("{line}\n").as_bytes(), 0)?;
    file.set_len(line.len() as u64 + 1).map(|()| file)
}

pub fn create_private_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(true).mode(0o600);
    options
}

impl Directory {
    fn open_file(&self, name: &str, flags: OFlags) -> io::Result<Arc<dyn File>> {
        let file = rustix::fs::openat(&self.journal.0, name, flags | OFlags::CLOEXEC, Mode::RUSR | Mode::WUSR)?;
        Ok(Arc::new(fs::File::from(file)))
    }
}

impl Disk for Directory {
    fn list(&self) -> io::Result<Vec<String>> {
        Dir::read_from(&self.journal.0)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn File>> {
        self.open_file(name, OFlags::RDWR | OFlags::CREATE | OFlags::TRUNC)
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn File>> {
        self.open_file(name, OFlags::RDONLY)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        Ok(rustix::fs::renameat(&self.journal.0, from, &self.journal.0, to)?)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        Ok(rustix::fs::unlinkat(&self.journal.0, name, AtFlags::empty())?)
    }

    fn sync(&self) -> io::Result<()> {
        self.journal.0.sync_all()
    }

    fn space(&self) -> io::Result<Space> {
        let stat = rustix::fs::fstatvfs(&self.journal.0)?;
        Ok(Space {
            total: stat.f_blocks.saturating_mul(stat.f_frsize),
            free: stat.f_bavail.saturating_mul(stat.f_frsize),
        })
    }

    fn sector(&self) -> usize {
        SECTOR
    }

    fn confirm_in_place(&self) -> io::Result<()> {
        confirm_in_place(&self.journal.0, &self.journal_path)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.journal_path.join(name)
    }

    fn page_store(&self, start: IndexStart) -> Result<Box<dyn PageStore>> {
        // sled opens its files by path, so the path must still lead to the directory that is locked.
        self.confirm_in_place().map_err(Fault::disk(&self.journal_path))?;
        Ok(Box::new(SledPageStore::open(&self.root, start)?))
    }
}

impl File for fs::File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.read_exact_at(buffer, offset)
    }

    fn write(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn confirm_in_place(&self, path: &Path) -> io::Result<()> {
        confirm_in_place(self, path)
    }
}
