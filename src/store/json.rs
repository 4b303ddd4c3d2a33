//! Named values that hold JSON.
//!
//! A value that does not decode is an error, but only once: left in place, it would stop alerts,
//! recovery or expiry for good. So its text is moved to a name of its own, where a person can still
//! read it, and the caller's next try finds no value.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{NamedValues, Result, StoreError, Swap};
use crate::event::Time;

pub fn encode(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("every key is text")
}

/// Decodes the text that was just read under `name`. No value gives the default.
pub async fn decode<T>(store: &dyn NamedValues, name: &str, text: Option<&str>) -> Result<T>
where
    T: Default + DeserializeOwned,
{
    let Some(text) = text else { return Ok(T::default()) };
    decode_text(store, name, text).await
}

/// Decodes what [`NamedValues::values`] gave. All that do not decode are set aside in this one call.
pub async fn decode_all<T: DeserializeOwned>(store: &dyn NamedValues, values: &[(String, String)]) -> Result<Vec<T>> {
    let mut decoded = Vec::with_capacity(values.len());
    for (name, text) in values {
        match decode_text(store, name, text).await {
            Err(error) if !matches!(error, StoreError::Undecodable { .. }) => return Err(error),
            result => decoded.push(result),
        }
    }
    decoded.into_iter().collect()
}

async fn decode_text<T: DeserializeOwned>(store: &dyn NamedValues, name: &str, text: &str) -> Result<T> {
    let why = match serde_json::from_str(text) {
        Ok(value) => return Ok(value),
        Err(error) => error.to_string(),
    };
    let kept = format!("undecodable/{}/{name}", Time::now().millis());
    let remove = Swap { name: name.into(), old: Some(text.into()), new: None };
    let keep = Swap { name: kept.clone(), old: None, new: Some(text.into()) };
    if !store.swap(vec![remove, keep]).await?.is_swapped() {
        return Err(StoreError::Unavailable(format!("the value `{name}` does not decode, and has just changed")));
    }
    tracing::error!(value = name, kept, error = why, "a stored value does not decode, and was set aside");
    Err(StoreError::Undecodable { name: name.into(), why, kept })
}

pub async fn read<T: Default + DeserializeOwned>(store: &dyn NamedValues, name: &str) -> Result<T> {
    decode(store, name, store.value(name).await?.as_deref()).await
}

/// Changes a named value, and writes it only if that made a difference.
pub async fn update<T, R>(store: &dyn NamedValues, name: &str, change: impl Fn(&mut T) -> R) -> Result<R>
where
    T: Default + Serialize + DeserializeOwned,
{
    loop {
        let old = store.value(name).await?;
        let mut value: T = decode(store, name, old.as_deref()).await?;
        let before = serde_json::json!(value);
        let result = change(&mut value);
        let after = serde_json::json!(value);
        let swap = Swap { name: name.into(), old, new: Some(after.to_string()) };
        if after == before || store.swap(vec![swap]).await?.is_swapped() {
            return Ok(result);
        }
    }
}
