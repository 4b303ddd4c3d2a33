//! The right-hand side of a condition: patterns, and how they are read from YAML.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::SeqAccessDeserializer;
use serde::{Deserialize, Deserializer, de};
use serde_saphyr::Spanned;

const NONE: &str = "none";
const QUOTE_IT: &str = "YAML reads this as a number and forgets how it is spelled; put it in quotes";

/// Text in which `*` stands for any text, or for none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Glob(String);

/// The values that a selector may have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ValueSet {
    pub globs: Vec<Glob>,
    /// It may also have no value.
    pub has_none: bool,
}

/// A [`ValueSet`] as YAML gives it. The items of a list come as they were typed, but a lone scalar is given a type first.
enum WrittenValues {
    Texts(Vec<String>),
    Integer(String),
}

impl Glob {
    /// Takes linear time: each part between two `*` is searched for once, from where the part before it ended.
    pub fn matches(&self, text: &str) -> bool {
        let Some((start, wild)) = self.0.split_once('*') else { return self.0 == text };
        let (middle, end) = wild.rsplit_once('*').unwrap_or(("", wild));
        let between = text.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
        between
            .and_then(|between| middle.split('*').try_fold(between, |rest, part| Some(rest.split_once(part)?.1)))
            .is_some()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Glob {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl ValueSet {
    /// A blank counts as no value.
    pub fn contains(&self, value: Option<&str>) -> bool {
        match value.filter(|value| !value.trim().is_empty()) {
            Some(value) => self.globs.iter().any(|glob| glob.matches(value)),
            None => self.has_none,
        }
    }

    pub fn has_every_value(&self) -> bool {
        self.globs.iter().any(|glob| glob.0.bytes().all(|byte| byte == b'*'))
    }

    fn new(texts: &[String]) -> Result<Self, &'static str> {
        if texts.is_empty() {
            return Err("an empty list matches nothing; name a value, or write `none` for no value");
        }
        if texts.iter().any(|text| text.trim().is_empty()) {
            return Err("a blank counts as no value; write `none` for that");
        }
        let globs = texts.iter().filter(|&text| text != NONE).map(|text| Glob(text.clone())).collect();
        Ok(Self { globs, has_none: texts.iter().any(|text| text == NONE) })
    }
}

impl<'de> Deserialize<'de> for ValueSet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spanned { value, defined, .. } = Spanned::<WrittenValues>::deserialize(deserializer)?;
        let values = match value {
            WrittenValues::Texts(texts) => Self::new(&texts),
            // `+66` and `0x1F` take more room than their digits do.
            WrittenValues::Integer(digits) if defined.span().len() != digits.len() as u64 => Err(QUOTE_IT),
            WrittenValues::Integer(digits) => Self::new(&[digits]),
        };
        values.map_err(de::Error::custom)
    }
}

impl<'de> Deserialize<'de> for WrittenValues {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ValuesVisitor)
    }
}

struct ValuesVisitor;

macro_rules! visit_integers {
    ($($method:ident($kind:ty),)*) => {$(
        fn $method<E>(self, number: $kind) -> Result<WrittenValues, E> {
            Ok(WrittenValues::Integer(number.to_string()))
        }
    )*};
}

impl<'de> de::Visitor<'de> for ValuesVisitor {
    type Value = WrittenValues;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a pattern such as `charge.*`, a list of patterns, or `none` for no value")
    }

    fn visit_str<E>(self, text: &str) -> Result<WrittenValues, E> {
        Ok(WrittenValues::Texts(vec![text.into()]))
    }

    /// YAML does not tell which of its spellings was typed, so each of them matches.
    fn visit_bool<E>(self, value: bool) -> Result<WrittenValues, E> {
        let spellings = if value { ["true", "True", "TRUE"] } else { ["false", "False", "FALSE"] };
        Ok(WrittenValues::Texts(spellings.map(String::from).into()))
    }

    visit_integers! { visit_i64(i64), visit_u64(u64), visit_i128(i128), visit_u128(u128), }

    fn visit_f64<E: de::Error>(self, _: f64) -> Result<WrittenValues, E> {
        Err(E::custom(QUOTE_IT))
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<WrittenValues, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(items)).map(WrittenValues::Texts)
    }
}

impl JsonSchema for ValueSet {
    fn schema_name() -> Cow<'static, str> {
        "Patterns".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "Text with `*` wildcards, a list of those, or `none` for no value.",
            "type": ["string", "integer", "boolean", "array"],
            "items": {"type": ["string", "number", "boolean"]},
        })
    }
}

impl fmt::Display for ValueSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.globs.iter().map(Glob::as_str).chain(self.has_none.then_some(NONE)).collect::<Vec<_>>()[..] {
            [only] => f.write_str(only),
            several => write!(f, "[{}]", several.join(", ")),
        }
    }
}
