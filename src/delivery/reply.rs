//! What came of sending a delivery.

use std::time::Duration;

use http::header::LOCATION;
use http::{HeaderMap, Response, StatusCode};

use crate::client::{self, retry_after};
use crate::event::Time;
use crate::route::destination::{Fault, Success};

/// Every event has a successful attempt, so its excerpt adds up on disk.
const SUCCESS_EXCERPT: usize = 80;
const LONGEST_LOCATION: usize = 300;

/// So many bytes of a secret in a row are hidden. Whole secrets alone would miss one that the app
/// has escaped, or cut short as PHP does in a stack trace.
const TELLTALE: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Success,
    Failure,
    /// A 503.
    Unavailable,
    /// The handler may have run, or still be running.
    Unknown,
    /// The app certainly saw nothing.
    NotSent,
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub verdict: Verdict,
    pub status: Option<u16>,
    pub retry_after: Option<Duration>,
    pub detail: String,
    pub excerpt: String,
}

impl Reply {
    /// For an attempt that got no answer.
    pub fn none(verdict: Verdict, detail: impl ToString) -> Self {
        Self { verdict, status: None, retry_after: None, detail: detail.to_string(), excerpt: String::new() }
    }

    /// Reads and judges the app's answer, and keeps none of `secrets` from it.
    pub async fn read<'a>(
        response: Response<client::Reply>,
        success: &Success,
        secrets: impl FnOnce() -> Vec<&'a [u8]>,
    ) -> Self {
        let (head, mut body) = response.into_parts();
        let mut scan = success.scan();
        let ended = pour(&mut body, scan.feeder(&head.headers)).await;
        let fault = scan.fault(head.status);
        let shown = scan.excerpt();
        let secrets = if shown.is_empty() && fault.is_none() { Vec::new() } else { secrets() };
        let (verdict, detail) = match ended {
            Ok(()) => judge(head.status, fault, &head.headers, &secrets),
            Err(error) => (Verdict::Unknown, format!("the reply did not end: {error}")),
        };
        let longest = if verdict == Verdict::Success { SUCCESS_EXCERPT } else { usize::MAX };
        Self {
            verdict,
            status: Some(head.status.as_u16()),
            retry_after: retry_after(&head.headers, Time::now),
            detail,
            excerpt: redact(shown, longest, &secrets),
        }
    }
}

async fn pour(body: &mut client::Reply, mut feed: impl FnMut(&[u8]) -> bool) -> Result<(), client::Error> {
    while let Some(chunk) = body.chunk().await?
        && feed(&chunk)
    {}
    Ok(())
}

fn judge(status: StatusCode, fault: Option<Fault>, headers: &HeaderMap, secrets: &[&[u8]]) -> (Verdict, String) {
    match (fault, status.as_u16(), headers.get(LOCATION)) {
        (None, ..) => (Verdict::Success, String::new()),
        (Some(Fault::Status), 502 | 504, _) => (Verdict::Unknown, "the handler may still have run".into()),
        (Some(Fault::Status), 503, _) => (Verdict::Unavailable, String::new()),
        (Some(Fault::Status), 300..400, Some(location)) => {
            let location = redact(location.as_bytes(), LONGEST_LOCATION, secrets);
            (Verdict::Failure, format!("a redirect, which is never followed, to {location}"))
        }
        (Some(Fault::Status), 300.., _) => (Verdict::Failure, String::new()),
        (Some(fault), ..) => (Verdict::Failure, fault.to_string()),
    }
}

/// Up to `longest` bytes of `text`, with stars in place of secrets.
fn redact(text: &[u8], longest: usize, secrets: &[&[u8]]) -> String {
    let text = &text[..text.len().min(longest.saturating_add(TELLTALE))];
    let mut shown = text.to_vec();
    for secret in secrets.iter().filter(|secret| !secret.is_empty()) {
        let width = secret.len().min(TELLTALE);
        for (at, part) in text.windows(width).enumerate() {
            if memchr::memchr_iter(part[0], secret).any(|start| secret[start..].starts_with(part)) {
                shown[at..at + width].fill(b'*');
            }
        }
    }
    shown.truncate(longest);
    String::from_utf8_lossy(&shown).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_hidden_even_when_cut_or_escaped() {
        let secrets: [&[u8]; 2] = [b"whsec_abcdefgh/ijklmnop", b"k3y"];
        for (text, longest, want) in [
            ("bad whsec_abcdefgh/ijklmnop!", 99, "bad ***********************!"),
            ("verify('whsec_abcdefgh/...')", 99, "verify('***************...')"),
            (r"whsec_abcdefgh\/ijklmnop", 99, r"**************\*********"),
            ("a whsec_abcdefgh/ijklmnop", 5, "a ***"),
            ("k3y, whsec_", 99, "***, whsec_"),
        ] {
            assert_eq!(redact(text.as_bytes(), longest, &secrets), want);
        }
    }
}
