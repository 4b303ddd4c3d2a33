//! Reads a body within its limits of size, time and memory.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame};
use tokio::time::{Instant, sleep_until};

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
    let mut arrived = body.frame().now_or_never().map(plain);
    if let Some(Some(Ok(frame))) = &arrived
        && let Some(piece) =
            frame.data_ref().filter(|piece| body.is_end_stream() && piece.len() <= limit.min(FREE_SIZE))
    {
        return Ok((piece.clone(), None));
    }
    let (started, mut share) = (Instant::now(), budget.share(limit));
    loop {
        let deadline = started + READ_TIME + Duration::from_secs((share.length() / BYTES_A_SECOND) as u64);
        let next = match arrived.take() {
            Some(next) => next,
            None => tokio::select! {
                biased;
                next = body.frame() => plain(next),
                () = share.lost() => return Err(Denial::Busy),
                () = sleep_until(deadline) => return Err(Denial::TooSlow),
            },
        };
        let Some(frame) = next else { return Ok((share.finish()?, Some(share))) };
        if let Ok(piece) = frame?.into_data() {
            share.add(&piece)?;
            // Those that have lost their room must run before their connections' buffers are freed.
            if budget.is_crowded() {
                tokio::task::yield_now().await;
            }
        }
    }
}

fn plain<E>(next: Option<Result<Frame<Bytes>, E>>) -> Option<Result<Frame<Bytes>, Denial>> {
    next.map(|frame| frame.map_err(|_| Denial::Broken))
}

#[cfg(test)]
mod tests {
    use futures_util::{StreamExt, stream};
    use http_body_util::StreamBody;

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
