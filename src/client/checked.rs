//! TLS with a rule of our own for the server's certificate. The handshake is checked as ever.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_cert::der::asn1::{AnyRef, BitStringRef};
use x509_cert::der::{Decode, Encode, Reader, Tag};

use super::tls::{builder, crypto};

/// `check` gets the certificate, the intermediate ones, the name that was dialled and the time.
pub fn checked_by<F>(check: F) -> ClientConfig
where
    F: Fn(&CertificateDer, &[CertificateDer], &ServerName, UnixTime) -> Result<(), Error> + Send + Sync + 'static,
{
    let verifier = CertificateCheck { check, algorithms: crypto().signature_verification_algorithms };
    builder().dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth()
}

/// The certificate's public key. rustls reads an X.509 version 1 certificate, such as PostgreSQL's manual makes,
/// only as a trust anchor.
fn key_info(certificate: &CertificateDer) -> Result<SubjectPublicKeyInfoDer<'static>, Error> {
    let mut anchors = RootCertStore::empty();
    anchors.add(certificate.clone())?;
    let info = AnyRef::new(Tag::Sequence, &anchors.roots[0].subject_public_key_info).and_then(|info| info.to_der());
    Ok(info.map_err(|_| CertificateError::BadEncoding)?.into())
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
        let key_info = key_info(certificate)?;
        let (kind, key): (AnyRef, BitStringRef) = AnyRef::from_der(&key_info)
            .and_then(|info| info.sequence(|fields| Ok((fields.decode()?, fields.decode()?))))
            .map_err(|_| CertificateError::BadEncoding)?;
        // In TLS 1.2 a scheme does not name the curve, so it stands for several algorithms.
        let schemes = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signature.scheme);
        let algorithm = schemes
            .flat_map(|(_, algorithms)| algorithms.iter())
            .find(|algorithm| *algorithm.public_key_alg_id() == *kind.value());
        match algorithm.map(|algorithm| algorithm.verify_signature(key.raw_bytes(), message, signature.signature())) {
            Some(Ok(())) => Ok(HandshakeSignatureValid::assertion()),
            _ => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature_with_raw_key(message, &key_info(certificate)?, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
