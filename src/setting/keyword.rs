//! Settings whose value is one of a few words.

use std::fmt::Display;

use strum::{EnumMessage, VariantArray};

/// Whether two words are the same apart from letter case and punctuation.
pub fn same_word(left: &str, right: &str) -> bool {
    let letters = |word: &str| word.to_lowercase().replace(['-', '_', ' '], "");
    letters(left) == letters(right)
}

/// The known word that a mistyped one was most likely meant to be.
pub fn closest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    // Comparing is slow for a long word, which resembles none of them.
    let known = known.into_iter().filter(|known| word.len() <= 2 * known.len() + 4);
    let distances = known.map(|known| (strsim::damerau_levenshtein(&word, known), known));
    distances.filter(|&(distance, known)| distance <= (known.len() / 3).max(1)).min().map(|(_, known)| known)
}

/// The variant that has `text` as its name, or among its `#[strum(serialize)]` synonyms.
pub fn parse_keyword<T: Copy + Display + EnumMessage + VariantArray>(text: &str) -> Result<T, String> {
    let is_meant = |variant: &T| variant.get_serializations().iter().any(|word| same_word(word, text));
    T::VARIANTS.iter().copied().find(is_meant).ok_or_else(|| {
        let names: Vec<_> = T::VARIANTS.iter().map(T::to_string).collect();
        format!("`{text}` is not known here; write {}", names.join(" or "))
    })
}

/// Implements `FromStr` and `Deserialize` with [`parse_keyword`]. The derived ones insist on exact punctuation.
macro_rules! parse_as_keyword {
    ($($kind:ty),*) => {$(
        impl std::str::FromStr for $kind {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                $crate::setting::parse_keyword(text)
            }
        }

        $crate::setting::deserialize_from_text!($kind);
    )*};
}
pub(crate) use parse_as_keyword;
