//! Sessions are signed with the token and stored nowhere, so every replica honours them, and a new
//! token ends them all.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use subtle::ConstantTimeEq;

use crate::event::Time;
use crate::setting::Secret;

pub const LIFETIME: Duration = Duration::from_hours(12);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Session {
    /// As given at login; it may be empty.
    pub name: String,
    /// Forms carry this, to show that they come from the console's own pages.
    pub csrf: String,
}

impl Session {
    /// The value of a new session's cookie.
    pub fn start(token: &Secret, name: &str, now: Time) -> String {
        let claim = format!("{}.{}", (now + LIFETIME).millis(), URL_SAFE_NO_PAD.encode(name));
        format!("{claim}.{}", sign(token, "session", &claim))
    }

    pub fn resume(token: &Secret, cookie: &str, now: Time) -> Option<Self> {
        let (claim, signature) = cookie.rsplit_once('.')?;
        let (ends, name) = claim.split_once('.').filter(|_| same(signature, &sign(token, "session", claim)))?;
        let name = String::from_utf8(URL_SAFE_NO_PAD.decode(name).ok()?).ok()?;
        (now.millis() < ends.parse().ok()?).then(|| Self { name, csrf: sign(token, "form", claim) })
    }

    /// For a request that has the token in its `Authorization` header.
    pub fn of_bearer(token: &Secret) -> Self {
        Self { name: String::new(), csrf: sign(token, "form", "bearer") }
    }

    pub fn has_issued(&self, form: &[u8]) -> bool {
        form_urlencoded::parse(form).any(|(name, value)| name == "csrf" && same(&value, &self.csrf))
    }

    /// The name for the audit trail.
    pub fn who(&self) -> Option<String> {
        Some(if self.name.is_empty() { "console".into() } else { format!("{} (console)", self.name) })
    }
}

fn sign(token: &Secret, purpose: &str, claim: &str) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(token.expose().as_bytes()).expect("HMAC takes a key of any length");
    URL_SAFE_NO_PAD.encode(mac.chain_update(format!("{purpose}:{claim}")).finalize().into_bytes())
}

fn same(left: &str, right: &str) -> bool {
    left.as_bytes().ct_eq(right.as_bytes()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_holds_only_unaltered_under_its_token_and_within_its_lifetime() {
        let token = Secret::from("token");
        let now = Time::from_seconds(1_800_000_000);
        let cookie = Session::start(&token, "สมชาย", now);
        let last_moment = now + LIFETIME - Duration::from_millis(1);
        assert_eq!(Session::resume(&token, &cookie, last_moment).unwrap().name, "สมชาย");
        assert_eq!(Session::resume(&token, &cookie, now + LIFETIME), None);
        assert_eq!(Session::resume(&"other".into(), &cookie, now), None);
        for index in 0..cookie.len() {
            let mut altered = cookie.clone();
            altered.replace_range(index..=index, if &cookie[index..=index] == "7" { "8" } else { "7" });
            assert_eq!(Session::resume(&token, &altered, now), None, "{altered}");
        }
    }
}
