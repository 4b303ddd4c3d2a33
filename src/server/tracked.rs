//! An HTTP/1 connection's stream, which reports the progress of reads and writes to the connection's state.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::state::ConnectionState;

/// Thousands of unfinished heads above this size would fill the memory, so only so many may wait at once.
/// Few real heads are this large, and fewer still arrive slowly.
const LARGE_HEAD: usize = 8 * 1024;
static LARGE_UNFINISHED_HEADS: Semaphore = Semaphore::const_new(256);

pub struct TrackedStream<S> {
    pub stream: S,
    state: Arc<ConnectionState>,
    large_head: Option<SemaphorePermit<'static>>,
    is_write_blocked: bool,
}

impl<S> TrackedStream<S> {
    pub fn new(stream: S, state: Arc<ConnectionState>) -> Self {
        Self { stream, state, large_head: None, is_write_blocked: false }
    }

    fn note_write<T>(&mut self, outcome: Poll<T>) -> Poll<T> {
        if outcome.is_pending() != self.is_write_blocked {
            self.is_write_blocked = outcome.is_pending();
            self.state.set_write_blocked(self.is_write_blocked);
        }
        outcome
    }

    fn note_wait(&mut self, partial: usize) -> io::Result<()> {
        if partial > 0 {
            self.state.await_head();
        }
        if partial <= LARGE_HEAD {
            self.large_head = None;
        } else if self.large_head.is_none() {
            self.large_head = Some(LARGE_UNFINISHED_HEADS.try_acquire().map_err(io::Error::other)?);
        }
        Ok(())
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for TrackedStream<S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let Self { stream, state, .. } = &mut *self;
        let mut heads = state.heads.lock();
        let outcome = heads.poll_read(stream, cx, buf);
        let partial_head = heads.partial();
        drop(heads);
        if outcome.is_pending() {
            self.note_wait(partial_head)?;
        } else {
            self.state.note_traffic();
        }
        outcome
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for TrackedStream<S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        let outcome = Pin::new(&mut self.stream).poll_write(cx, buf);
        self.state.note_traffic();
        self.note_write(outcome)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let outcome = Pin::new(&mut self.stream).poll_write_vectored(cx, bufs);
        self.note_write(outcome)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let outcome = Pin::new(&mut self.stream).poll_flush(cx);
        self.note_write(outcome)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
