//! `tollhook send`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use bytes::Bytes;
use http::StatusCode;
use http_body_util::{BodyExt, Limited};
use serde_json::json;

use super::api::reachable;
use super::{AlreadyReported, ConfigArg, input, output};
use crate::client::{Client, Timeout, Trust, Url, spelled_request};
use crate::config::{ConfigSettings, DEFAULT_LISTEN};
use crate::event::{Origin, Request, Time};
use crate::intake::new_event;
use crate::route::{Route, TestEvent};
use crate::setting::Files;
use crate::signature::header_name;

const TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_REPLY: usize = 1 << 20;

#[derive(clap::Args)]
pub struct SendArgs {
    /// The route's name [default: the first route]
    #[arg(value_name = "ROUTE")]
    name: Option<String>,
    #[arg(long, hide = true, conflicts_with = "name")]
    route: Option<String>,
    /// The event's id; give the same one twice to see a duplicate absorbed [default: a new one]
    #[arg(long, value_parser = one_line)]
    id: Option<String>,
    /// The event's type [default: a usual one for the provider]
    #[arg(long = "type", value_name = "TYPE", value_parser = one_line)]
    kind: Option<String>,
    /// The order that the event names [default: its id]
    #[arg(long, value_parser = one_line, conflicts_with_all = ["body", "file"])]
    reference: Option<String>,
    /// Send this body instead of a sample
    #[arg(long, value_name = "TEXT", conflicts_with = "file")]
    body: Option<String>,
    /// Send this file, byte for byte, instead of a sample; `-` is standard input
    #[arg(long)]
    file: Option<PathBuf>,
    /// Add a header, as in `X-Name: value`
    #[arg(short = 'H', long = "header", value_name = "LINE", value_parser = header_line)]
    headers: Vec<(String, String)>,
    /// Send to this URL instead of the running tollhook; without a path, the route's is added
    #[arg(long)]
    url: Option<Url>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: SendArgs, config: &ConfigArg) -> anyhow::Result<()> {
    let settings = config.settings()?;
    let route = input::route(&settings, args.name.or(args.route).as_deref(), &config.files()).await?;
    if route.verifier.is_some() && route.secrets().next().is_none() {
        bail!("route {} has only public keys, so only the provider can sign; have it send a test event", route.name);
    }
    let body = match args.file {
        Some(file) => Some(input::file(&file, route.max_body)?.into()),
        None => args.body.map(Into::into),
    };
    let id = args.id.unwrap_or_else(|| format!("test_{:012x}", fastrand::u64(..1 << 48)));
    let now = Time::now();
    let event = TestEvent { id, kind: args.kind, reference: args.reference, body, headers: args.headers };
    let request = route.test_request(event, now);
    let metadata = new_event(&route, request.clone(), Origin::Verified, None, now).metadata;
    let is_asked_about = route.question(&request, &metadata).is_some();
    let key = metadata.keys.into_iter().next();

    let mask = config.read()?.load_requiring(|_| false)?.mask;
    let credentials = mask.credentials(request.query.as_deref(), request.headers.iter());
    let (status, reply) = post(&settings, &config.files(), &route, args.url, request).await?;
    // In observe mode, or with --url, it is the app that answers.
    let reply = mask.reply(&reply, LONGEST_REPLY, &credentials);
    if args.json {
        output::json(&json!({"route": route.name, "key": key, "status": status.as_u16(), "reply": reply}))?;
    } else {
        output::line(format!("Sent {} to route {}: {status}", key.as_deref().unwrap_or("an event"), route.name))?;
        reply.lines().take(20).try_for_each(output::line)?;
    }
    if status == StatusCode::UNAUTHORIZED && is_asked_about {
        output::remark(
            "The route asks its provider about such an event, and no provider confirms one that is made up.",
        );
    } else if status == StatusCode::UNAUTHORIZED {
        output::remark(
            "The server's log tells why. Does it have the same secret, and does `allow_from` have this host?",
        );
    }
    if status.is_success() { Ok(()) } else { Err(AlreadyReported.into()) }
}

async fn post(
    settings: &ConfigSettings,
    files: &Files,
    route: &Route,
    url: Option<Url>,
    request: Request,
) -> anyhow::Result<(StatusCode, Bytes)> {
    let path = request.path.as_deref().unwrap_or("/");
    // The event or its signature may be in the query, after the pairs of the route's own path.
    let own = route.path.split_once('?').map_or(0, |(_, query)| query.split('&').count());
    let added = request.query.as_deref().and_then(|query| query.splitn(own + 1, '&').nth(own)).unwrap_or_default();
    let target = match (url.as_ref().map(Url::target).filter(|target| target != "/"), &request.query) {
        (Some(target), _) if added.is_empty() => target,
        (Some(target), _) => format!("{target}{}{added}", if target.query().is_some() { '&' } else { '?' }).parse()?,
        (None, Some(query)) => format!("{path}?{query}").parse()?,
        (None, None) => path.parse()?,
    };
    let host = route.hosts.first().filter(|_| url.is_none() && request.headers.get("host").is_none());
    let lines = host.map(|host| ("Host", host.as_bytes())).into_iter().chain(request.headers.iter());
    // An app may look a header up in the provider's spelling, which only the client of deliveries keeps.
    let outgoing = spelled_request(request.method.parse()?, target, lines, request.body.clone())?;

    let (client, unreachable) = match url {
        Some(url) => (Client::new(&url), format!("{} does not answer", url.origin())),
        None => own_listener(settings, files)?,
    };
    let response = client.send(outgoing, Timeout::Total(TIMEOUT)).await.context(unreachable)?;
    let status = response.status();
    let reply = Limited::new(response.into_body(), LONGEST_REPLY).collect().await.map_err(|error| anyhow!(error))?;
    Ok((status, reply.to_bytes()))
}

/// A client, and what to say if it gets no answer.
pub(super) fn own_listener(settings: &ConfigSettings, files: &Files) -> anyhow::Result<(Client, String)> {
    let address = reachable(settings.listen.map_or(DEFAULT_LISTEN, |listen| listen.0));
    let client = match &settings.tls {
        None => Client::new(&format!("http://{address}").parse()?),
        Some(tls) => {
            let trust = Trust::pinned(&files.read(&tls.cert).map_err(anyhow::Error::msg)?)?;
            Client::trusting(&format!("https://{address}").parse()?, &trust)
        }
    };
    Ok((client, format!("tollhook does not answer at {address}; start it with `tollhook serve`")))
}

fn one_line(text: &str) -> anyhow::Result<String> {
    if text.trim().is_empty() || text.contains(char::is_control) {
        bail!("write one line of text");
    }
    Ok(text.trim().into())
}

fn header_line(line: &str) -> anyhow::Result<(String, String)> {
    let (name, value) = line.split_once(':').context("write a name, a colon and a value")?;
    Ok((header_name(name).map_err(anyhow::Error::msg)?, one_line(value)?))
}
