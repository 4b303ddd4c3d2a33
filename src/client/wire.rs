//! The stream under a connection, for what hyper cannot do: send a raw target, read an answer after a write has failed,
//! keep its buffer small, and give the stream back in mid-reply.

use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf, empty};

use super::Stream;

/// hyper doubles its buffer whenever a read fills it, so each of these is one byte short of a buffer's size.
const NARROW_READ: u64 = (8 << 10) - 1;
const WIDE_READ: u64 = (32 << 10) - 1;
/// A server may send informational heads without end.
const LONGEST_RECORDING: usize = 16 << 10;

/// An extension of a request, which has the start of its reply recorded. hyper does not tell how far it has got in a
/// body of unknown length, so only then can such a body be taken out of its hands.
#[derive(Clone)]
pub struct Record;

pub struct Wire {
    stream: Box<dyn Stream>,
    /// Goes out in place of as many of the next bytes that are written.
    overwrite: Bytes,
    /// All that the server sent has been read.
    has_ended: bool,
    pub cap: Arc<ReadCap>,
}

/// How much one read of a [`Wire`] may give. It begins narrow.
pub struct ReadCap {
    bytes: AtomicU64,
    released: Mutex<Option<Box<dyn Stream>>>,
    /// While it is set, it gets all that is read.
    pub recording: Mutex<Option<Vec<u8>>>,
}

impl ReadCap {
    pub fn widen(&self) {
        self.bytes.store(WIDE_READ, Relaxed);
    }

    /// Nothing more is read, and the stream is kept when hyper drops the wire.
    pub fn stop(&self) {
        self.bytes.store(0, Relaxed);
    }

    pub fn take_stream(&self) -> Option<Box<dyn Stream>> {
        self.released.lock().take()
    }
}

impl Wire {
    pub fn new(stream: Box<dyn Stream>, overwrite: Bytes) -> Self {
        let cap =
            Arc::new(ReadCap { bytes: NARROW_READ.into(), released: Mutex::default(), recording: Mutex::default() });
        Self { stream, overwrite, has_ended: false, cap }
    }

    /// A server that refuses an upload answers and closes without reading on. Its answer can still be read, so until
    /// then a write that it refuses counts as `done`.
    fn defer_failure<T>(&self, outcome: Poll<io::Result<T>>, done: impl FnOnce() -> T) -> Poll<io::Result<T>> {
        let is_closed = |error: &io::Error| matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset);
        Poll::Ready(match ready!(outcome) {
            Err(error) if is_closed(&error) && !self.has_ended => Ok(done()),
            outcome => outcome,
        })
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        if self.cap.bytes.load(Relaxed) == 0 {
            *self.cap.released.lock() = Some(std::mem::replace(&mut self.stream, Box::new(empty())));
        }
    }
}

impl AsyncRead for Wire {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let cap @ 1.. = self.cap.bytes.load(Relaxed) else { return Poll::Pending };
        let (room, filled) = (buf.remaining(), buf.filled().len());
        let outcome = ready!(Pin::new(&mut (&mut self.stream).take(cap)).poll_read(cx, buf));
        self.has_ended |= room > 0 && buf.remaining() == room;
        self.cap.recording.lock().take_if(|recording| {
            recording.extend_from_slice(&buf.filled()[filled..]);
            recording.len() > LONGEST_RECORDING
        });
        Poll::Ready(outcome)
    }
}

impl AsyncWrite for Wire {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        let wire = self.get_mut();
        let replaced = wire.overwrite.len().min(buf.len());
        let bytes = if replaced == 0 { buf } else { &wire.overwrite[..replaced] };
        let outcome = Pin::new(&mut wire.stream).poll_write(cx, bytes);
        let written = ready!(wire.defer_failure(outcome, || bytes.len()))?;
        wire.overwrite.advance(written.min(replaced));
        Poll::Ready(Ok(written))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if !self.overwrite.is_empty() {
            return self.poll_write(cx, bufs.iter().find(|buf| !buf.is_empty()).map_or(&[], |buf| buf));
        }
        let outcome = Pin::new(&mut self.stream).poll_write_vectored(cx, bufs);
        self.defer_failure(outcome, || bufs.iter().map(|buf| buf.len()).sum())
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let outcome = Pin::new(&mut self.stream).poll_flush(cx);
        self.defer_failure(outcome, || ())
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
