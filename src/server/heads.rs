//! Finds each request's head in the bytes of an HTTP/1 connection. hyper lower-cases header names and
//! will not tell how they were spelled, so intake reads the spelling here.
//!
//! hyper alone decides what is valid and how a body is framed; this only follows along.

use memchr::{memchr, memchr_iter};

/// hyper never reads this far ahead, so a connection that gets here no longer carries HTTP.
const MAX_LOOKAHEAD: usize = 256 * 1024;
const USUAL_SIZE: usize = 4096;

#[derive(Default)]
pub struct HeadTracker {
    /// The head of the request being answered.
    current: Vec<u8>,
    /// What hyper has read from the start of the next head on.
    lookahead: Vec<u8>,
    framing: Framing,
}

/// What the next byte belongs to. `Body` and `Chunk` count the bytes left; the other numbers are a chunk's size.
#[derive(Clone, Copy, Default, PartialEq)]
enum Framing {
    #[default]
    Head,
    Body(u64),
    ChunkSize(u64),
    ChunkExtension(u64),
    /// With its final CR LF.
    Chunk(u64),
    Trailers {
        at_line_start: bool,
    },
    /// The connection no longer carries HTTP.
    Stopped,
}

impl HeadTracker {
    /// Takes every byte that hyper reads.
    pub fn feed(&mut self, bytes: &[u8]) {
        let rest = &bytes[self.skip_body(bytes)..];
        if self.lookahead.len() + rest.len() > MAX_LOOKAHEAD {
            return self.stop();
        }
        self.lookahead.extend_from_slice(rest);
    }

    /// hyper has parsed the next head, and found a body of this length, or else chunks.
    pub fn next_request(&mut self, body_length: Option<u64>) {
        self.current.clear();
        self.current.shrink_to(USUAL_SIZE);
        let mut bytes = std::mem::take(&mut self.lookahead);
        let start = bytes.iter().take_while(|byte| b"\r\n".contains(byte)).count();
        let end = memchr_iter(b'\n', &bytes).filter(|&at| at > start).find_map(|at| match bytes[at + 1..] {
            [b'\n', ..] => Some(at + 2),
            [b'\r', b'\n', ..] => Some(at + 3),
            _ => None,
        });
        let Some(end) = end else { return self.stop() };
        self.current.extend_from_slice(&bytes[start..end]);
        self.framing = match body_length {
            Some(0) => Framing::Head,
            Some(length) => Framing::Body(length),
            None => Framing::ChunkSize(0),
        };
        bytes.drain(..end + self.skip_body(&bytes[end..]));
        bytes.shrink_to(USUAL_SIZE);
        self.lookahead = bytes;
    }

    pub fn stop(&mut self) {
        *self = Self { framing: Framing::Stopped, ..Self::default() };
    }

    /// The current request's header names, as they were sent.
    pub fn names(&self) -> impl Iterator<Item = &[u8]> {
        let lines = memchr_iter(b'\n', &self.current).map(|at| &self.current[at + 1..]);
        lines.filter_map(|line| Some(&line[..memchr(b':', line)?]))
    }

    /// Whether the current request's target has a `#`, which hyper cuts off without a word.
    pub fn has_fragment(&self) -> bool {
        memchr::memchr2(b'#', b'\n', &self.current).is_some_and(|at| self.current[at] == b'#')
    }

    /// How much of the next head has come. Some clients send a stray line end after a body.
    pub fn partial(&self) -> usize {
        if self.lookahead == b"\r\n" { 0 } else { self.lookahead.len() }
    }

    /// Whether the sender is in the middle of a request.
    pub fn expects_more(&self) -> bool {
        self.partial() > 0 || self.is_in_body()
    }

    pub fn is_in_body(&self) -> bool {
        !matches!(self.framing, Framing::Head | Framing::Stopped)
    }

    /// Says how many of `bytes` belong to the current body.
    fn skip_body(&mut self, bytes: &[u8]) -> usize {
        let mut at = 0;
        while let Some(&byte) = bytes.get(at) {
            let span = |left: u64| left.min((bytes.len() - at) as u64);
            let (used, next) = match (self.framing, byte) {
                (Framing::Head, _) => break,
                (Framing::Stopped, _) => return bytes.len(),
                (Framing::Body(left), _) if span(left) == left => (left, Framing::Head),
                (Framing::Body(left), _) => (span(left), Framing::Body(left - span(left))),
                (Framing::Chunk(left), _) if span(left) == left => (left, Framing::ChunkSize(0)),
                (Framing::Chunk(left), _) => (span(left), Framing::Chunk(left - span(left))),
                (Framing::ChunkSize(size), _) => match char::from(byte).to_digit(16) {
                    Some(digit) => (1, Framing::ChunkSize(size << 4 | u64::from(digit))),
                    None => (0, Framing::ChunkExtension(size)),
                },
                (Framing::ChunkExtension(0), b'\n') => (1, Framing::Trailers { at_line_start: true }),
                (Framing::ChunkExtension(size), b'\n') => (1, Framing::Chunk(size.saturating_add(2))),
                (Framing::Trailers { at_line_start: true }, b'\n') => (1, Framing::Head),
                (same @ Framing::ChunkExtension(_), _) | (same @ Framing::Trailers { .. }, b'\r') => (1, same),
                (Framing::Trailers { .. }, _) => (1, Framing::Trailers { at_line_start: byte == b'\n' }),
            };
            at += used as usize;
            self.framing = next;
        }
        at
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Bodies are made of what would mislead a reader that lost its place.
    fn request(rng: &mut fastrand::Rng) -> (Vec<String>, Option<u64>, String, String) {
        let names: Vec<_> = (0..rng.usize(..4)).map(|_| (0..5).map(|_| rng.alphabetic()).collect::<String>()).collect();
        let end = if rng.bool() { "\r\n" } else { "\n" };
        let lines: String = names.iter().map(|name| format!("{name}: a:b{end}")).collect();
        let head = format!("{}POST /a:b HTTP/1.1{end}{lines}{end}", end.repeat(rng.usize(..2)));
        let decoy =
            |rng: &mut fastrand::Rng| "0\r\n\r\nGET / HTTP/1.1\r\nDecoy: 1\r\n\r\n"[..rng.usize(1..33)].to_owned();
        match rng.u8(..3) {
            0 => (names, Some(0), head, String::new()),
            1 => {
                let body = decoy(rng);
                (names, Some(body.len() as u64), head, body)
            }
            _ => {
                let chunks =
                    (0..rng.usize(..3)).map(|_| decoy(rng)).map(|it| format!("{:03X};a=1\r\n{it}\r\n", it.len()));
                let chunks: String = chunks.collect();
                (names, None, head, format!("{chunks}0\r\n{}\r\n", "Sum: 1\r\n".repeat(rng.usize(..3))))
            }
        }
    }

    #[test]
    fn each_head_is_found_however_the_bytes_are_split() {
        for seed in 0..2000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let requests: Vec<_> = (0..5).map(|_| request(&mut rng)).collect();
            let wire: String = requests.iter().map(|(_, _, head, body)| format!("{head}{body}")).collect();
            let mut heads = HeadTracker::default();
            let mut fed = 0;
            let mut start = 0;
            for (names, length, head, body) in &requests {
                while fed < start + head.len() {
                    let end = wire.len().min(fed + rng.usize(1..=1 << (seed % 9)));
                    heads.feed(&wire.as_bytes()[fed..end]);
                    fed = end;
                }
                heads.next_request(*length);
                assert!(heads.names().eq(names.iter().map(String::as_bytes)), "seed {seed}");
                start += head.len() + body.len();
            }
            heads.feed(&wire.as_bytes()[fed..]);
            assert!(!heads.expects_more(), "seed {seed}");
        }
    }
}
