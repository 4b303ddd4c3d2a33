//! Reads a body within its limits of size, time and memory.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body;
use tokio::time::{Instant, timeout_at};

use super::Denial;
use super::budget::{Budget, Share};

const READ_TIME: Duration = Duration::from_secs(10);
/// A body earns another second with this many bytes.
const BYTES_A_SECOND: usize = 256 << 10;
/// A body this small that comes in one piece is already in its connection's buffer, and costs nothing more.
const FREE_SIZE: usize = 32 << 10;

pub(super) async fn read(
    mut body: impl Body<Data = Bytes> + Unpin,
    limit: usize,
    budget: &Arc<Budget>,
) -> Result<(Bytes, Option<Share>), Denial> {
    let started = Instant::now();
    let (mut share, mut length) = (None::<Share>, 0);
    while !body.is_end_stream() {
        let deadline = started + READ_TIME + Duration::from_secs((length / BYTES_A_SECOND) as u64);
        let Some(frame) = timeout_at(deadline, body.frame()).await.map_err(|_| Denial::TooSlow)? else { break };
        let Ok(piece) = frame.map_err(|_| Denial::Broken)?.into_data() else { continue };
        if share.is_none() && body.is_end_stream() && piece.len() <= limit.min(FREE_SIZE) {
            return Ok((piece, None));
        }
        length = share.get_or_insert_with(|| budget.share(limit)).add(&piece)?;
    }
    Ok((share.as_mut().map_or(Ok(Bytes::new()), Share::finish)?, share))
}

#[cfg(test)]
mod tests {
    use futures_util::{StreamExt, stream};
    use http_body_util::StreamBody;
    use hyper::body::Frame;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_body_must_keep_to_its_size_and_its_time() {
        const LIMIT: usize = 5 << 20;
        // Pieces, their size, the milliseconds before each, and the result.
        let cases = [
            (9, 1, 1000, Ok(9)),
            (11, 1, 1000, Err(Denial::TooSlow)),
            (20, BYTES_A_SECOND, 1400, Ok(LIMIT)),
            (20, BYTES_A_SECOND, 1600, Err(Denial::TooSlow)),
            (1, LIMIT + 1, 0, Err(Denial::TooLarge)),
            (21, BYTES_A_SECOND, 0, Err(Denial::TooLarge)),
            (0, 0, 0, Ok(0)),
        ];
        for (pieces, size, pause, want) in cases {
            let frames = stream::iter(0..pieces).then(|_| async move {
                tokio::time::sleep(Duration::from_millis(pause)).await;
                Ok::<_, ()>(Frame::data(Bytes::from(vec![0; size])))
            });
            let got = read(StreamBody::new(Box::pin(frames)), LIMIT, &Arc::default()).await;
            assert_eq!(got.map(|(body, _)| body.len()), want, "{pieces} pieces of {size} bytes, {pause} ms apart");
        }
    }
}
