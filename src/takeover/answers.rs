//! A predecessor starts no attempt, so on routes with `answer: app` its providers get their answers from the successor.

use std::sync::Arc;

use tokio::sync::mpsc;

use super::channel::Channel;
use super::messages::Answered;
use crate::event::{Answer, EventId, Headers};
use crate::handoff::Handoff;

/// The successor's end of the channel, once it has the sockets.
pub struct AnswerRelay(pub(super) Channel);

impl AnswerRelay {
    /// Sends this process's answers from now on, until the predecessor has exited.
    pub fn start(self, handoff: &Handoff) {
        tokio::spawn(send(self.0, handoff.copy_answers()));
    }
}

async fn send(mut channel: Channel, mut answers: mpsc::Receiver<(EventId, Answer)>) {
    while let Some((event, Answer { status, headers, body })) = answers.recv().await {
        if channel.send(&Answered { event, status, headers: headers.block().clone(), body }).await.is_err() {
            return;
        }
    }
}

pub(super) async fn receive(mut channel: Channel, handoff: Arc<Handoff>) {
    while let Ok(Some(Answered { event, status, headers, body })) = channel.receive().await {
        handoff.publish(event, &Answer { status, headers: Headers::from_block(headers), body });
    }
}
