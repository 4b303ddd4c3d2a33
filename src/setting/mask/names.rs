//! What a name tells about its value.

use percent_encoding::percent_decode;

/// A signature counts too: with its body, it is a request that the app would accept.
const CREDENTIAL_PARTS: [&str; 16] = [
    "assertion",
    "auth",
    "bearer",
    "cookie",
    "credential",
    "hash",
    "hmac",
    "jwt",
    "key",
    "pass",
    "pwd",
    "secret",
    "sess",
    "sig",
    "token",
    "verif",
];

/// In lower case and with `_` for punctuation, since apps take `a.b`, `a_b` and `a%5Fb` for the same.
pub(super) fn fold(name: &[u8]) -> String {
    let fold = |byte: u8| if byte.is_ascii_punctuation() || byte == b' ' { b'_' } else { byte.to_ascii_lowercase() };
    percent_decode(name).map(fold).map(char::from).collect()
}

pub(super) fn names_credential(folded_name: &str) -> bool {
    let is_harmless = folded_name.contains("idempotency") || folded_name.contains("timestamp");
    !is_harmless && CREDENTIAL_PARTS.iter().any(|part| folded_name.contains(part))
}

/// Whether a name may be a secret that was pasted in its place, and so must stay out of messages.
pub fn looks_random(name: &str) -> bool {
    let mut words = name.split(|character: char| !character.is_ascii_alphanumeric());
    words.any(|word| word.len() >= 20 || word.len() >= 8 && word.bytes().filter(u8::is_ascii_digit).count() >= 2)
}
