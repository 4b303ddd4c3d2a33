//! Runs each HTTP/2 request in a task that can be ended alone. hyper gives no other way to reset one stream.

use std::sync::Arc;

use hyper::rt::Executor;

use super::activity::CloseMode;
use super::state::ConnectionState;

tokio::task_local! {
    static STATE: Arc<ConnectionState>;
}

/// With the state of the connection.
#[derive(Clone)]
pub struct StreamExecutor(pub Arc<ConnectionState>);

/// The state of the request whose task this is.
pub fn current() -> Arc<ConnectionState> {
    STATE.get()
}

impl<F: Future<Output = ()> + Send + 'static> Executor<F> for StreamExecutor {
    fn execute(&self, stream: F) {
        let connection = self.0.begin_request();
        let state = self.0.open_http2_request();
        let stream = Box::pin(STATE.scope(state.clone(), stream));
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = state.closing(CloseMode::Immediate) => return,
                () = stream => {}
            }
            tokio::select! {
                biased;
                () = state.sent() => {}
                // The connection has the end of the reply, and frees it only by closing.
                () = state.closing(CloseMode::Immediate) => state.close(CloseMode::Graceful),
            }
            drop(connection);
        });
    }
}
