//! Hides the tokens of a route's path.

#[derive(Default)]
pub struct Mask {}

impl Mask {
    pub fn url(&self, text: &str) -> String {
        crate::setting::mask::addresses(text)
    }
}
