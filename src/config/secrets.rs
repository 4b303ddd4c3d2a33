//! Gathers what the mask must know of a config. It covers all routes alike, since one app serves
//! them, and its error page can show any of its settings.

use std::sync::Arc;

use super::Config;
use crate::route::{Route, RouteSettings};
use crate::setting::mask::{self, Mask};
use crate::setting::{Files, Secret, TextOr};

/// Adds what a route has in its built form.
pub fn add_route(mask: &mut Mask, route: &Route) {
    route.public_url.iter().chain([&route.path]).for_each(|address| mask.add_address(address));
    route.verifier.iter().flat_map(|verifier| verifier.scheme.signature_names()).for_each(|name| mask.add_name(name));
    let signing = route.secrets().chain(route.destinations().flat_map(|destination| &destination.sign_with));
    signing.for_each(|secret| mask.add_secret(secret.expose().as_bytes()));
    route.orders.iter().for_each(|orders| orders.add_secrets(mask));
    let asking = route.ask.iter().flat_map(|ask| &ask.headers).filter(|header| header.value.is_sensitive());
    asking.for_each(|header| mask.add_secret(header.value.as_bytes()));
    for destination in route.destinations() {
        destination.target.iter().for_each(|target| mask.add_address(&target.to_string()));
        let headers = destination.headers.iter();
        for header in headers.filter(|header| header.value.is_sensitive() || mask::is_credential(&header.name)) {
            mask.add_name(&header.name);
            mask.add_secret(header.value.as_bytes());
        }
    }
}

/// Adds what a built route keeps only in another form.
pub fn add_settings(mask: &mut Mask, route: &RouteSettings, files: &Files) {
    for alias in route.also.iter().flat_map(|aliases| &aliases.0) {
        if let TextOr::Text(address) = alias {
            mask.add_address(address);
        }
    }
    for param in route.params.values() {
        if let TextOr::Map(source) = param
            && let Ok(secret) = source.read(files)
        {
            mask.add_secret(secret.expose().as_bytes());
        }
    }
    if let Some(key) = route.reconcile.as_ref().and_then(|reconcile| reconcile.api_key.as_ref()?.read(files).ok()) {
        mask.add_secret(key.expose().as_bytes());
    }
}

impl Config {
    /// Gives a route the secrets that were read from the shop's database. The earlier ones stay masked.
    pub(super) fn set_sql_secrets(&mut self, route: &str, secrets: &[Secret]) {
        let Some(&index) = self.route_index.get(route) else { return };
        Arc::make_mut(&mut self.routes[index]).set_sql_secrets(secrets);
        secrets.iter().for_each(|secret| self.mask.add_secret(secret.expose().as_bytes()));
    }
}
