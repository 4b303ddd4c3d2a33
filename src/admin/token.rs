//! The admin token: the config's, or else one that is generated into a file.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use http::header::AUTHORIZATION;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::config::Config;
use crate::setting::{Secret, read_text};
use crate::telemetry::log::Throttle;

/// The generated token's name in the store's directory.
const FILE_NAME: &str = "admin.token";

pub fn file(store_directory: &Path) -> PathBuf {
    store_directory.join(FILE_NAME)
}

pub fn read(file: &Path) -> io::Result<Secret> {
    match read_text(file)?.trim() {
        "" => Err(io::Error::other("it is empty; delete it to get a new token")),
        token => Ok(token.into()),
    }
}

/// The file is read every time: deleting it changes the token, and one that could not be written
/// on a full disk is tried again.
pub fn load(config: &Config) -> io::Result<Secret> {
    if let Some(token) = &config.admin.token {
        return Ok(token.clone());
    }
    let file = file(&config.store.path);
    match read(&file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            generate(&config.store.path).and_then(|()| read(&file))
        }
        token => token,
    }
}

pub fn random() -> io::Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(io::Error::other)?;
    Ok(hex::encode(bytes))
}

/// None locks everyone out.
pub(super) async fn current(config: Arc<Config>) -> Option<Secret> {
    tokio::task::spawn_blocking(move || load(&config).ok()).await.ok()?
}

/// The file appears whole or not at all, and of replicas that share it, the first one wins.
fn generate(directory: &Path) -> io::Result<()> {
    let token = random()?;
    DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    let draft = directory.join(format!("{FILE_NAME}.{:08x}", fastrand::u32(..)));
    let mut out = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?;
    let written = writeln!(out, "{token}").and_then(|()| out.sync_all());
    let linked = written.and_then(|()| fs::hard_link(&draft, file(directory)));
    fs::remove_file(draft)?;
    linked.or_else(|error| if error.kind() == io::ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })
}

/// Compares digests, so that the time taken tells nothing of the token's length either.
pub(super) fn matches(token: &Secret, offered: &[u8]) -> bool {
    static WRONG_TOKENS: Throttle = Throttle::new(5, Duration::from_mins(1));
    let (wanted, offered) = (Sha256::digest(token.expose()), Sha256::digest(offered.trim_ascii()));
    let matches = bool::from(wanted.as_slice().ct_eq(offered.as_slice()));
    if !matches && let Some(held) = WRONG_TOKENS.allow() {
        tracing::warn!(held, "a wrong admin token was refused");
    }
    matches
}

pub(super) fn is_borne(token: &Secret, headers: &HeaderMap) -> bool {
    let parts = headers.get(AUTHORIZATION).and_then(|value| value.as_bytes().split_at_checked("Bearer ".len()));
    parts.is_some_and(|(scheme, offered)| scheme.eq_ignore_ascii_case(b"Bearer ") && matches(token, offered))
}
