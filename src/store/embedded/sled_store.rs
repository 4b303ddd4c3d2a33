//! The index's storage in sled.
//!
//! sled's `flush` does not reach the disk's platters, and sled may panic, abort or hang on files
//! that a power cut left half written. So a marker beside it says whether its files can be opened.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::directory::{create_private_directory, overwrite, private_file};
use super::disk::{EntryChange, EntryVisitor, IndexStart, PageStore};
use super::fault::{Fault, Result};

/// The limit on sled's cache. It is low because sled uses several times its limit.
const CACHE_BYTES: u64 = 2 << 20;

/// sled evicts from one of its cache's 256 shards only on every 64th access to that shard. Left
/// alone it would keep thousands of leaves, which is the whole index of a million events.
const ACCESSES_PER_EVICTION: usize = 64;
/// The least that a leaf of pages holds.
const LEAF_BYTES: usize = 12 << 10;

/// The marker after a clean stop. While sled is in use the marker holds the boot's id instead.
const CLOSED: &str = "closed";
/// The marker until every entry has been read once, so that files which abort sled do so only once.
const UNREAD: &str = "unread";

pub struct SledPageStore {
    db: sled::Db,
    directory: PathBuf,
    marker: Marker,
}

struct Marker(PathBuf);

impl Marker {
    fn allows_opening(&self) -> bool {
        fs::read_to_string(&self.0).is_ok_and(|text| text.trim() == CLOSED || Some(text.trim().into()) == boot_id())
    }

    /// Always of one length, so that it can be rewritten on a full disk.
    fn set(&self, text: &str) -> Result<()> {
        let write = |file| overwrite(&file, &format!("{text:40}"))?.sync_data();
        private_file().open(&self.0).and_then(write).map_err(Fault::disk(&self.0))
    }
}

fn boot_id() -> Option<String> {
    Some(fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?.trim().to_owned())
}

impl From<sled::Error> for Fault {
    fn from(error: sled::Error) -> Self {
        Self::Index(format!("failed: {error}"))
    }
}

impl SledPageStore {
    pub fn open(root: &Path, start: IndexStart) -> Result<Self> {
        let directory = root.join("index");
        let marker = Marker(root.join("index.state"));
        if directory.exists() {
            if start == IndexStart::Empty {
                fs::remove_dir_all(&directory).map_err(Fault::disk(&directory))?;
            } else if !marker.allows_opening() {
                return Err(Fault::Index("was not closed before the machine stopped".into()));
            }
        }
        marker.set(UNREAD)?;
        create_private_directory(&directory).map_err(Fault::disk(&directory))?;
        let db = sled::Config::new().path(&directory).cache_capacity(CACHE_BYTES).open()?;
        Ok(Self { db, directory, marker })
    }

    /// Has sled evict what else it caches in the shard of this key's leaf.
    fn trim_cache(&self, key: &[u8]) -> Result<()> {
        (0..ACCESSES_PER_EVICTION).try_for_each(|_| Ok(self.db.contains_key(key).map(drop)?))
    }

    /// Trims the cache about once a leaf, in a pass over many entries. `passed` counts the bytes since.
    fn trim_in_passing(&self, passed: &mut usize, key: &[u8], value: &[u8]) -> Result<()> {
        *passed += value.len();
        if *passed >= LEAF_BYTES {
            *passed = 0;
            self.trim_cache(key)?;
        }
        Ok(())
    }
}

impl PageStore for SledPageStore {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.trim_cache(key)?;
        Ok(self.db.get(key)?.map(|value| value.to_vec()))
    }

    fn scan(&self, visit: EntryVisitor) -> Result<()> {
        let mut passed = 0;
        for entry in self.db.iter() {
            let (key, value) = entry?;
            visit(&key, &value)?;
            self.trim_in_passing(&mut passed, &key, &value)?;
        }
        self.marker.set(boot_id().as_deref().unwrap_or(UNREAD))
    }

    fn change(&self, changes: Vec<EntryChange>) -> Result<()> {
        let mut batch = sled::Batch::default();
        let mut passed = 0;
        for (key, value) in changes {
            self.trim_in_passing(&mut passed, &key, value.as_deref().unwrap_or_default())?;
            match value {
                Some(value) => batch.insert(key, value),
                None => batch.remove(key),
            }
        }
        Ok(self.db.apply_batch(batch)?)
    }

    fn flush(&self) -> Result<()> {
        Ok(self.db.flush().map(drop)?)
    }

    fn close(self: Box<Self>) -> Result<()> {
        self.flush()?;
        drop(self.db);
        sync_tree(&self.directory).map_err(Fault::disk(&self.directory))?;
        self.marker.set(CLOSED)
    }
}

fn sync_tree(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| sync_tree(&entry?.path()))?;
    }
    fs::File::open(path)?.sync_all()
}
