//! The thread that owns the store. Whatever arrives during one sync shares the next.

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use super::disk::Disk;
use super::engine::Engine;
use super::fault::Fault;
use super::journal::{Segment, SegmentNumber};
use super::supervisor::{Call, Control, Job, Supervisor};
use crate::event::Time;

const IDLE_BEFORE_CHECKPOINT: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(2);

pub enum Message {
    Job(Box<dyn Job>),
    Control(Control),
}

pub fn run(mut supervisor: Supervisor, receiver: &Receiver<Message>, sender: &Sender<Message>) {
    let mut retry_at = Instant::now();
    let mut pause = FIRST_RETRY;
    while !supervisor.is_closed() {
        if supervisor.should_open() && Instant::now() >= retry_at {
            supervisor.open(Time::now());
            pause = if supervisor.should_open() { (pause * 2).min(LONGEST_RETRY) } else { FIRST_RETRY };
            retry_at = Instant::now() + pause;
            if let Some(disk) =
                supervisor.disk.as_ref().map(Arc::downgrade).filter(|_| !supervisor.unchecked.is_empty())
            {
                let segments = std::mem::take(&mut supervisor.unchecked);
                let sender = sender.clone();
                thread::spawn(move || check_old_segments(&disk, segments, &sender));
            }
        }
        let timeout = if supervisor.should_open() {
            retry_at.saturating_duration_since(Instant::now())
        } else if supervisor.is_dirty() {
            IDLE_BEFORE_CHECKPOINT
        } else {
            Duration::MAX
        };
        match receiver.recv_timeout(timeout) {
            Ok(first) => {
                let mut control = None;
                let jobs = [first].into_iter().chain(receiver.try_iter()).map_while(|message| match message {
                    Message::Job(job) => Some(job),
                    Message::Control(work) => {
                        control = Some(work);
                        None
                    }
                });
                supervisor.run_batch(jobs);
                if let Some(work) = control {
                    work(&mut supervisor);
                }
            }
            Err(RecvTimeoutError::Timeout) => supervisor.checkpoint(),
            Err(RecvTimeoutError::Disconnected) => supervisor.close(),
        }
    }
}

/// Reads old segments at a gentle pace, so that damage shows before the event in it is needed.
fn check_old_segments(disk: &Weak<dyn Disk>, segments: Vec<(SegmentNumber, u32)>, sender: &Sender<Message>) {
    for (number, length) in segments.into_iter().rev() {
        let started = Instant::now();
        let Some(disk) = disk.upgrade() else { return };
        let segment = Segment::open(&*disk, number);
        let sector = disk.sector();
        // The disk holds the store's lock, which must end when the store closes.
        drop(disk);
        let needs_engine = match segment.and_then(|segment| segment.damage(length, sector)) {
            Ok(damage) => !damage.is_empty(),
            // A segment that cannot be opened has expired meanwhile.
            Err(fault) => !matches!(fault, Fault::Disk { .. }),
        };
        if needs_engine {
            let (job, _) = Call::new(move |engine: &mut Engine| engine.set_aside(number));
            let _ = sender.send(Message::Job(job));
        }
        thread::sleep(started.elapsed() * 9);
    }
}
