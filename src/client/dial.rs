//! Opening a connection: name lookup, source address and TLS.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpSocket, TcpStream};
use tokio_rustls::TlsConnector;

use super::{Trust, Url, resolve};

/// For each of a name's addresses, so that a dead one leaves time for the next.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const OWN_ADDRESSES_TTL: Duration = Duration::from_secs(1);

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub struct Dialer {
    pub url: Url,
    pub trust: Trust,
    /// Connects to this host from another of its addresses, since apps trust requests from loopback.
    pub avoids_loopback: bool,
}

impl Dialer {
    pub async fn dial(&self) -> io::Result<Box<dyn Stream>> {
        let stream = self.dial_tcp().await?;
        if !self.url.is_https() {
            return Ok(Box::new(stream));
        }
        let name = ServerName::try_from(self.url.host().to_owned()).map_err(io::Error::other)?;
        Ok(Box::new(TlsConnector::from(self.trust.config().clone()).connect(name, stream).await?))
    }

    async fn dial_tcp(&self) -> io::Result<TcpStream> {
        let targets = resolve(self.url.host()).await?.into_iter();
        let mut routes: Vec<_> = targets.map(|target| (self.source_for(target), target)).collect();
        // `localhost` has two addresses, and the host may have a second address in one family only.
        routes.sort_by_key(|(source, _)| source.is_none());
        let mut failure = io::Error::other("the name has no address");
        for (source, target) in routes {
            match connect(source, (target, self.url.port()).into()).await {
                Ok(stream) => return Ok(stream),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    /// What the server would see as its peer, at each of its addresses. Connecting a UDP socket asks the kernel for
    /// the route, and sends nothing.
    pub async fn source_addresses(&self) -> io::Result<Vec<IpAddr>> {
        let source = |target: IpAddr| {
            let any: IpAddr =
                if target.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
            let socket = UdpSocket::bind((self.source_for(target).unwrap_or(any), 0)).ok()?;
            socket.connect((target, self.url.port())).ok()?;
            Some(socket.local_addr().ok()?.ip())
        };
        let sources: Vec<_> = resolve(self.url.host()).await?.into_iter().filter_map(source).collect();
        if sources.is_empty() { Err(io::ErrorKind::NetworkUnreachable.into()) } else { Ok(sources) }
    }

    fn source_for(&self, target: IpAddr) -> Option<IpAddr> {
        let is_local = target.is_loopback() || target.is_unspecified();
        (self.avoids_loopback && is_local).then(|| own_address(target.is_ipv4())).flatten()
    }
}

async fn connect(source: Option<IpAddr>, mut target: SocketAddr) -> io::Result<TcpStream> {
    let socket = if target.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_nodelay(true)?;
    if let Some(source) = source {
        // Or `bind` takes a port that no other socket has, and a closed connection keeps its port for a minute.
        #[cfg(target_os = "linux")]
        nix::sys::socket::setsockopt(&socket, nix::sys::socket::sockopt::IpBindAddressNoPort, &true)?;
        socket.bind((source, 0).into())?;
    }
    if target.ip().is_unspecified() {
        // The kernel would take this to mean the source address, which Apache counts as local too.
        target.set_ip(if target.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    tokio::time::timeout(CONNECT_TIMEOUT, socket.connect(target)).await.map_err(|_| io::ErrorKind::TimedOut)?
}

/// One of the host's addresses other than loopback. Listing them costs more than a connection does.
fn own_address(ipv4: bool) -> Option<IpAddr> {
    static KNOWN: Mutex<Option<(Instant, Vec<IpAddr>)>> = Mutex::new(None);
    let mut known = KNOWN.lock();
    // When the list cannot be read, as with no file descriptor left, the last one stands.
    if known.as_ref().is_none_or(|(listed, _)| listed.elapsed() > OWN_ADDRESSES_TTL)
        && let Ok(mut interfaces) = if_addrs::get_if_addrs()
    {
        interfaces.retain(|interface| !interface.is_loopback() && !interface.is_link_local());
        interfaces.sort_by_key(|interface| !interface.is_oper_up());
        *known = Some((Instant::now(), interfaces.iter().map(if_addrs::Interface::ip).collect()));
    }
    known.as_ref()?.1.iter().copied().find(|address| address.is_ipv4() == ipv4)
}
