//! TLS with a rule of our own for the server's certificate. The handshake is checked as ever.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, SignatureScheme};

use super::tls::{builder, crypto};

/// `check` gets the certificate, the intermediate ones, the name that was dialled and the time.
pub fn checked_by<F>(check: F) -> ClientConfig
where
    F: Fn(&CertificateDer, &[CertificateDer], &ServerName, UnixTime) -> Result<(), Error> + Send + Sync + 'static,
{
    let verifier = CertificateCheck { check, algorithms: crypto().signature_verification_algorithms };
    builder().dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth()
}

#[derive(derive_more::Debug)]
struct CertificateCheck<F> {
    #[debug(skip)]
    check: F,
    algorithms: WebPkiSupportedAlgorithms,
}

impl<F> ServerCertVerifier for CertificateCheck<F>
where
    F: Fn(&CertificateDer, &[CertificateDer], &ServerName, UnixTime) -> Result<(), Error> + Send + Sync,
{
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        (self.check)(certificate, intermediates, name, now).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
