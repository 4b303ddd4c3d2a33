//! What can go wrong inside the embedded store.

use std::io;
use std::path::PathBuf;

use super::journal::Position;
use crate::store::StoreError;

pub type Result<T, E = Fault> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// Nothing was changed, and the store goes on.
    #[error(transparent)]
    Refused(StoreError),
    /// Opening again may help.
    #[error("{path}: {source}")]
    Disk { path: PathBuf, source: io::Error },
    /// The index cannot be trusted, and is rebuilt.
    #[error("the index {0}")]
    Index(String),
    /// A record fails its checksum. Unless the reader has it set aside, this is lasting.
    #[error("{path} is unreadable at byte {}", at.offset)]
    Unreadable { path: PathBuf, at: Position },
    /// Another process must finish first. Opening is tried again.
    #[error(transparent)]
    Waiting(StoreError),
    /// Only a person can help.
    #[error(transparent)]
    Lasting(StoreError),
}

impl Fault {
    pub fn disk(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |source| Self::Disk { path: path.into(), source }
    }

    pub fn damaged(file: PathBuf, what: impl Into<String>) -> Self {
        Self::Lasting(StoreError::Damaged { file, what: what.into() })
    }

    pub fn damaged_at(file: PathBuf, offset: u32) -> Self {
        Self::damaged(file, format!("is unreadable at byte {offset}, where it may hide an event or its key"))
    }

    pub fn public(&self) -> StoreError {
        match self {
            Self::Refused(error) | Self::Waiting(error) | Self::Lasting(error) => error.clone(),
            Self::Unreadable { path, at } => Self::damaged_at(path.clone(), at.offset).public(),
            Self::Disk { .. } | Self::Index(_) => StoreError::Unavailable(self.to_string()),
        }
    }
}

/// sled panics on some damaged files, which must not take the shop's pages down.
pub fn contain_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(Fault::Index("caused a panic".into())))
}
