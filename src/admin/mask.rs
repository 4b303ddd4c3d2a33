//! Hides credentials in stored headers and queries.

use percent_encoding::percent_decode_str;

pub const MASK: &str = "[masked]";

/// A signature counts too: with its body, it is a request that the app would accept.
const TELLING_PARTS: [&str; 16] = [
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
    "assertion",
];

/// Below this length, a credential's text turns up in replies by chance.
const SHORTEST_ECHO: usize = 6;

/// Remembers what it has masked, since a debug page may repeat it.
#[derive(Default)]
pub struct Mask {
    hidden: Vec<String>,
}

impl Mask {
    pub fn header(&mut self, name: &str, value: &str) -> String {
        if names_credential(name) { self.hide(value) } else { self.url(value) }
    }

    /// Masks the query of any URL in the text.
    pub fn url(&mut self, text: &str) -> String {
        let word = |word: &str| match word.split_once('?') {
            Some((path, query)) => format!("{path}?{}", self.query(query)),
            None => word.to_owned(),
        };
        text.split(' ').map(word).collect::<Vec<_>>().join(" ")
    }

    pub fn query(&mut self, query: &str) -> String {
        let pair = |pair: &str| match pair.split_once('=') {
            Some((name, value)) if names_credential(&percent_decode_str(name).decode_utf8_lossy()) => {
                self.hidden.push(percent_decode_str(value).decode_utf8_lossy().into());
                format!("{name}={}", self.hide(value))
            }
            _ => pair.to_owned(),
        };
        query.split('&').map(pair).collect::<Vec<_>>().join("&")
    }

    /// The app's words, without any credential that has been masked so far.
    pub fn reply(&mut self, text: &str) -> String {
        let text = self.url(text);
        let hidden = self.hidden.iter().filter(|value| value.len() >= SHORTEST_ECHO);
        hidden.fold(text, |text, value| text.replace(value, MASK))
    }

    fn hide(&mut self, value: &str) -> String {
        self.hidden.push(value.to_owned());
        // What follows `Bearer` or `session=` is the credential proper.
        let parts = value.split([';', ',']).filter_map(|part| part.trim().split_once([' ', '=']));
        self.hidden.extend(parts.map(|(_, part)| part.to_owned()));
        MASK.to_owned()
    }
}

fn names_credential(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let harmless = name.contains("idempotency") || name.contains("timestamp");
    !harmless && TELLING_PARTS.iter().any(|part| name.contains(part))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_masked_and_the_rest_is_shown() {
        let cases = [
            ("Authorization", "Basic c2hvcDpzM2NyZXQ=", MASK),
            ("cookie", "a=b", MASK),
            ("X-API-KEY", "k", MASK),
            ("x-callback-token", "t", MASK),
            ("Stripe-Signature", "t=1,v1=ab", MASK),
            ("Idempotency-Key", "evt_1", "evt_1"),
            ("X-PPay-Timestamp", "1800000000", "1800000000"),
            ("X-Original-URI", "/hook?id=7&%74oken=abc", "/hook?id=7&%74oken=[masked]"),
        ];
        for (name, value, want) in cases {
            assert_eq!(Mask::default().header(name, value), want, "{name}");
        }
    }

    #[test]
    fn a_reply_that_repeats_a_credential_is_masked() {
        let mut mask = Mask::default();
        mask.header("Authorization", "Bearer hunter2hunter2");
        mask.query("order=5012&key=open%20sesame");
        assert_eq!(mask.reply("bad hunter2hunter2, open sesame for 5012"), "bad [masked], [masked] for 5012");
    }
}
