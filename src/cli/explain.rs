//! `tollhook explain`: what would happen to a request, and why. Nothing is sent.

use std::net::Ipv4Addr;
use std::process::ExitCode;

use anyhow::{Context, bail};
use http::header::{CONTENT_TYPE, HOST};
use http::{HeaderName, HeaderValue, Method, Request, Uri, Version};
use percent_encoding::percent_decode_str;
use serde::Serialize;

use super::{ConfigArg, output};
use crate::config::{Config, Source};
use crate::proxy::{self, Peer};
use crate::route::guard::{Finding, Form, Verdict};
use crate::route::{Mode, Route};

#[derive(clap::Args)]
pub struct ExplainArgs {
    /// A path such as '/?wc-api=wc_stripe', or a whole URL
    url: String,
    /// The request's method
    #[arg(short = 'X', long, default_value = "POST")]
    method: String,
    /// A request header, as 'Name: value'; may be repeated
    #[arg(short = 'H', long = "header", value_name = "HEADER")]
    headers: Vec<String>,
    /// The request's body; a urlencoded form unless a header says otherwise
    #[arg(short, long, value_name = "BODY")]
    data: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    config: ConfigArg,
}

#[derive(Serialize)]
struct Explanation {
    action: Action,
    /// The route that gets the request.
    route: Option<String>,
    summary: String,
    reasons: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Pass,
    Enforce,
    Observe,
    Refuse,
}

pub async fn run(args: ExplainArgs) -> anyhow::Result<ExitCode> {
    let config = Source::read(&args.config.path)?.load_addresses()?;
    let mut explanation = match args.request()? {
        Some(request) => explain(&config, request).unwrap_or_else(|fault| refusal(vec![fault.to_string()])),
        None => {
            refusal(vec!["the URL holds a character that must be percent-encoded, such as # < > or a space".into()])
        }
    };
    for line in explanation.reasons.iter_mut().chain([&mut explanation.summary]) {
        *line = config.mask.text(&line);
    }
    if args.json {
        output::json(&explanation)?;
    } else {
        output::line(&explanation.summary)?;
        for reason in &explanation.reasons {
            output::line(format!("  - {reason}"))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

impl ExplainArgs {
    /// None when the listener would not accept the target.
    fn request(&self) -> anyhow::Result<Option<Request<String>>> {
        let url = self.url.trim();
        if !["/", "http://", "https://"].iter().any(|start| url.to_lowercase().starts_with(start)) {
            bail!("`{url}` is neither a path that starts with / nor a URL that starts with http:// or https://");
        }
        let Some(uri) = url.parse::<Uri>().ok().filter(|_| !url.contains('#')) else { return Ok(None) };
        let mut request = Request::new(self.data.clone().unwrap_or_default());
        *request.uri_mut() = uri;
        *request.method_mut() = self.method.to_uppercase().parse::<Method>().context("--method is not a method")?;
        for line in &self.headers {
            let header = line.split_once(':').and_then(|(name, value)| {
                Some((name.trim().parse::<HeaderName>().ok()?, value.trim().parse::<HeaderValue>().ok()?))
            });
            let (name, value) = header.context("write a header as 'Name: value'")?;
            request.headers_mut().append(name, value);
        }
        let form = HeaderValue::from_static("application/x-www-form-urlencoded");
        request.headers_mut().entry(CONTENT_TYPE).or_insert(form);
        if !request.headers().contains_key(HOST) {
            // The one version that may leave it out.
            *request.version_mut() = Version::HTTP_10;
        }
        Ok(Some(request))
    }
}

/// An error is the reason for a refusal.
fn explain(config: &Config, mut request: Request<String>) -> anyhow::Result<Explanation> {
    proxy::prepare(&mut request, &Peer::new(Ipv4Addr::LOCALHOST.into()), false)?;
    let body = request.body().as_bytes();
    let inquire = || config.guard.inquire(&request, !body.is_empty());
    let (mut verdict, mut findings) = inquire().map_or((Verdict::Pass, Vec::new()), |it| (it.verdict(), it.findings()));
    if let Some(inquiry) = inquire().filter(|_| !body.is_empty())
        && let Some(mut form) = Form::new(inquiry, request.headers())?
    {
        form.read(body, true)?;
        (verdict, findings) = (form.verdict(), form.inquiry().findings());
    }

    let mut reasons: Vec<_> = findings.iter().map(|finding| reason(&config.routes[finding.route], finding)).collect();
    Ok(match verdict {
        Verdict::Route(route) => for_route(&config.routes[route], request.uri(), reasons),
        Verdict::Several(..) => {
            reasons.push("a request may name one route only; a `Host` picks among routes that share a path".into());
            refusal(reasons)
        }
        Verdict::Pass => {
            reasons.extend(findings.is_empty().then(|| "it names no route".into()));
            let summary = format!("Passed through to {}, unchecked.", config.upstream.origin());
            Explanation { action: Action::Pass, route: None, summary, reasons }
        }
    })
}

fn reason(route: &Route, finding: &Finding) -> String {
    let how = if finding.is_exact { "it is" } else { "the app could take it for" };
    let is_own = percent_decode_str(&finding.address).eq(percent_decode_str(&route.path));
    let what = if is_own { "the path" } else { "an alias" };
    let host = route.host.as_ref().map(|host| format!(" (host {host})")).unwrap_or_default();
    let freed = finding.freed_by.as_ref().map(|rule| format!(", but the exception `{rule}` frees it"));
    format!("{how} {}, {what} of the route {}{host}{}", finding.address, route.name, freed.unwrap_or_default())
}

fn for_route(route: &Route, uri: &Uri, mut reasons: Vec<String>) -> Explanation {
    let (name, path) = (&route.name, &route.path);
    let check = if route.verifier.is_some() { "verified" } else { "taken without a signature" };
    let bad_token = route.check_token(uri.query()).err();
    reasons.extend(bad_token.map(|fault| fault.to_string()));
    let (action, summary) = match route.mode {
        Mode::Enforce if bad_token.is_some() => (Action::Refuse, format!("Route {name}: refused with 401.")),
        Mode::Enforce => (Action::Enforce, format!("Route {name}: {check}, stored, and then delivered to {path}.")),
        Mode::Observe => (Action::Observe, format!("Route {name}, in observe mode: passed through, and recorded.")),
    };
    Explanation { action, route: Some(name.to_string()), summary, reasons }
}

fn refusal(reasons: Vec<String>) -> Explanation {
    Explanation { action: Action::Refuse, route: None, summary: "Refused with 400.".into(), reasons }
}
