//! `tollhook explain`: what would happen to a request, and why. Nothing is sent.

use std::net::Ipv4Addr;

use anyhow::{Context, bail};
use http::header::{CONTENT_TYPE, HOST};
use http::{HeaderName, HeaderValue, Method, Request, Version};
use percent_encoding::percent_decode_str;
use serde::Serialize;

use super::{ConfigArg, output};
use crate::client::set_target;
use crate::config::Config;
use crate::event;
use crate::proxy::Peer;
use crate::route::Route;
use crate::route::guard::{MatchKind, READ_AHEAD, RouteMatch};
use crate::server::{self, RequestDecision, RequestRejection};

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
}

#[derive(Serialize)]
struct Explanation {
    action: ExplainedAction,
    /// The route that gets the request.
    route: Option<String>,
    summary: String,
    reasons: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum ExplainedAction {
    Pass,
    Enforce,
    Observe,
    Ignore,
    Refuse,
}

pub fn run(args: ExplainArgs, config: &ConfigArg) -> anyhow::Result<()> {
    // This shell may lack every secret, so only the routes' addresses must be sound.
    let is_address =
        |key: &str| key == "other_hosts" || matches!(key.split('.').nth(2), Some("path" | "host" | "also" | "except"));
    let config = config.read()?.load_requiring(is_address)?;
    let mut explanation = match args.request()? {
        Some(request) => explain(&config, request),
        None => {
            bad_request(vec!["the URL holds a character that must be percent-encoded, such as # or a space".into()])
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
    Ok(())
}

impl ExplainArgs {
    /// None when the listener would not accept the target.
    fn request(&self) -> anyhow::Result<Option<Request<String>>> {
        let url = self.url.trim();
        if !["/", "http://", "https://"].iter().any(|start| url.to_lowercase().starts_with(start)) {
            bail!("`{url}` is neither a path that starts with / nor a URL that starts with http:// or https://");
        }
        let mut request = Request::new(self.data.clone().unwrap_or_default());
        if set_target(&mut request, url.as_bytes()).is_err() {
            return Ok(None);
        }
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

fn explain(config: &Config, mut request: Request<String>) -> Explanation {
    let mut scanned = None;
    let peer = Peer::new(Ipv4Addr::LOCALHOST.into());
    let decision = server::decide(config, &mut request, &peer, false).and_then(|(decision, form)| {
        let Some(mut form) = form else { return Ok(decision) };
        let body = request.body().as_bytes();
        let (start, rest) = body.split_at(body.len().min(READ_AHEAD));
        form.read(start, rest.is_empty())?;
        let dispatched = form.inspection.verdict();
        if !rest.is_empty() {
            form.read(rest, true)?;
        }
        RequestDecision::check_rest(config, dispatched, scanned.insert(form.inspection).verdict())?;
        RequestDecision::of(config, dispatched)
    });
    let inspection = scanned.or_else(|| config.guard.inspect(&request, !request.body().is_empty()));
    let matches = inspection.map(|inspection| inspection.route_matches()).unwrap_or_default();
    let mut reasons: Vec<_> = matches.iter().map(|found| reason(&config.routes[found.route], found)).collect();

    let (route, action, summary) = match decision {
        Ok(RequestDecision::Pass) => {
            reasons.extend(matches.is_empty().then(|| "it names no route".into()));
            (None, ExplainedAction::Pass, format!("Passed through to {}, unchecked.", config.upstream.origin()))
        }
        Ok(RequestDecision::Observe(route)) => {
            let summary = format!("Route {}, in observe mode: passed through, and recorded.", route.name);
            (Some(route), ExplainedAction::Observe, summary)
        }
        Ok(RequestDecision::Enforce(route)) => {
            let (action, outcome) = enforced(route, &stored(&request), &mut reasons);
            (Some(route), action, format!("Route {}: {outcome}.", route.name))
        }
        Err(RequestRejection::TwoRoutes(_)) => {
            reasons.push("a request may name one route only; a `Host` picks among routes that share a path".into());
            return bad_request(reasons);
        }
        Err(cause) => return bad_request(vec![cause.to_string()]),
    };
    reasons.extend(route.and_then(|route| route.check_token(request.uri().query()).err()).map(|it| it.to_string()));
    Explanation { action, route: route.map(|route| route.name.to_string()), summary, reasons }
}

/// What intake would do, as far as that can be told without a secret. Adds the reasons that the route's conditions give.
fn enforced(route: &Route, request: &event::Request, reasons: &mut Vec<String>) -> (ExplainedAction, String) {
    if !route.takes_method(&request.method) {
        reasons.push(format!("{} is not in the route's `methods`", request.method));
        return (ExplainedAction::Refuse, "refused with 401".into());
    }
    if route.check_token(request.query.as_deref()).is_err() {
        return (ExplainedAction::Refuse, "refused with 401".into());
    }
    if request.body.len() > route.max_body {
        reasons.push("its body is larger than `max_body`".into());
        return (ExplainedAction::Refuse, "refused with 413".into());
    }
    if let Some(ignore) = route.ignore.as_ref().filter(|_| route.is_unsigned(request) && route.ignores(request)) {
        reasons.push(format!("it has no signature, and meets `ignore`: {ignore}"));
        return (ExplainedAction::Ignore, "acknowledged, counted and dropped".into());
    }
    let has_event = !request.body.is_empty() || request.method != Method::POST.as_str();
    let content = route.content(request);
    let fields = route.reader.read(&content);
    if let Some(require) = &route.require {
        if has_event && !route.meets_require(&fields) {
            reasons.push(format!("it does not meet `require`: {require}"));
            return (ExplainedAction::Refuse, "refused with 401".into());
        }
        reasons.push(format!("it must meet `require`: {require}"));
    }
    let target = match route.target_for(request) {
        Ok(target) => percent_decode_str(&target).decode_utf8_lossy().into_owned(),
        Err(cause) => {
            reasons.push(cause.to_string());
            return (ExplainedAction::Refuse, "refused with 400".into());
        }
    };
    if route.is_shopper(request) {
        reasons.push("it is a browser's navigation, and the route has `shoppers`".into());
        return (ExplainedAction::Enforce, "verified, and passed to the app as a shopper's; it is no event".into());
    }
    for (key, condition) in [("pays", &route.pays), ("reverses", &route.reverses)] {
        let is_met = condition.as_ref().is_some_and(|condition| route.first_item(condition, &fields).is_some());
        reasons.extend(is_met.then(|| format!("it meets `{key}`")));
    }
    let deliveries = route.deliveries(request, &route.metadata(request, route.identity.origin));
    let skipped = deliveries.iter().filter(|delivery| has_event && delivery.state == event::State::Skipped);
    reasons.extend(skipped.map(|it| format!("its delivery to {} is skipped, for `types` or `when`", it.destination)));
    let is_asked = route.question(request, &event::Metadata::default()).is_some();
    reasons.extend(is_asked.then(|| "the provider is asked to confirm it".into()));
    let check = if route.verifier.is_some() || is_asked { "verified" } else { "taken without a signature" };
    let end = if has_event && deliveries[0].state == event::State::Skipped { "not" } else { "then" };
    (ExplainedAction::Enforce, format!("{check}, stored, and {end} delivered to {target}"))
}

fn stored(request: &Request<String>) -> event::Request {
    event::Request {
        method: request.method().to_string(),
        path: Some(request.uri().path().into()),
        query: request.uri().query().map(Into::into),
        headers: request.headers().iter().map(|(name, value)| (name.as_str(), value.as_bytes())).collect(),
        body: request.body().clone().into(),
        answer: None,
    }
}

fn reason(route: &Route, found: &RouteMatch) -> String {
    let how = match found.kind {
        MatchKind::Exact => "it is",
        MatchKind::Respelled => "the app could take it for",
        MatchKind::Condition => "it meets",
    };
    let is_own = percent_decode_str(&found.address).eq(percent_decode_str(&route.path));
    let what = if is_own { "the path" } else { "an alias" };
    let host = if route.hosts.is_empty() { String::new() } else { format!(" (host {})", route.hosts.join(", ")) };
    let freed = found.exception.as_ref().map(|rule| format!(", but the exception `{rule}` frees it"));
    format!("{how} {}, {what} of the route {}{host}{}", found.address, route.name, freed.unwrap_or_default())
}

fn bad_request(reasons: Vec<String>) -> Explanation {
    Explanation { action: ExplainedAction::Refuse, route: None, summary: "Refused with 400.".into(), reasons }
}
