//! An entry of `except`, as it is written.

use std::collections::BTreeMap;

use http::Method;
use schemars::JsonSchema;
use serde::Deserialize;

use super::field;
use super::literal::Literal;
use super::urls::check_url;
use crate::setting::{List, TextOr};

/// Requests that pass to the app unchecked although they name the route: a path with any query, or its parts.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Exception(TextOr<String, ExceptionParts>);

/// All that is given must hold.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ExceptionParts {
    /// A path, exactly as it is requested. A final `*` stands for any rest.
    path: Option<String>,
    /// A method, such as GET, or a list of them.
    method: Option<List<String>>,
    /// Query parameters, such as `action=return` or `{action: return}`. A key alone matches any value.
    query: Option<TextOr<String, BTreeMap<String, String>>>,
}

impl Exception {
    /// One for each method.
    pub(super) fn literals(&self) -> Result<Vec<Literal>, String> {
        match &self.0 {
            TextOr::Text(url) => {
                let (path, query) = url.split_once('?').unwrap_or((url, ""));
                Ok(vec![literal(Some(path), None, query)?])
            }
            TextOr::Map(ExceptionParts { path, method, query }) => {
                let query = match query {
                    Some(TextOr::Text(query)) => query.trim_start_matches('?').into(),
                    Some(TextOr::Map(pairs)) => {
                        form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
                    }
                    None => String::new(),
                };
                let with = |method| literal(path.as_deref(), method, &query);
                match method {
                    Some(List(methods)) => methods.iter().map(|method| with(Some(method))).collect(),
                    None => Ok(vec![with(None)?]),
                }
            }
        }
    }
}

fn literal(path: Option<&str>, method: Option<&String>, query: &str) -> Result<Literal, String> {
    if let Some(path) = path {
        check_url(path)?;
        if path.contains('?') {
            return Err(format!("`{path}` has a query; put that part under `query`"));
        }
    }
    let query = Some(query).filter(|query| field::pairs(query.as_bytes()).next().is_some());
    let method = method.map(|method| {
        let fault = |_| format!("`{method}` is not a method; write one, such as GET");
        method.to_ascii_uppercase().parse::<Method>().map_err(fault)
    });
    if path.is_none() && query.is_none() && method.is_none() {
        return Err("this would free every request; give a `path`, a `method` or a `query`".into());
    }
    Ok(Literal::new(method.transpose()?, path, query))
}
