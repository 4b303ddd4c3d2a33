//! The app's answer to an event, for a provider that acts on it.

use bytes::Bytes;

use super::Headers;

/// A successful reply, without the headers that belong to its connection.
#[derive(Clone, PartialEq)]
pub struct Answer {
    pub status: u16,
    pub headers: Headers,
    pub body: Bytes,
}

impl Answer {
    /// A longer body goes only to those who wait for it at that moment.
    pub const LONGEST_KEPT: usize = 64 << 10;
}

/// The body may hold personal data, so it is left out.
impl std::fmt::Debug for Answer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} with a body of {} bytes", self.status, self.body.len())
    }
}
