//! The PROXY protocol, by which a load balancer that passes TCP names the visitor before the first byte.

use std::io::{self, ErrorKind};

use proxy_header::{Error, ParseConfig, ProxyHeader};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

use crate::proxy::Peer;

/// So many bytes tell a header from a request, which may begin with empty lines or have the method `PROXY`.
pub const SIGNATURE_LENGTH: usize = 7;
/// Enough for a usual header in one read.
const READ_SIZE: usize = 256;

/// The visitor that a header names.
pub struct ProxiedVisitor {
    pub peer: Peer,
    /// The load balancer has ended TLS.
    pub is_https: bool,
}

/// Whether a connection that begins with these bytes has a header of version 1 or 2.
pub fn begins_header(first: &[u8; SIGNATURE_LENGTH]) -> bool {
    matches!(first, b"PROXY T" | b"PROXY U" | b"\r\n\r\n\0\r\n")
}

/// Takes the header from the stream, and no byte more. A load balancer's own health check names no visitor.
pub async fn read_header(stream: &mut TcpStream) -> io::Result<Option<ProxiedVisitor>> {
    let mut bytes = Vec::new();
    loop {
        let taken = bytes.len();
        bytes.resize(taken + READ_SIZE, 0);
        let peeked = stream.peek(&mut bytes[taken..]).await?;
        bytes.truncate(taken + peeked);
        // The parser bounds the length: 107 bytes in version 1, and 64 KiB in version 2.
        let whole = match ProxyHeader::parse(&bytes, ParseConfig::default()) {
            Ok((header, length)) => Some((visitor(&header), length)),
            Err(Error::BufferTooShort) if peeked > 0 => None,
            Err(_) => return Err(io::Error::new(ErrorKind::InvalidData, "the PROXY header is malformed")),
        };
        let end = whole.as_ref().map_or(bytes.len(), |(_, length)| *length);
        stream.read_exact(&mut bytes[taken..end]).await?;
        if let Some((visitor, _)) = whole {
            return Ok(visitor);
        }
    }
}

fn visitor(header: &ProxyHeader) -> Option<ProxiedVisitor> {
    let peer = Peer::new(header.proxied_address()?.source.ip());
    Some(ProxiedVisitor { peer, is_https: header.ssl().is_some_and(|tls| tls.client_ssl()) })
}
