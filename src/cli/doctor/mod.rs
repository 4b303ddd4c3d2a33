//! `tollhook doctor`: checks a live set-up, and changes nothing.
//!
//! A check is a function from the [`Setup`] to its findings. To add one, name it in [`Check`].

mod alerts;
mod app;
mod clock;
mod handler;
mod orders;
mod port;
mod process;
mod report;
mod request;
mod setup;
mod store;
mod unsigned;

use std::time::Duration;

use clap::ValueEnum;
use futures_util::future::join_all;
use serde::Serialize;
use tokio::time::timeout;

use super::{AlreadyReported, ConfigArg, output};
use crate::client::Url;
use crate::proxy::real_address_lines;
use crate::setting::Period;
use report::{Finding, Report};
use setup::Setup;

/// For one request, connection or read. A home page on cold caches needs seconds.
const STEP_TIMEOUT: Duration = Duration::from_secs(10);
/// For a check's steps together. All checks run at once.
const CHECK_TIMEOUT: Duration = Duration::from_secs(45);

#[derive(clap::Args)]
pub struct DoctorArgs {
    /// The shop's address as providers know it, such as https://shop.example; may be repeated
    #[arg(long = "url", value_name = "URL")]
    urls: Vec<Url>,
    /// Leave these checks out
    #[arg(long, value_name = "CHECK", value_delimiter = ',')]
    skip: Vec<Check>,
    /// Print one JSON object, with `sound`, `findings` and `real_address`
    #[arg(long)]
    json: bool,
}

/// In the order of the report.
#[derive(Clone, Copy, PartialEq, Serialize, ValueEnum, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum Check {
    Config,
    Running,
    App,
    Probe,
    Handler,
    Port,
    Unsigned,
    Public,
    Store,
    Orders,
    Clock,
    Alerts,
}

impl Check {
    async fn run(self, setup: &Setup) -> Vec<Finding> {
        match self {
            Self::Config => process::check_config(setup),
            Self::Running => process::check_running(setup).await,
            Self::App => app::check_app(setup).await,
            Self::Probe => app::check_probe(setup).await,
            Self::Handler => handler::check(setup).await,
            Self::Port => port::check(setup).await,
            Self::Unsigned => unsigned::check_listener(setup).await,
            Self::Public => unsigned::check_public(setup).await,
            Self::Store => store::check(setup).await,
            Self::Orders => orders::check(setup).await,
            Self::Clock => clock::check(setup).await,
            Self::Alerts => alerts::check(setup).await,
        }
    }
}

/// Fails if any check finds a fault.
pub async fn run(args: DoctorArgs, file: &ConfigArg) -> anyhow::Result<()> {
    let spinner = output::spinner("Checking");
    let report = match Setup::gather(file, args.urls).await {
        Ok(setup) => examine(&setup, &args.skip).await,
        Err(errors) => {
            let faults =
                errors.into_iter().map(|error| Finding::fault(error, "Mend this first; nothing else was checked."));
            Report::new([(Check::Config, faults.collect())], Vec::new(), &Default::default())
        }
    };
    drop(spinner);
    if args.json { output::json(&report) } else { report.print() }?;
    if report.sound { Ok(()) } else { Err(AlreadyReported.into()) }
}

async fn examine(setup: &Setup, skip: &[Check]) -> Report {
    let run = async |&check: &Check| {
        let late = |_| {
            let text = format!("it did not end within {}", Period(CHECK_TIMEOUT));
            vec![Finding::fault(text, "Something that it asks is very slow. Look at this host's load, and try again.")]
        };
        (check, timeout(CHECK_TIMEOUT, check.run(setup)).await.unwrap_or_else(late))
    };
    let checks = join_all(Check::value_variants().iter().filter(|check| !skip.contains(check)).map(run));
    // The lines need a route to the app, and `app` says so if there is none.
    let (findings, lines) = tokio::join!(checks, step(real_address_lines(&setup.config)));
    Report::new(findings, lines.unwrap_or_default(), &setup.config.mask)
}

/// Gives up on work that hangs.
async fn step<T>(work: impl Future<Output = Result<T, impl Into<anyhow::Error>>>) -> Result<T, String> {
    match timeout(STEP_TIMEOUT, work).await {
        Ok(result) => result.map_err(|error| format!("{:#}", error.into())),
        Err(_) => Err(format!("no answer within {}", Period(STEP_TIMEOUT))),
    }
}
