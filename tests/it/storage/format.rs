use std::fs;

use super::{assert_only_pages_pass, files};
use crate::support::{Shop, Tollhook, ppay, ppay_route};

#[test]
fn a_store_of_a_newer_format_is_named_and_left_untouched() {
    let shop = Shop::start();
    let mut hook = Tollhook::start(&shop, &ppay_route(""));
    hook.accept(&ppay("evt_1"));
    hook.stop();
    hook.write("data/format", "2\n");
    let contents =
        |hook: &Tollhook| files(&hook.path("data")).iter().map(|file| fs::read(file).unwrap()).collect::<Vec<_>>();
    let before = contents(&hook);

    hook.serve();
    assert_only_pages_pass(&hook);
    hook.wait_for_log("format 2");
    hook.stop();
    assert!(hook.run(&["repair"]).failed().contains("format 2"));
    assert!(before == contents(&hook));
}
