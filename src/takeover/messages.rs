//! What a predecessor and a successor say. They may be of different releases, so a field that is added needs a default.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::systemd;
use crate::config::Config;
use crate::event::{EventId, Name};
use crate::store::DeclaredRoute;

#[derive(Serialize, Deserialize)]
pub enum PredecessorMessage {
    /// The names of the sockets that come with this message, in their order.
    Sockets(Vec<String>),
    Drained,
    Go,
    Refused(String),
}

#[derive(Serialize, Deserialize)]
pub struct Request {
    /// False for a plain `serve`, which gets the sockets only from a predecessor that is stopping anyway.
    pub take_over: bool,
    pub is_under_systemd: bool,
    /// The store's place and format.
    pub store: String,
    routes: Vec<RequestedRoute>,
}

#[derive(Serialize, Deserialize)]
struct RequestedRoute {
    name: Name,
    address: String,
    renamed_from: Option<Name>,
}

#[derive(Serialize, Deserialize)]
pub struct Ready;

#[derive(Serialize, Deserialize)]
pub struct Answered {
    pub event: EventId,
    pub status: u16,
    pub headers: Bytes,
    pub body: Bytes,
}

impl Request {
    pub fn new(config: &Config, take_over: bool) -> Self {
        let requested = |DeclaredRoute { name, address, renamed_from }| RequestedRoute { name, address, renamed_from };
        Self {
            take_over,
            is_under_systemd: systemd::is_supervising(),
            store: config.store.identity(),
            routes: config.declared_routes().into_iter().map(requested).collect(),
        }
    }

    pub fn into_routes(self) -> Vec<DeclaredRoute> {
        let declared = |RequestedRoute { name, address, renamed_from }| DeclaredRoute { name, address, renamed_from };
        self.routes.into_iter().map(declared).collect()
    }
}
