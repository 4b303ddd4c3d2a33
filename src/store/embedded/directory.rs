//! The store's directory on a real disk: its lock, its format version and its files.

use std::fs::{self, DirBuilder, OpenOptions, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::FORMAT;
use super::disk::{Disk, File, Shelf, Space};
use super::fault::{Fault, Result};
use super::sled_shelf::SledShelf;
use crate::store::StoreError;

pub struct Directory {
    root: PathBuf,
    journal: PathBuf,
    lock: fs::File,
}

impl Directory {
    /// Creates the store if there is none.
    pub fn open(root: &Path) -> Result<Self> {
        match read_format(root)? {
            Some(found) if found > FORMAT => Err(Fault::Lasting(StoreError::NewerFormat { found, known: FORMAT })),
            format => {
                let journal = root.join("journal");
                if is_unused(root) {
                    // A volume's root may belong to another user; what is inside is private anyway.
                    let _ = fs::set_permissions(root, Permissions::from_mode(0o700));
                }
                create_private_directory(&journal).map_err(Fault::disk(&journal))?;
                let lock = lock(root)?;
                if format.is_none() {
                    write_format(root).map_err(Fault::disk(root))?;
                }
                Ok(Self { root: root.into(), journal, lock })
            }
        }
    }
}

impl Drop for Directory {
    /// Closing is not enough: a child that is being spawned shares the lock until it starts its program.
    fn drop(&mut self) {
        let _ = self.lock.unlock();
    }
}

/// Whether closing the directory to others can do no harm.
fn is_unused(root: &Path) -> bool {
    let is_expected = |name: &str| name == "lost+found" || name.starts_with("admin.token");
    fs::read_dir(root)
        .is_ok_and(|entries| entries.flatten().all(|entry| is_expected(&entry.file_name().to_string_lossy())))
}

/// Every frame of the journal states its format too, so a lost or garbled file is written anew.
fn read_format(root: &Path) -> Result<Option<u32>> {
    let path = root.join("format");
    match fs::read(&path) {
        Ok(text) => Ok(String::from_utf8_lossy(&text).trim().parse().ok()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Fault::disk(path)(error)),
    }
}

fn write_format(root: &Path) -> io::Result<()> {
    let file = private_file().truncate(true).open(root.join("format"))?;
    file.write_all_at(format!("{FORMAT}\n").as_bytes(), 0)?;
    file.sync_all()?;
    // The journal is no safer than the entries that lead to it. Directories that we may not read
    // are not ones that we made.
    let root = fs::canonicalize(root)?;
    fs::File::open(&root)?.sync_all()?;
    for parent in root.ancestors().skip(1).filter_map(|parent| fs::File::open(parent).ok()) {
        let _ = parent.sync_all();
    }
    Ok(())
}

fn lock(root: &Path) -> Result<fs::File> {
    let path = root.join("lock");
    let file = private_file().open(&path).map_err(Fault::disk(&path))?;
    match file.try_lock() {
        Ok(()) => {
            let host = rustix::system::uname();
            let holder = format!("process {} on {}\n", std::process::id(), host.nodename().to_string_lossy());
            // Only a message needs this, so a full disk is no reason to stop.
            let _ = file.write_all_at(holder.as_bytes(), 0).and_then(|()| file.set_len(holder.len() as u64));
            Ok(file)
        }
        Err(TryLockError::WouldBlock) => {
            let holder = fs::read_to_string(&path).unwrap_or_default();
            let holder = holder.lines().next().unwrap_or("another process").to_owned();
            Err(Fault::Lasting(StoreError::Locked { path: root.into(), holder }))
        }
        Err(TryLockError::Error(error)) => Err(Fault::disk(path)(error)),
    }
}

pub fn create_private_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(true).mode(0o600);
    options
}

impl Disk for Directory {
    fn list(&self) -> io::Result<Vec<String>> {
        fs::read_dir(&self.journal)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(private_file().truncate(true).open(self.path(name))?))
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(fs::File::open(self.path(name))?))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path(from), self.path(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path(name))
    }

    fn sync(&self) -> io::Result<()> {
        fs::File::open(&self.journal)?.sync_all()
    }

    fn space(&self) -> io::Result<Space> {
        let stat = rustix::fs::statvfs(&self.journal)?;
        Ok(Space {
            total: stat.f_blocks.saturating_mul(stat.f_frsize),
            free: stat.f_bavail.saturating_mul(stat.f_frsize),
        })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.journal.join(name)
    }

    fn shelf(&self, fresh: bool) -> Result<Box<dyn Shelf>> {
        Ok(Box::new(SledShelf::open(&self.root, fresh)?))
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
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lock_ends_with_the_directory_though_its_descriptor_has_a_copy() {
        let root = tempfile::tempdir().unwrap();
        let directory = Directory::open(root.path()).unwrap();
        let _inherited = directory.lock.try_clone().unwrap();
        assert!(Directory::open(root.path()).is_err());
        drop(directory);
        assert!(Directory::open(root.path()).is_ok());
    }
}
