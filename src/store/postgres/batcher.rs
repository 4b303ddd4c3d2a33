//! Gathers calls that come together, so that they share a commit.

use std::sync::Arc;

use tokio::sync::{Mutex, mpsc, oneshot};

use crate::store::{Result, StoreError};

const MOST_CALLS: usize = 512;
const MOST_BYTES: usize = 2 << 20;

struct BatchedCall<In, Out> {
    input: In,
    bytes: usize,
    reply: oneshot::Sender<Result<Out>>,
}

pub struct Batcher<In, Out> {
    calls: mpsc::UnboundedSender<BatchedCall<In, Out>>,
}

impl<In: Send + 'static, Out: Send + 'static> Batcher<In, Out> {
    /// `work` gives one output for each input. The workers end when the batcher is dropped.
    pub fn start<F>(workers: usize, work: impl Fn(Vec<In>) -> F + Clone + Send + 'static) -> Self
    where
        F: Future<Output = Result<Vec<Out>>> + Send + 'static,
    {
        let (sender, receiver) = mpsc::unbounded_channel();
        let receiver = Arc::new(Mutex::new(receiver));
        for _ in 0..workers {
            tokio::spawn(serve(receiver.clone(), work.clone()));
        }
        Self { calls: sender }
    }

    pub async fn call(&self, input: In, bytes: usize) -> Result<Out> {
        let (reply, answer) = oneshot::channel();
        self.calls.send(BatchedCall { input, bytes, reply }).map_err(|_| StoreError::Closed)?;
        answer.await.unwrap_or(Err(StoreError::Closed))
    }
}

async fn serve<In, Out, F>(
    calls: Arc<Mutex<mpsc::UnboundedReceiver<BatchedCall<In, Out>>>>,
    work: impl Fn(Vec<In>) -> F,
) where
    F: Future<Output = Result<Vec<Out>>>,
{
    loop {
        let mut waiting = calls.lock().await;
        let Some(first) = waiting.recv().await else { return };
        // Lets the requests that are already being read join in.
        tokio::task::yield_now().await;
        let mut bytes = first.bytes;
        let mut inputs = vec![first.input];
        let mut replies = vec![first.reply];
        while inputs.len() < MOST_CALLS
            && bytes < MOST_BYTES
            && let Ok(call) = waiting.try_recv()
        {
            bytes += call.bytes;
            inputs.push(call.input);
            replies.push(call.reply);
        }
        drop(waiting);

        match work(inputs).await {
            Ok(outputs) => replies.into_iter().zip(outputs).for_each(|(reply, output)| drop(reply.send(Ok(output)))),
            Err(error) => {
                // Those who queued behind a database that hangs must not sit out a second timeout.
                if let Ok(mut waiting) = calls.try_lock() {
                    replies.extend(std::iter::from_fn(|| waiting.try_recv().ok()).map(|call| call.reply));
                }
                replies.into_iter().for_each(|reply| drop(reply.send(Err(error.clone()))));
            }
        }
    }
}
