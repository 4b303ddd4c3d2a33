//! The body of a long download, copied from socket to socket.
//!
//! hyper's two connections hold about 50 KiB whatever their buffers are set to, which thousands of slow readers cannot
//! each have. A body of known length needs no framing, so both are dropped once the head has passed.

use std::io::{self, ErrorKind};
use std::time::Duration;

use hyper::body::Body;
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

use crate::budget::PagePermit;
use crate::client::{Error, ReplyBody, Stream};

const BUFFER: usize = 4 << 10;
/// With the socket and the state of the copy.
const RELAY_BYTES: usize = BUFFER + (1 << 10);

pub struct Relay {
    /// What came with the head.
    start: Vec<u8>,
    app: Box<dyn Stream>,
    /// How much is still to be read from the app.
    rest: u64,
    silence: Duration,
    permit: PagePermit,
}

impl Relay {
    pub(super) fn new(body: ReplyBody, mut permit: PagePermit, silence: Duration) -> Result<Self, Error> {
        let length = body.size_hint().lower();
        let (start, app) = body.into_stream()?;
        permit.memory.resize(RELAY_BYTES + start.len());
        Ok(Self { rest: length - start.len() as u64, start, app, silence, permit })
    }

    /// What it holds of the budget for most of its life.
    pub fn bytes(&self) -> usize {
        RELAY_BYTES
    }

    pub async fn run(&mut self, visitor: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        visitor.write_all(&std::mem::take(&mut self.start)).await?;
        self.permit.memory.resize(RELAY_BYTES);
        let mut buffer = vec![0; BUFFER];
        let mut app = (&mut self.app).take(self.rest);
        while app.limit() > 0 {
            // TLS would else keep what it has been given, up to a buffer of its own.
            visitor.flush().await?;
            match timeout(self.silence, app.read(&mut buffer)).await?? {
                0 => return Err(ErrorKind::UnexpectedEof.into()),
                length => visitor.write_all(&buffer[..length]).await?,
            }
        }
        visitor.flush().await
    }
}
