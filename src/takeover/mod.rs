//! Passes the listening sockets from a running tollhook, the predecessor, to a new one, the successor.
//!
//! They talk over a control socket:
//!
//! 1. The predecessor sends its sockets. The successor keeps those that it wants, and binds any others.
//! 2. The successor sends its `Request`. The predecessor vets it, and waits for its attempts in flight.
//! 3. The predecessor sends `Drained`, and the successor shows with `Ready` that it is still awake.
//! 4. The predecessor sends `Go` and stops accepting. The successor starts to.
//! 5. The successor sends `Answered` for each answer of the app, since a provider may be waiting at the predecessor.
//!
//! Until `Go` nothing has happened that the predecessor cannot undo. It sends `Refused` before it hangs up on a
//! successor, so a connection that just ends means that the predecessor has, and the successor goes on alone.

mod answers;
mod channel;
mod messages;
mod predecessor;
mod sockets;
mod successor;
pub mod systemd;

pub use predecessor::Predecessor;
pub use sockets::Listeners;
pub use successor::{Start, acquire};
