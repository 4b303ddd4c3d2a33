//! Keys whose text was lost to damage. The event is written anew with the index's digests in their
//! place, so that a rebuilt index has them too.

use smallvec::SmallVec;

use super::row::KeyDigest;
use crate::event::Metadata;

const PREFIX: &str = "digest:";

pub fn to_keys(digests: &[KeyDigest]) -> Vec<String> {
    digests.iter().map(|digest| format!("{PREFIX}{}", hex::encode(digest.0))).collect()
}

/// None unless the keys are from [`to_keys`]. No request can pass for such an event: a verified one
/// has a secret, and the keys of an unsigned one end in its body's hash.
pub fn digests(metadata: &Metadata) -> Option<SmallVec<[KeyDigest; 1]>> {
    if metadata.secret.is_some() || metadata.alias.is_some() {
        return None;
    }
    let digest = |key: &String| hex::FromHex::from_hex(key.strip_prefix(PREFIX)?).ok().map(KeyDigest);
    metadata.keys.iter().map(digest).collect()
}
