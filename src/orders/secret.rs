//! A signing secret that is kept in the shop's database.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

use super::php;
use crate::setting::Secret;
use crate::sql::{ShopDatabase, SqlPools, SqlQuery, SqlRequest};

/// Each costs every refused request one more signature check.
const MAX_SECRETS: usize = 10;

#[derive(Clone, Debug, PartialEq)]
pub struct SecretQuery {
    pub(super) database: ShopDatabase,
    pub(super) query: SqlQuery,
    /// If there are any, a row is a PHP plugin's settings, and the first key that applies names the secret.
    pub(super) keys: Vec<SettingKey>,
    pub(super) timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SettingKey {
    key: String,
    /// The values that other settings must have.
    #[serde(default)]
    when: BTreeMap<String, String>,
}

impl SecretQuery {
    /// One secret for each row that has one. An error is safe to show.
    pub async fn read(&self, pools: &SqlPools) -> Result<Vec<Secret>, String> {
        let request = SqlRequest { query: &self.query, id: None, max_rows: MAX_SECRETS, timeout: self.timeout };
        let rows = pools.read(&self.database, request).await.map_err(|error| error.to_string())?;
        let mut secrets = Vec::new();
        for value in rows.first_column() {
            let secret = if self.keys.is_empty() { &value } else { self.pick(&value)? };
            secrets.extend(Some(secret.trim()).filter(|secret| !secret.is_empty()).map(Secret::from));
        }
        Ok(secrets)
    }

    /// Empty if the plugin has none.
    fn pick<'a>(&self, serialized: &'a str) -> Result<&'a str, &'static str> {
        let settings = php::string_members(serialized).ok_or("the plugin's settings are not a serialized PHP array")?;
        let applies = |key: &&SettingKey| key.when.iter().all(|(name, value)| settings.get(&**name) == Some(&&**value));
        Ok(self.keys.iter().find(applies).and_then(|key| settings.get(&*key.key).copied()).unwrap_or_default())
    }
}
