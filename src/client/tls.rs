//! Which servers' certificates are believed.

use std::sync::{Arc, OnceLock};

use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier};

use super::checked_by;

/// The system's certificate authorities, and any private ones.
#[derive(Clone, Debug, Default)]
pub struct Trust {
    private: Arc<[CertificateDer<'static>]>,
    config: Arc<OnceLock<Arc<ClientConfig>>>,
}

#[derive(Debug, thiserror::Error)]
pub enum BadCertificate {
    #[error("the file holds no certificate; it must be PEM, with a line -----BEGIN CERTIFICATE-----")]
    Missing,
    #[error("a certificate in the file is damaged")]
    Damaged,
}

/// The algorithms of every TLS connection.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds with no more than a C compiler")]
pub fn crypto() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

pub fn read_certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>, BadCertificate> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    match found {
        Ok(found) if found.is_empty() => Err(BadCertificate::Missing),
        found => found.map_err(|_| BadCertificate::Damaged),
    }
}

impl Trust {
    /// Also believes the certificates in `pem`.
    pub fn with_ca(pem: &str) -> Result<Self, BadCertificate> {
        let private = read_certificates(pem)?;
        let (_, unusable) = RootCertStore::empty().add_parsable_certificates(private.iter().cloned());
        if unusable > 0 {
            return Err(BadCertificate::Damaged);
        }
        Ok(Self { private: private.into(), config: Arc::default() })
    }

    /// Believes the first certificate in `pem` whatever its names, and no other.
    pub fn pinned(pem: &str) -> Result<Self, BadCertificate> {
        let certificate = read_certificates(pem)?.swap_remove(0);
        let pinned = certificate.clone();
        let config = checked_by(move |certificate, _, _, _| {
            if *certificate == pinned { Ok(()) } else { Err(rustls::CertificateError::UnknownIssuer.into()) }
        });
        Ok(Self { private: [certificate].into(), config: Arc::new(Arc::new(config).into()) })
    }

    /// Reads the system's authorities on first use: most sidecars never need them.
    pub(super) fn config(&self) -> &Arc<ClientConfig> {
        self.config.get_or_init(|| {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            roots.add_parsable_certificates(self.private.iter().cloned());
            Arc::new(builder().with_root_certificates(roots).with_no_client_auth())
        })
    }
}

pub(super) fn builder() -> ConfigBuilder<ClientConfig, WantsVerifier> {
    let builder = ClientConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions();
    builder.expect("ring supports the default versions")
}

impl PartialEq for Trust {
    fn eq(&self, other: &Self) -> bool {
        self.private == other.private
    }
}
