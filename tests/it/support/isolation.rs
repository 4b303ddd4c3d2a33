//! A network and mounts of a test's own, for what only the kernel or `/etc` can set.

use std::process::Command;

use super::Output;

const MARK: &str = "TOLLHOOK_TEST_IS_ISOLATED";

/// Runs the calling test again in new namespaces, where loopback is the only interface. There it runs `test`.
pub fn isolated(test: impl FnOnce()) {
    if std::env::var_os(MARK).is_some() {
        run("ip link set lo up");
        return test();
    }
    let mut again = Command::new("unshare");
    again.args(["--net", "--mount"]).arg(std::env::current_exe().unwrap()).env(MARK, "yes");
    let report = Output::of(again.args(["--ignored", "--exact", std::thread::current().name().unwrap()])).ok();
    assert!(report.contains(" 1 passed"), "{report}");
}

/// A command whose words hold no spaces.
#[track_caller]
pub fn run(line: &str) {
    let words: Vec<_> = line.split(' ').collect();
    Output::of(Command::new(words[0]).args(&words[1..])).ok();
}
