//! The dialect of YAML in which configs and presets are written.

use serde::de::DeserializeOwned;
use serde_saphyr::{DuplicateKeyPolicy, MergeKeyPolicy, Options};

/// YAML 1.2, in which `off`, `0755` and `1_000` are text, and `<<` is a key like any other.
pub fn options() -> Options {
    serde_saphyr::options! {
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        allow_numeric_underscores: false,
        lowercase_radix_prefixes_only: true,
        merge_keys: MergeKeyPolicy::AsOrdinary,
        // Or a header's `!secret name` would be sent as `name`, with its tag dropped.
        local_tags_as_maps: true,
        ignore_binary_tag_for_string: true,
        // A key with nothing after it is an empty text, list or section.
        null_as_string: true,
        // serde then refuses a setting that is written twice.
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        // The lines around an error may hold a secret that was pasted there.
        with_snippet: false,
    }
}

pub fn from_str<T: DeserializeOwned>(text: &str) -> Result<T, serde_saphyr::Error> {
    serde_saphyr::from_str_with_options(text, options())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    #[test]
    fn the_booleans_numbers_and_merge_key_of_yaml_1_1_are_plain_text() {
        let parsed: Value = super::from_str("[off, yes, 0755, 1_000, 8:00, {<<: {a: 1}}, true, 755]").unwrap();
        assert_eq!(parsed, json!(["off", "yes", "0755", "1_000", "8:00", {"<<": {"a": 1}}, true, 755]));
    }

    #[test]
    fn a_tag_is_not_dropped_from_a_headers_value_nor_decodes_a_text() {
        for value in ["!secret name", "!Pa55word"] {
            assert!(super::from_str::<crate::setting::HeaderText>(value).is_err(), "{value}");
        }
        assert_eq!(super::from_str::<String>("!!binary aGk=").unwrap(), "aGk=");
    }
}
