//! A connection to a control socket. Each message is a line of JSON, and may bring file descriptors.

use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    recvmsg, sendmsg,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::UnixStream;

/// Room for the descriptors of one message. There are four today.
const ANCILLARY_BYTES: usize = rustix::cmsg_space!(ScmRights(16));

pub struct Channel {
    stream: UnixStream,
    unread: Vec<u8>,
    /// Those that have come with the messages so far.
    pub descriptors: Vec<OwnedFd>,
}

impl Channel {
    pub fn new(stream: UnixStream) -> Self {
        Self { stream, unread: Vec::new(), descriptors: Vec::new() }
    }

    /// The other side's process id, if that process is of this user and PID namespace.
    ///
    /// Anyone in the network namespace can reach a control socket, and in a pod that includes the app, which may well
    /// have the same user id. Whoever passes this check could end tollhook with a signal anyway.
    pub fn trusted_peer(&self) -> anyhow::Result<u32> {
        let peer = self.stream.peer_cred()?;
        let own = rustix::process::geteuid().as_raw();
        anyhow::ensure!(peer.uid() == own, "both must run as the same user, not as users {own} and {}", peer.uid());
        // The kernel gives 0 for a process that cannot be seen from here.
        let pid = peer.pid().filter(|&pid| pid > 0).map(i32::cast_unsigned);
        pid.ok_or_else(|| anyhow::anyhow!("one of the two is in a container that the other is not in"))
    }

    pub async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.send_with(message, &[]).await
    }

    pub async fn send_with(&mut self, message: &impl Serialize, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        let send = || {
            let mut space = [MaybeUninit::uninit(); ANCILLARY_BYTES];
            let mut ancillary = SendAncillaryBuffer::new(&mut space);
            ancillary.push(SendAncillaryMessage::ScmRights(descriptors));
            Ok(sendmsg(&self.stream, &[IoSlice::new(&line)], &mut ancillary, SendFlags::empty())?)
        };
        let sent = self.stream.async_io(Interest::WRITABLE, send).await?;
        self.stream.write_all(&line[sent..]).await
    }

    /// None once the other side has hung up. Nothing is lost if this is cancelled.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.unread) {
                let line: Vec<_> = self.unread.drain(..=end).collect();
                return Ok(Some(serde_json::from_slice(&line)?));
            }
            match self.read().await {
                Ok(0) => return Ok(None),
                Err(error) if error.kind() == ErrorKind::ConnectionReset => return Ok(None),
                read => read?,
            };
        }
    }

    async fn read(&mut self) -> io::Result<usize> {
        let read = || {
            let mut bytes = [0; 4096];
            let mut space = [MaybeUninit::uninit(); ANCILLARY_BYTES];
            let mut ancillary = RecvAncillaryBuffer::new(&mut space);
            let read = recvmsg(&self.stream, &mut [IoSliceMut::new(&mut bytes)], &mut ancillary, RecvFlags::empty())?;
            for message in ancillary.drain() {
                if let RecvAncillaryMessage::ScmRights(descriptors) = message {
                    self.descriptors.extend(descriptors);
                }
            }
            self.unread.extend(&bytes[..read.bytes]);
            Ok(read.bytes)
        };
        self.stream.async_io(Interest::READABLE, read).await
    }
}
