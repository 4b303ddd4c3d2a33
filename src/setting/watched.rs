//! Notices that the files behind a config have changed.
//!
//! They are read again by path. A watch on a file is stranded when Kubernetes swaps a symlink, and a
//! modification time can be too coarse or be copied along.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::read_text;

/// Files, with what each held when it was read; None if it could not be.
#[derive(Clone, Default)]
pub struct Watched(BTreeMap<PathBuf, Option<[u8; 32]>>);

thread_local! {
    static RECORDING: RefCell<Option<Watched>> = const { RefCell::new(None) };
}

impl Watched {
    /// Adds every file that `load` reads through [`read_text`], so that no setting's can be forgotten.
    pub fn record<T>(&mut self, load: impl FnOnce() -> T) -> T {
        RECORDING.set(Some(std::mem::take(self)));
        let loaded = load();
        *self = RECORDING.take().unwrap_or_default();
        loaded
    }

    pub fn has_changed(&self) -> bool {
        self.0.iter().any(|(path, seen)| digest(read_text(path).ok().as_deref()) != *seen)
    }
}

pub(super) fn note(path: &Path, text: Option<&str>) {
    // A pipe has nothing more to give, and opening it again could block.
    let is_pipe = || path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir());
    RECORDING.with_borrow_mut(|recording| {
        if let Some(watched) = recording.as_mut().filter(|_| !is_pipe()) {
            watched.0.entry(path.into()).or_insert_with(|| digest(text));
        }
    });
}

fn digest(text: Option<&str>) -> Option<[u8; 32]> {
    text.map(|text| Sha256::digest(text).into())
}
