//! Pausing and resuming a route.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::audit::{Deed, Entry};
use super::{Admin, Error, Result};

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Motive {
    pub reason: String,
    pub who: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Switched {
    pub route: String,
    pub paused: bool,
    /// False if it already was so.
    pub changed: bool,
}

/// A paused route goes on accepting events, and delivers none.
pub async fn set_paused(admin: &Admin, route: String, paused: bool, motive: Motive) -> Result<Switched> {
    let deed = if paused { Deed::Pause } else { Deed::Resume };
    let entry = Entry::new(deed, motive.who.as_deref(), &motive.reason, route.clone())?;
    admin.check_route(&route).await?;
    let changed = admin.store.overview().await?.catalog.is_paused(&route) != paused;
    // Set in any case: this replica may not have heard of another's change yet.
    admin.store.set_paused(&route, paused).await?;
    if changed {
        entry.record(&*admin.store).await?.finish(&*admin.store, None).await?;
    }
    Ok(Switched { route, paused, changed })
}

impl Admin {
    /// A mistyped name must not look like a route without events.
    pub async fn check_route(&self, name: &str) -> Result<()> {
        let catalog = self.store.overview().await?.catalog;
        let names: Vec<_> = catalog.routes().iter().map(|route| &*route.name).collect();
        if names.contains(&name) {
            return Ok(());
        }
        Err(Error::NotFound(format!("there is no route `{name}`; the routes are: {}", names.join(", "))))
    }
}
