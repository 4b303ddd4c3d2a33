//! Tells systemd which process is the service. Where systemd does not run tollhook, nothing is sent.

use sd_notify::NotifyState;
use tracing::warn;

pub fn is_supervising() -> bool {
    std::env::var_os("NOTIFY_SOCKET").is_some()
}

/// Call once the ports are open. Like `/readyz`, it does not wait for the store.
pub fn ready() {
    notify(&[NotifyState::MainPid(std::process::id()), NotifyState::Ready]);
}

/// systemd heeds only the main process, so that one must name the next, or its exit would end the service.
pub(super) fn pass_on(successor: u32) {
    notify(&[NotifyState::MainPid(successor)]);
}

fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        warn!(%error, "cannot notify systemd");
    }
}
