//! Named values that hold JSON.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Result, Store, Swap};

pub fn encode(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("every key is text")
}

/// A value that cannot be read is started afresh, which is better than no alerts or no recovery at all.
pub fn decode<T: Default + DeserializeOwned>(text: Option<&str>) -> T {
    text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

pub async fn read<T: Default + DeserializeOwned>(store: &dyn Store, name: &str) -> Result<T> {
    Ok(decode(store.value(name).await?.as_deref()))
}

/// Changes a named value, and writes it only if that made a difference.
pub async fn update<T, R>(store: &dyn Store, name: &str, change: impl Fn(&mut T) -> R) -> Result<R>
where
    T: Default + Serialize + DeserializeOwned,
{
    loop {
        let old = store.value(name).await?;
        let mut value: T = decode(old.as_deref());
        let before = serde_json::json!(value);
        let (result, after) = (change(&mut value), serde_json::json!(value));
        if after == before || store.swap(vec![Swap { name: name.into(), old, new: Some(after.to_string()) }]).await? {
            return Ok(result);
        }
    }
}
