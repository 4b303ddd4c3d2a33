//! An entry of `also` that is a condition, for a plugin that takes its event on every URL.
//!
//! Like an address, it errs towards checking a request: it is met by whatever the plugin could take for its event.

use super::field::{MAX_FOLDED, fold_key, fold_value};
use crate::route::condition::{Clause, Criterion, Glob, ValueSet};
use crate::route::select::ValueSource;
use crate::setting::TextOr;

/// An address, or a map from selectors to patterns.
pub type AliasSettings = TextOr<String, Clause>;

/// A request that passes all of `tests` names the route.
#[derive(Clone, Debug)]
pub(super) struct ConditionAlias {
    pub clause: Clause,
    pub tests: Vec<AliasTest>,
}

/// One criterion. It is passed by a value in any of its places.
#[derive(Clone, Debug)]
pub(super) struct AliasTest {
    pub places: Vec<TestPlace>,
    pub values: LooseValues,
}

#[derive(Clone, Debug)]
pub(super) enum TestPlace {
    /// By folded key, as are the fields of a form.
    Query(Vec<u8>),
    Form(Vec<u8>),
    Header(String),
    /// The steps of a path.
    Json(Vec<String>),
}

/// Patterns, compared as loosely as PHP's `==` compares, and after any tidying by the app.
#[derive(Clone, Debug)]
pub(super) struct LooseValues {
    pub has_every_value: bool,
    folded: Vec<Glob>,
    numbers: Vec<f64>,
}

impl ConditionAlias {
    pub fn new(clause: &Clause) -> Result<Self, String> {
        Ok(Self {
            clause: clause.clone(),
            tests: clause.criteria().iter().map(AliasTest::new).collect::<Result<_, _>>()?,
        })
    }
}

impl AliasTest {
    fn new(criterion: &Criterion) -> Result<Self, String> {
        let key = |name: &str| fold_key(name.as_bytes()).into_owned();
        let places = match criterion.source() {
            // A plugin may read either through `$_REQUEST`.
            Some(ValueSource::Query(name) | ValueSource::Form(name)) => {
                vec![TestPlace::Query(key(name)), TestPlace::Form(key(name))]
            }
            Some(ValueSource::Header(name)) => vec![TestPlace::Header(name.clone())],
            Some(ValueSource::Body(path)) => {
                let steps: Vec<_> = path.steps().map(String::from).collect();
                if steps.iter().any(|step| step.len() > MAX_FOLDED) {
                    return Err(format!("a name in this path is longer than {MAX_FOLDED} letters"));
                }
                // Plugins often fall back from JSON to a form with the same names.
                let in_form = if let [name] = &steps[..] { Some(TestPlace::Form(key(name))) } else { None };
                in_form.into_iter().chain([TestPlace::Json(steps)]).collect()
            }
            _ => {
                return Err(
                    "`also` reads a request as it streams by; write body.a.b, form.x, query.x or header.X".into()
                );
            }
        };
        if criterion.values.has_none {
            return Err("a forger could add the value to get past `none`; name only what the handler needs".into());
        }
        Ok(Self { places, values: LooseValues::new(&criterion.values) })
    }
}

impl LooseValues {
    fn new(values: &ValueSet) -> Self {
        let fold_glob = |glob: &Glob| Glob::from(&*glob.as_str().split('*').map(fold).collect::<Vec<_>>().join("*"));
        Self {
            has_every_value: values.has_every_value(),
            folded: values.globs.iter().map(fold_glob).collect(),
            numbers: values.globs.iter().filter_map(|glob| glob.as_str().parse().ok()).collect(),
        }
    }

    pub fn contains(&self, value: &[u8]) -> bool {
        let text = String::from_utf8_lossy(value);
        let folded = fold(&text);
        self.folded.iter().any(|glob| glob.matches(&folded))
            || text.trim().parse().is_ok_and(|number: f64| self.numbers.contains(&number))
    }

    /// For a JSON value that is no string. To `==`, `true` equals any text, and before PHP 8 so does zero.
    pub fn contains_literal(&self, literal: &[u8]) -> bool {
        let is_zero = String::from_utf8_lossy(literal).parse() == Ok(0.0);
        is_zero || literal == b"true" || self.contains(literal) || literal == b"false" && self.contains(b"0")
    }
}

fn fold(text: &str) -> String {
    fold_value(text.as_bytes()).into_iter().map(char::from).collect()
}
