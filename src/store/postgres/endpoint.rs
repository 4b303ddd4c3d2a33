//! Where the database is, and how to connect to it.

use std::error::Error;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Config, Connection, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls::{self, SslCheck};
use crate::client::resolve;
use crate::setting::{Files, SecretSource};

type TlsStream = <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream;

/// None of these quotes the URL: in a malformed one, any part may be the password.
#[derive(Debug, thiserror::Error)]
pub enum BadEndpoint {
    #[error(transparent)]
    Secret(#[from] crate::setting::SecretError),
    #[error(
        "the database URL cannot be read or has an unknown option; write postgres://USER:PASSWORD@HOST:5432/DATABASE?sslmode=verify-full, with any @ / ? % in the password percent-encoded"
    )]
    Malformed,
    #[error("the database URL names no host; for a Unix socket, add ?host=/var/run/postgresql")]
    NoHost,
    #[error("the database URL's sslmode must be disable, allow, prefer, require, verify-ca or verify-full")]
    SslMode,
    #[error("the database's certificate cannot be checked: {0}")]
    Roots(String),
}

#[derive(Clone, derive_more::Debug)]
#[debug("the database in {source}")]
pub struct DatabaseEndpoint {
    source: SecretSource,
    files: Files,
    config: Arc<Config>,
    tls: MakeRustlsConnect,
}

impl DatabaseEndpoint {
    pub fn read(source: &SecretSource, files: &Files) -> Result<Self, BadEndpoint> {
        let DatabaseUrl { config, check, root_file } = DatabaseUrl::parse(source.read(files)?.expose())?;
        let tls = tls::connector(check, root_file.as_deref()).map_err(BadEndpoint::Roots)?;
        Ok(Self { source: source.clone(), files: files.clone(), config: config.into(), tls })
    }

    pub(super) async fn connect(&self) -> Result<(Client, Connection<Socket, TlsStream>), tokio_postgres::Error> {
        let mut config = Config::clone(&self.config);
        // Only the credentials follow the secret. A new host would split one replica between two stores.
        if let Some(fresh) = self.source.read(&self.files).ok().and_then(|url| DatabaseUrl::parse(url.expose()).ok())
            && fresh.config.get_hosts() == config.get_hosts()
            && let (Some(user), Some(password)) = (fresh.config.get_user(), fresh.config.get_password())
        {
            config.user(user).password(password);
        }
        with_addresses(config).await.connect(self.tls.clone()).await
    }

    fn place(&self) -> impl PartialEq {
        (self.config.get_hosts(), self.config.get_ports(), self.config.get_dbname())
    }
}

/// Equal when they lead to the same database.
impl PartialEq for DatabaseEndpoint {
    fn eq(&self, other: &Self) -> bool {
        self.place() == other.place()
    }
}

impl Eq for DatabaseEndpoint {}

/// For a database that tollhook only reads.
#[derive(Clone)]
pub struct ConnectOptions {
    config: Arc<Config>,
    tls: MakeRustlsConnect,
}

impl ConnectOptions {
    pub fn for_reading(url: &str) -> Result<Self, BadEndpoint> {
        let DatabaseUrl { mut config, check, root_file } = DatabaseUrl::parse(url)?;
        let tls = tls::connector(check, root_file.as_deref()).map_err(BadEndpoint::Roots)?;
        // The store insists on a server that takes writes, which would refuse a read-only user.
        config.target_session_attrs(TargetSessionAttrs::Any);
        Ok(Self { config: config.into(), tls })
    }

    pub async fn connect(&self) -> Result<(Client, Connection<Socket, TlsStream>), tokio_postgres::Error> {
        with_addresses(Config::clone(&self.config)).await.connect(self.tls.clone()).await
    }

    pub fn place(&self) -> String {
        let config = &self.config;
        format!("postgres {:?}", (config.get_hosts(), config.get_hostaddrs(), config.get_ports(), config.get_dbname()))
    }

    pub fn password(&self) -> Option<&[u8]> {
        self.config.get_password()
    }
}

/// Looks the hosts up for the driver, which would ask the system's resolver. It takes an address for every host or for
/// none, so a list with a socket or an unknown name in it is left to the driver.
async fn with_addresses(mut config: Config) -> Config {
    if !config.get_hostaddrs().is_empty() {
        return config;
    }
    let mut hosts: Vec<(String, Vec<IpAddr>)> = Vec::new();
    for host in config.get_hosts().to_vec() {
        let Host::Tcp(name) = host else { return config };
        let Ok(addresses) = resolve(&name).await else { return config };
        hosts.push((name, addresses));
    }
    // Otherwise there is one port for all hosts, or none.
    let ports = Some(config.get_ports().to_vec()).filter(|ports| ports.len() == hosts.len());
    for (_, addresses) in &hosts {
        config.hostaddr(addresses[0]);
    }
    // A host has one address there, so it is listed again for each further one.
    for (at, (name, addresses)) in hosts.iter().enumerate() {
        for &address in &addresses[1..] {
            config.host(name).hostaddr(address);
            if let Some(ports) = &ports {
                config.port(ports[at]);
            }
        }
    }
    config
}

struct DatabaseUrl {
    config: Config,
    check: SslCheck,
    root_file: Option<String>,
}

impl DatabaseUrl {
    /// Takes both of libpq's forms. The driver knows no `sslrootcert` and only half of the modes, so
    /// those options are taken out first.
    fn parse(text: &str) -> Result<Self, BadEndpoint> {
        let is_url = text.starts_with("postgres://") || text.starts_with("postgresql://");
        if is_url && text.matches('@').count() > 1 {
            return Err(BadEndpoint::Malformed);
        }
        let after_password = text.find('@').unwrap_or(0);
        let query = text[after_password..].find('?').map_or(text.len(), |mark| after_password + mark + 1);
        let ((start, options), separator) = if is_url { (text.split_at(query), "&") } else { (("", text), " ") };
        let mut options: Vec<_> = options.split(separator).collect();
        let mut take = |prefix: &str| {
            let option = options.extract_if(.., |option| option.starts_with(prefix)).last()?;
            Some(percent_decode_str(option[prefix.len()..].trim_matches('\'')).decode_utf8_lossy().into_owned())
        };
        let mode = take("sslmode=");
        let root_file = take("sslrootcert=");
        let (mode, check) = match (mode.as_deref(), root_file.as_deref()) {
            (Some("verify-full"), _) | (None | Some("require"), Some("system")) => (SslMode::Require, SslCheck::Name),
            (Some("verify-ca"), _) | (None | Some("require"), Some(_)) => (SslMode::Require, SslCheck::Issuer),
            (Some("require"), None) => (SslMode::Require, SslCheck::Nothing),
            (None | Some("prefer" | "allow"), _) => (SslMode::Prefer, SslCheck::Nothing),
            (Some("disable"), _) => (SslMode::Disable, SslCheck::Nothing),
            _ => return Err(BadEndpoint::SslMode),
        };
        let rest = format!("{start}{}", options.join(separator));
        let mut config: Config = rest.parse().map_err(|_| BadEndpoint::Malformed)?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err(BadEndpoint::NoHost);
        }
        if config.get_connect_timeout().is_none() {
            // Leaves time to try the next of several hosts.
            config.connect_timeout(Duration::from_secs(2));
        }
        config.ssl_mode(mode).application_name("tollhook").target_session_attrs(TargetSessionAttrs::ReadWrite);
        Ok(Self { config, check, root_file: root_file.filter(|file| file != "system") })
    }
}

/// The driver's own message names only the kind of error. The server's detail can quote a row.
pub fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(error), _) => error.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sslmode_decides_what_is_checked() {
        let cases = [
            ("postgres://u:p@db/shop", SslMode::Prefer, SslCheck::Nothing, None),
            ("postgres://u:p@db/shop?sslmode=disable", SslMode::Disable, SslCheck::Nothing, None),
            ("postgres://u:p?x@db/shop?sslmode=require", SslMode::Require, SslCheck::Nothing, None),
            ("postgres://db/shop?sslmode=require&sslrootcert=%2Fca", SslMode::Require, SslCheck::Issuer, Some("/ca")),
            ("postgres://db/shop?sslrootcert=system", SslMode::Require, SslCheck::Name, None),
            ("postgresql://db?sslmode=verify-full&dbname=shop", SslMode::Require, SslCheck::Name, None),
            (
                "host=db sslmode=verify-ca sslrootcert='/ca' dbname=shop",
                SslMode::Require,
                SslCheck::Issuer,
                Some("/ca"),
            ),
        ];
        for (text, mode, check, root_file) in cases {
            let url = DatabaseUrl::parse(text).unwrap();
            assert_eq!((url.config.get_ssl_mode(), url.check, url.root_file.as_deref()), (mode, check, root_file));
            assert_eq!(url.config.get_dbname(), Some("shop"), "{text}");
        }
    }

    #[test]
    fn a_bad_url_is_refused_without_being_quoted() {
        for text in [
            "postgres://u:a@hunter2@db/shop",
            "postgres://u:hunter2/shop",
            "postgres://db/shop?hunter2=1",
            "postgres://db/shop?sslmode=hunter2",
            "postgres://u:hunter2@/shop",
            "mysql://u:hunter2@db/shop",
            "host=db password=a hunter2=b",
        ] {
            let error = DatabaseUrl::parse(text).err().expect(text).to_string();
            assert!(error.contains("database URL") && !error.contains("hunter2"), "{error}");
        }
    }
}
