//! The secrets of a route that are kept in the shop's database.

use super::Route;
use crate::orders::SecretQuery;
use crate::setting::{SQL_SECRET_NAME, Secret};
use crate::sql::SqlPools;

impl Route {
    pub fn secret_queries(&self) -> &[SecretQuery] {
        self.verifier.as_ref().map_or(&[], |verifier| &verifier.queries)
    }

    /// Those that are in use.
    pub fn sql_secrets(&self) -> &[Secret] {
        self.verifier.as_ref().map_or(&[], |verifier| &verifier.sql_secrets)
    }

    /// An error is safe to show.
    pub async fn read_sql_secrets(&self, pools: &SqlPools) -> Result<Vec<Secret>, String> {
        let mut secrets = Vec::new();
        let Some(verifier) = &self.verifier else { return Ok(secrets) };
        for query in &verifier.queries {
            secrets.extend(query.read(pools).await?);
        }
        for secret in &secrets {
            verifier.scheme.key(SQL_SECRET_NAME.into(), secret.clone()).map_err(|error| error.to_string())?;
        }
        Ok(secrets)
    }

    /// Replaces those that are in use. It leaves out any that the route's scheme cannot take.
    pub fn set_sql_secrets(&mut self, secrets: &[Secret]) {
        let Some(verifier) = self.verifier.as_mut().filter(|verifier| !verifier.queries.is_empty()) else { return };
        let with_key =
            |secret: &Secret| Some((secret.clone(), verifier.scheme.key(SQL_SECRET_NAME.into(), secret.clone()).ok()?));
        let (secrets, keys): (Vec<_>, Vec<_>) = secrets.iter().filter_map(with_key).unzip();
        verifier.keys.splice(..verifier.sql_secrets.len(), keys);
        verifier.sql_secrets = secrets;
    }
}
