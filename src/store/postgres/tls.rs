//! TLS to the database, checked as far as `sslmode` asks.

use rustls::RootCertStore;
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::ParsedCertificate;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::client::{checked_by, crypto};

/// What the server's certificate must prove. Each includes the one before.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum SslCheck {
    Nothing,
    Issuer,
    Name,
}

pub struct TlsOptions {
    pub check: SslCheck,
    /// None for the system's.
    pub root_file: Option<String>,
    /// Whether the host's name is sent in the handshake (SNI).
    pub sends_name: bool,
}

impl TlsOptions {
    pub fn connector(&self) -> Result<MakeRustlsConnect, String> {
        let check = self.check;
        let roots = if check == SslCheck::Nothing { RootCertStore::empty() } else { roots(self.root_file.as_deref())? };
        let algorithms = crypto().signature_verification_algorithms.all;
        let mut config = checked_by(move |certificate, intermediates, name, now| {
            if check == SslCheck::Nothing {
                return Ok(());
            }
            let parsed = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(&parsed, &roots, intermediates, now, algorithms)?;
            if check == SslCheck::Name { verify_server_name(&parsed, name) } else { Ok(()) }
        });
        config.enable_sni = self.sends_name;
        // The server demands it with `sslnegotiation=direct`.
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(MakeRustlsConnect::new(config))
    }
}

fn roots(file: Option<&str>) -> Result<RootCertStore, String> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(root_certificates(file)?);
    Ok(roots)
}

/// The usable certificates in the file, or else the system's. There is at least one.
pub fn root_certificates(file: Option<&str>) -> Result<Vec<CertificateDer<'static>>, String> {
    let mut certificates: Vec<_> = match file {
        Some(file) => CertificateDer::pem_file_iter(file)
            .and_then(Iterator::collect)
            .map_err(|error| format!("the CA file {file}: {error}"))?,
        None => rustls_native_certs::load_native_certs().certs,
    };
    certificates.retain(|certificate| RootCertStore::empty().add(certificate.clone()).is_ok());
    if certificates.is_empty() {
        return Err(format!("{} has no CA certificate", file.unwrap_or("this system")));
    }
    Ok(certificates)
}
