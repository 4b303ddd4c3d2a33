//! The public listener's certificate.

use std::path::PathBuf;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::client::{crypto, read_certificates};
use crate::setting::{Files, Problems};

/// Serves HTTPS instead of HTTP. Renewed files are picked up without a restart.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TlsSettings {
    /// A PEM file with the certificate, followed by its chain.
    pub cert: PathBuf,
    /// A PEM file with the private key, not encrypted.
    key: PathBuf,
}

impl TlsSettings {
    pub fn build(&self, files: &Files, problems: &mut Problems) -> Option<Arc<ServerConfig>> {
        let chain = problems.check("cert", files.read(&self.cert));
        let chain = chain.and_then(|pem| problems.check("cert", read_certificates(&pem)));
        let key = problems.check("key", files.read(&self.key)).and_then(|pem| {
            let key = PrivateKeyDer::from_pem_slice(pem.as_bytes());
            problems.check("key", key.map_err(|_| "the file holds no private key; it must be PEM, and not encrypted"))
        });
        let (chain, key) = chain.zip(key)?;
        let builder = ServerConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions();
        let config = builder.and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
        let config = config.map_err(|error| format!("this key cannot be used with that certificate ({error})"));
        let mut config = problems.check("key", config)?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Some(Arc::new(config))
    }
}
