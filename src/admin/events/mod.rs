//! Finding events, showing them and acting on them, for the API and the console alike.

mod bulk;
mod listing;
mod selection;
mod view;

pub use bulk::{Action, Counted, Instruction, Running, Tally, act};
pub use listing::{EventPage, Paging, export, list, show};
pub use selection::{Selection, parse_state};
pub use view::{DeliveryView, Detail, Moment, RequestView, Summary};
