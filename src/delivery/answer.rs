//! Copies the app's reply as it is read, for the provider.

use http::HeaderMap;
use http::header::CONNECTION;
use http::response::Parts;

use crate::event::Answer;

/// A longer reply is judged like any other, and is not passed on.
const LONGEST_COPIED: usize = 1 << 20;

/// These describe one connection or one moment, so the server writes its own.
const NOT_COPIED: [&str; 9] = [
    "connection",
    "content-length",
    "date",
    "keep-alive",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// Holds nothing if no answer is wanted, or once the body has grown too long.
pub struct AnswerCopy(Option<Vec<u8>>);

impl AnswerCopy {
    pub const UNWANTED: Self = Self(None);
    pub const WANTED: Self = Self(Some(Vec::new()));

    /// Tells whether it wants more.
    pub fn feed(&mut self, piece: &[u8]) -> bool {
        self.0.take_if(|body| body.len() + piece.len() > LONGEST_COPIED);
        self.0.as_mut().map(|body| body.extend_from_slice(piece)).is_some()
    }

    pub fn finish(self, head: &Parts) -> Option<Box<Answer>> {
        let body = self.0?.into();
        let headers = head.headers.iter().filter(|(name, _)| is_end_to_end(name.as_str(), &head.headers)).collect();
        Some(Box::new(Answer { status: head.status.as_u16(), headers, body }))
    }
}

fn is_end_to_end(name: &str, headers: &HeaderMap) -> bool {
    let lists = headers.get_all(CONNECTION).into_iter().filter_map(|value| value.to_str().ok());
    !NOT_COPIED.contains(&name)
        && !lists.flat_map(|list| list.split(',')).any(|it| it.trim().eq_ignore_ascii_case(name))
}
