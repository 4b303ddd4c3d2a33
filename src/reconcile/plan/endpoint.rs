//! Where the provider's API is, and how it is called.

use std::net::IpAddr;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::header::{ACCEPT, AUTHORIZATION};
use http::{HeaderMap, HeaderName, HeaderValue};

use super::{ApiKind, ReconcileSettings, positive};
use crate::client::Url;
use crate::setting::{Files, Problems, Rate, Secret, header_map};
use crate::template::url_escaped;

/// `{jobId}` as it stands in a parsed URL.
const JOB_ID: &str = "%7BjobId%7D";

#[derive(Clone, Debug)]
pub struct ApiEndpoint {
    pub url: Url,
    /// The path of the list or of a job, with any query.
    target: String,
    /// With the API key.
    pub headers: HeaderMap,
    pub rate: Rate,
    pub timeout: Duration,
}

impl ApiEndpoint {
    pub(super) fn new(
        settings: &ReconcileSettings,
        kind: ApiKind,
        files: &Files,
        problems: &mut Problems,
    ) -> Option<Self> {
        let address = problems.check("", settings.url.as_deref().ok_or("`url` is missing; name the provider's API"));
        let address = address.and_then(|text| problems.check("url", locate(text, kind)));
        let key = settings.api_key.as_ref().ok_or("`api_key` is missing; add one such as `api_key: {env: API_KEY}`");
        let key = problems.check("", key).and_then(|source| problems.check("api_key", source.read(files)));
        let auth = key.and_then(|key| problems.check("auth", auth(settings.auth.as_deref().unwrap_or("bearer"), &key)));
        let timeout = positive("timeout", settings.timeout, Duration::from_secs(15), problems);
        let mut headers = header_map("headers", settings.headers.clone(), files, problems)?;
        headers.entry(ACCEPT).or_insert(HeaderValue::from_static("application/json"));
        headers.extend([auth?]);
        let (url, target) = address?;
        Some(Self {
            url,
            target,
            headers,
            rate: settings.rate.unwrap_or(Rate { gap: Duration::from_millis(50) }),
            timeout,
        })
    }

    pub fn job(&self, id: &str) -> String {
        self.target.replace(JOB_ID, &url_escaped(id))
    }

    pub fn list(&self, query: &str) -> String {
        format!("{}?{query}", self.target)
    }
}

/// Completes the path, of which the URL may already hold the start.
fn locate(text: &str, kind: ApiKind) -> Result<(Url, String), String> {
    let url = text.replace("{jobId}", JOB_ID).parse::<Url>().map_err(|error| error.to_string())?;
    let is_loopback = url.host() == "localhost" || url.host().parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
    if !url.is_https() && !is_loopback {
        return Err("the API key would travel in the clear; use https://".into());
    }
    let written = url.target().to_string();
    if kind == ApiKind::Jobs && written.contains(JOB_ID) {
        return Ok((url, written));
    }
    if written.contains(['?', '{']) || written.contains(JOB_ID) {
        return Err("write the API's address with no query; only a URL for jobs may hold `{jobId}`".into());
    }
    let path = match kind {
        ApiKind::Jobs => format!("/api/v1/jobs/{JOB_ID}"),
        ApiKind::Stripe => "/v1/events".into(),
        ApiKind::Omise => "/events".into(),
    };
    let base = written.trim_end_matches('/');
    let mut ends = path.match_indices('/').map(|(end, _)| end).chain([path.len()]).rev();
    let shared = ends.find(|&end| base.ends_with(&path[..end])).unwrap_or(0);
    Ok((url, format!("{base}{}", &path[shared..])))
}

fn auth(scheme: &str, key: &Secret) -> Result<(HeaderName, HeaderValue), &'static str> {
    let key = key.expose();
    let (name, text) = match scheme.trim().to_lowercase().as_str() {
        "bearer" => (AUTHORIZATION, format!("Bearer {key}")),
        "basic" => (AUTHORIZATION, format!("Basic {}", BASE64_STANDARD.encode(format!("{key}:")))),
        name => (name.parse().map_err(|_| "write bearer, basic, or a header's name such as X-API-Key")?, key.into()),
    };
    let mut value = HeaderValue::try_from(text).map_err(|_| "the API key must be one line of text")?;
    value.set_sensitive(true);
    Ok((name, value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_path_is_completed_once() {
        for (url, kind, target) in [
            ("https://api.example", ApiKind::Jobs, "/api/v1/jobs/{jobId}"),
            ("https://api.example/api/v1/", ApiKind::Jobs, "/api/v1/jobs/{jobId}"),
            ("https://api.example/pay", ApiKind::Jobs, "/pay/api/v1/jobs/{jobId}"),
            ("https://api.example/v2/job?id={jobId}", ApiKind::Jobs, "/v2/job?id={jobId}"),
            ("http://127.0.0.1:1/v1", ApiKind::Stripe, "/v1/events"),
            ("http://[::1]:1/events", ApiKind::Omise, "/events"),
        ] {
            assert_eq!(locate(url, kind).unwrap().1.replace(JOB_ID, "{jobId}"), target, "{url}");
        }
    }

    #[test]
    fn the_key_leaves_the_host_only_over_tls() {
        assert!(locate("http://api.example", ApiKind::Jobs).unwrap_err().contains("use https://"));
    }
}
