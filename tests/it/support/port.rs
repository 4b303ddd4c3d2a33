//! Ports that no other test can take.

use std::net::{Ipv4Addr, SocketAddr};

use tokio::net::TcpSocket;

/// A socket that is bound and never listens. The kernel gives its port to nobody else, yet a server
/// with `SO_REUSEADDR` can listen there, stop and come back. Meanwhile connections are refused.
pub struct Port(TcpSocket);

impl Port {
    pub fn reserve() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind((Ipv4Addr::UNSPECIFIED, 0).into()).unwrap();
        Self(socket)
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.0.local_addr().unwrap().port()).into()
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address())
    }
}
