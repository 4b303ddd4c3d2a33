//! Headers that the config adds to tollhook's requests.

use std::collections::BTreeMap;

use http::{HeaderMap, HeaderName, HeaderValue};

use super::{Files, Problems, SecretSource, TextOr};

/// A header's value: text, `{env: NAME}` or `{file: PATH}`.
pub type HeaderText = TextOr<String, SecretSource>;

/// These frame the request or number the attempt, so no setting may change them.
const RESERVED_HEADERS: [&str; 7] =
    ["connection", "content-length", "expect", "transfer-encoding", "upgrade", "tollhook-event-id", "tollhook-attempt"];

#[derive(Clone, Debug)]
pub struct ExtraHeader {
    /// As the config spells it.
    pub name: String,
    /// Marked as sensitive if it is a secret.
    pub value: HeaderValue,
}

impl ExtraHeader {
    pub fn new(name: String, text: HeaderText, files: &Files) -> Result<Self, String> {
        let parsed = HeaderName::try_from(&name).map_err(|_| "a header's name is letters, digits and `-`")?;
        if RESERVED_HEADERS.contains(&parsed.as_str()) {
            return Err("tollhook sets this header itself; remove it".into());
        }
        let value = match &text {
            HeaderText::Text(text) => HeaderValue::from_str(text.trim()),
            HeaderText::Map(source) => HeaderValue::from_str(source.read(files)?.expose()),
        };
        let mut value = value.map_err(|_| "a header's value is one line, with no control characters")?;
        value.set_sensitive(matches!(text, HeaderText::Map(_)));
        Ok(Self { name, value })
    }
}

/// The headers that are written under `key`.
pub fn header_map(
    key: &str,
    written: BTreeMap<String, HeaderText>,
    files: &Files,
    problems: &mut Problems,
) -> Option<HeaderMap> {
    let parse = |(name, text): (String, HeaderText)| {
        let header = problems.check(&format!("{key}.{name}"), ExtraHeader::new(name, text, files))?;
        Some((header.name.parse().ok()?, header.value))
    };
    let headers: Vec<Option<(_, HeaderValue)>> = written.into_iter().map(parse).collect();
    headers.into_iter().collect::<Option<Vec<_>>>().map(HeaderMap::from_iter)
}
