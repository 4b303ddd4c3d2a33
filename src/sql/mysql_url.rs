//! A `mysql://` URL.

use mysql_async::{Opts, OptsBuilder, SslOpts};
use percent_encoding::percent_decode_str;
use reqwest::Url;

use super::MAX_RESULT_BYTES;
use crate::setting::same_word;
use crate::store::postgres::root_certificates;

const MALFORMED: &str = "the database URL cannot be read; write mysql://USER:PASSWORD@HOST:3306/DATABASE, with any \
                         @ / ? # % in the password percent-encoded";

#[derive(Clone)]
pub struct MySqlOptions {
    pub(super) first_choice: Opts,
    /// For a server that offers no TLS, where the URL does not insist on it.
    pub(super) without_tls: Option<Opts>,
}

impl MySqlOptions {
    pub fn parse(text: &str) -> Result<Self, String> {
        let url = Url::parse(text).map_err(|_| MALFORMED)?;
        // After a bare `/`, `?` or `#` in the password, its rest would be sent and shown as the database's name.
        if url.fragment().is_some() || url.path().contains('@') || url.query().is_some_and(|query| query.contains('@'))
        {
            return Err(MALFORMED.into());
        }
        let decoded = |text| Some(percent_decode_str(text).decode_utf8_lossy()).filter(|text| !text.is_empty());
        let name = decoded(url.path().trim_matches('/')).ok_or("the database URL names no database after its host")?;
        let [socket, mode, root_file] = options(&url)?;
        let host = url.host_str().or(socket.as_ref().map(|_| "localhost")).ok_or(MALFORMED)?;
        let plain = OptsBuilder::default()
            .ip_or_hostname(host.trim_matches(['[', ']']))
            .tcp_port(url.port().unwrap_or(3306))
            .socket(socket.clone())
            // The driver would move to a socket that the server names, which in a container may be another server's.
            .prefer_socket(false)
            .user(decoded(url.username()))
            .pass(url.password().and_then(decoded))
            .db_name(Some(name))
            .max_allowed_packet(Some(MAX_RESULT_BYTES));

        let usual_mode = if root_file.is_some() { "verify_identity" } else { "preferred" };
        let mode = mode.as_deref().unwrap_or(usual_mode);
        let is = |words: &[&str]| words.iter().any(|word| same_word(word, mode));
        let unchecked = || SslOpts::default().with_danger_accept_invalid_certs(true);
        let (tls, without_tls) = if socket.is_some() || is(&["disabled", "disable"]) {
            (None, None)
        } else if is(&["preferred", "prefer"]) {
            (Some(unchecked()), Some(plain.clone().into()))
        } else if is(&["required", "require"]) && root_file.is_none() {
            (Some(unchecked()), None)
        } else if is(&["required", "require", "verify_ca", "verify_identity", "verify_full"]) {
            // The driver cannot check the issuer without the name, so `verify_ca` checks both.
            let roots = root_certificates(root_file.as_deref())?.into_iter().map(|root| root.to_vec().into());
            (Some(SslOpts::default().with_disable_built_in_roots(true).with_root_certs(roots.collect())), None)
        } else {
            return Err("the database URL's ssl-mode must be disabled, preferred, required or verify_identity".into());
        };
        Ok(Self { first_choice: plain.ssl_opts(tls).into(), without_tls })
    }

    pub fn place(&self) -> String {
        let opts = &self.first_choice;
        let server = opts.socket().map_or(format!("{}:{}", opts.ip_or_hostname(), opts.tcp_port()), Into::into);
        format!("mysql://{server}/{}", opts.db_name().unwrap_or_default())
    }

    pub fn password(&self) -> Option<&[u8]> {
        self.first_choice.pass().map(str::as_bytes)
    }
}

/// The socket, the TLS mode and the authority's file, under the names of the `mysql` client.
fn options(url: &Url) -> Result<[Option<String>; 3], &'static str> {
    let mut values = [const { None }; 3];
    for (name, value) in url.query_pairs() {
        let place = ["socket", "ssl-mode", "ssl-ca"].iter().position(|known| same_word(known, &name));
        values[place.ok_or("the database URL has an unknown option; it takes socket, ssl-mode and ssl-ca")?] =
            Some(value.into());
    }
    Ok(values)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_taken_apart() {
        for (text, place, password) in [
            ("mysql://u:p%40%2Fw@db/shop", "mysql://db:3306/shop", Some("p@/w")),
            ("mariadb://u:p@w@[::1]:3307/my%20shop?sslmode=DISABLED", "mysql://::1:3307/my shop", Some("p@w")),
            ("mysql://u@localhost/shop?socket=/run/mysqld.sock", "mysql:///run/mysqld.sock/shop", None),
        ] {
            let options = MySqlOptions::parse(text).unwrap();
            assert_eq!((&*options.place(), options.password()), (place, password.map(str::as_bytes)));
        }
    }

    #[test]
    fn a_bad_url_is_refused_without_being_quoted() {
        for text in [
            "mysql://u:12/hunter2@db/shop",
            "mysql://u:12?hunter2@db/shop",
            "mysql://u:12#hunter2@db/shop",
            "mysql://u:hunter2/shop",
            "mysql://u:hunter2@db",
            "mysql://db/shop?hunter2=1",
            "mysql://db/shop?ssl-mode=hunter2",
        ] {
            let error = MySqlOptions::parse(text).err().expect(text);
            assert!(error.contains("database URL") && !error.contains("hunter2"), "{error}");
        }
    }
}
