//! The sockets on which a process listens: the public one, the admin one, and those by which a successor finds it.

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::task::Poll;

use anyhow::Context;
use sha2::{Digest, Sha256};
use tokio::net::{TcpListener, UnixListener, UnixStream};
use tracing::warn;

use super::answers::AnswerRelay;
use super::channel::Channel;
use super::messages::PredecessorMessage;
use crate::config::Config;
use crate::server;

/// A socket, under its address as the config has it.
pub type NamedSocket = (String, OwnedFd);

/// Where a config has a process listen.
pub struct Addresses {
    public: SocketAddr,
    admin: SocketAddr,
    /// In Linux's abstract namespace. Such a name ends with its process, and needs no disk that takes writes.
    pub controls: Vec<String>,
}

pub struct Listeners {
    pub public: TcpListener,
    pub admin: TcpListener,
    pub sockets: Sockets,
    /// To the predecessor, if there is one.
    pub relay: Option<AnswerRelay>,
}

/// The control sockets, and a copy of every socket for a successor. The ports stay open until this is dropped.
#[derive(Default)]
pub struct Sockets {
    controls: Vec<UnixListener>,
    copies: Vec<NamedSocket>,
}

impl Addresses {
    /// A predecessor is found by its `listen` or else by its config's path, so either one may change.
    pub fn new(config: &Config, config_path: &Path) -> io::Result<Self> {
        let by_listen = (config.listen.port() != 0).then(|| format!("\0tollhook/listen/{}", config.listen));
        // A name may have only 107 bytes.
        let digest = Sha256::digest(std::path::absolute(config_path)?.as_os_str().as_encoded_bytes());
        let by_config = format!("\0tollhook/config/{}", hex::encode(digest));
        let controls = by_listen.into_iter().chain([by_config]).collect();
        Ok(Self { public: config.listen, admin: config.admin.listen, controls })
    }
}

impl Listeners {
    /// Takes what it can of the `inherited` sockets, and binds the rest.
    pub(super) fn open(addresses: &Addresses, mut inherited: Vec<NamedSocket>) -> anyhow::Result<Self> {
        let mut sockets = Sockets::default();
        let mut listen = |key: &str, address: SocketAddr| {
            let listener = sockets.add_port(address, &mut inherited);
            listener.with_context(|| format!("cannot listen on {address}, which `{key}` names"))
        };
        let public = listen("listen", addresses.public)?;
        let admin = listen("admin.listen", addresses.admin)?;
        for name in &addresses.controls {
            if let Err(error) = sockets.add_control(name, &mut inherited) {
                warn!(socket = name.replace('\0', "@"), %error, "a take-over cannot find this process by this name");
            }
        }
        Ok(Self { public, admin, sockets, relay: None })
    }
}

impl Sockets {
    fn add_port(&mut self, address: SocketAddr, inherited: &mut Vec<NamedSocket>) -> io::Result<TcpListener> {
        let name = address.to_string();
        let listener = match take(inherited, &name) {
            Some(socket) => TcpListener::from_std(socket.into())?,
            None => server::listen(address)?,
        };
        self.copies.push((name, listener.as_fd().try_clone_to_owned()?));
        Ok(listener)
    }

    fn add_control(&mut self, name: &str, inherited: &mut Vec<NamedSocket>) -> io::Result<()> {
        let listener = match take(inherited, name) {
            Some(socket) => UnixListener::from_std(socket.into())?,
            None => UnixListener::bind(name)?,
        };
        self.copies.push((name.into(), listener.as_fd().try_clone_to_owned()?));
        self.controls.push(listener);
        Ok(())
    }

    /// The next connection to any control socket.
    pub(super) async fn accept(&self) -> io::Result<UnixStream> {
        let accepted = poll_fn(|context| {
            let mut polls = self.controls.iter().map(|control| control.poll_accept(context));
            polls.find(Poll::is_ready).unwrap_or(Poll::Pending)
        });
        Ok(accepted.await?.0)
    }

    pub(super) async fn send(&self, channel: &mut Channel) -> io::Result<()> {
        let (names, sockets): (_, Vec<_>) = self.copies.iter().map(|(name, copy)| (name.clone(), copy.as_fd())).unzip();
        channel.send_with(&PredecessorMessage::Sockets(names), &sockets).await
    }
}

fn take(sockets: &mut Vec<NamedSocket>, name: &str) -> Option<OwnedFd> {
    let index = sockets.iter().position(|(found, _)| found == name)?;
    Some(sockets.remove(index).1)
}
