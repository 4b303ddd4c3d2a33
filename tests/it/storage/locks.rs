//! One process at a time writes a store, and the shop stays up while it waits for its turn.

use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use rustix::process::Signal;

use super::{bulky, delivered, files};
use crate::support::{Gate, Process, Shop, Tollhook, ppay, ppay_route, wait_until};

/// With ports of its own, and the other's store.
fn rival(shop: &Shop, first: &Tollhook) -> Tollhook {
    Tollhook::new(&shop.url(), &format!("store: {{path: {}}}\n{}", first.path("data").display(), ppay_route("")))
}

#[track_caller]
fn refusal(hook: &mut Tollhook) -> String {
    hook.spawn(hook.command(&["serve"]));
    assert_eq!(hook.wait_for_exit().code(), Some(1));
    hook.log()
}

#[test]
fn the_directory_is_private_and_a_second_serve_is_refused_by_name() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, &ppay_route(""));
    hook.accept(&ppay("evt_1"));
    assert_eq!(fs::metadata(hook.path("data")).unwrap().permissions().mode() & 0o777, 0o700);
    let said = refusal(&mut rival(&shop, &hook));
    assert!(said.contains(&format!("process {}", hook.pid())), "{said}");
    hook.accept(&ppay("evt_2"));
}

#[test]
fn no_other_process_gets_the_store_though_all_but_its_journal_is_deleted() {
    let shop = Shop::start();
    let mut hook = Tollhook::start(&shop, &ppay_route(""));
    hook.run(&["backup", "empty"]).ok();
    hook.run(&["pause", "ppay"]).ok();
    (0..20).for_each(|id| hook.accept(&bulky(id)));
    ["lock", "format", "index.state"].iter().for_each(|name| fs::remove_file(hook.path("data").join(name)).unwrap());
    fs::remove_dir_all(hook.path("data/index")).unwrap();

    let mut second = rival(&shop, &hook);
    let before = files(&hook.path("data/journal"));
    assert!(refusal(&mut second).contains("in use"));
    assert!(second.run(&["restore", &hook.path("empty").display().to_string()]).failed().contains("in use"));
    // These two turn to the running server, which is not at this config's address.
    assert!(second.run(&["repair"]).failed().contains("in use"));
    assert!(second.run(&["backup", "copy"]).failed().contains("in use"));
    assert_eq!(files(&hook.path("data/journal")), before);

    (20..40).for_each(|id| hook.accept(&bulky(id)));
    hook.restart();
    hook.run(&["resume", "ppay"]).ok();
    shop.wait_for(40);
}

#[test]
fn a_process_whose_directory_was_moved_acknowledges_nothing_until_it_is_back() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, &ppay_route(""));
    hook.accept(&ppay("evt_1"));
    hook.wait_for_state("evt_1", "delivered");
    fs::rename(hook.path("data"), hook.path("moved")).unwrap();
    let mut second = rival(&shop, &hook);
    second.serve();
    second.accept(&ppay("evt_2"));
    second.wait_for_state("evt_2", "delivered");
    ["evt_1", "evt_3"].iter().for_each(|id| hook.assert_only_pages_pass(id));
    hook.wait_for_log("removed or replaced");
    second.restart();
    assert_eq!(second.events(&[]).len(), 1);
    assert!(second.run(&["repair"]).ok().contains("Nothing was changed"));
    second.stop();

    fs::remove_dir_all(hook.path("data")).unwrap();
    hook.assert_only_pages_pass("evt_3");
    fs::rename(hook.path("moved"), hook.path("data")).unwrap();
    hook.accept_eventually("evt_3");
    hook.accept(&ppay("evt_1"));
    hook.wait_for_state("evt_3", "delivered");
    assert_eq!(delivered(&shop), ["evt_1", "evt_2", "evt_3"]);
}

#[test]
fn a_process_whose_journal_file_was_deleted_acknowledges_nothing_until_a_repair() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, &ppay_route(""));
    hook.accept(&ppay("evt_1"));
    fs::remove_file(hook.path("data/journal/0000000001.journal")).unwrap();
    hook.assert_only_pages_pass("evt_2");
    hook.wait_for_log("tollhook repair");
    assert!(hook.run(&["repair"]).ok().contains("0000000001.journal"));
    hook.accept(&ppay("evt_2"));
    hook.wait_for_state("evt_2", "delivered");
}

#[test]
fn serve_waits_for_an_offline_backup_while_pages_pass() {
    let shop = Shop::start();
    let mut hook = Tollhook::start(&shop, &ppay_route(""));
    (0..100).for_each(|id| hook.accept(&bulky(id)));
    hook.stop();
    // It cannot finish while nobody reads its output.
    let mut backup = Process::spawn(hook.command(&["backup", "-"]).stdout(Stdio::piped()).stderr(Stdio::null()));
    let mut output = backup.0.stdout.take().unwrap();
    output.read_exact(&mut [0]).unwrap();

    hook.serve();
    hook.assert_only_pages_pass("evt_new");
    assert!(hook.run(&["status"]).stdout.contains("tollhook backup"));
    assert!(refusal(&mut rival(&shop, &hook)).contains("in use"));
    output.read_to_end(&mut Vec::new()).unwrap();
    assert!(backup.wait().success());
    hook.accept_eventually("evt_new");
    assert_eq!(hook.events(&[]).len(), 101);
}

#[test]
fn serve_waits_for_a_stopping_tollhook_while_pages_pass() {
    let gate = Gate::default();
    let held = gate.clone();
    let shop = Shop::answering(move |request| {
        if request.id().is_some() {
            held.wait();
        }
        200
    });
    let mut hook = Tollhook::start(&shop, &ppay_route(""));
    hook.accept(&ppay("evt_1"));
    shop.wait_for(1);
    hook.signal(Signal::TERM);
    wait_until("it to admit a successor", || {
        fs::File::open(hook.path("data")).unwrap().try_lock().is_ok() && hook.log().contains("stopping")
    });

    let mut successor = rival(&shop, &hook);
    successor.serve();
    successor.assert_only_pages_pass("evt_2");
    gate.open();
    assert!(hook.wait_for_exit().success());
    successor.accept_eventually("evt_2");
    successor.wait_for_state("evt_2", "delivered");
    assert_eq!(delivered(&shop), ["evt_1", "evt_2"]);
}
