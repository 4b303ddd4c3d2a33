//! Carries lines to the thread that writes them, so that a slow reader never holds up a request.
//!
//! tracing-appender would bound the lines and not their bytes, allocate for each, and lose them on a descriptor that
//! is non-blocking.

use std::io::{self, ErrorKind, Write};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// Lines beyond this many waiting bytes are dropped.
const CAPACITY: usize = 2 << 20;

/// The pause after a write, in which lines gather without waking the writer.
const BATCH_PAUSE: Duration = Duration::from_millis(5);

pub struct LineQueue {
    state: Mutex<QueueState>,
    filled: Condvar,
    emptied: Condvar,
}

struct QueueState {
    lines: Vec<u8>,
    is_writing: bool,
    dropped: u64,
}

impl LineQueue {
    pub const fn new() -> Self {
        let state = QueueState { lines: Vec::new(), is_writing: false, dropped: 0 };
        Self { state: Mutex::new(state), filled: Condvar::new(), emptied: Condvar::new() }
    }

    fn push(&self, line: &[u8]) {
        let mut state = self.state.lock();
        if state.lines.len() + line.len() > CAPACITY {
            state.dropped += 1;
            return;
        }
        state.lines.extend_from_slice(line);
        if !std::mem::replace(&mut state.is_writing, true) {
            self.filled.notify_one();
        }
    }

    pub fn dropped(&self) -> u64 {
        self.state.lock().dropped
    }

    pub fn wait_until_written(&self, limit: Duration) {
        self.emptied.wait_while_for(&mut self.state.lock(), |state| state.is_writing, limit);
    }

    /// Writes batches for as long as the process lives.
    pub fn write_to(&self, mut output: impl Write) {
        let mut batch = Vec::new();
        let mut reported = 0;
        loop {
            let dropped = self.take(&mut batch);
            let unwritten = write_retrying(&mut output, &batch);
            if !unwritten.is_empty() {
                self.state.lock().dropped += memchr::memchr_iter(b'\n', unwritten).count() as u64;
            } else if dropped > reported {
                tracing::warn!(lines = dropped - reported, "log lines were dropped, since the reader fell behind");
                reported = dropped;
            }
            std::thread::sleep(BATCH_PAUSE);
        }
    }

    /// Waits for lines, and tells how many have been dropped so far.
    fn take(&self, batch: &mut Vec<u8>) -> u64 {
        batch.clear();
        let mut state = self.state.lock();
        if state.lines.is_empty() {
            // A burst may have grown both buffers to megabytes, so they are freed while the log is idle.
            *batch = Vec::new();
            state.lines = Vec::new();
            state.is_writing = false;
            self.emptied.notify_all();
            self.filled.wait_while(&mut state, |state| state.lines.is_empty());
        }
        std::mem::swap(batch, &mut state.lines);
        state.dropped
    }
}

/// The subscriber writes each line with one call.
impl Write for &LineQueue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.push(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Gives what could not be written. Whoever shares the descriptor may have made it non-blocking.
fn write_retrying<'a>(output: &mut impl Write, mut bytes: &'a [u8]) -> &'a [u8] {
    while !bytes.is_empty() {
        match output.write(bytes) {
            Ok(written @ 1..) => bytes = &bytes[written..],
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                std::thread::sleep(BATCH_PAUSE);
            }
            _ => break,
        }
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_queue_drops_whole_lines_and_counts_them() {
        let queue = LineQueue::new();
        let line = [b'x'; 1000];
        (0..CAPACITY / 1000 + 7).for_each(|_| queue.push(&line));
        let mut batch = Vec::new();
        assert_eq!((queue.take(&mut batch), batch.len()), (7, CAPACITY / 1000 * 1000));
        queue.push(b"next\n");
        assert_eq!((queue.take(&mut batch), &batch[..]), (7, &b"next\n"[..]));
    }
}
