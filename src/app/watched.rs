//! Notices that files have changed.
//!
//! They are read again by path. A watch on a file is stranded when Kubernetes swaps a symlink, and a
//! modification time can be too coarse or be copied along.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::setting::read_text;

#[derive(Clone, Default)]
pub struct Watched(BTreeMap<PathBuf, Option<[u8; 32]>>);

impl Watched {
    /// Add a file before using it, so that no change can fall in between.
    pub fn add(&mut self, path: &Path) {
        self.0.entry(path.into()).or_insert_with(|| digest(path));
    }

    pub fn has_changed(&self) -> bool {
        self.0.iter().any(|(path, seen)| digest(path) != *seen)
    }
}

/// Reading a pipe would block, or use up what it holds.
fn digest(path: &Path) -> Option<[u8; 32]> {
    path.is_file().then(|| read_text(path).ok()).flatten().map(|text| Sha256::digest(text).into())
}
