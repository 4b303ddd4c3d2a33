//! An `http` or `https` address.

use std::str::FromStr;

use http::uri::PathAndQuery;
use http::{HeaderValue, Uri};
use schemars::JsonSchema;

/// A URL that starts with `http://` or `https://`.
#[derive(Clone, PartialEq, Eq, Hash, JsonSchema, derive_more::Debug)]
#[debug("{}", self.origin())]
#[schemars(with = "String")]
pub struct Url {
    uri: Uri,
    host_header: HeaderValue,
}

/// Never repeats the URL, which can be a secret.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadUrl {
    #[error("the URL must start with http:// or https://")]
    Scheme,
    #[error("the URL is malformed; write it like http://127.0.0.1:8080, without spaces")]
    Malformed,
    #[error("the URL's port must be a number from 1 to 65535")]
    Port,
    #[error("a user name or password in the URL is not supported")]
    Credentials,
}

impl Url {
    pub fn is_https(&self) -> bool {
        self.uri.scheme_str() == Some("https")
    }

    /// A name or an address, without the brackets of IPv6.
    pub fn host(&self) -> &str {
        self.uri.host().unwrap_or_default().trim_matches(['[', ']'])
    }

    pub fn port(&self) -> u16 {
        self.uri.port_u16().unwrap_or(if self.is_https() { 443 } else { 80 })
    }

    pub fn host_header(&self) -> &HeaderValue {
        &self.host_header
    }

    /// The scheme, host and port, which are safe to show.
    pub fn origin(&self) -> String {
        let scheme = if self.is_https() { "https" } else { "http" };
        format!("{scheme}://{}", String::from_utf8_lossy(self.host_header.as_bytes()))
    }

    /// The path and query; `/` when there are none.
    pub fn target(&self) -> Uri {
        origin_form(&self.uri)
    }
}

pub(super) fn origin_form(uri: &Uri) -> Uri {
    match uri.path_and_query() {
        // `http://host?query` has an empty path, which a request line cannot have.
        Some(target) if target.as_str().starts_with('?') => {
            PathAndQuery::try_from(format!("/{}", target.as_str())).map(Uri::from).unwrap_or_default()
        }
        target => target.cloned().map(Uri::from).unwrap_or_default(),
    }
}

impl TryFrom<Uri> for Url {
    type Error = BadUrl;

    fn try_from(uri: Uri) -> Result<Self, BadUrl> {
        let (Some("http" | "https"), Some(authority)) = (uri.scheme_str(), uri.authority()) else {
            return Err(BadUrl::Scheme);
        };
        if authority.as_str().contains('@') {
            return Err(BadUrl::Credentials);
        }
        if authority.host().is_empty() {
            return Err(BadUrl::Malformed);
        }
        if authority.as_str() != authority.host() && matches!(authority.port_u16(), None | Some(0)) {
            return Err(BadUrl::Port);
        }
        let host_header = authority.as_str().parse().map_err(|_| BadUrl::Malformed)?;
        Ok(Self { uri, host_header })
    }
}

impl FromStr for Url {
    type Err = BadUrl;

    fn from_str(text: &str) -> Result<Self, BadUrl> {
        let fault = if text.contains("://") { BadUrl::Malformed } else { BadUrl::Scheme };
        text.trim().parse::<Uri>().map_err(|_| fault)?.try_into()
    }
}

crate::setting::deserialize_from_text!(Url);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_taken_apart() {
        for (text, host, port, target) in [
            ("http://127.0.0.1:8080", "127.0.0.1", 8080, "/"),
            (" HTTPS://shop.example/a?b ", "shop.example", 443, "/a?b"),
            ("http://[::1]?wc-api=x", "::1", 80, "/?wc-api=x"),
        ] {
            let url: Url = text.parse().unwrap();
            assert_eq!((url.host(), url.port(), &*url.target().to_string()), (host, port, target));
        }
    }

    #[test]
    fn bad_urls_name_their_fault() {
        for (text, fault) in [
            ("localhost:8080", BadUrl::Scheme),
            ("shop.example/hook", BadUrl::Scheme),
            ("ftp://shop.example", BadUrl::Scheme),
            ("http://shop example", BadUrl::Malformed),
            ("http://:80", BadUrl::Malformed),
            ("http://shop:80800", BadUrl::Port),
            ("http://me:pw@shop", BadUrl::Credentials),
        ] {
            assert_eq!(text.parse::<Url>().unwrap_err(), fault, "{text}");
        }
    }
}
