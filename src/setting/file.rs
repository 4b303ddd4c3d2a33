//! Files that the config names.

use std::cell::RefCell;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::looks_random;

/// A path. A relative one starts from the config file's directory.
#[derive(Clone, Debug, PartialEq, Eq, JsonSchema)]
#[schemars(with = "String", inline)]
pub struct FilePath {
    written: PathBuf,
    resolved: PathBuf,
}

#[derive(Default)]
struct Scope {
    directory: PathBuf,
    named: Vec<PathBuf>,
}

thread_local! {
    // serde has no way to hand a derived type some context.
    static SCOPE: RefCell<Option<Scope>> = const { RefCell::new(None) };
}

impl FilePath {
    pub fn new(written: impl Into<PathBuf>) -> Self {
        let written = written.into();
        let resolved = SCOPE.with_borrow_mut(|scope| {
            let Some(scope) = scope else { return written.clone() };
            let resolved: PathBuf = scope.directory.join(&written).components().collect();
            scope.named.push(resolved.clone());
            resolved
        });
        Self { written, resolved }
    }

    /// For `deserialize_with`: a file of data, whose changes call for no reload.
    pub fn unwatched<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Self>, D::Error> {
        let path = Self::deserialize(deserializer)?;
        SCOPE.with_borrow_mut(|scope| scope.as_mut().map(|scope| scope.named.pop()));
        Ok(Some(path))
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

    /// Runs `parse` with relative paths starting from `directory`, and lists the paths that it met.
    pub fn within<T>(directory: &Path, parse: impl FnOnce() -> T) -> (T, Vec<PathBuf>) {
        let outer = SCOPE.replace(Some(Scope { directory: directory.into(), named: Vec::new() }));
        let parsed = parse();
        (parsed, SCOPE.replace(outer).unwrap_or_default().named)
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

/// No config, secret or certificate comes near this size.
const MAX_FILE: u64 = 4 << 20;

/// Reads a file that a person saved: UTF-8, or UTF-16 with its byte order mark.
pub fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    io::Read::read_to_end(&mut io::Read::take(std::fs::File::open(path)?, MAX_FILE + 1), &mut bytes)?;
    if bytes.len() as u64 > MAX_FILE {
        return Err(io::Error::other("it is larger than 4 MiB"));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text.into_owned()),
        _ => Err(io::Error::other("it is not UTF-8 text; save it as UTF-8")),
    }
}
