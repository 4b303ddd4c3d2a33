//! A request that a person saved: as HTTP text, or as JSON with `headers` and `body`.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, bail, ensure};
use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use http::Uri;
use serde::Deserialize;

use crate::event::Request;
use crate::setting::List;
use crate::signature::header_name;

/// As many as the listener takes. The limit bounds the search, which tries every header as the signature.
const MAX_HEADERS: usize = 100;
const FORMS: &str = "save the request's header lines, an empty line and its body; or JSON with `headers` and `body`";

pub struct Capture {
    request: Request,
    /// The path and query.
    pub target: String,
    url: Option<String>,
}

#[derive(Deserialize)]
struct JsonCapture {
    method: Option<String>,
    url: Option<String>,
    headers: BTreeMap<String, List<String>>,
    #[serde(alias = "content")]
    body: String,
}

impl Capture {
    pub fn parse(file: &[u8]) -> Result<Self> {
        let recoded;
        let file = match Encoding::for_bom(file) {
            Some((encoding, _)) if encoding != UTF_8 => {
                recoded = encoding.decode(file).0;
                recoded.as_bytes()
            }
            found => &file[found.map_or(0, |(_, length)| length)..],
        };
        let file = file.trim_ascii_start();
        let mut capture = if file.starts_with(b"{") { Self::from_json(file) } else { Self::from_text(file) }?;
        ensure!(capture.request.headers.iter().count() <= MAX_HEADERS, "it has more than {MAX_HEADERS} headers");
        capture.request.query = capture.target.split_once('?').map(|(_, query)| query.into());
        let request = &capture.request;
        ensure!(!request.body.is_empty() || request.query.is_some(), "it has no body; {FORMS}");
        Ok(capture)
    }

    fn from_json(file: &[u8]) -> Result<Self> {
        // The parser's own message may quote the file, which may hold a token.
        let saved: JsonCapture = serde_json::from_slice(file).map_err(|error| {
            if error.is_data() {
                anyhow!("it has no headers or no body as text; {FORMS}")
            } else {
                anyhow!("line {} is not valid JSON", error.line())
            }
        })?;
        let lines = saved.headers.iter().flat_map(|(name, values)| values.0.iter().map(move |value| (name, value)));
        let lines = lines.filter(|(name, value)| header_name(name).is_ok() && !value.contains('\n'));
        let request = Request {
            path: None,
            answer: None,
            method: saved.method.unwrap_or("POST".into()),
            query: None,
            headers: lines.collect(),
            body: saved.body.into(),
        };
        let target = saved.url.as_ref().and_then(|url| Some(url.parse::<Uri>().ok()?.path_and_query()?.to_string()));
        Ok(Self { request, target: target.unwrap_or("/".into()), url: saved.url })
    }

    fn from_text(file: &[u8]) -> Result<Self> {
        let mut method = "POST";
        let mut target = "/";
        let mut headers = Vec::new();
        let mut rest = file;
        for (line, number) in file.split_inclusive(|&byte| byte == b'\n').zip(1..) {
            rest = &rest[line.len()..];
            let line = line.trim_ascii();
            if line.is_empty() {
                break;
            }
            let header = memchr::memchr(b':', line).map(|colon| (&line[..colon], line[colon + 1..].trim_ascii()));
            let header = header.and_then(|(name, value)| Some((header_name(str::from_utf8(name).ok()?).ok()?, value)));
            let mut words = str::from_utf8(line).unwrap_or_default().split_whitespace();
            match (header, words.next(), words.next()) {
                (Some(header), ..) => headers.push(header),
                (None, Some(first), Some(second)) if number == 1 => (method, target) = (first, second),
                _ => bail!("line {number} is not a header; {FORMS}"),
            }
        }
        let body = Bytes::copy_from_slice(rest);
        let request = Request {
            method: method.into(),
            path: None,
            answer: None,
            query: None,
            headers: headers.into_iter().collect(),
            body,
        };
        Ok(Self { request, target: target.into(), url: None })
    }

    /// The URL that the provider used. Where the capture has none, it is taken to be HTTPS, which providers require.
    pub fn url(&self) -> Option<String> {
        let host = || str::from_utf8(self.request.headers.get("host")?).ok();
        self.url.clone().or_else(|| Some(format!("https://{}{}", host()?, self.target)))
    }

    /// The request with each body that the provider may have sent, since saving a file adds white
    /// space and changes line endings.
    pub fn variants(&self) -> impl Iterator<Item = Request> {
        let saved = &self.request.body[..];
        let mut bodies = vec![saved.to_vec(), saved.trim_ascii().to_vec()];
        if let Ok(text) = str::from_utf8(saved) {
            let unix = text.trim_ascii().replace("\r\n", "\n");
            let trimmed = Vec::from_iter(unix.lines().map(str::trim_ascii_end)).join("\n");
            let windows = unix.replace('\n', "\r\n");
            bodies.extend(
                [format!("{unix}\n"), format!("{windows}\r\n"), unix, windows, trimmed].map(String::into_bytes),
            );
        }
        let distinct: Vec<_> = (0..bodies.len()).filter(|&index| !bodies[..index].contains(&bodies[index])).collect();
        distinct.into_iter().map(move |index| Request { body: bodies[index].clone().into(), ..self.request.clone() })
    }
}
