//! A route's signature scheme, with its secrets.

use std::time::Duration;

use crate::event::{Request, SecretId, Time};
use crate::setting::{Files, Problems, Secret, SecretSource};
use crate::signature::{NoSecret, Rejection, Scheme, SigningKey};

#[derive(Clone, Debug)]
pub struct Verifier {
    pub scheme: Scheme,
    pub tolerance: Duration,
    keys: Vec<SigningKey>,
    sign_with: Option<SigningKey>,
}

impl Verifier {
    pub(super) fn new(
        scheme: Scheme,
        tolerance: Duration,
        sources: &[SecretSource],
        sign_with: Option<Secret>,
        files: &Files,
        problems: &mut Problems,
    ) -> Self {
        let keys = sources.iter().enumerate();
        let keys = keys
            .filter_map(|(index, source)| problems.check(&format!("secrets.{index}"), read(&scheme, source, files)));
        let keys = keys.collect();
        let sign_with =
            sign_with.and_then(|secret| problems.check("delivery.sign_with", scheme.key("sign_with".into(), secret)));
        Self { scheme, tolerance, keys, sign_with }
    }

    /// Empty only when every secret has gone since start-up.
    pub fn keys(&self) -> &[SigningKey] {
        &self.keys
    }

    pub fn verify(&self, request: &Request, now: Time) -> Result<&SigningKey, Rejection> {
        self.scheme.verify(&self.keys, request)?.within(self.tolerance, now)
    }

    /// The key for a delivery. The one that verified it is found by fingerprint, since rotation moves a secret between sources.
    pub(super) fn signing_key(&self, verified_by: Option<&SecretId>) -> Result<&SigningKey, NoSecret> {
        let same = |id: &SecretId| self.keys.iter().find(|key| key.id.fingerprint == id.fingerprint);
        self.sign_with.as_ref().or(verified_by.and_then(same)).or(self.keys.first()).ok_or(NoSecret)
    }
}

fn read(scheme: &Scheme, source: &SecretSource, files: &Files) -> Result<SigningKey, String> {
    let secret = source.read(files)?;
    scheme.key(source.to_string().into(), secret).map_err(|error| format!("{source}: {error}"))
}
