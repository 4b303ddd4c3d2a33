//! A route's signature scheme, with its secrets.

use std::time::Duration;

use crate::event::{Request, SecretId, Time};
use crate::setting::{Problems, Secret, SecretSource};
use crate::signature::{Key, NoSecret, Rejection, Scheme};

#[derive(Clone, Debug)]
pub struct Verifier {
    pub scheme: Scheme,
    pub tolerance: Duration,
    keys: Vec<Key>,
    sign_with: Option<Key>,
}

impl Verifier {
    pub(super) fn new(
        scheme: Scheme,
        tolerance: Duration,
        sources: &[SecretSource],
        sign_with: Option<Secret>,
        problems: &mut Problems,
    ) -> Self {
        let keys = sources.iter().enumerate();
        let keys =
            keys.filter_map(|(index, source)| problems.check(&format!("secrets.{index}"), read(&scheme, source)));
        let keys = keys.collect();
        let sign_with =
            sign_with.and_then(|secret| problems.check("delivery.sign_with", scheme.key("sign_with".into(), secret)));
        Self { scheme, tolerance, keys, sign_with }
    }

    /// Empty only when every secret has gone since start-up.
    pub fn keys(&self) -> &[Key] {
        &self.keys
    }

    pub fn verify(&self, request: &Request, now: Time) -> Result<&Key, Rejection> {
        self.scheme.verify(&self.keys, request)?.within(self.tolerance, now)
    }

    /// Goes by the secret's value, which rotation moves from one source to another.
    pub(super) fn signing_key(&self, verified_by: Option<&SecretId>) -> Result<&Key, NoSecret> {
        let same = |mark: &SecretId| self.keys.iter().find(|key| key.mark.fingerprint == mark.fingerprint);
        self.sign_with.as_ref().or(verified_by.and_then(same)).or(self.keys.first()).ok_or(NoSecret)
    }
}

fn read(scheme: &Scheme, source: &SecretSource) -> Result<Key, String> {
    let secret = source.read().map_err(|error| error.to_string())?;
    scheme.key(source.to_string().into(), secret).map_err(|error| format!("{source}: {error}"))
}
