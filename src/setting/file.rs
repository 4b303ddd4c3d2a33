//! Files that the config names.

use std::cell::RefCell;
use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Deref;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::{looks_random, watched};

/// No config, secret or certificate comes near this size.
pub const MAX_FILE: usize = 4 << 20;

/// A path. A relative one starts from the config file's directory.
#[derive(Clone, Debug, PartialEq, Eq, JsonSchema)]
#[schemars(with = "String", inline)]
pub struct FilePath {
    written: PathBuf,
    resolved: PathBuf,
}

thread_local! {
    // serde has no way to hand a derived type some context.
    static DIRECTORY: RefCell<PathBuf> = RefCell::default();
}

impl FilePath {
    pub fn new(written: impl Into<PathBuf>) -> Self {
        let written = written.into();
        Self { resolved: DIRECTORY.with_borrow(|directory| directory.join(&written).components().collect()), written }
    }

    /// Runs `parse` with relative paths starting from `directory`.
    pub fn within<T>(directory: &Path, parse: impl FnOnce() -> T) -> T {
        let outer = DIRECTORY.replace(directory.into());
        let parsed = parse();
        DIRECTORY.set(outer);
        parsed
    }

    pub fn read(&self) -> Result<String, String> {
        read_text(self).map_err(|error| {
            if looks_random(&self.to_string()) {
                format!("cannot read this file: {error}")
            } else {
                format!("cannot read the file {}: {error}", self.display())
            }
        })
    }
}

impl Deref for FilePath {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.resolved
    }
}

impl AsRef<Path> for FilePath {
    fn as_ref(&self) -> &Path {
        self
    }
}

/// As the config spells it.
impl fmt::Display for FilePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.written.display().fmt(f)
    }
}

impl<'de> Deserialize<'de> for FilePath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        PathBuf::deserialize(deserializer).map(Self::new)
    }
}

/// Reads a file that a person saved: UTF-8, or UTF-16 with its byte order mark.
pub fn read_text(path: &Path) -> io::Result<String> {
    let text = File::open(path).and_then(decode);
    watched::note(path, text.as_deref().ok());
    text
}

fn decode(file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    if file.take(MAX_FILE as u64 + 1).read_to_end(&mut bytes)? > MAX_FILE {
        return Err(io::Error::other("it is larger than 4 MiB"));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text.into_owned()),
        _ => Err(io::Error::other("it is not UTF-8 text; save it as UTF-8")),
    }
}
