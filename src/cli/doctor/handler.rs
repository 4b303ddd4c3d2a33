//! The app has each route's handler at the URL that deliveries use, and does not redirect it.

use futures_util::{StreamExt, stream};
use http::{Method, StatusCode, Uri};

use super::report::Finding;
use super::request::{Answer, send};
use super::setup::{RouteSetup, Setup};
use crate::client::Client;
use crate::delivery::probe::{self, ProbeResult, Site};
use crate::route::destination::ReplyFault;

/// Each request holds one of the app's workers.
const AT_ONCE: usize = 4;

pub async fn check(setup: &Setup) -> Vec<Finding> {
    stream::iter(&setup.routes).map(|route| check_route(setup, route)).buffered(AT_ONCE).collect().await
}

async fn check_route(setup: &Setup, own: &RouteSetup) -> Finding {
    let route = &own.route;
    let server = route.app.server.as_ref().unwrap_or(&setup.config.upstream);
    let silent = |page: &super::app::Page| page.server.origin() == server.origin() && page.answer.is_err();
    if setup.pages().await.iter().any(silent) {
        return Finding::skipped(format!("{} must answer first", server.origin()));
    }
    let empty = own.empty_request();
    let Some(target) = route.target_for(&empty).ok().and_then(|target| target.parse::<Uri>().ok()) else {
        return Finding::skipped(format!("route {} has no valid path", route.name));
    };
    let site = Site::of(route, &route.app, &empty);
    let ask = async |method| {
        let request = probe::request(&route.app, Some(&site), method, target.clone());
        send(&Client::for_app(server, &setup.config.trust), request).await
    };
    let mut answer = ask(Method::HEAD).await;
    // WordPress redirects a HEAD that it would not as a POST, and many routers know a path for one method only.
    if answer.as_ref().is_ok_and(|it| it.status.is_redirection() || it.status == StatusCode::NOT_FOUND) {
        answer = ask(if route.takes_method("POST") { Method::POST } else { Method::GET }).await;
    }
    match answer {
        Ok(answer) => judge(own, &target, &answer),
        Err(error) => Finding::fault(
            format!("the handler of route {} does not answer: {error}", route.name),
            "Look in the app's log, and check the route's `delivery.url` if it has one.",
        ),
    }
}

fn judge(own: &RouteSetup, target: &Uri, answer: &Answer) -> Finding {
    let RouteSetup { route, public, .. } = own;
    let status = answer.status;
    let text = format!("the handler of route {} answers {}", route.name, answer.describe());
    let is_failure = matches!(route.app.success.scan().fault(status), Some(ReplyFault::Status));
    if is_failure && status.is_redirection() {
        // A handler may itself send an empty request to the cart, but not for good, nor to its own URL.
        let own_url = target.query().unwrap_or(target.path().trim_end_matches('/'));
        if !matches!(status.as_u16(), 301 | 308) && !answer.header("location").contains(own_url) {
            let fix = "A handler may do so with an empty request. If real events get this too, correct `path`.";
            return Finding::warning(text, fix);
        }
        let hint =
            if public.is_empty() { " If it only corrects the host or scheme, ask again with --url." } else { "" };
        let fix = "Put the final URL in `path`, or exempt it from the rule. For a rule that forces HTTPS, add the lines for the real address.";
        Finding::fault(format!("{text}; a redirect counts as a failure"), format!("{fix}{hint}"))
    } else if is_failure && status == StatusCode::NOT_FOUND {
        Finding::warning(
            text,
            "Check `path`, and that the payment plugin is on. Some handlers answer an empty request so.",
        )
    } else if ProbeResult::Status(status.as_u16()).is_down() {
        let fix = "Start PHP-FPM or Tomcat. If `app` is ok meanwhile, the probe misses outages: set `delivery.health`.";
        Finding::fault(text, fix)
    } else if status == StatusCode::PRECONDITION_FAILED {
        // The web server's word for a 200, since the request has the probe's `If-Match`.
        Finding::ok(format!("the handler of route {} answers an empty request", route.name))
    } else {
        Finding::ok(format!("{text} to an empty request"))
    }
}
