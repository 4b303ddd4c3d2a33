//! Pausing and resuming a route.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::audit::AuditEntry;
use super::{AdminContext, AdminError, Result};
use crate::event::Action;

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(as = Motive)]
pub struct PauseRequest {
    pub reason: String,
    pub who: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Switched)]
pub struct PauseResult {
    pub route: String,
    pub paused: bool,
    /// False if it already was so.
    pub changed: bool,
}

/// A paused route goes on accepting events, and delivers none.
pub async fn set_paused(
    admin: &AdminContext,
    route: String,
    paused: bool,
    request: PauseRequest,
) -> Result<PauseResult> {
    let action = if paused { Action::Pause } else { Action::Resume };
    let entry = AuditEntry::new(action, request.who.as_deref(), &request.reason, route.clone())?;
    admin.check_route(&route).await?;
    let changed = admin.store.overview().await?.catalog.is_paused(&route) != paused;
    // Set in any case: this replica may not have heard of another's change yet.
    admin.store.set_paused(&route, paused).await?;
    if changed {
        entry.record(&*admin.store, async { None }).await?;
    }
    Ok(PauseResult { route, paused, changed })
}

impl AdminContext {
    /// Fails for an unknown route, since a mistyped name must not look like a route without events.
    pub async fn check_route(&self, name: &str) -> Result<()> {
        let catalog = self.store.overview().await?.catalog;
        let names: Vec<_> = catalog.routes().iter().map(|route| &*route.name).collect();
        if names.contains(&name) {
            return Ok(());
        }
        Err(AdminError::NotFound(format!("there is no route `{name}`; the routes are: {}", names.join(", "))))
    }
}
