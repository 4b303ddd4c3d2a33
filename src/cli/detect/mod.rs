//! `tollhook detect`.

mod capture;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::api::{Api, segment};
use super::{ConfigArg, input, output};
use crate::route::Provider;
use crate::setting::{Files, Secret, SecretSource};
use crate::signature::SchemeContext;
use crate::signature::detect::{self, Detected};
use capture::Capture;

const LARGEST_FILE: usize = 6 << 20;

#[derive(clap::Args)]
pub struct DetectArgs {
    /// A file with a captured request (`-` is standard input), or a running route whose latest refusals to use
    /// [default: the first route]
    #[arg(value_name = "FILE|ROUTE")]
    subject: Option<String>,
    #[arg(long, hide = true, alias = "request")]
    file: Option<PathBuf>,
    /// The route whose secrets to try on a file [default: every route's]
    #[arg(long)]
    route: Option<String>,
    /// Try the secret in this environment variable on a file, and read no config
    #[arg(long, value_name = "NAME", conflicts_with_all = ["secret_file", "route"])]
    secret_env: Option<String>,
    /// Try the secret in this file on a file, and read no config
    #[arg(long, value_name = "FILE", conflicts_with = "route")]
    secret_file: Option<PathBuf>,
    /// The URL as the provider has it, in case that is signed [default: https, with the file's host and path]
    #[arg(long)]
    url: Option<String>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: DetectArgs, config: &ConfigArg) -> Result<()> {
    let is_route = |name: &str| {
        let is_plain = args.route.is_none() && args.secret_env.is_none() && args.secret_file.is_none();
        is_plain && config.settings().is_ok_and(|settings| settings.routes.iter().any(|route| route.name == name))
    };
    let detected = match (&args.file, args.subject.as_deref()) {
        (Some(file), route) => from_file(&args, config, file, route)?,
        (None, Some(file)) if !is_route(file) => from_file(&args, config, file.as_ref(), None)?,
        (None, route) => from_refusals(&args, config, route.or(args.route.as_deref())).await?,
    };
    if args.json { output::json(&detected) } else { detected.yaml().lines().try_for_each(output::line) }
}

async fn from_refusals(args: &DetectArgs, config: &ConfigArg, route: Option<&str>) -> Result<Detected> {
    if args.secret_env.is_some() || args.secret_file.is_some() || args.url.is_some() {
        bail!("a running route is tried with its own `secrets` and `public_url`; these options are for a file");
    }
    let settings = config.settings()?;
    let path = format!("/routes/{}/detect", segment(&input::route_settings(&settings, route)?.name));
    let _spinner = output::spinner("Trying schemes");
    Api::connect(config)?.get(&path).await
}

fn from_file(args: &DetectArgs, config: &ConfigArg, file: &Path, route: Option<&str>) -> Result<Detected> {
    let capture = Capture::parse(&input::file(file, LARGEST_FILE)?).with_context(|| file.display().to_string())?;
    let secrets = secrets(args, config, route.or(args.route.as_deref()))?;
    let url = args.url.clone().or(capture.url());
    let context = SchemeContext { path: &capture.target, public_url: url.as_deref(), ..SchemeContext::default() };
    let presets = Provider::signatures();
    let _spinner = output::spinner("Trying schemes");
    Ok(detect::first(capture.variants().map(|request| detect::detect(&request, context, &secrets, &presets)))?)
}

fn secrets(args: &DetectArgs, config: &ConfigArg, route: Option<&str>) -> Result<Vec<Secret>> {
    let given = args.secret_file.clone().map(SecretSource::File);
    if let Some(source) = given.or(args.secret_env.clone().map(SecretSource::Env)) {
        return Ok(vec![source.read(&Files::default())?]);
    }
    let settings = config.settings().context("name the secret with --secret-env or --secret-file, or a config")?;
    let routes = match route {
        Some(_) => std::slice::from_ref(input::route_settings(&settings, route)?),
        None => &settings.routes,
    };
    let sources = routes.iter().flat_map(|route| &route.secrets).flat_map(|sources| &sources.0);
    let (found, lost): (Vec<_>, Vec<_>) = sources.map(|source| source.read(&config.files())).partition(Result::is_ok);
    match lost.into_iter().next() {
        _ if !found.is_empty() => Ok(found.into_iter().flatten().collect()),
        Some(Err(error)) => Err(error.into()),
        _ => bail!("the config names no secret; give one with --secret-env or --secret-file"),
    }
}
