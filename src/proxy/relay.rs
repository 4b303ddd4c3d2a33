//! The body of a long download or an event stream, copied from socket to socket.
//!
//! hyper's two connections hold about 50 KiB whatever their buffers are set to, which thousands of slow readers cannot
//! each have. So both are dropped once the head has passed.

use std::io::{self, ErrorKind};
use std::time::Duration;

use bytes::Buf;
use http::Version;
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

use crate::budget::PagePermit;
use crate::client::{Framing, RawBody};

const BUFFER: usize = 4 << 10;

pub struct Relay {
    body: RawBody,
    silence: Duration,
    permit: PagePermit,
}

impl Relay {
    /// What it holds of the budget for most of its life: its buffer, its socket and the state of the copy.
    pub const BYTES: usize = BUFFER + (1 << 10);

    pub(super) fn new(body: RawBody, mut permit: PagePermit, silence: Duration) -> Self {
        permit.memory.resize(Self::BYTES + body.start.bytes.capacity());
        Self { body, silence, permit }
    }

    /// `version` is that of the request, by which hyper has chosen the framing that the head announces.
    pub async fn run(&mut self, visitor: &mut (impl AsyncWrite + Unpin), version: Version) -> io::Result<()> {
        let mut framing = self.body.start.framing;
        let in_chunks = version == Version::HTTP_11 && !matches!(framing, Framing::Length(_));
        send(visitor, &std::mem::take(&mut self.body.start.bytes), in_chunks).await?;
        self.permit.memory.resize(Self::BYTES);
        let mut buffer = vec![0; BUFFER];
        while framing != Framing::Ended {
            let length = match timeout(self.silence, self.body.rest.read(&mut buffer)).await?? {
                0 if framing == Framing::UntilClose => break,
                0 => return Err(ErrorKind::UnexpectedEof.into()),
                length => framing.decode(&mut buffer[..length])?,
            };
            send(visitor, &buffer[..length], in_chunks).await?;
        }
        send(visitor, if in_chunks { b"0\r\n\r\n" } else { b"" }, false).await
    }
}

async fn send(visitor: &mut (impl AsyncWrite + Unpin), bytes: &[u8], as_chunk: bool) -> io::Result<()> {
    // An empty chunk would end the body.
    if as_chunk && !bytes.is_empty() {
        let size = format!("{:x}\r\n", bytes.len());
        visitor.write_all_buf(&mut Buf::chain(size.as_bytes(), bytes).chain(&b"\r\n"[..])).await?;
    } else {
        visitor.write_all(bytes).await?;
    }
    // TLS would else keep what it has been given, up to a buffer of its own.
    visitor.flush().await
}
