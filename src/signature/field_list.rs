//! `signature.fields`: many of a request's values, put together as `{fields}`.

use std::collections::HashSet;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;
use strum::{Display, EnumMessage, VariantArray};

use super::Rejection;
use super::filter::Filtered;
use super::request::{FieldValue, NamedField, PairList, ParsedRequest, RequestField};
use crate::setting::{List, Problems, parse_as_keyword};
use crate::template::Template;

/// How `{fields}` and `{count}` are made.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FieldListSettings {
    /// Where the fields are: `form`, `query`, `body`, or an object in the body such as `body.data`.
    of: String,
    /// The fields' names in order, of which absent ones are skipped; or their start, as in `vnp_*`. Default: all.
    only: Option<List<String>>,
    /// Fields that are not signed. The signature's own never is.
    except: Option<List<String>>,
    /// Default: as sent, or as listed.
    sort: Option<FieldOrder>,
    /// How one field is written, with `{name}` and `{value}`. Default: `"{value}"`.
    each: Option<String>,
    /// What stands between two fields. Default: nothing.
    join: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, JsonSchema, Display, EnumMessage, VariantArray)]
#[schemars(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
enum FieldOrder {
    #[default]
    #[strum(to_string = "as-sent", serialize = "sent", serialize = "none")]
    AsSent,
    Name,
    /// By name, without regard to case.
    NameNocase,
    /// By what `each` makes of a field, without regard to case.
    TextNocase,
}

parse_as_keyword!(FieldOrder);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct FieldList {
    of: FieldContainer,
    only: FieldChoice,
    except: Vec<String>,
    sort: FieldOrder,
    each: Template<Filtered<FieldPart>>,
    join: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum FieldContainer {
    Pairs(PairList),
    /// The JSON object at this path.
    Object(Vec<String>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum FieldChoice {
    Listed(Vec<RequestField>),
    StartingWith(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
enum FieldPart {
    Name,
    Value,
}

/// What `{fields}` and `{count}` stand for.
#[derive(Default)]
pub(super) struct JoinedFields {
    pub text: Vec<u8>,
    pub count: usize,
}

impl FromStr for FieldContainer {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match (text.trim().to_lowercase().as_str(), text.parse()) {
            ("form", _) => Ok(Self::Pairs(PairList::Form)),
            ("query", _) => Ok(Self::Pairs(PairList::Query)),
            ("body", _) => Ok(Self::Object(Vec::new())),
            (_, Ok(RequestField::Body(path))) => Ok(Self::Object(path)),
            _ => Err("write form, query, body, or an object in the body such as body.data"),
        }
    }
}

impl FieldContainer {
    pub fn field(&self, name: &str) -> RequestField {
        match self {
            Self::Pairs(list) => RequestField::pair(*list, name),
            Self::Object(path) => RequestField::Body([path, &[name.into()][..]].concat()),
        }
    }

    fn holds(&self, field: &RequestField) -> bool {
        match (self, field) {
            (Self::Pairs(own), RequestField::Pair { list, .. }) => own == list,
            (Self::Object(own), RequestField::Body(path)) => path.split_last().is_some_and(|(_, parent)| parent == own),
            _ => false,
        }
    }

    /// Calls `then` with the fields whose names start with `start`, in the order sent.
    pub fn read<T>(
        &self,
        request: &ParsedRequest,
        start: &str,
        then: impl FnOnce(Vec<NamedField>) -> T,
    ) -> Result<T, Rejection> {
        let object = match self {
            Self::Pairs(list) => return request.pairs(*list, start).map(then),
            Self::Object(path) => request.object(path)?,
        };
        let mut seen = HashSet::new();
        let members = object.0.iter().filter(|(name, _)| name.starts_with(start));
        let fields =
            members.map(|(name, value)| seen.insert(name).then(|| (name.as_bytes(), FieldValue::from(*value))));
        fields.collect::<Option<_>>().map(then).ok_or(Rejection::Ambiguous)
    }
}

impl FieldList {
    /// `signature` is where the signature is, which it cannot cover.
    pub fn new(settings: FieldListSettings, signature: &RequestField, problems: &mut Problems) -> Option<Self> {
        let of: FieldContainer = problems.check("of", settings.of.parse())?;
        let only = match settings.only.as_ref().map(|names| &names.0[..]) {
            None => Ok(FieldChoice::StartingWith(String::new())),
            Some([start]) if start.ends_with('*') => Ok(FieldChoice::StartingWith(start.trim_end_matches('*').into())),
            Some(names) if names.is_empty() || names.iter().any(|name| name.contains('*')) => {
                Err("list the names of the signed fields, or give the one start that they share, such as `vnp_*`")
            }
            Some(names) => Ok(FieldChoice::Listed(names.iter().map(|name| of.field(name)).collect())),
        };
        let only = problems.check("only", only)?;
        let mut except = settings.except.unwrap_or_default().0;
        except.extend(of.holds(signature).then(|| signature.name().into()));
        // Two lists that leave out the same fields are then equal.
        except.sort();
        except.dedup();
        let each = problems.check("each", each(settings.each.as_deref().unwrap_or("{value}")))?;
        Some(Self {
            of,
            only,
            except,
            each,
            sort: settings.sort.unwrap_or_default(),
            join: settings.join.unwrap_or_default(),
        })
    }

    pub fn is_of_the_query(&self) -> bool {
        self.of == FieldContainer::Pairs(PairList::Query)
    }

    pub fn of(&self, request: &ParsedRequest) -> Result<JoinedFields, Rejection> {
        match &self.only {
            FieldChoice::StartingWith(start) => self.of.read(request, start, |fields| self.join(fields)),
            FieldChoice::Listed(listed) => {
                let mut fields = Vec::with_capacity(listed.len());
                for field in listed {
                    fields.extend(request.value(field)?.map(|value| (field.name().as_bytes(), value)));
                }
                Ok(self.join(fields))
            }
        }
    }

    fn join(&self, mut fields: Vec<NamedField>) -> JoinedFields {
        fields.retain(|(name, _)| !self.except.iter().any(|unsigned| unsigned.as_bytes() == *name));
        match self.sort {
            FieldOrder::AsSent => {}
            FieldOrder::Name => fields.sort_by_key(|(name, _)| *name),
            FieldOrder::NameNocase => fields.sort_by_cached_key(|(name, _)| name.to_ascii_lowercase()),
            FieldOrder::TextNocase => fields.sort_by_cached_key(|field| {
                let mut text = Vec::new();
                self.write(field, &mut text);
                text.to_ascii_lowercase()
            }),
        }
        let mut text = Vec::with_capacity(512);
        for (position, field) in fields.iter().enumerate() {
            if position > 0 {
                text.extend_from_slice(self.join.as_bytes());
            }
            self.write(field, &mut text);
        }
        JoinedFields { text, count: fields.len() }
    }

    fn write(&self, (name, value): &NamedField, text: &mut Vec<u8>) {
        let pieces = self.each.pieces(|part| match part.value {
            FieldPart::Name => part.write((*name).into()),
            FieldPart::Value => part.write(FieldValue { bytes: (*value.bytes).into(), is_json: value.is_json }),
        });
        pieces.for_each(|piece| text.extend_from_slice(&piece));
    }
}

fn each(text: &str) -> Result<Template<Filtered<FieldPart>>, String> {
    let part = |name: &str| name.parse().map_err(|_| format!("{{{name}}} is not known; use {{name}} or {{value}}"));
    let each = Template::strict(text, |placeholder| Filtered::parse(placeholder, part))?;
    let has_value = each.placeholders().any(|part| part.value == FieldPart::Value);
    if has_value { Ok(each) } else { Err("this signs no field's value; add {value}".into()) }
}
