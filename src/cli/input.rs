//! What commands are given: a route of the config, and a file.

use std::fs::File;
use std::io::{Read, stdin};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytesize::ByteSize;

use crate::config::ConfigSettings;
use crate::orders::OrdersBuilder;
use crate::reconcile::{JobList, MAX_LIST_BYTES};
use crate::route::{Route, RouteSettings};
use crate::setting::{Files, Problems};
use crate::sql::SqlPools;

/// The route of that name, or else the first.
pub fn route_settings<'a>(settings: &'a ConfigSettings, name: Option<&str>) -> Result<&'a RouteSettings> {
    ensure!(!settings.routes.is_empty(), "the config has no routes");
    settings.routes.iter().find(|route| name.is_none_or(|name| route.name == name)).with_context(|| {
        let names: Vec<_> = settings.routes.iter().map(|route| route.name.as_str()).collect();
        format!("there is no route `{}`; the config has {}", name.unwrap_or_default(), names.join(", "))
    })
}

/// Needs only one of the route's own secrets, and no other secret of the config.
pub async fn route(settings: &ConfigSettings, name: Option<&str>, files: &Files) -> Result<Route> {
    let mut problems = Problems::default();
    let own = route_settings(settings, name)?;
    let shop = OrdersBuilder::new(settings.orders.as_ref(), own, files);
    let mut route = Route::new(own.clone(), &shop, files, &mut problems);
    if route.secrets().next().is_none() && !route.secret_queries().is_empty() {
        let read = route.read_sql_secrets(&SqlPools::default()).await;
        route.set_sql_secrets(&read.map_err(|error| anyhow!("route {}: {error}", route.name))?);
        ensure!(!route.sql_secrets().is_empty(), "route {}: the database holds no secret for it", route.name);
    }
    let has_secret = route.secrets().next().is_some();
    let problem = problems.into_vec().into_iter().find(|problem| match problem.key.split('.').next() {
        Some("delivery" | "copies" | "reconcile") => false,
        Some("secrets") => !has_secret,
        _ => true,
    });
    match problem {
        Some(problem) => bail!("route {}: {}", route.name, problem.message),
        None => Ok(route),
    }
}

/// `-` is standard input. One byte past the limit is read, to show that there is more.
fn read(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let read = || {
        let source: Box<dyn Read> = if path == "-" { Box::new(stdin()) } else { Box::new(File::open(path)?) };
        let mut bytes = Vec::new();
        source.take(limit as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

pub fn file(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let bytes = read(path, limit)?;
    ensure!(bytes.len() <= limit, "{} is larger than {}", path.display(), ByteSize(limit as u64));
    Ok(bytes)
}

pub fn job_list(path: &Path) -> Result<String> {
    Ok(JobList::decode(&read(path, MAX_LIST_BYTES)?)?.into())
}
