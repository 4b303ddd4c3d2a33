//! The unit's commands, with a stand-in for systemd's notification socket.

use std::os::unix::net::UnixDatagram;

use rustix::process::{Pid, kill_process};

use super::*;

const UNIT: &str = include_str!("../../../deploy/systemd/tollhook.service");

/// The arguments of the unit's command under this key.
fn arguments(key: &str) -> Vec<&'static str> {
    UNIT.lines().find(|line| line.starts_with(key)).unwrap().split(' ').skip(1).collect()
}

/// A process that is no child of the test's.
struct Detached(i32);

impl Drop for Detached {
    fn drop(&mut self) {
        _ = kill_process(Pid::from_raw(self.0).unwrap(), Signal::KILL);
    }
}

#[test]
fn a_reload_names_the_next_main_process_or_fails_and_changes_nothing() {
    let shop = Shop::start();
    let mut hook = Tollhook::new(&shop.url(), &ppay_route(""));
    let path = hook.path("notify");
    let socket = UnixDatagram::bind(&path).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let notification = || {
        let mut bytes = [0; 100];
        let length = socket.recv(&mut bytes).unwrap();
        String::from_utf8_lossy(&bytes[..length]).into_owned()
    };
    hook.env("NOTIFY_SOCKET", path.to_str().unwrap());
    hook.spawn(hook.command(&arguments("ExecStart=")));
    assert_eq!(notification(), format!("MAINPID={}\nREADY=1\n", hook.pid()));
    assert_serves(&hook, "evt_1");

    let by_hand = Output::of(hook.command(&TAKE_OVER).env_remove("NOTIFY_SOCKET")).failed();
    assert!(by_hand.contains("systemctl reload"), "{by_hand}");
    let reload = arguments("ExecReload=");
    let broken = Output::of(hook.command(&reload).env_remove("PPAY_SECRET")).failed();
    assert!(broken.contains("PPAY_SECRET") && broken.contains("did not start"), "{broken}");
    assert_serves(&hook, "evt_2");

    let mut reloading = hook.spawn_beside(hook.command(&reload));
    let successor = Detached(notification().trim().strip_prefix("MAINPID=").unwrap().parse().unwrap());
    assert_eq!(notification(), format!("MAINPID={}\nREADY=1\n", successor.0));
    assert!(reloading.wait().success());
    assert!(hook.wait_for_exit().success());
    assert_serves(&hook, "evt_3");
    let holder = std::fs::read_to_string(hook.path("data/lock")).unwrap();
    assert!(holder.starts_with(&format!("process {} ", successor.0)), "{holder}");
}
