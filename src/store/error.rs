//! Why a store cannot do what was asked.

use std::path::PathBuf;

use crate::event::Name;

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error("the store is still opening")]
    Opening,
    #[error("the store is closed")]
    Closed,
    #[error("the store's disk is nearly full; the rest is kept for delivering what is waiting")]
    Full,
    /// A failing disk, or a database that is away.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    #[error("the journal is damaged: {file} {what}; run `tollhook repair`")]
    Damaged { file: PathBuf, what: String },
    #[error(
        "the store has format {found}, and this tollhook reads up to format {known}; it is left untouched, so run a newer tollhook"
    )]
    NewerFormat { found: u32, known: u32 },
    #[error("the store {path} is in use by {holder}; stop that one, or set another store.path")]
    Locked { path: PathBuf, holder: String },
    #[error("the store is held by {holder}, and opens once that is done")]
    Held { holder: String },
    #[error(
        "a restore into the store is not finished; if it was interrupted, run `tollhook restore` again with the same backup"
    )]
    HalfRestored,
    #[error("the stored value `{name}` does not decode ({why}); its text is kept as `{kept}`")]
    Undecodable { name: String, why: String, kept: String },
    #[error(
        "route `{route}` has the path of the stored route `{stored}`, whose keys and queue it would leave behind; add `renamed_from: {stored}` to it"
    )]
    PathTaken { route: Name, stored: Name },
    #[error(
        "route `{route}` says `renamed_from: {stored}`, but the store has routes of both names; remove `renamed_from`, or pick a new name"
    )]
    NameTaken { route: Name, stored: Name },
}

impl StoreError {
    /// Whether start-up must stop. With any other error the shop's pages keep flowing.
    pub fn is_fatal(&self) -> bool {
        matches!(self, Self::Locked { .. } | Self::PathTaken { .. } | Self::NameTaken { .. })
    }
}
