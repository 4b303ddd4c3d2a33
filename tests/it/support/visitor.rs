//! A visitor who speaks TLS, from an address that is no proxy's.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio_rustls::TlsConnector;

use super::{Request, Response};

/// On loopback, like the servers, but not their 127.0.0.1.
pub const VISITOR: &str = "127.0.0.77";

/// For the names of the test shops.
pub struct Certificate {
    pub pem: String,
    pub key: String,
}

impl Certificate {
    pub fn self_signed() -> Self {
        let names = ["shop.example", "www.shop.example", "outlet.example", "www.outlet.example"];
        let made = rcgen::generate_simple_self_signed(names.map(String::from)).unwrap();
        Self { pem: made.cert.pem(), key: made.signing_key.serialize_pem() }
    }
}

/// Carries each plain connection to its own [`address`](Self::address) on to a server over TLS, byte for byte.
pub struct Visitor {
    address: SocketAddr,
    host: String,
    _runtime: Runtime,
}

impl Visitor {
    pub fn new(server: SocketAddr, host: &str, certificate: &Certificate) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(certificate.pem.as_bytes()).unwrap()).unwrap();
        let builder = ClientConfig::builder_with_provider(tollhook::crypto()).with_safe_default_protocol_versions();
        let connector =
            TlsConnector::from(Arc::new(builder.unwrap().with_root_certificates(roots).with_no_client_auth()));
        let name = ServerName::try_from(host.to_owned()).unwrap();
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        runtime.spawn(async move {
            while let Ok((plain, _)) = listener.accept().await {
                tokio::spawn(carry(plain, server, connector.clone(), name.clone()));
            }
        });
        Self { address, host: host.into(), _runtime: runtime }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    #[track_caller]
    pub fn send(&self, request: Request) -> Response {
        request.with("Host", &self.host).send(self.address).unwrap()
    }
}

async fn carry(
    mut plain: TcpStream,
    server: SocketAddr,
    tls: TlsConnector,
    name: ServerName<'static>,
) -> io::Result<()> {
    let socket = TcpSocket::new_v4()?;
    socket.set_nodelay(true)?;
    plain.set_nodelay(true)?;
    socket.bind(SocketAddr::new(VISITOR.parse().unwrap(), 0))?;
    let mut secure = tls.connect(name, socket.connect(server).await?).await?;
    tokio::io::copy_bidirectional(&mut plain, &mut secure).await.map(drop)
}
