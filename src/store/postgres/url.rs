//! Connection strings in both of libpq's forms. Each of its options is honoured, ignored where that is
//! harmless, or refused by name.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{SslMode, TargetSessionAttrs};

use super::endpoint::BadEndpoint;
use super::tls::{SslCheck, TlsOptions};

enum Treatment {
    /// The driver knows it by this name.
    Driver(&'static str),
    /// Read by [`DatabaseUrl::parse`].
    Own,
    Ignored,
    /// These values ask for what tollhook does anyway, and any other is refused.
    Only(&'static [&'static str]),
}

fn treatment(name: &str) -> Option<Treatment> {
    const DRIVER: [&str; 16] = [
        "host",
        "hostaddr",
        "port",
        "dbname",
        "user",
        "password",
        "options",
        "connect_timeout",
        "tcp_user_timeout",
        "keepalives",
        "keepalives_idle",
        "keepalives_interval",
        "keepalives_retries",
        "channel_binding",
        "load_balance_hosts",
        "sslnegotiation",
    ];
    Some(match name {
        "keepalives_count" => Treatment::Driver("keepalives_retries"),
        "sslmode" | "ssl" | "requiressl" | "sslrootcert" | "sslsni" | "target_session_attrs" => Treatment::Own,
        "application_name"
        | "fallback_application_name"
        | "client_encoding"
        | "sslcompression"
        | "krbsrvname"
        | "gsslib"
        | "gssdelegation"
        | "max_protocol_version" => Treatment::Ignored,
        "gssencmode" => Treatment::Only(&["disable", "prefer"]),
        "sslcertmode" => Treatment::Only(&["disable", "allow"]),
        "ssl_min_protocol_version" => Treatment::Only(&["TLSv1", "TLSv1.1", "TLSv1.2"]),
        "ssl_max_protocol_version" => Treatment::Only(&["TLSv1.3"]),
        "min_protocol_version" => Treatment::Only(&["3.0"]),
        "replication" => Treatment::Only(&["false", "off", "no", "0"]),
        "sslcert"
        | "sslkey"
        | "sslpassword"
        | "sslcrl"
        | "sslcrldir"
        | "sslkeylogfile"
        | "passfile"
        | "service"
        | "requirepeer"
        | "require_auth"
        | "scram_client_key"
        | "scram_server_key"
        | "oauth_issuer"
        | "oauth_client_id"
        | "oauth_client_secret"
        | "oauth_scope" => Treatment::Only(&[]),
        _ => Treatment::Driver(DRIVER.into_iter().find(|&known| known == name)?),
    })
}

pub struct DatabaseUrl {
    pub config: Config,
    pub tls: TlsOptions,
}

impl DatabaseUrl {
    pub fn parse(text: &str) -> Result<Self, BadEndpoint> {
        let (url, options) = split(text).ok_or(BadEndpoint::Malformed)?;
        let mut for_driver = Vec::new();
        // As in libpq, an empty value stands for the default.
        let options = Vec::from_iter(options.iter().filter(|option| !option.value.is_empty()));
        for &Setting { name, value, raw } in &options {
            // Only what follows the credentials' `@` is certain not to be a part of the password.
            let is_quotable = url.is_some_and(|url| url.contains('@')) && !text.contains("password=");
            let unknown =
                || if is_quotable { BadEndpoint::UnknownOption(name.clone()) } else { BadEndpoint::Malformed };
            match treatment(name).ok_or_else(unknown)? {
                // To libpq, zero is the system's default.
                Treatment::Driver("keepalives_retries") if value == "0" => {}
                Treatment::Driver(known) => {
                    let option = format!("{known}={raw}");
                    let alone = if url.is_some() { format!("postgres://?{option}") } else { option.clone() };
                    alone.parse::<Config>().map_err(|_| BadEndpoint::BadValue(name.clone()))?;
                    for_driver.push(option);
                }
                Treatment::Only(values) if !values.contains(&value.as_str()) => {
                    return Err(BadEndpoint::Unsupported(name.clone()));
                }
                Treatment::Own | Treatment::Ignored | Treatment::Only(_) => {}
            }
        }
        let rest = url.map_or_else(|| for_driver.join(" "), |url| format!("{url}?{}", for_driver.join("&")));
        let mut config: Config = rest.parse().map_err(|_| BadEndpoint::Malformed)?;
        if config.get_hosts().is_empty() {
            // The driver starts no TLS without a host's name.
            for address in config.get_hostaddrs().to_vec() {
                config.host(address.to_string());
            }
        }
        if config.get_hosts().is_empty() {
            return Err(BadEndpoint::NoHost);
        }
        if config.get_connect_timeout().is_none() {
            // Leaves time to try the next of several hosts.
            config.connect_timeout(Duration::from_secs(2));
        }

        let get = |name: &str| options.iter().rfind(|option| option.name == name).map(|option| option.value.as_str());
        config.target_session_attrs(match get("target_session_attrs") {
            None | Some("any" | "prefer-standby") => TargetSessionAttrs::Any,
            // The driver tells servers apart only by whether they take writes, which a read-only role's never do.
            Some("primary") if config.get_hosts().len() == 1 => TargetSessionAttrs::Any,
            Some("primary" | "read-write") => TargetSessionAttrs::ReadWrite,
            Some("standby" | "read-only") => TargetSessionAttrs::ReadOnly,
            Some(_) => return Err(BadEndpoint::BadValue("target_session_attrs".into())),
        });
        let old_mode = match (get("ssl"), get("requiressl")) {
            (Some("true"), _) | (None, Some("1")) => Some("require"),
            (Some(_), _) => return Err(BadEndpoint::BadValue("ssl".into())),
            (None, _) => None,
        };
        let root_file = get("sslrootcert");
        let (mode, check) = match (get("sslmode").or(old_mode), root_file) {
            (Some("verify-full"), _) | (None | Some("require"), Some("system")) => (SslMode::Require, SslCheck::Name),
            (Some("verify-ca"), _) | (None | Some("require"), Some(_)) => (SslMode::Require, SslCheck::Issuer),
            (Some("require"), None) => (SslMode::Require, SslCheck::Nothing),
            (None | Some("prefer" | "allow"), _) => (SslMode::Prefer, SslCheck::Nothing),
            (Some("disable"), _) => (SslMode::Disable, SslCheck::Nothing),
            _ => return Err(BadEndpoint::SslMode),
        };
        config.ssl_mode(mode);
        let root_file = root_file.filter(|&file| file != "system").map(String::from);
        Ok(Self { config, tls: TlsOptions { check, root_file, sends_name: get("sslsni") != Some("0") } })
    }
}

struct Setting<'a> {
    name: String,
    value: String,
    /// The value as it was written.
    raw: &'a str,
}

/// Gives a URL without its query, or None for `name=value` pairs, and the options of either.
fn split(text: &str) -> Option<(Option<&str>, Vec<Setting<'_>>)> {
    if !(text.starts_with("postgres://") || text.starts_with("postgresql://")) {
        return Some((None, split_pairs(text)?));
    }
    if text.matches('@').count() > 1 {
        return None;
    }
    let after_password = text.find('@').unwrap_or(0);
    let (url, query) = match text[after_password..].find('?') {
        Some(mark) => (&text[..after_password + mark], &text[after_password + mark + 1..]),
        None => (text, ""),
    };
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let options = query.split('&').filter(|option| !option.is_empty()).map(|option| {
        option.split_once('=').map(|(name, raw)| Setting { name: decode(name), value: decode(raw), raw })
    });
    Some((Some(url), options.collect::<Option<_>>()?))
}

/// Spaces may surround the `=`, a value may be in single quotes, and a backslash escapes the next character.
fn split_pairs(mut text: &str) -> Option<Vec<Setting<'_>>> {
    let mut options = Vec::new();
    while !text.trim().is_empty() {
        let (name, rest) = text.split_once('=')?;
        let rest = rest.trim_start();
        let is_quoted = rest.starts_with('\'');
        let mut characters = rest.char_indices().skip(is_quoted.into());
        let mut value = String::new();
        let end = loop {
            match characters.next() {
                Some((_, '\\')) => value.extend(characters.next().map(|(_, escaped)| escaped)),
                Some((at, '\'')) if is_quoted => break at + 1,
                Some((at, space)) if space.is_whitespace() && !is_quoted => break at,
                Some((_, character)) => value.push(character),
                None if is_quoted => return None,
                None => break rest.len(),
            }
        };
        options.push(Setting { name: name.trim().into(), value, raw: &rest[..end] });
        text = &rest[end..];
    }
    Some(options)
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
            ("postgres://u:p@db/shop?ssl=true", SslMode::Require, SslCheck::Nothing, None),
            ("postgres://db/shop?sslmode=require&sslrootcert=%2Fca", SslMode::Require, SslCheck::Issuer, Some("/ca")),
            ("postgres://db/shop?sslrootcert=system", SslMode::Require, SslCheck::Name, None),
            ("postgresql://db?sslmode=verify-full&dbname=shop", SslMode::Require, SslCheck::Name, None),
            (
                "host=db sslmode = verify-ca sslrootcert='/c a' dbname=shop",
                SslMode::Require,
                SslCheck::Issuer,
                Some("/c a"),
            ),
        ];
        for (text, mode, check, root_file) in cases {
            let DatabaseUrl { config, tls } = DatabaseUrl::parse(text).unwrap();
            assert_eq!((config.get_ssl_mode(), tls.check, tls.root_file.as_deref()), (mode, check, root_file));
            assert_eq!(config.get_dbname(), Some("shop"), "{text}");
        }
    }

    #[test]
    fn options_are_honoured_or_ignored() {
        let options = "gssencmode=disable client_encoding=LATIN1 sslsni=0 keepalives_count=7 sslcert=";
        let url = format!("postgres://u:p@a,b/shop?target_session_attrs=primary&{}", options.replace(' ', "&"));
        for text in [url, format!("host=a,b target_session_attrs=primary {options}")] {
            let DatabaseUrl { config, tls } = DatabaseUrl::parse(&text).unwrap();
            assert_eq!((config.get_keepalives_retries(), tls.sends_name), (Some(7), false));
            assert_eq!(config.get_target_session_attrs(), TargetSessionAttrs::ReadWrite);
        }
    }

    #[test]
    fn a_quoted_password_may_hold_anything() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..500 {
            let pieces = ["a", "é", " ", "'", "\\", "=", " sslmode=disable ", "%41"];
            let password: String = (0..random.usize(1..6)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let quoted = password.replace('\\', "\\\\").replace('\'', "\\'");
            let config = DatabaseUrl::parse(&format!("password='{quoted}' host=db")).unwrap().config;
            assert_eq!((config.get_password(), config.get_ssl_mode()), (Some(password.as_bytes()), SslMode::Prefer));
        }
    }

    #[test]
    fn a_bad_url_is_refused_by_its_option_and_never_quoted() {
        let cases = [
            ("postgres://u:a@hunter2@db/shop", "cannot be read"),
            ("postgres://u:hunter2/shop", "cannot be read"),
            ("postgres://u:a?hunter2=1", "cannot be read"),
            ("postgres://u@db/shop?password=a&hunter2=1", "cannot be read"),
            ("mysql://u:hunter2@db/shop", "cannot be read"),
            ("host=db password=a hunter2=b", "cannot be read"),
            ("host=db password='hunter2", "cannot be read"),
            ("postgres://u:hunter2@/shop", "no host"),
            ("postgres://db/shop?sslmode=hunter2", "sslmode"),
            ("postgres://u:hunter2@db/shop?schema=public", "`schema`"),
            ("postgres://db/shop?connect_timeout=hunter2", "`connect_timeout`"),
            ("postgres://db/shop?target_session_attrs=hunter2", "`target_session_attrs`"),
            ("postgres://db/shop?gssencmode=require", "`gssencmode`"),
            ("host=db sslpassword=hunter2", "`sslpassword`"),
        ];
        for (text, want) in cases {
            let error = DatabaseUrl::parse(text).err().expect(text).to_string();
            assert!(error.contains(want) && !error.contains("hunter2"), "{text}: {error}");
        }
    }
}
