//! `signature.certificate`: a public key that each request names by its URL.

use super::settings::CertificateSettings;
use super::url::is_exposed;
use crate::client::Url;
use crate::event::Request;
use crate::setting::Problems;
use crate::signature::header_name;

const LONGEST_FILE_NAME: usize = 128;

#[derive(Clone, Debug)]
pub struct CertificateSource {
    header: String,
    /// Each ends in a slash.
    directories: Vec<String>,
}

impl CertificateSource {
    pub(in crate::route) fn new(
        own: Option<CertificateSettings>,
        preset: Option<CertificateSettings>,
        problems: &mut Problems,
    ) -> Option<Self> {
        let both = || own.iter().chain(&preset);
        both().next()?;
        let header = both().find_map(|it| it.header.as_deref());
        let header = header.ok_or("name the header that has the certificate's URL".into()).and_then(header_name);
        let under = both().find_map(|it| it.under.as_ref()).map_or(&[][..], |list| &list.0);
        if under.is_empty() {
            problems.add("", "list the provider's directories of certificates in `under`");
        }
        Some(Self {
            header: problems.check("header", header).unwrap_or_default(),
            directories: under.iter().filter_map(|url| problems.check("under", directory(url))).collect(),
        })
    }

    /// The URL of the request's certificate, if that is a file in one of the provider's directories.
    pub fn location(&self, request: &Request) -> Option<Url> {
        let named = str::from_utf8(request.headers.get(&self.header)?).ok()?;
        let is_file = |name: &str| {
            name.len() <= LONGEST_FILE_NAME
                && name.starts_with(|first: char| first.is_ascii_alphanumeric())
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        };
        self.directories.iter().find(|directory| named.strip_prefix(*directory).is_some_and(is_file))?;
        named.parse().ok()
    }
}

fn directory(text: &str) -> Result<String, String> {
    let url = text.parse::<Url>().map_err(|error| error.to_string())?;
    if is_exposed(&url) {
        return Err("over plain HTTP, anyone on the way could swap the certificate; write https://".into());
    }
    Ok(format!("{}{}/", url.origin(), url.target().path().trim_end_matches('/')))
}
