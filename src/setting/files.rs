//! Reads the files that a config names, and notices when they change.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::looks_random;

/// No config, secret or certificate comes near this size.
pub const MAX_FILE: usize = 4 << 20;

/// The digest of a file's text. None if the file could not be read.
type Fingerprint = Option<[u8; 32]>;

/// The files of one config. By default, relative paths start from the working directory. Clones share what was read.
#[derive(Clone, Default)]
pub struct Files {
    directory: PathBuf,
    read: Arc<Mutex<BTreeMap<PathBuf, Fingerprint>>>,
}

impl Files {
    /// Relative paths start from the directory of `config`.
    pub fn beside(config: &Path) -> Self {
        let mut directory = std::path::absolute(config).unwrap_or_default();
        directory.pop();
        Self { directory, read: Arc::default() }
    }

    pub fn resolve(&self, written: &Path) -> PathBuf {
        self.directory.join(written).components().collect()
    }

    /// Reads a file that a setting names. The error leaves out a path that may be a secret, pasted in its place.
    pub fn read(&self, written: &Path) -> Result<String, String> {
        let path = self.resolve(written);
        self.read_and_watch(&path).map_err(|error| {
            let written = written.to_string_lossy();
            // A URL, or a connection string such as `host=db password=…`, can hold a password of any shape.
            if looks_random(&written) || written.contains("://") || written.contains("password=") {
                format!("cannot read this file: {error}")
            } else {
                format!("cannot read the file {}: {error}", path.display())
            }
        })
    }

    /// Reads `path` as it is given, and remembers its text for [`Self::have_changed`].
    pub fn read_and_watch(&self, path: &Path) -> io::Result<String> {
        let text = read_text(path);
        // A pipe has nothing more to give, and opening it again could block.
        if !path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir()) {
            self.read.lock().entry(path.into()).or_insert_with(|| fingerprint(&text));
        }
        text
    }

    /// Reads every file again by its path. The kernel's watch stays on the old file when Kubernetes swaps a
    /// symlink, and a modification time can be too coarse or be copied along.
    pub fn have_changed(&self) -> bool {
        self.read.lock().iter().any(|(path, seen)| fingerprint(&read_text(path)) != *seen)
    }
}

fn fingerprint(text: &io::Result<String>) -> Fingerprint {
    text.as_ref().ok().map(|text| Sha256::digest(text).into())
}

/// Reads a file that a person saved: UTF-8, or UTF-16 with its byte order mark.
pub fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(MAX_FILE as u64 + 1).read_to_end(&mut bytes)? > MAX_FILE {
        return Err(io::Error::other("it is larger than 4 MiB"));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text.into_owned()),
        _ => Err(io::Error::other("it is not UTF-8 text; save it as UTF-8")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_database_url_in_place_of_a_path_is_not_quoted() {
        for written in ["postgres://shop:hunter2@db/shop", "host=db password=hunter2"] {
            let error = Files::default().read(written.as_ref()).unwrap_err();
            assert!(error.starts_with("cannot read this file") && !error.contains("hunter2"), "{error}");
        }
    }
}
