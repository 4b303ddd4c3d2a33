//! What the shop's word for an order's state means.

use serde::Serialize;

/// A state is shown in lists and alerts, and a mistaken query may return a whole document.
const MAX_SHOWN_CHARS: usize = 80;

/// The configured states, each in its [`normal`](Self::normal) form.
#[derive(Clone, Debug, Default)]
pub struct States {
    pub(super) paid: Vec<String>,
    pub(super) unpaid: Vec<String>,
    pub(super) hold: Vec<String>,
    /// What the platform stores before a state's name, such as `wc-`.
    pub(super) prefix: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OrderState {
    pub name: String,
    pub class: StateClass,
    /// It is in `hold`, which a state of any class can be.
    pub is_held: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum StateClass {
    Paid,
    Unpaid,
    /// In neither list.
    Other,
}

impl States {
    pub fn classify(&self, state: &str) -> OrderState {
        self.classify_named(state, &[])
    }

    /// For a state that is a number, and may be listed by one of its `names`. If the lists disagree it is paid, since
    /// a paid order must never be delivered again.
    pub(super) fn classify_named(&self, state: &str, names: &[String]) -> OrderState {
        let words: Vec<_> = names.iter().map(|name| &**name).chain([state]).map(|word| self.normal(word)).collect();
        let is_in = |list: &[String]| words.iter().any(|word| list.contains(word));
        let class = match (is_in(&self.paid), is_in(&self.unpaid)) {
            (true, _) => StateClass::Paid,
            (false, true) => StateClass::Unpaid,
            (false, false) => StateClass::Other,
        };
        let state = self.without_prefix(state);
        let name = names.first().map_or(state.into(), |name| format!("{state} ({name})"));
        OrderState { name: name.chars().take(MAX_SHOWN_CHARS).collect(), class, is_held: is_in(&self.hold) }
    }

    pub(super) fn are_all_numbers(&self) -> bool {
        self.paid.iter().chain(&self.unpaid).chain(&self.hold).all(|state| state.parse::<u32>().is_ok())
    }

    /// Case does not count, nor do the spaces that pad a CHAR column. MySQL writes a boolean as a number.
    pub(super) fn normal(&self, state: &str) -> String {
        match &*self.without_prefix(state).to_lowercase() {
            "true" => "1".into(),
            "false" => "0".into(),
            state => state.into(),
        }
    }

    fn without_prefix<'a>(&self, state: &'a str) -> &'a str {
        state.trim().strip_prefix(&self.prefix).unwrap_or(state.trim())
    }
}
