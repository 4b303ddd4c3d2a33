//! Limits that refuse a config which would take too long, or too much memory, to read.

use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::granit_parser::ErrorKind;
use serde_saphyr::{Error, ExternalMessageSource, Options};

use super::ParseError;
use crate::setting::{MAX_FILE, yaml};

/// The settings go less than ten deep.
const MAX_DEPTH: usize = 64;
/// Enough for ten thousand routes.
const MAX_VALUES: usize = 250_000;
const MAX_DIRECTIVES: usize = 64;

/// What an alias repeats counts towards these.
pub fn options() -> Options {
    let mut options = yaml::options();
    options.budget = serde_saphyr::budget! {
        max_depth: MAX_DEPTH,
        flow_nesting_limit: MAX_DEPTH,
        max_nodes: MAX_VALUES,
        max_aliases: MAX_VALUES,
        max_anchors: MAX_VALUES,
        max_total_scalar_bytes: MAX_FILE,
        // All routes may share the one anchor of their secrets.
        enforce_alias_anchor_ratio: false,
    };
    options
}

/// The library's budget does not count directives such as `%TAG`, for which a config has no use.
pub fn check_directives(text: &str) -> Result<(), ParseError> {
    let mut directives = text.lines().zip(1..).filter(|(line, _)| line.starts_with('%'));
    let Some((_, line)) = directives.nth(MAX_DIRECTIVES) else { return Ok(()) };
    let message = format!("the config has more than {MAX_DIRECTIVES} lines that start with %; remove them");
    Err(ParseError { line, key: String::new(), message })
}

/// None if the error is not about a limit.
pub fn explain(error: &Error) -> Option<String> {
    let too_deep = format!("lists and keys are nested more than {MAX_DEPTH} deep here; check the brackets and dashes");
    match error {
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. }
        | Error::RecursiveReferencesRequireWeakTypes { .. } => Some(too_deep),
        Error::ExternalMessage { source, .. } => match &**source {
            ExternalMessageSource::Parser(fault) if *fault.kind() == ErrorKind::RecursionLimitExceeded => {
                Some(too_deep)
            }
            _ => None,
        },
        Error::Budget {
            breach: BudgetBreach::ScalarBytes { .. } | BudgetBreach::RecordedAnchorBytes { .. }, ..
        } => Some("the config is larger than 4 MiB with its aliases written out".into()),
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => {
            Some(format!("the config has more than {MAX_VALUES} keys and values, counting those that aliases repeat"))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde::de::IgnoredAny;

    use super::*;

    fn check(text: &str) -> Result<(), ParseError> {
        crate::config::yaml::parse::<IgnoredAny>(text).map(drop)
    }

    /// The line at which the text is refused for its depth.
    fn too_deep_at(text: &str) -> Option<usize> {
        check(text).err().filter(|error| error.message.contains("nested more than 64 deep")).map(|error| error.line)
    }

    #[test]
    fn nesting_is_refused_just_past_the_limit() {
        let stairs = |depth| (0..depth).map(|step| format!("{}a:\n", " ".repeat(step))).collect();
        let forms: [&dyn Fn(usize) -> String; 3] =
            [&|depth| "[".repeat(depth) + &"]".repeat(depth), &|depth| "- ".repeat(depth), &stairs];
        for nested in forms {
            assert_eq!(check(&nested(MAX_DEPTH)), Ok(()));
            assert!(too_deep_at(&nested(MAX_DEPTH + 1)).is_some(), "{}", nested(2));
        }
    }

    #[test]
    fn a_quote_inside_a_plain_value_hides_no_brackets() {
        assert_eq!(too_deep_at(&format!("a: [b \", {}", "[".repeat(100))), Some(1));
    }

    #[test]
    fn marks_in_comments_and_quotes_are_text() {
        let marks = "[{ - ? ".repeat(100);
        for line in [
            format!("# {marks}"),
            format!("a: b # {marks}"),
            format!("a: 'it''s {marks}'"),
            format!(r#"a: ["\"{marks}"]"#),
            format!("a: it's # {marks}"),
        ] {
            assert_eq!(check(&line), Ok(()), "{line}");
        }
    }
}
