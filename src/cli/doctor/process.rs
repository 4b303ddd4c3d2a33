//! The config is valid, and tollhook runs with it.

use super::report::Finding;
use super::request::connect;
use super::setup::Setup;
use crate::cli::api::reachable;
use crate::cli::output;

pub fn check_config(setup: &Setup) -> Vec<Finding> {
    let mut findings = Vec::from_iter(setup.errors.iter().map(|error| match setup.current_status() {
        Some(_) => Finding::warning(
            error.to_string(),
            "The running tollhook has not refused this config. Run this as its user, with its environment.",
        ),
        None => Finding::fault(error.to_string(), "Mend it, or run this with the server's user and environment."),
    }));
    // The check of alerts says more about those.
    let warnings = setup.config.warnings.iter().filter(|warning| warning.key != "alerts");
    findings.extend(warnings.map(|warning| Finding::warning(warning.to_string(), "Change it, unless it is meant.")));
    Finding::or_ok(findings, format!("it is valid, with {}", output::counted(setup.routes.len() as u64, "route")))
}

pub async fn check_running(setup: &Setup) -> Vec<Finding> {
    let listen = reachable(setup.config.listen);
    let status = match (&setup.status, connect(listen).await) {
        (Ok(status), Ok(())) => status,
        (Ok(_), Err(error)) => {
            let text = format!("tollhook runs, but not at {listen}: {error}");
            return vec![Finding::fault(text, "Restart it; a changed `listen` takes effect only then.")];
        }
        (Err(error), Ok(())) => {
            let text = format!("something listens at {listen}, but tollhook's status cannot be read: {error}");
            return vec![Finding::fault(
                text,
                "Run this as the server's user, with its config. If it hangs, restart it.",
            )];
        }
        (Err(_), Err(_)) => {
            let text = format!("tollhook is not running at {listen}");
            return vec![Finding::fault(text, "Start it with `tollhook serve`, or `systemctl start tollhook`.")];
        }
    };
    let mut findings = Vec::new();
    if status.reload_failed {
        let text = "tollhook has refused the changed config, and runs with an older one";
        findings.push(Finding::fault(text, "Mend what `tollhook check` names, or the next restart will fail."));
    }
    for name in status.routes.iter().filter(|route| route.paused).map(|route| &route.name) {
        let text = format!("route {name} is paused, so the shop gets none of its events");
        findings.push(Finding::warning(text, format!("Run `tollhook resume {name}`.")));
    }
    let uptime = output::age(status.started, status.now);
    Finding::or_ok(findings, format!("tollhook {} has been up for {uptime}, at {listen}", status.version))
}
